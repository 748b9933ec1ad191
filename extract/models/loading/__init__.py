"""Finds a Hugging Face checkpoint, checks it, and loads its configuration, tokenizer and weights.

To follow a model as it loads, read `meta_model.py` (which weights a run needs), `placement.py` (which device each goes
to) and `weights.py` (which loads them there).
"""
