"""Named columns of text: what every reader of tables and data sets gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A cell is text, or a list of texts where a row holds a sentence's words.
Columns = dict[str, list[Any]]


@dataclass(frozen=True)
class Table:
    columns: Columns
    # The rows that come first, or after an empty one. JSON and Parquet have no such rows.
    starts: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, bool))
    notes: tuple[str, ...] = ()
    first_rows: Sequence[Sequence[str]] = ()  # With the header, as they stand in a text file or a sheet.
    is_declared: bool = False  # Whether `--columns` gave the names.


def cell_text(value: Any, depth: int = 0) -> Any:
    """`NA`, `nan` and `01` stay as typed; a spreadsheet's 3.0 is 3."""
    if isinstance(value, list):
        if depth > 500:  # Python 3.11 gives up by here, and later ones only at twice the depth.
            raise RecursionError
        return [cell_text(item, depth + 1) for item in value]
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def dataset_columns(dataset: Any) -> Columns:
    """A data set's columns, with class numbers turned into the names that its features give."""
    columns = {}
    for name, values in dataset.to_dict().items():
        feature = dataset.features[name]
        if classes := getattr(getattr(feature, "feature", feature), "names", None):
            names = dict(enumerate(classes))
            values = [[names.get(n) for n in v] if isinstance(v, list) else names.get(v) for v in values]
        columns[name] = cell_text(values)
    return columns


def holds_lists(cells: Sequence[object]) -> bool:
    return any(isinstance(cell, list) for cell in cells)
