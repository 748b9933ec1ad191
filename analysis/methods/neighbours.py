"""Nearest neighbours among sentence vectors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from probestore.analysis.methods.array_checks import Codes, Features, check_features
from probestore.common.errors import ProbestoreError

SIMILARITIES_AT_ONCE = 8_000_000
_ROWS_AT_ONCE = 256
# Equal vectors can differ by this much in float64 products, and a tie is a miss. float32 is too coarse: the cosines
# of XLM-R's first tokens differ only from the sixth decimal on.
_TIE = 1e-14

Vectors = NDArray[np.float64]


@dataclass(frozen=True)
class Retrieved:
    """For each pair, whether its cosine is strictly the highest of its query, and of both its sides (MEXA)."""

    found: NDArray[np.bool_]
    mutual: NDArray[np.bool_]


def retrieve(queries: ArrayLike, candidates: ArrayLike, *, centred: bool = False) -> Retrieved:
    """Look for each sentence's translation by cosine. A tie is a miss.

    Parameters
    ----------
    queries, candidates
        Shape (sentence, dim), with translations in the same row.
    centred
        Whether to subtract each side's mean first.

    Returns
    -------
    Retrieved
        The means of its two arrays are `accuracy` and `mexa`.
    """
    sides = [np.asarray(side, np.float64) for side in (queries, candidates)]
    for side, name in zip(sides, ("queries", "candidates"), strict=True):
        check_features(side, name)
    if sides[0].shape != sides[1].shape:
        raise ProbestoreError(f"queries and candidates must have one shape, not {sides[0].shape} and {sides[1].shape}.")
    if centred:
        sides = [side - side.mean(0) for side in sides]
    return _match(*map(_unit_length, sides))


def _unit_length(features: Vectors) -> Vectors:
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    return np.divide(features, lengths, out=np.zeros_like(features), where=lengths > 0)


def _match(queries: Vectors, candidates: Vectors) -> Retrieved:
    size = len(queries)
    own, in_row, in_column = np.empty(size), np.empty(size), np.full(size, -np.inf)
    step = max(1, SIMILARITIES_AT_ONCE // size)
    for start in range(0, size, step):
        rows = np.arange(start, min(start + step, size))
        similarity = queries[rows] @ candidates.T
        own[rows] = similarity[rows - start, rows]
        similarity[rows - start, rows] = -np.inf
        in_row[rows], in_column = similarity.max(1), np.maximum(in_column, similarity.max(0))
    found = own > in_row + _TIE
    return Retrieved(found, found & (own > in_column + _TIE))


def nearest_other(features: Features, rows: Codes) -> Codes:
    """For each of `rows`, the other row that is nearest by Euclidean distance."""
    squares, nearest = np.einsum("ij,ij->i", features, features), np.empty(len(rows), np.intp)
    for at in range(0, len(rows), _ROWS_AT_ONCE):
        run = rows[at : at + _ROWS_AT_ONCE]
        distances = squares - 2 * features[run] @ features.T
        distances[np.arange(len(run)), run] = np.inf
        nearest[at : at + len(run)] = distances.argmin(1)
    return nearest
