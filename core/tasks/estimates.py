"""`Estimate`: a score together with its uncertainty, from which come its interval, its p-value and paired differences.

A score varies with the probe's seed, and with which sentences happen to be in the test set. The second is measured by
a bootstrap over *clusters*. A cluster is what is resampled whole: a sentence, a prompt or a document. `metrics.py`
computes estimates, and docs/methods.md gives the method and its error rates.

- A *share* is a proportion, such as an accuracy.
- An *item* is one thing that is scored, such as a word.
- A *trial* is one independent yes-or-no outcome, as in a binomial distribution.
- A `Spread` is a variance with its degrees of freedom.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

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
FEWEST_CLUSTERS = 5  # With fewer, a score gets no interval.
# No resample can show a kind of sentence that the test set lacks: if every item is right, so is every resample. So a
# share's variance is raised, as if by this fraction of one such sentence.
_MISSED_CLUSTERS = 0.25

# The kind of score decides how its interval is made. In a "lead over a control", each seed draws a random baseline (its
# control), and the interval covers what one more could give. For the other kinds, it covers the mean over seeds. A
# "skewed r2" is an R² on heavy-tailed labels.
Kind = Literal["number", "share", "difference of shares", "r2", "skewed r2", "correlation", "lead over a control"]
_INTERVAL_BY_KIND = {"r2": r2_interval, "skewed r2": skewed_r2_interval, "correlation": correlation_interval}


@dataclass(frozen=True)
class Estimate:
    """A score for each seed, with its bootstrap resamples. Its interval and p-value cover seeds and test text.

    The functions `share` and `ratio` make one. Estimates over the same clusters (sentences or documents) have the same
    resamples, and those with equally many seeds have the same seeds. So subtracting one from another gives a paired
    difference.

    Parameters
    ----------
    by_seed
        The score of each seed.
    draws
        The mean over seeds in each bootstrap resample of whole clusters. NaN marks a resample with nothing to score.
    n
        The number of items that were scored.
    clusters
        The number of clusters that hold those items, if it is known.
    kind
        What sort of score it is, such as `"share"` or `"correlation"`. This decides how the interval is made.
    unpaired
        The spread over seeds, if `by_seed` holds only their mean, as in a difference between a score with three seeds
        and one with five.
    seed_draws
        Each seed's score in each resample, with shape (resamples, seeds). It is not stored.
    unmet_in_classes
        For macro-F1, a variance that is added for rare classes, whose F1 one more test item could move far.
    evenness
        Kish's effective number of clusters, divided by the actual number. It is 1 if they are all of one size.
    jackknife
        The spread over clusters from leaving out each in turn. R² uses it in place of the resamples'. It is not stored.

    Examples
    --------
    >>> import numpy as np
    >>> from probestore.analysis import share
    >>> sentences = np.arange(100) // 5
    >>> probe = share(sentences, np.arange(100) < 90)
    >>> baseline = share(sentences, np.arange(100) < 50)
    >>> difference = probe - baseline
    >>> round(difference.value, 2), difference.p_value < 0.05
    (0.4, True)
    """

    by_seed: NDArray[np.float64]
    draws: NDArray[np.float64]
    n: int
    clusters: int | None = None
    kind: Kind = "number"
    unpaired: Spread | None = None
    seed_draws: NDArray[np.float64] | None = None
    unmet_in_classes: float = 0
    evenness: float = 1
    jackknife: Spread | None = None

    @property
    def value(self) -> float:
        """The score: its mean over seeds."""
        return float(self.by_seed.mean())

    @property
    def seed_sd(self) -> float:
        """The standard deviation over seeds, or NaN for a single seed."""
        return float(self.by_seed.std(ddof=1)) if len(self.by_seed) > 1 else np.nan

    @property
    def is_resampled(self) -> bool:
        return not np.isnan(self.draws).all()

    @property
    def over_seeds(self) -> Spread:
        """The spread of the score that is due to the seeds."""
        return self.unpaired or Spread.of_mean(self.seed_sd, len(self.by_seed))

    @property
    def has_interval(self) -> bool:
        return self._spread is not None

    @property
    def interval(self) -> tuple[float, float]:
        """The ends of the 95% interval. Both are NaN if there are too few clusters or resamples."""
        if self._spread is None:
            return np.nan, np.nan
        if self.kind == "share" and self.clusters:
            trials = self._variance_of_one_trial(self.clusters) / self._spread.variance
            return share_interval(self.value, trials, self._spread.freedom, self.n)
        make_interval = _INTERVAL_BY_KIND.get(self.kind, t_interval)
        low, high = make_interval(self.value, self._spread)
        if self.kind == "difference of shares":
            return max(low, -1.0), min(high, 1.0)
        return low, high

    @property
    def p_value(self) -> float:
        """The two-sided p-value against a true value of zero, or NaN if there is no interval."""
        return np.nan if self._spread is None else t_test(self.value, self._spread)

    def __sub__(self, other: "Estimate") -> "Estimate":
        """Return the paired difference."""
        difference = self.lead_over(other)
        # Two scores that vary, but are equal in every resample, come from one and the same set of predictions. Their
        # difference is exactly zero, so it needs none of the variance that is added to a difference of shares.
        if not difference.draws.any() and np.ptp(self.draws) > 0:
            return replace(difference, kind="number")
        return difference

    def lead_over(self, other: "Estimate") -> "Estimate":
        """Return the paired difference from another predictor, such as a baseline.

        Unlike `-`, it does not take two scores that are equal in every resample to be the same predictions. Two
        predictors may be right on the same items by chance, so their difference stays uncertain.
        """
        difference = _weighted_sum([self, other], [1, -1])
        if self.kind == other.kind == "share":
            return replace(difference, kind="difference of shares")
        return difference

    def widened(self, factor: float) -> "Estimate":
        """Return a copy with `factor` times the variance over clusters.

        The resamples themselves are spread out, so that differences from this score are widened too.
        """
        if factor == 1:
            return self
        stretch = math.sqrt(factor)
        draws = self.value + stretch * (self.draws - self.value)
        seed_draws = None if self.seed_draws is None else self.seed_draws + (draws - self.draws)[:, None]
        jackknife = None if self.jackknife is None else self.jackknife.times(stretch)
        return replace(self, draws=draws, seed_draws=seed_draws, jackknife=jackknife)

    def row(self, metric: str, **keys: Any) -> dict[str, Any]:
        """Return the estimate as a row of a table of scores, under the name `metric` and after the columns `keys`."""
        low, high = self.interval
        score = {"metric": metric, "value": self.value, "low": low, "high": high, "n": self.n}
        return {**keys, "seed_sd": self.seed_sd, **score}

    @cached_property
    def _spread(self) -> Spread | None:
        """The spread over clusters and seeds together, or None if there is too little to estimate it from."""
        draws = self.draws[~np.isnan(self.draws)]
        if len(draws) < 2:
            return None
        variance = float(draws.var(dtype=float))
        if self.clusters is None:
            return Spread(variance) + self.over_seeds
        if self.clusters < FEWEST_CLUSTERS:
            return None

        freedom = max(self.clusters * self.evenness - 1, 1)
        variance *= (freedom + 1) / freedom  # The bootstrap understates a variance by this factor.
        over_clusters = self.jackknife or Spread(variance + self._missed_variance(self.clusters), freedom)
        if self.kind == "lead over a control":
            return self._prediction_spread(over_clusters)
        return over_clusters + self._seed_spread_beyond_resamples()

    def _seed_spread_beyond_resamples(self) -> Spread:
        """Return the spread over seeds, less what is due to luck on single sentences, which the resamples count too."""
        seeds = len(self.by_seed)
        if self.seed_draws is None or seeds < 2:
            return self.over_seeds
        # How much each seed's distance from the seeds' mean varies over resamples, as a variance of that mean.
        luck = np.nanvar(self.seed_draws - self.draws[:, None], axis=0).sum() / (seeds * (seeds - 1))
        return self.over_seeds.minus_variance(float(luck))

    def _prediction_spread(self, over_clusters: Spread) -> Spread | None:
        """Return the spread of a prediction interval: how far one more seed's control could lie from these seeds'."""
        seeds = len(self.by_seed)
        if seeds < 2:
            return None
        # With k seeds, the mean has the variance s² / k, and a new seed's distance from it has k + 1 times that.
        of_one_more_seed = self.over_seeds.times(math.sqrt(seeds + 1))
        # Adding the clusters' spread also adds degrees of freedom, which could narrow the interval of a few seeds that
        # agree by chance. So take whichever interval is wider.
        return max(of_one_more_seed, of_one_more_seed + over_clusters, key=lambda spread: spread.margin)

    def _independent_items(self, clusters: int) -> float:
        """Guess how many independent trials the items are worth: the geometric mean of the clusters and the items.

        It serves where the resamples cannot tell, as when every item is right.
        """
        return math.sqrt(clusters * max(self.n, clusters))

    def _missed_variance(self, clusters: int) -> float:
        """Return the variance to add to a share for what the sample missed.

        For a difference of shares, it is at least that of one more item on which the two predictors disagree.
        """
        if self.kind not in ("share", "difference of shares"):
            return 0
        disagreement = 1 / max(self.n, clusters) ** 2 if self.kind == "difference of shares" else 0
        return max(_MISSED_CLUSTERS / self._independent_items(clusters) ** 2, disagreement, self.unmet_in_classes)

    def _variance_of_one_trial(self, clusters: int) -> float:
        """Return the binomial variance p(1 − p) of one trial of this share, raised so that it is never zero.

        Divided by the share's own variance, it gives the effective number of trials. At a share of 0 or 1, that
        variance is `_missed_variance` alone, and the floor here makes the trials as many as the items are worth.
        Rare classes make them fewer: a score that one item moves by d is like a share of 1 / d trials.
        """
        items = self._independent_items(clusters)
        missed_variance = self._missed_variance(clusters)
        trials_at_0_or_1 = min(items, 1 / math.sqrt(missed_variance))
        binomial_variance = self.value * (1 - self.value) + _MISSED_CLUSTERS / items
        return max(binomial_variance, missed_variance * trials_at_0_or_1)


def exact(value: float, n: int) -> Estimate:
    """Wrap a plain number, measured on `n` items, as an estimate that has no resamples and so no interval."""
    return Estimate(np.array([value], float), np.full(RESAMPLES, np.nan), n)


def average(estimates: Sequence[Estimate]) -> Estimate:
    """Return the mean of scores of one kind on the same sentences."""
    weights = [1 / len(estimates)] * len(estimates)
    return replace(_weighted_sum(estimates, weights), kind=estimates[0].kind)


def over_seeds(estimates: Sequence[Estimate]) -> Estimate:
    """Combine one estimate for each seed, all on the same sentences, into one estimate with several seeds."""
    by_seed = np.array([estimate.value for estimate in estimates])
    seed_draws = np.transpose([estimate.draws for estimate in estimates])
    items = round(np.mean([estimate.n for estimate in estimates]))
    return replace(average(estimates), by_seed=by_seed, seed_draws=seed_draws, n=items)


def _weighted_sum(estimates: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    """Return a weighted sum of scores on the same sentences. Their seeds are paired if they have equally many."""

    def total(parts: Iterable[Any]) -> Any:
        return sum(weight * part for weight, part in zip(weights, parts, strict=True))

    cluster_counts = [estimate.clusters for estimate in estimates if estimate.clusters is not None]
    summed = Estimate(
        by_seed=np.array([total(estimate.value for estimate in estimates)]),
        draws=total(estimate.draws for estimate in estimates),
        n=estimates[0].n,
        clusters=max(cluster_counts, default=None),
        unmet_in_classes=max(estimate.unmet_in_classes for estimate in estimates),
        evenness=min(estimate.evenness for estimate in estimates),
    )

    # A score with one seed, such as that of a baseline that needs none, is paired with every seed of the others.
    seed_counts = {len(estimate.by_seed) for estimate in estimates} - {1}
    if len(seed_counts) > 1 or any(estimate.unpaired for estimate in estimates):
        spreads = (estimate.over_seeds.times(weight) for estimate, weight in zip(estimates, weights, strict=True))
        return replace(summed, unpaired=sum(spreads, Spread()))

    summed = replace(summed, by_seed=total(estimate.by_seed for estimate in estimates))
    if any(estimate.seed_draws is None for estimate in estimates):
        return summed
    return replace(summed, seed_draws=total(estimate.seed_draws for estimate in estimates))
