"""Training one of scikit-learn's perceptrons an epoch at a time, and keeping the epoch that is best on dev."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.analysis.methods.array_checks import Features

Judge = Callable[[Any], float]  # Scores an estimator on dev. Higher is better.

STEPS_IN_AN_EPOCH = 32  # At least. A small train is gone through as often as that takes.
_FIRST_PAUSES = (2, 4, 8, 12, 16, 24)
_EPOCHS_AT_ZERO = 16  # Entity F1 stays at zero until the first entity is found, which is no reason to stop.
_FIRST_WEIGHTS = 0.01  # As a share of scikit-learn's.
_BYTES_SHUFFLED_AT_ONCE = 48_000_000


@dataclass(frozen=True)
class Fitted:
    estimator: Any
    epochs: int
    converged: bool


def train_by_epoch(
    estimator: Any,
    features: Features,
    labels: NDArray[Any],
    judge: Judge,
    patience: int,
    max_epochs: int,
    judges_a_loss: bool = False,
) -> Fitted:
    """Train until `patience` epochs bring no gain on dev, and return the best one. Of equally good ones, the last.

    A loss, unlike an accuracy, can be past its best within the first epoch. So it is judged during that one too.
    """
    pauses = _FIRST_PAUSES if judges_a_loss else ()
    averaged, best, best_epoch, best_score, last_gain = None, None, 0, -np.inf, 0
    for epoch in _train(estimator, features, labels, max_epochs, pauses):
        averaged = _halfway(estimator, averaged or estimator)
        score = judge(averaged)
        is_yet_to_start = best_score == 0 and epoch <= _EPOCHS_AT_ZERO
        has_gained = best is None or is_yet_to_start or score > best_score
        if has_gained or score == best_score:
            best, best_epoch, best_score = averaged, epoch, score
        if has_gained:
            last_gain = epoch
        if epoch - last_gain >= patience:
            return Fitted(best, best_epoch, converged=True)
    return Fitted(best, best_epoch, converged=False)


def _halfway(estimator: Any, earlier: Any) -> Any:
    """Return a copy of `estimator` whose weights lie halfway to those of `earlier`.

    This evens out the noise of the last steps, as a falling rate would. `partial_fit` has no way to change Adam's rate.
    """
    averaged = copy.copy(estimator)
    for name in ("coefs_", "intercepts_"):
        pairs = zip(getattr(estimator, name), getattr(earlier, name), strict=True)
        setattr(averaged, name, [(new + old) / 2 for new, old in pairs])
    return averaged


def _train(
    estimator: Any, features: Features, labels: NDArray[Any], epochs: int, pauses: Sequence[int]
) -> Iterator[int]:
    """Train in place, and yield each epoch's number at its end. The first also yields after the steps in `pauses`.

    scikit-learn checks what kind of table it has before each shuffled batch, which on a small corpus takes as long as
    the batch's arithmetic. So the rows are shuffled here, and it takes them in order.
    """
    from sklearn.utils import check_random_state

    batch_size = min(len(labels), 200 if estimator.batch_size == "auto" else estimator.batch_size)
    random, shuffles = check_random_state(estimator.random_state), estimator.shuffle
    estimator.set_params(shuffle=False, batch_size=batch_size)
    _start(estimator, features[:batch_size], labels)

    steps = max(STEPS_IN_AN_EPOCH, math.ceil(len(labels) / batch_size))
    passes = math.ceil(steps * batch_size / len(labels))
    batches_at_once = min(steps, max(1, _BYTES_SHUFFLED_AT_ONCE // (batch_size * features[0].nbytes)))
    buffer = np.empty((batches_at_once * batch_size, features.shape[1]), features.dtype)
    for epoch in range(1, epochs + 1):
        orders = [random.permutation(len(labels)) if shuffles else np.arange(len(labels)) for _ in range(passes)]
        # Every batch is full. scikit-learn divides the penalty by a batch's size, so a short one jolts the weights.
        order = np.concatenate(orders)[: steps * batch_size]
        for part in np.split(order, [step * batch_size for step in pauses if epoch == 1]):
            for start in range(0, len(part), len(buffer)):
                rows = part[start : start + len(buffer)]
                # In its default mode, `take` writes to a copy first.
                estimator.partial_fit(features.take(rows, 0, buffer[: len(rows)], mode="clip"), labels[rows])
            yield epoch


def _start(estimator: Any, first_batch: Features, labels: NDArray[Any]) -> None:
    """Have scikit-learn make the weights, and shrink those of the input.

    A small train spans few of the input's directions. Random weights along the others would stay, as noise.
    """
    classes = {} if labels.dtype.kind == "f" else {"classes": np.unique(labels)}
    estimator.partial_fit(first_batch, labels[: len(first_batch)], **classes)
    estimator.coefs_[0] *= _FIRST_WEIGHTS
    for intercepts in estimator.intercepts_:
        intercepts *= _FIRST_WEIGHTS
    # With fewer items than dimensions, a linear probe does best. So the hidden units start in their linear range.
    if len(labels) < first_batch.shape[1] and len(estimator.coefs_) > 1 and estimator.activation == "relu":
        estimator.intercepts_[0] += 1
        estimator.intercepts_[1] -= estimator.coefs_[1].sum(0)
