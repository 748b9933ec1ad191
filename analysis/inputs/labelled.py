"""What a probe sees: a task's examples, their labels, and their vectors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from probestore.analysis.inputs import context
from probestore.store.groups import Group, shared_layers
from probestore.store.items import word_types
from probestore.store.slots import Slot
from probestore.studies.scorers import Labels
from probestore.studies.tasks import Task
from probestore.studies.units import Features

_BYTES_OF_TEXT_AND_LABELS = 400


def memory_of(groups: Iterable[Group]) -> int:
    """The bytes that one layer of the groups takes, with their items."""
    return sum(group.rows * (group.dim * 4 + _BYTES_OF_TEXT_AND_LABELS) for group in groups)


@dataclass(frozen=True)
class Dataset:
    """One model's vectors for a task in one language, by split. It holds addresses only."""

    task: Task
    groups: Mapping[str, Group]
    labels: Mapping[str, str]  # A fingerprint of each split's labels.

    @property
    def group(self) -> Group:
        return self.groups["test"]

    @property
    def slot(self) -> Slot:
        return context.slot_of(self.group).at(**self.task.place)

    @property
    def inputs(self) -> list[str]:
        return [name for split in sorted(self.groups) for name in (self.groups[split].fingerprint, self.labels[split])]

    @property
    def layers(self) -> list[int]:
        return shared_layers(self.groups.values())

    @property
    def memory(self) -> int:
        return memory_of(self.groups.values())

    def examples(self, root: Path, split: str) -> "Examples":
        return Examples(root, self.task, self.groups[split], [self.labels[split]])


@dataclass(frozen=True)
class Examples:
    root: Path
    task: Task
    group: Group
    labels: Sequence[str] = ()  # The fingerprints that the work was planned with.

    @cached_property
    def _items(self) -> pd.DataFrame:
        return self.group.items.read(self.root, self.labels)

    @property
    def sentences(self) -> int:
        """How many the split has, labelled or not."""
        return int(self._items["sentence"].nunique())

    @cached_property
    def table(self) -> pd.DataFrame:
        """The labelled examples: `row`, `sentence`, `text`, `gold`, `empty`, and whatever their unit adds."""
        items = self._items
        empty = np.zeros(len(items), bool)
        empty[self.group.empty_rows] = True
        return self.task.unit.examples(items, self.task.metric.gold(items[self.task.labels], items["sentence"]), empty)

    @cached_property
    def usable(self) -> pd.DataFrame:
        """The examples that have a vector."""
        return self.table[~self.table["empty"]]

    @cached_property
    def types(self) -> pd.Series:
        return word_types(self.table)

    def features(self, layer: int) -> Features:
        """The usable examples' vectors."""
        from probestore.store.arrays import read_layer

        read = partial(read_layer, self.root, self.group, layer)
        return self.task.unit.features(self.usable, read, self.group.empty_rows)

    def spread(self, predicted: Labels, otherwise: object) -> Labels:
        """Predictions for all examples, from those for the usable ones."""
        whole = np.full(len(self.table), otherwise, predicted.dtype)
        whole[self.usable.index] = predicted
        return whole
