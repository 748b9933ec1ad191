"""A probe's predictions: making their cells, and scoring them beside the baselines."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.engine.work import Output
from probestore.analysis.inputs.documents import Clusters
from probestore.analysis.inputs.labelled import Dataset, by_fold
from probestore.analysis.methods.bag_of_words import fit_bag_of_words
from probestore.analysis.methods.training import Probe
from probestore.analysis.supervised.estimator_text import written
from probestore.analysis.supervised.trainer import Trainer, check_trial
from probestore.core.resources.names import SCORED
from probestore.core.tasks import metrics
from probestore.core.tasks.baselines import CONTROL, Baseline
from probestore.core.tasks.metrics import Estimate
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.scorers import Labels, Scorer
from probestore.core.tasks.task_metrics import NOVEL
from probestore.store.records import Notes, Result, word_types

Tables = list[pd.DataFrame]  # Predictions, a table for each seed.


@dataclass(frozen=True, kw_only=True)
class FitNotes(Notes):
    constant: bool  # Whether all training vectors were the same.
    training: list[dict[str, Any]]  # The `course` of the probe and then of its control.
    estimator: str = ""  # A user's, as `estimator_text.py` writes it, if it can.


def predict_cells(
    dataset: Dataset,
    trainer: type[Trainer],
    layer: int,
    probe: Probe,
    controlled: bool,
    root: Path,
    cells: Sequence[Result],
) -> Iterator[Output]:
    """One cell for each seed: its predictions on dev and test."""
    by_seed = {cell.slot.seed or 0: cell for cell in cells}
    for own, seeds in dataset.for_seeds(by_seed):
        trials = own.trials(root)
        if trainer.seeds_share_work or len(trials) == 1:
            by_trial = (_predict(trainer(trial, layer, probe), controlled, seeds) for trial in trials)
            for seed, *fits in zip(seeds, *by_trial, strict=True):
                yield joined_fits(by_seed[seed], fits)
            continue
        for seed in seeds:  # Only one fold is held at a time, and each seed is stored before the next begins.
            of_folds = (next(_predict(trainer(trial, layer, probe), controlled, [seed])) for trial in trials)
            yield joined_fits(by_seed[seed], of_folds)


def joined_fits(cell: Result, fits: Iterable[tuple[pd.DataFrame, FitNotes]]) -> Output:
    """A cell from the predictions of each trial."""
    tables, notes = zip(*fits, strict=True)
    training = [course for own in notes for course in own.training]
    return Output({cell.part: pd.concat(tables)}, replace(notes[0], training=training))


def _predict(trainer: Trainer, controlled: bool, seeds: Sequence[int]) -> Iterator[tuple[pd.DataFrame, FitNotes]]:
    """One trial's predictions, for each seed."""
    examples, unit = trainer.examples, trainer.task.unit
    columns = ["row", "sentence", "text", *unit.shown, "gold"]
    items = {split: examples[split].table[columns].assign(split=split) for split in SCORED}
    if unit.recurs:
        known = pd.Index(examples["train"].types.unique())
        items = {split: own.assign(seen=known.get_indexer(examples[split].types) >= 0) for split, own in items.items()}
    for outcomes in trainer.outcomes(seeds, controlled):
        tables = dict(items)
        for (prefix, outcome), split in product(outcomes.items(), SCORED):
            labels = {f"{prefix}gold": outcome.gold[split], f"{prefix}predicted": outcome.predicted[split]}
            tables[split] = tables[split].assign(**labels)
        courses = [outcome.predictor.course for outcome in outcomes.values()]
        notes = FitNotes(constant=trainer.scaler.constant, training=courses, estimator=written(trainer.probe.estimator))
        yield trainer.trial.marked(pd.concat(tables.values())), notes


def predict_from_words(dataset: Dataset, root: Path, cells: Sequence[Result]) -> Iterator[Output]:
    """The bag of words' predictions on dev and test."""
    tables = []
    for trial in dataset.trials(root):
        check_trial(trial)
        train = trial.examples["train"].table
        estimator = fit_bag_of_words(train["text"], train["gold"].to_numpy(), dataset.task.metric.is_numeric)
        for split in SCORED:
            own = trial.examples[split].table
            predicted = estimator.predict(own["text"])
            tables.append(trial.marked(own[["row", "sentence", "gold"]].assign(split=split, predicted=predicted)))
    yield Output({cells[0].part: pd.concat(tables)})


@dataclass(frozen=True)
class ScoredSplit:
    """One split's predictions, of the model and of each baseline that is an encoder."""

    task: Task
    trains: Tables  # One that all seeds share, or each seed's own sample. Each holds every fold's.
    own: Tables
    baselines: Mapping[Baseline, Tables]
    bag_of_words: Tables  # One for each train of sentences, and none for a unit that has a lookup instead.

    def narrowed(self, value: Any, column: str = "split") -> "ScoredSplit":
        """From tables that hold several splits, or several folds."""
        return self._with_each_table(lambda table: table[table[column] == value])

    def in_clusters(self, clusters: Clusters) -> "ScoredSplit":
        return self._with_each_table(clusters.marked)

    def _with_each_table(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> "ScoredSplit":
        baselines = {baseline: list(map(change, tables)) for baseline, tables in self.baselines.items()}
        own, bag_of_words = list(map(change, self.own)), list(map(change, self.bag_of_words))
        return replace(self, own=own, baselines=baselines, bag_of_words=bag_of_words)

    @cached_property
    def scorer(self) -> Scorer:
        return self.task.metric.score(self.own)

    @cached_property
    def _control(self) -> Scorer:
        return self.task.metric.score(self.own, CONTROL.prefix)

    def against_baselines(self) -> dict[str, Estimate]:
        """The score, each baseline's, and the differences."""
        name = self.task.metric.name
        scorers = {CONTROL: self._control} if self.task.baseline == CONTROL else {}
        scorers |= {baseline: self.task.metric.score(tables) for baseline, tables in self.baselines.items()}
        found = {name: self.scorer.headline()}
        for baseline, scorer in scorers.items():
            found[baseline.prefix + name] = scorer.headline()
            found[baseline.difference] = found[name].lead_over(found[baseline.prefix + name])
        return found

    def other_scores(self) -> dict[str, Estimate]:
        return self.scorer.scores() | self._given_train() | self.scorer.further_scores()

    def novel_scores(self, is_novel: NDArray[np.bool_]) -> dict[str, Estimate]:
        """Score the probe and the trivial baselines on those items alone whose sentence is not in train."""
        if not is_novel.any():
            return {}
        name = NOVEL + self.task.metric.name
        found = {name: self.scorer.headline(is_novel)}
        for baseline, labels in self._trivial_guesses.items():
            found[f"{baseline}_{name}"] = replace(self.scorer, predicted=labels[None]).headline(is_novel)
        return {} if np.isnan(found[name].value) else found

    @property
    def train(self) -> pd.DataFrame:
        return self.trains[0]

    def _given_train(self) -> dict[str, Estimate]:
        """The scores that depend on what train holds."""
        if len(self.trains) == 1:
            return self._trivial() | self._seen_and_unseen()
        by_seed = [
            replace(self, trains=[train], own=[own], bag_of_words=self.bag_of_words[seed : seed + 1])._given_train()
            for seed, (train, own) in enumerate(zip(self.trains, self.own, strict=True))
        ]
        shared = (name for name in by_seed[0] if all(name in scores for scores in by_seed))
        return {name: metrics.over_seeds([scores[name] for scores in by_seed]) for name in shared}

    def _guessed(self, guess: Callable[[pd.DataFrame, pd.DataFrame], Labels]) -> Labels:
        """A label for each example. `guess` takes a train, and the examples that are scored after it."""
        trains = by_fold(self.train)
        return np.concatenate([guess(trains[fold], scored) for fold, scored in by_fold(self.own[0]).items()])

    def _usual(self, train: pd.DataFrame, scored: pd.DataFrame) -> Labels:
        return np.full(len(scored), self.task.metric.constant_guess(train["gold"]), object)

    def _looked_up(self, train: pd.DataFrame, scored: pd.DataFrame) -> Labels:
        by_type = self.task.metric.lookup(word_types(train), train["gold"])
        return word_types(scored).map(by_type).fillna(self.task.metric.constant_guess(train["gold"])).to_numpy(object)

    @cached_property
    def _trivial_guesses(self) -> dict[str, Labels]:
        """The predictions of each baseline that needs no model."""
        guesses = {self.task.metric.constant: self._guessed(self._usual)}
        if self.task.unit.recurs:
            guesses["lookup"] = self._guessed(self._looked_up)
        for table in self.bag_of_words:
            guesses["bag_of_words"] = table["predicted"].to_numpy(object)
        return guesses

    def _trivial(self) -> dict[str, Estimate]:
        """What can be had with no model."""
        scorer, guesses, found = self.scorer, self._trivial_guesses, {}
        if not self.task.metric.is_numeric:  # An entity task has it too, over its tags.
            found["majority_accuracy"] = metrics.share(scorer.clusters, scorer.gold == guesses["majority"])
        for baseline, labels in guesses.items():
            scores = replace(scorer, predicted=labels[None]).scores()
            found |= {f"{baseline}_{name}": score for name, score in scores.items()}
        return found

    def _seen_and_unseen(self) -> dict[str, Estimate]:
        """Scores apart for examples that train did and did not hold."""
        if not self.task.unit.recurs:
            return {}
        name, scorer, found = self.task.metric.name, self.scorer, {}
        seen = self.own[0]["seen"].to_numpy()
        parts = {part: among for part, among in (("seen", seen), ("unseen", ~seen)) if among.any()}
        for part, among in parts.items():
            found[f"{part}_{name}"] = scorer.headline(among)
        if self.task.baseline == CONTROL:
            for part, among in parts.items():
                found[f"{part}_{CONTROL.difference}"] = found[f"{part}_{name}"].lead_over(self._control.headline(among))
        if self.task.baseline == CONTROL and not self.task.metric.is_numeric:
            # The best guess for an unseen type is the label that is drawn most often.
            guessed = self._control.gold == self._guessed(self._usual)
            found["control_ceiling"] = metrics.share(scorer.clusters, seen | guessed)
        # Numbers that do not vary among these examples have no score.
        return {name: estimate for name, estimate in found.items() if not np.isnan(estimate.value)}
