"""`Task`, which defines a probing task by a unit (such as the word), a column of labels and a metric.

The built-in tasks are listed here too. A *study* (a run's settings, from a TOML file or flags) can declare more, in its
`[task.NAME]` tables. An *item* is a stored word or sentence, with its labels.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

import pandas as pd

from probestore.core.tasks.baselines import Baseline
from probestore.core.tasks.grammar import FEATS, HEAD, feature_values
from probestore.core.tasks.task_metrics import ACCURACY, ENTITY_F1, UUAS, TaskMetric
from probestore.core.tasks.units import ARC, POOLINGS, SENTENCE, SPAN, TREE, UNITS, WORD, Unit
from probestore.declarations.dimensions import FEATURE, LABEL_COLUMN

# Pairs of a column and the values that an item must have in it, such as (("pos", ("NOUN", "PROPN")),).
Restriction = tuple[tuple[str, tuple[str, ...]], ...]


@dataclass(frozen=True)
class Task:
    """What a probe predicts, from which vectors, and how it is scored.

    Attributes
    ----------
    name
        What users give to `--task`.
    column
        The column of labels, such as `pos`.
    declared_unit
        What gets a label: a word, a span, an arc or a sentence. If the task does not say, this is None until a corpus
        shows whether the column labels its words or its sentences.
    metric
        How predictions are scored.
    title
        The task's heading in a report.
    by_default
        Whether it is extracted and analysed when no task is named.
    label_column
        The column to read in place of `column`, if `--label-column` named one.
    is_column
        True if the task is neither built in nor declared, so that its name is read as the name of a column.
    labels_decide
        Whether each corpus's labels choose the metric, by being classes, entity tags or numbers.
    holds
        What the column holds for each item: a label, the number of its syntactic head, or morphological features.
    feature
        The feature to probe, such as `Number`, if the column holds features.
    where
        Only the items that have these values in these columns are labelled.
    asks_for, labels_called
        Words for the report's findings: what the probe reads, such as "a word's part of speech", and what its labels
        are, such as "tags".
    """

    name: str
    column: str
    declared_unit: Unit | None
    metric: TaskMetric = ACCURACY
    title: str = ""
    by_default: bool = True
    label_column: str = ""
    is_column: bool = False
    labels_decide: bool = False
    holds: Literal["labels", "heads", "features"] = "labels"
    feature: str = ""
    where: Restriction = ()
    asks_for: str = ""
    labels_called: str = "labels"

    @property
    def labels(self) -> str:
        """The name of the stored column that the labels are read from."""
        return self.label_column or self.column

    @property
    def unit(self) -> Unit:
        """The unit, which must be known by now."""
        assert self.declared_unit, "the task's unit is not known until its column is found in a corpus"
        return self.declared_unit

    @property
    def stored_units(self) -> list[str]:
        """The kinds of stored row, `word` or `sentence`, that may have the task's column."""
        return [self.declared_unit.stored] if self.declared_unit else list(POOLINGS)  # Its keys are the two kinds.

    def with_default_unit(self, stored_unit: str) -> "Task":
        """Return the task with `stored_unit`, which is `word` or `sentence`, as its unit if it declares none."""
        return replace(self, declared_unit=self.declared_unit or UNITS[stored_unit])

    def with_label_column(self, column: str) -> "Task":
        """Return the task with its labels read from `column`."""
        return replace(self, label_column="" if column == self.column else column)

    @property
    def place(self) -> dict[str, str]:
        """What the task adds to a result's key, beside the model, layer and so on: any label column and feature."""
        values = {LABEL_COLUMN.name: self.label_column, FEATURE.name: self.feature}
        return {dimension: value for dimension, value in values.items() if value}

    @property
    def needs_trees(self) -> bool:
        return self.declared_unit is not None and self.declared_unit.needs_trees

    @property
    def further_columns(self) -> list[str]:
        """The columns that a corpus must have for this task, beside that of the labels."""
        columns = [HEAD] if self.needs_trees else []
        columns += [column for column, _ in self.where]
        return [column for column in dict.fromkeys(columns) if column != self.column]

    @property
    def has_classes(self) -> bool:
        """Whether the labels are classes, and not heads or numbers."""
        return self.holds != "heads" and not self.metric.is_numeric

    def read_labels(self, items: pd.DataFrame) -> pd.Series:
        """Return each item's label as the corpus writes it, or "" if the item lacks the feature or fails `where`."""
        labels = items[self.labels]
        if self.feature:
            labels = feature_values(labels, self.feature)
        for column, values in self.where:
            # A store keeps one spelling of each label, so `noun` should match `NOUN`. But --exact-labels can keep both
            # apart, so a value that is stored exactly as it was written matches only that spelling.
            exact_values = set(values) & set(items[column].unique())
            folded_values = [value.casefold() for value in values if value not in exact_values]
            matches = items[column].isin(exact_values) | items[column].str.casefold().isin(folded_values)
            labels = labels.where(matches, "")
        return labels

    @property
    def baseline(self) -> Baseline:
        """The baseline that the probe is compared with by default."""
        return self.metric.baseline or self.unit.baseline

    @property
    def reads_entity_tags(self) -> bool:
        """Whether the column must hold tags such as B-LOC."""
        if self.metric.reads_entity_tags:
            return True
        return self.declared_unit is not None and self.declared_unit.reads_entity_tags

    @property
    def identity(self) -> dict[str, Any]:
        """What the task adds to the hash that a result is stored under. Changing this hides every stored result."""
        identity = {"name": self.name, "unit": self.unit.name, "column": self.column, "metric": self.metric.key}
        return identity | self.restriction

    @property
    def restriction(self) -> dict[str, Any]:
        """`where` as a study file writes it, under the key "where". It is empty if the task has no restriction."""
        if not self.where:
            return {}
        return {"where": {column: list(values) for column, values in self.where}}


BUILT_IN = (
    Task("pos", "pos", WORD, title="Parts of speech", asks_for="a word's part of speech", labels_called="tags"),
    Task("ner", "ner", WORD, ENTITY_F1, title="Named entities", asks_for="names of people and places"),
    Task("topic", "topic", SENTENCE, title="Topics", asks_for="a text's topic", labels_called="topics"),
    Task("entity-type", "ner", SPAN, title="Entity types", by_default=False, asks_for="the type of a named entity"),
    Task(
        "relation",
        "deprel",
        ARC,
        title="Dependency relations",
        by_default=False,
        asks_for="a word's relation to its head",
    ),
    Task("tree", HEAD, TREE, UUAS, title="Dependency trees", by_default=False, holds="heads"),
    Task(
        "morphology",
        FEATS,
        WORD,
        title="Morphology",
        by_default=False,
        holds="features",
        asks_for="this feature of a word",
    ),
)


def as_restriction(table: dict[str, list[str]] | None) -> Restriction:
    """Convert a study's `where` table to the hashable form that `Task.where` has."""
    if not table:
        return ()
    return tuple((column, tuple(values)) for column, values in sorted(table.items()))
