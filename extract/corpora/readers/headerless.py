"""Turn the cells of a file that has no header into sentences and words.

The columns get their names from `--columns`, and are then called declared. Without it, a file with a word on each row
has them guessed by `detection/guessing.py`.

A `Grid` holds the cells by column. Its `block_starts` marks the first row, and each row that follows a blank line.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError
from probestore.common.messages import counted, warn
from probestore.core.resources.names import SKIP_COLUMN
from probestore.extract.corpora.columns import Columns, Table
from probestore.extract.corpora.detection.column_kinds import holds_integers
from probestore.extract.corpora.detection.grid import Grid
from probestore.extract.corpora.detection.guessing import guess_column_names, labels_sentences
from probestore.extract.corpora.parsed_text import ParsedText, build_parsed_text
from probestore.extract.corpora.readers import text_tables
from probestore.extract.corpora.readers.list_cells import parse_list_columns
from probestore.extract.corpora.request import ReadRequest

_LABEL_COLUMNS = ("pos", "ner", "topic", "label")
_MIN_ROWS_TO_SPOT_HEADER = 21
_WORD_RANGE = re.compile(r"(?P<first>\d+)-\d+")  # The id of a multiword token in CoNLL-U, such as `3-4`.
_LANGUAGE_PREFIX = re.compile(r"[a-z-]{2,12}:")


def parse_word_grid(grid: Grid, request: ReadRequest) -> ParsedText:
    """Parse a grid that has a word on each row, by `--columns` if it is given, and otherwise by a guess."""
    _refuse_multiword_tokens(grid)
    if request.settings.columns:
        return parse_declared_grid(grid, request)
    return _parse_guessed_grid(grid, request)


def parse_declared_grid(grid: Grid, request: ReadRequest) -> ParsedText:
    """Parse a grid of words or of texts, as if the names from `--columns` were its header."""
    names = request.settings.columns
    if len(names) != len(grid.columns):
        raise grid.build_error(f"it has {counted(len(grid.columns), 'column')}, and --columns names {len(names)}.")
    columns: Columns = {
        name: list(column) for name, column in zip(names, grid.columns, strict=True) if name != SKIP_COLUMN
    }
    if any(_may_start_with_header(columns[name]) for name in _LABEL_COLUMNS if name in columns):
        warn(f"{grid.origin}: the first row's label occurs in no other row. If that is a header, delete it.")

    if "word" not in columns:
        columns = parse_list_columns(columns, grid.origin, grid.line_numbers)
    block_starts = grid.block_starts
    if "word" in columns and "index" in columns and holds_integers(columns["index"]):
        block_starts = _find_starts_from_word_numbers(columns.pop("index"), block_starts)
    parsed = text_tables.parse_table(Table(columns, block_starts, is_declared=True), grid.origin, request)
    return replace(parsed, layout=f"{describe_columns(names)}, as declared")


def _may_start_with_header(labels: Sequence[str]) -> bool:
    """Return whether the first label is the only one that occurs just once, as a column's name would."""
    single_labels = [label for label, count in Counter(labels).items() if count == 1]
    return single_labels == [labels[0]] and len(labels) >= _MIN_ROWS_TO_SPOT_HEADER


def _parse_guessed_grid(grid: Grid, request: ReadRequest) -> ParsedText:
    """Parse a grid that has a word on each row, guessing what its columns hold."""
    names = guess_column_names(grid, request)
    if names[0] == "sentence":
        sentence_starts = _find_starts_from_sentence_numbers(grid.columns[0], grid.block_starts)
    elif names[0] == "index":
        sentence_starts = _find_starts_from_word_numbers(grid.columns[0], grid.block_starts)
    else:
        sentence_starts = grid.block_starts

    word_column = names.index("word")
    words, notes = _strip_language_prefix(grid.columns[word_column])
    labels = {name: column for name, column in zip(names, grid.columns, strict=True) if name in ("pos", "ner")}
    # Where there is a choice, each column after the words is also kept by its number, for `--label-column` or `--task`.
    label_column = request.settings.label_column
    later_columns = range(word_column + 1, len(names))
    sentence_labels = {}
    for index in later_columns:
        column = grid.columns[index]
        if labels_sentences(grid, index) and request.unit != "word":
            sentence_labels[f"column{index + 1}"] = [column[row] for row in np.flatnonzero(sentence_starts).tolist()]
        elif len(later_columns) > 1 or label_column:
            labels[f"column{index + 1}"] = column
    parsed = build_parsed_text(sentence_labels, {"sentence": np.cumsum(sentence_starts) - 1, "text": words, **labels})

    for number in range(1, len(names) + 1):
        if label_column in (str(number), f"column{number}"):
            names[number - 1] = "labels"
    return replace(parsed, layout=f"{describe_columns(names)}, guessed (--columns overrides this)", notes=notes)


def _compute_steps(numbers: Sequence[str]) -> NDArray[Any]:
    """Return by how much each number exceeds the one above. The first row gets a step of 2 or more."""
    return np.diff(np.array(numbers, np.int64), prepend=-2)


def _find_starts_from_sentence_numbers(numbers: Sequence[str], block_starts: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return which rows start a sentence: those after a blank line, and those where the sentence number changes."""
    return block_starts | (_compute_steps(numbers) != 0)


def _find_starts_from_word_numbers(numbers: Sequence[str], block_starts: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return which rows start a sentence, given each word's number and which rows follow a blank line."""
    steps = _compute_steps(numbers)
    restarts = steps <= 0  # Numbering that starts again marks a new sentence, even with no blank line.
    restarts_after_most_blanks = 2 * (restarts & block_starts).sum() > block_starts[1:].sum()
    if restarts_after_most_blanks:
        # Then a blank line that the numbering runs straight through is a stray one.
        return restarts | (block_starts & (steps != 1))
    return restarts | block_starts


def describe_columns(names: Sequence[str]) -> str:
    """Return text such as "columns 1 word, 2 unused, 3 ner"."""
    parts = []
    for number, name in enumerate(names, 1):
        parts.append(f"{number} unused" if name == SKIP_COLUMN else f"{number} {name}")
    return "columns " + ", ".join(parts)


def _strip_language_prefix(words: Sequence[str]) -> tuple[Sequence[str], tuple[str, ...]]:
    """Remove a prefix such as `en:` that every word has, as in some copies of WikiANN. Return the words and a note."""
    match = _LANGUAGE_PREFIX.match(words[0])
    if not match or len(words) < 2:
        return words, ()
    prefix = match[0]
    if not all(word.startswith(prefix) for word in words):
        return words, ()
    return [word.removeprefix(prefix) for word in words], (f"the prefix {prefix} is taken off each word",)


def _refuse_multiword_tokens(grid: Grid) -> None:
    """Raise if the file has CoNLL-U's multiword tokens, since a token and its parts would all be run as words."""
    if len(grid.columns) < 3:
        return
    ids = grid.columns[0]
    distinct_ids = set(ids)
    if not any(map(_WORD_RANGE.fullmatch, distinct_ids)) or not all(cell[:1].isdigit() for cell in distinct_ids):
        return
    for row in range(len(ids) - 1):
        word_range = _WORD_RANGE.fullmatch(ids[row])
        if word_range and ids[row + 1] == word_range["first"]:
            raise ProbestoreError(
                f"{grid.origin}, line {grid.line_numbers[row]}: {ids[row]} is a multiword token of CoNLL-U. Read "
                "the file with no --columns and, unless it has the usual ten, with a first line that names them, such "
                "as `# global.columns = ID FORM UPOS`."
            )
