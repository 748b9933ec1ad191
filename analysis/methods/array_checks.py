"""Checking the arrays that users pass to the methods."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from probestore.common.errors import ProbestoreError

Features = NDArray[np.float32]
Codes = NDArray[np.intp]


def as_features(vectors: ArrayLike, name: str, dim: int | None = None) -> Features:
    features = np.asarray(vectors, np.float32)
    check_features(features, name, dim)
    return features


def check_features(features: NDArray[Any], name: str, dim: int | None = None) -> None:
    if features.ndim != 2 or not features.size:
        raise ProbestoreError(f"{name} must have a row for each item, but its shape is {features.shape}.")
    if dim is not None and features.shape[1] != dim:
        raise ProbestoreError(f"{name} must have {dim} dimensions, as in training, but has {features.shape[1]}.")
    # Any inf or NaN reaches one of these, and they need no array as large as the features.
    if not np.isfinite([features.min(), features.max()]).all():
        raise ProbestoreError(f"{name} holds inf or NaN.")


def as_labels(labels: ArrayLike, name: str, items: int) -> NDArray[Any]:
    found = np.asarray(labels)
    if found.shape != (items,):
        raise ProbestoreError(f"{name} must have one value for each of {items} items, but its shape is {found.shape}.")
    refuse_missing(found, name)
    return found


def refuse_missing(labels: Any, name: str) -> None:
    if pd.isna(labels).any():
        raise ProbestoreError(f"{name} has a missing value. Give a label for every item.")
