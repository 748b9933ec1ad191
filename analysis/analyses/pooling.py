"""Poolings compared: does the choice of subword change a probing task's answer?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.analysis.analyses.probing import Probing
from probestore.analysis.best import Best
from probestore.analysis.comparison import differences
from probestore.analysis.comparison.sides import Entrant, Side, Team
from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs.labelled import Dataset, by_place
from probestore.analysis.supervised.choice import choose_probe
from probestore.analysis.supervised.shared_settings import OfTask
from probestore.common.errors import ProbestoreError
from probestore.core.tasks.baselines import BASELINES
from probestore.core.tasks.units import POOLINGS
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Declaration, Metric
from probestore.declarations.dimensions import CORPUS, LABEL_COLUMN, LANGUAGE, LAYER, MODEL, OF, POOLING, PROBE
from probestore.declarations.views import Intervals, Summary
from probestore.store.query import curves
from probestore.store.records import Notes, Result, Slot

# The two leading metrics of each kind of probing task. A twin's gain leads only where there is no accuracy.
_COMPARED = (
    Metric("accuracy", share=True),
    Metric("selectivity", share=True),
    Metric("macro_f1", "Macro-F1", share=True),
    Metric("bilstm_accuracy", "BiLSTM accuracy", share=True),
    Metric("f1", share=True),
    Metric("gain", unless="accuracy", share=True),
    Metric("r2", "R²"),
    Metric("spearman"),
)


def _with_difference(metric: Metric) -> tuple[Metric, Metric]:
    difference = replace(metric, name=f"{metric.name}_difference", label="", headline=True, with_interval=True)
    return replace(metric, headline=True), difference


@dataclass(frozen=True)
class _ChosenWithin(Best):
    """A cell spans the layers, and its rows name those that it chose."""

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        return 0


@dataclass(frozen=True)
class Poolings(OfTask):
    """Each way of making one vector from several subwords, at its own best layer on dev for each metric. A
    difference whose interval leaves out zero is unlikely to be chance.
    """

    name, title, version, position = "pooling", "Poolings compared", 3, 60
    dimensions = (OF, CORPUS, LABEL_COLUMN, MODEL, LANGUAGE, replace(POOLING, variant=False), LAYER, PROBE)
    spans_languages = False
    metrics = tuple(shown for metric in _COMPARED for shown in _with_difference(metric))
    cautions = Probing.cautions
    best = _ChosenWithin()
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
        task, planned = self.task_in(selection), []
        asked = by_place(selection.datasets(task))
        stored = by_place(selection.widened().datasets(task)) if selection.study.poolings else asked
        for place, datasets in asked.items():
            if len(datasets) > 1:
                planned += self._plan_place(selection, datasets, stored[place])
        if not planned and not selection.failures:
            raise ProbestoreError(
                "Only one pooling is stored, so there is nothing to compare. Run `probestore extract` with "
                "--pooling first --pooling last --pooling mean --pooling first-piece."
            )
        return planned

    def _plan_place(self, selection: Selection, asked: Sequence[Dataset], stored: Sequence[Dataset]) -> list[Work]:
        task = asked[0].task
        slot = asked[0].slot.without("pooling").at(of=task.name, probe=choose_probe(self.probe, task).name)
        # One cell holds all the poolings and layers, so it keeps those that it had.
        earlier = selection.shown(self.name, slot)
        had: dict[str, set[int]] = {}
        for probed in earlier.sources(selection.root) if earlier else ():
            had.setdefault(probed.slot.pooling, set()).add(probed.slot.layer or 0)
        layers = {own.group.pooling: set(selection.layers(own.layers, own.group)) for own in asked}
        adds = any(own - had.get(pooling, set()) for pooling, own in layers.items())
        probing = Probing(seeds=(self.covering(earlier) if adds else self).seeds, probe=self.probe, task=task)
        needs = [
            work
            for own in sorted(stored, key=lambda dataset: POOLINGS["word"].index(dataset.group.pooling))
            for work in probing.plan_layers(
                selection, own, layers.get(own.group.pooling, set()) | had.get(own.group.pooling, set())
            )
        ]
        if not (scored := [work.cells[0] for work in needs]):
            return []
        inputs = [cell.address for cell in scored] + [name for cell in scored for name in cell.inputs]
        cell = self.scores.cell(slot, list(dict.fromkeys(inputs)))
        return [Work((cell,), partial(self._compare, probing, scored), tuple(needs))]

    def _compare(
        self, probing: Probing, scored: Sequence[Result], root: Path, cells: Sequence[Result]
    ) -> Iterator[Output]:
        """Each pooling against the first."""
        declaration = probing.declaration
        entrants = [Entrant(curve, declaration) for curve in curves(cell.stored(root) for cell in scored)]
        entrants.sort(key=lambda entrant: POOLINGS["word"].index(entrant.cells[0].slot.pooling))
        usual, rows = entrants[0].usual, []
        for metric in usual.entry.notes.dev:
            # A baseline's score stands at the layer of the difference that it is a term of.
            chooser = next((own.difference for own in BASELINES if metric.startswith(own.prefix)), metric)
            sides = (Team(entrant.model, [entrant]).side(chooser, by=chooser) for entrant in entrants)
            first, *others = (side.with_metric(metric) if side else None for side in sides)
            if first:
                rows += [row for side in (first, *others) if side for row in _rows(side, first, declaration)]
        notes = usual.entry.notes
        own = Notes(seeds=notes.seeds, train=notes.train, train_sentences=notes.train_sentences, recipe=notes.recipe)
        yield self.output(cells[0], pd.DataFrame(rows).assign(split="test"), own)


def _rows(side: Side, first: Side, declaration: Declaration) -> Iterator[dict[str, Any]]:
    (member,) = side.members
    stored = member.rows[member.rows["metric"] == side.metric].iloc[0]
    place = {"pooling": member.entry.slot.pooling, "layer": member.entry.slot.layer}
    place |= {"against": first.entries[0].slot.pooling, **stored[["coverage", "model_kind", "warning"]]}
    yield place | stored[["metric", "value", "low", "high", "n"]].to_dict()
    if side is not first:
        warnings = [*differences.doubts(side, first, declaration), *member.warnings(side.metric)]
        row = differences.difference(side, first).row(f"{side.metric}_difference", **place)
        del row["seed_sd"]
        yield row | {"warning": score_warnings.encode(warnings)}
