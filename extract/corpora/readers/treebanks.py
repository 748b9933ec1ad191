"""Read CoNLL-U, the format of Universal Dependencies, and CoNLL-U Plus, whose first line names its columns.

Each syntactic word becomes a row. A multiword token, such as French `du` for the words `de` and `le`, has a line of its
own with a range for its ID (`3-4`). The column `as_written` keeps the sentence's real spelling and spacing for the
model: a token's first word gets the whole token, and its other words get "". Each `key=value` feature or comment
becomes a column of labels, and so does each field but ID, FORM, DEPS and MISC. A key in MISC gets the ending `_misc` if
a field or a feature has its name.
"""

import re
import sys
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError
from probestore.common.spellings import find_column
from probestore.extract.corpora.detection.column_kinds import could_be_a_name
from probestore.extract.corpora.detection.tag_sets import is_entity_tag
from probestore.extract.corpora.parsed_text import ParsedText, build_parsed_text
from probestore.extract.corpora.readers import conll_lines
from probestore.extract.corpora.text_files import build_line_error, read_lines
from probestore.store.records import AS_WRITTEN, find_document_column, stored_label_name

_STANDARD_FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_MULTIWORD_ID = re.compile(r"([1-9][0-9]*)-([1-9][0-9]*)")
_EMPTY_NODE_ID = re.compile(r"([0-9]+)\.([1-9][0-9]*)")
_LONGEST_ID = 40  # In characters. `int` would raise for a field that has thousands of digits.
_COLUMNS_KEY = "global.columns"  # The comment in which CoNLL-U Plus names its columns.
_LINES_TO_SEARCH_FOR_COLUMNS = 12
_TAB_OR_SPACES = re.compile(r"\t| {2,}")
_COMMENT_KEY = re.compile(r"\w[\w .\[\]-]*")  # What may stand before the `=` of a comment that becomes a column.
_COLUMNS_BY_COMMENT_KEY = {"text": "text", "parallel_id": "id"}
_ENTITY_KEYS = {"ner", "ne", "name", "entity_tag"}  # What treebanks call a field or a feature of entity tags.
_NON_LABEL_FIELDS = {"id", "form", "deps", "misc"}
# The ways in which a `sent_id` begins with its document: a file's name, or a recording's, such as HAU_BC_CONV_01.
_DOCUMENT_IN_ID = r"^(.+\.(?:html?|txt|xml|eaf)(?=[\d:#_.-])|[A-Z]+_[A-Z]+_[A-Za-z]+_\d+(?=_))"
_MIN_SHARE_OF_IDS_WITH_DOCUMENT = 0.8
# The key of each `key=value` feature or comment becomes a column over the whole file, so the number of columns is
# limited. `_ESSENTIAL_COLUMNS` are kept even beyond that limit.
_MAX_COLUMNS = 500
_ESSENTIAL_COLUMNS = ("text", "id", "pos", "ner", "feats")

Fields = Mapping[str, str]  # One line's values, by the name of their field.


def is_treebank(lines: Sequence[str]) -> bool:
    """Return whether a file's first lines name their columns, or at least half have CoNLL-U's ID and ten fields."""
    if _find_declared_fields(lines) is not None:
        return True
    rows = conll_lines.split_word_lines(lines)
    return len(rows) > 0 and 2 * sum(map(_is_word_line, rows)) >= len(rows)


def _is_word_line(fields: Sequence[str]) -> bool:
    """Return whether a line has an ID and ten fields, and no sentence as a table of texts with row numbers would."""
    has_sentence = any(not could_be_a_name(field) and "=" not in field for field in fields)
    return len(fields) == len(_STANDARD_FIELDS) and _parse_id(fields[0]) is not None and not has_sentence


def read_treebank(path: Path, encoding: str) -> ParsedText:
    """Read a CoNLL-U or CoNLL-U Plus file."""
    first_lines = conll_lines.read_first_lines(path, encoding)
    declared_fields = _find_declared_fields(first_lines)
    parser = _TreebankParser(path, declared_fields or _STANDARD_FIELDS)
    heading = conll_lines.find_heading(first_lines, len(parser.field_names), known_labels=())
    for number, line in islice(enumerate(read_lines(path, encoding), 1), heading.line_count, None):
        parser.add_line(number, line.strip(" \t\n"))
    parsed = parser.finish()

    format_name = f"CoNLL-U Plus ({' '.join(declared_fields)})" if declared_fields else "CoNLL-U"
    layout = f"{format_name}: FORM is the word"
    if "upos" in parser.field_names:
        layout += ", and UPOS is pos"
    return replace(_add_documents_from_ids(parsed), layout=layout, notes=heading.notes)


@lru_cache(maxsize=4096)
def _parse_id(text: str) -> Any:
    """Parse an ID field, or return None if `text` is not one.

    A word gives an int, a multiword token `(first, "-", last)`, and an empty node `(word, ".", node)`.
    """
    if len(text) > _LONGEST_ID:
        return None
    if text.isascii() and text.isdigit():
        return int(text)
    multiword = _MULTIWORD_ID.fullmatch(text)
    if multiword and int(multiword[1]) <= int(multiword[2]):
        return int(multiword[1]), "-", int(multiword[2])
    empty_node = _EMPTY_NODE_ID.fullmatch(text)
    if empty_node:
        return int(empty_node[1]), ".", int(empty_node[2])
    return None


def _parse_comment(line: str) -> tuple[str, str]:
    """Return the key and the value of a `# key = value` line. The value is "" if there is none."""
    key, _, value = line.strip().removeprefix("#").partition("=")
    return key.strip(), value.strip()


def _find_declared_fields(lines: Sequence[str]) -> list[str] | None:
    """Return the names in a `# global.columns = …` line near the top of the file, or None if there is none."""
    for line in lines[:_LINES_TO_SEARCH_FOR_COLUMNS]:
        if not line.lstrip().startswith("#"):
            continue
        key, value = _parse_comment(line)
        if key.lower() == _COLUMNS_KEY and value:
            return value.split()
    return None


@dataclass
class _MultiwordToken:
    """A multiword token whose words are still being read."""

    line_number: int
    next_id: int  # The ID of the word that must come next.
    last_id: int
    as_written: str  # The token's text until its first word has taken it, and then "".


class _SparseColumns:
    """Columns that only some rows have a value in, such as a rare feature."""

    def __init__(self) -> None:
        self._values: dict[str, dict[int, str]] = {}  # By the column's name, then by row.

    def set_cell(self, name: str, row: int, value: str) -> None:
        """Record a value, unless it would start a new column when there are too many already."""
        if name in self._values or len(self._values) < _MAX_COLUMNS or name in _ESSENTIAL_COLUMNS:
            self._values.setdefault(name, {})[row] = value

    def to_lists(self, row_count: int) -> dict[str, list[str]]:
        """Return each column as a list, with "" for the rows that have no value."""
        columns = {}
        for name, values in self._values.items():
            columns[name] = [values.get(row, "") for row in range(row_count)]
        return columns


class _TreebankParser:
    """Collects one file's words and sentences. Call `add_line` for each line, and then `finish`."""

    def __init__(self, path: Path, field_names: Sequence[str]) -> None:
        self.path = path
        self.field_names = [_normalise_field_name(name) for name in field_names]
        if "form" not in self.field_names or len(set(self.field_names)) < len(self.field_names):
            raise ProbestoreError(
                f"{path}: its `# {_COLUMNS_KEY}` must name FORM, and no column twice. Correct that line."
            )
        # An entry for each word.
        self._forms: list[str] = []
        self._as_written: list[str] = []
        self._sentence_numbers = array("q")
        self._word_labels = _SparseColumns()
        self._misc_labels = _SparseColumns()
        # What is known of the sentences and the file.
        self._comments = _SparseColumns()
        self._tree_faults: dict[int, str] = {}
        self._document_starts: list[int] = []  # The position of each document's first word.
        self._multiword_token_count = 0
        self._empty_node_count = 0
        # Where the parser stands.
        self._sentence_count = 0
        self._words_in_sentence = 0
        self._previous_id: int | None = None  # The ID of the word above, or None after a blank line.
        self._open_token: _MultiwordToken | None = None

    def add_line(self, line_number: int, line: str) -> None:
        """Take in one stripped line: a blank, a comment, a word, a multiword token or an empty node."""
        if not line:
            self._previous_id = None
            return
        fields = self._split_line(line)
        # If the words are in the first column, one of them can start with #.
        is_word = fields and self.field_names[0] == "form" and "\t" in line
        if line[0] == "#" and not is_word:
            self._add_comment(line)
            return

        line_id = _parse_id(fields["id"]) if "id" in fields else (self._previous_id or 0) + 1
        if not fields or line_id is None:
            problem = f"expected CoNLL-U's {len(self.field_names)} columns, with a number for the ID"
            raise build_line_error(self.path, line_number, f"{problem}, in {line[:60]!r}.")
        if isinstance(line_id, int):
            self._add_word(line_id, fields)
            return
        first_id, separator, last_id = line_id
        if separator == "-":
            self._refuse_unfinished_token()
            self._open_token = _MultiwordToken(line_number, first_id, last_id, _spell_with_spacing(fields))
            self._multiword_token_count += 1
        else:
            self._empty_node_count += 1

    def finish(self) -> ParsedText:
        """Return all that was read."""
        self._refuse_unfinished_token()
        self._end_sentence()
        words = {"sentence": self._sentence_numbers, "text": self._forms, AS_WRITTEN: self._as_written}
        labels = self._word_labels.to_lists(len(self._forms))
        taken_names = list(labels)
        for name, values in self._misc_labels.to_lists(len(self._forms)).items():
            labels[f"{name}_misc" if find_column(taken_names, name) else name] = values
        parsed = build_parsed_text(self._comments.to_lists(self._sentence_count), words | labels)
        tally = {
            "multiword tokens, run whole": self._multiword_token_count,
            "empty nodes, skipped": self._empty_node_count,
            "sentences whose `# text` is spaced or spelt unlike their words": _count_text_mismatches(parsed),
        }
        parsed = parsed.with_document_numbers(self._document_starts)
        return replace(parsed, tally=tally, tree_faults=self._tree_faults)

    def _split_line(self, line: str) -> Fields:
        """Return a line's fields by name, or {} if it has the wrong number of them."""
        values = conll_lines.split_fields(line)
        if len(values) != len(self.field_names):
            values = _TAB_OR_SPACES.split(line)  # This keeps empty fields, and allows spaces in place of some tabs.
        if len(values) != len(self.field_names):
            return {}
        return dict(zip(self.field_names, values, strict=True))

    def _add_comment(self, line: str) -> None:
        """Keep a `# key = value` comment as a label of the next sentence, and note where a document starts."""
        key, value = _parse_comment(line)
        # With no value, only the exact marker counts: any other such comment is free text.
        if key == "newdoc" or (value and key.lower().partition(" ")[0] == "newdoc"):
            self._document_starts.append(len(self._forms))
        if value and key.lower() != _COLUMNS_KEY and _COMMENT_KEY.fullmatch(key):
            column = _COLUMNS_BY_COMMENT_KEY.get(key, stored_label_name(key))
            self._comments.set_cell(column, self._sentence_count, value)

    def _add_word(self, word_id: int, fields: Fields) -> None:
        """Add a word, with its labels and its spelling."""
        if self._starts_sentence(word_id):
            self._end_sentence()
            self._sentence_count += 1
            self._words_in_sentence = 0
        sentence_number = self._sentence_count - 1
        self._words_in_sentence += 1
        self._previous_id = word_id
        # Heads are read as positions in the sentence, so with a gap in the IDs they would point at the wrong words.
        if word_id != self._words_in_sentence and fields.get("head", "_") != "_":
            self._tree_faults.setdefault(sentence_number, f"its word {self._words_in_sentence} has the ID {word_id}")

        for name, value in _iterate_labels(fields):
            self._word_labels.set_cell(name, len(self._forms), sys.intern(value))
        for name, value in _iterate_features(fields.get("misc", "")):
            self._misc_labels.set_cell(name, len(self._forms), sys.intern(value))
        self._sentence_numbers.append(sentence_number)
        self._forms.append(fields["form"])
        if self._open_token:
            self._as_written.append(self._take_token_part(self._open_token, word_id))
        else:
            self._as_written.append(_spell_with_spacing(fields))

    def _starts_sentence(self, word_id: int) -> bool:
        """Return whether a word starts a sentence. The IDs tell, so blank lines may be missing or stray."""
        if not self._forms:
            return True
        if self._previous_id is None:
            return word_id <= 1
        return word_id <= self._previous_id

    def _take_token_part(self, token: _MultiwordToken, word_id: int) -> str:
        """Return what a word of the open token is written as, and close the token after its last word."""
        if word_id != token.next_id:
            self._refuse_unfinished_token()
        if word_id == token.last_id:
            self._open_token = None
        else:
            self._open_token = replace(token, next_id=word_id + 1, as_written="")
        return token.as_written

    def _refuse_unfinished_token(self) -> None:
        """Raise if a multiword token is still waiting for one of its words."""
        token = self._open_token
        if token:
            problem = f"this multiword token lacks its word {token.next_id}. Add it, or correct the range."
            raise build_line_error(self.path, token.line_number, problem)

    def _end_sentence(self) -> None:
        """Put a space after the sentence's last token, so that a sentence has one spelling whatever follows it."""
        for position in reversed(range(len(self._as_written))):
            if self._as_written[position]:
                self._as_written[position] = self._as_written[position].removesuffix(" ") + " "
                return


def _normalise_field_name(name: str) -> str:
    """Return one of CoNLL-U's own field names in lower case, and any other name as it is."""
    return name.lower() if name.lower() in _STANDARD_FIELDS else name


def _spell_with_spacing(fields: Fields) -> str:
    """Return a line's FORM with a space after it, unless its MISC field says `SpaceAfter=No`."""
    if "spaceafter=no" in fields.get("misc", "").lower().split("|"):
        return sys.intern(fields["form"])
    return sys.intern(fields["form"] + " ")


def _iterate_labels(fields: Fields) -> Iterator[tuple[str, str]]:
    """Yield the column name and the value of each label that a word has: its fields but MISC, and its features."""
    for name, value in fields.items():
        if name not in _NON_LABEL_FIELDS and value != "_":
            yield _name_field_column(name), value
    yield from _iterate_features(fields.get("feats", ""))


def _iterate_features(field: str) -> Iterator[tuple[str, str]]:
    """Yield the column name and the value of each `key=value` in a field such as FEATS or MISC."""
    for feature in field.split("|"):
        key, _, value = feature.partition("=")
        if not value:
            continue
        if key.lower() in _ENTITY_KEYS and is_entity_tag(value):
            yield "ner", value
        else:
            yield stored_label_name(key), value


def _name_field_column(field_name: str) -> str:
    """Return the name of the column that a field's values go to."""
    lower_name = field_name.lower()
    if lower_name.rpartition(":")[2] in _ENTITY_KEYS:  # CoNLL-U Plus puts a project's name first, as in `FRSEMCOR:NE`.
        return "ner"
    if lower_name in ("upos", "pos"):
        return "pos"
    return stored_label_name(field_name)


def _add_documents_from_ids(parsed: ParsedText) -> ParsedText:
    """Add a `document` column from the start of the sentences' ids, unless the file marks documents itself."""
    sentences = parsed.sentences
    if "sent_id" not in sentences or any(find_document_column(table) for table in parsed.tables):
        return parsed
    documents = sentences["sent_id"].str.extract(_DOCUMENT_IN_ID)[0]
    if documents.notna().mean() >= _MIN_SHARE_OF_IDS_WITH_DOCUMENT:
        # For the few other ids, the document is the id without its final number.
        without_number = sentences["sent_id"].str.replace(r"[\W_]*\d+[\W_]*$", "", regex=True)
        return replace(parsed, sentences=sentences.assign(document=documents.fillna(without_number)))
    return parsed


def _count_text_mismatches(parsed: ParsedText) -> int:
    """Count the sentences whose `# text` differs from their tokens.

    That is worth telling the user, because word tasks run the tokens, while sentence tasks run `# text`.
    """
    assert parsed.words is not None
    joined_tokens = parsed.words.groupby("sentence")[AS_WRITTEN].agg("".join)
    pairs = zip(joined_tokens, parsed.sentences["text"], strict=True)
    return sum(tokens.split() != text.split() for tokens, text in pairs)
