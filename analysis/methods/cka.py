"""Linear CKA (Kornblith et al. 2019): how similar two layers' vectors for the same rows are, with an interval.

It uses the unbiased estimator of HSIC (Song et al. 2012), and reads the rows a chunk at a time, so that no layer need
fit in memory. Every value comes in two *variants*: for the features as they are, and for standardised features.

The estimator sums, over all pairs of different rows, the product of their U-centred kernels in the two layers. For
centred rows x, such a kernel is x_i·x_j + a_i + a_j, where the offset a_i follows from the length of x_i. With 1 and
a_i as further columns, that is a plain weighted inner product. So the sum needs a matrix of dimensions by dimensions,
and none of rows by rows.

CKA is centred kernel alignment. It is the two layers' HSIC (Hilbert-Schmidt independence criterion), divided by the
geometric mean of each layer's HSIC with itself. *U-centring* is the centring of a kernel matrix that leaves out its
diagonal, and so makes the estimator unbiased.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.analysis.methods.array_checks import Codes, Features
from probestore.core.tasks.estimates import FEWEST_CLUSTERS
from probestore.core.tasks.uncertainty import Spread, correlation_interval

MIN_ROWS = 4  # The unbiased estimator is undefined for fewer.
CACHED_CHUNKS = 4  # How many prepared chunks stay in memory.
_ROWS_IN_CPU_CACHE = 256

Numbers = NDArray[np.float64]

_N_VARIANTS = 2  # The features as they are, and then standardised.
# A prepared chunk's columns are the features, then a column of ones, then each variant's offsets.
_EXTRA_COLUMNS = 1 + _N_VARIANTS
_FEATURE_COLUMNS = slice(-_EXTRA_COLUMNS)
_ONES_COLUMN = -_EXTRA_COLUMNS
_OFFSET_COLUMNS = [-2, -1]


@dataclass(frozen=True)
class Cka:
    """A CKA value with its 95% interval.

    The value is NaN if all of one layer's vectors are the same. The interval is NaN too if there are too few sentences.
    """

    value: float
    low: float = np.nan
    high: float = np.nan


@dataclass(frozen=True)
class _Hsic:
    """Unnormalised HSIC: the sum, over all pairs of different rows, of the product of two layers' kernels."""

    total: float
    by_sentence: Numbers  # The part of the total that each sentence's rows contribute.


@dataclass(frozen=True)
class _Chunk:
    """Some rows of one layer, ready to be multiplied."""

    columns: Numbers  # The centred features, a column of ones, and the offsets.
    diagonal: Numbers  # Each row's kernel with itself, of shape (row, variant).


@dataclass(frozen=True)
class _Kernel:
    """One layer's U-centred kernel. In each variant it equals `columns @ W @ columns.T`, for a fixed matrix W."""

    n_rows: int
    mean: Numbers
    # The weight of each dimension, of shape (variant, dim). Under these weights a row's mean squared length is 1.
    weights: Numbers

    @classmethod
    def fit(cls, chunks: Iterator[Features]) -> "_Kernel":
        """Find the layer's mean and weights, in one pass over its rows."""
        first_chunk = next(chunks)
        # The first row is subtracted from all. With a large mean, rounding would otherwise spoil the variance below.
        origin = first_chunk[0].astype(float)
        dim = len(origin)
        n_rows = 0
        sums = np.zeros(dim)
        squares = np.zeros(dim)
        for chunk in chain([first_chunk], chunks):
            shifted = chunk - origin
            n_rows += len(shifted)
            sums += shifted.sum(0)
            squares += np.einsum("ij,ij->j", shifted, shifted)
        variance = squares / n_rows - (sums / n_rows) ** 2

        equal_weights = np.ones(dim)
        standardising_weights = np.divide(1, variance, out=np.zeros(dim), where=variance > 0)
        normalised = []
        for weights in (equal_weights, standardising_weights):
            mean_squared_length = weights @ variance
            normalised.append(weights / (mean_squared_length or np.inf))  # A constant layer gets weights of zero.
        return cls(n_rows, origin + sums / n_rows, np.array(normalised))

    def prepare(self, features: Features) -> _Chunk:
        """Centre some of the layer's rows, and append the ones and the offsets."""
        n = self.n_rows
        columns = np.empty((len(features), len(self.mean) + _EXTRA_COLUMNS))
        centred = np.subtract(features, self.mean, out=columns[:, _FEATURE_COLUMNS])
        pieces = np.array_split(centred, len(centred) // _ROWS_IN_CPU_CACHE + 1)
        squared_lengths = np.concatenate([np.square(piece) @ self.weights.T for piece in pieces])
        mean_squared_length = self.weights.any(1)  # 1 in each variant, or 0 for a constant layer.
        # U-centring subtracts each row's and column's sum over n − 2, and adds the total over (n − 1)(n − 2), all
        # without the diagonal. For centred rows, such a row's sum is minus its squared length, which gives this a_i.
        offsets = (squared_lengths - mean_squared_length * n / (2 * (n - 1))) / (n - 2)
        columns[:, _ONES_COLUMN] = 1
        columns[:, _OFFSET_COLUMNS] = offsets
        return _Chunk(columns, diagonal=squared_lengths + 2 * offsets)

    def apply_weights(self, matrix: Numbers, variant: int) -> Numbers:
        """Return `W @ matrix`. W weighs each feature, and swaps the ones with the variant's offsets."""
        offset_column = _OFFSET_COLUMNS[variant]
        product = np.zeros_like(matrix)
        product[_FEATURE_COLUMNS] = self.weights[variant, :, None] * matrix[_FEATURE_COLUMNS]
        product[_ONES_COLUMN] = matrix[offset_column]
        product[offset_column] = matrix[_ONES_COLUMN]
        return product


class LayerComparer:
    """Computes CKA between any two of several layers that have the same rows, and reuses what the pairs share.

    Parameters
    ----------
    read
        Takes a layer's key, which is any hashable, and a chunk's number. Returns that chunk's vectors.
    sentences
        For each chunk, the sentence number of each of its rows, counted from 0. The interval takes sentences to be
        independent, so pass the numbers of documents where there are such.
    """

    def __init__(self, read: Callable[[Any, int], Features], sentences: Sequence[Codes]) -> None:
        # These two functions do not refer to `self`, so their caches are freed as soon as this object is.
        @cache
        def get_kernel(key: Hashable) -> _Kernel:
            return _Kernel.fit(read(key, number) for number in range(len(sentences)))

        @lru_cache(CACHED_CHUNKS)
        def get_chunk(key: Hashable, number: int) -> _Chunk:
            return get_kernel(key).prepare(read(key, number))

        self._get_kernel = get_kernel
        self._get_chunk = get_chunk
        self._sentences = sentences
        self._hsic_with_itself: dict[Hashable, list[_Hsic]] = {}
        self._cka_by_pair: dict[frozenset[Hashable], list[Cka]] = {}

    def cka(self, first: Hashable, second: Hashable) -> list[Cka]:
        """Return the CKA of the layers with these keys: on the features as they are, and on standardised ones."""
        pair = frozenset([first, second])
        if pair in self._cka_by_pair:
            return self._cka_by_pair[pair]
        for key in (first, second):
            if key not in self._hsic_with_itself:
                self._hsic_with_itself[key] = self._compute_hsic(key, key)
        within_first = self._hsic_with_itself[first]
        within_second = self._hsic_with_itself[second]
        between = within_first if first == second else self._compute_hsic(first, second)
        self._cka_by_pair[pair] = list(map(_normalise, between, within_first, within_second))
        return self._cka_by_pair[pair]

    def _compute_hsic(self, first: Hashable, second: Hashable) -> list[_Hsic]:
        """Return two layers' HSIC in each variant. One pass gives the total, and a second each sentence's part."""
        # This is in float64: one row can be thousands of times as long as the rest, and its product with itself is
        # added in and then subtracted. In float32, that would round away what the other rows contribute.
        cross_products = np.zeros(())
        diagonal_sums = np.zeros(_N_VARIANTS)
        for number in range(len(self._sentences)):
            first_chunk = self._get_chunk(first, number)
            second_chunk = self._get_chunk(second, number)
            cross_products = cross_products + first_chunk.columns.T @ second_chunk.columns
            diagonal_sums += (first_chunk.diagonal * second_chunk.diagonal).sum(0)

        weighted_products = []
        totals = []
        for variant in range(_N_VARIANTS):
            half_weighted = self._get_kernel(second).apply_weights(cross_products.T, variant).T
            weighted = self._get_kernel(first).apply_weights(half_weighted, variant)
            weighted_products.append(weighted)
            totals.append(np.vdot(cross_products, weighted) - diagonal_sums[variant])
        by_sentence = self._sum_by_sentence(first, second, weighted_products)
        return list(map(_Hsic, totals, by_sentence))

    def _sum_by_sentence(self, first: Hashable, second: Hashable, weighted_products: Sequence[Numbers]) -> Numbers:
        """Return each sentence's part of the HSIC, of shape (variant, sentence)."""
        n_sentences = max(sentences.max() for sentences in self._sentences) + 1
        sums = np.zeros((_N_VARIANTS, n_sentences))
        for number in reversed(range(len(self._sentences))):  # The last chunks are still in the cache.
            first_chunk = self._get_chunk(first, number)
            second_chunk = self._get_chunk(second, number)
            first_columns = first_chunk.columns.astype(np.float32)  # Enough for an interval, and twice as fast.
            for variant, weighted in enumerate(weighted_products):
                by_row = np.einsum("ij,ij->i", first_columns @ weighted.astype(np.float32), second_chunk.columns)
                by_row -= first_chunk.diagonal[:, variant] * second_chunk.diagonal[:, variant]
                sums[variant] += np.bincount(self._sentences[number], by_row, n_sentences)
        return sums


def _normalise(between: _Hsic, within_first: _Hsic, within_second: _Hsic) -> Cka:
    """Return CKA and its interval, from the HSIC between two layers and that of each with itself."""
    if min(within_first.total, within_second.total) <= 0:
        return Cka(np.nan)
    scale = np.sqrt(within_first.total * within_second.total)
    value = float(np.clip(between.total / scale, -1, 1))
    n_sentences = len(between.by_sentence)
    if n_sentences < FEWEST_CLUSTERS:  # The fewest sentences that get an interval.
        return Cka(value)
    # A sentence's influence is how far the value moves with its weight. A pair of rows counts for both its sentences.
    within_shares = within_first.by_sentence / within_first.total + within_second.by_sentence / within_second.total
    influence = 2 * between.by_sentence / scale - value * within_shares
    spread = Spread(n_sentences * influence.var(ddof=1), n_sentences - 1)  # A variance, and its degrees of freedom.
    low, high = correlation_interval(value, spread)
    return Cka(value, low, high)
