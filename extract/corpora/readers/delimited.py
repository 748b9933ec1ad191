"""Split a CSV or TSV file into rows, and work out its separator and what its quotation marks mean.

In CSV, quotation marks enclose a field. Many TSV corpora instead hold them as ordinary characters, or literal quotes,
and reading those as CSV would silently merge rows. `tables.py` finds the header among the rows that come from here.
Throughout, `header_names` are the column names that show a row to be a header.
"""

import csv
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice, tee
from pathlib import Path
from typing import Any, NamedTuple

from probestore.common.errors import ProbestoreError
from probestore.common.spellings import header_key
from probestore.extract.corpora.columns import to_cell_text
from probestore.extract.corpora.text_files import MAX_FILE_BYTES, build_line_error, format_excerpt, read_lines

ROWS_TO_SEARCH_FOR_HEADER = 30
_ROWS_TO_SNIFF_FOR_HEADER = 5  # Fewer are searched while it is not yet known that the file is a table.
_LINES_TO_SNIFF = 200
_SEPARATORS = "\t,;|"  # Where several fit equally well, the earliest is taken.
_MIN_ROWS_TO_SHOW_A_TABLE = 6
_MIN_SHARE_OF_FULL_ROWS = 0.8
_STRICT: dict[str, Any] = {"strict": True, "skipinitialspace": True}
_MAX_STREAMED_FIELD_CHARACTERS = 2**24
_LITERAL_QUOTES_NOTE = "quotation marks are read as text"


class Row(NamedTuple):
    """One row of a file or a sheet. A row with a quoted field may run over several lines."""

    line_number: int  # Of its first line.
    cells: list[str]


def count_header_names(rows: Iterable[list[str]], header_names: Collection[str]) -> int:
    """Return the largest number of cells, in any one of the rows, that are among `header_names`."""
    keys = {header_key(name) for name in header_names}
    highest = 0
    for row in rows:
        highest = max(highest, sum(header_key(cell) in keys for cell in row))
    return highest


def has_header(lines: Sequence[str], header_names: Collection[str]) -> bool:
    """Return whether one of a file's first rows holds one of `header_names`, under any separator."""
    for separator in _SEPARATORS:
        rows = _split_leniently(lines[:ROWS_TO_SEARCH_FOR_HEADER], separator)
        if count_header_names(rows[:_ROWS_TO_SNIFF_FOR_HEADER], header_names):
            return True
    return False


def sniff_rows(lines: Sequence[str]) -> list[list[str]]:
    """Return the cells of a file's first lines, under the separator that gives most of them the same width."""
    first_lines = list(lines[:_LINES_TO_SNIFF])
    separator = _detect_separator(first_lines, header_names=())
    if separator == "\t":  # Its quotation marks are likely to be text.
        return [to_cell_text(line.split("\t")) for line in first_lines if line.strip()]
    return to_cell_text(_split_leniently(first_lines, separator))


def read_rows(
    path: Path, encoding: str, header_names: Collection[str], literal_quotes: bool | None, declared_width: int = 0
) -> tuple[list[Row], tuple[str, ...]]:
    """Return all of a file's rows, even empty ones, and notes for the user on how they were read.

    Parameters
    ----------
    literal_quotes
        Whether quotation marks are ordinary characters. If None, the file's contents decide.
    declared_width
        The number of columns that `--columns` names, or 0.
    """
    first_lines = list(islice(read_lines(path, encoding), _LINES_TO_SNIFF))
    if declared_width > 1 and _is_separated_by_spaces(first_lines, declared_width):
        lines = enumerate(read_lines(path, encoding), 1)
        return [Row(number, line.strip().split(maxsplit=declared_width - 1)) for number, line in lines], ()

    separator = "\t" if declared_width == 1 else _detect_separator(first_lines, header_names)
    if literal_quotes is None:
        rows, literal_quotes = _parse_detecting_quotes(path, encoding, separator)
    else:
        rows = _parse(path, encoding, separator, literal_quotes)
    notes = (_LITERAL_QUOTES_NOTE,) if literal_quotes else ()
    return rows, notes


def stream_rows(
    path: Path, encoding: str, header_names: Collection[str], literal_quotes: bool | None
) -> tuple[Iterator[str], bool | None]:
    """Return the unparsed text of each row, which is several lines if a quoted field is, holding few at a time.

    Also return the `literal_quotes` under which each part of the file is read as the whole would be. Any text file will
    do: one that is no table gives its lines.
    """
    separator = _detect_separator(list(islice(read_lines(path, encoding), _LINES_TO_SNIFF)), header_names)

    def join_quoted_lines() -> Iterator[str]:
        csv.field_size_limit(_MAX_STREAMED_FIELD_CHARACTERS)
        to_parse, to_keep = tee(read_lines(path, encoding))
        reader = csv.reader(_strip_after_closing_quotes(to_parse), delimiter=separator, **_STRICT)
        lines_read = 0
        for _ in reader:
            yield "".join(islice(to_keep, reader.line_num - lines_read))
            lines_read = reader.line_num

    if literal_quotes:
        return read_lines(path, encoding), True
    try:
        deque(join_quoted_lines(), maxlen=0)
    except csv.Error:  # Its quotation marks enclose no fields. In any file but a TSV, the reader will say where.
        return read_lines(path, encoding), True if separator == "\t" and literal_quotes is None else literal_quotes
    return join_quoted_lines(), literal_quotes


def _split_leniently(lines: Iterable[str], separator: str) -> list[list[str]]:
    """Return the rows that are not empty, without raising over misplaced quotation marks."""
    csv.field_size_limit(MAX_FILE_BYTES)
    return [row for row in csv.reader(lines, delimiter=separator) if any(map(str.strip, row))]


def _detect_separator(first_lines: list[str], header_names: Collection[str]) -> str:
    """Return the separator under which a header shows, or else the one under which most rows are equally wide."""
    ratings = {separator: _rate_separator(first_lines, separator, header_names) for separator in _SEPARATORS}
    best = max(ratings, key=lambda separator: ratings[separator])
    name_count, _ = ratings[best]
    # A header that is one name alone means a single column, whose commas are part of its text.
    if not name_count and count_header_names(_split_leniently(first_lines, "\t")[:1], header_names):
        return "\t"
    return best


def _rate_separator(first_lines: list[str], separator: str, header_names: Collection[str]) -> tuple[int, float]:
    """Return how many header names a separator reveals, and the share of rows to which it gives the commonest width."""
    rows = _split_leniently(first_lines, separator)
    possible_headers = [row for row in rows[:ROWS_TO_SEARCH_FOR_HEADER] if len(row) > 1]
    width_counts = Counter(len(row) for row in rows if len(row) > 1)
    agreement = max(width_counts.values(), default=0) / max(len(rows), 1)
    return count_header_names(possible_headers, header_names), round(agreement, 1)


def _is_separated_by_spaces(first_lines: list[str], width: int) -> bool:
    """Return whether no separator gives a table, as where fastText and TREC put labels before a text."""
    if any("\t" in line for line in first_lines):
        return False
    for separator in _SEPARATORS:
        rows = _split_leniently(first_lines, separator)
        if sum(len(row) >= width for row in rows) > _MIN_SHARE_OF_FULL_ROWS * len(rows):
            return False
        widths = {len(row) for row in rows[:-1]}  # The last row may be cut.
        if len(rows) >= _MIN_ROWS_TO_SHOW_A_TABLE and len(widths) == 1 and min(widths) > 1:  # One of another width.
            return False
    return True


def _parse_detecting_quotes(path: Path, encoding: str, separator: str) -> tuple[list[Row], bool]:
    """Parse a file as CSV unless its quotation marks prove to be literal. Return the rows, and whether they did."""
    try:
        csv_rows = _parse(path, encoding, separator, literal_quotes=False)
    except ProbestoreError:
        # Tab-separated text is often saved with its quotation marks as they are.
        literal_rows = _parse(path, encoding, separator, literal_quotes=True)
        widths = {len(row.cells) for row in literal_rows if any(row.cells[1:])}
        if separator != "\t" or len(widths) > 1:
            raise
        return literal_rows, True
    if any(_may_be_merged_rows(row, separator) for row in csv_rows):
        literal_rows = _parse(path, encoding, separator, literal_quotes=True)
        if _quotes_merge_rows(path, csv_rows, literal_rows, separator):
            return literal_rows, True
    return csv_rows, False


def _may_be_merged_rows(row: Row, separator: str) -> bool:
    """Return whether a row has a quoted field that contains both a line end and the separator."""
    return any("\n" in cell and separator in cell for cell in row.cells)


def _parse(path: Path, encoding: str, separator: str, literal_quotes: bool) -> list[Row]:
    """Parse a whole file. Raise if its quotation marks enclose fields, and one is out of place."""
    csv.field_size_limit(MAX_FILE_BYTES)
    lines = _strip_after_closing_quotes(read_lines(path, encoding))
    quote = None if literal_quotes else '"'
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, **_STRICT)
    rows = []
    line_number = 1
    try:
        for cells in reader:
            rows.append(Row(line_number, to_cell_text(cells)))
            line_number = reader.line_num + 1
    except csv.Error as error:
        remedy = 'Inside a field, write it as "", or pass --literal-quotes if the file quotes no field.'
        raise build_line_error(path, line_number, f"a quotation mark is out of place ({error}). {remedy}") from None
    return rows


def _strip_after_closing_quotes(lines: Iterable[str]) -> Iterator[str]:
    """Remove the spaces between a closing quotation mark and the end of its line, which the strict parser refuses."""
    for line in lines:
        stripped = line.rstrip(" \n")
        # Within a field, quotation marks come in twos. Only an empty field both ends in two and is closed by them.
        quote_count = len(stripped) - len(stripped.rstrip('"'))
        is_closed = quote_count % 2 or (quote_count == 2 and stripped[-3:-2] in tuple(_SEPARATORS))
        yield stripped + "\n" if is_closed else line


def _quotes_merge_rows(path: Path, csv_rows: list[Row], literal_rows: list[Row], separator: str) -> bool:
    """Return whether a quoted field that runs over several lines is really several rows.

    That happens when one row has a literal quotation mark at the start of a cell, and a later row has another.

    `csv_rows` and `literal_rows` are the two readings of the file. The second has exactly one row for each line. Raise
    if a tab-separated file could be read either way.
    """
    # For each CSV row, the cells of the lines that it covers.
    starts = [row.line_number - 1 for row in csv_rows]
    stops = [*starts[1:], len(literal_rows)]
    lines_by_row = []
    for start, stop in zip(starts, stops, strict=True):
        lines_by_row.append([line.cells for line in literal_rows[start:stop]])

    # The rows that take one line show what a row looks like.
    single_lines = [lines[0] for lines in lines_by_row if len(lines) == 1]
    known_cells: set[tuple[int, str]] = set()
    for cells in single_lines:
        known_cells.update(enumerate(cells))
    width_counts = Counter(len(cells) for cells in single_lines if any(cells))
    usual_width = max(width_counts, key=lambda width: width_counts[width], default=0)

    for row, all_lines in zip(csv_rows, lines_by_row, strict=True):
        lines = [cells for cells in all_lines if any(cells)]
        width = usual_width or len(row.cells)
        if len(lines) < 2 or any(len(cells) != width for cells in lines):
            continue
        columns = zip(*lines, strict=True)
        if any(_holds_numbers_or_labels(column, index, known_cells) for index, column in enumerate(columns)):
            return True
        if separator == "\t":
            raise build_line_error(path, row.line_number, _explain_ambiguous_quotes(lines))
    return False


def _holds_numbers_or_labels(cells: Sequence[str], column_index: int, known_cells: set[tuple[int, str]]) -> bool:
    """Return whether the cells are all numbers, or all labels that also stand in this column on another line.

    `known_cells` has the column index and text of each cell in the rows that take one line.
    """
    if all(map(str.isdigit, cells)):
        return True
    counts = Counter(cells)
    for cell in cells:
        recurs = counts[cell] > 1 or (column_index, cell) in known_cells
        if not cell or '"' in cell or not recurs:
            return False
    return True


def _explain_ambiguous_quotes(lines: Sequence[Sequence[str]]) -> str:
    """Show lines that could be several rows or one, and name the flags that decide."""
    excerpt = "\n".join("  " + format_excerpt(" | ".join(cells)) for cells in lines[:4])
    return (
        f"these lines could be {len(lines)} rows, or one with a quoted field:\n{excerpt}\n"
        "Pass --literal-quotes if they are rows, or --no-literal-quotes if they are one."
    )
