"""Settings that several analyses share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field

from probestore.analysis.base import Analysis
from probestore.analysis.engine.selection import Selection
from probestore.analysis.inputs import context
from probestore.analysis.inputs.labelled import Dataset, Examples, Sample
from probestore.errors import listing
from probestore.messages import warn_once
from probestore.spellings import ALL, parse_sizes
from probestore.store.cells import SAMPLED, Part, StoredCell
from probestore.store.notes import Notes
from probestore.studies.registry import Needs
from probestore.studies.settings import Given, Setting
from probestore.studies.tasks import Task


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
class WithSamples(Supervised):
    """An analysis that can give a learning curve. Its dimensions include `TRAIN_SAMPLE`."""

    train_sentences: Annotated[
        Sequence[int | str],
        BeforeValidator(parse_sizes),
        Given("Sizes", "list[str]"),
        Setting("Fit on seeded samples of the stored train, such as 25,100,400,all.", "all"),
    ] = ()

    def datasets(self, selection: Selection, task: Task) -> Iterator[Dataset]:
        """One for each size of train. A size that train does not exceed is the whole of it."""
        sizes = [size for size in self.train_sentences if isinstance(size, int)]
        for dataset in selection.datasets(task):
            whole = selection.sentences_in(dataset.groups["train"]) if sizes else 0
            yield from (replace(dataset, sample=Sample(size)) for size in sizes if size < whole)
            if too_many := [size for size in sizes if size > whole]:
                place = f"{dataset.group.corpus} {dataset.group.language}"
                warn_once(f"{place} has {whole:,} training sentences, so all of them stand in for {listing(too_many)}.")
            if not sizes or ALL in self.train_sentences or sizes[-1] >= whole:
                yield dataset

    def scores_for(self, dataset: Dataset) -> Part:
        return replace(self.scores, name=SAMPLED) if dataset.sample else self.scores

    def describe(self, entry: StoredCell) -> Iterator[str]:
        if entry.cell.part == SAMPLED:
            yield "For learning curves, each seed drew its own nested samples of the training sentences."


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
