"""A probing task: each layer's score, beside its control or its baseline."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from probestore.analysis import resamples
from probestore.analysis.best import BestOnDev
from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import context
from probestore.analysis.inputs.labelled import FOLD, Dataset, Trial, by_fold
from probestore.analysis.methods.training import Probe
from probestore.analysis.supervised import fit_warnings
from probestore.analysis.supervised.choice import choose_probe, probe_identity, trainer_of
from probestore.analysis.supervised.fits import OWN, Fits, dev_by_fold, with_mixtures
from probestore.analysis.supervised.probe_predictions import (
    ScoredSplit,
    predict_cells,
    predict_from_words,
)
from probestore.analysis.supervised.shared_settings import WithFolds, WithSamples
from probestore.common.errors import ProbestoreError
from probestore.core.resources.names import SCORED
from probestore.core.settings.analysis_settings import setting
from probestore.core.settings.registry import Needs
from probestore.core.tasks import metrics
from probestore.core.tasks.baselines import BASELINES, BILSTM, CONTROL, TWIN
from probestore.core.tasks.metrics import Estimate
from probestore.core.tasks.numeric_labels import is_quantity
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.task_metrics import METRICS, TASK_METRICS
from probestore.declarations import score_warnings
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
from probestore.declarations.score_warnings import CautionKind, ScoreWarning
from probestore.declarations.views import LayerCurves, Predictions, Summary, View
from probestore.store.query import layers_in, token_figures
from probestore.store.records import Notes, Part, Result, StoredResult

_ABSENT_LABELS = CautionKind("absent_labels", "labels absent from train: {labels}")
_BAG_OF_WORDS = "bag_of_words"
_MOST_REPEATED = 0.05  # Of a split's sentences, in train, before it gets scores without them.


@dataclass(frozen=True, kw_only=True)
class ProbingNotes(Notes):
    criterion: str  # The metric that the layer is ranked by.
    probe: dict[str, Any]  # Its identity.


@dataclass(frozen=True)
class Probing(WithFolds, WithSamples):
    """A probe on each layer. Every probing task is one of these, and its leading metric says how to read it."""

    task: Task = field(kw_only=True)
    best_by: str = setting("best_by")

    version, fit_version, position = 3, 2, 10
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
    cautions = (*fit_warnings.KINDS, _ABSENT_LABELS)
    views: ClassVar[tuple[View, ...]] = (
        LayerCurves("Raw scores", "Dashed lines are baselines.", tuple(metric.name for metric in METRICS)),
        LayerCurves("Against the baseline", metrics=tuple(baseline.difference for baseline in BASELINES)),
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
        return tuple(sorted(by_name.values(), key=lambda metric: metric.name != self.chosen_by))

    @property
    def chosen_by(self) -> str:
        if self.best_by == "score":
            return ""
        # A column's unit is not known until it is found, and only a sentence has no control or twin.
        baseline = self.task.baseline if self.task.declared_unit else self.task.metric.baseline or CONTROL
        return "" if baseline == BILSTM else baseline.difference

    @property
    def best(self) -> BestOnDev:
        return BestOnDev(self.task.metric.name)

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
            needs, inputs = {OWN: self._plan_fits(dataset, layer, probe, identity)}, dataset.inputs_of_scores
            for baseline, other in baselines.items():
                # The BiLSTM has one layer, which stands beside all of a model's.
                other_layer = 0 if baseline == BILSTM else layer
                if other_layer in other.layers:
                    needs[baseline.name] = self._plan_fits(other, other_layer, probe, identity)
                    inputs += other.inputs
            needs |= {_BAG_OF_WORDS + (str(seed) if seed else ""): work for seed, work in enumerate(lexical)}
            fits = Fits.planned(needs)
            settings = fits.settings | {"training": context.training_identity(dataset.group)}
            cell = self.scores_for(dataset).cell(
                dataset.slot.at(layer=layer, probe=probe.name), inputs, settings, fits.addresses
            )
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

    def _score(self, dataset: Dataset, fits: Fits, root: Path, cells: Sequence[Result]) -> Iterator[Output]:
        own = fits.cells[OWN]
        by_seed = [sampled.trials(root) for sampled, _ in dataset.for_seeds(range(len(own)))]
        trains = [pd.concat(one.marked(one.examples["train"].table) for one in trials) for trials in by_seed]
        trains = [train.reset_index(drop=True) for train in trains]
        others = {kind: fits.tables(root, kind.name) for kind in (TWIN, BILSTM) if kind.name in fits.cells}
        lexical = [table for name in fits.cells if name.startswith(_BAG_OF_WORDS) for table in fits.tables(root, name)]
        predictions = ScoredSplit(self.task, trains, fits.tables(root, OWN), others, lexical)
        fit_notes, layers = fits.notes(root, OWN, TWIN.name, BILSTM.name), layers_in(cells[0].slot)
        only_guesses = context.is_constant_by_design(dataset.group, layers[0]) and fit_notes[0].constant
        parts, leading, every = [], {}, {}
        for name in SCORED:
            split = predictions.narrowed(name).in_clusters(dataset.clusters(root, name))
            leading[name] = dataset.widened(split.against_baselines())
            others_too = split.other_scores() | self._novel_scores(dataset, root, by_seed[0], name, split)
            every[name] = estimates = leading[name] | dataset.widened(others_too)
            if dataset.group.unit == "sentence" and (cut := token_figures(dataset.counts(name)).get("over_limit_rate")):
                estimates["truncated_rate"] = metrics.exact(*cut)
            rows = [estimate.row(metric) for metric, estimate in estimates.items()]
            rows += [
                f1.row("label_f1", label=label) for label, f1 in dataset.widened(split.scorer.f1_by_label()).items()
            ]
            warnings = [*dataset.cautions(root, name, layers), *_label_cautions(split)]
            if not only_guesses:
                warnings += fit_warnings.of_training(fit_notes)
                warnings += fit_warnings.unbeaten(estimates, self.task.metric.name, self.task.metric.trivial)
            parts.append(pd.DataFrame(rows).assign(split=name, warning=score_warnings.encode(warnings)))
        scores = pd.concat(parts).assign(**context.training_facts(dataset.group), depth=dataset.group.depth - 1)
        probe, criterion = own[0].settings["probe"], self.task.metric.name

        def on_dev(fold: int) -> dict[str, float]:
            found = predictions.narrowed("dev").narrowed(fold, FOLD).against_baselines()
            return {own.name: found[own.name].value for own in self.metrics if own.compared and own.name in found}

        notes = self.training_notes(dataset, [trial.examples["train"] for trial in by_seed[0]], probe)
        notes = replace(
            notes,
            dev={metric: estimate.value for metric, estimate in leading["dev"].items()},
            labels=dataset.fingerprint("test"),
            documents=dataset.clusters(root, "test").fingerprint,
            seeds=len(own),
            dev_by_fold=dev_by_fold(predictions.own[0], on_dev),
            ranked_by=criterion,
            is_last_resort=only_guesses,
            if_chosen=score_warnings.encode([score_warnings.SAME_VECTORS.of()] if only_guesses else []),
            fits=[cell.address for cell in own],
        )
        notes = ProbingNotes(**vars(notes), criterion=criterion, probe=probe)
        yield self.output(cells[0], scores, notes, **resamples.tables({"dev": leading["dev"], "test": every["test"]}))

    def _novel_scores(
        self, dataset: Dataset, root: Path, trials: Sequence[Trial], name: str, split: ScoredSplit
    ) -> dict[str, Estimate]:
        """Score the sentences that train lacks, if many others are in train too."""
        if dataset.sample or dataset.train_overlap(root, name) <= _MOST_REPEATED:
            return {}
        return split.novel_scores(np.concatenate([trial.is_novel(name) for trial in trials]))

    def describe(self, entry: StoredResult) -> Iterator[str]:
        notes = entry.notes_as(ProbingNotes)
        is_numeric = TASK_METRICS[notes.recipe.get("metric", "accuracy")].is_numeric
        yield from super().describe(entry)
        if _BAG_OF_WORDS in entry.result.settings["fits"]:
            of_numbers = "For numbers, the bag-of-words baseline is a ridge regression on TF-IDF."
            yield of_numbers if is_numeric else "The bag-of-words baseline is a linear SVM on TF-IDF."
        if is_numeric:
            yield "Intervals of R² are from a jackknife, and those of Spearman's correlation are taken on Fisher's z."
        if where := notes.recipe.get("where"):
            conditions = (f"{column} is {' or '.join(values)}" for column, values in where.items())
            yield f"{entry.result.task} takes only items whose {' and whose '.join(conditions)}."
        if CONTROL.difference in (*notes.dev, notes.criterion):
            yield "Control tasks follow Hewitt and Liang (2019), with a new random map for each seed."


def _label_cautions(split: ScoredSplit) -> Iterator[ScoreWarning]:
    if split.task.metric.is_numeric:
        return
    trains = (own for train in split.trains for own in by_fold(train).values())
    in_every_train = set.intersection(*(set(train["gold"].unique()) for train in trains))
    gold = split.own[0]["gold"]
    is_absent = ~gold.isin(in_every_train).to_numpy()
    if split.task.metric.feels_missing(is_absent, gold):
        yield _ABSENT_LABELS.of(labels=sorted(gold[is_absent].unique()))
    if not split.task.feature and is_quantity(classes := split.train["gold"].unique()):
        yield score_warnings.NUMBERS_AS_CLASSES.of(classes=len(classes))
