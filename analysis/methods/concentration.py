"""Measure whether a few huge vectors, or one direction, hold most of a layer's variance.

Either can dominate a score that rests on distances, so the analyses warn of it.
"""

from dataclasses import dataclass

import numpy as np

from probestore.analysis.methods.array_checks import Features

_MIN_SIZE = 16  # Of both rows and dimensions. With fewer, one direction can hold half the variance by chance.
_HUGE_FACTOR = 10  # A huge row is this many times as far from the centre as the median row.
_POWER_ITERATIONS = 20


@dataclass(frozen=True)
class Concentration:
    """Two proportions of a layer's variance, each from 0 to 1."""

    in_huge_rows: float = 0.0
    in_one_direction: float = 0.0  # Along the first principal direction.

    @classmethod
    def measure(cls, vectors: Features) -> "Concentration":
        """Measure both proportions. They are 0 with too few vectors or dimensions, or if most vectors are equal."""
        if min(vectors.shape) < _MIN_SIZE:
            return cls()
        squared_distances = np.square(vectors - np.median(vectors, axis=0), dtype=np.float64).sum(axis=1)
        typical = np.median(squared_distances)
        if not typical:  # Most rows are the same vector, so there is no spread to compare with.
            return cls()
        is_huge = squared_distances > _HUGE_FACTOR**2 * typical
        in_huge_rows = squared_distances[is_huge].sum() / squared_distances.sum()
        return cls(float(in_huge_rows), _measure_first_direction(vectors))


def _measure_first_direction(vectors: Features) -> float:
    """Return the proportion of the variance that lies along the first principal direction.

    Power iteration finds the direction. It converges fast when the proportion is large, the case that matters.
    """
    centred = vectors - vectors.mean(axis=0, dtype=np.float64)
    direction = np.random.default_rng(0).normal(size=centred.shape[1])
    for _ in range(_POWER_ITERATIONS):
        direction = centred.T @ (centred @ direction)
        direction /= np.linalg.norm(direction)
    return float(np.square(centred @ direction).sum() / np.square(centred).sum())
