"""Files that appear whole or not at all, and that carry their own checksum."""

import json
import os
import re
import time
import uuid
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from probestore.errors import DamageError

PARTIAL = ".partial"
_SEAL = b"probestore-crc32:"
_BLANK = b"00000000"
_BLANK_SEAL = (_SEAL + _BLANK).decode()
_PARTIAL_NAME = re.compile(r".*\.[0-9a-f]{32}\.partial")  # Zarr's and ours.
# What file systems, file managers and network drives leave in any folder, beside names that start with a dot.
_CLUTTER = {
    "#recycle", "$recycle.bin", "@eadir", "__macosx", "desktop.ini", "icon\r", "lost+found",
    "system volume information", "thumbs.db",
}  # fmt: skip
T = TypeVar("T")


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


def after(times: Iterable[float]) -> float:
    """Now, or just past the last of `times` if the clock of the machine that wrote it was ahead."""
    return max(time.time(), max(times) + 0.001)


def partial_name(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")


def is_partial(name: str) -> bool:
    return bool(_PARTIAL_NAME.fullmatch(name))


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _CLUTTER


def write_atomically(path: Path, *pieces: bytes | memoryview) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_name(path)
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _with_checksum(data: bytes) -> bytes:
    """Fill in the last seal with the CRC-32 of the file as it is with that seal blank."""
    at = data.rfind(_SEAL) + len(_SEAL)
    before, after = data[:at], data[at + len(_BLANK) :]
    return b"%b%08x%b" % (before, zlib.crc32(after, zlib.crc32(_BLANK, zlib.crc32(before))), after)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise DamageError.at(path) from None


def _checked(data: bytes, path: Path) -> bytes:
    if _SEAL not in data or _with_checksum(data) != data:
        raise DamageError.at(path)
    return data


def read_sealed(path: Path) -> bytes:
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


def has_seal(path: Path) -> bool:
    """Whether we wrote the file, whole or not."""
    with suppress(OSError):
        return _SEAL in path.read_bytes()
    return False


def write_commented(path: Path, text: str) -> None:
    """Write text in which `#` starts a comment, sealed in its last line."""
    write_atomically(path, _with_checksum(f"{text}\n# {_BLANK_SEAL}\n".encode()))


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write `content`, sealed under `attributes`, where Zarr allows extra keys."""
    attributes = {**content.get("attributes", {}), "checksum": _BLANK_SEAL}
    rest = {key: value for key, value in content.items() if key != "attributes"}
    write_atomically(path, _with_checksum(json.dumps({**rest, "attributes": attributes}).encode()))


def read_json(path: Path) -> dict[str, Any]:
    content = json.loads(read_sealed(path))
    del content["attributes"]["checksum"]
    return content


def read_attributes_if_there(path: Path) -> dict[str, Any] | None:
    """For a JSON file that a store can do without, and that a writer may take away at any moment."""
    return read_beside_writers(lambda: read_json(path)["attributes"] if path.exists() else None)


def read_zarr_attributes(path: Path) -> dict[str, Any]:
    """Zarr's own tools write a group's file anew, with more in it. The seal is checked on the part that we wrote."""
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
        # Escaped, so that nothing in `about` can pose as the seal.
        described = json.dumps(about or {}).replace("probestore-", "probestore\\u002d")
        writer.add_key_value_metadata({"probestore": described, "checksum": _BLANK_SEAL})
    write_atomically(path, _with_checksum(sink.getvalue().to_pybytes()))


def read_arrow(path: Path, columns: list[str] | None = None) -> pa.Table:
    """Those of `columns` that it has; by default, all."""
    return pq.ParquetFile(pa.BufferReader(read_sealed(path))).read(columns, use_threads=False)


def read_table(path: Path) -> pd.DataFrame:
    return read_arrow(path).to_pandas()


def read_described(path: Path) -> tuple[pq.ParquetFile, dict[str, Any]]:
    """A table's file, checked but not yet decoded, and what was written about it."""
    file = pq.ParquetFile(pa.BufferReader(read_sealed(path)))
    return file, json.loads(file.metadata.metadata[b"probestore"])


def names_in(path: Path) -> list[str]:
    """The names in a folder, in order; none if it is no folder."""
    try:
        return sorted(os.listdir(path))  # noqa: PTH208 - making a Path of each name takes several times as long
    except (FileNotFoundError, NotADirectoryError):
        return []


def folders_in(path: Path, is_ours: Callable[[str], object] = lambda name: not is_clutter(name)) -> list[Path]:
    """The subfolders of `path` whose name `is_ours`, in order; none if it does not exist."""
    try:
        with os.scandir(path) as entries:
            names = sorted(entry.name for entry in entries if is_ours(entry.name) and entry.is_dir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [path / name for name in names]


def delete_own(folder: Path, is_ours: Callable[[str], object]) -> None:
    """Delete the files whose path from `folder` `is_ours`, and the folders that this empties."""
    for place, _, names in os.walk(folder, topdown=False):
        for path in (Path(place, name) for name in names):
            if is_ours(path.relative_to(folder).as_posix()) or is_partial(path.name):
                path.unlink(missing_ok=True)
        with suppress(OSError):  # It holds something else.
            Path(place).rmdir()


def discard(folder: Path, is_ours: Callable[[str], object]) -> None:
    """As `delete_own`, but so that a reader, or a crash, finds either all of our files or none."""
    doomed = partial_name(folder)
    try:
        folder.rename(doomed)
    except FileNotFoundError:
        return
    delete_own(doomed, is_ours)
    with suppress(OSError):  # Nothing is left of it.
        doomed.rename(folder)


def size_of(path: Path) -> int:
    """The bytes of a file, or of all in a folder. What vanishes meanwhile counts as none."""
    size, inside = 0, [Path(place, name) for place, _, names in os.walk(path) for name in names]
    for file in [path, *inside]:
        with suppress(FileNotFoundError):
            size += file.stat().st_size if file.is_file() else 0
    return size
