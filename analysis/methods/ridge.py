"""The ridge probe: penalised least squares, solved in closed form from one pass over the vectors.

The weights equal those of scikit-learn's `RidgeClassifier` or `Ridge` on the scaled features. Those classes would need
all the vectors in memory, and would start afresh for each penalty and each *labelling*. A labelling is one label for
every row, such as the true tags or a control task's.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.analysis.methods.array_checks import Features
from probestore.analysis.methods.scaling import Scaler
from probestore.analysis.methods.targets import are_indicators, are_numbers

PENALTIES = (1, 10, 100, 1_000, 10_000, 100_000)  # The values of alpha that are tried by default.
# Products are taken in float32, at twice the speed. Each sums only this many rows before it joins a total in float64.
_ROWS_AT_ONCE = 2048

Float64s = NDArray[np.float64]


def read_penalties(parameters: Mapping[str, Any]) -> list[float]:
    """Return the penalties to try, from a probe's `parameters`, whose `alpha` may be one number or several."""
    alpha = parameters.get("alpha", PENALTIES)
    return list(alpha) if np.iterable(alpha) else [alpha]


@dataclass(frozen=True, eq=False)
class Ridge:
    """A fit under the penalty `alpha`. `coef_` has a row for each class, or is one vector for a regression."""

    coef_: Features
    intercept_: Features
    alpha: float
    has_label_sets: bool = False  # Whether a row can have several classes, or none.

    def decision_function(self, features: Features) -> Features:
        """Return each class's score, or the predicted number, for scaled features."""
        return features @ self.coef_.T + self.intercept_

    def predict(self, features: Features) -> NDArray[Any]:
        """Return the code of each row's class, or its predicted number. For label sets, return a 0 or 1 a class."""
        outputs = self.decision_function(features)
        if self.has_label_sets:
            return (outputs > 0).astype(np.int8)
        return outputs if outputs.ndim == 1 else outputs.argmax(1)


@dataclass(frozen=True, eq=False)
class Factorisation:
    """The costly part of a fit, which all labellings and penalties on the same vectors share."""

    scaler: Scaler
    scaled_mean: Float64s  # The mean training vector, after scaling.
    eigenvalues: Float64s  # Of the Gram matrix XᵀX of the centred and scaled vectors.
    eigenvectors: Float64s


def fit_ridges(
    chunks: Iterable[Features],
    labellings: Sequence[NDArray[Any]],
    penalties: Sequence[float],
    scaling: str = "none",
    factorisation: Factorisation | None = None,
) -> tuple[Factorisation, list[list[Ridge]]]:
    """Fit a ridge model for every labelling and every penalty.

    Parameters
    ----------
    chunks
        The unscaled training vectors, some rows at a time.
    labellings
        Each has a float, a class's code, or a 0 or 1 for each class, for every row.
    factorisation
        What an earlier call returned for the same vectors and scaling. It spares most of the work.

    Returns
    -------
    tuple
        The factorisation and, for each labelling, its fits from the strongest penalty to the weakest. The fits take
        features that were scaled by the factorisation's `scaler`.
    """
    sums = _RunningSums(labellings, with_gram=factorisation is None)
    for chunk in chunks:
        for start in range(0, len(chunk), _ROWS_AT_ONCE):
            sums.add(chunk[start : start + _ROWS_AT_ONCE])
    if factorisation is None:
        factorisation = sums.factorise(scaling)

    strongest_first = sorted(penalties, reverse=True)
    fits_by_labelling = []
    for index, labels in enumerate(labellings):
        products, target_means = sums.summarise_targets(index)
        fits = _solve(factorisation, products, target_means, strongest_first)
        fits_by_labelling.append([replace(fit, has_label_sets=are_indicators(labels)) for fit in fits])
    return factorisation, fits_by_labelling


def _solve(
    factorisation: Factorisation, products: Float64s, target_means: Float64s, penalties: Sequence[float]
) -> list[Ridge]:
    """Return one labelling's fit under each penalty, from what `_RunningSums.summarise_targets` gave.

    The weights are (XᵀX + penalty × I)⁻¹ Xᵀy. Along the eigenvectors of XᵀX, that inverse is a plain division.
    """
    rotated = (products / factorisation.scaler.scale) @ factorisation.eigenvectors
    fits = []
    for penalty in penalties:
        weights = (rotated / (factorisation.eigenvalues + penalty)) @ factorisation.eigenvectors.T
        intercept = target_means - weights @ factorisation.scaled_mean
        fits.append(Ridge(weights.astype(np.float32), intercept.astype(np.float32), penalty))
    return fits


class _RunningSums:
    """Totals over the training rows: of the vectors, their Gram matrix, and their products with each labelling.

    The mean of the first chunk (the *origin*) is subtracted from every vector. Otherwise, if the vectors share a large
    offset, float32 rounding would drown their variation.
    """

    def __init__(self, labellings: Sequence[NDArray[Any]], with_gram: bool) -> None:
        self._labellings = labellings
        self._with_gram = with_gram
        self._n_rows = 0

    def _allocate(self, first_chunk: Features) -> None:
        """Choose the origin and make the totals, once the vectors' width is known."""
        dim = first_chunk.shape[1]
        self._origin = first_chunk.mean(0, dtype=np.float64).astype(np.float32)
        self._vector_sum = np.zeros(dim)
        self._gram = np.zeros((dim, dim) if self._with_gram else 0)
        # For classes, the sum of each class's vectors. For numbers, the sum of each vector times its number.
        self._label_sums: list[Float64s] = []
        for labels in self._labellings:
            shape = (dim,) if are_numbers(labels) else (len(_count_classes(labels)), dim)
            self._label_sums.append(np.zeros(shape))

    def add(self, chunk: Features) -> None:
        """Add the next rows to the totals."""
        from scipy.sparse import csr_array

        if not self._n_rows:
            self._allocate(chunk)
        size = len(chunk)
        shifted = chunk - self._origin
        self._vector_sum += shifted.sum(0, dtype=np.float64)
        if self._with_gram:
            self._gram += shifted.T @ shifted
        for labels, label_sum in zip(self._labellings, self._label_sums, strict=True):
            chunk_labels = labels[self._n_rows : self._n_rows + size]
            if are_numbers(labels) or are_indicators(labels):
                label_sum += chunk_labels.astype(np.float32).T @ shifted
            else:
                ones = np.ones(size, np.float32)
                one_hot = csr_array((ones, (chunk_labels, np.arange(size))), shape=(len(label_sum), size))
                label_sum += one_hot @ shifted
        self._n_rows += size

    def factorise(self, scaling: str) -> Factorisation:
        """Fit the scaler, and factorise the Gram matrix. That is centred and scaled in place, so call this once."""
        shift = self._vector_sum / self._n_rows
        mean = self._origin + shift
        gram = self._gram
        gram -= np.outer(self._vector_sum, shift)
        deviation = np.sqrt(gram.diagonal().clip(min=0) / self._n_rows)
        scaler = Scaler.from_moments(mean.astype(np.float32), deviation, scaling)
        gram /= np.outer(scaler.scale, scaler.scale)
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        return Factorisation(scaler, (mean - scaler.mean) / scaler.scale, eigenvalues.clip(min=0), eigenvectors)

    def summarise_targets(self, index: int) -> tuple[Float64s, Float64s]:
        """Return the products of one labelling's targets with the centred vectors, and the means of those targets."""
        labels = self._labellings[index]
        label_sum = self._label_sums[index]
        if are_numbers(labels):
            mean = np.asarray(labels.mean(dtype=np.float64))
            return label_sum - mean * self._vector_sum, mean
        # A class's target is 1 for its own rows, and -1 for the others.
        class_shares = _count_classes(labels) / self._n_rows  # The proportion of the rows in each class.
        return 2 * (label_sum - np.outer(class_shares, self._vector_sum)), 2 * class_shares - 1


def _count_classes(labels: NDArray[Any]) -> NDArray[Any]:
    """Return the number of rows that each class has."""
    return labels.sum(axis=0, dtype=np.int64) if are_indicators(labels) else np.bincount(labels)
