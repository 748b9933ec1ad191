"""The ridge probe: least squares with a penalty, in closed form, from one pass over the vectors.

Its weights are those of scikit-learn's `RidgeClassifier` or `Ridge` on the scaled features. They would need all the
vectors in memory, and would start afresh for each set of labels and each penalty.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.analysis.methods.array_checks import Features
from probestore.analysis.methods.scaling import Scaler

PENALTIES = (1, 10, 100, 1_000, 10_000, 100_000)
# Products are in float32, at twice the speed. Each sums only so many rows before it joins a total in float64.
_ROWS_AT_ONCE = 2048

Exact = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Ridge:
    """A fit under the penalty `alpha`. `coef_` has a row for each class, or is one vector for numbers."""

    coef_: Features
    intercept_: Features
    alpha: float

    def decision_function(self, features: Features) -> Features:
        return features @ self.coef_.T + self.intercept_

    def predict(self, features: Features) -> NDArray[Any]:
        """Numbers, or the codes of classes."""
        outputs = self.decision_function(features)
        return outputs if outputs.ndim == 1 else outputs.argmax(1)


@dataclass(frozen=True, eq=False)
class Factorisation:
    """All that fits on the same vectors share: their scaling, and the eigenvectors of their centred Gram matrix."""

    scaler: Scaler
    scaled_mean: Exact
    eigenvalues: Exact
    eigenvectors: Exact


def fit_ridges(
    runs: Iterable[Features],
    labellings: Sequence[NDArray[Any]],
    penalties: Sequence[float],
    scaling: str = "none",
    known: Factorisation | None = None,
) -> tuple[Factorisation, list[list[Ridge]]]:
    """For each labelling, a fit under each penalty, from the strongest down. The fits take scaled features.

    `runs` are the training vectors, some rows at a time. A labelling has a float or a class's code for each row.
    `known` is what an earlier call gave for the same vectors and scaling, and spares most of the work.
    """
    sums = _Sums(labellings, with_gram=known is None)
    for run in runs:
        for start in range(0, len(run), _ROWS_AT_ONCE):
            sums.add(run[start : start + _ROWS_AT_ONCE])
    shared, strongest_first = known or sums.factorised(scaling), sorted(penalties, reverse=True)
    return shared, [list(_solved(shared, *sums.of_targets(at), strongest_first)) for at in range(len(labellings))]


def _solved(shared: Factorisation, products: Exact, means: Exact, penalties: Sequence[float]) -> Iterator[Ridge]:
    rotated = products / shared.scaler.scale @ shared.eigenvectors
    for penalty in penalties:
        weights = rotated / (shared.eigenvalues + penalty) @ shared.eigenvectors.T
        intercept = means - weights @ shared.scaled_mean
        yield Ridge(weights.astype(np.float32), intercept.astype(np.float32), penalty)


class _Sums:
    """Running totals over the rows. They are taken from the first rows' mean, or a large mean would drown the rest."""

    def __init__(self, labellings: Sequence[NDArray[Any]], with_gram: bool) -> None:
        self._labellings, self._with_gram = labellings, with_gram
        self._classes = [0 if labels.dtype.kind == "f" else int(labels.max()) + 1 for labels in labellings]
        self._rows = 0

    def _begin(self, run: Features) -> None:
        dim = run.shape[1]
        self._origin = run.mean(0, dtype=np.float64).astype(np.float32)
        self._total = np.zeros(dim)
        self._gram = np.zeros((dim, dim) if self._with_gram else 0)
        self._by_labelling = [np.zeros((classes, dim) if classes else dim) for classes in self._classes]

    def add(self, run: Features) -> None:
        from scipy.sparse import csr_array

        if not self._rows:
            self._begin(run)
        shifted, places = run - self._origin, np.arange(len(run))
        self._total += shifted.sum(0, dtype=np.float64)
        if self._with_gram:
            self._gram += shifted.T @ shifted
        for labels, classes, total in zip(self._labellings, self._classes, self._by_labelling, strict=True):
            own = labels[self._rows : self._rows + len(run)]
            if classes:
                total += csr_array((np.ones(len(run), np.float32), (own, places)), (classes, len(run))) @ shifted
            else:
                total += own.astype(np.float32) @ shifted
        self._rows += len(run)

    def factorised(self, scaling: str) -> Factorisation:
        shift = self._total / self._rows
        mean, gram = self._origin + shift, self._gram
        gram -= np.outer(self._total, shift)
        scaler = Scaler.of(mean.astype(np.float32), np.sqrt(gram.diagonal().clip(min=0) / self._rows), scaling)
        gram /= np.outer(scaler.scale, scaler.scale)
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        return Factorisation(scaler, (mean - scaler.mean) / scaler.scale, eigenvalues.clip(min=0), eigenvectors)

    def of_targets(self, at: int) -> tuple[Exact, Exact]:
        """One labelling's targets: their products with the centred vectors, and their means."""
        labels, totals = self._labellings[at], self._by_labelling[at]
        if not self._classes[at]:
            mean = np.asarray(labels.mean(dtype=np.float64))
            return totals - mean * self._total, mean
        # A class's target is 1 for its own rows, and -1 for the others.
        shares = np.bincount(labels) / self._rows
        return 2 * (totals - np.outer(shares, self._total)), 2 * shares - 1
