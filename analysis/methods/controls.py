"""Make the labels of a control task (Hewitt and Liang 2019).

A control task gives each word type a random label, so a probe can solve it only by memorising words. Selectivity is
the probe's score on the real task minus its score on the control.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.methods.array_checks import refuse_missing
from probestore.core.tasks.baselines import draw_control


def control_labels(words: Iterable[str], training_labels: Iterable[Any], seed: int = 0) -> NDArray[np.object_]:
    """Give each word type one random label, drawn from the distribution of the training labels.

    The draw is a hash of the type and the seed. So with the same training labels, a type gets the same label in every
    split and for every model.

    Parameters
    ----------
    words
        Words, or the texts of spans such as entity mentions. A type is the Unicode NFC form, with its case kept.
    training_labels
        The true label of each training item.
    seed
        Each seed gives another map from types to labels.

    Returns
    -------
    numpy.ndarray
        A label for each of `words`.

    Examples
    --------
    >>> from probestore.analysis.methods import control_labels
    >>> labels = control_labels(["the", "dog", "saw", "the", "cat"], ["DET", "NOUN", "VERB", "DET", "NOUN"])
    >>> len(labels), labels[0] == labels[3]
    (5, True)
    """
    texts = pd.Series(words)
    labels = pd.Series(training_labels)
    refuse_missing(texts, "words")
    refuse_missing(labels, "training_labels")
    return draw_control(texts, labels, seed)
