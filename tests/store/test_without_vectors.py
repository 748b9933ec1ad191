"""Results outlive their vectors: `copy --no-vectors`, `prune` and `run --discard-vectors`."""

import shutil
import time
from collections import namedtuple
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from killing import kill, start, wait_for
from made import assert_same_vectors, invoke, said, stamps, vectors_in, write
from released import tables
from small import QUICK, analyse, corpus, extract, follow, same

import probestore
from probestore import ProbestoreError, api
from probestore.store.vectors import writer

pytestmark = pytest.mark.slow

ROOT = Path("features")
SHARDS = "vectors/**/vectors/c/*/*/0"


def shard_bytes(root=ROOT):
    return sum(path.stat().st_size for path in root.glob(SHARDS))


def assert_same_results(root, other):
    found, expected = (probestore.open_store(own) for own in (root, other))
    assert found.tasks() == expected.tasks() != []
    for task in expected.tasks():
        same(found.results(task), expected.results(task))


@pytest.mark.parametrize("how", ["copy", "prune"])
def test_every_table_and_the_report_need_no_vectors(how, studied):
    if how == "copy":
        invoke("copy", "--store", studied, "--to", ROOT, "--no-vectors")
    else:
        shutil.copytree(studied, ROOT)
        invoke("prune", "--vectors")
    assert shard_bytes() == 0 < shard_bytes(studied)
    assert api.verify().empty
    assert api.info().empty
    assert "bert.sample." in said("info")
    assert_same_results(ROOT, studied)
    same(*(probestore.open_store(root).predictions("ner", model="bert") for root in (ROOT, studied)))
    same(*(api.compare("pos", ["bert", "albert"], store=root) for root in (ROOT, studied)))
    if how == "copy":
        page = api.report().read_text("utf-8")
        assert all(words in page for words in ("UMAP explorer", "In its sentence", "Representations were extracted"))


def test_what_needs_pruned_vectors_names_the_command_that_brings_them_back(runs, tmp_path, monkeypatch):
    study = write(
        Path("s.toml"), f"twin = true\n[model.mine]\npath = '{runs[0]}'\nmax_length = 9\n[task.tag]\ncolumn = 'pos'"
    )
    for layers in ("2", "0"):
        api.extract(study, data=corpus("my data"), tasks="tag", layers=layers, max_train_sentences=9, precision="fp32")
    analyse("tag")
    whole, results = vectors_in(ROOT), api.results("tag")
    api.copy(to="deeper/light", vectors=False)
    api.prune(vectors=True)
    study.unlink()
    same(analyse("tag")["tag"], api.results("tag", best=True))
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    for root in (tmp_path / "features", tmp_path / "deeper/light"):
        assert not any(str(tmp_path).encode() in path.read_bytes() for path in stamps(root))
        with pytest.raises(ProbestoreError, match="were pruned"):
            probestore.open_store(root).words(language="swa", split="dev")
        with pytest.raises(ProbestoreError, match="were pruned") as failure:
            analyse("tag", seeds=2, store=root)
        is_copy = root.name == "light"
        assert ("Add --data PATH and --model mine=PATH" in str(failure.value)) == is_copy
        follow(failure.value, *["--data", tmp_path / "my data", "--model", f"mine={runs[0]}"] * is_copy)
        assert_same_vectors(root, whole)
        same(api.results("tag", store=root), results)
        assert set(analyse("tag", seeds=2, store=root)["tag"]["seeds"]) == {2}


def test_the_command_that_brings_vectors_back_is_never_that_of_a_trial(runs):
    extract(runs[0], corpus("data"), layers="0")
    extract(runs[0], "data", layers="1", max_train_sentences=5)
    extract(runs[0], "data", layers="0")
    api.prune(vectors=True)
    with pytest.raises(ProbestoreError, match="were pruned") as failure:
        probestore.open_store().words(language="swa", split="dev", layer=1)
    follow(failure.value)
    assert probestore.open_store().words(language="swa", split="train").shape == (2, 144, 32)


def test_a_view_never_reads_another_layer_of_a_group_that_was_refilled(runs):
    extract(runs[0], corpus("data"), layers="1,2")
    view = probestore.open_store().words(language="swa", split="dev", layer=2)
    expected = view.to_numpy()
    api.prune(vectors=True)
    for layers in ("2", "0"):
        extract(runs[0], "data", layers=layers)
    np.testing.assert_array_equal(view, expected)


def test_prune_deletes_what_is_set_aside_and_nothing_else(runs):
    for name in ("final", "other"):
        for run in runs:
            extract(f"{name}={run}", corpus("data"), layers="1")
            analyse()
    shown, results, before = api.info(), api.results("pos"), stamps(ROOT)
    listed = api.prune(dry_run=True)
    assert stamps(ROOT) == before
    assert (listed["groups"].sum(), listed["cells"].sum()) == (12, 8)
    api.prune(model="other")
    assert set(probestore.open_store().set_aside()["model"]) == {"final"}
    assert "final" in invoke("prune")
    assert probestore.open_store().set_aside().empty
    assert len(vectors_in(ROOT)) == 12
    same(api.info(), shown)
    same(api.results("pos"), results)
    api.prune(vectors=True, model="other")
    assert set(api.info()["model"]) == {"final"}


@pytest.mark.parametrize("pattern", ["vectors/*/*/swa/dev.*/zarr.json", "items/*/swa/dev.*"])
def test_prune_keeps_the_results_of_what_is_only_damaged(pattern, runs):
    extract(runs[0], corpus("data"), layers="1")
    analyse()
    results = api.results("pos")
    write(next(ROOT.glob(pattern)), "damage")
    for _ in ("before verify", "after it"):
        api.prune()
        api.verify()
    extract(runs[0], "data", layers="1")
    same(api.results("pos"), results)


def test_a_refusal_for_lack_of_disk_mentions_prune(runs, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(1000))
    with pytest.raises(ProbestoreError, match="`probestore prune` deletes what is set aside"):
        extract(runs[0], corpus("data"))


@pytest.fixture(scope="module")
def grid(tmp_path_factory, runs):
    """A study of two models that share a twin, and the store of an ordinary run of it."""
    folder = tmp_path_factory.mktemp("grid")
    corpora = [
        {"data": corpus(folder / "alone"), "tasks": ["pos", "mdl"]},
        {"data": corpus(folder / "together", text=1), "tasks": ["transfer"]},
    ]
    models = [f"one={runs[0]}", f"two={runs[1]}"]
    given = {"corpora": corpora, "models": models, "twin": True, "layers": "0,2", "precision": "fp32", "seeds": 1}
    api.extract(store=folder / "features", **{name: given[name] for name in given if name != "seeds"})
    api.analyse(store=folder / "features", corpora=corpora, seeds=1, **QUICK)
    return given | QUICK, folder / "features"


def test_discarding_vectors_gives_an_ordinary_run_s_scores_within_the_disk_that_it_foretold(grid, monkeypatch, caplog):
    given, ordinary = grid
    plan = api.run(discard_vectors=True, dry_run=True, **given)
    assert not ROOT.exists()
    sizes, prune = [], writer.prune
    monkeypatch.setattr(writer, "prune", lambda *arguments: sizes.append(shard_bytes()) or prune(*arguments))
    assert api.run(discard_vectors=True, **given).exists()
    assert max(sizes) == plan.groupby("part")["bytes"].sum().max() == shard_bytes(ordinary) / 3
    assert caplog.text.count("Extracting untrained") == 3
    assert shard_bytes() == 0
    found, expected = tables(ROOT), tables(ordinary)
    for name in expected.keys() - {"catalog"}:
        same(found[name], expected[name])
    before = stamps(ROOT)
    assert set(api.run(discard_vectors=True, dry_run=True, **given)["state"]) == {"analysed"}
    api.run(discard_vectors=True, **given)
    assert stamps(ROOT) == before


def test_discarding_vectors_resumes_after_kills_and_spares_those_that_were_stored_to_keep(grid, runs):
    given, ordinary = grid
    extract(f"two={runs[1]}", given["corpora"][0]["data"], languages="xho", layers="0,2")
    kept = stamps(ROOT, SHARDS)
    for sign in ("vectors/one/alone/swa", "results/mdl/scores/two", "vectors/one/together/xho"):
        process = start("run", store=ROOT.resolve(), out=Path("out").resolve(), discard_vectors=True, **given)
        wait_for(process, ROOT / sign)
        time.sleep(0.02)
        kill(process)
        assert process.exitcode
        assert api.verify(check_only=True).empty
    api.run(discard_vectors=True, **given)
    assert_same_results(ROOT, ordinary)
    assert stamps(ROOT, SHARDS) == kept


def test_the_command_that_brings_vectors_back_keeps_corrected_labels(runs):
    extract(runs[0], corpus("data"), layers="1")
    extract(f"other={runs[1]}", corpus("fixed/data", labels=1), layers="1")
    analyse()
    results = api.results("pos")
    api.prune(vectors=True)
    with pytest.raises(ProbestoreError, match="were pruned") as failure:
        analyse("mdl", models="final")
    follow(failure.value)
    same(api.results("pos"), results)
    analyse("mdl", models="final")


def test_transfer_to_a_further_language_needs_no_vectors_of_the_earlier_ones(runs):
    given = {"models": runs[0], "data": corpus("data", languages=["swa", "xho", "zul"]), "tasks": "transfer"}
    for languages in (["swa", "xho"], ["swa", "zul"]):
        api.run(languages=languages, discard_vectors=True, layers="1", precision="fp32", seeds=1, **given, **QUICK)
    extract(runs[0], "data", layers="1", store="whole")
    analyse("transfer", store="whole")
    same(api.results("transfer", source="swa"), api.results("transfer", source="swa", store="whole"))


def test_results_whose_vectors_were_deleted_by_hand_are_told_of_and_never_pruned(runs, caplog):
    extract(runs[0], corpus("data"), layers="1")
    analyse()
    results = api.results("pos")
    shutil.rmtree(next(ROOT.glob("vectors/final/data/swa/test.*")))
    api.results("pos")
    assert "probestore verify" in caplog.text
    assert api.verify().to_numpy().tolist() == [["vectors/final/data/swa", "missing", "extract"]]
    assert api.prune().empty
    extract(runs[0], "data", layers="1")
    same(api.results("pos"), results)


def test_an_abandoned_extraction_of_other_weights_is_pruned(runs, monkeypatch):
    extract(runs[0], corpus("data"))
    size = shard_bytes()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("probestore.store.repository.Writer.activate_names", mock.Mock(side_effect=KeyboardInterrupt))
        extract(runs[1], "data")
    assert shard_bytes() > size
    api.prune()
    assert shard_bytes() == size
