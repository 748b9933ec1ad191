"""The Python calls: their keywords, what they return, and what they say."""

import inspect
import logging
import re
import shutil
import subprocess
import sys
import typing

import numpy as np
import pandas as pd
import pooch
import pytest
import typer
from made import cell_stamps, invoke, plant_tags, real, write
from released import FORMAT_1, unpack
from servers import mirroring

import probestore
from probestore import ProbestoreError, api
from probestore.cli import app
from probestore.core.settings.keywords import keywords_of


@pytest.fixture
def root(tmp_path):
    """The models `one` and `two`, at layers 0 and 2, with a study.toml of what was analysed."""
    return unpack(FORMAT_1, tmp_path)


@pytest.mark.slow
def test_the_main_names_load_only_when_used():
    script = (
        "import sys, probestore; assert 'pandas' not in sys.modules;"
        "probestore.api.analyse, probestore.Store.results, probestore.Study, probestore.Analysis.measure;"
        "assert not {'torch', 'sklearn', 'distributed', 'altair'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", api.__all__)
def test_each_keyword_is_typed_and_described_and_each_flag_is_a_keyword(name):
    call = getattr(api, name)
    parameters = inspect.signature(call).parameters
    section = re.split("Returns\n|Examples\n", inspect.getdoc(call).partition("Parameters\n----------\n")[2])[0]
    described = {word.strip("* ") for line in section.splitlines() if line[:1].strip() for word in line.split(",")}
    assert described == set(parameters)
    assert all(parameter.annotation is not parameter.empty for parameter in parameters.values())
    if name != "embed":  # It gives an array, so it has no command.
        flags = {option.name for option in typer.main.get_command(app).commands[name.replace("_", "-")].params}
        assert flags - {"form", "everything"} <= set(parameters)


@pytest.mark.parametrize("name", [name for name in api.__all__ if "settings" in getattr(api, name).__annotations__])
def test_type_checkers_know_each_keyword_that_help_shows(name):
    (groups,) = typing.get_args(getattr(api, name).__annotations__["settings"])
    assert set() < set(keywords_of(name.replace("_", "-"))) <= set(groups.__annotations__)


@pytest.mark.slow
def test_a_setting_that_does_not_apply_is_named(root, capsys):
    api.analyse(task="pos", seed=7, learning_rate=1.0, pivot="swa", workers=0)
    assert "do not apply to analyse, and have no effect: seed, learning_rate, pivot." in capsys.readouterr().err
    api.analyse(task="retrieval", seeds=1, workers=0)
    assert "no effect: seeds." in capsys.readouterr().err
    api.analyse(tasks=["pos", "retrieval"], pivot="eng", of="ner", workers=0)
    assert "no effect: of." in capsys.readouterr().err
    api.analyse(write(root.parent / "all.toml", "epochs = 2\nseeds = 2"), task="pos", workers=0)
    assert "Warning" not in capsys.readouterr().err
    with pytest.raises(ProbestoreError, match="Did you mean 'pivot'"):
        api.analyse(pivto="swa")


@pytest.mark.slow
def test_analyse_returns_what_it_was_asked_for(root):
    best = api.analyse(tasks=["pos", "language"], models=["two"], languages=["swa", "eng"], layers=[0], workers=0)
    assert {(*rows["model"].unique(), *rows["layer"].unique()) for rows in best.values()} == {("two", 0)}
    best = api.analyse(task="pos", model="one", language="Swahili", workers=0)["pos"]
    pd.testing.assert_frame_equal(best, api.results("pos", best=True, model="one", language="swa"))


def test_the_best_layer_is_chosen_among_those_named(root):
    for layer in (0, 2):
        pd.testing.assert_frame_equal(
            api.results("pos", best=True, layer=layer, pooling=["first", "mean"]),
            api.results("pos", layer=layer, split="test"),
        )
    dev, test = (api.results("pos", best=True, metric="accuracy", split=split) for split in ("dev", None))
    assert (set(dev["split"]), dev["layer"].tolist()) == ({"dev"}, test["layer"].tolist())
    assert set(probestore.open_store().table("language", "confusion", best=True, layer=0)["layer"]) == {0}


@pytest.mark.slow
@pytest.mark.parametrize(
    "given",
    [
        {"models": ["two"], "languages": ("swa",), "layers": "2"},
        {"model": np.array(["two"]), "language": pd.Series(["swa"]), "layer": np.int64(2)},
        {"models": np.str_("two"), "languages": {"swa"}, "layers": np.arange(2, 3)},
        {"model": pd.Series(["two"]).unique(), "language": ["swa"], "layers": range(2, 3)},
    ],
)
def test_singular_and_plural_take_one_value_or_many(given, root):
    store, plain = probestore.Store(root), {"model": "two", "language": "swa", "layer": 2}
    pd.testing.assert_frame_equal(api.results(tasks=["pos"], **given), api.results("pos", **plain))
    pd.testing.assert_frame_equal(store.results("pos", **given), api.results("pos", **plain))
    pd.testing.assert_frame_equal(store.predictions("pos", seeds=0, **given), store.predictions("pos", seed=0, **plain))
    assert store.words(splits="dev", **given).compute().identical(store.words(split="dev", **plain).compute())
    best = api.analyse(task="pos", seeds=np.int64(2), **given)["pos"]
    pd.testing.assert_frame_equal(best, api.results("pos", best=True, **plain))
    names = {name: wanted for name, wanted in given.items() if not name.startswith("layer")}
    api.copy(to="part", **names)
    assert set(api.results("pos", store="part")["model"]) == {"two"}
    api.remove(**{name: wanted for name, wanted in names.items() if name.startswith("model")})
    assert set(api.results("pos")["model"]) == {"one"}


def test_one_name_in_both_numbers_and_other_mistakes_are_refused(root):
    for call, message in [
        (lambda: api.analyse(model="one", models=["two"]), "models is given twice"),
        (lambda: api.results("pos", model="one", models=["two"]), "not both"),
        (lambda: api.results(["pos", "ner"]), "Name one task"),
        (lambda: api.analyse(layers=[]), "at least one layer"),
        (lambda: api.extract(data=[{"text": "a"}]), "give a name, a path, a DataFrame or a Dataset"),
        (lambda: api.extract(models=[object()]), "give names, paths or .* pairs"),
        (lambda: api.remove(model=np.array([])), "Name what to remove"),
    ]:
        with pytest.raises(ProbestoreError, match=message):
            call()


@pytest.mark.slow
def test_no_umap_layers_means_none(root):
    before = cell_stamps(root, "language/umap")
    api.analyse(probestore.Study(task="language", seeds=2), umap_layers=[], workers=0)
    assert cell_stamps(root, "language/umap") == before


@pytest.mark.slow
def test_a_study_object_is_a_study_file(root):
    study = probestore.Study(tasks="tag", model="one", pooling="first", seeds=2, task={"tag": {"column": "pos"}})
    pd.testing.assert_frame_equal(
        api.analyse(study, language="eng")["tag"], api.results("tag", best=True, language="eng")
    )
    with pytest.raises(ProbestoreError, match="seeds cannot be 0"):
        probestore.Study(seeds=0)


@pytest.mark.slow
def test_every_table_that_is_listed_can_be_read(root):
    store = probestore.open_store()
    assert all(len(store.table(task, name).columns) for task in store.tasks() for name in store.tables(task))
    assert "ngrams" in store.tables("language")


@pytest.mark.slow
def test_compare_takes_every_layer_that_is_named_and_a_repeated_flag_is_pointed_out(root, caplog):
    asked = ["compare", "--task", "pos", "--model", "one", "--model", "two", "--format", "csv"]
    both, first, second = (
        invoke(*asked, *layers).splitlines()[1:]
        for layers in (["--layer", "0", "--layer", "2"], ["--layer", "0"], ["--layers", "2"])
    )
    # The last column is corrected over all rows.
    assert {line.rpartition(",")[0] for line in both} == {line.rpartition(",")[0] for line in first + second}
    assert "takes one value" not in caplog.text
    invoke("results", "--task", "ner", "--task", "pos")
    assert "--task takes one value and is given 2 times" in caplog.text


def test_messages_go_through_logging_once_and_can_be_quieted(tmp_path, capsys, caplog):
    plant_tags(tmp_path / "features")
    api.analyse(seeds=1, workers=0, quiet=True, seed=1)
    assert capsys.readouterr().err.splitlines() == [f"Warning: {caplog.messages[0]}"]
    invoke("analyse", "--seeds", "1", "--quiet")
    assert not [record for record in caplog.records if record.levelno < logging.WARNING]
    logging.root.addHandler(handler := logging.StreamHandler())
    try:
        api.analyse(seeds=1)
    finally:
        logging.root.removeHandler(handler)
    assert capsys.readouterr().err == "Every result is in the store already.\n"


@pytest.mark.parametrize("bars", [False, True])
def test_other_libraries_are_left_as_loud_as_they_were(bars, tiny, tmp_path, caplog):
    import datasets
    import transformers

    datasets.Dataset.from_dict({"text": ["Habari", "Asante"]}).save_to_disk(tmp_path / "swa")
    model, names = tiny(), ("transformers", "datasets", "huggingface_hub")
    # Set here, since tests that call a reader directly leave the libraries quiet.
    for name in names:
        caplog.set_level(logging.INFO, logger=name)
    for library in (transformers, datasets):
        (library.logging.enable_progress_bar if bars else library.logging.disable_progress_bar)()
    api.extract(model=model, data="swa", layers=0)
    assert {logging.getLogger(name).level for name in names} == {logging.INFO}
    assert transformers.logging.is_progress_bar_enabled() == datasets.is_progress_bar_enabled() == bars


def test_a_download_leaves_its_library_as_loud_as_it_was(tiny, tmp_path, monkeypatch):
    shutil.copytree(real("masakhane-pos/data/xho"), tmp_path / "mirror/masakhane-pos/data/xho")
    pooch.get_logger().setLevel(logging.INFO)
    with mirroring(tmp_path / "mirror", tmp_path / "cache", monkeypatch):
        api.audit(model=tiny(), data="masakhapos", language="xho")
    assert (tmp_path / "cache/masakhane-pos/data/xho/train.txt").exists()
    assert pooch.get_logger().level == logging.INFO
