"""Tell the kinds of line in a CoNLL-style file apart: words, sentence breaks, comments, a title and a header.

Such a file has a word and its labels on each line, and a blank line after each sentence. Its width is the number of
fields on a word's line. The readers of CoNLL and of CoNLL-U both use these functions, and so does the code that
recognises a file's format from its first lines.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from probestore.extract.corpora.detection.tag_sets import UPOS, is_entity_tag
from probestore.extract.corpora.text_files import format_excerpt, read_lines

_LINES_TO_SNIFF = 2000
_MAX_TITLE_LINES = 3
_MIN_WORDS_UNDER_TITLE = 3
_END_OF_TITLE = re.compile(r"[^\W\d_][a-zà-ÿ]{2,}|(19|20)\d\d")
_LINES_TO_SEARCH_FOR_HEADER = 5
_MAX_TAGGED_WORD_FIELDS = 5  # A line with more may be a sentence that happens to contain a word such as "O" or "part".
_MIN_SHARE_OF_REGULAR_ROWS = 0.9
_MIN_ROWS_FOR_LABELS_TO_RECUR = 20

_DOCUMENT_MARK = re.compile(r"-DOCSTART-(\s|$)|#\s*newdoc\b|<(doc|text)\b[^<>\t]*>$", re.IGNORECASE)
_SENTENCE_MARK = re.compile(r"#\s*newpar\b|</?(line|s|sentence|p|doc|text)\b[^<>\t]*>$", re.IGNORECASE)
# What a header line may call its first column.
_FIRST_COLUMN_HEADERS = {"word", "words", "token", "tokens", "form", "id", "index"}
# What it may call a column of labels, and the kind of label that this name implies, if any.
_LABEL_HEADERS = {
    **dict.fromkeys(("tag", "tags", "label", "labels"), ""),
    **dict.fromkeys(("pos", "upos", "pos_tag"), "pos"),
    **dict.fromkeys(("ner", "entity", "ner_tag"), "ner"),
}


def read_first_lines(path: Path, encoding: str) -> list[str]:
    """Return enough of a file's first lines to recognise its format by."""
    return list(islice(read_lines(path, encoding), _LINES_TO_SNIFF))


def split_fields(line: str) -> list[str]:
    """Return a line's fields that are not empty. If it has tabs, only they separate, so a word may contain spaces."""
    line = line.strip(" \t\n")
    if "\t" in line:
        return [field.strip(" ") for field in line.split("\t") if field.strip(" ")]
    return [field for field in line.split(" ") if field]


def is_sentence_break(line: str) -> bool:
    """Return whether a line is blank, or marks the edge of a sentence, paragraph or document."""
    line = line.strip()
    if not line:
        return True
    # Testing the first character spares most lines the regular expressions.
    return line[0] in "-#<" and bool(_DOCUMENT_MARK.match(line) or _SENTENCE_MARK.match(line))


def is_document_mark(line: str) -> bool:
    """Return whether a line starts a new document, as `-DOCSTART-` does."""
    return bool(_DOCUMENT_MARK.match(line.strip()))


def is_known_tag(text: str) -> bool:
    """Return whether `text` is a universal part of speech or an entity tag, in any letter case."""
    return text.upper() in UPOS or is_entity_tag(text)


def split_word_lines(lines: Sequence[str]) -> list[list[str]]:
    """Return the fields of each line that is no sentence break and does not start with `#`, unless all start so."""
    rows = [split_fields(line) for line in lines if not is_sentence_break(line)]
    without_comments = [row for row in rows if not row[0].startswith("#")]
    return without_comments or rows


def find_usual_width(rows: Sequence[Sequence[str]]) -> int:
    """Return the commonest number of fields, or 0 for no rows. A tie goes to the smallest width above 1."""
    counts = Counter(len(row) for row in rows)
    return max(counts, key=lambda width: (counts[width], width > 1, -width), default=0)


def looks_like_conll(lines: Sequence[str]) -> bool:
    """Return whether a file's first lines hold a tagged word each, rather than a sentence each."""
    rows = split_word_lines(lines)
    tagged_count = sum(any(map(is_known_tag, row[1:])) for row in rows if len(row) <= _MAX_TAGGED_WORD_FIELDS)
    if 2 * tagged_count > len(rows):
        return True
    # If the tags are unknown, go by the shape: lines of equal width, with sentence breaks among them. A table of texts
    # with an empty row has that shape too, but its cells hold spaces.
    width = find_usual_width(rows)
    regular_count = sum(len(row) == width and " " not in "".join(row) for row in rows)
    is_regular = regular_count > _MIN_SHARE_OF_REGULAR_ROWS * len(rows)
    return is_regular and width > 1 and any(map(is_sentence_break, lines[:-1]))


def find_last_column_labels(rows: Sequence[Sequence[str]], width: int) -> set[str]:
    """Return the values of the last field that are surely labels, and not the end of a title or a header."""
    counts = Counter(row[-1] for row in rows)
    labels = {label for label, count in counts.items() if count > 1}
    # A value that recurs is a label. In a short file a label may occur only once, so any full row's last field counts.
    if len(rows) < _MIN_ROWS_FOR_LABELS_TO_RECUR:
        labels |= {row[-1] for row in rows if len(row) == width and row[-1].lower() not in _LABEL_HEADERS}
    return labels


@dataclass(frozen=True)
class Heading:
    """What stands above a file's first word: a title, a header, both or neither."""

    line_count: int  # How many lines to skip.
    header_positions: dict[str, int]  # The index of the `pos` column and of the `ner` column, if a header names them.
    notes: tuple[str, ...]  # What to tell the user about the skipped lines.


def find_heading(
    lines: Sequence[str], width: int, known_labels: Collection[str], declared_names: Sequence[str] = ()
) -> Heading:
    """Find any title and header in a file's first lines.

    Parameters
    ----------
    lines
        The file's first lines.
    width
        The number of fields on a word's line.
    known_labels
        Labels that the last column is known to hold. A line that ends in one is a word's.
    declared_names
        The names that `--columns` gave, which a header may repeat.
    """
    if width == 1:  # Among words with no labels, a title cannot be told from a short sentence.
        return Heading(0, {}, ())
    line_count = _count_title_lines(lines, width, known_labels) or int(_is_title_above_words(lines))
    header_positions = {}
    for number, line in enumerate(lines[:_LINES_TO_SEARCH_FOR_HEADER], 1):
        fields = split_fields(line)
        if _is_header(fields, width, known_labels, declared_names):
            line_count = number
            names = [field.lower() for field in fields]
            header_positions = {
                _LABEL_HEADERS[name]: index for index, name in enumerate(names) if name in _LABEL_HEADERS
            }
    if not line_count:
        return Heading(0, {}, ())
    skipped = " / ".join(line.strip() for line in lines[:line_count] if line.strip())
    return Heading(line_count, header_positions, (f"a title or header is skipped ({format_excerpt(skipped)})",))


def _count_title_lines(lines: Sequence[str], width: int, known_labels: Collection[str]) -> int:
    """Count the lines of a title: a few lines that end in a blank one, and hold no word, mark or comment."""
    filled_count = sum(bool(line.strip()) for line in lines)
    tabbed_count = sum("\t" in line.strip() for line in lines)
    file_has_tabs = 2 * tabbed_count > filled_count
    for index, line in enumerate(lines[: _MAX_TITLE_LINES + 1]):
        if not line.strip():
            return index
        if is_sentence_break(line) or line[0] == "#" or _is_word_line(line, width, known_labels, file_has_tabs):
            return 0
    return 0


def _is_title_above_words(lines: Sequence[str]) -> bool:
    """Return whether the first line is a title with no blank line under it, such as `Second draft`.

    It then ends in an ordinary word or a year, where every other line ends in a tag in capitals.
    """
    if not lines or is_sentence_break(lines[0]) or lines[0].startswith("#"):
        return False
    title = split_fields(lines[0])
    tags = [row[-1] for row in split_word_lines(lines[1:])]
    if len(title) < 2 or len(tags) < _MIN_WORDS_UNDER_TITLE or not _END_OF_TITLE.fullmatch(title[-1]):
        return False
    is_tag = title[-1].upper() in tags or any(map(is_known_tag, title[1:]))
    return not is_tag and all(tag == tag.upper() and not tag.isdigit() for tag in tags)


def _is_header(fields: Sequence[str], width: int, known_labels: Collection[str], declared_names: Sequence[str]) -> bool:
    """Return whether a line's fields are the names of the columns."""
    if len(fields) != width or width < 2:
        return False
    names = [field.lower() for field in fields]
    if names == [name.lower() for name in declared_names]:
        return True
    if names[0] not in _FIRST_COLUMN_HEADERS or fields[-1] in known_labels:
        return False
    if any(name in _LABEL_HEADERS for name in names[1:]):
        return True
    # After TOKEN in capitals, the other columns may have any names, as in the HIPE corpora.
    return fields[0] == "TOKEN" and not is_known_tag(fields[1])


def _is_word_line(line: str, width: int, known_labels: Collection[str], file_has_tabs: bool) -> bool:
    """Return whether a line at the top of a file holds a tagged word, and so cannot be part of a title."""
    fields = split_fields(line)
    if fields[0].isdigit():  # A word's number.
        return True
    if len(fields) == 1:
        # A line such as `BoatsNOUN`, which lacks its separator, is to be reported as malformed, not skipped as a title.
        return any(fields[0].endswith(label) for label in known_labels)
    tags = fields[1:] if len(fields) == width else fields[-1:]
    # Parts of speech count only in capitals here, since a title may contain a word such as "part".
    if any(tag in UPOS or is_entity_tag(tag) for tag in tags):
        return True
    if file_has_tabs:
        return len(fields) == width and "\t" in line.strip()
    return fields[-1] in known_labels
