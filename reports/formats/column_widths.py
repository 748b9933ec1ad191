"""Fit a table into a limited width, for the HTML, LaTeX and terminal formats.

Each format measures its `Column`s in its own unit. A table that is too wide first loses the columns that are the same
in every row, and is then split into parts that stand one under another. Every part repeats the *key columns*: the
leading columns, such as the model and the language, that tell the rows apart.

`room` is the available width. A `Score` is a cell that holds a score with its interval and warnings.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import NamedTuple

import pandas as pd

from probestore.reports.table_cells import Score

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # All but the tab and the newline.
_MAX_SHARE_FOR_KEYS = 0.7  # The proportion of the width that key columns may take, in a table that is split.


class WidthRange(NamedTuple):
    """The width that a column needs with its text wrapped, and the width that it takes with no wrapping."""

    minimum: float
    preferred: float


def cell_text(cell: object) -> str:
    """Return a cell as text without control characters. A missing value gives ""."""
    if cell is pd.NA or cell is None or (isinstance(cell, float) and pd.isna(cell)):
        return ""
    return _CONTROL_CHARACTER.sub("", str(cell))


@dataclass(frozen=True)
class Column:
    """One column of a table. Its cells are text, numbers, or objects such as `Score`."""

    heading: str
    cells: Sequence[object]

    @cached_property
    def texts(self) -> list[str]:
        """Each cell as text."""
        return [cell_text(cell) for cell in self.cells]

    @cached_property
    def scores(self) -> list[Score]:
        """The cells that are scores."""
        return [cell for cell in self.cells if isinstance(cell, Score)]

    @property
    def is_numeric(self) -> bool:
        """Whether the column has any score, or holds only numbers."""
        return bool(self.scores) or all(isinstance(cell, Number) for cell in self.cells)


def list_columns(table: pd.DataFrame) -> list[Column]:
    """Turn a DataFrame into `Column`s."""
    return [Column(cell_text(heading), cells.tolist()) for heading, cells in table.items()]


def list_scores(columns: Sequence[Column]) -> list[Score]:
    """List the scores in all the columns."""
    scores = []
    for column in columns:
        scores += column.scores
    return scores


def shows_intervals(table: pd.DataFrame) -> bool:
    """Return whether any score in a table is printed with its interval."""
    return any(score.format_interval(percent=False) for score in list_scores(list_columns(table)))


def find_unnamed_metric(columns: Sequence[Column]) -> str:
    """Return the label of the table's only metric, if no heading or cell gives it. Otherwise return "".

    That happens in a grid of models by languages, where a format has to name the metric itself.
    """
    metrics = {score.metric for score in list_scores(columns)}
    if len(metrics) != 1:
        return ""
    metric = metrics.pop()
    for column in columns:
        if column.heading == metric or (not column.scores and metric in column.texts):
            return ""
    return metric


def drop_constant_columns(columns: Sequence[Column]) -> tuple[list[Column], list[str]]:
    """Narrow a table by dropping the columns that have the same text in every row. Scores and the last column stay.

    Returns the remaining columns and, for each dropped column that is not blank, a phrase such as "Model: mBERT" to
    print above the table.
    """
    remaining = []
    phrases = []
    for column in columns:
        if column.scores or len(set(column.texts)) != 1 or column is columns[-1]:
            remaining.append(column)
        elif column.texts[0]:
            phrases.append(f"{column.heading}: {column.texts[0]}")
    return remaining, phrases


def count_key_columns(columns: Sequence[Column]) -> int:
    """Count the leading columns that it takes to tell the rows apart, stopping at the first column of scores."""
    for count, column in enumerate(columns):
        leading_texts = [leading.texts for leading in columns[:count]]
        row_keys = list(zip(*leading_texts, strict=True))
        if column.scores or (count > 0 and len(set(row_keys)) == len(row_keys)):
            return count
    return min(1, len(columns))


def split_to_fit(widths: Sequence[WidthRange], key_count: int, room: float) -> list[dict[int, float]]:
    """Split a table's columns into parts that each fit the width `room`.

    The first `key_count` columns are repeated in every part. Returns, for each part, a dict from the index of each of
    its columns to the width that the column gets.
    """
    key_indices = list(range(key_count))
    minimums = [width.minimum for width in widths]
    if sum(minimums) > room:
        # Limit the key columns to their share of the room. The widest of them shrink first.
        key_ranges = {index: WidthRange(0, minimums[index]) for index in key_indices}
        minimums[:key_count] = _share_room(key_ranges, _MAX_SHARE_FOR_KEYS * room).values()
    room_after_keys = room - sum(minimums[:key_count])
    minimums[key_count:] = [min(minimum, room_after_keys) for minimum in minimums[key_count:]]

    parts: list[list[int]] = [[]]
    for index in range(key_count, len(widths)):
        width_with_column = sum(minimums[member] for member in [*parts[-1], index])
        if parts[-1] and width_with_column > room_after_keys:
            parts.append([])
        parts[-1].append(index)

    widths_by_part = []
    for part in parts:
        ranges = {index: WidthRange(minimums[index], widths[index].preferred) for index in key_indices + part}
        widths_by_part.append(_share_room(ranges, room))
    return widths_by_part


def _share_room(ranges: dict[int, WidthRange], room: float) -> dict[int, float]:
    """Give each column its minimum width and a share of the spare room. Both dicts are keyed by the column's index.

    The spare room is shared evenly, but no column gets more than its preferred width. The columns that need least are
    served first, so that what they do not use goes to the others.
    """
    spare = room - sum(width.minimum for width in ranges.values())
    nearest_first = sorted(ranges, key=lambda index: ranges[index].preferred - ranges[index].minimum)
    widths = {}
    for served, index in enumerate(nearest_first):
        minimum, preferred = ranges[index]
        even_share = max(spare, 0) / (len(ranges) - served)
        widths[index] = min(preferred, minimum + even_share)
        spare -= widths[index] - minimum
    return dict(sorted(widths.items()))
