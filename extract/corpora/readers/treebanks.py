"""CoNLL-U and CoNLL-U Plus. A row is a syntactic word, and `as_written` keeps the sentence's surface form."""

import re
import sys
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELDS, parse_comment_line, parse_id_value

from probestore.common.errors import ProbestoreError
from probestore.extract.corpora.detection.tag_sets import is_entity_tag
from probestore.extract.corpora.document import Document, from_columns
from probestore.extract.corpora.readers.conll import fields_of, first_lines, heading_of, rows_in
from probestore.extract.corpora.text_files import malformed, read_lines
from probestore.store.records import AS_WRITTEN, document_column, label_name

_COLUMNS_KEY = "global.columns"
_COMMENT_KEY = re.compile(r"\w[\w .\[\]-]*")
_COMMENT_NAMES = {"text": "text", "parallel_id": "id"}
_ENTITY_KEYS = {"ner", "ne", "name", "entity_tag"}
_NOT_LABELS = {"id", "form", "deps", "misc"}
# Ways in which a `sent_id` begins with its document: a file's name, or a recording's, such as HAU_BC_CONV_01.
_DOCUMENT_IN_ID = r"^(.+\.(?:html?|txt|xml|eaf)(?=[\d:#_.-])|[A-Z]+_[A-Z]+_[A-Za-z]+_\d+(?=_))"
_MOST_IDS = 0.8  # The share that must do so.
_MOST_KEYS = 500  # Each is a column over the whole file.


@lru_cache(maxsize=4096)
def _id(text: str) -> Any:
    """A number, (first, "-", last), (word, ".", node), or None if `text` is no id."""
    try:
        return parse_id_value(text.lstrip("0") if text.isdigit() and text.strip("0") else text)
    except (ParseException, ValueError):
        return None


def _declared_fields(lines: Sequence[str]) -> list[str] | None:
    comments = (pair for line in lines[:12] if line.lstrip().startswith("#") for pair in parse_comment_line(line))
    return next((value.split() for key, value in comments if key.lower() == _COLUMNS_KEY and value), None)


def is_treebank(lines: Sequence[str]) -> bool:
    rows = rows_in(lines)
    usual = sum(len(row) == len(DEFAULT_FIELDS) and _id(row[0]) is not None for row in rows)
    return _declared_fields(lines) is not None or 2 * usual >= len(rows) > 0


@dataclass
class _Token:
    """A multiword token whose parts are being read."""

    line: int
    next_id: int
    last_id: int
    written: str  # For its first part; "" once that has it.


class _Treebank:
    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self.path = path
        self.names = [name.lower() if name.lower() in DEFAULT_FIELDS else name for name in names]
        self.texts: list[str] = []
        self.written: list[str] = []
        self.sentences = array("q")
        self.documents: list[int] = []
        self.labels: dict[str, dict[int, str]] = {}
        self.comments: dict[str, dict[int, str]] = {}
        self.tokens = self.empty_nodes = 0
        self.tree_faults: dict[int, str] = {}
        self._words_so_far = 0  # In this sentence.
        self._previous: int | None = None  # The id of the word above; None after a blank line.
        self._token: _Token | None = None

    @property
    def sentence_count(self) -> int:
        return self.sentences[-1] + 1 if self.sentences else 0

    def add(self, number: int, line: str) -> None:
        if not line:
            self._previous = None
            return
        fields = next((f for f in (fields_of(line), re.split(r"\t| {2,}", line)) if len(f) == len(self.names)), None)
        # With no column of ids, a word can start with #.
        if line[0] == "#" and not (fields and self.names[0] == "form" and "\t" in line):
            self._add_comment(line)
            return
        row = dict(zip(self.names, fields or (), strict=False))
        word_id = _id(row["id"]) if "id" in row else (self._previous or 0) + 1
        if not row or word_id is None:
            expected = f"expected CoNLL-U's {len(self.names)} columns, with a number for the ID"
            raise malformed(self.path, number, f"{expected}, in {line[:60]!r}.")
        if isinstance(word_id, int):
            self._add_word(word_id, row)
        elif word_id[1] == "-":
            self.end_token()
            self._token = _Token(number, word_id[0], word_id[2], _written(row))
            self.tokens += 1
        else:
            self.empty_nodes += 1

    def end_token(self) -> None:
        if token := self._token:
            problem = f"this multiword token lacks its word {token.next_id}. Add it, or correct the range."
            raise malformed(self.path, token.line, problem)

    def _add_comment(self, line: str) -> None:
        for key, value in parse_comment_line(line):
            if key.lower().partition(" ")[0] == "newdoc":
                self.documents.append(len(self.texts))
            if value and key.lower() != _COLUMNS_KEY and _COMMENT_KEY.fullmatch(key):
                _keep(self.comments, _COMMENT_NAMES.get(key, label_name(key)), self.sentence_count, value)

    def _add_word(self, word_id: int, row: Mapping[str, str]) -> None:
        # Ids alone tell where sentences end, so blank lines may be missing or extra.
        is_first = not self.texts or word_id <= (1 if self._previous is None else self._previous)
        if is_first:
            self.end_sentence()
        self.sentences.append(self.sentence_count - 1 + is_first)
        self._previous = word_id
        self._words_so_far = 1 if is_first else self._words_so_far + 1
        if word_id != self._words_so_far and row.get("head", "_") != "_":  # Heads would point at the wrong words.
            self.tree_faults.setdefault(self.sentences[-1], f"its word {self._words_so_far} has the ID {word_id}")
        for name, value in _labels(row):
            _keep(self.labels, name, len(self.texts), sys.intern(value))
        self.texts.append(row["form"])
        self.written.append(self._written_part(word_id) if self._token else _written(row))

    def _written_part(self, word_id: int) -> str:
        token = self._token
        assert token
        if word_id != token.next_id:
            self.end_token()
        self._token = None if word_id == token.last_id else replace(token, next_id=word_id + 1, written="")
        return token.written

    def end_sentence(self) -> None:
        """Give its last token a space, so that one text has one spelling whatever follows it."""
        last = next((at for at in reversed(range(len(self.written))) if self.written[at]), None)
        if last is not None:
            self.written[last] = self.written[last].removesuffix(" ") + " "


def _keep(columns: dict[str, dict[int, str]], name: str, row: int, value: str) -> None:
    if name in columns or len(columns) < _MOST_KEYS or name in ("text", "id", "pos", "ner", "feats"):
        columns.setdefault(name, {})[row] = value


def _written(row: Mapping[str, str]) -> str:
    return sys.intern(row["form"] + ("" if "spaceafter=no" in row.get("misc", "").lower().split("|") else " "))


def _labels(row: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, value in row.items():
        if name not in _NOT_LABELS and value != "_":
            is_entities = name.lower().rpartition(":")[2] in _ENTITY_KEYS
            yield "ner" if is_entities else "pos" if name.lower() in ("upos", "pos") else label_name(name), value
    for feature in f"{row.get('feats', '')}|{row.get('misc', '')}".split("|"):
        name, _, value = feature.partition("=")
        if value:
            yield "ner" if name.lower() in _ENTITY_KEYS and is_entity_tag(value) else label_name(name), value


def read_treebank(path: Path, encoding: str) -> Document:
    head = first_lines(path, encoding)
    declared = _declared_fields(head)
    bank = _Treebank(path, declared or DEFAULT_FIELDS)
    if "form" not in bank.names or len(set(bank.names)) < len(bank.names):
        raise ProbestoreError(f"{path}: its `# {_COLUMNS_KEY}` must name FORM, and no column twice. Correct that line.")
    heading = heading_of(head, len(bank.names), set())
    for number, line in islice(enumerate(read_lines(path, encoding), 1), heading.lines, None):
        bank.add(number, line.strip(" \t\n"))
    bank.end_token()
    bank.end_sentence()
    words = {"sentence": bank.sentences, "text": bank.texts, AS_WRITTEN: bank.written}
    read = from_columns(_dense(bank.comments, bank.sentence_count), words | _dense(bank.labels, len(bank.texts)))
    tally = {"multiword tokens, run whole": bank.tokens, "empty nodes, skipped": bank.empty_nodes}
    tally["sentences whose `# text` is spaced or spelt unlike their words"] = _unlike_their_text(read)
    kind = f"CoNLL-U Plus ({' '.join(declared)})" if declared else "CoNLL-U"
    layout = f"{kind}: FORM is the word" + (", and UPOS is pos" if "upos" in bank.names else "")
    read = _with_documents_of_ids(read.in_documents(bank.documents))
    return replace(read, layout=layout, notes=heading.notes, tally=tally, tree_faults=bank.tree_faults)


def _with_documents_of_ids(read: Document) -> Document:
    """Add the documents that the sentences' ids name, unless the file marks some itself."""
    sentences = read.sentences
    if "sent_id" not in sentences or any(document_column(table) for table in read.tables()):
        return read
    names = sentences["sent_id"].str.extract(_DOCUMENT_IN_ID)[0]
    if not names.notna().mean() >= _MOST_IDS:
        return read
    without_number = sentences["sent_id"].str.replace(r"[\W_]*\d+[\W_]*$", "", regex=True)
    return replace(read, sentences=sentences.assign(document=names.fillna(without_number)))


def _unlike_their_text(read: Document) -> int:
    """Word tasks run the words as the tokens spell them, and sentence tasks run `# text`."""
    assert read.words is not None
    spelt = read.words.groupby("sentence")[AS_WRITTEN].agg("".join)
    return sum(ours.split() != text.split() for ours, text in zip(spelt, read.sentences["text"], strict=True))


def _dense(columns: Mapping[str, Mapping[int, str]], length: int) -> dict[str, list[str]]:
    return {name: [values.get(at, "") for at in range(length)] for name, values in columns.items()}
