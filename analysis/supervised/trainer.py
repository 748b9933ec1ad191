"""Training on one layer of a dataset: the path that every probing task and transfer share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probestore.analysis.inputs.labelled import Dataset, Examples
from probestore.analysis.methods.arrays import Features
from probestore.analysis.methods.controls import control_labels
from probestore.analysis.methods.scaling import Scaler
from probestore.analysis.methods.training import Probe, train
from probestore.errors import ProbestoreError
from probestore.studies.scorers import Labels

SCORED = ("dev", "test")


def check_classes(dataset: Dataset, examples: Sequence[Examples]) -> None:
    place = f"{dataset.group.corpus} {dataset.group.language}"
    for split in examples:
        if split.usable.empty:
            raise ProbestoreError(
                f"{place} {split.group.split} has no item with a {dataset.task.name} label. Label some."
            )
    if (classes := examples[0].usable["gold"].unique()).size < 2:
        raise ProbestoreError(
            f"{place} train has a single {dataset.task.name} class ({classes[0]}), and a probe needs two. "
            "Check the labels, or name another column with --label-column."
        )


@dataclass(frozen=True)
class Predictor:
    classes: Labels
    classifier: Any = None  # None where there was one class to learn.
    epochs: int = 0
    converged: bool = True

    def predict(self, examples: Examples, features: Features) -> Labels:
        """A label for every example, from the usable ones' scaled features."""
        codes = np.zeros(len(features), np.intp) if self.classifier is None else self.classifier.predict(features)
        return examples.spread(self.classes[codes])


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
        return {split: examples.table["gold"].to_numpy(object) for split, examples in self.examples.items()}

    def control(self, seed: int) -> dict[str, Labels]:
        training = self.examples["train"].table["gold"]
        return {split: control_labels(examples.types, training, seed) for split, examples in self.examples.items()}

    def fit(self, labels: dict[str, Labels], seed: int) -> Predictor:
        """Train on train, and stop on dev by the task's metric."""
        codes, classes = pd.factorize(labels["train"][self.examples["train"].usable.index], sort=True)
        if len(classes) == 1:  # A control can draw one label for a tiny vocabulary.
            return Predictor(classes)
        dev = self.examples["dev"]
        score = self.dataset.task.metric.judge(labels["dev"], dev.table["sentence"].to_numpy())

        def judge(classifier: Any) -> float:
            return score(Predictor(classes, classifier).predict(dev, self.features["dev"]))

        fitted = train(self.probe, seed, self.features["train"], codes, judge)
        return Predictor(classes, fitted.classifier, fitted.epochs, fitted.converged)
