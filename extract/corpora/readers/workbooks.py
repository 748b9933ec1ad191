"""Read the sheets of an Excel workbook, and work out which split or language each holds.

A sheet gives rows, among which `tables.py` then finds the header. Throughout, `header_names` are the column names that
show a row to be a header.
"""

import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError, join_names, summarise_error
from probestore.common.spellings import find_column
from probestore.core.resources.language_codes import names_a_language
from probestore.core.resources.names import EVALUATION_NAMES, SPLIT_NAMES, find_split_of_evaluation
from probestore.extract.corpora.columns import to_cell_text
from probestore.extract.corpora.readers.delimited import ROWS_TO_SEARCH_FOR_HEADER, Row, count_header_names
from probestore.extract.corpora.text_files import open_bytes

_EVALUATION = "eval"  # Stands for a sheet's split until the other sheets' are known.
_FILLER_WORDS = ("data", "set", "split")  # As in "Training data".


@dataclass(frozen=True)
class Sheet:
    """A sheet to read, with the language and the split that its name gives, if any."""

    name: str
    language: str | None = None
    split: str | None = None


def choose_sheets(path: Path, header_names: Collection[str], requested: str | None) -> tuple[list[Sheet], list[str]]:
    """Return the sheets to read, and the names of the others that hold something.

    Sheets with no known header are left out, if any has one. If several remain, each must name a split or a language.
    """
    with _open_workbook(path) as book:
        first_rows = {name: _read_cells(book, name, ROWS_TO_SEARCH_FOR_HEADER) for name in book.sheet_names}
    filled = [name for name, rows in first_rows.items() if any(map(any, rows))]
    if requested:
        name = find_column(first_rows, requested)
        if name is None:
            raise ProbestoreError(f"{path} has no sheet '{requested}'. It has: {join_names(first_rows)}.")
        return [Sheet(name, _parse_name(name).language)], []

    names = [name for name in filled if count_header_names(first_rows[name], header_names)]
    if not names:
        names = [name for name in filled if _parse_name(name) != Sheet(name)] if len(filled) > 1 else []
        names = names if len(names) > 1 else filled
    others = [name for name in filled if name not in names]
    if len(names) <= 1:
        return [Sheet(name) for name in names or list(first_rows)[:1]], others

    sheets = _settle_evaluation([_parse_name(name) for name in names])
    places = {(sheet.language, sheet.split) for sheet in sheets}
    kinds = {(bool(language), bool(split)) for language, split in places}
    if len(places) < len(sheets) or len(kinds) > 1 or (None, None) in places:
        raise build_sheets_error(path, names)
    return sheets, others


def build_sheets_error(path: Path, names: list[str]) -> ProbestoreError:
    """Return the error for a workbook whose sheets cannot all be given a place in the corpus."""
    return ProbestoreError(
        f"{path} has data on several sheets ({join_names(names)}), which are not one for each split or language. "
        f"Choose one, such as --sheet {shlex.quote(names[0])}, or name them like train and test, or hau and swa."
    )


def _parse_name(name: str) -> Sheet:
    """Read a sheet's name, such as `train`, `Hausa` or `hau_test`."""
    split = None
    other_parts = []
    for part in re.split(r"[\W_]+", name):
        if part.lower() in SPLIT_NAMES:
            split = SPLIT_NAMES[part.lower()]
        elif part.lower() in EVALUATION_NAMES:
            split = _EVALUATION
        elif part and part.lower() not in _FILLER_WORDS:
            other_parts.append(part)
    # A code joins its parts by an underscore, as in `swh_Latn`, and a name by a space.
    spellings = ("_".join(other_parts), " ".join(other_parts))
    return Sheet(name, next(filter(names_a_language, spellings), None), split)


def _settle_evaluation(sheets: list[Sheet]) -> list[Sheet]:
    """Give each sheet named `eval` the split that its language lacks."""
    settled = []
    for sheet in sheets:
        if sheet.split == _EVALUATION:
            other_splits = [other.split for other in sheets if other.language == sheet.language]
            sheet = replace(sheet, split=find_split_of_evaluation(other_splits))
        settled.append(sheet)
    return settled


def read_sheet_rows(path: Path, header_names: Collection[str], name: str | None) -> list[Row]:
    """Return the rows of the sheet `name` or, if that is None, of the workbook's only table."""
    if name is None:
        sheets, _ = choose_sheets(path, header_names, requested=None)
        if len(sheets) > 1:
            raise ProbestoreError(
                f"{path} has data on several sheets. Save the one that you mean in a file of its own."
            )
        name = sheets[0].name
    with _open_workbook(path) as book:
        return [Row(number, cells) for number, cells in enumerate(_read_cells(book, name), 1)]


def _read_cells(book: Any, name: str, most_rows: int | None = None) -> list[list[str]]:
    """Return a sheet's rows. With `most_rows`, return only that many, from the first that holds something."""
    sheet = book.get_sheet_by_name(name)
    return to_cell_text(sheet.to_python(skip_empty_area=most_rows is not None, nrows=most_rows))


@contextmanager
def _open_workbook(path: Path) -> Iterator[Any]:
    from python_calamine import CalamineError, CalamineWorkbook

    with open_bytes(path) as file:
        data = BytesIO(file.read())
    try:
        book = CalamineWorkbook.from_filelike(data)
        if not book.sheet_names:
            raise ProbestoreError(f"{path} has no sheets. Fill it, or remove it.")
        yield book
    except CalamineError as error:
        raise ProbestoreError(
            f"{path} is not a readable spreadsheet ({summarise_error(error)}). Save it as .xlsx."
        ) from None
