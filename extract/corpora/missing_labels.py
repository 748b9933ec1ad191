"""Empty the labels -1 and -100 where they mean "no label", and keep them where they are a class or a number.

Hugging Face's data sets write -1 for a hidden test label, and PyTorch's losses skip -100. But -1 is also the usual name
for negative sentiment. Each of the `tables` is one file's words or sentences, and is changed in place.
"""

from collections.abc import Sequence

import pandas as pd

from probestore.core.tasks.grammar import HEAD
from probestore.core.tasks.numeric_labels import parse_where_numeric
from probestore.extract.corpora.label_spellings import list_class_columns

_MARKERS = {"-1": ("-1", "-1.0", "−1"), "-100": ("-100", "-100.0", "−100")}  # With the ways in which each is written.


def empty_missing_labels(tables: Sequence[pd.DataFrame], is_numeric: bool) -> dict[str, dict[str, int]]:
    """Empty the markers of missing labels, and return how many of each marker each column had.

    `is_numeric` says that the user asked for a regression.
    """
    counts: dict[str, dict[str, int]] = {}
    for column in list_class_columns(tables):
        tables_with_column = [table for table in tables if column in table]
        labels_by_table = [set(table[column].unique()) - {""} for table in tables_with_column]
        for marker, spellings in _MARKERS.items():
            if column == HEAD or not _means_missing(marker, labels_by_table, is_numeric):
                continue
            for table in tables_with_column:
                is_marker = table[column].isin(spellings)
                table[column] = table[column].mask(is_marker, "")
                column_counts = counts.setdefault(column, {})
                column_counts[marker] = column_counts.get(marker, 0) + int(is_marker.sum())
    return counts


def _means_missing(marker: str, labels_by_table: Sequence[set[str]], is_numeric: bool) -> bool:
    """Return whether a marker occurs in a column, and means "no label" there."""
    spellings = set(_MARKERS[marker])
    with_marker = [labels for labels in labels_by_table if labels & spellings]
    if not with_marker:
        return False
    if all(labels <= spellings for labels in with_marker):  # It fills whole files, and occurs in no other.
        return True
    others = set().union(*labels_by_table).difference(*_MARKERS.values())
    numbers = parse_where_numeric(pd.Series(sorted(others), dtype="str"))
    if 2 * len(numbers) < len(others):  # The others are names or tags.
        return True
    are_class_numbers = (numbers >= 0).all() and not (numbers % 1).any()
    if is_numeric or not are_class_numbers:
        return False
    return marker == "-100" or numbers.max() > 1  # Beside 0 and 1 alone, -1 is the negative class.
