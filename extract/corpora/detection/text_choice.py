"""Choose the column of a table that holds its text: one column, a pair of them, or one for each language.

The user's `--text-column` wins. Otherwise the columns' names decide, and where they leave a choice, the error gives the
flags that make it. The fields of objects are columns by now, such as `data.text`. `origin` is the file or data set to
name in messages.
"""

import shlex

import numpy as np

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.spellings import find_column
from probestore.core.resources.language_codes import names_a_language
from probestore.core.resources.names import SKIP_COLUMN
from probestore.extract.corpora.columns import Columns, Table, holds_lists, split_names
from probestore.extract.corpora.detection import column_kinds as kinds
from probestore.extract.corpora.detection import headers
from probestore.extract.corpora.detection.grid import Grid
from probestore.extract.corpora.objects import find_fields
from probestore.extract.corpora.request import ReadRequest
from probestore.extract.corpora.text_files import format_excerpt
from probestore.store.records import find_document_column

_TEXT_FIELDS = ("text", "sentence", "content")  # What an object calls its text.
_MAX_FEW_NAMES = 20


def find_translation_object(columns: Columns, request: ReadRequest) -> dict[str, str]:
    """Return the column of each language, if the text is an object such as `{"eng": …, "swa": …}`. Otherwise {}."""
    requested = request.settings.text_column
    if find_column(columns, *([requested] if requested else headers.TEXT)):
        return {}
    for name in [requested] if requested else headers.TRANSLATIONS:
        fields = find_fields(columns, name)
        fields = {field: column for field, column in fields.items() if not find_column([field], *headers.REMARKS)}
        if fields and all(map(names_a_language, fields)):
            return fields
    return {}


def find_translation_columns(columns: Columns, request: ReadRequest) -> dict[str, str]:
    """Return the columns of a table with no text that are languages or dialects, by name. Otherwise {}.

    They are taken as such if two are named like languages, or if the analysis compares languages.
    """
    if not all(map(kinds.could_be_a_name, columns)):
        return {}
    if not request.compares_languages and sum(map(names_a_language, columns)) < 2:
        return {}
    columns = {name: cells for name, cells in columns.items() if all(isinstance(cell, str) for cell in cells)}
    roles = headers.match_roles(columns, headers.SENTENCE_ROLES)
    if "id" in roles and any(" " in cell for cell in columns[roles["id"]]):
        del roles["id"]  # It holds sentences, so `id` is the code for Indonesian.
    remark_columns = [find_column(columns, name) for name in headers.REMARKS]
    other_columns = [*roles.values(), *remark_columns, find_document_column(columns)]
    languages = [name for name in columns if name not in other_columns and not _holds_only_numbers(columns[name])]
    return {name: name for name in languages} if len(languages) > 1 else {}


def _holds_only_numbers(cells: list[str]) -> bool:
    return all(cell.isdigit() or not cell for cell in cells)


def find_text_columns(table: Table, origin: object, request: ReadRequest) -> list[str]:
    """Return the column to run the model on, or the two of a pair, or none if no name shows which."""
    columns = table.columns
    if request.settings.text_column:
        names = split_names(columns, request.settings.text_column)
        found = [_find_requested_column(table, name, origin) for name in names]
        if not 0 < len(set(found)) == len(found) <= 2:
            raise ProbestoreError("--text-column takes one column, or two different ones for a pair of texts.")
        return found

    readings = _find_pairs(table)
    single = _find_single_column(columns)
    for name in dict.fromkeys([single, *(find_column(columns, header) for header in headers.TEXT)]):
        if name and not any(name in reading for reading in readings) and _is_a_reading(columns, name, single):
            readings.append([name])
    if len(readings) > 1:
        flags = " or ".join(_format_flag(reading) for reading in readings)
        raise ProbestoreError(f"{origin} has several columns that could be the text. Choose with {flags}.")
    return readings[0] if readings else []


def _find_pairs(table: Table) -> list[list[str]]:
    """Return each two columns that are named like a pair of texts, and hold one."""
    columns = table.columns
    pairs = []
    for first_header, second_header in headers.PAIRS:
        # Label Studio keeps the texts in an object named `data`.
        first = find_column(columns, first_header, f"data.{first_header}")
        second = find_column(columns, second_header, f"data.{second_header}")
        if not first or not second:
            continue
        if not holds_words(columns[first]) or not holds_words(columns[second]):
            continue
        if not table.is_declared and (_holds_few_names(columns[first]) or _holds_few_names(columns[second])):
            continue
        pairs.append([first, second])
    return pairs


def holds_words(cells: list[object]) -> bool:
    """Return whether a column holds text, and not lists or the numbers of questions or sentences."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    return len(texts) == len(cells) and not kinds.is_mostly_numbers(texts)


def _holds_few_names(cells: list[str]) -> bool:
    """Return whether a column holds a few single words that recur, such as Q1 and Q2."""
    return any(cells) and not kinds.holds_sentences(cells) and len(set(cells)) <= min(_MAX_FEW_NAMES, len(cells) / 4)


def _is_a_reading(columns: Columns, name: str, preferred: str | None) -> bool:
    """Return whether a column could be the text: it is the preferred one, or has other sentences than that one."""
    if name == preferred:
        return True
    if not preferred or not find_column([preferred], *headers.TEXT) or not holds_words(columns[name]):
        return False
    return kinds.holds_texts(columns[name]) and columns[name] != columns[preferred]


def _find_requested_column(table: Table, name: str, origin: object) -> str:
    """Return the column that `--text-column` names. For an object, that is its field of text, if it has just one."""
    column = find_column(table.columns, name)
    if column:
        return column
    fields = find_fields(table.columns, name)
    if not fields:
        raise build_no_text_error(table, origin, f"it has no column '{name}'")
    text_fields = [column for column in fields.values() if _holds_any_texts(table.columns[column])]
    named_field = find_column(fields, *_TEXT_FIELDS)
    if named_field and text_fields in ([], [fields[named_field]]):
        return fields[named_field]
    raise build_no_text_error(
        Table({column: table.columns[column] for column in fields.values()}), origin, f"'{name}' holds objects"
    )


def _find_single_column(columns: Columns) -> str | None:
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
    if not word_column or not sentence_id_column or find_column(columns, *headers.TARGET_INDEX):
        return text_column
    # Either each row is a text with one word of interest, or each row is a word and repeats its sentence.
    ids = columns[sentence_id_column]
    are_ids_mostly_distinct = 2 * len(set(map(str, ids))) > len(ids)
    if are_ids_mostly_distinct and kinds.holds_sentences([str(cell) for cell in columns[text_column]]):
        return text_column
    return word_column


def build_no_text_error(table: Table, origin: object, cause: str = "it has no column 'text'") -> ProbestoreError:
    """Return the error for a table whose text is not found. Its advice depends on whether the first row is a header."""
    if table.is_declared:
        return ProbestoreError(
            f"{origin}: --columns must name one column `word` or `text`, or a pair `text,second_text`, or each column "
            "by its language."
        )
    if not table.first_rows:
        names = join_names(format_excerpt(name, 40) for name in table.columns)
        return ProbestoreError(f"{origin}: {cause} (it has {names}). {_advise_text_column(table.columns)}")

    # `first_rows` has the supposed header too, which `block_starts` lacks. Put it in one block with the row below it.
    block_starts = np.concatenate([[True, False], table.block_starts[1:]])
    grid = Grid.from_rows(origin, table.first_rows, block_starts)
    if _is_first_row_data(grid):
        return grid.build_error("it has no header with a column 'text'.")
    advice = _advise_text_column(table.columns)
    flag = Grid.from_rows(origin, table.first_rows[1:] or table.first_rows, block_starts[1:]).suggest_flag()
    if flag and any(map(_holds_any_texts, table.columns.values())):
        # This comes first, since it also serves a corpus whose files all name their text differently.
        advice = f"Name its columns in place of any header, such as {flag} (`{SKIP_COLUMN}` skips one).\n{advice}"
    elif flag:
        advice += f" If the first row is data, name all the columns, such as {flag} (`{SKIP_COLUMN}` skips one)."
    return ProbestoreError(f"{origin}: {cause}. It starts:\n{grid.format_first_rows()}\n{advice}")


def _is_first_row_data(grid: Grid) -> bool:
    """Return whether a cell of the first row is too long for a name, or occurs again in its column."""
    for first_cell, *other_cells in grid.columns:
        if not kinds.could_be_a_name(first_cell) or (first_cell and first_cell in other_cells):
            return True
    return False


def _advise_text_column(columns: Columns) -> str:
    """Return the flag that reads all of a row's text or, if none does, what to do instead."""
    text_columns = [name for name, cells in columns.items() if _holds_any_texts(cells)]
    if not text_columns:
        return "No column seems to hold sentences. If one does, name it with --text-column."
    if any(isinstance(cell, list) and len(cell) > 1 for name in text_columns for cell in columns[name]):
        return SEVERAL_TEXTS
    if len(text_columns) > 2:
        return (
            f"Each row has {len(text_columns)} texts ({join_names(text_columns)}), as in multiple choice, and a probe "
            "reads one text or a pair. Export a row for each pair or, if only one or two of them matter, name those "
            "with --text-column."
        )
    what = "a pair of texts" if len(text_columns) == 2 else "the text"
    advice = f"To go by the columns' own names, pass {_format_flag(text_columns)} for {what}"
    if not find_column(columns, *headers.SENTENCE_ROLES["topic"]):
        advice += ", and name any labels with --task"
    return f"{advice}."


SEVERAL_TEXTS = (
    "A row seems to hold a list of texts, as a chat does, and a probe reads one text or a pair. Export a row for each "
    "text, with the columns text and label."
)


def _holds_any_texts(cells: list[object]) -> bool:
    """Return whether a column holds sentences, on their own or in lists."""
    texts = []
    for cell in cells[: kinds.ROWS_TO_JUDGE]:
        texts += [item for item in (cell if isinstance(cell, list) else [cell]) if item and isinstance(item, str)]
    return kinds.holds_texts(texts)


def _format_flag(text_columns: list[str]) -> str:
    return f"--text-column {shlex.quote(format_excerpt(','.join(text_columns), 200))}"
