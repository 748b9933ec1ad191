"""Score a probe's stored predictions beside its baselines. The probing analysis calls this for dev and for test.

There are three sorts of baseline:

- The *control task*, in which each word type has a random label. Its predictions are columns of the probe's own table.
- *Encoders* that are probed like the model: its *twin* (a copy with random weights), and a random BiLSTM.
  For pairs, so is the model itself on each text alone.
- *Trivial* baselines that need no vectors: the commonest label or the mean, a lookup of each word's commonest label in
  train, and a bag of words.

Every score is an `Estimate`, which has a value and an interval. A scorer's `headline` is the score in the task's own
metric, on all items or on those of a mask. An *item* is what has a label, such as a word or a sentence, and `gold` is
its true label.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.inputs.documents import Clusters
from probestore.analysis.inputs.probe_datasets import split_by_fold
from probestore.core.tasks import metrics
from probestore.core.tasks.baselines import CONTROL, Baseline
from probestore.core.tasks.estimates import Estimate, over_seeds
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.scorers import Labels, Scorer
from probestore.core.tasks.task_metrics import NOVEL
from probestore.store.records import word_types

Tables = list[pd.DataFrame]


@dataclass(frozen=True)
class ScoredSplit:
    """The predictions of a probe and its baselines. `select` narrows them to one split, which can then be scored.

    Attributes
    ----------
    trains
        The training examples: one table that all seeds share or, for a learning curve, each seed's own sample.
        Under cross-validation a table holds the train of every fold.
    predictions
        The probe's predictions on the model's vectors, a table for each seed.
    baselines
        The same, for each baseline that is an encoder.
    bag_of_words
        That baseline's predictions, a table for each of `trains`. Empty for a task on words, which has the lookup.
    """

    task: Task
    trains: Tables
    predictions: Tables
    baselines: Mapping[Baseline, Tables]
    bag_of_words: Tables

    def select(self, column: str, value: Any) -> "ScoredSplit":
        """Keep only the predictions that have this value in a column, such as one split's or one fold's."""
        return self._map_predictions(lambda table: table[table[column] == value])

    def with_clusters(self, clusters: Clusters) -> "ScoredSplit":
        """Mark each prediction with the sentence or document that the bootstrap draws it with, for the intervals."""
        return self._map_predictions(clusters.with_cluster_column)

    def _map_predictions(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> "ScoredSplit":
        """Apply `change` to every table of predictions."""
        return replace(
            self,
            predictions=list(map(change, self.predictions)),
            baselines={baseline: list(map(change, tables)) for baseline, tables in self.baselines.items()},
            bag_of_words=list(map(change, self.bag_of_words)),
        )

    @cached_property
    def scorer(self) -> Scorer:
        """Scores the probe's predictions on the real task."""
        return self.task.metric.make_scorer(self.predictions)

    @cached_property
    def _control_scorer(self) -> Scorer:
        return self.task.metric.make_scorer(self.predictions, CONTROL.prefix)

    def score_against_baselines(self) -> dict[str, Estimate]:
        """Return the task's main score, that of the control and of each encoder, and the probe's lead over each."""
        scorers = {}
        if self.task.baseline == CONTROL:
            scorers[CONTROL] = self._control_scorer
        for baseline, tables in self.baselines.items():
            scorers[baseline] = self.task.metric.make_scorer(tables)

        metric = self.task.metric.name
        scores = {metric: self.scorer.headline()}
        for baseline, scorer in scorers.items():
            baseline_score = scorer.headline()
            scores[baseline.prefix + metric] = baseline_score
            scores[baseline.difference] = scores[metric].lead_over(baseline_score)  # Such as `selectivity` or `gain`.
        return scores

    def other_scores(self) -> dict[str, Estimate]:
        """Return the probe's scores in every metric, on seen and unseen words, and the trivial baselines' scores."""
        return self.scorer.scores() | self._score_given_train() | self.scorer.further_scores()

    def novel_scores(self, is_novel: NDArray[np.bool_]) -> dict[str, Estimate]:
        """Score the probe and the trivial baselines on only those items whose sentence is not in train."""
        if not is_novel.any():
            return {}
        name = NOVEL + self.task.metric.name  # Such as `novel_accuracy`.
        scores = {name: self.scorer.headline(is_novel)}
        if np.isnan(scores[name].value):
            return {}
        for baseline, labels in self._trivial_predictions.items():
            scores[f"{baseline}_{name}"] = self._make_scorer(labels).headline(is_novel)
        return scores

    def _make_scorer(self, predicted: Labels) -> Scorer:
        """Return a scorer for other predictions of the same items. They count as one seed's."""
        return replace(self.scorer, predicted=predicted[np.newaxis])

    def _score_given_train(self) -> dict[str, Estimate]:
        """Return the scores that depend on what train holds. If each seed has its own train, average over them."""
        if len(self.trains) == 1:
            return self._score_trivial_baselines() | self._score_seen_and_unseen()
        by_seed = []
        for seed, (train, predictions) in enumerate(zip(self.trains, self.predictions, strict=True)):
            bag_of_words = self.bag_of_words[seed : seed + 1]  # It may be empty.
            one_seed = replace(self, trains=[train], predictions=[predictions], bag_of_words=bag_of_words)
            by_seed.append(one_seed._score_given_train())
        averaged = {}
        for name in by_seed[0]:
            if all(name in scores for scores in by_seed):
                averaged[name] = over_seeds([scores[name] for scores in by_seed])
        return averaged

    @cached_property
    def _trivial_predictions(self) -> dict[str, Labels]:
        """The predictions of each trivial baseline, by its name."""
        # The constant guess is named "majority", or "mean" for numbers, or "every_label" for sets of labels.
        predictions = {self.task.metric.constant: self._predict_each_fold(self._predict_constant)}
        if self.task.unit.recurs:  # The same text comes up many times, as words do and sentences do not.
            predictions["lookup"] = self._predict_each_fold(self._predict_by_lookup)
        if self.bag_of_words:
            predictions["bag_of_words"] = self.bag_of_words[-1]["predicted"].to_numpy(object)
        return predictions

    def _predict_each_fold(self, predict: Callable[[pd.DataFrame, pd.DataFrame], Labels]) -> Labels:
        """Return a label for each item. `predict` takes a fold's train, and the items that the fold scores."""
        trains = split_by_fold(self.trains[0])
        items_by_fold = split_by_fold(self.predictions[0])
        return np.concatenate([predict(trains[fold], items) for fold, items in items_by_fold.items()])

    def _predict_constant(self, train: pd.DataFrame, items: pd.DataFrame) -> Labels:
        """Predict train's commonest label, or its mean, for every item."""
        return np.full(len(items), self.task.metric.constant_guess(train["gold"]), object)

    def _predict_by_lookup(self, train: pd.DataFrame, items: pd.DataFrame) -> Labels:
        """Predict each word's commonest label, or its mean, in train. An unseen word gets the constant guess."""
        label_by_type = self.task.metric.lookup(word_types(train), train["gold"])
        fallback = self.task.metric.constant_guess(train["gold"])
        return word_types(items).map(label_by_type).fillna(fallback).to_numpy(object)

    def _score_trivial_baselines(self) -> dict[str, Estimate]:
        """Return each trivial baseline's scores, under names such as `lookup_accuracy`."""
        scores = {}
        # An entity task, scored by F1, also gets this accuracy over its tags.
        if "majority" in self._trivial_predictions:
            is_right = self.scorer.gold == self._trivial_predictions["majority"]
            scores["majority_accuracy"] = metrics.share(self.scorer.clusters, is_right)
        for baseline, labels in self._trivial_predictions.items():
            for name, score in self._make_scorer(labels).scores().items():
                scores[f"{baseline}_{name}"] = score
        return scores

    def _score_seen_and_unseen(self) -> dict[str, Estimate]:
        """Return separate scores for the words that are in train and for the others.

        A control task with classes also gets `control_ceiling`, the best accuracy that it can expect.
        """
        if not self.task.unit.recurs:
            return {}
        metric = self.task.metric
        is_seen = self.predictions[0]["seen"].to_numpy()
        masks = {"seen": is_seen, "unseen": ~is_seen}
        masks = {part: mask for part, mask in masks.items() if mask.any()}
        scores = {f"{part}_{metric.name}": self.scorer.headline(mask) for part, mask in masks.items()}

        if self.task.baseline == CONTROL:
            for part, mask in masks.items():
                control_score = self._control_scorer.headline(mask)
                scores[f"{part}_{CONTROL.difference}"] = scores[f"{part}_{metric.name}"].lead_over(control_score)
            if not metric.is_numeric:
                # At best, a control memorises the seen words, and gives the others the label that is drawn most often.
                is_guessed = self._control_scorer.gold == self._predict_each_fold(self._predict_constant)
                scores["control_ceiling"] = metrics.share(self.scorer.clusters, is_seen | is_guessed)
        # A regression's score is NaN if its labels do not vary among the seen words, or among the unseen ones.
        return {name: estimate for name, estimate in scores.items() if not np.isnan(estimate.value)}
