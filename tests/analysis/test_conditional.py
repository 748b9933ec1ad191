"""Conditional probing, on vectors whose information is known."""

from pathlib import Path

import numpy as np
import pytest
import small
from made import cell_stamps, invoke, plant, value, words_table
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.svm import LinearSVC

import probestore
from probestore import ProbestoreError, api

ROOT = Path("features")
SIZES = {"train": 3000, "dev": 600, "test": 1500}
TAGS, SHARES = np.array(["NOUN", "VERB", "ADJ", "ADP"]), [0.5, 0.25, 0.125, 0.125]
EXACT = {"probe": LogisticRegression(), "seeds": 1, "workers": 0}


def planted(layers_of, model="m", draw=0, sizes=SIZES, pooling="mean"):
    """`layers_of(tags, noise)` gives the layers, from the tags as unit vectors and a source of noise."""
    tables = {}
    for number, (split, size) in enumerate(sizes.items()):
        codes = np.random.default_rng([draw, number]).choice(len(TAGS), size, p=SHARES)
        random = np.random.default_rng([draw, number, 1])
        layers = layers_of(np.eye(8)[codes], lambda size=size, random=random: random.normal(size=(size, 8)))
        tables[split] = words_table([f"{split}{n}" for n in range(size)], pos=TAGS[codes])
        plant(ROOT, tables[split], np.array(layers), model=model, language=f"l{draw}", split=split, pooling=pooling)
    return tables


def blurred_then_clear(tags, noise):
    return [tags + 0.6 * noise(), tags + 0.3 * noise()]


def conditional(**given):
    return api.analyse(tasks="conditional", **EXACT | given)["conditional"]


def information(**where):
    return api.results("conditional", metric="information", split="test", **where)


@pytest.mark.slow
def test_a_copy_of_layer_0_adds_nothing_and_a_layer_that_alone_holds_the_label_adds_its_entropy():
    def copied(tags, noise):
        own = tags + 0.6 * noise()
        return [own, own, noise()]

    planted(copied, "copied")
    test = planted(lambda tags, noise: [noise(), tags], "alone")["test"]
    api.analyse(tasks="conditional", seeds=1, workers=0)

    assert information(model="copied")["value"].abs().max() < 0.03
    assert 0.7 < value(api.results("conditional", model="copied", layer=1, split="test"), "baseline_bits") < 1.3
    held = information(model="alone", layer=1).iloc[0]
    assert held["value"] == pytest.approx(entropy(test["pos"].value_counts(), base=2), abs=0.04)


@pytest.mark.slow
def test_the_bits_are_scikit_learns_and_the_interval_is_paired():
    tables = planted(blurred_then_clear)
    rows = conditional(layers=1)

    def bits(*layers):
        def features(split):
            return [probestore.open_store().words(split=split, layer=layer)[0].to_numpy() for layer in layers]

        train, test = (np.hstack(features(split)) for split in ("train", "test"))
        fitted = LogisticRegression(C=10).fit(train, tables["train"]["pos"])
        return log_loss(tables["test"]["pos"], fitted.predict_proba(test)) / np.log(2)

    assert value(rows, "baseline_bits") == pytest.approx(bits(0), abs=0.01)
    assert value(rows, "conditional_bits") == pytest.approx(bits(0, 1), abs=0.01)
    assert value(rows, "information") == pytest.approx(value(rows, "baseline_bits") - value(rows, "conditional_bits"))

    conditional(layers=0)
    widths = api.results("conditional", layer=0, split="test").set_index("metric").eval("high - low")
    assert widths["information"] < widths["baseline_bits"] / 20


@pytest.mark.slow
@pytest.mark.parametrize("copies", [0, 1], ids=["noise", "a noisy copy"])
def test_a_wide_layer_that_adds_nothing_gains_and_costs_nothing_on_a_small_train(copies):
    def layers(tags, noise):
        own = np.hstack([tags + 0.6 * noise(), *(noise() for _ in range(7))])
        return [own, copies * own + np.hstack([noise() for _ in range(8)])]

    for draw in range(10):
        planted(layers, draw=draw, sizes=dict.fromkeys(SIZES, 250))
    conditional(layers=1, probe="mlp")
    rows = information()
    assert len(rows) == 10
    assert ((rows["low"] > 0) | (rows["high"] < 0)).sum() <= 1
    assert abs(rows["value"].mean()) < 0.005


@pytest.mark.slow
def test_the_baseline_is_fitted_once_for_all_layers(monkeypatch):
    planted(lambda tags, noise: [tags + noise() for _ in range(4)])
    fitted, fit = [], LogisticRegression.fit
    monkeypatch.setattr(LogisticRegression, "fit", lambda self, x, y: fitted.append(x) or fit(self, x, y))
    conditional(layers="1,2")
    before = cell_stamps(ROOT, "conditional")
    conditional()
    assert before < cell_stamps(ROOT, "conditional")
    # Once on all of train, and once without each quarter of it.
    assert [round(len(features) / SIZES["train"], 2) for features in fitted] == [1, 0.75, 0.75, 0.75, 0.75]
    assert api.results("conditional", metric="baseline_bits", split="test")["value"].nunique() == 1


@pytest.mark.slow
def test_it_stands_beside_selectivity_once_that_is_stored_and_models_compare():
    planted(blurred_then_clear, "clear")
    planted(lambda tags, noise: [tags + 0.6 * noise(), noise()], "blurred")
    conditional()
    asked = ["results", "--task", "conditional", "--best"]
    assert "electivity" not in invoke(*asked)
    assert "No probe is stored for pos" in api.report().read_text("utf-8")

    api.analyse(tasks="pos", **EXACT)
    selectivity = value(api.results("pos", model="clear", layer=1, split="test"), "selectivity")
    assert f" {selectivity:.3f} " in invoke(*asked)
    assert "No probe is stored" not in api.report().read_text("utf-8")
    ahead = api.compare("conditional", model=["clear", "blurred"]).iloc[0]
    assert abs(ahead["difference"]) > 0.5 and ahead["p"] < 0.001


def test_a_number_gains_the_mutual_information_of_two_normal_variables():
    for number, (split, size) in enumerate(SIZES.items()):
        random = np.random.default_rng(number)
        vectors = random.normal(size=(2, size, 4))
        lengths = 7 * (vectors[1, :, 0] + random.normal(0, 0.5, size))
        table = words_table([f"w{n}" for n in range(size)], length=lengths.astype(str))
        plant(ROOT, table, vectors, split=split, pooling="mean")
    rows = conditional(of="length", task_metric="r2", probe="linear", layers=1)
    correlation = np.corrcoef(lengths, vectors[1, :, 0])[0, 1]  # On test.
    assert value(rows, "information") == pytest.approx(-np.log2(1 - correlation**2) / 2, abs=0.03)


def test_one_wild_number_does_not_decide_the_information():
    for number, (split, size) in enumerate(SIZES.items()):
        random = np.random.default_rng(number)
        vectors = random.normal(size=(2, size, 4))
        lengths = vectors[1, :, 0] + random.normal(0, 0.5, size)
        lengths[0] += 400 * (split == "test")
        table = words_table([f"w{n}" for n in range(size)], length=lengths.astype(str))
        plant(ROOT, table, vectors, split=split, pooling="mean")
    rows = conditional(of="length", task_metric="r2", probe="linear", layers=1)
    assert value(rows, "information") == pytest.approx(np.log2(5) / 2, abs=0.1)


@pytest.mark.slow
def test_it_is_said_when_no_layer_adds_anything():
    planted(
        lambda tags, noise: [tags + 0.6 * noise(), noise(), 0 * noise(), 0 * noise()],
        "idle",
        sizes=SIZES | {"train": 100},
    )
    planted(blurred_then_clear, "useful", sizes=SIZES | {"train": 100})
    best = conditional().groupby("model").first()
    assert best["layer"].to_dict() == {"idle": 0, "useful": 1}
    assert best["warning"].str.contains("no layer added anything").to_dict() == {"idle": True, "useful": False}


@pytest.mark.slow
def test_folds_and_samples_of_train_give_what_the_whole_gives():
    planted(blurred_then_clear)
    whole = value(conditional(layers=1), "information")
    assert value(conditional(layers=1, folds=3), "information", folds="3") == pytest.approx(whole, abs=0.08)
    conditional(layers=1, train_sentences=[200])
    assert information(train_sample="200")["value"].item() == pytest.approx(whole, abs=0.08)


def test_a_label_that_train_lacks_is_left_out_and_named():
    test = planted(blurred_then_clear)["test"]
    vectors = probestore.open_store().words(split="test").to_numpy()
    test.loc[:49, "pos"] = "INTJ"
    plant(ROOT, test, vectors, language="l0", pooling="mean")
    rows = conditional(layers=1)
    assert set(rows["n"]) == {len(test) - 50}
    assert "left out: INTJ" in rows["warning"].iloc[0]


@pytest.mark.slow
def test_it_takes_the_mean_of_layer_0_unless_another_pooling_is_named(tiny):
    data = small.corpus("corpus", languages=["swa"])
    small.extract(tiny(), data)
    with pytest.raises(ProbestoreError, match=r"the rest of the word.* with --task conditional"):
        small.analyse("conditional")
    small.extract(tiny(), data, layers=2, poolings="mean")
    with pytest.raises(ProbestoreError, match=r"Layer 0 of bert is not stored.* --layers 0"):
        small.analyse("conditional", poolings="mean")
    small.extract(tiny(), data, tasks="conditional", layers=2)
    rows = small.analyse("conditional", layers=2)["conditional"]
    assert set(rows["pooling"]) == {"mean"} and "lacks some" not in rows["warning"].iloc[0]
    named = small.analyse("conditional", layers=2, poolings="first")["conditional"]
    assert "lacks some or all of each word" in named["warning"].iloc[0]
    assert set(api.results("conditional", best=True)["pooling"]) == {"mean"}


def test_what_it_cannot_measure_is_refused_or_marked():
    planted(lambda tags, noise: [np.ones_like(tags), tags], "empty")
    assert "lacks some or all of each word" in conditional(layers=1)["warning"].iloc[0]
    with pytest.raises(ProbestoreError, match="needs probabilities"):
        conditional(probe=LinearSVC())
    with pytest.raises(ProbestoreError, match="tree"):
        conditional(of="tree")
    planted(lambda tags, noise: [tags], "flat")
    with pytest.raises(ProbestoreError, match="flat has a single layer"):
        conditional(model="flat")
