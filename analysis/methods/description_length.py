"""Online description length (Voita and Titov 2020)."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from probestore.analysis.methods.array_checks import Codes, Features, as_features, as_labels
from probestore.analysis.methods.log_loss import likelihoods, require_probabilities
from probestore.analysis.methods.scaling import Scaler
from probestore.analysis.methods.training import Probe, as_probe, train

_PER_CENT = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.25, 12.5, 25, 50, 100)
_SMALLEST_BLOCK = 20
_HELD_OUT = 0.1
# Shares of the frequency code to mix in. Never zero, so that a class not yet seen has a finite cost.
_MIXTURES = np.array([0.001, 0.01, 0.03, 0.1, 0.3, 0.6, 1.0])


def online_code(
    vectors: ArrayLike,
    labels: ArrayLike,
    *,
    sentences: ArrayLike | None = None,
    probe: Probe | str | Any = "mlp",
    seed: int = 0,
) -> NDArray[np.float64]:
    """What each label costs to send, with a probe that learns from those sent before it.

    Parameters
    ----------
    vectors, labels
        Shapes (item, dim) and (item,).
    sentences
        Each item's sentence, as a number or a name. Sentences are shuffled whole; by default, items are.
    probe
        As in `train_probe`, if it gives probabilities.
    seed
        For the order of sending, and for training.

    Returns
    -------
    numpy.ndarray, shape (item,)
        Bits. Their sum is the code's length, and a uniform code takes log2(classes) for each item.
    """
    probe = as_probe(probe)
    require_probabilities(probe, "Description length")
    features = as_features(vectors, "vectors").copy()
    codes, _ = pd.factorize(as_labels(labels, "labels", len(features)), sort=True)
    names = np.arange(len(codes)) if sentences is None else as_labels(sentences, "sentences", len(codes))
    numbers, _ = pd.factorize(names, sort=True)
    Scaler.fit(features, probe.scaling).apply(features)
    return code_lengths(features, codes, sending_order(numbers, seed), probe, seed)


def sending_order(sentences: NDArray[Any], seed: int) -> Codes:
    """The items, with their sentences shuffled."""
    places = np.random.default_rng(seed).permutation(sentences.max() + 1)
    return np.argsort(places[sentences], kind="stable")


def block_ends(items: int) -> list[int]:
    """Where each block ends. Blocks that would be too small merge with the next."""
    ends = [0]
    for per_cent in _PER_CENT[:-1]:
        end = round(items * per_cent / 100)
        if min(end - ends[-1], items - end) >= _SMALLEST_BLOCK:
            ends.append(end)
    return [*ends[1:], items]


def frequency_lengths(labels: Codes, order: Codes, classes: int) -> NDArray[np.float64]:
    """Each item's cost in bits with no probe: by the frequencies of the labels in the blocks before its own."""
    bits = np.zeros(len(labels))
    for sent, end in pairwise([0, *block_ends(len(labels))]):
        block = order[sent:end]
        bits[block] = -np.log2(_frequencies(labels[order[:sent]], classes)[labels[block]])
    return bits


def _frequencies(labels: Codes, classes: int) -> NDArray[np.float64]:
    """Half an imagined item of each class keeps one that is not yet seen possible."""
    return (np.bincount(labels, minlength=classes) + 0.5) / (len(labels) + classes / 2)


def code_lengths(
    features: Features, labels: Codes, order: Codes, probe: Probe, seed: int, classes: int = 0
) -> NDArray[np.float64]:
    """Each item's cost in bits, when labels are sent block by block in `order`. The features are scaled."""
    classes = classes or int(labels.max()) + 1
    bits = frequency_lengths(labels, order, classes)
    for sent, end in pairwise(block_ends(len(labels))):
        # Stopping and smoothing are chosen on the last of what was sent, which the receiver has too.
        fitting, held = np.split(order[:sent], [sent - max(_SMALLEST_BLOCK // 4, round(sent * _HELD_OUT))])
        if len(np.unique(labels[fitting])) < 2:
            continue
        by_frequency = _frequencies(labels[order[:sent]], classes)
        costs = partial(_mixed_costs, features=features[held], labels=labels[held], by_frequency=by_frequency)
        classifier, mixture = _fit_code(probe, seed, features[fitting], labels[fitting], costs)
        block = order[sent:end]
        given = likelihoods(classifier, features[block], labels[block])
        bits[block] = -np.log2((1 - mixture) * given + mixture * by_frequency[labels[block]])
    return bits


def _fit_code(
    probe: Probe, seed: int, features: Features, labels: Codes, costs: Callable[[Any], NDArray[np.float64]]
) -> tuple[Any, float]:
    """The classifier and the share of the frequency code that cost least."""
    classifier = train(probe, seed, features, labels, lambda model: -costs(model).min(), by_log_loss=True).estimator
    return classifier, _MIXTURES[costs(classifier).argmin()]


def _mixed_costs(
    classifier: Any, features: Features, labels: Codes, by_frequency: NDArray[np.float64]
) -> NDArray[np.float64]:
    # One imagined miss keeps a handful of lucky items from ruling out smoothing.
    given = np.append(likelihoods(classifier, features, labels), 0.0)
    otherwise = np.append(by_frequency[labels], 1 / len(by_frequency))
    return -np.log2(np.outer(1 - _MIXTURES, given) + np.outer(_MIXTURES, otherwise)).sum(1)
