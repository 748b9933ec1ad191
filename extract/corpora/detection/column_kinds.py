"""Tests of what a column's values look like: numbers, placeholders, tags of some kind, lemmas or words.

These are heuristics for files that have no header. `guessing.py` combines them to decide which column is which. Most
look only at a column's first `ROWS_TO_JUDGE` cells.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from probestore.core.tasks.numeric_labels import MISSING_VALUES
from probestore.extract.corpora.detection.tag_sets import UPOS, has_span_prefix, holds_entity_tags

Column = Sequence[str]
ROWS_TO_JUDGE = 2000
MIN_INDICATOR_COLUMNS = 3  # So many columns of 0 and 1 are taken, with no flag, for the labels of one task.

_INTEGER = re.compile(r"[0-9]{1,18}")  # At most 18 digits, so that it fits an int64.
_NUMBER = re.compile(r"\d[\d.eE+-]*")
_ZERO_OR_ONE = re.compile(r"[01]([.,]0+)?([eE][+-]?0+)?")  # Also as pandas and NumPy write them.
_FEATURE = re.compile(r"\w+=")  # The start of `Case=Nom`.
_PLACEHOLDERS = {"", "_", "-", "--", "*", "-X-"}
_CHUNK_TYPES = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP", "NC", "VC", "PC"}
_SUBJECT_RELATIONS = {"nsubj", "sbj"}

_MIN_POS_TAGS = 9  # The fewest distinct tags that a part-of-speech tag set has.
_MIN_SHARE_OF_NOUNS_AND_VERBS = 0.1
_MIN_SHARE_WITH_FEATURES = 0.2
_MIN_SHARE_OF_REPEATS = 0.7
_MIN_DISTINCT_WORDS = 8
_MAX_ROWS_PER_DISTINCT_WORD = 8
_STEM_LENGTH = 3
_MAX_WORDS_IN_COLUMN_NAME = 3


def _measure_share(column: Column, test: Callable[[str], object]) -> float:
    """Return the share of the column's first cells that pass `test`."""
    counts = Counter(column[:ROWS_TO_JUDGE])
    passing = sum(count for cell, count in counts.items() if test(cell))
    return passing / max(counts.total(), 1)


def count_distinct_words(column: Column) -> int:
    """Count the distinct cells that have letters and no digits, as words do and ids do not."""
    cells = set(column[:ROWS_TO_JUDGE])
    return sum(any(map(str.isalpha, cell)) and not any(map(str.isdigit, cell)) for cell in cells)


def holds_integers(column: Column) -> bool:
    """Return whether every cell is a whole number without a sign."""
    return all(_INTEGER.fullmatch(cell) for cell in set(column))


def is_number(cell: str) -> bool:
    """Return whether a cell is a number, with any sign and either decimal mark."""
    return bool(_NUMBER.fullmatch(cell.lstrip("+−-").replace(",", ".")))


def could_be_a_name(cell: str) -> bool:
    """Return whether a cell is short enough to be the name of a column, rather than a sentence."""
    return len(cell.split()) <= _MAX_WORDS_IN_COLUMN_NAME


def holds_texts(column: Column) -> bool:
    """Return whether the column holds sentences, and not just a few labels of two words such as `not sure`."""
    cells = column[:ROWS_TO_JUDGE]
    is_varied = 2 * len(set(cells)) > len(cells)
    return holds_sentences(column) and (is_varied or _measure_share(column, lambda cell: cell.count(" ") > 1) > 0.5)


def is_zero_or_one(cell: str) -> bool:
    return bool(_ZERO_OR_ONE.fullmatch(cell))


def holds_zeros_and_ones(column: Column, max_share_of_others: float = 0.5) -> bool:
    """Return whether the column says of each row whether one label applies. It may have a few mistyped cells."""
    filled = [cell for cell in column if cell.lower() not in MISSING_VALUES]
    other_count = sum(not is_zero_or_one(cell) for cell in filled)
    return 2 * other_count < len(filled) and other_count <= max(1, max_share_of_others * len(filled))


def is_constant_within_sentences(column: Column, sentence_starts: NDArray[np.bool_]) -> bool:
    """Return whether the column changes only where a sentence starts, and does change, as a sentence's label does."""
    later_rows = np.flatnonzero(~sentence_starts).tolist()
    if len(later_rows) <= 2 or len(set(column)) < 2:  # Too few to tell.
        return False
    return all(column[row] == column[row - 1] for row in later_rows)


def is_mostly_numbers(column: Column) -> bool:
    """Return whether most cells are numbers, whole or not."""
    return _measure_share(column, _NUMBER.fullmatch) > 0.5


def is_all_placeholders(column: Column) -> bool:
    """Return whether every cell is empty, or a placeholder such as `_`."""
    return set(column) <= _PLACEHOLDERS


def is_mostly_placeholders(column: Column) -> bool:
    """Return whether most cells are placeholders. In a column of entity tags, `_` may mean O, and does not count."""
    return _measure_share(column, lambda cell: cell in _PLACEHOLDERS) > 0.5 and not holds_entity_tags(column)


def holds_sentences(column: Column) -> bool:
    """Return whether most cells have several words."""
    return _measure_share(column, lambda cell: " " in cell) > 0.5


def measure_upos_share(column: Column) -> float:
    """Return the share of cells that are universal part-of-speech tags, such as NOUN."""
    return _measure_share(column, lambda cell: cell.upper() in UPOS)


def holds_upos(column: Column) -> bool:
    """Return whether most cells are universal part-of-speech tags."""
    return measure_upos_share(column) > 0.5


def holds_known_tags(column: Column) -> bool:
    """Return whether the column holds universal part-of-speech tags or entity tags."""
    return holds_upos(column) or holds_entity_tags(column[:ROWS_TO_JUDGE])


def looks_like_pos(column: Column) -> bool:
    """Return whether the column could hold parts of speech in some tag set that we do not know.

    Any such set has many tags, none of which covers half of the words. Most also start nouns with N and verbs with V.
    """
    counts = Counter(column[:ROWS_TO_JUDGE])
    if len(counts) >= _MIN_POS_TAGS and 2 * max(counts.values()) < counts.total():
        return True
    noun_and_verb_share = _measure_share(column, lambda cell: cell.startswith(("N", "V", "n", "v")))
    return noun_and_verb_share >= _MIN_SHARE_OF_NOUNS_AND_VERBS


def holds_grammar(column: Column) -> bool:
    """Return whether the column holds heads, dependency relations or features, as treebanks have beside their tags."""
    has_relations = any(cell.lower() in _SUBJECT_RELATIONS for cell in set(column[:ROWS_TO_JUDGE]))
    return holds_integers(column) or has_relations or _measure_share(column, _FEATURE.match) > _MIN_SHARE_WITH_FEATURES


def holds_chunks(column: Column) -> bool:
    """Return whether a column of span tags marks phrases, such as `B-NP`, rather than entities."""
    span_types = {tag[2:].upper() for tag in set(column) if has_span_prefix(tag)}
    return 2 * len(span_types & _CHUNK_TYPES) > len(span_types)


def repeats_within_sentences(column: Column, sentence_starts: NDArray[np.bool_]) -> bool:
    """Return whether most cells repeat the one above in their sentence, as the name of a document does."""
    later_rows = np.flatnonzero(~sentence_starts[:ROWS_TO_JUDGE]).tolist()
    if len(later_rows) <= 2:  # Too few to tell.
        return False
    repeats = sum(column[row] == column[row - 1] for row in later_rows)
    return repeats > _MIN_SHARE_OF_REPEATS * len(later_rows)


def holds_forms_of(column: Column, words: Column) -> bool:
    """Return whether the column holds other forms of `words`, such as their lemmas."""
    compared = 0
    similar = 0
    for cell, word in zip(column[:ROWS_TO_JUDGE], words, strict=False):
        cell = cell.casefold()
        word = word.casefold()
        if len(word) < 2 or not word.isalpha():
            continue
        compared += 1
        if len(cell) > 1 and (cell in word or cell[:_STEM_LENGTH] == word[:_STEM_LENGTH]):
            similar += 1
    return 2 * similar > compared


def is_more_like_words(column: Column, other: Column) -> bool:
    """Return whether `column` is far more varied than `other`, and more varied than a set of tags would be."""
    distinct = count_distinct_words(column)
    rows = min(len(column), ROWS_TO_JUDGE)
    is_more_varied = distinct > 2 * count_distinct_words(other)
    is_too_varied_for_tags = distinct >= _MIN_DISTINCT_WORDS and distinct > rows / _MAX_ROWS_PER_DISTINCT_WORD
    return is_more_varied and is_too_varied_for_tags and not holds_known_tags(column) and not holds_grammar(column)
