"""Giving a table's columns their roles: text, words, labels, language, split and translation id."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from probestore.errors import ProbestoreError, listing
from probestore.extract.corpora.columns import Columns, find_column
from probestore.extract.corpora.document import Document, from_columns, label_name
from probestore.extract.corpora.labels import holds_entity_tags
from probestore.messages import say
from probestore.studies.languages import iso_code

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
_REMARKS = ("note", "notes", "remark", "remarks", "comment", "comments", "url")
HEADERS = (*_TEXT, *chain(*_ROLES.values()), *_WORD)
TEXT_HEADERS = _TEXT


def to_document(columns: Columns, source: object, text_column: str | None, parallel: bool) -> Document:
    """Read rows as sentences, as words or, if `parallel` and no column is the text, as translations."""
    if not any(columns.values()):
        return from_columns({"text": []})
    text = find_column(columns, text_column) if text_column else find_column(columns, *_WORDS, *_WORD, *_TEXT)
    if text is None and (text_column or not (parallel or sum(bool(iso_code(name)) for name in columns) > 1)):
        raise ProbestoreError(
            f"{source} has no column '{text_column or 'text'}'. Name one with --text-column: {listing(columns)}."
        )
    if text is None:
        return _translations(columns, source)
    lists = {name: values for name, values in columns.items() if any(isinstance(value, list) for value in values)}
    if text in lists:
        return _listed_words(columns, lists, text, source)
    sentence_id = find_column(columns, *_SENTENCE_ID)
    if find_column([text], *_WORD) and sentence_id:
        return _word_rows(columns, text, sentence_id)
    if find_column([text], *_WORD) and not text_column:
        return to_document(columns, source, find_column(columns, *_TEXT) or "sentence_id", parallel)
    return from_columns(_sentence_columns({n: v for n, v in columns.items() if n not in lists}, text))


def _sentence_columns(columns: Columns, text: str | None) -> Columns:
    rest = {name: values for name, values in columns.items() if name != text}
    roles = {role: name for role, names in _ROLES.items() if (name := find_column(rest, *names))}
    # A label column also keeps its own name, so that a study can refer to it.
    structural = {name for role, name in roles.items() if role != "topic" or name.lower() == role}
    named = {label_name(name): values for name, values in rest.items() if name not in structural}
    return named | {role: rest[name] for role, name in roles.items()} | ({"text": columns[text]} if text else {})


def _word_columns(columns: Columns) -> Columns:
    roles = {role: name for role, names in _WORD_ROLES.items() if (name := find_column(columns, *names))}
    if tags := find_column(columns, "tags", "tag", "labels", "label"):
        roles.setdefault("ner" if holds_entity_tags(columns[tags]) else "pos", tags)
    named = {label_name(name): values for name, values in columns.items() if name.lower() not in roles}
    return named | {role: columns[name] for role, name in roles.items()}


def _listed_words(columns: Columns, lists: Columns, text: str, source: object) -> Document:
    lengths = [len(words) for words in columns[text]]
    aligned = {}
    for name, rows in lists.items():
        wrong = [at for at, row in enumerate(rows) if len(row) != lengths[at]]
        if wrong and find_column([name], *chain(*_WORD_ROLES.values()), "tags", "labels"):
            at = wrong[0]
            raise ProbestoreError(f"{source}, row {at + 1}: {lengths[at]} words but {len(rows[at])} in '{name}'.")
        if not wrong and name != text:
            aligned[name] = list(chain(*rows))
    filled = [at for at, length in enumerate(lengths) if length]
    plain = {name: [values[at] for at in filled] for name, values in columns.items() if name not in lists}
    numbers = np.repeat(np.arange(len(filled)), [lengths[at] for at in filled])
    words = {"sentence": numbers, "text": list(chain(*columns[text]))} | _word_columns(aligned)
    return from_columns(_sentence_columns(plain, find_column(plain, *_TEXT)), words)


def _word_rows(columns: Columns, text: str, sentence_id: str) -> Document:
    """One word a row. A sentence's id may stand on its first word alone."""
    places = {role: name for role in ("language", "split") if (name := find_column(columns, *_ROLES[role]))}
    starts, current = [], None
    for key in zip(columns[sentence_id], *(columns[name] for name in places.values()), strict=True):
        starts.append(current is None or (bool(key[0]) and key != current))
        current = key if starts[-1] else current
    labels = {name: values for name, values in columns.items() if name not in (text, sentence_id, *places.values())}
    sentences = {role: [columns[name][at] for at in np.flatnonzero(starts)] for role, name in places.items()}
    return from_columns(sentences, {"sentence": np.cumsum(starts) - 1, "text": columns[text]} | _word_columns(labels))


def _translations(columns: Columns, source: object) -> Document:
    """A column for each language or dialect. An empty cell is a missing translation."""
    roles = {role: name for role, names in _ROLES.items() if (name := find_column(columns, *names))}
    if "id" in roles and any(" " in value for value in columns[roles["id"]]):
        del roles["id"]  # Indonesian.
    taken = [*roles.values(), *(find_column(columns, name) for name in _REMARKS)]
    languages = [name for name in columns if name not in taken and not _is_numbering(columns[name])]
    if len(languages) < 2:
        raise ProbestoreError(
            f"{source} has neither a 'text' column nor a column for each of two languages (it has "
            f"{listing(columns)}). Name its text with --text-column."
        )
    say(f"{source}: reading the columns {listing(languages)} as languages; --language picks among them.")
    shared = {role: columns[name] for role, name in roles.items() if role != "language"}
    shared.setdefault("id", [str(at + 1) for at in range(len(columns[languages[0]]))])
    cells = [(language, at) for language in languages for at, text in enumerate(columns[language]) if text]
    own = {"language": [language for language, _ in cells], "text": [columns[language][at] for language, at in cells]}
    return from_columns(own | {role: [values[at] for _, at in cells] for role, values in shared.items()})


def _is_numbering(values: Sequence[str]) -> bool:
    return all(value.isdigit() or not value for value in values)
