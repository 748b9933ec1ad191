"""Turns a block of words or sentences into a model's inputs, and records where each row's subwords stand in them.

- A *row* is one word or one sentence of a split. A *block* is a run of rows, and its `unit` is "word" or "sentence".
- A *window* is one model input: a sentence's subwords with the special tokens around them. For word rows, a sentence
  that is too long is cut into several windows. For sentence rows, it is truncated. A pair of texts is
  one sentence row, and a *target* word is a word row that has a sentence to itself.
- A *bare marker* is a subword that is only the sign for the start of a word, such as "▁", with none of its letters.
- An `Alignment` holds the subwords of a block's sentences end to end, and word w has `ids[start[w]:stop[w]]`.
- The *audit* is the report on how a tokenizer treats a corpus.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.extract.models.encoder import Block, PreparedBlock
from probestore.extract.models.tokenizers import token_counts
from probestore.extract.models.tokenizers.alignment import (
    Alignment,
    Indices,
    Segmenter,
    Segments,
    align_by_offsets,
    align_without_offsets,
)
from probestore.extract.models.tokenizers.pair_format import Ids, PairFormat, find_run
from probestore.extract.models.tokenizers.spans import locate_words

_WORD_START_MARKERS = ("▁", "Ġ")  # SentencePiece's, and that of byte-level BPE.
_NO_WINDOW = -1

_WindowNumbers = dict[tuple[int, ...], int]  # The number of each distinct window so far, by its token ids.


@dataclass(frozen=True)
class Windows:
    """Distinct model inputs, and each row's place in them. Row r's subwords are `ids[window[r]][start[r]:stop[r]]`."""

    ids: list[tuple[int, ...]]  # The token ids of each window.
    window: Indices  # It is -1 for a row with no subwords.
    start: Indices
    stop: Indices
    first_piece: Indices  # `start`, or the next position if a word's first subword is a bare marker.
    type_ids: list[tuple[int, ...]] = field(default_factory=list)  # For pairs, which text each token is in, by window.

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the windows of several blocks, with each block's rows after those of the one before."""
        ids: list[tuple[int, ...]] = []
        type_ids: list[tuple[int, ...]] = []
        renumbered = []
        has_pairs = any(part.type_ids for part in parts)
        for part in parts:
            renumbered.append(np.where(part.window == _NO_WINDOW, _NO_WINDOW, part.window + len(ids)))
            ids += part.ids
            if has_pairs:
                type_ids += part.type_ids or [(0,) * len(window_ids) for window_ids in part.ids]
        return cls(
            ids,
            window=np.concatenate(renumbered),
            start=np.concatenate([part.start for part in parts]),
            stop=np.concatenate([part.stop for part in parts]),
            first_piece=np.concatenate([part.first_piece for part in parts]),
            type_ids=type_ids,
        )

    @cached_property
    def lengths(self) -> Indices:
        """The number of tokens in each window."""
        return np.array([len(ids) for ids in self.ids], np.int64)

    @property
    def empty_rows(self) -> list[int]:
        """The rows that have no subwords."""
        return np.flatnonzero(self.window == _NO_WINDOW).tolist()


class Subwords:
    """Makes one model's inputs with one tokenizer, and counts what the tokenizer audit reports.

    Parameters
    ----------
    tokenizer
        A transformers tokenizer.
    limit
        The most tokens in an input, special ones included.
    segment
        If given, this splits text into subwords, and `tokenizer` gives only the special tokens.

    Attributes
    ----------
    prefix, suffix
        The ids of the special tokens before and after the text of each input.
    """

    def __init__(self, tokenizer: Any, limit: int, segment: Segmenter | None = None) -> None:
        self.tokenizer = tokenizer
        self.prefix, self.suffix = _find_special_tokens(tokenizer)
        self._limit = limit
        self._segment = segment or self._segment_by_tokenizer
        self._encode = partial(tokenizer.encode, add_special_tokens=False)
        self._bare_marker_ids = _find_bare_marker_ids(tokenizer)
        self._sentence_start = 0  # The first position that a sentence's vector is pooled from.

    @property
    def max_text_tokens(self) -> int:
        """How many subwords of text an input can hold beside its special tokens."""
        return self._limit - len(self.prefix) - len(self.suffix)

    @cached_property
    def _pair_format(self) -> PairFormat:
        pair_format = PairFormat.from_tokenizer(self.tokenizer)
        return pair_format.with_start_tokens(self.prefix) if self._sentence_start else pair_format

    def use_start_token(self, find_token: Callable[[], int]) -> None:
        """Put a causal model's text after a start token, such as BOS, and leave that token out of a sentence's vector.

        `find_token` is called only if the tokenizer puts no token before the text by itself.
        """
        self.prefix = self.prefix or (find_token(),)
        self._sentence_start = len(self.prefix)

    def prepare(self, block: Block) -> PreparedBlock:
        """Tokenise a block. The result's `inputs` are its `Windows`."""
        alignment = self.align(block)
        if block.unit == "word":
            windows = self._make_word_windows(alignment, _find_row_words(alignment, block))
        elif block.second_texts is not None:
            windows = self._make_pair_windows(alignment)
        else:
            windows = self._make_sentence_windows(alignment)
        return PreparedBlock(windows, windows.empty_rows, self.count_block(alignment, block))

    def make_input(self, text: str) -> tuple[int, ...]:
        """Return the token ids of one text, truncated to fit and with its special tokens."""
        return (*self.prefix, *self._encode(text)[: self.max_text_tokens], *self.suffix)

    def align(self, block: Block) -> Alignment:
        """Tokenise a block's sentences whole, and find the subwords of each of their words."""
        if self.tokenizer.is_fast:  # Only transformers' "fast" tokenizers tell which characters each subword covers.
            return align_by_offsets(locate_words(block), self._segment)
        return align_without_offsets(locate_words(block), self._encode)

    def count_block(self, alignment: Alignment, block: Block) -> dict[str, int]:
        """Return the audit's counts for a block's rows, by name.

        Beside those of `token_counts.count_words`, they are the words that start with a bare marker, the sentences
        ("texts"), and the sentences that are too long for one input.
        """
        words = _find_row_words(alignment, block)
        sentence_lengths = np.diff(alignment.sentence_edges)
        room = self.max_text_tokens
        if block.second_texts is not None:
            sentence_lengths = sentence_lengths.reshape(2, -1).sum(axis=0)
            room = self._limit - self._pair_format.special_count
        elif block.unit == "word" and block.targets is None:
            # A sentence that straddles two blocks counts in the one where it starts.
            sentence_lengths = sentence_lengths[alignment.word_edges[:-1] >= block.rows.start]
        return token_counts.count_words(alignment, words, self.tokenizer.unk_token_id) | {
            "bare_words": int(self._starts_with_bare_marker(alignment)[words].sum()),
            "texts": len(sentence_lengths),
            "over_limit": int((sentence_lengths > room).sum()),
        }

    def count_split(self, texts: pd.Series, unit: str) -> dict[str, int]:
        """Return the audit's counts that only a whole split can give. `texts` has the text of each row.

        There is one, "merged_words": the words that get the very same subwords as another, commoner word.
        """
        merged_words = token_counts.count_merged_words(texts, unit, self.encode_words, self.tokenizer.unk_token_id)
        return {"merged_words": merged_words}

    def encode_words(self, words: Sequence[str]) -> Sequence[Sequence[int]]:
        """Return the subword ids of each word by itself."""
        if self.tokenizer.is_fast:
            return self._segment(words).ids
        return [self._encode(word) for word in words]

    def _segment_by_tokenizer(self, texts: Sequence[str]) -> Segments:
        encoded = self.tokenizer(
            list(texts), add_special_tokens=False, return_offsets_mapping=True, return_attention_mask=False
        )
        return Segments(encoded["input_ids"], encoded["offset_mapping"])

    def _starts_with_bare_marker(self, alignment: Alignment) -> NDArray[np.bool_]:
        """Return, for each word, whether its first subword is a bare marker."""
        # The extra entry is for an empty word at the very end, which starts past the last subword.
        is_bare_marker = np.append(np.isin(alignment.ids, self._bare_marker_ids), False)
        return is_bare_marker[alignment.start] & (alignment.stop > alignment.start)

    def _add_window(self, text_ids: Indices, numbers: _WindowNumbers) -> int:
        """Make a window of these subwords, truncated to fit, and return its number. Equal windows share one."""
        window_ids = (*self.prefix, *text_ids[: self.max_text_tokens].tolist(), *self.suffix)
        return numbers.setdefault(window_ids, len(numbers))

    def _make_sentence_windows(self, alignment: Alignment) -> Windows:
        """Make one window for each sentence. Its row covers the special tokens too, except a causal model's first."""
        numbers: _WindowNumbers = {}
        window = []
        for ids in np.split(alignment.ids, alignment.sentence_edges[1:-1]):
            window.append(self._add_window(ids, numbers) if len(ids) else _NO_WINDOW)
        text_lengths = np.diff(alignment.sentence_edges).clip(max=self.max_text_tokens)
        stop = len(self.prefix) + text_lengths + len(self.suffix)
        start = np.full_like(stop, self._sentence_start)
        return Windows(list(numbers), np.array(window), start, stop, first_piece=start)

    def _make_pair_windows(self, alignment: Alignment) -> Windows:
        """Make one window for each pair. The alignment has all the first texts, and then all the second ones."""
        texts = [ids.tolist() for ids in np.split(alignment.ids, alignment.sentence_edges[1:-1])]
        pair_count = len(texts) // 2
        numbers: dict[tuple[Ids, Ids], int] = {}  # By each distinct window's token ids and type ids.
        window = np.full(pair_count, _NO_WINDOW)
        stop = np.zeros(pair_count, np.int64)
        for row, (first, second) in enumerate(zip(texts[:pair_count], texts[pair_count:], strict=True)):
            ids, type_ids = self._pair_format.join(first, second, self._limit)
            stop[row] = len(ids)
            if first or second:
                window[row] = numbers.setdefault((ids, type_ids), len(numbers))
        start = np.full_like(stop, self._sentence_start)
        all_type_ids = [type_ids for _, type_ids in numbers]
        return Windows([ids for ids, _ in numbers], window, start, stop, first_piece=start, type_ids=all_type_ids)

    def _make_word_windows(self, alignment: Alignment, rows: Indices) -> Windows:
        """Make the windows that hold the words numbered `rows`.

        A long sentence is cut between words, so only a word that is longer than a whole window loses subwords.
        """
        numbers: _WindowNumbers = {}
        start = alignment.start
        stop = alignment.stop
        window = np.full(len(start), _NO_WINDOW)
        is_row = np.zeros(len(start), bool)
        is_row[rows] = True
        # For each word, what to subtract from a position in `alignment.ids` to get the position in the word's window.
        shift = np.zeros(len(start), np.int64)
        for sentence_first, sentence_end in pairwise(alignment.word_edges):
            first = sentence_first  # The next window holds the words `first:end`.
            while first < sentence_end:
                subword_limit = start[first] + self.max_text_tokens
                fitting_words = int(np.searchsorted(stop[first:sentence_end], subword_limit, "right"))
                end = first + max(1, fitting_words)
                has_subwords = stop[end - 1] > start[first]
                if has_subwords and is_row[first:end].any():
                    window[first:end] = self._add_window(alignment.ids[start[first] : stop[end - 1]], numbers)
                    shift[first:end] = start[first] - len(self.prefix)
                first = end
        window[start == stop] = _NO_WINDOW
        skips_marker = self._starts_with_bare_marker(alignment) & (stop - start > 1)
        truncated_stop = np.minimum(stop, start + self.max_text_tokens)
        return Windows(
            list(numbers),
            window=window[rows],
            start=(start - shift)[rows],
            stop=(truncated_stop - shift)[rows],
            first_piece=(start + skips_marker - shift)[rows],
        )


def _find_row_words(alignment: Alignment, block: Block) -> Indices:
    """Return the numbers, among all the words of a block's sentences, of those that belong to its rows."""
    if block.targets is not None:
        return alignment.word_edges[:-1] + np.array(block.targets, np.int64)
    all_words = np.arange(len(alignment.start))
    return all_words[block.rows] if block.unit == "word" else all_words


def _find_special_tokens(tokenizer: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the ids that a tokenizer puts before a text, and those that it puts after.

    They are found by position and not by id, since a literal "<s>" in a text has a special token's id too.
    """
    text_ids = tokenizer("a", add_special_tokens=False)["input_ids"]
    all_ids = tokenizer("a", add_special_tokens=True)["input_ids"]
    start = find_run(all_ids, text_ids)
    return tuple(all_ids[:start]), tuple(all_ids[start + len(text_ids) :])


def _find_bare_marker_ids(tokenizer: Any) -> list[int]:
    """Return the ids of the word-start markers that the vocabulary has as tokens by themselves."""
    marker_ids = []
    for token_id in tokenizer.convert_tokens_to_ids(list(_WORD_START_MARKERS)):
        # A marker that is not in the vocabulary gives None, or the id of the unknown token.
        if token_id is not None and tokenizer.convert_ids_to_tokens(token_id) in _WORD_START_MARKERS:
            marker_ids.append(token_id)
    return marker_ids
