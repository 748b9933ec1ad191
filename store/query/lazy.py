"""Give stored vectors as lazy xarray arrays and Dask data frames, which read nothing until they are computed.

A group is the vectors of one model on one split, and its rows (words or sentences) are stored in consecutive blocks.
`root` is the store's folder. Each Dask task reads and checks one block of one layer. This module imports Dask and
xarray, which is slow, so import it only when needed.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from probestore.common.label_sets import are_label_sets, parse_label_set
from probestore.store import files
from probestore.store.query.labelled_arrays import labelled_array
from probestore.store.vectors.arrays import empty_mask, pruned_error, read_block
from probestore.store.vectors.groups import CHUNK_ROWS, Group


class _Piece(NamedTuple):
    """The selected rows of one block of one group, which become one partition of a Dask data frame."""

    group: Group
    block: int
    rows: pd.DataFrame


def require_layers(root: Path, group: Group, layers: Sequence[int]) -> None:
    """Raise if any of the layers was deleted, so that a query fails when it is made and not when it is computed."""
    if not set(layers) <= set(group.layers):
        raise pruned_error(root, group)


def labelled_rows(root: Path, group: Group, labels: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    """Return a group's words or sentences that have one of the listed values in each column, indexed by row number.

    `labels` is a filter, such as {"Number": ["Plur"]}. No row matches a column that the group lacks. A row with
    several labels matches if any of them does.
    """
    # `items` is the group's table of text and labels. The column `empty` marks the rows that gave no token.
    table = group.items.read(root).assign(empty=empty_mask(group))
    for column, values in labels.items():
        if column not in table:
            return table.iloc[:0]
        distinct = table[column].unique()
        if are_label_sets(distinct):
            values = [*values, *(label for label in distinct if not set(values).isdisjoint(parse_label_set(label)))]
        table = table[table[column].isin(values)]
    return table


def _split_by_block(group: Group, table: pd.DataFrame, piece_rows: int) -> list[tuple[int, pd.DataFrame]]:
    """Divide a table's rows at each block, and at each multiple of `piece_rows`. Return (block, rows) for each."""
    pieces = table.groupby([table.index // group.block_rows, table.index // piece_rows])
    return [(int(block), rows) for (block, _), rows in pieces]


def _read_rows(root: Path, group: Group, layer: int, block: int, rows: pd.DataFrame) -> NDArray[np.float32]:
    """Read the vectors of some rows of one block, as float32 because sums over float16 overflow."""
    positions_in_block = rows.index.to_numpy() % group.block_rows
    return read_block(root, group, layer, block, positions_in_block).astype(np.float32)


def data_array(root: Path, group: Group, layers: Sequence[int], table: pd.DataFrame) -> xr.DataArray:
    """Return a lazy array of shape (layer, row, dim), for the rows of a table that `labelled_rows` gave."""
    # Dask reads the whole of any piece that a slice touches. At an address, a piece is therefore one chunk.
    piece_rows = min(CHUNK_ROWS, group.block_rows) if files.is_published(root) else group.block_rows
    blocks = _split_by_block(group, table, piece_rows)

    def read_chunk(block_id: tuple[int, ...]) -> NDArray[np.float32]:
        # Dask passes the chunk's position along each dimension to a parameter of this name.
        layer = layers[block_id[0]]
        block, rows = blocks[block_id[1]]
        return _read_rows(root, group, layer, block, rows)[np.newaxis]

    if blocks:
        row_counts = tuple(len(rows) for _, rows in blocks)
        chunks = ((1,) * len(layers), row_counts, (group.dim,))
        values = da.map_blocks(read_chunk, chunks=chunks, meta=np.empty((0, 0, 0), np.float32))
    else:
        values = da.zeros((len(layers), 0, group.dim))
    attributes = {name: getattr(group, name) for name in ("model", "corpus", "language", "split", "pooling")}
    return labelled_array(values, group.table_unit, layers, table, attributes)


def data_frame(root: Path, layer: int, tables: Sequence[tuple[Group, pd.DataFrame]]) -> dd.DataFrame:
    """Return a lazy frame of one layer of several groups, each given with the table that `labelled_rows` gave for it.

    Its columns are the corpus, language, split and row, then the text and labels, and then `dim_0`, `dim_1` and so on.
    """
    leading_columns = ["corpus", "language", "split", "row"]
    pieces = []
    empty_tables = []
    offset = 0
    for group, table in tables:
        table = table.assign(corpus=group.corpus, language=group.language, split=group.split, row=table.index)
        other_columns = [name for name in table if name not in leading_columns]
        empty_tables.append(table[leading_columns + other_columns].iloc[:0])
        # Each group's index is shifted by whole blocks, so it is unique and still tells a row's place in its block.
        offset = math.ceil(offset / group.block_rows) * group.block_rows
        for block, rows in _split_by_block(group, table, group.block_rows):
            pieces.append(_Piece(group, block, rows.set_axis(rows.index + offset)))
        offset += group.rows
    first_group, _ = tables[0]
    vector_columns = [f"dim_{number}" for number in range(first_group.dim)]
    # Dask's `meta` is an empty frame with the right columns and types.
    meta = pd.concat([pd.concat(empty_tables), pd.DataFrame(columns=vector_columns, dtype=np.float32)], axis=1)
    if not pieces:
        return dd.from_pandas(meta)
    return dd.from_map(partial(_read_piece, root, layer, meta), pieces, meta=meta, enforce_metadata=False)


def _read_piece(root: Path, layer: int, meta: pd.DataFrame, piece: _Piece, columns: Any = None) -> pd.DataFrame:
    """Return one partition of `data_frame`. Dask passes `columns`, one name or several, if it needs only those."""
    group, block, rows = piece
    all_columns = list(meta)
    if columns is None:
        columns = all_columns
    elif isinstance(columns, str):
        columns = [columns]
    columns = list(columns)
    text_columns = all_columns[: -group.dim]
    vector_columns = all_columns[-group.dim :]
    table = rows.reindex(columns=text_columns, fill_value="")
    if not set(columns).isdisjoint(vector_columns):  # A query on text and labels alone reads no vector.
        vectors = _read_rows(root, group, layer, block, rows)
        table = pd.concat([table, pd.DataFrame(vectors, index=table.index, columns=vector_columns)], axis=1)
    return table[columns]
