"""Fit one table of scores into a terminal's width, without splitting it or breaking a name.

The least important columns are dropped. If the rest is still too wide, a long name such as the model's leaves its
column, and stands on a line of its own above its rows. Such a line is a *subheading*.
"""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rich.cells import cell_len

from probestore.reports.formats.column_widths import Column

_GAP = 2
_MAX_HEADING_LINES = 2
_SHORT_KEY_WIDTH = 20


@dataclass(frozen=True)
class ShortTable:
    """A table whose columns are sorted by how much they matter.

    Attributes
    ----------
    keys
        The columns that tell the rows apart.
    main
        The scores that are always shown.
    layers
        The columns of layers, which are always shown too.
    details
        Further columns that describe a row, such as its pooling. They are shown if there is room.
    baselines
        Columns that are worth a subheading or a second line of headings.
    lesser
        Further scores, the most important first. Only that first one is worth a second line of headings.
    subheadings
        The keys that have left their columns.
    """

    keys: Sequence[Column]
    main: Sequence[Column]
    layers: Sequence[Column] = ()
    details: Sequence[Column] = ()
    baselines: Sequence[Column] = ()
    lesser: Sequence[Column] = ()
    subheadings: Sequence[Column] = ()

    @property
    def columns(self) -> list[Column]:
        """The columns, from left to right."""
        return [*self.keys, *self.layers, *self.details, *self.main, *self.baselines, *self.lesser]

    @property
    def row_count(self) -> int:
        return len(self.main[0].cells)

    def fits(self, width: int, heading_lines: int = _MAX_HEADING_LINES) -> bool:
        """Return whether the table is no wider than `width`, if its headings take up to `heading_lines` lines."""
        return sum(_measure(column, heading_lines) + _GAP for column in self.columns) - _GAP <= width

    def narrowed(self, width: int) -> "ShortTable":
        """Return the table with the columns that fit `width`."""
        table = replace(self, details=(), lesser=())
        while not table.fits(width) and table._has_key_to_spare():
            table = table._with_subheading()
        while not table.fits(width) and table.baselines:
            table = replace(table, baselines=table.baselines[:-1])
        while not table.fits(width) and table.keys:
            table = table._with_subheading()

        for column in self.details:
            wider = replace(table, details=[*table.details, column])
            if wider.fits(width):
                table = wider
        for column in self.lesser:
            heading_lines = _MAX_HEADING_LINES if column is self.lesser[0] else table._count_heading_lines(width)
            wider = replace(table, lesser=[*table.lesser, column])
            if not wider.fits(width, heading_lines):
                break
            table = wider
        return table

    def _has_key_to_spare(self) -> bool:
        """Return whether a key can become a subheading for the sake of the baselines: not the last one, if short."""
        return len(self.keys) > 1 or any(_measure(key, _MAX_HEADING_LINES) > _SHORT_KEY_WIDTH for key in self.keys)

    def _with_subheading(self) -> "ShortTable":
        """Turn the widest key into a subheading."""
        widest = max(self.keys, key=lambda key: _measure(key, _MAX_HEADING_LINES))
        keys = [key for key in self.keys if key is not widest]
        return replace(self, keys=keys, subheadings=[*self.subheadings, widest])

    def body(self, rows: Sequence[int], width: int) -> list[str]:
        """Return the lines of these rows, with their subheadings."""
        widths = self._widths(width)
        rows_by_subheading: dict[str, list[int]] = {}
        for row in rows:
            phrases = [f"{key.heading}: {key.texts[row]}" for key in self.subheadings if key.texts[row]]
            rows_by_subheading.setdefault("; ".join(phrases), []).append(row)
        lines = []
        for subheading, its_rows in rows_by_subheading.items():
            lines += _wrap(subheading, width)
            lines += [_join_cells([column.texts[row] for column in self.columns], widths) for row in its_rows]
        return lines

    def headings(self, width: int) -> list[str]:
        """Return the lines of the columns' headings, and the rule under them."""
        widths = self._widths(width)
        wrapped = [_wrap(column.heading, room) for column, room in zip(self.columns, widths, strict=True)]
        height = max(map(len, wrapped))
        padded = [[""] * (height - len(lines)) + lines for lines in wrapped]
        lines = [_join_cells(cells, widths) for cells in zip(*padded, strict=True)]
        return [*lines, "─" * min(width, sum(widths) + _GAP * (len(widths) - 1))]

    def _widths(self, width: int) -> list[int]:
        heading_lines = self._count_heading_lines(width)
        return [_measure(column, heading_lines) for column in self.columns]

    def _count_heading_lines(self, width: int) -> int:
        return 1 if self.fits(width, heading_lines=1) else _MAX_HEADING_LINES


def _measure(column: Column, heading_lines: int) -> int:
    """Return the least width that holds a column's cells, and its heading in so many lines."""
    width = max(map(cell_len, [*column.texts, *column.heading.split()]), default=1)
    while len(_wrap(column.heading, width)) > heading_lines:
        width += 1
    return max([width, *map(cell_len, _wrap(column.heading, width))])


def _wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, max(width, 1), break_long_words=False, break_on_hyphens=False)


def _join_cells(texts: Sequence[str], widths: Sequence[int]) -> str:
    padded = [text + " " * (width - cell_len(text)) for text, width in zip(texts, widths, strict=True)]
    return (" " * _GAP).join(padded).rstrip().replace("\n", " ").replace("\t", " ")
