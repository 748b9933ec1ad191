"""Linear CKA (Kornblith et al. 2019) with the unbiased estimator (Song et al. 2012), a run of rows at a time.

The estimator sums, over all pairs of different rows, the product of their U-centred kernels on the two sides. For
centred rows x, such a kernel is x_i·x_j + a_i + a_j, where a_i follows from the length of x_i. With 1 and a_i as
further columns that is a plain inner product, so the sum needs a matrix of dimensions by dimensions, and none of rows
by rows.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.analysis.methods.array_checks import Codes, Features
from probestore.core.tasks.metrics import FEWEST_CLUSTERS
from probestore.core.tasks.uncertainty import Spread, correlation_interval

FEWEST_ROWS = 4
RUNS_KEPT = 4
_ROWS_IN_CACHE = 256
Numbers = NDArray[np.float64]
# Results come in this order: for the features as they are, and for standardised ones.
_VARIANTS = range(2)
# A run's columns: the features, then 1, and then each variant's a_i.
_FEATURES, _ONE, _OFFSETS = slice(-3), -3, [-2, -1]


@dataclass(frozen=True)
class Cka:
    """NaN where all of a side's vectors are the same; and so is the interval, with too few sentences."""

    value: float
    low: float = np.nan
    high: float = np.nan


@dataclass(frozen=True)
class _Overlap:
    """The sum over all pairs of rows, and the part of it that each sentence's rows have."""

    total: float
    by_sentence: Numbers


@dataclass(frozen=True)
class _Run:
    columns: Numbers
    with_itself: Numbers  # Each row's kernel with itself, in each variant.


@dataclass(frozen=True)
class _Kernel:
    """One layer's. In a variant it is columns @ W @ columns.T."""

    rows: int
    mean: Numbers
    weights: Numbers  # What each dimension counts for, in each variant. A row's mean squared length is then 1.

    @classmethod
    def of(cls, runs: Iterator[Features]) -> "_Kernel":
        first = next(runs)
        origin = first[0].astype(float)  # So that a large mean costs no digits.
        count, (sums, squares) = 0, np.zeros((2, len(origin)))
        for rows in (run - origin for run in chain([first], runs)):
            count, sums, squares = count + len(rows), sums + rows.sum(0), squares + np.einsum("ij,ij->j", rows, rows)
        variance = squares / count - (sums / count) ** 2
        weights = np.ones(len(origin)), np.divide(1, variance, out=np.zeros(len(origin)), where=variance > 0)
        return cls(count, origin + sums / count, np.array([own / (own @ variance or np.inf) for own in weights]))

    def prepared(self, features: Features) -> _Run:
        columns, n = np.empty((len(features), len(self.mean) + 3)), self.rows
        centred = np.subtract(features, self.mean, out=columns[:, _FEATURES])
        pieces = np.array_split(centred, len(centred) // _ROWS_IN_CACHE + 1)
        lengths = np.concatenate([np.square(piece) @ self.weights.T for piece in pieces])
        offsets = (lengths - self.weights.any(1) * n / (2 * (n - 1))) / (n - 2)
        columns[:, _ONE], columns[:, _OFFSETS] = 1, offsets
        return _Run(columns, lengths + 2 * offsets)

    def weighed(self, matrix: Numbers, variant: int) -> Numbers:
        """W @ matrix."""
        product, offset = np.zeros_like(matrix), _OFFSETS[variant]
        product[_FEATURES] = self.weights[variant, :, None] * matrix[_FEATURES]
        product[_ONE], product[offset] = matrix[offset], matrix[_ONE]
        return product


class Layers:
    """Any number of layers for the same rows.

    `read` takes a layer's key and a run's number. `sentences` has the sentence of each run's rows, counted from 0.
    """

    def __init__(self, read: Callable[[Any, int], Features], sentences: Sequence[Codes]) -> None:
        self._sentences, runs = sentences, range(len(sentences))
        self._kernel = kernel = cache(lambda key: _Kernel.of(read(key, run) for run in runs))
        self._run = lru_cache(RUNS_KEPT)(lambda key, run: kernel(key).prepared(read(key, run)))
        self._with_itself: dict[Any, list[_Overlap]] = {}
        self._found: dict[frozenset[Any], list[Cka]] = {}

    def cka(self, one: Hashable, other: Hashable) -> list[Cka]:
        """On the features as they are, and on standardised ones."""
        if (pair := frozenset([one, other])) not in self._found:
            for key in (one, other):
                self._with_itself[key] = self._with_itself.get(key) or self._overlaps(key, key)
            ours, theirs = self._with_itself[one], self._with_itself[other]
            shared = ours if one == other else self._overlaps(one, other)
            self._found[pair] = [_from_overlaps(*three) for three in zip(shared, ours, theirs, strict=True)]
        return self._found[pair]

    def _overlaps(self, one: Hashable, other: Hashable) -> list[_Overlap]:
        """For each variant. One pass gives the total, and a second each sentence's part."""
        # In float64: one row can be thousands of times as long as the rest, and its own term is taken off afterwards.
        cross, of_single_rows = np.zeros(()), np.zeros(len(_VARIANTS))
        for run in range(len(self._sentences)):
            ours, theirs = self._run(one, run), self._run(other, run)
            cross = cross + ours.columns.T @ theirs.columns
            of_single_rows += (ours.with_itself * theirs.with_itself).sum(0)
        weighed = [self._kernel(one).weighed(self._kernel(other).weighed(cross.T, own).T, own) for own in _VARIANTS]
        totals = [np.vdot(cross, matrix) for matrix in weighed] - of_single_rows

        parts = np.zeros((len(_VARIANTS), max(own.max() for own in self._sentences) + 1))
        for run, sentences in reversed(list(enumerate(self._sentences))):  # The last are still at hand.
            ours, theirs = self._run(one, run), self._run(other, run)
            narrow = ours.columns.astype(np.float32)  # Enough for an interval, and twice as fast.
            for variant, matrix in enumerate(weighed):
                by_row = np.einsum("ij,ij->i", narrow @ matrix.astype(np.float32), theirs.columns)
                by_row -= ours.with_itself[:, variant] * theirs.with_itself[:, variant]
                parts[variant] += np.bincount(sentences, by_row, parts.shape[1])
        return [_Overlap(*pair) for pair in zip(totals, parts, strict=True)]


def _from_overlaps(shared: _Overlap, ours: _Overlap, theirs: _Overlap) -> Cka:
    if min(ours.total, theirs.total) <= 0:
        return Cka(np.nan)
    scale, sentences = np.sqrt(ours.total * theirs.total), len(shared.by_sentence)
    value = float(np.clip(shared.total / scale, -1, 1))
    if sentences < FEWEST_CLUSTERS:
        return Cka(value)
    # How far the value moves with each sentence's weight. A pair of rows counts for both of its sentences.
    own_shares = ours.by_sentence / ours.total + theirs.by_sentence / theirs.total
    influence = 2 * shared.by_sentence / scale - value * own_shares
    return Cka(value, *correlation_interval(value, Spread(sentences * influence.var(ddof=1), sentences - 1)))
