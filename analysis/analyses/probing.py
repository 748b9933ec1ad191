"""A probing task: each layer's score, beside its control or its baseline."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd

from probestore import metrics
from probestore.analysis import resamples
from probestore.analysis.best import Best, value_of
from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import context
from probestore.analysis.inputs.labelled import FOLD, Dataset, by_fold
from probestore.analysis.methods.training import Probe
from probestore.analysis.supervised import fit_cautions
from probestore.analysis.supervised.choice import choose_probe, probe_identity, trainer_of
from probestore.analysis.supervised.fits import OWN, Fits, dev_by_fold, with_mixtures
from probestore.analysis.supervised.predictions import (
    ScoredSplit,
    predict_cells,
    predict_from_words,
)
from probestore.analysis.supervised.settings import WithFolds, WithSamples
from probestore.declarations import cautions
from probestore.declarations.cautions import Caution, CautionKind
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import (
    CORPUS,
    FOLDS,
    LABEL_COLUMN,
    LANGUAGE,
    LAYER,
    MODEL,
    POOLING,
    PROBE,
    TRAIN_SAMPLE,
    Dimension,
)
from probestore.declarations.views import LayerCurves, Predictions, Summary, View
from probestore.errors import ProbestoreError
from probestore.store.cells import Cell, Part, StoredCell
from probestore.store.figures import ratios
from probestore.store.fold_layers import layers_in
from probestore.store.notes import Notes
from probestore.store.slots import Slot
from probestore.studies.baselines import BASELINES, BILSTM, CONTROL, TWIN
from probestore.studies.names import SCORED
from probestore.studies.numbers import is_quantity
from probestore.studies.registry import Needs
from probestore.studies.task_metrics import METRICS, TASK_METRICS
from probestore.studies.tasks import Task

_ABSENT_LABELS = CautionKind("absent_labels", "labels absent from train: {labels}", weight="minor")
_EXTREME_LABELS = CautionKind(
    "extreme_labels",
    "a few extreme labels decide R², whose interval may be too narrow: read spearman, or take logarithms",
)
_BAG_OF_WORDS = "bag_of_words"
_MOST_KURTOSIS = 5  # Beyond a normal distribution's.
# Scores and their differences lie between -1 and 1.
_BELOW_ANY_DIFFERENCE = -2


@dataclass(frozen=True, kw_only=True)
class ProbingNotes(Notes):
    criterion: str  # The metric that the layer is ranked by.
    probe: dict[str, Any]  # Its identity.


@dataclass(frozen=True)
class AgainstBaseline(Best):
    """The layer that is furthest above the task's baseline on dev or, where that does not choose, scores highest."""

    task: Task

    def criterion(self, scores: pd.DataFrame) -> str:
        baseline = self.task.baseline
        if baseline.chooses_layer and (scores["metric"] == baseline.difference).any():
            return baseline.difference
        return self.task.metric.name

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        criterion = self.criterion(scores)
        value = value_of(scores[scores["split"] == "dev"], criterion)
        # A twin may be stored for only some layers, and a raw score must not beat their gains.
        lacks_baseline = self.task.baseline.chooses_layer and criterion != self.task.baseline.difference
        return value + _BELOW_ANY_DIFFERENCE if lacks_baseline else value


@dataclass(frozen=True)
class Probing(WithFolds, WithSamples):
    """A probe on each layer. Every probing task is one of these, and its leading metric says how to read it."""

    task: Task = field(kw_only=True)

    version, fit_version, position = 2, 1, 10
    recognised_by = "criterion"
    dimensions: ClassVar[tuple[Dimension, ...]] = (
        CORPUS,
        LABEL_COLUMN,
        MODEL,
        LANGUAGE,
        FOLDS,
        TRAIN_SAMPLE,
        POOLING,
        LAYER,
        PROBE,
    )
    spans_languages = False
    cautions = (*fit_cautions.KINDS, _ABSENT_LABELS, _EXTREME_LABELS)
    views: ClassVar[tuple[View, ...]] = (
        LayerCurves("Against the baseline", metrics=tuple(baseline.difference for baseline in BASELINES)),
        LayerCurves("Raw scores", "Dashed lines are baselines.", tuple(metric.name for metric in METRICS)),
        Summary(),
        Predictions(),
    )
    finding = Finding("{score} on test, at the layer that was best on dev.")

    @classmethod
    def offered(cls, tasks: Sequence[Task]) -> list[Self]:
        return [cls(task=task) for task in tasks if task.holds == "labels"]

    @property
    def name(self) -> str:
        return self.task.name

    @property
    def title(self) -> str:
        return self.task.title or self.task.name

    @property
    def needs(self) -> Needs:
        return Needs(task=self.task.name)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """Those of its own metric, then the others': a format-1 store does not say which metric a user's task had."""
        by_name: dict[str, Metric] = {}
        for task_metric in (self.task.metric, *METRICS):
            for metric in task_metric.shown:
                by_name.setdefault(metric.name, metric)
        return tuple(by_name.values())

    @property
    def best(self) -> AgainstBaseline:
        return AgainstBaseline(self.task)

    def runs_by_default(self, selection: Selection) -> bool:
        suits = selection.suits(self.task)
        if not self.task.by_default or not selection.stored(suits):
            return False
        if self.folds or any(group.split == "train" for group in selection.groups(self.name, suits)):
            return True
        # The engine gives this only if no other analysis can run.
        raise ProbestoreError(f"The store has no train split for {self.name}. Cross-validate it with --folds 5.")

    def for_selection(self, selection: Selection) -> Self:
        """Where labels decide the metric, that of the first corpus leads the tables."""
        if not self.task.labels_decide:
            return self
        first = selection.groups(self.name, selection.suits(self.task))[0]
        return replace(self, task=replace(self.task, metric=selection.settled(self.task, first).metric))

    def plan(self, selection: Selection) -> list[Work]:
        planned: list[Work] = []
        for dataset in self.datasets(selection, self.task):
            planned += self.plan_layers(selection, dataset, selection.layers(dataset.layers, dataset.group))
        return planned

    def plan_layers(self, selection: Selection, dataset: Dataset, layers: Collection[int]) -> list[Work]:
        probe, baselines = choose_probe(self.probe, dataset.task), selection.baselines(dataset)
        identity, lexical = probe_identity(probe), self._plan_bag_of_words(dataset)
        # The dataset's task knows its unit, which a study may leave open.
        planned, score = [], partial(replace(self, task=dataset.task)._score, dataset)
        for layer in sorted(layers):
            needs, inputs = {OWN: self._plan_fits(dataset, layer, probe, identity)}, dataset.inputs
            for baseline, other in baselines.items():
                # The BiLSTM has one layer, which stands beside all of a model's.
                other_layer = 0 if baseline == BILSTM else layer
                if other_layer in other.layers:
                    needs[baseline.name] = self._plan_fits(other, other_layer, probe, identity)
                    inputs += other.inputs
            needs |= {_BAG_OF_WORDS + (str(seed) if seed else ""): work for seed, work in enumerate(lexical)}
            fits = Fits.planned(needs)
            settings = fits.settings | {"training": context.training_identity(dataset.group)}
            cell = self.scores_for(dataset).cell(dataset.slot.at(layer=layer, probe=probe.name), inputs, settings)
            planned.append(Work((cell,), partial(score, fits), tuple(needs.values())))
        return with_mixtures(planned, dataset.group.depth, score)

    def _plan_bag_of_words(self, dataset: Dataset) -> list[Work]:
        """None for a unit that recurs, whose lexical baseline is the lookup."""
        if dataset.task.unit.recurs:
            return []
        part = Part(self.name, _BAG_OF_WORDS, self.fit_version)
        kind = {"regression": True} if dataset.task.metric.is_numeric else {}
        planned = []
        for own, _ in dataset.for_seeds(range(self.seeds)):
            slot = own.slot.at(seed=own.sample and own.sample.seed)
            cell = part.cell(slot, own.inputs, {"column": own.task.column, **kind})
            planned.append(Work((cell,), partial(predict_from_words, own)))
        return planned

    def _plan_fits(self, dataset: Dataset, layer: int, probe: Probe, identity: dict[str, Any]) -> Work:
        controlled = dataset.task.baseline == CONTROL and not dataset.group.provenance.baseline
        slots = [dataset.slot.at(layer=layer, probe=probe.name, seed=seed) for seed in range(self.seeds)]
        settings = {"task": dataset.task.identity, "probe": identity}
        cells = tuple(self.fits.cell(slot, dataset.inputs, settings) for slot in slots)
        trainer = trainer_of(probe)
        # Only tasks on all of train can have the same rows, and so the same factorisation.
        is_whole = not (dataset.sample or dataset.folds or dataset.task.where or dataset.task.feature)
        can_share = trainer.seeds_share_work and is_whole
        return Work(
            cells,
            partial(predict_cells, dataset, trainer, layer, probe, controlled),
            memory=trainer.memory(dataset, self.seeds),
            divisible=not trainer.seeds_share_work,
            shares=(dataset.group.fingerprint, dataset.task.unit.name, layer) if can_share else None,
        )

    def _score(self, dataset: Dataset, fits: Fits, root: Path, cells: Sequence[Cell]) -> Iterator[Output]:
        own = fits.cells[OWN]
        by_seed = [sampled.trials(root) for sampled, _ in dataset.for_seeds(range(len(own)))]
        trains = [pd.concat(one.marked(one.examples["train"].table) for one in trials) for trials in by_seed]
        trains = [train.reset_index(drop=True) for train in trains]
        others = {kind: fits.tables(root, kind.name) for kind in (TWIN, BILSTM) if kind.name in fits.cells}
        lexical = [table for name in fits.cells if name.startswith(_BAG_OF_WORDS) for table in fits.tables(root, name)]
        predictions = ScoredSplit(self.task, trains, fits.tables(root, OWN), others, lexical)
        fit_notes = fits.notes(root, OWN, TWIN.name, BILSTM.name)
        parts, leading, every = [], {}, {}
        for name in SCORED:
            split = predictions.narrowed(name)
            leading[name] = split.against_baselines()
            every[name] = estimates = leading[name] | split.other_scores()
            if dataset.group.unit == "sentence" and (cut := ratios(dataset.counts(name)).get("over_limit_rate")):
                estimates["truncated_rate"] = metrics.exact(*cut)
            rows = [estimate.row(metric) for metric, estimate in estimates.items()] + split.scorer.label_rows()
            warnings = dataset.cautions(root, name, layers_in(cells[0].slot))
            warnings += [*fit_cautions.of_training(fit_notes), *_label_cautions(split)]
            warnings += fit_cautions.unbeaten(estimates, self.task.metric.name, self.task.metric.trivial)
            parts.append(pd.DataFrame(rows).assign(split=name, warning=cautions.encode(warnings)))
        scores = pd.concat(parts).assign(**context.training_facts(dataset.group), depth=dataset.group.depth - 1)
        probe, criterion = own[0].settings["probe"], self.best.criterion(scores)

        def on_dev(fold: int) -> dict[str, float]:
            found = predictions.narrowed("dev").narrowed(fold, FOLD).against_baselines()
            return {own.name: found[own.name].value for own in self.metrics if own.compared and own.name in found}

        notes = replace(
            self.training_notes(dataset, [trial.examples["train"] for trial in by_seed[0]], probe),
            dev={metric: estimate.value for metric, estimate in leading["dev"].items()},
            labels=dataset.fingerprint("test"),
            seeds=len(own),
            dev_by_fold=dev_by_fold(predictions.own[0], on_dev),
            ranked_by=criterion,
            fits=[cell.address for cell in own],
        )
        notes = ProbingNotes(**vars(notes), criterion=criterion, probe=probe)
        yield self.output(cells[0], scores, notes, **resamples.tables({"dev": leading["dev"], "test": every["test"]}))

    def describe(self, entry: StoredCell) -> Iterator[str]:
        notes = entry.notes_as(ProbingNotes)
        is_numeric = TASK_METRICS[notes.recipe.get("metric", "accuracy")].is_numeric
        yield from super().describe(entry)
        yield f"For {entry.cell.task}, the best layer was chosen by {notes.criterion} on dev."
        if _BAG_OF_WORDS in entry.cell.settings["fits"]:
            of_numbers = "For numbers, the bag-of-words baseline is a ridge regression on TF-IDF."
            yield of_numbers if is_numeric else "The bag-of-words baseline is a linear SVM on TF-IDF."
        if is_numeric:
            yield "Intervals of R² are taken on log(1 − R²), and those of Spearman's correlation on Fisher's z."
        if where := notes.recipe.get("where"):
            conditions = (f"{column} is {' or '.join(values)}" for column, values in where.items())
            yield f"{entry.cell.task} takes only items whose {' and whose '.join(conditions)}."
        if notes.criterion == CONTROL.difference:
            yield "Control tasks follow Hewitt and Liang (2019), with a new random map for each seed."


def _label_cautions(split: ScoredSplit) -> Iterator[Caution]:
    if split.task.metric.is_numeric:
        if split.train["gold"].kurt() > _MOST_KURTOSIS:
            yield _EXTREME_LABELS.of()
        return
    trains = (own for train in split.trains for own in by_fold(train).values())
    in_every_train = set.intersection(*(set(train["gold"].unique()) for train in trains))
    if absent := sorted(set(split.scorer.gold) - in_every_train):
        yield _ABSENT_LABELS.of(labels=absent)
    if not split.task.feature and is_quantity(classes := split.train["gold"].unique()):
        yield cautions.NUMBERS_AS_CLASSES.of(classes=len(classes))
