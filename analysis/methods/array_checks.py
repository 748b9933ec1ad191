"""Check and convert the arrays that users pass to the methods, and name the two array types that the methods share.

In each function, `name` is what the error message calls the array.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from probestore.common.errors import ProbestoreError

Features = NDArray[np.float32]  # Vectors, of shape (item, dim).
Codes = NDArray[np.intp]  # An integer for each item, such as the number of its class or its sentence.


def as_features(vectors: ArrayLike, name: str, dim: int | None = None) -> Features:
    """Return the vectors as a checked float32 matrix. It is the same array, not a copy, if that is float32 already."""
    features = np.asarray(vectors, np.float32)
    check_features(features, name, dim)
    return features


def check_features(features: NDArray[Any], name: str, dim: int | None = None) -> None:
    """Raise unless the array is a non-empty matrix of finite numbers, with `dim` columns if that is given."""
    if features.ndim != 2 or not features.size:
        raise ProbestoreError(f"{name} must have a row for each item, but its shape is {features.shape}.")
    if dim is not None and features.shape[1] != dim:
        raise ProbestoreError(f"{name} must have {dim} dimensions, as in training, but has {features.shape[1]}.")
    # Any inf or NaN shows in the minimum or the maximum, and those need no second array as large as the features.
    if not np.isfinite([features.min(), features.max()]).all():
        raise ProbestoreError(f"{name} holds inf or NaN.")


def as_labels(labels: ArrayLike, name: str, n_items: int) -> NDArray[Any]:
    """Return the labels as an array. Raise unless there is one for each item, and none is missing."""
    array = np.asarray(labels)
    if array.shape != (n_items,):
        raise ProbestoreError(
            f"{name} must have one value for each of {n_items} items, but its shape is {array.shape}."
        )
    refuse_missing(array, name)
    return array


def refuse_missing(labels: Any, name: str) -> None:
    """Raise if any label is None or NaN."""
    if pd.isna(labels).any():
        raise ProbestoreError(f"{name} has a missing value. Give a label for every item.")
