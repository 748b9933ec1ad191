"""Convert one sentence's dependency tree between heads and distances, and compare two trees.

A tree is given as *heads*, as in CoNLL-U: for each word, the number of its head. Words count from 1, and the root's
head is 0.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from probestore.common.errors import ProbestoreError

Distances = NDArray[np.float32]  # Of shape (word, word).
Heads = NDArray[np.intp]
Mask = NDArray[np.bool_]  # A truth value for each word.


def tree_distances(heads: ArrayLike) -> Distances:
    """Return the number of edges between each two words. Raise if the heads do not form a tree."""
    parents = np.asarray(heads, np.intp) - 1  # Counted from 0, with -1 for the root.
    n_words = len(parents)
    if (parents == -1).sum() != 1 or parents.min() < -1 or parents.max() >= n_words:
        raise ProbestoreError("A tree needs one head of 0, and every other from 1 to the number of its words.")

    # All words climb towards the root together. Row i marks word i and its ancestors.
    is_ancestor = np.eye(n_words, dtype=np.float32)
    climbing = np.arange(n_words)
    ancestors = parents
    for _ in range(n_words):
        has_ancestor = ancestors >= 0
        climbing = climbing[has_ancestor]
        ancestors = ancestors[has_ancestor]
        if not len(climbing):
            # The path between two words has an edge for each mark that only one of their rows has.
            return squared_distances(is_ancestor)
        is_ancestor[climbing, ancestors] = 1
        ancestors = parents[ancestors]
    raise ProbestoreError("These heads form a cycle, so they are no tree.")


def squared_distances(points: NDArray[np.float32]) -> Distances:
    """Return the squared Euclidean distance between each two rows."""
    products = points @ points.T
    norms = products.diagonal()
    return norms[:, None] + norms - 2 * products


def chain_distances(n_words: int) -> Distances:
    """Return the distances in the tree that joins each word to the next."""
    positions = np.arange(n_words, dtype=np.float32)
    return np.abs(positions[:, None] - positions)


def spanning_tree(distances: Distances, among: Mask | None = None) -> Heads:
    """Return the minimum spanning tree as heads, by Prim's method. `among` marks the words to join; by default, all.

    The edges have no direction, so the first word stands as the root. Words that are left out get the head 0 too.
    SciPy's function is no use here: it reads a distance of zero as no edge, and at layer 0 two occurrences of one word
    can be that close.
    """
    heads = np.zeros(len(distances), np.intp)
    words = np.arange(len(distances)) if among is None else np.flatnonzero(among)
    remaining = distances[np.ix_(words, words)].astype(float)
    # For each word outside the tree so far: how far it is from the tree, and which word in the tree is nearest.
    distance_to_tree = np.full(len(words), np.inf)
    nearest_in_tree = np.zeros(len(words), np.intp)
    newest = 0
    for _ in range(len(words) - 1):
        remaining[:, newest] = np.inf
        distance_to_tree[newest] = np.inf
        is_closer = remaining[newest] < distance_to_tree
        distance_to_tree[is_closer] = remaining[newest, is_closer]
        nearest_in_tree[is_closer] = newest
        newest = int(distance_to_tree.argmin())
        heads[words[newest]] = words[nearest_in_tree[newest]] + 1
    return heads


def mark_edges_among(heads: Heads, among: Mask) -> Mask:
    """Return, for each word, whether it has a head and `among` marks both the word and that head."""
    return among & (heads > 0) & among[heads - 1]


def mark_shared_edges(heads: Heads, other_heads: Heads) -> Mask:
    """Return, for each word, whether the edge to its head is in the other tree too, in either direction."""
    is_same = other_heads == heads
    is_reversed = other_heads[heads - 1] == np.arange(1, len(heads) + 1)
    return (heads > 0) & (is_same | is_reversed)


def distance_correlations(gold: Distances, predicted: Distances) -> NDArray[Any]:
    """Return, for each word, Spearman's correlation of its true and predicted distances, or 0 if either all tie."""
    from scipy.stats import rankdata

    mean_rank = (len(gold) + 1) / 2
    gold_ranks, predicted_ranks = rankdata(np.stack([gold, predicted]), axis=2) - mean_rank
    covariance = (gold_ranks * predicted_ranks).sum(1)
    spread = np.sqrt((gold_ranks**2).sum(1) * (predicted_ranks**2).sum(1))
    return np.divide(covariance, spread, out=np.zeros(len(gold)), where=spread > 0)
