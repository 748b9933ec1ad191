"""NeuroX's HDF5 activations: a numbered array for each line of its input, of the shape (layer, word, dim).

Its index names each line by subwords, which may be lower-cased, unknown or spelt as bytes. So text is found by the
order and the lengths of its sentences, and those names only confirm it.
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

from probestore.common.errors import ProbestoreError, first_line, listing
from probestore.extract.corpora.loading import Split
from probestore.extract.corpora.text_files import shown
from probestore.extract.imported.vector_source import Rows

_INDEX = "sentence_to_index"
# What follows a line that has come before, and tokens such as [UNK], <unk> and <0xE1>.
_NOT_TEXT = re.compile(r" \(Occurrence \d+\)$|\[UNK\]|<[^<>\s]*>")


def _letters(text: str) -> str:
    """What any tokenizer keeps of a text: no case, marks or punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


@dataclass(frozen=True)
class _Line:
    path: Path
    name: str  # Of its array.
    subwords: str
    shape: tuple[int, ...]  # (layer, word, dim)

    @cached_property
    def _readings(self) -> list[str]:
        plain = _NOT_TEXT.sub("", self.subwords)
        return [_letters(plain), _letters(ByteLevel().decode(plain.split()))]

    def could_be(self, words: int, letters: str) -> bool:
        """A tokenizer may drop letters, but adds none."""

        def is_within(reading: str) -> bool:
            rest = iter(letters)
            return all(letter in rest for letter in reading)

        return words == self.shape[1] and any(map(is_within, self._readings))


class Activations:
    """The words of all the files are its rows, one after another."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._lines = [line for path in dict.fromkeys(paths) for line in _lines_in(path)]
        if len(shapes := {(line.shape[0], line.shape[2]) for line in self._lines}) != 1:
            raise ProbestoreError(f"{listing(paths)} must hold sentences, all with the same layers and dimensions.")
        self.depth, self.dim = shapes.pop()
        self.dtype = np.dtype(np.float32)
        self._edges = np.cumsum([0, *(line.shape[1] for line in self._lines)])
        self.count = int(self._edges[-1])
        self._starting_at = dict(zip(self._edges.tolist(), self._lines, strict=False))

    def match(self, splits: Sequence[Split]) -> list[tuple[Split, Rows]]:
        if not (own := [split for split in splits if split.unit == "word"]):
            raise ProbestoreError(
                f"NeuroX's activations are for words, and {splits[0].corpus} is read as whole texts. Give --data and "
                "--task for labelled words."
            )
        return [(split, self._rows_of(split)) for split in own]

    def _rows_of(self, split: Split) -> Rows:
        """NeuroX may have read the file that the split came from, or the split alone."""
        place = f"{split.corpus} {split.language} {split.name}"
        sentences, furthest = split.table.groupby("sentence")["text"].agg(list).tolist(), 0
        for positions in (split.positions - split.positions[0], np.arange(len(split.table))):
            firsts, found = self._first_rows(sentences, positions)
            if len(firsts) > 1:
                raise ProbestoreError(
                    f"{place} stands more than once in {listing(self._starting_at[row].path for row in firsts)}. Give "
                    "the files of one model, each with all its layers, and each split once."
                )
            if firsts:
                return firsts[0] + positions
            furthest = max(furthest, found)
        words = sentences[furthest]
        raise ProbestoreError(
            f"The activations do not hold the {len(words)} words of sentence {furthest + 1} of {place} in their place: "
            f"'{shown(' '.join(words))}'. Give all the files that NeuroX wrote, from the corpus's sentences in order. "
            "NeuroX parts words at spaces, and cuts a sentence that is too long for the model."
        )

    def _first_rows(self, sentences: Sequence[list[str]], positions: Rows) -> tuple[list[int], int]:
        """Each row from which all the sentences follow at their words' `positions`; and how many did at best."""
        firsts, word = list(self._starting_at), 0
        for number, words in enumerate(sentences):
            offset, letters = int(positions[word]), _letters("".join(words))
            lines = ((first, self._starting_at.get(first + offset)) for first in firsts)
            if not (firsts := [first for first, line in lines if line and line.could_be(len(words), letters)]):
                return [], number
            word += len(words)
        return firsts, len(sentences)

    def read(self, rows: Rows) -> NDArray[Any]:
        values = np.empty((self.depth, len(rows), self.dim), self.dtype)
        holders = np.searchsorted(self._edges, rows, "right") - 1
        wanted = np.unique(holders).tolist()
        for path in dict.fromkeys(self._lines[at].path for at in wanted):
            with _opened(path) as file:
                for at in (at for at in wanted if self._lines[at].path == path):
                    line, own = self._lines[at], holders == at
                    values[:, own] = file[line.name][()].reshape(line.shape)[:, rows[own] - self._edges[at]]
        return values

    def place(self, row: int) -> str:
        at = int(np.searchsorted(self._edges, row, "right")) - 1
        line = self._lines[at]
        return f"row {row - self._edges[at]} (counting from 0) of the array '{line.name}' in {line.path}"


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with h5py.File(path, "r") as file:
            yield file
    except (OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise ProbestoreError(
            f"{path} is not as NeuroX writes its activations ({first_line(error)}). Let NeuroX write it again, to its "
            "end, or save the vectors as .npy."
        ) from None


def _lines_in(path: Path) -> list[_Line]:
    found = []
    with _opened(path) as file:
        for subwords, name in sorted(json.loads(file[_INDEX][0]).items(), key=lambda entry: int(entry[1])):
            # A file of one layer has no axis for layers.
            layers, words, dim = (1, *shape) if len(shape := file[name].shape) == 2 else shape
            found.append(_Line(path, name, subwords, (layers, words, dim)))
    return found
