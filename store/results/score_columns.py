"""The names, order and types of the columns in a table of scores, as `Store.results` returns it."""

from probestore.store.results.fold_layers import FOLD_LAYERS

FIRST_COLUMNS = ["task", "corpus", "model", "language", "layer", "pooling", "probe", "split"]
# `low` and `high` bound the confidence interval of `value`, and `n` is the number of examples behind it.
LAST_COLUMNS = ["metric", "value", "low", "high", "n"]
# The pandas type of each numeric column. Those that start with "peak" give a metric at its own best layer.
NUMERIC_TYPES = {
    "layer": "Int64",
    "depth": "Int64",  # The number of the model's last layer.
    "step": "Int64",  # A checkpoint's training step.
    "seeds": "Int64",
    "train_sentences": "Int64",
    "n": "Int64",
    "value": "float64",
    "low": "float64",
    "high": "float64",
    "seed_sd": "float64",  # The standard deviation of the score over seeds.
    "peak": "float64",
    "peak_low": "float64",
    "peak_high": "float64",
    "peak_layer": "Int64",
}
# `coverage` says whether the model was trained on the language, and `series` names a checkpoint's training run.
# `model_kind` says whether the model is general, or centred on a community's languages.
# FOLD_LAYERS gives the layer that each fold of a cross-validation chose.
_DESCRIPTIVE_TEXT = ["task", "split", "warning", "coverage", "model_kind", "series", FOLD_LAYERS, f"peak_{FOLD_LAYERS}"]
# The columns that only describe a score. Every other column is a dimension, which tells one result from another.
DESCRIPTIVE = {*_DESCRIPTIVE_TEXT, *LAST_COLUMNS, *NUMERIC_TYPES} - {"layer"}
