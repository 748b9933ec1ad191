"""Tables in any format, read as columns of text under their header."""

import csv
import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from probestore.errors import ProbestoreError, first_line
from probestore.extract.corpora.columns import Columns, cell_text, dataset_columns, header_key
from probestore.extract.corpora.text import MOST_FILE_BYTES, check_size, malformed, read_lines
from probestore.messages import say

SUFFIXES = (".csv", ".xlsx", ".jsonl", ".ndjson", ".json", ".parquet")
_ROWS_ABOVE_HEADER = 30
_SEPARATORS = "\t,;|"

Row = tuple[int, list[str]]


def read_table(path: Path, encoding: str, expected: Collection[str]) -> Columns:
    """Read a table. `expected` holds names that mark a row as the header."""
    check_size(path)
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return _read_parquet(path)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _read_json(path, encoding)
    rows = _sheet_rows(path, expected) if suffix == ".xlsx" else _delimited_rows(path, encoding, expected)
    return _under_header(path, rows, expected)


def has_header(path: Path, encoding: str, expected: Collection[str]) -> bool:
    head = list(islice(read_lines(path, encoding), _ROWS_ABOVE_HEADER))
    return any(_names_found(_loose_rows(head, separator)[:5], expected) for separator in _SEPARATORS)


def _read_parquet(path: Path) -> Columns:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.read_table(path)
    except (pa.ArrowException, OSError) as error:
        raise ProbestoreError(f"{path} is no readable Parquet file ({first_line(error)}). Export it again.") from None
    if b"huggingface" in (table.schema.metadata or {}):
        from datasets import Dataset

        return dataset_columns(Dataset(table))
    return {name: cell_text(values) for name, values in table.to_pydict().items()}


def _read_json(path: Path, encoding: str) -> Columns:
    lines = list(read_lines(path, encoding))
    is_array = "".join(lines[:5]).lstrip().startswith("[")
    records = []
    for number, text in [(1, "".join(lines))] if is_array else enumerate(lines, 1):
        try:
            parsed = json.loads(text) if text.strip() else {}
        except json.JSONDecodeError as error:
            raise malformed(path, error.lineno if is_array else number, f"this is not JSON ({error.msg}).") from None
        except RecursionError:
            raise malformed(path, number, "this JSON is nested too deeply to be a corpus.") from None
        for record in parsed if is_array else [parsed]:
            if not isinstance(record, dict):
                raise malformed(path, number, 'expected an object, such as {"text": "…", "label": "…"}.')
            records.append(record)
    names = {header_key(name): name.strip() for record in reversed(records) for name in record}
    try:
        keyed = [{header_key(name): cell_text(value) for name, value in record.items()} for record in records]
    except RecursionError:
        raise ProbestoreError(f"{path} holds lists that are nested too deeply to be a corpus.") from None
    return {name: [record.get(key, "") for record in keyed if any(record.values())] for key, name in names.items()}


def _sheet_rows(path: Path, expected: Collection[str]) -> list[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except CalamineError as error:
        raise ProbestoreError(f"{path} is no readable spreadsheet ({first_line(error)}). Save it as .xlsx.") from None
    texts = {name: cell_text(rows) for name, rows in sheets.items()}
    filled = {name: rows for name, rows in texts.items() if any(map(any, rows))}
    headed = {name: rows for name, rows in filled.items() if _names_found(rows[:_ROWS_ABOVE_HEADER], expected)}
    if len(headed) == 1 < len(filled):
        say(f"{path}: reading the sheet {next(iter(headed))}, the only one with a header that is known.")
        filled = headed
    if len(filled) > 1:
        raise ProbestoreError(f"{path} has data on several sheets ({', '.join(filled)}). Keep one sheet in each file.")
    return [numbered for rows in filled.values() for numbered in enumerate(rows, 1)]


def _loose_rows(lines: Iterable[str], separator: str) -> list[list[str]]:
    csv.field_size_limit(MOST_FILE_BYTES)
    return [row for row in csv.reader(lines, delimiter=separator) if any(cell.strip() for cell in row)]


def _names_found(rows: Iterable[list[str]], expected: Collection[str]) -> int:
    keys = {header_key(name) for name in expected}
    return max((sum(header_key(cell) in keys for cell in row) for row in rows), default=0)


def _separator(head: list[str], expected: Collection[str]) -> str:
    """The separator under which the header shows, or else under which most rows agree in width."""

    def fit(separator: str) -> tuple[int, float]:
        rows = _loose_rows(head, separator)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        agreement = max(widths.values(), default=0) / max(len(rows), 1)
        return _names_found([row for row in rows[:_ROWS_ABOVE_HEADER] if len(row) > 1], expected), round(agreement, 1)

    best = max(_SEPARATORS, key=fit)
    one_column = not fit(best)[0] and _names_found(_loose_rows(head, "\t")[:1], expected)
    return "\t" if one_column else best


def _delimited_rows(path: Path, encoding: str, expected: Collection[str]) -> list[Row]:
    separator = _separator(list(islice(read_lines(path, encoding), 200)), expected)

    def parse(quoting: Any) -> Iterator[Row]:
        # A blank after a closing quote would otherwise be an error.
        lines = (
            line.rstrip(" \n") + "\n" if line.rstrip(" \n").endswith('"') else line
            for line in read_lines(path, encoding)
        )
        reader = csv.reader(lines, delimiter=separator, quoting=quoting, strict=True, skipinitialspace=True)
        start = 1
        try:
            for row in reader:
                yield start, cell_text(row)
                start = reader.line_num + 1
        except csv.Error as error:
            raise malformed(
                path, start, f'a quotation mark is out of place ({error}). Inside a field, write it as "".'
            ) from None

    try:
        return list(parse(csv.QUOTE_MINIMAL))
    except ProbestoreError:
        # Tab-separated text is often saved with its quotation marks as they are.
        plain = list(parse(csv.QUOTE_NONE))
        if separator != "\t" or len({len(row) for _, row in plain if any(row[1:])}) > 1:
            raise
        return plain


def _under_header(path: Path, rows: list[Row], expected: Collection[str]) -> Columns:
    rows = [(number, row) for number, row in rows if any(row)]
    if not rows:
        return {}
    head = [row for _, row in rows[:_ROWS_ABOVE_HEADER]]
    filled = [sum(map(bool, row)) for row in head]
    # A title fills fewer cells than the header below it.
    named = [at for at, row in enumerate(head) if _names_found([row], expected) and filled[at] >= min(2, max(filled))]
    usual = Counter(filled).most_common(1)[0][0]
    at = named[0] if named else next(at for at, count in enumerate(filled) if count >= max(usual - 1, min(2, usual)))
    number, header = rows[at]
    positions = {name: position for position, name in enumerate(header) if name}
    if len({header_key(name) for name in positions}) < filled[at]:
        raise malformed(path, number, "two columns have the same name. Rename one.")
    width = max(positions.values()) + 1
    body = [(number, row) for number, row in rows[at + 1 :] if row != header]
    for number, row in body:
        if len(row) < width or any(row[len(header) :]):
            raise malformed(
                path, number, f"expected {width} fields, as in the header, but found {len(row)}. "
                "Quote any field that holds the separator.",
            )  # fmt: skip
    return {name: [row[position] for _, row in body] for name, position in positions.items()}
