"""The rows that two groups have in common, read a run at a time."""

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

_SHORTEST_RUN = 1024


@dataclass(frozen=True)
class PairedRows:
    """The same items or, in two languages, translations. Those with no vector on either side are left out."""

    root: Path
    runs: Mapping[str, Sequence[Codes]]  # By language, the rows of each run.
    clusters: Sequence[Codes]  # For each run, each row's sentence or, if those are resampled, document, from 0.

    @classmethod
    def of(cls, root: Path, own: Group, other: Group) -> "PairedRows":
        if own.language == other.language:
            rows = {own.language: np.setdiff1d(np.arange(own.rows), [*own.empty_rows, *other.empty_rows])}
        else:
            places = zip((own, other), sentences.aligned_rows(root, (own, other)), strict=True)
            rows = {side.language: np.delete(np.arange(side.rows), side.empty_rows)[at] for side, at in places}
        clusters = Clusters.read(root, [own.items]).of(own.items.sentence_numbers(root))
        numbers, _ = pd.factorize(clusters[rows[own.language]])
        cuts = np.flatnonzero(np.diff(rows[own.language] // cls.run_length(own, other))) + 1
        return cls(root, {language: np.split(own, cuts) for language, own in rows.items()}, np.split(numbers, cuts))

    @staticmethod
    def run_length(own: Group, other: Group) -> int:
        """Whole blocks of both, so that none is read twice."""
        return max(own.block_rows, other.block_rows, _SHORTEST_RUN)

    def __len__(self) -> int:
        return sum(map(len, self.clusters))

    def read(self, group: Group, layer: int, run: int) -> Features:
        """From any model's group for one of the two texts."""
        rows = self.runs[group.language][run]
        order = np.argsort(rows)
        features = Repository(self.root).read_layer(group, layer, rows[order])
        return features if (np.diff(rows) > 0).all() else features[np.argsort(order)]
