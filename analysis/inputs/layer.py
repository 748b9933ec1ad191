"""One layer of one model in one language, as `Analysis.measure` gets it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.inputs import context
from probestore.analysis.inputs.documents import Clusters
from probestore.analysis.inputs.examples import Examples, StoredSplit
from probestore.analysis.inputs.labelled import memory_of
from probestore.common.errors import ProbestoreError, listing
from probestore.core.resources.names import SCORED
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.units import Features
from probestore.store.records import Group, Slot
from probestore.store.repository import Repository


@dataclass(frozen=True)
class StoredLayer:
    """The layer `number` of one model × corpus × language × pooling. It holds addresses, and reads when asked.

    Items that gave no token have no vector, and are left out of both `items` and `vectors`.
    """

    root: Path
    groups: Mapping[str, Group]  # By split.
    number: int
    task: Task | None
    labels: Mapping[str, Sequence[str]]  # By split, the fingerprints of the items' columns.

    @property
    def splits(self) -> list[str]:
        return list(self.groups)

    def items(self, split: str) -> pd.DataFrame:
        """A row for each vector: `sentence` (its number), `text`, and the labels. A probing task's are in `gold`."""
        group = self.group_of(split)
        if self.task:
            return self._examples(self.task, split).usable.reset_index(drop=True)
        return group.items.read(self.root, self.labels[split]).drop(index=group.empty_rows).reset_index(drop=True)

    def vectors(self, split: str) -> Features:
        """An array of float32, shape (item, dim)."""
        group = self.group_of(split)
        if self.task:
            return self._examples(self.task, split).features(self.number)
        return filled_rows(self.root, group, self.number)

    def clusters(self, split: str) -> NDArray[np.intp]:
        """For each vector, what to resample it with: its document if the corpus marks enough, and else its sentence."""
        return Clusters.read(self.root, [self.group_of(split).items]).of(self.items(split)["sentence"])

    def _examples(self, task: Task, split: str) -> Examples:
        return Examples(StoredSplit(self.root, task, self.group_of(split), self.labels[split]), split)

    def group_of(self, split: str) -> Group:
        if split not in self.groups:
            raise ProbestoreError(
                f"{self.group.corpus} {self.group.language} has no {split} split for {self.group.model} "
                f"(it has {listing(self.groups)}). Extract it."
            )
        return self.groups[split]

    @property
    def group(self) -> Group:
        return next(iter(self.groups.values()))

    @property
    def scored_splits(self) -> list[str]:
        return [split for split in SCORED if split in self.groups] or self.splits

    @property
    def slot(self) -> Slot:
        return context.slot_of(self.group).at(layer=self.number)

    @property
    def inputs(self) -> list[str]:
        """For a cell: all that it can read."""
        labels = (label for own in self.labels.values() for label in own)
        return [*(group.fingerprint for group in self.groups.values()), *labels]

    @property
    def memory(self) -> int:
        return memory_of(self.groups.values())


def filled_rows(root: Path, group: Group, layer: int) -> Features:
    """The vectors of the items that gave a token."""
    return Repository(root).read_layer(group, layer, np.setdiff1d(np.arange(group.rows), group.empty_rows))
