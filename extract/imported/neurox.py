"""Read the activations that the NeuroX toolkit writes to HDF5, and match them to a corpus's words.

Such a file has a numbered array of the shape (layer, word, dim) for each line of NeuroX's input. Its index gives each
line's text only as subwords, which may be lower-cased, unknown or spelt as bytes. So a split is found by the order and
the lengths of its sentences, and the subwords only confirm the match.
"""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from tokenizers.decoders import ByteLevel

from probestore.common.errors import ProbestoreError, join_names, summarise_error
from probestore.extract.corpora.loading import Split
from probestore.extract.corpora.text_files import format_excerpt
from probestore.extract.imported.vector_source import MatchedSplit, Rows, find_part

_INDEX_NAME = "sentence_to_index"  # A dataset that holds JSON: from each line's subwords to the name of its array.
# Matches what NeuroX appends to a repeated line, and tokens such as [UNK], <unk> and <0xE1>.
_NOT_TEXT = re.compile(r" \(Occurrence \d+\)$|\[UNK\]|<[^<>\s]*>")


def _plain_letters(text: str) -> str:
    """Reduce a text to what every tokenizer keeps: letters and digits, with no case or diacritics."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def _is_subsequence(part: str, whole: str) -> bool:
    """Return whether the characters of `part` come in `whole` in the same order, though perhaps with gaps."""
    remaining = iter(whole)
    return all(character in remaining for character in part)  # Each search goes on where the last one stopped.


@dataclass(frozen=True)
class _Line:
    """One line of NeuroX's input, which is one sentence, and where its array is."""

    path: Path
    array_name: str
    subwords: str
    depth: int  # The number of layers.
    word_count: int
    dim: int

    @cached_property
    def _spellings(self) -> list[str]:
        """The letters of its subwords: as they stand, and decoded as byte-level BPE."""
        text = _NOT_TEXT.sub("", self.subwords)
        return [_plain_letters(text), _plain_letters(ByteLevel().decode(text.split()))]

    def could_be(self, word_count: int, letters: str) -> bool:
        """Return whether it could be a sentence with this many words and these letters.

        A tokenizer may drop letters, but adds none.
        """
        return word_count == self.word_count and any(_is_subsequence(spelling, letters) for spelling in self._spellings)


class NeuroxActivations:
    """A `VectorSource` for one or more of NeuroX's files. Its rows are the words of all their lines, in order."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._lines: list[_Line] = []
        for path in dict.fromkeys(paths):
            self._lines += _read_lines(path)
        shapes = {(line.depth, line.dim) for line in self._lines}
        if len(shapes) != 1:
            raise ProbestoreError(f"{join_names(paths)} must hold sentences, all with the same layers and dimensions.")
        self.depth, self.dim = shapes.pop()
        self.dtype = np.dtype(np.float32)
        # The first row of each line, and then the number of rows.
        self._boundaries = np.cumsum([0] + [line.word_count for line in self._lines])
        self.row_count = int(self._boundaries[-1])
        self._line_by_first_row = dict(zip(self._boundaries[:-1].tolist(), self._lines, strict=True))

    def match(self, splits: Sequence[Split]) -> list[MatchedSplit]:
        """Find the rows of each split of words."""
        word_splits = [split for split in splits if split.unit == "word"]
        if not word_splits:
            raise ProbestoreError(
                f"NeuroX's activations are for words, and {splits[0].corpus} is read as whole texts. Give --data and "
                "--task for labelled words."
            )
        return [MatchedSplit(split, self._find_rows(split)) for split in word_splits]

    def _find_rows(self, split: Split) -> Rows:
        """Return the row of each of a split's words. Raise unless the split is found exactly once."""
        split_name = f"{split.corpus} {split.language} {split.name}"
        sentences = split.table.groupby("sentence")["text"].agg(list).tolist()
        # NeuroX may have read the whole file that the split was drawn from, or the split alone.
        offsets_in_file = split.positions - split.positions[0]  # `positions` numbers the words among all the corpus's.
        offsets_in_split = np.arange(len(split.table))
        most_matched = 0
        for offsets in (offsets_in_file, offsets_in_split):
            starts, matched_count = self._find_starts(sentences, offsets)
            if len(starts) > 1:
                paths = [self._line_by_first_row[row].path for row in starts]
                raise ProbestoreError(
                    f"{split_name} stands more than once in {join_names(paths)}. Give the files of one model, "
                    "each with all its layers, and each split once."
                )
            if starts:
                return starts[0] + offsets
            most_matched = max(most_matched, matched_count)
        words = sentences[most_matched]
        raise ProbestoreError(
            f"The activations do not hold the {len(words)} words of sentence {most_matched + 1} of {split_name} in "
            f"their place: '{format_excerpt(' '.join(words))}'. Give all the files that NeuroX wrote, "
            "from the corpus's "
            "sentences in order. NeuroX parts words at spaces, and cuts a sentence that is too long for the model."
        )

    def _find_starts(self, sentences: Sequence[list[str]], offsets: Rows) -> tuple[list[int], int]:
        """Return the rows at which a split could start, and the most of its sentences that matched from one row.

        `offsets` has each word's distance from the split's first word. Every line starts out as a candidate, and each
        sentence rules out the candidates from which it is not found at its offset.
        """
        candidates = list(self._line_by_first_row)
        first_word = 0
        for number, words in enumerate(sentences):
            offset = int(offsets[first_word])
            letters = _plain_letters("".join(words))
            candidates = [row for row in candidates if self._has_sentence_at(row + offset, len(words), letters)]
            if not candidates:
                return [], number
            first_word += len(words)
        return candidates, len(sentences)

    def _has_sentence_at(self, row: int, word_count: int, letters: str) -> bool:
        line = self._line_by_first_row.get(row)
        return line is not None and line.could_be(word_count, letters)

    def read(self, rows: Rows) -> NDArray[Any]:
        """Return the vectors of some rows, in the shape (layer, row, dim). Each file is opened once."""
        values = np.empty((self.depth, len(rows), self.dim), self.dtype)
        line_of_row = np.searchsorted(self._boundaries, rows, "right") - 1
        line_numbers_by_path: dict[Path, list[int]] = {}
        for number in np.unique(line_of_row).tolist():
            line_numbers_by_path.setdefault(self._lines[number].path, []).append(number)
        for path, line_numbers in line_numbers_by_path.items():
            with _open_hdf5(path) as file:
                for number in line_numbers:
                    line = self._lines[number]
                    array = file[line.array_name][()].reshape(line.depth, line.word_count, line.dim)
                    is_in_line = line_of_row == number
                    values[:, is_in_line] = array[:, rows[is_in_line] - self._boundaries[number]]
        return values

    def describe_row(self, row: int) -> str:
        """Return the file, the array and the word that a row is, for a message."""
        line_number, word = find_part(self._boundaries, row)
        line = self._lines[line_number]
        return f"row {word} (counting from 0) of the array '{line.array_name}' in {line.path}"


@contextmanager
def _open_hdf5(path: Path) -> Iterator[Any]:
    """Open a file for reading, and turn any fault that the block meets in it into one message."""
    try:
        with h5py.File(path, "r") as file:
            yield file
    except (OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise ProbestoreError(
            f"{path} is not as NeuroX writes its activations ({summarise_error(error)}). "
            "Let NeuroX write it again, to its end, or save the vectors as .npy."
        ) from None


def _read_lines(path: Path) -> list[_Line]:
    """Read a file's index and the shapes of its arrays, in the order of NeuroX's input."""
    lines = []
    with _open_hdf5(path) as file:
        array_name_by_subwords = json.loads(file[_INDEX_NAME][0])
        for subwords, array_name in sorted(array_name_by_subwords.items(), key=lambda entry: int(entry[1])):
            shape = file[array_name].shape
            if len(shape) == 2:  # A file of one layer has no axis for layers.
                shape = (1, *shape)
            depth, word_count, dim = shape
            lines.append(_Line(path, array_name, subwords, depth, word_count, dim))
    return lines
