"""What a column's first rows look like: numbers, placeholders, tags of some kind, or words."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from probestore.extract.corpora.detection.tag_sets import UPOS, holds_entity_tags

Column = Sequence[str]
ROWS_TO_JUDGE = 2000
_PLACEHOLDERS = {"", "_", "-", "--", "*", "-X-"}
_CHUNKS = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP", "NC", "VC", "PC"}
_SUBJECTS = {"nsubj", "sbj"}
_FEWEST_IN_A_TAG_SET = 9


def _share(column: Column, test: Callable[[str], object]) -> float:
    counts = Counter(column[:ROWS_TO_JUDGE])
    return sum(count for cell, count in counts.items() if test(cell)) / max(counts.total(), 1)


def variety(column: Column) -> int:
    """How many distinct cells have letters and no digits, as words do and ids do not."""
    cells = set(column[:ROWS_TO_JUDGE])
    return sum(any(map(str.isalpha, cell)) and not any(map(str.isdigit, cell)) for cell in cells)


def is_numbers(column: Column) -> bool:
    return all(re.fullmatch(r"[0-9]{1,18}", cell) for cell in set(column))


def is_mostly_numbers(column: Column) -> bool:
    return _share(column, re.compile(r"\d[\d.eE+-]*").fullmatch) > 0.5


def is_blank(column: Column) -> bool:
    return set(column) <= _PLACEHOLDERS


def is_placeholder(column: Column) -> bool:
    return _share(column, _PLACEHOLDERS.__contains__) > 0.5 and not holds_entity_tags(column)


def is_texts(column: Column) -> bool:
    return _share(column, lambda cell: " " in cell) > 0.5


def upos_share(column: Column) -> float:
    return _share(column, lambda cell: cell.upper() in UPOS)


def is_known_tags(column: Column) -> bool:
    return upos_share(column) > 0.5 or holds_entity_tags(column[:ROWS_TO_JUDGE])


def is_like_pos(column: Column) -> bool:
    """Most tag sets start their nouns with N and their verbs with V. Any has many tags, and none for most words."""
    counts = Counter(column[:ROWS_TO_JUDGE])
    is_spread = len(counts) >= _FEWEST_IN_A_TAG_SET and 2 * max(counts.values()) < counts.total()
    return is_spread or _share(column, lambda cell: cell[:1] in ("N", "V", "n", "v")) >= 0.1


def is_grammar(column: Column) -> bool:
    """Whether it holds heads, relations or features, which stand beside parts of speech in treebanks."""
    is_relations = not _SUBJECTS.isdisjoint(cell.lower() for cell in set(column[:ROWS_TO_JUDGE]))
    return is_numbers(column) or is_relations or _share(column, re.compile(r"\w+=").match) > 0.2


def is_chunks(column: Column) -> bool:
    kinds = {tag[2:].upper() for tag in set(column) if tag[1:2] in ("-", "_")}
    return 2 * len(kinds & _CHUNKS) > len(kinds)


def repeats(column: Column, starts: NDArray[np.bool_]) -> bool:
    """Whether most rows repeat the one above in their sentence, as the name of a document does."""
    inside = np.flatnonzero(~starts[:ROWS_TO_JUDGE]).tolist()
    return len(inside) > 2 and sum(column[at] == column[at - 1] for at in inside) > 0.7 * len(inside)


def resembles(column: Column, words: Column) -> bool:
    """Whether it holds forms of the words, such as their lemmas."""
    pairs = [(cell.casefold(), word.casefold()) for cell, word in zip(column[:ROWS_TO_JUDGE], words, strict=False)]
    pairs = [(cell, word) for cell, word in pairs if len(word) > 1 and word.isalpha()]
    alike = sum(len(cell) > 1 and (cell in word or cell[:3] == word[:3]) for cell, word in pairs)
    return 2 * alike > len(pairs)


def is_more_like_words(column: Column, other: Column) -> bool:
    """Whether it is far more varied than the `other`, and than a set of tags would be."""
    is_varied = variety(column) > max(2 * variety(other), 7, min(len(column), ROWS_TO_JUDGE) / 8)
    return is_varied and not is_known_tags(column) and not is_grammar(column)
