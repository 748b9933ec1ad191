"""Intervals resample documents where a corpus marks enough of them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made import plant, words_table
from scipy import stats
from sklearn.linear_model import LogisticRegression

import probestore
from probestore import ProbestoreError, api

pytestmark = pytest.mark.slow

ROOT = Path("features")
QUICK = {"probe": LogisticRegression(), "seeds": 1, "workers": 0}
WORDS = 1200


def plant_documents(count, model="m", language="swa", marked=True):
    """Layer 1 gives the tag away, but in each document some share of it is wrong. Returns those shares on test."""
    for seed, split in enumerate(["train", "dev", "test"]):
        codes, documents = np.random.default_rng(seed).integers(2, size=WORDS), np.arange(WORDS) * count // WORDS
        random = np.random.default_rng([seed, len(model)])
        is_wrong = random.random(WORDS) < random.uniform(0, 0.4, count)[documents]
        table = words_table([f"{split}{n}" for n in range(WORDS)], pos=np.array(["NOUN", "VERB"])[codes])
        table = table.assign(document=documents.astype(str)) if marked else table
        vectors = [random.normal(size=(WORDS, 2)), np.eye(2)[codes ^ is_wrong]]
        plant(ROOT, table, vectors, model=model, language=language, split=split, pooling="mean")
    return pd.Series(is_wrong).groupby(documents).mean()


def width(rows, metric):
    row = rows[rows["metric"] == metric].iloc[0]
    return row["high"] - row["low"]


def t_width(values):
    return np.ptp(stats.ttest_1samp(values, 0).confidence_interval())


def test_a_score_and_a_difference_get_the_interval_of_their_documents_means():
    ours, theirs = plant_documents(20), plant_documents(20, "other")
    best = api.analyse(tasks="pos", **QUICK)["pos"]
    assert width(best, "accuracy") == pytest.approx(t_width(ours), rel=0.1)
    assert width(api.compare("pos", ["m", "other"]), "accuracy") == pytest.approx(t_width(ours - theirs), rel=0.1)
    assert not best["warning"].any()
    assert "resamples of documents (in Swahili)" in api.report().read_text("utf-8")


@pytest.mark.parametrize(
    ("task", "metric", "given"),
    [
        ("conditional", "information", {}),
        ("mdl", "compression", {}),
        ("transfer", "accuracy", {}),
        ("pos", "accuracy", {"folds": 3}),
        ("pos", "accuracy", {"train_sentences": 50}),
    ],
)
def test_marking_the_documents_widens_the_intervals_of_every_analysis(task, metric, given):
    widths = []
    for marked in (False, True):
        for language in ("swa", "xho"):
            plant_documents(20, language=language, marked=marked)
        widths.append(width(api.analyse(tasks=task, layers=1, **QUICK | given)[task], metric))
    assert widths[1] > 1.4 * widths[0]


def test_retrieval_and_clustering_resample_documents_with_their_translations():
    numbers, widths = np.arange(200), []
    table = pd.DataFrame({"sentence": numbers, "id": numbers.astype(str), "text": numbers.astype(str)})
    meaning, is_garbled = np.random.default_rng(0).normal(size=(200, 16)), numbers[:, None] // 20 % 3 == 0
    vectors = {"eng": meaning, "fra": np.where(is_garbled, meaning[::-1] * -1, meaning + 5)}
    for own in (table, table.assign(document=(numbers // 20).astype(str))):
        for language, side in vectors.items():
            plant(ROOT, own, [side], language=language, unit="sentence", pooling="mean")
        best = api.analyse(tasks=["retrieval", "language"], umap_layers="none", seeds=1, workers=0)
        widths.append([width(best["retrieval"], "centred_accuracy"), width(best["language"], "f1")])
    assert (np.divide(*widths) < 0.5).all()


def test_too_few_documents_leave_the_sentences_and_a_warning():
    plant_documents(3, marked=False)
    unmarked = api.analyse(tasks="pos", **QUICK)["pos"]
    plant_documents(3)
    best = api.analyse(tasks="pos", **QUICK)["pos"]
    assert width(best, "accuracy") == width(unmarked, "accuracy")
    assert best["warning"].str.contains("the 3 documents are too few").all()


def test_scores_that_resample_other_things_are_not_paired():
    plant_documents(20, marked=False)
    api.analyse(tasks="pos", **QUICK)
    plant_documents(20, "other")
    api.analyse(tasks="pos", model="other", **QUICK)
    with pytest.raises(ProbestoreError, match="different text, labels or documents"):
        api.compare("pos", ["m", "other"])


def test_an_analysis_of_your_own_gets_the_clusters():
    class Count(probestore.Analysis):
        needs = probestore.analysis.Needs("word")

        def measure(self, layer, split):
            return {"clusters": len(set(layer.clusters(split)))}

    plant_documents(20)
    assert api.analyse(tasks=Count(), workers=0)["count"]["value"].tolist() == [20]
