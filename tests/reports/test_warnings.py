"""A warning is a fact that matters to a score, and a command says it once."""

from pathlib import Path

import frames
import numpy as np
import pandas as pd
import pytest
from made import SIZES, plant, plant_layers, said, value, words_table
from sklearn.metrics import accuracy_score
from treebanks import stored

import probestore
from probestore import api
from probestore.core.tasks.metrics import holm

ROOT = Path("features")
QUICK = ["--probe", "ridge", "--seeds", "2", "--workers", "0"]


def warnings_of(*arguments):
    return [line for line in said(*arguments).splitlines() if line.startswith("Warning")]


@pytest.mark.slow
def test_one_fact_about_several_models_languages_and_metrics_is_one_line():
    for model in "abc":
        for language in ("swa", "xho"):
            plant_layers(ROOT, [50, 50], model, train=200, language=language)
    compare = ["compare", "--task", "pos", "--model", "a", "--model", "b", "--model", "c"]
    for command in (["analyse", *QUICK], ["results", "--task", "pos"], compare):
        lookup, majority = sorted(warnings_of(*command), key=lambda line: "majority" in line)
        assert "not clearly better than the lookup" in lookup and "not clearly better than the majority" in majority
        assert "Swahili" in lookup and "a" in lookup.replace(",", " ").split()


@pytest.mark.parametrize(
    ("words", "metric", "is_said"), [(3, "accuracy", False), (30, "accuracy", True), (3, "macro_f1", True)]
)
def test_labels_that_train_lacks_are_named_where_they_move_the_score(words, metric, is_said):
    for split, size in SIZES.items():
        tags = np.resize(["NOUN", "VERB"], size)
        tags[: words * (split == "test")] = "SYM"
        plant(
            ROOT,
            words_table([f"{split}{n}" for n in range(size)], pos=tags),
            [np.eye(2)[np.arange(size) % 2]],
            split=split,
        )
    found = warnings_of("analyse", "--task", "pos", "--task-metric", metric, *QUICK)
    assert ["absent from train: SYM" in line for line in found] == [True] * is_said


@pytest.mark.slow
def test_a_small_test_is_said_to_have_other_labels_only_if_chance_cannot_explain_them():
    random, tables = np.random.default_rng(0), []
    splits = ["train"] * 90 + ["dev"] * 30 + ["test"] * 30
    for language in ("swa", "xho", "yor", "hau", "ibo", "lug", "amh", "zul", "wol", "eng"):
        topics = random.choice(list("abcdefg"), len(splits))
        topics[-20:] = "a" if language == "eng" else topics[-20:]
        texts = [f"{language} {n}" for n in range(len(splits))]
        tables.append(pd.DataFrame({"text": texts, "topic": topics, "split": splits, "language": language}))
    api.import_vectors("m", random.normal(size=(1500, 4)), data=pd.concat(tables))
    rows = api.results("audit", metric="label_shift")
    assert (rows["value"] > 0.2).sum() > 3
    warned = rows.loc[rows["warning"] != "", ["language", "split"]].to_numpy().tolist()
    assert ["eng", "test"] in warned and len(warned) <= 2  # Each of the others has one chance in a hundred.


def test_sentences_that_are_in_train_too_bring_a_score_on_the_others():
    frame = frames.words(200)
    sentences = frame.groupby("split")["sentence_id"].unique()
    for source, copy in zip(sentences["train"], sentences["test"][:6], strict=False):
        rows = [frame["sentence_id"] == number for number in (source, copy)]
        frame.loc[rows[1], ["word", "pos"]] = frame.loc[rows[0], ["word", "pos"]].to_numpy()
    api.import_vectors("m", frames.holding(frame["pos"], noise=0.8), data=frame, language="swa")
    printed = said("analyse", "--task", "pos", *QUICK)
    assert "occur in train" not in printed and "not in train" in printed
    scored = probestore.open_store().predictions("pos", split="test", seed=0)
    in_train = frame[frame["split"] == "train"].groupby("sentence_id")["word"].agg(" ".join)
    novel = scored[~scored.groupby("sentence")["text"].transform(" ".join).isin(in_train)]
    best = api.results("pos", best=True)
    assert len(novel) == len(scored) - 6 * 6 == best.loc[best["metric"] == "lookup_novel_accuracy", "n"].item()
    assert value(best, "novel_accuracy") == pytest.approx(accuracy_score(novel["gold"], novel["predicted"]))


@pytest.mark.slow
def test_the_report_corrects_the_tests_of_all_features_together():
    for model in ("one", "other"):
        stored(Path("banks"), model=model, tasks="morphology")
    api.analyse(tasks="morphology", layers=0, seeds=2, workers=0, probe="ridge")
    stored(Path("banks"), model="third", tasks="morphology")
    api.analyse(tasks="morphology", model="third", layers=2, seeds=2, workers=0, probe="ridge")
    tests = pd.read_csv(api.report().parent / "data/comparisons.csv").query("test == 'models'")
    assert tests["feature"].nunique() > 1 and 0 < tests["p"].min() < 0.05
    assert tests["p_holm"].tolist() == pytest.approx(holm(tests["p"]), abs=0)


def test_a_warning_of_single_layers_names_no_layer_where_it_does_not_hold():
    for model, pooling, constant_layer in (("a", "first", 1), ("a", "mean", 2), ("b", "first", 2)):
        for number, (split, size) in enumerate(SIZES.items()):
            codes = np.arange(size) % 2
            vectors = np.eye(4)[codes] + np.random.default_rng(number).normal(0, 0.1, (3, size, 4))
            vectors[constant_layer] = 1
            table = words_table([f"{split}{n}" for n in range(size)], pos=np.array(["NOUN", "VERB"])[codes])
            plant(ROOT, table, vectors, model=model, split=split, pooling=pooling)
    api.analyse(tasks="pos", poolings=["first", "mean"], probe="ridge", seeds=1, workers=0)
    (line,) = (line for line in warnings_of("results", "--task", "pos", "--all") if "are the same" in line)
    assert set(line.split(": ")[1].split("; ")) == {
        "a in Swahili, first pooling (layer 1)",
        "a in Swahili, mean pooling (layer 2)",
        "b in Swahili, first pooling (layer 2)",
    }
