"""Files with a sentence on each line: plain text, word/TAG, and a file of words beside a file of labels."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from probestore.extract.corpora.document import Document, from_columns
from probestore.extract.corpora.guessing import Grid
from probestore.extract.corpora.headerless import words_of
from probestore.extract.corpora.request import Request
from probestore.extract.corpora.text import malformed, read_lines

# Not every kind of space, since a word may hold one that does not break.
_WORD = re.compile(r"[^ \t\n]+")
_SLASHED = re.compile(r"(.+)/([^/]+)")

Sentence = tuple[int, Sequence[str], Sequence[str]]  # Its line, its words and their labels.


def read_plain(path: Path, encoding: str) -> Document:
    lines = [line.strip() for line in read_lines(path, encoding)]
    while lines and not lines[-1]:
        lines.pop()
    rows = {number: line.split("\t") for number, line in enumerate(lines, 1) if "\t" in line}
    if 2 * len(rows) > sum(map(bool, lines)):
        width = min(map(len, rows.values()))
        columns = [[row[at] for row in rows.values()] for at in range(width)]
        grid = Grid(path, columns, list(rows), np.diff(list(rows), prepend=-1) > 1)
        raise grid.unclear(
            "its lines hold tabs, so they are rows and not plain text, but no header names their columns."
        )
    return replace(from_columns({"text": lines}), layout="a sentence on each line", by_line=True)


def has_slashed_tags(lines: Sequence[str]) -> bool:
    """Whether a file's first lines are like `Boats/nns leave/vb`."""
    sentences = [words for line in lines if (words := _WORD.findall(line))]
    slashed = [bool(_SLASHED.fullmatch(word)) for words in sentences for word in words]
    return len(slashed) > len(sentences) and sum(slashed) > 0.8 * len(slashed)


def read_slashed(path: Path, request: Request) -> Document:
    sentences: list[Sentence] = []
    for number, line in enumerate(read_lines(path, request.settings.encoding), 1):
        words = _WORD.findall(line)
        parts = [found for word in words if (found := _SLASHED.fullmatch(word))]
        if len(parts) < len(words):
            odd = next(word for word in words if not _SLASHED.fullmatch(word))
            raise malformed(path, number, f"{odd[:60]!r} is not written as word/TAG, as the rest is. Give it a tag.")
        sentences.append((number, [part[1] for part in parts], [part[2] for part in parts]))
    return _labelled(path, sentences, request, "a sentence of word/TAG on each line")


def read_pair(words: Path, labels: Path, request: Request) -> Document:
    """As NeuroX keeps a corpus."""
    sentences: list[Sentence] = []
    both = zip_longest(*(read_lines(path, request.settings.encoding) for path in (words, labels)), fillvalue="")
    for number, (line, tags) in enumerate(both, 1):
        own, own_tags = _WORD.findall(line), _WORD.findall(tags)
        if len(own) != len(own_tags):
            problem = (
                f"it has {len(own)} words, but {labels.name} has {len(own_tags)} labels there. Give each word one."
            )
            raise malformed(words, number, problem)
        sentences.append((number, own, own_tags))
    return _labelled(labels, sentences, request, "a file of words beside a file of labels")


def _labelled(origin: Path, sentences: Iterable[Sentence], request: Request, layout: str) -> Document:
    filled = [sentence for sentence in sentences if sentence[1]]
    if not filled:
        return from_columns({"text": []})
    lines = [number for number, words, _ in filled for _ in words]
    columns = [[word for _, words, _ in filled for word in words], [tag for _, _, tags in filled for tag in tags]]
    read = words_of(Grid(origin, columns, lines, np.diff(lines, prepend=0) > 0), request)
    return replace(read, layout=f"{layout}, as {read.layout}")
