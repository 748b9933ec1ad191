"""What a probe sees: a task's examples, their labels, and their vectors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.inputs import context
from probestore.store.groups import Group, shared_layers
from probestore.store.items import word_types
from probestore.store.slots import Slot
from probestore.studies.scorers import Labels
from probestore.studies.tasks import Task
from probestore.studies.units import Features

_BYTES_OF_TEXT_AND_LABELS = 400
_SAMPLING = 1  # Keeps a sample apart from the shuffles of the same seed.


def memory_of(groups: Iterable[Group]) -> int:
    """The bytes that one layer of the groups takes, with their items."""
    return sum(group.rows * (group.dim * 4 + _BYTES_OF_TEXT_AND_LABELS) for group in groups)


@dataclass(frozen=True)
class Sample:
    """Some of train's sentences. One seed's samples are nested, and the same for every model."""

    sentences: int
    seed: int = 0

    def among(self, sentences: pd.Series) -> NDArray[Any]:
        return np.random.default_rng([self.seed, _SAMPLING]).permutation(np.unique(sentences))[: self.sentences]


@dataclass(frozen=True)
class Dataset:
    """One model's vectors for a task in one language, by split. It holds addresses only."""

    task: Task
    groups: Mapping[str, Group]
    labels: Mapping[str, str]  # A fingerprint of each split's labels.
    sample: Sample | None = None  # None for the whole of train.

    @property
    def group(self) -> Group:
        return self.groups["test"]

    @property
    def slot(self) -> Slot:
        return context.slot_of(self.group).at(**self.task.place, train_sample=self.sample and self.sample.sentences)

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
        sample = self.sample if split == "train" else None
        return Examples(root, self.task, self.groups[split], [self.labels[split]], sample)

    def for_seeds(self, seeds: Iterable[int]) -> list[tuple["Dataset", list[int]]]:
        """Each train with the seeds that use it: all share the whole of it, and each draws its own sample."""
        if self.sample is None:
            return [(self, list(seeds))]
        return [(replace(self, sample=replace(self.sample, seed=seed)), [seed]) for seed in seeds]


@dataclass(frozen=True)
class Examples:
    root: Path
    task: Task
    group: Group
    labels: Sequence[str] = ()  # The fingerprints that the work was planned with.
    sample: Sample | None = None

    @cached_property
    def _items(self) -> pd.DataFrame:
        return self.group.items.read(self.root, self.labels)

    @property
    def sentences(self) -> int:
        """How many the split has, labelled or not."""
        return self.sample.sentences if self.sample else int(self._items["sentence"].nunique())

    @cached_property
    def table(self) -> pd.DataFrame:
        """The labelled examples: `row`, `sentence`, `text`, `gold`, `empty`, and whatever their unit adds."""
        items = self._items
        empty = np.zeros(len(items), bool)
        empty[self.group.empty_rows] = True
        table = self.task.unit.examples(items, self.task.metric.gold(items[self.task.labels], items["sentence"]), empty)
        if self.sample:
            return table[table["sentence"].isin(self.sample.among(items["sentence"]))].reset_index(drop=True)
        return table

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
