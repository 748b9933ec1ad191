"""The labels of a control task, which probes and erasers share."""

import unicodedata

import numpy as np
import pandas as pd
import xxhash
from numpy.typing import NDArray


def draw_control(texts: pd.Series, training_labels: pd.Series, seed: int) -> NDArray[np.object_]:
    """For each text, the label that its type draws from the training distribution. The draw is a hash of the type."""
    shares = training_labels.value_counts(normalize=True).sort_index()
    codes, spellings = pd.factorize(texts)
    types = (unicodedata.normalize("NFC", text) for text in spellings.tolist())
    draws = np.array([xxhash.xxh3_64_intdigest(text.encode(), seed) / 2**64 for text in types])
    chosen = np.searchsorted(shares.cumsum().to_numpy()[:-1], draws, "right")
    return shares.index.to_numpy(object)[chosen][codes]
