"""What a reviewer would ask of a corpus: leaks, unseen words, label shift, odd text, ill-formed tags."""

import unicodedata
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from probestore.metrics import entities
from probestore.store.items import word_types
from probestore.studies.numbers import is_quantity, numbers_among

Figures = dict[str, list[float]]  # Each is [value, n].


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
        texts, known = _sentences(texts, table), _sentences(known, train)
    figures["train_overlap"] = [float(texts.isin(known.unique()).mean()), len(texts)]
    shifts = [_shift(table[name], train[name]) for name in columns if name in table and name in train]
    return figures | ({"label_shift": max(shifts)} if shifts else {})


def document_figures(documents: pd.Series) -> Figures:
    """From the name of each sentence's document; none if they are not known."""
    shared = documents.notna() & documents.duplicated(keep=False)
    return {"shared_document_rate": [float(shared.mean()), len(shared)]} if documents.notna().any() else {}


def _sentences(words: pd.Series, table: pd.DataFrame) -> pd.Series:
    edges = np.flatnonzero(np.diff(table["sentence"], prepend=-1, append=-1))
    flat = pa.table({"text": words})["text"].combine_chunks()
    joined = pc.binary_join(pa.LargeListArray.from_arrays(edges, flat), pa.scalar(" ", flat.type))
    return joined.to_pandas()


def _shift(labels: pd.Series, train: pd.Series) -> list[float]:
    """Total variation distance between two label distributions or, for quantities, Kolmogorov and Smirnov's."""
    if is_quantity(train.unique()):
        own, known = (np.sort(numbers_among(column)) for column in (labels, train))
        points = np.concatenate([own, known])
        below = [np.searchsorted(numbers, points, "right") / max(len(numbers), 1) for numbers in (own, known)]
        return [float(np.abs(below[0] - below[1]).max()), len(own)]
    here, there = (column[column != ""].value_counts(normalize=True) for column in (labels, train))
    return [float(here.sub(there, fill_value=0).abs().sum() / 2), int((labels != "").sum())]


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
