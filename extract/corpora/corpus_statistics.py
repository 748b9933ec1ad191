"""What a reviewer would ask of a corpus: leaks, unseen words, label shift, odd text, ill-formed tags."""

import unicodedata
from collections.abc import Collection

import numpy as np
import pandas as pd

from probestore.core.tasks.metrics import entities
from probestore.core.tasks.numeric_labels import is_quantity, numbers_among
from probestore.store.records import sentence_texts, word_types

Figures = dict[str, list[float]]  # Each is [value, n].
_KOLMOGOROV_99 = 1.628  # The 99th percentile of his distribution.
_DRAWS, _MOST_CLASSES = 1000, 5000


def corpus_figures(table: pd.DataFrame, train: pd.DataFrame | None, unit: str, columns: Collection[str]) -> Figures:
    """Figures for one split's words or sentences. `train` is left out for the training split itself."""
    spellings = table["text"].value_counts()
    odd = sum(count for text, count in spellings.items() if not unicodedata.is_normalized("NFC", str(text)))
    figures = {"non_nfc_rate": [int(odd) / len(table), len(table)]}
    if "ner" in columns:
        figures["ill_formed_rate"] = _ill_formed(table)
    if train is None:
        return figures
    texts, known = word_types(table), word_types(train)
    if unit == "word":
        figures["unseen_rate"] = [float((~texts.isin(known.unique())).mean()), len(table)]
        texts, known = sentence_texts(table), sentence_texts(train)
    figures["train_overlap"] = [float(texts.isin(known.unique()).mean()), len(texts)]
    shifts = [_shift(table[name], train[name]) for name in columns if name in table and name in train]
    return figures | max(shifts, key=lambda own: own["label_shift"][0] - own["label_shift_by_chance"][0], default={})


def document_figures(documents: pd.Series) -> Figures:
    """From the name of each sentence's document; none if they are not known."""
    shared = documents.notna() & documents.duplicated(keep=False)
    return {"shared_document_rate": [float(shared.mean()), len(shared)]} if documents.notna().any() else {}


def _shift(labels: pd.Series, train: pd.Series) -> Figures:
    """Return how far a split's labels are from train's, and how far chance alone takes them once in a hundred times.

    The distance is the total variation or, for quantities, Kolmogorov and Smirnov's.
    """
    if is_quantity(train.unique()):
        own, known = (np.sort(numbers_among(column)) for column in (labels, train))
        points = np.concatenate([own, known])
        below = [np.searchsorted(numbers, points, "right") / max(len(numbers), 1) for numbers in (own, known)]
        size, distance = len(own), np.abs(below[0] - below[1]).max()
        by_chance = _KOLMOGOROV_99 * np.sqrt(1 / max(size, 1) + 1 / max(len(known), 1))
    else:
        here, there = (column[column != ""].value_counts() for column in (labels, train))
        size, distance = here.sum(), (here / here.sum()).sub(there / there.sum(), fill_value=0).abs().sum() / 2
        by_chance = _variation_by_chance(here, there)
    return {"label_shift": [float(distance), int(size)], "label_shift_by_chance": [min(float(by_chance), 1), int(size)]}


def _variation_by_chance(here: pd.Series, there: pd.Series) -> float:
    """From each label's count in two splits. Both are drawn again, many times, from the labels of both together."""
    pooled = here.add(there, fill_value=0).sort_index().to_numpy(float)
    if here.empty or there.empty or len(pooled) > _MOST_CLASSES:
        return 1
    random = np.random.default_rng(0)
    one, other = (random.multinomial(own.sum(), pooled / pooled.sum(), _DRAWS) / own.sum() for own in (here, there))
    return float(np.quantile(np.abs(one - other).sum(1) / 2, 0.99))


def _ill_formed(words: pd.DataFrame) -> list[float]:
    """The share of entities that break the file's own scheme."""
    tagged = words.loc[~words["ner"].isin(["O", ""]), ["ner", "sentence"]]
    tags = tagged["ner"].tolist()
    # Only tagged words are walked; a gap between them acts as a sentence's end.
    runs = ((tagged.index.to_series().diff() != 1) | (tagged["sentence"].diff() != 0)).cumsum().tolist()
    found = entities(tags, runs)
    ends = [(tags[start][0], tags[stop - 1][0]) for start, stop, _ in found]
    inside_first = sum(first == "I" for first, _ in ends)
    if 2 * inside_first > len(found):  # IOB1, where that is the rule.
        wrong = 0
    elif any(last in "ESLU" for _, last in ends):
        wrong = sum(first not in "BSU" or last not in "ESLU" for first, last in ends)
    else:
        wrong = inside_first
    return [wrong / max(len(found), 1), len(found)]
