"""Columns of text that come out alike in pandas 2, which has no string type of its own, and in pandas 3."""

from typing import Any

import pandas as pd


def text_array(values: Any) -> Any:
    """For `pd.array(values, "str")`, which in pandas 2 pads all to the longest and spells out what is missing."""
    return pd.Series(values, dtype="str").array


def as_text(values: pd.Series, missing: str = "") -> pd.Series:
    """For `astype("str").fillna(missing)`, which in pandas 2 leaves "nan"."""
    return values.astype("str").where(values.notna(), missing)


def commonest_first(values: pd.Series) -> pd.Series:
    """For `value_counts()`, whose ties pandas 2 leaves in an order that depends on the processor."""
    return values.value_counts(sort=False).sort_values(ascending=False, kind="stable")
