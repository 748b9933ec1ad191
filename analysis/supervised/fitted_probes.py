"""Getting back the probe behind a stored score.

A store keeps a probe's predictions and not its weights, which would be most of its size once the vectors are pruned.
Training is seeded, so the probe is fitted again, and is then held to those predictions.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from probestore.analysis.inputs.labelled import Dataset
from probestore.analysis.methods.estimators import ProbeClassifier, ProbeRegressor
from probestore.analysis.methods.training import Probe
from probestore.analysis.supervised import estimator_text
from probestore.analysis.supervised.choice import name_of, settings_in_use, trainer_of
from probestore.analysis.supervised.probe_predictions import FitNotes
from probestore.analysis.supervised.trainer import Outcome
from probestore.common.errors import ProbestoreError, listing, removed_meanwhile
from probestore.common.messages import warn
from probestore.core.resources.names import SCORED
from probestore.core.tasks.probing_tasks import Task, as_restriction
from probestore.core.tasks.task_metrics import TASK_METRICS
from probestore.core.tasks.units import UNITS
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import FOLDS
from probestore.store.query import best_results, wanted_values, warn_of_other_methods
from probestore.store.records import StoredResult
from probestore.store.repository import Repository

_ROUNDING = 1e-4  # Of a regression's predictions, as a share of their spread.


def restore(repository: Repository, task: str, seed: int, where: Mapping[str, Any]) -> ProbeClassifier | ProbeRegressor:
    """`where` chooses among the scores. Its `probe` may be the estimator that they were fitted with."""
    estimator = where["probe"] if hasattr(where["probe"], "fit") else None
    named = {**where, "probe": where["probe"] if estimator is None else name_of(estimator)}
    return repository.at_one_moment(lambda now: _fit_again(now, *_find(now, task, seed, named), estimator))


def _fit_again(
    repository: Repository, fit: StoredResult, dataset: Dataset, estimator: Any
) -> ProbeClassifier | ProbeRegressor:
    probe, seed = _probe_of(fit, estimator), fit.slot.seed or 0
    # One thread, as in the first fit, or sums would round differently.
    with threadpool_limits(1):
        trainer = trainer_of(probe)(dataset.trials(repository.path)[0], fit.slot.layer or 0, probe)
        outcome = next(trainer.outcomes([seed], controlled=False))[""]
    _hold_to_stored(repository.path, fit, outcome, dataset.task.metric.is_numeric)
    predictor = outcome.predictor
    kind = ProbeRegressor if dataset.task.metric.is_numeric else ProbeClassifier
    origin = {"task": dataset.task.name, "unit": dataset.task.unit.name, **fit.slot.values}
    # Imported vectors may be zero and still count.
    no_label = None if dataset.group.provenance.is_imported else predictor.no_label
    return kind(probe, seed).with_fit(trainer.scaler, predictor.estimator, predictor.targets, no_label, origin)


def _find(repository: Repository, task: str, seed: int, where: Mapping[str, Any]) -> tuple[StoredResult, Dataset]:
    declaration = repository.resolve_task(task)
    if not declaration.recognised_by:
        raise ProbestoreError(
            f"{declaration.name} is no probing task with a label for each item, so it has no probe to give back."
        )
    scored = _only(repository, declaration, where)
    fits = {fit.slot.seed: fit for fit in (scored.made_from(repository.path, address) for address in scored.notes.fits)}
    warn_of_other_methods([scored], declaration)
    fit = fits[repository.resolve("seed", seed, list(fits))]
    groups = {group.split: group for group in repository.groups() if group.fingerprint in fit.result.inputs}
    if not groups:
        raise removed_meanwhile(f"{fit.slot.model} on {fit.slot.corpus}")
    recorded = fit.result.settings["task"]
    fitted = Task(recorded["name"], recorded["column"], UNITS[recorded["unit"]], TASK_METRICS[recorded["metric"]])
    label_column, feature = (str(fit.slot.own.get(name, "")) for name in ("label_column", "feature"))
    fitted = replace(fitted, label_column=label_column, feature=feature, where=as_restriction(recorded.get("where")))
    columns = {split: group.items.about(repository.path).fingerprints for split, group in groups.items()}
    return fit, Dataset.of(fitted, groups, columns)


def _only(repository: Repository, declaration: Declaration, where: Mapping[str, Any]) -> StoredResult:
    """The one cell of scores that `where` means."""
    entries, rest = repository.results_where(declaration, where)
    if unknown := [name for name, wanted in rest.items() if wanted_values(name, wanted)]:
        raise ProbestoreError(f"The {declaration.name} results have no {unknown[0]} to choose by. Leave it out.")
    if not (entries := [entry for entry in entries if FOLDS.name not in entry.slot.own]):
        raise ProbestoreError(
            f"These {declaration.name} scores are from a probe for each fold. Analyse without --folds."
        )
    if len(wanted_values("layer", where["layer"])) < 2:
        entries = best_results(entries, declaration, each_pooling=bool(where["pooling"]))
    if not where["label_column"]:  # The task's own labels have no name to give.
        entries = [entry for entry in entries if "label_column" not in entry.slot.values] or entries
    for name in (own.name for own in declaration.nested):
        if len(values := {entry.slot.values.get(name, "") for entry in entries}) > 1:
            raise ProbestoreError(f"Say which {name}: pass {name}= one of {listing(map(repr, sorted(values)))}.")
    return entries[0]


def _probe_of(fit: StoredResult, estimator: Any) -> Probe:
    identity = settings_in_use(fit.result.settings["probe"])
    if identity["estimator"] and estimator is None:
        estimator = estimator_text.read(fit.notes_as(FitNotes).estimator)
        if estimator is None:
            raise ProbestoreError(
                f"The store cannot make the estimator {identity['name']} again, as it keeps no code. Pass the one that "
                "you gave to `analyse` as probe=."
            )
    return Probe(**identity | {"estimator": estimator})


def _hold_to_stored(root: Path, fit: StoredResult, outcome: Outcome, is_numeric: bool) -> None:
    stored = fit.result.read(root)["predicted"].to_numpy()
    again = np.concatenate([outcome.predicted[split] for split in SCORED])
    differing = np.abs(again - stored) > _ROUNDING * stored.std() if is_numeric else again != stored
    if differing.any():
        warn(
            f"This probe differs from the stored one in {differing.sum():,} of {len(stored):,} predictions. That one "
            "was fitted on another kind of processor, or with other libraries or code. `analyse --force` fits it here."
        )
