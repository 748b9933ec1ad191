"""What a probe's score is set against: control tasks, untrained models and trivial predictors."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xxhash
from numpy.typing import NDArray


@dataclass(frozen=True)
class Baseline:
    name: str
    prefix: str  # Of its scores' names, as in `control_accuracy`.
    difference: str  # The name of the probe's score minus the baseline's.


# A control is a change of labels. The others are encoders, which are extracted and stored like any model.
CONTROL = Baseline("control", "control_", "selectivity")
TWIN = Baseline("twin", "untrained_", "gain")
BILSTM = Baseline("bilstm", "bilstm_", "bilstm_gain")
BASELINES = (CONTROL, TWIN, BILSTM)

# These need no vectors. A score of one is named as in `lookup_accuracy`; the values are their names for people.
TRIVIAL = {"lookup": "Word's commonest label", "majority": "Majority class", "bag_of_words": "Bag of words"}
TRIVIAL_FOR_NUMBERS = {"lookup": "Word's mean", "mean": "Mean of train", "bag_of_words": "Bag of words"}


def draw_control(texts: pd.Series, training_labels: pd.Series, seed: int) -> NDArray[np.object_]:
    """For each text, the label that its type draws from the training distribution. The draw is a hash of the type."""
    shares = training_labels.value_counts(normalize=True).sort_index()
    codes, spellings = pd.factorize(texts)
    types = (unicodedata.normalize("NFC", text) for text in spellings.tolist())
    draws = np.array([xxhash.xxh3_64_intdigest(text.encode(), seed) / 2**64 for text in types])
    chosen = np.searchsorted(shares.cumsum().to_numpy()[:-1], draws, "right")
    return shares.index.to_numpy(object)[chosen][codes]
