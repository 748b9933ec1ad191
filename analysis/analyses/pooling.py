"""Compare poolings: does a probing task's score depend on how a word's subwords are made into one vector?

This analysis trains nothing itself. It has the probing analysis score the stored poolings, and takes each at its best
layer. Each pooling is then compared, by a paired test, with the *reference*: the one that comes first in `POOLINGS`.
That is what "the first pooling" means below.

A *result*, or `cell`, is a stored folder of tables, and its *slot* is its key. One result holds all the poolings of one
model and language. A *dataset* is one model's stored vectors for the task in one language, under one pooling.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from probestore.analysis.analyses.probing import Probing
from probestore.analysis.best import Best
from probestore.analysis.comparison.model_results import ModelResults
from probestore.analysis.comparison.pairing import require_comparable
from probestore.analysis.comparison.result_pair import ResultPair
from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs.probe_datasets import Dataset, group_across_poolings
from probestore.analysis.supervised.probe_choice import choose_probe
from probestore.analysis.supervised.score_rows import Row
from probestore.analysis.supervised.shared_settings import OfTask
from probestore.common.errors import ProbestoreError
from probestore.core.tasks.baselines import BASELINES
from probestore.core.tasks.units import POOLINGS
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Metric
from probestore.declarations.dimensions import CORPUS, LABEL_COLUMN, LANGUAGE, LAYER, MODEL, OF, POOLING, PROBE
from probestore.declarations.views import Intervals, Summary
from probestore.store.query import group_into_curves
from probestore.store.records import Notes, Result, Slot

# The two leading metrics of each kind of probing task. `share` marks a proportion. `gain` is the lead over a copy of
# the model with random weights, and `unless` hides it where there is an accuracy.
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


def _declare_metrics() -> tuple[Metric, ...]:
    """Return each compared metric, followed by its difference from the first pooling."""
    declared = []
    for metric in _COMPARED:
        declared.append(replace(metric, headline=True))
        declared.append(replace(metric, name=f"{metric.name}_difference", label="", headline=True, with_interval=True))
    return tuple(declared)


@dataclass(frozen=True)
class _ChosenWithin(Best):
    """A rule for the best layer that chooses nothing: one result spans all layers, and its rows name the best ones."""

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        return 0


@dataclass(frozen=True)
class Poolings(OfTask):
    """Each way of making one vector from several subwords, at its own best layer on dev for each metric. A
    difference whose interval leaves out zero is unlikely to be chance.
    """

    name = "pooling"
    title = "Poolings compared"
    version = 3  # It rises when the scores change.
    position = 60  # The report's sections are sorted by this.
    methods_text = "Poolings were compared in pairs, each at the layer where it was best on dev in that metric."
    dimensions = (OF, CORPUS, LABEL_COLUMN, MODEL, LANGUAGE, replace(POOLING, variant=False), LAYER, PROBE)
    spans_languages = False  # No result needs the vectors of several languages.
    metrics = _declare_metrics()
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
        """Return the work for each model and language that has two or more of the selected poolings."""
        task = self.find_task(selection)
        selected = group_across_poolings(selection.datasets(task))
        # Poolings that the user did not name may be in an earlier result, and the new one must keep them. `widened`
        # selects every stored pooling.
        stored = group_across_poolings(selection.widened().datasets(task)) if selection.study.poolings else selected
        planned = []
        for place, datasets in selected.items():
            if len(datasets) > 1:
                planned += self._plan_comparison(selection, datasets, stored[place])
        if not planned and not selection.failures:
            raise ProbestoreError(
                "Only one pooling is stored, so there is nothing to compare. Run `probestore extract` with "
                "--pooling first --pooling last --pooling mean --pooling first-piece."
            )
        return planned

    def _plan_comparison(
        self, selection: Selection, selected: Sequence[Dataset], stored: Sequence[Dataset]
    ) -> list[Work]:
        """Return the one piece of work for a model and language, or none if it has no layer to score.

        `selected` has a dataset for each pooling that was asked for, and `stored` one for each that the store holds.
        """
        task = selected[0].task
        slot = selected[0].slot.without("pooling").at(of=task.name, probe=choose_probe(self.probe, task).name)
        # The new result replaces any earlier one, so it must also hold the poolings and layers of the earlier one.
        earlier = selection.shown(self.name, slot)  # The current result under this key, or None.
        layers_by_pooling: defaultdict[str, set[int]] = defaultdict(set)
        if earlier:
            for scores in earlier.read_sources(selection.root):  # The layers' probing scores that it was made from.
                layers_by_pooling[scores.slot.pooling].add(scores.slot.layer or 0)
        adds_layers = False
        for dataset in selected:
            layers = set(selection.layers(dataset.layers, dataset.group))
            adds_layers |= not layers <= layers_by_pooling[dataset.group.pooling]
            layers_by_pooling[dataset.group.pooling] |= layers

        # A run that adds layers or poolings keeps at least as many seeds as the earlier result had.
        seeds = self.with_seeds_of(earlier).seeds if adds_layers else self.seeds
        probing = Probing(seeds=seeds, probe=self.probe, task=task)
        needs = []
        for dataset in sorted(stored, key=lambda dataset: _pooling_order(dataset.group.pooling)):
            needs += probing.plan_layers(selection, dataset, layers_by_pooling[dataset.group.pooling])
        if not needs:
            return []

        layer_scores = [work.cells[0] for work in needs]
        inputs = [scores.address for scores in layer_scores]
        for layer_result in layer_scores:
            inputs += layer_result.inputs
        result = self.scores.cell(slot, list(dict.fromkeys(inputs)))
        return [Work((result,), partial(self._compare, probing, layer_scores), tuple(needs))]

    def _compare(
        self, probing: Probing, layer_scores: Sequence[Result], root: Path, results: Sequence[Result]
    ) -> Iterator[Output]:
        """Yield each pooling's test scores and their differences from the first pooling's, from its layers' scores."""
        declaration = probing.declaration
        stored = [scores.read_stored(root) for scores in layer_scores]
        # Each `ModelResults` holds one pooling's scores at all its layers, and can choose the best layer on dev.
        poolings = [ModelResults(layers[0].slot.model, [layers], declaration) for layers in group_into_curves(stored)]
        poolings.sort(key=lambda pooling: _pooling_order(pooling.first_result.slot.pooling))
        first_notes = poolings[0].best_by_rule[0].entry.notes

        rows: list[Row] = []
        for metric in first_notes.dev:  # The metrics that can choose a layer.
            best_scores = [_take_best_layer(pooling, metric) for pooling in poolings]
            reference = best_scores[0]
            if reference is None:
                continue
            for score in best_scores:
                if score is not None:
                    rows += _make_rows(score, reference)
        notes = Notes(
            seeds=first_notes.seeds,
            train=first_notes.train,
            train_sentences=first_notes.train_sentences,
            recipe=first_notes.recipe,
        )
        yield self.output(results[0], pd.DataFrame(rows).assign(split="test"), notes)


def _pooling_order(pooling: str) -> int:
    return POOLINGS["word"].index(pooling)


def _take_best_layer(pooling: ModelResults, metric: str) -> ModelResults | None:
    """Return one pooling's score in `metric` at the layer that is best on dev, or None if it has no such score.

    A baseline's score is taken at the layer where the probe leads it most: `control_accuracy` goes by `selectivity`.
    That is the probe's accuracy minus its accuracy on a control task, which has a random label for each word type.
    """
    choose_by = metric
    for baseline in BASELINES:
        if metric.startswith(baseline.prefix):
            choose_by = baseline.difference
            break
    score = pooling.select(choose_by, by=choose_by)
    return score.with_metric(metric) if score else None


def _make_rows(score: ModelResults, reference: ModelResults) -> Iterator[Row]:
    """Yield a row for one pooling's score and, unless it is the reference, a row for its difference from that."""
    (member,) = score.members  # The stored result of the chosen layer.
    stored_row = member.rows[member.rows["metric"] == score.metric].iloc[0]
    # `coverage` says whether the model was trained on the language.
    columns = {
        "pooling": member.entry.slot.pooling,
        "layer": member.entry.slot.layer,
        "against": reference.entries[0].slot.pooling,
        **stored_row[["coverage", "model_kind", "warning"]],
    }
    yield columns | stored_row[["metric", "value", "low", "high", "n"]].to_dict()
    if score is not reference:
        pair = ResultPair(score, reference)
        require_comparable(pair)
        warnings = [*pair.warnings(), *member.warnings(score.metric)]
        row = pair.difference().row(f"{score.metric}_difference", **columns)
        del row["seed_sd"]
        yield row | {"warning": score_warnings.encode(warnings)}
