"""Fit probes, and return their predictions on dev and test. `analysis/engine/` runs this, and stores what it yields.

Predictions are stored as one *result* (a folder of tables) for each layer and seed, and are scored in a later step.

- A *dataset* is one model's stored vectors for one task in one language.
- A *trial* is one train, dev and test: the stored splits, or one fold. A result holds the predictions of every fold.
- A *control* is a second probe, trained on a random label for each word type.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.analysis.engine.work import Output
from probestore.analysis.inputs.probe_datasets import Dataset
from probestore.analysis.methods.bag_of_words import Texts, fit_bag_of_words
from probestore.analysis.methods.targets import LabelSets
from probestore.analysis.methods.training import Probe
from probestore.analysis.supervised import estimator_text
from probestore.analysis.supervised.trainer import Trainer, check_trial
from probestore.core.resources.names import SCORED_SPLITS
from probestore.store.records import CONTEXT_COLUMNS, SECOND_TEXT, Notes, Result


@dataclass(frozen=True, kw_only=True)
class FitNotes(Notes):
    """What is stored beside a probe's predictions."""

    constant: bool  # Whether all training vectors were the same.
    training: list[dict[str, Any]]  # For each trial, the probe's `training_summary`, and then any control's.
    estimator: str = ""  # A user's estimator, if `estimator_text.write` can write it.


TrialPredictions = tuple[pd.DataFrame, FitNotes]  # What one seed gives on one trial.


def index_by_seed(results: Sequence[Result]) -> dict[int, Result]:
    """Return the results by the seed in each one's key (`slot`)."""
    return {result.slot.seed or 0: result for result in results}


def predict_with_probe(
    dataset: Dataset,
    trainer_class: type[Trainer],
    layer: int,
    probe: Probe,
    with_control: bool,
    root: Path,
    results: Sequence[Result],
) -> Iterator[Output]:
    """Fit the probe for the seed of each of `results`, and yield its predictions. `root` is the store's folder."""
    result_by_seed = index_by_seed(results)
    # All seeds share one train, except for a learning curve, where each seed draws its own sample of train.
    for sampled, seeds in dataset.for_seeds(result_by_seed):
        trials = sampled.trials(root)
        if trainer_class.seeds_share_work or len(trials) == 1:  # Ridge fits all its seeds in one pass.
            # One trainer for each trial serves all the seeds.
            by_trial = [_predict_trial(trainer_class(trial, layer, probe), with_control, seeds) for trial in trials]
            for seed in seeds:
                yield join_trials(result_by_seed[seed], [next(predictions) for predictions in by_trial])
        else:
            # Only one fold is in memory at a time, and each seed is stored before the next begins.
            for seed in seeds:
                folds: list[TrialPredictions] = []
                for trial in trials:
                    folds.extend(_predict_trial(trainer_class(trial, layer, probe), with_control, [seed]))
                yield join_trials(result_by_seed[seed], folds)


def join_trials(result: Result, by_trial: Iterable[TrialPredictions]) -> Output:
    """Return the content of one seed's result, from its predictions on each trial."""
    tables, all_notes = zip(*by_trial, strict=True)
    training = []
    for notes in all_notes:
        training += notes.training
    # A result's main table is named after its `part`: its kind, such as "predictions".
    return Output({result.part: pd.concat(tables)}, replace(all_notes[0], training=training))


def _predict_trial(trainer: Trainer, with_control: bool, seeds: Sequence[int]) -> Iterator[TrialPredictions]:
    """Yield each seed's predictions on the trainer's trial. A control adds `control_gold` and `control_predicted`."""
    items = {split: _describe_items(trainer, split) for split in SCORED_SPLITS}
    for outcomes in trainer.fit_and_predict(seeds, with_control):
        tables = []
        for split in SCORED_SPLITS:
            columns = {}
            for prefix, outcome in outcomes.items():
                columns[f"{prefix}gold"] = outcome.gold[split]
                columns[f"{prefix}predicted"] = outcome.predicted[split]
            tables.append(items[split].assign(**columns))
        notes = FitNotes(
            constant=trainer.scaler.constant,
            training=[outcome.predictor.training_summary for outcome in outcomes.values()],
            estimator=estimator_text.write(trainer.probe.estimator),
        )
        yield trainer.trial.with_fold_column(pd.concat(tables)), notes


def _describe_items(trainer: Trainer, split: str) -> pd.DataFrame:
    """Return the columns of a split's predictions that are the same for every seed."""
    unit = trainer.task.unit
    examples = trainer.examples[split]
    # The unit is what has a label, such as a word or an arc. `unit.shown` names its further columns, such as an arc's
    # `head_word`. `row` is the example's row among the stored vectors, and `gold` is its true label.
    items = examples.table.filter(["row", "sentence", "text", *CONTEXT_COLUMNS, *unit.shown, "gold"])
    items = items.assign(split=split)
    if unit.recurs:  # The same word can be in train too, and `seen` says whether it is.
        train_types = pd.Index(trainer.examples["train"].types.unique())
        items = items.assign(seen=train_types.get_indexer(examples.types) >= 0)
    return items


def predict_with_bag_of_words(dataset: Dataset, root: Path, results: Sequence[Result]) -> Iterator[Output]:
    """Fit the bag-of-words baseline, and yield its predictions as the one result. It reads no vectors."""
    metric = dataset.task.metric
    tables = []
    for trial in dataset.trials(root):
        check_trial(trial)
        train = trial.examples["train"].table
        labels = train["gold"].to_numpy()
        label_sets = None
        if metric.has_label_sets:
            label_sets, labels = LabelSets.encode(labels)
        estimator = fit_bag_of_words(_list_texts(train), labels, metric.is_numeric)
        for split in SCORED_SPLITS:
            items = trial.examples[split].table
            predicted = estimator.predict(_list_texts(items))
            if label_sets:
                predicted = label_sets.decode(predicted)
            table = items[["row", "sentence", "gold"]].assign(split=split, predicted=predicted)
            tables.append(trial.with_fold_column(table))
    yield Output({results[0].part: pd.concat(tables)})


def _list_texts(examples: pd.DataFrame) -> list[Texts]:
    """Return each example's text or, for a pair, both texts."""
    if SECOND_TEXT in examples:
        return list(zip(examples["text"], examples[SECOND_TEXT], strict=True))
    return examples["text"].tolist()
