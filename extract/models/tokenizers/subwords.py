"""Turning a block of text into a model's inputs, with each row's place in them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.extract.models.encoder import Block, Prepared
from probestore.extract.models.tokenizers import token_counts
from probestore.extract.models.tokenizers.alignment import (
    Alignment,
    Indices,
    Segmenter,
    Segments,
    by_offsets,
    without_offsets,
)
from probestore.extract.models.tokenizers.spans import spell

_MARKERS = ("▁", "Ġ")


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

    @classmethod
    def joined(cls, parts: Sequence["Windows"]) -> "Windows":
        firsts = np.cumsum([0, *(len(part.ids) for part in parts[:-1])])
        numbers = [
            np.where(part.window < 0, -1, part.window + first) for part, first in zip(parts, firsts, strict=True)
        ]
        places = (np.concatenate([getattr(part, name) for part in parts]) for name in ("start", "stop", "piece"))
        return cls([ids for part in parts for ids in part.ids], np.concatenate(numbers), *places)

    @cached_property
    def lengths(self) -> Indices:
        return np.array([len(ids) for ids in self.ids], np.int64)


class Subwords:
    def __init__(self, tokenizer: Any, limit: int, segment: Segmenter | None = None) -> None:
        """`segment` splits text in the place of `tokenizer`, which then gives only the special tokens."""
        self.tokenizer, self._segment = tokenizer, segment or self._segment_by_tokenizer
        self._encode = partial(tokenizer.encode, add_special_tokens=False)
        # Told apart by position, since a literal "<s>" in the text has a special token's id.
        inner, whole = (tokenizer("a", add_special_tokens=add)["input_ids"] for add in (False, True))
        at = next(at for at in range(len(whole) + 1) if whole[at : at + len(inner)] == inner)
        self.prefix, self.suffix = tuple(whole[:at]), tuple(whole[at + len(inner) :])
        self._limit = limit
        self._first_pooled = 0  # The position where a sentence's poolings start.
        ids = tokenizer.convert_tokens_to_ids(list(_MARKERS))
        self._bare = [n for n in ids if n is not None and tokenizer.convert_ids_to_tokens(n) in _MARKERS]

    @property
    def room(self) -> int:
        """How many subwords of text an input can hold."""
        return self._limit - len(self.prefix) - len(self.suffix)

    def follow_start_token(self, find_token: Callable[[], int]) -> None:
        """Put a causal model's text after a start token, if its tokenizer adds none, and keep that out of poolings."""
        self.prefix = self.prefix or (find_token(),)
        self._first_pooled = len(self.prefix)

    def prepare(self, block: Block) -> Prepared:
        alignment = self.align(block)
        windows = self._word_windows(alignment, block.rows) if block.unit == "word" else self._whole_windows(alignment)
        return Prepared(windows, np.flatnonzero(windows.window < 0).tolist(), self.count(alignment, block))

    def input_for(self, text: str) -> tuple[int, ...]:
        return (*self.prefix, *self._encode(text)[: self.room], *self.suffix)

    def align(self, block: Block) -> Alignment:
        if self.tokenizer.is_fast:
            return by_offsets(spell(block), self._segment)
        return without_offsets(spell(block), self._encode)

    def _segment_by_tokenizer(self, texts: Sequence[str]) -> Segments:
        encoded = self.tokenizer(
            list(texts), add_special_tokens=False, return_offsets_mapping=True, return_attention_mask=False
        )
        return Segments(encoded["input_ids"], encoded["offset_mapping"])

    def _starts_bare(self, alignment: Alignment) -> NDArray[np.bool_]:
        bare = np.append(np.isin(alignment.ids, self._bare), False)
        return bare[alignment.start] & (alignment.stop > alignment.start)

    def count(self, alignment: Alignment, block: Block) -> dict[str, int]:
        """The counts behind the audit's figures, for the block's own rows."""
        rows = block.rows if block.unit == "word" else slice(0, len(alignment.start))
        # A sentence that straddles two blocks counts in the one where it starts.
        lengths = np.diff(alignment.sentence_edges)[alignment.word_edges[:-1] >= rows.start]
        return token_counts.of_words(alignment, rows, self.tokenizer.unk_token_id) | {
            "bare_words": int(self._starts_bare(alignment)[rows].sum()),
            "texts": len(lengths),
            "over_limit": int((lengths > self.room).sum()),
        }

    def count_split(self, texts: pd.Series, unit: str) -> dict[str, int]:
        """The counts that take a whole split."""

        def encode(words: Sequence[str]) -> Sequence[Sequence[int]]:
            return self._segment(words).ids if self.tokenizer.is_fast else [self._encode(word) for word in words]

        return {"merged_words": token_counts.merged_words(texts, unit, encode, self.tokenizer.unk_token_id)}

    def _window(self, ids: Indices, known: dict[tuple[int, ...], int]) -> int:
        """The number of the input for `ids`, cut to fit. Duplicates share one."""
        return known.setdefault((*self.prefix, *ids[: self.room].tolist(), *self.suffix), len(known))

    def _whole_windows(self, alignment: Alignment) -> Windows:
        known: dict[tuple[int, ...], int] = {}
        sentences = np.split(alignment.ids, alignment.sentence_edges[1:-1])
        window = np.array([self._window(ids, known) if len(ids) else -1 for ids in sentences])
        stop = np.diff(alignment.sentence_edges).clip(max=self.room) + len(self.prefix) + len(self.suffix)
        start = np.full_like(stop, self._first_pooled)
        return Windows(list(known), window, start, stop, start)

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
