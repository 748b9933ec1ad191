"""Reads the documents that a corpus marks, and decides whether intervals resample those in place of sentences.

The sentences of one document are not independent, so a bootstrap over sentences would give too narrow an interval.
Whatever is resampled whole, a document or a sentence, is called a *cluster*. Pairs with the same first text
are in one cluster too, and so are target words with the same sentence.

`Items` identifies a split's stored table of words or sentences, and `root` is the folder that it is stored in. A
column's *fingerprint* is a hash of its values.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from probestore.common.linked_rows import find_linked_groups
from probestore.core.tasks.estimates import FEWEST_CLUSTERS
from probestore.core.tasks.metrics import evenness
from probestore.declarations.score_warnings import FEW_DOCUMENTS, FEW_SHARED_TEXTS, ScoreWarning
from probestore.store.hashing import digest_frame
from probestore.store.records import (
    BY_SHARED_TEXT,
    Items,
    StoredResult,
    documents_by_sentence,
    find_document_column,
    find_shared_texts,
)
from probestore.store.repository import Repository

# The least effective number of documents, which is lower than their count if their sizes are unequal. If one document
# holds nearly all the text, resamples show no spread.
_FEWEST_EFFECTIVE_DOCUMENTS = 3


def document_fingerprints(fingerprints: Mapping[str, str]) -> list[str]:
    """Return the fingerprint of the column of documents, from those of all columns, as a list of one or none.

    A result whose intervals resample documents must list it among its inputs.
    """
    column = find_document_column(fingerprints)
    return [fingerprints[column]] if column else []


def documents_of_split(items: pd.DataFrame, split: str) -> pd.Series:
    """Return the name of each sentence's document, or NaN where none is marked."""
    column = find_document_column(items)
    if column is None:
        return pd.Series(None, pd.Index(items["sentence"].unique()), "str")
    names = documents_by_sentence(items, column).astype("str")
    # Each file numbers its documents afresh, so a name that is only a number gets the split as a prefix.
    is_number = names.str.isdigit().eq(True)
    return names.mask(is_number, f"{split} " + names)


def _read_shared_texts(root: Path, texts: Sequence[Items]) -> pd.Series | None:
    """Return each pair's first text, or each target word's sentence, in all the splits. Otherwise return None."""
    by_split = []
    for items in texts:
        context_columns = items.list_context_columns(root)
        shared = find_shared_texts(items.read_columns(root, ["text", *context_columns])) if context_columns else None
        if shared is None:
            return None
        by_split.append(shared)
    return pd.concat(by_split, ignore_index=True) if by_split else None


def _are_too_few(sizes: NDArray[np.intp]) -> bool:
    """Return whether clusters of these sizes are too few, or too uneven, for resamples to show any spread."""
    # The product is Kish's effective number of clusters. `evenness` is 1 for equal sizes, and less otherwise.
    return len(sizes) < FEWEST_CLUSTERS or len(sizes) * evenness(sizes) < _FEWEST_EFFECTIVE_DOCUMENTS


@dataclass(frozen=True)
class Clusters:
    """What an interval resamples whole: documents where the corpus marks enough of them, and else sentences.

    Attributes
    ----------
    by_sentence
        The number of each sentence's cluster, or None if sentences are resampled one by one.
    too_few
        The number of documents, if the corpus marks some but too few to resample. Otherwise 0.
    is_by_text
        Whether only a shared text makes the clusters, and no document.
    too_few_texts
        The number of groups that shared texts make, if those are too few to resample. Otherwise 0.
    """

    by_sentence: NDArray[np.intp] | None = None
    too_few: int = 0
    is_by_text: bool = False
    too_few_texts: int = 0

    @classmethod
    def read(cls, root: Path, texts: Sequence[Items]) -> "Clusters":
        """Read the clusters of one split's text, or of several splits whose sentences are numbered as one sequence."""
        return cls._read_documents(root, texts)._link(_read_shared_texts(root, texts))

    @classmethod
    def of_sentences(cls, sentences: pd.DataFrame, split: str) -> "Clusters":
        """Return the clusters of a table that has a row for each sentence. Sentences are then known by their row."""
        return cls._of_documents(documents_of_split(sentences, split))._link(find_shared_texts(sentences))

    def _link(self, shared_texts: pd.Series | None) -> "Clusters":
        """Return these clusters, joined wherever their sentences share a text."""
        if shared_texts is None or not shared_texts.duplicated().any():
            return self
        links = pd.DataFrame({"text": shared_texts, "document": self.by_sentence})
        groups = find_linked_groups(links)
        sizes = np.bincount(groups)
        if _are_too_few(sizes):  # As in a survey, whose few questions each have many answers.
            return replace(self, too_few_texts=len(sizes))
        return Clusters(groups, self.too_few, is_by_text=self.by_sentence is None)

    @classmethod
    def _read_documents(cls, root: Path, texts: Sequence[Items]) -> "Clusters":
        """Return the clusters that the marks of documents give by themselves."""
        columns = [find_document_column(items.read_metadata(root).fingerprints) for items in texts]
        if not any(columns):
            return cls()
        names_by_split = []
        for items, column in zip(texts, columns, strict=True):
            table = items.read_columns(root, ["sentence", column])
            names_by_split.append(documents_of_split(table, items.split))
        return cls._of_documents(pd.concat(names_by_split))

    @classmethod
    def _of_documents(cls, names: pd.Series) -> "Clusters":
        """Return the clusters, given the name of each sentence's document, or NaN."""
        documents, _ = pd.factorize(names)
        # A sentence that is in no document counts as one of its own.
        is_unmarked = documents < 0
        documents[is_unmarked] = documents.max() + 1 + np.arange(is_unmarked.sum())

        sizes = np.bincount(documents)
        if sizes.max() == 1 or len(sizes) == 1:  # Then the marks say nothing about which sentences belong together.
            return cls()
        if _are_too_few(sizes):
            return cls(too_few=len(sizes))
        return cls(documents)

    @classmethod
    def read_for_test(cls, root: Path, fit: StoredResult) -> "Clusters":
        """Read the clusters of the test split behind `fit`, the stored output of the command `finetune` or `erase`.

        Those commands store no other split's text.
        """
        test_texts = list(Repository(root).find_test_tables([fit]))
        return cls.read(root, test_texts[:1])

    def for_sentences(self, sentences: ArrayLike) -> NDArray[np.intp]:
        """Return the cluster of each of these sentences, which are given by number."""
        numbers = np.asarray(sentences, np.intp)
        return numbers if self.by_sentence is None else self.by_sentence[numbers]

    def with_cluster_column(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a table of items with the column `cluster` added."""
        return table.assign(cluster=self.for_sentences(table["sentence"]))

    @property
    def fingerprint(self) -> str:
        """A hash of the documents, or "" if sentences are resampled. Results can be paired only if theirs are equal."""
        if self.by_sentence is None:
            return ""
        prefix = BY_SHARED_TEXT if self.is_by_text else ""
        return prefix + digest_frame(pd.DataFrame({"document": self.by_sentence}))

    @property
    def warnings(self) -> list[ScoreWarning]:
        """A warning if there are documents or shared texts, but too few to resample."""
        warnings = [FEW_DOCUMENTS.of(documents=self.too_few)] if self.too_few else []
        if self.too_few_texts:
            warnings.append(FEW_SHARED_TEXTS.of(texts=self.too_few_texts))
        return warnings
