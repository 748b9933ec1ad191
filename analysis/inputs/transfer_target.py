"""Reads the target languages of cross-lingual transfer, and keeps them in memory from one source language to the next.

In transfer, a probe is trained on a *source* language, and scored on the dev and test sets of every *target* language.
Without a cache, each target would be read once for every source.

A `Dataset` points to one language's stored vectors (`groups`, by split) and labels. Its *usable* examples are those
that have a vector.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from uuid import UUID, uuid4

import numpy as np
from numpy.typing import NDArray

from probestore.analysis.engine.worker_cache import worker_cache
from probestore.analysis.inputs.examples import Examples
from probestore.analysis.inputs.probe_datasets import Dataset, layer_bytes
from probestore.analysis.methods.array_checks import Features
from probestore.core.resources.names import SCORED_SPLITS
from probestore.declarations.score_warnings import ScoreWarning

_MOST_BYTES_KEPT = 256_000_000  # Enough for the dev and test sets of the topic corpus SIB-200, at 768 dimensions.


@dataclass(frozen=True)
class TargetSplit:
    """A target language's dev or test set at one layer, with the warnings about it.

    `features` are the vectors as stored. All sources share them, so a probe must standardise a copy.
    """

    examples: Examples
    features: Features
    warnings: list[ScoreWarning]


@dataclass(frozen=True)
class Target:
    """One layer of a target language, which is read from the store at `root` on first use."""

    root: Path
    dataset: Dataset
    layer: int

    @cached_property
    def splits(self) -> dict[str, TargetSplit]:
        """The dev and the test set, by name. One with nothing to score is left out."""
        splits = {}
        for split in SCORED_SPLITS:
            if split not in self.dataset.groups:
                continue
            examples = self.dataset.examples(self.root, split)
            if not examples.usable.empty:
                warnings = self.dataset.warnings(self.root, split, [self.layer])
                splits[split] = TargetSplit(examples, examples.features(self.layer), warnings)
        return splits

    @cached_property
    def train_mean(self) -> NDArray[np.float64] | None:
        """The mean of the language's training vectors, or None if it has none."""
        if "train" not in self.dataset.groups:
            return None
        train = self.dataset.examples(self.root, "train")
        if train.usable.empty:
            return None
        return train.features(self.layer).mean(0, dtype=np.float64)


@dataclass(frozen=True)
class SharedTargets:
    """Which of one model's targets a worker keeps in its cache, one layer at a time, during one run.

    Attributes
    ----------
    cached
        The language and the label column of each target that is kept.
    memory
        The bytes that one layer of those takes.
    run
        A random id for the cache's key, because a worker may outlive the run, and the store may then change.
    """

    cached: frozenset[tuple[str, str]]
    memory: int
    run: UUID = field(default_factory=uuid4)

    @classmethod
    def choose(cls, datasets: Iterable[Dataset]) -> "SharedTargets":
        """Choose the targets to keep: each in turn, if it still fits in the memory budget."""
        cached = set()
        memory = 0
        for dataset in datasets:
            scored_groups = [group for split, group in dataset.groups.items() if split in SCORED_SPLITS]
            # `width` is how many stored vectors one example joins: 2 for an arc, and else 1.
            size = dataset.task.unit.width * layer_bytes(scored_groups)
            if memory + size <= _MOST_BYTES_KEPT:
                cached.add(_target_key(dataset))
                memory += size
        return cls(frozenset(cached), memory)

    def target(self, root: Path, dataset: Dataset, layer: int) -> Target:
        """Return a target at one layer, from the worker's cache if it is one of those that are kept."""
        target = Target(root, dataset, layer)
        key = _target_key(dataset)
        if key not in self.cached:
            return target
        cache = worker_cache("targets", (self.run, layer))
        return cache.setdefault(key, target)


def _target_key(dataset: Dataset) -> tuple[str, str]:
    """Return a target's language, and the name of its column of labels."""
    return dataset.group.language, dataset.task.labels
