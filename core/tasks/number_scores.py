"""Scores a regression probe's predicted numbers against the true ones, by R² and by Spearman's correlation.

The bootstrap resamples are those of `metrics.py`, so differences between scores are paired. They are over *clusters*:
sentences, or documents where a corpus marks them.

An *item* is one labelled word or sentence. `among` is always a boolean mask of the items that count. In a scorer's
methods it may also be True, for all of them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.core.tasks import metrics
from probestore.core.tasks.estimates import Estimate, Kind, exact
from probestore.core.tasks.scorers import Scorer
from probestore.core.tasks.uncertainty import Spread

Numbers = NDArray[np.float64]
Mask = NDArray[np.bool_]
# Takes each item's cluster, true number and predicted number, and whether it counts. Returns the score, and the score
# in each resample.
ResampledScore = Callable[[NDArray[Any], Numbers, Numbers, Mask], tuple[float, Numbers]]

_MOST_KURTOSIS = 4  # Labels with a higher kurtosis count as heavy-tailed. A normal distribution has 3.
_ROUNDING_ERROR = 1e-5  # The relative error of a sum in float32.


class R2Scorer(Scorer):
    """Scores predicted numbers, with R² as the task's metric."""

    def headline(self, among: Any = True) -> Estimate:
        return self.r2(among)

    def r2(self, among: Any = True) -> Estimate:
        return self._estimate(_resampled_r2, "r2", among)

    def spearman(self, among: Any = True) -> Estimate:
        return self._estimate(_resampled_spearman, "correlation", among)

    def scores(self) -> dict[str, Estimate]:
        return {"r2": self.r2(), "spearman": self.spearman()}

    def f1_by_label(self) -> dict[str, Estimate]:
        return {}

    def _estimate(self, score: ResampledScore, kind: Kind, among: Any) -> Estimate:
        """Return `score` for every seed, with its resamples. `kind` says how the interval is to be made.

        The score is NaN if the true numbers do not vary, as there is nothing to explain.
        """
        gold, predicted = np.broadcast_arrays(np.atleast_2d(self.gold).astype(float), self.predicted.astype(float))
        among = np.broadcast_to(among, len(self.sentences))  # `sentences` has an entry for each item.
        if not np.ptp(gold[:, among], axis=1).all():
            return exact(np.nan, int(among.sum()))  # `exact` makes an estimate that has no interval.

        by_seed = []
        draws_by_seed = []
        for seed_gold, seed_predicted in zip(gold, predicted, strict=True):
            value, draws = score(self.clusters, seed_gold, seed_predicted, among)
            by_seed.append(value)
            draws_by_seed.append(draws)
        seed_draws = np.transpose(draws_by_seed)
        _, cluster_sizes = np.unique(self.clusters[among], return_counts=True)
        estimate = Estimate(
            by_seed=np.array(by_seed),
            draws=seed_draws.mean(1),
            n=int(among.sum()),
            clusters=len(cluster_sizes),
            kind=kind,
            seed_draws=seed_draws,
            # 1 if the clusters are equal in size. Unequal ones give less, and so fewer degrees of freedom.
            evenness=metrics.evenness(cluster_sizes),
        )
        if kind != "r2":
            return estimate
        if _is_heavy_tailed(gold[0, among]):
            estimate = replace(estimate, kind="skewed r2")
        return replace(estimate, jackknife=_jackknife_of_r2(self.clusters, gold, predicted, among))


class SpearmanScorer(R2Scorer):
    """Scores predicted numbers, with Spearman's correlation as the task's metric."""

    def headline(self, among: Any = True) -> Estimate:
        return self.spearman(among)


def r2(gold: Numbers, predicted: Numbers) -> float:
    """Return the share of the true numbers' variance that the predictions explain."""
    return float(1 - np.mean((gold - predicted) ** 2) / gold.var())


def _resampled_r2(clusters: NDArray[Any], gold: Numbers, predicted: Numbers, among: Mask) -> tuple[float, Numbers]:
    """Return R², and R² in each resample."""
    resampled = metrics.resampled_sums(_sums_for_r2(clusters, gold, predicted, among))
    return r2(gold[among], predicted[among]), 1 - _unexplained_share(resampled.T)


def _sums_for_r2(clusters: NDArray[Any], gold: Numbers, predicted: Numbers, among: Mask) -> Numbers:
    """Return four rows: each cluster's count, and its sums of the labels, their squares and the squared errors.

    The labels are standardised first, which leaves R² as it is.
    """
    scale = gold[among].std()
    labels = (gold - gold[among].mean()) / scale
    errors = (gold - predicted) / scale
    return metrics.tally(clusters, np.array([np.ones(len(gold)), labels, labels**2, errors**2]) * among)


def _unexplained_share(sums: Numbers) -> Numbers:
    """Return 1 − R² for each column of `sums`, whose four rows are as in `_sums_for_r2`."""
    count, total, squares, squared_errors = sums
    variation = squares - total**2 / np.maximum(count, 1)
    variation[variation <= _ROUNDING_ERROR * squares] = np.nan  # All the true numbers are the same.
    return squared_errors / variation


def _jackknife_of_r2(clusters: NDArray[Any], gold: Numbers, predicted: Numbers, among: Mask) -> Spread | None:
    """Return the spread of the seeds' mean R², from leaving out each cluster in turn, or None.

    It is None if R² is the same whichever cluster is left out, or if it is 1 or undefined without one of them.

    `gold` and `predicted` have the shape (seeds, items). Where a few outlying labels decide R², the bootstrap is too
    narrow. The same labels make the leave-one-out values heavy-tailed, which lowers the degrees of freedom.

    The jackknife is done on log(1 − R²), the scale on which the interval is made. The spread is then brought back to
    the scale of R² by the delta method: its standard error is multiplied by the mean of 1 − R².
    """
    by_seed = []
    for seed_gold, seed_predicted in zip(gold, predicted, strict=True):
        sums = _sums_for_r2(clusters, seed_gold, seed_predicted, among)
        sums = sums[:, sums[0] > 0]  # Only the clusters that have items.
        by_seed.append(_unexplained_share(sums.sum(1, keepdims=True) - sums))
    leave_one_out = np.mean(by_seed, axis=0)  # For each cluster, 1 − R² without it.
    if not (leave_one_out > 0).all() or not np.ptp(leave_one_out):
        return None

    count = len(leave_one_out)
    deviations = np.log(leave_one_out) - np.log(leave_one_out).mean()
    # Satterthwaite's approximation. A variance that is estimated from `count` values has a relative variance of about
    # (kurtosis − 1) / count, and a chi-squared variable has one of 2 / freedom. Setting the two equal gives this. For
    # normal values, whose kurtosis is 3, it is `count`.
    freedom = 2 * count / max(_kurtosis(deviations) - 1, 1)
    # A sample from heavy tails most often understates their kurtosis. Halving allows for that by a rule of thumb, not a
    # derived correction. docs/methods.md gives how often the intervals hold the truth in simulations.
    if _is_heavy_tailed(gold[0, among]):
        freedom /= 2
    # The jackknife's usual variance: (count − 1) times the mean squared deviation.
    spread_of_logarithm = Spread((count - 1) * np.mean(deviations**2), np.clip(freedom, 1, count - 1))
    return spread_of_logarithm.times(leave_one_out.mean())


def _is_heavy_tailed(labels: Numbers) -> bool:
    return _kurtosis(labels) > _MOST_KURTOSIS


def _kurtosis(values: Numbers) -> float:
    return float(np.mean(_standardise(values) ** 4))


def _standardise(values: Numbers) -> Numbers:
    return (values - values.mean()) / values.std()


def spearman(gold: Numbers, predicted: Numbers) -> float:
    """Return the correlation of the true and the predicted numbers' ranks. Constant predictions score zero."""
    if not np.ptp(predicted):
        return 0.0
    return float(np.corrcoef(_ranks(gold), _ranks(predicted))[0, 1])


def _resampled_spearman(
    clusters: NDArray[Any], gold: Numbers, predicted: Numbers, among: Mask
) -> tuple[float, Numbers]:
    """Return Spearman's correlation, and an approximation of it in each resample.

    Ranking each resample anew would take longer than training the probe. So a resample's value is the correlation plus
    the mean of `_influence` over the resample's items, which is a first-order approximation.
    """
    correlation = spearman(gold[among], predicted[among])
    influence = np.zeros(len(gold))
    if np.ptp(predicted[among]):
        influence[among] = _influence(gold[among], predicted[among], correlation)
    count, total_influence = metrics.resampled_sums(metrics.tally(clusters, np.array([among, influence]))).T
    return correlation, correlation + total_influence / np.where(count > 0, count, np.nan)


def _influence(gold: Numbers, predicted: Numbers, correlation: float) -> Numbers:
    """Return how fast Spearman's correlation changes with each item's weight: its influence function."""
    gold_ranks = _ranks(gold)
    predicted_ranks = _ranks(predicted)
    x = _standardise(gold_ranks)
    y = _standardise(predicted_ranks)
    # An item acts as one pair of ranks in a Pearson correlation.
    influence = x * y - correlation * (x**2 + y**2) / 2
    # It also raises the rank of every item with a higher value, on each of the two sides.
    influence += _sums_below(-gold, y - correlation * x) / (len(gold) * gold_ranks.std())
    influence += _sums_below(-predicted, x - correlation * y) / (len(predicted) * predicted_ranks.std())
    return influence - influence.mean()


def _ranks(values: Numbers) -> Numbers:
    """Return each value's rank, scaled to lie between 0 and 1. Ties get their mean rank."""
    return _sums_below(values, np.ones(len(values))) / len(values)


def _sums_below(values: Numbers, amounts: Numbers) -> Numbers:
    """Return for each item the sum of `amounts` over the items with a lower value, plus half that over its ties."""
    _, value_codes = np.unique(values, return_inverse=True)
    sum_by_value = np.bincount(value_codes, amounts)
    return (np.cumsum(sum_by_value) - sum_by_value / 2)[value_codes]
