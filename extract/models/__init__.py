"""Loads models and turns text into their hidden states. torch is imported only once a model has to run.

`encoder.py` says what the rest of extraction asks of a model. Each folder builds only on those before it: `loading`
reads checkpoints, `tokenizers` turns text into their inputs, and `runtime` runs them.
"""
