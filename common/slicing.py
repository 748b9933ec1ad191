"""Divide items of unequal sizes, such as texts, into runs that are about equally large."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike


def slice_by_size(sizes: ArrayLike, run_size: int) -> list[slice]:
    """Return consecutive slices of the items. A new one starts each time that the total passes another `run_size`."""
    size_before = np.cumsum(sizes) - sizes
    _, starts = np.unique(size_before // run_size, return_index=True)
    return [slice(start, stop) for start, stop in pairwise([*starts.tolist(), len(size_before)])]
