"""Empty the labels -1, -100 and - where they mean "no label", and keep them where they are a class or a number.

Hugging Face's data sets write -1 for a hidden test label, and PyTorch's losses skip -100. But -1 is also the usual name
for negative sentiment. SNLI and MNLI write - for a pair that their annotators disagreed on. Each of the `tables` is one
file's words or sentences, and is changed in place.
"""

from collections.abc import Sequence
from itertools import chain

import pandas as pd

from probestore.core.tasks.grammar import HEAD
from probestore.core.tasks.numeric_labels import is_quantity, parse_where_numeric
from probestore.extract.corpora.label_spellings import list_class_columns
from probestore.store.records import SECOND_TEXT

# Each marker, with the ways in which it is written.
_MARKERS = {"-1": ("-1", "-1.0", "−1"), "-100": ("-100", "-100.0", "−100"), "-": ("-",)}
_MAX_SHARE_OF_MISSING = 0.05  # Among class numbers, a commoner -1 is a class, as on a scale from -1 to 2.


def empty_missing_labels(tables: Sequence[pd.DataFrame], is_numeric: bool) -> dict[str, dict[str, int]]:
    """Empty the markers of missing labels, and return how many of each marker each column had.

    `is_numeric` says that the user asked for a regression.
    """
    counts: dict[str, dict[str, int]] = {}
    for column in list_class_columns(tables):
        tables_with_column = [table for table in tables if column in table]
        labels = set(chain(*(table[column].unique() for table in tables_with_column)))
        other_labels = sorted(labels.difference([""], *_MARKERS.values()))
        for marker, spellings in _MARKERS.items():
            if column == HEAD or labels.isdisjoint(spellings):
                continue
            if not _means_missing(marker, tables_with_column, column, other_labels, is_numeric):
                continue
            for table in tables_with_column:
                is_marker = table[column].isin(spellings)
                table[column] = table[column].mask(is_marker, "")
                column_counts = counts.setdefault(column, {})
                column_counts[marker] = column_counts.get(marker, 0) + int(is_marker.sum())
    return counts


def _means_missing(
    marker: str, tables: Sequence[pd.DataFrame], column: str, other_labels: Sequence[str], is_numeric: bool
) -> bool:
    """Return whether a marker that occurs in a column means "no label" there. `other_labels` are no markers."""
    if marker == "-" and SECOND_TEXT not in tables[0]:  # Outside pairs it may be a tag.
        return False
    spellings = _MARKERS[marker]
    with_marker = [table[column] for table in tables if table[column].isin(spellings).any()]
    mixed = [labels for labels in with_marker if not labels.isin([*spellings, ""]).all()]
    if not mixed:  # It fills whole files, and occurs in no other.
        return True
    if marker.replace("-", "+") in other_labels:
        return False
    numbers = parse_where_numeric(pd.Series(other_labels, dtype="str"))
    if 2 * len(numbers) < len(other_labels):  # The others are names or tags.
        return True
    are_class_numbers = (numbers >= 0).all() and not (numbers % 1).any()
    if is_numeric or not are_class_numbers:
        return False
    if marker != "-1":
        return True
    if numbers.max() <= 1:  # Beside 0 and 1 alone, -1 is the negative class.
        return False
    are_word_tags = not tables[0]["sentence"].is_unique
    is_rare = pd.concat(mixed).isin(spellings).mean() < _MAX_SHARE_OF_MISSING
    return are_word_tags or bool(is_rare and not is_quantity(other_labels))
