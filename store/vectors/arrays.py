"""Read a group's vectors through Zarr, checking them as they are read.

A group is the hidden states of one model on one split, as an array of shape (layer, row, dim). A row is a word or a
sentence. Consecutive rows form blocks, and one layer of one block is one file, called a shard. A chunk is a piece of a
shard that has its own checksum. `root` is the store's folder. The array's layout follows from the `Group` alone, so
Zarr's metadata files are never read here. They are written only for users who open a group with xarray.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import Crc32cCodec
from zarr.storage import MemoryStore, StorePath

from probestore.common.errors import AddressError, DamageError, ProbestoreError, build_removed_error
from probestore.store import checksums, extraction_settings, files
from probestore.store.published.published_paths import PublishedPath
from probestore.store.vectors.groups import METADATA, Group, has_damaged_metadata, read_group
from probestore.store.vectors.shards import all_finite, fetch_rows


@dataclass(frozen=True)
class _Layout:
    """All that determines the Zarr metadata of a group's vectors. It is hashable, so that it can be a cache key."""

    shape: tuple[int, int, int]  # (layer, row, dim)
    dtype: str
    chunk_rows: int
    block_rows: int
    unit: str  # "word" or "sentence", which names the dimension of rows.

    @classmethod
    def from_group(cls, group: Group) -> "_Layout":
        shape = (len(group.layers), group.rows, group.dim)
        return cls(shape, group.dtype, group.chunk_rows, group.block_rows, group.table_unit)


def _create_empty_array(layout: _Layout, store: MemoryStore) -> zarr.Array:
    """Create the array of vectors in memory with no data, which makes Zarr work out its metadata."""
    return zarr.create_array(
        store,
        name="vectors",
        shape=layout.shape,
        dtype=layout.dtype,
        chunks=(1, layout.chunk_rows, layout.shape[2]),
        shards=(1, layout.block_rows, layout.shape[2]),
        compressors=Crc32cCodec(),  # Only a checksum, since compression would save just a tenth.
        fill_value=np.nan,
        dimension_names=("layer", layout.unit, "dim"),
        attributes={"coordinates": "empty"},  # Tells xarray that the array `empty` is a coordinate.
    )


@lru_cache(maxsize=64)
def _array_metadata(layout: _Layout) -> Any:
    """Return Zarr's metadata for a layout.

    It is cached because making it takes as long as reading a small array, and a corpus's languages often share one.
    """
    return _create_empty_array(layout, MemoryStore()).metadata


def open_vectors(root: Path, group: Group) -> zarr.Array:
    """Open a group's array for reading, whether or not its metadata is on disk yet."""
    store_path = StorePath(files.zarr_store(group.path(root)), "vectors")
    return zarr.Array(zarr.AsyncArray(_array_metadata(_Layout.from_group(group)), store_path))


def empty_mask(group: Group) -> NDArray[np.bool_]:
    """Return a mask that is true for each row that gave no token."""
    mask = np.zeros(group.rows, bool)
    mask[group.empty_rows] = True
    return mask


def derived_files(group: Group) -> dict[str, bytes]:
    """Return the files that let plain xarray open a group, by their paths in its folder.

    They are the metadata of the vectors, and the coordinates `layer` (layer numbers) and `empty` (see `empty_mask`).
    """
    contents: dict[str, Any] = {}
    store = MemoryStore(contents)
    _create_empty_array(_Layout.from_group(group), store)
    coordinates = [
        ("layer", "layer", np.array(group.layers, np.int64)),
        ("empty", group.table_unit, empty_mask(group)),
    ]
    for name, dimension, values in coordinates:
        zarr.create_array(
            store,
            name=name,
            data=values,
            chunks=values.shape,
            compressors=Crc32cCodec(),
            dimension_names=(dimension,),
            config={"write_empty_chunks": True},
        )
    # The one file at the top is the group's own `zarr.json`, which the store writes itself.
    return {name: data.to_bytes() for name, data in contents.items() if "/" in name}


def pruned_error(root: Path, group: Group) -> ProbestoreError:
    """Return the error for vectors that were deleted to save space, with the command that computes them again."""
    if files.is_published(root):
        return ProbestoreError(f"This needs vectors of {group.describe()} that were not uploaded to {root}.")
    remedy = extraction_settings.explain_how_to_recompute(root, group)
    return ProbestoreError(f"This needs vectors of {group.corpus} that were pruned. {remedy}")


def _current_position(root: Path, group: Group, layer: int) -> tuple[Group, int]:
    """Read a group's description again, and return it with the index of `layer` in its array. Raise if it has none.

    Since the group was looked up, its vectors may have been deleted, and even written again in another order.
    """
    folder = group.path(root)
    current = read_group(folder)
    if current is None and has_damaged_metadata(folder):
        raise DamageError.for_path(folder / METADATA)
    if current is None:
        raise build_removed_error(group.describe())
    if layer not in current.layers:
        raise pruned_error(root, current)
    return current, current.layers.index(layer)


def _read_shard(
    root: Path, group: Group, position: int, block: int, rows: NDArray[np.intp] | None
) -> NDArray[Any] | None:
    """Return one shard's values, or some of its `rows`. Return None if it is missing or damaged."""
    if not group.has_shard(root, position, block):
        return None
    shard = group.shard(root, position, block)
    span = group.block(block)
    try:
        if isinstance(shard, PublishedPath):
            values = fetch_rows(shard, group, block, np.arange(span.stop - span.start) if rows is None else rows)
        else:
            values = np.asarray(open_vectors(root, group)[position, span])
            values = values if rows is None else values[rows]
    except AddressError:
        raise
    except (ValueError, FileNotFoundError):  # Zarr raises these for a failed checksum, and for a folder that is gone.
        return None
    return values if values is not None and all_finite(values) else None


def read_block(root: Path, group: Group, layer: int, block: int, rows: NDArray[np.intp] | None = None) -> NDArray[Any]:
    """Read and check one block of one layer, or some `rows` of it, which are counted from its start.

    The result has the shape (rows, dim) and the group's dtype.
    """

    def read() -> NDArray[Any]:
        current, position = _current_position(root, group, layer)
        values = _read_shard(root, current, position, block, rows)
        # A shard does not say which layer it holds. If the layer has moved meanwhile, raising makes us read again.
        _, position_after = _current_position(root, group, layer)
        if values is None or position_after != position:
            raise DamageError.for_path(group.shard(root, position, block))
        return values

    return checksums.read_with_retries(read)


def read_layer(
    root: Path, group: Group, layer: int, rows: Sequence[int] | NDArray[np.intp] | None = None
) -> NDArray[np.float32]:
    """Read one layer as float32 of shape (rows, dim), block by block so that memory never holds a second copy.

    `rows` are the rows to read, in ascending order. By default all are read.
    """
    row_numbers = np.arange(group.rows) if rows is None else np.asarray(rows)
    vectors = np.empty((len(row_numbers), group.dim), np.float32)
    for block in group.blocks:
        block_rows = group.block(block)
        start, stop = np.searchsorted(row_numbers, [block_rows.start, block_rows.stop])
        if start == stop:
            continue
        is_whole = stop - start == block_rows.stop - block_rows.start
        rows_in_block = None if is_whole else row_numbers[start:stop] - block_rows.start
        vectors[start:stop] = read_block(root, group, layer, block, rows_in_block)
    return vectors
