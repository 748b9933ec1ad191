"""Scores and their intervals. Pure functions, shared by every analysis.

Every score is made of ratios of two sums over clusters, so one bootstrap serves them all. A cluster is what is
resampled whole: a sentence, a prompt or a document.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from probestore.core.tasks.uncertainty import (
    Spread,
    correlation_interval,
    r2_interval,
    share_interval,
    skewed_r2_interval,
    t_interval,
    t_test,
)

RESAMPLES = 2000
FEWEST_CLUSTERS = 5
_DRAWS_AT_ONCE = (
    8_000_000  # It decides which resamples are drawn, so stored ones pair with new ones only while it stays.
)
_CLUSTERS_AT_ONCE = 256
# No resample can show a kind of sentence that the sample missed, so a share's variance allows for a part of one.
_UNMET_CLUSTERS = 0.25

# A lead over a control is tested against any one seed's control, where the others are tested against the seeds' mean.
Kind = Literal["number", "share", "difference of shares", "r2", "skewed r2", "correlation", "lead over a control"]
_BOUNDED = {"r2": r2_interval, "skewed r2": skewed_r2_interval, "correlation": correlation_interval}


@dataclass(frozen=True)
class Estimate:
    """A score for each seed, and the mean over seeds in each bootstrap resample of whole clusters.

    Its interval and its p-value cover both. Estimates over the same clusters share their resamples, and those with
    equally many seeds share their seeds, so a difference is paired.
    """

    by_seed: NDArray[np.float64]
    draws: NDArray[np.float64]
    n: int
    clusters: int | None = None  # How many hold the `n` items, if that is known.
    kind: Kind = "number"
    unpaired: Spread | None = None  # Over seeds, where `by_seed` holds only their mean.
    seed_draws: NDArray[np.float64] | None = None  # (resamples, seeds). It is not stored.
    unmet_in_classes: float = 0  # The allowance for what rare classes' few items missed, as a variance.
    evenness: float = 1  # What the clusters are worth, as a share of as many of one size.
    jackknife: Spread | None = None  # Over clusters, where that is surer than the resamples. It is not stored.

    @property
    def value(self) -> float:
        return float(self.by_seed.mean())

    @property
    def seed_sd(self) -> float:
        return float(self.by_seed.std(ddof=1)) if len(self.by_seed) > 1 else np.nan

    @property
    def is_resampled(self) -> bool:
        return not np.isnan(self.draws).all()

    @property
    def over_seeds(self) -> Spread:
        return self.unpaired or Spread.of_mean(self.seed_sd, len(self.by_seed))

    @property
    def _beyond_sentences(self) -> Spread:
        """Seeds differ partly by luck on single sentences. The resamples hold that part already."""
        seeds, spread = len(self.by_seed), self.over_seeds
        if self.seed_draws is None or seeds < 2:
            return spread
        luck = np.nanvar(self.seed_draws - self.draws[:, None], axis=0).sum() / (seeds * (seeds - 1))
        return spread.less(float(luck))

    @cached_property
    def _spread(self) -> Spread | None:
        """Over clusters and seeds; None if there is too little to tell it from."""
        draws = self.draws[~np.isnan(self.draws)]
        if len(draws) < 2:
            return None
        variance = float(draws.var(dtype=float))
        if self.clusters is None:
            return Spread(variance) + self.over_seeds
        if self.clusters < FEWEST_CLUSTERS:
            return None
        freedom = max(self.clusters * self.evenness - 1, 1)
        variance *= (freedom + 1) / freedom
        over_clusters = self.jackknife or Spread(variance + self._unmet(self.clusters), freedom)
        if self.kind == "lead over a control":
            return self._with_one_more_seed(over_clusters)
        return over_clusters + self._beyond_sentences

    def _with_one_more_seed(self, over_clusters: Spread) -> Spread | None:
        """Return the spread of a prediction interval: how far one more control could lie from the mean of these."""
        seeds = len(self.by_seed)
        if seeds < 2:
            return None
        of_one_more = self.over_seeds.times(math.sqrt(seeds + 1))
        # A few seeds that agree by chance must not borrow the clusters' degrees of freedom.
        return max(of_one_more, of_one_more + over_clusters, key=lambda spread: spread.margin)

    def _independent_items(self, clusters: int) -> float:
        """Return how many trials the items are taken for, where no resample shows it: between clusters and items."""
        return math.sqrt(clusters * max(self.n, clusters))

    def _unmet(self, clusters: int) -> float:
        """The allowance for what the sample missed: in a difference, at least one more item that disagrees."""
        if self.kind not in ("share", "difference of shares"):
            return 0
        disagreement = 1 / max(self.n, clusters) ** 2 if self.kind == "difference of shares" else 0
        return max(_UNMET_CLUSTERS / self._independent_items(clusters) ** 2, disagreement, self.unmet_in_classes)

    def _variance_of_a_trial(self, clusters: int) -> float:
        """Return the binomial variance of one trial of this share, with the allowance that keeps it above zero.

        At 0 or 1 the allowance is the share's whole variance, and a floor makes it as many trials as the items are
        worth. Rare classes make those fewer: a score that one item moves by √allowance is like one of 1 / √allowance.
        """
        items, allowance = self._independent_items(clusters), self._unmet(clusters)
        trials_at_an_end = min(items, 1 / math.sqrt(allowance))
        binomial = self.value * (1 - self.value) + _UNMET_CLUSTERS / items
        return max(binomial, allowance * trials_at_an_end)

    @property
    def has_interval(self) -> bool:
        return self._spread is not None

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval, or NaN twice."""
        if self._spread is None:
            return np.nan, np.nan
        if self.kind == "share" and self.clusters:
            trials = self._variance_of_a_trial(self.clusters) / self._spread.variance
            return share_interval(self.value, trials, self._spread.freedom, self.n)
        low, high = _BOUNDED.get(self.kind, t_interval)(self.value, self._spread)
        return (max(low, -1.0), min(high, 1.0)) if self.kind == "difference of shares" else (low, high)

    @property
    def p_value(self) -> float:
        """Two-sided, against a true value of zero; NaN where there is no interval."""
        return np.nan if self._spread is None else t_test(self.value, self._spread)

    def __sub__(self, other: "Estimate") -> "Estimate":
        difference = self.lead_over(other)
        # Scores that rise and fall alike in every resample are one set of predictions, met twice.
        one_and_the_same = not difference.draws.any() and np.ptp(self.draws) > 0
        return replace(difference, kind="number") if one_and_the_same else difference

    def lead_over(self, other: "Estimate") -> "Estimate":
        """The difference from the score of another predictor, which may by chance be right on the same items."""
        difference = _weighted_sum([self, other], [1, -1])
        return replace(difference, kind="difference of shares") if self.kind == other.kind == "share" else difference

    def widened(self, factor: float) -> "Estimate":
        """Return it with `factor` times the variance over clusters. Its resamples spread, so differences widen too."""
        if factor == 1:
            return self
        stretch = math.sqrt(factor)
        draws = self.value + stretch * (self.draws - self.value)
        seed_draws = None if self.seed_draws is None else self.seed_draws + (draws - self.draws)[:, None]
        return replace(
            self, draws=draws, seed_draws=seed_draws, jackknife=self.jackknife and self.jackknife.times(stretch)
        )

    def row(self, metric: str, **keys: Any) -> dict[str, Any]:
        """This estimate as a row of the results table."""
        low, high = self.interval
        score = {"metric": metric, "value": self.value, "low": low, "high": high, "n": self.n}
        return {**keys, "seed_sd": self.seed_sd, **score}


def exact(value: float, n: int) -> Estimate:
    """A figure that has no interval."""
    return Estimate(np.array([value], float), np.full(RESAMPLES, np.nan), n)


def average(estimates: Sequence[Estimate]) -> Estimate:
    """The mean of scores of one kind on the same sentences."""
    return replace(_weighted_sum(estimates, [1 / len(estimates)] * len(estimates)), kind=estimates[0].kind)


def over_seeds(estimates: Sequence[Estimate]) -> Estimate:
    """One score from that of each seed, on the same sentences."""
    by_seed, seed_draws = np.array([own.value for own in estimates]), np.transpose([own.draws for own in estimates])
    items = round(np.mean([own.n for own in estimates]))
    return replace(average(estimates), by_seed=by_seed, seed_draws=seed_draws, n=items)


def _weighted_sum(estimates: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    def total(parts: Iterable[Any]) -> Any:
        return sum(weight * part for weight, part in zip(weights, parts, strict=True))

    draws, n = total(estimate.draws for estimate in estimates), estimates[0].n
    clusters = max((estimate.clusters for estimate in estimates if estimate.clusters is not None), default=None)
    unmet = max(estimate.unmet_in_classes for estimate in estimates)
    even = min(estimate.evenness for estimate in estimates)
    # A baseline that has no seeds stands beside every seed of the others.
    counts = {len(estimate.by_seed) for estimate in estimates} - {1}
    if len(counts) > 1 or any(estimate.unpaired for estimate in estimates):
        spreads = (estimate.over_seeds.times(weight) for estimate, weight in zip(estimates, weights, strict=True))
        mean = total(estimate.value for estimate in estimates)
        unpaired = sum(spreads, Spread())
        return Estimate(np.array([mean]), draws, n, clusters, unpaired=unpaired, unmet_in_classes=unmet, evenness=even)
    parts = [estimate.seed_draws for estimate in estimates]
    seed_draws = None if any(part is None for part in parts) else total(parts)
    by_seed = total(estimate.by_seed for estimate in estimates)
    return Estimate(by_seed, draws, n, clusters, seed_draws=seed_draws, unmet_in_classes=unmet, evenness=even)


@lru_cache(maxsize=2)  # Dev and test.
def _weights(clusters: int) -> NDArray[np.uint8]:
    """How often each cluster is drawn in each resample. One byte for each, so that all are kept at any size."""
    weights, step = np.empty((RESAMPLES, clusters), np.uint8), max(1, _DRAWS_AT_ONCE // clusters)
    for start in range(0, RESAMPLES, step):
        picks = np.random.default_rng(start).integers(clusters, size=(min(step, RESAMPLES - start), clusters))
        for resample, drawn in enumerate(picks, start):
            weights[resample] = np.bincount(drawn, minlength=clusters)
    return weights


def resampled_sums(tallies: NDArray[Any]) -> NDArray[np.float64]:
    """The sum of each row of `tallies` (rows, clusters) in each resample: (resamples, rows)."""
    weights, counts = _weights(tallies.shape[1]), np.ascontiguousarray(tallies.T, np.float32)
    sums, step = np.zeros((RESAMPLES, len(tallies))), _CLUSTERS_AT_ONCE
    for start in range(0, len(counts), step):
        sums += weights[:, start : start + step].astype(np.float32) @ counts[start : start + step]
    return sums


def ratio(numerator: ArrayLike, denominator: ArrayLike, n: int | None = None) -> Estimate:
    """Sum of `numerator` over sum of `denominator`; both broadcast to (seeds, clusters)."""
    top, bottom = np.broadcast_arrays(np.atleast_2d(numerator), np.atleast_2d(denominator))
    tops, bottoms = np.split(resampled_sums(np.concatenate([top, bottom])), 2, axis=1)
    draws = _divide(tops, bottoms)
    draws[~bottoms.any(1)] = np.nan  # A resample with nothing to score.
    items = round(bottom.sum() / len(bottom)) if n is None else n
    by_seed, clusters = _divide(top.sum(1), bottom.sum(1)), int(bottom.any(0).sum())
    return Estimate(by_seed, draws.mean(1), items, clusters, seed_draws=draws, evenness=evenness(bottom.mean(0)))


def evenness(sizes: NDArray[Any]) -> float:
    """Return Kish's effective number of clusters, as a share of those that hold anything. Equal sizes give 1."""
    filled = np.abs(sizes[sizes != 0]).astype(float)
    return float(filled.mean() ** 2 / np.mean(filled**2)) if len(filled) else 1


def _divide(top: NDArray[Any], bottom: NDArray[Any]) -> NDArray[np.float64]:
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0)


def tally(clusters: ArrayLike, flags: ArrayLike) -> NDArray[np.float64]:
    """Sum `flags` (seeds, items) within each cluster, in order of first appearance: (seeds, clusters)."""
    codes, names = pd.factorize(np.asarray(clusters))
    return np.array([np.bincount(codes, row, len(names)) for row in np.atleast_2d(flags)])


def share(clusters: ArrayLike, hits: ArrayLike, among: ArrayLike = True) -> Estimate:
    """The share of items that are `hits`, such as accuracy, optionally `among` some of them."""
    counted = np.broadcast_to(among, np.shape(hits))
    return replace(ratio(tally(clusters, np.asarray(hits) & counted), tally(clusters, counted)), kind="share")


def f1(clusters: ArrayLike, gold: ArrayLike, predicted: ArrayLike, correct: ArrayLike) -> Estimate:
    """F1 from flags on items: in the gold set (items), predicted and predicted rightly (seeds, items)."""
    wanted = tally(clusters, gold)
    estimate = ratio(2 * tally(clusters, correct), wanted + tally(clusters, predicted), int(wanted.sum()))
    return replace(estimate, kind="share")


def macro_f1(clusters: ArrayLike, gold: NDArray[np.intp], predicted: NDArray[np.intp], correct: ArrayLike) -> Estimate:
    """The mean F1 of the classes that `gold` holds. Classes are numbers, with -1 for none; shapes are as in `f1`."""
    places, names = pd.factorize(np.asarray(clusters))
    gold, predicted, correct = np.broadcast_arrays(np.atleast_2d(gold), predicted, correct)
    shape = (max(gold.max(), predicted.max(), 0) + 1, len(names))

    def by_class(classes: NDArray[np.intp]) -> NDArray[np.intp]:
        cells = (classes * len(names) + places)[classes >= 0]
        return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)

    def mean_f1(wanted: NDArray[Any], found: NDArray[Any], right: NDArray[Any]) -> NDArray[np.float64]:
        return _divide(_divide(2 * right, wanted + found).sum(-1), (wanted > 0).sum(-1))

    by_seed, draws = [], []
    for wanted, found, right in zip(gold, predicted, correct, strict=True):
        tallies = [by_class(wanted), by_class(found), by_class(np.where(right, wanted, -1))]
        by_seed.append(mean_f1(*(counts.sum(1) for counts in tallies)))
        draws.append(mean_f1(*map(resampled_sums, tallies)))
    labelled, seed_draws = places[gold[0] >= 0], np.transpose(draws)
    sizes = len(labelled), len(np.unique(labelled))
    counts = np.unique(gold[0][gold[0] >= 0], return_counts=True)[1]
    # One more item could move a class's F1 by this much, and the mean by a share of it.
    unmet = float(np.sum((1 / (counts + 1) / len(counts)) ** 2))
    estimate = Estimate(np.array(by_seed), seed_draws.mean(1), *sizes, kind="share", seed_draws=seed_draws)
    return replace(estimate, unmet_in_classes=unmet, evenness=evenness(np.bincount(labelled)))


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's step-down correction for testing several hypotheses. A missing p-value is no test, and stays missing."""
    raw = np.asarray(p_values, float)
    tests = np.count_nonzero(~np.isnan(raw))
    order = np.argsort(raw)[:tests]
    corrected = np.full_like(raw, np.nan)
    corrected[order] = np.maximum.accumulate(raw[order] * np.arange(tests, 0, -1)).clip(max=1)
    return corrected


def entities(tags: Iterable[str], sentences: Iterable[Any]) -> list[tuple[int, int, str]]:
    """Read IOB1, IOB2, BIOES or BILOU tags as (start, stop, type), the way conlleval does.

    An inside tag that continues nothing starts an entity. No entity crosses a sentence's end.
    """
    found: list[tuple[int, int, str]] = []
    open_type, open_sentence = None, None
    for position, (tag, sentence) in enumerate(zip(tags, sentences, strict=True)):
        if tag in ("O", ""):
            open_type = None
            continue
        prefix, kind = tag[0], tag[2:]
        if prefix in "IEL" and kind == open_type and sentence == open_sentence:
            found[-1] = (found[-1][0], position + 1, kind)
        else:
            found.append((position, position + 1, kind))
        open_type, open_sentence = (kind if prefix in "BI" else None), sentence
    return found


def iob2(tags: Sequence[str], sentences: Iterable[Any]) -> list[str]:
    """The same entities in IOB2. Unlabelled words stay unlabelled."""
    converted = ["O" if tag else "" for tag in tags]
    for start, stop, kind in entities(tags, sentences):
        converted[start:stop] = [f"B-{kind}"] + [f"I-{kind}"] * (stop - start - 1)
    return converted


def entity_marks(tags: Sequence[str], sentences: Iterable[Any]) -> tuple[NDArray[np.object_], NDArray[np.intp]]:
    """Each entity's type and end, placed on its first word, so that entities compare as arrays."""
    kinds, stops = np.full(len(tags), "", object), np.zeros(len(tags), np.intp)
    for start, stop, kind in entities(tags, sentences):
        kinds[start], stops[start] = kind, stop
    return kinds, stops


def set_f1(gold: set[Any], found: set[Any]) -> float:
    return 2 * len(found & gold) / max(len(found) + len(gold), 1)
