"""A language model of bytes that only counts: the baseline that a neural model must beat.

It is an n-gram model of a text's UTF-8 bytes, with interpolated Kneser-Ney smoothing. Nothing in it is tuned. Each
n-gram is packed into one integer, with its last byte lowest, so that NumPy can count and look up all of them at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from probestore.common.slicing import slice_by_size

ORDER = 6  # Each byte is predicted from the five before it.
DISCOUNT = 0.75
MAX_TRAIN_BYTES = 4_000_000  # More training text is thinned evenly to about this, which bounds the memory.
_START = 256  # Stands for each place before a text's first byte.
_BITS_PER_SYMBOL = 9  # Enough for the bytes and `_START`.
_CHARACTERS_AT_ONCE = 100_000


@dataclass(frozen=True)
class _Level:
    """The counts of the n-grams of one length. A *context* is an n-gram without its last byte. Both are sorted."""

    length: int
    ngrams: NDArray[np.int64]
    counts: NDArray[np.int64]
    contexts: NDArray[np.int64]
    context_counts: NDArray[np.int64]
    distinct_followers: NDArray[np.int64]

    @classmethod
    def count(cls, longer_ngrams: NDArray[np.int64], length: int) -> "_Level":
        """Count the ends of some n-grams, which are of this `length`."""
        ngrams, counts = np.unique(_keep_last(longer_ngrams, length), return_counts=True)
        contexts, starts, followers = np.unique(ngrams >> _BITS_PER_SYMBOL, return_index=True, return_counts=True)
        return cls(length, ngrams, counts, contexts, np.add.reduceat(counts, starts), followers)

    def interpolate(
        self, longest_ngrams: NDArray[np.int64], shorter_estimate: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Return the probability of each n-gram's last byte, given that from one byte less of context."""
        ngrams = _keep_last(longest_ngrams, self.length)
        ngram_rows, is_ngram_seen = _look_up(self.ngrams, ngrams)
        context_rows, is_context_seen = _look_up(self.contexts, ngrams >> _BITS_PER_SYMBOL)
        kept_count = (self.counts[ngram_rows] - DISCOUNT) * is_ngram_seen
        freed_count = DISCOUNT * self.distinct_followers[context_rows]
        estimate = (kept_count + freed_count * shorter_estimate) / self.context_counts[context_rows]
        return np.where(is_context_seen, estimate, shorter_estimate)


class ByteNgram:
    """A model that is fitted on some texts. With none, every byte costs 8 bits."""

    def __init__(self, texts: Sequence[str]) -> None:
        total_bytes = sum(len(text.encode()) for text in texts)
        stride = max(1, -(-total_bytes // MAX_TRAIN_BYTES))
        kept = texts[::stride]
        parts = [np.zeros(0, np.int64)]
        for rows in slice_by_size(list(map(len, kept)), _CHARACTERS_AT_ONCE):
            parts.append(_list_ngrams(kept[rows])[0])
        ngrams = np.concatenate(parts)
        self._levels: list[_Level] = []
        for length in range(ORDER, 0, -1) if len(ngrams) else ():
            self._levels.insert(0, _Level.count(ngrams, length))
            # Kneser-Ney counts a shorter n-gram once for each distinct symbol that comes before it.
            ngrams = self._levels[0].ngrams

    def measure_bits(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """Return the bits of each text. As for a neural model, its end is not predicted."""
        bits = np.zeros(len(texts))
        for rows in slice_by_size(list(map(len, texts)), _CHARACTERS_AT_ONCE):
            ngrams, text_of_byte = _list_ngrams(texts[rows])
            probabilities = np.full(len(ngrams), 1 / 256)
            for level in self._levels:
                probabilities = level.interpolate(ngrams, probabilities)
            np.add.at(bits, rows.start + text_of_byte, -np.log2(probabilities))
        return bits


def _list_ngrams(texts: Sequence[str]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the n-gram that ends at each byte of the texts, and the number of that byte's text."""
    encoded = [text.encode() for text in texts]
    lengths = np.array([len(text) for text in encoded], np.int64)
    symbols = np.frombuffer(b"".join(encoded), np.uint8).astype(np.int64)
    text_of_byte = np.repeat(np.arange(len(texts)), lengths)
    position_in_text = np.arange(len(symbols)) - (np.cumsum(lengths) - lengths)[text_of_byte]
    ngrams = np.zeros(len(symbols), np.int64)
    for distance in range(ORDER):
        earlier_symbols = np.where(position_in_text >= distance, np.roll(symbols, distance), _START)
        ngrams |= earlier_symbols << (_BITS_PER_SYMBOL * distance)
    return ngrams, text_of_byte


def _keep_last(ngrams: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    return ngrams & ((1 << (_BITS_PER_SYMBOL * length)) - 1)


def _look_up(sorted_keys: NDArray[np.int64], keys: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Return each key's row among `sorted_keys`, and whether it is really there."""
    rows = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return rows, sorted_keys[rows] == keys
