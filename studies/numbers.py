"""Labels that are numbers. A probe takes each distinct one for a class."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

_MOST_NUMBERED_CLASSES = 20


def _as_numbers(classes: ArrayLike) -> pd.Series:
    return pd.to_numeric(pd.Series(classes, dtype="str").str.replace(",", "."), errors="coerce")


def are_numbers(classes: ArrayLike) -> bool:
    """Whether most of three or more distinct labels are numbers. Two have no order to lose."""
    numbers = _as_numbers(classes)
    return len(numbers) > 2 and np.isfinite(numbers).mean() > 0.8


def is_quantity(classes: ArrayLike) -> bool:
    """Whether they are numbers that are unlikely to be mere names of classes: fractions, or very many."""
    numbers = _as_numbers(classes)
    return are_numbers(classes) and (len(numbers) > _MOST_NUMBERED_CLASSES or bool((numbers % 1 > 0).any()))
