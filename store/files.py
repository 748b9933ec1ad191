"""Files that appear whole or not at all, and that carry their own checksum."""

import json
import os
import re
import uuid
import zlib
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from probestore.errors import DamageError

PARTIAL = ".partial"
_SEAL = b"probestore-crc32:"
_BLANK = b"00000000"
_BLANK_SEAL = (_SEAL + _BLANK).decode()


def digest(value: Any) -> str:
    """A short, stable hash of anything that JSON can hold."""
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True, default=str).encode())


def digest_frame(frame: pd.DataFrame) -> str:
    """A hash of a table's values that does not depend on the pandas version."""
    state = xxhash.xxh3_64()
    for name in frame:
        for start in range(0, len(frame), 65_536):
            state.update(json.dumps(frame[name].iloc[start : start + 65_536].tolist()).encode())
    return state.hexdigest()


def slug(name: str) -> str:
    """A folder name that is safe on any system, and different for different names."""
    if re.fullmatch(r"[A-Za-z0-9][\w.-]{0,60}(/[\w.-]{1,60})?", name, re.ASCII) and "--" not in name:
        return name.replace("/", "--")
    return re.sub(r"[^A-Za-z0-9]+", "_", name)[:40] + "~" + digest(name)[:8]


def partial_name(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_name(path)
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _with_checksum(data: bytes) -> bytes:
    """Fill in the last seal with the CRC-32 of the file as it is with that seal blank."""
    at = data.rfind(_SEAL) + len(_SEAL)
    before, after = data[:at], data[at + len(_BLANK) :]
    return b"%b%08x%b" % (before, zlib.crc32(after, zlib.crc32(_BLANK, zlib.crc32(before))), after)


def read_sealed(path: Path) -> bytes:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise DamageError.at(path) from None
    if _SEAL not in data or _with_checksum(data) != data:
        raise DamageError.at(path)
    return data


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write `content`, sealed under `attributes`, where Zarr allows extra keys."""
    attributes = {**content.get("attributes", {}), "checksum": _BLANK_SEAL}
    rest = {key: value for key, value in content.items() if key != "attributes"}
    write_atomically(path, _with_checksum(json.dumps({**rest, "attributes": attributes}).encode()))


def read_json(path: Path) -> dict[str, Any]:
    content = json.loads(read_sealed(path))
    del content["attributes"]["checksum"]
    return content


def write_table(path: Path, frame: pd.DataFrame, about: dict[str, Any] | None = None) -> None:
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, table.schema, compression="zstd", write_statistics=False) as writer:
        writer.write_table(table)
        # Escaped, so that nothing in `about` can pose as the seal.
        described = json.dumps(about or {}).replace("probestore-", "probestore\\u002d")
        writer.add_key_value_metadata({"probestore": described, "checksum": _BLANK_SEAL})
    write_atomically(path, _with_checksum(sink.getvalue().to_pybytes()))


def read_arrow(path: Path) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(read_sealed(path))).read(use_threads=False)


def read_table(path: Path) -> pd.DataFrame:
    return read_arrow(path).to_pandas()


def read_about(path: Path) -> dict[str, Any]:
    return json.loads(pq.read_metadata(pa.BufferReader(read_sealed(path))).metadata[b"probestore"])


def folders_in(path: Path) -> list[Path]:
    """The finished subfolders of `path`, in order; none if it does not exist."""
    try:
        with os.scandir(path) as entries:
            return sorted(Path(e.path) for e in entries if e.is_dir() and not e.name.startswith("."))
    except FileNotFoundError:
        return []
