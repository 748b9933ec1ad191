"""Control tasks (Hewitt and Liang 2019)."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.methods.array_checks import refuse_missing
from probestore.core.tasks.baselines import draw_control


def control_labels(words: Iterable[str], training_labels: Iterable[Any], seed: int = 0) -> NDArray[np.object_]:
    """Give each word type one random label, drawn from the training distribution.

    The draw is a hash of the type, so it is the same in every split and for every model.

    Parameters
    ----------
    words
        Words or mentions. A type is the NFC form, with its case kept.
    training_labels
        The true label of each training item.
    seed
        Each seed gives another map from types to labels.

    Returns
    -------
    numpy.ndarray
        A label for each of `words`.
    """
    texts, labels = pd.Series(words), pd.Series(training_labels)
    refuse_missing(texts, "words")
    refuse_missing(labels, "training_labels")
    return draw_control(texts, labels, seed)
