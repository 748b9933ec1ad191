"""Lines up the rows of two groups of hidden states, and reads them in chunks, for the similarity analysis.

The two groups are either two models on the same text, or two languages whose sentences are translations.

A *group* is one model's stored vectors for one split and language, with a row for each word or sentence. Its
`empty_rows` gave no token, and so have no vector. It is stored in blocks of `block_rows` rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from probestore.analysis.inputs import sentences
from probestore.analysis.inputs.documents import Clusters
from probestore.analysis.methods.array_checks import Codes, Features
from probestore.store.records import Group
from probestore.store.repository import Repository

_FEWEST_ROWS_PER_CHUNK = 1024


@dataclass(frozen=True)
class PairedRows:
    """The rows that two groups have in common, in chunks. A row with no vector in either group is left out.

    Attributes
    ----------
    root
        The store's folder.
    rows_by_language
        For each language, the stored row numbers of each chunk. Equal positions are the same item, or translations.
    clusters
        For each chunk, what each row is resampled with: its sentence or its document, numbered from 0.
    """

    root: Path
    rows_by_language: Mapping[str, Sequence[Codes]]
    clusters: Sequence[Codes]

    @classmethod
    def align(cls, root: Path, first: Group, second: Group) -> "PairedRows":
        """Line up two groups' rows. The chunks and the clusters follow the first group."""
        rows = {}
        if first.language == second.language:
            rows[first.language] = np.setdiff1d(np.arange(first.rows), [*first.empty_rows, *second.empty_rows])
        else:
            pair = (first, second)
            for group, positions in zip(pair, sentences.aligned_rows(root, pair), strict=True):
                rows_with_vectors = np.delete(np.arange(group.rows), group.empty_rows)
                rows[group.language] = rows_with_vectors[positions]
        first_rows = rows[first.language]

        cluster_of_row = Clusters.read(root, [first.items]).for_sentences(first.items.sentence_numbers(root))
        clusters, _ = pd.factorize(cluster_of_row[first_rows])
        chunk_of_row = first_rows // cls.rows_per_chunk(first, second)
        chunk_starts = np.flatnonzero(np.diff(chunk_of_row)) + 1
        chunks = {language: np.split(numbers, chunk_starts) for language, numbers in rows.items()}
        return cls(root, chunks, np.split(clusters, chunk_starts))

    @staticmethod
    def rows_per_chunk(first: Group, second: Group) -> int:
        """Return the number of rows in a chunk: whole stored blocks of both groups, so that none is read twice."""
        return max(first.block_rows, second.block_rows, _FEWEST_ROWS_PER_CHUNK)

    def __len__(self) -> int:
        return sum(map(len, self.clusters))

    def read(self, group: Group, layer: int, chunk: int) -> Features:
        """Read one chunk of a layer. `group` may be that of any model, for either of the two texts."""
        rows = self.rows_by_language[group.language][chunk]
        order = np.argsort(rows)  # The store reads rows only in rising order.
        features = Repository(self.root).read_layer(group, layer, rows[order])
        if (np.diff(rows) > 0).all():  # The rows were in rising order already, so no reordered copy is needed.
            return features
        return features[np.argsort(order)]
