"""Read a table in any format (CSV, TSV, Excel, JSON or Parquet) as columns of text.

The main work is to find the header of a text file or a sheet, which may have a title above it, and to check that the
rows fit it. Throughout, `header_names` are the column names that show a row to be a header. What the columns mean is
decided later, in `text_tables.py`.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError
from probestore.common.messages import counted, warn
from probestore.common.spellings import header_key
from probestore.core.resources.names import SKIP_COLUMN
from probestore.core.settings.schema import CorpusSettings
from probestore.extract.corpora.columns import Table
from probestore.extract.corpora.detection.column_kinds import ROWS_TO_JUDGE, could_be_a_name, is_number
from probestore.extract.corpora.detection.grid import Grid
from probestore.extract.corpora.readers import delimited, table_formats, workbooks
from probestore.extract.corpora.readers.delimited import ROWS_TO_SEARCH_FOR_HEADER, count_header_names
from probestore.extract.corpora.readers.list_cells import parse_list_columns
from probestore.extract.corpora.text_files import build_line_error, format_excerpt, get_extension
from probestore.store.records import SECOND_TEXT

SELF_DESCRIBING_EXTENSIONS = (".jsonl", ".ndjson", ".json", ".parquet")  # These formats name their own columns.
_MAX_TITLE_ROWS = 3  # Above a table that has no header.
_NOT_LABELS = ("word", "text", SECOND_TEXT, "target", SKIP_COLUMN)  # Among the names that `--columns` takes.
# What a header's cell often has and a text seldom, as in `sw_review` or `Tweet text`.
_TYPICAL_NAME = re.compile(
    r"[a-z]_[a-z]|^(\w+ )?(text|sentence|review|tweet|label|sentiment|category)s?$", re.IGNORECASE
)

Notes = tuple[str, ...]  # What a reader skipped or changed, to tell the user.


class _FilledRow(NamedTuple):
    """A row that has at least one cell that is not empty."""

    line_number: int
    cells: list[str]
    follows_empty_row: bool

    @property
    def filled_count(self) -> int:
        """The number of cells that are not empty."""
        return sum(map(bool, self.cells))

    def get_cell(self, index: int) -> str:
        """Return a cell, or "" if the row is too short to have it."""
        return self.cells[index] if index < len(self.cells) else ""


def read_table(path: Path, settings: CorpusSettings, header_names: Collection[str]) -> Table:
    """Read a table that names its own columns. `settings` are the user's, such as the encoding."""
    encoding = settings.encoding
    extension = get_extension(path)
    if extension == ".parquet":
        return Table(table_formats.read_parquet(path))
    if extension in SELF_DESCRIBING_EXTENSIONS:
        return Table(table_formats.read_json(path, encoding))
    rows, notes = _read_filled_rows(path, settings, header_names)
    if not rows:
        return Table({})
    return _build_table(path, rows, header_names, notes)


def read_grid(path: Path, settings: CorpusSettings, header_names: Collection[str]) -> tuple[Grid, Notes]:
    """Read a table whose columns `--columns` names. Any title or header is skipped.

    A `Grid` holds the cells by column, without names.
    """
    declared_names = settings.columns
    all_rows, notes = _read_filled_rows(path, settings, [], len(declared_names))
    skipped_count = _count_title_rows(all_rows, len(declared_names))
    if all_rows and _starts_with_header(all_rows[skipped_count:], declared_names, header_names):
        skipped_count += 1
    notes += _note_skipped_rows(all_rows[:skipped_count])
    rows = all_rows[skipped_count:]

    width = _find_grid_width(rows, len(declared_names))
    for row in rows:
        if len(row.cells) < width or any(row.cells[width:]):
            raise _build_width_error(path, row, f"{width} fields, as in the other rows")
    columns = [_get_column(rows, index) for index in range(width)]
    return Grid(path, columns, [row.line_number for row in rows], _find_block_starts(rows)), notes


def _read_filled_rows(
    path: Path, settings: CorpusSettings, header_names: Collection[str], declared_width: int = 0
) -> tuple[list[_FilledRow], Notes]:
    """Return the rows of a sheet or a delimited file that are not empty."""
    notes: Notes = ()
    if get_extension(path) == ".xlsx":
        rows = workbooks.read_sheet_rows(path, header_names, settings.sheet)
    else:
        rows, notes = delimited.read_rows(
            path, settings.encoding, header_names, settings.literal_quotes, declared_width
        )
    filled_rows = []
    follows_empty_row = False
    for row in rows:
        is_filled = any(row.cells)
        if is_filled:
            filled_rows.append(_FilledRow(row.line_number, row.cells, follows_empty_row))
        follows_empty_row = not is_filled
    return filled_rows, notes


def _get_column(rows: Sequence[_FilledRow], index: int) -> list[str]:
    return [row.cells[index] for row in rows]


def _find_block_starts(rows: Sequence[_FilledRow]) -> NDArray[np.bool_]:
    """Return which rows are the first or follow an empty row."""
    return np.array([index == 0 or row.follows_empty_row for index, row in enumerate(rows)], bool)


def _note_skipped_rows(rows: Sequence[_FilledRow]) -> Notes:
    """Return a note that quotes the skipped rows of a title or header, if there are any."""
    if not rows:
        return ()
    text = " / ".join(" ".join(filter(None, row.cells)) for row in rows)
    return (f"{counted(len(rows), 'row')} of title or header skipped ({format_excerpt(text)})",)


def _build_width_error(path: Path, row: _FilledRow, expectation: str) -> ProbestoreError:
    problem = f"expected {expectation}, but found {len(row.cells)}. Quote any field that holds the separator."
    return build_line_error(path, row.line_number, problem)


# Tables whose columns `--columns` names


def _count_title_rows(rows: Sequence[_FilledRow], declared_width: int) -> int:
    """Count the rows of a title: a few rows with one filled cell each, above the first full row."""
    if declared_width == 1:  # A title would look like any other row.
        return 0
    for index, row in enumerate(rows[: _MAX_TITLE_ROWS + 1]):
        if len(row.cells) >= declared_width and any(row.cells[1:]):
            return index
        if row.filled_count > 1:
            return 0
    return 0


def _starts_with_header(
    rows: Sequence[_FilledRow], declared_names: Sequence[str], header_names: Collection[str]
) -> bool:
    """Return whether the first row is a header.

    A header has two cells that are known names of columns. Otherwise it shows above a column of labels, by a cell that
    does not recur there and that the labels below are unlike.
    """
    first_cells = rows[0].cells[: len(declared_names)]
    names = [*declared_names, *header_names]
    name_positions = [index for index, cell in enumerate(first_cells) if count_header_names([[cell]], names)]
    if len(name_positions) >= min(2, len(declared_names)):
        return True
    is_table_of_texts = "word" not in declared_names
    could_be_header = is_table_of_texts and all(map(could_be_a_name, first_cells))
    has_typical_name = any(_TYPICAL_NAME.search(cell) for cell in first_cells)
    for index, cell in enumerate(first_cells):
        labels = Counter(row.get_cell(index) for row in rows[1:])
        if declared_names[index] in _NOT_LABELS or not cell or cell in labels:
            continue
        if index in name_positions:
            return True
        if could_be_header and labels and (has_typical_name or _is_unlike(cell, labels)):
            return True
    return False


def _is_unlike(cell: str, labels: Counter[str]) -> bool:
    """Return whether `cell` is the only one in its column that is no number, or the only one that occurs just once."""
    if all(map(is_number, labels)):
        return not is_number(cell)
    return len(labels) > 1 and min(labels.values()) > 1


def _find_grid_width(rows: Sequence[_FilledRow], declared_width: int) -> int:
    """Return the commonest number of cells in a row, less any empty columns beyond the declared ones."""
    if not rows:
        return 0
    width, _ = Counter(len(row.cells) for row in rows).most_common(1)[0]
    while width > declared_width and not any(any(row.cells[width - 1 :]) for row in rows):
        width -= 1
    return width


# Tables that have a header


def _build_table(path: Path, rows: list[_FilledRow], header_names: Collection[str], notes: Notes) -> Table:
    """Find the header among the rows, and return the columns below it. Any later copy of the header is skipped."""
    header_index = _find_header_by_names(rows, header_names)
    if header_index is not None:
        positions = _find_column_positions(path, rows[header_index], unique_names=header_names)
    else:
        header_index = _find_header_by_shape(rows)
        positions = _find_column_positions(path, rows[header_index], unique_names=())
    header = rows[header_index]
    title_rows = rows[:header_index]
    body = [row for row in rows[header_index + 1 :] if row.cells != header.cells]
    repeated_headers = [row for row in rows[header_index + 1 :] if row.cells == header.cells]

    _check_widths(path, body, header, positions)
    full_row_count = sum(row.filled_count >= header.filled_count for row in title_rows)
    if full_row_count:
        above = counted(full_row_count, "full row")
        warn(f"{path}: line {header.line_number} is taken as the header, below {above}. If it is data, use --columns.")
    notes += _note_skipped_rows([*title_rows, *repeated_headers])
    notes += _note_unnamed_columns(header, body)

    columns = {name: _get_column(body, index) for name, index in positions.items()}
    return Table(
        columns=parse_list_columns(columns, path, [row.line_number for row in body]),
        block_starts=_find_block_starts(body),
        notes=notes,
        first_rows=[row.cells for row in [header, *body[:ROWS_TO_JUDGE]]],
    )


def _find_header_by_names(rows: Sequence[_FilledRow], header_names: Collection[str]) -> int | None:
    """Return the index of the first row that holds one of `header_names` and is not a title, or None."""
    first_rows = rows[:ROWS_TO_SEARCH_FOR_HEADER]
    # A title fills one cell, so a header must fill two, unless the table has only one column.
    min_filled = min(2, max(row.filled_count for row in first_rows))
    for index, row in enumerate(first_rows):
        if row.filled_count >= min_filled and count_header_names([row.cells], header_names):
            return index
    return None


def _find_header_by_shape(rows: Sequence[_FilledRow]) -> int:
    """Return the index of the first row that fills about as many cells as most rows do. A title fills fewer."""
    filled_counts = [row.filled_count for row in rows[:ROWS_TO_SEARCH_FOR_HEADER]]
    usual_count, _ = Counter(filled_counts).most_common(1)[0]
    # One column may lack a name, as the index does in a CSV file that pandas wrote.
    min_filled = usual_count - 1 if usual_count > 2 else usual_count
    return next(index for index, count in enumerate(filled_counts) if count >= min_filled)


def _find_column_positions(path: Path, header: _FilledRow, unique_names: Collection[str]) -> dict[str, int]:
    """Return the index of each column that has a name.

    Raise if one of `unique_names` is repeated. Any other repeated name gets its column's number added.
    """
    positions = {}
    seen_keys = set()
    for index, name in enumerate(header.cells):
        if not name:
            continue
        if header_key(name) not in seen_keys:
            positions[name] = index
        elif count_header_names([[name]], unique_names):
            raise build_line_error(path, header.line_number, f"two columns have the same name, {name!r}. Rename one.")
        else:
            positions[f"{name} ({index + 1})"] = index
        seen_keys.add(header_key(name))
    return positions


def _check_widths(path: Path, body: Sequence[_FilledRow], header: _FilledRow, positions: Mapping[str, int]) -> None:
    """Raise if a row stops before the last named column, or has a filled cell beyond the header's end."""
    width = max(positions.values()) + 1
    for row in body:
        if len(row.cells) < width or any(row.cells[len(header.cells) :]):
            raise _build_width_error(path, row, f"{width} fields, as in the header")


def _note_unnamed_columns(header: _FilledRow, body: Sequence[_FilledRow]) -> Notes:
    """Return a note on the columns that hold something but have no name, if there are any."""
    numbers = []
    for index, name in enumerate(header.cells):
        if not name and any(row.get_cell(index) for row in body):
            numbers.append(str(index + 1))
    if not numbers:
        return ()
    return (f"column {', '.join(numbers)} has no name, and is skipped",)
