"""Read and write JSON, TOML and Parquet files that carry their own checksum, so that damage is never read as data.

A file holds the text "probestore-crc32:" and eight hexadecimal digits, in a place where its format allows extra text.
The digits are the CRC-32 of the whole file with those digits set to zero. The functions that read raise `DamageError`
for a file that is missing or whose checksum is wrong.
"""

import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from probestore.common.errors import DamageError
from probestore.store import files

_PREFIX = b"probestore-crc32:"
_ZEROS = b"00000000"
_BLANK_CHECKSUM = (_PREFIX + _ZEROS).decode()
T = TypeVar("T")


def _fill_in_checksum(data: bytes) -> bytes:
    """Return a file's content with the right digits after the last "probestore-crc32:" in it."""
    start = data.rfind(_PREFIX) + len(_PREFIX)
    before = data[:start]
    after = data[start + len(_ZEROS) :]
    crc = zlib.crc32(before)
    crc = zlib.crc32(_ZEROS, crc)
    crc = zlib.crc32(after, crc)
    return b"%b%08x%b" % (before, crc, after)


def _read_unchecked(path: Path) -> bytes:
    try:
        return files.read_bytes(path)
    except FileNotFoundError:
        raise DamageError.for_path(path) from None


def _require_checksum(data: bytes, path: Path) -> None:
    """Raise `DamageError`, naming `path`, unless `data` carries its right checksum."""
    if _PREFIX not in data or _fill_in_checksum(data) != data:
        raise DamageError.for_path(path)


def read_checked(path: Path) -> bytes:
    """Return a file's content, after checking its checksum."""
    data = _read_unchecked(path)
    _require_checksum(data, path)
    return data


def read_with_retries(read: Callable[[], T]) -> T:
    """Call `read` until it succeeds, or until it raises `DamageError` for the same file twice in a row.

    Reading takes no lock, so a writer may remove a file after `read` has listed it and before it is opened. That is not
    damage, and the next attempt no longer lists the file.
    """
    last_failure = ""
    while True:
        try:
            return read()
        except DamageError as error:
            if str(error) == last_failure:
                raise
            last_failure = str(error)


def has_checksum(path: Path) -> bool:
    """Return whether a file has a checksum, right or wrong, which shows that the store wrote it."""
    with suppress(OSError):
        return _PREFIX in files.read_bytes(path)
    return False


def write_commented(path: Path, text: str) -> None:
    """Write text in which `#` starts a comment, such as TOML, with its checksum in the last line."""
    data = f"{text}\n# {_BLANK_CHECKSUM}\n".encode()
    files.write_atomically(path, _fill_in_checksum(data))


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write `content` with its checksum under the key `attributes`, where Zarr allows extra keys."""
    record = dict(content)
    attributes = record.pop("attributes", {})  # Taken out and put back, so that the checksum comes last in the file.
    record["attributes"] = {**attributes, "checksum": _BLANK_CHECKSUM}
    files.write_atomically(path, _fill_in_checksum(json.dumps(record).encode()))


def read_json(path: Path) -> dict[str, Any]:
    """Return what `write_json` wrote, without the checksum."""
    content = json.loads(read_checked(path))
    del content["attributes"]["checksum"]
    return content


def read_attributes_if_there(path: Path) -> dict[str, Any] | None:
    """Return the `attributes` of an optional JSON file, or None if it is absent or a writer has just removed it."""

    def read() -> dict[str, Any] | None:
        if not files.exists(path):
            return None
        return read_json(path)["attributes"]

    return read_with_retries(read)


def read_zarr_attributes(path: Path) -> dict[str, Any]:
    """Return the checked `attributes` of a Zarr group's metadata file.

    Zarr's own tools, such as `consolidate_metadata`, write the file again with more in it. So if the checksum of the
    whole file is wrong, rebuild the part that the store wrote, and check that.
    """
    data = _read_unchecked(path)
    with suppress(DamageError):
        _require_checksum(data, path)
        return json.loads(data)["attributes"]
    try:
        content = json.loads(data)
        names = list(content["attributes"])
        our_names = names[: names.index("checksum") + 1]
        attributes = {name: content["attributes"][name] for name in our_names}
        original = {"zarr_format": content["zarr_format"], "node_type": content["node_type"], "attributes": attributes}
    except (ValueError, LookupError, TypeError, RecursionError):
        raise DamageError.for_path(path) from None
    _require_checksum(json.dumps(original).encode(), path)
    return attributes


def write_table(path: Path, frame: pd.DataFrame, metadata: dict[str, Any] | None = None) -> None:
    """Write a table as Parquet, with `metadata` as JSON under the metadata key `probestore`."""
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    buffer = pa.BufferOutputStream()
    with pq.ParquetWriter(buffer, table.schema, compression="zstd", write_statistics=False) as writer:
        writer.write_table(table)
        # The hyphen is escaped, so that no text in `metadata` can be mistaken for the checksum's prefix.
        metadata_json = json.dumps(metadata or {}).replace("probestore-", "probestore\\u002d")
        writer.add_key_value_metadata({"probestore": metadata_json, "checksum": _BLANK_CHECKSUM})
    files.write_atomically(path, _fill_in_checksum(buffer.getvalue().to_pybytes()))


def read_arrow(path: Path, columns: list[str] | None = None) -> pa.Table:
    """Read a Parquet file into Arrow: all its columns, or those of `columns` that it has."""
    return pq.ParquetFile(pa.BufferReader(read_checked(path))).read(columns, use_threads=False)


def read_table(path: Path) -> pd.DataFrame:
    return read_arrow(path).to_pandas()


def open_table(path: Path) -> tuple[pq.ParquetFile, dict[str, Any]]:
    """Return a Parquet file that is checked but not yet decoded, and the `metadata` that `write_table` was given."""
    file = pq.ParquetFile(pa.BufferReader(read_checked(path)))
    return file, json.loads(file.metadata.metadata[b"probestore"])
