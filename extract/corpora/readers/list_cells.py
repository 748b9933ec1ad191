"""Lists that were saved as text in a table's cells, as pandas, datasets and JSON write them."""

import ast
import json
import re
import warnings
from collections.abc import Sequence

from probestore.common.spellings import find_column
from probestore.extract.corpora.columns import Columns, cell_text
from probestore.extract.corpora.text_files import malformed

_WORDS = ("tokens", "words")
_TAGS = ("tags", "labels", "upos", "pos_tags", "ner_tags")
# NumPy parts items by spaces alone, which Python's own parser would join into one string.
_ITEM = re.compile(r"""\s*('(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|-?\d+(?:\.\d*)?|None|nan)\s*,?""")


def with_lists(columns: Columns, origin: object, lines: Sequence[int]) -> Columns:
    """`columns`, with a list in each cell of those that hold nothing but lists."""
    found = dict(columns)
    for name, cells in columns.items():
        filled = [cell for cell in cells if cell]
        if 2 * sum(cell[0] == "[" for cell in filled) <= len(filled):
            continue
        parsed = [_parse(cell) if cell else [] for cell in cells]
        if None not in parsed:
            found[name] = parsed
        elif find_column(columns, *_WORDS) and find_column([name], *_WORDS, *_TAGS):
            at = parsed.index(None)
            problem = f"{cells[at][:60]!r} in '{name}' is no whole list. Save the table as JSON Lines or Parquet."
            raise malformed(origin, lines[at], problem)
    return found


def _parse(cell: str) -> list[str] | None:
    if cell[0] != "[" or cell[-1] != "]":
        return None
    try:
        return cell_text(json.loads(cell))
    except (ValueError, RecursionError):
        return _parse_python(cell[1:-1].rstrip())


def _parse_python(inner: str) -> list[str] | None:
    items, at = [], 0
    while at < len(inner):
        if not (item := _ITEM.match(inner, at)):
            return None
        at = item.end()
        try:
            with warnings.catch_warnings(action="ignore"):  # Of escapes that Python does not know.
                items.append("" if item[1] == "nan" else cell_text(ast.literal_eval(item[1])))
        except (SyntaxError, ValueError):
            return None
    return items
