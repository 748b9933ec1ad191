"""Turns text into a model's subwords, and finds which subwords belong to each word.

Start with `tokenizing.py`, which chooses the tokenizer, and `subwords.py`, which makes the model's inputs with it.
"""
