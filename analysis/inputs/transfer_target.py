"""A language that probes of other languages are scored on. It is read once for many of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from uuid import UUID, uuid4

import numpy as np
from numpy.typing import NDArray

from probestore.analysis.engine.worker_cache import leftovers
from probestore.analysis.inputs.examples import Examples
from probestore.analysis.inputs.labelled import Dataset, memory_of
from probestore.analysis.methods.array_checks import Features
from probestore.core.resources.names import SCORED
from probestore.declarations.score_warnings import ScoreWarning

_MOST_BYTES_KEPT = 256_000_000  # Enough for SIB-200's dev and test at 768 dimensions.


@dataclass(frozen=True)
class TargetSplit:
    examples: Examples
    features: Features  # As stored. Each source scales a copy.
    cautions: list[ScoreWarning]


@dataclass(frozen=True)
class Target:
    root: Path
    dataset: Dataset
    layer: int

    @cached_property
    def splits(self) -> dict[str, TargetSplit]:
        """Its dev and its test, if they have anything to score."""
        found = {}
        for split in (split for split in SCORED if split in self.dataset.groups):
            examples = self.dataset.examples(self.root, split)
            if not examples.usable.empty:
                cautions = self.dataset.cautions(self.root, split, [self.layer])
                found[split] = TargetSplit(examples, examples.features(self.layer), cautions)
        return found

    @cached_property
    def train_mean(self) -> NDArray[np.float64] | None:
        """Of its training vectors, if it has any."""
        if "train" not in self.dataset.groups or (train := self.dataset.examples(self.root, "train")).usable.empty:
            return None
        return train.features(self.layer).mean(0, dtype=np.float64)


@dataclass(frozen=True)
class SharedTargets:
    """One model's targets in one run. A process keeps a layer of the first ones, for the sources that follow."""

    kept: frozenset[tuple[str, str]]  # By language and label column.
    memory: int
    run: UUID = field(default_factory=uuid4)  # A worker may outlive the run, and the store may change.

    @classmethod
    def among(cls, datasets: Iterable[Dataset]) -> "SharedTargets":
        kept, memory = set(), 0
        for dataset in datasets:
            size = dataset.task.unit.width * memory_of(own for split, own in dataset.groups.items() if split in SCORED)
            if memory + size <= _MOST_BYTES_KEPT:
                kept.add(_name(dataset))
                memory += size
        return cls(frozenset(kept), memory)

    def target(self, root: Path, dataset: Dataset, layer: int) -> Target:
        unread = Target(root, dataset, layer)
        if _name(dataset) not in self.kept:
            return unread
        return leftovers("targets", (self.run, layer)).setdefault(_name(dataset), unread)


def _name(dataset: Dataset) -> tuple[str, str]:
    return dataset.group.language, dataset.task.labels
