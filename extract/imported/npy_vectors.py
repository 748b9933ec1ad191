"""Read vectors from arrays, tensors or `.npy` files, and match them to a corpus's words or sentences.

An array holds no text, so only the order of its rows says which word or sentence each is for. The number of rows must
therefore equal the corpus's exactly, and it also tells whether the vectors are for words or for sentences.

Those two are the *units*. A `Split`'s `file_sizes` lists every file of its corpus, each with its language, its split,
and its number of rows by unit in `sizes`.
"""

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
from probestore.common.errors import ProbestoreError, join_names, summarise_error
from probestore.common.messages import counted, say, size_in_words
from probestore.core.resources.names import SPLIT_NAMES, SPLITS, resolve_name
from probestore.core.resources.python_objects import LoadedData
from probestore.extract.corpora.loading import Split
from probestore.extract.imported.vector_source import MatchedSplit, Rows, find_files, find_part

_WHOLE_CORPUS = ""  # In place of a split's name, for a single array.
_REMEDY_FOR_SHAPE = "Give numbers in the shape (row, dim) or (layer, row, dim)."
_NUMERIC_KINDS = "fiub"  # NumPy's codes for floats, integers, unsigned integers and booleans.
_UNSUPPORTED_SUFFIXES = (".json", ".npz", ".pt", ".pkl", ".csv", ".txt", ".vec")
_DENSE_COPIES = 4  # A sparse matrix is made dense, and its rows are copied again as they are checked and written.
_FLOAT32_BYTES = 4


class ArrayVectors:
    """A `VectorSource` for one array that covers the whole corpus, or for one array for each split.

    `vectors` is the user's argument: an array or a file, a mapping of those by split, or a list of files.
    """

    def __init__(self, vectors: Any) -> None:
        inputs = _divide_by_split(vectors)
        self._descriptions = {name: _describe_input(name, value) for name, value in inputs.items()}
        self._arrays = {name: _load_array(value, self._descriptions[name]) for name, value in inputs.items()}
        shapes = {(array.shape[0], array.shape[2]) for array in self._arrays.values()}
        if len(shapes) > 1:
            all_shapes = join_names(
                f"{self._descriptions[name]}: {array.shape}" for name, array in self._arrays.items()
            )
            raise ProbestoreError(
                f"The splits' vectors differ in their layers or dimensions ({all_shapes}). Make them alike."
            )
        self.depth, self.dim = shapes.pop()  # `depth` is the number of layers.
        self.dtype = np.result_type(*self._arrays.values())
        self._is_one_array = _WHOLE_CORPUS in self._arrays
        self._row_counts = {name: array.shape[1] for name, array in self._arrays.items()}
        self._boundaries = np.cumsum([0, *self._row_counts.values()])  # Each array's first row, and then the end.
        self.row_count = int(self._boundaries[-1])

    def read(self, rows: Rows) -> NDArray[Any]:
        """Return the vectors of some rows, in the shape (layer, row, dim)."""
        values = np.empty((self.depth, len(rows), self.dim), self.dtype)
        for number, array in enumerate(self._arrays.values()):
            start = self._boundaries[number]
            is_in_array = (rows >= start) & (rows < self._boundaries[number + 1])
            values[:, is_in_array] = array[:, rows[is_in_array] - start]
        return values

    def describe_row(self, row: int) -> str:
        """Return the array that a row is in, and its number there, for a message."""
        number, row_in_array = find_part(self._boundaries, row)
        return f"row {row_in_array} (counting from 0) of {list(self._descriptions.values())[number]}"

    def match(self, splits: Sequence[Split]) -> list[MatchedSplit]:
        """Find the rows of each split. The vectors are for words or for sentences, whichever the row counts match."""
        self._require_known_order(splits[0])
        first_split_of_each_unit = []
        for unit in ("word", "sentence"):
            unit_splits = [split for split in splits if split.unit == unit]
            if not unit_splits:
                continue
            first_split_of_each_unit.append(unit_splits[0])
            # `positions` numbers a split's rows among all that were read, before any were chosen or divided.
            if self._row_counts == self._expected_row_counts(unit_splits[0]):
                return [MatchedSplit(split, split.positions) for split in unit_splits]
            # One array may instead be for just the languages and splits that the user chose, unless
            # `--max-train-sentences` or `--max-test-sentences` has cut a split down to a sample.
            chosen = np.sort(np.concatenate([split.positions for split in unit_splits]))
            if self._row_counts == {_WHOLE_CORPUS: len(chosen)} and not unit_splits[0].settings.is_capped:
                return [MatchedSplit(split, np.searchsorted(chosen, split.positions)) for split in unit_splits]
        raise self._row_count_error(first_split_of_each_unit)

    def _expected_row_counts(self, split: Split) -> dict[str, int]:
        """Return how many rows each array needs to cover all the files of a split's corpus, in that split's unit."""
        counts: Counter[str] = Counter()
        for file in split.file_sizes:
            array_name = file.split if file.split and not self._is_one_array else _WHOLE_CORPUS
            counts[array_name] += file.sizes.get(split.unit, 0)
        return dict(counts)

    def _require_known_order(self, split: Split) -> None:
        """Raise if it is unclear in which order the arrays run through the files of a split's corpus."""
        if len({file.language for file in split.file_sizes}) > 1:
            raise ProbestoreError(f"{split.corpus} has a file for each language. Import one --language at a time.")
        split_names = [file.split for file in split.file_sizes if file.split]
        if not self._is_one_array and not split_names:
            raise ProbestoreError(f"{split.corpus} is one table, so give one array, in the order of its rows.")
        if self._is_one_array and len(split_names) > 1:
            usual_order = sorted(split_names, key=SPLITS.index)
            # Tables given from Python have an order of their own, which the array might follow.
            if isinstance(split.settings.data, LoadedData) and split_names != usual_order:
                raise ProbestoreError(
                    f"The splits of {split.corpus} stand as {join_names(split_names)}, so the order of one array is "
                    'unclear. Give an array for each, as {"train": …, "dev": …, "test": …}.'
                )
            say(f"The vectors are taken to run through {', then '.join(usual_order)}.")

    def _row_count_error(self, splits: Sequence[Split]) -> ProbestoreError:
        """Return the error for vectors whose number matches no unit. `splits` has one split for each unit."""
        expected_counts = [self._expected_row_counts(split) for split in splits]
        expected = [_describe_counts(counts, split.unit) for counts, split in zip(expected_counts, splits, strict=True)]
        totals = [sum(counts.values()) for counts in expected_counts]
        nearest_total = min(totals, key=lambda total: abs(total - self.row_count))
        remedy = "Give one for each, in order. Empty rows and special tokens get none."
        if self.depth in totals:
            remedy = "Their layers seem to come second: give vectors.swapaxes(0, 1)."
        elif self._is_one_array and self.row_count < nearest_total:
            remedy = f"Row {self.row_count} (counting from 0) has no vector. {remedy}"
        elif self._is_one_array and self.row_count > nearest_total:
            remedy = f"Row {nearest_total} (counting from 0) has a vector and no text. {remedy}"
        actual = _describe_counts(self._row_counts, "vector")
        return ProbestoreError(f"There are {actual}, but {splits[0].corpus} has {' in '.join(expected)}. {remedy}")


def _describe_counts(count_by_split: Mapping[str, int], noun: str) -> str:
    """Return a phrase such as "12 words", or "8 words for train, 4 words for test"."""
    phrases = []
    for split_name, count in count_by_split.items():
        phrase = counted(count, noun)
        if split_name != _WHOLE_CORPUS:
            phrase += f" for {split_name}"
        phrases.append(phrase)
    return join_names(phrases)


def _divide_by_split(vectors: Any) -> dict[str, Any]:
    """Return each array or file under its split's name, in the order train, dev, test, or one under `_WHOLE_CORPUS`."""
    paths = find_files(vectors)
    if isinstance(vectors, Mapping):
        pairs = [(resolve_name("split", name, SPLITS), value) for name, value in vectors.items()]
    elif len(paths) > 1:
        pairs = [(_split_in_file_name(path), path) for path in paths]
    else:
        return {_WHOLE_CORPUS: paths[0] if paths else vectors}
    input_by_split = dict(pairs)
    if not pairs or len(input_by_split) < len(pairs):  # There is none, or a split has two.
        raise ProbestoreError("Give one array for the whole corpus, or one for each of its splits.")
    return {name: input_by_split[name] for name in SPLITS if name in input_by_split}


def _split_in_file_name(path: Path) -> str:
    """Return the split that a file's name mentions, or raise unless it mentions exactly one."""
    words = re.findall("[a-z]+", path.stem.lower())
    split_names = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    if len(split_names) != 1:
        raise ProbestoreError(f"{path} is one of several files, so its name must say train, dev or test. Rename it.")
    return split_names.pop()


def _describe_input(split_name: str, value: Any) -> str:
    """Return what messages call one array or file."""
    if isinstance(value, str | PathLike):
        return str(value)
    return "the vectors" if split_name == _WHOLE_CORPUS else f"the {split_name} vectors"


def _load_array(value: Any, description: str) -> NDArray[Any]:
    """Return an array or a file as numbers of the shape (layer, row, dim), or raise if it is not that."""
    try:
        array = _to_numpy(value)
    # NumPy parses a file's header as Python, so a damaged one can raise SyntaxError or TokenError.
    except (ValueError, TypeError, MemoryError, RuntimeError, OSError, SyntaxError, TokenError) as error:
        raise ProbestoreError(
            f"Cannot read {description} as one array ({summarise_error(error)}). {_REMEDY_FOR_SHAPE}"
        ) from None
    if array.dtype.kind not in _NUMERIC_KINDS or array.ndim not in (2, 3) or not array.size:
        raise ProbestoreError(
            f"Cannot use {description}, of the type {array.dtype} and the shape {array.shape}. {_REMEDY_FOR_SHAPE}"
        )
    return array[np.newaxis] if array.ndim == 2 else array


def _to_numpy(value: Any) -> NDArray[Any]:
    """Convert a file, tensor, sparse matrix or array-like. A file is memory-mapped, so it may exceed the memory."""
    if isinstance(value, str | PathLike):
        if Path(value).suffix.lower() in _UNSUPPORTED_SUFFIXES:
            raise ValueError("a file must be .npy, or NeuroX's .hdf5")
        return np.lib.format.open_memmap(Path(value).expanduser(), "r")
    if _is_tensor(value):
        tensor = value.detach().cpu()
        return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()  # NumPy has no bfloat16.
    if np.ma.isMaskedArray(value):
        return np.ma.filled(value.astype(float), np.nan)
    if hasattr(value, "toarray"):
        return _sparse_to_dense(value)
    if isinstance(value, list | tuple) and value:
        matrix_shapes = {item.shape for item in value if getattr(item, "ndim", 0) > 1}
        if len(matrix_shapes) > 1:
            raise ValueError("its parts differ in shape; join those of sentences with numpy.concatenate")
        if _is_tensor(value[0]):
            return np.array([_to_numpy(item) for item in value])
    array = np.asarray(value)
    if array.dtype == object:  # Such as a pandas column that holds a vector in each row.
        return np.array(array.tolist())
    return array


def _is_tensor(value: Any) -> bool:
    """Return whether a value is a torch tensor, without importing torch."""
    return hasattr(value, "detach")


def _sparse_to_dense(matrix: Any) -> NDArray[Any]:
    """Return a sparse matrix as an array, or raise at once if memory would not hold that."""
    value_bytes = max(matrix.dtype.itemsize, _FLOAT32_BYTES)  # Narrower types are checked as float32.
    dense_bytes = math.prod(matrix.shape) * value_bytes
    if dense_bytes * _DENSE_COPIES > host_memory.memory_limit():
        raise ProbestoreError(
            f"Vectors are stored dense, and this sparse matrix of the shape {matrix.shape} would take "
            f"{size_in_words(dense_bytes)}, which is too much for this machine's memory. Give it fewer columns, as "
            "with scikit-learn's TruncatedSVD, or write it to a .npy file, which is read a block at a time."
        )
    return matrix.toarray()
