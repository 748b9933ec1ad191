"""A probing task: each layer's score, beside its control or its baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probestore import metrics
from probestore.analysis import context
from probestore.analysis.examples import Dataset
from probestore.analysis.fitting import SCORED, fit_cells
from probestore.analysis.probes import Probe
from probestore.analysis.scoring import Scorer, draws_table
from probestore.analysis.selection import Selection
from probestore.analysis.work import Output, Work
from probestore.errors import listing
from probestore.metrics import Estimate
from probestore.store.cells import Cell
from probestore.store.figures import ratios
from probestore.store.items import word_types
from probestore.studies.tasks import Task


def plan(selection: Selection, task: Task) -> list[Work]:
    return [work for dataset in selection.datasets(task) for work in plan_dataset(selection, dataset)]


def plan_dataset(selection: Selection, dataset: Dataset) -> Iterator[Work]:
    probe, seeds = selection.probe, selection.study.seeds
    baselines = selection.baselines(dataset)
    for layer in selection.layers(dataset.layers, dataset.group):
        fits = {"own": _fits(dataset, layer, probe, seeds)}
        for kind, baseline in baselines.items():
            # The BiLSTM has one layer, which stands beside all of a model's.
            if (own_layer := 0 if kind == "bilstm" else layer) in baseline.layers:
                fits[kind] = _fits(baseline, own_layer, probe, seeds)
        inputs = dataset.inputs + [name for kind in fits if kind != "own" for name in baselines[kind].inputs]
        addresses = {kind: [cell.address for cell in work.cells] for kind, work in fits.items()}
        settings = {"fits": addresses, "training": context.training_identity(dataset.group)}
        cell = Cell(dataset.task.name, "scores", dataset.slot | {"layer": layer, "probe": probe.name}, inputs, settings)
        score = partial(_score, dataset, probe, {kind: work.cells for kind, work in fits.items()})
        yield Work((cell,), score, tuple(fits.values()))


def _fits(dataset: Dataset, layer: int, probe: Probe, seeds: int) -> Work:
    controlled = dataset.task.baseline == "control" and not dataset.group.provenance["baseline"]
    slot = dataset.slot | {"layer": layer, "probe": probe.name}
    settings = {"task": vars(dataset.task), "probe": probe.identity}
    cells = (
        Cell(dataset.task.name, "predictions", slot | {"seed": seed}, dataset.inputs, settings) for seed in range(seeds)
    )
    return Work(tuple(cells), partial(fit_cells, dataset, probe, controlled), memory=dataset.memory)


@dataclass(frozen=True)
class _Split:
    """One split's predictions: for the model and each baseline, a table for each seed."""

    task: Task
    train: pd.DataFrame
    tables: dict[str, list[pd.DataFrame]]

    def compared(self, scorer: Scorer) -> dict[str, Estimate]:
        """The score, each baseline's, and the differences."""
        name = self.task.metric
        found = {name: scorer.headline()}
        if self.task.baseline == "control":
            found["control_accuracy"] = Scorer.of(name, self.tables["own"], "control_").headline()
            found["selectivity"] = found[name] - found["control_accuracy"]
        for kind, prefix, difference in (("twin", "untrained", "gain"), ("bilstm", "bilstm", "bilstm_gain")):
            if kind in self.tables:
                found[f"{prefix}_{name}"] = Scorer.of(name, self.tables[kind]).headline()
                found[difference] = found[name] - found[f"{prefix}_{name}"]
        return found

    def yardsticks(self, scorer: Scorer) -> dict[str, Estimate]:
        """What can be had with no model, and scores apart for items that train did and did not hold."""
        name, table = self.task.metric, self.tables["own"][0]
        majority = self.train["gold"].mode()[0]
        found = {"majority_accuracy": metrics.share(scorer.sentences, scorer.gold == majority)}
        if self.task.unit == "sentence":
            return found
        types, known, seen = word_types(table), word_types(self.train), table["seen"].to_numpy()
        counts = (
            self.train.groupby([known, "gold"]).size().sort_values(ascending=False, kind="stable").reset_index(level=1)
        )
        guesses = types.map(counts["gold"][~counts.index.duplicated()]).fillna(majority).to_numpy(object)
        found[f"lookup_{name}"] = Scorer(name, scorer.sentences, scorer.gold, guesses[None]).headline()
        parts = {part: among for part, among in (("seen", seen), ("unseen", ~seen)) if among.any()}
        found |= {f"{part}_{name}": scorer.headline(among) for part, among in parts.items()}
        if self.task.baseline == "control":
            control = Scorer.of(name, self.tables["own"], "control_")
            found |= {
                f"{part}_selectivity": found[f"{part}_{name}"] - control.headline(among)
                for part, among in parts.items()
            }
            # The best guess for an unseen type is the label that is drawn most often.
            found["control_ceiling"] = metrics.share(scorer.sentences, seen | (control.gold == majority))
        return found


def _score(
    dataset: Dataset, probe: Probe, fits: dict[str, Sequence[Cell]], root: Path, cells: Sequence[Cell]
) -> Iterator[Output]:
    task, train = dataset.task, dataset.examples(root, "train").table
    predictions = {kind: [cell.read(root) for cell in seeds] for kind, seeds in fits.items()}
    courses = [cell.notes(root) for seeds in fits.values() for cell in seeds]
    parts, draws, compared = [], [], {}
    for name in SCORED:
        split = _Split(
            task, train, {kind: [t[t["split"] == name] for t in tables] for kind, tables in predictions.items()}
        )
        scorer = Scorer.of(task.metric, split.tables["own"])
        compared[name] = split.compared(scorer)
        estimates = compared[name] | split.yardsticks(scorer)
        if task.unit == "sentence" and (cut := ratios(dataset.groups[name].counts).get("over_limit_rate")):
            estimates["truncated_rate"] = metrics.exact(*cut)
        rows = [estimate.row(metric) for metric, estimate in estimates.items()] + scorer.details()
        warnings = context.input_warnings(root, dataset.groups[name]) + _fit_warnings(courses, train, scorer.gold)
        parts.append(pd.DataFrame(rows).assign(split=name, warning=context.joined(warnings)))
        draws.append(draws_table(name, compared[name]))
    criterion = {"control": "selectivity", "twin": "gain"}.get(task.baseline, task.metric)
    criterion = criterion if criterion in compared["dev"] else task.metric
    facts = context.training_facts(dataset.group) | {"depth": dataset.group.depth - 1, "seeds": len(fits["own"])}
    yield (
        {"scores": pd.concat(parts).assign(**facts), "draws": pd.concat(draws)},
        {
            "split": "test",
            "criterion": criterion,
            # A baseline that is stored for only some layers must not pit a gain against a raw score.
            "rank": compared["dev"][criterion].value - 2 * (task.baseline == "twin" and criterion != "gain"),
            "dev": {metric: estimate.value for metric, estimate in compared["dev"].items()},
            "labels": dataset.labels["test"],
            "probe": probe.identity,
            "fits": [cell.address for cell in fits["own"]],
        },
    )


def _fit_warnings(courses: list[dict[str, Any]], train: pd.DataFrame, gold: np.ndarray) -> list[str]:
    fitted = [course for notes in courses for course in notes["training"]]
    unsettled = sum(not course["converged"] for course in fitted)
    absent = sorted(set(gold) - set(train["gold"].unique()))
    return [
        "all vectors at this layer are the same, so the probe can only guess" if courses[0]["constant"] else "",
        f"{unsettled} of {len(fitted)} probes did not converge" if unsettled else "",
        f"labels absent from train: {listing(absent, 8)}" if absent else "",
    ]
