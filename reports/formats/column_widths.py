"""A table's columns, and how to share a limited width among them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from numbers import Number

import pandas as pd

from probestore.reports.cells import Score

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MOST_FOR_KEYS = 0.7  # Of the room, in a table that is split.


def text_of(cell: object) -> str:
    is_missing = cell is pd.NA or cell is None or (isinstance(cell, float) and pd.isna(cell))
    return "" if is_missing else _CONTROL.sub("", str(cell))


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[object]

    @cached_property
    def texts(self) -> list[str]:
        return list(map(text_of, self.cells))

    @cached_property
    def scores(self) -> list[Score]:
        return [cell for cell in self.cells if isinstance(cell, Score)]

    @property
    def is_numeric(self) -> bool:
        return bool(self.scores) or all(isinstance(cell, Number) for cell in self.cells)


def columns_of(table: pd.DataFrame) -> list[Column]:
    return [Column(text_of(heading), cells.tolist()) for heading, cells in table.items()]


def scores_in(columns: Sequence[Column]) -> Iterator[Score]:
    return (score for column in columns for score in column.scores)


def unnamed_metric(columns: Sequence[Column]) -> str:
    """The one metric of a grid, which none of its headings or cells names; "" for any other table."""
    metrics = {score.metric for score in scores_in(columns)}
    named = (text for column in columns for text in (column.heading, *(() if column.scores else column.texts)))
    return metrics.pop() if len(metrics) == 1 and metrics.isdisjoint(named) else ""


def without_shared(columns: Sequence[Column]) -> tuple[list[Column], list[str]]:
    """To narrow a table: its other columns, and in words those that say the same in every row."""
    is_shared = [not own.scores and len(set(own.texts)) == 1 and own is not columns[-1] for own in columns]
    said = [f"{own.heading}: {own.texts[0]}" for own in compress(columns, is_shared) if own.texts[0]]
    return [own for own, shared in zip(columns, is_shared, strict=True) if not shared], said


def count_keys(columns: Sequence[Column]) -> int:
    """How many leading columns it takes to tell the rows apart. Each part of a split table repeats those."""
    for count, column in enumerate(columns):
        places = list(zip(*(own.texts for own in columns[:count]), strict=True))
        if column.scores or (count and len(set(places)) == len(places)):
            return count
    return min(1, len(columns))


def in_parts(widths: Sequence[tuple[float, float]], keys: int, room: float) -> list[dict[int, float]]:
    """Split a table so that each part fits `room`. Returns, for each part, the width of each of its columns.

    `widths` has each column's least width, with its text wrapped, and the width that it would like.
    """
    least, liked = [own for own, _ in widths], [own for _, own in widths]
    if sum(least) > room:  # The widest keys give way first.
        least[:keys] = _widened({at: (0, least[at]) for at in range(keys)}, _MOST_FOR_KEYS * room).values()
    free = room - sum(least[:keys])
    least[keys:] = [min(own, free) for own in least[keys:]]
    parts: list[list[int]] = [[]]
    for at in range(keys, len(widths)):
        if parts[-1] and sum(least[own] for own in (*parts[-1], at)) > free:
            parts.append([])
        parts[-1].append(at)
    return [_widened({at: (least[at], liked[at]) for at in (*range(keys), *part)}, room) for part in parts]


def _widened(widths: dict[int, tuple[float, float]], room: float) -> dict[int, float]:
    """Spare room goes first to the columns that lack least, and then evenly to the rest."""
    spare, given = room - sum(least for least, _ in widths.values()), {}
    for done, at in enumerate(sorted(widths, key=lambda at: widths[at][1] - widths[at][0])):
        least, liked = widths[at]
        given[at] = min(liked, least + max(spare, 0) / (len(widths) - done))
        spare -= given[at] - least
    return dict(sorted(given.items()))
