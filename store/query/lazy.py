"""Lazy xarray and Dask views of groups. Each task reads and checks one block of one layer."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from probestore.store.query.labelled_arrays import labelled_array
from probestore.store.vectors.arrays import empty_mask, pruned_error, read_block
from probestore.store.vectors.groups import Group


def require_layers(root: Path, group: Group, layers: Sequence[int]) -> None:
    """So that a view fails when it is asked for, and not when it is computed."""
    if not set(layers) <= set(group.layers):
        raise pruned_error(root, group)


def labelled_rows(root: Path, group: Group, labels: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    """The group's items that have the given labels, indexed by row."""
    table = group.items.read(root).assign(empty=empty_mask(group))
    for column, values in labels.items():
        table = table[table[column].isin(values)] if column in table else table.iloc[:0]
    return table


def _by_block(group: Group, table: pd.DataFrame) -> list[tuple[int, pd.DataFrame]]:
    return [(int(block), rows) for block, rows in table.groupby(table.index // group.block_rows)]


def _read_rows(root: Path, group: Group, layer: int, block: int, rows: pd.DataFrame) -> NDArray[np.float32]:
    # Widened, because sums over float16 overflow.
    return read_block(root, group, layer, block)[rows.index % group.block_rows].astype(np.float32)


def data_array(root: Path, group: Group, layers: Sequence[int], table: pd.DataFrame) -> xr.DataArray:
    blocks = _by_block(group, table)

    def read(block_id: tuple[int, ...]) -> NDArray[np.float32]:
        return _read_rows(root, group, layers[block_id[0]], *blocks[block_id[1]])[None]

    chunks = ((1,) * len(layers), tuple(len(rows) for _, rows in blocks), (group.dim,))
    meta = np.empty((0, 0, 0), np.float32)
    values = da.map_blocks(read, chunks=chunks, meta=meta) if blocks else da.zeros((len(layers), 0, group.dim))
    about = {name: getattr(group, name) for name in ("model", "corpus", "language", "split", "pooling")}
    return labelled_array(values, group.unit, layers, table, about)


def _partition(
    root: Path, layer: int, meta: pd.DataFrame, piece: tuple[Group, int, pd.DataFrame], columns: Any = None
) -> pd.DataFrame:
    group, block, rows = piece
    names = list(meta) if columns is None else [columns] if isinstance(columns, str) else list(columns)
    dimensions = list(meta)[-group.dim :]
    table = rows.reindex(columns=list(meta)[: -group.dim], fill_value="")
    # A query on text and labels alone reads no vector.
    if not set(names).isdisjoint(dimensions):
        vectors = _read_rows(root, group, layer, block, rows)
        table = pd.concat([table, pd.DataFrame(vectors, index=table.index, columns=dimensions)], axis=1)
    return table[names]


def data_frame(root: Path, layer: int, tables: Sequence[tuple[Group, pd.DataFrame]]) -> dd.DataFrame:
    pieces, heads, offset = [], [], 0
    for group, table in tables:
        place = {name: getattr(group, name) for name in ("corpus", "language", "split")}
        table = table.assign(**place, row=table.index)
        heads.append(table[[*place, "row", *(name for name in table if name not in {*place, "row"})]].iloc[:0])
        # Shifted by whole blocks, so that the index is unique and still tells a row's place in its block.
        offset = -(-offset // group.block_rows) * group.block_rows
        pieces += [(group, block, rows.set_axis(rows.index + offset)) for block, rows in _by_block(group, table)]
        offset += group.rows
    dimensions = [f"dim_{number}" for number in range(tables[0][0].dim)]
    meta = pd.concat([pd.concat(heads), pd.DataFrame(columns=dimensions, dtype=np.float32)], axis=1)
    if not pieces:
        return dd.from_pandas(meta)
    return dd.from_map(partial(_partition, root, layer, meta), pieces, meta=meta, enforce_metadata=False)
