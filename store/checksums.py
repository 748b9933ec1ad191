"""JSON, TOML and Parquet files that carry their own checksum, so that damage is never read as data."""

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
_BLANK = b"00000000"
_BLANK_CHECKSUM = (_PREFIX + _BLANK).decode()
T = TypeVar("T")


def _with_checksum(data: bytes) -> bytes:
    """Fill in the last checksum: the CRC-32 of the file as it is with that checksum blank."""
    at = data.rfind(_PREFIX) + len(_PREFIX)
    before, after = data[:at], data[at + len(_BLANK) :]
    return b"%b%08x%b" % (before, zlib.crc32(after, zlib.crc32(_BLANK, zlib.crc32(before))), after)


def _read(path: Path) -> bytes:
    try:
        return files.read_bytes(path)
    except FileNotFoundError:
        raise DamageError.at(path) from None


def _checked(data: bytes, path: Path) -> bytes:
    if _PREFIX not in data or _with_checksum(data) != data:
        raise DamageError.at(path)
    return data


def read_checked(path: Path) -> bytes:
    return _checked(_read(path), path)


def read_beside_writers(read: Callable[[], T]) -> T:
    """A file that a writer took away is no damage, so `read` is repeated until one file fails twice in a row."""
    failure = ""
    while True:
        try:
            return read()
        except DamageError as error:
            if str(error) == failure:
                raise
            failure = str(error)


def has_checksum(path: Path) -> bool:
    """Whether we wrote the file, whole or not."""
    with suppress(OSError):
        return _PREFIX in files.read_bytes(path)
    return False


def write_commented(path: Path, text: str) -> None:
    """Write text in which `#` starts a comment, with its checksum in the last line."""
    files.write_atomically(path, _with_checksum(f"{text}\n# {_BLANK_CHECKSUM}\n".encode()))


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write `content`, with its checksum under `attributes`, where Zarr allows extra keys."""
    attributes = {**content.get("attributes", {}), "checksum": _BLANK_CHECKSUM}
    rest = {key: value for key, value in content.items() if key != "attributes"}
    files.write_atomically(path, _with_checksum(json.dumps({**rest, "attributes": attributes}).encode()))


def read_json(path: Path) -> dict[str, Any]:
    content = json.loads(read_checked(path))
    del content["attributes"]["checksum"]
    return content


def read_attributes_if_there(path: Path) -> dict[str, Any] | None:
    """For a JSON file that a store can do without, and that a writer may take away at any moment."""
    return read_beside_writers(lambda: read_json(path)["attributes"] if files.exists(path) else None)


def read_zarr_attributes(path: Path) -> dict[str, Any]:
    """Zarr's own tools write a group's file anew, with more in it. The checksum covers the part that we wrote."""
    data = _read(path)
    with suppress(DamageError):
        return json.loads(_checked(data, path))["attributes"]
    try:
        content = json.loads(data)
        names = list(content["attributes"])
        attributes = {name: content["attributes"][name] for name in names[: names.index("checksum") + 1]}
        ours = {"zarr_format": content["zarr_format"], "node_type": content["node_type"], "attributes": attributes}
    except (ValueError, LookupError, TypeError, RecursionError):
        raise DamageError.at(path) from None
    _checked(json.dumps(ours).encode(), path)
    return attributes


def write_table(path: Path, frame: pd.DataFrame, about: dict[str, Any] | None = None) -> None:
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, table.schema, compression="zstd", write_statistics=False) as writer:
        writer.write_table(table)
        # Escaped, so that nothing in `about` can pose as the checksum.
        described = json.dumps(about or {}).replace("probestore-", "probestore\\u002d")
        writer.add_key_value_metadata({"probestore": described, "checksum": _BLANK_CHECKSUM})
    files.write_atomically(path, _with_checksum(sink.getvalue().to_pybytes()))


def read_arrow(path: Path, columns: list[str] | None = None) -> pa.Table:
    """Those of `columns` that it has; by default, all."""
    return pq.ParquetFile(pa.BufferReader(read_checked(path))).read(columns, use_threads=False)


def read_table(path: Path) -> pd.DataFrame:
    return read_arrow(path).to_pandas()


def read_described(path: Path) -> tuple[pq.ParquetFile, dict[str, Any]]:
    """A table's file, checked but not yet decoded, and what was written about it."""
    file = pq.ParquetFile(pa.BufferReader(read_checked(path)))
    return file, json.loads(file.metadata.metadata[b"probestore"])
