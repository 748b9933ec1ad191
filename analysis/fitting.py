"""Fitting one layer's probes: the path that every probing task and transfer share."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.examples import Dataset, Examples, control_labels
from probestore.analysis.probes import Codes, Features, Probe, Scaler, train
from probestore.analysis.work import Output
from probestore.errors import ProbestoreError
from probestore.metrics import entities, set_f1
from probestore.store.cells import Cell

Labels = NDArray[np.object_]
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


class Layer:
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

    def fit(
        self, labels: dict[str, Labels], seed: int
    ) -> tuple[Callable[[Examples, Features], Labels], dict[str, Any]]:
        """Train on train and stop on dev. Returns a function that predicts, and how training went."""
        training, dev = (labels[split][self.examples[split].usable.index] for split in ("train", "dev"))
        codes, names = pd.factorize(training, sort=True)
        if len(names) == 1:  # A control can draw one label for a tiny vocabulary.
            return lambda examples, features: examples.spread(names.repeat(len(features))), {"converged": True}
        judge = self._entity_judge(names) if self.dataset.task.metric == "f1" else _accuracy_judge(names, dev)
        fitted = train(
            self.probe, seed, self.features["train"], codes, lambda model: judge(model.predict(self.features["dev"]))
        )

        def predict(examples: Examples, features: Features) -> Labels:
            return examples.spread(names[fitted.classifier.predict(features)])

        return predict, {"epochs": fitted.epochs, "converged": fitted.converged}

    def _entity_judge(self, names: Labels) -> Callable[[Codes], float]:
        dev = self.examples["dev"]
        sentences = dev.table["sentence"].tolist()
        gold = set(entities(dev.table["gold"].tolist(), sentences))

        def judge(predicted: Codes) -> float:
            return set_f1(gold, set(entities(dev.spread(names[predicted]).tolist(), sentences)))

        return judge


def _accuracy_judge(names: Labels, gold: Labels) -> Callable[[Codes], float]:
    codes = pd.Index(names).get_indexer(gold)
    return lambda predicted: float((predicted == codes).mean())


def fit_cells(dataset: Dataset, probe: Probe, controlled: bool, root: Path, cells: Sequence[Cell]) -> Iterator[Output]:
    """One cell for each seed: its predictions on dev and test."""
    layer = Layer(root, dataset, cells[0].slot["layer"], probe)
    tables = {
        split: layer.examples[split].table[["row", "sentence", "text", "gold"]].assign(split=split) for split in SCORED
    }
    if dataset.task.unit != "sentence":
        known = layer.examples["train"].types.unique()
        tables = {split: table.assign(seen=layer.examples[split].types.isin(known)) for split, table in tables.items()}
    for cell in cells:
        seed = cell.slot["seed"]
        variants = {"": layer.gold()} | ({"control_": layer.control(seed)} if controlled else {})
        columns: dict[str, dict[str, Labels]] = {split: {} for split in SCORED}
        notes: dict[str, Any] = {"constant": layer.scaler.constant, "training": []}
        for prefix, labels in variants.items():
            predict, course = layer.fit(labels, seed)
            notes["training"].append(course)
            for split in SCORED:
                predicted = predict(layer.examples[split], layer.features[split])
                columns[split] |= {f"{prefix}gold": labels[split], f"{prefix}predicted": predicted}
        yield {"predictions": pd.concat([tables[split].assign(**columns[split]) for split in SCORED])}, notes
