"""One sentence's tree as distances and edges, and the scores that compare two trees.

Heads are written as in CoNLL-U: words count from 1, and the root's head is 0.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from probestore.common.errors import ProbestoreError

Distances = NDArray[np.float32]  # (word, word)
Heads = NDArray[np.intp]
Flags = NDArray[np.bool_]


def tree_distances(heads: ArrayLike) -> Distances:
    """The number of edges between each two words."""
    parents = np.asarray(heads, np.intp) - 1
    size = len(parents)
    if (parents == -1).sum() != 1 or parents.min() < -1 or parents.max() >= size:
        raise ProbestoreError("A tree needs one head of 0, and every other from 1 to the number of its words.")
    ancestors = np.eye(size, dtype=np.float32)
    words, above = np.arange(size), parents
    for _ in range(size):
        words, above = words[above >= 0], above[above >= 0]
        if not len(words):
            # The path between two words passes those ancestors that only one of them has.
            return squared_distances(ancestors)
        ancestors[words, above] = 1
        above = parents[above]
    raise ProbestoreError("These heads form a cycle, so they are no tree.")


def squared_distances(points: NDArray[np.float32]) -> Distances:
    products = points @ points.T
    norms = products.diagonal()
    return norms[:, None] + norms - 2 * products


def chain_distances(size: int) -> Distances:
    """Those of the tree that joins each word to the next."""
    positions = np.arange(size, dtype=np.float32)
    return np.abs(positions[:, None] - positions)


def spanning_tree(distances: Distances, among: Flags | None = None) -> Heads:
    """The minimum spanning tree of the words `among`, by Prim's method, as heads.

    Its edges have no direction, so the first word stands as the root. Words that are left out get 0 too.
    """
    heads = np.zeros(len(distances), np.intp)
    words = np.arange(len(distances)) if among is None else np.flatnonzero(among)
    # SciPy's would read a distance of zero, which one word has to its repetition at layer 0, as no edge.
    remaining = distances[np.ix_(words, words)].astype(float)
    shortest, nearest, newest = np.full(len(words), np.inf), np.zeros(len(words), np.intp), 0
    for _ in range(len(words) - 1):
        remaining[:, newest] = shortest[newest] = np.inf
        is_closer = remaining[newest] < shortest
        shortest[is_closer], nearest[is_closer] = remaining[newest, is_closer], newest
        newest = int(shortest.argmin())
        heads[words[newest]] = words[nearest[newest]] + 1
    return heads


def edges_among(heads: Heads, among: Flags) -> Flags:
    """For each word, whether it and its head are both `among` those that count."""
    return among & (heads > 0) & among[heads - 1]


def edges_found(heads: Heads, other: Heads) -> Flags:
    """For each word, whether the `other` tree has the edge to its head, in either direction."""
    is_reversed = other[heads - 1] == np.arange(1, len(heads) + 1)
    return (heads > 0) & ((other == heads) | is_reversed)


def distance_correlations(gold: Distances, predicted: Distances) -> NDArray[Any]:
    """For each word, Spearman's correlation between its true and its predicted distances; 0 where those all tie."""
    from scipy.stats import rankdata

    one, other = rankdata(np.stack([gold, predicted]), axis=2) - (len(gold) + 1) / 2
    spread = np.sqrt((one**2).sum(1) * (other**2).sum(1))
    return np.divide((one * other).sum(1), spread, out=np.zeros(len(gold)), where=spread > 0)
