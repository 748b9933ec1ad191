"""Recognise a table's columns by the names in its header.

A role is what a column is for, under the name that probestore uses: `text`, `word`, `id` (which translations share),
`language`, `split`, or the labels `topic`, `pos` and `ner`. The constants list the headers that each role may have,
the preferred one first. They match in any letter case.
"""

import shlex
from collections.abc import Mapping, Sequence
from itertools import chain

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.spellings import find_column
from probestore.extract.corpora.columns import Columns, match_one_to_one
from probestore.extract.corpora.detection.tag_sets import (
    explain_lack_of_outside_tag,
    holds_entity_tags,
    lacks_outside_tag,
)
from probestore.extract.corpora.request import ReadRequest
from probestore.store.records import SECOND_TEXT, stored_label_name

TEXT = ("text", "sentence", "data.text")  # A whole text in each cell. The last is Label Studio's.
PAIRS = (
    ("text", "second_text"),
    ("text", "text_pair"),
    ("first_text", "second_text"),
    ("premise", "hypothesis"),
    ("text", "hypothesis"),
    ("question", "sentence"),
    ("question", "passage"),
    *((f"{word}{gap}1", f"{word}{gap}2") for word in ("sentence", "sent", "text", "question") for gap in ("", "_")),
    *((f"{word}_a", f"{word}_b") for word in ("sentence", "text")),
)
# A good sentence and its bad twin. The first three are BLiMP's, MultiBLiMP's and XCOMPS's.
MINIMAL_PAIRS = (
    ("sentence_good", "sentence_bad"),
    ("sen", "wrong_sen"),
    ("acceptable_sent", "unacceptable_sent"),
    ("good_sentence", "bad_sentence"),
    ("good", "bad"),
    ("grammatical", "ungrammatical"),
    ("acceptable", "unacceptable"),
    ("correct", "incorrect"),
)
# Those of them that show a row to be a header. The others are ordinary words, and may be labels.
MINIMAL_PAIR_HEADERS = tuple(name for name in chain(*MINIMAL_PAIRS) if "_" in name)
TRANSLATIONS = ("text", "sentence", "translation", "translations")  # An object with a field for each language.
TARGET = ("target", "target_word", "word", "token")  # One word of a text, beside its index.
TARGET_INDEX = ("target_index", "target_idx", "target_position")
WORD_LIST = ("tokens", "words")  # A list of words in each cell.
WORD = ("word", "token", "form")  # One word in each cell.
SENTENCE_ID = ("sentence_id", "sent_id", "sentence_#", "sentence")  # Beside one word on each row.
SENTENCE_ROLES = {
    "id": ("index_id", "parallel_id", "id"),
    "language": ("language", "lang"),
    "split": ("split",),
    "topic": ("topic", "category", "label", "class", "labels", "gold_label", "annotations.result.value.choices"),
}
WORD_ROLES = {"pos": ("upos", "pos", "pos_tags", "pos_tag"), "ner": ("ner", "ner_tags", "ner_tag")}
GENERIC_TAGS = ("tags", "tag", "labels", "label")  # Words' labels, which only their values show to be `pos` or `ner`.
REMARKS = ("note", "notes", "remark", "remarks", "comment", "comments", "url")  # Never a language's translations.
# The names that show a row to be a table's header.
KNOWN_NAMES = (
    *chain(TEXT, *PAIRS, MINIMAL_PAIR_HEADERS, TARGET_INDEX, *SENTENCE_ROLES.values()),
    *chain(WORD, WORD_LIST, *WORD_ROLES.values(), GENERIC_TAGS),
)

_ROLES_IN_WORDS = {
    "text": "the text",
    SECOND_TEXT: "the second text",
    "word": "the word",
    "target": "the word",
    "target_index": "its index",
}

Roles = dict[str, str]  # By role, the name of its column in the file.


def match_roles(columns: Columns, headers_by_role: Mapping[str, Sequence[str]]) -> Roles:
    """Return the column for each role that has one."""
    roles = {}
    for role, headers in headers_by_role.items():
        name = find_column(columns, *headers)
        if name:
            roles[role] = name
    return roles


def name_sentence_columns(
    columns: Columns, text_columns: Sequence[str], origin: object, request: ReadRequest
) -> tuple[Columns, Roles]:
    """Return the columns of a table of sentences under probestore's names, and the roles that were found.

    `text_columns` are the text's column, or a pair's two, or none. A column that has no role keeps its name, to which
    `stored_label_name` adds `_label` if the name is reserved.
    """
    other_columns = {name: cells for name, cells in columns.items() if name not in text_columns}
    roles = match_roles(other_columns, SENTENCE_ROLES)
    rival = _find_rival_topic(other_columns, roles.get("topic"))
    if rival:
        if request.may_use("topic"):
            raise ProbestoreError(
                f"{origin}: both {roles['topic']!r} and {rival!r} could be the labels. Choose one with --label-column "
                f"{shlex.quote(rival)} or --label-column {shlex.quote(roles['topic'])}."
            )
        del roles["topic"]
    # A column of topics, such as `category`, also keeps its own name, so that the user's settings can refer to it.
    replaced = {name for role, name in roles.items() if role != "topic" or name.lower() == "topic"}
    renamed = {stored_label_name(name): cells for name, cells in other_columns.items() if name not in replaced}
    roles = dict(zip(("text", SECOND_TEXT), text_columns, strict=False)) | roles
    for role, name in roles.items():
        renamed[role] = columns[name]
    return renamed, roles


def _find_rival_topic(columns: Columns, topic_column: str | None) -> str | None:
    """Return another column that is named like labels, unless it only names the same classes in another way."""
    if topic_column is None or topic_column.lower() == "topic":
        return None
    for header in SENTENCE_ROLES["topic"]:
        rival = find_column(columns, header)
        if not rival or rival == topic_column or not any(columns[rival]):
            continue
        if not match_one_to_one(columns[topic_column], columns[rival]):
            return rival
    return None


def find_word_roles(columns: Columns, origin: object, request: ReadRequest) -> Roles:
    """Return which of the columns of words' labels are `pos` and `ner`."""
    roles = match_roles(columns, WORD_ROLES)
    tag_column = find_column(columns, *GENERIC_TAGS)
    if not tag_column:
        return roles
    tags = columns[tag_column]
    outside_tag = request.settings.outside_tag
    if lacks_outside_tag(tags, outside_tag) and "ner" not in roles and not request.requires("ner"):
        if request.may_use("ner"):
            raise ProbestoreError(f"{origin}: {explain_lack_of_outside_tag(tags, tag_column)}")
    elif holds_entity_tags(tags, outside_tag):
        roles.setdefault("ner", tag_column)
    elif not roles or request.requires("pos"):
        # Beside a `ner` column, one that is just named `tags` could hold anything, so it is `pos` only if the user
        # named a task that reads `pos`.
        roles.setdefault("pos", tag_column)
    return roles


def name_word_columns(columns: Columns, roles: Roles) -> Columns:
    """Return the columns of words' labels under their own names, and also under their roles."""
    renamed = {stored_label_name(name): cells for name, cells in columns.items() if name.lower() not in roles}
    for role, name in roles.items():
        renamed[role] = columns[name]
    return renamed


def describe_layout(row_description: str, roles: Roles, columns: Columns) -> str:
    """Say how a table was read, such as "a text on each row: 'body' is the text, 'label' is topic"."""
    parts = []
    for role, name in roles.items():
        parts.append(f"{name!r} is {_ROLES_IN_WORDS.get(role, role)}")
    layout = f"{row_description}: {', '.join(parts)}"
    other_columns = [repr(name) for name in columns if name not in roles.values()]
    if other_columns:
        layout += f"; it also has {join_names(other_columns, 8)}"
    return layout
