"""Write a shard of vectors, or fetch part of one from an address.

A shard is the file that holds one layer for one block (a run of rows), in Zarr's sharded layout.
The vectors are those of a `Group`: one model on one split. A shard is its chunks (shorter runs of rows) one after
another, and then an index of each chunk's offset and size. Each chunk and the index are followed by a CRC-32C checksum.

Zarr's own writer copies each value several times, and would take most of the time of an extraction on a GPU. The tests
check that these bytes equal Zarr's, and all reading from a disk goes through Zarr.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from probestore.store import files
from probestore.store.published.published_paths import PublishedPath
from probestore.store.vectors.groups import CHECKSUM_BYTES, Group

_SHARE_WORTH_A_REQUEST = 0.03  # Unwanted bytes up to this proportion of the wanted ones are fetched with them.
_NO_CHUNK = 2**64 - 1  # In the index, both the offset and the size of a chunk that lies past the last row.
# The bits of +inf and -inf in float16. The bits of every NaN are above those of the infinity of its sign.
_POSITIVE_INFINITY_BITS = 0x7C00
_NEGATIVE_INFINITY_BITS = 0xFC00


def all_finite(values: NDArray[Any]) -> bool:
    """Return whether an array holds no inf and no NaN."""
    if values.dtype != np.float16:
        return bool(np.isfinite(values).all())
    # NumPy emulates float16, so comparing the bits is many times faster. Positive values are the greatest when the
    # bits are read as signed integers, and negative values when they are read as unsigned.
    if values.view(np.int16).max(initial=0) >= _POSITIVE_INFINITY_BITS:
        return False
    return bool(values.view(np.uint16).max(initial=0) < _NEGATIVE_INFINITY_BITS)


def write_shard(root: Path, group: Group, position: int, block: int, values: NDArray[Any]) -> None:
    """Write one block of the layer at index `position` of `group.layers`. `values` is (rows, dim) in `group.dtype`."""
    rows = group.block(block)
    if values.shape != (rows.stop - rows.start, group.dim):
        raise ValueError(f"Block {block} of {group.describe()} cannot have the shape {values.shape}.")
    files.write_atomically(group.shard(root, position, block), *encode_shard(group, values))


def encode_shard(group: Group, values: NDArray[Any]) -> Iterator[memoryview | bytes]:
    """Yield a shard's content in order, without copying more of `values` than it must."""
    index = np.full((group.block_rows // group.chunk_rows, 2), _NO_CHUNK, "<u8")  # (offset, size) for each chunk.
    little_endian = values.dtype.newbyteorder("<")
    for number, start in enumerate(range(0, len(values), group.chunk_rows)):
        chunk = np.ascontiguousarray(values[start : start + group.chunk_rows], little_endian)
        padding_rows = group.chunk_rows - len(chunk)
        if padding_rows:
            chunk = np.pad(chunk, ((0, padding_rows), (0, 0)), constant_values=np.nan)
        size = chunk.nbytes + CHECKSUM_BYTES
        index[number] = (number * size, size)
        yield from _bytes_and_checksum(chunk)
    yield from _bytes_and_checksum(index)


def _bytes_and_checksum(values: NDArray[Any]) -> tuple[memoryview, bytes]:
    as_bytes = values.reshape(-1).view(np.uint8)
    return as_bytes.data, google_crc32c.value(as_bytes).to_bytes(CHECKSUM_BYTES, "little")


def fetch_rows(shard: PublishedPath, group: Group, block: int, rows: NDArray[np.intp]) -> NDArray[Any] | None:
    """Return some rows of a shard at an address, counted from its block's start, or None if a checksum is wrong.

    Only their chunks are fetched, and not the rows of NaN that fill up the last chunk.
    """
    dtype = np.dtype(group.dtype).newbyteorder("<")
    row_bytes = group.dim * dtype.itemsize
    chunk_bytes = group.chunk_rows * row_bytes
    block_rows = group.block(block).stop - group.block(block).start
    chunk_numbers, chunk_of_row = np.unique(rows // group.chunk_rows, return_inverse=True)
    ranges = []
    for number in chunk_numbers.tolist():
        start = number * (chunk_bytes + CHECKSUM_BYTES)
        filled_rows = min(group.chunk_rows, block_rows - number * group.chunk_rows)
        ranges.append((start, start + filled_rows * row_bytes))
        ranges.append((start + chunk_bytes, start + chunk_bytes + CHECKSUM_BYTES))
    max_gap = int(_SHARE_WORTH_A_REQUEST * chunk_bytes * len(chunk_numbers))
    pieces = shard.publication.read_ranges(shard.inner, ranges, max_gap)

    chunks = np.full((len(chunk_numbers), group.chunk_rows, group.dim), np.nan, dtype)
    for chunk, data, checksum in zip(chunks, pieces[::2], pieces[1::2], strict=True):
        values = np.frombuffer(data, dtype).reshape(-1, group.dim)
        chunk[: len(values)] = values
        if _bytes_and_checksum(chunk)[1] != checksum:
            return None
    return chunks[chunk_of_row, rows % group.chunk_rows]
