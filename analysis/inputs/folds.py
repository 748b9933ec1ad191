"""Divides a corpus's sentences into folds for cross-validation.

The folds depend on the text alone, so they are the same for every model. Each document is kept within one fold,
unless that makes the folds too uneven. Copies of one sentence that belong to no document go to the same fold. So
do all pairs with the same first text, and all target words with the same sentence.
"""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.inputs.documents import documents_of_split
from probestore.common.errors import ProbestoreError
from probestore.common.linked_rows import find_linked_groups
from probestore.store.hashing import digest
from probestore.store.records import SECOND_TEXT, find_shared_texts, word_types

# A cross-validated score's variance is multiplied by this. Each fold trains on the other folds' test sentences, so
# their errors are correlated, which no resample shows.
VARIANCE_OF_FOLDS = 1.5
_DEV_SHARE = 0.1  # Roughly the proportion of the whole corpus that each fold has as dev.
_MOST_UNEVEN = 2  # A fold of whole documents may be this many times larger, or smaller, than the mean fold.
_FEWEST_SENTENCES_PER_FOLD = 3

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Folds:
    """A corpus divided for cross-validation.

    Attributes
    ----------
    splits
        For each fold, the sentence numbers of its `train`, `dev` and `test`.
    cuts_documents
        Whether the corpus has documents that could not be kept whole.
    overlap
        The proportion of sentences whose text is also in the train set of the fold that tests them.
    """

    splits: list[dict[str, Indices]]
    cuts_documents: bool
    overlap: float


def divide_into_folds(by_split: Mapping[str, pd.DataFrame], count: int, place: str) -> Folds:
    """Divide a corpus into `count` folds.

    `by_split` has each stored split's words or sentences. Sentence numbers carry on from one split to the next.
    `place` names the corpus and the language, for messages.
    """
    sentences = pd.concat([_sentence_table(split, items) for split, items in by_split.items()], ignore_index=True)
    texts = sentences["text"]
    has_documents = bool(sentences["document"].dropna().duplicated().any())
    if sentences["is_shared"].any():  # Documents that share such a text count as one.
        groups = pd.Series(find_linked_groups(sentences[["text", "document"]])).astype(str)
        sentences["document"] = texts.groupby(groups).transform("first")
    if texts.nunique() < _FEWEST_SENTENCES_PER_FOLD * count:
        what = "first texts" if any(SECOND_TEXT in items for items in by_split.values()) else "sentences"
        raise ProbestoreError(f"{place} has {texts.nunique()} distinct {what}, too few for {count} folds. Give fewer.")
    fold_of_sentence, keeps_documents_whole = _assign_parts(sentences, count)

    splits = []
    seen_in_train = 0
    for fold in range(count):
        # Each dev set is a part of the next fold, so that no two share a sentence.
        next_fold = np.flatnonzero(fold_of_sentence == (fold + 1) % count)
        dev = _choose_dev(sentences, next_fold, count)
        train = np.setdiff1d(np.flatnonzero(fold_of_sentence != fold), dev)
        test = np.flatnonzero(fold_of_sentence == fold)
        splits.append({"train": train, "dev": dev, "test": test})
        seen_in_train += int(texts[test].isin(texts[train]).sum())

    return Folds(splits, has_documents and not keeps_documents_whole, seen_in_train / len(sentences))


def _sentence_table(split: str, items: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each sentence, with its `text` in lower case and its `document`.

    `is_shared` says that the text is a pair's first, or a target word's sentence, which no two folds may have.
    """
    texts = find_shared_texts(items)
    is_shared = texts is not None
    if texts is None:
        texts = word_types(items).str.casefold().groupby(items["sentence"]).agg(" ".join)
    return pd.DataFrame({"text": texts, "document": documents_of_split(items, split), "is_shared": is_shared})


def _choose_dev(sentences: pd.DataFrame, fold_sentences: Indices, fold_count: int) -> Indices:
    """Return as much of one fold's sentences as makes about `_DEV_SHARE` of the corpus."""
    distinct_texts = sentences["text"][fold_sentences].nunique()
    part_count = min(round(1 / fold_count / _DEV_SHARE), distinct_texts)
    parts, _ = _assign_parts(sentences.loc[fold_sentences], max(part_count, 1))
    return fold_sentences[parts == 0]


def _assign_parts(sentences: pd.DataFrame, count: int) -> tuple[Indices, bool]:
    """Return which of `count` parts each sentence goes to, and whether documents stayed whole.

    If whole documents would make the parts too uneven, only the repeats of a sentence are kept together.
    """
    parts = _balance(sentences["document"].fillna(sentences["text"]), count)
    relative_sizes = np.bincount(parts, minlength=count) * count / len(parts)
    if relative_sizes.min() >= 1 / _MOST_UNEVEN and relative_sizes.max() <= _MOST_UNEVEN:
        return parts, True
    return _balance(sentences["text"], count), False


def _balance(keys: pd.Series, count: int) -> Indices:
    """Return a part for each sentence, so that sentences with one key stay together and the parts are about even.

    A key is a sentence's document or its text. From the largest set of sentences down, each goes to the part that is
    smallest so far. A hash of the key shuffles sets of equal size.
    """
    size_by_key = keys.value_counts().to_dict()
    part_by_key = {}
    heap = [(0, part) for part in range(count)]  # Each part's size so far, and its number.
    for key in sorted(size_by_key, key=lambda key: (-size_by_key[key], digest(key))):
        part_size, part = heap[0]
        part_by_key[key] = part
        heapq.heapreplace(heap, (part_size + size_by_key[key], part))
    return keys.map(part_by_key).to_numpy(np.intp)
