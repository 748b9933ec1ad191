"""Paired comparisons: of two models, and of poolings."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from probestore.analysis import probing
from probestore.analysis.selection import Selection, by
from probestore.analysis.work import Output, Work
from probestore.errors import ProbestoreError
from probestore.metrics import Estimate, holm
from probestore.store import results
from probestore.store.cells import Cell, StoredCell, read_cell
from probestore.store.files import read_table
from probestore.store.index import Index
from probestore.studies.tasks import POOLINGS, Task


def _test_estimates(entry: StoredCell) -> dict[str, Estimate]:
    scores, draws = (read_table(entry.path(name)).query("split == 'test'") for name in ("scores", "draws"))
    return {
        row.metric: Estimate(np.array([row.value]), draws[row.metric].to_numpy(), row.n)
        for row in scores.itertuples()
        if row.metric in draws
    }


def _paired(entry: StoredCell, other: StoredCell) -> Iterator[tuple[str, Estimate, Estimate]]:
    if entry.notes["labels"] != other.notes["labels"]:
        slot = entry.cell.slot
        raise ProbestoreError(
            f"The two were scored on different text or labels for {slot['language']}. Extract both again."
        )
    ours, theirs = _test_estimates(entry), _test_estimates(other)
    yield from ((metric, ours[metric], theirs[metric]) for metric in ours if metric in theirs)


def compare_models(index: Index, task: str, models: Sequence[str], layer: int | None, **where: object) -> pd.DataFrame:
    """The first model minus each other, at each one's best layer on dev, or at `layer`."""
    if len(set(models)) < 2:
        raise ProbestoreError("A comparison needs two models. Give --model twice.")
    task = index.resolve_task(task)
    entries = [entry for entry in index.cells(task, "scores") if "draws" in entry.tables]
    if not entries:
        raise ProbestoreError(
            f"There are no probes to compare for {task}. Run `probestore analyse` for a probing task."
        )
    entries = results.best_cells(index.narrow(entries, lambda entry: entry.cell.slot, layer=layer, **where))
    first, *others = (index.narrow(entries, lambda entry: entry.cell.slot, model=model) for model in models)
    rows = [
        {"task": task, **entry.cell.slot, "split": "test"}
        | {"other_model": other.cell.slot["model"], "other_layer": other.cell.slot["layer"]}
        | {"score": ours.value, "other_score": theirs.value, "p": (ours - theirs).p_value}
        | (ours - theirs).row(metric)
        for entry in first
        for other in (other for group in others for other in group)
        if all(entry.cell.slot[name] == other.cell.slot[name] for name in ("corpus", "language", "pooling", "probe"))
        for metric, ours, theirs in _paired(entry, other)
        if not metric.startswith(("control_", "untrained_", "bilstm_"))
    ]
    if not rows:
        raise ProbestoreError("These models share no corpus, language and pooling. Extract and analyse both alike.")
    table = pd.DataFrame(rows).drop(columns="seed_sd").rename(columns={"value": "difference"})
    return table.assign(p_holm=table.groupby("metric")["p"].transform(holm))


def plan_poolings(selection: Selection, task: Task) -> list[Work]:
    planned = []
    for datasets in by(selection.datasets(task), "corpus", "model", "language", of=lambda dataset: dataset.group):
        if len(datasets) > 1:
            datasets.sort(key=lambda dataset: POOLINGS["word"].index(dataset.group.pooling))
            needs = [work for dataset in datasets for work in probing.plan_dataset(selection, dataset)]
            scores = [work.cells[0].address for work in needs]
            slot = {"of": task.name, **datasets[0].slot, "probe": selection.probe.name}
            del slot["pooling"]
            inputs = scores + [name for work in needs for name in work.cells[0].inputs]
            cell = Cell("pooling", "scores", slot, list(dict.fromkeys(inputs)))
            planned.append(Work((cell,), partial(_compare_poolings, scores), tuple(needs)))
    if not planned:
        raise ProbestoreError(
            "Only one pooling is stored, so there is nothing to compare. Run `probestore extract` with "
            "--pooling first --pooling last --pooling mean --pooling first-piece."
        )
    return planned


def _compare_poolings(addresses: Sequence[str], root: Path, cells: Sequence[Cell]) -> Iterator[Output]:
    """Each pooling at its own best layer on dev, against the first."""
    best = results.best_cells([read_cell(root / address) for address in addresses])
    best.sort(key=lambda entry: POOLINGS["word"].index(entry.cell.slot["pooling"]))
    rows = []
    for entry in best:
        place = {name: entry.cell.slot[name] for name in ("pooling", "layer")} | {
            "against": best[0].cell.slot["pooling"]
        }
        place |= read_table(entry.path("scores")).iloc[-1][["coverage", "model_kind", "warning"]].to_dict()
        for metric, ours, theirs in _paired(entry, best[0]):
            rows.append(ours.row(metric, **place))
            if entry is not best[0]:
                rows.append((ours - theirs).row(f"{metric}_difference", **place))
    yield {"scores": pd.DataFrame(rows).drop(columns="seed_sd").assign(split="test")}, {"split": "test"}
