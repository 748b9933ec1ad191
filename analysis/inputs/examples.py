"""Reads a probing task's examples from the store, with their labels and vectors. This runs on the workers.

`Examples` is what a probe is trained or scored on. It takes some or all of the sentences of a source, which is one
stored split (`StoredSplit`) or, for cross-validation, several joined together (`JoinedSplits`). An example is *usable*
if it has a vector. One whose text gave no token has none.

The *store* is the folder of vectors and results. A task's *unit* is what gets a label: a word, span, arc or sentence.
"""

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
from probestore.store.records import Group, find_shared_texts, sentence_texts, word_types
from probestore.store.repository import Repository

# Each is joined to a seed, to keep these random draws independent of the other shuffles with that seed.
_SAMPLING_STREAM = 1
_HOLDING_OUT_STREAM = 2
_DEV_SHARE = 0.2  # The part of a sample that is held out as dev.


@dataclass(frozen=True)
class Sample:
    """A random sample of train, as `--train-sentences` asks for, by its number of sentences and its seed.

    It is the same for every model, and one seed's smaller samples are part of its larger ones.
    """

    sentences: int
    seed: int = 0

    def draw_from(self, sentences: Any) -> NDArray[Any]:
        """Draw the sample from these sentence numbers."""
        shuffled = np.random.default_rng([self.seed, _SAMPLING_STREAM]).permutation(np.unique(sentences))
        return shuffled[: self.sentences]


@dataclass(frozen=True)
class StoredSplit:
    """All of a task's examples in one stored split.

    Attributes
    ----------
    root
        The store's folder.
    task
        The task, whose unit and labels make the examples.
    group
        The split's stored hidden states.
    labels
        The hashes of the label columns that the work was planned with. They make it read those very labels, even if
        corrected ones have been stored since.
    """

    root: Path
    task: Task
    group: Group
    labels: Sequence[str] = ()

    @cached_property
    def items(self) -> pd.DataFrame:
        """The stored words or sentences, with their label columns."""
        return self.group.items.read(self.root, self.labels)

    @cached_property
    def _texts(self) -> pd.DataFrame:
        """`items`, for whatever tells a pair or a target word by its columns."""
        return self.group.items.drop_labels_named_like_text(self.root, self.items)

    @property
    def sentences(self) -> int:
        """The number of sentences, labelled or not."""
        return int(self.items["sentence"].nunique())

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters.read(self.root, [self.group.items])

    @cached_property
    def sentence_texts(self) -> pd.Series:
        return sentence_texts(self._texts)

    @cached_property
    def shared_texts(self) -> pd.Series | None:
        """Each pair's first text, or each target word's sentence. None for any other kind of item."""
        return find_shared_texts(self._texts)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each labelled example, as `Unit.examples` makes it."""
        if self.task.needs_trees:
            self._check_trees()
        is_empty = np.zeros(len(self.items), bool)
        is_empty[self.group.empty_rows] = True  # The rows whose text gave no token.
        # The labels in the form that the probe learns, such as IOB2 tags or parsed numbers.
        gold = self.task.metric.gold(self.task.read_labels(self.items), self.items["sentence"])
        return self.task.unit.examples(self._texts, gold, is_empty)

    def _check_trees(self) -> None:
        """Raise if a sentence's heads form no tree. Extraction checks too, but the store may have no record of that."""
        faults = tree_faults(self.items)
        if faults:
            first = min(faults)
            raise ProbestoreError(
                f"{self.group.corpus} {self.group.language} {self.group.split}, sentence {first + 1} is no tree: "
                f"{faults[first]}. Correct it, and extract again."
            )

    def features(self, usable: pd.DataFrame, layer: int) -> Features:
        """Return the vectors of some usable rows of `table`."""
        read_rows = partial(Repository(self.root).read_layer, self.group, layer)
        return self.task.unit.features(usable, read_rows, self.group.empty_rows)

    def feature_blocks(self, usable: pd.DataFrame, layer: int) -> Iterator[Features]:
        """Yield the same vectors as `features`, one block at a time. Vectors are stored in blocks of `block_rows`."""
        for _, block_examples in usable.groupby(usable["row"] // self.group.block_rows):
            yield self.features(block_examples, layer)

    @property
    def address(self) -> tuple[Any, ...]:
        """A key that identifies the stored vectors, and changes if they are written again."""
        # `published` is the time at which their writing finished.
        return self.root, self.group.fingerprint, self.group.published


@dataclass(frozen=True)
class JoinedSplits:
    """Several stored splits as one, to be divided into folds. It has the same interface as `StoredSplit`.

    Row and sentence numbers carry on from one split to the next. A layer is read once, and kept for all the folds.
    """

    splits: Sequence[StoredSplit]
    _features_by_layer: dict[int, Features] = field(default_factory=dict)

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
    def shared_texts(self) -> pd.Series | None:
        texts = [split.shared_texts for split in self.splits if split.shared_texts is not None]
        return pd.concat(texts, ignore_index=True) if len(texts) == len(self.splits) else None

    @cached_property
    def table(self) -> pd.DataFrame:
        """The splits' tables end to end, with `row` and `sentence` counting on from one to the next."""
        tables = []
        first_row = 0
        first_sentence = 0
        for split in self.splits:
            table = split.table
            tables.append(table.assign(row=table["row"] + first_row, sentence=table["sentence"] + first_sentence))
            first_row += split.group.rows
            first_sentence += split.sentences
        return pd.concat(tables, ignore_index=True)

    def features(self, usable: pd.DataFrame, layer: int) -> Features:
        """Return the vectors of some usable rows of `table`."""
        if layer not in self._features_by_layer:
            self._features_by_layer[layer] = np.concatenate(
                [split.features(_usable_rows(split.table), layer) for split in self.splits]
            )
        positions = np.searchsorted(_usable_rows(self.table)["row"], usable["row"])
        return self._features_by_layer[layer][positions]

    def feature_blocks(self, usable: pd.DataFrame, layer: int) -> Iterator[Features]:
        """Yield the same vectors as `features`, one stored block at a time, without keeping the layer."""
        first_row = 0
        for split in self.splits:
            is_asked_for = (split.table["row"] + first_row).isin(usable["row"])
            yield from split.feature_blocks(split.table[is_asked_for], layer)
            first_row += split.group.rows

    @property
    def address(self) -> tuple[Any, ...]:
        return tuple(split.address for split in self.splits)


@dataclass(frozen=True)
class Examples:
    """The examples of a probe's train, dev or test set.

    Attributes
    ----------
    source
        The stored split, or the joined splits, that they are taken from.
    name
        What messages call them, such as `dev` or `dev of fold 2`.
    sentence_numbers
        The numbers of their sentences, or None for all of the source's.
    sample
        The sample of train that they are part of, if any. Messages mention it.
    """

    source: StoredSplit | JoinedSplits
    name: str
    sentence_numbers: NDArray[Any] | None = None
    sample: Sample | None = None

    @property
    def task(self) -> Task:
        return self.source.task

    @property
    def clusters(self) -> Clusters:
        return self.source.clusters

    @property
    def sentences(self) -> int:
        """The number of sentences, labelled or not."""
        return self.source.sentences if self.sentence_numbers is None else len(self.sentence_numbers)

    def train_and_dev(self, sample: Sample) -> tuple["Examples", "Examples"]:
        """Draw a sample of these examples, and split it into a train and a dev set.

        Dev is part of the sample, so that no label beyond the sample is used. Dev's sentences have labels, and are the
        same for every seed, so that all seeds choose one layer. Train takes no pair that shares its first text with
        one of dev's, and no target word that shares its sentence.
        """
        # R² needs at least two numbers.
        smallest_dev = 2 if self.task.metric.is_numeric else 1
        dev_size = max(smallest_dev, round(sample.sentences * _DEV_SHARE))
        if dev_size >= sample.sentences:
            raise ProbestoreError(
                f"A sample of {counted(sample.sentences, 'sentence')} is too small to train on and to choose a layer "
                "by. Give larger --train-sentences."
            )
        sentences = np.arange(self.source.sentences) if self.sentence_numbers is None else self.sentence_numbers

        dev_order = np.random.default_rng([0, _HOLDING_OUT_STREAM]).permutation(sentences)
        has_labels = np.isin(dev_order, self.table["sentence"])
        dev = dev_order[has_labels][:dev_size]

        train_order = Sample(len(sentences), sample.seed).draw_from(sentences)
        shared_texts = self.source.shared_texts
        groups = np.arange(self.source.sentences) if shared_texts is None else pd.factorize(shared_texts)[0]
        train = train_order[~np.isin(groups[train_order], groups[dev])][: sample.sentences - len(dev)]
        return (
            replace(self, sentence_numbers=train, sample=sample),
            replace(self, sentence_numbers=dev, sample=sample, name=f"{self.name}'s held-out part"),
        )

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each labelled example: `row`, `sentence`, `text`, `gold`, `empty`, and whatever the unit adds."""
        table = self.source.table
        if self.sentence_numbers is None:
            return table
        return table[table["sentence"].isin(self.sentence_numbers)].reset_index(drop=True)

    @cached_property
    def usable(self) -> pd.DataFrame:
        """The rows of `table` that have a vector, with their index unchanged."""
        return _usable_rows(self.table)

    @cached_property
    def labels(self) -> frozenset[Any]:
        """The distinct classes among the gold labels."""
        return frozenset(self.task.metric.list_classes(self.table["gold"]))

    @cached_property
    def types(self) -> pd.Series:
        """Each example's word type: its text in Unicode's NFC form."""
        return word_types(self.table)

    def features(self, layer: int) -> Features:
        """Return the usable examples' vectors."""
        return self.source.features(self.usable, layer)

    def feature_blocks(self, layer: int) -> Iterator[Features]:
        """Yield the usable examples' vectors one stored block at a time, so that the layer need not fit in memory."""
        return self.source.feature_blocks(self.usable, layer)

    @property
    def address_of_vectors(self) -> tuple[Any, ...]:
        """A cache key that is equal for examples with the same vectors in the same order, whatever their labels."""
        positions = self.usable.drop(columns="gold").select_dtypes("number")
        return self.source.address, self.task.unit.name, digest_frame(positions)

    def fill_unusable(self, predicted: Labels, otherwise: object) -> Labels:
        """Return a prediction for every example: `predicted` for the usable ones, and `otherwise` for the rest."""
        predictions = np.full(len(self.table), otherwise, predicted.dtype)
        predictions[self.usable.index] = predicted
        return predictions


def _usable_rows(table: pd.DataFrame) -> pd.DataFrame:
    return table[~table["empty"]]
