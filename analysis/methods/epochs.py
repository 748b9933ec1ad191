"""Train scikit-learn's `MLPClassifier` or `MLPRegressor` an epoch at a time, and keep the epoch that is best on dev."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.analysis.methods.array_checks import Features
from probestore.analysis.methods.targets import are_indicators, are_numbers

DevScorer = Callable[[Any], float]  # Scores a fitted estimator on dev. Higher is better.

MIN_STEPS_PER_EPOCH = 32  # An epoch repeats a small train split until it has made this many steps.
_EARLY_CHECK_STEPS = (2, 4, 8, 12, 16, 24)  # The steps of the first epoch after which a loss is scored too.
# For this many epochs, a dev score of zero does not stop training: entity F1 is zero until an entity is found.
_GRACE_EPOCHS = 16
_INITIAL_WEIGHT_SCALE = 0.01  # Relative to scikit-learn's initial weights.
_SKLEARN_AUTO_BATCH_SIZE = 200
_BYTES_SHUFFLED_AT_ONCE = 48_000_000


@dataclass(frozen=True)
class Fitted:
    """A fitted estimator, and how its training went."""

    estimator: Any
    epochs: int  # The number of the best epoch, and not how many were run. 0 for a probe that has no epochs.
    converged: bool  # False if training reached its limit before it stopped improving.


def train_by_epoch(
    estimator: Any,
    features: Features,
    labels: NDArray[Any],
    score_on_dev: DevScorer,
    patience: int,
    max_epochs: int,
    scores_a_loss: bool = False,
) -> Fitted:
    """Train until `patience` epochs bring no gain on dev, and return the best epoch. A tie goes to the later one.

    What is scored and returned is a copy of the estimator, with a running average of the weights so far.

    `scores_a_loss` says that `score_on_dev` goes by a loss. Unlike an accuracy, a loss can be past its best within the
    first epoch, so it is scored several times during that epoch.
    """
    check_steps = _EARLY_CHECK_STEPS if scores_a_loss else ()
    averaged = estimator
    best = None
    best_epoch = 0
    best_score = -np.inf
    epoch_of_last_gain = 0
    for epoch in _run_epochs(estimator, features, labels, max_epochs, check_steps):
        averaged = _average_weights(estimator, averaged)
        score = score_on_dev(averaged)
        is_in_grace = best_score == 0 and epoch <= _GRACE_EPOCHS
        has_gained = best is None or is_in_grace or score > best_score
        if has_gained or score == best_score:
            best = averaged
            best_epoch = epoch
            best_score = score
        if has_gained:
            epoch_of_last_gain = epoch
        if epoch - epoch_of_last_gain >= patience:
            return Fitted(best, best_epoch, converged=True)
    return Fitted(best, best_epoch, converged=False)


def _average_weights(estimator: Any, earlier: Any) -> Any:
    """Return a copy of `estimator` whose weights are the mean of its own and those of `earlier`, the last average.

    This evens out the noise of the last steps, as a falling learning rate would. `partial_fit` has no way to change
    Adam's rate.
    """
    averaged = copy.copy(estimator)
    for name in ("coefs_", "intercepts_"):
        pairs = zip(getattr(estimator, name), getattr(earlier, name), strict=True)
        setattr(averaged, name, [(new + old) / 2 for new, old in pairs])
    return averaged


def _run_epochs(
    estimator: Any, features: Features, labels: NDArray[Any], max_epochs: int, check_steps: Sequence[int]
) -> Iterator[int]:
    """Train in place, and yield each epoch's number at its end. The first epoch also yields after `check_steps`.

    The rows are shuffled here, and scikit-learn takes them in order. When it shuffles for itself, it checks what kind
    of table it has before each batch, and on a small corpus that takes as long as the batch's arithmetic.
    """
    from sklearn.utils import check_random_state

    n_rows = len(labels)
    batch_size = _SKLEARN_AUTO_BATCH_SIZE if estimator.batch_size == "auto" else estimator.batch_size
    batch_size = min(n_rows, batch_size)
    random = check_random_state(estimator.random_state)
    shuffle = estimator.shuffle
    estimator.set_params(shuffle=False, batch_size=batch_size)
    _initialise_weights(estimator, features[:batch_size], labels)

    steps = max(MIN_STEPS_PER_EPOCH, math.ceil(n_rows / batch_size))
    batches_that_fit = _BYTES_SHUFFLED_AT_ONCE // (batch_size * features[0].nbytes)
    batches_at_once = min(steps, max(1, batches_that_fit))
    buffer = np.empty((batches_at_once * batch_size, features.shape[1]), features.dtype)
    for epoch in range(1, max_epochs + 1):
        # Every batch is full. scikit-learn divides the penalty by a batch's size, so a short one jolts the weights.
        order = _draw_order(n_rows, steps * batch_size, random, shuffle)
        pauses = []
        if epoch == 1:
            pauses = [step * batch_size for step in check_steps]
        for part in np.split(order, pauses):
            for start in range(0, len(part), len(buffer)):
                rows = part[start : start + len(buffer)]
                # In its default mode, `take` would write to a copy first. No row is out of range, so none is clipped.
                shuffled = features.take(rows, axis=0, out=buffer[: len(rows)], mode="clip")
                estimator.partial_fit(shuffled, labels[rows])
            yield epoch


def _draw_order(n_rows: int, length: int, random: np.random.RandomState, shuffle: bool) -> NDArray[Any]:
    """Return `length` row numbers for one epoch, going through all the rows as many times as that takes."""
    passes = []
    for _ in range(math.ceil(length / n_rows)):
        passes.append(random.permutation(n_rows) if shuffle else np.arange(n_rows))
    return np.concatenate(passes)[:length]


def _initialise_weights(estimator: Any, first_batch: Features, labels: NDArray[Any]) -> None:
    """Have scikit-learn create the weights by fitting one batch, then shrink the input weights and the intercepts.

    A small train split spans few of the input's directions. Training hardly moves the weights along the other
    directions, so large random values there would add noise to the predictions for new items.
    """
    classes = np.arange(labels.shape[1]) if are_indicators(labels) else np.unique(labels)
    fit_options = {} if are_numbers(labels) else {"classes": classes}
    estimator.partial_fit(first_batch, labels[: len(first_batch)], **fit_options)
    estimator.coefs_[0] *= _INITIAL_WEIGHT_SCALE
    for intercepts in estimator.intercepts_:
        intercepts *= _INITIAL_WEIGHT_SCALE

    # With fewer items than dimensions, a linear probe does best. So the hidden units start in their linear range, and
    # the next layer's intercepts cancel that shift.
    has_few_items = len(labels) < first_batch.shape[1]
    has_relu_layer = len(estimator.coefs_) > 1 and estimator.activation == "relu"
    if has_few_items and has_relu_layer:
        estimator.intercepts_[0] += 1
        estimator.intercepts_[1] -= estimator.coefs_[1].sum(0)
