"""`Grid`, the cells of a file whose columns have no names, and the error to raise when it is unclear what they hold.

That error shows the file's first rows, and suggests a value for `--columns`. The suggestion is only ever printed, so it
can be bolder than the guesses in `guessing.py`, which are acted on.
"""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError
from probestore.core.resources.names import SKIP_COLUMN, SPLIT_VALUES
from probestore.extract.corpora.detection import column_kinds as kinds
from probestore.extract.corpora.detection.column_kinds import Column
from probestore.extract.corpora.detection.tag_sets import holds_entity_tags
from probestore.extract.corpora.detection.target_words import find_target_columns, locate_in_word, split_words
from probestore.extract.corpora.text_files import format_excerpt
from probestore.store.records import SECOND_TEXT

_ROWS_SHOWN = 4
_ROWS_TO_SEARCH_FOR_A_WORD = 50
# The words are taken to be in the first column whose count of distinct words is at least this share of the highest.
_MIN_RELATIVE_VARIETY = 0.8
_NO_FLAG_READS_IT = (
    "A row seems to hold three texts or more, or a word of its text with no index. A probe reads one text, a pair, or "
    "a target word: export the columns text and label, with second_text for a pair or target_index for a word"
)


@dataclass(frozen=True)
class Grid:
    """A file's cells, by column, without its empty rows.

    Attributes
    ----------
    origin
        The file's path, for messages.
    columns
        The cells of each column, from left to right.
    line_numbers
        Each row's line in the file.
    block_starts
        For each row, whether it is the first or follows an empty row. Where each row is a word, these rows start
        sentences.
    header_positions
        The index of the `pos` column and of the `ner` column, if a CoNLL file has a header line that names them.
    """

    origin: object
    columns: Sequence[Column]
    line_numbers: Sequence[int]
    block_starts: NDArray[np.bool_]
    header_positions: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def from_rows(cls, origin: object, rows: Sequence[Sequence[str]], block_starts: NDArray[np.bool_]) -> "Grid":
        """Build a grid that serves only for an error message. Short rows are padded, and there are no line numbers."""
        columns = list(zip_longest(*rows, fillvalue=""))
        return cls(origin, columns, [], block_starts)

    def build_error(self, cause: str, other_remedy: str = "") -> ProbestoreError:
        """Return an error that gives `cause`, shows the first rows, and suggests a `--columns` that would read them."""
        flag = self.suggest_flag()
        advice = f"Name its columns, such as {flag} (`{SKIP_COLUMN}` skips one)" if flag else _NO_FLAG_READS_IT
        return ProbestoreError(
            f"{self.origin}: {cause} It starts:\n{self.format_first_rows()}\n{advice}{other_remedy}."
        )

    def suggest_flag(self) -> str:
        """Return the likeliest `--columns` flag, quoted for a shell, or "" if it would lose part of an item."""
        names = self.suggest_names()
        return f"--columns {shlex.quote(','.join(names))}" if names else ""

    def suggest_names(self) -> list[str]:
        """Return the likeliest name for each column, or none if those would lose part of an item."""
        return _ColumnSuggester(self).suggest_names()

    def format_first_rows(self) -> str:
        """Return the first few rows as indented lines."""
        column_tops = [column[:_ROWS_SHOWN] for column in self.columns]
        lines = []
        for row in zip(*column_tops, strict=True):
            cells = [format_excerpt(cell, 40) for cell in row]
            lines.append("  " + format_excerpt(" | ".join(cells), 160))
        return "\n".join(lines)


class _ColumnSuggester:
    """Finds the likeliest name for each column of a grid, one name at a time. Columns are given by their index."""

    def __init__(self, grid: Grid) -> None:
        self.columns = [column[: kinds.ROWS_TO_JUDGE] for column in grid.columns]
        self.block_starts = grid.block_starts[: len(self.columns[0])]
        self.names = [SKIP_COLUMN] * len(self.columns)
        # The columns that hold something, and have no name yet.
        self.unnamed = [index for index, column in enumerate(self.columns) if not kinds.is_mostly_placeholders(column)]
        if not self.unnamed:
            self.unnamed = [0]

    def suggest_names(self) -> list[str]:
        """Return a name for each column, as `--columns` takes them, or none if no names keep all of an item."""
        if len(self.unnamed) > 1:
            self._name_first("split", [index for index in self.unnamed if _holds_split_names(self.columns[index])])
        target_columns = find_target_columns(self.columns)
        text_columns = [index for index in self.unnamed if kinds.holds_texts(self.columns[index])]
        if target_columns:
            for name, index in target_columns._asdict().items():
                self._name_first(name, [index])
            self._name_labels()
        elif text_columns:
            if len(text_columns) > 2 or self._has_word_of_text(text_columns[0]):
                return []
            self._name_first("text", text_columns)
            self._name_first(SECOND_TEXT, text_columns[1:])
            if len(text_columns) == 2:
                self._name_first("score", [index for index in self.unnamed if _holds_fractions(self.columns[index])])
            self._name_labels()
        else:
            word_column = self._name_word()
            id_columns = self._name_ids(word_column)
            self._name_tags(word_column, id_columns)
        return self.names

    def _name_first(self, name: str, candidates: Sequence[int]) -> None:
        """Give `name` to the first of the candidate columns, if there is one."""
        if candidates:
            self.names[candidates[0]] = name
            self.unnamed = [index for index in self.unnamed if index != candidates[0]]

    def _has_word_of_text(self, text_column: int) -> bool:
        """Return whether, in nearly every row, some column holds one of the text's own words."""
        texts = [split_words(text) for text in self.columns[text_column][:_ROWS_TO_SEARCH_FOR_A_WORD]]
        for index in self.unnamed:
            column = self.columns[index][:_ROWS_TO_SEARCH_FOR_A_WORD]
            found = 0
            for cell, words in zip(column, texts, strict=True):
                found += any(locate_in_word(cell, word) for word in words)
            if index != text_column and not kinds.is_mostly_numbers(column) and found > 0.8 * len(column):
                return True
        return False

    def _name_labels(self) -> None:
        """Name the remaining column with the fewest classes `label` or, if several hold 0 and 1, all of those."""
        indicators = [index for index in self.unnamed if kinds.holds_zeros_and_ones(self.columns[index])]
        if len(indicators) >= kinds.MIN_INDICATOR_COLUMNS:
            for index in indicators:
                self._name_first(f"label{index + 1}", [index])
            return
        class_counts = {index: len(set(self.columns[index])) for index in self.unnamed}
        # A column with a single value is the last choice.
        self._name_first(
            "label", sorted(class_counts, key=lambda index: (class_counts[index] == 1, class_counts[index]))
        )

    def _name_word(self) -> int:
        """Name the column of words, and return its index."""
        candidates = [index for index in self.unnamed if not kinds.holds_known_tags(self.columns[index])]
        variety = {index: kinds.count_distinct_words(self.columns[index]) for index in candidates or self.unnamed}
        threshold = _MIN_RELATIVE_VARIETY * max(variety.values())
        self._name_first("word", [index for index in variety if variety[index] >= threshold])
        return self.names.index("word")

    def _name_ids(self, word_column: int) -> list[int]:
        """Name a column before the words that identifies documents, sentences or words.

        Return the columns before the words whose value stays the same through a sentence.
        """
        earlier = [index for index in self.unnamed if index < word_column]
        repeating = []
        for index in earlier:
            column = self.columns[index]
            if not kinds.holds_known_tags(column) and kinds.repeats_within_sentences(column, self.block_starts):
                repeating.append(index)
        if self.block_starts[1:].any():  # Empty rows already end the sentences.
            self._name_first(
                "document", [index for index in repeating if not kinds.holds_integers(self.columns[index])]
            )
        elif repeating:
            self._name_first("sentence", [repeating[-1]])
        else:
            self._name_first("index", [index for index in earlier if kinds.holds_integers(self.columns[index])])
        return repeating

    def _name_tags(self, word_column: int, id_columns: Sequence[int]) -> None:
        """Name the columns of entity tags and of parts of speech."""
        entity_columns = []
        tag_columns = []
        for index in self.unnamed:
            column = self.columns[index]
            # Skip ids, and other forms of the words, such as lemmas.
            if index in id_columns or kinds.holds_forms_of(column, self.columns[word_column]):
                continue
            if holds_entity_tags(column):
                entity_columns.append(index)
            elif not kinds.holds_grammar(column):  # Not heads, dependency relations or morphological features.
                tag_columns.append(index)
        # Chunks are phrase tags such as B-NP, which look like entity tags.
        self._name_first("ner", [index for index in entity_columns if not kinds.holds_chunks(self.columns[index])])

        candidates = [index for index in tag_columns if _holds_recurring_pos(self.columns[index])]
        if not candidates:
            candidates = [index for index in tag_columns if index > word_column]
        # Universal tags are preferred, and then a column after the words.
        candidates.sort(key=lambda index: (not kinds.holds_upos(self.columns[index]), index < word_column))
        self._name_first("pos", candidates)


def _holds_fractions(column: Column) -> bool:
    return kinds.is_mostly_numbers(column) and any("." in cell for cell in column)


def _holds_split_names(column: Column) -> bool:
    return all(cell.lower() in SPLIT_VALUES for cell in column)


def _holds_recurring_pos(column: Column) -> bool:
    """Return whether the column looks like parts of speech, and at least one of them occurs twice."""
    return kinds.looks_like_pos(column) and len(set(column)) < len(column)
