"""What a probe's score is set against."""

from dataclasses import dataclass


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
