"""A task's examples, their labels, and their vectors, as a worker reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.inputs.documents import Clusters
from probestore.common.errors import ProbestoreError
from probestore.common.messages import counted
from probestore.core.tasks.grammar import tree_faults
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.scorers import Labels
from probestore.core.tasks.units import Features
from probestore.store.hashing import digest_frame
from probestore.store.records import Group, sentence_texts, word_types
from probestore.store.repository import Repository

_SAMPLING, _HOLDING_OUT = 1, 2  # These keep a sample apart from the shuffles of the same seed.
_DEV_SHARE = 0.2  # Of a sample.


@dataclass(frozen=True)
class Sample:
    """Some of train's sentences. One seed's samples are nested, and the same for every model."""

    sentences: int
    seed: int = 0

    def among(self, sentences: Any) -> NDArray[Any]:
        return np.random.default_rng([self.seed, _SAMPLING]).permutation(np.unique(sentences))[: self.sentences]


@dataclass(frozen=True)
class StoredSplit:
    """All of a task's examples in one group."""

    root: Path
    task: Task
    group: Group
    labels: Sequence[str] = ()  # The fingerprints that the work was planned with.

    @cached_property
    def items(self) -> pd.DataFrame:
        return self.group.items.read(self.root, self.labels)

    @property
    def sentences(self) -> int:
        """How many it has, labelled or not."""
        return int(self.items["sentence"].nunique())

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters.read(self.root, [self.group.items])

    @cached_property
    def sentence_texts(self) -> pd.Series:
        return sentence_texts(self.items)

    @cached_property
    def table(self) -> pd.DataFrame:
        items, task, group = self.items, self.task, self.group
        # Extraction names the file of each fault, but the store may have no record of that.
        for number, fault in tree_faults(items).items() if task.needs_trees else ():
            place = f"{group.corpus} {group.language} {group.split}"
            raise ProbestoreError(f"{place}, sentence {number + 1} is no tree: {fault}. Correct it, and extract again.")
        empty = np.zeros(len(items), bool)
        empty[group.empty_rows] = True
        return task.unit.examples(items, task.metric.gold(task.labels_among(items), items["sentence"]), empty)

    def features(self, usable: pd.DataFrame, layer: int) -> Features:
        return self.task.unit.features(
            usable, partial(Repository(self.root).read_layer, self.group, layer), self.group.empty_rows
        )

    def runs(self, usable: pd.DataFrame, layer: int) -> Iterator[Features]:
        """As `features`, a stored block at a time."""
        for _, own in usable.groupby(usable["row"] // self.group.block_rows):
            yield self.features(own, layer)

    @property
    def address(self) -> tuple[Any, ...]:
        return self.root, self.group.fingerprint, self.group.published


@dataclass(frozen=True)
class JoinedSplits:
    """Several as one, for folds. Rows and sentences are numbered through them, and a layer is read once for all."""

    splits: Sequence[StoredSplit]
    _layers: dict[int, Features] = field(default_factory=dict)

    @property
    def task(self) -> Task:
        return self.splits[0].task

    @property
    def sentences(self) -> int:
        return sum(split.sentences for split in self.splits)

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters.read(self.splits[0].root, [split.group.items for split in self.splits])

    @cached_property
    def sentence_texts(self) -> pd.Series:
        return pd.concat([split.sentence_texts for split in self.splits], ignore_index=True)

    @cached_property
    def table(self) -> pd.DataFrame:
        tables, rows, sentences = [], 0, 0
        for split in self.splits:
            own = split.table
            tables.append(own.assign(row=own["row"] + rows, sentence=own["sentence"] + sentences))
            rows, sentences = rows + split.group.rows, sentences + split.sentences
        return pd.concat(tables, ignore_index=True)

    def features(self, usable: pd.DataFrame, layer: int) -> Features:
        if layer not in self._layers:
            self._layers[layer] = np.concatenate([own.features(_usable(own.table), layer) for own in self.splits])
        return self._layers[layer][np.searchsorted(_usable(self.table)["row"], usable["row"])]

    def runs(self, usable: pd.DataFrame, layer: int) -> Iterator[Features]:
        first_row = 0
        for split in self.splits:
            yield from split.runs(split.table[(split.table["row"] + first_row).isin(usable["row"])], layer)
            first_row += split.group.rows

    @property
    def address(self) -> tuple[Any, ...]:
        return tuple(split.address for split in self.splits)


@dataclass(frozen=True)
class Examples:
    """Those of a train, a dev or a test."""

    source: StoredSplit | JoinedSplits
    name: str  # For messages, such as `dev` or `dev of fold 2`.
    chosen: NDArray[Any] | None = None  # Its sentences, if it does not have all of the source's.
    sample: Sample | None = None  # That they are a part of, for messages.

    @property
    def task(self) -> Task:
        return self.source.task

    @property
    def clusters(self) -> Clusters:
        return self.source.clusters

    @property
    def sentences(self) -> int:
        """How many it has, labelled or not."""
        return self.source.sentences if self.chosen is None else len(self.chosen)

    def train_and_dev(self, sample: Sample) -> tuple["Examples", "Examples"]:
        """Draw a sample of these, and hold a part of it out as dev, so that no label beyond the sample is used.

        The dev sentences have labels, and are the same for every seed, so that all seeds choose one layer.
        """
        fewest = 2 if self.task.metric.is_numeric else 1
        size = max(fewest, round(sample.sentences * _DEV_SHARE))
        if size >= sample.sentences:
            raise ProbestoreError(
                f"A sample of {counted(sample.sentences, 'sentence')} is too small to train on and to choose a layer "
                "by. Give larger --train-sentences."
            )
        every = np.arange(self.source.sentences) if self.chosen is None else self.chosen
        shuffled = np.random.default_rng([0, _HOLDING_OUT]).permutation(every)
        dev = shuffled[np.isin(shuffled, self.table["sentence"])][:size]
        order = replace(sample, sentences=len(every)).among(every)
        train = order[~np.isin(order, dev)][: sample.sentences - len(dev)]
        return (
            replace(self, chosen=train, sample=sample),
            replace(self, chosen=dev, sample=sample, name=f"{self.name}'s held-out part"),
        )

    @cached_property
    def table(self) -> pd.DataFrame:
        """The labelled examples: `row`, `sentence`, `text`, `gold`, `empty`, and whatever their unit adds."""
        table = self.source.table
        return table if self.chosen is None else table[table["sentence"].isin(self.chosen)].reset_index(drop=True)

    @cached_property
    def usable(self) -> pd.DataFrame:
        """The examples that have a vector."""
        return _usable(self.table)

    @cached_property
    def labels(self) -> frozenset[Any]:
        return frozenset(self.table["gold"].unique())

    @cached_property
    def types(self) -> pd.Series:
        return word_types(self.table)

    def features(self, layer: int) -> Features:
        """The usable examples' vectors."""
        return self.source.features(self.usable, layer)

    def runs(self, layer: int) -> Iterator[Features]:
        """The same, some rows at a time, for a layer that need not fit in memory."""
        return self.source.runs(self.usable, layer)

    @property
    def address_of_vectors(self) -> tuple[Any, ...]:
        """Equal for examples that have the same vectors in the same order, whatever their labels."""
        places = self.usable.drop(columns="gold").select_dtypes("number")
        return self.source.address, self.task.unit.name, digest_frame(places)

    def spread(self, predicted: Labels, otherwise: object) -> Labels:
        """Predictions for all examples, from those for the usable ones."""
        whole = np.full(len(self.table), otherwise, predicted.dtype)
        whole[self.usable.index] = predicted
        return whole


def _usable(table: pd.DataFrame) -> pd.DataFrame:
    return table[~table["empty"]]
