"""Tables as named columns of text: the form that CSV files, spreadsheets, JSON, DataFrames and data sets are read into.

`readers/text_tables.py` then decides what the columns mean.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.common.spellings import find_column

# Each column's cells, by the column's name. A cell is a string, or a list of strings such as a sentence's words.
# It may also be a dict, until `objects.py` has turned its fields into columns.
Columns = dict[str, list[Any]]

# How deeply a cell's lists and objects may be nested. Python 3.11 raises RecursionError by about this depth, and later
# versions only at twice the depth. With a limit of our own, every version of Python refuses the same files.
_MAX_LIST_DEPTH = 500
# JSON writes an emoji as two such codes, and a tweet that was cut may have only one. No encoding can store it.
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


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
    """Return a value as a stripped string. A list or a dict, however nested, keeps its shape around such strings.

    A missing value becomes "", and a spreadsheet's 3.0 becomes "3". Strings such as "NA", "nan" and "01" stay as they
    are. `depth` counts the lists and dicts around `value`.
    """
    if isinstance(value, list | dict):
        if depth > _MAX_LIST_DEPTH:
            raise RecursionError
        if isinstance(value, dict):
            return {to_cell_text(key): to_cell_text(item, depth + 1) for key, item in value.items()}
        return [to_cell_text(item, depth + 1) for item in value]
    if value is None or value != value:  # Only NaN and NaT differ from themselves.
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value).strip()
    return text if text.isascii() else _HALF_A_CHARACTER.sub("\ufffd", text)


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


def match_one_to_one(cells: Sequence[Any], other_cells: Sequence[Any]) -> bool:
    """Return whether two columns name the same classes, each in its own way."""
    pairs = set(zip(cells, other_cells, strict=True))
    return len(pairs) == len(set(cells)) == len(set(other_cells))


def holds_lists(cells: Sequence[object]) -> bool:
    """Return whether any of the cells is a list."""
    return any(isinstance(cell, list) for cell in cells)


def split_names(columns: Iterable[str], names: str) -> list[str]:
    """Return the names in a setting such as `premise,hypothesis`. It is one name if a column has all of it."""
    if find_column(columns, names):
        return [names]
    return [name.strip() for name in names.split(",") if name.strip()]


def find_block_starts(row_numbers: Sequence[int] | NDArray[np.intp]) -> NDArray[np.bool_]:
    """Return which rows are the first or follow a gap, given the rising numbers of the rows that are not empty."""
    return np.diff(row_numbers, prepend=-2) > 1  # The -2 puts a gap before the first row, even if that is row 0.
