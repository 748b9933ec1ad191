"""Read a CoNLL-style file: a word and its labels on each line, and a blank line after each sentence.

This module splits the lines into columns. `headerless.py` then names the columns, from `--columns` or by a guess.
CoNLL-U has its own reader, in `treebanks.py`.
"""

import re
import sys
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from probestore.common.spellings import find_column
from probestore.common.text_columns import text_array
from probestore.extract.corpora.detection.grid import Grid
from probestore.extract.corpora.parsed_text import ParsedText, build_empty_text
from probestore.extract.corpora.readers import conll_lines
from probestore.extract.corpora.readers.conll_lines import is_known_tag, is_sentence_break, split_fields
from probestore.extract.corpora.readers.headerless import parse_word_grid
from probestore.extract.corpora.request import ReadRequest
from probestore.extract.corpora.text_files import build_line_error, read_lines
from probestore.store.records import stored_label_name

_XML_TAG = re.compile(r"</?[A-Za-z][^<>\t]*>")
_LABELLING_COMMENT = re.compile(r"#\s*(?P<key>\w[\w.-]*)\s*=\s*(?P<value>\S.*)")  # Such as `# intent = alarm/set`.
_MAX_COMMENT_KEYS = 500
_MIN_ROWS_TO_UNQUOTE = 5


@dataclass(frozen=True)
class _LineFormat:
    """What a word's line looks like in one file, as its first lines show."""

    width: int  # The number of fields.
    known_labels: set[str]  # Labels that the last field is known to hold.
    is_numbered: bool  # Whether the first field is a number.
    declared_names: Sequence[str]  # From `--columns`, or empty.

    def is_comment(self, line: str) -> bool:
        """Return whether a line before a sentence is a comment.

        Starting with `#` is not enough: `#` is also a word, as in the Masakhane files, and so is a hashtag.
        """
        if line[0] != "#":
            return False
        fields = split_fields(line)
        if len(fields) != self.width:
            return True
        ends_in_label = fields[-1] in self.known_labels
        if self.is_numbered:
            # A spreadsheet's error, such as #REF!, may stand in place of a word's number.
            is_word = "\t" in line and fields[0] != "#" and ends_in_label
            return not is_word
        if ends_in_label or any(map(is_known_tag, fields[1:])):
            return False
        is_prose = fields[0] == "#" and fields[-1] != "#" and self.width > 2 and "\t" not in line
        return "=" in line or is_prose

    def split_word_line(self, line: str) -> list[str] | None:
        """Return the `width` cells of a word's line, or None if the line is malformed."""
        fields = split_fields(line)
        if len(fields) < self.width:
            fields = self._restore_empty_cells(line, fields)
        if len(fields) != self.width or (line[0] == "<" and _XML_TAG.fullmatch(line.strip())):
            return None
        return fields

    def _restore_empty_cells(self, line: str, fields: list[str]) -> list[str]:
        """Return a short line's fields with its empty cells put back, where it is clear which cells are empty."""
        cells = [cell.strip() for cell in line.split("\t")]
        if len(cells) == self.width == len(self.declared_names) and cells[self.declared_names.index("word")]:
            return cells
        lacks_only_word = len(fields) == self.width - 1 and line[0] in " \t" and fields[-1] in self.known_labels
        if lacks_only_word:
            return ["", *fields]
        return fields


def read_conll(path: Path, request: ReadRequest) -> ParsedText:
    """Read a CoNLL-style file. Raise at the first line that is neither a word, a comment nor a sentence break.

    `request` has the user's settings. A *mark* is a line such as `-DOCSTART-` or `<s>`, which counts as a break.
    """
    encoding = request.settings.encoding
    first_lines = conll_lines.read_first_lines(path, encoding)
    line_format = _detect_line_format(path, first_lines, request.settings.columns)
    heading = conll_lines.find_heading(
        first_lines, line_format.width, line_format.known_labels, line_format.declared_names
    )

    # Arrays and interned strings keep a file of millions of words small in memory.
    columns: list[list[str]] = [[] for _ in range(line_format.width)]
    line_numbers = array("q")
    sentence_starts = array("b")
    document_starts = []
    comments: dict[str, dict[int, str]] = {}  # By key, and then by the position of the next word.
    skipped_count = 0
    is_in_sentence = False
    for number, line in islice(enumerate(read_lines(path, encoding), 1), heading.line_count, None):
        if is_sentence_break(line):
            is_in_sentence = False
            if line.strip():
                skipped_count += 1
            if conll_lines.is_document_mark(line):
                document_starts.append(len(line_numbers))
        elif not is_in_sentence and line_format.is_comment(line):
            comment = _LABELLING_COMMENT.fullmatch(line.strip())
            if comment and (comment["key"] in comments or len(comments) < _MAX_COMMENT_KEYS):
                comments.setdefault(comment["key"], {})[len(line_numbers)] = comment["value"]
            else:
                skipped_count += 1
        else:
            cells = line_format.split_word_line(line)
            if cells is None:
                raise build_line_error(path, number, _explain_malformed_line(line, line_format.width))
            for column, cell in zip(columns, cells, strict=True):
                column.append(sys.intern(cell))
            line_numbers.append(number)
            sentence_starts.append(not is_in_sentence)
            is_in_sentence = True
    if not line_numbers:
        return build_empty_text()

    columns = [_unquote_column(column) for column in columns]
    grid = Grid(path, columns, line_numbers, np.array(sentence_starts, bool), heading.header_positions)
    parsed = parse_word_grid(grid, request)
    parsed = _add_comments(parsed, comments).with_document_numbers(document_starts)
    return replace(parsed, notes=(*heading.notes, *parsed.notes), tally={"comments and marks, skipped": skipped_count})


def _add_comments(parsed: ParsedText, comments: Mapping[str, Mapping[int, str]]) -> ParsedText:
    """Add a column to the sentences for each key of a `# key = value` comment, unless they have one of that name."""
    if parsed.words is None:
        return parsed
    first_words = np.searchsorted(parsed.words["sentence"], parsed.sentences["sentence"]).tolist()
    columns = {}
    for key, value_by_position in comments.items():
        if not any(find_column(table, key) for table in parsed.tables):
            columns[stored_label_name(key)] = text_array([value_by_position.get(word, "") for word in first_words])
    return replace(parsed, sentences=parsed.sentences.assign(**columns))


def _detect_line_format(path: Path, first_lines: Sequence[str], declared_names: Sequence[str]) -> _LineFormat:
    """Work out what a word's line looks like. Raise if the lines have words but no labels."""
    rows = conll_lines.split_word_lines(first_lines)
    if any(_has_empty_cells(line, len(declared_names)) for line in first_lines):
        width = len(declared_names)
    else:
        width = conll_lines.find_usual_width(rows)
    if width == 1 and not declared_names:
        number = next(number for number, line in enumerate(first_lines, 1) if len(split_fields(line)) == 1)
        raise build_line_error(path, number, "expected a word and its label, separated by a tab or spaces.")
    numbered_count = sum(row[0].isdigit() for row in rows)
    return _LineFormat(
        width=width,
        known_labels=conll_lines.find_last_column_labels(rows, width),
        is_numbered=width > 2 and 2 * numbered_count > len(rows),
        declared_names=declared_names,
    )


def _has_empty_cells(line: str, declared_width: int) -> bool:
    """Return whether a line has the tabs for all the declared columns, with some of its cells empty, but not all."""
    return line.count("\t") + 1 == declared_width and 0 < len(split_fields(line)) < declared_width


def _unquote_column(column: list[str]) -> list[str]:
    """Remove the quotation marks from a column whose every cell has them, as R and some spreadsheets write it."""
    is_quoted = all(len(cell) > 2 and cell[0] == cell[-1] == '"' for cell in set(column))
    if is_quoted and len(column) >= _MIN_ROWS_TO_UNQUOTE:
        return [sys.intern(cell[1:-1].replace('""', '"')) for cell in column]
    return column


def _explain_malformed_line(line: str, width: int) -> str:
    cells = [cell.strip() for cell in line.split("\t")]
    if len(cells) == width and "" in cells:
        return (
            f"column {cells.index('') + 1} is empty in {line.strip()[:60]!r}, so a word or a label is missing. "
            "Fill it in, or delete the line."
        )
    return (
        f"expected a word and its labels in {width} columns, but found {line.strip()[:60]!r}. "
        "Separate each word from its labels with a tab or spaces, and end each sentence with a blank line."
    )
