"""Rows without a header, read by the names that `--columns` gives them, or else by a guess."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError
from probestore.common.messages import counted, warn
from probestore.core.resources.names import SKIP
from probestore.extract.corpora.columns import Table
from probestore.extract.corpora.detection.column_kinds import is_numbers
from probestore.extract.corpora.detection.guessing import Grid, guess_names
from probestore.extract.corpora.document import Document, from_columns
from probestore.extract.corpora.readers import text_tables
from probestore.extract.corpora.request import Request

_LABELS = ("pos", "ner", "topic", "label")
_RANGE = re.compile(r"(\d+)-\d+")


def words_of(grid: Grid, request: Request) -> Document:
    """For a word on each row."""
    _refuse_multiword_ranges(grid)
    return as_declared(grid, request) if request.settings.columns else _as_guessed(grid, request)


def as_declared(grid: Grid, request: Request) -> Document:
    names = request.settings.columns
    if len(names) != len(grid.columns):
        raise grid.unclear(f"it has {counted(len(grid.columns), 'column')}, and --columns names {len(names)}.")
    columns = {name: list(column) for name, column in zip(names, grid.columns, strict=True) if name != SKIP}
    if any(_stands_out(columns[name]) for name in _LABELS if name in columns):
        warn(f"{grid.origin}: no other row has the label of its first. If that is a header, delete it.")
    starts = grid.starts
    if "word" in columns and "index" in columns and is_numbers(columns["index"]):
        starts = _sentence_starts(columns.pop("index"), starts, "index")
    read = text_tables.to_document(Table(columns, starts, is_declared=True), grid.origin, request)
    return replace(read, layout=f"{_layout(names)}, as declared")


def _stands_out(labels: Sequence[str]) -> bool:
    """Whether the first is the only label that does not recur."""
    counts = Counter(labels)
    return counts[labels[0]] == 1 and len(labels) > 20 and list(counts.values()).count(1) == 1


def _as_guessed(grid: Grid, request: Request) -> Document:
    names, starts = guess_names(grid, request), grid.starts
    if names[0] != "word":
        starts = _sentence_starts(grid.columns[0], starts, names[0])
    word = names.index("word")
    words, notes = _without_prefix(grid.columns[word])
    labels = {name: column for name, column in zip(names, grid.columns, strict=True) if name in ("pos", "ner")}
    chosen = request.settings.label_column
    spare = range(word + 1, len(names)) if len(names) - word > 2 or chosen else ()
    labels |= {f"column{at + 1}": grid.columns[at] for at in spare}
    read = from_columns({}, {"sentence": np.cumsum(starts) - 1, "text": words, **labels})
    names = ["labels" if chosen in (str(at), f"column{at}") else name for at, name in enumerate(names, 1)]
    return replace(read, layout=f"{_layout(names)}, guessed (--columns overrides this)", notes=notes)


def _sentence_starts(numbers: Sequence[str], gaps: NDArray[np.bool_], numbering: str) -> NDArray[np.bool_]:
    """From each word's `index` or the number of its `sentence`, and from the `gaps` that blank lines leave."""
    steps = np.diff(np.array(numbers, np.int64), prepend=-2)
    if numbering == "sentence":
        return gaps | (steps != 0)
    # An index that starts again marks a new sentence, even with no blank line. If it does so after most blank lines,
    # one that it runs through is stray.
    restarts = steps <= 0
    is_by_sentence = 2 * (restarts & gaps).sum() > gaps[1:].sum()
    return restarts | (gaps & (steps != 1) if is_by_sentence else gaps)


def _layout(names: Sequence[str]) -> str:
    return "columns " + ", ".join(f"{at} {'unused' if name == SKIP else name}" for at, name in enumerate(names, 1))


def _without_prefix(words: Sequence[str]) -> tuple[Sequence[str], tuple[str, ...]]:
    """Some copies of WikiANN put the language before each word."""
    prefix = re.match(r"[a-z-]{2,12}:", words[0])
    if prefix and len(words) > 1 and all(word.startswith(prefix[0]) for word in words):
        return [word[prefix.end() :] for word in words], (f"the prefix {prefix[0]} is taken off each word",)
    return words, ()


def _refuse_multiword_ranges(grid: Grid) -> None:
    """Such a row and the rows of its parts would all be run as words."""
    first = grid.columns[0]
    if len(grid.columns) < 3 or not any(_RANGE.fullmatch(cell) for cell in set(first)):
        return
    ranges = [at for at, cell in enumerate(first[:-1]) if (span := _RANGE.fullmatch(cell)) and first[at + 1] == span[1]]
    if ranges and all(cell[:1].isdigit() for cell in set(first)):
        raise ProbestoreError(
            f"{grid.origin}, line {grid.lines[ranges[0]]}: {first[ranges[0]]} is a multiword token of CoNLL-U. Read "
            "the file with no --columns and, unless it has the usual ten, with a first line that names them, such as "
            "`# global.columns = ID FORM UPOS`."
        )
