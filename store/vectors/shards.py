"""Writing one shard of a group's vectors, in the layout of Zarr's sharding codec.

Zarr's own writer copies each value several times, and would take most of a GPU's extraction. The tests hold these
bytes to its bytes, and all reading goes through Zarr.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from probestore.store import files
from probestore.store.vectors.groups import Group

_NO_CHUNK = 2**64 - 1  # In the index, for both the place and the size of a chunk past the last row.
_CHECKSUM_BYTES = 4


def all_finite(values: NDArray[Any]) -> bool:
    if values.dtype != np.float16:
        return bool(np.isfinite(values).all())
    # NumPy emulates float16, so comparing the bits is many times faster. An exponent of all ones
    # is the top of the signed range for a positive value, and of the unsigned range for a negative.
    return bool(values.view(np.int16).max(initial=0) < 0x7C00 and values.view(np.uint16).max(initial=0) < 0xFC00)


def write_shard(root: Path, group: Group, position: int, block: int, values: NDArray[Any]) -> None:
    """`values` are (rows, dim), in the group's type."""
    rows = group.block(block)
    if values.shape != (rows.stop - rows.start, group.dim):
        raise ValueError(f"Block {block} of {group.describe()} cannot have the shape {values.shape}.")
    files.write_atomically(group.shard(root, position, block), *_pieces(group, values))


def _pieces(group: Group, values: NDArray[Any]) -> Iterator[memoryview | bytes]:
    """The chunks, and then the index of each one's place and size."""
    index = np.full((group.block_rows // group.chunk_rows, 2), _NO_CHUNK, "<u8")
    for number, start in enumerate(range(0, len(values), group.chunk_rows)):
        chunk = np.ascontiguousarray(values[start : start + group.chunk_rows], values.dtype.newbyteorder("<"))
        if lacking := group.chunk_rows - len(chunk):
            chunk = np.pad(chunk, ((0, lacking), (0, 0)), constant_values=np.nan)
        size = chunk.nbytes + _CHECKSUM_BYTES
        index[number] = number * size, size
        yield from _with_checksum(chunk)
    yield from _with_checksum(index)


def _with_checksum(values: NDArray[Any]) -> tuple[memoryview, bytes]:
    data = values.reshape(-1).view(np.uint8)
    return data.data, google_crc32c.value(data).to_bytes(_CHECKSUM_BYTES, "little")
