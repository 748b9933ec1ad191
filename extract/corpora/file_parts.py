"""Read a corpus file a part at a time, so that memory does not grow with the file.

Each part goes through the same readers as a whole file does. They work out a file's format from how it starts, so every
part is given with the file's *opening* before it: its title, header and first rows. The opening's sentences must come
out the same each time, and are then dropped. A *row* is a line, or the lines of one row of a table.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from probestore.common.errors import ProbestoreError
from probestore.extract.corpora.parsed_text import ParsedText
from probestore.extract.corpora.readers import delimited, table_formats
from probestore.extract.corpora.readers.file_names import find_labels_file
from probestore.extract.corpora.readers.formats import list_header_names, read_file
from probestore.extract.corpora.readers.tables import SELF_DESCRIBING_EXTENSIONS
from probestore.extract.corpora.request import ReadRequest
from probestore.extract.corpora.text_files import FilePart, get_extension

_ROWS_IN_PART = 2**15
_CHARACTERS_IN_PART = 2**20
_OPENINGS_IN_PART = 8  # The opening is this fraction of a part's rows.
_MIN_OPENING_ROWS = 8


class _Row(NamedTuple):
    line_number: int  # Of its first line.
    text: str


def read_in_parts(path: Path, request: ReadRequest) -> Iterator[tuple[ParsedText, float]]:
    """Yield the parts of a file in order, each with its share of the file. No sentence is divided between two."""
    # Words whose labels are in another file are read whole, as is a file that makes just one part.
    if find_labels_file(path) or path.stat().st_size < _ROWS_IN_PART:
        yield read_file(path, request), 1
        return
    reader = _PartReader(path, request)
    row_count = sum(1 for _ in reader.stream_rows())
    rows = reader.stream_rows()
    waiting = _fill_part([], rows)
    if len(waiting) == row_count:
        yield read_file(path, request), 1
        return

    opening_rows = max(len(waiting) // _OPENINGS_IN_PART, _MIN_OPENING_ROWS)
    opening, opening_text = reader.read_whole_sentences([], waiting[:opening_rows])
    done_count = 0
    while waiting:
        before = opening if done_count else []
        if done_count + len(waiting) == row_count:
            taken, parsed = waiting, reader.read([*before, *waiting])
        else:
            taken, parsed = reader.read_whole_sentences(before, waiting)
        opening_count = len(opening_text.sentences)
        if parsed.sentences["text"][:opening_count].tolist() != opening_text.sentences["text"].tolist():
            raise ProbestoreError(
                f"{path}: the lines from {taken[0].line_number:,} on are not in the format of the first ones. Divide "
                "the file there, or give its format with --columns, --text-column or --literal-quotes."
            )
        is_new = np.arange(len(parsed.sentences)) >= (opening_count if before else 0)
        yield parsed.select(is_new), len(taken) / row_count
        done_count += len(taken)
        waiting = _fill_part(waiting[len(taken) :], rows)


def _fill_part(part: list[_Row], rows: Iterator[_Row]) -> list[_Row]:
    """Add rows to a part until it is full, or there are no more."""
    characters = 0
    for row in rows:
        part.append(row)
        characters += len(row.text)
        if len(part) >= _ROWS_IN_PART or characters >= _CHARACTERS_IN_PART:
            break
    return part


class _PartReader:
    """Gives one file's rows, and parses any choice of them."""

    def __init__(self, path: Path, request: ReadRequest) -> None:
        self._path = path
        self._request = request
        self._is_json_lines = get_extension(path) in SELF_DESCRIBING_EXTENSIONS  # Those formats are streamed as such.

    def stream_rows(self) -> Iterator[_Row]:
        settings = self._request.settings
        if get_extension(self._path) == ".parquet":
            texts = table_formats.stream_parquet(self._path)
        elif self._is_json_lines:
            texts = table_formats.stream_json(self._path, settings.encoding)
        else:
            names = list_header_names(settings)
            texts, literal_quotes = delimited.stream_rows(self._path, settings.encoding, names, settings.literal_quotes)
            self._request = replace(
                self._request, settings=settings.model_copy(update={"literal_quotes": literal_quotes})
            )
        line_number = 1
        for text in texts:
            yield _Row(line_number, text)
            line_number += text.count("\n")

    def read(self, rows: Sequence[_Row]) -> ParsedText:
        part = FilePart(self._path)
        part.extension = ".jsonl" if self._is_json_lines else ""
        lines_by_row = [row.text.removesuffix("\n").split("\n") for row in rows]
        part.lines = [line + "\n" for line in chain(*lines_by_row)]
        part.line_numbers = []
        for row, lines in zip(rows, lines_by_row, strict=True):
            part.line_numbers += range(row.line_number, row.line_number + len(lines))
        return read_file(part, self._request)

    def read_whole_sentences(self, before: Sequence[_Row], rows: list[_Row]) -> tuple[list[_Row], ParsedText]:
        """Parse `before` and as many of `rows` as surely end with a sentence. Return those rows, and all the text.

        Where rows are words, the last sentence may go on after them. So they are cut earlier, at a place where parsing
        all of them shows a sentence to start.
        """
        after_empty_lines = [end for end in range(len(rows) // 2, len(rows) + 1) if not rows[end - 1].text.strip()]
        end = after_empty_lines.pop() if after_empty_lines else len(rows)  # Half a tree could not be parsed.
        whole = self.read([*before, *rows[:end]])
        if whole.words is None:
            return rows[:end], whole
        starts = np.flatnonzero(np.diff(whole.words["sentence"])) + 1  # The first word of each later sentence.
        end = after_empty_lines[-1] if after_empty_lines else end - 1
        while end > 0 and len(starts):
            parsed = self.read([*before, *rows[:end]])
            word_count = parsed.row_counts.get("word", 0)
            if word_count in starts:
                return rows[:end], parsed
            if word_count < starts[0]:
                break
            end -= word_count - starts[starts < word_count][-1]
        raise ProbestoreError(
            f"{self._path}: no sentence ends in the {len(rows):,} lines from line {rows[0].line_number:,} on. Put an "
            "empty line after each."
        )
