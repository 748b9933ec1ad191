"""A pandas DataFrame or a `datasets` Dataset, as the table that its file would give."""

from typing import Any

import numpy as np
import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.common.spellings import header_key
from probestore.extract.corpora.columns import Columns, Table, cell_text, dataset_columns, holds_lists
from probestore.extract.corpora.readers.list_cells import with_lists


def as_table(data: Any, origin: str) -> Table:
    """An empty row is left out, and ends a sentence where each row is a word."""
    columns = _frame_columns(data, origin) if isinstance(data, pd.DataFrame) else dataset_columns(data)
    if not columns:
        return Table({})
    is_filled = np.any([list(map(bool, cells)) for cells in columns.values()], axis=0)
    rows = np.flatnonzero(is_filled)
    columns = {name: [cells[row] for row in rows] for name, cells in columns.items()}
    texts = {name: cells for name, cells in columns.items() if not holds_lists(cells)}
    return Table(columns | with_lists(texts, origin, (rows + 1).tolist()), starts=np.diff(rows, prepend=-2) > 1)


def _frame_columns(frame: pd.DataFrame, origin: str) -> Columns:
    """An index that has a name is a column, as it is in a saved file."""
    if frame.columns.nlevels > 1:
        raise ProbestoreError(f"{origin} has several levels of column names. Give each column one name.")
    if named := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(level=named)
    names = [str(name).strip() for name in frame.columns]
    keys = pd.Index(map(header_key, names))
    if keys.has_duplicates:
        raise ProbestoreError(f"{origin} has two columns named {names[keys.duplicated().argmax()]!r}. Rename one.")
    return {name: cell_text(_plain(frame.iloc[:, at].tolist())) for at, name in enumerate(names)}


def _plain(value: Any) -> Any:
    """Python's own lists and None, for arrays and tuples and for pandas's missing values."""
    if isinstance(value, np.ndarray | np.generic | pd.Series):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [item if type(item) is str else _plain(item) for item in value]
    return None if value is pd.NA else value
