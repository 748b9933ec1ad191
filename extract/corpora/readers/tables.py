"""Tables in any format, read as columns of text."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError, first_line
from probestore.common.messages import counted, warn
from probestore.common.spellings import header_key
from probestore.extract.corpora.columns import Columns, Table, cell_text, dataset_columns
from probestore.extract.corpora.detection.column_kinds import ROWS_TO_JUDGE
from probestore.extract.corpora.detection.guessing import Grid
from probestore.extract.corpora.readers import delimited
from probestore.extract.corpora.readers.delimited import ROWS_ABOVE_HEADER, Row, names_found
from probestore.extract.corpora.readers.list_cells import with_lists
from probestore.extract.corpora.text_files import kind_of, malformed, open_bytes, read_lines, shown

SELF_DESCRIBING = (".jsonl", ".ndjson", ".json", ".parquet")
Notes = tuple[str, ...]


def read_table(path: Path, encoding: str, expected: Collection[str], literal_quotes: bool | None = None) -> Table:
    """Read a table that names its columns. `expected` holds names that mark a row as the header."""
    if kind_of(path) in SELF_DESCRIBING:
        return Table(_read_parquet(path) if kind_of(path) == ".parquet" else _read_json(path, encoding))
    rows, notes = _rows(path, encoding, expected, literal_quotes)
    return _under_header(path, rows, expected, notes) if rows else Table({})


def read_grid(
    path: Path, encoding: str, names: Sequence[str], expected: Collection[str], literal_quotes: bool | None
) -> tuple[Grid, Notes]:
    """Read a table whose columns `--columns` names. A title and a header that it does have are skipped."""
    rows, notes = _rows(path, encoding, [], literal_quotes, len(names))
    first = next((at for at, (_, row, _) in enumerate(rows[:4]) if len(row) >= len(names) and any(row[1:])), 0)
    if any(sum(map(bool, row)) > 1 for _, row, _ in rows[:first]) or len(names) == 1:
        first = 0
    if rows and _is_header([row for _, row, _ in rows[first:]], names, expected):
        first += 1
    notes += _skipped(rows[:first])
    rows = rows[first:]
    width = Counter(len(row) for _, row, _ in rows).most_common(1)[0][0] if rows else 0
    while width > len(names) and not any(any(row[width - 1 :]) for _, row, _ in rows):
        width -= 1
    for number, row, _ in rows:
        if len(row) < width or any(row[width:]):
            raise _other_width(path, number, row, f"{width} fields, as in the other rows")
    columns = [[row[at] for _, row, _ in rows] for at in range(width)]
    return Grid(path, columns, [number for number, _, _ in rows], _starts(rows)), notes


FilledRow = tuple[int, list[str], bool]  # Its line, its cells, and whether an empty row stands above it.


def _is_header(rows: Sequence[list[str]], names: Sequence[str], expected: Collection[str]) -> bool:
    """Whether the first row has two names of columns, or one that stands above labels and is none of them."""
    known = [at for at, cell in enumerate(rows[0][: len(names)]) if names_found([[cell]], [*names, *expected])]
    of_labels = (at for at in known if names[at] not in ("word", "text"))
    return len(known) >= min(2, len(names)) or any(
        all(row[at : at + 1] != [rows[0][at]] for row in rows[1:]) for at in of_labels
    )


def _rows(
    path: Path, encoding: str, expected: Collection[str], literal_quotes: bool | None, width: int = 0
) -> tuple[list[FilledRow], Notes]:
    if kind_of(path) == ".xlsx":
        rows, notes = _sheet_rows(path, expected)
    else:
        rows, notes = delimited.read_rows(path, encoding, expected, literal_quotes, width)
    return [(number, row, not any(rows[at - 1][1])) for at, (number, row) in enumerate(rows) if any(row)], notes


def _starts(rows: Sequence[FilledRow]) -> NDArray[np.bool_]:
    return np.array([at == 0 or after_gap for at, (_, _, after_gap) in enumerate(rows)], bool)


def _skipped(rows: Sequence[FilledRow]) -> Notes:
    above = " / ".join(" ".join(filter(None, row)) for _, row, _ in rows)
    return (f"{counted(len(rows), 'row')} of title or header skipped ({shown(above)})",) if rows else ()


def _other_width(path: Path, number: int, row: list[str], expected: str) -> ProbestoreError:
    return malformed(
        path, number, f"expected {expected}, but found {len(row)}. Quote any field that holds the separator."
    )


def _read_parquet(path: Path) -> Columns:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with open_bytes(path) as file:
        data = pa.BufferReader(file.read())
    try:
        table = pq.read_table(data)
        if b"huggingface" in (table.schema.metadata or {}):
            from datasets import Dataset

            return dataset_columns(Dataset(table))
        return {name: cell_text(values) for name, values in table.to_pydict().items()}
    except (pa.ArrowException, OSError, ValueError) as error:
        raise ProbestoreError(f"{path} is no readable Parquet file ({first_line(error)}). Export it again.") from None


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


def _sheet_rows(path: Path, expected: Collection[str]) -> tuple[list[Row], Notes]:
    from python_calamine import CalamineError, CalamineWorkbook

    with open_bytes(path) as file:
        data = BytesIO(file.read())
    try:
        book = CalamineWorkbook.from_filelike(data)
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except CalamineError as error:
        raise ProbestoreError(f"{path} is no readable spreadsheet ({first_line(error)}). Save it as .xlsx.") from None
    texts = {name: cell_text(rows) for name, rows in sheets.items()}
    filled = {name: rows for name, rows in texts.items() if any(map(any, rows))}
    headed = {name: rows for name, rows in filled.items() if names_found(rows[:ROWS_ABOVE_HEADER], expected)}
    notes: Notes = ()
    if len(headed) == 1 < len(filled):
        filled, notes = headed, (f"the sheet {next(iter(headed))} is read, the only one with a header that is known",)
    if len(filled) > 1:
        raise ProbestoreError(f"{path} has data on several sheets ({', '.join(filled)}). Keep one sheet in each file.")
    return [numbered for rows in filled.values() for numbered in enumerate(rows, 1)], notes


def _under_header(path: Path, rows: list[FilledRow], expected: Collection[str], notes: Notes) -> Table:
    head = [row for _, row, _ in rows[:ROWS_ABOVE_HEADER]]
    filled = [sum(map(bool, row)) for row in head]
    # A title fills fewer cells than the header below it.
    named = [at for at, row in enumerate(head) if names_found([row], expected) and filled[at] >= min(2, max(filled))]
    usual = Counter(filled).most_common(1)[0][0]
    at = named[0] if named else next(at for at, count in enumerate(filled) if count >= max(usual - 1, min(2, usual)))
    number, header, _ = rows[at]
    positions = _positions(path, number, header, expected if named else ())
    width = max(positions.values()) + 1
    body = [row for row in rows[at + 1 :] if row[1] != header]
    for number, row, _ in body:
        if len(row) < width or any(row[len(header) :]):
            raise _other_width(path, number, row, f"{width} fields, as in the header")
    if alike := sum(count >= filled[at] for count in filled[:at]):
        above = counted(alike, "full row")
        warn(f"{path}: line {rows[at][0]} is taken as the header, below {above}. If it is data, use --columns.")
    notes += _skipped([*rows[:at], *(row for row in rows[at + 1 :] if row[1] == header)])
    unnamed = [
        str(at + 1) for at, name in enumerate(header) if not name and any(any(r[at : at + 1]) for _, r, _ in body)
    ]
    notes += (f"column {', '.join(unnamed)} has no name, and is skipped",) if unnamed else ()
    columns = {name: [row[position] for _, row, _ in body] for name, position in positions.items()}
    return Table(
        with_lists(columns, path, [number for number, _, _ in body]),
        _starts(body),
        notes,
        [header, *(row for _, row, _ in body[:ROWS_TO_JUDGE])],
    )


def _positions(path: Path, number: int, header: list[str], expected: Collection[str]) -> dict[str, int]:
    """Each named column's place. Two may share a name only if it means nothing here, and the later is numbered."""
    positions: dict[str, int] = {}
    seen = set()
    for position, name in enumerate(header):
        if name and header_key(name) in seen and names_found([[name]], expected):
            raise malformed(path, number, f"two columns have the same name, {name!r}. Rename one.")
        if name:
            positions[f"{name} ({position + 1})" if header_key(name) in seen else name] = position
            seen.add(header_key(name))
    return positions
