"""The columns of a table of scores."""

from probestore.store.results.fold_layers import FOLD_LAYERS

LEADING = ["task", "corpus", "model", "language", "layer", "pooling", "probe", "split"]
SCORE = ["metric", "value", "low", "high", "n"]
NUMBERS = {
    "layer": "Int64",
    "depth": "Int64",
    "step": "Int64",
    "seeds": "Int64",
    "train_sentences": "Int64",
    "n": "Int64",
    "value": "float64",
    "low": "float64",
    "high": "float64",
    "seed_sd": "float64",
    "peak": "float64",
    "peak_low": "float64",
    "peak_high": "float64",
    "peak_layer": "Int64",
}
# Columns that describe a score, where all others tell it from the rest.
_TEXTS = ["task", "split", "warning", "coverage", "model_kind", "series", FOLD_LAYERS, f"peak_{FOLD_LAYERS}"]
DESCRIPTIVE = {*_TEXTS, *SCORE, *NUMBERS} - {"layer"}
