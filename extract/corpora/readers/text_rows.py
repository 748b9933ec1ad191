"""Parse a table that has a text, or a pair of texts, on each row. Its other columns describe or label them.

A column of lists gives each text several labels, as a *label set* (see `common/label_sets.py`). `several_labels.py`
later decides for the whole corpus whether the sets are needed. `origin` is the file or data set to name in messages.

`request.requires(column)` says that the user named a probing task that reads the column, and `may_use` is also true if
the user named no task.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from probestore.common.errors import ProbestoreError
from probestore.common.label_sets import format_label_set
from probestore.common.spellings import find_column
from probestore.core.settings.column_tasks import MOST_CLASSES
from probestore.extract.corpora.columns import Columns, holds_lists
from probestore.extract.corpora.detection import headers
from probestore.extract.corpora.objects import find_fields, holds_nested_values
from probestore.extract.corpora.parsed_text import ParsedText, build_parsed_text
from probestore.extract.corpora.request import ReadRequest

_SPAN_STARTS = ("start", "start_offset", "start_char", "begin")  # What an object calls a span's first character.
_SPANS = "Character spans are not read. Export words with their tags, as CoNLL"
_OBJECTS = (
    "Objects and nested lists, such as several annotators' answers, are not read. Export one answer for each text"
)
_SEQUENCES = "Lists that are not a few labels for the text, or a tag for each word, are not read. Export either"


def parse_text_rows(columns: Columns, text_columns: Sequence[str], origin: object, request: ReadRequest) -> ParsedText:
    """Parse a table whose `text_columns` are one or two. An unreadable column is skipped, unless it is needed."""
    span_columns = _find_span_columns(columns)
    usable_columns = {}
    notes = []
    for name, cells in columns.items():
        problem = _SPANS if name in span_columns else _explain_unreadable(name, cells)
        if not problem:
            usable_columns[name] = _to_label_sets(cells) if holds_lists(cells) else cells
        elif _is_needed_by_a_task(name, columns, request) or (name in span_columns and request.requires("ner")):
            raise ProbestoreError(f"{origin}: '{span_columns.get(name, name)}' cannot give labels. {problem}.")
        else:
            what = "character spans" if name in span_columns else "such lists and objects"
            notes.append(f"{span_columns.get(name, name)!r} is skipped, as {what} are not read")
    sentence_columns, roles = headers.name_sentence_columns(usable_columns, text_columns, origin, request)
    description = "a text on each row" if len(text_columns) == 1 else "a pair of texts on each row"
    layout = headers.describe_layout(description, roles, usable_columns)
    return replace(build_parsed_text(sentence_columns), layout=layout, notes=tuple(dict.fromkeys(notes)))


def read_label_lists(columns: Columns) -> Columns:
    """Return the columns whose lists are a few labels for each row, as label sets."""
    lists = {name: cells for name, cells in columns.items() if holds_lists(cells)}
    return {name: _to_label_sets(cells) for name, cells in lists.items() if not _explain_unreadable(name, cells)}


def _find_span_columns(columns: Columns) -> dict[str, str]:
    """Return the columns that hold spans of characters, each with the name of the list that it is a field of."""
    span_columns: dict[str, str] = {}
    for name, cells in columns.items():
        parent, _, field = name.rpartition(".")
        if parent and holds_lists(cells) and find_column([field], *_SPAN_STARTS):
            span_columns |= dict.fromkeys(find_fields(columns, parent).values(), parent)
        elif any(map(_holds_offsets, cells)):
            span_columns[name] = name
    return span_columns


def _holds_offsets(cell: Any) -> bool:
    """Return whether a cell is like `[[3, 7, "LOC"]]`."""
    if not (isinstance(cell, list) and cell and isinstance(cell[0], list)):
        return False
    return sum(isinstance(item, str) and item.isdigit() for item in cell[0]) >= 2


def _explain_unreadable(name: str, cells: Sequence[Any]) -> str:
    """Return why a column holds neither one label nor a few for each text, or "" if it does."""
    if holds_nested_values(cells):
        return _OBJECTS
    lists = [cell for cell in cells if isinstance(cell, list) and len(cell) > 1]
    if not lists or _are_indicators(cells):
        return ""
    repeating_count = sum(len(set(items)) < len(items) for items in lists)
    is_sequence = 2 * repeating_count > len(lists) or len(set(chain(*lists))) > MOST_CLASSES
    return _SEQUENCES if is_sequence or find_column([name], *headers.WORD_LIST) else ""


def _are_indicators(cells: Sequence[Any]) -> bool:
    """Return whether every cell is like `[0, 1, 1]`, with a 0 or a 1 for each label."""
    lists = [cell for cell in cells if cell != ""]
    if not all(isinstance(items, list) for items in lists):
        return False
    lengths = set(map(len, lists))
    return len(lengths) == 1 and min(lengths) > 1 and set(chain(*lists)) <= {"0", "1"}


def _to_label_sets(cells: Sequence[Any]) -> list[str]:
    """Return each cell's list as a label set. In lists of 0 and 1, each label is named by its position."""
    are_indicators = _are_indicators(cells)
    label_sets = []
    for cell in cells:
        names = cell if isinstance(cell, list) else [cell]
        if are_indicators:
            names = [str(position) for position, flag in enumerate(names) if flag == "1"]
        label_sets.append("" if cell == "" else format_label_set(names))
    return label_sets


def _is_needed_by_a_task(name: str, columns: Columns, request: ReadRequest) -> bool:
    """Return whether the user expects labels from the column `name`, so that skipping it would be a surprise."""
    names = [name, name.partition(".")[0]]
    if request.settings.label_column:
        return bool(find_column(names, request.settings.label_column))
    topic_column = find_column(
        [*columns, *(column.partition(".")[0] for column in columns)], *headers.SENTENCE_ROLES["topic"]
    )
    if topic_column in names or (name == "annotations.result" and not topic_column):  # Label Studio's answers.
        return request.may_use("topic")
    return any(map(request.requires, names))
