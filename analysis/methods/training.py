"""The probe, and the rule that trains it."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from probestore.analysis.methods.array_checks import Features, as_features, as_labels
from probestore.analysis.methods.epochs import STEPS_IN_AN_EPOCH, Fitted, Judge, train_by_epoch
from probestore.analysis.methods.ridge import PENALTIES, fit_ridges
from probestore.analysis.methods.scaling import SCALINGS, Scaler
from probestore.analysis.methods.targets import Classes, Numbers, Targets
from probestore.common.errors import ProbestoreError, UnknownNameError

HIDDEN_LAYERS = {"mlp": (50,), "linear": ()}
RIDGE = "ridge"
KINDS = (*HIDDEN_LAYERS, RIDGE)
EPOCH_SETTINGS = ("patience", "max_epochs")
_RATE = 0.06
_PENALTY_A_DIMENSION = 1 / 64
_LARGEST_ALPHA = 2


@dataclass(frozen=True)
class Probe:
    """Which estimator to train, and how. The defaults are the recipe in docs/methods.md.

    Parameters
    ----------
    kind
        `mlp`, `linear` or `ridge`.
    name
        What its results are stored under.
    scaling
        `standard`, `global`, `centre` or `none`. By default `standard` for `mlp` and `linear`, and else `global`.
    patience, max_epochs
        Training stops after `patience` epochs with no gain on dev, or `max_epochs` in all. An epoch has at least 32
        steps, so it goes through a small train several times.
    parameters
        For scikit-learn's `MLPClassifier` or, where the labels are numbers, `MLPRegressor`. `ridge` takes only
        `alpha`: a penalty, or several to choose from on dev.
    estimator
        Any scikit-learn classifier or regressor, in place of that one. It is fitted once, as it is, after the scaling.
    """

    kind: str = "mlp"
    name: str = "mlp"
    scaling: str = ""
    patience: int = 4
    max_epochs: int = 200
    parameters: dict[str, Any] = field(default_factory=dict)
    estimator: Any = None

    def __post_init__(self) -> None:
        if self.estimator is None and self.kind not in KINDS:
            raise UnknownNameError.among("probe", self.kind, KINDS)
        if not self.scaling:
            is_perceptron = self.estimator is None and self.kind in HIDDEN_LAYERS
            object.__setattr__(self, "scaling", "standard" if is_perceptron else "global")
        if self.scaling not in SCALINGS:
            raise UnknownNameError.among("scaling", self.scaling, SCALINGS)
        if not all(isinstance(count, int) and count > 0 for count in (self.patience, self.max_epochs)):
            raise ProbestoreError("The probe's patience and max_epochs must be whole numbers above zero.")
        if self.is_ridge:
            self._check_ridge()

    def _check_ridge(self) -> None:
        of_epochs = [name for name in EPOCH_SETTINGS if getattr(self, name) != getattr(Probe, name)]
        if unknown := [*of_epochs, *(name for name in self.parameters if name != "alpha")]:
            raise ProbestoreError(f"The ridge probe has no {unknown[0]}. It takes alpha and scaling.")
        if not self.penalties or not all(isinstance(own, Real) and 0 < own < np.inf for own in self.penalties):
            raise ProbestoreError("The ridge probe's alpha must be a number above zero, or a list of them.")

    @property
    def is_ridge(self) -> bool:
        return self.estimator is None and self.kind == RIDGE

    @property
    def penalties(self) -> Sequence[float]:
        """Those that a ridge probe chooses from."""
        given = self.parameters.get("alpha", PENALTIES)
        return list(given) if np.iterable(given) else [given]

    @property
    def gives_probabilities(self) -> bool:
        return not self.is_ridge and (self.estimator is None or hasattr(self.estimator, "predict_proba"))

    def build(self, seed: int, shape: tuple[int, ...], is_numeric: bool = False) -> Any:
        """Return an unfitted estimator, for training vectors of this `shape`."""
        from sklearn.base import clone
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        if self.estimator is not None:
            own = clone(self.estimator)
            unseeded = [
                name for name, value in own.get_params().items() if name.endswith("random_state") and value is None
            ]
            return own.set_params(**dict.fromkeys(unseeded, seed))
        examples, width = shape
        batch_size = min(examples, max(64, min(512, math.ceil(examples / STEPS_IN_AN_EPOCH))))
        recipe = {
            "hidden_layer_sizes": HIDDEN_LAYERS[self.kind],
            "batch_size": batch_size,
            # Adam moves every weight about equally far, so a wider input needs a shorter step.
            "learning_rate_init": _RATE / math.sqrt(width),
            # scikit-learn sets this against one batch's loss, and the penalty is meant for all of train's.
            "alpha": min(_PENALTY_A_DIMENSION * width * batch_size / examples, _LARGEST_ALPHA),
            # Adam's defaults. As Python floats they would turn each of its steps into float64.
            "beta_1": np.float32(0.9),
            "beta_2": np.float32(0.999),
            # With an integer, every `partial_fit` would repeat one shuffle.
            "random_state": np.random.RandomState(seed),
        }
        return (MLPRegressor if is_numeric else MLPClassifier)(**recipe | self.parameters)

    def encode(self, labels: NDArray[Any], is_numeric: bool) -> tuple[Targets, NDArray[Any]]:
        """The labels as `train` takes them. A user's regressor gets them as they are."""
        return Numbers.encode(labels, standardise=self.estimator is None) if is_numeric else Classes.encode(labels)


def as_probe(given: Any) -> Probe:
    if isinstance(given, Probe):
        return given
    return Probe(estimator=given) if hasattr(given, "fit") else Probe(given)


@dataclass(frozen=True)
class TrainedProbe:
    """A classifier with its scaling. `epochs` is the epoch that was kept, or 0 for a probe that has none."""

    classifier: Any
    scaler: Scaler
    classes: NDArray[Any]
    epochs: int
    converged: bool

    def predict(self, vectors: ArrayLike) -> NDArray[Any]:
        """A label for each row of `vectors`."""
        features = self.scaler.apply(as_features(vectors, "vectors", len(self.scaler.mean)).copy())
        return self.classes[self.classifier.predict(features)]


def train_probe(
    vectors: ArrayLike,
    labels: ArrayLike,
    dev_vectors: ArrayLike,
    dev_labels: ArrayLike,
    *,
    probe: Probe | str | Any = "mlp",
    seed: int = 0,
) -> TrainedProbe:
    """Train a probe as `analyse` does: scale on train, and keep the epoch or the penalty that is best on dev.

    Parameters
    ----------
    vectors, labels
        The training items, shapes (item, dim) and (item,).
    dev_vectors, dev_labels
        The items that decide when to stop, or on the penalty.
    probe
        `mlp`, `linear`, `ridge`, a scikit-learn classifier, or a `Probe`.
    seed
        For the first weights and the shuffles.

    Returns
    -------
    TrainedProbe
    """
    probe = as_probe(probe)
    features = as_features(vectors, "vectors").copy()
    dev = as_features(dev_vectors, "dev_vectors", features.shape[1]).copy()
    codes, classes = pd.factorize(as_labels(labels, "labels", len(features)), sort=True)
    wanted = as_labels(dev_labels, "dev_labels", len(dev))
    if len(classes) < 2:
        raise ProbestoreError("A probe needs two classes or more.")
    scaler = Scaler.fit(features, probe.scaling)
    scaler.apply(dev)
    fitted = train(
        probe, seed, scaler.apply(features), codes, lambda model: (classes[model.predict(dev)] == wanted).mean()
    )
    return TrainedProbe(fitted.estimator, scaler, classes, fitted.epochs, fitted.converged)


def train(
    probe: Probe, seed: int, features: Features, labels: NDArray[Any], judge: Judge, by_log_loss: bool = False
) -> Fitted:
    """Fit a probe on scaled features, to codes of classes or to floats.

    Ours keep the epoch or the penalty that `judge` scores highest. `by_log_loss` says that it goes by that loss.
    """
    if probe.is_ridge:
        _, (fits,) = fit_ridges([features], [labels], probe.penalties)
        return Fitted(max(fits, key=judge), 0, True)
    import sklearn
    from sklearn.exceptions import ConvergenceWarning

    is_numeric = labels.dtype.kind == "f"
    estimator = probe.build(seed, features.shape, is_numeric)
    with warnings.catch_warnings(record=True) as caught, sklearn.config_context(assume_finite=True):
        warnings.simplefilter("always")
        # MLPClassifier swallows Ctrl-C, warns, and hands back a half-trained model.
        warnings.filterwarnings("error", "Training interrupted")
        try:
            if probe.estimator is None:
                judges_a_loss = is_numeric or by_log_loss
                return train_by_epoch(
                    estimator, features, labels, judge, probe.patience, probe.max_epochs, judges_a_loss
                )
            estimator.fit(features, labels)
        except UserWarning:
            raise KeyboardInterrupt from None
    return Fitted(estimator, 0, not any(issubclass(warning.category, ConvergenceWarning) for warning in caught))
