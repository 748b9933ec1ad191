"""Convert a pandas DataFrame or a `datasets.Dataset` to the `Table` that it would give if it were saved and read.

A `Table`, from `extract/corpora/columns.py`, holds each column's cells as text, under the column's name.
"""

from typing import Any

import numpy as np
import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.common.spellings import header_key
from probestore.extract.corpora.columns import (
    Columns,
    Table,
    find_block_starts,
    read_dataset_columns,
    to_cell_text,
)
from probestore.extract.corpora.readers.list_cells import parse_list_columns


def convert_to_table(data: Any, origin: str) -> Table:
    """Return a DataFrame or a data set as columns of text. `origin` names it in messages.

    An empty row is left out. As in a file, it ends a sentence where each row is a word.
    """
    all_columns = _read_frame_columns(data, origin) if isinstance(data, pd.DataFrame) else read_dataset_columns(data)
    if not all_columns:
        return Table({})
    is_cell_filled = [list(map(bool, cells)) for cells in all_columns.values()]
    filled_rows = np.flatnonzero(np.any(is_cell_filled, axis=0))
    columns = {}
    for name, cells in all_columns.items():
        columns[name] = [cells[row] for row in filled_rows]

    # A DataFrame that was read from a CSV file has its lists and objects as text.
    text_columns = {name: cells for name, cells in columns.items() if all(isinstance(cell, str) for cell in cells)}
    columns |= parse_list_columns(text_columns, origin, (filled_rows + 1).tolist())
    return Table(columns, find_block_starts(filled_rows))


def _read_frame_columns(frame: pd.DataFrame, origin: str) -> Columns:
    """Return a DataFrame's columns as text. An index that has a name is a column too, as it is in a saved file."""
    if frame.columns.nlevels > 1:
        raise ProbestoreError(f"{origin} has several levels of column names. Give each column one name.")
    index_names = [name for name in frame.index.names if name is not None and name not in frame]
    if index_names:
        frame = frame.reset_index(level=index_names)
    names = [str(name).strip() for name in frame.columns]
    keys = pd.Index(map(header_key, names))
    if keys.has_duplicates:
        raise ProbestoreError(f"{origin} has two columns named {names[keys.duplicated().argmax()]!r}. Rename one.")
    return {name: to_cell_text(_to_built_in(frame.iloc[:, index].tolist())) for index, name in enumerate(names)}


def _to_built_in(value: Any) -> Any:
    """Turn arrays, sets and tuples into lists, NumPy's scalars into Python's, and `pd.NA` into None, at any depth."""
    if isinstance(value, np.ndarray | np.generic | pd.Series):
        value = value.tolist()
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, dict):
        return {key: _to_built_in(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = list(value)
        for index, item in enumerate(items):
            if type(item) is not str:  # Most items are strings, and skipping the call for them saves time.
                items[index] = _to_built_in(item)
        return items
    return None if value is pd.NA else value
