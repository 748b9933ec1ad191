"""Tables for programs and spreadsheets."""

import re
from collections.abc import Iterator, Mapping

import pandas as pd

from probestore.declarations.score_warnings import SEPARATOR
from probestore.reports.cells import Marked, Score, Worded
from probestore.reports.formats.column_widths import columns_of, unnamed_metric

_FORMULA = re.compile(r"\s*[=+@\t\r-]")
_NUMBER = re.compile(r"-?[\d.]+(e[-+]?\d+)?")


def to_csv(table: pd.DataFrame) -> str:
    safe = table.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(_inert))
    return safe.rename(columns=_inert).to_csv(index=False, lineterminator="\n")


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def to_json(table: pd.DataFrame) -> str:
    return table.to_json(orient="records", force_ascii=False, double_precision=15) + "\n"


def one_value_a_cell(table: pd.DataFrame) -> pd.DataFrame:
    """A table for people, with a column of its own for each part of a score. Shares stay fractions, unrounded."""
    columns = columns_of(table)
    flat = [pd.Series([metric] * len(table), name="Metric")] if (metric := unnamed_metric(columns)) else []
    for column in columns:
        flat += _taken_apart(column.heading, [_values(cell) for cell in column.cells])
    return pd.concat(flat, axis=1)


def _taken_apart(heading: str, cells: list[Mapping[str, object]]) -> Iterator[pd.Series]:
    for part in dict.fromkeys(["", *(part for cell in cells for part in cell)]):
        values = pd.Series(
            [cell.get(part) for cell in cells], name=f"{heading}: {part}" if part else heading, dtype=object
        )
        if not part or (values.notna() & (values != "")).any():
            yield values


def _values(cell: object) -> Mapping[str, object]:
    if isinstance(cell, Score):
        own = {"": cell.value, "low": cell.low, "high": cell.high, "layer": cell.layer, "pooling": cell.pooling}
        warning = SEPARATOR.join(notice.text for notice in cell.notices)
        return {**own, **(cell.remark.values if cell.remark else {}), "warning": warning}
    if isinstance(cell, Worded):
        return cell.values
    return {"": str(cell) if isinstance(cell, Marked) else cell}
