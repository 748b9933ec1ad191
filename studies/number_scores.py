"""Scoring predicted numbers against the true ones. The resamples are those of `metrics.py`, so differences pair."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore import metrics
from probestore.metrics import Estimate, Kind
from probestore.studies.scorers import Scorer

Numbers = NDArray[np.float64]
# Takes the sentences, the true and the predicted numbers, and which count. Gives the score, and that of each resample.
Resampled = Callable[[NDArray[Any], Numbers, Numbers, NDArray[np.bool_]], tuple[float, Numbers]]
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


def _resampled_r2(sentences: NDArray[Any], gold: Numbers, predicted: Numbers, among: Any) -> tuple[float, Numbers]:
    centred, errors = (gold - gold[among].mean()) / gold[among].std(), (gold - predicted) / gold[among].std()
    tallies = metrics.tally(sentences, np.array([np.ones(len(gold)), centred, centred**2, errors**2]) * among)
    count, total, squares, squared_errors = metrics.resampled_sums(tallies).T
    variation = squares - total**2 / np.maximum(count, 1)
    variation[variation <= _ROUNDING * squares] = np.nan  # A resample with a single true value.
    return r2(gold[among], predicted[among]), 1 - squared_errors / variation


def _resampled_spearman(
    sentences: NDArray[Any], gold: Numbers, predicted: Numbers, among: Any
) -> tuple[float, Numbers]:
    """Ranking each resample anew would take longer than the probe, so a resample adds up its items' influence."""
    value, influence = spearman(gold[among], predicted[among]), np.zeros(len(gold))
    if np.ptp(predicted[among]):
        influence[among] = _influence(gold[among], predicted[among], value)
    count, total = metrics.resampled_sums(metrics.tally(sentences, np.array([among, influence]))).T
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

    def label_rows(self) -> list[dict[str, Any]]:
        return []

    def _estimate(self, score: Resampled, kind: Kind, among: Any) -> Estimate:
        """NaN if the true numbers do not vary, since then there is nothing to explain."""
        gold, predicted = np.broadcast_arrays(np.atleast_2d(self.gold).astype(float), self.predicted.astype(float))
        among = np.broadcast_to(among, len(self.sentences))
        if not np.ptp(gold[:, among], axis=1).all():
            return metrics.exact(np.nan, int(among.sum()))
        by_seed, draws = zip(
            *(score(self.sentences, *pair, among) for pair in zip(gold, predicted, strict=True)), strict=True
        )
        seed_draws, clusters = np.transpose(draws), len(np.unique(self.sentences[among]))
        return Estimate(np.array(by_seed), seed_draws.mean(1), int(among.sum()), clusters, kind, seed_draws=seed_draws)


class SpearmanScorer(R2Scorer):
    def headline(self, among: Any = True) -> Estimate:
        return self.spearman(among)
