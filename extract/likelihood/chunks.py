"""Divide a text into *chunks*: runs of whole sentences, each of which is stored as one result.

An interrupted run thus loses one chunk at most, and the memory for tokens does not grow with the corpus.
"""

from dataclasses import dataclass

import pandas as pd

from probestore.common.slicing import slice_by_size
from probestore.core.tasks.scored_text import ScoredText
from probestore.extract.jobs.blocks import make_block
from probestore.extract.models.encoder import Block
from probestore.store.records import SECOND_TEXT, text_hash


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some consecutive rows of a text's sentences."""

    text: ScoredText
    rows: slice
    characters: int

    @property
    def sentence_numbers(self) -> pd.Series:
        return self.text.sentences["sentence"].iloc[self.rows]

    @property
    def _table(self) -> pd.DataFrame:
        """Its words if the corpus is divided into words, and otherwise its sentences."""
        words = self.text.words
        if words is None:
            return self.text.sentences.iloc[self.rows]
        start, stop = words["sentence"].searchsorted([self.rows.start, self.rows.stop])
        return words.iloc[start:stop]

    @property
    def fingerprint(self) -> str:
        """A hash of its text, and of the numbers of its sentences."""
        return text_hash(self._table)

    def make_block(self) -> Block:
        """Return it as the tokenizer takes it. Of minimal pairs, all the good sentences come before the bad ones."""
        table = self._table
        return make_block(table, "sentence" if self.text.words is None else "word", slice(0, len(table)))


def divide_into_chunks(text: ScoredText, characters: int) -> list[Chunk]:
    """Return chunks of about so many characters. No sentence, and no pair, is divided."""
    lengths = text.sentences.filter(["text", SECOND_TEXT]).map(len).sum(axis=1).to_numpy()
    return [Chunk(text, rows, int(lengths[rows].sum())) for rows in slice_by_size(lengths, characters)]
