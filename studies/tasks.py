"""Probing tasks: a unit, a column of labels and a metric."""

from dataclasses import dataclass, replace

from probestore.declarations.dimensions import LABEL_COLUMN
from probestore.studies.baselines import Baseline
from probestore.studies.task_metrics import ACCURACY, ENTITY_F1, TaskMetric
from probestore.studies.units import POOLINGS, SENTENCE, SPAN, UNITS, WORD, Unit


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
        return {LABEL_COLUMN.name: self.label_column} if self.label_column else {}

    @property
    def baseline(self) -> Baseline:
        return self.metric.baseline or self.unit.baseline

    @property
    def reads_entity_tags(self) -> bool:
        return self.metric.reads_entity_tags or bool(self.declared_unit and self.declared_unit.reads_entity_tags)

    @property
    def identity(self) -> dict[str, str]:
        """For the addresses of its cells."""
        return {"name": self.name, "unit": self.unit.name, "column": self.column, "metric": self.metric.key}


BUILT_IN = (
    Task("pos", "pos", WORD, title="Parts of speech"),
    Task("ner", "ner", WORD, ENTITY_F1, title="Named entities"),
    Task("topic", "topic", SENTENCE, title="Topics"),
    Task("entity-type", "ner", SPAN, title="Entity types", by_default=False),
)
