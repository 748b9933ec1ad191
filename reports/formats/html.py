"""Write a table as HTML for the report's page.

A table is split into parts that fit the printed page. A part that is too wide for a phone gets the class "wide", and
the style sheet then shows each of its rows as a card. The markup is in `reports/assets/table.html`, a Jinja template
that escapes every text.

A table's *key* (`TableKey`) is its legend: the explanations and footnotes under it. *Key columns* are something else:
the leading columns, such as the model, that tell its rows apart and are repeated in each part of a split table.
"""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from probestore.reports.formats.column_widths import (
    Column,
    WidthRange,
    cell_text,
    count_key_columns,
    drop_constant_columns,
    list_columns,
    split_to_fit,
)
from probestore.reports.formats.key import TableKey, format_heading, format_metric_line
from probestore.reports.table_cells import HighlightedText, Score
from probestore.reports.widths import width_in_ems

_TEMPLATE = Path(__file__).parent.parent / "assets" / "table.html"

# Widths are in ems. page.css chooses the table's font size so that the first two fit.
_PAGE_WIDTH = 64
_PHONE_WIDTH = 28
_COLUMN_GAP = 1
_WRAP_WIDTH = 11  # Text that is longer than this may wrap.
_SMALL_TYPE_SCALE = 0.85  # For the details that follow a score.


def to_html(table: pd.DataFrame) -> str:
    """Return a table as HTML, with the lines above it and the key below it. All its text is escaped."""
    columns = list_columns(table)
    key = TableKey(columns)
    # A line such as "Accuracy (%)" to go above the table if nothing in the table names its only metric, or else "".
    metric_line = format_metric_line(columns)
    constants: list[str] = []
    if sum(_measure(column).minimum for column in columns) > _PAGE_WIDTH:
        columns, constants = drop_constant_columns(columns)

    widths = [_measure(column) for column in columns]
    parts = []
    for indices in split_to_fit(widths, count_key_columns(columns), _PAGE_WIDTH):
        part_columns = [columns[index] for index in indices]
        cells_by_column = [_prepare_cells(column, key) for column in part_columns]
        parts.append(
            {
                "is_wide": sum(widths[index].minimum for index in indices) > _PHONE_WIDTH,
                "headings": [format_heading(column, metric_line) for column in part_columns],
                "rows": zip(*cells_by_column, strict=True),
            }
        )
    return _load_template().render(
        lines_above=[metric_line, "; ".join(constants)],
        parts=parts,
        explanations=key.explanations(),
        footnotes=key.footnotes,
    )


@cache
def _load_template() -> jinja2.Template:
    """Compile the template without its indentation and line breaks, which would make the page much larger."""
    lines = _TEMPLATE.read_text("utf-8").splitlines()
    return jinja2.Environment(autoescape=True).from_string("".join(line.strip() for line in lines))


def _measure(column: Column) -> WidthRange:
    """Measure a column. At its narrowest, a score's details stand under the score."""
    longest_heading_word = max(map(width_in_ems, column.heading.split()), default=0)
    heading = min(longest_heading_word, _WRAP_WIDTH)
    preferred = max(map(width_in_ems, column.texts), default=0)
    if column.scores:
        minimum = max(_measure_stacked_score(score) for score in column.scores)
    else:
        minimum = min(preferred, _WRAP_WIDTH)
    return WidthRange(max(minimum, heading) + _COLUMN_GAP, max(preferred, heading) + _COLUMN_GAP)


def _measure_stacked_score(score: Score) -> float:
    """Measure a score with each detail on a line of its own, and an em for its footnote letters."""
    widths = [_SMALL_TYPE_SCALE * width_in_ems(detail) for detail in score.format_details(percent=True)]
    widths.append(width_in_ems(score.format_value(percent=True)) + 1)
    return max(widths)


def _prepare_cells(column: Column, key: TableKey) -> list[dict[str, Any]]:
    """Return what the template needs for each cell of a column. `kind` says which markup the cell gets."""
    prepared: list[dict[str, Any]] = []
    for cell in column.cells:
        if isinstance(cell, Score):
            prepared.append(
                {
                    "kind": "score",
                    "number": cell.format_value(percent=True),
                    "is_best": bool(cell.extreme),  # "highest" or "lowest" for the best among the models, or else "".
                    "warning": "\n".join(cell.warning_texts),
                    "letters": key.footnote_letters(cell),
                    "details": cell.format_details(percent=True),
                }
            )
        elif isinstance(cell, HighlightedText):
            prepared.append(
                {
                    "kind": "highlighted",
                    "before": cell_text(cell.before),
                    "highlighted": cell_text(cell.highlighted),
                    "after": cell_text(cell.after),
                }
            )
        else:
            text = cell_text(cell)
            prepared.append({"kind": "text", "text": text, "is_long": width_in_ems(text) > _WRAP_WIDTH})
    return prepared
