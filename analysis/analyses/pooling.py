"""Poolings compared: does the choice of subword change a probing task's answer?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from probestore.analysis.analyses.probing import Probing
from probestore.analysis.comparison import paired
from probestore.analysis.engine.selection import Selection, by
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.supervised.settings import OfTask
from probestore.declarations.declaration import Metric
from probestore.declarations.dimensions import CORPUS, LANGUAGE, LAYER, MODEL, OF, POOLING, PROBE
from probestore.declarations.views import Intervals, Summary
from probestore.errors import ProbestoreError
from probestore.store import results
from probestore.store.cells import SCORES, Cell
from probestore.studies.units import POOLINGS

# The two leading metrics of each kind of probing task. A twin's gain leads only where there is no accuracy.
_COMPARED = (
    Metric("selectivity"),
    Metric("accuracy"),
    Metric("bilstm_accuracy", "BiLSTM accuracy"),
    Metric("gain", unless="accuracy"),
    Metric("f1"),
)


def _with_difference(metric: Metric) -> tuple[Metric, Metric]:
    difference = Metric(f"{metric.name}_difference", headline=True, with_interval=True, unless=metric.unless)
    return replace(metric, headline=True), difference


@dataclass(frozen=True)
class Poolings(OfTask):
    """Each way of making one vector from several subwords, at its own best layer on dev. A difference whose interval
    leaves out zero is unlikely to be chance.
    """

    name, title, version, position = "pooling", "Poolings compared", 1, 60
    dimensions = (OF, CORPUS, MODEL, LANGUAGE, replace(POOLING, variant=False), LAYER, PROBE)
    metrics = tuple(shown for metric in _COMPARED for shown in _with_difference(metric))
    cautions = Probing.cautions
    views = (
        Intervals(
            "Paired differences",
            "Each pooling minus “{against}”, on test.",
            tuple(f"{metric.name}_difference" for metric in _COMPARED),
        ),
        Summary(),
    )
    finding = None

    def plan(self, selection: Selection) -> list[Work]:
        task, planned = selection.study.probing_task(self.of), []
        probing = Probing(seeds=self.seeds, probe=self.probe, task=task)
        for datasets in by(selection.datasets(task), "corpus", "model", "language", of=lambda dataset: dataset.group):
            datasets.sort(key=lambda dataset: POOLINGS["word"].index(dataset.group.pooling))
            if len(datasets) == 1:
                continue
            needs = [work for dataset in datasets for work in probing.plan_dataset(selection, dataset)]
            if scored := [work.cells[0] for work in needs]:
                inputs = [cell.address for cell in scored] + [name for cell in scored for name in cell.inputs]
                slot = scored[0].slot.without("pooling", "layer").at(of=task.name)
                cell = self.scores.cell(slot, list(dict.fromkeys(inputs)))
                planned.append(Work((cell,), partial(self._compare, scored), tuple(needs)))
        if not planned and not selection.failures:
            raise ProbestoreError(
                "Only one pooling is stored, so there is nothing to compare. Run `probestore extract` with "
                "--pooling first --pooling last --pooling mean --pooling first-piece."
            )
        return planned

    def _compare(self, scored: Sequence[Cell], root: Path, cells: Sequence[Cell]) -> Iterator[Output]:
        """Each pooling at its own best layer on dev, against the first."""
        best = results.best_cells([cell.stored(root) for cell in scored])
        best.sort(key=lambda entry: POOLINGS["word"].index(entry.slot.pooling))
        first, rows = best[0], []
        for entry in best:
            place = {"pooling": entry.slot.pooling, "layer": entry.slot.layer, "against": first.slot.pooling}
            place |= entry.read(SCORES).iloc[-1][["coverage", "model_kind", "warning"]].to_dict()
            for metric, ours, theirs in paired(entry, first):
                rows.append(ours.row(metric, **place))
                if entry is not first:
                    rows.append((ours - theirs).row(f"{metric}_difference", **place))
        yield self.output(cells[0], pd.DataFrame(rows).drop(columns="seed_sd").assign(split="test"))
