"""Tables for a terminal."""

import textwrap
from collections.abc import Mapping, Sequence

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from probestore.reports.formats.column_widths import Column, columns_of, count_keys, in_parts, without_shared

MOST_COLUMNS = 100
_GAP = 2
_LEAST_FOR_TEXT = 26


def to_text(table: pd.DataFrame) -> str:
    """One that is too wide has what all its rows share said above it, and is then split if need be."""
    # In a pipe or a log there is no narrower width to fit.
    room = min(Console().width, MOST_COLUMNS) if Console().is_terminal else MOST_COLUMNS
    console, columns, shared = Console(width=room), columns_of(table), list[str]()
    if sum(_widths(column)[1] for column in columns) > room + _GAP:
        columns, shared = without_shared(columns)
    with console.capture() as captured:
        for line in _lines(shared, room):
            console.print(Text(line))
        for number, part in enumerate(in_parts(list(map(_widths, columns)), count_keys(columns), room + _GAP)):
            console.line(min(number, 1))
            console.print(_drawn(columns, part))
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())


def _lines(phrases: Sequence[str], room: int) -> list[str]:
    lines: list[str] = []
    for phrase in phrases:
        if lines and cell_len(joined := f"{lines[-1]}; {phrase}") <= room:
            lines[-1] = joined
        else:
            lines.append(phrase)
    return lines


def _widths(column: Column) -> tuple[float, float]:
    """Headings wrap between their words. Long text may wrap too, and a score never does."""
    of_heading = min(max(map(cell_len, column.heading.split()), default=0), _LEAST_FOR_TEXT)
    of_cells = max(map(cell_len, column.texts), default=0)
    least = of_cells if column.scores else min(of_cells, _LEAST_FOR_TEXT)
    return max(least, of_heading) + _GAP, max(of_cells, cell_len(column.heading)) + _GAP


def _drawn(columns: Sequence[Column], widths: Mapping[int, float]) -> Table:
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for at, width in widths.items():
        heading, most = columns[at].heading, max(1, int(width) - _GAP)
        # A heading that wraps may leave some of its room unused.
        needed = max(map(cell_len, [*textwrap.wrap(heading, most), *columns[at].texts]), default=1)
        drawn.add_column(Text(heading), overflow="fold", width=max(1, min(most, needed)))
    for row in zip(*(columns[at].texts for at in widths), strict=True):
        drawn.add_row(*map(Text, row))
    return drawn
