"""Parse the two kinds of table that hold words: a list of words on each row, or a single word on each row.

`text_tables.py` decides which kind a table is. A role is what a column is for, such as `pos` or `language`; see
`detection/headers.py`.

`request.requires(column)` says that the user named a probing task that reads the column, and `may_use` is also true if
the user named no task. `origin` is the file or data set to name in messages.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from probestore.common.errors import ProbestoreError
from probestore.common.spellings import find_column
from probestore.extract.corpora.columns import Columns, Table, holds_lists
from probestore.extract.corpora.detection import headers
from probestore.extract.corpora.detection.headers import Roles
from probestore.extract.corpora.objects import holds_nested_values
from probestore.extract.corpora.parsed_text import ParsedText, build_parsed_text
from probestore.extract.corpora.request import ReadRequest


def parse_word_lists(
    columns: Columns, word_column: str, origin: object, request: ReadRequest, text_column: str | None = None
) -> ParsedText:
    """Parse a table that has a sentence on each row, as a list of words in `word_column`.

    The other columns of lists are the words' labels, and the remaining columns describe the sentences.
    `text_column` has the sentences as they are written, if its name does not show that.
    """
    word_lists = columns[word_column]
    for row, words in enumerate(word_lists):
        if words and (not isinstance(words, list) or holds_nested_values([words])):
            raise ProbestoreError(
                f"{origin}, row {row + 1}: '{word_column}' is not a list of words there. Make it one."
            )
    lengths = [len(words) for words in word_lists]
    filled_rows = [row for row, length in enumerate(lengths) if length]

    label_lists = {}
    row_columns = {}
    for name, cells in columns.items():
        if name != word_column and holds_nested_values(cells):
            continue
        if not holds_lists(cells):
            row_columns[name] = [cells[row] for row in filled_rows]
        elif name != word_column:
            label_lists[name] = cells
    labels, word_roles = _flatten_labels(label_lists, lengths, origin, request)
    text_column = text_column or find_column(row_columns, *headers.TEXT)
    text_columns = [text_column] if text_column else []
    sentences, sentence_roles = headers.name_sentence_columns(row_columns, text_columns, origin, request)

    sentence_numbers = np.repeat(np.arange(len(filled_rows)), [lengths[row] for row in filled_rows])
    word_columns = {"sentence": sentence_numbers, "text": list(chain.from_iterable(word_lists))}
    parsed = build_parsed_text(sentences, word_columns | headers.name_word_columns(labels, word_roles))
    roles = {"word": word_column, **word_roles, **sentence_roles}
    return replace(
        parsed,
        layout=headers.describe_layout("a sentence on each row", roles, columns),
        tally={"rows with no words, skipped": len(lengths) - len(filled_rows)},
    )


def _flatten_labels(
    label_lists: Columns, lengths: Sequence[int], origin: object, request: ReadRequest
) -> tuple[Columns, Roles]:
    """Return each column of lists as one label for each word, and which of those columns are `pos` and `ner`.

    `lengths` has each row's number of words. A column whose lists have other lengths is dropped, or raises if a task
    may use it.
    """
    labels = {name: list(map(str, chain.from_iterable(cells))) for name, cells in label_lists.items()}
    roles = headers.find_word_roles(labels, origin, request)
    for name, cells in label_lists.items():
        row = _find_mismatched_row(cells, lengths)
        if row is None:
            continue
        has_used_role = any(request.may_use(role) for role, column in roles.items() if column == name)
        if has_used_role or request.requires(name) or request.settings.label_column == name:
            label_count = len(cells[row]) if isinstance(cells[row], list) else "no list"
            raise ProbestoreError(f"{origin}, row {row + 1}: {lengths[row]} words but {label_count} in '{name}'.")
        del labels[name]
    return labels, {role: name for role, name in roles.items() if name in labels}


def _find_mismatched_row(cells: Sequence[Any], lengths: Sequence[int]) -> int | None:
    """Return the first row whose cell is not a list with one item for each word, or None."""
    for row, cell in enumerate(cells):
        if len(cell) != lengths[row] or (cell and not isinstance(cell, list)):
            return row
    return None


def parse_word_rows(
    table: Table, word_column: str, sentence_id_column: str | None, origin: object, request: ReadRequest
) -> ParsedText:
    """Parse a table that has one word on each row.

    A sentence ends where its id, language, split or document changes. With no column of ids, an empty row ends it.
    """
    columns = dict(table.columns)
    for name, cells in table.columns.items():
        if holds_lists(cells):
            columns[name] = [str(cell) for cell in cells]
    sentence_headers = {role: headers.SENTENCE_ROLES[role] for role in ("language", "split")}
    sentence_roles = headers.match_roles(columns, sentence_headers)
    if table.is_declared and "document" in columns:  # Declared: `--columns` gave the names.
        sentence_roles["document"] = "document"

    ids = columns[sentence_id_column] if sentence_id_column else np.cumsum(table.block_starts).tolist()
    role_columns = [columns[name] for name in sentence_roles.values()]
    sentence_starts = _find_key_changes(zip(ids, *role_columns, strict=True))
    first_rows = np.flatnonzero(sentence_starts)
    sentences = {}
    for role, name in sentence_roles.items():
        sentences[role] = [columns[name][row] for row in first_rows]

    non_label_columns = (word_column, sentence_id_column, *sentence_roles.values())
    labels = {name: cells for name, cells in columns.items() if name not in non_label_columns}
    word_roles = headers.find_word_roles(labels, origin, request)
    word_columns = {"sentence": np.cumsum(sentence_starts) - 1, "text": columns[word_column]}
    parsed = build_parsed_text(sentences, word_columns | headers.name_word_columns(labels, word_roles))

    roles = {"word": word_column}
    row_description = "a word on each row"
    if sentence_id_column:
        roles["sentence"] = sentence_id_column
    else:
        row_description += ", and an empty row after each sentence"
    return replace(
        parsed, layout=headers.describe_layout(row_description, roles | word_roles | sentence_roles, columns)
    )


def _find_key_changes(keys: Iterable[tuple[Any, ...]]) -> list[bool]:
    """Return, for each row's key, whether it differs from the key above.

    A key is the row's sentence id, with any language, split and document. An empty part of it repeats the value above,
    since a file may give a sentence's id only beside its first word.
    """
    changes = []
    previous = None
    for key in keys:
        if previous is not None:
            key = tuple(part or part_above for part, part_above in zip(key, previous, strict=True))
        changes.append(key != previous)
        previous = key
    return changes
