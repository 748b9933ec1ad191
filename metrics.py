"""Scores and their intervals. Pure functions, shared by every analysis.

Every score is a ratio of two sums over sentences, so one bootstrap serves them all.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000
_WEIGHTS_AT_ONCE = 8_000_000


@dataclass(frozen=True)
class Estimate:
    """A score for each seed, and the mean over seeds in each bootstrap resample.

    Estimates over the same sentences share their resamples, so a difference is paired.
    """

    by_seed: NDArray[np.float64]
    draws: NDArray[np.float64]
    n: int

    @property
    def value(self) -> float:
        return float(self.by_seed.mean())

    @property
    def interval(self) -> tuple[float, float]:
        draws = self.draws[~np.isnan(self.draws)]
        low, high = np.quantile(draws, [0.025, 0.975]) if len(draws) else (np.nan, np.nan)
        return float(low), float(high)

    @property
    def p_value(self) -> float:
        """Two-sided, against a true value of zero."""
        beyond = min((self.draws <= 1e-9).sum(), (self.draws >= -1e-9).sum())
        return min(1.0, 2 * (int(beyond) + 1) / (len(self.draws) + 1))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.by_seed - other.by_seed, self.draws - other.draws, self.n)

    def row(self, metric: str, **keys: Any) -> dict[str, Any]:
        """This estimate as a row of the results table."""
        low, high = self.interval
        spread = float(self.by_seed.std(ddof=1)) if len(self.by_seed) > 1 else np.nan
        return {**keys, "seed_sd": spread, "metric": metric, "value": self.value, "low": low, "high": high, "n": self.n}


def exact(value: float, n: int) -> Estimate:
    """A figure that has no interval."""
    return Estimate(np.array([value], float), np.full(RESAMPLES, np.nan), n)


def average(estimates: Sequence[Estimate]) -> Estimate:
    by_seed, draws = np.mean([e.by_seed for e in estimates], 0), np.mean([e.draws for e in estimates], 0)
    return Estimate(by_seed, draws, sum(e.n for e in estimates))


@lru_cache(maxsize=4)
def _weights(clusters: int, start: int, stop: int) -> NDArray[np.float32]:
    """How often each cluster is drawn in each of a run of resamples."""
    picks = np.random.default_rng(start).integers(clusters, size=(stop - start, clusters))
    picks += np.arange(stop - start)[:, None] * clusters
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(np.float32)


def ratio(numerator: ArrayLike, denominator: ArrayLike, n: int | None = None) -> Estimate:
    """Sum of `numerator` over sum of `denominator`; both broadcast to (seeds, clusters)."""
    top, bottom = np.broadcast_arrays(np.atleast_2d(numerator), np.atleast_2d(denominator))
    seeds, clusters = top.shape
    counts = np.concatenate([top, bottom]).astype(np.float32).T
    step = max(1, _WEIGHTS_AT_ONCE // clusters)
    starts = range(0, RESAMPLES, step)
    sums = np.concatenate([_weights(clusters, at, min(at + step, RESAMPLES)) @ counts for at in starts]).astype(float)
    draws = _divide(sums[:, :seeds], sums[:, seeds:]).mean(1)
    draws[~sums[:, seeds:].any(1)] = np.nan  # A resample with nothing to score.
    return Estimate(_divide(top.sum(1), bottom.sum(1)), draws, round(bottom.sum() / seeds) if n is None else n)


def _divide(top: NDArray[Any], bottom: NDArray[Any]) -> NDArray[np.float64]:
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0)


def tally(clusters: ArrayLike, flags: ArrayLike) -> NDArray[np.float64]:
    """Sum `flags` (seeds, items) within each cluster, in order of first appearance: (seeds, clusters)."""
    codes, names = pd.factorize(np.asarray(clusters))
    return np.array([np.bincount(codes, row, len(names)) for row in np.atleast_2d(flags)])


def share(clusters: ArrayLike, hits: ArrayLike, among: ArrayLike = True) -> Estimate:
    """The share of items that are `hits`, such as accuracy, optionally `among` some of them."""
    counted = np.broadcast_to(among, np.shape(hits))
    return ratio(tally(clusters, np.asarray(hits) & counted), tally(clusters, counted))


def f1(clusters: ArrayLike, gold: ArrayLike, predicted: ArrayLike, correct: ArrayLike) -> Estimate:
    """F1 from flags on items: in the gold set (items), predicted and predicted rightly (seeds, items)."""
    wanted = tally(clusters, gold)
    return ratio(2 * tally(clusters, correct), wanted + tally(clusters, predicted), int(wanted.sum()))


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's step-down correction for testing several hypotheses."""
    raw = np.asarray(p_values, float)
    order = np.argsort(raw)
    corrected = np.empty_like(raw)
    corrected[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1)).clip(max=1)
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
