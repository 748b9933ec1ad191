"""The baselines that a probe's score is compared with: control tasks, untrained models and trivial predictors."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xxhash
from numpy.typing import NDArray


@dataclass(frozen=True)
class Baseline:
    """A baseline for which a second probe is trained.

    Attributes
    ----------
    name
        What users call it, as in `compare --against control`.
    prefix
        The start of its scores' names, as in `control_accuracy`.
    difference
        The name of the metric that is the probe's score minus the baseline's.
    """

    name: str
    prefix: str
    difference: str


# A control task keeps the model's vectors, and gives each word type a random label.
CONTROL = Baseline("control", "control_", "selectivity")
# These two keep the labels, and take other vectors: those of the model with random weights (its "twin"), or of an
# untrained BiLSTM. They are extracted and stored like any model.
TWIN = Baseline("twin", "untrained_", "gain")
BILSTM = Baseline("bilstm", "bilstm_", "bilstm_gain")
# For a pair of texts, these two keep the labels and the model, which reads only one text. Corpora of pairs often give
# their labels away in one text, as a hypothesis with "not" does in inference.
FIRST_TEXT = Baseline("first_text", "first_text_", "first_text_gain")
SECOND_TEXT_ALONE = Baseline("second_text", "second_text_", "second_text_gain")
SINGLE_TEXTS = (FIRST_TEXT, SECOND_TEXT_ALONE)
WITH_OTHER_VECTORS = (TWIN, BILSTM, *SINGLE_TEXTS)
BASELINES = (CONTROL, *WITH_OTHER_VECTORS)

# Predictors that need no vectors. Each key starts the names of its scores, as in `lookup_accuracy`, and each value is
# its label in tables.
TRIVIAL = {"lookup": "Word's commonest label", "majority": "Majority class", "bag_of_words": "Bag of words"}
TRIVIAL_FOR_NUMBERS = {"lookup": "Word's mean", "mean": "Mean of train", "bag_of_words": "Bag of words"}
TRIVIAL_FOR_LABEL_SETS = {"every_label": "Every label", "bag_of_words": "Bag of words"}


def draw_control(texts: pd.Series, training_labels: pd.Series, seed: int) -> NDArray[np.object_]:
    """Return a control task's label for each text: one random label for each distinct text, at train's frequencies.

    The random number is a hash of the text and the seed, so a word gets the same label in every split.
    """
    # The proportion of train that has each label.
    label_shares = training_labels.value_counts(normalize=True).sort_index()
    text_codes, distinct_texts = pd.factorize(texts)
    word_types = (unicodedata.normalize("NFC", text) for text in distinct_texts.tolist())
    uniform_draws = np.array([xxhash.xxh3_64_intdigest(text.encode(), seed) / 2**64 for text in word_types])

    boundaries = label_shares.cumsum().to_numpy()[:-1]
    label_positions = np.searchsorted(boundaries, uniform_draws, "right")
    label_of_type = label_shares.index.to_numpy(object)[label_positions]
    return label_of_type[text_codes]
