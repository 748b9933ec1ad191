"""A flag or keyword that takes several values takes them with commas, and a name that holds a comma stays whole."""

import io
import shutil
from dataclasses import dataclass
from pathlib import Path

import frames
import pandas as pd
import pytest
import small
from made import invoke
from tiny import build

from probestore import ProbestoreError, api
from probestore.analysis import Analysis
from probestore.core.settings.analysis_settings import with_settings
from probestore.core.settings.study_loading import load_study

QUICK = {"probe": "ridge", "seeds": 1, "workers": 0}


def printed_rows(*arguments):
    return pd.read_csv(io.StringIO(invoke(*arguments, "--format", "csv")))


def stored_models():
    return set(api.info()["model"])


@pytest.mark.parametrize(
    ("keyword", "typed", "expected"),
    [
        ("languages", ["eng,swa", "fra"], ["eng", "swa", "fra"]),
        ("languages", "eng, swa,", ["eng", "swa"]),
        ("poolings", "first,mean", ["first", "mean"]),
        ("splits", "dev,test", ["dev", "test"]),
        ("tasks", "pos, ner", ["pos", "ner"]),
        ("tasks", "tense,mood", ["tense", "mood"]),
        ("tasks", "price, net", ["price, net"]),
        ("models", "xlm-r,mbert", ["xlm-r", "mbert"]),
        ("models", "runs/lr=1,bs=8", ["runs/lr=1,bs=8"]),
        ("models", "mbert,mine=runs/lr=1,bs=8+chat,xlm-r", ["mbert", "mine=runs/lr=1,bs=8+chat", "xlm-r"]),
        ("models", "runs/*,bs=8", ["runs/*,bs=8"]),
        ("template", "Well, {text}", "Well, {text}"),
    ],
)
def test_a_setting_is_split_unless_the_comma_is_its_own(keyword, typed, expected):
    Path("runs/lr=1,bs=8").mkdir(parents=True)
    assert getattr(load_study(None, {keyword: typed}, "extract"), keyword) == expected


def test_a_plug_in_s_numbers_are_split_and_its_texts_are_not():
    @dataclass(frozen=True)
    class Mine(Analysis):
        sizes: tuple[int, ...] = (1,)
        openings: tuple[str, ...] = ()

    mine = with_settings(Mine(), {"sizes": ["2,3", "4"], "openings": ["Well, then"]})
    assert (mine.sizes, mine.openings) == ((2, 3, 4), ("Well, then",))


@pytest.mark.slow
def test_queries_copies_and_deletions_take_lists_and_stored_names_with_commas():
    frame = frames.words(30)
    vectors = frames.holding(frame["pos"], noise=0.8)
    for name in ("a", "b", "a,b"):
        for language in ("swa", "xho", "yor")[: 3 if name == "a" else 1]:
            api.import_vectors(name, vectors, data=frame, language=language)
    assert set(api.analyse(tasks="pos", models="a,b", **QUICK)["pos"]["model"]) == {"a,b"}
    assert set(api.analyse(tasks="pos", models="b,a", **QUICK)["pos"]["model"]) == {"a", "b"}

    rows = printed_rows("results", "--task", "pos", "--language", "Swahili,yor", "--pooling", "first")
    assert set(rows["language"]) == {"swa", "yor"}
    assert set(api.results("pos", language=["xho", "swa,yor"])["language"]) == {"swa", "xho", "yor"}
    assert set(api.results("pos", model="a,b")["model"]) == {"a,b"}
    assert set(api.results("pos", model="b,a,b")["model"]) == {"b", "a,b"}
    assert set(api.results("pos", model="b=./x,a=./y")["model"]) == {"a", "b"}
    rows = printed_rows("results", "--task", "pos", "--where", "metric=accuracy,macro_f1")
    assert set(rows["metric"]) == {"accuracy", "macro_f1"}
    tests = printed_rows("compare", "--task", "pos", "--model", "b,a", "--metric", "accuracy,macro_f1")
    assert tests[["model", "other_model", "metric"]].to_numpy().tolist() == [
        ["b", "a", "accuracy"],
        ["b", "a", "macro_f1"],
    ]
    for wrong in ("swa,zul", ","):
        with pytest.raises(ProbestoreError, match="There is no language"):
            api.results("pos", language=wrong)

    api.copy(to="part", language="xho,yor")
    assert set(api.info(store="part")["language"]) == {"xho", "yor"}
    invoke("remove", "--model", "a,b")
    with pytest.raises(ProbestoreError, match="has been removed"):
        api.remove(model="a,b")
    assert stored_models() == {"a", "b"}
    invoke("remove", "--model", "b,a")
    assert stored_models() == set()


@pytest.mark.slow
def test_a_deleted_folder_with_a_comma_is_never_taken_for_its_parts():
    folders = [build(Path("runs", name), seed=seed) for seed, name in enumerate(["lr1,bs8", "lr1", "bs8"])]
    small.extract(folders, small.corpus("data", languages=["swa"], splits=["test"]), layers=0)
    shutil.rmtree("runs/lr1,bs8")
    api.remove(model="runs/lr1,bs8")
    with pytest.raises(ProbestoreError):
        api.remove(model="runs/lr1,bs8")
    assert set(api.info()["model"]) == {"lr1", "bs8"}
