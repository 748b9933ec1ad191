"""Training one of scikit-learn's perceptrons an epoch at a time, and keeping the epoch that is best on dev."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.analysis.methods.arrays import Features

Judge = Callable[[Any], float]  # Scores an estimator on dev. Higher is better, and nothing is above `_PERFECT`.

_PERFECT = 1
_BYTES_SHUFFLED_AT_ONCE = 48_000_000


@dataclass(frozen=True)
class Fitted:
    estimator: Any
    epochs: int
    converged: bool


def train_by_epoch(
    estimator: Any, features: Features, labels: NDArray[Any], judge: Judge, patience: int, max_epochs: int
) -> Fitted:
    best_score, best_epoch, best, converged = -np.inf, 0, None, False
    for epoch, _ in zip(range(1, max_epochs + 1), _epochs(estimator, features, labels), strict=False):
        score = judge(estimator)
        # Entity F1 stays at zero until the first entity is found, and that is no reason to stop.
        if best is None or best_score == 0 or score > best_score:
            best_score, best_epoch = score, epoch
            best = copy.deepcopy((estimator.coefs_, estimator.intercepts_))
        if converged := bool(epoch - best_epoch >= patience or best_score == _PERFECT):
            break
    assert best is not None
    estimator.coefs_, estimator.intercepts_ = best
    return Fitted(estimator, best_epoch, converged)


def _epochs(estimator: Any, features: Features, labels: NDArray[Any]) -> Iterator[None]:
    """Each step trains for one more epoch, to the very weights that one more `partial_fit` on all rows gives.

    scikit-learn checks what kind of table it has before each shuffled batch, which on a small corpus takes as long as
    the batch's arithmetic. So the rows are shuffled here, by the same generator, and it takes them in order.
    """
    estimator.partial_fit(features, labels, **{} if labels.dtype.kind == "f" else {"classes": np.unique(labels)})
    yield
    if not _can_be_fed_in_runs(estimator):
        while True:
            estimator.partial_fit(features, labels)
            yield
    batches = max(1, _BYTES_SHUFFLED_AT_ONCE // (estimator.batch_size * features[0].nbytes))
    shuffled = np.empty_like(features[: batches * estimator.batch_size], order="C")
    while True:
        order = estimator.random_state.permutation(len(features))
        estimator.shuffle = False
        for start in range(0, len(order), len(shuffled)):
            rows = order[start : start + len(shuffled)]
            # In its default mode, `take` writes to a copy first.
            estimator.partial_fit(features.take(rows, 0, shuffled[: len(rows)], mode="clip"), labels[rows])
        estimator.shuffle = True
        yield


def _can_be_fed_in_runs(estimator: Any) -> bool:
    """A study's settings can rule it out: SGD may change its rate after each call."""
    is_plain = estimator.shuffle and estimator.solver == "adam" and isinstance(estimator.batch_size, int)
    return is_plain and isinstance(estimator.random_state, np.random.RandomState)
