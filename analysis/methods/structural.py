"""The structural probe of Hewitt and Manning (2019), which reads dependency trees from word vectors.

It is a scikit-learn estimator, trained with Adam in plain NumPy.

A word's *head* is its parent in the tree. As in CoNLL-U, heads are positions counted from 1, with 0 for the root.
"""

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
    mark_shared_edges,
    spanning_tree,
    squared_distances,
    tree_distances,
)
from probestore.common.errors import ProbestoreError

Sentences = Sequence[ArrayLike]  # An array for each sentence.

_HELD_OUT_SHARE = 0.1
_MAX_RATE_CUTS = 3
_SENTENCES_PER_BATCH = 32
_MIN_BATCHES = 32  # A small corpus gets smaller batches, so that an epoch is more than a few steps.
_SAMPLED_SENTENCES = 256  # The vectors' scale is estimated from this many.


@dataclass(frozen=True)
class _Sentence:
    """One training sentence: its words' vectors, and the distances between them in the true tree."""

    vectors: Features
    distances: Distances


class StructuralProbe(BaseEstimator):
    """A linear projection under which the squared distance between two words is their distance in the tree.

    One sample is one sentence. `X` has an array of shape (word, dim) for each sentence. `y` has each sentence's heads,
    as CoNLL-U writes them, or else its matrix of tree distances.

    Parameters
    ----------
    rank
        The number of dimensions to project to. It is capped at the number that the vectors have.
    learning_rate
        Adam's learning rate. It is cut to a tenth after each epoch with no gain on dev, and the fourth such epoch is
        the last.
    max_epochs
        The most passes over the sentences.
    seed
        Seeds the first projection and the shuffles.

    Attributes
    ----------
    projection_
        Of shape (dim, rank), from the epoch with the lowest loss on dev.
    epochs_
        The number of that best epoch, and not how many were run. It is 0 if none beat the random first projection.
    converged_
        Whether training ended because dev stopped improving, and not just because it reached `max_epochs`.

    Examples
    --------
    >>> import numpy as np
    >>> from probestore.analysis.methods.structural import StructuralProbe
    >>> vectors = np.random.default_rng(0).normal(size=(20, 3, 16))  # 20 sentences of 3 words.
    >>> heads = [[2, 0, 2]] * 20
    >>> probe = StructuralProbe(rank=4, max_epochs=5).fit(vectors, heads)
    >>> probe.projection_.shape
    (16, 4)
    >>> probe.distances(vectors[:1])[0].shape
    (3, 3)
    """

    def __init__(self, rank: int = 128, learning_rate: float = 1e-3, max_epochs: int = 200, seed: int = 0) -> None:
        self.rank = rank
        self.learning_rate = learning_rate
        self.max_epochs = max_epochs
        self.seed = seed

    def fit(self, X: Sentences, y: Sentences, X_val: Sentences | None = None, y_val: Sentences | None = None) -> Self:
        """Learn the projection, and return self.

        Parameters
        ----------
        X, y
            Each training sentence's vectors, and its heads or tree distances.
        X_val, y_val
            The dev sentences, which decide when to stop. Without them, a tenth of `X` is held out for that.
        """
        for count in (self.rank, self.max_epochs):
            if not isinstance(count, int) or count <= 0:
                raise ProbestoreError("The probe's rank and max_epochs must be whole numbers above zero.")
        if (X_val is None) != (y_val is None):
            raise ProbestoreError("Give both X_val and y_val, or neither.")
        if X_val is None or y_val is None:
            X, X_val, y, y_val = train_test_split(list(X), list(y), test_size=_HELD_OUT_SHARE, random_state=self.seed)
        train = _pair_sentences(X, y)
        self.n_features_in_ = train[0].vectors.shape[1]
        dev = _pair_sentences(X_val, y_val, self.n_features_in_)
        self._train(train, dev)
        return self

    def _train(self, train: Sequence[_Sentence], dev: Sequence[_Sentence]) -> None:
        """Run Adam, and set `projection_`, `epochs_` and `converged_`."""
        random = np.random.default_rng(self.seed)
        n_batches = max(len(train) // _SENTENCES_PER_BATCH, min(len(train), _MIN_BATCHES))
        projection = _draw_projection(train, min(self.rank, self.n_features_in_), random)
        # The rate is divided by the vectors' standard deviation, so that their scale does not matter.
        adam = _Adam(projection.shape, self.learning_rate / _measure_spread(train))

        lowest_loss = _loss(dev, projection)
        self.projection_ = projection.copy()
        self.epochs_ = 0
        rate_cuts = 0
        for epoch in range(1, self.max_epochs + 1):
            for indices in np.array_split(random.permutation(len(train)), n_batches):
                batch = [train[index] for index in indices]
                projection -= adam.step(_gradient(batch, projection))
            loss = _loss(dev, projection)
            if loss < lowest_loss:
                lowest_loss = loss
                self.projection_ = projection.copy()
                self.epochs_ = epoch
                continue
            adam.rate /= 10
            rate_cuts += 1
            if rate_cuts > _MAX_RATE_CUTS:
                break
        self.converged_ = rate_cuts > _MAX_RATE_CUTS

    def distances(self, X: Sentences) -> list[Distances]:
        """Return the predicted distance between each two words, for each sentence.

        Parameters
        ----------
        X
            An array of shape (word, dim) for each sentence.
        """
        check_is_fitted(self)
        matrices = []
        for sentence in X:
            vectors = as_features(sentence, "Each sentence of X", self.n_features_in_)
            matrices.append(_project_distances(vectors, self.projection_))
        return matrices

    def predict(self, X: Sentences) -> list[Heads]:
        """Return each sentence's minimum spanning tree, as heads. It has no direction: the first word is its root.

        Parameters
        ----------
        X
            An array of shape (word, dim) for each sentence.
        """
        return [spanning_tree(distances) for distances in self.distances(X)]

    def score(self, X: Sentences, y: Sentences) -> float:
        """Return the proportion of the true edges that are predicted, in either direction, punctuation included.

        Parameters
        ----------
        X, y
            Each sentence's vectors, and its heads.
        """
        n_correct = np.intp(0)
        n_edges = 0
        for heads, predicted in zip(y, self.predict(X), strict=True):
            gold = np.asarray(heads, np.intp)
            n_correct += mark_shared_edges(gold, predicted).sum()
            n_edges += int(np.count_nonzero(gold))
        return float(n_correct / n_edges)


def _pair_sentences(X: Sentences, y: Sentences, dim: int | None = None) -> list[_Sentence]:
    """Check vectors and trees, and pair them up. Sentences of one word are dropped: they have no distance to learn."""
    if len(X) != len(y):
        raise ProbestoreError(f"There are vectors for {len(X)} sentences, and trees for {len(y)}.")
    sentences = []
    for raw_vectors, tree in zip(X, y, strict=True):
        vectors = as_features(raw_vectors, "Each sentence of X", dim)
        distances = tree_distances(tree) if np.ndim(tree) == 1 else np.asarray(tree, np.float32)
        n_words, dim = vectors.shape  # Later sentences must be as wide as this one.
        if distances.shape != (n_words, n_words):
            raise ProbestoreError(f"A sentence has {n_words} vectors, and a tree of {len(distances)} words.")
        if n_words > 1:
            sentences.append(_Sentence(vectors, distances))
    if not sentences:
        raise ProbestoreError("A tree probe needs sentences of two words or more, both to train on and to stop on.")
    return sentences


def _project_distances(vectors: Features, projection: Features) -> Distances:
    """Return the squared distances between projected words.

    Subtracting the first word's vector changes no distance. It removes any large offset that all the vectors share,
    which would drown their differences in float32 rounding. `_loss` and `_gradient` skip this step, so they are precise
    only for vectors that are roughly centred, as they are when probestore's own tree analysis calls this probe.
    """
    return squared_distances((vectors - vectors[0]) @ projection)


def _measure_spread(sentences: Sequence[_Sentence]) -> float:
    """Return the standard deviation of a typical dimension within a sentence, or 1 if that is zero."""
    variances = np.mean([sentence.vectors.var(0) for sentence in sentences[:_SAMPLED_SENTENCES]], 0)
    return float(np.sqrt(variances.mean())) or 1.0


def _draw_projection(sentences: Sequence[_Sentence], rank: int, random: np.random.Generator) -> Features:
    """Return a projection onto random orthogonal directions, scaled so that the mean distance is right."""
    dim = sentences[0].vectors.shape[1]
    directions = np.linalg.qr(random.normal(size=(dim, rank)))[0].astype(np.float32)
    sample = sentences[:_SAMPLED_SENTENCES]
    gold_total = sum(sentence.distances.mean() for sentence in sample)
    projected_total = sum(_project_distances(sentence.vectors, directions).mean() for sentence in sample)
    scale = np.sqrt(gold_total / projected_total) if projected_total > 0 else 1
    return directions * np.float32(scale)


def _loss(sentences: Sequence[_Sentence], projection: Features) -> float:
    """Return the mean absolute error of the distances, averaged within each sentence and then over sentences."""
    errors = []
    for sentence in sentences:
        predicted = squared_distances(sentence.vectors @ projection)
        errors.append(np.abs(predicted - sentence.distances).mean())
    return float(np.mean(errors))


def _gradient(sentences: Sequence[_Sentence], projection: Features) -> Features:
    """Return the gradient of `_loss` with respect to the projection."""
    vectors = np.concatenate([sentence.vectors for sentence in sentences])
    all_points = vectors @ projection
    point_gradients = np.empty_like(all_points)
    start = 0
    for sentence in sentences:
        n_words = len(sentence.vectors)
        rows = slice(start, start + n_words)
        points = all_points[rows]
        signs = np.sign(squared_distances(points) - sentence.distances)
        # A pair that is too far apart pulls its two points together, and one that is too close pushes them apart.
        # The 4 is 2 from the derivative of a square, times 2 because the matrix holds each pair twice.
        point_gradients[rows] = (signs.sum(1)[:, None] * points - signs @ points) * (4 / n_words**2 / len(sentences))
        start += n_words
    return vectors.T @ point_gradients


class _Adam:
    """The Adam optimiser, with its usual betas of 0.9 and 0.999. scikit-learn's own is private."""

    def __init__(self, shape: tuple[int, ...], rate: float) -> None:
        self.rate = rate
        self._steps = 0
        self._mean = np.zeros(shape, np.float32)
        self._mean_square = np.zeros(shape, np.float32)

    def step(self, gradient: Features) -> NDArray[Any]:
        """Take in a gradient, and return what to subtract from the parameters."""
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._mean_square += 0.001 * (gradient**2 - self._mean_square)
        step_size = self.rate * (1 - 0.999**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        return step_size * self._mean / (np.sqrt(self._mean_square) + 1e-8)
