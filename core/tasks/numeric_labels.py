"""Tells labels that are numbers from labels that are classes, and parses the numbers. Labels are stored as text."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from probestore.common.errors import ProbestoreError, join_names

_MOST_NUMBERED_CLASSES = 20
_LEAST_SHARE_OF_NUMBERS = 0.8  # More of the distinct labels than this must be numbers.
MISSING_VALUES = ["", "_", "-", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"]
_WITH_THOUSANDS_SEPARATORS = r"[+-]?[1-9]\d{0,2}(?:,\d{3})+"
# With a second comma or a decimal point, a comma can only separate thousands. Likewise for points, as in 1.200,5.
_WITH_THOUSANDS_COMMAS = r"[+−-]?[1-9]\d{0,2}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})"
_WITH_THOUSANDS_POINTS = r"[+−-]?[1-9]\d{0,2}(?:\.\d{3})+,\d+"


def are_numbers(labels: ArrayLike) -> bool:
    """Return whether there are at least three distinct labels, and most of them are numbers.

    This decides whether to warn that numbers are being read as classes. Two labels have no order to lose.
    """
    numbers = _parse_distinct(labels)
    return len(numbers) > 2 and np.isfinite(numbers).mean() > _LEAST_SHARE_OF_NUMBERS


def is_quantity(labels: ArrayLike) -> bool:
    """Return whether the labels are numbers that are unlikely to be mere names of classes: fractions, or very many.

    This stricter test decides whether a column with no declared metric becomes a regression.
    """
    if not are_numbers(labels):
        return False
    numbers = _parse_distinct(labels)
    return len(numbers) > _MOST_NUMBERED_CLASSES or bool((numbers % 1 > 0).any())


def as_numbers(labels: pd.Series) -> pd.Series:
    """Return the labels as numbers, with NaN for an unlabelled item. Raise if any other label is not a number.

    A comma is read as a decimal mark, unless a label such as 1,200.5 shows that it separates thousands. Raise too if
    it could be either.
    """
    present = _drop_thousands_separators(_drop_missing(labels))
    with_commas = present[present.str.contains(",")]
    could_be_thousands = with_commas.str.fullmatch(_WITH_THOUSANDS_SEPARATORS).astype(bool)
    # A label such as 1,5 shows that commas are decimal marks, unless other labels use a point for that.
    if could_be_thousands.any() and (could_be_thousands.all() or present.str.contains(".", regex=False).any()):
        raise ProbestoreError(
            f"The comma in {with_commas[could_be_thousands].iloc[0]!r} of '{labels.name}' could be a decimal mark or "
            "a thousands separator. Write the numbers without commas."
        )

    numbers = _parse(present)
    not_numbers = present[~np.isfinite(numbers)]
    if len(not_numbers):
        raise ProbestoreError(
            f"'{labels.name}' is read as numbers, but holds {join_names(map(repr, not_numbers), 5)}. Correct or empty "
            "those cells, or read the labels as classes with --task-metric accuracy."
        )
    return numbers.reindex(labels.index)


def parse_where_numeric(labels: pd.Series) -> pd.Series:
    """Return the labels that can be read as numbers, as numbers, and leave out the rest."""
    numbers = _parse(_drop_missing(labels))
    return numbers[np.isfinite(numbers)]


def _drop_missing(labels: pd.Series) -> pd.Series:
    return labels[~labels.str.lower().isin(MISSING_VALUES)]


def _drop_thousands_separators(labels: pd.Series) -> pd.Series:
    """Return the labels without the commas, or the points, that some label shows to be separators of thousands."""
    if labels.str.fullmatch(_WITH_THOUSANDS_COMMAS).any():
        return labels.str.replace(r",(?=\d{3}\b)", "", regex=True)
    if labels.str.fullmatch(_WITH_THOUSANDS_POINTS).any():
        return labels.str.replace(r"\.(?=\d{3}\b)", "", regex=True)
    return labels


def _parse(labels: pd.Series) -> pd.Series:
    """Return each label as a number or NaN. A decimal comma and a typographic minus sign are accepted."""
    normalised = _drop_thousands_separators(labels).str.replace(",", ".").str.replace("−", "-")
    return pd.to_numeric(normalised, errors="coerce").astype(float)


def _parse_distinct(classes: ArrayLike) -> pd.Series:
    return _parse(_drop_missing(pd.Series(classes, dtype="str").drop_duplicates()))
