"""Turns a block of words or sentences into a model's inputs, and records where each row's subwords stand in them.

- A *row* is one word or one sentence of a split. A *block* is a run of rows, and its `unit` is "word" or "sentence".
- A *window* is one model input: a sentence's subwords with the special tokens around them. For word rows, a sentence
  that is too long is cut into several windows. For sentence rows, it is truncated. A pair of texts is
  one sentence row, and a *target* word is a word row that has a sentence to itself.
- A `Frame` is the tokens around a window's text: the special tokens, and those of any template.
- A *bare marker* is a subword that is only the sign for the start of a word, such as "▁", with none of its letters.
- An `Alignment` holds the subwords of a block's sentences end to end, and word w has `ids[start[w]:stop[w]]`.
- The *audit* is the report on how a tokenizer treats a corpus.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.extract.models.encoder import Block, PreparedBlock
from probestore.extract.models.loading.templates import Template
from probestore.extract.models.tokenizers import token_counts
from probestore.extract.models.tokenizers.alignment import (
    Alignment,
    Frame,
    Indices,
    Segmenter,
    Segments,
    align_by_offsets,
    align_without_offsets,
)
from probestore.extract.models.tokenizers.pair_format import Ids, PairFormat, find_run
from probestore.extract.models.tokenizers.spans import locate_words
from probestore.extract.models.tokenizers.templated_text import TemplatedPair, TemplatedText
from probestore.extract.models.tokenizers.windows import NO_WINDOW, Windows

_WORD_START_MARKERS = ("▁", "Ġ")  # SentencePiece's, and that of byte-level BPE.

_WindowNumbers = dict[tuple[int, ...], int]  # The number of each distinct window so far, by its token ids.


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
        The ids of the special tokens, and of any template, before and after the text of an input. `find_frame` gives
        them exactly, since a text's tokens may take in a little of its template.
    """

    def __init__(self, tokenizer: Any, limit: int, segment: Segmenter | None = None) -> None:
        self.tokenizer = tokenizer
        self.prefix, self.suffix = _find_special_tokens(tokenizer)
        self._limit = limit
        self.segment = segment or partial(_segment_by_tokenizer, tokenizer)
        self._encode = partial(tokenizer.encode, add_special_tokens=False)
        self._bare_marker_ids = _find_bare_marker_ids(tokenizer)
        self._is_causal = False
        self._in_template: TemplatedText | None = None
        self._pair_in_template: TemplatedPair | None = None

    @property
    def max_text_tokens(self) -> int:
        """How many subwords of text an input can hold beside its special tokens."""
        return self._limit - len(self.prefix) - len(self.suffix)

    @cached_property
    def _pair_format(self) -> PairFormat:
        pair_format = PairFormat.from_tokenizer(self.tokenizer)
        return pair_format.with_start_tokens(self.prefix) if self._is_causal else pair_format

    def use_start_token(self, find_token: Callable[[], int]) -> None:
        """Put a causal model's text after a start token, such as BOS, and leave that token out of a sentence's vector.

        `find_token` is called only if the tokenizer puts no token before the text by itself.
        """
        self.prefix = self.prefix or (find_token(),)
        self._is_causal = True

    def use_template(self, template: Template) -> None:
        """Put each text in a template. For a causal model, call `use_start_token` first."""
        self._pair_in_template = TemplatedPair(
            template, self.tokenizer, self.segment, self._pair_format, self._is_causal
        )
        self._in_template = TemplatedText(template, self.tokenizer, self.segment, Frame(self.prefix, self.suffix))
        self.prefix = self._in_template.whole_frame.prefix
        self.suffix = self._in_template.whole_frame.suffix

    def find_room(self, alignment: Alignment, sentence: int) -> int:
        """Return how many of a sentence's subwords fit in one input."""
        if not alignment.frames:
            return self.max_text_tokens
        frame = alignment.frames[sentence]
        return self._limit - max(len(frame.prefix), len(self.prefix)) - max(len(frame.suffix), len(self.suffix))

    def find_frame(self, alignment: Alignment, sentence: int, start: int, stop: int) -> Frame:
        """Return the tokens to put around the subwords `alignment.ids[start:stop]` of a sentence."""
        if not alignment.frames:
            return Frame(self.prefix, self.suffix)
        frame = alignment.frames[sentence]
        has_start = start == alignment.sentence_edges[sentence]
        has_end = stop == alignment.sentence_edges[sentence + 1]
        return Frame(frame.prefix if has_start else self.prefix, frame.suffix if has_end else self.suffix)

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
        in_template = self._in_template if block.second_texts is None else self._pair_in_template
        if in_template:
            return align_by_offsets(locate_words(block), in_template.segment)
        if self.tokenizer.is_fast:  # Only transformers' "fast" tokenizers tell which characters each subword covers.
            return align_by_offsets(locate_words(block), self.segment)
        return align_without_offsets(locate_words(block), self._encode)

    def count_block(self, alignment: Alignment, block: Block) -> dict[str, int]:
        """Return the audit's counts for a block's rows, by name.

        Beside those of `token_counts.count_words`, they are the words that start with a bare marker, the sentences
        ("texts"), and the sentences that are too long for one input.
        """
        words = _find_row_words(alignment, block)
        sentence_lengths = np.diff(alignment.sentence_edges)
        room: int | Indices = self.max_text_tokens
        if block.second_texts is not None:
            sentence_lengths = sentence_lengths.reshape(2, -1).sum(axis=0)
            formats = self._list_pair_formats(alignment)
            room = self._limit - np.array([pair_format.special_count for pair_format in formats])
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
            return self.segment(words).ids
        return [self._encode(word) for word in words]

    def _starts_with_bare_marker(self, alignment: Alignment) -> NDArray[np.bool_]:
        """Return, for each word, whether its first subword is a bare marker."""
        # The extra entry is for an empty word at the very end, which starts past the last subword.
        is_bare_marker = np.append(np.isin(alignment.ids, self._bare_marker_ids), False)
        return is_bare_marker[alignment.start] & (alignment.stop > alignment.start)

    def _cut_window(self, alignment: Alignment, sentence: int, start: int, stop: int) -> tuple[Ids, Frame]:
        """Return the input that holds as many of the subwords `alignment.ids[start:stop]` as fit, and its frame."""
        stop = min(stop, start + self.find_room(alignment, sentence))
        frame = self.find_frame(alignment, sentence, start, stop)
        return (*frame.prefix, *alignment.ids[start:stop].tolist(), *frame.suffix), frame

    def _make_sentence_windows(self, alignment: Alignment) -> Windows:
        """Make one window for each sentence. Equal windows share a number."""
        numbers: _WindowNumbers = {}
        window = []
        sizes = []
        for sentence, (start, stop) in enumerate(pairwise(alignment.sentence_edges)):
            ids, frame = self._cut_window(alignment, sentence, start, stop)
            window.append(numbers.setdefault(ids, len(numbers)) if stop > start else NO_WINDOW)
            sizes.append((len(frame.prefix), len(frame.suffix), len(ids)))
        return self._place_sentences(list(numbers), window, sizes)

    def _make_pair_windows(self, alignment: Alignment) -> Windows:
        """Make one window for each pair. The alignment has all the first texts, and then all the second ones."""
        texts = [ids.tolist() for ids in np.split(alignment.ids, alignment.sentence_edges[1:-1])]
        formats = self._list_pair_formats(alignment)
        numbers: dict[tuple[Ids, Ids], int] = {}  # By each distinct window's token ids and type ids.
        window = []
        sizes = []
        for pair_format, first, second in zip(formats, texts, texts[len(formats) :], strict=False):
            ids, type_ids = pair_format.join(first, second, self._limit)
            window.append(numbers.setdefault((ids, type_ids), len(numbers)) if first or second else NO_WINDOW)
            sizes.append((len(pair_format.prefix), len(pair_format.suffix), len(ids)))
        windows = self._place_sentences([ids for ids, _ in numbers], window, sizes)
        return replace(windows, type_ids=[type_ids for _, type_ids in numbers])

    def _list_pair_formats(self, alignment: Alignment) -> list[PairFormat]:
        """Return the tokens that stand around and between the texts of each pair."""
        first_lengths, second_lengths = np.diff(alignment.sentence_edges).reshape(2, -1)
        pair_count = len(first_lengths)
        if not self._pair_in_template:
            return [self._pair_format] * pair_count
        formats = []
        for row, length in enumerate(first_lengths + second_lengths):
            first, second = alignment.frames[row], alignment.frames[pair_count + row]
            formats.append(self._pair_in_template.make_format(first, second, length, self._limit))
        return formats

    def _place_sentences(self, ids: list[Ids], window: Sequence[int], sizes: Sequence[tuple[int, int, int]]) -> Windows:
        """Return windows whose rows are sentences. `sizes` has the lengths of each row's prefix, suffix and window.

        A sentence's mean covers the special tokens too, except a causal model's first. In a template it covers only the
        text. Either way, `last` is the window's last token, and an encoder's `first` is its first.
        """
        text_start, suffix_length, length = np.array(sizes, np.int64).T
        first = text_start if self._is_causal else np.zeros_like(text_start)
        start, stop = (text_start, length - suffix_length) if self._in_template else (first, length)
        return Windows(ids, np.array(window), start, stop, first=first, last=length - 1, first_piece=first)

    def _make_word_windows(self, alignment: Alignment, rows: Indices) -> Windows:
        """Make the windows that hold the words numbered `rows`.

        A long sentence is cut between words, so only a word that is longer than a whole window loses subwords.
        """
        numbers: _WindowNumbers = {}
        start = alignment.start
        stop = alignment.stop
        window = np.full(len(start), NO_WINDOW)
        is_row = np.zeros(len(start), bool)
        is_row[rows] = True
        # For each word, what to subtract from a position in `alignment.ids` to get the position in the word's window.
        shift = np.zeros(len(start), np.int64)
        window_stop = np.zeros(len(start), np.int64)  # For each word, where the text ends in its window.
        for sentence, (sentence_first, sentence_end) in enumerate(pairwise(alignment.word_edges)):
            first = sentence_first  # The next window holds the words `first:end`.
            while first < sentence_end:
                subword_limit = start[first] + self.find_room(alignment, sentence)
                fitting_words = int(np.searchsorted(stop[first:sentence_end], subword_limit, "right"))
                end = first + max(1, fitting_words)
                has_subwords = stop[end - 1] > start[first]
                if has_subwords and is_row[first:end].any():
                    ids, frame = self._cut_window(alignment, sentence, start[first], stop[end - 1])
                    window[first:end] = numbers.setdefault(ids, len(numbers))
                    shift[first:end] = start[first] - len(frame.prefix)
                    window_stop[first:end] = len(ids) - len(frame.suffix)
                first = end
        window[start == stop] = NO_WINDOW
        skips_marker = self._starts_with_bare_marker(alignment) & (stop - start > 1)
        row_start = (start - shift)[rows]
        row_stop = np.minimum(stop - shift, window_stop)[rows]
        first_piece = np.minimum(row_start + skips_marker[rows], row_stop - 1)
        return Windows(list(numbers), window[rows], row_start, row_stop, row_start, row_stop - 1, first_piece)


def _segment_by_tokenizer(tokenizer: Any, texts: Sequence[str]) -> Segments:
    encoded = tokenizer(list(texts), add_special_tokens=False, return_offsets_mapping=True, return_attention_mask=False)
    return Segments(encoded["input_ids"], encoded["offset_mapping"])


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
