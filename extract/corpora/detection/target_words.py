"""Find the target word that an index points at, and recognise a table that has one in each row.

Such a row has a text, one of its words, and that word's index among the text's words, which spaces separate.
"""

import re
import unicodedata
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

_WORD = re.compile(r"[^ \t\n]+")  # A non-breaking space, as in a French number, stays inside its word.
_INDEX = re.compile(r"([0-9]{1,7})(\.0)?")  # pandas writes 3.0 in a column that once had an empty cell.
_ROWS_TO_JUDGE = 50
_MAX_COLUMNS = 30
_MIN_SHARE_OF_MATCHES = 0.8


class TargetColumns(NamedTuple):
    """The positions of the three columns."""

    text: int
    target: int
    target_index: int


def split_words(text: str) -> list[str]:
    return _WORD.findall(text)


def parse_index(cell: str) -> int | None:
    match = _INDEX.fullmatch(cell)
    return int(match[1]) if match else None


def locate_in_word(target: str, word: str) -> tuple[int, int] | None:
    """Return where `target` starts and stops in a word that is the same, apart from letter case and punctuation."""
    start = 0
    stop = len(word)
    while start < stop and _is_punctuation(word[start]):
        start += 1
    while stop > start and _is_punctuation(word[stop - 1]):
        stop -= 1
    for span in ((0, len(word)), (start, stop), (0, stop), (start, len(word))):
        if target and _fold(word[slice(*span)]) == _fold(target):
            return span
    return None


def is_word_at(text: str, target: str, index: int | None) -> bool:
    """Return whether `target` is the word of `text` with this index, counting from 0."""
    words = split_words(text)
    return index is not None and 0 <= index < len(words) and locate_in_word(target, words[index]) is not None


def list_matches(texts: Sequence[str], targets: Sequence[str], indices: Sequence[str], first_index: int) -> list[int]:
    """Return the index of each row whose target is there, if the first word has `first_index`."""
    matches = []
    for text, target, cell in zip(texts, targets, indices, strict=True):
        index = parse_index(cell)
        if index is not None and is_word_at(text, target, index - first_index):
            matches.append(index)
    return matches


def find_target_columns(columns: Sequence[Sequence[str]]) -> TargetColumns | None:
    """Return the three columns, if in nearly all the first rows one holds the word of another at a third's index."""
    tops = [column[:_ROWS_TO_JUDGE] for column in columns[:_MAX_COLUMNS]]
    for index, indices in enumerate(tops):
        needed_count = _MIN_SHARE_OF_MATCHES * len(indices)
        if not indices or sum(parse_index(cell) is not None for cell in indices) < needed_count:
            continue
        for text, target in permutations(set(range(len(tops))) - {index}, 2):
            if not any(" " in cell for cell in tops[text]):
                continue
            for first_index in (0, 1):
                matches = list_matches(tops[text], tops[target], indices, first_index)
                # If the index never varied, any column of ones beside a text's first word would pass.
                if len(matches) >= needed_count and len(set(matches)) > 1:
                    return TargetColumns(text, target, index)
    return None


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character).startswith("P")


def _fold(word: str) -> str:
    return unicodedata.normalize("NFC", word).casefold()
