"""Turn a split of labelled words into a language model's inputs, for `erase`.

`erase` removes a word label, such as part of speech, from one layer's hidden states, and measures how much worse the
model then predicts its text. So each position needs its word, whose label is erased, and a *target*: the token to
predict, on which the loss is measured. A causal model predicts the next token, and a masked model the masked ones.

One input is a *passage*: a sentence, or a window of a sentence that is too long for the model. For each position, it
records which word the subword belongs to, and what the model must predict there. A word is known by its row in the
split's table. Passages start out set up for a causal model, and `Passage.mask_words` converts them for a masked one.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.extract.jobs.blocks import make_block
from probestore.extract.models.runtime.batching import Batch
from probestore.extract.models.tokenizers.alignment import Indices
from probestore.extract.models.tokenizers.subwords import Subwords
from probestore.extract.models.tokenizers.windows import Windows

MASKED_SHARE = 0.15  # The proportion of words that a masked model must predict.
NO_WORD = -1  # In place of a word's row, for a special token, for padding, or where nothing is predicted.
_WORDS_AT_ONCE = 32_768  # Bounds the memory that tokenising takes.
_MASK_STREAM = 1  # Given to the generator with the seed, so that the mask is independent of the seed's other draws.


@dataclass(frozen=True)
class Passage:
    """One input of the model. Each array but `word_spans` has a value for each position.

    Attributes
    ----------
    ids
        The token ids.
    word_rows
        The word that each subword belongs to. A subword that several words share belongs to the first.
    word_spans
        Of the shape (word, 3): each word's row, its first position, and the position after its last.
    targets, target_rows
        The token id that is predicted from each position, and the word that this token belongs to.
    """

    ids: Indices
    word_rows: Indices
    word_spans: Indices
    targets: Indices
    target_rows: Indices

    def mask_words(self, is_word_masked: NDArray[np.bool_], mask_id: int) -> "Passage":
        """Return this passage for a masked model, which predicts each subword of the masked words in its own place.

        `is_word_masked` has a value for each row of the split.
        """
        is_masked = np.zeros(len(self.ids), bool)
        masked_spans = self.word_spans[is_word_masked[self.word_spans[:, 0]]]
        for _, start, stop in masked_spans:
            is_masked[start:stop] = True
        return replace(
            self,
            ids=np.where(is_masked, mask_id, self.ids),
            targets=self.ids,
            target_rows=np.where(is_masked, self.word_rows, NO_WORD),
        )


@dataclass(frozen=True)
class PassageBatch:
    """Several passages, padded to one length. The arrays are those of `Passage`, in the shape (passage, position)."""

    inputs: Batch
    word_rows: Indices
    targets: Indices
    target_rows: Indices

    @classmethod
    def from_passages(cls, passages: Sequence[Passage], padding_id: int) -> "PassageBatch":
        def pad(field: str) -> Indices:
            return Batch.from_inputs([getattr(passage, field) for passage in passages], NO_WORD).ids

        inputs = Batch.from_inputs([passage.ids.tolist() for passage in passages], padding_id)
        return cls(inputs, pad("word_rows"), pad("targets"), pad("target_rows"))

    @cached_property
    def has_target(self) -> NDArray[np.bool_]:
        """Whether anything is predicted from each position."""
        return self.target_rows != NO_WORD


@dataclass(frozen=True)
class TokenisedSplit:
    """One split, as words and as the model's inputs."""

    words: pd.DataFrame  # With the columns `sentence`, `text` and `gold`, which is the label.
    passages: Sequence[Passage]
    # What the `audit` command counts, such as unknown tokens. Warnings are made from these.
    tokenizer_counts: Counter[str]

    @cached_property
    def is_labelled(self) -> NDArray[np.bool_]:
        """Whether each word has a label. One more False follows the last, so that indexing by NO_WORD gives False."""
        gold = self.words["gold"]
        return np.append(gold.notna() & (gold != ""), False)

    @cached_property
    def token_count(self) -> int:
        return sum(len(passage.ids) for passage in self.passages)

    def count_labelled_subwords(self) -> int:
        return sum(int(self.is_labelled[passage.word_rows].sum()) for passage in self.passages)

    def count_predicted_subwords(self) -> int:
        return sum(int((passage.target_rows != NO_WORD).sum()) for passage in self.passages)


def tokenise_split(words: pd.DataFrame, subwords: Subwords) -> TokenisedSplit:
    """Tokenise a split into the same inputs that extraction runs. Each position predicts the next subword."""
    sentence_of_row = words["sentence"].to_numpy()
    # The split is tokenised in chunks, each of which starts where a sentence does.
    chunk_starts = np.unique(np.searchsorted(sentence_of_row, sentence_of_row[::_WORDS_AT_ONCE])).tolist()
    passages: list[Passage] = []
    counts = Counter(subwords.count_split(words["text"], "word"))
    for start, stop in pairwise([*chunk_starts, len(words)]):
        prepared = subwords.prepare(make_block(words, "word", slice(start, stop)))
        passages += _make_passages(prepared.inputs, sentence_of_row[start:stop], start)
        counts.update(prepared.counts)
    return TokenisedSplit(words, passages, counts)


def _make_passages(windows: Windows, sentence_of_row: Indices, first_row: int) -> Iterator[Passage]:
    """Yield the passages of a chunk of words that starts at the split's `first_row`.

    `windows.ids` has each distinct input's token ids. For each word, `windows.window` says which input it is in, and
    `windows.start` and `windows.stop` bound its subwords there. An input that occurs twice is kept once in `windows`,
    but gives two passages, as each has its own labels and mask.
    """
    rows = np.flatnonzero(windows.window >= 0)  # The words that have any token.
    if not len(rows):
        return
    # Compare each word with the one before it.
    is_new_sentence = np.diff(sentence_of_row[rows]) != 0
    is_new_window = np.diff(windows.window[rows]) != 0
    # Two successive windows of a long, repetitive sentence can have the same tokens, and so the same number. The only
    # sign of the second is then that a word starts at an earlier position than the word before it.
    repeats_window = np.diff(windows.start[rows]) < 0
    passage_starts = np.flatnonzero(is_new_sentence | is_new_window | repeats_window) + 1
    for passage_rows in np.split(rows, passage_starts):
        ids = np.array(windows.ids[windows.window[passage_rows[0]]])
        spans = np.column_stack([passage_rows + first_row, windows.start[passage_rows], windows.stop[passage_rows]])
        word_rows = np.full(len(ids), NO_WORD)
        for row, start, stop in spans[::-1]:  # Backwards, so that a shared subword ends up with the first word.
            word_rows[start:stop] = row
        # Each position's target is the next token. The last position has none: the 0 only fills the array, and
        # the NO_WORD in `target_rows` keeps that position out of the loss.
        yield Passage(ids, word_rows, spans, np.append(ids[1:], 0), np.append(word_rows[1:], NO_WORD))


def choose_masked_words(word_count: int, seed: int) -> NDArray[np.bool_]:
    """Choose the words of a split to mask, and return whether each is. They are the same for every model."""
    ranks = np.random.default_rng([seed, _MASK_STREAM]).permutation(word_count)  # Each word's place in a random order.
    return ranks < max(1, round(MASKED_SHARE * word_count))
