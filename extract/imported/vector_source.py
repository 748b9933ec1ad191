"""`VectorSource`: what `import_vectors` needs from each format of vectors.

`npy_vectors.py` implements it for arrays and .npy files, and `neurox.py` for NeuroX's HDF5 files.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError
from probestore.extract.corpora.loading import Split

Rows = NDArray[np.intp]  # Numbers of rows in a source.


class MatchedSplit(NamedTuple):
    """A split of the corpus, with the source's row for each of its words or sentences."""

    split: Split
    rows: Rows


class VectorSource(Protocol):
    """Numbered rows, each with a vector at one or more layers. The rows of several files are numbered in turn."""

    depth: int  # The number of layers.
    dim: int
    dtype: np.dtype[Any]
    row_count: int

    def match(self, splits: Sequence[Split]) -> list[MatchedSplit]:
        """Find the rows of each split, or raise if the vectors do not match the corpus.

        `splits` may hold each split twice, as words and as sentences. Only those that the vectors are for are returned.
        """

    def read(self, rows: Rows) -> NDArray[Any]:
        """Return the vectors of some rows, in the shape (layer, row, dim)."""

    def describe_row(self, row: int) -> str:
        """Return where the user can find a row, for a message."""


def find_files(vectors: Any) -> list[Path]:
    """Return the files that the `vectors` argument names, or [] if it holds anything but paths.

    It can be one path, or a list or a mapping of them. Raise if a file does not exist.
    """
    if isinstance(vectors, Mapping):
        items = list(vectors.values())
    elif isinstance(vectors, list | tuple):
        items = list(vectors)
    else:
        items = [vectors]
    if not all(isinstance(item, str | PathLike) for item in items):
        return []
    paths = [Path(item).expanduser() for item in items]
    for path in paths:
        if not path.is_file():
            raise ProbestoreError(f"There is no file {path}. Give a .npy file, or the .hdf5 file that NeuroX wrote.")
    return paths


def find_part(boundaries: NDArray[np.intp], row: int) -> tuple[int, int]:
    """Return which part of a source, such as which array, a row is in, and the row's number within that part.

    `boundaries` has the first row of each part, in ascending order.
    """
    part = int(np.searchsorted(boundaries, row, "right")) - 1
    return part, int(row - boundaries[part])
