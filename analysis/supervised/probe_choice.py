"""Turn the user's `probe` setting into a `Probe`, and describe that probe for the store.

Stored results know their probe in two ways. Its *name*, such as `mlp` or `mlp-3fa2c1`, is what users see and filter by.
Its *identity* is a dict of all its settings, which is hashed into the path that the result is stored under. So changed
settings give a new result.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from probestore.analysis.engine.fingerprints import code_identity, describe_estimator
from probestore.analysis.methods.probe_kinds import (
    EPOCH_DEFAULTS,
    PROBE_KINDS,
    USER_KIND_NAME,
    ProbeKind,
    find_kind,
    kind_of,
)
from probestore.analysis.methods.training import Probe
from probestore.analysis.supervised.ridge_trainer import RidgeTrainer
from probestore.analysis.supervised.trainer import Trainer
from probestore.analysis.supervised.tree_trainer import TreeProbe, TreeTrainer
from probestore.common.errors import ProbestoreError
from probestore.core.tasks.probing_tasks import Task
from probestore.store.hashing import digest

# The plain `Trainer` can fit any kind of probe that users choose. Ridge has a faster one, and trees need their own.
_SPECIAL_TRAINERS: dict[str, type[Trainer]] = {"ridge": RidgeTrainer, TreeProbe.kind: TreeTrainer}
_HASH_LENGTH_IN_NAME = 6


def choose_probe(setting: Any, task: Task) -> Probe:
    """Return the probe for a task. Dependency trees always get the structural probe.

    `setting` is the name of a kind such as `mlp`, a table of settings from a TOML file, or a scikit-learn estimator.
    """
    if task.holds == "heads":  # Each word's label is its head in a dependency tree.
        return TreeProbe()
    if isinstance(setting, str):
        setting = {"kind": setting}
    if isinstance(setting, Mapping):
        return _read_table(setting, task.metric.is_numeric)
    _check_estimator(setting, task)
    return Probe(USER_KIND_NAME, name=name_estimator(setting), estimator=setting)


def refuse_label_sets(task: Task, method: str) -> None:
    """Raise if a task gives an item several labels. `method` names the analysis that needs one, for the message."""
    if task.metric.has_label_sets:
        raise ProbestoreError(
            f"{method} needs one label for each item, and {task.name} has several. Give another --of."
        )


def choose_trainer(probe: Probe) -> type[Trainer]:
    """Return the class that fits this probe on stored vectors."""
    return _SPECIAL_TRAINERS.get(probe.kind, Trainer)


def name_estimator(estimator: Any) -> str:
    """Return the name that a user's estimator is stored under: its class, and a short hash of its parameters."""
    return f"{type(estimator).__name__}-{_hash_estimator(estimator)[:_HASH_LENGTH_IN_NAME]}"


def _check_estimator(estimator: Any, task: Task) -> None:
    """Raise unless this is an estimator that suits the task: a classifier for classes, or a regressor for numbers."""
    has_methods = all(hasattr(estimator, method) for method in ("fit", "predict", "get_params"))
    if isinstance(estimator, type) or not has_methods:
        kinds = ", ".join(map(repr, PROBE_KINDS))
        raise ProbestoreError(f"The probe must be {kinds}, or a scikit-learn classifier or regressor, such as SVC().")

    from sklearn.base import BaseEstimator, is_classifier, is_regressor

    if not isinstance(estimator, BaseEstimator):  # Then it does not say which of the two it is.
        return
    name = type(estimator).__name__
    if is_classifier(estimator) and task.metric.is_numeric:
        raise ProbestoreError(
            f"{name} is a classifier, and {task.name} is a regression. Give a regressor, or read the labels as classes "
            "with task_metric='accuracy'."
        )
    if is_regressor(estimator) and not task.metric.is_numeric:
        raise ProbestoreError(
            f"{name} is a regressor, and the labels of {task.name} are read as classes. Give a classifier or, if they "
            "are quantities, task_metric='r2'."
        )


def _read_table(table: Mapping[str, Any], is_numeric: bool) -> Probe:
    """Return the probe that a table of settings describes, such as `{"kind": "mlp", "max-epochs": 50}`."""
    settings = {key.lower().replace("-", "_"): _to_builtin(value) for key, value in table.items()}
    kind = str(settings.pop("kind", "mlp")).lower()
    name = settings.pop("name", None)
    if not name:
        # Changed settings get another name, so that their results never pass for the default's.
        name = f"{kind}-{digest(settings)[:_HASH_LENGTH_IN_NAME]}" if settings else kind
    # These are fields of `Probe`. All other settings go to the estimator.
    fields = {}
    for key in ("scaling", *EPOCH_DEFAULTS):
        if key in settings:
            fields[key] = settings.pop(key)
    probe = Probe(kind, name=str(name), parameters=settings, **fields)
    kind_of(probe).try_parameters(probe, is_numeric)  # This raises now if the estimator rejects them.
    return probe


def _to_builtin(value: Any) -> Any:
    """Convert NumPy's arrays and numbers, and ranges, to the lists and numbers that a result's settings can hold."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | range):
        return [_to_builtin(item) for item in value]
    return value


def probe_identity(probe: Probe) -> dict[str, Any]:
    """Return the probe's fields, for a result's settings. A user's estimator appears as a hash, and so does its code.

    If the user edits their estimator's code, the identity changes but not the name, so new results replace the old.
    """
    identity = dict(vars(probe))
    if probe.estimator is not None:
        identity["estimator"] = _hash_estimator(probe.estimator)
        code = code_identity(probe.estimator)
        if code:
            identity["code"] = code
    return identity


def describe_probe(identity: Mapping[str, Any], is_numeric: bool) -> str:
    """Return a sentence about a stored probe, for the report's methods."""
    return _find_stored_kind(identity).describe(identity, is_numeric)


def drop_unused_settings(identity: Mapping[str, Any]) -> dict[str, Any]:
    """Return only those fields of `Probe` that a stored probe's kind uses. Ridge, for one, has no epochs."""
    unused = ("code", *_find_stored_kind(identity).unused_fields)
    return {name: value for name, value in identity.items() if name not in unused}


def _find_stored_kind(identity: Mapping[str, Any]) -> ProbeKind:
    return find_kind(identity["kind"], has_estimator=bool(identity["estimator"]))


def _hash_estimator(estimator: Any) -> str:
    """Return a hash of the estimator's class and parameters, which ignores anything that it has learnt."""
    import joblib
    from sklearn.base import clone

    unfitted = clone(estimator)
    try:
        return joblib.hash(unfitted)
    except Exception:  # Lambdas and local classes cannot be pickled.
        return digest(describe_estimator(unfitted))
