"""The roles that columns have by their names: text, words, labels, language, split and translation id."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

from probestore.common.errors import listing
from probestore.common.spellings import find_column
from probestore.extract.corpora.columns import Columns
from probestore.extract.corpora.detection.tag_sets import holds_entity_tags
from probestore.extract.corpora.document import Document
from probestore.extract.corpora.request import Request
from probestore.store.records import label_name

TEXT = ("text", "sentence")
WORDS = ("tokens", "words")
WORD = ("word", "token", "form")
SENTENCE_ID = ("sentence_id", "sent_id", "sentence_#", "sentence")
ROLES = {
    "id": ("index_id", "parallel_id", "id"),
    "language": ("language", "lang"),
    "split": ("split",),
    "topic": ("topic", "category", "label", "class"),
}
WORD_ROLES = {"pos": ("upos", "pos", "pos_tags", "pos_tag"), "ner": ("ner", "ner_tags", "ner_tag")}
TAGS = ("tags", "tag", "labels", "label")
SPANS = ("entities", "spans", "labels")
REMARKS = ("note", "notes", "remark", "remarks", "comment", "comments", "url")
HEADERS = (*TEXT, *chain(*ROLES.values()), *WORD, *WORDS, *chain(*WORD_ROLES.values()), *TAGS)

Roles = Mapping[str, str]  # The column that each role has.


def sentence_columns(columns: Columns, text: str | None) -> tuple[Columns, Roles]:
    rest = {name: values for name, values in columns.items() if name != text}
    roles = {role: name for role, names in ROLES.items() if (name := find_column(rest, *names))}
    # A label column also keeps its own name, so that a study can refer to it.
    structural = {name for role, name in roles.items() if role != "topic" or name.lower() == role}
    named = {label_name(name): values for name, values in rest.items() if name not in structural}
    roles = ({"text": text} if text else {}) | roles
    return named | {role: columns[name] for role, name in roles.items()}, roles


def word_roles(columns: Columns, request: Request) -> Roles:
    roles = {role: name for role, names in WORD_ROLES.items() if (name := find_column(columns, *names))}
    if tags := find_column(columns, *TAGS):
        is_entities = holds_entity_tags(columns[tags], request.settings.outside_tag)
        # Beside entity tags, a column that only calls itself tags could be anything.
        if is_entities or not roles or request.names("pos"):
            roles.setdefault("ner" if is_entities else "pos", tags)
    return roles


def word_columns(columns: Columns, roles: Roles) -> Columns:
    named = {label_name(name): values for name, values in columns.items() if name.lower() not in roles}
    return named | {role: columns[name] for role, name in roles.items()}


def described(read: Document, row_is: str, roles: Roles, columns: Columns) -> Document:
    parts = [f"{name!r} is {'the ' if role in ('text', 'word') else ''}{role}" for role, name in roles.items()]
    others = listing((repr(name) for name in columns if name not in roles.values()), 8)
    return replace(read, layout=f"{row_is}: {', '.join(parts)}" + (f"; it also has {others}" if others else ""))
