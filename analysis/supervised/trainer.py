"""Train probes on one layer of stored vectors. Several analyses, such as probing and transfer, go through here.

A *trial* is one train, dev and test: the stored splits, or one fold of a cross-validation. An example is *usable* if it
has a vector. A word that the tokenizer dropped has none, but is still scored, with a fallback label. `gold` is an
example's true label. A *control task* gives each word type a random label, to show how much a probe can memorise.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.inputs.examples import Examples
from probestore.analysis.inputs.probe_datasets import Dataset, Trial
from probestore.analysis.methods.array_checks import Features
from probestore.analysis.methods.controls import control_labels
from probestore.analysis.methods.scaling import Scaler
from probestore.analysis.methods.targets import LabelSets, Targets
from probestore.analysis.methods.training import Probe, train
from probestore.common.errors import ProbestoreError, join_names
from probestore.common.label_sets import format_label_set
from probestore.common.messages import counted
from probestore.core.resources.names import SCORED_SPLITS
from probestore.core.tasks.baselines import CONTROL
from probestore.core.tasks.estimates import Estimate
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.scorers import Labels
from probestore.declarations.score_warnings import ScoreWarning

Labelling = dict[str, Labels]  # A label for every example, by split: the true labels, or a control task's.
# The names of the real task's columns and scores have no prefix. A control's begin with `CONTROL.prefix`, "control_".
NO_PREFIX = ""


def check_trial(trial: Trial) -> None:
    """Raise if a probe cannot be trained and scored on the trial's labels."""
    check_labels(trial.task, trial.place, list(trial.examples.values()))


def check_labels(task: Task, place: str, splits: Sequence[Examples]) -> None:
    """Raise if a split has no labelled item, or the labels do not vary.

    `splits` begins with train. `place` names the corpus and the language, for the message.
    """
    train_split = splits[0]
    # `sample` is set if only some training sentences were drawn, for a learning curve.
    if train_split.sample and len(task.metric.list_classes(train_split.usable["gold"])) < 2:
        size = counted(train_split.sample.sentences, "sentence")
        raise ProbestoreError(
            f"A sample of {size} of {place} has under two {task.name} labels, and a probe needs two. "
            "Give larger --train-sentences."
        )
    for split in splits:
        if split.usable.empty:
            raise ProbestoreError(f"{place} {split.name} has no item with a {task.name} label. {_advise_labels(task)}")
    if task.metric.is_numeric:
        for split in splits:
            _check_numbers_vary(task, place, split)
    classes = task.metric.list_classes(train_split.usable["gold"])
    if len(classes) < 2:
        found = f"a single {task.name} class ({classes[0]})" if classes else f"no {task.name} class"
        raise ProbestoreError(
            f"{place} {train_split.name} has {found}, and a probe needs two. "
            "Check the labels, or name another column with --label-column."
        )


def _advise_labels(task: Task) -> str:
    """Return the remedy for a split with no labelled item. The task's filter, `where`, may have left none."""
    if not task.where:
        return "Label some, or cross-validate on the other splits with --folds 5."
    conditions = [f"{column} = {' or '.join(values)}" for column, values in task.where]
    return f"Label some, or check its `where` ({join_names(conditions)})."


def _check_numbers_vary(task: Task, place: str, split: Examples) -> None:
    """Raise if a regression's labels are all the same in this split."""
    numbers = split.usable["gold"]
    if numbers.nunique() < 2:
        remedy = "Give larger --train-sentences." if split.sample else "Check the labels."
        raise ProbestoreError(
            f"{place} {split.name} has a single {task.name} value ({numbers.iloc[0]:g}), so there is nothing to "
            f"explain. {remedy}"
        )


@dataclass(frozen=True)
class Predictor:
    """A fitted estimator, with what it takes to turn its outputs into a label for every example."""

    targets: Targets  # Decodes the estimator's outputs.
    no_label: Any  # What is predicted for an example that has no vector.
    estimator: Any = None  # None before fitting, and where there was only one label to learn.
    epochs: int = 0  # The number of the best epoch, and not how many were run.
    converged: bool = True
    tuned: Mapping[str, float] = field(default_factory=dict)  # Settings that were chosen on dev, such as ridge's alpha.

    def predict(self, examples: Examples, features: Features) -> Labels:
        """Return a label for every example, given the scaled features of the usable ones."""
        if self.estimator is None:
            return self.decode(examples, np.zeros(len(features), np.intp))
        return self.decode(examples, self.estimator.predict(features))

    def decode(self, examples: Examples, outputs: NDArray[Any]) -> Labels:
        """Return a label for every example, given the estimator's outputs for the usable ones."""
        return examples.fill_unusable(self.targets.decode(outputs), self.no_label)

    @property
    def training_summary(self) -> dict[str, Any]:
        """How training went, as it is stored in `FitNotes.training`."""
        return {"epochs": self.epochs, "converged": self.converged, **self.tuned}


@dataclass(frozen=True)
class Outcome:
    """One fitted probe, with its labels and its predictions."""

    predictor: Predictor
    gold: Mapping[str, Labels]  # The labels that it was to learn, by split. For a control they are the random ones.
    predicted: Mapping[str, Labels]  # For dev and test.


class Trainer:
    """Fits probes on one layer of a trial. The layer is loaded and scaled once, for all seeds and controls.

    `RidgeTrainer` and `TreeTrainer` are subclasses, and `probe_choice.choose_trainer` picks the class for a probe.

    Attributes
    ----------
    examples
        The trial's examples, by split.
    features
        The scaled vectors of the usable examples, by split.
    scaler
        The scaling, fitted on train.
    is_shift_invariant
        Whether predictions stay the same when every vector is shifted alike. If so, cross-lingual transfer does not
        try moving one language's mean vector onto another's.
    seeds_share_work
        Whether several seeds cost little more than one. If so, they are fitted together.
    """

    is_shift_invariant = False
    seeds_share_work = False

    def __init__(self, trial: Trial, layer: int, probe: Probe) -> None:
        self.trial = trial
        self.task = trial.task
        self.examples = trial.examples
        self.layer = layer
        self.probe = probe
        self._check_examples()
        self._load_features()

    @classmethod
    def estimate_memory(cls, dataset: Dataset, seeds: int) -> int:
        """Return the bytes that training on one layer takes at its peak."""
        return dataset.memory

    @classmethod
    def for_each_seed(
        cls, trials: Sequence[Trial], layer: int, probe: Probe, seeds: Sequence[int]
    ) -> Iterator[tuple[int, Iterator[Self]]]:
        """Yield each seed, with an iterator that makes a trainer for each trial in turn.

        Only the latest trainer is cached. So folds are not all in memory at once, and a single trial is loaded once.
        """

        @lru_cache(maxsize=1)
        def make_trainer(index: int) -> Any:
            return cls(trials[index], layer, probe)

        for seed in seeds:
            yield seed, map(make_trainer, range(len(trials)))

    def _check_examples(self) -> None:
        check_trial(self.trial)

    def _load_features(self) -> None:
        self.features = {split: examples.features(self.layer) for split, examples in self.examples.items()}
        self.scaler = Scaler.fit(self.features["train"], self.probe.scaling)
        for features in self.features.values():
            self.scaler.apply(features)

    @cached_property
    def scaled_mean(self) -> NDArray[np.float64]:
        """The mean training vector, after scaling."""
        return self.features["train"].mean(0, dtype=np.float64)

    def gold_labels(self) -> Labelling:
        """Return the true labels."""
        return {split: examples.table["gold"].to_numpy() for split, examples in self.examples.items()}

    def draw_control_labels(self, seed: int) -> Labelling:
        """Return the labels of this seed's control task, in which each word type has one random label."""
        types, type_indices = self._word_types
        label_of_type = control_labels(types, self.examples["train"].table["gold"], seed)
        label_of_type = label_of_type.astype(float if self.task.metric.is_numeric else object, copy=False)
        return {split: label_of_type[indices] for split, indices in type_indices.items()}

    @cached_property
    def _word_types(self) -> tuple[pd.Index, dict[str, NDArray[np.intp]]]:
        """The distinct word types of all splits and, by split, each example's index among them."""
        all_types = pd.concat([examples.types for examples in self.examples.values()])
        types = pd.Index(all_types.unique())
        indices = {split: types.get_indexer(pd.Index(examples.types)) for split, examples in self.examples.items()}
        return types, indices

    def fit(self, labels: Labelling, seed: int) -> Predictor:
        """Fit a probe on train. Any early stopping goes by the task's metric on dev."""
        unfitted, encoded = self._encode_labels(labels)
        if not encoded.any():  # All codes are 0. A control with few word types can give them all one label.
            return unfitted
        score_predictions = self._make_dev_scorer(labels)

        def score_on_dev(estimator: Any) -> float:
            predictor = replace(unfitted, estimator=estimator)
            return score_predictions(predictor.predict(self.examples["dev"], self.features["dev"]))

        fitted = train(self.probe, seed, self.features["train"], encoded, score_on_dev)
        return replace(unfitted, estimator=fitted.estimator, epochs=fitted.epochs, converged=fitted.converged)

    def _encode_labels(self, labels: Labelling) -> tuple[Predictor, NDArray[Any]]:
        """Return a predictor that lacks only its estimator, and the usable training labels, encoded for fitting."""
        metric = self.task.metric
        train_labels = labels["train"][self.examples["train"].usable.index]
        if metric.has_label_sets:
            label_sets, indicators = LabelSets.encode(train_labels)
            return Predictor(label_sets, no_label=format_label_set([])), indicators
        targets, encoded = self.probe.encode(train_labels, metric.is_numeric)
        no_label = train_labels.mean() if metric.is_numeric else metric.no_label
        return Predictor(targets, no_label), encoded

    def _make_dev_scorer(self, labels: Labelling) -> Callable[[Labels], float]:
        """Return a function that scores predictions for dev against `labels`, by the task's metric."""
        return self.task.metric.early_stopping_score(labels["dev"], self.examples["dev"].table["sentence"].to_numpy())

    def fit_for_seeds(self, seeds: Sequence[int]) -> list[Predictor]:
        """Return a probe for each seed, fitted on the true labels."""
        return [self.fit(self.gold_labels(), seed) for seed in seeds]

    def fit_and_predict(self, seeds: Sequence[int], with_control: bool) -> Iterator[dict[str, Outcome]]:
        """Yield, for each seed, the task's outcome under `NO_PREFIX`, and any control's under `CONTROL.prefix`."""
        for seed in seeds:
            outcomes = {NO_PREFIX: self._make_outcome(self.gold_labels(), seed)}
            if with_control:
                outcomes[CONTROL.prefix] = self._make_outcome(self.draw_control_labels(seed), seed)
            yield outcomes

    def _make_outcome(self, labels: Labelling, seed: int) -> Outcome:
        predictor = self.fit(labels, seed)
        predicted = {split: predictor.predict(self.examples[split], self.features[split]) for split in SCORED_SPLITS}
        return Outcome(predictor, labels, predicted)

    def score(self, predictors: Sequence[Predictor], examples: Examples, features: Features) -> dict[str, Estimate]:
        """Score the seeds' probes on any examples, such as another language's, by the task's own metric.

        A subclass may add other metrics after that one. Intervals resample `clusters`: whole sentences or documents.
        """
        metric = examples.task.metric
        gold = examples.table["gold"].to_numpy(object)
        sentences = examples.table["sentence"].to_numpy()
        predicted = np.array([predictor.predict(examples, features) for predictor in predictors])
        scorer = metric.scorer(sentences, gold, predicted, examples.clusters.for_sentences(sentences))
        return {metric.name: scorer.headline()}

    def check_scores(self, estimates: Mapping[str, Estimate], examples: Examples) -> list[ScoreWarning]:
        """Return any warnings about what `score` gave that are particular to this trainer's kind of probe."""
        return []
