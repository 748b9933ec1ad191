"""Decode Parquet files, JSON files and Excel workbooks into cells of text, for `tables.py`.

Parquet and JSON name their own columns. A sheet gives rows, among which the header has still to be found. The
libraries for the binary formats are imported only when such a file is read.
"""

import json
from collections.abc import Collection
from io import BytesIO
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError, summarise_error
from probestore.common.spellings import header_key
from probestore.extract.corpora.columns import Columns, read_dataset_columns, to_cell_text
from probestore.extract.corpora.readers.delimited import ROWS_TO_SEARCH_FOR_HEADER, Row, count_header_names
from probestore.extract.corpora.text_files import build_line_error, open_bytes, read_lines

_LINES_TO_SNIFF = 5


def read_parquet(path: Path) -> Columns:
    """Return a Parquet file's columns. If the `datasets` library wrote it, class numbers are replaced by names."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with open_bytes(path) as file:
        data = pa.BufferReader(file.read())
    try:
        table = pq.read_table(data)
        if b"huggingface" in (table.schema.metadata or {}):
            from datasets import Dataset

            return read_dataset_columns(Dataset(table))
        return {name: to_cell_text(values) for name, values in table.to_pydict().items()}
    except (pa.ArrowException, OSError, ValueError) as error:
        raise ProbestoreError(
            f"{path} is not a readable Parquet file ({summarise_error(error)}). Export it again."
        ) from None


def read_json(path: Path, encoding: str) -> Columns:
    """Return the columns of a JSON array of objects, or of JSON Lines. Objects that hold nothing are left out."""
    records = _read_json_records(path, encoding)
    # Keys that differ only in case or spacing are one column. The earliest record's spelling is written last, and wins.
    names_by_key = {}
    for record in reversed(records):
        for name in record:
            names_by_key[header_key(name)] = name.strip()

    rows = []
    for record in records:
        try:
            row = {header_key(name): to_cell_text(value) for name, value in record.items()}
        except RecursionError:
            raise ProbestoreError(f"{path} holds lists that are nested too deeply to be a corpus.") from None
        if any(row.values()):
            rows.append(row)

    columns = {}
    for key, name in names_by_key.items():
        columns[name] = [row.get(key, "") for row in rows]
    return columns


def _read_json_records(path: Path, encoding: str) -> list[dict[str, Any]]:
    """Return the objects in a JSON array, or on the lines of a JSON Lines file."""
    lines = list(read_lines(path, encoding))
    if "".join(lines[:_LINES_TO_SNIFF]).lstrip().startswith("["):
        values = _parse_json(path, "".join(lines), line_number=None)
        return [_require_object(path, value, line_number=1) for value in values]
    records = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            records.append(_require_object(path, _parse_json(path, line, number), number))
    return records


def _parse_json(path: Path, text: str, line_number: int | None) -> Any:
    """Parse one line of a file, or the whole file if `line_number` is None."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise build_line_error(path, line_number or error.lineno, f"this is not JSON ({error.msg}).") from None
    except RecursionError:
        raise build_line_error(path, line_number or 1, "this JSON is nested too deeply to be a corpus.") from None


def _require_object(path: Path, value: Any, line_number: int) -> dict[str, Any]:
    """Return `value` if it is a JSON object, and raise otherwise."""
    if not isinstance(value, dict):
        raise build_line_error(path, line_number, 'expected an object, such as {"text": "…", "label": "…"}.')
    return value


def read_sheet_rows(path: Path, header_names: Collection[str]) -> tuple[list[Row], tuple[str, ...]]:
    """Return the rows of a workbook's one sheet of data, and any note for the user.

    Of several sheets that hold something, one is chosen only if no other has any of `header_names` in its first rows.
    """
    sheets = _read_filled_sheets(path)
    if not sheets:
        return [], ()
    names = list(sheets)
    notes: tuple[str, ...] = ()
    if len(sheets) > 1:
        names = [name for name in sheets if count_header_names(sheets[name][:ROWS_TO_SEARCH_FOR_HEADER], header_names)]
        if len(names) != 1:
            raise ProbestoreError(
                f"{path} has data on several sheets ({', '.join(sheets)}). Keep one sheet in each file."
            )
        notes = (f"the sheet {names[0]} is read, the only one with a header that is known",)
    return [Row(number, cells) for number, cells in enumerate(sheets[names[0]], 1)], notes


def _read_filled_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Return the rows of each sheet that is not empty, by the sheet's name."""
    from python_calamine import CalamineError, CalamineWorkbook

    with open_bytes(path) as file:
        data = BytesIO(file.read())
    try:
        book = CalamineWorkbook.from_filelike(data)
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except CalamineError as error:
        raise ProbestoreError(
            f"{path} is not a readable spreadsheet ({summarise_error(error)}). Save it as .xlsx."
        ) from None
    text_sheets = {name: to_cell_text(rows) for name, rows in sheets.items()}
    return {name: rows for name, rows in text_sheets.items() if any(map(any, rows))}
