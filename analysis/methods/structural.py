"""The structural probe of Hewitt and Manning (2019)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.model_selection import train_test_split
from sklearn.utils.validation import check_is_fitted

from probestore.analysis.methods.array_checks import Features, as_features
from probestore.analysis.methods.tree_metrics import (
    Distances,
    Heads,
    edges_found,
    spanning_tree,
    squared_distances,
    tree_distances,
)
from probestore.common.errors import ProbestoreError

Sentences = Sequence[ArrayLike]
_HELD_OUT = 0.1
_RATE_CUTS = 3
_SENTENCES_A_BATCH = 32


class StructuralProbe(BaseEstimator):
    """A linear projection under which the squared distance between two words is their distance in the tree.

    A sample is a sentence. `X` has an array of shape (word, dim) for each, and `y` has its heads, as CoNLL-U writes
    them, or else the matrix of its distances.

    Parameters
    ----------
    rank
        The projection's, or the vectors' width if that is less.
    learning_rate
        Adam's. It is cut to a tenth after each epoch with no gain on dev, and the fourth such epoch is the last.
    max_epochs
        The most passes over the sentences.
    seed
        For the first projection and the shuffles.

    Attributes
    ----------
    projection_
        Of shape (dim, rank), from the epoch with the lowest loss on dev.
    epochs_, converged_
        That epoch, and whether training stopped before `max_epochs`.
    """

    def __init__(self, rank: int = 128, learning_rate: float = 1e-3, max_epochs: int = 200, seed: int = 0) -> None:
        self.rank, self.learning_rate, self.max_epochs, self.seed = rank, learning_rate, max_epochs, seed

    def fit(self, X: Sentences, y: Sentences, X_val: Sentences | None = None, y_val: Sentences | None = None) -> Self:
        """`X_val` and `y_val` decide when to stop. Without them, a tenth of the sentences is held out for that."""
        if not all(isinstance(count, int) and count > 0 for count in (self.rank, self.max_epochs)):
            raise ProbestoreError("The probe's rank and max_epochs must be whole numbers above zero.")
        if (X_val is None) != (y_val is None):
            raise ProbestoreError("Give both X_val and y_val, or neither.")
        if X_val is None or y_val is None:
            X, X_val, y, y_val = train_test_split(list(X), list(y), test_size=_HELD_OUT, random_state=self.seed)
        train = _checked(X, y)
        self.n_features_in_ = train[0].vectors.shape[1]
        self._descend(train, _checked(X_val, y_val, self.n_features_in_))
        return self

    def _descend(self, train: Sequence["_Sentence"], dev: Sequence["_Sentence"]) -> None:
        random = np.random.default_rng(self.seed)
        # Small corpora get small batches, so that an epoch is more than a few steps.
        batches = max(len(train) // _SENTENCES_A_BATCH, min(len(train), _SENTENCES_A_BATCH))
        projection = _first_projection(train, min(self.rank, self.n_features_in_), random)
        adam, cuts = _Adam(projection.shape, self.learning_rate / _spread(train)), 0
        lowest, self.projection_, self.epochs_ = _loss(dev, projection), projection.copy(), 0
        for epoch in range(1, self.max_epochs + 1):
            for batch in np.array_split(random.permutation(len(train)), batches):
                projection -= adam.step(_gradient([train[at] for at in batch], projection))
            if (loss := _loss(dev, projection)) < lowest:
                lowest, self.projection_, self.epochs_ = loss, projection.copy(), epoch
                continue
            adam.rate, cuts = adam.rate / 10, cuts + 1
            if cuts > _RATE_CUTS:
                break
        self.converged_ = cuts > _RATE_CUTS

    def distances(self, X: Sentences) -> list[Distances]:
        """For each sentence, the predicted distance between each two of its words."""
        check_is_fitted(self)
        sentences = (as_features(vectors, "Each sentence of X", self.n_features_in_) for vectors in X)
        return [squared_distances((vectors - vectors[0]) @ self.projection_) for vectors in sentences]

    def predict(self, X: Sentences) -> list[Heads]:
        """For each sentence, the minimum spanning tree as heads. It has no direction: the first word is its root."""
        return [spanning_tree(distances) for distances in self.distances(X)]

    def score(self, X: Sentences, y: Sentences) -> float:
        """The share of the edges of the heads `y` that are predicted, punctuation included."""
        gold = [np.asarray(heads, np.intp) for heads in y]
        found = sum(edges_found(*pair).sum() for pair in zip(gold, self.predict(X), strict=True))
        return float(found / sum(np.count_nonzero(heads) for heads in gold))


@dataclass(frozen=True)
class _Sentence:
    vectors: Features
    distances: Distances


def _checked(X: Sentences, y: Sentences, dim: int | None = None) -> list[_Sentence]:
    """Without those of one word, which have no distance to learn from."""
    if len(X) != len(y):
        raise ProbestoreError(f"There are vectors for {len(X)} sentences, and trees for {len(y)}.")
    found = []
    for given, tree in zip(X, y, strict=True):
        vectors = as_features(given, "Each sentence of X", dim)
        distances = tree_distances(tree) if np.ndim(tree) == 1 else np.asarray(tree, np.float32)
        size, dim = vectors.shape
        if distances.shape != (size, size):
            raise ProbestoreError(f"A sentence has {size} vectors, and a tree of {len(distances)} words.")
        if size > 1:
            found.append(_Sentence(vectors, distances))
    if not found:
        raise ProbestoreError("A tree probe needs sentences of two words or more, both to train on and to stop on.")
    return found


def _spread(sentences: Sequence[_Sentence]) -> float:
    """Of a typical dimension within a sentence. Steps are measured in it, so that the vectors' size does not matter."""
    variances = np.mean([own.vectors.var(0) for own in sentences[:256]], 0)
    return float(np.sqrt(variances.mean())) or 1.0


def _first_projection(sentences: Sequence[_Sentence], rank: int, random: np.random.Generator) -> Features:
    """Onto random orthogonal directions, at the scale that gets the mean distance right."""
    directions = np.linalg.qr(random.normal(size=(sentences[0].vectors.shape[1], rank)))[0].astype(np.float32)
    some = sentences[:256]
    wanted = sum(own.distances.mean() for own in some)
    found = sum(squared_distances((own.vectors - own.vectors[0]) @ directions).mean() for own in some)
    return directions * np.float32(np.sqrt(wanted / found) if found > 0 else 1)


def _loss(sentences: Sequence[_Sentence], projection: Features) -> float:
    """Each sentence's mean absolute error over its pairs of words, averaged."""
    errors = (squared_distances(own.vectors @ projection) - own.distances for own in sentences)
    return float(np.mean([np.abs(own).mean() for own in errors]))


def _gradient(sentences: Sequence[_Sentence], projection: Features) -> Features:
    """That of `_loss`."""
    vectors = np.concatenate([own.vectors for own in sentences])
    points, start = vectors @ projection, 0
    for sentence in sentences:
        size = len(sentence.vectors)
        own, start = points[start : start + size], start + size
        signs = np.sign(squared_distances(own) - sentence.distances)
        # A pair that is too far apart pulls its two points together, and one that is too close pushes them apart.
        own[:] = (signs.sum(1)[:, None] * own - signs @ own) * (4 / size**2 / len(sentences))
    return vectors.T @ points


class _Adam:
    """scikit-learn keeps its own private."""

    def __init__(self, shape: tuple[int, ...], rate: float) -> None:
        self.rate, self._steps = rate, 0
        self._mean, self._square = np.zeros((2, *shape), np.float32)

    def step(self, gradient: Features) -> NDArray[Any]:
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.001 * (gradient**2 - self._square)
        size = self.rate * (1 - 0.999**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        return size * self._mean / (np.sqrt(self._square) + 1e-8)
