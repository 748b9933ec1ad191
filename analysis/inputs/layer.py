"""`StoredLayer`: one layer of one model in one language, as a user's own analysis gets it in `Analysis.measure`.

The *store* is the folder of vectors and results. A *group* is the record of one split's vectors there, and its `items`
are that split's words or sentences. A *fingerprint* is a hash that identifies a group or a column of labels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.inputs import score_context
from probestore.analysis.inputs.documents import Clusters
from probestore.analysis.inputs.examples import Examples, StoredSplit
from probestore.analysis.inputs.probe_datasets import layer_bytes
from probestore.common.errors import ProbestoreError, join_names
from probestore.core.resources.names import SCORED_SPLITS
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.units import Features
from probestore.store.records import Group, Slot
from probestore.store.repository import Repository


@dataclass(frozen=True)
class StoredLayer:
    """One layer's hidden states, for one model, corpus, language and pooling, in every stored split.

    `Selection.stored_layers` makes these. Each holds only addresses, and reads from the store when asked. Words or
    sentences that gave no token have no vector, and are left out of `items`, `vectors` and `clusters` alike.

    Parameters
    ----------
    root
        The store's folder.
    groups
        The records of the stored hidden states, by split.
    number
        The layer's number. 0 is the embedding layer.
    task
        The probing task whose examples are read, if the analysis's `needs` names one. Otherwise every row is read.
    labels
        The fingerprints of the columns of labels, by split.

    Examples
    --------
    >>> from probestore import api
    >>> from probestore.analysis import Analysis, Needs
    >>> class Norm(Analysis):
    ...     name = "norm"
    ...     needs = Needs(unit="word")
    ...     def measure(self, layer, split):
    ...         vectors = layer.vectors(split)
    ...         assert len(vectors) == len(layer.items(split))
    ...         return {"norm": float((vectors**2).sum(axis=1).mean() ** 0.5)}
    >>> tables = api.analyse(task=Norm(), model="bert", language="eng", layers=[1], workers=0, quiet=True)
    >>> set(api.results("norm")["metric"])
    {'norm'}
    """

    root: Path
    groups: Mapping[str, Group]
    number: int
    task: Task | None
    labels: Mapping[str, Sequence[str]]

    @property
    def splits(self) -> list[str]:
        """The names of the stored splits."""
        return list(self.groups)

    def items(self, split: str) -> pd.DataFrame:
        """Return a row for each of a split's vectors: `sentence` (its number), `text`, and the columns of labels.

        With a probing task, the rows are the task's examples, and their labels are in the column `gold`.
        """
        if self.task:
            return self._examples(self.task, split).usable.reset_index(drop=True)
        group = self.group_of(split)
        items = group.items.read(self.root, self.labels[split])
        return items.drop(index=group.empty_rows).reset_index(drop=True)

    def vectors(self, split: str) -> Features:
        """Return a split's hidden states as float32, with shape (items, dimensions)."""
        if self.task:
            return self._examples(self.task, split).features(self.number)
        return read_nonempty_rows(self.root, self.group_of(split), self.number)

    def clusters(self, split: str) -> NDArray[np.intp]:
        """Return what each of a split's vectors is resampled with, for the bootstrap in `analysis.share`.

        That is the number of its document if the corpus marks enough of them, and else that of its sentence.
        """
        clusters = Clusters.read(self.root, [self.group_of(split).items])
        return clusters.for_sentences(self.items(split)["sentence"])

    def _examples(self, task: Task, split: str) -> Examples:
        return Examples(StoredSplit(self.root, task, self.group_of(split), self.labels[split]), split)

    def group_of(self, split: str) -> Group:
        """Return the record of a split's hidden states. Raise if the split is not stored."""
        if split not in self.groups:
            raise ProbestoreError(
                f"{self.group.corpus} {self.group.language} has no {split} split for {self.group.model} "
                f"(it has {join_names(self.groups)}). Extract it."
            )
        return self.groups[split]

    @property
    def group(self) -> Group:
        """The first split's record, from which to read the model, the corpus, the language and the pooling."""
        return next(iter(self.groups.values()))

    @property
    def scored_splits(self) -> list[str]:
        """The splits to score: dev and test or, if neither is stored, whatever is."""
        return [split for split in SCORED_SPLITS if split in self.groups] or self.splits

    @property
    def slot(self) -> Slot:
        """The key of a result about this layer: its corpus, model, language, pooling and layer number."""
        return score_context.slot_of(self.group).at(layer=self.number)

    @property
    def inputs(self) -> list[str]:
        """The fingerprints of all that can be read through this layer, for the hash that a result is stored under."""
        fingerprints = [group.fingerprint for group in self.groups.values()]
        for column_fingerprints in self.labels.values():
            fingerprints += column_fingerprints
        return fingerprints

    @property
    def memory(self) -> int:
        """An estimate of the bytes that all the splits take in memory."""
        return layer_bytes(self.groups.values())


def read_nonempty_rows(root: Path, group: Group, layer: int) -> Features:
    """Read one layer of a group, without the rows whose text gave no token."""
    rows = np.setdiff1d(np.arange(group.rows), group.empty_rows)
    return Repository(root).read_layer(group, layer, rows)
