"""Runs a loaded network in batches, and pools its hidden states into one vector for each word or sentence.

Start with `transformer.py`, which extraction calls. The `erase` command, which changes a layer's states and measures
the loss, calls `language_model.py`. Both run on `network.py`.
"""
