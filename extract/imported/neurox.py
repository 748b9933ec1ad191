"""NeuroX's HDF5 activations: an array for each sentence, shape (layer, word, dim), and an index of the sentences."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from probestore.errors import ProbestoreError, first_line, listing
from probestore.extract.corpora.loading import Split
from probestore.extract.corpora.text import shown
from probestore.extract.imported.vectors import Rows

_INDEX = "sentence_to_index"
_REPEAT = re.compile(r" \(Occurrence \d+\)$")  # Ends the text of a sentence that has come before.


@dataclass(frozen=True)
class _Sentence:
    path: Path
    name: str  # Of its array.
    text: str
    shape: tuple[int, ...]  # (layer, word, dim)


class Activations:
    """Sentences are found by their words, so their order and their files do not matter."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._sentences = [sentence for path in paths for sentence in _sentences_in(path)]
        if len(shapes := {(own.shape[0], own.shape[2]) for own in self._sentences}) != 1:
            raise ProbestoreError(f"{listing(paths)} must hold sentences, all with the same layers and dimensions.")
        self.depth, self.dim = shapes.pop()
        self.dtype = np.dtype(np.float32)
        self._edges = np.cumsum([0, *(own.shape[1] for own in self._sentences)])
        self._by_text: dict[str, int] = {}
        for at, sentence in enumerate(self._sentences):
            known = self._by_text.setdefault(_key(sentence.text), at)
            if self._sentences[known].path != sentence.path and not self._are_alike(known, at):
                raise ProbestoreError(
                    f"{self._sentences[known].path} and {sentence.path} have different vectors for "
                    f"'{shown(sentence.text)}'. Give the files of one model, with all its layers in each."
                )

    def _are_alike(self, *sentences: int) -> bool:
        one, other = (self.read(np.arange(self._edges[at], self._edges[at + 1])) for at in sentences)
        return one.shape == other.shape and np.linalg.norm(one - other) <= 0.01 * np.linalg.norm(one)

    def match(self, splits: Sequence[Split]) -> list[tuple[Split, Rows]]:
        if not (own := [split for split in splits if split.unit == "word"]):
            raise ProbestoreError(
                f"NeuroX's activations are for words, and {splits[0].corpus} is read as whole texts. Give --data and "
                "--task for labelled words."
            )
        return [(split, np.concatenate(list(self._rows_of(split)))) for split in own]

    def _rows_of(self, split: Split) -> Iterator[Rows]:
        for number, words in split.table.groupby("sentence")["text"].agg(list).items():
            text = " ".join(words)
            place = f"sentence {number + 1} of {split.corpus} {split.language} {split.name} ('{shown(text)}')"
            if (at := self._by_text.get(_key(text))) is None:
                raise ProbestoreError(
                    f"The activations lack {place}. Give NeuroX each sentence of each split as its words with a space "
                    "between them, and give all the files that it wrote."
                )
            if (count := self._sentences[at].shape[1]) != len(words):
                raise ProbestoreError(
                    f"{self._sentences[at].path} has {count} vectors for the {len(words)} words of {place}. NeuroX "
                    "parts words at spaces, and cuts a sentence that is too long for the model. Mend or remove it."
                )
            yield np.arange(self._edges[at], self._edges[at + 1])

    def read(self, rows: Rows) -> NDArray[Any]:
        values = np.empty((self.depth, len(rows), self.dim), self.dtype)
        holders = np.searchsorted(self._edges, rows, "right") - 1
        wanted = np.unique(holders).tolist()
        for path in dict.fromkeys(self._sentences[at].path for at in wanted):
            with _opened(path) as file:
                for at in (at for at in wanted if self._sentences[at].path == path):
                    sentence, own = self._sentences[at], holders == at
                    values[:, own] = file[sentence.name][()].reshape(sentence.shape)[:, rows[own] - self._edges[at]]
        return values

    def place(self, row: int) -> str:
        at = int(np.searchsorted(self._edges, row, "right")) - 1
        sentence = self._sentences[at]
        return f"row {row - self._edges[at]} (counting from 0) of the array '{sentence.name}' in {sentence.path}"


def _key(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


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


def _sentences_in(path: Path) -> list[_Sentence]:
    found = []
    with _opened(path) as file:
        for text, name in json.loads(file[_INDEX][0]).items():
            # A file of one layer has no axis for layers.
            layers, words, dim = (1, *shape) if len(shape := file[name].shape) == 2 else shape
            found.append(_Sentence(path, name, _REPEAT.sub("", text), (layers, words, dim)))
    return found
