"""Scoring fine-tuned models, beside the best probe on the same labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import Field, PositiveInt

from probestore.analysis.analyses.probing import ProbingNotes
from probestore.analysis.base import Analysis
from probestore.analysis.engine.work import Output, Work
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, LANGUAGE, MODEL, OF
from probestore.declarations.views import Intervals, Summary
from probestore.store.cells import SCORES, Cell, StoredCell
from probestore.store.index import Index
from probestore.store.notes import Notes, TaggerNotes
from probestore.studies.registry import Needs
from probestore.studies.settings import Setting
from probestore.studies.task_metrics import TASK_METRICS


@dataclass(frozen=True, kw_only=True)
class FinetuneNotes(Notes):
    training: dict[str, Any]  # The settings of the run that was scored.


@dataclass(frozen=True)
class Finetune(Analysis):
    """The whole model is trained on the task, and the best epoch on dev is scored on test. Where there is a probe on
    the frozen model, the gap between them is what fine-tuning adds.
    """

    epochs: Annotated[float, Field(gt=0), Setting("Passes over train.")] = 5
    learning_rate: Annotated[float, Field(gt=0), Setting("At its peak.")] = 5e-5
    batch_size: Annotated[PositiveInt, Setting("Sentences a step.")] = 16
    freeze_embeddings: Annotated[bool, Setting("Leave the embeddings as they are, to save time and memory.")] = False

    name, title, version, fit_version, position = "finetune", "Fine-tuning", 1, 1, 70
    command = "finetune"
    needs = Needs()
    dimensions = (OF, CORPUS, MODEL, LANGUAGE)
    metrics = (
        Metric("f1", headline=True),
        Metric("accuracy", headline=True),
        Metric("probe_f1", "Best probe's F1", headline=True),
        Metric("probe_accuracy", headline=True),
        Metric("label_f1", "F1"),
    )
    views = (
        Intervals("Fine-tuned and probed", "On test, with 95% intervals.", down="metric", panel="language"),
        Summary("Scores"),
    )
    finding = Finding("On test, at the epoch that was best on dev.", ("f1", "accuracy"), models_across=True)

    def refresh(self, index: Index) -> list[Work]:
        """Score every stored run. New probes may have come to stand beside it."""
        runs = index.cells(self.name, self.fit_part)
        probes = {task: index.cells(task) for task in {str(run.slot.own["of"]) for run in runs}}
        planned = []
        for run in runs:
            best = _best_probe(run, probes[str(run.slot.own["of"])])
            cell = self.scores.cell(run.slot, [run.cell.address], {"probe": best.cell.address if best else None})
            planned.append(Work((cell,), partial(self._score, run, best)))
        return planned

    def _score(self, run: StoredCell, probe: StoredCell | None, root: Path, cells: Sequence[Cell]) -> Iterator[Output]:
        notes, parts = run.notes_as(TaggerNotes), []
        for split, table in run.cell.read(root).groupby("split"):
            scorer = TASK_METRICS[notes.metric].score([table])
            parts.append(pd.DataFrame([scorer.headline().row(notes.metric), *scorer.details()]).assign(split=split))
        if probe:
            rows = probe.read(SCORES)
            rows = rows.loc[rows["metric"] == notes.metric, ["split", "value", "low", "high", "n"]]
            parts.append(rows.assign(metric=f"probe_{notes.metric}"))
        scores = pd.concat(parts).drop(columns="seed_sd").assign(**notes.facts)
        yield self.output(cells[0], scores, FinetuneNotes(fits=[run.cell.address], training=run.cell.settings))

    def describe(self, entry: StoredCell) -> Iterator[str]:
        training = entry.notes_as(FinetuneNotes).training
        frozen = " and frozen embeddings" if training["freeze_embeddings"] else ""
        yield (
            f"Fine-tuning ran for {training['epochs']:g} epochs at a peak learning rate of "
            f"{training['learning_rate']:g}, with batches of {training['batch_size']}{frozen}."
        )


def _best_probe(run: StoredCell, probes: Sequence[StoredCell]) -> StoredCell | None:
    """Among the probes of the same model on the same labels, the best on dev by the run's metric."""
    notes = run.notes_as(TaggerNotes)
    rivals = [entry for entry in probes if entry.slot.model == run.slot.model and entry.notes.labels == notes.labels]
    return max(rivals, key=lambda entry: entry.notes_as(ProbingNotes).dev[notes.metric], default=None)
