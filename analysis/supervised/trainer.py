"""Training on one layer of a dataset: the path that every probing task and transfer share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.inputs.examples import Examples
from probestore.analysis.inputs.labelled import Dataset, Trial
from probestore.analysis.methods.array_checks import Features
from probestore.analysis.methods.controls import control_labels
from probestore.analysis.methods.scaling import Scaler
from probestore.analysis.methods.targets import Targets
from probestore.analysis.methods.training import Probe, train
from probestore.common.errors import ProbestoreError, listing
from probestore.common.messages import counted
from probestore.core.resources.names import SCORED
from probestore.core.tasks.baselines import CONTROL
from probestore.core.tasks.metrics import Estimate
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.scorers import Labels
from probestore.declarations.score_warnings import ScoreWarning


def check_trial(trial: Trial) -> None:
    check_classes(trial.task, trial.place, list(trial.examples.values()))


def check_classes(task: Task, place: str, examples: Sequence[Examples]) -> None:
    """The first of `examples` are those of train."""
    if (sample := examples[0].sample) and examples[0].usable["gold"].nunique() < 2:
        raise ProbestoreError(
            f"A sample of {counted(sample.sentences, 'sentence')} of {place} has under two {task.name} labels, "
            "and a probe needs two. Give larger --train-sentences."
        )
    for split in examples:
        if split.usable.empty:
            cure = f"Label some, or check its `where` ({listing(_restricted(task))})." if task.where else "Label some."
            raise ProbestoreError(f"{place} {split.name} has no item with a {task.name} label. {cure}")
    for split in examples if task.metric.is_numeric else ():
        if split.usable["gold"].nunique() < 2:
            cure = "Give larger --train-sentences." if split.sample else "Check the labels."
            raise ProbestoreError(
                f"{place} {split.name} has a single {task.name} value "
                f"({split.usable['gold'].iloc[0]:g}), so there is nothing to explain. {cure}"
            )
    if (classes := examples[0].usable["gold"].unique()).size < 2:
        raise ProbestoreError(
            f"{place} {examples[0].name} has a single {task.name} class ({classes[0]}), and a probe needs two. "
            "Check the labels, or name another column with --label-column."
        )


def _restricted(task: Task) -> Iterator[str]:
    return (f"{column} = {' or '.join(values)}" for column, values in task.where)


@dataclass(frozen=True)
class Predictor:
    targets: Targets
    no_label: Any  # For an example that has no vector.
    estimator: Any = None  # None where there was one label to learn.
    epochs: int = 0
    converged: bool = True
    chosen: Mapping[str, float] = field(default_factory=dict)  # Settings that were chosen on dev.

    def using(self, estimator: Any, **chosen: float) -> Self:
        return replace(self, estimator=estimator, chosen=chosen)

    def predict(self, examples: Examples, features: Features) -> Labels:
        """A label for every example, from the usable ones' scaled features."""
        outputs = np.zeros(len(features), np.intp) if self.estimator is None else self.estimator.predict(features)
        return self.labels_for(examples, outputs)

    def labels_for(self, examples: Examples, outputs: NDArray[Any]) -> Labels:
        return examples.spread(self.targets.decode(outputs), self.no_label)

    @property
    def course(self) -> dict[str, Any]:
        """How its training went, for a cell's notes."""
        return {"epochs": self.epochs, "converged": self.converged, **self.chosen}


@dataclass(frozen=True)
class Outcome:
    """One fit with, by split, the labels that it was given and those that it predicts for dev and test."""

    predictor: Predictor
    gold: Mapping[str, Labels]
    predicted: Mapping[str, Labels]


class Trainer:
    """One layer of a trial, loaded and scaled once for all its seeds and controls."""

    feels_shifts = True  # Whether predictions change when one vector is added to all.
    seeds_share_work = False  # Whether several seeds cost little more than one.

    def __init__(self, trial: Trial, layer: int, probe: Probe) -> None:
        self.trial, self.task, self.examples, self.probe = trial, trial.task, trial.examples, probe
        self.layer = layer
        self._check()
        self._load()

    @classmethod
    def memory(cls, dataset: Dataset, seeds: int) -> int:
        """The bytes that it takes at its peak."""
        return dataset.memory

    def _load(self) -> None:
        self.features = {split: examples.features(self.layer) for split, examples in self.examples.items()}
        self.scaler = Scaler.fit(self.features["train"], self.probe.scaling)
        for features in self.features.values():
            self.scaler.apply(features)

    @cached_property
    def scaled_mean(self) -> NDArray[np.float64]:
        """That of train's features."""
        return self.features["train"].mean(0, dtype=np.float64)

    @classmethod
    def for_seeds(
        cls, trials: Sequence[Trial], layer: int, probe: Probe, seeds: Sequence[int]
    ) -> Iterator[tuple[int, Iterator[Self]]]:
        """Each seed, with a trainer for each trial. Only the last is kept, so a single trial is loaded once."""
        trainer = lru_cache(maxsize=1)(lambda at: cls(trials[at], layer, probe))
        return ((seed, map(trainer, range(len(trials)))) for seed in seeds)

    def _check(self) -> None:
        check_trial(self.trial)

    def scores(self, predictors: Sequence[Predictor], examples: Examples, features: Features) -> dict[str, Estimate]:
        """Of the predictors of each seed, on any examples. The task's own metric comes first."""
        gold, sentences = examples.table["gold"].to_numpy(object), examples.table["sentence"].to_numpy()
        predicted = np.array([predictor.predict(examples, features) for predictor in predictors])
        metric = examples.task.metric
        return {metric.name: metric.scorer(sentences, gold, predicted, examples.clusters.of(sentences)).headline()}

    def cautions(self, estimates: Mapping[str, Estimate], examples: Examples) -> list[ScoreWarning]:
        """Those that are particular to its kind of probe, for what `scores` gave."""
        return []

    def gold(self) -> dict[str, Labels]:
        return {split: examples.table["gold"].to_numpy() for split, examples in self.examples.items()}

    def control(self, seed: int) -> dict[str, Labels]:
        types, places = self._types
        drawn = control_labels(types, self.examples["train"].table["gold"], seed)
        labels = drawn.astype(float if self.task.metric.is_numeric else object, copy=False)
        return {split: labels[own] for split, own in places.items()}

    @cached_property
    def _types(self) -> tuple[pd.Index, dict[str, NDArray[np.intp]]]:
        """The distinct types of all splits, and by split each example's place among them."""
        types = pd.Index(pd.concat([examples.types for examples in self.examples.values()]).unique())
        return types, {split: types.get_indexer(pd.Index(own.types)) for split, own in self.examples.items()}

    def outcomes(self, seeds: Sequence[int], controlled: bool) -> Iterator[dict[str, Outcome]]:
        """For each seed, the probe's and perhaps its control's, by the prefix of their columns."""
        for seed in seeds:
            labellings = {"": self.gold(), CONTROL.prefix: self.control(seed)} if controlled else {"": self.gold()}
            yield {prefix: self._outcome(labels, seed) for prefix, labels in labellings.items()}

    def _outcome(self, labels: dict[str, Labels], seed: int) -> Outcome:
        predictor = self.fit(labels, seed)
        predicted = {split: predictor.predict(self.examples[split], self.features[split]) for split in SCORED}
        return Outcome(predictor, labels, predicted)

    def fit_for_seeds(self, seeds: Sequence[int]) -> list[Predictor]:
        """On the true labels."""
        return [self.fit(self.gold(), seed) for seed in seeds]

    def fit(self, labels: dict[str, Labels], seed: int) -> Predictor:
        """Train on train, and stop on dev by the task's metric."""
        unfitted, encoded = self._encoded(labels)
        if not encoded.any():  # A control can draw one label for a tiny vocabulary.
            return unfitted
        score = self._judge(labels)

        def judge(estimator: Any) -> float:
            return score(unfitted.using(estimator).predict(self.examples["dev"], self.features["dev"]))

        fitted = train(self.probe, seed, self.features["train"], encoded, judge)
        return replace(unfitted, estimator=fitted.estimator, epochs=fitted.epochs, converged=fitted.converged)

    def _encoded(self, labels: dict[str, Labels]) -> tuple[Predictor, NDArray[Any]]:
        """A predictor that lacks only its estimator, and train's labels as an estimator takes them."""
        metric, known = self.task.metric, labels["train"][self.examples["train"].usable.index]
        targets, encoded = self.probe.encode(known, metric.is_numeric)
        return Predictor(targets, known.mean() if metric.is_numeric else metric.no_label), encoded

    def _judge(self, labels: dict[str, Labels]) -> Callable[[Labels], float]:
        return self.task.metric.judge(labels["dev"], self.examples["dev"].table["sentence"].to_numpy())
