"""Dividing a corpus's sentences for cross-validation. It depends on the text alone, and so is one for all models."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.inputs.documents import documents_of_split
from probestore.common.errors import ProbestoreError
from probestore.store.hashing import digest
from probestore.store.records import word_types

# Each fold trains on the others' test sentences, so their errors go together, which no resample shows.
VARIANCE_OF_FOLDS = 1.5
_DEV_SHARE = 0.1
_MOST_UNEVEN = 2  # How many times its share, or what part of it, a fold of whole documents may hold.
Numbers = NDArray[np.intp]


@dataclass(frozen=True)
class Folds:
    splits: list[dict[str, Numbers]]  # For each fold, the sentences of its train, dev and test.
    cuts_documents: bool
    overlap: float  # The share of sentences whose text is also in the train that they are scored after.


def divide(by_split: Mapping[str, pd.DataFrame], count: int, place: str) -> Folds:
    """From each stored split's items. Sentences are numbered through the splits, in their order."""
    sentences = pd.concat([_sentences(split, items) for split, items in by_split.items()], ignore_index=True)
    if (distinct := sentences["text"].nunique()) < 3 * count:
        raise ProbestoreError(f"{place} has {distinct} distinct sentences, too few for {count} folds. Give fewer.")
    folds, is_whole = _deal(sentences, count)
    splits, repeated = [], 0
    for number in range(count):
        # Each dev is a part of the next fold, so that no two share a sentence.
        following = np.flatnonzero(folds == (number + 1) % count)
        parts = min(round(1 / count / _DEV_SHARE), sentences["text"][following].nunique())
        dev = following[_deal(sentences.loc[following], max(parts, 1))[0] == 0]
        train, test = np.setdiff1d(np.flatnonzero(folds != number), dev), np.flatnonzero(folds == number)
        splits.append({"train": train, "dev": dev, "test": test})
        repeated += int(sentences["text"][test].isin(sentences["text"][train]).sum())
    has_documents = bool(sentences["document"].dropna().duplicated().any())
    return Folds(splits, has_documents and not is_whole, repeated / len(sentences))


def _sentences(split: str, items: pd.DataFrame) -> pd.DataFrame:
    texts = word_types(items).str.casefold().groupby(items["sentence"]).agg(" ".join)
    return pd.DataFrame({"text": texts, "document": documents_of_split(items, split)})


def _deal(sentences: pd.DataFrame, count: int) -> tuple[Numbers, bool]:
    """Each sentence's part, and whether documents stayed whole. If they cannot, a sentence stays with its repeats."""
    parts = _even_parts(sentences["document"].fillna(sentences["text"]), count)
    shares = np.bincount(parts, minlength=count) * count / len(parts)
    if shares.min() >= 1 / _MOST_UNEVEN and shares.max() <= _MOST_UNEVEN:
        return parts, True
    return _even_parts(sentences["text"], count), False


def _even_parts(bundles: pd.Series, count: int) -> Numbers:
    """From the largest bundle down, each goes to the part that is smallest so far. A hash shuffles equal ones."""
    sizes, parts = bundles.value_counts().to_dict(), {}
    smallest = [(0, part) for part in range(count)]
    for bundle in sorted(sizes, key=lambda name: (-sizes[name], digest(name))):
        size, parts[bundle] = smallest[0]
        heapq.heapreplace(smallest, (size + sizes[bundle], parts[bundle]))
    return bundles.map(parts).to_numpy(np.intp)
