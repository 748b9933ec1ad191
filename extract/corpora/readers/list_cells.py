"""Parse lists and objects that were saved as text in a table's cells, such as `['Boats', 'leave']` in a CSV file.

pandas and `datasets` write them in Python's, NumPy's or JSON's notation.
"""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from probestore.common.spellings import find_column
from probestore.extract.corpora.columns import Columns, to_cell_text
from probestore.extract.corpora.detection.headers import WORD_LIST
from probestore.extract.corpora.text_files import build_line_error

_TAG_LIST_HEADERS = ("tags", "labels", "upos", "pos_tags", "ner_tags")
_CHOICES = ('{"choices"', "{'choices'")  # How Label Studio starts several labels, among cells with a plain one.
# One item of a list: a string in either kind of quotation mark, a number or a missing value, with any comma after it.
# Items are matched one by one because NumPy separates them by spaces alone, and Python would join such strings.
_LIST_ITEM = re.compile(r"""\s*(?P<item>'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|-?\d+(?:\.\d*)?|None|nan)\s*,?""")


def parse_list_columns(columns: Columns, origin: object, line_numbers: Sequence[int]) -> Columns:
    """Return `columns`, with real lists in each column whose cells are all lists written as text.

    Raise if a column of words or tags has a broken list. Any other column that has one stays as text. `origin` and
    each row's line number are for that message.
    """
    parsed_columns = dict(columns)
    for name, cells in columns.items():
        has_choices = any(cell.startswith(_CHOICES) for cell in cells)
        if has_choices or _mostly_start_with(cells, ("{'", '{"', "[{", "[[", "[(")):
            parsed_columns[name] = [_parse_nested(cell) for cell in cells]
            continue
        if not _mostly_start_with(cells, ("[",)):
            continue
        lists = [_parse_list(cell) for cell in cells]
        if None not in lists:
            parsed_columns[name] = lists
        elif find_column(columns, *WORD_LIST) and find_column([name], *WORD_LIST, *_TAG_LIST_HEADERS):
            row = lists.index(None)
            problem = f"{cells[row][:60]!r} in '{name}' is not a whole list. Save the table as JSON Lines or Parquet."
            raise build_line_error(origin, line_numbers[row], problem)
    return parsed_columns


def _mostly_start_with(cells: Sequence[str], openings: tuple[str, ...]) -> bool:
    """Return whether most of the cells that hold something start in one of these ways."""
    filled_cells = [cell for cell in cells if cell not in ("", "[]", "{}")] or [cell for cell in cells if cell]
    return 2 * sum(cell.startswith(openings) for cell in filled_cells) > len(filled_cells)


def _parse_nested(cell: str) -> Any:
    """Return the object, or the list of objects or lists, that a cell spells. Any other cell is returned as it is."""
    if cell == "set()":
        return []
    if not cell.startswith(("{", "[")):
        return cell
    for parse in (json.loads, ast.literal_eval):
        with (
            suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            # Going through JSON turns Python's tuples and sets into lists.
            return to_cell_text(json.loads(json.dumps(parse(cell), default=sorted)))
    return cell


def _parse_list(cell: str) -> list[str] | str | None:
    """Return the items of a list in a cell, or None if it holds something else. An empty cell stays empty."""
    if not cell:
        return cell
    if cell[0] != "[" or cell[-1] != "]":
        return None
    try:
        return to_cell_text(json.loads(cell))
    except (ValueError, RecursionError):
        return _parse_python_items(cell[1:-1].rstrip())


def _parse_python_items(text: str) -> list[str] | None:
    """Return the items in the text between a Python or NumPy list's brackets, or None if it is malformed."""
    items = []
    position = 0
    while position < len(text):
        match = _LIST_ITEM.match(text, position)
        if not match:
            return None
        position = match.end()
        if match["item"] == "nan":
            items.append("")
            continue
        try:
            with warnings.catch_warnings(action="ignore"):  # Python warns of escapes that it does not know.
                items.append(to_cell_text(ast.literal_eval(match["item"])))
        except (SyntaxError, ValueError):
            return None
    return items
