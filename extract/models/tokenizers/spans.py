"""Rebuilds the text of each sentence as a model is given it, and finds where each word stands in that text.

A treebank's words do not always spell its text. French "du" is the two words "de" and "le". So a text is divided into
*parts*: a part is a word, or a whole multiword token whose words do not spell it. `alignment.py` then finds each part's
subwords.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from probestore.extract.models.encoder import Block


@dataclass(frozen=True)
class SentenceSpans:
    """A sentence's text, and where its parts stand in it."""

    text: str
    parts: Sequence[str]
    ends: NDArray[np.int64]  # For each part, the position in `text` just past its last character.
    joins_next: NDArray[np.bool_]  # For each part, whether the next follows with no space.
    part_of_word: NDArray[np.int64]  # For each word, the index of its part.


def locate_words(block: Block) -> list[SentenceSpans]:
    """Return the text and the word positions of each sentence in a block.

    A block is a run of a corpus's sentences. If its `unit` is "sentence", each is a string. Otherwise each is a list of
    words, and `written`, if the corpus has it, gives their original spelling and spacing. For pairs, all the first
    texts come before all the second ones.
    """
    if block.unit == "sentence":
        return [_split_at_spaces(text) for text in (*block.sentences, *(block.second_texts or ()))]
    if block.written is None:
        return [_join_with_spaces(words) for words in block.sentences]
    return [_join_as_written(words, written) for words, written in zip(block.sentences, block.written, strict=True)]


def _make_spaced_sentence(text: str, words: Sequence[str], ends: Sequence[int] | NDArray[np.int64]) -> SentenceSpans:
    """Return the spans of a sentence in which each word is one part, with a space after it."""
    joins_next = np.zeros(len(words), bool)
    return SentenceSpans(text, words, np.asarray(ends, np.int64), joins_next, part_of_word=np.arange(len(words)))


def _split_at_spaces(text: str) -> SentenceSpans:
    matches = list(re.finditer(r"\S+", text))
    words = [match[0] for match in matches]
    ends = [match.end() for match in matches]
    return _make_spaced_sentence(text, words, ends)


def _join_with_spaces(words: Sequence[str]) -> SentenceSpans:
    """Join words with a space between them. An empty word takes no room, and ends where the one before it does."""
    text = " ".join(word for word in words if word)
    lengths_with_space = [len(word) + bool(word) for word in words]
    ends = np.cumsum(lengths_with_space) - 1
    return _make_spaced_sentence(text, words, ends.clip(min=0))


def _join_as_written(words: Sequence[str], written: Sequence[str]) -> SentenceSpans:
    """Join a treebank's sentence as it was written.

    `written` holds the text that starts at each word, with any space after it, and "" for the later words of a
    multiword token. A sentence's last token always has a space. For the words ["de", "le", "pain", "."], it is
    ["du ", "", "pain", ". "].
    """
    parts: list[str] = []
    ends: list[int] = []
    joins_next: list[bool] = []
    part_of_word: list[int] = []
    position = 0
    token_starts = [index for index, text in enumerate(written) if text or index == 0]
    for first_word, stop_word in pairwise([*token_starts, len(words)]):
        token = written[first_word].removesuffix(" ")
        token_words = words[first_word:stop_word]
        if "".join(token_words) == token:
            token_parts = token_words
            part_of_word += range(len(parts), len(parts) + len(token_words))
        else:
            token_parts = [token]
            part_of_word += [len(parts)] * len(token_words)
        for part in token_parts:
            position += len(part)
            parts.append(part)
            ends.append(position)
            joins_next.append(True)
        if written[first_word].endswith(" "):
            position += 1
            joins_next[-1] = False
    text = "".join(written).removesuffix(" ")
    return SentenceSpans(
        text, parts, np.array(ends, np.int64), np.array(joins_next, bool), np.array(part_of_word, np.int64)
    )
