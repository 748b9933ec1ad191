"""Corpora in memory, with vectors in which the truth is known."""

import numpy as np
import pandas as pd
from small import WORDS

TAGS = np.array(["NOUN", "VERB", "ADP"])


def splits_of(count, random):
    return random.permutation(np.resize(["train"] * 3 + ["dev", "test"], count))


def texts(count=200, seed=0):
    """A text on each row. The splits are shuffled together, so that no row keeps its place in the store."""
    random = np.random.default_rng(seed)
    words = random.choice(WORDS, (count, 7))
    return pd.DataFrame(
        {
            "text": [" ".join(row) for row in words],
            "sentiment": np.where(words[:, 0] < "m", "good", "bad"),
            "score": 5000 + 300 * random.standard_normal(count),
            "split": splits_of(count, random),
        }
    )


def words(sentences=100, seed=0):
    """A word on each row."""
    random = np.random.default_rng(seed)
    drawn = random.integers(len(WORDS), size=6 * sentences)
    return pd.DataFrame(
        {
            "sentence_id": np.repeat(np.arange(sentences), 6),
            "word": np.array(WORDS)[drawn],
            "pos": TAGS[drawn % 3],
            "ner": np.where(drawn > 9, "B-LOC", "O"),
            "duration": drawn + random.standard_normal(len(drawn)),
            "split": np.repeat(splits_of(sentences, random), 6),
        }
    )


def holding(labels, noise=0.3, dim=8, seed=0):
    """Shape (2, row, dim). Layer 0 is noise, and layer 1 holds the labels too."""
    vectors = noise * np.random.default_rng(seed).standard_normal((2, len(labels), dim))
    if pd.api.types.is_numeric_dtype(labels):
        vectors[1, :, 0] += ((labels - labels.mean()) / labels.std()).fillna(0)
    else:
        vectors[1] += np.eye(dim)[pd.factorize(labels, sort=True)[0]]
    return vectors.astype(np.float32)
