"""A split as a language model's inputs: which word each subword is of, and which subwords are predicted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.extract.jobs.blocks import block_of
from probestore.extract.models.runtime.batching import Batch
from probestore.extract.models.tokenizers.alignment import Indices
from probestore.extract.models.tokenizers.subwords import Subwords, Windows

MASKED_SHARE = 0.15
NO_WORD = -1  # In place of a word's row, for a special token or padding.
_WORDS_AT_ONCE = 32_768
_MASKING = 1  # Keeps a mask apart from the other draws of a seed.


@dataclass(frozen=True)
class Passage:
    """One input: a sentence, or a window of a long one. Each array has a value for each position."""

    ids: Indices
    words: Indices  # The row of the word that it is a subword of. One that several words share is the first's.
    spans: Indices  # (word, 3): the row, the start and the stop of each word.
    targets: Indices  # The id that is predicted from here.
    target_words: Indices  # The row of that subword's word; NO_WORD where nothing is predicted.

    def masked(self, hidden: NDArray[np.bool_], mask_id: int) -> "Passage":
        """With every subword of the `hidden` rows masked, and predicted in its own place."""
        is_masked = np.zeros(len(self.ids), bool)
        for _, start, stop in self.spans[hidden[self.spans[:, 0]]]:
            is_masked[start:stop] = True
        ids, target_words = np.where(is_masked, mask_id, self.ids), np.where(is_masked, self.words, NO_WORD)
        return replace(self, ids=ids, targets=self.ids, target_words=target_words)


@dataclass(frozen=True)
class PassageBatch:
    """Several, padded. The arrays have the shape (passage, position)."""

    inputs: Batch
    words: Indices
    targets: Indices
    target_words: Indices

    @classmethod
    def of(cls, passages: Sequence[Passage], padding: int) -> "PassageBatch":
        def padded(name: str) -> Indices:
            return Batch.of([getattr(passage, name) for passage in passages], NO_WORD).ids

        inputs = Batch.of([passage.ids.tolist() for passage in passages], padding)
        return cls(inputs, padded("words"), padded("targets"), padded("target_words"))

    @cached_property
    def predicts(self) -> NDArray[np.bool_]:
        return self.target_words != NO_WORD


def passages_of(words: pd.DataFrame, subwords: Subwords) -> tuple[list[Passage], Counter[str]]:
    """The inputs that extraction runs, with each position predicting the next; and the audit's counts."""
    sentences = words["sentence"].to_numpy()
    firsts = np.unique(np.searchsorted(sentences, sentences[::_WORDS_AT_ONCE])).tolist()
    passages: list[Passage] = []
    counts = Counter(subwords.count_split(words["text"], "word"))
    for first, stop in zip(firsts, [*firsts[1:], len(words)], strict=True):
        prepared = subwords.prepare(block_of(words, "word", slice(first, stop)))
        passages += _in_windows(prepared.inputs, sentences[first:stop], first)
        counts.update(prepared.counts)
    return passages, counts


def _in_windows(windows: Windows, sentences: Indices, first_row: int) -> Iterator[Passage]:
    """Equal inputs share a window, but each needs a passage, as it has labels and a mask of its own."""
    rows = np.flatnonzero(windows.window >= 0)
    begins_another = np.diff(sentences[rows]) | np.diff(windows.window[rows]) | (np.diff(windows.start[rows]) < 0)
    for own in np.split(rows, np.flatnonzero(begins_another) + 1) if len(rows) else ():
        ids = np.array(windows.ids[windows.window[own[0]]])
        spans = np.column_stack([own + first_row, windows.start[own], windows.stop[own]])
        words = np.full(len(ids), NO_WORD)
        for row, start, stop in spans[::-1]:
            words[start:stop] = row
        yield Passage(ids, words, spans, np.append(ids[1:], 0), np.append(words[1:], NO_WORD))


def hidden_words(count: int, seed: int) -> NDArray[np.bool_]:
    """Which of a split's words are masked. They are the same for every model."""
    places = np.random.default_rng([seed, _MASKING]).permutation(count)
    return places < max(1, round(MASKED_SHARE * count))
