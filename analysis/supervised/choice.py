"""From the `probe` setting to a probe, with the name and the identity that its results are stored under."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from probestore.analysis.engine.fingerprints import code_identity, parameters_described
from probestore.analysis.methods.training import EPOCH_SETTINGS, RIDGE, Probe
from probestore.analysis.supervised.ridge_trainer import RidgeTrainer
from probestore.analysis.supervised.trainer import Trainer
from probestore.analysis.supervised.tree_trainer import TreeProbe, TreeTrainer
from probestore.common.errors import ProbestoreError, first_line
from probestore.core.tasks.probing_tasks import Task
from probestore.store.hashing import digest


def choose_probe(given: Any, task: Task) -> Probe:
    """From `mlp`, `linear`, `ridge`, a study's table of settings, or an estimator. Trees have a probe of their own."""
    if task.holds == "heads":
        return TreeProbe()
    if isinstance(given, str | Mapping):
        return _from_table({"kind": given} if isinstance(given, str) else given, task.metric.is_numeric)
    if isinstance(given, type) or not all(hasattr(given, method) for method in ("fit", "predict", "get_params")):
        raise ProbestoreError(
            "The probe must be 'mlp', 'linear', 'ridge', or a scikit-learn classifier or regressor, such as SVC()."
        )
    _require_suited(given, task)
    return Probe("own", name=name_of(given), estimator=given)


def trainer_of(probe: Probe) -> type[Trainer]:
    if isinstance(probe, TreeProbe):
        return TreeTrainer
    return RidgeTrainer if probe.is_ridge else Trainer


def name_of(estimator: Any) -> str:
    return f"{type(estimator).__name__}-{_parameters_hash(estimator)[:6]}"


def _require_suited(estimator: Any, task: Task) -> None:
    from sklearn.base import BaseEstimator, is_classifier, is_regressor

    if not isinstance(estimator, BaseEstimator):  # It does not say what it is.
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


def _from_table(table: Mapping[str, Any], is_numeric: bool) -> Probe:
    settings = {key.lower().replace("-", "_"): _plain(value) for key, value in table.items()}
    kind = str(settings.pop("kind", "mlp")).lower()
    # Other settings get another name, so that their results never pass for the default's.
    name = settings.pop("name", None) or (f"{kind}-{digest(settings)[:6]}" if settings else kind)
    # These say how the probe is trained. What remains goes to scikit-learn's estimator.
    training = {key: settings.pop(key) for key in ("scaling", *EPOCH_SETTINGS) if key in settings}
    probe = Probe(kind, name=str(name), parameters=settings, **training)
    if settings and not probe.is_ridge:
        try:
            with warnings.catch_warnings(action="ignore"):
                probe.build(0, (2, 2), is_numeric).partial_fit(
                    np.eye(2), [0, 1], **{} if is_numeric else {"classes": [0, 1]}
                )
        except (TypeError, ValueError, AttributeError) as error:
            suited = "MLPRegressor" if is_numeric else "MLPClassifier"
            raise ProbestoreError(f"The probe's settings do not suit {suited}: {first_line(error)}.") from None
    return probe


def _plain(value: Any) -> Any:
    """NumPy's arrays and numbers, and ranges, as what a cell's settings can hold."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [_plain(item) for item in value] if isinstance(value, list | range) else value


def probe_identity(probe: Probe) -> dict[str, Any]:
    """Describe a probe for a cell's settings. A new version changes this but not its name, so replaces its results."""
    if probe.estimator is None:
        return dict(vars(probe))
    identity = vars(probe) | {"estimator": _parameters_hash(probe.estimator)}
    code = code_identity(probe.estimator)
    return identity | {"code": code} if code else identity


def probe_in_words(probe: Mapping[str, Any], seeds: int, is_numeric: bool) -> str:
    """For the report's methods, from its identity."""
    averaged = "averaged over 1 seed" if seeds == 1 else f"averaged over {seeds} seeds"
    if probe["estimator"]:
        return f"The probe {probe['name']} is the user's own estimator, {averaged}."
    role = "regressor" if is_numeric else "classifier"
    if probe["kind"] == RIDGE:
        return _ridge_in_words(probe, role)
    linear = probe["kind"] == "linear"
    shape = f"a linear {role}" if linear else _perceptron(probe["parameters"])
    solver = "SGD" if probe["parameters"].get("solver") == "sgd" else "Adam"
    changes = f" with the settings {probe['parameters']}" if probe["parameters"] else ""
    return (
        f"The probe {probe['name']} is {shape} (scikit-learn's MLP{role.title()}){changes}, trained with {solver} and "
        f"an L2 penalty after {probe['scaling']} scaling for at most {probe['max_epochs']} epochs, stopped on dev "
        f"with a patience of {probe['patience']} epochs, and {averaged}."
    )


def _ridge_in_words(probe: Mapping[str, Any], role: str) -> str:
    *others, last = (f"{penalty:g}" for penalty in Probe(RIDGE, parameters=probe["parameters"]).penalties)
    penalty = f"its penalty chosen on dev among {', '.join(others)} and {last}" if others else f"a penalty of {last}"
    return (
        f"The probe {probe['name']} is a ridge {role}, solved in closed form after {probe['scaling']} scaling, with "
        f"{penalty}. Its fit does not depend on a seed."
    )


def _perceptron(parameters: Mapping[str, Any]) -> str:
    sizes = np.ravel(parameters.get("hidden_layer_sizes", 50)).tolist()
    units = parameters.get("activation", "relu").replace("relu", "ReLU")
    layers = "one hidden layer" if len(sizes) == 1 else f"{len(sizes)} hidden layers"
    return f"a perceptron with {layers} of {' and '.join(map(str, sizes)) or 'no'} {units} units"


def settings_in_use(probe: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a `Probe` from its identity. That of ridge has defaults for epochs, which it lacks."""
    unused = ("code", *EPOCH_SETTINGS) if probe["kind"] == RIDGE else ("code",)
    return {name: value for name, value in probe.items() if name not in unused}


def _parameters_hash(estimator: Any) -> str:
    import joblib
    from sklearn.base import clone

    unfitted = clone(estimator)
    try:
        return joblib.hash(unfitted)
    except Exception:  # Lambdas and local classes cannot be pickled.
        return digest(parameters_described(unfitted))
