"""`Dataset`: what a probe is trained and scored on. It is one model's hidden states for a task in one language.

A dataset holds only addresses, so it is cheap to send to a worker. There it gives one or more *trials*, each a train,
a dev and a test set: one trial for the stored splits, or one for each fold of a cross-validation.

- A *group* is one model's stored vectors for one split. Its `items` is that split's table of text and labels.
- `root` is the folder that both are stored in.
- A *fingerprint* is a hash that identifies a group or a column of labels.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.inputs import score_context
from probestore.analysis.inputs.documents import Clusters, document_fingerprints
from probestore.analysis.inputs.examples import Examples, JoinedSplits, Sample, StoredSplit
from probestore.analysis.inputs.folds import VARIANCE_OF_FOLDS, Folds
from probestore.core.resources.names import SPLITS
from probestore.core.tasks.estimates import Estimate
from probestore.core.tasks.probing_tasks import Task
from probestore.declarations import score_warnings
from probestore.declarations.score_warnings import ScoreWarning
from probestore.store.hashing import digest
from probestore.store.query import figure_warnings
from probestore.store.records import Group, Slot, shared_layers

FOLD = "fold"  # The column that says which fold an example was scored in, counted from 1.
_BYTES_PER_FLOAT = 4
_BYTES_OF_TEXT_AND_LABELS = 400  # For one row.


def layer_bytes(groups: Iterable[Group]) -> int:
    """Estimate the memory that one layer of the groups takes, with their text and labels."""
    return sum(group.rows * (group.dim * _BYTES_PER_FLOAT + _BYTES_OF_TEXT_AND_LABELS) for group in groups)


def split_by_fold(table: pd.DataFrame) -> dict[Any, pd.DataFrame]:
    """Split a table by its column `fold`, in order of appearance. A table with no folds comes whole, under None."""
    if FOLD not in table:
        return {None: table}
    return dict(list(table.groupby(FOLD, sort=False)))


@dataclass(frozen=True)
class Trial:
    """The train, dev and test sets of one probe.

    Attributes
    ----------
    task
        The probing task.
    place
        The corpus and the language, for messages.
    examples
        The examples of `train`, `dev` and `test`.
    fold
        The number of the fold, counted from 1, or None without cross-validation.
    """

    task: Task
    place: str
    examples: Mapping[str, Examples]
    fold: int | None = None

    def with_fold_column(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a table with the column `fold` added, if this trial is a fold."""
        return table if self.fold is None else table.assign(**{FOLD: self.fold})

    def is_novel(self, split: str) -> NDArray[np.bool_]:
        """Return for each example of a split whether the text of its sentence is missing from train."""
        train = self.examples["train"]
        scored = self.examples[split]
        train_texts = train.source.sentence_texts.iloc[train.table["sentence"].unique()]
        sentence_is_in_train = scored.source.sentence_texts.isin(train_texts).to_numpy()
        return ~sentence_is_in_train[scored.table["sentence"]]

    def with_sample(self, sample: Sample | None) -> "Trial":
        """Return the trial with both train and dev drawn from a sample of train, or unchanged if there is no sample."""
        if sample is None:
            return self
        train, dev = self.examples["train"].train_and_dev(sample)
        return replace(self, examples={**self.examples, "train": train, "dev": dev})


@dataclass(frozen=True)
class Dataset:
    """The addresses of one model's hidden states and of a task's labels, in one language.

    Attributes
    ----------
    task
        The probing task.
    groups
        The stored hidden states, by split.
    labels
        The fingerprint (a hash of the values) of the column of labels, by split.
    further
        The fingerprints of the other columns that training reads, such as `head` for dependency arcs, by split.
    sample
        The size and seed of a random sample of train's sentences to use, or None for the whole of train.
    folds
        The folds of a cross-validation, which then take the place of the stored splits.
    documents
        The fingerprint of any column of documents that only intervals read, by split.
    """

    task: Task
    groups: Mapping[str, Group]
    labels: Mapping[str, str]
    further: Mapping[str, Sequence[str]] = field(default_factory=dict)
    sample: Sample | None = None
    folds: Folds | None = None
    documents: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def from_groups(
        cls,
        task: Task,
        groups: Mapping[str, Group],
        columns: Mapping[str, Mapping[str, str]],
        folds: Folds | None = None,
    ) -> "Dataset":
        """Build a dataset from groups by split. `columns` has, for each split, every column's fingerprint by name."""
        labels = {}
        further = {}
        documents = {}
        further_names = dict.fromkeys([*task.further_columns, *task.unit.uses])
        for split in groups:
            fingerprints = columns[split]
            labels[split] = fingerprints[task.labels]
            further[split] = [fingerprints[name] for name in further_names if name in fingerprints]
            if folds:  # Folds keep documents whole where they can, so documents also decide what is trained on.
                further[split] += document_fingerprints(fingerprints)
            else:
                documents[split] = document_fingerprints(fingerprints)
        return cls(task, groups, labels, further, folds=folds, documents=documents)

    @property
    def group(self) -> Group:
        """The test split's group, or else any, from which to read what all the splits have in common."""
        return self.groups.get("test") or next(iter(self.groups.values()))

    @property
    def place(self) -> str:
        """The corpus and the language, for messages."""
        return f"{self.group.corpus} {self.group.language}"

    @property
    def slot(self) -> Slot:
        """The columns of a result's key that the dataset decides, such as the model, the language and the pooling."""
        sample_size = self.sample.sentences if self.sample else None
        fold_count = len(self.folds.splits) if self.folds else None
        # `at` adds columns to a key. A task's `place` holds any label column and morphological feature that it names.
        return score_context.slot_of(self.group).at(**self.task.place, train_sample=sample_size, folds=fold_count)

    @property
    def inputs(self) -> list[str]:
        """The fingerprints of all that a trained probe depends on: the hidden states and the columns."""
        fingerprints = []
        for split in sorted(self.groups):
            fingerprints.append(self.groups[split].fingerprint)
            fingerprints += self._column_fingerprints(split)
        return fingerprints

    @property
    def inputs_of_scores(self) -> list[str]:
        """The fingerprints of all that a score depends on: `inputs`, and the documents that intervals resample."""
        fingerprints = self.inputs
        for split in sorted(self.documents):
            fingerprints += self.documents[split]
        return fingerprints

    def _column_fingerprints(self, split: str) -> list[str]:
        return [self.labels[split], *self.further.get(split, ())]

    def fingerprint(self, split: str) -> str:
        """Return a hash of a split's examples and their labels. It is the same for every model."""
        # Any part of a fold can come from any stored split.
        stored_splits = sorted(self.groups) if self.folds else [split]
        fingerprints = []
        for stored_split in stored_splits:
            fingerprints += self._column_fingerprints(stored_split)
        # `where` and `restriction` both give the task's filter on items, such as "nouns only".
        if len(fingerprints) == 1 and not self.task.where:
            return fingerprints[0]
        return digest([fingerprints, self.task.restriction])

    @property
    def layers(self) -> list[int]:
        """The layers that are stored for every split."""
        return shared_layers(self.groups.values())

    @property
    def memory(self) -> int:
        """An estimate of the bytes that the examples of one layer take."""
        width = self.task.unit.width  # How many stored vectors one example joins: 2 for an arc, and else 1.
        copies = 3 if self.folds else 1  # With folds: the whole, one fold, and the next while it is made.
        # An example that joins several stored vectors is put together from a further copy of those.
        while_reading = width - 1
        return (copies * width + while_reading) * layer_bytes(self.groups.values())

    @property
    def memory_of_labels(self) -> int:
        """An estimate of the bytes that the text and labels take. Each fold has tables of its own."""
        copies = 1 + len(self.folds.splits) if self.folds else 1
        return copies * _BYTES_OF_TEXT_AND_LABELS * sum(group.rows for group in self.groups.values())

    def examples(self, root: Path, split: str) -> Examples:
        """Return a stored split's examples. If train is sampled, it gives the whole sample, with no dev held out."""
        stored = self._stored_split(root, split)
        if self.sample is None or split != "train":
            return Examples(stored, split)
        return Examples(stored, split, self.sample.draw_from(np.arange(stored.sentences)), self.sample)

    def _stored_split(self, root: Path, split: str) -> StoredSplit:
        return StoredSplit(root, self.task, self.groups[split], self._column_fingerprints(split))

    def trials(self, root: Path) -> list[Trial]:
        """Return a trial for each fold or, with no folds, a single trial of the stored splits."""
        if self.folds is None:
            examples = {split: Examples(self._stored_split(root, split), split) for split in SPLITS}
            return [Trial(self.task, self.place, examples).with_sample(self.sample)]

        corpus = JoinedSplits([self._stored_split(root, split) for split in SPLITS if split in self.groups])
        trials = []
        for number, fold in enumerate(self.folds.splits, 1):
            examples = {split: Examples(corpus, f"{split} of fold {number}", fold[split]) for split in SPLITS}
            trials.append(Trial(self.task, self.place, examples, number).with_sample(self.sample))
        return trials

    def clusters(self, root: Path, split: str) -> Clusters:
        """Return what the intervals of a trial's dev or test resample: documents or sentences."""
        if self.folds:
            return Clusters.read(root, [self.groups[name].items for name in SPLITS if name in self.groups])
        # A sample's dev is held out from train.
        stored_split = "train" if self.sample and split == "dev" else split
        return Clusters.read(root, [self.groups[stored_split].items])

    def train_overlap(self, root: Path, split: str) -> float:
        """Return the proportion of a split's sentences that are in train too."""
        if self.folds:
            return self.folds.overlap
        # `figures` are the statistics that extraction recorded about the text. Each is a pair, with its value first.
        share, _ = self.groups[split].items.read_metadata(root).figures.get("train_overlap", (0, 0))
        return float(share)

    def widen_for_folds(self, estimates: Mapping[str, Estimate]) -> dict[str, Estimate]:
        """Return the scores with wider intervals if there are folds, whose errors are correlated. See `folds.py`."""
        factor = VARIANCE_OF_FOLDS if self.folds else 1
        return {name: estimate.widened(factor) for name, estimate in estimates.items()}

    def for_seeds(self, seeds: Iterable[int]) -> list[tuple["Dataset", list[int]]]:
        """Return pairs of a dataset and the seeds that train on it.

        Without a sample, all the seeds train on this one dataset. With one, each seed draws its own.
        """
        if self.sample is None:
            return [(self, list(seeds))]
        pairs = []
        for seed in seeds:
            sample = replace(self.sample, seed=seed)
            pairs.append((replace(self, sample=sample), [seed]))
        return pairs

    def tokenizer_counts(self, split: str) -> Counter[str]:
        """Return the tokenizer's counts, such as of unknown tokens, for the text that a split's examples come from."""
        groups = list(self.groups.values()) if self.folds else [self.groups[split]]
        total: Counter[str] = Counter()
        for group in groups:
            total.update(group.counts)
        return total

    def warnings(self, root: Path, split: str, layers: Iterable[int]) -> list[ScoreWarning]:
        """Return the warnings about a split's text, and about its hidden states at `layers`."""
        if self.folds:
            group = self.group
            warnings = self._fold_warnings(root, self.folds)
        else:
            group = self.groups[split]
            warnings = score_context.input_warnings(root, group)
        # If the folds could not keep each document whole, `_fold_warnings` has warned about documents already.
        if not (self.folds and self.folds.cuts_documents):
            warnings += self.clusters(root, split).warnings
        for layer in layers:
            warnings += score_context.layer_warnings(root, group, layer)
        return warnings

    def _fold_warnings(self, root: Path, folds: Folds) -> list[ScoreWarning]:
        """Return the warnings about the text of a cross-validation, which mixes the stored splits."""
        # If several splits have the same kind of warning, keep only the largest split's.
        warning_by_code = {}
        for group in sorted(self.groups.values(), key=lambda group: group.rows):
            for warning in score_context.input_warnings(root, group):
                warning_by_code[warning.code] = warning
        # These two compare the stored splits with each other, so they do not hold for folds.
        warning_by_code.pop(score_warnings.TRAIN_OVERLAP.code, None)
        warning_by_code.pop(score_warnings.LABEL_SHIFT.code, None)

        warnings = list(warning_by_code.values())
        warnings += figure_warnings({"train_overlap": (folds.overlap, 0)}, self.group.unit)
        if folds.cuts_documents:
            warnings.append(score_warnings.DOCUMENTS_CUT.of())
        # A fine-tuned model may have been trained on the stored train split, whose sentences the folds now test on.
        if self.group.provenance.model_info.fine_tuned and "train" in self.groups:
            warnings.append(score_warnings.TUNED_ON_FOLDS.of())
        return warnings


def group_across_poolings(datasets: Iterable[Dataset]) -> dict[str, list[Dataset]]:
    """Return lists of the datasets that differ only in pooling, each under a hash of what they have in common."""
    grouped: dict[str, list[Dataset]] = {}
    for dataset in datasets:
        grouped.setdefault(dataset.slot.without("pooling").digest, []).append(dataset)
    return grouped
