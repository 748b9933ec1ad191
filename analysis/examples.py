"""What a probe sees: a task's words, mentions or sentences, their labels, and their vectors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xxhash
from numpy.typing import NDArray

from probestore.analysis.probes import Features
from probestore.metrics import entities, iob2
from probestore.store.groups import Group
from probestore.store.items import word_types
from probestore.studies.tasks import Task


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
    def slot(self) -> dict[str, str]:
        return {name: getattr(self.group, name) for name in ("corpus", "model", "language", "pooling")}

    @property
    def inputs(self) -> list[str]:
        return [name for split in sorted(self.groups) for name in (self.groups[split].fingerprint, self.labels[split])]

    @property
    def layers(self) -> list[int]:
        return sorted(set.intersection(*(set(group.layers) for group in self.groups.values())))

    @property
    def memory(self) -> int:
        return sum(group.rows * (group.dim * 4 + 400) for group in self.groups.values())

    def examples(self, root: Path, split: str) -> "Examples":
        return Examples(root, self.task, self.groups[split])


@dataclass(frozen=True)
class Examples:
    root: Path
    task: Task
    group: Group

    @cached_property
    def table(self) -> pd.DataFrame:
        """The labelled items: `row`, `sentence`, `text`, `gold`, `empty` and, for mentions, `stop`."""
        items = self.group.items.read(self.root)
        empty = np.zeros(len(items), bool)
        empty[self.group.empty_rows] = True
        labels = items[self.task.column]
        if self.task.unit == "span":
            return _mentions(items, labels.tolist(), empty)
        if self.task.metric == "f1":
            labels = pd.Series(iob2(labels.tolist(), items["sentence"].tolist()), dtype="str")
        table = items[["sentence", "text"]].assign(gold=labels, empty=empty)
        return table[labels != ""].reset_index(names="row")

    @cached_property
    def usable(self) -> pd.DataFrame:
        """The items that have a vector."""
        return self.table[~self.table["empty"]]

    @cached_property
    def types(self) -> pd.Series:
        return word_types(self.table)

    def features(self, layer: int) -> Features:
        """The usable items' vectors. A mention's is the mean of its words'."""
        from probestore.store.arrays import read_layer

        starts = self.usable["row"].to_numpy()
        if self.task.unit != "span" or not len(starts):
            return read_layer(self.root, self.group, layer, starts)
        spans = [np.arange(start, stop) for start, stop in zip(starts, self.usable["stop"], strict=True)]
        rows = np.setdiff1d(np.concatenate(spans), self.group.empty_rows)
        firsts = np.searchsorted(rows, starts)
        sums = np.add.reduceat(read_layer(self.root, self.group, layer, rows), firsts)
        return sums / np.diff(firsts, append=len(rows)).astype(np.float32)[:, None]

    def spread(self, predicted: NDArray[np.object_]) -> NDArray[np.object_]:
        """Predictions for all items. One with no vector gets no label, which is wrong, or `O`."""
        whole = np.full(len(self.table), "O" if self.task.metric == "f1" else "", object)
        whole[self.usable.index] = predicted
        return whole


def _mentions(words: pd.DataFrame, tags: list[str], empty: NDArray[np.bool_]) -> pd.DataFrame:
    texts, sentences = words["text"].tolist(), words["sentence"].tolist()
    mentions = [
        (start, sentences[start], " ".join(texts[start:stop]), kind, empty[start:stop].all(), stop)
        for start, stop, kind in entities(tags, sentences)
    ]
    columns = {"row": int, "sentence": int, "text": "str", "gold": "str", "empty": bool, "stop": int}
    return pd.DataFrame(mentions, columns=list(columns)).astype(columns)


def control_labels(types: pd.Series, training_labels: Iterable[str], seed: int) -> NDArray[np.object_]:
    """Give each type one random label, drawn from the training distribution (Hewitt and Liang 2019).

    The draw is a hash of the type, so it is the same in every split and for every model.
    """
    shares = pd.Series(training_labels).value_counts(normalize=True).sort_index()
    codes, distinct = pd.factorize(types)
    draws = np.array([xxhash.xxh3_64_intdigest(text.encode(), seed) / 2**64 for text in distinct.tolist()])
    chosen = np.searchsorted(shares.cumsum().to_numpy()[:-1], draws, "right")
    return shares.index.to_numpy(object)[chosen][codes]
