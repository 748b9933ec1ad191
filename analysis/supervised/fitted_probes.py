"""Get back the fitted probe behind a stored score, for `Store.probe` and `predict`.

A *store* is the folder of vectors and results, which a `Repository` reads. `analyse` keeps a probe's predictions and
not its weights, which for every layer and seed would outweigh all other results. Training is seeded, so on its first
use the probe is fitted again, checked against those predictions, and kept (see `kept_probes.py`).

- A *result* is a stored folder of tables, such as one layer's scores.
- A result's `slot` is its key (model, language, layer and so on). `slot.own` has further columns, such as `folds`.
- A *group* is the stored vectors of one split.
- A *declaration* is an analysis's description of itself.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from probestore.analysis.inputs.probe_datasets import Dataset
from probestore.analysis.methods.estimators import ProbeClassifier, ProbeRegressor
from probestore.analysis.methods.probe_kinds import kind_of
from probestore.analysis.methods.training import Probe
from probestore.analysis.supervised import estimator_text, kept_probes
from probestore.analysis.supervised.kept_probes import FittedProbe
from probestore.analysis.supervised.predicting import FitNotes
from probestore.analysis.supervised.probe_choice import choose_trainer, drop_unused_settings, name_estimator
from probestore.analysis.supervised.trainer import NO_PREFIX, Outcome
from probestore.common.errors import ProbestoreError, build_removed_error, join_names
from probestore.common.messages import warn
from probestore.core.resources.names import SCORED_SPLITS
from probestore.core.tasks.probing_tasks import Task, as_restriction
from probestore.core.tasks.task_metrics import TASK_METRICS
from probestore.core.tasks.units import UNITS
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import FOLDS
from probestore.store.query import accepted_values, best_results, warn_of_other_methods
from probestore.store.records import PROBE, StoredResult
from probestore.store.repository import Repository

# A regression's predictions count as the same within this share of their standard deviation.
_ROUNDING_TOLERANCE = 1e-4


@dataclass(frozen=True)
class ChosenProbe:
    """One seed's probe of one stored score, before it is read or fitted."""

    declaration: Declaration
    scores: StoredResult
    predictions: StoredResult
    dataset: Dataset  # The task, and the groups that it was trained and scored on.
    probe: Probe


def get_probe(repository: Repository, task: str, seed: int, where: Mapping[str, Any]) -> FittedProbe:
    """Return the probe that `find_probe` finds, as a fitted scikit-learn estimator."""

    def find_and_load(fixed: Repository) -> FittedProbe:
        # A query must not upgrade a store, since an earlier release would then refuse it.
        return load_probe(fixed, find_probe(fixed, task, seed, where), may_keep=fixed.has_current_format)

    # This reads one state of the store, even while another process writes.
    return repository.at_one_moment(find_and_load)


def find_probe(repository: Repository, task: str, seed: int, where: Mapping[str, Any]) -> ChosenProbe:
    """Find one seed's probe.

    `where` has the filters of `Store.probe`, such as `model` and `layer`, which must leave one score. Its `probe` is a
    name, or the user's estimator that the score was fitted with.
    """
    filters = dict(where)
    estimator = None
    if hasattr(where["probe"], "fit"):
        estimator = where["probe"]
        filters["probe"] = name_estimator(estimator)
    declaration, filters = repository.resolve_query(
        task, {name: value for name, value in filters.items() if value is not None}
    )
    if not declaration.recognised_by:  # Only the probing analysis sets this.
        raise ProbestoreError(
            f"{declaration.name} is not a probing task with a label for each item, so it has no probe to give back."
        )
    scores = _find_scores(repository, declaration, filters)
    by_seed = {}
    for address in scores.notes.fits:  # The paths of the predictions that were scored, one for each seed.
        predictions = scores.read_dependency(repository.path, address)
        by_seed[predictions.slot.seed] = predictions
    warn_of_other_methods([scores], declaration)  # Such as that another version of the analysis made the score.
    predictions = by_seed[repository.resolve("seed", seed, list(by_seed))]
    dataset = _rebuild_dataset(repository, predictions)
    return ChosenProbe(declaration, scores, predictions, dataset, _rebuild_probe(predictions, estimator))


def load_probe(repository: Repository, chosen: ChosenProbe, may_keep: bool = True) -> FittedProbe:
    """Read a probe from the store. If it is not there yet, fit it and, where that is possible, keep it."""
    predictions = chosen.predictions
    task = chosen.dataset.task
    origin = {"task": task.name, "unit": task.unit.name, **predictions.slot.values}
    if PROBE in predictions.tables:
        fitted, facts = kept_probes.read_probe(predictions, chosen.probe, task.metric.has_label_sets, origin)
    else:
        with _explaining_missing_vectors(chosen):
            fitted, facts = _refit(repository.path, chosen, origin)
        if may_keep and kind_of(chosen.probe).is_layers_of_weights and not repository.is_read_only:
            kept_probes.keep_probe(repository, predictions, fitted, facts)
    if facts["differing"]:
        warn(
            f"This probe differs from the stored one in {facts['differing']:,} of {facts['compared']:,} predictions. "
            "That one was fitted on another kind of processor, or with other libraries or code. `analyse --force` fits "
            "it here."
        )
    return fitted


@contextmanager
def _explaining_missing_vectors(chosen: ChosenProbe) -> Iterator[None]:
    """If the block fails for want of the probe's vectors, add the remedies that run no model."""
    layer = chosen.predictions.slot.layer
    stored_layers = chosen.dataset.group.layers
    try:
        yield
    except ProbestoreError as error:
        if layer in stored_layers:
            raise
        other_layers = f" Or choose a --layer that has vectors: {join_names(stored_layers)}." if stored_layers else ""
        raise ProbestoreError(
            f"This probe has never been used, so it must be fitted on layer {layer}. {error} If this store is a copy, "
            f"copy that layer too, or use the probe once in the original and copy again.{other_layers}"
        ) from None


def _find_scores(repository: Repository, declaration: Declaration, filters: Mapping[str, Any]) -> StoredResult:
    """Return the one result of scores that the filters choose. Unless they name a layer, take the best."""
    matches, unused_filters = repository.select_scores(declaration, filters)
    for name, value in unused_filters.items():
        if accepted_values(name, value):  # The values that the filter names. Empty if the user left it out.
            raise ProbestoreError(f"The {declaration.name} results have no {name} to choose by. Leave it out.")
    # A cross-validated score comes from a probe for each fold, so it has no single probe to give back.
    matches = [scores for scores in matches if FOLDS.name not in scores.slot.own]
    if not matches:
        raise ProbestoreError(
            f"These {declaration.name} scores are from a probe for each fold. Analyse without --folds."
        )
    if len(accepted_values("layer", filters.get("layer"))) < 2:  # Several named layers are left for the error below.
        matches = best_results(matches, declaration, each_pooling=bool(filters.get("pooling")))
    # Scores on the task's default labels have no `label_column` in their key, so no filter could ask for them. They are
    # therefore preferred when the user names no column.
    if not filters.get("label_column"):
        matches = [scores for scores in matches if "label_column" not in scores.slot.values] or matches
    for dimension in declaration.sorted_dimensions:
        name = dimension.name
        values = {scores.slot.values.get(name, "") for scores in matches}
        if len(values) > 1:
            choices = join_names(map(repr, sorted(values)))
            raise ProbestoreError(f"Say which {name}: pass {name}= one of {choices} (--{name.replace('_', '-')}).")
    return matches[0]


def _rebuild_dataset(repository: Repository, predictions: StoredResult) -> Dataset:
    """Return the vectors and the task that stored predictions were made from."""
    slot = predictions.slot
    # A result's `inputs` are the fingerprints (hashes) of the vectors and labels that it was computed from.
    nearby = repository.groups(model=slot.model, corpus=slot.corpus, language=slot.language)
    groups = {group.split: group for group in nearby if group.fingerprint in predictions.result.inputs}
    if not groups:
        raise build_removed_error(f"{slot.model} on {slot.corpus}")
    recorded = predictions.result.settings["task"]
    task = Task(recorded["name"], recorded["column"], UNITS[recorded["unit"]], TASK_METRICS[recorded["metric"]])
    task = replace(
        task,
        label_column=str(slot.own.get("label_column", "")),
        feature=str(slot.own.get("feature", "")),
        where=as_restriction(recorded.get("where")),
    )
    fingerprints = {split: group.items.read_metadata(repository.path).fingerprints for split, group in groups.items()}
    return Dataset.from_groups(task, groups, fingerprints)


def _refit(root: Path, chosen: ChosenProbe, origin: Mapping[str, Any]) -> tuple[FittedProbe, dict[str, int]]:
    """Fit the probe that gave the stored predictions.

    Also return the number of its `train_rows`, and of the stored predictions that were `compared` and are `differing`.
    """
    probe = chosen.probe
    dataset = chosen.dataset
    seed = chosen.predictions.slot.seed or 0
    is_numeric = dataset.task.metric.is_numeric
    # One thread, as in the first fit, or sums would round differently.
    with threadpool_limits(1):
        # Without folds there is one trial: the stored train, dev and test. `NO_PREFIX` picks the outcome on the true
        # labels, as opposed to a control task's.
        trainer = choose_trainer(probe)(dataset.trials(root)[0], chosen.predictions.slot.layer or 0, probe)
        outcome = next(trainer.fit_and_predict([seed], with_control=False))[NO_PREFIX]
    differs = _compare_with_stored(chosen.predictions.result.read(root), outcome, is_numeric)
    train_rows = len(trainer.examples["train"].usable)
    facts = {"train_rows": train_rows, "compared": len(differs), "differing": int(differs.sum())}

    predictor = outcome.predictor
    # A vector of zeros marks a text with no token, except among vectors that the user made elsewhere and imported,
    # where it may be a real one.
    no_label = predictor.no_label if dataset.group.provenance.kind.zero_vector_is_empty else None
    wrapper = ProbeRegressor(probe, seed) if is_numeric else ProbeClassifier(probe, seed)
    return wrapper.with_fit(trainer.scaler, predictor.estimator, predictor.targets, no_label, origin), facts


def _rebuild_probe(predictions: StoredResult, estimator: Any) -> Probe:
    """Return the `Probe` whose settings are stored with the predictions."""
    settings = drop_unused_settings(predictions.result.settings["probe"])
    # For a user's estimator, the settings hold only a hash.
    if settings["estimator"] and estimator is None:
        estimator = estimator_text.read(predictions.notes_as(FitNotes).estimator)
        if estimator is None:
            raise ProbestoreError(
                f"The store cannot make the estimator {settings['name']} again, as it keeps no code. Pass the one that "
                "you gave to `analyse` as probe=."
            )
    settings["estimator"] = estimator
    return Probe(**settings)


def _compare_with_stored(stored_table: pd.DataFrame, outcome: Outcome, is_numeric: bool) -> NDArray[np.bool_]:
    """Return which of the stored predictions the refitted probe does not give."""
    stored = stored_table["predicted"].to_numpy()
    refitted = np.concatenate([outcome.predicted[split] for split in SCORED_SPLITS])
    return np.abs(refitted - stored) > _ROUNDING_TOLERANCE * stored.std() if is_numeric else refitted != stored
