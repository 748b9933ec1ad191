"""Settings that several analyses share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from pydantic import Field

from probestore.analysis.base import Analysis
from probestore.analysis.inputs import context
from probestore.analysis.inputs.labelled import Dataset, Examples
from probestore.store.cells import StoredCell
from probestore.store.notes import Notes
from probestore.studies.registry import Needs
from probestore.studies.settings import Given, Setting


@dataclass(frozen=True)
class Seeded(Analysis):
    seeds: Annotated[int, Field(ge=1, le=100), Setting("How many seeds to average.")] = 3

    def covering(self, earlier: StoredCell | None) -> Self:
        """For a cell that takes the place of `earlier` by adding to it, and so must not have fewer seeds."""
        return replace(self, seeds=max(self.seeds, (earlier and earlier.notes.seeds) or 0))


@dataclass(frozen=True)
class Supervised(Seeded):
    probe: Annotated[
        Any,
        Given("Any", "str"),
        Setting("mlp or linear. A study can give a table of settings, and Python any scikit-learn estimator."),
    ] = "mlp"

    def training_notes(self, dataset: Dataset, train: Examples, probe: Mapping[str, Any]) -> Notes:
        """How a cell was trained. `probe` is the probe's identity."""
        recipe = {f"probe {name}": probe.get(name) for name in (*probe, "code") if name != "name"}
        return Notes(
            seeds=self.seeds,
            train=dataset.labels["train"],
            train_sentences=train.sentences,
            train_items=len(train.table),
            recipe=recipe | {"metric": dataset.task.metric.name, "column": dataset.task.column},
        )


@dataclass(frozen=True)
class OfTask(Supervised):
    """An analysis of any probing task."""

    of: Annotated[
        str, Setting("The task behind transfer, mdl or pooling.", commands=("extract", "import-vectors", "audit"))
    ] = "pos"

    @property
    def needs(self) -> Needs:
        return Needs(task=self.of)

    def cell_settings(self, dataset: Dataset, probe: dict[str, Any]) -> dict[str, Any]:
        """For a cell that both trains and scores. `probe` is the probe's identity."""
        training = context.training_identity(dataset.group)
        return {"task": dataset.task.identity, "probe": probe, "seeds": self.seeds, "training": training}
