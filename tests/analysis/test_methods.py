"""The public methods on plain arrays, against independent computations and against the store's results."""

import numpy as np
import pytest
from made import plant_tags, value
from sklearn.dummy import DummyClassifier
from sklearn.metrics import f1_score
from sklearn.metrics.pairwise import cosine_similarity

import probestore
from probestore import ProbestoreError, api
from probestore.analysis.methods import Probe, control_labels, match_clusters, online_code, retrieve, train_probe


@pytest.mark.slow
def test_they_give_what_analyse_stores(tmp_path):
    plant_tags(tmp_path / "features", noise=0.6)
    api.analyse(tasks=["pos", "mdl"], seeds=1, layers=1, workers=0)
    store = probestore.open_store()
    train, dev, test = (store.words(split=split, layer=1)[0].compute() for split in ("train", "dev", "test"))
    given = train.copy()
    kept = store.predictions("pos", split="test")
    probe = train_probe(train, train["pos"], dev, dev["pos"])
    assert probe.predict(test).tolist() == kept["predicted"].tolist()
    assert control_labels(kept["text"], train["pos"].to_numpy()).tolist() == kept["control_gold"].tolist()
    bits = online_code(train, train["pos"], sentences=train["sentence"])
    assert bits.sum() == pytest.approx(value(store.results("mdl"), "codelength"))
    assert train.identical(given)


def test_a_code_that_knows_only_the_labels_shares_costs_their_entropy():
    labels = np.random.default_rng(0).choice(["a", "b"], 20_000, p=[0.9, 0.1])
    bits = online_code(np.zeros((len(labels), 1)), labels, probe=Probe(estimator=DummyClassifier()))
    assert bits.mean() == pytest.approx(-0.9 * np.log2(0.9) - 0.1 * np.log2(0.1), abs=0.01)


def test_a_probe_is_named_as_in_analyse():
    vectors, labels = np.eye(4), list("abab")
    for probe in ("linear", Probe("linear")):
        assert train_probe(vectors, labels, vectors, labels, probe=probe).classifier.hidden_layer_sizes == ()
    own = train_probe(vectors, labels, vectors, labels, probe=DummyClassifier(strategy="constant", constant=1))
    assert own.predict(vectors).tolist() == list("bbbb")


def test_sentences_can_have_any_names():
    random = np.random.default_rng(0)
    vectors, labels, numbers = random.normal(size=(120, 4)), random.integers(2, size=120), np.arange(120) // 4
    named = [f"s{number:02}" for number in numbers]
    bits = online_code(vectors, labels, sentences=named, probe="linear")
    assert bits.tolist() == online_code(vectors, labels, sentences=numbers, probe="linear").tolist()


def test_clusters_are_matched_by_any_names():
    languages = ["xho"] * 4 + ["zul"] * 4 + ["swa"]
    matching = match_clusters(languages, [7, 7, 7, 2, 2, 2, 2, 2, 2])
    assert matching.assigned.tolist() == ["xho"] * 3 + ["zul"] * 6
    assert matching.f1 == pytest.approx(f1_score(languages, matching.assigned, average="macro"))


def test_retrieval_against_the_whole_matrix():
    random = np.random.default_rng(0)
    queries = random.normal(size=(200, 6))
    candidates = queries + 0.5 * random.normal(size=queries.shape)
    similarity = cosine_similarity(queries, candidates)
    in_row, in_column = (similarity.argmax(axis) == np.arange(200) for axis in (1, 0))
    retrieved = retrieve(queries, candidates)
    assert (retrieved.found.tolist(), retrieved.mutual.tolist()) == (in_row.tolist(), (in_row & in_column).tolist())
    assert 0 < retrieved.mutual.sum() < retrieved.found.sum() < 200


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: train_probe(np.eye(3), "ab", np.eye(3), list("aba")), "one value for each of 3"),
        (lambda: train_probe(np.eye(3), list("aaa"), np.eye(3), list("aba")), "two classes"),
        (lambda: train_probe(np.eye(3), list("aba"), np.eye(2), list("ab")), "3 dimensions"),
        (lambda: online_code([[np.nan]], ["a"]), "inf or NaN"),
        (lambda: online_code(np.eye(2), ["a", None]), "a label for every item"),
        (lambda: retrieve(np.eye(3), np.eye(2)), "one shape"),
        (lambda: match_clusters(list("aab"), [0, 1, 2]), "3 clusters"),
        (lambda: match_clusters(["a", None, "b"], [0, 1, 1]), "languages has a missing value"),
        (lambda: control_labels(["a", None], ["x"]), "words has a missing value"),
        (lambda: control_labels(["a"], ["x", None]), "training_labels has a missing value"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ProbestoreError, match=message):
        call()
