"""Centre and scale the vectors that a probe is trained on.

The scalings are:

- `standard`: subtract the mean, and divide each dimension that varies by its own standard deviation.
- `global`: subtract the mean, and divide all dimensions by one number: the median standard deviation of those
  dimensions that vary.
- `centre`: only subtract the mean.
- `none`: leave the vectors as they are.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from probestore.analysis.methods.array_checks import Features

SCALINGS = ("standard", "global", "centre", "none")
_ROWS_AT_ONCE = 4096
_FLOAT16_ROUNDING = 1e-3  # Relative to a number's size. Vectors are stored as float16.


@dataclass(frozen=True)
class Scaler:
    """A fitted scaling, which maps vectors to `(vectors - mean) / scale`."""

    mean: Features
    scale: Features | np.float32  # One number for each dimension, or one for all.
    constant: bool  # Whether all training vectors were the same, apart from rounding.

    @classmethod
    def fit(cls, features: Features, scaling: str) -> "Scaler":
        """Fit on the training vectors, a chunk of rows at a time. scikit-learn's scaler would copy all as float64."""
        mean = features.mean(0, dtype=np.float64).astype(np.float32)
        squares = np.zeros(len(mean))
        for start in range(0, len(features), _ROWS_AT_ONCE):
            centred = features[start : start + _ROWS_AT_ONCE] - mean
            squares += np.einsum("ij,ij->j", centred, centred)
        return cls.from_moments(mean, np.sqrt(squares / len(features)), scaling)

    @classmethod
    def from_moments(cls, mean: Features, deviation: NDArray[np.float64], scaling: str) -> "Scaler":
        """Make a scaler from each dimension's mean and standard deviation."""
        # A dimension that varies only by rounding counts as constant.
        varies = deviation > _FLOAT16_ROUNDING * np.abs(mean) + 1e-12
        constant = not varies.any()
        if scaling == "none":
            return cls(np.zeros_like(mean), np.float32(1), constant)
        if scaling == "centre" or constant:
            return cls(mean, np.float32(1), constant)
        if scaling == "standard":
            return cls(mean, np.where(varies, deviation, 1).astype(np.float32), constant)
        return cls(mean, np.float32(np.median(deviation[varies])), constant)

    def apply(self, features: Features) -> Features:
        """Scale the features in place, and return them."""
        features -= self.mean
        features /= self.scale
        return features
