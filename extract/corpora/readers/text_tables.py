"""Deciding whether a table's rows are texts, words or translations, and reading those of texts."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from probestore.common.errors import ProbestoreError, listing
from probestore.common.spellings import find_column
from probestore.core.resources.languages import iso_code
from probestore.core.resources.names import SKIP
from probestore.extract.corpora.columns import Columns, Table, holds_lists
from probestore.extract.corpora.detection.column_kinds import is_texts
from probestore.extract.corpora.detection.guessing import Grid
from probestore.extract.corpora.detection.headers import (
    REMARKS,
    ROLES,
    SENTENCE_ID,
    SPANS,
    TAGS,
    TEXT,
    WORD,
    WORD_ROLES,
    WORDS,
    described,
    sentence_columns,
)
from probestore.extract.corpora.detection.tag_sets import UPOS, holds_entity_tags
from probestore.extract.corpora.document import Document, from_columns
from probestore.extract.corpora.readers.word_tables import listed_words, word_rows
from probestore.extract.corpora.request import Request
from probestore.extract.corpora.text_files import shown

_MOST_WORDS_IN_A_NAME = 3


def to_document(table: Table, origin: object, request: Request) -> Document:
    """Read rows as sentences, as words or, if no column is the text and several are languages, as translations."""
    columns, named = table.columns, request.settings.text_column
    if not columns:
        return from_columns({"text": []})
    text = find_column(columns, named) if named else _text_column(columns)
    if text is None:
        is_parallel = request.parallel or sum(bool(iso_code(name)) for name in columns) > 1
        if named or not is_parallel or any(len(name.split()) > _MOST_WORDS_IN_A_NAME for name in columns):
            raise _no_text(table, origin, named)
        return _translations(columns, origin)
    if holds_lists(columns[text]):
        return listed_words(columns, text, origin, request)
    sentence_id = find_column((name for name in columns if name != text), *SENTENCE_ID)
    if named:
        is_word = bool(find_column([text], *WORD))
        is_tagged = request.unit == "word" or (is_word and request.unit is None and _has_tags(columns))
        if (is_word and sentence_id) or (is_tagged and (sentence_id or table.starts[1:].any())):
            return word_rows(table, text, sentence_id, request)
    elif find_column([text], *WORD):
        if sentence_id or table.is_declared or table.starts[1:].any():
            return word_rows(table, text, sentence_id, request)
        raise ProbestoreError(
            f"{origin} has a word on each row, but nothing ends its sentences. Put an empty row after each, or add a "
            "column sentence_id. For a list of single words, give each an id of its own."
        )
    return _sentence_rows(columns, text, origin, request)


def _text_column(columns: Columns) -> str | None:
    """A column `word` or `words` beside a text is the text only if it lists that text's words."""
    words, word, whole = (find_column(columns, *names) for names in (WORDS, WORD, TEXT))
    if not whole:
        return words or word
    if words and holds_lists(columns[words]):
        # Lists with no tags are the user's own preprocessing, which may have left nothing of a text.
        has_other_lists = any(holds_lists(cells) for name, cells in columns.items() if name != words)
        return words if has_other_lists or all(columns[words]) else whole
    sentence_id = find_column(columns, *SENTENCE_ID)
    if not (word and sentence_id):
        return whole
    ids = columns[sentence_id]
    is_one_row_each = is_texts([str(cell) for cell in columns[whole]]) and len(set(map(str, ids))) > 0.5 * len(ids)
    return whole if is_one_row_each else word


def _has_tags(columns: Columns) -> bool:
    tags = [str(cell) for cell in columns.get(find_column(columns, *chain(*WORD_ROLES.values()), *TAGS) or "", [])]
    return holds_entity_tags(tags) or 2 * sum(tag.upper() in UPOS for tag in tags) > len(tags)


def _no_text(table: Table, origin: object, named: str | None) -> ProbestoreError:
    names = listing(shown(name, 40) for name in table.columns)
    if named or not table.first_rows:
        return ProbestoreError(f"{origin} has no column '{named or 'text'}'. Name one with --text-column: {names}.")
    grid = Grid.of_rows(origin, table.first_rows, np.concatenate([[True, False], table.starts[1:]]))
    header, *body = table.first_rows
    recurs = any(row[at : at + 1] == [name] for at, name in enumerate(header) for row in body if name)
    if recurs or any(len(name.split()) > _MOST_WORDS_IN_A_NAME for name in header):
        return grid.unclear("it has no header with a column 'text'.")
    longest = max(table.columns, key=lambda name: sum(map(len, table.columns[name])))
    return ProbestoreError(
        f"{origin} has no column 'text'. It starts:\n{grid.first_rows()}\nIf the first row is a header, name the "
        f"text's column, such as --text-column {shlex.quote(shown(longest, 40))} (and --label-column NAME). "
        f"If it is data, name them all, such as {grid.suggestion()} (`{SKIP}` skips one)."
    )


def _sentence_rows(columns: Columns, text: str, origin: object, request: Request) -> Document:
    plain, notes = {}, []
    for name, cells in columns.items():
        if (labels := _single_labels(cells) if holds_lists(cells) else cells) is not None:
            plain[name] = labels
        elif _is_wanted_label(name, columns, request):
            raise ProbestoreError(
                f"{origin}: '{name}' holds lists beside a text. Character spans and several labels for one text are "
                "not read. Give each text one label, or export words with their tags, as CoNLL."
            )
        else:
            notes.append(f"{name!r} is skipped, as character spans and other lists beside a text are not read")
    named, roles = sentence_columns(plain, text)
    return replace(described(from_columns(named), "a text on each row", roles, plain), notes=tuple(notes))


def _single_labels(cells: Sequence[object]) -> list[str] | None:
    """Annotation tools put a text's one label in a list. A span is a list or an object within it."""
    lists = [cell if isinstance(cell, list) else [cell] for cell in cells]
    labels = [str(own[0]) if own else "" for own in lists]
    is_single = all(len(own) < 2 for own in lists) and not any(label.startswith(("[", "{")) for label in labels)
    return labels if is_single else None


def _is_wanted_label(name: str, columns: Columns, request: Request) -> bool:
    if request.settings.label_column:
        return bool(find_column([name], request.settings.label_column))
    if name == find_column(columns, *ROLES["topic"]):
        return request.may_use("topic") or request.names("ner")
    return request.names(name) or (request.names("ner") and bool(find_column([name], *SPANS)))


def _translations(columns: Columns, origin: object) -> Document:
    """A column for each language or dialect. An empty cell is a missing translation."""
    columns = {name: cells for name, cells in columns.items() if not holds_lists(cells)}
    roles = {role: name for role, names in ROLES.items() if (name := find_column(columns, *names))}
    if "id" in roles and any(" " in value for value in columns[roles["id"]]):
        del roles["id"]  # Indonesian.
    taken = [*roles.values(), *(find_column(columns, name) for name in REMARKS)]
    languages = [name for name in columns if name not in taken and not _is_numbering(columns[name])]
    if len(languages) < 2:
        raise ProbestoreError(
            f"{origin} has neither a 'text' column nor a column for each of two languages (it has "
            f"{listing(columns)}). Name its text with --text-column."
        )
    shared = {role: columns[name] for role, name in roles.items() if role != "language"}
    shared.setdefault("id", [str(at + 1) for at in range(len(columns[languages[0]]))])
    cells = [(language, at) for language in languages for at, text in enumerate(columns[language]) if text]
    own = {"language": [language for language, _ in cells], "text": [columns[language][at] for language, at in cells]}
    read = from_columns(own | {role: [values[at] for _, at in cells] for role, values in shared.items()})
    return replace(read, layout=f"the columns {listing(languages)} are languages (--language picks among them)")


def _is_numbering(values: Sequence[str]) -> bool:
    return all(value.isdigit() or not value for value in values)
