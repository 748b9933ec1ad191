"""Encode labels for an estimator, and decode its outputs back into labels.

Classes become integer codes, and numbers become floats. Sets of labels become a matrix of 0 and 1, with a column for
each label. Later code tells the three apart by the array's type and shape.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.common.label_sets import format_label_set
from probestore.core.tasks.label_set_scores import list_names, to_indicators


def are_numbers(encoded_labels: NDArray[Any]) -> bool:
    """Return whether encoded labels are the numbers of a regression, rather than the codes of classes."""
    return encoded_labels.dtype.kind == "f"


def are_indicators(encoded_labels: NDArray[Any]) -> bool:
    """Return whether encoded labels are a matrix that says which of several labels each item has."""
    return encoded_labels.ndim == 2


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
class LabelSets:
    """The encoding of several labels for each item. A label's column is its position in `names`, which is sorted."""

    names: NDArray[Any]

    @classmethod
    def encode(cls, labels: NDArray[Any]) -> tuple["LabelSets", NDArray[Any]]:
        """Return the encoding, and a row of 0 and 1 for each label set."""
        names = list_names(labels)
        return cls(np.array(names, object)), to_indicators(labels, names).astype(np.int8)

    def decode(self, indicators: NDArray[Any]) -> NDArray[Any]:
        distinct_rows, codes = np.unique(np.asarray(indicators, bool), axis=0, return_inverse=True)
        return np.array([format_label_set(self.names[row]) for row in distinct_rows], object)[codes.ravel()]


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


Targets = Classes | LabelSets | Numbers
