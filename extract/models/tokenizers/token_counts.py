"""The counts behind the audit's figures about a tokenizer."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.extract.models.tokenizers.alignment import Alignment, edges_of, is_visible

_WORDS_AT_ONCE = 20_000


def of_words(alignment: Alignment, rows: slice, unknown_id: int | None) -> dict[str, int]:
    start, stop = alignment.start[rows], alignment.stop[rows]
    # A subword that several words share counts for the first.
    counted_up_to = np.append(0, np.maximum.accumulate(alignment.stop)[:-1])[rows]
    uncounted = np.clip(counted_up_to, start, stop)
    unknown = edges_of((alignment.ids == unknown_id).astype(np.int64))
    return {
        "words": len(start),
        "subwords": int((stop - uncounted).sum()),
        "split_words": int((stop - start > 1).sum()),
        "empty_words": int((stop == start).sum()),
        "sharing_words": int(_has_only_shared(alignment)[rows].sum()),
        "unknown": int((unknown[stop] - unknown[uncounted]).sum()),
    }


def _has_only_shared(alignment: Alignment) -> NDArray[np.bool_]:
    """Which words have subwords, and none to themselves."""
    size = len(alignment.ids) + 1
    holders = np.cumsum(np.bincount(alignment.start, minlength=size) - np.bincount(alignment.stop, minlength=size))
    own = edges_of((holders == 1).astype(np.int64))
    return (alignment.stop > alignment.start) & (own[alignment.stop] == own[alignment.start])


def merged_words(
    texts: pd.Series, unit: str, encode: Callable[[Sequence[str]], Sequence[Sequence[int]]], unknown_id: int | None
) -> int:
    """How many of a split's words get the very subwords of another, commoner word."""
    words: Counter[str] = Counter()
    for text, count in texts.value_counts().items():
        for word in [str(text)] if unit == "word" else str(text).split():
            words[word] += count
    alike: dict[tuple[int, ...], list[str]] = {}
    spellings = list(words)
    for at in range(0, len(spellings), _WORDS_AT_ONCE):
        own = spellings[at : at + _WORDS_AT_ONCE]
        for word, ids in zip(own, encode(own), strict=True):
            # Unknown tokens have a figure of their own.
            if ids and unknown_id not in ids:
                alike.setdefault(tuple(ids), []).append(word)
    merged = 0
    for own in (own for own in alike.values() if len(own) > 1):
        distinct: Counter[str] = Counter()
        for word in own:
            distinct[_as_a_reader_sees(word)] += words[word]
        merged += distinct.total() - max(distinct.values())
    return merged


def _as_a_reader_sees(word: str) -> str:
    """The same for spellings that differ only in case, Unicode form or what cannot be seen."""
    return "".join(filter(is_visible, unicodedata.normalize("NFKC", word).casefold()))
