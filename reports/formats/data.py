"""Write tables as CSV and JSON, for programs and spreadsheets."""

import re
from collections.abc import Iterator, Mapping

import pandas as pd

from probestore.declarations.score_warnings import SEPARATOR
from probestore.reports.formats.column_widths import find_unnamed_metric, list_columns
from probestore.reports.table_cells import HighlightedText, Score, TextWithValues

_FORMULA_START = re.compile(r"\s*[=+@\t\r-]")
_NUMBER = re.compile(r"-?[\d.]+(e[-+]?\d+)?")


def to_csv(table: pd.DataFrame, with_header: bool = True) -> str:
    """Return a table as CSV in which no text can run as a spreadsheet formula."""
    safe_table = table.apply(_escape_column).rename(columns=_escape_formula)
    return safe_table.to_csv(index=False, header=with_header, lineterminator="\n")


def _escape_column(column: pd.Series) -> pd.Series:
    return column if pd.api.types.is_numeric_dtype(column) else column.map(_escape_formula)


def _escape_formula(cell: object) -> object:
    """Put an apostrophe before text that starts like a formula, which a spreadsheet would otherwise run."""
    if isinstance(cell, str) and _FORMULA_START.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def to_json(table: pd.DataFrame) -> str:
    """Return a table as a JSON list with an object for each row."""
    return table.to_json(orient="records", force_ascii=False, double_precision=15) + "\n"


def flatten_cells(table: pd.DataFrame) -> pd.DataFrame:
    """Turn a table that is laid out for reading into one with a plain value in each cell.

    A column of scores such as "Accuracy" becomes "Accuracy", "Accuracy: low", "Accuracy: high" and so on, where low and
    high are the ends of the interval. Proportions stay unrounded fractions, and are not put in per cent. A table that
    does not name its only metric also gets a column "Metric".
    """
    columns = list_columns(table)
    flat_columns = []
    metric = find_unnamed_metric(columns)
    if metric:
        flat_columns.append(pd.Series([metric] * len(table), name="Metric"))
    for column in columns:
        flat_columns += _split_column(column.heading, [_cell_values(cell) for cell in column.cells])
    return pd.concat(flat_columns, axis=1)


def _cell_values(cell: object) -> Mapping[str, object]:
    """Return the plain values in a cell, by name. The main value has the name ""."""
    if isinstance(cell, Score):
        values: dict[str, object] = {
            "": cell.value,
            "low": cell.low,
            "high": cell.high,
            "layer": cell.layer,
            "pooling": cell.pooling,
        }
        # A remark is a few words after the score, such as "unseen" for a language that the model was not trained on.
        if cell.remark:
            values.update(cell.remark.values)
        values["warning"] = SEPARATOR.join(cell.warning_texts)
        return values
    # A text such as "of 1,200" is replaced by the values behind it, such as {"items": 1200}.
    if isinstance(cell, TextWithValues):
        return cell.values
    if isinstance(cell, HighlightedText):
        return {"": str(cell)}
    return {"": cell}


def _split_column(heading: str, cells: list[Mapping[str, object]]) -> Iterator[pd.Series]:
    """Yield the column of main values, and then a column for each other named value that is not blank throughout."""
    yield pd.Series([cell.get("") for cell in cells], name=heading, dtype=object)
    names: list[str] = []
    for cell in cells:
        names += [name for name in cell if name and name not in names]
    for name in names:
        values = pd.Series([cell.get(name) for cell in cells], name=f"{heading}: {name}", dtype=object)
        if (values.notna() & (values != "")).any():
            yield values
