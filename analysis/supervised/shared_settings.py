"""Settings that several analyses share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Self

from probestore.analysis.base import Analysis
from probestore.analysis.engine.selection import Selection
from probestore.analysis.inputs import context
from probestore.analysis.inputs.examples import Examples, Sample
from probestore.analysis.inputs.folds import VARIANCE_OF_FOLDS
from probestore.analysis.inputs.labelled import Dataset
from probestore.analysis.methods.training import KINDS
from probestore.analysis.supervised.choice import probe_in_words
from probestore.common.errors import ProbestoreError, listing
from probestore.common.messages import warn_once
from probestore.common.spellings import ALL
from probestore.core.settings.analysis_settings import setting
from probestore.core.settings.registry import Needs
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.task_metrics import TASK_METRICS
from probestore.declarations.dimensions import FOLDS
from probestore.store.records import SAMPLED, Notes, Part, StoredResult


@dataclass(frozen=True)
class Seeded(Analysis):
    seeds: int = setting("seeds")

    def covering(self, earlier: StoredResult | None) -> Self:
        """For a cell that takes the place of `earlier` by adding to it, and so must not have fewer seeds."""
        return replace(self, seeds=max(self.seeds, (earlier and earlier.notes.seeds) or 0))

    def training_notes(self, dataset: Dataset, trains: Sequence[Examples], probe: Mapping[str, Any]) -> Notes:
        """How a cell was trained. `probe` is the probe's identity, and with folds the sizes are their means."""
        recipe = {f"probe {name}": probe.get(name) for name in (*probe, "code") if name != "name"}
        sentences = round(fmean(train.sentences for train in trains))
        return Notes(
            seeds=self.seeds,
            train=dataset.fingerprint("train"),
            train_sentences=dataset.sample.sentences if dataset.sample else sentences,
            train_items=round(fmean(len(train.table) for train in trains)),
            recipe=recipe
            | {"metric": dataset.task.metric.name, "column": dataset.task.column}
            | dataset.task.restriction,
        )

    def whole_datasets(self, selection: Selection, task: Task) -> list[Dataset]:
        return selection.datasets(task)


@dataclass(frozen=True)
class WithFolds(Seeded):
    """An analysis that can be cross-validated. Its dimensions include `FOLDS`."""

    folds: int = setting("folds")

    def whole_datasets(self, selection: Selection, task: Task) -> list[Dataset]:
        return selection.datasets(task, folds=self.folds)

    def describe(self, entry: StoredResult) -> Iterator[str]:
        yield from super().describe(entry)
        if folds := entry.slot.own.get(FOLDS.name):
            yield (
                f"In {folds}-fold cross-validation each sentence was scored once, by a probe that was stopped on a "
                "part of its fold's training sentences. Each fold was taken at the layer that was best on that part. "
                f"Intervals allow {VARIANCE_OF_FOLDS} times the resampled variance, since folds share their training "
                "text."
            )


@dataclass(frozen=True)
class Supervised(Seeded):
    probe: Any = setting("probe")

    def describe(self, entry: StoredResult) -> Iterator[str]:
        if probe := _probe_of(entry):
            metric = TASK_METRICS[entry.notes.recipe.get("metric", "accuracy")]
            yield probe_in_words(probe, entry.seeds, metric.is_numeric)
        yield from super().describe(entry)


def _probe_of(entry: StoredResult) -> Mapping[str, Any]:
    """The identity of a cell's probe, if that is one that the setting chooses."""
    recipe = {name.removeprefix("probe "): own for name, own in entry.notes.recipe.items() if name.startswith("probe ")}
    probe = entry.recorded.get("probe") or entry.result.settings.get("probe") or recipe | {"name": entry.slot.probe}
    return probe if probe.get("kind") in (*KINDS, "own") else {}


@dataclass(frozen=True)
class WithSamples(Supervised):
    """An analysis that can give a learning curve. Its dimensions include `TRAIN_SAMPLE`."""

    train_sentences: Sequence[int | str] = setting("train_sentences")

    def datasets(self, selection: Selection, task: Task) -> Iterator[Dataset]:
        for dataset in self.whole_datasets(selection, task):
            yield from self.of_each_size(selection, dataset)

    def of_each_size(self, selection: Selection, dataset: Dataset) -> Iterator[Dataset]:
        """A size that train does not exceed is the whole of it."""
        sizes = [size for size in self.train_sentences if isinstance(size, int)]
        whole = _train_size(selection, dataset) if sizes else 0
        yield from (replace(dataset, sample=Sample(size)) for size in sizes if size < whole)
        if too_many := [size for size in sizes if size > whole]:
            warn_once(
                f"{dataset.place} has {whole:,} training sentences, so all of them stand in for {listing(too_many)}."
            )
        if not sizes or ALL in self.train_sentences or sizes[-1] >= whole:
            yield dataset

    def scores_for(self, dataset: Dataset) -> Part:
        return replace(self.scores, name=SAMPLED) if dataset.sample else self.scores

    def describe(self, entry: StoredResult) -> Iterator[str]:
        yield from super().describe(entry)
        if entry.result.part == SAMPLED:
            yield (
                "For learning curves, each seed drew its own samples of the training sentences. Where a dev split was "
                "needed, a fifth of the sample served as that, and was the same for every seed."
            )


def _train_size(selection: Selection, dataset: Dataset) -> int:
    if dataset.folds:
        return min(len(fold["train"]) for fold in dataset.folds.splits)
    return selection.sentences_in(dataset.groups["train"])


@dataclass(frozen=True)
class OfTask(Supervised):
    """An analysis of any probing task."""

    of: str = setting("of")

    @property
    def needs(self) -> Needs:
        return Needs(task=self.of)

    def task_in(self, selection: Selection, takes_trees: bool = False) -> Task:
        task = selection.study.probing_task(self.of)
        if task.holds == "features":
            raise ProbestoreError(f"{self.name} takes one feature at a time. Give --of its name, such as Number.")
        if task.holds == "heads" and not takes_trees:
            raise ProbestoreError(
                f"{self.name} needs a label for each item, and {task.name} has none. Give another --of."
            )
        return task

    def cell_settings(self, dataset: Dataset, probe: dict[str, Any]) -> dict[str, Any]:
        """For a cell that both trains and scores. `probe` is the probe's identity."""
        training = context.training_identity(dataset.group)
        return {"task": dataset.task.identity, "probe": probe, "seeds": self.seeds, "training": training}
