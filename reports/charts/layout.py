"""Charts at a paper's widths. Each is drawn for a page, and carries the changes that make it fit a column."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from probestore.reports.widths import ems

# In CSS pixels, of which an inch has 96.
WIDTHS = {"page": 16 / 2.54 * 96, "column": 7.7 / 2.54 * 96}
TYPE = 10  # The smallest text. That is 7.5 pt, so a chart that comes out a little wide can be scaled down.
PADDING = 4
AXIS = 48  # What an axis of numbers takes, with its title.
GAP = 14  # Between panels.

Changes = Mapping[str, Any]  # Values by their place in the Vega-Lite, such as "spec.width".
Layout = Callable[[int], Changes]  # For a width.


def room_in(width: str) -> int:
    return int(WIDTHS[width]) - 2 * PADDING


def change(chart: Any, changes: Changes) -> None:
    """Works on an Altair chart and on its dict."""
    for path, value in changes.items():
        *parents, last = path.split(".")
        holder = chart
        for step in parents:
            holder = holder[int(step) if step.isdigit() else step]
        holder[last] = value


def widest(texts: Iterable[object], size: float = TYPE) -> int:
    return round(size * max((ems(str(text)) for text in texts), default=0))


def wrapped(text: str, room: float, size: float = TYPE) -> list[str]:
    """Lines end between words, or after a hyphen in a word that is too long for one."""
    lines = [""]
    for word in text.split():
        for piece in [f" {word}"] if widest([word], size) <= room else re.findall(r".[^-/_]*[-/_]?", f" {word}"):
            if lines[-1] and widest([lines[-1] + piece], size) > room:
                lines.append("")
            lines[-1] = (lines[-1] + piece).lstrip()
    return lines


def legend_within(room: int, labels: Iterable[object]) -> Changes:
    """As many entries in a row as fit, each whole."""
    return {"config.legend.columns": max(1, room // (widest(labels) + 38))}


def panels_within(room: int, headings: Sequence[object], most: int = 420) -> tuple[int, int]:
    """How many panels stand in a row, and the width of each."""
    least = max(105, room // 4, widest(headings, 1.1 * TYPE))
    columns = max(1, min(len(headings), (room + GAP) // (least + GAP)))
    return columns, max(80, min(most, (room + GAP) // columns - GAP - 4))
