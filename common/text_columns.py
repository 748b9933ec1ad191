"""Replacements for three pandas calls on text that give different results in pandas 2 and pandas 3.

probestore supports both, and only pandas 3 has a string type by default.
"""

from typing import Any

import pandas as pd


def text_array(values: Any) -> Any:
    """Return `values` as a pandas array of strings.

    Use it instead of `pd.array(values, "str")`, which in pandas 2 pads every string to the longest and turns a
    missing value into text.
    """
    return pd.Series(values, dtype="str").array


def as_text(values: pd.Series, missing: str = "") -> pd.Series:
    """Return `values` as strings, with `missing` in place of each missing value.

    Use it instead of `astype("str").fillna(missing)`, which in pandas 2 leaves the text "nan".
    """
    texts = values.astype("str")
    return texts.where(values.notna(), missing) if values.hasnans else texts


def count_commonest_first(values: pd.Series) -> pd.Series:
    """Count each distinct value, and sort the counts from high to low. Ties keep their order of first appearance.

    Use it instead of `value_counts()`, which in pandas 2 leaves ties in an order that depends on the processor.
    """
    return values.value_counts(sort=False).sort_values(ascending=False, kind="stable")
