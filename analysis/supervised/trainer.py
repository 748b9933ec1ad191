"""Training on one layer of a dataset: the path that every probing task and transfer share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from probestore.analysis.inputs.examples import Examples
from probestore.analysis.inputs.labelled import Trial
from probestore.analysis.methods.arrays import Features
from probestore.analysis.methods.controls import control_labels
from probestore.analysis.methods.scaling import Scaler
from probestore.analysis.methods.targets import Targets
from probestore.analysis.methods.training import Probe, train
from probestore.declarations.cautions import Caution
from probestore.errors import ProbestoreError, listing
from probestore.messages import counted
from probestore.metrics import Estimate
from probestore.studies.scorers import Labels
from probestore.studies.tasks import Task

SCORED = ("dev", "test")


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
            raise ProbestoreError(
                f"{place} {split.name} has a single {task.name} value "
                f"({split.usable['gold'].iloc[0]:g}), so there is nothing to explain. Check the labels."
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

    def predict(self, examples: Examples, features: Features) -> Labels:
        """A label for every example, from the usable ones' scaled features."""
        outputs = np.zeros(len(features), np.intp) if self.estimator is None else self.estimator.predict(features)
        return examples.spread(self.targets.decode(outputs), self.no_label)


class Trainer:
    """One layer of a trial, loaded and scaled once for all its seeds and controls."""

    feels_shifts = True  # Whether predictions change when one vector is added to all.

    def __init__(self, trial: Trial, layer: int, probe: Probe) -> None:
        self.trial, self.task, self.examples, self.probe = trial, trial.task, trial.examples, probe
        self._check()
        self.features = {split: examples.features(layer) for split, examples in self.examples.items()}
        self.scaler = Scaler.fit(self.features["train"], probe.scaling)
        for features in self.features.values():
            self.scaler.apply(features)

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
        return {metric.name: metric.scorer(sentences, gold, predicted).headline()}

    def cautions(self, estimates: Mapping[str, Estimate], examples: Examples) -> list[Caution]:
        """Those that are particular to its kind of probe, for what `scores` gave."""
        return []

    def gold(self) -> dict[str, Labels]:
        return {split: examples.table["gold"].to_numpy() for split, examples in self.examples.items()}

    def control(self, seed: int) -> dict[str, Labels]:
        training = self.examples["train"].table["gold"]
        drawn = {split: control_labels(examples.types, training, seed) for split, examples in self.examples.items()}
        kind = float if self.task.metric.is_numeric else object
        return {split: labels.astype(kind, copy=False) for split, labels in drawn.items()}

    def fit(self, labels: dict[str, Labels], seed: int) -> Predictor:
        """Train on train, and stop on dev by the task's metric."""
        metric, dev = self.task.metric, self.examples["dev"]
        known = labels["train"][self.examples["train"].usable.index]
        targets, encoded = self.probe.encode(known, metric.is_numeric)
        no_label = known.mean() if metric.is_numeric else metric.no_label
        if not encoded.any():  # A control can draw one label for a tiny vocabulary.
            return Predictor(targets, no_label)
        score = metric.judge(labels["dev"], dev.table["sentence"].to_numpy())

        def judge(estimator: Any) -> float:
            return score(Predictor(targets, no_label, estimator).predict(dev, self.features["dev"]))

        fitted = train(self.probe, seed, self.features["train"], encoded, judge)
        return Predictor(targets, no_label, fitted.estimator, fitted.epochs, fitted.converged)
