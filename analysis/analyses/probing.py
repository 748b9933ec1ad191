"""The main analysis: train a probe on each layer for a task such as `pos`, and score it beside its baselines.

The work has two steps, and each stores its own results. First probes are fitted, and their predictions (*fits*) are
stored: for the model, with its *control task* (a random label for each word type), and for any baseline, such as its
*twin* (a copy with random weights). Then `Probing._score` scores one layer from those predictions.

- A *result*, or `cell`, is a stored folder of tables. Its *slot* is its key (model, layer and so on).
- A result's *part* is its kind, such as scores, and its *notes* are facts kept beside the tables.
- A *dataset* is one model's stored vectors for the task in one language, and its `group` describes them.
- A *trial* is one train, dev and test.
- A task's *unit* is what has a label: a word, a span, an arc or a sentence.
- A *cluster* is a sentence or a document: what the intervals resample.
- A *sample* is the training sentences that one seed draws for a learning curve.
- The *BiLSTM* is a small encoder with random weights, the baseline of a task on sentences.

`resamples.as_tables` keeps the scores' bootstrap draws, so that `probestore compare` can test differences later.
"""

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
from probestore.analysis.inputs import score_context
from probestore.analysis.inputs.probe_datasets import FOLD, Dataset, Trial, split_by_fold
from probestore.analysis.methods.training import Probe
from probestore.analysis.supervised import fit_warnings
from probestore.analysis.supervised.fits import FITS_SETTING, MODEL_FITS, Fits, add_mixtures, score_dev_by_fold
from probestore.analysis.supervised.predicting import predict_with_bag_of_words, predict_with_probe
from probestore.analysis.supervised.probe_choice import choose_probe, choose_trainer, probe_identity
from probestore.analysis.supervised.score_rows import join_splits, tabulate_split, to_rows
from probestore.analysis.supervised.scored_split import ScoredSplit
from probestore.analysis.supervised.shared_settings import WithFolds, WithSamples
from probestore.common.errors import ProbestoreError
from probestore.core.resources.names import SCORED_SPLITS
from probestore.core.settings.analysis_settings import setting
from probestore.core.settings.registry import Needs
from probestore.core.tasks.baselines import BASELINES, BILSTM, CONTROL, SINGLE_TEXTS, WITH_OTHER_VECTORS
from probestore.core.tasks.estimates import Estimate, exact
from probestore.core.tasks.numeric_labels import is_quantity
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.task_metrics import METRICS, TASK_METRICS, TaskMetric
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
_BAG_OF_WORDS = "bag_of_words"  # The stored name of that baseline's fits.
# If a larger share of a split's sentences is in train too, the other sentences also get scores of their own.
_MAX_TRAIN_OVERLAP = 0.05


@dataclass(frozen=True, kw_only=True)
class ProbingNotes(Notes):
    """What is stored beside a layer's scores."""

    criterion: str  # The metric that layers are ranked by.
    probe: dict[str, Any]  # The probe's settings, from `probe_identity`.


@dataclass(frozen=True)
class Probing(WithFolds, WithSamples):
    """A probe on each layer. Every probing task is one of these, and its leading metric says how to read it."""

    task: Task = field(kw_only=True)
    best_by: str = setting("best_by")
    leading_metric: TaskMetric | None = field(default=None, kw_only=True)  # `for_selection` sets it.

    version = 3  # It rises when the scores change.
    fit_version = 2  # It rises when the stored predictions change.
    position = 10  # The report's sections are sorted by this.
    recognised_by = "criterion"  # A stored result with this note is from this class, whatever its task is called.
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
    spans_languages = False  # No result needs the vectors of several languages.
    cautions = (*fit_warnings.KINDS, _ABSENT_LABELS)
    views: ClassVar[tuple[View, ...]] = (
        LayerCurves("Raw scores", "Dashed lines are baselines.", tuple(metric.name for metric in METRICS)),
        LayerCurves("Against the baseline", metrics=tuple(baseline.difference for baseline in BASELINES)),
        Summary(),
        Predictions(),
    )

    @classmethod
    def offered(cls, tasks: Sequence[Task]) -> list[Self]:
        """Return an analysis for each task that has one label for each item."""
        return [cls(task=task) for task in tasks if task.holds == "labels"]

    @property
    def name(self) -> str:
        return self.task.name

    @property
    def title(self) -> str:
        return self.task.title or self.task.name

    @property
    def finding(self) -> Finding:
        asks_for = self.task.asks_for or f"“{self.title}”"
        question = f"Can a probe read {asks_for} from a layer?"
        return Finding("{score} on test, at the layer that was best on dev.", question=question)

    @property
    def needs(self) -> Needs:
        return Needs(task=self.task.name)

    @property
    def _metric(self) -> TaskMetric:
        return self.leading_metric or self.task.metric

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """The scores to show: any that chooses the layer, then those of the task's own metric, then all the others.

        The others are there because a store in the oldest format, 1, does not say which metric a user's task had.
        """
        by_name: dict[str, Metric] = {}
        for task_metric in (self._metric, *METRICS):
            for metric in task_metric.shown:
                by_name.setdefault(metric.name, metric)
        accuracy = by_name["accuracy"]
        statement = accuracy.statement.replace("labels", self.task.labels_called)
        by_name["accuracy"] = replace(accuracy, statement=statement)
        chosen_by = self.chosen_by
        return tuple(sorted(by_name.values(), key=lambda metric: metric.name != chosen_by))

    @property
    def chosen_by(self) -> str:
        """The lead over a baseline that chooses the layer, such as `selectivity`, or "" if the task's score does."""
        if self.best_by == "score":
            return ""
        # A task that is named after a column of the corpus has no known unit until that column is found. Here the unit
        # is taken to be a word, since only a task on sentences has neither a control nor a twin. The baseline of a
        # task on sentences is the random BiLSTM, which does not choose the layer.
        baseline = self._metric.baseline or (self.task.unit.baseline if self.task.declared_unit else CONTROL)
        return "" if baseline == BILSTM else baseline.difference

    @property
    def best(self) -> BestOnDev:
        return BestOnDev(self._metric.name)

    def runs_by_default(self, selection: Selection) -> bool:
        """Return whether this is a default task with stored vectors. Raise if those have no train split."""
        suits_task = selection.suits(self.task)
        if not self.task.by_default or not selection.stored(suits_task):
            return False
        if self.folds or any(group.split == "train" for group in selection.groups(self.name, suits_task)):
            return True
        # The engine shows this error only if no other analysis can run.
        raise ProbestoreError(f"The store has no train split for {self.name}. Cross-validate it with --folds 5.")

    def for_selection(self, selection: Selection) -> Self:
        """Return the analysis to plan with.

        Each corpus's labels can decide the metric, such as R² for quantities if the task leaves it open, or macro-F1
        for several labels. The tables list one metric first, which is that of the first selected corpus.
        """
        first_group = selection.groups(self.name, selection.suits(self.task))[0]
        return replace(self, leading_metric=selection.with_metric_for(self.task, first_group).metric)

    def plan(self, selection: Selection) -> list[Work]:
        """Return the work for each selected dataset, size of train and layer."""
        planned: list[Work] = []
        for dataset in self.datasets(selection, self.task):
            planned += self.plan_layers(selection, dataset, selection.layers(dataset.layers, dataset.group))
        return planned

    def plan_layers(self, selection: Selection, dataset: Dataset, layers: Collection[int]) -> list[Work]:
        """Return the work that scores each of these layers. Each piece `needs` the work that fits its probes."""
        probe = choose_probe(self.probe, dataset.task)
        baselines = selection.baselines(dataset)
        identity = probe_identity(probe)
        bag_of_words = self._plan_bag_of_words(dataset)
        # Score with the dataset's task, whose unit is known. The user's settings may leave that of `self.task` open.
        score = partial(replace(self, task=dataset.task, leading_metric=None)._score, dataset)

        planned = []
        for layer in sorted(layers):
            needs = {MODEL_FITS: self._plan_fits(dataset, layer, probe, identity)}
            inputs = dataset.inputs_of_scores
            for baseline, baseline_dataset in baselines.items():
                # The BiLSTM has one layer, which is the baseline for all of a model's.
                baseline_layer = 0 if baseline == BILSTM else layer
                if baseline_layer in baseline_dataset.layers:
                    needs[baseline.name] = self._plan_fits(baseline_dataset, baseline_layer, probe, identity)
                    inputs += baseline_dataset.inputs
            needs |= bag_of_words
            fits = Fits.from_work(needs)
            settings = fits.settings | {"training": score_context.training_identity(dataset.group)}
            slot = dataset.slot.at(layer=layer, probe=probe.name)
            result = self.scores_for(dataset).cell(slot, inputs, settings, fits.addresses)
            planned.append(Work((result,), partial(score, fits), tuple(needs.values())))
        # Under cross-validation, this also scores each fold at its own best layer.
        return add_mixtures(planned, dataset.group.depth, score)

    def _plan_bag_of_words(self, dataset: Dataset) -> dict[str, Work]:
        """Return the work for the bag-of-words baseline by its stored name: one piece, or one for each seed's sample.

        A task on words gets none. Its lexical baseline is a lookup of each word's label in train.
        """
        if dataset.task.unit.recurs:  # The same text comes up many times, as words do and sentences do not.
            return {}
        part = Part(self.name, _BAG_OF_WORDS, self.fit_version)
        settings: dict[str, Any] = {"column": dataset.task.column}
        if dataset.task.metric.is_numeric:
            settings["regression"] = True
        planned = {}
        for sampled, seeds in dataset.for_seeds(range(self.seeds)):
            slot = sampled.slot.at(seed=sampled.sample.seed if sampled.sample else None)
            result = part.cell(slot, sampled.inputs, settings)
            name = _BAG_OF_WORDS if seeds[0] == 0 else f"{_BAG_OF_WORDS}{seeds[0]}"
            planned[name] = Work((result,), partial(predict_with_bag_of_words, sampled))
        return planned

    def _plan_fits(self, dataset: Dataset, layer: int, probe: Probe, identity: dict[str, Any]) -> Work:
        """Return the work that fits a probe on one layer for each seed, and stores its predictions."""
        is_baseline = dataset.group.provenance.baseline  # The vectors are a twin's or the BiLSTM's.
        with_control = dataset.task.baseline == CONTROL and not is_baseline
        slots = [dataset.slot.at(layer=layer, probe=probe.name, seed=seed) for seed in range(self.seeds)]
        settings = {"task": dataset.task.identity, "probe": identity}
        trainer_class = choose_trainer(probe)
        # Probing tasks that use all of train, such as `pos` and `ner` on one corpus, can have the same vectors. Pieces
        # of work with the same `sharing_key` run one after another in one process, so that the ridge probe can reuse
        # its costliest step, the factorisation of those vectors.
        # A task with `where` (a filter) or `feature` (such as Number) uses only some of the items.
        uses_all_rows = not (dataset.sample or dataset.folds or dataset.task.where or dataset.task.feature)
        sharing_key = None
        if trainer_class.seeds_share_work and uses_all_rows:
            sharing_key = (dataset.group.fingerprint, dataset.task.unit.name, layer)
        # Fits on one text of each pair have the same key as the pair's, so they are another kind of result.
        part = replace(self.fits, name=dataset.group.unit) if dataset.group.is_single_text else self.fits
        return Work(
            tuple(part.cell(slot, dataset.inputs, settings) for slot in slots),
            partial(predict_with_probe, dataset, trainer_class, layer, probe, with_control),
            memory=trainer_class.estimate_memory(dataset, self.seeds),
            divisible=not trainer_class.seeds_share_work,  # Whether idle workers may share out the seeds.
            shares=sharing_key,
        )

    def _score(self, dataset: Dataset, fits: Fits, root: Path, results: Sequence[Result]) -> Iterator[Output]:
        """Yield one layer's scores on dev and test, from the stored predictions."""
        n_seeds = len(fits.results[MODEL_FITS])
        # All seeds share one train, unless each has its own sample.
        trials_by_train = [sampled.trials(root) for sampled, _ in dataset.for_seeds(range(n_seeds))]
        trials = trials_by_train[0]
        predictions = _read_predictions(self.task, fits, root, trials_by_train)
        fit_notes = fits.read_notes(root, MODEL_FITS, *(baseline.name for baseline in WITH_OTHER_VECTORS))
        layers = layers_in(results[0].slot)
        # Some vectors are the same for every text, such as the CLS token at layer 0. That is expected, so it brings no
        # warning unless the layer is chosen as the best.
        is_constant_by_design = score_context.is_constant_by_design(dataset.group, layers[0]) and fit_notes[0].constant

        tables = []
        main_scores = {}
        all_scores = {}
        for split in SCORED_SPLITS:
            scored = predictions.select("split", split).with_clusters(dataset.clusters(root, split))
            # Under cross-validation the intervals are widened, since the folds share training text.
            main_scores[split] = dataset.widen_for_folds(scored.score_against_baselines())
            all_scores[split] = main_scores[split] | _score_further(dataset, root, trials, split, scored)
            rows = to_rows(all_scores[split])
            for label, f1 in dataset.widen_for_folds(scored.scorer.f1_by_label()).items():
                rows.append(f1.row("label_f1", label=label))
            warnings = [*dataset.warnings(root, split, layers), *_check_labels(scored)]
            if not is_constant_by_design:
                warnings += fit_warnings.check_training(fit_notes)
                metric = self.task.metric
                to_beat = [*metric.trivial, *(baseline.name for baseline in SINGLE_TEXTS)]
                warnings += fit_warnings.check_baselines(all_scores[split], metric.name, to_beat)
            tables.append(tabulate_split(rows, split, warnings))

        notes = replace(
            self._make_notes(dataset, fits, root, trials, predictions),
            dev={name: estimate.value for name, estimate in main_scores["dev"].items()},
            is_last_resort=is_constant_by_design,  # Then it is the best layer only if there is no other.
            if_chosen=score_warnings.encode([score_warnings.SAME_VECTORS.of()] if is_constant_by_design else []),
        )
        resampled = resamples.as_tables({"dev": main_scores["dev"], "test": all_scores["test"]})
        yield self.output(results[0], join_splits(tables, dataset.group), notes, **resampled)

    def _make_notes(
        self, dataset: Dataset, fits: Fits, root: Path, trials: Sequence[Trial], predictions: ScoredSplit
    ) -> ProbingNotes:
        """Return the notes on how a layer's scores were made, with each fold's dev scores if there are folds."""

        def score_fold(fold: int) -> dict[str, float]:
            scores = predictions.select("split", "dev").select(FOLD, fold).score_against_baselines()
            compared = [metric.name for metric in self.metrics if metric.compared]
            return {name: scores[name].value for name in compared if name in scores}

        model_fits = fits.results[MODEL_FITS]
        identity = model_fits[0].settings["probe"]
        notes = replace(
            self.training_notes(dataset, [trial.examples["train"] for trial in trials], identity),
            # `labels` and `documents` are hashes of the test data, which show whether two results can be compared.
            labels=dataset.fingerprint("test"),
            documents=dataset.clusters(root, "test").fingerprint,
            seeds=len(model_fits),
            dev_by_fold=score_dev_by_fold(predictions.predictions[0], score_fold),
            ranked_by=self.task.metric.name,
            fits=[fit.address for fit in model_fits],
        )
        return ProbingNotes(**vars(notes), criterion=self.task.metric.name, probe=identity)

    def describe(self, entry: StoredResult) -> Iterator[str]:
        """Yield sentences for the report's methods, on the baselines and intervals that this result has."""
        notes = entry.notes_as(ProbingNotes)
        is_numeric = TASK_METRICS[notes.recipe.get("metric", "accuracy")].is_numeric
        yield from super().describe(entry)
        if _BAG_OF_WORDS in entry.result.settings[FITS_SETTING]:
            if is_numeric:
                yield "For numbers, the bag-of-words baseline is a ridge regression on TF-IDF."
            else:
                yield "The bag-of-words baseline is a linear SVM on TF-IDF."
        if SINGLE_TEXTS[0].name in entry.result.settings[FITS_SETTING]:
            yield "For pairs, the same probe was also trained on the model's vectors of each text alone."
        if notes.recipe.get("label_sets"):
            yield "Where a text has several labels, the probe decides on each label separately."
        if is_numeric:
            yield "Intervals of R² are from a jackknife, and those of Spearman's correlation are taken on Fisher's z."
        where = notes.recipe.get("where")
        if where:
            conditions = [f"{column} is {' or '.join(values)}" for column, values in where.items()]
            yield f"{entry.result.task} takes only items whose {' and whose '.join(conditions)}."
        if CONTROL.difference in (*notes.dev, notes.criterion):
            yield "Control tasks follow Hewitt and Liang (2019), with a new random map for each seed."


def _read_predictions(task: Task, fits: Fits, root: Path, trials_by_train: Sequence[Sequence[Trial]]) -> ScoredSplit:
    """Read the predictions of the model and of every baseline, for both dev and test."""
    trains = []
    for trials in trials_by_train:
        train_by_fold = [trial.with_fold_column(trial.examples["train"].table) for trial in trials]
        trains.append(pd.concat(train_by_fold, ignore_index=True))
    encoders = {}
    for baseline in WITH_OTHER_VECTORS:
        if baseline.name in fits.results:
            encoders[baseline] = fits.read_predictions(root, baseline.name)
    bag_of_words = []
    for name in fits.results:
        if name.startswith(_BAG_OF_WORDS):
            bag_of_words += fits.read_predictions(root, name)
    return ScoredSplit(task, trains, fits.read_predictions(root, MODEL_FITS), encoders, bag_of_words)


def _score_further(
    dataset: Dataset, root: Path, trials: Sequence[Trial], split: str, scored: ScoredSplit
) -> dict[str, Estimate]:
    """Return all of a split's scores besides the main ones."""
    scores = scored.other_scores()
    if not dataset.sample and dataset.train_overlap(root, split) > _MAX_TRAIN_OVERLAP:
        is_novel = np.concatenate([trial.is_novel(split) for trial in trials])
        scores |= scored.novel_scores(is_novel)
    scores = dataset.widen_for_folds(scores)
    if dataset.group.unit == "sentence":
        rate_and_count = token_figures(dataset.tokenizer_counts(split)).get("over_limit_rate")
        if rate_and_count:
            scores["truncated_rate"] = exact(*rate_and_count)  # `exact` marks a figure that has no interval.
    return scores


def _check_labels(scored: ScoredSplit) -> Iterator[ScoreWarning]:
    """Yield warnings if train lacks some of the split's classes, or if the classes look like numbers."""
    metric = scored.task.metric
    if metric.is_numeric:
        return
    classes_by_train = []
    for train in scored.trains:
        for fold_train in split_by_fold(train).values():
            classes_by_train.append(set(metric.list_classes(fold_train["gold"])))
    gold = scored.predictions[0]["gold"]
    absent = set(metric.list_classes(gold)) - set.intersection(*classes_by_train)
    if metric.missing_labels_matter(metric.has_any(gold, absent), gold):
        yield _ABSENT_LABELS.of(labels=sorted(absent))

    classes = scored.trains[0]["gold"].unique()
    if not scored.task.feature and is_quantity(classes):  # A feature's values, such as Person's, are real classes.
        yield score_warnings.NUMBERS_AS_CLASSES.of(classes=len(classes))
