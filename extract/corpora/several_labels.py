"""Find the columns that give a text several labels, and turn them into *label sets* (see `common/label_sets.py`).

A corpus may write them as a list, as names joined in one cell (`anger#fear`), or as a column of 0 and 1 for each. Lists
are sets already when they come from the readers. Every choice is made for the whole corpus, since a small split may
have no text with two labels. Each of the `tables` is one file's texts or target words, and is changed in place.
"""

import re
import shlex
from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.common.label_sets import are_label_sets, format_label_set, parse_label_set
from probestore.common.messages import warn
from probestore.common.spellings import find_column
from probestore.core.settings.column_tasks import MOST_CLASSES
from probestore.core.tasks.numeric_labels import MISSING_VALUES
from probestore.extract.corpora.detection.column_kinds import (
    MIN_INDICATOR_COLUMNS,
    could_be_a_name,
    holds_zeros_and_ones,
    is_zero_or_one,
)
from probestore.extract.corpora.label_spellings import list_class_columns
from probestore.extract.corpora.text_files import format_excerpt

_SEPARATORS = "#;|,"
_NUMBER = re.compile(r"[+−-]?(\d+(,\d+)?|\d{1,3}([,.]\d{3})*([,.]\d+)?)")  # Such as 3,5 or 1,200.5.
_MAX_SHARE_OF_SLIPS = 0.01  # With more cells that are not 0 or 1, a column may be a count, such as of likes.
_YES = {"1", "true", "yes", "y", "x"}
_NO = {"0", "false", "no", "n"}


def settle_label_sets(
    tables: Sequence[pd.DataFrame], splits_joined_names: bool, declared_columns: Sequence[str]
) -> list[str]:
    """Turn joined names into sets, and sets that never hold two labels into plain labels. Return notes for the user.

    `declared_columns` are those that the user says have several labels, by their task's metric.
    """
    notes = []
    for column in list_class_columns(tables):
        tables_with_column = [table for table in tables if column in table]
        labels = list(dict.fromkeys(chain(*(table[column].unique() for table in tables_with_column))))
        is_declared = bool(find_column([column], *declared_columns))
        changes = {}
        if any(are_label_sets([label]) for label in labels):
            changes = _simplify_lists(labels)
        elif splits_joined_names and (separator := _find_separator(labels, is_declared)):
            changes = {label: format_label_set(_split(label, separator)) for label in labels if label}
            notes.append(f"names that {separator!r} joins are several labels (--exact-labels keeps each cell whole)")
        if changes:
            for table in tables_with_column:
                table[column] = table[column].map(changes).fillna("").astype("str")
    return list(dict.fromkeys(notes))


def _simplify_lists(labels: Sequence[str]) -> dict[str, str]:
    """Map each label to a set or, if no text has two labels, to its only name. Annotation tools write lists of one."""
    names_by_label = {label: parse_label_set(label) for label in labels if label}
    if any(len(names) > 1 for names in names_by_label.values()):
        return {label: format_label_set(names) for label, names in names_by_label.items()}
    return {label: "".join(names) for label, names in names_by_label.items()}


def _split(label: str, separator: str) -> list[str]:
    return [name.strip() for name in label.split(separator) if name.strip()]


def _find_separator(labels: Sequence[str], is_declared: bool) -> str | None:
    """Return the character that joins several labels in a cell, or None if each cell is one label."""
    labels = [label for label in labels if label]
    for separator in _SEPARATORS:
        joined = [label for label in labels if separator in label]
        if not joined:
            continue
        if all(map(_NUMBER.fullmatch, joined)):
            joins_labels = _are_joined_numbers(joined, labels)
        else:
            joins_labels = _are_joined_names(labels, separator)
        if is_declared or joins_labels:
            return separator
    return None


def _are_joined_numbers(joined: Sequence[str], labels: Sequence[str]) -> bool:
    """Return whether cells such as `17,25` are two class numbers, as in GoEmotions, and have no decimal comma.

    Class numbers are in order and also occur alone, which the digits after a decimal comma seldom all do.
    """
    pairs = [label.split(",") for label in joined]
    if not all(len(pair) == 2 and all(map(str.isdigit, pair)) and int(pair[0]) < int(pair[1]) for pair in pairs):
        return False
    seconds = {second for _, second in pairs}
    return len(seconds) > 2 and 2 * len(seconds.intersection(labels)) > len(seconds)


def _are_joined_names(labels: Sequence[str], separator: str) -> bool:
    """Return whether `separator` joins names, and is not just part of one such as `arts, culture` or `FOOD#PRICE`.

    Some part must also occur in another cell, and there alone or at another position, unless cells have three parts
    or more. With commas two parts must, since a scale may have `Yes` beside `Yes, partly`.
    """
    cells = {tuple(_split(label.casefold(), separator)) for label in labels}
    places_by_name: dict[str, list[tuple[int, int]]] = {}  # Each cell's number of parts, and the name's position.
    for cell in cells:
        for position, name in enumerate(cell):
            places_by_name.setdefault(name, []).append((len(cell), position))
    is_free_text = 2 * sum(map(could_be_a_name, places_by_name)) < len(places_by_name)
    if is_free_text or len(places_by_name) > MOST_CLASSES:
        return False
    recurring_count = 0
    for places in places_by_name.values():
        recurring_count += len(set(places)) > 1 or (len(places) > 1 and places[0][0] > 2)
    return recurring_count >= (2 if separator == "," else 1)


def find_indicator_columns(tables: Sequence[pd.DataFrame]) -> list[str]:
    """Return the columns that mostly hold 0 and 1, if enough hold little else to be the labels of one task.

    A column with other values is returned too, so that it stops the run rather than go missing from the labels.
    """
    columns = []
    clear_count = 0
    for column in list_class_columns(tables):
        if all(column in table for table in tables):
            cells = list(chain(*(table[column].tolist() for table in tables)))
            if holds_zeros_and_ones(cells):
                columns.append(column)
                clear_count += holds_zeros_and_ones(cells, _MAX_SHARE_OF_SLIPS)
    return columns if clear_count >= MIN_INDICATOR_COLUMNS else []


def join_indicator_columns(indicators: pd.DataFrame, origin: str) -> pd.Series:
    """Return each row's label set, from a column of 0 and 1 for each label. `origin` names the file in messages.

    A row with only empty cells or only -1 is unlabelled, unless the table never writes a 0 and so marks what applies.
    """
    cells = indicators.map(lambda cell: cell[0] if is_zero_or_one(cell) else cell.lower())
    is_yes = cells.isin(_YES).to_numpy()
    is_no = cells.isin(_NO).to_numpy()
    is_empty = cells.isin(MISSING_VALUES).to_numpy(copy=True)
    is_empty[(cells == "-1").all(axis=1)] = True
    faults = np.argwhere(~(is_yes | is_no | is_empty))
    if len(faults):
        row, position = faults[0]
        column = indicators.columns[position]
        others = ",".join(indicators.columns.drop(column))
        raise ProbestoreError(
            f"{origin}, row {row + 1}: '{column}' holds {format_excerpt(indicators.iloc[row, position], 40)!r}, and "
            "each of several label columns must hold 0 or 1. Correct it or, if that column is no label, name the "
            f"others with --label-column {shlex.quote(others)} alone. To probe one column, give its name to --task."
        )
    marks_only_yes = is_yes.any() and not is_no.any()
    is_unlabelled = is_empty.all(axis=1) & (not marks_only_yes)
    partly_empty_count = (is_empty.any(axis=1) & is_no.any(axis=1)).sum()
    if partly_empty_count:
        warn(f"{origin}: {partly_empty_count:,} of its rows leave some label columns empty. Those count as 0.")
    names = np.array(indicators.columns, object)
    label_sets = pd.Series([format_label_set(names[row]) for row in is_yes], indicators.index, "str")
    return label_sets.mask(is_unlabelled, "")
