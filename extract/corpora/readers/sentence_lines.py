"""Files with a sentence on each line: plain text, word/TAG, and a file of words beside a file of labels."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from probestore.extract.corpora.detection.column_kinds import ROWS_TO_JUDGE, is_texts
from probestore.extract.corpora.detection.guessing import Grid
from probestore.extract.corpora.document import Document, from_columns
from probestore.extract.corpora.readers.headerless import words_of
from probestore.extract.corpora.request import Request
from probestore.extract.corpora.text_files import malformed, read_lines

# Not every kind of space, since a word may hold one that does not break.
_WORD = re.compile(r"[^ \t\n]+")
_JOINERS = "/_|"


def read_plain(path: Path, encoding: str) -> Document:
    lines = [line.strip() for line in read_lines(path, encoding)]
    while lines and not lines[-1]:
        lines.pop()
    rows = {number: row for number, line in enumerate(lines[:ROWS_TO_JUDGE]) if len(row := _as_row(line)) > 1}
    if 2 * len(rows) > sum(map(bool, lines[:ROWS_TO_JUDGE])):
        grid = Grid.of_rows(path, list(rows.values()), np.diff(list(rows), prepend=-2) > 1)
        translations = ". Name translations by language, such as eng,fra" if all(map(is_texts, grid.columns)) else ""
        raise grid.unclear("its lines are rows and not plain text, but no header names their columns.", translations)
    return replace(from_columns({"text": lines}), layout="a sentence on each line", by_line=True)


def _as_row(line: str) -> list[str]:
    """The cells of a line that no sentence would be: with tabs, with fastText's label, or like `word;TAG`."""
    if "\t" in line:
        return line.split("\t")
    if line.startswith("__label__"):
        return line.split(" ", 1)
    return re.split("[,;]", line) if re.fullmatch(r"\S+[,;][A-Z][\w$-]*", line, re.ASCII) else [line]


def joiner_of_tags(lines: Sequence[str]) -> str | None:
    """What joins each word to its tags, if a file's first lines are like `Boats/nns leave/vb`."""
    sentences = [words for line in lines if (words := _WORD.findall(line))]
    words = [word for own in sentences for word in own]
    shares = {mark: sum(mark in word[1:-1] for word in words) / max(len(words), 1) for mark in _JOINERS}
    return next((mark for mark in _JOINERS if shares[mark] > 0.8), None) if len(words) > len(sentences) else None


def read_joined(path: Path, joiner: str, request: Request) -> Document:
    lines = [_WORD.findall(line) for line in read_lines(path, request.settings.encoding)]
    # A word may hold the joiner itself, so the usual number of them is the number of tags.
    tags = max(1, Counter(word[1:].count(joiner) for words in lines for word in words).most_common(1)[0][0])
    rows, numbers = [], []
    for number, words in enumerate(lines, 1):
        for word in words:
            rows.append(row := word.rsplit(joiner, tags))
            numbers.append(number)
            if len(row) <= tags or not all(row):
                raise malformed(path, number, f"{word[:60]!r} lacks a word or a tag that the rest have. Add it.")
    return _labelled(path, rows, numbers, request, f"a sentence of word{f'{joiner}TAG' * tags} on each line")


def read_pair(words: Path, labels: Path, request: Request) -> Document:
    """As NeuroX keeps a corpus."""
    rows: list[Sequence[str]] = []
    numbers: list[int] = []
    both = zip_longest(*(read_lines(path, request.settings.encoding) for path in (words, labels)), fillvalue="")
    for number, (line, tags) in enumerate(both, 1):
        own, own_tags = _WORD.findall(line), _WORD.findall(tags)
        if len(own) != len(own_tags):
            problem = f"it has {len(own)} words, but {labels.name} has {len(own_tags)} labels there."
            raise malformed(words, number, f"{problem} Give each word one.")
        rows += zip(own, own_tags, strict=True)
        numbers += [number] * len(own)
    return _labelled(labels, rows, numbers, request, "a file of words beside a file of labels")


def _labelled(origin: Path, rows: Sequence[Sequence[str]], lines: list[int], request: Request, layout: str) -> Document:
    """From each word with its labels, and the line that it stands on."""
    if not rows:
        return from_columns({"text": []})
    columns = [[row[at] for row in rows] for at in range(len(rows[0]))]
    read = words_of(Grid(origin, columns, lines, np.diff(lines, prepend=0) > 0), request)
    return replace(read, layout=f"{layout}, as {read.layout}")
