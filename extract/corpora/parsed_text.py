"""`ParsedText`: a table of sentences and, if the file marks words, a table of words.

Each file format has a *reader*, in `readers/`, and every reader returns one of these.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.text_columns import text_array
from probestore.store.records import AS_WRITTEN


@dataclass(frozen=True)
class ParsedText:
    """The sentences and words of a file, or of a part of one, with their labels.

    Labels are strings, and "" means no label. A unit is "sentence" or "word", and says which table is meant.

    Attributes
    ----------
    sentences
        A row for each sentence, with `sentence` (0, 1, …) and `text`. It may also have `id` (which translations
        share), `document`, `language`, `split` and labels.
    words
        A row for each word, with `sentence`, `text` and labels. From a treebank it also has `as_written`: the word as
        the sentence spells it, with any space after it. None if the file is not divided into words.
    layout
        How the file was read, in words, such as "a sentence on each line".
    notes
        What the reader skipped or changed, to tell the user.
    tally
        What the reader skipped or changed many times, with counts, such as `{"empty nodes, skipped": 3}`.
    is_plain_text
        Whether the file has just a sentence on each line. Its lines may then be translations of another file's.
    has_minimal_pairs
        Whether each row's `text` is a good sentence, and its `second_text` a bad one.
    positions
        By unit, each row's position among all the corpus's rows as they were read. Vectors that were made
        elsewhere, for `import-vectors`, come in that order. `pieces.number_rows` fills this in.
    tree_faults
        By sentence number, why that sentence's dependency tree cannot be used.
    """

    sentences: pd.DataFrame
    words: pd.DataFrame | None = None
    layout: str = ""
    notes: tuple[str, ...] = ()
    tally: Mapping[str, int] = field(default_factory=dict)
    is_plain_text: bool = False
    has_minimal_pairs: bool = False
    positions: Mapping[str, NDArray[np.intp]] = field(default_factory=dict)
    tree_faults: Mapping[int, str] = field(default_factory=dict)

    @property
    def tables(self) -> list[pd.DataFrame]:
        """The sentences and, if there are any, the words."""
        if self.words is None:
            return [self.sentences]
        return [self.sentences, self.words]

    @property
    def row_counts(self) -> dict[str, int]:
        """The number of rows, by each unit that the text has."""
        counts = {"sentence": len(self.sentences)}
        if self.words is not None:
            counts["word"] = len(self.words)
        return counts

    def get_table(self, unit: str) -> pd.DataFrame | None:
        """Return the words for the unit "word", and otherwise the sentences."""
        return self.words if unit == "word" else self.sentences

    def select(self, keep: NDArray[np.bool_]) -> "ParsedText":
        """Return the sentences for which `keep` is true, with their words, numbered again from 0."""
        new_numbers = np.cumsum(keep) - 1
        sentences = self.sentences[keep].reset_index(drop=True).assign(sentence=np.arange(keep.sum()))
        keep_by_unit = {"sentence": keep}
        words = self.words
        if words is not None:
            keep_by_unit["word"] = keep[words["sentence"]]
            words = words[keep_by_unit["word"]].reset_index(drop=True)
            words = words.assign(sentence=new_numbers[words["sentence"]])
        positions = {unit: rows[keep_by_unit[unit]] for unit, rows in self.positions.items()}
        faults = {int(new_numbers[number]): fault for number, fault in self.tree_faults.items() if keep[number]}
        return replace(self, sentences=sentences, words=words, positions=positions, tree_faults=faults)

    def with_document_numbers(self, document_starts: Sequence[int]) -> "ParsedText":
        """Return the text with a `document` column, given the position of each document's first word.

        Nothing changes if the file marks no documents, or already has that column.
        """
        if not document_starts or self.words is None or "document" in self.sentences:
            return self
        first_words = np.searchsorted(self.words["sentence"], self.sentences["sentence"])
        numbers = np.searchsorted(document_starts, first_words, "right")
        return replace(self, sentences=self.sentences.assign(document=text_array(numbers)))


def build_parsed_text(sentences: Mapping[str, Sequence[Any]], words: Mapping[str, Any] | None = None) -> ParsedText:
    """Build a `ParsedText` from the columns of its two tables.

    Parameters
    ----------
    sentences
        The sentences' columns, by name. If `words` is given this may be empty, and a sentence that has no `text` gets
        that of its words.
    words
        The words' columns, by name. `text` and `sentence` (a rising number, from 0) are required.
    """
    sentence_table = pd.DataFrame(dict(sentences), dtype="str")
    if "id" in sentence_table:
        # Some programs save the id 548 as 548.0, which would no longer match that of its translations.
        sentence_table["id"] = sentence_table["id"].str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    if words is None:
        return ParsedText(sentence_table.assign(sentence=np.arange(len(sentence_table))))

    sentence_numbers = np.asarray(words["sentence"], np.int64)
    texts = _complete_sentence_texts(sentence_table, words, sentence_numbers)
    sentence_table = sentence_table.reindex(range(len(texts)))
    sentence_table = sentence_table.assign(text=text_array(texts), sentence=np.arange(len(texts)))
    word_columns = {name: text_array(values) for name, values in words.items() if name != "sentence"}
    return ParsedText(sentence_table, pd.DataFrame({"sentence": sentence_numbers, **word_columns}))


def build_empty_text() -> ParsedText:
    """Return a text with no sentences. A reader returns this for an empty file, which a later check then reports."""
    return build_parsed_text({"text": []})


def _complete_sentence_texts(
    sentences: pd.DataFrame, words: Mapping[str, Any], sentence_numbers: NDArray[np.int64]
) -> list[str]:
    """Return each sentence's text: the one that it has, or else its words joined."""
    sentence_count = sentence_numbers[-1] + 1 if len(sentence_numbers) else 0
    # Sentence n's words are those from boundaries[n] up to boundaries[n + 1].
    boundaries = np.searchsorted(sentence_numbers, np.arange(sentence_count + 1))
    stated_texts = sentences["text"].tolist() if "text" in sentences else [""] * sentence_count
    as_written = words.get(AS_WRITTEN)
    texts = []
    for stated_text, start, stop in zip(stated_texts, boundaries, boundaries[1:], strict=False):
        if stated_text:
            texts.append(stated_text)
        elif as_written:
            texts.append("".join(as_written[start:stop]).rstrip(" "))
        else:
            texts.append(" ".join(words["text"][start:stop]))
    return texts


def sum_tallies(texts: Iterable[ParsedText]) -> Counter[str]:
    """Add up the texts' tallies. Counts of zero are dropped."""
    total: Counter[str] = Counter()
    for text in texts:
        total += Counter(text.tally)
    return total


def join_shards(shards_by_path: Mapping[Any, ParsedText]) -> ParsedText:
    """Join the shards of one file, such as `train-00000-of-00002.parquet` and the next, into one text."""
    nonempty = {path: shard for path, shard in shards_by_path.items() if len(shard.sentences)}
    shards = list(nonempty.values())
    if not shards:
        return next(iter(shards_by_path.values()))
    if len(shards) == 1:
        return shards[0]
    if len({shard.words is None for shard in shards}) > 1:
        raise ProbestoreError(
            f"The shards {join_names(nonempty, 4)} do not all hold words. Export them again together."
        )

    sentence_tables = []
    word_tables = []
    notes: list[str] = []
    tree_faults: dict[int, str] = {}
    offset = 0  # The number of sentences in the shards before this one.
    for shard_number, shard in enumerate(shards):
        sentences = shard.sentences.assign(sentence=shard.sentences["sentence"] + offset)
        # Documents that are numbered afresh in each shard would otherwise be taken for the same documents.
        if shard_number > 0 and "document" in sentences and sentences["document"].iloc[0] in ("0", "1"):
            sentences = sentences.assign(document=f"{shard_number}." + sentences["document"])
        sentence_tables.append(sentences)
        if shard.words is not None:
            word_tables.append(shard.words.assign(sentence=shard.words["sentence"] + offset))
        notes += shard.notes
        for number, fault in shard.tree_faults.items():
            tree_faults[offset + number] = fault
        offset += len(shard.sentences)

    return replace(
        shards[0],
        sentences=_stack(sentence_tables),
        words=_stack(word_tables) if word_tables else None,
        notes=tuple(notes),
        tally=sum_tallies(shards),
        tree_faults=tree_faults,
    )


def _stack(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate tables. Where one lacks a column, its rows get ""."""
    return pd.concat(tables, ignore_index=True).fillna("")
