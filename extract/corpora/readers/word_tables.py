"""Tables that hold words: a list of them on each row, or one on each row."""

from dataclasses import replace
from itertools import chain

import numpy as np

from probestore.common.errors import ProbestoreError
from probestore.common.spellings import find_column
from probestore.extract.corpora.columns import Columns, Table, holds_lists
from probestore.extract.corpora.detection.headers import (
    ROLES,
    TEXT,
    described,
    sentence_columns,
    word_columns,
    word_roles,
)
from probestore.extract.corpora.document import Document, from_columns
from probestore.extract.corpora.request import Request


def listed_words(columns: Columns, text: str, origin: object, request: Request) -> Document:
    lists = {name: rows for name, rows in columns.items() if holds_lists(rows)}
    for at, words in enumerate(columns[text]):
        if words and (not isinstance(words, list) or holds_lists(words)):
            raise ProbestoreError(f"{origin}, row {at + 1}: '{text}' is no list of words there. Make it one.")
    lengths = [len(words) for words in columns[text]]
    flat = {name: [str(cell) for row in rows for cell in row] for name, rows in lists.items() if name != text}
    roles = word_roles(flat, request)
    for name in list(flat):
        rows = enumerate(lists[name])
        wrong = next((at for at, row in rows if len(row) != lengths[at] or (row and not isinstance(row, list))), None)
        if wrong is None:
            continue
        uses = [role for role in roles if roles[role] == name]
        if any(map(request.may_use, uses)) or request.names(name) or request.settings.label_column == name:
            found = len(lists[name][wrong]) if isinstance(lists[name][wrong], list) else "no list"
            raise ProbestoreError(f"{origin}, row {wrong + 1}: {lengths[wrong]} words but {found} in '{name}'.")
        del flat[name]
    roles = {role: name for role, name in roles.items() if name in flat}
    filled = [at for at, length in enumerate(lengths) if length]
    plain = {name: [values[at] for at in filled] for name, values in columns.items() if name not in lists}
    numbers = np.repeat(np.arange(len(filled)), [lengths[at] for at in filled])
    words = {"sentence": numbers, "text": list(chain(*columns[text]))} | word_columns(flat, roles)
    sentences, sentence_roles = sentence_columns(plain, find_column(plain, *TEXT))
    read = replace(from_columns(sentences, words), tally={"rows with no words, skipped": len(lengths) - len(filled)})
    return described(read, "a sentence on each row", {"word": text, **roles, **sentence_roles}, columns)


def word_rows(table: Table, text: str, sentence_id: str | None, request: Request) -> Document:
    """One word a row. A sentence's id may stand on its first word alone; with no ids, an empty row ends it."""
    columns = {
        name: [str(cell) for cell in cells] if holds_lists(cells) else cells for name, cells in table.columns.items()
    }
    places = {role: name for role in ("language", "split") if (name := find_column(columns, *ROLES[role]))}
    if table.is_declared and "document" in columns:
        places["document"] = "document"
    ids = columns[sentence_id] if sentence_id else np.cumsum(table.starts).tolist()
    starts, current = [], None
    for key in zip(ids, *(columns[name] for name in places.values()), strict=True):
        # An empty cell continues what stands above it.
        key = tuple(own or above for own, above in zip(key, current or key, strict=True))
        starts.append(key != current)
        current = key
    labels = {name: values for name, values in columns.items() if name not in (text, sentence_id, *places.values())}
    roles = word_roles(labels, request)
    sentences = {role: [columns[name][at] for at in np.flatnonzero(starts)] for role, name in places.items()}
    read = from_columns(
        sentences, {"sentence": np.cumsum(starts) - 1, "text": columns[text]} | word_columns(labels, roles)
    )
    row_is = "a word on each row" + ("" if sentence_id else ", and an empty row after each sentence")
    named = {"word": text, **({"sentence": sentence_id} if sentence_id else {}), **roles, **places}
    return described(read, row_is, named, columns)
