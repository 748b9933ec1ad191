"""The ridge probe, against scikit-learn's."""

import tracemalloc
from pathlib import Path

import frames
import numpy as np
import pytest
from made import plant, plant_tags, value, words_table
from sklearn.linear_model import Ridge, RidgeClassifier

import probestore
from probestore import ProbestoreError, api
from probestore.analysis.methods import Probe, train_probe
from probestore.analysis.methods.ridge import PENALTIES

ROOT = Path("features")
SIZES = {"train": 2600, "dev": 400, "test": 700}


def plant_words(sizes=SIZES, dim=24, layers=1, block_rows=512):
    """Far from the origin, with unequal spreads, rare tags, words that recur and two that have no vector."""
    found = {}
    for seed, (split, size) in enumerate(sizes.items()):
        random = np.random.default_rng(seed)
        codes = random.choice(4, size, p=[0.6, 0.25, 0.1, 0.05])
        noise = random.normal(size=(layers, size, dim))
        vectors = ((np.eye(dim)[codes] + noise) * np.geomspace(0.2, 5, dim) + 30).astype(np.float16)
        texts = [f"w{n}" for n in random.integers(40, size=size)]
        labels = {"pos": np.array(["NOUN", "VERB", "ADJ", "X"])[codes], "short": np.where(codes % 2, "yes", "no")}
        table = words_table(texts, **labels)
        plant(ROOT, table, vectors, split=split, block_rows=block_rows, empty=[3, 300])
        found[split] = table.drop(index=[3, 300]), np.delete(vectors[0], [3, 300], 0).astype(float)
    return found


def scaled(planted, scaling):
    train = planted["train"][1]
    mean = 0 if scaling == "none" else train.mean(0)
    scale = {"global": np.median(train.std(0)), "standard": train.std(0)}.get(scaling, 1)
    return {split: (vectors - mean) / scale for split, (_, vectors) in planted.items()}


def best_on_dev(kind, features, labels):
    fits = [kind(alpha=alpha).fit(features["train"], labels["train"]) for alpha in sorted(PENALTIES, reverse=True)]
    return max(fits, key=lambda fit: fit.score(features["dev"], labels["dev"]))


def with_vectors(predictions):
    return predictions[~predictions["row"].isin([3, 300])]


@pytest.mark.slow
@pytest.mark.parametrize("scaling", ["global", "standard", "none"])
def test_the_task_and_each_seeds_control_get_ridge_classifiers_predictions(scaling):
    planted = plant_words()
    api.analyse(tasks="pos", probe={"kind": "ridge", "scaling": scaling}, seeds=2, workers=0)
    store, features = probestore.open_store(), scaled(planted, scaling)
    expected = best_on_dev(RidgeClassifier, features, {split: own["pos"] for split, (own, _) in planted.items()})
    for seed in (0, 1):
        kept = with_vectors(store.predictions("pos", split="test", seed=seed))
        assert kept["predicted"].tolist() == expected.predict(features["test"]).tolist()
        drawn = dict(zip(kept["text"], kept["control_gold"], strict=True))
        control = best_on_dev(RidgeClassifier, features, {s: own["text"].map(drawn) for s, (own, _) in planted.items()})
        assert kept["control_predicted"].tolist() == control.predict(features["test"]).tolist()
    probe = store.probe("pos")
    assert probe.estimator_.alpha == expected.alpha and not hasattr(probe, "predict_proba")
    assert probe.estimator_.coef_ == pytest.approx(expected.coef_, abs=1e-5)
    assert probe.predict(planted["test"][1]).tolist() == expected.predict(features["test"]).tolist()
    assert "ridge classifier" in api.report().read_text("utf-8")


def test_numbers_get_the_predictions_of_ridge():
    frame = frames.words()
    vectors = frames.holding(frame["duration"]).astype(np.float16)
    api.import_vectors("theirs", vectors, data=frame, corpus="mine", language="swa")
    api.analyse(tasks="duration", probe={"kind": "ridge", "scaling": "centre"}, layers=1, workers=0)
    features = {split: vectors[1][frame["split"] == split].astype(float) for split in SIZES}
    expected = best_on_dev(Ridge, features, {split: frame["duration"][frame["split"] == split] for split in SIZES})
    kept = probestore.open_store().predictions("duration", split="test", seed=2)
    assert kept["predicted"].to_numpy(float) == pytest.approx(expected.predict(features["test"]), abs=1e-4)


def test_fewer_items_than_dimensions_and_two_classes():
    random = np.random.default_rng(0)
    vectors, labels = random.normal(size=(90, 200)), random.choice(["a", "b"], 90)
    probe = Probe("ridge", scaling="centre", parameters={"alpha": 3})
    trained = train_probe(vectors[:30], labels[:30], vectors[30:40], labels[30:40], probe=probe)
    assert (
        trained.predict(vectors).tolist() == RidgeClassifier(3).fit(vectors[:30], labels[:30]).predict(vectors).tolist()
    )


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"folds": 3}, {"train_sentences": "40"}])
def test_folds_and_samples_agree_with_scikit_learn_in_memory(settings):
    plant_words()
    for probe in ({"kind": "ridge", "alpha": 50, "name": "ours"}, RidgeClassifier(50)):
        api.analyse(tasks="pos", probe=probe, seeds=2, workers=0, **settings)
    rows = api.results("pos", split="test", **{name: int(own) for name, own in settings.items()})
    ours, theirs = rows[rows["probe"] == "ours"], rows[rows["probe"] != "ours"]
    for metric in ("accuracy", "control_accuracy"):
        assert value(ours, metric) == value(theirs, metric)


def test_transfer_agrees_with_scikit_learn_in_memory():
    for language, shift in (("swa", 0), ("xho", 1)):
        plant_tags(ROOT, language=language, noise=0.5, shift=shift)
    for probe in ({"kind": "ridge", "alpha": 50, "name": "ours"}, RidgeClassifier(50)):
        api.analyse(tasks="transfer", probe=probe, layers=1, workers=0)
    rows = api.results("transfer").set_index(["source", "language", "split", "metric"])
    ours, theirs = (rows[(rows["probe"] == "ours") == is_ours]["value"].to_dict() for is_ours in (True, False))
    assert ours == theirs and ours["swa", "xho", "test", "centred_accuracy"] > ours["swa", "xho", "test", "accuracy"]


@pytest.mark.slow
def test_a_layer_is_factorised_once_for_all_tasks_and_sharing_changes_nothing(monkeypatch):
    plant_words(layers=2)
    calls, eigh = [], np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: calls.append(1) or eigh(matrix))
    api.analyse(tasks=["pos", "short"], probe="ridge", workers=0)
    assert len(calls) == 2
    shared = api.results("short")
    api.analyse(tasks="short", probe="ridge", workers=0, force=True)
    assert len(calls) == 4 and api.results("short").equals(shared)
    api.analyse(tasks=["pos", "short"], probe="ridge", workers=2, force=True)
    assert api.results("short").equals(shared)


@pytest.mark.slow
def test_a_layer_that_does_not_fit_is_never_held(monkeypatch, fresh_workers):
    rows, dim = 60_000, 256
    plant_words({"train": rows, "dev": 400, "test": 400}, dim, block_rows=1024)
    api.analyse(tasks="pos", probe="ridge", seeds=1, workers=0)  # Imports are not counted.
    tracemalloc.start()
    api.analyse(tasks="pos", probe="ridge", seeds=1, workers=0, force=True)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < rows * dim * 4 / 3
    monkeypatch.setattr("probestore.analysis.engine.dask_workers.MEMORY_LIMIT", 560_000_000)
    with pytest.raises(ProbestoreError, match="--probe ridge needs less"):
        api.analyse(tasks="pos", seeds=1, workers=1)
    api.analyse(tasks="pos", probe="ridge", seeds=1, workers=1, force=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"probe": {"kind": "ridge", "patience": 2}}, "has no patience"),
        ({"probe": {"kind": "ridge", "hidden_layer_sizes": [5]}}, "has no hidden_layer_sizes"),
        *(({"probe": {"kind": "ridge", "alpha": own}}, "above zero") for own in (0, [], "1", [1, np.nan])),
        *(({"probe": "ridge", "tasks": task}, "ridge gives none") for task in ("mdl", "conditional")),
    ],
)
def test_what_ridge_cannot_do_is_refused(settings, message):
    plant_tags(ROOT)
    with pytest.raises(ProbestoreError, match=message):
        api.analyse(**{"tasks": "pos", "workers": 0} | settings)


def test_penalties_from_numpy_are_the_same_as_a_list():
    plant_tags(ROOT)
    for alpha in ([1, 2], np.array([1, 2]), range(1, 3), list(np.arange(1, 3))):
        api.analyse(tasks="pos", probe={"kind": "ridge", "alpha": alpha}, layers=1, seeds=1, workers=0)
    assert api.results("pos")["probe"].nunique() == 1


def test_a_control_that_draws_a_single_label_is_fitted_beside_its_task():
    for split in SIZES:
        codes = np.arange(40) % 2
        table = words_table(["same"] * 40, pos=np.array(["NOUN", "VERB"])[codes])
        plant(ROOT, table, np.eye(4)[codes][None], split=split)
    api.analyse(tasks="pos", probe="ridge", workers=0)
    rows = api.results("pos").query("split == 'test'").set_index("metric")["value"]
    assert rows["accuracy"] == rows["control_accuracy"] == 1
