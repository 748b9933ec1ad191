"""`store.probe` gives the probe behind a score."""

import pickle

import frames
import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from small import analyse, extract

import probestore
from probestore import ProbestoreError, api
from probestore.analysis.supervised import estimator_text

NAMES = {"corpus": "mine", "language": "swa"}


def predicted_again(store, task, unit, seed=0, probe=None, **where):
    """Gives the probe, once it has reproduced each stored prediction."""
    fitted = store.probe(task, seed=seed, probe=probe, **where)
    named = {"probe": probe} if isinstance(probe, str) else {}
    for split, stored in store.predictions(task, seed=seed, **where, **named).groupby("split"):
        place = {name: own for name, own in where.items() if name != "label_column"} | {
            name: stored[name].iloc[0] for name in ("layer", "pooling")
        }
        found = fitted.predict(getattr(store, unit)(split=split, **place))[stored["row"]]
        expected = stored["predicted"].tolist()
        assert found.tolist() == (pytest.approx(expected, rel=1e-6, abs=1e-5) if is_regressor(fitted) else expected)
    assert stored["predicted"].nunique() > 1
    return fitted


@pytest.mark.parametrize(("task", "unit"), [("pos", "words"), ("ner", "words"), ("topic", "sentences")])
def test_it_reproduces_the_predictions_that_workers_stored(studied, capsys, task, unit):
    store, where = probestore.open_store(studied), {"model": "bert", "language": "swa", "pooling": "mean"}
    probes = [predicted_again(store, task, unit, seed, layer=2, **where) for seed in (0, 1)]
    assert not np.array_equal(*(probe.estimator_.coefs_[0] for probe in probes))
    assert "differs" not in capsys.readouterr().err


@pytest.mark.slow
def test_it_is_an_estimator_like_any_other(capsys):
    frame = frames.words()
    vectors = frames.holding(frame["pos"]) * 50 + 1000
    api.import_vectors("theirs", vectors, data=frame, **NAMES)
    analyse(probe="mlp")
    probe = pickle.loads(pickle.dumps(predicted_again(probestore.open_store(), "pos", "words")))
    given = vectors[1].copy()
    assert is_classifier(probe) and probe.classes_.tolist() == sorted(frames.TAGS)
    assert probe.score(given, frame["pos"]) > 0.9, "it is the best layer's, and holds its scaling"
    assert (probe.classes_[probe.predict_proba(given).argmax(1)] == probe.predict(given)).all()
    np.testing.assert_array_equal(given, vectors[1])
    assert cross_val_score(clone(probe), given, frame["pos"], cv=2).min() > 0.8
    with pytest.raises(ProbestoreError, match="must have 8 dimensions"):
        probe.predict(given[:, :5])

    layers = probestore.open_store().words(split="test")
    assert probe.origin_["layer"] == 1 and (probe.predict(layers) == probe.predict(layers[1].to_numpy())).all()
    assert "Warning" not in capsys.readouterr().err
    probe.predict(layers.sel(layer=0).drop_vars("sentence").rename(word="sentence"))
    told = capsys.readouterr().err
    assert "these vectors are of the layer 0" in told and "are of the unit sentence" in told


@pytest.mark.slow
def test_words_with_no_token_numbers_and_another_label_column(tiny):
    frame = frames.words()
    frame.loc[::11, "word"] = "\u200b"
    extract(tiny(), frame, tasks=["pos", "duration"], label_column="ner", layers=1, **NAMES)
    extract(tiny(), frame, tasks=["pos", "duration"], layers=1, **NAMES)
    analyse(["pos", "duration"])
    store = probestore.open_store()
    assert store.words(split="test")["empty"].any()
    assert is_regressor(predicted_again(store, "duration", "words"))
    assert "B-LOC" in predicted_again(store, "pos", "words", label_column="ner").classes_
    assert "NOUN" in store.probe("pos").classes_


class Shifted(RidgeClassifier):
    def predict(self, features):
        return (super().predict(features) + self.shift) % 3

    shift = 0


@pytest.mark.slow
def test_a_users_estimator_comes_back_and_one_with_its_own_code_is_asked_for(capsys, monkeypatch):
    frame = frames.words()
    api.import_vectors("theirs", frames.holding(frame["pos"]), data=frame, **NAMES)
    store = probestore.open_store()
    analyse(probe=make_pipeline(PCA(4, svd_solver="randomized"), LogisticRegression(class_weight={0: 3.0})))
    assert predicted_again(store, "pos", "words").estimator_[-1].class_weight == {0: 3.0}
    api.remove(task="pos")
    analyse(probe=Shifted())
    with pytest.raises(ProbestoreError, match="Pass the one that you gave"):
        store.probe("pos")
    assert not hasattr(predicted_again(store, "pos", "words", probe=Shifted()), "predict_proba")
    assert "differs" not in capsys.readouterr().err
    monkeypatch.setattr(Shifted, "shift", 1)
    store.probe("pos", probe=Shifted())
    assert "differs from the stored one in 240 of 240 predictions" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        "{'__class__': 'pathlib.Path'}",
        "{'__class__': 'sklearn.datasets.fetch_openml', 'name': 'x'}",
        "{'__class__': 'sklearn.pipeline.Pipeline', 'steps': [], 'memory': 'pickles'}",
        "print(1)",
    ],
)
def test_a_store_can_name_nothing_but_an_estimator(text):
    assert estimator_text.read(text) is None


def test_a_question_with_no_one_answer_says_why(store):
    opened, one = probestore.open_store(store), {"model": "bert", "language": "swa"}
    for task, where, message in [
        ("pos", {"language": "swa"}, "Say which model"),
        ("pos", {"model": "bert"}, "Say which language"),
        ("pos", one | {"layer": [1, 2], "pooling": "mean"}, "Say which layer"),
        ("pos", one | {"seed": 7}, "no seed '7' here. Choose from: 0, 1"),
        ("pos", one | {"layer": 9}, "no layer '9'"),
        ("mdl", one, "not a probing task"),
        ("language", {}, "not a probing task"),
    ]:
        with pytest.raises(ProbestoreError, match=message):
            opened.probe(task, **where)
    api.prune(vectors=True)
    with pytest.raises(ProbestoreError, match="This brings them back"):
        opened.probe("pos", **one)
