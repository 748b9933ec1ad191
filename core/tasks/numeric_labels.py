"""Labels that are numbers: telling them from classes, and reading them."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from probestore.common.errors import ProbestoreError, listing

_MOST_NUMBERED_CLASSES = 20
_NO_NUMBER = ["", "_", "-", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"]
_THOUSANDS = r"[+-]?[1-9]\d{0,2}(?:,\d{3})+"


def _given(labels: pd.Series) -> pd.Series:
    return labels[~labels.str.lower().isin(_NO_NUMBER)]


def _parsed(labels: pd.Series) -> pd.Series:
    return pd.to_numeric(labels.str.replace(",", ".").str.replace("−", "-"), errors="coerce").astype(float)


def _distinct(classes: ArrayLike) -> pd.Series:
    return _parsed(_given(pd.Series(classes, dtype="str").drop_duplicates()))


def are_numbers(classes: ArrayLike) -> bool:
    """Whether most of three or more distinct labels are numbers. Two have no order to lose."""
    numbers = _distinct(classes)
    return len(numbers) > 2 and np.isfinite(numbers).mean() > 0.8


def is_quantity(classes: ArrayLike) -> bool:
    """Whether they are numbers that are unlikely to be mere names of classes: fractions, or very many."""
    numbers = _distinct(classes)
    return are_numbers(classes) and (len(numbers) > _MOST_NUMBERED_CLASSES or bool((numbers % 1 > 0).any()))


def as_numbers(labels: pd.Series) -> pd.Series:
    """With NaN for an unlabelled item. A comma is a decimal mark, unless it could part thousands."""
    given = _given(labels)
    commas = given[given.str.contains(",")]
    could_be_thousands = commas.str.fullmatch(_THOUSANDS).astype(bool)
    if could_be_thousands.any() and (could_be_thousands.all() or given.str.contains(".", regex=False).any()):
        raise ProbestoreError(
            f"The comma in {commas[could_be_thousands].iloc[0]!r} of '{labels.name}' could be a decimal mark or part "
            "thousands. Write the numbers without commas."
        )
    numbers = _parsed(given)
    if len(odd := given[~np.isfinite(numbers)]):
        raise ProbestoreError(
            f"'{labels.name}' is read as numbers, but holds {listing(map(repr, odd), 5)}. Correct or empty those "
            "cells, or read the labels as classes with --task-metric accuracy."
        )
    return numbers.reindex(labels.index)


def numbers_among(labels: pd.Series) -> pd.Series:
    """Those labels that can be read as numbers."""
    numbers = _parsed(_given(labels))
    return numbers[np.isfinite(numbers)]
