"""Parse a table that has, on each row, a text and the index of one word in it: the *target*.

The labels are that word's, and only its vector is stored. So the table of words has one row for each text, with the
rest of the text beside it. `origin` is the file or data set to name in messages.
"""

import shlex
from dataclasses import replace

import numpy as np

from probestore.common.errors import ProbestoreError
from probestore.common.messages import warn
from probestore.common.spellings import find_column
from probestore.extract.corpora.columns import Columns, match_one_to_one
from probestore.extract.corpora.detection import headers, target_words
from probestore.extract.corpora.detection.column_kinds import holds_known_tags
from probestore.extract.corpora.detection.headers import Roles
from probestore.extract.corpora.parsed_text import ParsedText, build_parsed_text
from probestore.extract.corpora.readers.text_rows import read_label_lists
from probestore.extract.corpora.request import ReadRequest
from probestore.extract.corpora.text_files import format_excerpt
from probestore.store.records import TEXT_AFTER, TEXT_BEFORE, find_document_column

_MIN_ROWS_TO_EXPECT_A_ZERO = 50


def find_target_roles(columns: Columns, text_column: str) -> Roles:
    """Return the columns of the text, the `target_index` and any `target`, by their names or their values. Or {}."""
    others = {name: cells for name, cells in _keep_plain_columns(columns).items() if name != text_column}
    roles = headers.match_roles(others, {"target": headers.TARGET, "target_index": headers.TARGET_INDEX})
    names = [text_column, *others]
    found = target_words.find_target_columns([columns[name] for name in names])
    if found and found.text == 0 and len(roles) < 2:
        roles = {"target": names[found.target], "target_index": names[found.target_index]}
    if "target_index" not in roles or (not found and _holds_class_numbers(others, roles["target_index"])):
        return {}
    return {"text": text_column} | roles


def _holds_class_numbers(columns: Columns, name: str) -> bool:
    """Return whether a column just numbers the classes of another, as `target_index` may those of `target`."""
    cells = columns[name]
    numbers = {target_words.parse_index(cell) for cell in cells}
    count = len(numbers)
    if not 1 < count < len(cells) / 2 or numbers not in (set(range(count)), set(range(1, count + 1))):
        return False
    return any(match_one_to_one(cells, labels) for other, labels in columns.items() if other != name)


def warn_of_unused_target(columns: Columns, text_column: str, origin: object) -> None:
    """Warn if a table that is read as whole texts has a column `target` with a part of each."""
    name = find_column(_keep_plain_columns(columns), "target", "target_word")
    if not name or name == text_column:
        return
    texts = columns[text_column]
    is_in_text = [len(cell) > 1 and cell in text for cell, text in zip(columns[name], texts, strict=True)]
    if 2 * sum(is_in_text) > len(is_in_text):
        warn(f"{origin}: whole texts are probed. To probe the word in '{name}', add a column target_index for it.")


def _keep_plain_columns(columns: Columns) -> Columns:
    return {name: cells for name, cells in columns.items() if all(isinstance(cell, str) for cell in cells)}


def parse_target_rows(columns: Columns, roles: Roles, origin: object, request: ReadRequest) -> ParsedText:
    """Parse a table of target words. `roles` are as `find_target_roles` gives them."""
    first_index = _find_first_index(columns, roles, origin)
    words = _cut_out_targets(columns, roles, first_index, origin)

    others = {name: cells for name, cells in _keep_plain_columns(columns).items() if name not in roles.values()}
    sentence_headers = {role: names for role, names in headers.SENTENCE_ROLES.items() if role != "topic"}
    sentence_roles = headers.match_roles(others, sentence_headers)
    document_column = find_document_column(others)
    if document_column:
        sentence_roles["document"] = document_column
    sentences = {role: columns[name] for role, name in {"text": roles["text"], **sentence_roles}.items()}

    labels = {name: cells for name, cells in others.items() if name not in sentence_roles.values()}
    # Beside a target word, a column that is just named `label` is more likely to hold a case or a sense than a tag.
    tag_columns = {
        name: cells
        for name, cells in labels.items()
        if holds_known_tags(cells) or not find_column([name], *headers.GENERIC_TAGS)
    }
    word_roles = headers.find_word_roles(tag_columns, origin, request)
    labels |= read_label_lists(columns)
    parsed = build_parsed_text(sentences, words | headers.name_word_columns(labels, word_roles))
    description = f"a target word on each row, counted from {first_index}"
    return replace(parsed, layout=headers.describe_layout(description, roles | word_roles | sentence_roles, columns))


def _find_first_index(columns: Columns, roles: Roles, origin: object) -> int:
    """Return the index of a text's first word: 0, unless the targets show that the table counts from 1."""
    indices = columns[roles["target_index"]]
    if "target" in roles:
        texts = columns[roles["text"]]
        targets = columns[roles["target"]]
        return max((0, 1), key=lambda first: len(target_words.list_matches(texts, targets, indices, first)))
    if len(indices) >= _MIN_ROWS_TO_EXPECT_A_ZERO and 0 not in map(target_words.parse_index, indices):
        warn(f"{origin}: words are counted from 0, but no index is 0. A column `target` with the word would settle it.")
    return 0


def _cut_out_targets(columns: Columns, roles: Roles, first_index: int, origin: object) -> Columns:
    """Return the table of words: each target, with the text before and after it. Raise if one is not where it says."""
    texts = columns[roles["text"]]
    table: Columns = {"sentence": np.arange(len(texts)).tolist(), "text": [], TEXT_BEFORE: [], TEXT_AFTER: []}
    for row, (text, cell) in enumerate(zip(texts, columns[roles["target_index"]], strict=True)):
        words = target_words.split_words(text)
        index = target_words.parse_index(cell)
        place = f"{origin}, row {row + 1} ({format_excerpt(text, 40)!r})"
        if index is None or not 0 <= index - first_index < len(words):
            raise ProbestoreError(
                f"{place}: {format_excerpt(cell, 20)!r} is not the index of one of its {len(words)} words, which "
                f"spaces separate and which are counted from {first_index}. Correct it."
            )
        index -= first_index
        word = words[index]
        target = columns[roles["target"]][row] if "target" in roles else word
        span = target_words.locate_in_word(target, word)
        if span is None:
            raise ProbestoreError(
                f"{place}: its word {cell} is {format_excerpt(word, 40)!r}, and not {format_excerpt(target, 40)!r}. "
                f"Correct the row or, if the index alone is right, pass --skip-columns {shlex.quote(roles['target'])}."
            )
        start, stop = span
        table[TEXT_BEFORE].append(" ".join([*words[:index], word[:start]]))
        table["text"].append(word[start:stop])
        table[TEXT_AFTER].append(" ".join([word[stop:], *words[index + 1 :]]))
    return table
