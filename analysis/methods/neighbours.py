"""Find nearest neighbours among sentence vectors: a sentence's translation, or the closest other sentence."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from probestore.analysis.methods.array_checks import Codes, Features, check_features
from probestore.common.errors import ProbestoreError

SIMILARITIES_AT_ONCE = 8_000_000
_ROWS_AT_ONCE = 256
# Cosines this close are a tie: equal vectors can differ by so much in float64 products. float32 would be too coarse,
# since the cosines of XLM-R's first tokens differ only from the sixth decimal on.
_TIE_TOLERANCE = 1e-14

Vectors = NDArray[np.float64]


@dataclass(frozen=True)
class Retrieved:
    """What `retrieve` returns. Each array has a value for each pair of a query and its translation.

    Attributes
    ----------
    found
        Whether the translation is strictly the closest candidate to the query. Its mean is retrieval's `accuracy`.
    mutual
        Whether, as well, the query is strictly the closest query to the translation. Its mean is the score `mexa`: the
        accuracy of retrieval in both directions at once.
    """

    found: NDArray[np.bool_]
    mutual: NDArray[np.bool_]


def retrieve(queries: ArrayLike, candidates: ArrayLike, *, centred: bool = False) -> Retrieved:
    """Look for each sentence's translation by cosine similarity. A tie is a miss.

    Parameters
    ----------
    queries, candidates
        Each of shape (sentence, dim), with translations in the same row.
    centred
        Whether to subtract each language's mean vector first.

    Returns
    -------
    Retrieved
        The means of its two arrays are `accuracy` and `mexa`.

    Examples
    --------
    >>> from probestore.analysis.methods import retrieve
    >>> english = [[1, 0], [0, 1], [1, 1]]
    >>> swahili = [[1, 0.1], [0.1, 1], [-1, 0]]
    >>> retrieve(english, swahili).found.tolist()
    [True, True, False]
    """
    query_vectors = np.asarray(queries, np.float64)
    candidate_vectors = np.asarray(candidates, np.float64)
    check_features(query_vectors, "queries")
    check_features(candidate_vectors, "candidates")
    if query_vectors.shape != candidate_vectors.shape:
        raise ProbestoreError(
            f"queries and candidates must have one shape, not {query_vectors.shape} and {candidate_vectors.shape}."
        )
    if centred:
        query_vectors = query_vectors - query_vectors.mean(0)
        candidate_vectors = candidate_vectors - candidate_vectors.mean(0)
    return _compare_cosines(_normalise(query_vectors), _normalise(candidate_vectors))


def _normalise(vectors: Vectors) -> Vectors:
    """Return the vectors at unit length. A vector of zeros stays as it is."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.divide(vectors, lengths, out=np.zeros_like(vectors), where=lengths > 0)


def _compare_cosines(queries: Vectors, candidates: Vectors) -> Retrieved:
    """Compare each true pair's cosine with the best wrong one in its row and its column, some rows at a time."""
    n_pairs = len(queries)
    true_pair = np.empty(n_pairs)
    best_wrong_candidate = np.empty(n_pairs)
    best_wrong_query = np.full(n_pairs, -np.inf)
    rows_at_once = max(1, SIMILARITIES_AT_ONCE // n_pairs)
    for start in range(0, n_pairs, rows_at_once):
        rows = np.arange(start, min(start + rows_at_once, n_pairs))
        cosines = queries[rows] @ candidates.T
        true_pair[rows] = cosines[rows - start, rows]
        cosines[rows - start, rows] = -np.inf
        best_wrong_candidate[rows] = cosines.max(1)
        best_wrong_query = np.maximum(best_wrong_query, cosines.max(0))
    beats_candidates = true_pair > best_wrong_candidate + _TIE_TOLERANCE
    beats_queries = true_pair > best_wrong_query + _TIE_TOLERANCE
    return Retrieved(found=beats_candidates, mutual=beats_candidates & beats_queries)


def find_nearest_other(features: Features, rows: Codes) -> Codes:
    """Return, for each of `rows`, the other row of `features` that is nearest by Euclidean distance."""
    squared_lengths = np.einsum("ij,ij->i", features, features)
    nearest = np.empty(len(rows), np.intp)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        chunk = rows[start : start + _ROWS_AT_ONCE]
        # These squared distances leave out the row's own squared length, which does not change what is nearest to it.
        distances = squared_lengths - 2 * features[chunk] @ features.T
        distances[np.arange(len(chunk)), chunk] = np.inf
        nearest[start : start + len(chunk)] = distances.argmin(1)
    return nearest
