"""The structural probe, `--task tree` and `--task relation`."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import treebanks
from made import value, write
from scipy.optimize import approx_fprime
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from treebanks import conllu, stored, tree_vectors, treebank

import probestore
from probestore import ProbestoreError, api
from probestore.analysis.methods import structural, tree_metrics
from probestore.analysis.methods.structural import StructuralProbe
from probestore.reports import charts

HERE = {"workers": 0, "seeds": 1}


def graph_distances(heads):
    graph = np.zeros((len(heads), len(heads)))
    for word, head in enumerate(heads):
        if head:
            graph[word, head - 1] = 1
    return shortest_path(graph, directed=False)


def edges(heads):
    return {frozenset((word, head)) for word, head in enumerate(heads, 1) if head}


def by_sentence(words, vectors):
    sentences = [own for _, own in words.groupby("sentence")]
    return [vectors[own.index] for own in sentences], [own["head"].to_numpy() for own in sentences]


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    """A store with both tasks' results, and its treebank."""
    folder = tmp_path_factory.mktemp("trees")
    banks = stored(folder / "banks", store=folder / "features")
    api.analyse(store=folder / "features", tasks="tree", workers=0, seeds=2)
    api.analyse(store=folder / "features", tasks="relation", layers=2, **HERE)
    return probestore.open_store(folder / "features"), banks


def test_distances_spanning_trees_and_correlations_are_scipy_s():
    random = np.random.default_rng(0)
    for _, sentence in treebank(20).groupby("sentence"):
        gold = tree_metrics.tree_distances(sentence["head"])
        np.testing.assert_array_equal(gold, graph_distances(sentence["head"]))
        other = tree_metrics.squared_distances(random.normal(size=(len(gold), 4)).astype(np.float32))
        expected = {frozenset(pair + 1) for pair in np.argwhere(minimum_spanning_tree(other).toarray())}
        assert edges(tree_metrics.spanning_tree(other)) == expected
        rows = [spearmanr(*pair).statistic for pair in zip(gold, other, strict=True)]
        np.testing.assert_allclose(tree_metrics.distance_correlations(gold, other), rows, atol=1e-9)


def test_words_with_one_vector_are_joined():
    points = np.array([[0], [5], [0]], np.float32)
    assert frozenset((1, 3)) in edges(tree_metrics.spanning_tree(tree_metrics.squared_distances(points)))


def test_the_gradient_is_that_of_the_paper_s_loss():
    random, words = np.random.default_rng(0), treebank(3)
    X, y = by_sentence(words, random.normal(size=(len(words), 5)))
    projection = random.normal(size=(5, 3))

    def loss(flat):
        points = [own @ flat.reshape(5, 3) for own in X]
        squared = [((own[:, None] - own) ** 2).sum(2) for own in points]
        return np.mean(
            [np.abs(own - graph_distances(h)).sum() / len(h) ** 2 for own, h in zip(squared, y, strict=True)]
        )

    found = structural._gradient(structural._pair_sentences(X, y), projection.astype(np.float32))
    np.testing.assert_allclose(found.ravel(), approx_fprime(projection.ravel(), loss), atol=1e-3)


@pytest.mark.parametrize("scale", [0.01, 100])
def test_the_estimator_finds_a_tree_that_is_hidden_among_louder_noise(scale):
    words, random = treebank(200), np.random.default_rng(0)
    vectors = np.hstack([tree_vectors(words), random.normal(size=(len(words), 20))])
    X, y = by_sentence(words, scale * vectors @ np.linalg.qr(random.normal(size=(31, 31)))[0])
    assert clone(StructuralProbe(max_epochs=1)).fit(X[:150], y[:150]).score(X[150:], y[150:]) < 0.6
    assert StructuralProbe(rank=16).fit(X[:150], y[:150]).score(X[150:], y[150:]) == 1


def test_the_estimator_works_in_scikit_learn_and_refuses_what_is_no_tree():
    words = treebank(30)
    X, y = by_sentence(words, tree_vectors(words))
    assert cross_val_score(StructuralProbe(), X, y, cv=2).tolist() == [1, 1]
    for heads, message in [([0, 3, 2], "cycle"), ([2, 1, 1], "one head of 0"), ([0, 1], "3 vectors")]:
        with pytest.raises(ProbestoreError, match=message):
            StructuralProbe().fit([np.eye(3)], [heads], X, y)
    with pytest.raises(ProbestoreError, match="both X_val and y_val"):
        StructuralProbe().fit(X, y, X)


@pytest.mark.slow
def test_an_embedded_tree_scores_one_and_noise_less_than_adjacent_words(probed):
    store, _ = probed
    rows = store.results("tree", split="test")
    assert value(rows, "uuas", layer=1) == 1
    assert value(rows, "uuas", layer=0) < value(rows, "adjacent_uuas", layer=0) - 0.1
    assert value(rows, "spearman", layer=1) > 0.9 > value(rows, "adjacent_spearman", layer=1)
    assert set(store.results("tree", best=True)["layer"]) == {1}
    warned = rows[rows["warning"].str.contains("not clearly better than the adjacent")]
    assert set(warned["layer"]) == {0, 2}
    tested = api.compare("tree", store=store.path, against="adjacent", metric="uuas")
    assert tested["difference"].item() == pytest.approx(1 - value(rows, "adjacent_uuas", layer=1))


@pytest.mark.slow
def test_the_scores_are_those_of_a_count_by_hand(probed):
    store, banks = probed
    rows, words = store.results("tree", split="test", layer=0), banks["test"]
    gold = {n: edges(own["head"][:-1]) for n, own in words.groupby("sentence")}  # Each ends in punctuation.
    total = sum(map(len, gold.values()))
    predicted = store.predictions("tree", layer=0, split="test").groupby(["seed", "sentence"])["predicted"]
    found = sum(len(edges(heads) & gold[sentence]) for (_, sentence), heads in predicted)
    assert value(rows, "uuas") == pytest.approx(found / 2 / total)
    assert set(rows.loc[rows["metric"] == "uuas", "n"]) == {total}
    chained = sum(max(edge) - min(edge) == 1 for own in gold.values() for edge in own)
    assert value(rows, "adjacent_uuas") == pytest.approx(chained / total)
    by_length = {}
    for _, own in words.groupby("sentence"):
        pairs = zip(graph_distances(own["head"]), graph_distances(range(len(own))), strict=True)
        by_length.setdefault(len(own), []).append(np.mean([spearmanr(*pair).statistic for pair in pairs]))
    assert value(rows, "adjacent_spearman") == pytest.approx(np.mean([np.mean(own) for own in by_length.values()]))


@pytest.mark.slow
def test_a_relation_is_read_from_both_words(probed):
    store, banks = probed
    rows, found = store.results("relation", split="test"), store.predictions("relation", split="test")
    arcs, train = (words[words["head"] > 0] for words in (banks["test"], banks["train"]))
    heads = banks["test"]["text"].to_numpy()[arcs.index - arcs["id"] + arcs["head"]]
    assert found[["text", "gold"]].to_numpy().tolist() == arcs[["text", "deprel"]].to_numpy().tolist()
    assert found["head_word"].tolist() == heads.tolist()
    assert value(rows, "accuracy") == 1 > 0.8 > value(rows, "control_accuracy")
    usual = train.groupby("text")["deprel"].agg(lambda labels: labels.mode()[0])
    looked_up = arcs["text"].map(usual).fillna(train["deprel"].mode()[0])
    assert value(rows, "lookup_accuracy") == pytest.approx((looked_up == arcs["deprel"]).mean())
    vectors = store.words(split="test", layer=2)[0].to_numpy()
    pairs = np.hstack([vectors[arcs.index - arcs["id"] + arcs["head"]], vectors[arcs.index]])
    assert store.probe("relation").predict(pairs).tolist() == arcs["deprel"].tolist()


@pytest.mark.slow
def test_the_report_draws_trees_unless_it_may_quote_no_text(probed):
    store, _ = probed
    assert "Predicted trees" in api.report(store=store.path).read_text("utf-8")
    page = api.report(store=store.path, text=False).read_text("utf-8")
    assert "Predicted trees" not in page
    assert not re.search(r"\bnoun\d", page)
    words = store.predictions("tree", layer=0, split="test", seed=0).query("sentence == 3")
    (points,) = charts.tree_arcs(words).to_dict()["datasets"].values()
    kinds = [point["kind"] for point in points if point["step"] == 0]
    assert kinds.count("True edge") == len(words) - 2 == len(kinds) / 2
    assert kinds.count("Predicted, right") == words["found"].sum()
    assert [point["word"] for point in points if point["word"]] == words["text"].tolist()


@pytest.mark.slow
def test_a_tree_probe_transfers_to_a_treebank_that_has_only_a_test_file(caplog):
    stored(Path("banks"))
    stored(Path("banks"), "bam", {"test": 30}, seed=1, tasks="transfer", of="tree")
    assert "--folds" not in caplog.text
    rows = api.analyse(tasks="transfer", of="tree", layers=[0, 1], **HERE)["transfer"]
    assert value(rows, "uuas", source="wol", language="bam", layer=1) == 1
    assert value(rows, "adjacent_uuas", language="bam") < 0.8
    every = api.results("transfer")
    assert set(every.loc[every["warning"].str.contains("not clearly better than the adjacent"), "layer"]) == {0}
    for task in ("mdl", "pooling"):
        with pytest.raises(ProbestoreError, match="needs a label for each item"):
            api.analyse(tasks=task, of="tree", **HERE)


@pytest.mark.slow
def test_a_model_gets_its_twin_and_words_with_no_token_count_as_wrong(tiny):
    for at, split in enumerate(treebanks.SIZES):
        words = treebank(12, at)
        words.loc[words["id"] == 2, "text"] = "\u200b"
        write(Path(f"wol/{split}.conllu"), conllu(words))
    api.extract(data="wol", tasks=["tree", "relation"], model=tiny(), layers=1)
    best = api.analyse(tasks=["tree", "relation"], **HERE)["tree"]
    assert value(best, "gain") == pytest.approx(value(best, "uuas") - value(best, "untrained_uuas"))
    store = probestore.open_store()
    found = store.predictions("tree", split="test")
    lost = found[(found["text"] == "\u200b") | (found["gold"] == 2)]
    assert lost["scored"].all() and not lost["found"].any()
    arcs = store.predictions("relation", split="test")
    assert ((arcs["predicted"] == "") == (arcs[["text", "head_word"]] == "\u200b").any(axis=1)).all()


FAULTS = {
    "form a cycle": {"head": [0, 3, 2]},
    "it has no root": {"head": [2, 1, 1]},
    "it has 2 roots": {"head": [0, 0, 1]},
    r"the head of word 3, '99', is out of range": {"head": [0, 1, 99]},
    r"the head of word 2, '-1', is out of range": {"head": [0, -1, 1]},
    "word 2 has no head": {"head": [0, "_", 1]},
    "its word 1 has the ID 0": {"id": [0, 1, 2]},
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_malformed_tree_is_named_and_stops_only_the_tasks_that_need_trees(fault):
    def spoil(words):
        ((column, values),) = FAULTS[fault].items()
        words = words.astype({column: object})
        if words["sentence"].max() == treebanks.SIZES["dev"] - 1:
            words.loc[words.index[words["sentence"] == 4][:3], column] = values
        return words

    stored(Path("banks"), change=spoil)
    with pytest.raises(ProbestoreError, match=rf"dev\.conllu, sentence 5 \(s4\) is no tree: .*{fault}"):
        api.analyse(tasks=["tree", "relation", "pos"], layers=2, **HERE)
    assert probestore.open_store().tasks() == ["pos"]


@pytest.mark.slow
def test_a_malformed_tree_is_told_before_a_model_runs_and_is_forgotten_once_corrected(tiny, no_model_runs, caplog):
    texts = {split: conllu(treebank(12, at)) for at, split in enumerate(treebanks.SIZES)}
    for split, text in texts.items():
        write(Path(f"wol/{split}.conllu"), text.replace("\t0\troot", "\t2\troot", 1) if split == "test" else text)
    given = {"data": "wol", "model": tiny(), "layers": 0, "twin": False}
    with pytest.raises(ProbestoreError, match=r"test\.conllu, sentence 1 \(s0\) is no tree: it has no root"):
        api.extract(tasks="tree", **given)
    assert not Path("features/vectors").exists()
    api.extract(tasks=["tree", "pos"], **given)
    assert "Until then, tree cannot run on wol" in caplog.text
    write(Path("wol/test.conllu"), texts["test"])
    no_model_runs()
    api.extract(tasks="tree", **given)
    assert len(api.analyse(tasks="tree", twin=False, **HERE)["tree"])


def test_a_sentence_with_no_heads_is_left_out():
    def unparsed(words):
        return words.assign(head=words["head"].astype(str).mask(words["sentence"] == 0, "_"))

    stored(Path("banks"), change=unparsed)
    assert value(api.analyse(tasks="tree", layers=1, **HERE)["tree"], "uuas") == 1
    assert probestore.open_store().predictions("tree")["sentence"].min() == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tree", "relation", "morphology", "similarity"])
def test_a_task_of_the_user_s_keeps_a_name_that_is_now_built_in(name):
    stored(Path("banks"))
    study = write(Path("own.toml"), f'tasks = ["{name}"]\n[task.{name}]\ncolumn = "pos"')
    first = api.analyse(study, layers=2, **HERE)[name]
    assert value(first, "accuracy") == 1
    Path(f"features/results/{name}/analysis.json").unlink()  # The first release kept none.
    assert api.analyse(tasks=name, layers=2, **HERE)[name].equals(first)
    page = api.report().read_text("utf-8")
    assert "does not suit" not in page and "Inside the best layer" in page
    assert (
        json.loads(Path("features/probestore-tasks.json").read_text())["attributes"]["tasks"][name]["column"] == "pos"
    )


def as_table(change):
    """Import a treebank from a table of words, with its trees as vectors."""
    words = treebank(100).drop(columns="document")
    table = change(words.rename(columns={"text": "word"}))
    api.import_vectors("m", tree_vectors(words)[table.index], data=table, language="wol", tasks="pos")
    return words


def test_tags_that_never_say_punct_get_a_warning():
    as_table(lambda words: words.replace({"pos": {"PUNCT": "PUNC"}}))
    assert api.analyse(tasks="tree", **HERE)["tree"]["warning"].str.contains("no word is tagged PUNCT").all()


def test_a_table_whose_ids_skip_a_word_has_a_malformed_tree():
    def without_a_leaf(words):
        words.loc[:3, "head"] = [0, 1, 1, 3]
        words.loc[(words["sentence"] == 0) & (words["id"] > 4), "head"] = 1
        return words.drop(index=1).assign(head=lambda own: own["head"].mask(own.index == 3, 1))

    as_table(without_a_leaf)
    with pytest.raises(ProbestoreError, match=r"sentence 1 .* is no tree: its word 2 has the ID 3"):
        api.analyse(tasks="tree", **HERE)


def test_ids_that_count_through_the_table_are_not_taken_for_those_of_words():
    as_table(lambda words: words.assign(id=range(1, len(words) + 1)))
    assert value(api.analyse(tasks="tree", **HERE)["tree"], "uuas") > 0.9


def test_an_underscore_in_a_table_is_no_relation():
    as_table(lambda words: words.assign(deprel=words["deprel"].mask(words["sentence"] % 2 == 0, "_")))
    api.analyse(tasks="relation", probe={"max_epochs": 1}, **HERE)
    assert set(probestore.open_store().predictions("relation")["gold"]) == {"conj", "dep"}
