"""Training on one layer of a dataset: the path that every probing task and transfer share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from probestore.analysis.inputs.labelled import Dataset, Examples
from probestore.analysis.methods.arrays import Features
from probestore.analysis.methods.controls import control_labels
from probestore.analysis.methods.scaling import Scaler
from probestore.analysis.methods.targets import Targets
from probestore.analysis.methods.training import Probe, train
from probestore.errors import ProbestoreError
from probestore.messages import counted
from probestore.studies.scorers import Labels

SCORED = ("dev", "test")


def check_classes(dataset: Dataset, examples: Sequence[Examples]) -> None:
    place = f"{dataset.group.corpus} {dataset.group.language}"
    if (sample := examples[0].sample) and examples[0].usable["gold"].nunique() < 2:
        raise ProbestoreError(
            f"A sample of {counted(sample.sentences, 'sentence')} of {place} has under two {dataset.task.name} labels, "
            "and a probe needs two. Give larger --train-sentences."
        )
    for split in examples:
        if split.usable.empty:
            raise ProbestoreError(
                f"{place} {split.group.split} has no item with a {dataset.task.name} label. Label some."
            )
    for split in examples if dataset.task.metric.is_numeric else ():
        if split.usable["gold"].nunique() < 2:
            raise ProbestoreError(
                f"{place} {split.group.split} has a single {dataset.task.name} value "
                f"({split.usable['gold'].iloc[0]:g}), so there is nothing to explain. Check the labels."
            )
    if (classes := examples[0].usable["gold"].unique()).size < 2:
        raise ProbestoreError(
            f"{place} train has a single {dataset.task.name} class ({classes[0]}), and a probe needs two. "
            "Check the labels, or name another column with --label-column."
        )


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
    """One layer of a dataset, loaded and scaled once for all its seeds and controls."""

    def __init__(self, root: Path, dataset: Dataset, layer: int, probe: Probe) -> None:
        self.dataset, self.probe = dataset, probe
        self.examples = {split: dataset.examples(root, split) for split in ("train", *SCORED)}
        check_classes(dataset, list(self.examples.values()))
        self.features = {split: examples.features(layer) for split, examples in self.examples.items()}
        self.scaler = Scaler.fit(self.features["train"], probe.scaling)
        for features in self.features.values():
            self.scaler.apply(features)

    def gold(self) -> dict[str, Labels]:
        return {split: examples.table["gold"].to_numpy() for split, examples in self.examples.items()}

    def control(self, seed: int) -> dict[str, Labels]:
        training = self.examples["train"].table["gold"]
        drawn = {split: control_labels(examples.types, training, seed) for split, examples in self.examples.items()}
        kind = float if self.dataset.task.metric.is_numeric else object
        return {split: labels.astype(kind, copy=False) for split, labels in drawn.items()}

    def fit(self, labels: dict[str, Labels], seed: int) -> Predictor:
        """Train on train, and stop on dev by the task's metric."""
        metric, dev = self.dataset.task.metric, self.examples["dev"]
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
