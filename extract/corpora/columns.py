"""Tables as named columns of text: the form that CSV files, spreadsheets, JSON, DataFrames and data sets are read into.

`readers/text_tables.py` then decides what the columns mean.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Each column's cells, by the column's name. A cell is a string, or a list of strings such as a sentence's words.
Columns = dict[str, list[Any]]

# How deeply a cell's lists may be nested. Python 3.11 raises RecursionError by about this depth, and later versions
# only at twice the depth. With a limit of our own, every version of Python refuses the same files.
_MAX_LIST_DEPTH = 500


@dataclass(frozen=True)
class Table:
    """A table whose columns have names.

    Attributes
    ----------
    columns
        The cells, without the header and without empty rows.
    block_starts
        For each row, whether it is the first or follows an empty row. Where each row is a word, these rows start
        sentences. Empty for JSON, Parquet and data sets, which have no empty rows.
    notes
        What the reader skipped or changed, to tell the user.
    first_rows
        The header and the rows below it as they stand in a text file or a sheet, for error messages.
    is_declared
        Whether the columns' names came from `--columns`.
    """

    columns: Columns
    block_starts: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, bool))
    notes: tuple[str, ...] = ()
    first_rows: Sequence[Sequence[str]] = ()
    is_declared: bool = False


def to_cell_text(value: Any, depth: int = 0) -> Any:
    """Return a value as a stripped string, or a list, however nested, as a list of such strings.

    A missing value becomes "", and a spreadsheet's 3.0 becomes "3". Strings such as "NA", "nan" and "01" stay as they
    are. `depth` counts the lists around `value`.
    """
    if isinstance(value, list):
        if depth > _MAX_LIST_DEPTH:
            raise RecursionError
        return [to_cell_text(item, depth + 1) for item in value]
    if value is None or value != value:  # Only NaN and NaT differ from themselves.
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).strip()


def read_dataset_columns(dataset: Any) -> Columns:
    """Return the columns of a `datasets.Dataset`, with class numbers replaced by the names that its features give."""
    columns = {}
    for name, values in dataset.to_dict().items():
        feature = dataset.features[name]
        item_feature = getattr(feature, "feature", feature)  # For a column of lists, this describes their items.
        class_names = getattr(item_feature, "names", None)
        if class_names:
            names_by_number = dict(enumerate(class_names))
            values = [_name_classes(value, names_by_number) for value in values]
        columns[name] = to_cell_text(values)
    return columns


def _name_classes(value: Any, names_by_number: Mapping[int, str]) -> Any:
    """Return the name of a class number, or the names of a list of them. An unknown number, such as -1, gives None."""
    if isinstance(value, list):
        return [names_by_number.get(number) for number in value]
    return names_by_number.get(value)


def holds_lists(cells: Sequence[object]) -> bool:
    """Return whether any of the cells is a list."""
    return any(isinstance(cell, list) for cell in cells)


def find_block_starts(row_numbers: Sequence[int] | NDArray[np.intp]) -> NDArray[np.bool_]:
    """Return which rows are the first or follow a gap, given the rising numbers of the rows that are not empty."""
    return np.diff(row_numbers, prepend=-2) > 1  # The -2 puts a gap before the first row, even if that is row 0.
