"""Whether a few rows, or one direction, hold most of a layer's variance."""

from dataclasses import dataclass

import numpy as np

from probestore.analysis.methods.array_checks import Features

_FEWEST = 16  # Rows and dimensions. Among fewer, one direction can hold half the variance by chance.
_HUGE = 10  # A huge row is this many times as far from the centre as the median row.
_POWER_STEPS = 20


@dataclass(frozen=True)
class Concentration:
    """Shares of the variance: that which huge rows hold, and that along the first principal direction."""

    in_huge_rows: float = 0.0
    in_one_direction: float = 0.0

    @classmethod
    def of(cls, vectors: Features) -> "Concentration":
        if min(vectors.shape) < _FEWEST:
            return cls()
        squared_distances = np.square(vectors - np.median(vectors, axis=0), dtype=np.float64).sum(axis=1)
        typical = np.median(squared_distances)
        if not typical:  # Most rows are one vector, so there is no spread to compare with.
            return cls()
        is_huge = squared_distances > _HUGE**2 * typical
        in_huge_rows = squared_distances[is_huge].sum() / squared_distances.sum()
        return cls(float(in_huge_rows), _share_of_first_direction(vectors))


def _share_of_first_direction(vectors: Features) -> float:
    """Find it by power iteration, which converges fast just where the share is large."""
    centred = vectors - vectors.mean(axis=0, dtype=np.float64)
    direction = np.random.default_rng(0).normal(size=centred.shape[1])
    for _ in range(_POWER_STEPS):
        direction = centred.T @ (centred @ direction)
        direction /= np.linalg.norm(direction)
    return float(np.square(centred @ direction).sum() / np.square(centred).sum())
