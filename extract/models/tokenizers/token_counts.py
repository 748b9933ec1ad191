"""Counts how a tokenizer treats a corpus's words, for the audit: how many it splits, loses or cannot tell apart.

The *audit* is the report on a tokenizer. An `Alignment` holds the subwords of several sentences end to end, and word w
has `ids[start[w]:stop[w]]`. Neighbouring words may share a subword.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.extract.models.tokenizers.alignment import Alignment, Indices, cumulative_edges, is_visible

_WORDS_AT_ONCE = 20_000

_EncodeWords = Callable[[Sequence[str]], Sequence[Sequence[int]]]  # Gives the subword ids of each word by itself.


def count_words(alignment: Alignment, words: Indices, unknown_id: int | None) -> dict[str, int]:
    """Return counts for some of an alignment's words, under the names that they are stored by."""
    start = alignment.start[words]
    stop = alignment.stop[words]
    # A subword that several words share counts for the first. So each word skips those that an earlier word has.
    reach_of_earlier_words = np.append(0, np.maximum.accumulate(alignment.stop)[:-1])[words]
    first_new = np.clip(reach_of_earlier_words, start, stop)
    unknown_before = cumulative_edges((alignment.ids == unknown_id).astype(np.int64))  # For each position.
    return {
        "words": len(start),
        "subwords": int((stop - first_new).sum()),
        "split_words": int((stop - start > 1).sum()),  # Those with several subwords.
        "empty_words": int((stop == start).sum()),  # Those with none.
        "sharing_words": int(_has_only_shared_subwords(alignment)[words].sum()),
        # Subwords that are the unknown token.
        "unknown": int((unknown_before[stop] - unknown_before[first_new]).sum()),
    }


def _has_only_shared_subwords(alignment: Alignment) -> NDArray[np.bool_]:
    """Return, for each word, whether it has subwords and shares every one of them with another word."""
    size = len(alignment.ids) + 1
    words_starting = np.bincount(alignment.start, minlength=size)
    words_stopping = np.bincount(alignment.stop, minlength=size)
    words_per_subword = np.cumsum(words_starting - words_stopping)
    unshared_before = cumulative_edges((words_per_subword == 1).astype(np.int64))  # For each position.
    has_subwords = alignment.stop > alignment.start
    return has_subwords & (unshared_before[alignment.stop] == unshared_before[alignment.start])


def count_merged_words(texts: pd.Series, unit: str, encode: _EncodeWords, unknown_id: int | None) -> int:
    """Count the running words of a split that get the very same subwords as another, commoner word.

    That happens where a tokenizer strips tone marks, for instance. `texts` holds one word or one sentence in each row,
    as `unit` says.
    """
    frequencies: Counter[str] = Counter()
    for text, count in texts.value_counts().items():
        words = [str(text)] if unit == "word" else str(text).split()
        for word in words:
            frequencies[word] += count
    merged = 0
    for spellings in _group_by_subwords(list(frequencies), encode, unknown_id):
        if len(spellings) == 1:
            continue
        distinct_words: Counter[str] = Counter()
        for spelling in spellings:
            distinct_words[_normalise_spelling(spelling)] += frequencies[spelling]
        merged += distinct_words.total() - max(distinct_words.values())
    return merged


def _group_by_subwords(words: Sequence[str], encode: _EncodeWords, unknown_id: int | None) -> list[list[str]]:
    """Group words that get the same subwords. Those with none or an unknown one are left out, and counted elsewhere."""
    groups: dict[tuple[int, ...], list[str]] = {}
    for start in range(0, len(words), _WORDS_AT_ONCE):
        batch = words[start : start + _WORDS_AT_ONCE]
        for word, ids in zip(batch, encode(batch), strict=True):
            if ids and unknown_id not in ids:
                groups.setdefault(tuple(ids), []).append(word)
    return list(groups.values())


def _normalise_spelling(word: str) -> str:
    """Return one form for all spellings that differ only in case, in Unicode form or in invisible characters."""
    return "".join(filter(is_visible, unicodedata.normalize("NFKC", word).casefold()))
