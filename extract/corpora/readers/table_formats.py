"""Decode Parquet and JSON files, which name their own columns, into cells of text for `tables.py`.

The libraries for Parquet are imported only when such a file is read.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError, summarise_error
from probestore.common.spellings import header_key
from probestore.extract.corpora.columns import Columns, read_dataset_columns, to_cell_text
from probestore.extract.corpora.text_files import build_line_error, format_excerpt, open_bytes, open_text, read_lines

_LINES_TO_SNIFF = 5
_ROWS_AT_ONCE = 1024
_CHARACTERS_AT_ONCE = 2**20
_MAX_ITEM_CHARACTERS = 2**24
_BETWEEN_ITEMS = re.compile(r"\s*,?\s*")


def read_parquet(path: Path) -> Columns:
    """Return a Parquet file's columns. If the `datasets` library wrote it, class numbers are replaced by names."""
    with _open_parquet(path) as file:
        return _read_arrow_columns(file.read())


def stream_parquet(path: Path) -> Iterator[str]:
    """Yield a Parquet file's rows as JSON Lines, holding few of them at a time."""
    import pyarrow as pa

    with _open_parquet(path) as file:
        for batch in file.iter_batches(_ROWS_AT_ONCE):
            columns = _read_arrow_columns(pa.Table.from_batches([batch], file.schema_arrow))
            for cells in zip(*columns.values(), strict=True):
                yield json.dumps(dict(zip(columns, cells, strict=True)), ensure_ascii=False) + "\n"


@contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with open_bytes(path) as file:
        try:
            yield pq.ParquetFile(file, buffer_size=_CHARACTERS_AT_ONCE, pre_buffer=False)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise ProbestoreError(
                f"{path} is not a readable Parquet file ({summarise_error(error)}). Export it again."
            ) from None


def _read_arrow_columns(table: Any) -> Columns:
    if b"huggingface" in (table.schema.metadata or {}):
        from datasets import Dataset

        return read_dataset_columns(Dataset(table))
    return {name: to_cell_text(values) for name, values in table.to_pydict().items()}


def stream_json(path: Path, encoding: str) -> Iterator[str]:
    """Yield the objects of a JSON array, or of JSON Lines, one to a line, holding few of them at a time."""
    with open_text(path, encoding) as file:
        text = file.read(_CHARACTERS_AT_ONCE).lstrip("\ufeff \t\r\n")
        if not text.startswith("["):
            yield from read_lines(path, encoding)
            return
        decoder = json.JSONDecoder()
        position = 1
        while True:
            gap = _BETWEEN_ITEMS.match(text, position)
            position = gap.end() if gap else position
            if text.startswith("]", position):
                return
            try:
                item, position = decoder.raw_decode(text, position)
            except (json.JSONDecodeError, RecursionError) as error:  # The item may go on in the text that follows.
                more = file.read(_CHARACTERS_AT_ONCE)
                if not more or len(text) - position > _MAX_ITEM_CHARACTERS:
                    start = format_excerpt(text[position:], 40)
                    raise ProbestoreError(f"{path}: the item that starts {start!r} is not JSON.") from error
                text = text[position:] + more
                position = 0
            else:
                yield json.dumps(item, ensure_ascii=False) + "\n"


def read_json(path: Path, encoding: str) -> Columns:
    """Return the columns of a JSON array of objects, or of JSON Lines. Objects that hold nothing are left out."""
    records = _read_json_records(path, encoding)
    # Keys that differ only in case or spacing are one column. The earliest record's spelling is written last, and wins.
    names_by_key = {}
    for record in reversed(records):
        for name in record:
            names_by_key[header_key(name)] = to_cell_text(name)

    rows = []
    for record in records:
        try:
            row = {header_key(name): to_cell_text(value) for name, value in record.items()}
        except RecursionError:
            raise ProbestoreError(f"{path} holds values that are nested too deeply to be a corpus.") from None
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
    if lines and lines[0].strip() == "{":
        _parse_json(path, "".join(lines), line_number=None)  # This names the line of any fault.
        raise ProbestoreError(
            f"{path} is one JSON object, and not a list of them with one for each text. Export its items as JSON "
            'Lines, such as {"text": "…", "label": "…"} on each line.'
        )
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
    """Return `value` if it is a JSON object, or one that holds it if it is a text. Raise for anything else."""
    if isinstance(value, str):
        return {"text": value}
    if not isinstance(value, dict):
        raise build_line_error(path, line_number, 'expected an object, such as {"text": "…", "label": "…"}.')
    return value
