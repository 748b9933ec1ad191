"""A store that version 0.2.0 wrote: it opens whole, and repeating `extract` mends the vectors that were wrong."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made import cell_stamps, said, stamps
from released import tables, unpack
from released_0_2 import ARCHIVE, EXTRACTED, SAMPLE
from small import follow

import probestore
from probestore import ProbestoreError, api

pytestmark = pytest.mark.slow

# The release chose these tasks' layers by another metric.
CHOSEN_OTHERWISE = {"pos": "selectivity"}
WARNING = "from an earlier version of extraction"
SHARDS = "vectors/**/vectors/c/*/*/0"


@pytest.fixture
def root(tmp_path):
    return unpack(ARCHIVE, tmp_path)


def repeat(name, **changes):
    return api.extract(**EXTRACTED[name] | SAMPLE | changes)


def vectors(model, unit, pooling, store="features"):
    read = getattr(probestore.open_store(store), f"{unit}s")
    return read(model=model, language="swa", split="test", pooling=pooling).to_numpy()


def test_it_gives_the_tables_that_the_release_gave_under_one_warning(root):
    before, found = stamps(root), tables(root)
    expected = {path.stem: pd.read_csv(path) for path in Path("tables").glob("*.csv")}
    assert len(expected) > 100
    for name, old in expected.items():
        new = pd.read_csv(io.StringIO(found[name].to_csv(index=False)))
        if name.partition(".")[0] in CHOSEN_OTHERWISE and not name.endswith(".results"):
            continue
        # A comparison's test is worked out anew, from the stored resamples.
        fresh = ["warning", *(["low", "high", "p", "p_holm"] if name.endswith(".compare") else [])]
        pd.testing.assert_frame_equal(*(rows.drop(columns=fresh, errors="ignore") for rows in (new, old)), obj=name)
    store = probestore.open_store(root)
    for task, metric in CHOSEN_OTHERWISE.items():
        best, predictions = expected[f"{task}.best"], expected[f"{task}.predictions"]
        by_old_rule = store.results(task, by=metric, pooling=best["pooling"].unique())
        assert by_old_rule["layer"].tolist() == best["layer"].tolist()
        stored = pd.read_csv(io.StringIO(store.predictions(task, layer=best["layer"].unique()).to_csv(index=False)))
        assert len(predictions.merge(stored)) == len(predictions)
    ridge = {"model": "one", "language": "swa", "probe": "ridge"}
    predicted = store.probe("pos", **ridge).predict(store.words("one", "sample", "swa", "test"))
    assert predicted.tolist() == store.predictions("pos", **ridge, split="test")["predicted"].tolist()
    assert found["pos.results"].query("model == 'one'")["warning"].str.contains(WARNING).all()
    assert not found["tree.results"]["warning"].str.contains(WARNING).any()  # Those vectors were imported.
    assert " ".join(said("info").split()).count(WARNING) == 1
    assert api.verify().empty
    assert WARNING in api.report().read_text("utf-8")
    assert stamps(root) == before


def test_vectors_that_are_right_are_kept_with_their_results(root, no_model_runs, caplog):
    shards, cells = stamps(root, SHARDS), cell_stamps(root, "*/*")
    of_words = {"tasks": ["pos", "ner"]}
    assert set(repeat("one", dry_run=True, **of_words)["state"]) == {"to check"}
    assert "unless a sample shows them right" in caplog.text
    assert set(repeat("one", **of_words)["state"]) == {"stored"}
    assert (stamps(root, SHARDS), cell_stamps(root, "*/*")) == (shards, cells)
    assert not api.results("pos", model="one")["warning"].str.contains(WARNING).any()
    assert api.results("pos", model="two")["warning"].str.contains(WARNING).all()
    assert probestore.open_store().set_aside().empty
    no_model_runs()
    repeat("one", **of_words)


def test_sentences_that_float16_blurred_are_made_again_as_float32(root):
    repeat("one")
    dtypes = api.info().query("model == 'one' and unit == 'sentence'").groupby("pooling")["dtype"].agg(set)
    assert dtypes.to_dict() == {"first": {"float32"}, "mean": {"float16"}}  # Its first tokens nearly coincide.


def test_a_decoder_s_vectors_are_made_again_and_the_old_stay_on_disk(root):
    shards, old = stamps(root, SHARDS), vectors("writer", "sentence", "mean")
    repeat("writer")
    repeat("writer", store="fresh", poolings=["first", "last", "mean"])
    for unit, pooling in [("word", "first"), ("word", "last"), ("sentence", "last"), ("sentence", "mean")]:
        np.testing.assert_allclose(vectors("writer", unit, pooling), vectors("writer", unit, pooling, "fresh"), 1e-3)
    assert np.abs(vectors("writer", "sentence", "mean") - old).max() > 0.1
    assert shards.items() < stamps(root, SHARDS).items()
    store = probestore.open_store()
    assert "an earlier version of extraction" in set(store.set_aside()["reason"])
    assert "writer" not in set(store.results("pos")["model"])
    assert api.verify().empty


def test_a_run_that_discards_keeps_what_replaces_kept_vectors(root):
    settings = EXTRACTED["writer"] | SAMPLE | {"tasks": "pos", "languages": "swa", "layers": "2"}
    before = vectors("writer", "word", "first").shape
    api.run(**settings, discard_vectors=True, workers=0, probe={"max_epochs": 2})
    assert vectors("writer", "word", "first").shape == vectors("writer", "word", "last").shape == before


@pytest.mark.parametrize("is_repeated_first", [False, True])
def test_a_decoder_s_pruned_first_subwords_come_back_by_the_advised_command(is_repeated_first, root):
    if is_repeated_first:
        repeat("writer")
        api.analyse(tasks="pos", models="writer", workers=0, probe={"max_epochs": 2})
    api.prune(vectors=True, model="writer")
    with pytest.raises(ProbestoreError, match="This brings them back") as raised:
        vectors("writer", "word", "first")
    follow(raised.value)
    repeat("writer", store="fresh", poolings="first")
    np.testing.assert_allclose(vectors("writer", "word", "first"), vectors("writer", "word", "first", "fresh"), 1e-3)


def test_a_series_in_bf16_is_made_again_in_fp32(root):
    def precisions():
        return set(api.info().query("model.str.startswith('run')")["precision"])

    assert precisions() == {"bf16"}
    repeat("run")
    assert precisions() == {"fp32"}


def test_a_model_that_cannot_be_checked_keeps_its_vectors_and_its_warning(root, monkeypatch):
    def out_of_reach(*_, **__):
        raise ProbestoreError("There is no network.")

    monkeypatch.setattr("probestore.extract.models.loading.checkpoints.load_weights", out_of_reach)
    before = stamps(root, "vectors/**/*")
    with pytest.raises(ProbestoreError, match="no network"):
        repeat("writer")
    assert stamps(root, "vectors/**/*") == before
    assert api.results("pos", model="writer")["warning"].str.contains(WARNING).all()


def test_samples_and_losses_are_made_again_when_their_commands_are_repeated(root):
    assert api.results("generation")["warning"].str.contains("earlier").all()
    assert api.results("erasure")["warning"].str.contains("earlier").all()
    api.erase(models="./writer", tasks="pos", **SAMPLE | {"languages": "swa", "precision": "fp32"})
    api.generate(models="./writer", languages="eng", samples=2, max_new_tokens=8, precision="fp32")
    for task in ("generation", "erasure"):
        assert not api.results(task)["warning"].str.contains("earlier").any()
    assert set(probestore.open_store().set_aside()["reason"]) == {"an earlier method"}
