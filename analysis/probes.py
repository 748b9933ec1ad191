"""Probes: which classifier, and the rule that trains it."""

import copy
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.errors import ProbestoreError, UnknownNameError, first_line
from probestore.store.files import digest

Features = NDArray[np.float32]
Codes = NDArray[np.intp]

_HIDDEN_LAYERS = {"mlp": (50,), "linear": ()}
_SCALINGS = ("standard", "global", "centre", "none")
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Probe:
    """The defaults are the recipe in docs/methods.md."""

    name: str = "mlp"
    kind: str = "mlp"
    scaling: str = "global"
    patience: int = 5
    max_epochs: int = 200
    parameters: dict[str, Any] = field(default_factory=dict)  # For `MLPClassifier`.
    estimator: Any = None  # A user's own, which is fitted as it is.

    @property
    def identity(self) -> dict[str, Any]:
        return {**vars(self), "estimator": _estimator_hash(self.estimator)}

    def build(self, seed: int, examples: int) -> Any:
        from sklearn.base import clone
        from sklearn.neural_network import MLPClassifier

        if self.estimator is not None:
            own = clone(self.estimator)
            unseeded = [
                name for name, value in own.get_params().items() if name.endswith("random_state") and value is None
            ]
            return own.set_params(**dict.fromkeys(unseeded, seed))
        recipe = {
            "hidden_layer_sizes": _HIDDEN_LAYERS[self.kind],
            "learning_rate_init": 2e-3,
            # Small corpora get small batches, so that an epoch is more than a few steps.
            "batch_size": min(examples, max(16, min(512, examples // 32))),
            # Adam's defaults. As Python floats they would turn each of its steps into float64.
            "beta_1": np.float32(0.9),
            "beta_2": np.float32(0.999),
            # With an integer, every `partial_fit` would repeat one shuffle.
            "random_state": np.random.RandomState(seed),
        }
        return MLPClassifier(**recipe | self.parameters)


def _estimator_hash(estimator: Any) -> str | None:
    if estimator is None:
        return None
    import joblib
    from sklearn.base import clone

    try:
        return joblib.hash(clone(estimator))
    except Exception:  # Lambdas and local classes need cloudpickle, whose bytes vary more.
        import cloudpickle

        return joblib.hash(cloudpickle.dumps(clone(estimator)))


def choose_probe(given: Any) -> Probe:
    """From `mlp`, `linear`, a study's table of settings, or an estimator."""
    if isinstance(given, str):
        given = {"kind": given}
    if not isinstance(given, Mapping):
        if not all(hasattr(given, method) for method in ("fit", "predict", "get_params")):
            raise ProbestoreError("The probe must be 'mlp', 'linear', or a scikit-learn classifier.")
        return Probe(f"{type(given).__name__}-{str(_estimator_hash(given))[:6]}", "own", estimator=given)
    settings = {key.lower().replace("-", "_"): value for key, value in given.items()}
    kind = str(settings.pop("kind", "mlp")).lower()
    if kind not in _HIDDEN_LAYERS:
        raise UnknownNameError.among("probe", kind, _HIDDEN_LAYERS)
    # Other settings get another name, so that their results never pass for the default's.
    name = settings.pop("name", None) or (f"{kind}-{digest(settings)[:6]}" if settings else kind)
    own = {key: settings.pop(key) for key in ("scaling", "patience", "max_epochs") if key in settings}
    probe = Probe(str(name), kind, parameters=settings, **own)
    if probe.scaling not in _SCALINGS:
        raise UnknownNameError.among("scaling", probe.scaling, _SCALINGS)
    if not all(isinstance(count, int) and count > 0 for count in (probe.patience, probe.max_epochs)):
        raise ProbestoreError("The probe's patience and max_epochs must be whole numbers above zero.")
    if settings:
        try:
            with warnings.catch_warnings(action="ignore"):
                probe.build(0, 2).partial_fit(np.eye(2), [0, 1], classes=[0, 1])
        except (TypeError, ValueError, AttributeError) as error:
            raise ProbestoreError(f"The probe's settings do not suit MLPClassifier: {first_line(error)}.") from None
    return probe


@dataclass(frozen=True)
class Scaler:
    mean: Features
    scale: Features | np.float32
    constant: bool  # Whether all training vectors were the same.

    @classmethod
    def fit(cls, features: Features, scaling: str) -> "Scaler":
        """Works through the rows in runs, where scikit-learn's scaler would copy them all as float64."""
        mean = features.mean(0, dtype=np.float64).astype(np.float32)
        runs = (features[at : at + _ROWS_AT_ONCE] - mean for at in range(0, len(features), _ROWS_AT_ONCE))
        spread = np.sqrt(sum(np.einsum("ij,ij->j", run, run).astype(float) for run in runs) / len(features))
        # Below this, a dimension varies only by float16's rounding.
        varies = spread > 1e-3 * np.abs(mean) + 1e-12
        scales = {"standard": np.where(varies, spread, 1), "global": np.median(spread[varies]) if varies.any() else 1}
        return cls(mean * (scaling != "none"), np.float32(scales.get(scaling, 1)), not varies.any())

    def apply(self, features: Features) -> Features:
        """Scale in place."""
        features -= self.mean
        features /= self.scale
        return features


@dataclass(frozen=True)
class Fitted:
    classifier: Any
    epochs: int
    converged: bool


def train(probe: Probe, seed: int, features: Features, labels: Codes, judge: Callable[[Any], float]) -> Fitted:
    """Fit a probe. Ours train epoch by epoch, and keep the one that `judge` scores highest."""
    import sklearn
    from sklearn.exceptions import ConvergenceWarning

    classifier = probe.build(seed, len(labels))
    with warnings.catch_warnings(record=True) as caught, sklearn.config_context(assume_finite=True):
        warnings.simplefilter("always")
        # MLPClassifier swallows Ctrl-C, warns, and hands back a half-trained model.
        warnings.filterwarnings("error", "Training interrupted")
        try:
            if probe.estimator is None:
                return _train_by_epoch(probe, classifier, features, labels, judge)
            classifier.fit(features, labels)
        except UserWarning:
            raise KeyboardInterrupt from None
    return Fitted(classifier, 0, not any(issubclass(warning.category, ConvergenceWarning) for warning in caught))


def _train_by_epoch(
    probe: Probe, classifier: Any, features: Features, labels: Codes, judge: Callable[[Any], float]
) -> Fitted:
    classes, best_score, best_epoch, best = np.unique(labels), -np.inf, 0, None
    for epoch in range(1, probe.max_epochs + 1):
        classifier.partial_fit(features, labels, classes=classes if epoch == 1 else None)
        # Entity F1 stays at zero until the first entity is found, and that is no reason to stop.
        if (score := judge(classifier)) > best_score or best_score == 0 or best is None:
            best_score, best_epoch, best = (score, epoch, copy.deepcopy((classifier.coefs_, classifier.intercepts_)))
        elif epoch - best_epoch >= probe.patience:
            break
    assert best is not None
    classifier.coefs_, classifier.intercepts_ = best
    return Fitted(classifier, best_epoch, epoch - best_epoch >= probe.patience)
