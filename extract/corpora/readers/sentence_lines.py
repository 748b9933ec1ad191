"""Read the three formats that have a sentence on each line.

They are plain text, tagged sentences such as `Boats/NOUN leave/VERB`, and a file of words beside a file of labels.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from probestore.extract.corpora.columns import find_block_starts
from probestore.extract.corpora.detection.column_kinds import ROWS_TO_JUDGE, holds_sentences
from probestore.extract.corpora.detection.grid import Grid
from probestore.extract.corpora.parsed_text import ParsedText, build_empty_text, build_parsed_text
from probestore.extract.corpora.readers.headerless import parse_word_grid
from probestore.extract.corpora.request import ReadRequest
from probestore.extract.corpora.text_files import build_line_error, read_lines

# Only plain spaces and tabs separate tokens, since a word may contain a non-breaking space.
_TOKEN = re.compile(r"[^ \t\n]+")
_WORD_WITH_TAG = re.compile(r"\S+[,;][A-Z][\w$-]*", re.ASCII)  # A whole line such as `Boats;NOUN`.
_TAG_SEPARATORS = "/_|"
_MIN_SHARE_OF_TAGGED_TOKENS = 0.8


def read_plain_text(path: Path, encoding: str) -> ParsedText:
    """Read a sentence from each line. Blank lines are kept, so that translations in other files stay aligned."""
    lines = [line.strip() for line in read_lines(path, encoding)]
    while lines and not lines[-1]:
        lines.pop()
    _refuse_table_rows(path, lines[:ROWS_TO_JUDGE])
    return replace(build_parsed_text({"text": lines}), layout="a sentence on each line", is_plain_text=True)


def _refuse_table_rows(path: Path, lines: Sequence[str]) -> None:
    """Raise if most of the lines are rows of a table that has no header, rather than sentences."""
    rows = []
    row_numbers = []
    for number, line in enumerate(lines):
        cells = _split_if_row(line)
        if len(cells) > 1:
            rows.append(cells)
            row_numbers.append(number)
    filled_count = sum(map(bool, lines))
    if 2 * len(rows) <= filled_count:
        return
    grid = Grid.from_rows(path, rows, find_block_starts(row_numbers))
    other_remedy = ""
    if all(map(holds_sentences, grid.columns)):
        other_remedy = ". Name translations by language, such as eng,fra"
    raise grid.build_error("its lines are rows and not plain text, but no header names their columns.", other_remedy)


def _split_if_row(line: str) -> list[str]:
    """Return the cells of a line that has tabs, has a fastText label or is like `word;TAG`. Otherwise `[line]`."""
    if "\t" in line:
        return line.split("\t")
    if line.startswith("__label__"):
        return line.split(" ", 1)
    if _WORD_WITH_TAG.fullmatch(line):
        return re.split("[,;]", line)
    return [line]


def find_tag_separator(lines: Sequence[str]) -> str | None:
    """Return the character between each word and its tag, if the lines are like `Boats/nns leave/vb`, or else None."""
    tokens_by_line = [_TOKEN.findall(line) for line in lines]
    if not any(len(tokens) > 1 for tokens in tokens_by_line):
        return None
    tokens = list(chain(*tokens_by_line))
    for separator in _TAG_SEPARATORS:
        tagged_count = sum(separator in token[1:-1] for token in tokens)
        if tagged_count / len(tokens) > _MIN_SHARE_OF_TAGGED_TOKENS:
            return separator
    return None


def read_tagged_sentences(path: Path, separator: str, request: ReadRequest) -> ParsedText:
    """Read lines such as `Boats/NOUN leave/VERB`, where `separator` stands before each of a word's tags."""
    tokens_by_line = [_TOKEN.findall(line) for line in read_lines(path, request.settings.encoding)]
    # A word may contain the separator itself, so the number of tags is the commonest number of separators.
    separator_counts = Counter(token[1:].count(separator) for token in chain.from_iterable(tokens_by_line))
    commonest_count, _ = separator_counts.most_common(1)[0]
    tag_count = max(1, commonest_count)

    rows = []
    line_numbers = []
    for number, tokens in enumerate(tokens_by_line, 1):
        for token in tokens:
            word_and_tags = token.rsplit(separator, tag_count)
            if len(word_and_tags) <= tag_count or not all(word_and_tags):
                problem = f"{token[:60]!r} lacks its word or one of its tags. Add what is missing."
                raise build_line_error(path, number, problem)
            rows.append(word_and_tags)
            line_numbers.append(number)
    pattern = "word" + f"{separator}TAG" * tag_count
    return _parse_labelled_words(path, rows, line_numbers, request, f"a sentence of {pattern} on each line")


def read_words_and_labels(words_path: Path, labels_path: Path, request: ReadRequest) -> ParsedText:
    """Read a file of sentences and a file that has their words' labels on the same lines, as NeuroX keeps a corpus."""
    encoding = request.settings.encoding
    line_pairs = zip_longest(read_lines(words_path, encoding), read_lines(labels_path, encoding), fillvalue="")
    rows: list[Sequence[str]] = []
    line_numbers: list[int] = []
    for number, (words_line, labels_line) in enumerate(line_pairs, 1):
        words = _TOKEN.findall(words_line)
        labels = _TOKEN.findall(labels_line)
        if len(words) != len(labels):
            problem = f"it has {len(words)} words, but {labels_path.name} has {len(labels)} labels there."
            raise build_line_error(words_path, number, f"{problem} Give each word one label.")
        rows += zip(words, labels, strict=True)
        line_numbers += [number] * len(words)
    return _parse_labelled_words(labels_path, rows, line_numbers, request, "a file of words beside a file of labels")


def _parse_labelled_words(
    origin: Path, rows: Sequence[Sequence[str]], line_numbers: list[int], request: ReadRequest, layout: str
) -> ParsedText:
    """Parse rows of a word and its labels, as those of a CoNLL file are. The words of one line form a sentence."""
    if not rows:
        return build_empty_text()
    columns = []
    for index in range(len(rows[0])):
        columns.append([row[index] for row in rows])
    sentence_starts = np.diff(line_numbers, prepend=0) > 0
    parsed = parse_word_grid(Grid(origin, columns, line_numbers, sentence_starts), request)
    return replace(parsed, layout=f"{layout}, as {parsed.layout}")
