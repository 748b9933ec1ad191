"""Probes and description length on samples of the stored train."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made import cell_stamps, invoke, plant, plant_layers, value, words_table
from sklearn.metrics import accuracy_score, r2_score
from sklearn.neighbors import KNeighborsClassifier
from small import same
from written_tables import read_text

import probestore
from probestore import ProbestoreError, api

pytestmark = pytest.mark.slow

ROOT = Path("features")
QUICK = {"workers": 0, "probe": {"kind": "linear", "name": "quick", "max_epochs": 3}, "seeds": 2}


@pytest.fixture
def one_word_a_sentence():
    """Every split has the same 60 sentences, each of one word of its own, so that `seen` shows what train held."""
    table = words_table(
        [f"w{n // 2}" for n in range(120)], 2, pos=[["NOUN", "VERB", "ADJ"][n // 2 % 3] for n in range(120)]
    )
    for model in "ab":
        for split in ("train", "dev", "test"):
            plant(ROOT, table, [np.eye(60).repeat(2, 0)], model=model, split=split)


def test_samples_are_seeded_and_all_that_the_probe_and_its_baselines_see(one_word_a_sentence):
    api.analyse(tasks="pos", train_sentences="10,30,all", seeds=3, probe=KNeighborsClassifier(1), workers=0)
    store, seen = probestore.open_store(), {}
    for size in (10, 30):
        rows = store.predictions("pos", train_sentences=size, split="test")
        for (model, seed), own in rows.groupby(["model", "seed"]):
            seen[model, seed, size] = set(own["sentence"][own["seen"]])
            right = own["gold"] == own["predicted"]
            dev = set(store.predictions("pos", train_sentences=size, split="dev", model=model, seed=seed)["sentence"])
            assert (len(dev), len(seen[model, seed, size] | dev)) == (size // 5, size)
            assert right[own["seen"]].all()
            assert right[~own["seen"]].mean() < 0.7
        # Lookup knows its seed's words, and gives the others that sample's commonest tag.
        by_seed = [own["seen"] | (own["gold"] == own["gold"][own["seen"]].mode()[0]) for _, own in rows.groupby("seed")]
        scores = store.results("pos", model="a", split="test", train_sentences=size)
        assert value(scores, "lookup_accuracy") == pytest.approx(np.mean(by_seed))
        assert value(scores, "seen_accuracy") == 1
    assert all(seen["a", seed, 10] - dev < seen["a", seed, 30] == seen["b", seed, 30] for seed in range(3))
    assert len({frozenset(seen["a", seed, 10]) for seed in range(3)}) == 3


def test_the_whole_of_train_stays_as_it_was():
    for model, noise in {"a": 0.5, "b": 1}.items():
        plant_layers(ROOT, [3, noise], model)
    api.analyse(tasks=["pos", "mdl"], **QUICK)
    store = probestore.open_store()

    def answers():
        best = [api.results(task, best=True) for task in ("pos", "mdl")]
        findings = api.report().read_text("utf-8").partition('data-name="findings">')[2].partition("</section>")[0]
        return [*best, store.predictions("pos"), api.compare("pos", ["a", "b"]), pd.DataFrame([findings])]

    before, fits = answers(), cell_stamps(ROOT, "pos/predictions")
    api.analyse(tasks=["pos", "mdl"], train_sentences=[8, 40, 300, 999], **QUICK)
    for now, then in zip(answers(), before, strict=True):
        same(now, then)
    assert fits < cell_stamps(ROOT, "pos/predictions")
    assert store.set_aside().empty

    rows = api.results("mdl", model="a", layer=1, metric="compression")
    assert rows[["train_sentences", "train_sample", "n"]].to_numpy().tolist() == [
        [8, "8", 40],
        [40, "40", 200],
        [300, "", 1500],
    ]
    assert rows["value"].is_monotonic_increasing
    assert set(api.results("pos", best=True, train_sentences=["40", "all"])["train_sentences"]) == {40, 300}
    at_one_size = api.compare("pos", ["a", "b"], train_sentences=40, metric="accuracy")
    assert at_one_size[["train_sentences", "other_train_sentences"]].to_numpy().tolist() == [[40, 40]]
    assert "By size of train" in api.report().read_text("utf-8")


def test_samples_alone_never_pass_for_the_whole():
    plant_layers(ROOT, [1])
    printed = invoke("analyse", "--task", "pos", "--train-sentences", "20, 8", "--workers", 0, "--seeds", 1)
    assert [row["Train sentences"] for row in read_text(printed)] == ["8", "20"]
    with pytest.raises(ProbestoreError, match=r"all for samples of train \(8, 20 sentences\)"):
        api.results("pos", best=True)
    page = api.report().read_text("utf-8")
    assert "By size of train" in page
    assert 'data-name="findings">' not in page
    assert "do not cover the choice of sample" in page

    plant_layers(ROOT, [1], "whole")
    api.analyse(tasks="pos", models="whole", **QUICK)
    with pytest.raises(ProbestoreError, match="all for samples of train"):
        api.results("pos", best=True, model="m")
    api.analyse(tasks="pos", models="whole", train_sentences="5,20", **QUICK)
    table = read_text(invoke("results", "--task", "pos", "--where", "split=test"))
    assert [row["Train sentences"] for row in table if row["Model"] == "whole"] == ["5", "20", "All"]


def test_sentence_labels_and_numbers_have_a_baseline_for_each_sample():
    for number, split in enumerate(("train", "dev", "test")):
        sizes = np.random.default_rng(number).integers(40, size=60)
        table = words_table(
            [f"word{size}" for size in sizes], 1, topic=np.where(sizes % 2, "odd", "even"), size=sizes.astype(str)
        )
        plant(ROOT, table, [np.c_[sizes % 2, sizes / 10]], split=split, unit="sentence")
    api.analyse(tasks=["topic", "size"], train_sentences="10,40", **QUICK)
    for task, metric, score in [
        ("topic", "bag_of_words_accuracy", accuracy_score),
        ("size", "bag_of_words_r2", r2_score),
    ]:
        rows = api.results(task, metric=metric, split="test")
        assert rows["value"].is_monotonic_increasing
        guesses = probestore.open_store().table(task, "bag_of_words", split="test", train_sample=10)
        one, other = (own["predicted"].tolist() for _, own in guesses.groupby("seed"))
        assert one != other
        by_seed = [score(own["gold"], own["predicted"]) for _, own in guesses.groupby("seed")]
        assert rows["value"].iloc[0] == pytest.approx(np.mean(by_seed))


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [("1,000", "not a number"), ("0", "not a number"), ("half", "not a number"), (1, "A sample of 1 sentence")],
)
def test_a_bad_size_is_one_message(one_word_a_sentence, sizes, cause):
    with pytest.raises(ProbestoreError, match=cause):
        api.analyse(tasks="pos", train_sentences=sizes, **QUICK)


def test_no_label_of_the_stored_dev_reaches_a_sample_s_probe_or_its_choice_of_layer():
    def curve():
        api.analyse(tasks="pos", train_sentences=25, seeds=2, workers=0)
        return api.results("pos", best=True, train_sentences=25).drop(columns="warning")

    plant_layers(ROOT, [2, 0.5, 1])
    before = curve()
    dev = probestore.open_store().words(split="dev")
    plant(ROOT, words_table(dev["text"].to_numpy(), pos=np.roll(dev["pos"], 1)), dev.to_numpy(), split="dev")
    same(curve(), before)
    assert set(before["train_sentences"]) == {25}
    with pytest.raises(ProbestoreError, match="1 sentence is too small"):
        api.analyse(tasks="pos", train_sentences=1, **QUICK)
