"""Write and read the label of an item that has several, such as a text with two emotions.

All labels are stored as text, so such a *label set* is a sorted JSON list: `["anger", "fear"]`. The empty set `[]` says
that none of the labels applies. An item that nobody labelled has "", as in any other column.
"""

import json
from collections.abc import Iterable
from functools import lru_cache

import pandas as pd


def format_label_set(names: Iterable[str]) -> str:
    """Return the stored form of some labels. Their order and any repeats make no difference."""
    return json.dumps(sorted(set(names) - {""}), ensure_ascii=False)


def parse_label_set(label: str) -> tuple[str, ...]:
    """Return the names in a stored label. A plain label counts as a set of one, and "" as a set of none."""
    names = _decode(label)
    if names is None:
        return (label,) if label else ()
    return names


def are_label_sets(labels: Iterable[object]) -> bool:
    """Return whether there are any labels, apart from "", and all of them are sets."""
    has_labels = False
    for label in labels:
        if not isinstance(label, str) or (label and _decode(label) is None):
            return False
        has_labels = has_labels or bool(label)
    return has_labels


def list_each_label(labels: pd.Series) -> pd.Series:
    """Return a column of label sets with a row for each name in each set. Any other column is returned as it is."""
    if not are_label_sets(labels.unique()):
        return labels
    return labels.map(parse_label_set).explode().dropna().astype("str").reset_index(drop=True)


@lru_cache(maxsize=2**16)
def _decode(label: str) -> tuple[str, ...] | None:
    """Return the names in a JSON list of strings, or None if `label` is anything else."""
    if not label.startswith(('["', "[]")):
        return None
    try:
        names = json.loads(label)
    except (ValueError, RecursionError):
        return None
    return tuple(names) if all(isinstance(name, str) for name in names) else None
