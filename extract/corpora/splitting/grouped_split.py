"""Making the splits that a corpus lacks, so that nothing in train gives away dev or test."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.extract.corpora.document import Document
from probestore.store.hashing import digest
from probestore.store.records import document_column, documents_by_sentence, word_types

HELD_OUT = {"dev": 0.1, "test": 0.2}
# What binds sentences together. The last is given up first, if too few bundles are left to split.
TIES = ("translations", "duplicates", "documents")


@dataclass(frozen=True)
class Carving:
    splits: list[NDArray[np.str_]]  # For each language, the split of each sentence.
    kept: list[str]  # The ties that hold.
    cut: list[str]  # Those that had to be given up.
    recurring: int  # How many sentences were parted from their documents, as boilerplate.


def seeded_sample(document: Document, size: int) -> Document:
    """`size` of its sentences. Languages that have the same ids keep the same translations."""
    keys = document.sentences.get("id", document.sentences["sentence"].astype(str))
    return document.select(keys.map(digest).rank(method="first").to_numpy() <= size)


def are_parallel(documents: Sequence[Document]) -> bool:
    ids = [set(document.sentences.get("id", ())) - {""} for document in documents]
    return any(one & other for one, other in combinations(ids, 2))


def assign_splits(documents: Sequence[Document], lacking: Sequence[str]) -> Carving:
    """Split `documents`, which are one text in several languages."""
    parts = [_ties_of(document, number) for number, document in enumerate(documents)]
    table = pd.concat(parts, ignore_index=True)
    kept = [tie for tie in TIES if table[tie].dropna().duplicated().any()]
    recurring = _binding_boilerplate(table[list(TIES)], 1 - sum(HELD_OUT[name] for name in lacking))
    table.loc[recurring, "documents"] = None
    cut: list[str] = []
    while len(np.unique(bundles := _bundles(table[kept]))) <= len(lacking) and kept and kept[-1] != TIES[0]:
        cut.append(kept.pop())
    splits = _fill(table["key"].groupby(bundles), lacking, recurring.groupby(bundles).any())[bundles]
    return Carving(np.split(splits, np.cumsum([len(part) for part in parts])[:-1]), kept, cut, int(recurring.sum()))


def _binding_boilerplate(ties: pd.DataFrame, train_share: float) -> pd.Series:
    """Which rows are lines such as "Read more." that chain documents into a bundle too large even for train."""

    def largest_share(parted: pd.Series) -> float:
        return np.bincount(_bundles(ties.assign(documents=ties["documents"].mask(parted)))).max() / len(ties)

    holders = ties.groupby("duplicates")["documents"].transform("nunique")
    none = pd.Series(False, ties.index)
    # Text that only two documents share may be one document twice, so it is parted from them last.
    choices = (none, holders > 2, holders > 1) if (holders > 1).any() else ()
    return next((parted for parted in choices if largest_share(parted) <= train_share), none)


def _ties_of(document: Document, number: int) -> pd.DataFrame:
    """For each sentence a `key` to shuffle by, and for each tie a value that it shares with those bound to it."""
    sentences, names = document.sentences, document_names(document)
    text = word_types(sentences).str.casefold().str.split().str.join(" ")
    ids = sentences["id"].replace("", None) if "id" in sentences else None
    if ids is not None and (names.groupby(ids).nunique() > 1).any():  # They number each document's sentences.
        ids = names.fillna("") + " " + ids
    return pd.DataFrame(
        {
            "key": sentences["sentence"].astype(str) if ids is None else ids.fillna(text),
            "translations": ids,
            "duplicates": text.replace("", None),
            "documents": f"{number} " + names,
        }
    )


def document_names(document: Document) -> pd.Series:
    """Return each sentence's document, or NaN, from the first table that has a column for it."""
    for table in document.tables():
        if column := document_column(table):
            return documents_by_sentence(table, column)
    return pd.Series(None, document.sentences.index, "str")


def _bundles(ties: pd.DataFrame) -> NDArray[np.intp]:
    """A number for each row, shared by all that are bound to it, directly or through others."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows = pd.Series(np.arange(len(ties)))
    firsts = [rows.groupby(ties[tie]).transform("first").fillna(rows).astype(int) for tie in ties] or [rows]
    edges = np.tile(rows, len(firsts)), np.concatenate(firsts)
    return connected_components(coo_array((np.ones(len(edges[0])), edges), (len(rows),) * 2), directed=False)[1]


def _fill(keys_by_bundle: "pd.api.typing.SeriesGroupBy", lacking: Sequence[str], last: pd.Series) -> NDArray[np.str_]:
    """The split of each bundle. In a seeded order they fill the `lacking` splits, and the rest is train."""
    sizes = keys_by_bundle.nunique().to_numpy()
    # A bundle that would overfill a split by itself comes last, and so goes to train if any other can be held out.
    excess = np.maximum(sizes, max(1, int(min(HELD_OUT.values()) * sizes.sum())))
    order = np.lexsort([keys_by_bundle.min().map(digest).to_numpy(str), excess, last.to_numpy()])
    starts = (np.cumsum(sizes[order]) - sizes[order]) / sizes.sum()
    splits, taken, share = np.full(len(sizes), "train"), 0, 0.0
    for position, name in enumerate(lacking):
        share = round(share + HELD_OUT[name], 6)
        still_needed = len(lacking) - position  # One bundle for each later split, and one for train.
        stop = max(taken + 1, min(int(np.searchsorted(starts, share)), len(sizes) - still_needed))
        splits[order[taken:stop]], taken = name, stop
    return splits
