"""What a probe is fitted and scored on: one model's vectors for a task in one language."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.inputs import context
from probestore.analysis.inputs.documents import Clusters, document_fingerprints
from probestore.analysis.inputs.examples import Examples, JoinedSplits, Sample, StoredSplit
from probestore.analysis.inputs.folds import VARIANCE_OF_FOLDS, Folds
from probestore.core.resources.names import SPLITS
from probestore.core.tasks.metrics import Estimate
from probestore.core.tasks.probing_tasks import Task
from probestore.declarations import score_warnings
from probestore.declarations.score_warnings import ScoreWarning
from probestore.store.hashing import digest
from probestore.store.query import figure_cautions
from probestore.store.records import Group, Slot, shared_layers

FOLD = "fold"  # The column that says which fold an example was scored in, from 1.
_BYTES_OF_TEXT_AND_LABELS = 400


def memory_of(groups: Iterable[Group]) -> int:
    """The bytes that one layer of the groups takes, with their items."""
    return sum(group.rows * (group.dim * 4 + _BYTES_OF_TEXT_AND_LABELS) for group in groups)


def by_fold(table: pd.DataFrame) -> dict[Any, pd.DataFrame]:
    """A table that trials have marked, in their order. One with no folds comes whole, under None."""
    return dict(list(table.groupby(FOLD, sort=False))) if FOLD in table else {None: table}


@dataclass(frozen=True)
class Trial:
    """The train, dev and test of one probe."""

    task: Task
    place: str  # The corpus and the language, for messages.
    examples: Mapping[str, Examples]
    fold: int | None = None

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        return table if self.fold is None else table.assign(**{FOLD: self.fold})

    def is_novel(self, split: str) -> NDArray[np.bool_]:
        """Return for each example of a split whether its sentence is missing from train."""
        train, scored = self.examples["train"], self.examples[split]
        known = train.source.sentence_texts.iloc[train.table["sentence"].unique()]
        return ~scored.source.sentence_texts.isin(known).to_numpy()[scored.table["sentence"]]

    def sampled(self, sample: Sample | None) -> "Trial":
        """Return it with both its train and its dev drawn from a sample of train, if there is one."""
        if sample is None:
            return self
        train, dev = self.examples["train"].train_and_dev(sample)
        return replace(self, examples={**self.examples, "train": train, "dev": dev})


@dataclass(frozen=True)
class Dataset:
    """One model's vectors for a task in one language, by split. It holds addresses only."""

    task: Task
    groups: Mapping[str, Group]
    labels: Mapping[str, str]  # A fingerprint of each split's labels.
    further: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Those of the other columns that it reads.
    sample: Sample | None = None  # None for the whole of train.
    folds: Folds | None = None  # If it has them, they take the place of its splits.
    documents: Mapping[str, Sequence[str]] = field(default_factory=dict)  # The fingerprint of each split's, if any.

    @classmethod
    def of(
        cls,
        task: Task,
        groups: Mapping[str, Group],
        columns: Mapping[str, Mapping[str, str]],
        folds: Folds | None = None,
    ) -> "Dataset":
        """`columns` has the fingerprints of each split's columns."""
        labels, further, documents = {}, {}, {}
        names = dict.fromkeys([*task.further_columns, *task.unit.uses])
        for split in groups:
            labels[split] = columns[split][task.labels]
            further[split] = [columns[split][name] for name in names if name in columns[split]]
            documents[split] = document_fingerprints(columns[split])
            if folds:  # Then documents decide what is trained on, and not only what is resampled.
                further[split] += documents.pop(split)
        return cls(task, groups, labels, further, folds=folds, documents=documents)

    @property
    def group(self) -> Group:
        return self.groups.get("test") or next(iter(self.groups.values()))

    @property
    def place(self) -> str:
        return f"{self.group.corpus} {self.group.language}"

    @property
    def slot(self) -> Slot:
        sizes = {"train_sample": self.sample and self.sample.sentences, "folds": self.folds and len(self.folds.splits)}
        return context.slot_of(self.group).at(**self.task.place, **sizes)

    @property
    def inputs(self) -> list[str]:
        return [name for split in sorted(self.groups) for name in (self.groups[split].fingerprint, *self._read(split))]

    @property
    def inputs_of_scores(self) -> list[str]:
        """Those of its fits, and the documents that intervals resample."""
        return [*self.inputs, *(name for split in sorted(self.documents) for name in self.documents[split])]

    def _read(self, split: str) -> list[str]:
        return [self.labels[split], *self.further.get(split, ())]

    def fingerprint(self, split: str) -> str:
        """Of a split's examples and their labels. It is the same for every model."""
        read = [name for own in (sorted(self.groups) if self.folds else [split]) for name in self._read(own)]
        return digest([read, self.task.restriction]) if read[1:] or self.task.where else read[0]

    @property
    def layers(self) -> list[int]:
        return shared_layers(self.groups.values())

    @property
    def memory(self) -> int:
        copies = 3 if self.folds else 1  # The whole, and one fold's while the next is made.
        reading = self.task.unit.width - 1  # What an example's vector is put together from.
        return (copies * self.task.unit.width + reading) * memory_of(self.groups.values())

    @property
    def memory_of_labels(self) -> int:
        """The part of `memory` that is not vectors. Each fold has its own tables."""
        copies = 1 + len(self.folds.splits) if self.folds else 1
        return copies * _BYTES_OF_TEXT_AND_LABELS * sum(group.rows for group in self.groups.values())

    def examples(self, root: Path, split: str) -> Examples:
        """Those of a stored split. For train, that is the whole of its sample, with no part held out."""
        stored = self._stored(root, split)
        if self.sample is None or split != "train":
            return Examples(stored, split)
        return Examples(stored, split, self.sample.among(np.arange(stored.sentences)), self.sample)

    def _stored(self, root: Path, split: str) -> StoredSplit:
        return StoredSplit(root, self.task, self.groups[split], self._read(split))

    def trials(self, root: Path) -> list[Trial]:
        """One for each fold or, with no folds, one of the stored splits."""
        if self.folds is None:
            examples = {split: Examples(self._stored(root, split), split) for split in SPLITS}
            return [Trial(self.task, self.place, examples).sampled(self.sample)]
        whole, found = JoinedSplits([self._stored(root, split) for split in SPLITS if split in self.groups]), []
        for number, fold in enumerate(self.folds.splits, 1):
            examples = {split: Examples(whole, f"{split} of fold {number}", fold[split]) for split in SPLITS}
            found.append(Trial(self.task, self.place, examples, number).sampled(self.sample))
        return found

    def clusters(self, root: Path, split: str) -> Clusters:
        """Return what the intervals of a trial's dev or test resample."""
        if self.folds:
            return Clusters.read(root, [self.groups[name].items for name in SPLITS if name in self.groups])
        stored = "train" if self.sample and split == "dev" else split
        return Clusters.read(root, [self.groups[stored].items])

    def train_overlap(self, root: Path, split: str) -> float:
        """Return the share of a split's sentences that are in train too."""
        if self.folds:
            return self.folds.overlap
        share, _ = self.groups[split].items.about(root).figures.get("train_overlap", (0, 0))
        return float(share)

    def widened(self, estimates: Mapping[str, Estimate]) -> dict[str, Estimate]:
        """Return its scores, with the further variance of cross-validation if it has folds."""
        factor = VARIANCE_OF_FOLDS if self.folds else 1
        return {name: estimate.widened(factor) for name, estimate in estimates.items()}

    def for_seeds(self, seeds: Iterable[int]) -> list[tuple["Dataset", list[int]]]:
        """Each train with the seeds that use it: all share the whole of it, and each draws its own sample."""
        if self.sample is None:
            return [(self, list(seeds))]
        return [(replace(self, sample=replace(self.sample, seed=seed)), [seed]) for seed in seeds]

    def counts(self, split: str) -> Counter[str]:
        """What the tokenizer did to the groups that a split's examples come from."""
        total: Counter[str] = Counter()
        for group in self.groups.values() if self.folds else [self.groups[split]]:
            total.update(group.counts)
        return total

    def cautions(self, root: Path, split: str, layers: Iterable[int]) -> list[ScoreWarning]:
        """List what could mislead about a split's text, and about its vectors at `layers`."""
        group = self.group if self.folds else self.groups[split]
        found = self._input_cautions(root, split)
        if not (self.folds and self.folds.cuts_documents):  # Which has a warning of its own.
            found += self.clusters(root, split).cautions
        for layer in layers:
            found += context.layer_cautions(root, group, layer)
        return found

    def _input_cautions(self, root: Path, split: str) -> list[ScoreWarning]:
        if self.folds is None:
            return context.input_cautions(root, self.groups[split])
        # Of each kind, the largest split's. Those that compare the stored splits do not hold for folds.
        by_size = sorted(self.groups.values(), key=lambda group: group.rows)
        found = {own.code: own for group in by_size for own in context.input_cautions(root, group)}
        kept = [
            own
            for code, own in found.items()
            if code not in (score_warnings.TRAIN_OVERLAP.code, score_warnings.LABEL_SHIFT.code)
        ]
        kept += figure_cautions({"train_overlap": (self.folds.overlap, 0)}, self.group.unit)
        if self.folds.cuts_documents:
            kept.append(score_warnings.DOCUMENTS_CUT.of())
        if self.group.provenance.model_info.fine_tuned and "train" in self.groups:
            kept.append(score_warnings.TUNED_ON_FOLDS.of())
        return kept


def by_place(datasets: Iterable[Dataset]) -> dict[str, list[Dataset]]:
    """Gather the datasets that differ only in pooling."""
    gathered: dict[str, list[Dataset]] = {}
    for dataset in datasets:
        gathered.setdefault(dataset.slot.without("pooling").digest, []).append(dataset)
    return gathered
