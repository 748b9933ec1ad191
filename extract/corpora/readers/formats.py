"""Choose the reader for one corpus file, from its name, the user's settings and its first lines.

To support a new format, write a reader that returns a `ParsedText`, and add a condition for it to `read_file` or
`_read_text_file`. The first condition that holds decides.

`request.settings` are the user's settings. Their `columns` are the names that `--columns` *declares* in place of a
header. `request.unit` is "word" if the command needs vectors only for words.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from probestore.common.errors import ProbestoreError
from probestore.common.spellings import find_column
from probestore.core.settings.schema import CorpusSettings
from probestore.extract.corpora.detection import headers
from probestore.extract.corpora.detection.grid import Grid
from probestore.extract.corpora.detection.target_words import find_target_columns
from probestore.extract.corpora.parsed_text import ParsedText, build_empty_text
from probestore.extract.corpora.readers import (
    conll,
    conll_lines,
    delimited,
    headerless,
    other_formats,
    sentence_lines,
    tables,
    text_tables,
    treebanks,
)
from probestore.extract.corpora.readers.file_names import CONLL_EXTENSIONS, TABLE_EXTENSIONS, find_labels_file
from probestore.extract.corpora.request import ReadRequest
from probestore.extract.corpora.text_files import get_extension

_MAX_WORDS_OF_LONE_SENTENCE = 100
_MIN_SHARE_OF_LIKE_ROWS = 0.9


def read_file(path: Path, request: ReadRequest) -> ParsedText:
    """Read one corpus file, in whichever format it is."""
    labels_path = find_labels_file(path)  # Such as `test.label` beside `test.word`.
    if labels_path:
        return sentence_lines.read_words_and_labels(path, labels_path, request)
    other_formats.refuse_by_extension(path)
    extension = get_extension(path)
    if extension in (*tables.SELF_DESCRIBING_EXTENSIONS, ".xlsx"):
        return _read_table(path, request)

    settings = request.settings
    first_lines = conll_lines.read_first_lines(path, settings.encoding)
    other_formats.refuse_by_content(path, first_lines, settings.columns)
    if request.is_new_text and _holds_bare_words(path, first_lines, request):
        parsed = conll.read_conll(path, replace(request, settings=settings.model_copy(update={"columns": ["word"]})))
        return replace(parsed, layout="a word on each line, and an empty line after each sentence")
    guessed_names = [] if settings.columns or settings.text_column else _guess_target_columns(path, first_lines)
    if guessed_names:
        parsed = _read_table(path, replace(request, settings=settings.model_copy(update={"columns": guessed_names})))
        return replace(
            parsed, layout=f"{headerless.describe_columns(guessed_names)}, guessed (--columns overrides this)"
        )
    if extension in TABLE_EXTENSIONS:
        return _read_table(path, request)
    return _read_text_file(path, first_lines, request)


def _holds_bare_words(path: Path, first_lines: Sequence[str], request: ReadRequest) -> bool:
    """Return whether words are wanted, and a file has one on each line with no label and no header."""
    rows = conll_lines.split_word_lines(first_lines)
    if request.unit != "word" or request.settings.columns or get_extension(path) in TABLE_EXTENSIONS:
        return False
    if not rows or _has_table_header(first_lines, request.settings, looks_like_conll=False):
        return False
    # Many words with no end of a sentence among them are a list, in which each stands alone.
    has_sentences = len(rows) <= _MAX_WORDS_OF_LONE_SENTENCE or any(map(conll_lines.is_sentence_break, first_lines))
    return has_sentences and sum(len(row) == 1 for row in rows) >= _MIN_SHARE_OF_LIKE_ROWS * len(rows)


def _is_prose(first_lines: Sequence[str], settings: CorpusSettings) -> bool:
    """Return whether a file is sentences with no labels, even if a few short ones have the shape of a table."""
    if 2 * sum("\t" in line.strip() for line in first_lines) > sum(bool(line.strip()) for line in first_lines):
        return False
    if conll_lines.looks_like_conll(first_lines):
        tags = [row[-1] for row in conll_lines.split_word_lines(first_lines)]
        are_known = len(tags) > 1 and sum(map(conll_lines.is_known_tag, tags)) >= _MIN_SHARE_OF_LIKE_ROWS * len(tags)
        recur = 2 * len(set(tags)) < len(tags) < 2 * sum(tag[-1].isalnum() for tag in tags)
        return not (are_known or recur)
    if not _has_table_header(first_lines, settings, looks_like_conll=False):
        return True
    rows = delimited.sniff_rows(first_lines)
    width = conll_lines.find_usual_width(rows)
    has_columns = width > 1 and 2 * sum(len(row) == width for row in rows) > len(rows) > 1
    return not has_columns and not delimited.count_header_names([[first_lines[0].strip()]], list_header_names(settings))


def _guess_target_columns(path: Path, first_lines: Sequence[str]) -> list[str]:
    """Return names for the columns of a table of target words that has no header, or none for any other file.

    A word that stands at its index in row after row cannot be chance, so this guess is safe to act on.
    """
    rows = delimited.sniff_rows(first_lines)
    width = conll_lines.find_usual_width(rows)
    rows = [row for row in rows if len(row) == width and any(row[1:])]
    grid = Grid.from_rows(path, rows, np.arange(len(rows)) == 0)
    found = find_target_columns(grid.columns)
    # A table with more columns may have several of labels, and one with a header names its own.
    if not found or sum(map(any, grid.columns)) > len(found) + 1 or find_column([rows[0][found.text]], *headers.TEXT):
        return []
    return grid.suggest_names()


def _read_text_file(path: Path, first_lines: Sequence[str], request: ReadRequest) -> ParsedText:
    """Read a file whose extension does not settle its format, such as `.txt`, `.tsv` or `.conll`."""
    settings = request.settings
    extension = get_extension(path)
    if settings.columns and _declares_a_table(settings.columns, first_lines):
        return _read_table(path, request)
    if not settings.columns and treebanks.is_treebank(first_lines):
        return treebanks.read_treebank(path, settings.encoding)
    tag_separator = sentence_lines.find_tag_separator(first_lines)  # Such as the / in `Boats/NOUN leave/VERB`.
    if tag_separator:
        return sentence_lines.read_tagged_sentences(path, tag_separator, request)
    if settings.columns or extension in CONLL_EXTENSIONS:
        return conll.read_conll(path, request)
    if request.is_new_text and extension != ".tsv" and _is_prose(first_lines, settings):
        return sentence_lines.read_plain_text(path, settings.encoding)

    looks_like_conll = conll_lines.looks_like_conll(first_lines)
    if _has_table_header(first_lines, settings, looks_like_conll):
        return _read_table(path, request)
    if looks_like_conll or (request.unit == "word" and not request.is_new_text):
        return conll.read_conll(path, request)
    if extension == ".tsv":
        return _read_table(path, request)
    return sentence_lines.read_plain_text(path, settings.encoding)


def _declares_a_table(declared_names: Sequence[str], first_lines: Sequence[str]) -> bool:
    """Return whether the names from `--columns` call for the table reader, rather than the CoNLL reader."""
    if "word" not in declared_names:
        return True
    # With no tab or space between them, a word and its labels may be separated by commas.
    has_one_field = all(len(row) == 1 for row in conll_lines.split_word_lines(first_lines))
    return has_one_field and len(declared_names) > 1


def _has_table_header(first_lines: Sequence[str], settings: CorpusSettings, looks_like_conll: bool) -> bool:
    """Return whether the file has a header that names a column of sentence ids or of text."""
    header_names = ["sentence_id", "sent_id"]
    if not looks_like_conll:  # In a CoNLL file, "text" or "sentence" may just be one of the first words.
        header_names += _list_named_columns(settings.text_column) or [*headers.TEXT, *chain(*headers.PAIRS)]
        header_names += headers.MINIMAL_PAIR_HEADERS
        if first_lines and "\t" in first_lines[0]:  # Then it is no plain text, which might start with any word.
            header_names += chain(*headers.SENTENCE_ROLES.values())
    return delimited.has_header(first_lines, header_names)


def _list_named_columns(*settings: str | None) -> list[str]:
    """Return each name that settings such as `premise,hypothesis` may stand for."""
    names = []
    for setting in filter(None, settings):
        names += [setting, *setting.split(",")]
    return names


def list_header_names(settings: CorpusSettings) -> list[str]:
    """Return the column names that show a row to be a table's header."""
    return [*headers.KNOWN_NAMES, *_list_named_columns(settings.text_column, settings.label_column)]


def _read_table(path: Path, request: ReadRequest) -> ParsedText:
    """Read a table whose columns are named by its header or by `--columns`."""
    settings = request.settings
    header_names = list_header_names(settings)
    if not settings.columns:
        table = tables.read_table(path, settings, header_names)
        parsed = text_tables.parse_table(table, path, request)
        return replace(parsed, notes=(*table.notes, *parsed.notes))

    if get_extension(path) in tables.SELF_DESCRIBING_EXTENSIONS:
        raise ProbestoreError(f"{path} names its own columns. Leave out --columns; --text-column picks among them.")
    grid, notes = tables.read_grid(path, settings, header_names)
    if not grid.line_numbers:
        return build_empty_text()
    parsed = headerless.parse_declared_grid(grid, request)
    return replace(parsed, notes=(*notes, *parsed.notes))
