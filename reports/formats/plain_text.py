"""Write a table as plain text that fits a terminal. Widths are in character cells."""

import textwrap
from collections.abc import Mapping, Sequence

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from probestore.reports.formats.column_widths import (
    Column,
    WidthRange,
    count_key_columns,
    drop_constant_columns,
    list_columns,
    split_to_fit,
)

MAX_LINE_WIDTH = 100
_COLUMN_GAP = 2
_WRAP_WIDTH = 26  # Text that is longer than this may wrap.


def to_text(table: pd.DataFrame) -> str:
    """Return a table as lines of text.

    If it is too wide, the columns that are the same in every row move to a line above it. If it is still too wide, it
    is split into several tables.
    """
    line_width = choose_line_width()
    room = line_width + _COLUMN_GAP  # Each column's width includes a gap, which the last column does not need.
    columns = list_columns(table)
    constants: list[str] = []
    if sum(_measure(column).preferred for column in columns) > room:
        columns, constants = drop_constant_columns(columns)
    # Each part is a dict from a column's index to its width. All parts repeat the key columns: the leading ones that
    # tell the rows apart.
    parts = split_to_fit([_measure(column) for column in columns], count_key_columns(columns), room)

    console = Console(width=line_width)
    with console.capture() as captured:
        for line in _fill_lines(constants, line_width):
            console.print(Text(line))
        for number, widths in enumerate(parts):
            if number > 0:
                console.line()
            console.print(_build_rich_table(columns, widths))
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())


def choose_line_width() -> int:
    """Return the terminal's width up to the maximum. A pipe or a log has no width to fit, and gets the maximum."""
    console = Console()
    return min(console.width, MAX_LINE_WIDTH) if console.is_terminal else MAX_LINE_WIDTH


def _fill_lines(phrases: Sequence[str], line_width: int) -> list[str]:
    """Join phrases with semicolons into as few lines as fit, without breaking a phrase."""
    lines: list[str] = []
    for phrase in phrases:
        if lines and cell_len(f"{lines[-1]}; {phrase}") <= line_width:
            lines[-1] += f"; {phrase}"
        else:
            lines.append(phrase)
    return lines


def _measure(column: Column) -> WidthRange:
    """Measure a column, with its gap. A heading or a long text wraps between its words, and a score never does."""
    longest_heading_word = max(map(cell_len, column.heading.split()), default=0)
    longest_cell = max(map(cell_len, column.texts), default=0)
    longest_word = max(map(cell_len, " ".join(column.texts).split()), default=0)
    cells_minimum = longest_cell if column.scores else max(longest_word, min(longest_cell, _WRAP_WIDTH))
    minimum = max(cells_minimum, min(longest_heading_word, _WRAP_WIDTH))
    preferred = max(longest_cell, cell_len(column.heading))
    return WidthRange(minimum + _COLUMN_GAP, preferred + _COLUMN_GAP)


def _build_rich_table(columns: Sequence[Column], widths: Mapping[int, float]) -> Table:
    """Build a table of the columns whose indices are the keys of `widths`. `Text` keeps rich from reading markup."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, width in widths.items():
        column = columns[index]
        available = max(1, int(width) - _COLUMN_GAP)
        # A heading that wraps may not use all of the width that it was given.
        lines = textwrap.wrap(column.heading, available) + column.texts
        needed = max(map(cell_len, lines), default=1)
        table.add_column(Text(column.heading), overflow="fold", width=max(1, min(available, needed)))
    texts_by_column = [columns[index].texts for index in widths]
    for row in zip(*texts_by_column, strict=True):
        table.add_row(*map(Text, row))
    return table
