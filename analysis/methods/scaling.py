"""Centring and scaling a probe's features."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from probestore.analysis.methods.array_checks import Features

SCALINGS = ("standard", "global", "centre", "none")
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Scaler:
    mean: Features
    scale: Features | np.float32
    constant: bool  # Whether all training vectors were the same.

    @classmethod
    def fit(cls, features: Features, scaling: str) -> "Scaler":
        """Works through the rows in runs, where scikit-learn's scaler would copy them all as float64."""
        mean = features.mean(0, dtype=np.float64).astype(np.float32)
        runs = (features[at : at + _ROWS_AT_ONCE] - mean for at in range(0, len(features), _ROWS_AT_ONCE))
        spread = np.sqrt(sum(np.einsum("ij,ij->j", run, run).astype(float) for run in runs) / len(features))
        return cls.of(mean, spread, scaling)

    @classmethod
    def of(cls, mean: Features, spread: NDArray[np.float64], scaling: str) -> "Scaler":
        """From each dimension's mean and standard deviation."""
        # Below this, a dimension varies only by float16's rounding.
        varies = spread > 1e-3 * np.abs(mean) + 1e-12
        constant = not varies.any()
        if scaling == "none":
            return cls(np.zeros_like(mean), np.float32(1), constant)
        if scaling == "centre" or constant:
            return cls(mean, np.float32(1), constant)
        if scaling == "standard":
            return cls(mean, np.where(varies, spread, 1).astype(np.float32), constant)
        return cls(mean, np.float32(np.median(spread[varies])), constant)

    def apply(self, features: Features) -> Features:
        """Scale in place."""
        features -= self.mean
        features /= self.scale
        return features
