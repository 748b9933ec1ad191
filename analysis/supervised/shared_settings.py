"""Base classes for the analyses that share a setting: `seeds`, `folds`, `probe`, `train_sentences` or `of`.

Each class adds one setting to `Analysis`, with the behaviour that goes with it. An analysis inherits from those that it
needs, as in `class Conditional(OfTask, WithFolds, WithSamples)`.

- A *dataset* is one model's stored vectors for one task in one language.
- A *result* is a stored folder of tables, such as one layer's scores. An `entry` is one that was read back.
- A result's *notes* are facts kept beside its tables. Among them is the *recipe*: the training settings.
- An analysis's *dimensions* are the columns of its results' keys.
- A `Selection` is the stored vectors that a command asked for.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Self

from probestore.analysis.base import Analysis
from probestore.analysis.engine.selection import Selection
from probestore.analysis.inputs import score_context
from probestore.analysis.inputs.examples import Examples, Sample
from probestore.analysis.inputs.folds import VARIANCE_OF_FOLDS
from probestore.analysis.inputs.probe_datasets import Dataset
from probestore.analysis.methods.probe_kinds import PROBE_KINDS, USER_KIND_NAME
from probestore.analysis.supervised.probe_choice import describe_probe
from probestore.common.errors import ProbestoreError, join_names
from probestore.common.messages import warn_once
from probestore.common.spellings import ALL
from probestore.core.settings.analysis_settings import setting
from probestore.core.settings.registry import Needs
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.task_metrics import TASK_METRICS
from probestore.declarations.dimensions import FOLDS
from probestore.store.records import SAMPLED, Notes, Part, StoredResult

_PROBE_PREFIX = "probe "  # Before the names of the probe's settings, in `Notes.recipe`.


@dataclass(frozen=True)
class Seeded(Analysis):
    """An analysis whose scores are averaged over several random seeds."""

    seeds: int = setting("seeds")

    def with_seeds_of(self, earlier: StoredResult | None) -> Self:
        """Return this analysis with at least as many seeds as `earlier`, for a result that extends and replaces it.

        For example, a result of cross-lingual transfer holds all its target languages. Adding one, in a run with a
        single seed, must not turn the others' five-seed scores into one-seed.
        """
        if earlier is None:
            return self
        return replace(self, seeds=max(self.seeds, earlier.notes.seeds or 0))

    def training_notes(self, dataset: Dataset, trains: Sequence[Examples], identity: Mapping[str, Any]) -> Notes:
        """Return notes on how a result was trained, by which comparisons warn of results that were trained differently.

        `trains` has each fold's training examples, whose sizes are averaged. `identity` is from `probe_identity`.
        """
        recipe = {}
        for name in (*identity, "code"):  # `code` is a hash of a user's own estimator's code, or None.
            if name != "name":
                recipe[_PROBE_PREFIX + name] = identity.get(name)
        recipe |= {"metric": dataset.task.metric.name, "column": dataset.task.column}
        recipe |= dataset.task.restriction
        if dataset.task.metric.has_label_sets:
            recipe["label_sets"] = True
        mean_sentences = round(fmean(train.sentences for train in trains))
        return Notes(
            seeds=self.seeds,
            train=dataset.fingerprint("train"),
            train_sentences=dataset.sample.sentences if dataset.sample else mean_sentences,
            train_items=round(fmean(len(train.table) for train in trains)),
            recipe=recipe,
        )

    def whole_datasets(self, selection: Selection, task: Task) -> list[Dataset]:
        """Return the selected datasets for a task, each with all of its train split."""
        return selection.datasets(task)


@dataclass(frozen=True)
class WithFolds(Seeded):
    """An analysis that can be cross-validated. Its dimensions must include `FOLDS`."""

    folds: int = setting("folds")

    def whole_datasets(self, selection: Selection, task: Task) -> list[Dataset]:
        return selection.datasets(task, folds=self.folds)

    def describe(self, entry: StoredResult) -> Iterator[str]:
        """Add a sentence on cross-validation to the report's methods, if the result has folds."""
        yield from super().describe(entry)
        folds = entry.slot.own.get(FOLDS.name)  # `slot.own` holds the further columns of the result's key.
        if folds:
            yield (
                f"In {folds}-fold cross-validation each sentence was scored once. A part of each fold's training "
                "sentences served as its dev. Each fold was taken at the layer that was best on that part. "
                f"Intervals allow {VARIANCE_OF_FOLDS} times the resampled variance, since folds share their training "
                "text."
            )


@dataclass(frozen=True)
class Supervised(Seeded):
    """An analysis that trains a probe of the user's choice."""

    probe: Any = setting("probe")

    def describe(self, entry: StoredResult) -> Iterator[str]:
        """Add a sentence on the probe to the report's methods, unless it is the structural probe of trees."""
        identity = _read_probe_identity(entry)
        if identity.get("kind") in (*PROBE_KINDS, USER_KIND_NAME):
            metric = TASK_METRICS[entry.notes.recipe.get("metric", "accuracy")]
            yield describe_probe(identity, metric.is_numeric)
        yield from super().describe(entry)


def _read_probe_identity(entry: StoredResult) -> Mapping[str, Any]:
    """Return the probe's fields, from wherever the analysis keeps them: the notes, the settings or the recipe."""
    identity = entry.raw_notes.get("probe") or entry.result.settings.get("probe")
    if identity:
        return identity
    identity = {}
    for name, value in entry.notes.recipe.items():
        if name.startswith(_PROBE_PREFIX):
            identity[name.removeprefix(_PROBE_PREFIX)] = value
    identity["name"] = entry.slot.probe
    return identity


@dataclass(frozen=True)
class WithSamples(Supervised):
    """An analysis that can train on samples of train, for a learning curve. Its dimensions include `TRAIN_SAMPLE`."""

    train_sentences: Sequence[int | str] = setting("train_sentences")

    def datasets(self, selection: Selection, task: Task) -> Iterator[Dataset]:
        """Yield the selected datasets for a task, once for each size of train that was asked for."""
        for dataset in self.whole_datasets(selection, task):
            yield from self.sample_each_size(selection, dataset)

    def sample_each_size(self, selection: Selection, dataset: Dataset) -> Iterator[Dataset]:
        """Yield the dataset with each size of train. All of train comes once, for `all` and any size too large."""
        sizes = [size for size in self.train_sentences if isinstance(size, int)]
        if not sizes:
            yield dataset
            return
        available = _count_train_sentences(selection, dataset)
        for size in sizes:
            if size < available:
                yield replace(dataset, sample=Sample(size))
        too_large = [size for size in sizes if size > available]
        if too_large:
            warn_once(
                f"{dataset.place} has {available:,} training sentences, so all of them stand in for "
                f"{join_names(too_large)}."
            )
        if ALL in self.train_sentences or sizes[-1] >= available:  # The sizes are sorted.
            yield dataset

    def scores_for(self, dataset: Dataset) -> Part:
        """Return the kind of result (`Part`) to store the scores as. A sample's are kept apart from the main ones."""
        return replace(self.scores, name=SAMPLED) if dataset.sample else self.scores

    def describe(self, entry: StoredResult) -> Iterator[str]:
        """Add a sentence on sampling to the report's methods, if the result is from a sample."""
        yield from super().describe(entry)
        if entry.result.part == SAMPLED:
            yield (
                "For learning curves, each seed drew its own samples of the training sentences. Where a dev split was "
                "needed, a fifth of the sample served as that, and was the same for every seed."
            )


def _count_train_sentences(selection: Selection, dataset: Dataset) -> int:
    """Return the number of sentences in train or, with folds, in the smallest fold's train."""
    if dataset.folds:
        return min(len(fold["train"]) for fold in dataset.folds.splits)
    return selection.sentences_in(dataset.groups["train"])


@dataclass(frozen=True)
class OfTask(Supervised):
    """An analysis that can be run on any probing task. The setting `of` names the task."""

    of: str = setting("of")

    @property
    def needs(self) -> Needs:
        return Needs(task=self.of)

    def find_task(self, selection: Selection, takes_trees: bool = False) -> Task:
        """Return the task that `of` names. Raise for the morphology task and, unless `takes_trees`, for trees."""
        task = selection.study.probing_task(self.of)
        if task.holds == "features":
            raise ProbestoreError(f"{self.name} takes one feature at a time. Give --of its name, such as Number.")
        if task.holds == "heads" and not takes_trees:  # Each word's label is its head in a dependency tree.
            raise ProbestoreError(
                f"{self.name} needs a label for each item, and {task.name} has none. Give another --of."
            )
        return task

    def result_settings(self, dataset: Dataset, identity: dict[str, Any]) -> dict[str, Any]:
        """Return the settings of a result that is trained and scored in one step. `identity` is the probe's."""
        # `training` is about the language model, such as the languages that it saw, and not about the probe.
        training = score_context.training_identity(dataset.group)
        return {"task": dataset.task.identity, "probe": identity, "seeds": self.seeds, "training": training}
