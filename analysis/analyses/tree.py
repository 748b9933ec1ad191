"""Dependency trees: fit the structural probe on each layer, and score its trees beside two baselines.

The baselines are the chain that joins each word to the next, and the same probe on the model's *twin*, a copy with
random weights. The work has two steps: `_predict_trees` stores each seed's predictions (*fits*), and `Tree._score`
scores one layer from them. The fitting and the metrics are in `supervised/tree_trainer.py`.

- A *dataset* is one model's stored vectors for one treebank and language.
- A *trial* is one train, dev and test: the stored splits, or one fold.
- A *result*, or `cell`, is a stored folder of tables. Its *slot* is its key, and its *notes* are facts kept beside it.
- A *cluster* is a sentence or a document: what the intervals resample.

`resamples.as_tables` keeps the scores' bootstrap draws, so that `probestore compare` can test differences later.
"""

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
from probestore.analysis.inputs import score_context
from probestore.analysis.inputs.probe_datasets import FOLD, Dataset
from probestore.analysis.supervised import fit_warnings
from probestore.analysis.supervised.fits import MODEL_FITS, Fits, add_mixtures, score_dev_by_fold, select_rows
from probestore.analysis.supervised.predicting import FitNotes, TrialPredictions, index_by_seed, join_trials
from probestore.analysis.supervised.probe_choice import probe_identity
from probestore.analysis.supervised.score_rows import join_splits, tabulate_split, to_rows
from probestore.analysis.supervised.shared_settings import WithFolds
from probestore.analysis.supervised.tree_trainer import (
    RANK,
    TreeProbe,
    TreeTrainer,
    check_tree_scores,
    score_adjacent_baseline,
    score_trees,
)
from probestore.core.resources.names import SCORED_SPLITS
from probestore.core.settings.registry import Needs
from probestore.core.tasks.baselines import TWIN
from probestore.core.tasks.estimates import Estimate
from probestore.core.tasks.probing_tasks import Task
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, FOLDS, LABEL_COLUMN, LANGUAGE, LAYER, MODEL, POOLING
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

    name = "tree"
    title = "Dependency trees"
    version = 2  # It rises when the scores change.
    position = 12  # The report's sections are sorted by this.
    needs = Needs(task="tree")
    dimensions = (CORPUS, LABEL_COLUMN, MODEL, LANGUAGE, FOLDS, POOLING, LAYER)
    spans_languages = False  # No result needs the vectors of several languages.
    metrics = (
        Metric(
            "uuas",
            "UUAS",
            headline=True,
            compared=True,
            baselines=("untrained_uuas", "adjacent_uuas"),
            terms=("uuas", "adjacent_uuas"),
            statement="{score} of the trees' edges are found",
        ),
        Metric(
            "adjacent_uuas", "Adjacent words' UUAS", headline=True, model_free=True, called="a chain of adjacent words"
        ),
        Metric("untrained_uuas", "Untrained twin's UUAS", headline=True, called="the untrained twin"),
        Metric("spearman", headline=True, compared=True, baselines=("untrained_spearman", "adjacent_spearman")),
        Metric("adjacent_spearman", "Adjacent words' Spearman", headline=True, model_free=True),
        Metric("untrained_spearman", "Untrained twin's Spearman"),
    )
    cautions = (*fit_warnings.KINDS, fit_warnings.NO_PUNCTUATION)
    best = BestOnDev("uuas")
    views = (LayerCurves("By layer", "Dashed lines are baselines.", ("uuas", "spearman")), Summary(), Trees())
    finding = Finding(
        "UUAS on test, at the layer that was best on dev.",
        question="Can a probe read a sentence's dependency tree from a layer?",
    )
    methods_text = (
        f"Trees are read by the structural probe of Hewitt and Manning (2019), of rank {RANK}, stopped on dev. UUAS is "
        "that of the minimum spanning tree, without words tagged PUNCT, and chose the layer on dev. Spearman's "
        "correlation of distances is averaged over words, then over the sentence lengths from 5 to 50."
    )

    @classmethod
    def offered(cls, tasks: Sequence[Task]) -> list[Self]:
        return [cls() for task in tasks if task.holds == "heads"]  # The task whose labels are each word's head.

    def plan(self, selection: Selection) -> Iterator[Work]:
        """Yield the work for each selected model, language and layer."""
        for dataset in self.whole_datasets(selection, selection.study.probing_task(self.name)):
            twin = selection.baselines(dataset).get(TWIN)
            layers = selection.layers(dataset.layers, dataset.group)
            planned = [self._plan_layer(dataset, twin, layer) for layer in layers]
            # Under cross-validation, this also scores each fold at its own best layer.
            yield from add_mixtures(planned, dataset.group.depth, partial(self._score, dataset))

    def _plan_layer(self, dataset: Dataset, twin: Dataset | None, layer: int) -> Work:
        """Return the work that scores one layer. It needs the fits of the model and, if that is stored, of its twin."""
        needs = {MODEL_FITS: self._plan_fits(dataset, layer)}
        inputs = dataset.inputs_of_scores
        if twin and layer in twin.layers:
            needs[TWIN.name] = self._plan_fits(twin, layer)
            inputs += twin.inputs_of_scores
        fits = Fits.from_work(needs)
        settings = fits.settings | {"training": score_context.training_identity(dataset.group)}
        result = self.scores.cell(dataset.slot.at(layer=layer), inputs, settings, fits.addresses)
        return Work((result,), partial(self._score, dataset, fits), tuple(needs.values()))

    def _plan_fits(self, dataset: Dataset, layer: int) -> Work:
        """Return the work that fits the probe on one layer for each seed, and stores its predictions."""
        slots = [dataset.slot.at(layer=layer, seed=seed) for seed in range(self.seeds)]
        results = tuple(self.fits.cell(slot, dataset.inputs, {"rank": RANK}) for slot in slots)
        return Work(results, partial(_predict_trees, dataset, layer), memory=dataset.memory)

    def _score(self, dataset: Dataset, fits: Fits, root: Path, results: Sequence[Result]) -> Iterator[Output]:
        """Yield one layer's scores on dev and test, from the stored predictions."""
        model_predictions = fits.read_predictions(root, MODEL_FITS)
        twin_predictions = fits.read_predictions(root, TWIN.name)
        fit_notes = fits.read_notes(root, MODEL_FITS, TWIN.name)
        score_tables = []
        estimates = {}
        for split in SCORED_SPLITS:
            clusters = dataset.clusters(root, split)
            model_tables = [
                clusters.with_cluster_column(table) for table in select_rows(model_predictions, "split", split)
            ]
            twin_tables = [
                clusters.with_cluster_column(table) for table in select_rows(twin_predictions, "split", split)
            ]
            # Under cross-validation the intervals are widened, since the folds share training text.
            estimates[split] = dataset.widen_for_folds(_score_with_baselines(model_tables, twin_tables))
            warnings = dataset.warnings(root, split, layers_in(results[0].slot))
            warnings += fit_warnings.check_training(fit_notes)
            warnings += check_tree_scores(estimates[split], model_tables[0])
            score_tables.append(tabulate_split(to_rows(estimates[split]), split, warnings))

        def score_fold(fold: int) -> dict[str, float]:
            fold_tables = select_rows(select_rows(model_predictions, "split", "dev"), FOLD, fold)
            return {name: estimate.value for name, estimate in score_trees(fold_tables).items()}

        trains = [trial.examples["train"] for trial in dataset.trials(root)]
        notes = replace(
            self.training_notes(dataset, trains, probe_identity(TreeProbe())),
            # `labels` and `documents` are hashes of the test data, which show whether two results can be compared.
            labels=dataset.fingerprint("test"),
            documents=dataset.clusters(root, "test").fingerprint,
            fits=[fit.address for fit in fits.results[MODEL_FITS]],
            seeds=len(model_predictions),
            dev_by_fold=score_dev_by_fold(model_predictions[0], score_fold),
            ranked_by="uuas",
        )
        yield self.output(results[0], join_splits(score_tables, dataset.group), notes, **resamples.as_tables(estimates))


def _score_with_baselines(
    model_tables: Sequence[pd.DataFrame], twin_tables: Sequence[pd.DataFrame]
) -> dict[str, Estimate]:
    """Return the scores of the model and its baselines, from each seed's predictions. `twin_tables` may be empty."""
    scores = score_trees(model_tables) | score_adjacent_baseline(model_tables[0])
    if twin_tables:
        scores |= score_trees(twin_tables, TWIN.prefix)
        scores[TWIN.difference] = scores["uuas"] - scores[f"{TWIN.prefix}uuas"]  # It is named `gain`.
    return scores


def _predict_trees(dataset: Dataset, layer: int, root: Path, results: Sequence[Result]) -> Iterator[Output]:
    """Fit the probe for the seed of each of `results`, and yield its predictions, over all folds if there are any."""
    result_by_seed = index_by_seed(results)
    for seed, trainers in TreeTrainer.for_each_seed(dataset.trials(root), layer, TreeProbe(), list(result_by_seed)):
        by_trial = [_predict_trial(trainer, seed) for trainer in trainers]
        yield join_trials(result_by_seed[seed], by_trial)


def _predict_trial(trainer: TreeTrainer, seed: int) -> TrialPredictions:
    """Fit the probe on one trial's train, and return its predictions on that trial's dev and test."""
    predictor = trainer.fit(trainer.gold_labels(), seed)
    tables = []
    for split in SCORED_SPLITS:
        table = predictor.predict(trainer.examples[split], trainer.features[split])
        tables.append(table.assign(split=split))
    summary = {"epochs": predictor.epochs, "converged": predictor.converged}
    notes = FitNotes(constant=trainer.scaler.constant, training=[summary])
    return trainer.trial.with_fold_column(pd.concat(tables)), notes
