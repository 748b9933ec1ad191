"""Linear CKA (Kornblith et al. 2019) with the unbiased estimator (Song et al. 2012), a run of rows at a time.

The estimator sums, over all pairs of different rows, the product of their U-centred kernels on the two sides. For
centred rows x, such a kernel is x_i·x_j + a_i + a_j, where a_i follows from the length of x_i. With 1 and a_i as
further columns that is a plain inner product, so the sum needs a matrix of dimensions by dimensions, and none of rows
by rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from probestore.analysis.methods.arrays import Codes, Features
from probestore.metrics import FEWEST_CLUSTERS
from probestore.uncertainty import Spread, correlation_interval

FEWEST_ROWS = 4
Numbers = NDArray[np.float64]
# Results come in this order: for the features as they are, and for standardised ones.
_VARIANTS = range(2)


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


class Kernel:
    """One layer. `read` gives a run of its rows by number, and `sentences` has each run's sentences, counted from 0."""

    def __init__(self, read: Callable[[int], Features], sentences: Sequence[Codes]) -> None:
        self._read, self.sentences = read, sentences
        self._rows = sum(map(len, sentences))
        self._mean, variance = self._moments()
        varies = variance > 0
        self._scale = np.where(varies, np.sqrt(variance), 1)
        # What each standardised dimension counts for in each variant. CKA ignores their sum, so that is made 1.
        self._weights = np.array([own / (own.sum() or 1) for own in (variance, varies)])

    def _moments(self) -> tuple[Numbers, Numbers]:
        """Taken from the first row, so that a large mean costs no digits."""
        origin = self._read(0)[0].astype(float)
        sums, squares = np.zeros((2, len(origin)))
        for run in range(len(self.sentences)):
            rows = self._read(run) - origin
            sums += rows.sum(0)
            squares += np.einsum("ij,ij->j", rows, rows)
        shift = sums / self._rows
        return origin + shift, squares / self._rows - shift**2

    def run(self, number: int) -> tuple[Numbers, Numbers]:
        """Its standardised rows, then 1 and each variant's a_i; and each row's kernel with itself in each variant."""
        features, n = self._read(number), self._rows
        columns = np.empty((len(features), len(self._mean) + 3))
        standard = np.subtract(features, self._mean, out=columns[:, :-3])
        standard /= self._scale
        lengths = np.square(standard) @ self._weights.T
        offsets = (lengths - self._weights.sum(1) * n / (2 * (n - 1))) / (n - 2)
        columns[:, -3], columns[:, -2:] = 1, offsets
        return columns, lengths + 2 * offsets

    def weighed(self, matrix: Numbers, variant: int) -> Numbers:
        """W @ matrix, where a variant's kernel is columns @ W @ columns.T."""
        product, offset = np.zeros_like(matrix), variant - 2
        product[:-3] = self._weights[variant, :, None] * matrix[:-3]
        product[-3], product[offset] = matrix[offset], matrix[-3]
        return product

    @cached_property
    def with_itself(self) -> list[_Overlap]:
        return _overlaps(self, self)


def _overlaps(one: Kernel, other: Kernel) -> list[_Overlap]:
    """For each variant. One pass gives the total, and a second each sentence's part."""

    def both(run: int) -> tuple[Numbers, Numbers, Numbers]:
        ours, our_own = one.run(run)
        theirs, their_own = (ours, our_own) if other is one else other.run(run)
        return ours, theirs, our_own * their_own

    # In float64: one row can be thousands of times as long as the rest, and its own term is taken off afterwards.
    cross, of_single_rows = np.zeros(()), np.zeros(len(_VARIANTS))
    for run in range(len(one.sentences)):
        ours, theirs, own = both(run)
        cross, of_single_rows = cross + ours.T @ theirs, of_single_rows + own.sum(0)
    weighed = [one.weighed(other.weighed(cross.T, variant).T, variant) for variant in _VARIANTS]
    totals = [np.vdot(cross, matrix) for matrix in weighed] - of_single_rows

    parts = np.zeros((len(_VARIANTS), max(own.max() for own in one.sentences) + 1))
    for run in reversed(range(len(one.sentences))):  # The last is still at hand.
        ours, theirs, own = (ours, theirs, own) if run == len(one.sentences) - 1 else both(run)
        narrow = ours.astype(np.float32)  # Enough for an interval, and twice as fast.
        for variant in _VARIANTS:
            by_row = np.einsum("ij,ij->i", narrow @ weighed[variant].astype(np.float32), theirs) - own[:, variant]
            parts[variant] += np.bincount(one.sentences[run], by_row, parts.shape[1])
    return [_Overlap(*pair) for pair in zip(totals, parts, strict=True)]


def cka(one: Kernel, other: Kernel) -> list[Cka]:
    """On the features as they are, and on standardised ones."""
    shared = one.with_itself if other is one else _overlaps(one, other)
    return [_from_overlaps(*three) for three in zip(shared, one.with_itself, other.with_itself, strict=True)]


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
