"""Decide what the rows of a table with named columns are, and hand them to the parser for that kind.

A row may hold a text or a pair of texts (`text_rows.py`), a list of words or a single word (`word_tables.py`), a text
with one target word (`target_tables.py`), a minimal pair (`minimal_pair_tables.py`), or one sentence in several
languages. Throughout, `origin` is the file or data set to name in messages.

`request` has the user's settings. `request.unit` is "word" or "sentence" if the command needs vectors for only one of
the two. `table.block_starts` marks the first row, and each row after an empty one.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.spellings import find_column
from probestore.extract.corpora.columns import Columns, Table, holds_lists, split_names
from probestore.extract.corpora.detection import headers, text_choice
from probestore.extract.corpora.detection.column_kinds import ROWS_TO_JUDGE, holds_known_tags, holds_sentences
from probestore.extract.corpora.detection.target_words import split_words
from probestore.extract.corpora.objects import find_fields, flatten_objects, holds_nested_values
from probestore.extract.corpora.parsed_text import ParsedText, build_empty_text
from probestore.extract.corpora.readers.minimal_pair_tables import find_minimal_pair_columns, parse_minimal_pairs
from probestore.extract.corpora.readers.target_tables import find_target_roles, parse_target_rows, warn_of_unused_target
from probestore.extract.corpora.readers.text_rows import parse_text_rows
from probestore.extract.corpora.readers.word_tables import parse_word_lists, parse_word_rows
from probestore.extract.corpora.request import ReadRequest

_BETWEEN_TEXTS = re.compile(r"[\n\t]|\\n")
_WORD_TAG_HEADERS = (*chain(*headers.WORD_ROLES.values()), *headers.GENERIC_TAGS)


def parse_table(table: Table, origin: object, request: ReadRequest) -> ParsedText:
    """Parse a table's rows as texts, pairs, words or translations."""
    columns = _without_skipped_columns(flatten_objects(table.columns), request.settings.skip_columns)
    if not columns:
        return build_empty_text()
    table = replace(table, columns=columns)
    columns_by_language = text_choice.find_translation_object(columns, request)
    if columns_by_language:
        return _parse_translations(columns, columns_by_language, origin, request)
    good_and_bad = find_minimal_pair_columns(table, origin, request)
    if good_and_bad:
        columns |= {name: _require_texts(columns[name], name, origin) for name in good_and_bad}
        return parse_minimal_pairs(columns, good_and_bad, origin, request)

    text_columns = text_choice.find_text_columns(table, origin, request)
    if not text_columns:
        columns_by_language = text_choice.find_translation_columns(columns, request)
        if not columns_by_language:
            raise text_choice.build_no_text_error(table, origin)
        return _parse_translations(columns, columns_by_language, origin, request)

    is_word_list = len(text_columns) == 1 and _holds_lists_of_words(columns[text_columns[0]])
    if is_word_list and find_column(columns, *headers.TARGET_INDEX):
        columns[text_columns[0]] = [_join_words(words) for words in columns[text_columns[0]]]
    elif is_word_list:
        return parse_word_lists(columns, text_columns[0], origin, request)
    columns |= {name: _require_texts(columns[name], name, origin) for name in text_columns}
    if len(text_columns) == 2:
        return parse_text_rows(columns, text_columns, origin, request)
    pair_columns = _split_joined_pairs(columns, text_columns[0])
    if pair_columns:
        return parse_text_rows(columns | pair_columns, list(pair_columns), origin, request)
    return _parse_single_column(table, text_columns[0], origin, request)


def _without_skipped_columns(columns: Columns, skipped: str | None) -> Columns:
    """Return the columns apart from those that `--skip-columns` names, which a file need not have."""
    skipped_columns: list[str | None] = []
    for name in split_names(columns, skipped or ""):
        skipped_columns += [find_column(columns, name), *find_fields(columns, name).values()]
    return {name: cells for name, cells in columns.items() if name not in skipped_columns}


def _holds_lists_of_words(cells: list[object]) -> bool:
    """Return whether a column holds lists, and those are not of whole texts, as the messages of a chat are."""
    lists = [cell for cell in cells if isinstance(cell, list)][:ROWS_TO_JUDGE]
    return bool(lists) and not holds_sentences([item for item in chain(*lists) if isinstance(item, str)])


def _join_words(words: list[str]) -> str:
    """Return a text in which each word keeps its index. So a space within a word becomes a non-breaking one."""
    return " ".join("\N{NO-BREAK SPACE}".join(split_words(str(word))) or "_" for word in words)


def _split_joined_pairs(columns: Columns, text_column: str) -> Columns:
    """Return two columns if the rows have a `PairID` and a text of two lines, as SemRel's do. Otherwise {}."""
    if not find_column(columns, "pairid", "pair_id"):
        return {}
    parts = [_BETWEEN_TEXTS.split(text, maxsplit=1) for text in columns[text_column]]
    if 2 * sum(len(texts) == 2 for texts in parts) <= len(parts):
        return {}
    return {
        text_column: [texts[0].strip() for texts in parts],
        f"{text_column}, second line": ["".join(texts[1:]).strip() for texts in parts],
    }


def _require_texts(cells: list[object], name: str, origin: object) -> list[str]:
    """Return a column's one text for each row, even from a list of one. Raise for an object, or for several texts."""
    texts = []
    for row, cell in enumerate(cells, 1):
        items = cell if isinstance(cell, list) else [cell]
        if holds_nested_values([cell]):
            raise ProbestoreError(
                f"{origin}, row {row}: '{name}' holds an object or nested lists there, and not a text. Give it the "
                "same form in every row."
            )
        if len(items) > 1:
            raise ProbestoreError(
                f"{origin}, row {row}: '{name}' holds {len(items)} texts. {text_choice.SEVERAL_TEXTS}"
            )
        texts.append(str(items[0]) if items else "")
    return texts


def _parse_single_column(table: Table, text_column: str, origin: object, request: ReadRequest) -> ParsedText:
    """Parse a table whose column of text has a string in each row: a word, or a text with any tags or target word."""
    columns = table.columns
    other_columns = [name for name in columns if name != text_column]
    sentence_id_column = find_column(other_columns, *headers.SENTENCE_ID)
    has_word_header = bool(find_column([text_column], *headers.WORD))
    has_sentence_ends = bool(sentence_id_column or table.block_starts[1:].any())

    target_roles = find_target_roles(columns, text_column)
    if target_roles:
        return parse_target_rows(columns, target_roles, origin, request)
    tag_lists = _find_tags_of_each_word(columns, text_column, request)
    if tag_lists:
        word_column = f"{text_column}, split at spaces"
        word_lists = {word_column: [split_words(text) for text in columns[text_column]]}
        return parse_word_lists(columns | word_lists | tag_lists, word_column, origin, request, text_column)

    if request.settings.text_column:
        # The user's own column may hold words whatever it is called, or texts although it is called `word`.
        expects_words = request.unit == "word" or (has_word_header and request.unit is None and _has_word_tags(columns))
        if (has_word_header and sentence_id_column) or (expects_words and has_sentence_ends):
            return parse_word_rows(table, text_column, sentence_id_column, origin, request)
    elif has_word_header:
        if not has_sentence_ends and not table.is_declared:  # Declared: `--columns` gave the names.
            raise ProbestoreError(
                f"{origin} has a word on each row, but nothing ends its sentences. Put an empty row after each, or add "
                "a column sentence_id. For a list of single words, give each an id of its own."
            )
        return parse_word_rows(table, text_column, sentence_id_column, origin, request)
    warn_of_unused_target(columns, text_column, origin)
    return parse_text_rows(columns, [text_column], origin, request)


def _has_word_tags(columns: Columns) -> bool:
    """Return whether the table has a column of entity tags or of universal parts of speech."""
    tag_column = find_column(columns, *_WORD_TAG_HEADERS)
    return holds_known_tags([str(cell) for cell in columns.get(tag_column or "", [])])


def _find_tags_of_each_word(columns: Columns, text_column: str, request: ReadRequest) -> Columns:
    """Return, as lists, the columns that have a tag for each word of the text, such as `O O B-LOC`."""
    word_counts = [len(split_words(text)) for text in columns[text_column][:ROWS_TO_JUDGE]]
    label_headers = [*_WORD_TAG_HEADERS, request.settings.label_column or "", *(request.label_columns or ())]
    tag_lists = {}
    for name, cells in columns.items():
        if name == text_column or holds_nested_values(cells):
            continue
        if not find_column([name], *label_headers) or find_column([name], *headers.WORD_LIST):
            continue
        lists = [cell if isinstance(cell, list) else split_words(cell) for cell in cells]
        if _are_tags_of_words(lists[:ROWS_TO_JUDGE], word_counts, are_lists=holds_lists(cells)):
            tag_lists[name] = lists
    return tag_lists


def _are_tags_of_words(lists: list[list[str]], word_counts: list[int], are_lists: bool) -> bool:
    """Return whether most rows have several tags that are known ones, or that follow the number of their words."""
    long_lists = [tags for tags in lists if len(tags) > 1]
    if 2 * len(long_lists) <= len(lists):
        return False
    fitting_counts = [count for tags, count in zip(lists, word_counts, strict=True) if len(tags) == count]
    follows_words = 2 * len(fitting_counts) > len(lists)
    if holds_known_tags(list(chain(*long_lists))):
        return follows_words or not are_lists or any("O" in tags for tags in long_lists)
    return follows_words and len(set(fitting_counts)) > 1


def _parse_translations(
    columns: Columns, columns_by_language: Mapping[str, str], origin: object, request: ReadRequest
) -> ParsedText:
    """Parse a table that has a column for each language or dialect. An empty cell is a missing translation."""
    # Each filled cell becomes a sentence, which takes its id, its split and its labels from its row.
    sentences: Columns = {"text": [], "language": []}
    source_rows = []
    for language, name in columns_by_language.items():
        for row, text in enumerate(_require_texts(columns[name], name, origin)):
            if text:
                sentences["text"].append(text)
                sentences["language"].append(language)
                source_rows.append(row)
    for name, cells in columns.items():
        if name not in columns_by_language.values() and not find_column([name], *headers.SENTENCE_ROLES["language"]):
            sentences[name] = [cells[row] for row in source_rows]
    if not find_column(sentences, *headers.SENTENCE_ROLES["id"]):
        sentences["id"] = [str(row + 1) for row in source_rows]
    layout = f"the columns {join_names(columns_by_language.values())} are languages (--language picks among them)"
    return replace(parse_text_rows(sentences, ["text"], origin, request), layout=layout)
