"""Probing tasks: a unit, a column of labels and a metric."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import pandas as pd

from probestore.core.tasks.baselines import Baseline
from probestore.core.tasks.grammar import FEATS, HEAD, feature_values
from probestore.core.tasks.task_metrics import ACCURACY, ENTITY_F1, UUAS, TaskMetric
from probestore.core.tasks.units import ARC, POOLINGS, SENTENCE, SPAN, TREE, UNITS, WORD, Unit
from probestore.declarations.dimensions import FEATURE, LABEL_COLUMN

# Columns, each with the values that an item must have in it.
Restriction = tuple[tuple[str, tuple[str, ...]], ...]


@dataclass(frozen=True)
class Task:
    """What a probe predicts, from what, and against which baseline."""

    name: str
    column: str
    declared_unit: Unit | None  # None until a corpus shows where the column is.
    metric: TaskMetric = ACCURACY
    title: str = ""
    by_default: bool = True  # Whether it is extracted and analysed when no task is named.
    label_column: str = ""  # The column that stands in for its own, if `--label-column` named one.
    is_column: bool = False  # Whether nothing declares it, so that its name is taken for a column's.
    labels_decide: bool = False  # Whether each corpus's labels choose its metric.
    holds: Literal["labels", "heads", "features"] = "labels"  # What its column has for each item.
    feature: str = ""  # The one that it probes, if its column holds features.
    where: Restriction = ()

    @property
    def labels(self) -> str:
        """The stored column that it reads."""
        return self.label_column or self.column

    @property
    def unit(self) -> Unit:
        assert self.declared_unit, "call `found_among` first"
        return self.declared_unit

    @property
    def stored_units(self) -> list[str]:
        """The kinds of row among which its column may be."""
        return [self.declared_unit.stored] if self.declared_unit else list(POOLINGS)

    def found_among(self, stored_unit: str) -> "Task":
        """The task, once its column is found among words or among sentences."""
        return replace(self, declared_unit=self.declared_unit or UNITS[stored_unit])

    def reading(self, column: str) -> "Task":
        return replace(self, label_column="" if column == self.column else column)

    @property
    def place(self) -> dict[str, str]:
        """For the slots of its results."""
        own = {LABEL_COLUMN.name: self.label_column, FEATURE.name: self.feature}
        return {name: value for name, value in own.items() if value}

    @property
    def needs_trees(self) -> bool:
        return bool(self.declared_unit and self.declared_unit.needs_trees)

    @property
    def further_columns(self) -> list[str]:
        """Those that it cannot do without, beside that of its labels."""
        needed = [*([HEAD] if self.needs_trees else []), *dict(self.where)]
        return [name for name in dict.fromkeys(needed) if name != self.column]

    @property
    def has_classes(self) -> bool:
        return self.holds != "heads" and not self.metric.is_numeric

    def labels_among(self, items: pd.DataFrame) -> pd.Series:
        """Each item's label as the corpus writes it, or "" for one that is not the task's."""
        labels = feature_values(items[self.labels], self.feature) if self.feature else items[self.labels]
        for column, values in self.where:
            # A store keeps one spelling of each label, unless --exact-labels kept several apart.
            exact = set(values) & set(items[column].unique())
            folded = [value.casefold() for value in values if value not in exact]
            labels = labels.where(items[column].isin(exact) | items[column].str.casefold().isin(folded), "")
        return labels

    @property
    def baseline(self) -> Baseline:
        return self.metric.baseline or self.unit.baseline

    @property
    def reads_entity_tags(self) -> bool:
        return self.metric.reads_entity_tags or bool(self.declared_unit and self.declared_unit.reads_entity_tags)

    @property
    def identity(self) -> dict[str, Any]:
        """For the addresses of its cells."""
        own = {"name": self.name, "unit": self.unit.name, "column": self.column, "metric": self.metric.key}
        return own | self.restriction

    @property
    def restriction(self) -> dict[str, Any]:
        """As its study's table gives it."""
        return {"where": {column: list(values) for column, values in self.where}} if self.where else {}


BUILT_IN = (
    Task("pos", "pos", WORD, title="Parts of speech"),
    Task("ner", "ner", WORD, ENTITY_F1, title="Named entities"),
    Task("topic", "topic", SENTENCE, title="Topics"),
    Task("entity-type", "ner", SPAN, title="Entity types", by_default=False),
    Task("relation", "deprel", ARC, title="Dependency relations", by_default=False),
    Task("tree", HEAD, TREE, UUAS, title="Dependency trees", by_default=False, holds="heads"),
    Task("morphology", FEATS, WORD, title="Morphology", by_default=False, holds="features"),
)


def as_restriction(table: dict[str, list[str]] | None) -> Restriction:
    return tuple((column, tuple(values)) for column, values in sorted((table or {}).items()))
