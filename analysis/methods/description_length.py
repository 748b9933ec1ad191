"""Online description length (Voita and Titov 2020): how many bits it takes to send labels, given their vectors.

Picture a sender who has the labels, and a receiver who has only the vectors. Labels are sent in blocks of growing size.
Before each block, both train the same probe on what has been sent, and a label costs -log2 of the probability that the
probe gives it. The *frequency code* uses no probe, only the frequencies of the labels sent so far.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from probestore.analysis.methods.array_checks import Codes, Features, as_features, as_labels
from probestore.analysis.methods.scaling import Scaler
from probestore.analysis.methods.training import Probe, as_probe, require_probabilities, train

_BLOCK_ENDS_PER_CENT = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.25, 12.5, 25, 50)  # Voita and Titov's. The last ends at 100.
_MIN_BLOCK_SIZE = 20
_HELD_OUT_SHARE = 0.1  # The proportion of the items sent so far that serves as dev.
_MIN_HELD_OUT = 5
# The probe's probabilities are smoothed by mixing in the frequency code with one of these weights. None is zero, so
# that a class that has not been sent yet has a finite cost.
_SMOOTHING_WEIGHTS = np.array([0.001, 0.01, 0.03, 0.1, 0.3, 0.6, 1.0])

Floats = NDArray[np.float64]


def online_code(
    vectors: ArrayLike,
    labels: ArrayLike,
    *,
    sentences: ArrayLike | None = None,
    probe: Probe | str | Any = "mlp",
    seed: int = 0,
) -> NDArray[np.float64]:
    """Return what each label costs to send, in bits, with a probe that learns from the labels sent before it.

    Parameters
    ----------
    vectors, labels
        Of shapes (item, dim) and (item,).
    sentences
        Each item's sentence, as a number or a name. Sentences are shuffled whole. By default, items are shuffled.
    probe
        As in `train_probe`. It must give probabilities, so it cannot be `ridge`.
    seed
        Seeds the order of sending, and the training.

    Returns
    -------
    numpy.ndarray, shape (item,)
        Bits. Their sum is the code's length. A uniform code would take log2(classes) for each item.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from probestore.analysis.methods import online_code
    >>> vectors = np.random.default_rng(0).normal(size=(200, 8))
    >>> tags = np.where(vectors[:, 0] > 0, "NOUN", "VERB")
    >>> bits = online_code(vectors, tags, probe=LogisticRegression())
    >>> bits.shape, bool(bits.sum() < 200)  # A uniform code takes one bit for each label.
    ((200,), True)
    """
    probe = as_probe(probe)
    require_probabilities(probe, "Description length")
    features = as_features(vectors, "vectors").copy()
    codes, _ = pd.factorize(as_labels(labels, "labels", len(features)), sort=True)
    if sentences is None:
        sentence_numbers = np.arange(len(codes))
    else:
        sentence_numbers, _ = pd.factorize(as_labels(sentences, "sentences", len(codes)), sort=True)
    Scaler.fit(features, probe.scaling).apply(features)
    order = draw_sending_order(sentence_numbers, seed)
    return send_with_probe(features, codes, order, probe, seed, n_classes=int(codes.max()) + 1)


def draw_sending_order(sentences: NDArray[Any], seed: int) -> Codes:
    """Return the items' indices in the order of sending: sentences are shuffled, and each one's items stay together."""
    sentence_ranks = np.random.default_rng(seed).permutation(sentences.max() + 1)  # Each one's turn to be sent.
    return np.argsort(sentence_ranks[sentences], kind="stable")


def send_by_frequency(labels: Codes, order: Codes, n_classes: int) -> Floats:
    """Return each item's cost in bits under the frequency code, which knows only the labels of earlier blocks."""
    bits = np.zeros(len(labels))
    for start, end in pairwise([0, *_find_block_ends(len(labels))]):
        block = order[start:end]
        frequencies = _estimate_frequencies(labels[order[:start]], n_classes)
        bits[block] = -np.log2(frequencies[labels[block]])
    return bits


def send_with_probe(features: Features, labels: Codes, order: Codes, probe: Probe, seed: int, n_classes: int) -> Floats:
    """Return each item's cost in bits when the labels are sent block by block, in `order`. The features are scaled."""
    # A block keeps the frequency code's costs if no probe can be trained for it: it is the first block, or the labels
    # to train on are all of one class.
    bits = send_by_frequency(labels, order, n_classes)
    for start, end in pairwise(_find_block_ends(len(labels))):
        sent = order[:start]
        # Stopping and smoothing are chosen on the last of the items that were sent, which the receiver has too.
        n_held_out = max(_MIN_HELD_OUT, round(start * _HELD_OUT_SHARE))
        train_rows, held_out_rows = np.split(sent, [start - n_held_out])
        if len(np.unique(labels[train_rows])) < 2:
            continue
        frequencies = _estimate_frequencies(labels[sent], n_classes)
        classifier, smoothing = _fit_smoothed(probe, seed, features, labels, train_rows, held_out_rows, frequencies)
        block = order[start:end]
        by_probe = _predict_true_label(classifier, features[block], labels[block])
        bits[block] = -np.log2((1 - smoothing) * by_probe + smoothing * frequencies[labels[block]])
    return bits


def _find_block_ends(n_items: int) -> list[int]:
    """Return where each block ends. A block that would be too small merges with the next."""
    ends = []
    previous_end = 0
    for per_cent in _BLOCK_ENDS_PER_CENT:
        end = round(n_items * per_cent / 100)
        if min(end - previous_end, n_items - end) >= _MIN_BLOCK_SIZE:
            ends.append(end)
            previous_end = end
    return [*ends, n_items]


def _estimate_frequencies(labels: Codes, n_classes: int) -> Floats:
    """Return each class's probability. 0.5 is added to each count, so that an unseen class does not get zero."""
    return (np.bincount(labels, minlength=n_classes) + 0.5) / (len(labels) + n_classes / 2)


def _fit_smoothed(
    probe: Probe,
    seed: int,
    features: Features,
    labels: Codes,
    train_rows: Codes,
    held_out_rows: Codes,
    frequencies: Floats,
) -> tuple[Any, float]:
    """Return the classifier and the smoothing weight under which the held-out rows cost least."""
    held_out_features = features[held_out_rows]
    held_out_labels = labels[held_out_rows]

    def cost_by_smoothing(classifier: Any) -> Floats:
        # An imagined item is appended, whose label the probe gives a probability of 0. Otherwise a handful of held-out
        # items that happen to be right would choose almost no smoothing.
        by_probe = np.append(_predict_true_label(classifier, held_out_features, held_out_labels), 0.0)
        by_frequency = np.append(frequencies[held_out_labels], 1 / len(frequencies))
        mixed = np.outer(1 - _SMOOTHING_WEIGHTS, by_probe) + np.outer(_SMOOTHING_WEIGHTS, by_frequency)
        return -np.log2(mixed).sum(1)

    def score(classifier: Any) -> float:
        return -cost_by_smoothing(classifier).min()

    classifier = train(probe, seed, features[train_rows], labels[train_rows], score, by_log_loss=True).estimator
    return classifier, _SMOOTHING_WEIGHTS[cost_by_smoothing(classifier).argmin()]


def _predict_true_label(classifier: Any, features: Features, labels: Codes) -> Floats:
    """Return the probability that the classifier gives each item's true label: zero for a class that it never saw."""
    columns = pd.Index(classifier.classes_).get_indexer(labels)
    probabilities = classifier.predict_proba(features)[np.arange(len(labels)), columns]
    return np.where(columns >= 0, probabilities, 0.0)
