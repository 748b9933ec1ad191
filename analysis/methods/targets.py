"""Encode labels for an estimator, and decode its outputs back into labels.

Classes become integer codes, and numbers become floats. Later code tells the two apart by the array's type.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def are_numbers(encoded_labels: NDArray[Any]) -> bool:
    """Return whether encoded labels are the numbers of a regression, rather than the codes of classes."""
    return encoded_labels.dtype.kind == "f"


@dataclass(frozen=True)
class Classes:
    """The encoding of class labels. A class's code is its position in `names`, which is sorted."""

    names: NDArray[Any]

    @classmethod
    def encode(cls, labels: NDArray[Any]) -> tuple["Classes", NDArray[Any]]:
        """Return the encoding, and each label's code."""
        codes, names = pd.factorize(labels, sort=True)
        return cls(names), codes

    def decode(self, codes: NDArray[Any]) -> NDArray[Any]:
        return self.names[codes]


@dataclass(frozen=True)
class Numbers:
    """The encoding of numeric labels, as `(label - offset) / scale`."""

    offset: float
    scale: float

    @classmethod
    def encode(cls, labels: NDArray[Any], standardise: bool) -> tuple["Numbers", NDArray[Any]]:
        """Return the encoding, and the encoded labels. Standardising lets one learning rate suit labels of any size."""
        numbers = labels.astype(float)
        if not standardise:
            return cls(0, 1), numbers
        offset = float(numbers.mean())
        scale = float(numbers.std()) or 1
        return cls(offset, scale), ((numbers - offset) / scale).astype(np.float32)

    def decode(self, outputs: NDArray[Any]) -> NDArray[Any]:
        return np.ravel(outputs).astype(float) * self.scale + self.offset


Targets = Classes | Numbers
