"""Where each word stands in the text that a model is given."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from probestore.extract.models.encoder import Block


@dataclass(frozen=True)
class Spelt:
    """A sentence's text, and its parts: words, or multiword tokens that their words do not spell."""

    text: str
    parts: Sequence[str]
    ends: NDArray[np.int64]  # Of each part, in characters.
    glued: NDArray[np.bool_]  # Whether the next part follows with no space.
    part_of_word: NDArray[np.int64]


def spell(block: Block) -> list[Spelt]:
    if block.unit == "sentence":
        return [_of_text(text) for text in block.sentences]
    if block.written is None:
        return [_of_words(words) for words in block.sentences]
    return [_as_written(words, written) for words, written in zip(block.sentences, block.written, strict=True)]


def _spaced(text: str, words: Sequence[str], ends: Sequence[int] | NDArray[np.int64]) -> Spelt:
    return Spelt(text, words, np.asarray(ends, np.int64), np.zeros(len(words), bool), np.arange(len(words)))


def _of_text(text: str) -> Spelt:
    matches = list(re.finditer(r"\S+", text))
    return _spaced(text, [match[0] for match in matches], [match.end() for match in matches])


def _of_words(words: Sequence[str]) -> Spelt:
    ends = np.cumsum([len(word) + bool(word) for word in words]) - 1
    return _spaced(" ".join(filter(None, words)), words, ends.clip(min=0))


def _as_written(words: Sequence[str], written: Sequence[str]) -> Spelt:
    parts: list[str] = []
    part_of_word: list[int] = []
    ends, glued, position = [], [], 0
    firsts = [at for at, token in enumerate(written) if token or not at]
    for first, stop in pairwise([*firsts, len(words)]):
        token, own = written[first].removesuffix(" "), words[first:stop]
        is_spelt = "".join(own) == token
        part_of_word += range(len(parts), len(parts) + len(own)) if is_spelt else [len(parts)] * len(own)
        for part in own if is_spelt else [token]:
            position += len(part)
            parts.append(part)
            ends.append(position)
            glued.append(True)
        if token != written[first]:
            position, glued[-1] = position + 1, False
    text = "".join(written).removesuffix(" ")
    return Spelt(text, parts, np.array(ends, np.int64), np.array(glued, bool), np.array(part_of_word, np.int64))
