"""Recognise a table's columns by the names in its header.

A role is what a column is for, under the name that probestore uses: `text`, `word`, `id` (which translations share),
`language`, `split`, or the labels `topic`, `pos` and `ner`. The constants list the headers that each role may have,
the preferred one first. They match in any letter case.
"""

from collections.abc import Mapping, Sequence
from itertools import chain

from probestore.common.errors import join_names
from probestore.common.spellings import find_column
from probestore.extract.corpora.columns import Columns
from probestore.extract.corpora.detection.tag_sets import holds_entity_tags
from probestore.extract.corpora.request import ReadRequest
from probestore.store.records import stored_label_name

TEXT = ("text", "sentence")  # A whole text in each cell.
WORD_LIST = ("tokens", "words")  # A list of words in each cell.
WORD = ("word", "token", "form")  # One word in each cell.
SENTENCE_ID = ("sentence_id", "sent_id", "sentence_#", "sentence")  # Beside one word on each row.
SENTENCE_ROLES = {
    "id": ("index_id", "parallel_id", "id"),
    "language": ("language", "lang"),
    "split": ("split",),
    "topic": ("topic", "category", "label", "class"),
}
WORD_ROLES = {"pos": ("upos", "pos", "pos_tags", "pos_tag"), "ner": ("ner", "ner_tags", "ner_tag")}
GENERIC_TAGS = ("tags", "tag", "labels", "label")  # Words' labels, which only their values show to be `pos` or `ner`.
CHARACTER_SPANS = ("entities", "spans", "labels")  # Entities as offsets into a text, which are not read.
REMARKS = ("note", "notes", "remark", "remarks", "comment", "comments", "url")  # Never a language's translations.
# The names that show a row to be a table's header.
KNOWN_NAMES = tuple(chain(TEXT, *SENTENCE_ROLES.values(), WORD, WORD_LIST, *WORD_ROLES.values(), GENERIC_TAGS))

Roles = dict[str, str]  # By role, the name of its column in the file.


def match_roles(columns: Columns, headers_by_role: Mapping[str, Sequence[str]]) -> Roles:
    """Return the column for each role that has one."""
    roles = {}
    for role, headers in headers_by_role.items():
        name = find_column(columns, *headers)
        if name:
            roles[role] = name
    return roles


def name_sentence_columns(columns: Columns, text_column: str | None) -> tuple[Columns, Roles]:
    """Return the columns of a table of sentences under probestore's names, and the roles that were found.

    A column that has no role keeps its name, to which `stored_label_name` adds `_label` if the name is reserved.
    """
    other_columns = {name: cells for name, cells in columns.items() if name != text_column}
    roles = match_roles(other_columns, SENTENCE_ROLES)
    # A column of topics, such as `category`, also keeps its own name, so that the user's settings can refer to it.
    replaced = {name for role, name in roles.items() if role != "topic" or name.lower() == "topic"}
    renamed = {stored_label_name(name): cells for name, cells in other_columns.items() if name not in replaced}
    if text_column:
        roles = {"text": text_column} | roles
    for role, name in roles.items():
        renamed[role] = columns[name]
    return renamed, roles


def find_word_roles(columns: Columns, request: ReadRequest) -> Roles:
    """Return which of the columns of words' labels are `pos` and `ner`."""
    roles = match_roles(columns, WORD_ROLES)
    tag_column = find_column(columns, *GENERIC_TAGS)
    if not tag_column:
        return roles
    if holds_entity_tags(columns[tag_column], request.settings.outside_tag):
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
        article = "the " if role in ("text", "word") else ""
        parts.append(f"{name!r} is {article}{role}")
    layout = f"{row_description}: {', '.join(parts)}"
    other_columns = [repr(name) for name in columns if name not in roles.values()]
    if other_columns:
        layout += f"; it also has {join_names(other_columns, 8)}"
    return layout
