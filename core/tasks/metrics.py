"""Computes scores such as accuracy and F1 with their bootstrap resamples. Every analysis uses these pure functions.

Each score is made of ratios of two sums over *clusters*, so one bootstrap serves them all. A cluster is what is
resampled whole: a sentence, a prompt or a document. The resamples depend only on the number of clusters, so any two
scores on the same test set can be compared in pairs. Scores are returned as an `Estimate`, from `estimates.py`.

An *item* is one thing that is scored, such as a word. A *share* is a proportion.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from probestore.core.tasks.estimates import RESAMPLES, Estimate

# Do not change `_DRAWS_AT_ONCE`. It decides which resamples are drawn, so new results would not pair with stored ones.
_DRAWS_AT_ONCE = 8_000_000
_CLUSTERS_AT_ONCE = 256


@lru_cache(maxsize=2)  # For dev and for test.
def _resample_counts(clusters: int) -> NDArray[np.uint8]:
    """Return how often each cluster is drawn in each resample, with shape (resamples, clusters).

    Each count takes one byte, so that the whole table fits in memory for a test set of any size.
    """
    weights = np.empty((RESAMPLES, clusters), np.uint8)
    resamples_at_once = max(1, _DRAWS_AT_ONCE // clusters)
    for start in range(0, RESAMPLES, resamples_at_once):
        count = min(resamples_at_once, RESAMPLES - start)
        resamples = np.random.default_rng(start).integers(clusters, size=(count, clusters))
        for number, drawn_clusters in enumerate(resamples, start):
            weights[number] = np.bincount(drawn_clusters, minlength=clusters)
    return weights


def resampled_sums(tallies: NDArray[Any]) -> NDArray[np.float64]:
    """Sum each row of `tallies`, shaped (rows, clusters), in each resample. The result is shaped (resamples, rows)."""
    weights = _resample_counts(tallies.shape[1])
    by_cluster = np.ascontiguousarray(tallies.T, np.float32)
    sums = np.zeros((RESAMPLES, len(tallies)))
    for start in range(0, len(by_cluster), _CLUSTERS_AT_ONCE):
        stop = start + _CLUSTERS_AT_ONCE
        sums += weights[:, start:stop].astype(np.float32) @ by_cluster[start:stop]
    return sums


def tally(clusters: ArrayLike, flags: ArrayLike) -> NDArray[np.float64]:
    """Sum `flags`, shaped (seeds, items), within each item's cluster.

    The result is shaped (seeds, clusters), with the clusters in order of first appearance.
    """
    cluster_codes, distinct_clusters = pd.factorize(np.asarray(clusters))
    return np.array([np.bincount(cluster_codes, row, len(distinct_clusters)) for row in np.atleast_2d(flags)])


def evenness(sizes: NDArray[Any]) -> float:
    """Return Kish's effective number of clusters, divided by the number that are not empty. Equal sizes give 1."""
    sizes = np.abs(sizes[sizes != 0]).astype(float)
    if not len(sizes):
        return 1
    return float(sizes.mean() ** 2 / np.mean(sizes**2))


def ratio(numerator: ArrayLike, denominator: ArrayLike, n: int | None = None) -> Estimate:
    """Return the sum of `numerator` over the sum of `denominator`, with a bootstrap over their clusters.

    Parameters
    ----------
    numerator, denominator
        One value for each cluster, such as a sentence or a document. Both broadcast to the shape (seeds, clusters), so
        a `denominator` of 1 gives the mean of `numerator`.
    n
        The number of items to report. By default it is the sum of `denominator`.

    Returns
    -------
    Estimate
        The ratio, with its interval.

    Examples
    --------
    Subwords per word, from the counts of six sentences:

    >>> from probestore.analysis import ratio
    >>> fertility = ratio([6, 9, 4, 12, 7, 7], [4, 6, 3, 7, 5, 5])
    >>> fertility.value, fertility.n, fertility.has_interval
    (1.5, 30, True)
    """
    numerators, denominators = np.broadcast_arrays(np.atleast_2d(numerator), np.atleast_2d(denominator))
    sums = resampled_sums(np.concatenate([numerators, denominators]))
    numerator_sums, denominator_sums = np.split(sums, 2, axis=1)
    seed_draws = _divide_or_zero(numerator_sums, denominator_sums)
    seed_draws[~denominator_sums.any(1)] = np.nan  # A resample with nothing to score.
    if n is None:
        n = round(denominators.sum() / len(denominators))
    return Estimate(
        by_seed=_divide_or_zero(numerators.sum(1), denominators.sum(1)),
        draws=seed_draws.mean(1),
        n=n,
        clusters=int(denominators.any(0).sum()),
        seed_draws=seed_draws,
        evenness=evenness(denominators.mean(0)),
    )


def share(clusters: ArrayLike, hits: ArrayLike, among: ArrayLike = True) -> Estimate:
    """Return the share of items that are hits, such as an accuracy, with a bootstrap over their clusters.

    Parameters
    ----------
    clusters
        For each item, what it is resampled with, such as its sentence's number. `StoredLayer.clusters` gives these.
    hits
        True for each item that is a hit. With several seeds, its shape is (seeds, items).
    among
        True for each item that counts. By default all do.

    Returns
    -------
    Estimate
        The share, with its interval.

    Examples
    --------
    >>> import numpy as np
    >>> from probestore.analysis import share
    >>> sentences = np.array([0, 0, 1, 1, 2, 3, 4, 4])
    >>> is_right = np.array([True, True, False, True, True, True, False, True])
    >>> accuracy = share(sentences, is_right)
    >>> accuracy.value, accuracy.n, accuracy.clusters
    (0.75, 8, 5)
    """
    is_counted = np.broadcast_to(among, np.shape(hits))
    hit_counts = tally(clusters, np.asarray(hits) & is_counted)
    return replace(ratio(hit_counts, tally(clusters, is_counted)), kind="share")


def f1(clusters: ArrayLike, gold: ArrayLike, predicted: ArrayLike, correct: ArrayLike) -> Estimate:
    """Return F1 from flags that say of each item whether it is in the gold set, was predicted, and is correct.

    `gold` has the shape (items,). `predicted` and `correct` have the shape (seeds, items).
    """
    gold_counts = tally(clusters, gold)
    estimate = ratio(2 * tally(clusters, correct), gold_counts + tally(clusters, predicted), int(gold_counts.sum()))
    return replace(estimate, kind="share")


def macro_f1(clusters: ArrayLike, gold: NDArray[np.intp], predicted: NDArray[np.intp], correct: ArrayLike) -> Estimate:
    """Return the mean F1 of the classes that occur in `gold`.

    `gold` and `predicted` hold class numbers, with -1 for no class. The shapes are as in `f1`.
    """
    cluster_codes, distinct_clusters = pd.factorize(np.asarray(clusters))
    gold, predicted, correct = np.broadcast_arrays(np.atleast_2d(gold), predicted, correct)
    class_count = max(gold.max(), predicted.max(), 0) + 1
    cluster_count = len(distinct_clusters)

    def count_by_class_and_cluster(classes: NDArray[np.intp]) -> NDArray[np.intp]:
        flat_positions = (classes * cluster_count + cluster_codes)[classes >= 0]
        return np.bincount(flat_positions, minlength=class_count * cluster_count).reshape(class_count, cluster_count)

    by_seed = []
    draws_by_seed = []
    for seed_gold, seed_predicted, is_right in zip(gold, predicted, correct, strict=True):
        tallies = [
            count_by_class_and_cluster(seed_gold),
            count_by_class_and_cluster(seed_predicted),
            count_by_class_and_cluster(np.where(is_right, seed_gold, -1)),
        ]
        totals = [counts.sum(1) for counts in tallies]
        by_seed.append(_mean_f1(*totals))
        draws_by_seed.append(_mean_f1(*map(resampled_sums, tallies)))
    seed_draws = np.transpose(draws_by_seed)

    is_labelled = gold[0] >= 0
    labelled_clusters = cluster_codes[is_labelled]
    _, class_sizes = np.unique(gold[0][is_labelled], return_counts=True)
    # One more item could move a class's F1 by 1 / (size + 1), and the mean by that over the number of classes.
    possible_moves = 1 / (class_sizes + 1) / len(class_sizes)
    return Estimate(
        by_seed=np.array(by_seed),
        draws=seed_draws.mean(1),
        n=len(labelled_clusters),
        clusters=len(np.unique(labelled_clusters)),
        kind="share",
        seed_draws=seed_draws,
        unmet_in_classes=float(np.sum(possible_moves**2)),  # A variance that the interval adds for rare classes.
        evenness=evenness(np.bincount(labelled_clusters)),
    )


def _mean_f1(gold: NDArray[Any], predicted: NDArray[Any], right: NDArray[Any]) -> NDArray[np.float64]:
    """Return the mean F1 of the classes with gold items, from counts whose last axis is the class."""
    f1_by_class = _divide_or_zero(2 * right, gold + predicted)
    return _divide_or_zero(f1_by_class.sum(-1), (gold > 0).sum(-1))


def _divide_or_zero(numerator: NDArray[Any], denominator: NDArray[Any]) -> NDArray[np.float64]:
    return np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator > 0)


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Return p-values corrected for multiple tests by Holm's method. A NaN counts as no test, and stays NaN."""
    uncorrected = np.asarray(p_values, float)
    test_count = np.count_nonzero(~np.isnan(uncorrected))
    smallest_first = np.argsort(uncorrected)[:test_count]  # NaN sorts last.
    multiplied = uncorrected[smallest_first] * np.arange(test_count, 0, -1)
    corrected = np.full_like(uncorrected, np.nan)
    corrected[smallest_first] = np.maximum.accumulate(multiplied).clip(max=1)
    return corrected
