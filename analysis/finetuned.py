"""Scoring fine-tuned models, beside the best probe on the same labels."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from probestore.analysis.scoring import Scorer
from probestore.analysis.work import Output, Work
from probestore.store.cells import Cell, StoredCell
from probestore.store.files import read_table
from probestore.store.index import Index


def plan(index: Index) -> list[Work]:
    runs = index.cells("finetune", "predictions")
    probes = {task: index.cells(task, "scores") for task in {run.cell.slot["of"] for run in runs}}
    planned = []
    for run in runs:
        slot, metric = run.cell.slot, run.notes["metric"]
        rivals = [
            entry
            for entry in probes[slot["of"]]
            if entry.cell.slot["model"] == slot["model"] and entry.notes["labels"] == run.notes["labels"]
        ]
        best = max(rivals, key=lambda entry: entry.notes["dev"][metric], default=None)
        cell = Cell("finetune", "scores", slot, [run.cell.address], {"probe": best.cell.address if best else None})
        planned.append(Work((cell,), partial(_score, run, best)))
    return planned


def _score(run: StoredCell, probe: StoredCell | None, root: Path, cells: Sequence[Cell]) -> Iterator[Output]:
    metric, parts = run.notes["metric"], []
    for split, table in run.cell.read(root).groupby("split"):
        scorer = Scorer.of(metric, [table])
        parts.append(pd.DataFrame([scorer.headline().row(metric), *scorer.details()]).assign(split=split))
    if probe:
        rows = read_table(probe.path("scores"))
        rows = rows.loc[rows["metric"] == metric, ["split", "value", "low", "high", "n"]]
        parts.append(rows.assign(metric=f"probe_{metric}"))
    scores = pd.concat(parts).drop(columns="seed_sd").assign(**run.notes["facts"])
    yield {"scores": scores}, {"split": "test", "fits": [run.cell.address], "training": run.cell.settings}
