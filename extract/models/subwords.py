"""Tokenising running text, and finding each word's subwords in it."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.extract.models.encoder import Block, Prepared

Indices = NDArray[np.int64]
_MARKERS = ("▁", "Ġ")


@dataclass(frozen=True)
class Alignment:
    """Several sentences' subwords, end to end. Word w has `ids[start[w]:stop[w]]`."""

    ids: Indices
    sentence_edges: Indices  # Into `ids`.
    word_edges: Indices  # Sentence s has words `word_edges[s]:word_edges[s + 1]`.
    start: Indices
    stop: Indices


@dataclass(frozen=True)
class Windows:
    """Distinct model inputs, and each row's place in them: `ids[window[r]][start[r]:stop[r]]`.

    `piece` is `start`, or the next position if the subword there is a bare marker. An empty row's window is -1.
    """

    ids: list[tuple[int, ...]]
    window: Indices
    start: Indices
    stop: Indices
    piece: Indices


def _edges(lengths: Sequence[int] | Indices) -> Indices:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


class Subwords:
    def __init__(self, tokenizer: Any, limit: int) -> None:
        self.tokenizer = tokenizer
        # Told apart by position, since a literal "<s>" in the text has a special token's id.
        inner, whole = (tokenizer("a", add_special_tokens=add)["input_ids"] for add in (False, True))
        at = next(at for at in range(len(whole) + 1) if whole[at : at + len(inner)] == inner)
        self.prefix, self.suffix = tuple(whole[:at]), tuple(whole[at + len(inner) :])
        self.room = limit - len(self.prefix) - len(self.suffix)
        ids = tokenizer.convert_tokens_to_ids(list(_MARKERS))
        self._bare = [n for n in ids if n is not None and tokenizer.convert_ids_to_tokens(n) in _MARKERS]

    def prepare(self, block: Block) -> Prepared:
        alignment = self.align(block)
        windows = self._word_windows(alignment, block.rows) if block.unit == "word" else self._whole_windows(alignment)
        return Prepared(windows, np.flatnonzero(windows.window < 0).tolist(), self.count(alignment, block))

    def align(self, block: Block) -> Alignment:
        if block.unit == "word":
            words = block.sentences
            texts = [" ".join(filter(None, sentence)) for sentence in words]
            ends = [np.cumsum([len(word) + bool(word) for word in sentence]) - 1 for sentence in words]
        else:
            texts = list(block.sentences)
            matches = [list(re.finditer(r"\S+", text)) for text in texts]
            words = [[match[0] for match in found] for found in matches]
            ends = [np.array([match.end() for match in found], np.int64) for found in matches]
        return self._by_offsets(texts, words, ends) if self.tokenizer.is_fast else self._word_by_word(words)

    def _by_offsets(self, texts: list[str], words: Sequence[Sequence[str]], ends: list[Indices]) -> Alignment:
        """Tokenise the text as the model saw it in training: split words would lose their spaces."""
        encoded = self.tokenizer(
            texts, add_special_tokens=False, return_offsets_mapping=True, return_attention_mask=False
        )
        counts = [len(ids) for ids in encoded["input_ids"]]
        text_starts = _edges([len(text) + 2 for text in texts])[:-1]
        offsets = np.fromiter(chain.from_iterable(chain.from_iterable(encoded["offset_mapping"])), np.int64)
        offsets = offsets.reshape(-1, 2) + np.repeat(text_starts, counts)[:, None]
        word_ends = np.concatenate([own.clip(min=0) + at for own, at in zip(ends, text_starts, strict=True)])
        # A subword belongs to the word that it ends in; the space before a word is that word's.
        last_character = np.maximum.accumulate(np.maximum(offsets[:, 1] - 1, offsets[:, 0]))
        stop = np.searchsorted(last_character, word_ends)
        sentence_edges, word_edges = _edges(counts), _edges([len(own) for own in words])
        start = np.maximum(np.concatenate([[0], stop])[:-1], np.repeat(sentence_edges[:-1], np.diff(word_edges)))
        flat = list(chain.from_iterable(words))
        for word in np.flatnonzero((start == stop) & (stop < len(offsets))):
            # Some vocabularies have one token for several words, such as ". . .": each of them gets it.
            if offsets[stop[word], 0] < word_ends[word] and _is_visible(flat[word]):
                stop[word] += 1
        return Alignment(np.fromiter(chain(*encoded["input_ids"]), np.int64), sentence_edges, word_edges, start, stop)

    def _word_by_word(self, words: Sequence[Sequence[str]]) -> Alignment:
        pieces = [
            self.tokenizer.encode(f" {word}" if at and word else word, add_special_tokens=False)
            for sentence in words
            for at, word in enumerate(sentence)
        ]
        edges, word_edges = _edges([len(ids) for ids in pieces]), _edges([len(own) for own in words])
        return Alignment(np.fromiter(chain(*pieces), np.int64), edges[word_edges], word_edges, edges[:-1], edges[1:])

    def _starts_bare(self, alignment: Alignment) -> NDArray[np.bool_]:
        bare = np.append(np.isin(alignment.ids, self._bare), False)
        return bare[alignment.start] & (alignment.stop > alignment.start)

    def count(self, alignment: Alignment, block: Block) -> dict[str, int]:
        """The counts behind the audit's figures, for the block's own rows."""
        rows = block.rows if block.unit == "word" else slice(0, len(alignment.start))
        start, stop = alignment.start[rows], alignment.stop[rows]
        unknown = _edges((alignment.ids == self.tokenizer.unk_token_id).astype(np.int64))
        # A sentence that straddles two blocks counts in the one where it starts.
        lengths = np.diff(alignment.sentence_edges)[alignment.word_edges[:-1] >= rows.start]
        return {
            "words": len(start),
            "subwords": int((stop - start).sum()),
            "split_words": int((stop - start > 1).sum()),
            "empty_words": int((stop == start).sum()),
            "bare_words": int(self._starts_bare(alignment)[rows].sum()),
            "unknown": int((unknown[stop] - unknown[start]).sum()),
            "texts": len(lengths),
            "over_limit": int((lengths > self.room).sum()),
        }

    def _window(self, ids: Indices, known: dict[tuple[int, ...], int]) -> int:
        """The number of the input for `ids`, cut to fit. Duplicates share one."""
        return known.setdefault((*self.prefix, *ids[: self.room].tolist(), *self.suffix), len(known))

    def _whole_windows(self, alignment: Alignment) -> Windows:
        known: dict[tuple[int, ...], int] = {}
        sentences = np.split(alignment.ids, alignment.sentence_edges[1:-1])
        window = np.array([self._window(ids, known) if len(ids) else -1 for ids in sentences])
        stop = np.diff(alignment.sentence_edges).clip(max=self.room) + len(self.prefix) + len(self.suffix)
        return Windows(list(known), window, np.zeros_like(stop), stop, np.zeros_like(stop))

    def _word_windows(self, alignment: Alignment, rows: slice) -> Windows:
        """Cut a long sentence between words. Only a word that is longer than a window loses subwords."""
        known: dict[tuple[int, ...], int] = {}
        start, stop = alignment.start, alignment.stop
        window, origin = np.full(len(start), -1), np.zeros(len(start), np.int64)
        for first, end in zip(alignment.word_edges[:-1], alignment.word_edges[1:], strict=True):
            while first < end:
                last = first + max(1, int(np.searchsorted(stop[first:end], start[first] + self.room, "right")))
                if stop[last - 1] > start[first] and first < rows.stop and last > rows.start:
                    window[first:last] = self._window(alignment.ids[start[first] : stop[last - 1]], known)
                    origin[first:last] = start[first] - len(self.prefix)
                first = last
        window[start == stop] = -1
        piece = start + (self._starts_bare(alignment) & (stop - start > 1))
        stop = np.minimum(stop, start + self.room)
        return Windows(list(known), window[rows], *((places - origin)[rows] for places in (start, stop, piece)))


def _is_visible(word: str) -> bool:
    return any(unicodedata.category(character)[0] not in "CZ" for character in word)
