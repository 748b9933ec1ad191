"""The documents that a corpus marks, and whether intervals resample them in place of sentences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from probestore.core.tasks.metrics import FEWEST_CLUSTERS, evenness
from probestore.declarations.score_warnings import FEW_DOCUMENTS, ScoreWarning
from probestore.store.hashing import digest_frame
from probestore.store.records import Items, StoredResult, document_column, documents_by_sentence
from probestore.store.repository import Repository

# Documents must be worth this many of one size. If one holds nearly all the text, they show no spread.
_FEWEST_EVEN_DOCUMENTS = 3


def document_fingerprints(fingerprints: Mapping[str, str]) -> list[str]:
    """Return that of the column of documents, if the table has one. A cell that resamples them depends on it."""
    column = document_column(fingerprints)
    return [fingerprints[column]] if column else []


def documents_of_split(items: pd.DataFrame, split: str) -> pd.Series:
    """Return each sentence's document, or NaN. A name that is only a number gets the split as a prefix."""
    column = document_column(items)
    if column is None:
        return pd.Series(None, pd.Index(items["sentence"].unique()), "str")
    names = documents_by_sentence(items, column).astype("str")
    # Each file numbers its documents afresh.
    return names.mask(names.str.isdigit().eq(True), f"{split} " + names)


@dataclass(frozen=True)
class Clusters:
    """What an interval resamples whole: documents where the corpus marks enough of them, and else sentences."""

    by_sentence: NDArray[np.intp] | None = None  # Each sentence's document, if those are resampled.
    too_few: int = 0  # How many documents there are, if they are marked and not resampled.

    @classmethod
    def read(cls, root: Path, texts: Sequence[Items]) -> "Clusters":
        """Read those of one split or of several, whose sentences are then numbered through them."""
        columns = [document_column(items.about(root).fingerprints) for items in texts]
        if not any(columns):
            return cls()
        tables = [items.read_columns(root, ["sentence", column]) for items, column in zip(texts, columns, strict=True)]
        names = pd.concat(documents_of_split(table, text.split) for table, text in zip(tables, texts, strict=True))
        documents, _ = pd.factorize(names)
        unmarked = documents < 0
        documents[unmarked] = documents.max() + 1 + np.arange(unmarked.sum())
        sizes = np.bincount(documents)
        if sizes.max() == 1 or len(sizes) == 1:
            return cls()
        if len(sizes) < FEWEST_CLUSTERS or len(sizes) * evenness(sizes) < _FEWEST_EVEN_DOCUMENTS:
            return cls(too_few=len(sizes))
        return cls(documents)

    @classmethod
    def of_test(cls, root: Path, fit: StoredResult) -> "Clusters":
        """Read those of the test split that `finetune` or `erase` scored. The store keeps no other split of theirs."""
        return cls.read(root, list(Repository(root).tests_of([fit]))[:1])

    def of(self, sentences: ArrayLike) -> NDArray[np.intp]:
        """Return the cluster of each of these sentences."""
        numbers = np.asarray(sentences, np.intp)
        return numbers if self.by_sentence is None else self.by_sentence[numbers]

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a table of items, with the `cluster` of each."""
        return table.assign(cluster=self.of(table["sentence"]))

    @property
    def fingerprint(self) -> str:
        """Equal for results that can be compared in pairs. It is "" where sentences are resampled."""
        return "" if self.by_sentence is None else digest_frame(pd.DataFrame({"document": self.by_sentence}))

    @property
    def cautions(self) -> list[ScoreWarning]:
        return [FEW_DOCUMENTS.of(documents=self.too_few)] if self.too_few else []
