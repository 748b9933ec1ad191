"""Vectors in an array or a `.npy` file. Nothing but their order says which row of the corpus each is for."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.common import host_memory
from probestore.common.errors import ProbestoreError, first_line, listing
from probestore.common.messages import counted, say, size_in_words
from probestore.core.resources.names import SPLIT_NAMES, SPLITS, resolve
from probestore.core.resources.python_objects import LoadedData
from probestore.extract.corpora.loading import Split
from probestore.extract.imported.vector_source import Rows, files_in

_SHAPES = "Give numbers in the shape (row, dim) or (layer, row, dim)."
_WHOLE = ""  # In place of a split's name.
_DENSE_COPIES = 4  # A sparse matrix is made dense, and its rows are copied again as they are checked and written.


class Arrays:
    """One array for the whole corpus, or one for each split."""

    def __init__(self, given: Any) -> None:
        named = _by_split(given)
        self._origins = {name: _origin(name, own) for name, own in named.items()}
        self._parts = {name: _as_layers(own, self._origins[name]) for name, own in named.items()}
        if len(shapes := {(len(part), part.shape[2]) for part in self._parts.values()}) > 1:
            found = listing(f"{self._origins[name]}: {part.shape}" for name, part in self._parts.items())
            raise ProbestoreError(
                f"The splits' vectors differ in their layers or dimensions ({found}). Make them alike."
            )
        self.depth, self.dim = shapes.pop()
        self.dtype = np.result_type(*self._parts.values())
        self._edges = np.cumsum([0, *(part.shape[1] for part in self._parts.values())])
        self.count = int(self._edges[-1])

    def read(self, rows: Rows) -> NDArray[Any]:
        values = np.empty((self.depth, len(rows), self.dim), self.dtype)
        for part, start, stop in zip(self._parts.values(), self._edges, self._edges[1:], strict=False):
            own = (rows >= start) & (rows < stop)
            values[:, own] = part[:, rows[own] - start]
        return values

    def place(self, row: int) -> str:
        at = int(np.searchsorted(self._edges, row, "right")) - 1
        return f"row {row - self._edges[at]} (counting from 0) of {list(self._origins.values())[at]}"

    def match(self, splits: Sequence[Split]) -> list[tuple[Split, Rows]]:
        self._require_known_order(splits[0])
        units = sorted({split.unit for split in splits}, reverse=True)
        for unit in units:
            own = [split for split in splits if split.unit == unit]
            if self._sizes == self._wanted(own[0]):
                return [(split, split.positions) for split in own]
            # Or they are for just the languages and splits that were chosen.
            chosen = np.sort(np.concatenate([split.positions for split in own]))
            if self._sizes == {_WHOLE: len(chosen)} and not own[0].settings.max_train_sentences:
                return [(split, np.searchsorted(chosen, split.positions)) for split in own]
        raise self._wrong_length([next(split for split in splits if split.unit == unit) for unit in units])

    @property
    def _sizes(self) -> dict[str, int]:
        return {name: part.shape[1] for name, part in self._parts.items()}

    def _wanted(self, split: Split) -> dict[str, int]:
        """How many rows each array needs, for the unit of `split`."""
        sizes: Counter[str] = Counter()
        for piece in split.as_read:
            sizes[_WHOLE if _WHOLE in self._parts else piece.split or _WHOLE] += piece.sizes.get(split.unit, 0)
        return dict(sizes)

    def _require_known_order(self, split: Split) -> None:
        names = [piece.split for piece in split.as_read if piece.split]
        if len({piece.language for piece in split.as_read}) > 1:
            raise ProbestoreError(f"{split.corpus} has a file for each language. Import one --language at a time.")
        if _WHOLE not in self._parts and not names:
            raise ProbestoreError(f"{split.corpus} is one table, so give one array, in the order of its rows.")
        if _WHOLE in self._parts and len(names) > 1:
            in_order = sorted(names, key=SPLITS.index)
            if isinstance(split.settings.data, LoadedData) and names != in_order:
                raise ProbestoreError(
                    f"The splits of {split.corpus} stand as {listing(names)}, so the order of one array is unclear. "
                    'Give an array for each, as {"train": …, "dev": …, "test": …}.'
                )
            say(f"The vectors are taken to run through {', then '.join(in_order)}.")

    def _wrong_length(self, of_each_unit: Sequence[Split]) -> ProbestoreError:
        def told(sizes: Mapping[str, int], noun: str) -> str:
            return listing(counted(size, noun) + (f" for {name}" if name else "") for name, size in sizes.items())

        wanted = " in ".join(told(self._wanted(split), split.unit) for split in of_each_unit)
        totals = [sum(piece.sizes.get(split.unit, 0) for piece in split.as_read) for split in of_each_unit]
        count, nearest = self._edges[-1], min(totals, key=lambda total: abs(total - self._edges[-1]))
        cure = "Give one for each, in order. Empty rows and special tokens get none."
        if self.depth in totals:
            cure = "Their layers seem to come second: give vectors.swapaxes(0, 1)."
        elif count != nearest and _WHOLE in self._parts:
            lacking = "has no vector" if count < nearest else "has a vector and no text"
            cure = f"Row {min(count, nearest)} (counting from 0) {lacking}. {cure}"
        return ProbestoreError(
            f"There are {told(self._sizes, 'vector')}, but {of_each_unit[0].corpus} has {wanted}. {cure}"
        )


def _by_split(given: Any) -> dict[str, Any]:
    """In the order train, dev, test. Several files say their splits in their names."""
    paths = files_in(given)
    if isinstance(given, Mapping):
        named = [(resolve("split", name, SPLITS), own) for name, own in given.items()]
    elif len(paths) > 1:
        named = [(_split_of(path), path) for path in paths]
    else:
        return {_WHOLE: paths[0] if paths else given}
    if not named or len(dict(named)) < len(named):
        raise ProbestoreError("Give one array for the whole corpus, or one for each of its splits.")
    return dict(sorted(named, key=lambda pair: SPLITS.index(pair[0])))


def _split_of(path: Path) -> str:
    found = {SPLIT_NAMES[word] for word in re.findall("[a-z]+", path.stem.lower()) if word in SPLIT_NAMES}
    if len(found) != 1:
        raise ProbestoreError(f"{path} is one of several files, so its name must say train, dev or test. Rename it.")
    return found.pop()


def _origin(split: str, given: Any) -> str:
    return str(given) if isinstance(given, str | PathLike) else f"the {split} vectors" if split else "the vectors"


def _as_layers(given: Any, origin: str) -> NDArray[Any]:
    """Shape (layer, row, dim). A file is mapped, so that it need not fit in memory."""
    try:
        array = _as_array(given)
    except (ValueError, TypeError, MemoryError, RuntimeError, OSError, SyntaxError, TokenError) as error:
        raise ProbestoreError(f"Cannot read {origin} as one array ({first_line(error)}). {_SHAPES}") from None
    if array.dtype.kind not in "fiub" or array.ndim not in (2, 3) or not array.size:
        raise ProbestoreError(f"Cannot use {origin}, of the type {array.dtype} and the shape {array.shape}. {_SHAPES}")
    return array[None] if array.ndim == 2 else array


def _as_dense(matrix: Any) -> NDArray[Any]:
    """Return a sparse matrix as an array, or refuse at once if memory would not hold that."""
    size = math.prod(matrix.shape) * max(matrix.dtype.itemsize, 4)  # Narrower types are checked as float32.
    if size * _DENSE_COPIES > host_memory.memory_limit():
        raise ProbestoreError(
            f"Vectors are stored dense, and this sparse matrix of the shape {matrix.shape} would take "
            f"{size_in_words(size)}, which is too much for this machine's memory. Give it fewer columns, as with "
            "scikit-learn's TruncatedSVD, or write it to a .npy file, which is read a block at a time."
        )
    return matrix.toarray()


def _as_array(given: Any) -> NDArray[Any]:
    if isinstance(given, str | PathLike):
        if Path(given).suffix.lower() in (".json", ".npz", ".pt", ".pkl", ".csv", ".txt", ".vec"):
            raise ValueError("a file must be .npy, or NeuroX's .hdf5")
        return np.lib.format.open_memmap(Path(given).expanduser(), "r")
    if hasattr(given, "detach"):  # A tensor. NumPy has no bfloat16.
        tensor = given.detach().cpu()
        return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()
    if np.ma.isMaskedArray(given):
        return np.ma.filled(given.astype(float), np.nan)
    if hasattr(given, "toarray"):  # A sparse matrix.
        return _as_dense(given)
    if isinstance(given, list | tuple) and len({own.shape for own in given if getattr(own, "ndim", 0) > 1}) > 1:
        raise ValueError("its parts differ in shape; join those of sentences with numpy.concatenate")
    if isinstance(given, list | tuple) and given and hasattr(given[0], "detach"):
        return np.array([_as_array(own) for own in given])
    array = np.asarray(given)
    return np.array(array.tolist()) if array.dtype == object else array  # Such as a column that holds a vector a row.
