"""A word task's splits, for the commands that run a model on them and store no vectors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from probestore.core.resources.names import SPLITS
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.units import WORD
from probestore.extract.corpora.loading import Split
from probestore.extract.jobs.blocks import texts_of
from probestore.store.hashing import digest
from probestore.store.records import AS_WRITTEN, Slot, Update
from probestore.store.repository import Repository


@dataclass(frozen=True)
class LabelledWords:
    task: Task
    splits: Mapping[str, Split]

    @property
    def test(self) -> Split:
        return self.splits["test"]

    @property
    def place(self) -> str:
        split = next(iter(self.splits.values()))
        return f"{split.corpus} {split.language}"

    def lack_of_splits(self, method: str) -> str:
        lacking = [name for name in SPLITS if name not in self.splits]
        return f"{self.place} has no {' or '.join(lacking)} split, which {method} needs." if lacking else ""

    def words(self, name: str) -> pd.DataFrame:
        """A split's `sentence`, `text`, any `as_written`, and `gold`."""
        table = self.splits[name].table
        labels = self.task.labels_among(table)
        return table.filter(["sentence", "text", AS_WRITTEN]).assign(
            gold=self.task.metric.gold(labels, table["sentence"])
        )

    def texts(self) -> Iterator[str]:
        return (text for split in self.splits.values() for text in texts_of(split.table, "word"))

    def column_fingerprints(self, name: str) -> list[str]:
        split = self.splits[name]
        return [split.items.fingerprint(split.table, column) for column in (self.task.labels, *dict(self.task.where))]

    def fingerprint(self, name: str) -> str:
        """Of a split's text and labels."""
        own = self.column_fingerprints(name)
        return digest(own) if own[1:] else own[0]

    @property
    def scored_on(self) -> str:
        return digest([self.fingerprint("dev"), self.fingerprint("test")])

    def slot(self, model: str) -> Slot:
        own = {"of": self.task.name, **self.task.place}
        return Slot(corpus=self.test.corpus, model=model, language=self.test.language, own=own)

    def update(self, repository: Repository) -> Update:
        """Register only the test split, so that a run on a smaller train does not hide the stored probes.

        If the test is new, the other splits change along with it.
        """
        of_test = Update(splits=[self.test], tables=[self.test])
        return replace(of_test, splits=list(self.splits.values())) if repository.changes(of_test) else of_test


def labels_words(task: Task) -> bool:
    return task.unit == WORD and task.holds == "labels"


def word_tasks_in(splits: Sequence[Split]) -> list[LabelledWords]:
    """One for each corpus, language and task."""
    gathered: dict[tuple[str, str, Task], dict[str, Split]] = {}
    for split in splits:
        for task in filter(labels_words, split.tasks):
            gathered.setdefault((split.corpus, split.language, task), {})[split.name] = split
    return [LabelledWords(task, own) for (*_, task), own in gathered.items()]
