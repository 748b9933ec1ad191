"""A probe's predictions: making their cells, and scoring them beside the baselines."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from probestore import metrics
from probestore.analysis.engine.work import Output
from probestore.analysis.inputs.labelled import Dataset
from probestore.analysis.methods.training import Probe
from probestore.analysis.supervised.trainer import SCORED, Trainer
from probestore.metrics import Estimate
from probestore.store.cells import Cell
from probestore.store.items import word_types
from probestore.store.notes import Notes
from probestore.studies.baselines import CONTROL, Baseline
from probestore.studies.task_metrics import Labels, Scorer
from probestore.studies.tasks import Task

Tables = list[pd.DataFrame]  # Predictions, a table for each seed.


@dataclass(frozen=True, kw_only=True)
class FitNotes(Notes):
    constant: bool  # Whether all training vectors were the same.
    training: list[dict[str, Any]]  # `epochs` and `converged`, of the probe and then of its control.


def predict_cells(
    dataset: Dataset, layer: int, probe: Probe, controlled: bool, root: Path, cells: Sequence[Cell]
) -> Iterator[Output]:
    """One cell for each seed: its predictions on dev and test."""
    trainer = Trainer(root, dataset, layer, probe)
    examples = trainer.examples
    tables = {split: examples[split].table[["row", "sentence", "text", "gold"]].assign(split=split) for split in SCORED}
    if dataset.task.unit.recurs:
        known = examples["train"].types.unique()
        tables = {split: table.assign(seen=examples[split].types.isin(known)) for split, table in tables.items()}
    for cell in cells:
        seed = cell.slot.seed or 0
        variants = {"": trainer.gold()}
        if controlled:
            variants[CONTROL.prefix] = trainer.control(seed)
        columns: dict[str, dict[str, Labels]] = {split: {} for split in SCORED}
        courses = []
        for prefix, labels in variants.items():
            predictor = trainer.fit(labels, seed)
            courses.append({"epochs": predictor.epochs, "converged": predictor.converged})
            for split in SCORED:
                predicted = predictor.predict(examples[split], trainer.features[split])
                columns[split] |= {f"{prefix}gold": labels[split], f"{prefix}predicted": predicted}
        table = pd.concat([tables[split].assign(**columns[split]) for split in SCORED])
        yield Output({cell.part: table}, FitNotes(constant=trainer.scaler.constant, training=courses))


@dataclass(frozen=True)
class ScoredSplit:
    """One split's predictions, of the model and of each baseline that is an encoder."""

    task: Task
    train: pd.DataFrame
    own: Tables
    baselines: Mapping[Baseline, Tables]

    @classmethod
    def of(
        cls, split: str, task: Task, train: pd.DataFrame, own: Tables, baselines: Mapping[Baseline, Tables]
    ) -> "ScoredSplit":
        def narrowed(tables: Tables) -> Tables:
            return [table[table["split"] == split] for table in tables]

        return cls(task, train, narrowed(own), {baseline: narrowed(tables) for baseline, tables in baselines.items()})

    @cached_property
    def scorer(self) -> Scorer:
        return self.task.metric.score(self.own)

    @cached_property
    def _control(self) -> Scorer:
        return self.task.metric.score(self.own, CONTROL.prefix)

    def against_baselines(self) -> dict[str, Estimate]:
        """The score, each baseline's, and the differences."""
        name = self.task.metric.name
        scorers = {CONTROL: self._control} if self.task.baseline == CONTROL else {}
        scorers |= {baseline: self.task.metric.score(tables) for baseline, tables in self.baselines.items()}
        found = {name: self.scorer.headline()}
        for baseline, scorer in scorers.items():
            found[baseline.prefix + name] = scorer.headline()
            found[baseline.difference] = found[name] - found[baseline.prefix + name]
        return found

    def yardsticks(self) -> dict[str, Estimate]:
        """What can be had with no model, and scores apart for examples that train did and did not hold."""
        name, scorer = self.task.metric.name, self.scorer
        majority = self.train["gold"].mode()[0]
        found = {"majority_accuracy": metrics.share(scorer.sentences, scorer.gold == majority)}
        if not self.task.unit.recurs:
            return found
        guesses = self._commonest_labels().fillna(majority).to_numpy(object)
        found[f"lookup_{name}"] = self.task.metric.scorer(scorer.sentences, scorer.gold, guesses[None]).headline()
        seen = self.own[0]["seen"].to_numpy()
        parts = {part: among for part, among in (("seen", seen), ("unseen", ~seen)) if among.any()}
        for part, among in parts.items():
            found[f"{part}_{name}"] = scorer.headline(among)
        if self.task.baseline == CONTROL:
            for part, among in parts.items():
                found[f"{part}_{CONTROL.difference}"] = found[f"{part}_{name}"] - self._control.headline(among)
            # The best guess for an unseen type is the label that is drawn most often.
            found["control_ceiling"] = metrics.share(scorer.sentences, seen | (self._control.gold == majority))
        return found

    def _commonest_labels(self) -> pd.Series:
        """For each example, the label that its type most often has in train; missing if train lacks the type."""
        counts = self.train.groupby([word_types(self.train), "gold"]).size()
        labels = counts.sort_values(ascending=False, kind="stable").reset_index(level="gold")["gold"]
        return word_types(self.own[0]).map(labels[~labels.index.duplicated()])
