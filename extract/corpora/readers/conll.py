"""Files with a word and its labels on each line, and a blank line after each sentence."""

import re
import sys
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np

from probestore.common.errors import ProbestoreError
from probestore.extract.corpora.detection.guessing import Grid
from probestore.extract.corpora.detection.tag_sets import UPOS, is_entity_tag
from probestore.extract.corpora.document import Document, from_columns
from probestore.extract.corpora.readers.headerless import words_of
from probestore.extract.corpora.request import Request
from probestore.extract.corpora.text_files import malformed, read_lines, shown

_LINES_TO_SNIFF = 2000
_DOCUMENT_MARK = re.compile(r"-DOCSTART-(\s|$)|#\s*newdoc\b|<(doc|text)\b[^<>\t]*>$", re.IGNORECASE)
_SENTENCE_MARK = re.compile(r"#\s*newpar\b|</?(line|s|sentence|p|doc|text)\b[^<>\t]*>$", re.IGNORECASE)
_OTHER_MARKUP = re.compile(r"</?[A-Za-z][^<>\t]*>")
_WORD_HEADERS = {"word", "words", "token", "tokens", "form", "id", "index"}
_LABEL_HEADERS = {
    **dict.fromkeys(("tag", "tags", "label", "labels"), ""),
    **dict.fromkeys(("pos", "upos", "pos_tag"), "pos"),
    **dict.fromkeys(("ner", "entity", "ner_tag"), "ner"),
}


def fields_of(line: str) -> list[str]:
    """Tabs part the columns if there are any, so that a word may hold spaces."""
    line = line.strip(" \t\n")
    if "\t" in line:
        return [field.strip(" ") for field in line.split("\t") if field.strip(" ")]
    return [field for field in line.split(" ") if field]


def _is_break(line: str) -> bool:
    line = line.strip()
    return not line or (line[0] in "-#<" and bool(_DOCUMENT_MARK.match(line) or _SENTENCE_MARK.match(line)))


def first_lines(path: Path, encoding: str) -> list[str]:
    return list(islice(read_lines(path, encoding), _LINES_TO_SNIFF))


def rows_in(lines: Sequence[str]) -> list[list[str]]:
    """The fields of the lines that cannot be comments."""
    rows = [fields_of(line) for line in lines if not _is_break(line)]
    return [row for row in rows if row[0][0] != "#"] or rows


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    widths = Counter(len(row) for row in rows)
    return max(widths, key=lambda width: (widths[width], width > 1, -width), default=0)


def _is_tag(text: str) -> bool:
    return text.upper() in UPOS or is_entity_tag(text)


def looks_like_conll(lines: Sequence[str]) -> bool:
    """Whether a file's first lines hold tagged words, as opposed to a sentence on each."""
    rows = rows_in(lines)
    tagged = sum(any(map(_is_tag, row[1:])) for row in rows if len(row) < 6)
    # A table with an empty row looks regular too, but its cells hold spaces.
    width = _usual_width(rows)
    regular = sum(len(row) == width and " " not in "".join(row) for row in rows) > 0.9 * len(rows)
    return 2 * tagged > len(rows) or (regular and width > 1 and any(map(_is_break, lines[:-1])))


@dataclass(frozen=True)
class Heading:
    """What stands above a file's first word: a title, a header, both or neither."""

    lines: int = 0
    header: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def heading_of(lines: Sequence[str], width: int, labels: set[str], declared: Sequence[str] = ()) -> Heading:
    """`labels` are those that the file's last column is known to hold."""
    has_tabs = 2 * sum("\t" in line.strip() for line in lines) > sum(bool(line.strip()) for line in lines)
    title = lines[: next((at for at, line in enumerate(lines[:4]) if not line.strip()), 0)]
    is_data = (_is_break(line) or line[0] == "#" or _is_tagged(line, width, labels, has_tabs) for line in title)
    skip, header = 0 if any(is_data) else len(title), {}
    for at, line in enumerate(lines[:5]):
        if _is_header(fields_of(line), width, labels, declared):
            names = [field.lower() for field in fields_of(line)]
            skip = at + 1
            header = {_LABEL_HEADERS[name]: position for position, name in enumerate(names) if name in _LABEL_HEADERS}
    above = " / ".join(line.strip() for line in lines[:skip] if line.strip())
    return Heading(skip, header, (f"a title or header is skipped ({shown(above)})",) if skip else ())


def _is_header(fields: Sequence[str], width: int, labels: set[str], declared: Sequence[str]) -> bool:
    names = [field.lower() for field in fields]
    if len(names) != width or width < 2:
        return False
    if names == [name.lower() for name in declared]:
        return True
    # TOKEN in capitals heads columns of any name, as in the HIPE corpora.
    names_labels = not _LABEL_HEADERS.keys().isdisjoint(names[1:]) or (fields[0] == "TOKEN" and not _is_tag(fields[1]))
    return names[0] in _WORD_HEADERS and names_labels and fields[-1] not in labels


def _is_tagged(line: str, width: int, labels: set[str], has_tabs: bool) -> bool:
    fields = fields_of(line)
    # A word fused with its tag counts, so that it is reported rather than taken for a title.
    if len(fields) == 1:
        return fields[0].isdigit() or any(fields[0].endswith(label) for label in labels)
    tags = fields[1:] if len(fields) == width else fields[-1:]
    if fields[0].isdigit() or any(tag in UPOS or is_entity_tag(tag) for tag in tags):
        return True
    return (len(fields) == width and "\t" in line.strip()) if has_tabs else fields[-1] in labels


def _known_labels(rows: Sequence[Sequence[str]], width: int) -> set[str]:
    known = {label for label, count in Counter(row[-1] for row in rows).items() if count > 1}
    if len(rows) < 20:  # Too short for every label to recur.
        known |= {row[-1] for row in rows if len(row) == width and row[-1].lower() not in _LABEL_HEADERS}
    return known


def _is_comment(line: str, width: int, labels: set[str], is_numbered: bool) -> bool:
    """For a line before a sentence. `#` is also a word, as in the Masakhane files, and so is a hashtag."""
    if line[0] != "#":
        return False
    fields = fields_of(line)
    if len(fields) != width:
        return True
    if is_numbered:  # A spreadsheet's error, such as #REF!, may stand for a word's number.
        return not ("\t" in line and fields[0] != "#" and fields[-1] in labels)
    if fields[-1] in labels or any(map(_is_tag, fields[1:])):
        return False
    return "=" in line or (fields[0] == "#" != fields[-1] and width > 2 and "\t" not in line)


def read_conll(path: Path, request: Request) -> Document:
    encoding, declared = request.settings.encoding, request.settings.columns
    head = first_lines(path, encoding)
    rows = rows_in(head)
    # A declared column may have empty cells, which only tabs can show.
    has_empty_cells = any(line.count("\t") + 1 == len(declared) > len(fields_of(line)) > 0 for line in head)
    width = len(declared) if has_empty_cells else _usual_width(rows)
    if width == 1 and not declared:
        first = next(number for number, line in enumerate(head, 1) if len(fields_of(line)) == 1)
        raise malformed(path, first, "expected a word and its label, parted by a tab or spaces.")
    labels = _known_labels(rows, width)
    heading = heading_of(head, width, labels, declared)
    is_numbered = width > 2 and 2 * sum(row[0].isdigit() for row in rows) > len(rows)
    columns: list[list[str]] = [[] for _ in range(width)]
    lines, starts, documents, inside, comments = array("q"), array("b"), [], False, 0
    for number, line in islice(enumerate(read_lines(path, encoding), 1), heading.lines, None):
        if _is_break(line):
            inside = False
            comments += bool(line.strip())
            documents += [len(lines)] if _DOCUMENT_MARK.match(line.strip()) else []
            continue
        fields = fields_of(line)
        if not inside and _is_comment(line, width, labels, is_numbered):
            comments += 1
            continue
        if len(fields) < width == len(declared) == line.count("\t") + 1 and _has_word(line, declared):
            fields = [field.strip() for field in line.split("\t")]
        elif len(fields) == width - 1 and line[0] in " \t" and fields[-1] in labels:
            fields.insert(0, "")  # An empty word.
        if len(fields) != width or (line[0] == "<" and _OTHER_MARKUP.fullmatch(line.strip())):
            raise _not_a_word(path, number, line, width)
        lines.append(number)
        starts.append(not inside)
        inside = True
        for column, cell in zip(columns, fields, strict=True):
            column.append(sys.intern(cell))
    if not lines:
        return from_columns({"text": []})
    read = words_of(Grid(path, list(map(_unquoted, columns)), lines, np.array(starts, bool), heading.header), request)
    tally = {"comments and marks, skipped": comments}
    return replace(read.in_documents(documents), notes=(*heading.notes, *read.notes), tally=tally)


def _has_word(line: str, declared: Sequence[str]) -> bool:
    return bool(line.split("\t")[declared.index("word")].strip())


def _unquoted(column: list[str]) -> list[str]:
    """R and some spreadsheets put every cell of a column in quotation marks."""
    cells = set(column)
    if len(column) > 4 and all(len(cell) > 2 and cell[0] == cell[-1] == '"' for cell in cells):
        return [sys.intern(cell[1:-1].replace('""', '"')) for cell in column]
    return column


def _not_a_word(path: Path, number: int, line: str, width: int) -> ProbestoreError:
    return malformed(
        path, number, f"expected a word and its labels in {width} columns, but found {line.strip()[:60]!r}. "
        "Part each word from its labels with a tab or spaces, and end each sentence with a blank line.",
    )  # fmt: skip
