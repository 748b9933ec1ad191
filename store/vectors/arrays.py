"""A group's Zarr arrays. Their layout follows from the group's attributes alone."""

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

from probestore.common.errors import DamageError, ProbestoreError, removed_meanwhile
from probestore.store import checksums, extraction_settings, files
from probestore.store.vectors.groups import METADATA, Group, has_damaged_metadata, readable
from probestore.store.vectors.shards import all_finite


@dataclass(frozen=True)
class _Layout:
    shape: tuple[int, int, int]
    dtype: str
    chunk_rows: int
    block_rows: int
    unit: str

    @classmethod
    def of(cls, group: Group) -> "_Layout":
        shape = len(group.layers), group.rows, group.dim
        return cls(shape, group.dtype, group.chunk_rows, group.block_rows, group.unit)


def _describe_vectors(layout: _Layout, store: MemoryStore) -> zarr.Array:
    return zarr.create_array(
        store,
        name="vectors",
        shape=layout.shape,
        dtype=layout.dtype,
        chunks=(1, layout.chunk_rows, layout.shape[2]),
        shards=(1, layout.block_rows, layout.shape[2]),
        compressors=Crc32cCodec(),  # Compression would save only a tenth.
        fill_value=np.nan,
        dimension_names=("layer", layout.unit, "dim"),
        attributes={"coordinates": "empty"},
    )


def open_vectors(root: Path, group: Group) -> zarr.Array:
    """The array that `group` describes, whether or not its metadata is on disk yet."""
    place = StorePath(files.zarr_store(group.path(root)), "vectors")
    return zarr.Array(zarr.AsyncArray(_metadata(_Layout.of(group)), place))


@lru_cache(maxsize=64)
def _metadata(layout: _Layout) -> Any:
    """Describing an array takes as long as reading a small one, and the languages of a corpus often share a layout."""
    return _describe_vectors(layout, MemoryStore()).metadata


def empty_mask(group: Group) -> NDArray[np.bool_]:
    mask = np.zeros(group.rows, bool)
    mask[group.empty_rows] = True
    return mask


def derived_files(group: Group) -> dict[str, bytes]:
    """The array's metadata and coordinates, which let plain xarray open the group."""
    contents: dict[str, Any] = {}
    store = MemoryStore(contents)
    _describe_vectors(_Layout.of(group), store)
    coordinates = (("layer", "layer", np.array(group.layers, np.int64)), ("empty", group.unit, empty_mask(group)))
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
    return {name: data.to_bytes() for name, data in contents.items() if "/" in name}


def _as_it_is_now(root: Path, group: Group, layer: int) -> Group:
    """Since the group was looked up, it may have been pruned or removed, and even refilled in another order."""
    folder = group.path(root)
    now = next(iter(readable([folder])), None)
    if now is None and has_damaged_metadata(folder):
        raise DamageError.at(folder / METADATA)
    if now is None:
        raise removed_meanwhile(group.describe())
    if layer not in now.layers:
        raise pruned_error(root, now)
    return now


def pruned_error(root: Path, group: Group) -> ProbestoreError:
    return ProbestoreError(
        f"This needs vectors of {group.corpus} that were pruned. {extraction_settings.bringing_back(root, group)}"
    )


def _read_shard(root: Path, group: Group, position: int, block: int) -> NDArray[Any] | None:
    """None unless it is there and whole."""
    if not group.has_shard(root, position, block):
        return None
    try:
        values = np.asarray(open_vectors(root, group)[position, group.block(block)])
    except (ValueError, FileNotFoundError):  # Zarr's words for a failed checksum, and for a folder that has gone.
        return None
    return values if all_finite(values) else None


def read_block(root: Path, group: Group, layer: int, block: int) -> NDArray[Any]:
    """One block of one layer, checked: (rows, dim)."""

    def read() -> NDArray[Any]:
        before = _as_it_is_now(root, group, layer)
        position = before.layers.index(layer)
        values = _read_shard(root, before, position, block)
        # A shard does not say which layer it holds. If the layer has moved meanwhile, failing makes us read again.
        after = _as_it_is_now(root, group, layer)
        if values is None or after.layers.index(layer) != position:
            raise DamageError.at(group.shard(root, position, block))
        return values

    return checksums.read_beside_writers(read)


def read_layer(
    root: Path, group: Group, layer: int, rows: Sequence[int] | NDArray[np.intp] | None = None
) -> NDArray[np.float32]:
    """One layer as float32 (rows, dim), with no second copy of it in memory. `rows` must ascend."""
    wanted = np.arange(group.rows) if rows is None else np.asarray(rows)
    features = np.empty((len(wanted), group.dim), np.float32)
    for block in group.blocks:
        span = group.block(block)
        start, stop = np.searchsorted(wanted, [span.start, span.stop])
        if start == stop:
            continue
        values = read_block(root, group, layer, block)
        features[start:stop] = values if stop - start == len(values) else values[wanted[start:stop] - span.start]
    return features
