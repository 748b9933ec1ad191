"""Scoring predicted numbers against the true ones. The resamples are those of `metrics.py`, so differences pair."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.core.tasks import metrics
from probestore.core.tasks.metrics import Estimate, Kind
from probestore.core.tasks.scorers import Scorer
from probestore.core.tasks.uncertainty import Spread

Numbers = NDArray[np.float64]
# Takes the clusters, the true and the predicted numbers, and which count. Gives the score, and that of each resample.
Resampled = Callable[[NDArray[Any], Numbers, Numbers, NDArray[np.bool_]], tuple[float, Numbers]]
_MOST_KURTOSIS = 4  # Of labels that are taken as normal, whose own is 3.
_ROUNDING = 1e-5  # Of sums in float32, as a share of them.


def r2(gold: Numbers, predicted: Numbers) -> float:
    """The share of the true numbers' variance that the predictions explain."""
    return float(1 - np.mean((gold - predicted) ** 2) / gold.var())


def spearman(gold: Numbers, predicted: Numbers) -> float:
    """The correlation of their ranks. Predictions that are all the same score zero."""
    if not np.ptp(predicted):
        return 0.0
    return float(np.corrcoef(_ranks(gold), _ranks(predicted))[0, 1])


def _sums_below(values: Numbers, amounts: Numbers) -> Numbers:
    """For each item, the sum of `amounts` over those with a lower value, and half of it over its ties."""
    _, places = np.unique(values, return_inverse=True)
    tied = np.bincount(places, amounts)
    return (np.cumsum(tied) - tied / 2)[places]


def _ranks(values: Numbers) -> Numbers:
    return _sums_below(values, np.ones(len(values))) / len(values)


def _sums_for_r2(clusters: NDArray[Any], gold: Numbers, predicted: Numbers, among: Any) -> Numbers:
    """Return each cluster's count, and its sums of the labels, their squares and the squared errors."""
    centred, errors = (gold - gold[among].mean()) / gold[among].std(), (gold - predicted) / gold[among].std()
    return metrics.tally(clusters, np.array([np.ones(len(gold)), centred, centred**2, errors**2]) * among)


def _unexplained(count: Numbers, total: Numbers, squares: Numbers, squared_errors: Numbers) -> Numbers:
    """Return 1 − R² for each set of sums."""
    variation = squares - total**2 / np.maximum(count, 1)
    variation[variation <= _ROUNDING * squares] = np.nan  # A single true value is left.
    return squared_errors / variation


def _resampled_r2(clusters: NDArray[Any], gold: Numbers, predicted: Numbers, among: Any) -> tuple[float, Numbers]:
    resampled = metrics.resampled_sums(_sums_for_r2(clusters, gold, predicted, among))
    return r2(gold[among], predicted[among]), 1 - _unexplained(*resampled.T)


def _jackknife_of_r2(clusters: NDArray[Any], gold: Numbers, predicted: Numbers, among: Any) -> Spread | None:
    """Return the spread of the seeds' mean R², from leaving out each cluster. `gold` and `predicted` are by seed.

    Where a few extreme labels decide R², the bootstrap is too narrow. The same labels make the values left out
    heavy-tailed, which lowers the degrees of freedom.
    """
    by_seed = []
    for true, guessed in zip(gold, predicted, strict=True):
        sums = _sums_for_r2(clusters, true, guessed, among)
        sums = sums[:, sums[0] > 0]
        by_seed.append(_unexplained(*(sums.sum(1, keepdims=True) - sums)))
    left_out = np.mean(by_seed, axis=0)
    if not (left_out > 0).all() or not np.ptp(left_out):
        return None
    count, deviations = len(left_out), np.log(left_out) - np.log(left_out).mean()
    freedom = 2 * count / max(_kurtosis(deviations) - 1, 1)
    if _is_heavy_tailed(gold[0, among]):  # Then a sample most often understates its own kurtosis.
        freedom /= 2
    return Spread((count - 1) * np.mean(deviations**2), np.clip(freedom, 1, count - 1)).times(left_out.mean())


def _kurtosis(values: Numbers) -> float:
    deviations = (values - values.mean()) / values.std()
    return float(np.mean(deviations**4))


def _is_heavy_tailed(labels: Numbers) -> bool:
    return _kurtosis(labels) > _MOST_KURTOSIS


def _resampled_spearman(clusters: NDArray[Any], gold: Numbers, predicted: Numbers, among: Any) -> tuple[float, Numbers]:
    """Ranking each resample anew would take longer than the probe, so a resample adds up its items' influence."""
    value, influence = spearman(gold[among], predicted[among]), np.zeros(len(gold))
    if np.ptp(predicted[among]):
        influence[among] = _influence(gold[among], predicted[among], value)
    count, total = metrics.resampled_sums(metrics.tally(clusters, np.array([among, influence]))).T
    return value, value + total / np.where(count > 0, count, np.nan)


def _influence(one: Numbers, other: Numbers, correlation: float) -> Numbers:
    """How fast Spearman's correlation changes with each item's weight: as a pair of ranks, and by moving others'."""
    ranks = _ranks(one), _ranks(other)
    x, y = ((own - own.mean()) / own.std() for own in ranks)
    influence = x * y - correlation * (x**2 + y**2) / 2
    for values, own, pull in zip((one, other), ranks, (y - correlation * x, x - correlation * y), strict=True):
        influence += _sums_below(-values, pull) / (len(values) * own.std())
    return influence - influence.mean()


class R2Scorer(Scorer):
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

    def _estimate(self, score: Resampled, kind: Kind, among: Any) -> Estimate:
        """NaN if the true numbers do not vary, since then there is nothing to explain."""
        gold, predicted = np.broadcast_arrays(np.atleast_2d(self.gold).astype(float), self.predicted.astype(float))
        among = np.broadcast_to(among, len(self.sentences))
        if not np.ptp(gold[:, among], axis=1).all():
            return metrics.exact(np.nan, int(among.sum()))
        by_seed, draws = zip(
            *(score(self.clusters, *pair, among) for pair in zip(gold, predicted, strict=True)), strict=True
        )
        seed_draws, (_, sizes) = np.transpose(draws), np.unique(self.clusters[among], return_counts=True)
        estimate = Estimate(np.array(by_seed), seed_draws.mean(1), int(among.sum()), len(sizes), kind)
        if kind == "r2":
            kind = "skewed r2" if _is_heavy_tailed(gold[0, among]) else kind
            estimate = replace(estimate, kind=kind, jackknife=_jackknife_of_r2(self.clusters, gold, predicted, among))
        return replace(estimate, seed_draws=seed_draws, evenness=metrics.evenness(sizes))


class SpearmanScorer(R2Scorer):
    def headline(self, among: Any = True) -> Estimate:
        return self.spearman(among)
