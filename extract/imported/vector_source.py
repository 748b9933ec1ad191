"""What every source of imported vectors gives."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError
from probestore.extract.corpora.loading import Split

Rows = NDArray[np.intp]


class Vectors(Protocol):
    """Rows of vectors, each at one or more layers."""

    depth: int
    dim: int
    dtype: np.dtype[Any]
    count: int  # Of rows.

    def match(self, splits: Sequence[Split]) -> list[tuple[Split, Rows]]:
        """The splits of the unit that these vectors are for, each with its items' rows."""

    def read(self, rows: Rows) -> NDArray[Any]:
        """Shape (layer, row, dim)."""

    def place(self, row: int) -> str:
        """Where a row is, for a message."""


def files_in(given: Any) -> list[Path]:
    """The files that `given` names, if it is nothing but paths."""
    named = (
        list(given.values()) if isinstance(given, Mapping) else given if isinstance(given, list | tuple) else [given]
    )
    if not all(isinstance(own, str | PathLike) for own in named):
        return []
    paths = [Path(own).expanduser() for own in named]
    if missing := [path for path in paths if not path.is_file()]:
        raise ProbestoreError(f"There is no file {missing[0]}. Give a .npy file, or the .hdf5 file that NeuroX wrote.")
    return paths
