"""Files with one word on a line: CoNLL columns and CoNLL-U."""

import re
import sys
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from probestore.extract.corpora.document import Document, from_columns, label_name
from probestore.extract.corpora.labels import UPOS, holds_entity_tags, is_entity_tag
from probestore.extract.corpora.text import malformed, read_lines
from probestore.messages import say

_LINES_TO_SNIFF = 2000
# "#" alone is a word in the Masakhane files, so only "# key = value" is a comment.
_COMMENT = re.compile(r"#\s*(\w[\w .\[\]-]*?)\s+=\s(.*)|#\s*(\w+)=(.+)")
_NEW_DOCUMENT = re.compile(r"#\s*newdoc\b", re.IGNORECASE)
_CONLLU_ID = re.compile(r"\d+([-.]\d+)?")
_WORD_HEADERS = {"word", "words", "token", "tokens", "form", "id", "index"}
_LABEL_HEADERS = {"tag", "tags", "label", "labels", "pos", "upos", "ner", "entity", "pos_tag", "ner_tag"}
_ENTITY_KEYS = {"ner", "ne", "name", "entity_tag"}


def _fields(line: str) -> list[str]:
    """Tabs part the columns if there are any, so that a word may hold spaces."""
    line = line.strip(" \t\n")
    if "\t" in line:
        return [field.strip(" ") for field in line.split("\t") if field.strip(" ")]
    return [field for field in line.split(" ") if field]


def _sample(path: Path, encoding: str) -> list[list[str]]:
    lines = islice(read_lines(path, encoding), _LINES_TO_SNIFF)
    rows = [_fields(line) for line in lines if line.strip() and not line.lstrip().startswith("-DOCSTART-")]
    return [row for row in rows if row[0][0] != "#"] or rows


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    widths = Counter(len(row) for row in rows)
    return max(widths, key=lambda width: (widths[width], width > 1, -width), default=0)


def _is_conllu(rows: Sequence[Sequence[str]]) -> bool:
    return 2 * sum(len(row) == 10 and bool(_CONLLU_ID.fullmatch(row[0])) for row in rows) >= len(rows) > 0


def looks_like_conll(path: Path, encoding: str) -> bool:
    """Whether a file holds tagged words, as opposed to a sentence on each line."""
    rows = _sample(path, encoding)
    tagged = sum(
        any(field.upper() in UPOS or is_entity_tag(field) for field in row[1:]) for row in rows if len(row) < 6
    )
    lines = [bool(line.strip()) for line in islice(read_lines(path, encoding), _LINES_TO_SNIFF)]
    # A table with an empty row looks regular too, but its cells hold spaces.
    width = _usual_width(rows)
    regular = sum(len(row) == width and " " not in "".join(row) for row in rows) > 0.9 * len(rows)
    return _is_conllu(rows) or 2 * tagged > len(rows) or (regular and width > 1 and not all(lines[:-1]))


def read_conll(path: Path, encoding: str) -> Document:
    rows = _sample(path, encoding)
    return _read_conllu(path, encoding) if _is_conllu(rows) else _read_columns(path, encoding, rows)


def _numbered_lines(path: Path, encoding: str, width: int, labels: set[str]) -> Iterator[tuple[int, str]]:
    """The file's lines, less a title and a header row."""
    head = list(islice(read_lines(path, encoding), 12))
    skip = 0
    title = head[: next((at for at, line in enumerate(head[:4]) if not line.strip()), 0)]
    if title and not any(line.startswith("-DOCSTART-") or _is_tagged(line, labels) for line in title):
        skip = len(title)
    for at, line in enumerate(head[:5]):
        names = [field.lower() for field in _fields(line)]
        if (
            len(names) == width > 1
            and names[0] in _WORD_HEADERS
            and _LABEL_HEADERS & set(_fields(line)[1:] + names[1:])
        ):
            skip = skip if _fields(line)[-1] in labels else at + 1
    if skip and not head[0].startswith("#"):
        say(f"{path}: reading from line {skip + 1}, as what stands above it is a title or a header.")
    return islice(enumerate(read_lines(path, encoding), 1), skip, None)


def _is_tagged(line: str, labels: set[str]) -> bool:
    fields = _fields(line)
    # A word fused with its tag counts, so that it is reported rather than taken for a title.
    fused = len(fields) == 1 and any(fields[0].endswith(label) for label in labels)
    return fused or fields[-1] in labels or fields[-1] in UPOS or is_entity_tag(fields[-1]) or fields[0].isdigit()


def _read_columns(path: Path, encoding: str, sample: list[list[str]]) -> Document:
    width = _usual_width(sample)
    if width == 1:
        first = next(number for number, line in enumerate(read_lines(path, encoding), 1) if len(_fields(line)) == 1)
        raise malformed(path, first, "expected a word and its label, parted by a tab or spaces.")
    counts = Counter(row[-1] for row in sample)
    known = {label for label, count in counts.items() if count > 1}
    if len(sample) < 20:  # Too short for every label to recur.
        known |= {row[-1] for row in sample if len(row) == width and row[-1].lower() not in _LABEL_HEADERS}
    columns: list[list[str]] = [[] for _ in range(width)]
    sentences, lines, sentence, inside = array("q"), array("q"), -1, False
    documents: list[int] = []
    for number, line in _numbered_lines(path, encoding, width, known):
        fields = _fields(line)
        if not line.strip() or fields[0] == "-DOCSTART-":
            inside = False
            if line.strip():
                documents.append(len(sentences))
            continue
        tagged = len(fields) == width and (fields[-1] in known or not _COMMENT.match(line))
        if not inside and line[0] == "#" and not tagged:
            if _NEW_DOCUMENT.match(line):
                documents.append(len(sentences))
            continue
        if len(fields) == width - 1 and line[0] in " \t" and fields[-1] in known:
            fields.insert(0, "")  # An empty word.
        if len(fields) != width:
            raise malformed(
                path, number, f"expected {width} columns but found {len(fields)} in {line.strip()[:60]!r}. "
                "Part each word from its labels with a tab or spaces, and end each sentence with a blank line.",
            )  # fmt: skip
        if not inside:
            sentence, inside = sentence + 1, True
        sentences.append(sentence)
        lines.append(number)
        for column, field in zip(columns, fields, strict=True):
            column.append(sys.intern(field))
    return _in_documents(_name_columns(path, columns, np.asarray(sentences), lines), documents)


def _in_documents(read: Document, starts: Sequence[int]) -> Document:
    """Number the documents, if the file marks any. `starts` are the positions of their first words."""
    if not starts or read.words is None or "document" in read.sentences:
        return read
    first_words = np.searchsorted(read.words["sentence"], read.sentences["sentence"])
    numbers = np.searchsorted(starts, first_words, "right")
    return replace(read, sentences=read.sentences.assign(document=pd.array(numbers.astype(str), "str")))


def _name_columns(path: Path, columns: list[list[str]], sentences: np.ndarray, lines: Sequence[int]) -> Document:
    """Tell the columns by their content: an index, the word, entity tags, parts of speech."""
    if not len(sentences):
        return from_columns({"text": []})
    first = 1
    if len(columns) > 2 and all(field.isdigit() for field in set(columns[0])):
        # An index that starts again marks a new sentence, even with no blank line.
        restarts = np.diff(np.array(columns.pop(0), np.int64), prepend=np.inf) <= 0
        sentences, first = np.cumsum(restarts | (np.diff(sentences, prepend=-1) > 0)) - 1, 2
    words = columns[0]
    if (
        (prefix := re.match(r"[a-z-]{2,12}:", words[0]))
        and len(words) > 1
        and all(w.startswith(prefix[0]) for w in words)
    ):
        words = [word[prefix.end() :] for word in words]
    labels = {str(number): column for number, column in enumerate(columns[1:], first + 1)}
    entity_like = [name for name, column in labels.items() if holds_entity_tags(column)]
    others = sorted(set(labels) - set(entity_like), key=lambda name: (-_upos_share(labels[name]), int(name)))
    roles = dict(zip(others, ["pos"], strict=False))
    if entity_like:
        # Chunk tags look like entity tags, and come before them.
        name = max(entity_like, key=lambda name: (any(tag[2:] == "PER" for tag in set(labels[name])), int(name)))
        roles[name] = "ner"
        if wrong := {tag for tag in set(labels[name]) if not is_entity_tag(tag)}:
            at = next(at for at, tag in enumerate(labels[name]) if tag in wrong)
            raise malformed(path, lines[at], f"{labels[name][at]!r} is no entity tag, such as O, B-LOC or I-LOC.")
    named = {role: labels[name] for name, role in roles.items()}
    numbered = {f"column{name}": column for name, column in labels.items()} if len(labels) > 1 else {}
    return from_columns({}, {"sentence": sentences, "text": words, **named, **numbered})


def _upos_share(column: Sequence[str]) -> float:
    return sum(tag.upper() in UPOS for tag in column[:_LINES_TO_SNIFF]) / min(len(column), _LINES_TO_SNIFF)


def _read_conllu(path: Path, encoding: str) -> Document:
    words: dict[str, dict[int, str]] = {}
    comments: dict[str, dict[int, str]] = {}
    texts: list[str] = []
    documents: list[int] = []
    sentences, sentence, previous = array("q"), -1, None
    for number, line in _numbered_lines(path, encoding, 10, set()):
        line = line.strip(" \t\n")
        if not line or line[0] == "#":
            if match := _COMMENT.match(line):
                comments.setdefault(match[1] or match[3], {})[sentence + 1] = (match[2] or match[4]).strip()
            if _NEW_DOCUMENT.match(line):
                documents.append(len(texts))
            if not line:
                previous = None
            continue
        fields = next((f for f in (_fields(line), re.split(r"\t| {2,}", line)) if len(f) == 10), None)
        if fields is None or not _CONLLU_ID.fullmatch(fields[0]):
            raise malformed(path, number, f"expected CoNLL-U's 10 columns, the first a number, in {line[:60]!r}.")
        if not fields[0].isdigit():
            continue  # A multiword range or an empty node.
        word_id = int(fields[0])
        if not texts or _starts_sentence(word_id, previous):
            sentence += 1
        previous = word_id
        for name, value in _conllu_labels(fields):
            words.setdefault(name, {})[len(texts)] = sys.intern(value)
        texts.append(fields[1])
        sentences.append(sentence)
    renamed = {"text": "text", "parallel_id": "id"}
    read = from_columns(
        {renamed.get(name, label_name(name)): _dense(values, sentence + 1) for name, values in comments.items()},
        {"sentence": sentences, "text": texts} | {name: _dense(values, len(texts)) for name, values in words.items()},
    )
    return _in_documents(read, documents)


def _starts_sentence(word_id: int, previous: int | None) -> bool:
    """Ids alone tell where sentences end, so blank lines may be missing or extra. After one, `previous` is None."""
    if previous is None:
        return word_id <= 1
    return word_id <= previous


def _conllu_labels(fields: Sequence[str]) -> Iterator[tuple[str, str]]:
    for name, at in (("lemma", 2), ("pos", 3), ("xpos", 4), ("deprel", 7)):
        if fields[at] != "_":
            yield name, fields[at]
    for feature in f"{fields[5]}|{fields[9]}".split("|"):
        name, _, value = feature.partition("=")
        if value:
            yield "ner" if name.lower() in _ENTITY_KEYS and is_entity_tag(value) else label_name(name), value


def _dense(values: dict[int, str], length: int) -> list[str]:
    return [values.get(at, "") for at in range(length)]
