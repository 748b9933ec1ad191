"""The rows of a file whose cells are parted by tabs, commas or the like."""

import csv
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from pathlib import Path

from probestore.common.errors import ProbestoreError
from probestore.common.spellings import header_key
from probestore.extract.corpora.columns import cell_text
from probestore.extract.corpora.text_files import MOST_FILE_BYTES, malformed, read_lines, shown

ROWS_ABOVE_HEADER = 30
_SEPARATORS = "\t,;|"
_LITERAL = ("quotation marks are read as text",)

Row = tuple[int, list[str]]  # With the number of its first line.


def names_found(rows: Iterable[list[str]], expected: Collection[str]) -> int:
    keys = {header_key(name) for name in expected}
    return max((sum(header_key(cell) in keys for cell in row) for row in rows), default=0)


def has_header(lines: Sequence[str], expected: Collection[str]) -> bool:
    head = lines[:ROWS_ABOVE_HEADER]
    return any(names_found(_loose_rows(head, separator)[:5], expected) for separator in _SEPARATORS)


def _loose_rows(lines: Iterable[str], separator: str) -> list[list[str]]:
    csv.field_size_limit(MOST_FILE_BYTES)
    return [row for row in csv.reader(lines, delimiter=separator) if any(cell.strip() for cell in row)]


def _separator(head: list[str], expected: Collection[str]) -> str:
    """The separator under which the header shows, or else under which most rows agree in width."""

    def fit(separator: str) -> tuple[int, float]:
        rows = _loose_rows(head, separator)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        agreement = max(widths.values(), default=0) / max(len(rows), 1)
        return names_found([row for row in rows[:ROWS_ABOVE_HEADER] if len(row) > 1], expected), round(agreement, 1)

    best = max(_SEPARATORS, key=fit)
    one_column = not fit(best)[0] and names_found(_loose_rows(head, "\t")[:1], expected)
    return "\t" if one_column else best


def read_rows(
    path: Path, encoding: str, expected: Collection[str], literal_quotes: bool | None, width: int = 0
) -> tuple[list[Row], tuple[str, ...]]:
    """The rows, and what a user should know of their reading. `width` is the number of columns, if it is declared."""
    head = list(islice(read_lines(path, encoding), 200))
    if width > 1 and _is_parted_by_spaces(head, width):
        lines = enumerate(read_lines(path, encoding), 1)
        return [(number, line.strip().split(maxsplit=width - 1)) for number, line in lines], ()
    separator = "\t" if width == 1 else _separator(head, expected)
    if literal_quotes is not None:
        return _parse(path, encoding, separator, literal_quotes), _LITERAL if literal_quotes else ()
    try:
        quoted = _parse(path, encoding, separator, literal=False)
    except ProbestoreError:
        # Tab-separated text is often saved with its quotation marks as they are.
        plain = _parse(path, encoding, separator, literal=True)
        if separator != "\t" or len({len(row) for _, row in plain if any(row[1:])}) > 1:
            raise
        return plain, _LITERAL
    if not any("\n" in cell and separator in cell for _, row in quoted for cell in row):
        return quoted, ()
    plain = _parse(path, encoding, separator, literal=True)
    return (plain, _LITERAL) if _quotes_swallow_rows(path, quoted, plain, separator) else (quoted, ())


def _is_parted_by_spaces(head: list[str], width: int) -> bool:
    """Labels and then a text, as fastText and TREC have them."""
    if any("\t" in line for line in head):
        return False
    for separator in _SEPARATORS:
        rows = _loose_rows(head, separator)
        if sum(len(row) >= width for row in rows) > 0.8 * len(rows):
            return False
    return True


def _parse(path: Path, encoding: str, separator: str, literal: bool) -> list[Row]:
    csv.field_size_limit(MOST_FILE_BYTES)
    # A blank after a closing quote would otherwise be an error.
    lines = (
        line.rstrip(" \n") + "\n" if line.rstrip(" \n").endswith('"') else line for line in read_lines(path, encoding)
    )
    quote = None if literal else '"'
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, strict=True, skipinitialspace=True)
    rows, start = [], 1
    try:
        for row in reader:
            rows.append((start, cell_text(row)))
            start = reader.line_num + 1
    except csv.Error as error:
        cure = 'Inside a field, write it as "", or pass --literal-quotes if the file quotes no field.'
        raise malformed(path, start, f"a quotation mark is out of place ({error}). {cure}") from None
    return rows


def _quotes_swallow_rows(path: Path, quoted: list[Row], plain: list[Row], separator: str) -> bool:
    """Whether a quoted field that runs over several lines is in truth several rows, two with a quotation mark."""
    ends = [*(start for start, _ in quoted[1:]), len(plain) + 1]
    spans = [(start, end, len(row)) for (start, row), end in zip(quoted, ends, strict=True)]
    single = [plain[start - 1][1] for start, end, _ in spans if end - start == 1]
    known = {(at, cell) for row in single for at, cell in enumerate(row)}
    width = Counter(len(row) for row in single if any(row)).most_common(1)
    for start, end, own_width in spans:
        lines = [row for _, row in plain[start - 1 : end - 1] if any(row)]
        if len(lines) < 2 or {len(row) for row in lines} != {width[0][0] if width else own_width}:
            continue
        if any(_is_like_a_column(cells, at, known) for at, cells in enumerate(zip(*lines, strict=True))):
            return True
        if separator == "\t":
            rows = "\n".join("  " + shown(" | ".join(row)) for row in lines[:4])
            raise malformed(
                path, start, f"these lines could be {len(lines)} rows, or one with a quoted field:\n{rows}\n"
                "Pass --literal-quotes if they are rows, or --no-literal-quotes if they are one.",
            )  # fmt: skip
    return False


def _is_like_a_column(cells: Sequence[str], position: int, known: set[tuple[int, str]]) -> bool:
    """Whether each is a number, or a label that stands in this column on another line."""
    counts = Counter(cells)
    recur = all(cell and '"' not in cell and (counts[cell] > 1 or (position, cell) in known) for cell in cells)
    return recur or all(map(str.isdigit, cells))
