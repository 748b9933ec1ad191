"""The train, dev and test splits of a task that labels words, such as part-of-speech tagging.

`finetune` and `erase` read their data through `LabelledWords`. They run a model on that data, and write results, but no
vectors, to the *store*: the folder that a `Repository` reads and writes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.core.resources.names import SPLITS
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.units import WORD
from probestore.extract.corpora.loading import Split
from probestore.extract.jobs.blocks import sentence_texts
from probestore.store.hashing import digest
from probestore.store.records import AS_WRITTEN, Slot, Update, has_target_words
from probestore.store.repository import Repository


@dataclass(frozen=True)
class LabelledWords:
    """One word task in one language of one corpus."""

    task: Task
    splits: Mapping[str, Split]  # By name: train, dev and test, as far as the corpus has them.

    @property
    def test(self) -> Split:
        return self.splits["test"]

    @property
    def description(self) -> str:
        """The corpus and the language, for a message."""
        split = next(iter(self.splits.values()))
        return f"{split.corpus} {split.language}"

    def explain_missing_splits(self, method: str) -> str:
        """Return a message that names the splits that `method` needs and the corpus lacks, or "" if it has all."""
        missing = [name for name in SPLITS if name not in self.splits]
        if not missing:
            return ""
        return f"{self.description} has no {' or '.join(missing)} split, which {method} needs."

    def words(self, split_name: str) -> pd.DataFrame:
        """Return a split's words, with the columns `sentence`, `text`, any `as_written`, and the label as `gold`.

        `sentence` is the number of the word's sentence. `as_written` keeps the corpus's own spelling and spacing.
        """
        table = self.splits[split_name].table
        # `metric.gold` puts the labels in the form that is learnt, such as IOB2 for entity tags.
        gold = self.task.metric.gold(self.task.read_labels(table), table["sentence"])
        return table.filter(["sentence", "text", AS_WRITTEN]).assign(gold=gold)

    def texts(self) -> Iterator[str]:
        """Yield the sentences of all the splits."""
        for split in self.splits.values():
            yield from sentence_texts(split.table, "word")

    def column_fingerprints(self, split_name: str) -> list[str]:
        """Return a hash of a split's label column, and one of each column that the task's `where` selects by.

        `where` limits a task to the words that have given values in other columns.
        """
        split = self.splits[split_name]
        columns = [self.task.labels, *dict(self.task.where)]  # `labels` is the name of the label column.
        return [split.items.fingerprint(split.table, column) for column in columns]

    def fingerprint(self, split_name: str) -> str:
        """Return one hash of a split's text and labels."""
        fingerprints = self.column_fingerprints(split_name)
        return fingerprints[0] if len(fingerprints) == 1 else digest(fingerprints)

    @property
    def scored_on(self) -> str:
        """One hash of the text and labels of dev and test."""
        return digest([self.fingerprint("dev"), self.fingerprint("test")])

    def result_key(self, model_name: str) -> Slot:
        """Return the key under which a model's results on this data are stored."""
        # The key's further columns: `of` names the task, and `place` adds its label column and its morphological
        # feature, such as Case, if it has them.
        task_fields = {"of": self.task.name, **self.task.place}
        return Slot(corpus=self.test.corpus, model=model_name, language=self.test.language, own=task_fields)

    def make_update(self, repository: Repository) -> Update:
        """Return the splits to make current. The store shows results on only the current version of a split's text.

        Usually that is only the test split, so that a run with a lower `--max-train-sentences` does not hide the probes
        that were trained on more. But if the test split replaces a stored one, train and dev are made current too.
        """
        test_only = Update(splits=[self.test], tables=[self.test])
        if repository.find_changes(test_only):
            return replace(test_only, splits=list(self.splits.values()))
        return test_only


def is_word_task(task: Task) -> bool:
    """Return whether a task gives single words a label. A task on pairs of words, or on trees, does not."""
    return task.unit == WORD and task.holds == "labels"


def find_word_tasks(splits: Sequence[Split]) -> list[LabelledWords]:
    """Gather splits into one `LabelledWords` for each corpus, language and word task. Raise for target words."""
    splits_by_task: dict[tuple[str, str, Task], dict[str, Split]] = {}
    for split in splits:
        if has_target_words(split.table):
            raise ProbestoreError(
                f"{split.corpus} labels one target word in each row, and this command needs whole labelled sentences. "
                "Probe it with `probestore run`, or give --data a corpus such as a treebank."
            )
        for task in split.tasks:
            if is_word_task(task):
                splits_by_task.setdefault((split.corpus, split.language, task), {})[split.name] = split
    return [LabelledWords(task, task_splits) for (_, _, task), task_splits in splits_by_task.items()]
