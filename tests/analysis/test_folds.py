"""Cross-validation over the stored vectors."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import small
from made import invoke, plant, stamps, value, words_table
from sklearn.neighbors import KNeighborsClassifier
from treebanks import SIZES, stored

import probestore
from probestore import ProbestoreError, api
from probestore.analysis.supervised.scored_split import ScoredSplit
from probestore.core.tasks.probing_tasks import BUILT_IN

HERE = {"workers": 0, "seeds": 1}
QUICK = {"probe": {"max_epochs": 3}, **HERE}
ONLY_TEST = {"test": 150}


def folds_of(task, **where):
    """By split, each scored row's fold."""
    found = probestore.open_store().predictions(task, seed=0, **where)
    return {split: own.set_index("row").sort_index() for split, own in found.groupby("split")}


@pytest.mark.slow
def test_a_treebank_with_only_a_test_file_is_told_of_folds_and_gets_every_task(caplog):
    stored(Path("banks"), sizes=ONLY_TEST)
    assert "has no train split, so a probe has nothing to learn from. `--folds 5`" in caplog.text
    with pytest.raises(ProbestoreError, match="Cross-validate a probing task with --folds 5"):
        api.analyse(tasks="pos", **HERE)
    with pytest.raises(ProbestoreError, match="--folds 5"):
        api.analyse(**HERE)
    best = api.analyse(tasks=["tree", "morphology", "pos"], layers=[1, 2], folds=3, **HERE)
    assert value(best["tree"], "uuas", layer=1) == 1
    assert value(best["pos"], "accuracy", layer=2, folds="3") > 0.99
    assert set(best["morphology"]["feature"]) == {"NounClass", "Number"}
    assert folds_of("pos")["test"]["fold"].tolist() == folds_of("tree")["test"]["fold"].tolist()
    page = api.report()
    assert "In 3-fold cross-validation" in page.read_text("utf-8")
    with pytest.raises(ProbestoreError, match="a probe for each fold"):
        probestore.open_store().probe("pos")


@pytest.mark.slow
def test_every_sentence_of_every_split_is_scored_once_after_a_train_that_lacks_it():
    banks = stored(Path("banks"))
    words = pd.concat(banks.values(), ignore_index=True)
    # On noise, a nearest neighbour is right only by luck, or on a word that it was trained on.
    given = {"tasks": "pos", "layers": 0, "probe": KNeighborsClassifier(1), **HERE}
    rows = api.analyse(folds=5, **given)["pos"]
    found = folds_of("pos")
    test, dev = found["test"], found["dev"]
    assert test[["text", "gold"]].to_numpy().tolist() == words[["text", "pos"]].to_numpy().tolist()
    sizes = test.groupby("fold")["sentence"].nunique()
    assert sizes.tolist() == [sum(SIZES.values()) // 5] * 5
    assert dev.index.is_unique and (dev["fold"] != test["fold"][dev.index]).all()
    assert 0.4 < len(dev) / len(test) < 0.6

    vectors = np.concatenate([probestore.open_store().words(split=split, layer=0)[0] for split in SIZES])
    for fold, scored in test.groupby("fold"):
        train = words.drop([*scored.index, *dev.index[dev["fold"] == fold]])
        nearest = KNeighborsClassifier(1).fit(vectors[train.index], train["pos"]).predict(vectors[scored.index])
        assert nearest.tolist() == scored["predicted"].tolist()
        assert scored["seen"].tolist() == scored["text"].isin(train["text"]).tolist()
        usual = train["pos"].mode()[0]
        test.loc[scored.index, "lookup"] = scored["text"].map(train.groupby("text")["pos"].first()).fillna(usual)
        test.loc[scored.index, "majority"] = usual
    for metric, column in {
        "accuracy": "predicted",
        "lookup_accuracy": "lookup",
        "majority_accuracy": "majority",
    }.items():
        assert value(rows, metric) == pytest.approx((test[column] == test["gold"]).mean())

    # The stored splits' results stand beside them, and neither is warned of the other.
    api.analyse(**given)
    both = api.results("pos", best=True, metric="accuracy")
    assert both[["folds", "n"]].to_numpy().tolist() == [
        ["", len(banks["test"])],
        ["5", len(words)],
    ]
    assert api.results("pos", best=True, metric="accuracy", folds=0)["n"].tolist() == [len(banks["test"])]
    assert len(probestore.open_store().predictions("pos", folds="0", split="test")) == len(banks["test"])
    assert not both["warning"].str.contains("training text").any()
    errors = pd.read_csv(next(api.report().parent.glob("tables/pos-inside-the-best-layer-5.csv")))
    assert all(
        f"[{text}]" in context.split() for text, context in zip(errors["Text"], errors["In its sentence"], strict=True)
    )


@pytest.mark.slow
@pytest.mark.parametrize(("documents", "stay_whole"), [(5, True), (30, True), (3, False)])
def test_documents_stay_together_where_there_are_enough(documents, stay_whole):
    (words,) = stored(Path("banks"), sizes=ONLY_TEST, documents=documents).values()
    rows = api.analyse(tasks="pos", layers=2, folds=5, **QUICK)["pos"]
    folds = folds_of("pos")["test"]["fold"]
    assert folds.nunique() == 5
    assert (folds.groupby(words["document"]).nunique() == 1).all() == stay_whole
    assert rows["warning"].str.contains("too few or too uneven").any() != stay_whole


def plant_sentences(labels, vectors, model="m"):
    texts = [f"text {number % 100} of many" for number in range(len(labels))]
    plant(Path("features"), words_table(texts, 1, **labels.to_frame()), vectors, unit="sentence", model=model)


@pytest.mark.slow
def test_sentences_and_numbers_are_cross_validated_and_repeats_stay_together():
    grades = pd.Series(np.random.default_rng(0).normal(size=200).round(3), name="grade")
    for model, noise in {"good": 0.1, "poor": 2}.items():
        vectors = grades.to_numpy()[:, None] + noise * np.random.default_rng(1).normal(size=(1, 200, 4))
        plant_sentences(grades.astype(str), vectors, model)
    rows = api.analyse(tasks="grade", folds=4, train_sentences="20,all", workers=0, seeds=2)["grade"]
    assert value(rows, "r2", model="good", train_sample="") > 0.9
    assert value(rows, "bag_of_words_r2", model="good", train_sample="") < 0.1
    assert set(rows.loc[rows["train_sample"] == "20", "train_sentences"]) == {20}
    assert (folds_of("grade", model="good")["test"].groupby("text")["fold"].nunique() == 1).all()
    tested = api.compare("grade", ["good", "poor"], metric="r2")
    assert tested["p"].item() < 0.01 and tested["folds"].item() == "4"


def at_each_fold_s_own_best(layers):
    """The accuracy, and the layers, if each fold is scored where its own dev is most accurate."""
    found = probestore.open_store().predictions("topic", layer=layers)
    right = (found["gold"] == found["predicted"]).groupby([found["split"], found["fold"], found["layer"]]).mean()
    choices = right["dev"].groupby("fold").idxmax()
    return pytest.approx(right["test"][choices].mean()), ",".join(str(layer) for _, layer in choices)


def best_accuracy(**where):
    return tuple(api.results("topic", best=True, metric="accuracy", **where)[["value", "fold_layers"]].iloc[0])


@pytest.mark.slow
def test_each_fold_is_taken_at_the_layer_that_its_own_dev_chose():
    """Each fold's dev is another's test, so a layer that they chose together would have been lucky there."""
    labels = pd.Series(np.random.default_rng(0).choice(["a", "b"], 100), name="topic")
    plant_sentences(labels, np.random.default_rng(1).normal(size=(6, 100, 4)))
    given = {"tasks": "topic", "folds": 5, "probe": KNeighborsClassifier(1), **HERE}
    first = api.analyse(layers="0-2", **given)["topic"]
    assert value(first, "accuracy") == at_each_fold_s_own_best("0-2")[0]
    api.analyse(layers="3-5", **given)
    accuracy, layers = expected = at_each_fold_s_own_best("0-5")
    assert best_accuracy() == best_accuracy(by="accuracy") == expected
    assert best_accuracy(layer="3-5") == at_each_fold_s_own_best("3-5")
    assert accuracy != api.results("topic", split="test", metric="accuracy")["value"].max()
    tested = api.compare("topic", against="majority", metric="accuracy")
    assert (tested["score"].item(), tested["fold_layers"].item()) == expected
    assert "/".join(sorted(set(layers.split(",")))) in invoke("results", "--task", "topic", "--best")

    # It lasts, and is not made twice.
    before = stamps(Path("features/results"))
    api.analyse(**given)
    assert stamps(Path("features/results")) == before
    api.prune(vectors=True)
    api.copy(to="copy")
    assert best_accuracy(store="copy") == expected
    assert api.verify().empty and api.verify(store="copy").empty

    # Any other choice is made for all folds at once, and says so.
    for where, is_warned in [({}, False), ({"by": "macro_f1"}, True), ({"layer": "1-4"}, True), ({"layer": 1}, False)]:
        warnings = api.results("topic", best=True, **where)["warning"]
        assert warnings.str.contains("one layer was chosen for all folds").all() == is_warned, where


def test_a_label_that_whole_documents_lack_is_refused_by_its_fold():
    def only_some(words):
        return words.assign(feats=words["feats"].where(words["document"] % 2 == 0, "_"))

    stored(Path("banks"), sizes=ONLY_TEST, documents=5, change=only_some)
    with pytest.raises(ProbestoreError, match=r"(dev|test) of fold \d has no item with a Number label"):
        api.analyse(tasks="Number", layers=2, folds=5, **QUICK)


@pytest.mark.parametrize(("folds", "message"), [(1, "two folds or more"), (21, "cannot be 21"), (20, "too few for 20")])
def test_too_few_or_too_many_folds(folds, message):
    stored(Path("banks"), sizes={"test": 30})
    with pytest.raises(ProbestoreError, match=message):
        api.analyse(tasks="pos", folds=folds, **HERE)


@pytest.mark.slow
def test_a_fine_tuned_model_is_warned_of_as_folds_score_its_training_sentences(tiny):
    small.corpus("tagged", languages=["swa"])
    api.finetune(data="tagged", model=tiny(), task="pos", epochs=1, precision="fp32")
    small.extract([*Path("checkpoints").glob("[!.]*"), tiny()], "tagged", layers=1)
    api.analyse(tasks="pos", **QUICK)
    api.analyse(tasks="pos", folds=2, **QUICK)
    rows = api.results("pos")
    warned = rows[rows["warning"].str.contains("was fine-tuned")]
    assert set(warned["model"] + " " + warned["folds"]) == {"bert-tagged-pos-swa 2"}


def test_a_control_that_is_right_on_the_same_words_still_leaves_selectivity_an_interval():
    table = pd.DataFrame({"sentence": range(20), "gold": "a", "predicted": ["a"] * 19 + ["b"]})
    table = table.assign(control_gold="b", control_predicted=["b"] * 19 + ["a"])
    low, high = ScoredSplit(BUILT_IN[0], [], [table], {}, []).score_against_baselines()["selectivity"].interval
    assert low < -0.05 and high > 0.05


def test_folds_take_a_pooling_that_is_clearly_best_even_if_one_fold_s_dev_ties():
    codes = np.arange(150) % 3
    table = words_table([f"w{n}" for n in range(150)], 1, pos=np.array(["NOUN", "VERB", "ADJ"])[codes])
    noise = np.random.default_rng(0).normal(size=(150, 3))
    for pooling, blur in {"first": 0.05, "mean": 0.33}.items():
        plant(Path("features"), table, [np.eye(3)[codes] + blur * noise], pooling=pooling)
    best = api.analyse(tasks="pos", folds=5, probe=KNeighborsClassifier(), **HERE)["pos"]
    dev = probestore.open_store().predictions("pos", pooling="mean", split="dev")
    assert (dev["gold"] == dev["predicted"]).groupby(dev["fold"]).all().any()
    assert set(best["pooling"]) == {"first"}
