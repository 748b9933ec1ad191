"""Decide what the rows of a table with named columns are, and turn them into sentences.

A row may hold a text, a list of words, a single word, or one sentence in several languages. Texts and translations are
parsed here, and the two kinds with words in `word_tables.py`. Throughout, `origin` is the file or data set to name in
messages.

`request` has the user's settings. `request.requires(column)` says that the user named a probing task that reads the
column, and `may_use` is also true if the user named no task. `request.unit` is "word" or "sentence" if the command
needs vectors for only one of the two. `table.block_starts` marks the first row, and each row after an empty one.
"""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.spellings import find_column
from probestore.core.resources.language_codes import iso_code
from probestore.core.resources.names import SKIP_COLUMN
from probestore.extract.corpora.columns import Columns, Table, holds_lists
from probestore.extract.corpora.detection import headers
from probestore.extract.corpora.detection.column_kinds import holds_sentences
from probestore.extract.corpora.detection.grid import Grid
from probestore.extract.corpora.detection.tag_sets import UPOS, holds_entity_tags
from probestore.extract.corpora.parsed_text import ParsedText, build_empty_text, build_parsed_text
from probestore.extract.corpora.readers.word_tables import parse_word_lists, parse_word_rows
from probestore.extract.corpora.request import ReadRequest
from probestore.extract.corpora.text_files import format_excerpt

_MAX_WORDS_IN_COLUMN_NAME = 3


def parse_table(table: Table, origin: object, request: ReadRequest) -> ParsedText:
    """Parse a table's rows as texts or as words or, if no column is the text, as translations."""
    columns = table.columns
    if not columns:
        return build_empty_text()
    requested_column = request.settings.text_column
    text_column = find_column(columns, requested_column) if requested_column else _find_text_column(columns)
    if text_column is None:
        if not requested_column and _may_hold_translations(columns, request):
            return _parse_translations(columns, origin)
        raise _build_no_text_error(table, origin, requested_column)
    if holds_lists(columns[text_column]):
        return parse_word_lists(columns, text_column, origin, request)

    other_columns = [name for name in columns if name != text_column]
    sentence_id_column = find_column(other_columns, *headers.SENTENCE_ID)
    has_word_header = bool(find_column([text_column], *headers.WORD))
    has_sentence_ends = bool(sentence_id_column or table.block_starts[1:].any())
    if requested_column:
        # The user's own column may hold words whatever it is called, or texts although it is called `word`.
        expects_words = request.unit == "word" or (has_word_header and request.unit is None and _has_word_tags(columns))
        if (has_word_header and sentence_id_column) or (expects_words and has_sentence_ends):
            return parse_word_rows(table, text_column, sentence_id_column, request)
    elif has_word_header:
        if not has_sentence_ends and not table.is_declared:  # Declared: `--columns` gave the names.
            raise ProbestoreError(
                f"{origin} has a word on each row, but nothing ends its sentences. Put an empty row after each, or add "
                "a column sentence_id. For a list of single words, give each an id of its own."
            )
        return parse_word_rows(table, text_column, sentence_id_column, request)
    return _parse_text_rows(columns, text_column, origin, request)


def _find_text_column(columns: Columns) -> str | None:
    """Return the column to run the model on, by its name, or None.

    If there is both a column of texts and a column of words, the words are taken where they seem to be those texts,
    divided into words. That is judged by the table's shape, and not by comparing the two.
    """
    text_column = find_column(columns, *headers.TEXT)
    word_list_column = find_column(columns, *headers.WORD_LIST)
    word_column = find_column(columns, *headers.WORD)
    if not text_column:
        return word_list_column or word_column

    if word_list_column and holds_lists(columns[word_list_column]):
        # With no lists of tags beside them, the lists of words may be the user's own preprocessing, such as removing
        # stop words. If that has left any list empty, the texts are used.
        has_other_lists = any(holds_lists(cells) for name, cells in columns.items() if name != word_list_column)
        if has_other_lists or all(columns[word_list_column]):
            return word_list_column
        return text_column

    sentence_id_column = find_column(columns, *headers.SENTENCE_ID)
    if not word_column or not sentence_id_column:
        return text_column
    # Either each row is a text with one word of interest, or each row is a word and repeats its sentence.
    ids = columns[sentence_id_column]
    are_ids_mostly_distinct = 2 * len(set(map(str, ids))) > len(ids)
    if are_ids_mostly_distinct and holds_sentences([str(cell) for cell in columns[text_column]]):
        return text_column
    return word_column


def _has_word_tags(columns: Columns) -> bool:
    """Return whether the table has a column of entity tags or of universal parts of speech."""
    tag_column = find_column(columns, *chain(*headers.WORD_ROLES.values()), *headers.GENERIC_TAGS)
    tags = [str(cell) for cell in columns.get(tag_column or "", [])]
    upos_count = sum(tag.upper() in UPOS for tag in tags)
    return holds_entity_tags(tags) or 2 * upos_count > len(tags)


def _is_too_long_for_a_name(name: str) -> bool:
    """Return whether a header's cell is more likely a sentence than the name of a column."""
    return len(name.split()) > _MAX_WORDS_IN_COLUMN_NAME


def _may_hold_translations(columns: Columns, request: ReadRequest) -> bool:
    """Return whether the columns may be languages: two are named as such, or the analysis compares languages."""
    if any(map(_is_too_long_for_a_name, columns)):
        return False
    return request.compares_languages or sum(bool(iso_code(name)) for name in columns) > 1


def _build_no_text_error(table: Table, origin: object, requested_column: str | None) -> ProbestoreError:
    """Return the error for a table with no column of text. Its advice depends on whether the first row is a header."""
    if requested_column or not table.first_rows:
        names = join_names(format_excerpt(name, 40) for name in table.columns)
        missing = requested_column or "text"
        return ProbestoreError(f"{origin} has no column '{missing}'. Name one with --text-column: {names}.")

    # `first_rows` has the supposed header too, which `block_starts` lacks. Put it in one block with the row below it.
    block_starts = np.concatenate([[True, False], table.block_starts[1:]])
    grid = Grid.from_rows(origin, table.first_rows, block_starts)
    if _is_first_row_data(grid):
        return grid.build_error("it has no header with a column 'text'.")
    longest_column = max(table.columns, key=lambda name: sum(map(len, table.columns[name])))
    return ProbestoreError(
        f"{origin} has no column 'text'. It starts:\n{grid.format_first_rows()}\nIf the first row is a header, name "
        f"the text's column, such as --text-column {shlex.quote(format_excerpt(longest_column, 40))} (and "
        "--label-column NAME). "
        f"If it is data, name them all, such as {grid.suggest_flag()} (`{SKIP_COLUMN}` skips one)."
    )


def _is_first_row_data(grid: Grid) -> bool:
    """Return whether a cell of the first row is too long for a name, or occurs again in its column."""
    for first_cell, *other_cells in grid.columns:
        if _is_too_long_for_a_name(first_cell) or (first_cell and first_cell in other_cells):
            return True
    return False


def _parse_text_rows(columns: Columns, text_column: str, origin: object, request: ReadRequest) -> ParsedText:
    """Parse a table that has a text on each row. A column of lists is skipped, unless each has at most one label."""
    usable_columns = {}
    notes = []
    for name, cells in columns.items():
        labels = _unwrap_single_labels(cells) if holds_lists(cells) else cells
        if labels is not None:
            usable_columns[name] = labels
        elif _is_needed_by_a_task(name, columns, request):
            raise ProbestoreError(
                f"{origin}: '{name}' holds lists beside a text. Character spans and several labels for one text are "
                "not read. Give each text one label, or export words with their tags, as CoNLL."
            )
        else:
            notes.append(f"{name!r} is skipped, as character spans and other lists beside a text are not read")
    sentence_columns, roles = headers.name_sentence_columns(usable_columns, text_column)
    layout = headers.describe_layout("a text on each row", roles, usable_columns)
    return replace(build_parsed_text(sentence_columns), layout=layout, notes=tuple(notes))


def _unwrap_single_labels(cells: Sequence[object]) -> list[str] | None:
    """Return the one label in each cell's list, as annotation tools write it. None if any has several, or a span."""
    labels = []
    for cell in cells:
        items = cell if isinstance(cell, list) else [cell]
        label = str(items[0]) if items else ""
        is_span = label.startswith(("[", "{"))  # A list or an object within the list.
        if len(items) > 1 or is_span:
            return None
        labels.append(label)
    return labels


def _is_needed_by_a_task(name: str, columns: Columns, request: ReadRequest) -> bool:
    """Return whether the user expects labels from the column `name`, so that skipping it would be a surprise."""
    if request.settings.label_column:
        return bool(find_column([name], request.settings.label_column))
    if name == find_column(columns, *headers.SENTENCE_ROLES["topic"]):
        return request.may_use("topic") or request.requires("ner")
    may_hold_entities = bool(find_column([name], *headers.CHARACTER_SPANS))
    return request.requires(name) or (may_hold_entities and request.requires("ner"))


def _parse_translations(columns: Columns, origin: object) -> ParsedText:
    """Parse a table that has a column for each language or dialect. An empty cell is a missing translation."""
    columns = {name: cells for name, cells in columns.items() if not holds_lists(cells)}
    roles = headers.match_roles(columns, headers.SENTENCE_ROLES)
    if "id" in roles and any(" " in cell for cell in columns[roles["id"]]):
        del roles["id"]  # It holds sentences, so `id` is the code for Indonesian.
    remark_columns = [find_column(columns, name) for name in headers.REMARKS]
    other_columns = [*roles.values(), *remark_columns]
    languages = [name for name in columns if name not in other_columns and not _holds_only_numbers(columns[name])]
    if len(languages) < 2:
        raise ProbestoreError(
            f"{origin} has neither a 'text' column nor a column for each of two languages (it has "
            f"{join_names(columns)}). Name its text with --text-column."
        )

    # Each filled cell becomes a sentence, which takes its id, split and topic from its row.
    sentences: Columns = {"language": [], "text": []}
    source_rows = []
    for language in languages:
        for row, text in enumerate(columns[language]):
            if text:
                sentences["language"].append(language)
                sentences["text"].append(text)
                source_rows.append(row)
    for role, name in roles.items():
        if role != "language":
            sentences[role] = [columns[name][row] for row in source_rows]
    if "id" not in sentences:
        sentences["id"] = [str(row + 1) for row in source_rows]
    layout = f"the columns {join_names(languages)} are languages (--language picks among them)"
    return replace(build_parsed_text(sentences), layout=layout)


def _holds_only_numbers(cells: Sequence[str]) -> bool:
    return all(cell.isdigit() or not cell for cell in cells)
