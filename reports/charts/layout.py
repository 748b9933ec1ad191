"""Sizes for charts, which must fit both the width of a paper's page and that of one of its two columns.

Each chart has a `Layout`: a function from the available width to the changes that make the chart fit it. The chart is
drawn with the changes for a page, and carries those for a column in its `usermeta`. The report's page and its exported
figures apply them when they need the narrow version.

All sizes are in CSS pixels, of which an inch has 96. `room` is always the available width. `usermeta` is Vega-Lite's
field for data of one's own.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from probestore.reports.widths import width_in_ems

PAPER_WIDTHS = {"page": 16 / 2.54 * 96, "column": 7.7 / 2.54 * 96}  # 16 cm and 7.7 cm.
FONT_SIZE = 10  # The smallest text. That is 7.5 pt, so a chart that comes out a little wide can be scaled down.
PADDING = 4  # Around a whole chart.
AXIS_WIDTH = 48  # What an axis of numbers takes, with its title.
PANEL_GAP = 14
WIDE_ROOM = 400  # A width above this is a page's, and one below it is a column's.

_LEGEND_SYMBOL_WIDTH = 38  # What an entry of a legend takes besides its label.
_PREFERRED_MIN_PANEL_WIDTH = 105  # Panels stand side by side only if each gets this much.
_MIN_PANEL_WIDTH = 80

Changes = Mapping[str, Any]  # New values by their dotted path in the Vega-Lite specification, such as "spec.width".
Layout = Callable[[int], Changes]  # Takes the available width.


def available_width(paper_width: str) -> int:
    """Return the width that a chart may fill in a "page" or a "column"."""
    return int(PAPER_WIDTHS[paper_width]) - 2 * PADDING


def apply_changes(chart: Any, changes: Changes) -> None:
    """Set each dotted path to its value, in an Altair chart or its dict. A number in a path indexes a list."""
    for path, value in changes.items():
        *parent_keys, last_key = path.split(".")
        parent = chart
        for key in parent_keys:
            parent = parent[int(key) if key.isdigit() else key]
        parent[last_key] = value


def repeat_changes(path: str, count: int, changes: Changes) -> Changes:
    """Repeat `changes` for each of the `count` charts in the list at `path`, as in "concat.0.width"."""
    repeated = {}
    for index in range(count):
        for name, value in changes.items():
            repeated[f"{path}.{index}.{name}"] = value
    return repeated


def max_text_width(texts: Iterable[object], font_size: float = FONT_SIZE) -> int:
    """Estimate the width of the widest of the texts."""
    return round(font_size * max((width_in_ems(str(text)) for text in texts), default=0))


def wrap_text(text: str, room: float, font_size: float = FONT_SIZE) -> list[str]:
    """Break a text into lines that fit the width `room`: between words or, in too long a word, after -, / or _."""
    lines = [""]
    for word in text.split():
        pieces = [f" {word}"]
        if max_text_width([word], font_size) > room:
            pieces = re.findall(r".[^-/_]*[-/_]?", f" {word}")
        for piece in pieces:
            if lines[-1] and max_text_width([lines[-1] + piece], font_size) > room:
                lines.append("")
            lines[-1] = (lines[-1] + piece).lstrip()
    return lines


def fit_legend(room: int, labels: Iterable[object]) -> Changes:
    """Return the change that puts as many of a legend's entries in a row as fit without being cut short."""
    entry_width = max_text_width(labels) + _LEGEND_SYMBOL_WIDTH
    return {"config.legend.columns": max(1, room // entry_width)}


def legend_fits_one_row(room: int, labels: Iterable[object]) -> bool:
    """Return whether a legend's entries fit side by side, each at its own width, even in a wide font."""
    return sum(max_text_width([label], 1.15 * FONT_SIZE) + _LEGEND_SYMBOL_WIDTH for label in labels) < room


def fit_panels(room: int, headings: Sequence[object], max_width: int = 420) -> tuple[int, int]:
    """Return how many panels stand in a row, and the width of each. There is a panel for each of `headings`."""
    needed_width = max(_PREFERRED_MIN_PANEL_WIDTH, room // 4, max_text_width(headings, 1.1 * FONT_SIZE))
    fitting_columns = (room + PANEL_GAP) // (needed_width + PANEL_GAP)
    columns = max(1, min(len(headings), fitting_columns))
    width = (room + PANEL_GAP) // columns - PANEL_GAP - PADDING
    return columns, max(_MIN_PANEL_WIDTH, min(max_width, width))
