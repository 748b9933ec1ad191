"""Get back the fitted probe behind a stored score. This is what `Store.probe` calls.

A *store* is the folder of vectors and results, which a `Repository` reads. It keeps a probe's predictions and not its
weights, which would be most of the store's size once the user has deleted the vectors. Training is seeded, so the probe
is fitted again, and is then checked against those predictions.

- A *result* is a stored folder of tables, such as one layer's scores.
- A result's `slot` is its key (model, language, layer and so on). `slot.own` has further columns, such as `folds`.
- A *group* is the stored vectors of one split.
- A *declaration* is an analysis's description of itself.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from probestore.analysis.inputs.probe_datasets import Dataset
from probestore.analysis.methods.estimators import ProbeClassifier, ProbeRegressor
from probestore.analysis.methods.training import Probe
from probestore.analysis.supervised import estimator_text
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
from probestore.store.records import StoredResult
from probestore.store.repository import Repository

# A regression's predictions count as the same within this share of their standard deviation.
_ROUNDING_TOLERANCE = 1e-4


def refit_probe(
    repository: Repository, task: str, seed: int, where: Mapping[str, Any]
) -> ProbeClassifier | ProbeRegressor:
    """Fit again the probe behind one stored score, and return it as a scikit-learn estimator.

    `where` has the filters of `Store.probe`, such as `model` and `layer`, which must leave one score. Its `probe` is a
    name, or the user's estimator that the score was fitted with.
    """
    filters = dict(where)
    estimator = None
    if hasattr(where["probe"], "fit"):
        estimator = where["probe"]
        filters["probe"] = name_estimator(estimator)

    def find_and_refit(snapshot: Repository) -> ProbeClassifier | ProbeRegressor:
        predictions = _find_predictions(snapshot, task, seed, filters)
        return _refit(snapshot.path, predictions, _rebuild_dataset(snapshot, predictions), estimator)

    # This reads one state of the store, even while another process writes.
    return repository.at_one_moment(find_and_refit)


def _find_predictions(repository: Repository, task: str, seed: int, filters: Mapping[str, Any]) -> StoredResult:
    """Return one seed's stored predictions, of the score that the filters choose."""
    declaration = repository.resolve_task(task)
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
    return by_seed[repository.resolve("seed", seed, list(by_seed))]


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
    if len(accepted_values("layer", filters["layer"])) < 2:  # Several named layers are left for the error below.
        matches = best_results(matches, declaration, each_pooling=bool(filters["pooling"]))
    # Scores on the task's default labels have no `label_column` in their key, so no filter could ask for them. They are
    # therefore preferred when the user names no column.
    if not filters["label_column"]:
        matches = [scores for scores in matches if "label_column" not in scores.slot.values] or matches
    for dimension in declaration.sorted_dimensions:
        name = dimension.name
        values = {scores.slot.values.get(name, "") for scores in matches}
        if len(values) > 1:
            raise ProbestoreError(f"Say which {name}: pass {name}= one of {join_names(map(repr, sorted(values)))}.")
    return matches[0]


def _rebuild_dataset(repository: Repository, predictions: StoredResult) -> Dataset:
    """Return the vectors and the task that stored predictions were made from."""
    slot = predictions.slot
    # A result's `inputs` are the fingerprints (hashes) of the vectors and labels that it was computed from.
    groups = {group.split: group for group in repository.groups() if group.fingerprint in predictions.result.inputs}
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


def _refit(root: Path, predictions: StoredResult, dataset: Dataset, estimator: Any) -> ProbeClassifier | ProbeRegressor:
    """Fit the probe that gave the stored predictions. `estimator` is the user's own, if they passed it."""
    probe = _rebuild_probe(predictions, estimator)
    seed = predictions.slot.seed or 0
    is_numeric = dataset.task.metric.is_numeric
    # One thread, as in the first fit, or sums would round differently.
    with threadpool_limits(1):
        # Without folds there is one trial: the stored train, dev and test. `NO_PREFIX` picks the outcome on the true
        # labels, as opposed to a control task's.
        trainer = choose_trainer(probe)(dataset.trials(root)[0], predictions.slot.layer or 0, probe)
        outcome = next(trainer.fit_and_predict([seed], with_control=False))[NO_PREFIX]
    _warn_if_different(root, predictions, outcome, is_numeric)

    predictor = outcome.predictor
    origin = {"task": dataset.task.name, "unit": dataset.task.unit.name, **predictions.slot.values}
    # A vector of zeros marks a text with no token, except among vectors that the user made elsewhere and imported,
    # where it may be a real one.
    no_label = predictor.no_label if dataset.group.provenance.kind.zero_vector_is_empty else None
    wrapper = ProbeRegressor(probe, seed) if is_numeric else ProbeClassifier(probe, seed)
    return wrapper.with_fit(trainer.scaler, predictor.estimator, predictor.targets, no_label, origin)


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


def _warn_if_different(root: Path, predictions: StoredResult, outcome: Outcome, is_numeric: bool) -> None:
    """Warn if the refitted probe does not give the stored predictions."""
    stored = predictions.result.read(root)["predicted"].to_numpy()
    refitted = np.concatenate([outcome.predicted[split] for split in SCORED_SPLITS])
    differs = np.abs(refitted - stored) > _ROUNDING_TOLERANCE * stored.std() if is_numeric else refitted != stored
    if differs.any():
        warn(
            f"This probe differs from the stored one in {differs.sum():,} of {len(stored):,} predictions. That one "
            "was fitted on another kind of processor, or with other libraries or code. `analyse --force` fits it here."
        )
