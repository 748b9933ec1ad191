"""Dependency trees: the structural probe, beside the chain of adjacent words and the untrained twin."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import pandas as pd

from probestore.analysis import resamples
from probestore.analysis.best import BestOnDev
from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import context
from probestore.analysis.inputs.labelled import FOLD, Dataset
from probestore.analysis.supervised import fit_warnings
from probestore.analysis.supervised.choice import probe_identity
from probestore.analysis.supervised.fits import OWN, Fits, dev_by_fold, with_mixtures
from probestore.analysis.supervised.probe_predictions import FitNotes, joined_fits
from probestore.analysis.supervised.shared_settings import WithFolds
from probestore.analysis.supervised.tree_trainer import (
    RANK,
    TreeProbe,
    TreeTrainer,
    adjacent_predictions,
    tree_cautions,
    tree_scores,
)
from probestore.core.resources.names import SCORED
from probestore.core.settings.registry import Needs
from probestore.core.tasks.baselines import TWIN
from probestore.core.tasks.metrics import Estimate
from probestore.core.tasks.probing_tasks import Task
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, FOLDS, LABEL_COLUMN, LANGUAGE, LAYER, MODEL, POOLING
from probestore.declarations.score_warnings import ScoreWarning
from probestore.declarations.views import LayerCurves, Summary, Trees
from probestore.store.query import layers_in
from probestore.store.records import Result


@dataclass(frozen=True)
class Tree(WithFolds):
    """A projection is fitted so that the squared distance between two words is their distance in the dependency tree.
    UUAS is the share of the true edges that the shortest tree through the projected words has, whatever their direction
    and without punctuation. Read it against its baselines: joining each word to the next gets many edges right, and
    the untrained twin knows the words' positions too.
    """

    name, title, version, position = "tree", "Dependency trees", 2, 12
    needs = Needs(task="tree")
    dimensions = (CORPUS, LABEL_COLUMN, MODEL, LANGUAGE, FOLDS, POOLING, LAYER)
    spans_languages = False
    metrics = (
        Metric(
            "uuas",
            "UUAS",
            headline=True,
            compared=True,
            baselines=("untrained_uuas", "adjacent_uuas"),
            terms=("uuas", "adjacent_uuas"),
        ),
        Metric("adjacent_uuas", "Adjacent words' UUAS", headline=True, model_free=True),
        Metric("untrained_uuas", "Untrained twin's UUAS", headline=True),
        Metric("spearman", headline=True, compared=True, baselines=("untrained_spearman", "adjacent_spearman")),
        Metric("adjacent_spearman", "Adjacent words' Spearman", headline=True, model_free=True),
        Metric("untrained_spearman", "Untrained twin's Spearman"),
    )
    cautions = (*fit_warnings.KINDS, fit_warnings.NO_PUNCTUATION)
    best = BestOnDev("uuas")
    views = (LayerCurves("By layer", "Dashed lines are baselines.", ("uuas", "spearman")), Summary(), Trees())
    finding = Finding("UUAS on test, at the layer that was best on dev.")
    methods_text = (
        f"Trees are read by the structural probe of Hewitt and Manning (2019), of rank {RANK}, stopped on dev. UUAS is "
        "that of the minimum spanning tree, without words tagged PUNCT, and chose the layer on dev. Spearman's "
        "correlation of distances is averaged over words, then over the sentence lengths from 5 to 50."
    )

    @classmethod
    def offered(cls, tasks: Sequence[Task]) -> list[Self]:
        return [cls() for task in tasks if task.holds == "heads"]

    def plan(self, selection: Selection) -> Iterator[Work]:
        for dataset in self.whole_datasets(selection, selection.study.probing_task(self.name)):
            twin, planned = selection.baselines(dataset).get(TWIN), []
            score = partial(self._score, dataset)
            for layer in selection.layers(dataset.layers, dataset.group):
                probed = {OWN: dataset} | ({TWIN.name: twin} if twin and layer in twin.layers else {})
                needs = {name: self._plan_fits(own, layer) for name, own in probed.items()}
                fits, inputs = Fits.planned(needs), [name for own in probed.values() for name in own.inputs_of_scores]
                settings = fits.settings | {"training": context.training_identity(dataset.group)}
                cell = self.scores.cell(dataset.slot.at(layer=layer), inputs, settings, fits.addresses)
                planned.append(Work((cell,), partial(score, fits), tuple(needs.values())))
            yield from with_mixtures(planned, dataset.group.depth, score)

    def _plan_fits(self, dataset: Dataset, layer: int) -> Work:
        slots = (dataset.slot.at(layer=layer, seed=seed) for seed in range(self.seeds))
        cells = tuple(self.fits.cell(slot, dataset.inputs, {"rank": RANK}) for slot in slots)
        return Work(cells, partial(_predict_cells, dataset, layer), memory=dataset.memory)

    def _score(self, dataset: Dataset, fits: Fits, root: Path, cells: Sequence[Result]) -> Iterator[Output]:
        own, twin, fit_notes = fits.tables(root, OWN), fits.tables(root, TWIN.name), fits.notes(root, OWN, TWIN.name)
        parts, estimates = [], {}
        for split in SCORED:
            clusters = dataset.clusters(root, split)
            scored, of_twin = ([clusters.marked(table) for table in _of(tables, split)] for tables in (own, twin))
            found = estimates[split] = dataset.widened(_beside_baselines(scored, of_twin))
            warnings: list[ScoreWarning] = dataset.cautions(root, split, layers_in(cells[0].slot))
            warnings += fit_warnings.of_training(fit_notes)
            warnings += tree_cautions(found, scored[0])
            rows = pd.DataFrame([estimate.row(metric) for metric, estimate in found.items()])
            parts.append(rows.assign(split=split, warning=score_warnings.encode(warnings)))
        scores = pd.concat(parts).assign(**context.training_facts(dataset.group), depth=dataset.group.depth - 1)

        def on_dev(fold: int) -> dict[str, float]:
            found = tree_scores([table[table[FOLD] == fold] for table in _of(own, "dev")])
            return {name: estimate.value for name, estimate in found.items()}

        trains = [trial.examples["train"] for trial in dataset.trials(root)]
        notes = replace(
            self.training_notes(dataset, trains, probe_identity(TreeProbe())),
            labels=dataset.fingerprint("test"),
            documents=dataset.clusters(root, "test").fingerprint,
            fits=[cell.address for cell in fits.cells[OWN]],
            seeds=len(own),
            dev_by_fold=dev_by_fold(own[0], on_dev),
            ranked_by="uuas",
        )
        yield self.output(cells[0], scores, notes, **resamples.tables(estimates))


def _of(tables: Sequence[pd.DataFrame], split: str) -> list[pd.DataFrame]:
    return [table[table["split"] == split] for table in tables]


def _beside_baselines(own: Sequence[pd.DataFrame], twin: Sequence[pd.DataFrame]) -> dict[str, Estimate]:
    found = tree_scores(own) | tree_scores([adjacent_predictions(own[0])], "adjacent_")
    if twin:
        found |= tree_scores(twin, TWIN.prefix)
        found[TWIN.difference] = found["uuas"] - found[f"{TWIN.prefix}uuas"]
    return found


def _predict_cells(dataset: Dataset, layer: int, root: Path, cells: Sequence[Result]) -> Iterator[Output]:
    by_seed = {cell.slot.seed or 0: cell for cell in cells}
    for seed, trainers in TreeTrainer.for_seeds(dataset.trials(root), layer, TreeProbe(), list(by_seed)):
        yield joined_fits(by_seed[seed], (_predict(trainer, seed) for trainer in trainers))


def _predict(trainer: TreeTrainer, seed: int) -> tuple[pd.DataFrame, FitNotes]:
    predictor = trainer.fit(trainer.gold(), seed)
    tables = [
        predictor.predict(trainer.examples[split], trainer.features[split]).assign(split=split) for split in SCORED
    ]
    course = {"epochs": predictor.epochs, "converged": predictor.converged}
    notes = FitNotes(constant=trainer.scaler.constant, training=[course])
    return trainer.trial.marked(pd.concat(tables)), notes
