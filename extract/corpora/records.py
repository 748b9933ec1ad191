"""Giving a table's columns their roles: text, words, labels, language, split and translation id."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from probestore.errors import ProbestoreError, listing
from probestore.extract.corpora.column_kinds import is_texts
from probestore.extract.corpora.columns import Columns, Table, find_column
from probestore.extract.corpora.document import Document, from_columns, label_name
from probestore.extract.corpora.guessing import Grid
from probestore.extract.corpora.labels import UPOS, holds_entity_tags
from probestore.extract.corpora.request import Request
from probestore.extract.corpora.text import shown
from probestore.studies.languages import iso_code
from probestore.studies.names import SKIP

_TEXT = ("text", "sentence")
_WORDS = ("tokens", "words")
_WORD = ("word", "token", "form")
_SENTENCE_ID = ("sentence_id", "sent_id", "sentence_#", "sentence")
_ROLES = {
    "id": ("index_id", "parallel_id", "id"),
    "language": ("language", "lang"),
    "split": ("split",),
    "topic": ("topic", "category", "label", "class"),
}
_WORD_ROLES = {"pos": ("upos", "pos", "pos_tags", "pos_tag"), "ner": ("ner", "ner_tags", "ner_tag")}
_TAGS = ("tags", "tag", "labels", "label")
_SPANS = ("entities", "spans", "labels")
_REMARKS = ("note", "notes", "remark", "remarks", "comment", "comments", "url")
_MOST_WORDS_IN_A_NAME = 3
HEADERS = (*_TEXT, *chain(*_ROLES.values()), *_WORD, *_WORDS, *chain(*_WORD_ROLES.values()), *_TAGS)
TEXT_HEADERS = _TEXT

Roles = Mapping[str, str]  # The column that each role has.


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
    if _holds_lists(columns[text]):
        return _listed_words(columns, text, origin, request)
    sentence_id = find_column((name for name in columns if name != text), *_SENTENCE_ID)
    if named:
        is_word = bool(find_column([text], *_WORD))
        is_tagged = request.unit == "word" or (is_word and request.unit is None and _has_tags(columns))
        if (is_word and sentence_id) or (is_tagged and (sentence_id or table.starts[1:].any())):
            return _word_rows(table, text, sentence_id, request)
    elif find_column([text], *_WORD):
        if sentence_id or table.is_declared or table.starts[1:].any():
            return _word_rows(table, text, sentence_id, request)
        raise ProbestoreError(
            f"{origin} has a word on each row, but nothing ends its sentences. Put an empty row after each, or add a "
            "column sentence_id."
        )
    return _sentence_rows(columns, text, origin, request)


def _text_column(columns: Columns) -> str | None:
    """A column `word` or `words` beside a text is the text only if it lists that text's words."""
    words, word, whole = (find_column(columns, *names) for names in (_WORDS, _WORD, _TEXT))
    if not whole or (words and _holds_lists(columns[words])):
        return words or word or whole
    sentence_id = find_column(columns, *_SENTENCE_ID)
    if not (word and sentence_id):
        return whole
    ids = columns[sentence_id]
    is_one_row_each = is_texts([str(cell) for cell in columns[whole]]) and len(set(map(str, ids))) > 0.5 * len(ids)
    return whole if is_one_row_each else word


def _has_tags(columns: Columns) -> bool:
    tags = [str(cell) for cell in columns.get(find_column(columns, *chain(*_WORD_ROLES.values()), *_TAGS) or "", [])]
    return holds_entity_tags(tags) or 2 * sum(tag.upper() in UPOS for tag in tags) > len(tags)


def _holds_lists(cells: Sequence[object]) -> bool:
    return any(isinstance(cell, list) for cell in cells)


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


def _described(read: Document, row_is: str, roles: Roles, columns: Columns) -> Document:
    parts = [f"{name!r} is {'the ' if role in ('text', 'word') else ''}{role}" for role, name in roles.items()]
    others = listing((repr(name) for name in columns if name not in roles.values()), 8)
    return replace(read, layout=f"{row_is}: {', '.join(parts)}" + (f"; it also has {others}" if others else ""))


def _sentence_rows(columns: Columns, text: str, origin: object, request: Request) -> Document:
    plain, notes = {}, []
    for name, cells in columns.items():
        if (labels := _single_labels(cells) if _holds_lists(cells) else cells) is not None:
            plain[name] = labels
        elif _is_wanted_label(name, columns, request):
            raise ProbestoreError(
                f"{origin}: '{name}' holds lists beside a text. Character spans and several labels for one text are "
                "not read. Give each text one label, or export words with their tags, as CoNLL."
            )
        else:
            notes.append(f"{name!r} is skipped, as character spans and other lists beside a text are not read")
    named, roles = _sentence_columns(plain, text)
    return replace(_described(from_columns(named), "a text on each row", roles, plain), notes=tuple(notes))


def _single_labels(cells: Sequence[object]) -> list[str] | None:
    """Annotation tools put a text's one label in a list. A span is a list or an object within it."""
    lists = [cell if isinstance(cell, list) else [cell] for cell in cells]
    labels = [str(own[0]) if own else "" for own in lists]
    is_single = all(len(own) < 2 for own in lists) and not any(label.startswith(("[", "{")) for label in labels)
    return labels if is_single else None


def _is_wanted_label(name: str, columns: Columns, request: Request) -> bool:
    if request.settings.label_column:
        return bool(find_column([name], request.settings.label_column))
    if name == find_column(columns, *_ROLES["topic"]):
        return request.may_use("topic") or request.names("ner")
    return request.names(name) or (request.names("ner") and bool(find_column([name], *_SPANS)))


def _sentence_columns(columns: Columns, text: str | None) -> tuple[Columns, Roles]:
    rest = {name: values for name, values in columns.items() if name != text}
    roles = {role: name for role, names in _ROLES.items() if (name := find_column(rest, *names))}
    # A label column also keeps its own name, so that a study can refer to it.
    structural = {name for role, name in roles.items() if role != "topic" or name.lower() == role}
    named = {label_name(name): values for name, values in rest.items() if name not in structural}
    roles = ({"text": text} if text else {}) | roles
    return named | {role: columns[name] for role, name in roles.items()}, roles


def _word_roles(columns: Columns, request: Request) -> Roles:
    roles = {role: name for role, names in _WORD_ROLES.items() if (name := find_column(columns, *names))}
    if tags := find_column(columns, *_TAGS):
        is_entities = holds_entity_tags(columns[tags], request.settings.outside_tag)
        # Beside entity tags, a column that only calls itself tags could be anything.
        if is_entities or not roles or request.names("pos"):
            roles.setdefault("ner" if is_entities else "pos", tags)
    return roles


def _word_columns(columns: Columns, roles: Roles) -> Columns:
    named = {label_name(name): values for name, values in columns.items() if name.lower() not in roles}
    return named | {role: columns[name] for role, name in roles.items()}


def _listed_words(columns: Columns, text: str, origin: object, request: Request) -> Document:
    lists = {name: rows for name, rows in columns.items() if _holds_lists(rows)}
    for at, words in enumerate(columns[text]):
        if words and (not isinstance(words, list) or _holds_lists(words)):
            raise ProbestoreError(f"{origin}, row {at + 1}: '{text}' is no list of words there. Make it one.")
    lengths = [len(words) for words in columns[text]]
    flat = {name: [str(cell) for row in rows for cell in row] for name, rows in lists.items() if name != text}
    roles = _word_roles(flat, request)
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
    words = {"sentence": numbers, "text": list(chain(*columns[text]))} | _word_columns(flat, roles)
    sentences, sentence_roles = _sentence_columns(plain, find_column(plain, *_TEXT))
    read = from_columns(sentences, words)
    return _described(read, "a sentence on each row", {"word": text, **roles, **sentence_roles}, columns)


def _word_rows(table: Table, text: str, sentence_id: str | None, request: Request) -> Document:
    """One word a row. A sentence's id may stand on its first word alone; with no ids, an empty row ends it."""
    columns = {
        name: [str(cell) for cell in cells] if _holds_lists(cells) else cells for name, cells in table.columns.items()
    }
    places = {role: name for role in ("language", "split") if (name := find_column(columns, *_ROLES[role]))}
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
    roles = _word_roles(labels, request)
    sentences = {role: [columns[name][at] for at in np.flatnonzero(starts)] for role, name in places.items()}
    read = from_columns(
        sentences, {"sentence": np.cumsum(starts) - 1, "text": columns[text]} | _word_columns(labels, roles)
    )
    row_is = "a word on each row" + ("" if sentence_id else ", and an empty row after each sentence")
    named = {"word": text, **({"sentence": sentence_id} if sentence_id else {}), **roles, **places}
    return _described(read, row_is, named, columns)


def _translations(columns: Columns, origin: object) -> Document:
    """A column for each language or dialect. An empty cell is a missing translation."""
    columns = {name: cells for name, cells in columns.items() if not _holds_lists(cells)}
    roles = {role: name for role, names in _ROLES.items() if (name := find_column(columns, *names))}
    if "id" in roles and any(" " in value for value in columns[roles["id"]]):
        del roles["id"]  # Indonesian.
    taken = [*roles.values(), *(find_column(columns, name) for name in _REMARKS)]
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
