"""The kinds of probe: an MLP, a linear model, ridge regression, and a user's own scikit-learn estimator.

A `Probe` (in `training.py`) only holds settings. Its kind is an object here, which checks those settings, fits the
probe and describes it for the report. To add a kind, subclass `ProbeKind`, write `fit` and `describe`, and put an
instance in `PROBE_KINDS`.
"""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from probestore.analysis.methods.array_checks import Features
from probestore.analysis.methods.epochs import MIN_STEPS_PER_EPOCH, DevScorer, Fitted, train_by_epoch
from probestore.analysis.methods.ridge import fit_ridges, read_penalties
from probestore.analysis.methods.targets import are_indicators, are_numbers
from probestore.common.errors import ProbestoreError, UnknownNameError, summarise_error

# The fields of a `Probe` that matter only to a kind that trains in epochs, with their defaults.
EPOCH_DEFAULTS = {"patience": 4, "max_epochs": 200}
# What `Probe.kind` says in the stored results of a user's estimator.
USER_KIND_NAME = "own"

# The recipe for scikit-learn's MLP. docs/methods.md gives the evidence for it.
_MIN_BATCH_SIZE = 64
_MAX_BATCH_SIZE = 512
_BASE_LEARNING_RATE = 0.06  # It is divided by the square root of the number of dimensions.
_PENALTY_PER_DIMENSION = 1 / 64
_MAX_ALPHA = 2  # A cap on `alpha`, scikit-learn's L2 penalty.


class ProbeSettings(Protocol):
    """The fields of a `Probe` that a kind reads."""

    @property
    def kind(self) -> str: ...
    @property
    def patience(self) -> int: ...
    @property
    def max_epochs(self) -> int: ...
    @property
    def parameters(self) -> dict[str, Any]: ...
    @property
    def estimator(self) -> Any: ...


class ProbeKind(ABC):
    """How one kind of probe is checked, fitted and described.

    Attributes
    ----------
    default_scaling
        How features are scaled if the probe does not say. One of `scaling.SCALINGS`.
    needs_dev
        Whether `fit` chooses something on a dev split, such as an epoch or a penalty.
    standardises_numbers
        Whether numeric labels are standardised before fitting.
    is_layers_of_weights
        Whether the fitted estimator is an MLP or a `Ridge`, and so can be kept in the store as arrays.
    unused_fields
        Fields of `Probe` that this kind ignores. They are left out when a stored probe's settings are read back.
    no_probabilities_message
        The error for when an analysis needs probabilities and the probe gives none. `{method}` is the analysis's name.
    """

    default_scaling = "global"
    needs_dev = True
    standardises_numbers = True
    is_layers_of_weights = False
    unused_fields: tuple[str, ...] = ()
    no_probabilities_message = "{method} needs probabilities, and {kind} gives none. Use the probe linear or mlp."

    @abstractmethod
    def fit(
        self,
        probe: ProbeSettings,
        seed: int,
        features: Features,
        labels: NDArray[Any],
        score_on_dev: DevScorer,
        by_log_loss: bool,
    ) -> Fitted:
        """Fit the probe, and return an estimator that has `predict`. `training.train` documents the parameters."""

    @abstractmethod
    def describe(self, identity: Mapping[str, Any], is_numeric: bool) -> str:
        """Return a sentence for the report's methods. `identity` holds the fields of the `Probe`, as stored."""

    def check_settings(self, probe: ProbeSettings) -> None:  # noqa: B027
        """Raise if a setting does not suit this kind. It runs whenever a `Probe` is made, so it must be quick."""

    def try_parameters(self, probe: ProbeSettings, is_numeric: bool) -> None:  # noqa: B027
        """Raise if the estimator rejects `probe.parameters`. It runs before any training, so as to fail early."""

    def gives_probabilities(self, probe: ProbeSettings) -> bool:
        """Return whether the fitted classifier has `predict_proba`."""
        return False

    def build(self, probe: ProbeSettings, seed: int, shape: tuple[int, ...], is_numeric: bool) -> Any:
        """Return an unfitted scikit-learn estimator for training vectors of this shape, if the kind has one."""
        raise ProbestoreError(f"The {probe.kind} probe has no scikit-learn estimator to build. Use `train_probe`.")


class MlpKind(ProbeKind):
    """scikit-learn's `MLPClassifier` or `MLPRegressor`, trained an epoch at a time and stopped on dev."""

    default_scaling = "standard"
    is_layers_of_weights = True
    hidden_layer_sizes: tuple[int, ...] = (50,)

    def gives_probabilities(self, probe: ProbeSettings) -> bool:
        return True

    def build(self, probe: ProbeSettings, seed: int, shape: tuple[int, ...], is_numeric: bool) -> Any:
        """Return an MLP whose batch size, learning rate and penalty suit the shape, unless the user set them."""
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        n_examples, width = shape  # The width is the number of dimensions.
        batch_size = math.ceil(n_examples / MIN_STEPS_PER_EPOCH)
        batch_size = max(_MIN_BATCH_SIZE, min(_MAX_BATCH_SIZE, batch_size))
        batch_size = min(n_examples, batch_size)
        recipe = {
            "hidden_layer_sizes": self.hidden_layer_sizes,
            "batch_size": batch_size,
            # Adam moves every weight about equally far, so a wider input needs a shorter step.
            "learning_rate_init": _BASE_LEARNING_RATE / math.sqrt(width),
            # scikit-learn weighs alpha against one batch's loss, but our penalty is meant for the loss on all of train.
            "alpha": min(_PENALTY_PER_DIMENSION * width * batch_size / n_examples, _MAX_ALPHA),
            # Adam's defaults. As Python floats they would turn each of its steps into float64.
            "beta_1": np.float32(0.9),
            "beta_2": np.float32(0.999),
            # With an integer seed, every `partial_fit` would repeat the same shuffle.
            "random_state": np.random.RandomState(seed),
        }
        estimator_class = MLPRegressor if is_numeric else MLPClassifier
        return estimator_class(**(recipe | probe.parameters))

    def try_parameters(self, probe: ProbeSettings, is_numeric: bool) -> None:
        """Take one training step on two made-up rows, since scikit-learn checks its parameters only when it fits."""
        if not probe.parameters:
            return
        labels = [0, 1]
        fit_options = {} if is_numeric else {"classes": labels}
        try:
            with warnings.catch_warnings(action="ignore"):
                estimator = self.build(probe, 0, (2, 2), is_numeric)
                estimator.partial_fit(np.eye(2), labels, **fit_options)
        except (TypeError, ValueError, AttributeError) as error:
            class_name = "MLPRegressor" if is_numeric else "MLPClassifier"
            raise ProbestoreError(f"The probe's settings do not suit {class_name}: {summarise_error(error)}.") from None

    def fit(
        self,
        probe: ProbeSettings,
        seed: int,
        features: Features,
        labels: NDArray[Any],
        score_on_dev: DevScorer,
        by_log_loss: bool,
    ) -> Fitted:
        """Train until dev stops improving, and keep the best epoch."""
        is_numeric = are_numbers(labels)
        estimator = self.build(probe, seed, features.shape, is_numeric)
        scores_a_loss = is_numeric or by_log_loss
        with _fitting_with_sklearn():
            return train_by_epoch(
                estimator, features, labels, score_on_dev, probe.patience, probe.max_epochs, scores_a_loss
            )

    def describe(self, identity: Mapping[str, Any], is_numeric: bool) -> str:
        """Name the architecture, any changed settings, and how training stops."""
        parameters = identity["parameters"]
        role = _name_role(is_numeric)
        architecture = self._describe_architecture(parameters, role)
        solver = "SGD" if parameters.get("solver") == "sgd" else "Adam"
        changes = f" with the settings {parameters}" if parameters else ""
        return (
            f"The probe {identity['name']} is {architecture} (scikit-learn's MLP{role.title()}){changes}, trained with "
            f"{solver} and an L2 penalty after {identity['scaling']} scaling for at most {identity['max_epochs']} "
            f"epochs, and stopped on dev with a patience of {identity['patience']} epochs."
        )

    def _describe_architecture(self, parameters: Mapping[str, Any], role: str) -> str:
        """Return a phrase such as "a perceptron with one hidden layer of 50 ReLU units"."""
        sizes = np.ravel(parameters.get("hidden_layer_sizes", self.hidden_layer_sizes)).tolist()
        activation = parameters.get("activation", "relu").replace("relu", "ReLU")
        layers = "one hidden layer" if len(sizes) == 1 else f"{len(sizes)} hidden layers"
        unit_counts = " and ".join(map(str, sizes)) or "no"
        return f"a perceptron with {layers} of {unit_counts} {activation} units"


class LinearKind(MlpKind):
    """The MLP with no hidden layer: logistic or linear regression, trained by the same recipe."""

    hidden_layer_sizes = ()

    def _describe_architecture(self, parameters: Mapping[str, Any], role: str) -> str:
        return f"a linear {role}"


class RidgeKind(ProbeKind):
    """Ridge regression, solved in closed form. It has no epochs, and its fit does not depend on a seed."""

    is_layers_of_weights = True
    unused_fields = tuple(EPOCH_DEFAULTS)

    def check_settings(self, probe: ProbeSettings) -> None:
        """Raise if the probe sets anything but `alpha` and `scaling`, or if an `alpha` is not a positive number."""
        unsupported = [name for name, default in EPOCH_DEFAULTS.items() if getattr(probe, name) != default]
        unsupported += [name for name in probe.parameters if name != "alpha"]
        if unsupported:
            raise ProbestoreError(f"The ridge probe has no {unsupported[0]}. It takes alpha and scaling.")
        penalties = read_penalties(probe.parameters)
        are_positive = all(isinstance(penalty, Real) and 0 < penalty < np.inf for penalty in penalties)
        if not penalties or not are_positive:
            raise ProbestoreError("The ridge probe's alpha must be a number above zero, or a list of them.")

    def fit(
        self,
        probe: ProbeSettings,
        seed: int,
        features: Features,
        labels: NDArray[Any],
        score_on_dev: DevScorer,
        by_log_loss: bool,
    ) -> Fitted:
        """Fit under every penalty, and keep the fit that is best on dev."""
        # `fit_ridges` takes lists of chunks and of sets of labels, and here gets one of each. It gives the strongest
        # penalty first, so that one wins a tie.
        _, fits_by_labelling = fit_ridges([features], [labels], read_penalties(probe.parameters))
        best_fit = max(fits_by_labelling[0], key=score_on_dev)
        return Fitted(best_fit, epochs=0, converged=True)

    def describe(self, identity: Mapping[str, Any], is_numeric: bool) -> str:
        """Name the scaling, and the penalties that were tried."""
        penalties = [f"{penalty:g}" for penalty in read_penalties(identity["parameters"])]
        if len(penalties) == 1:
            penalty = f"a penalty of {penalties[0]}"
        else:
            penalty = f"its penalty chosen on dev among {', '.join(penalties[:-1])} and {penalties[-1]}"
        return (
            f"The probe {identity['name']} is a ridge {_name_role(is_numeric)}, solved in closed form after "
            f"{identity['scaling']} scaling, with {penalty}. Its fit does not depend on a seed."
        )


class UserEstimatorKind(ProbeKind):
    """A user's scikit-learn estimator. A copy of it is fitted once, as it is, on the scaled features."""

    needs_dev = False
    standardises_numbers = False
    no_probabilities_message = "{method} needs probabilities. Choose an estimator that has predict_proba."

    def gives_probabilities(self, probe: ProbeSettings) -> bool:
        return hasattr(probe.estimator, "predict_proba")

    def build(self, probe: ProbeSettings, seed: int, shape: tuple[int, ...], is_numeric: bool) -> Any:
        """Return an unfitted copy of the estimator, with `seed` for every `random_state` that the user left unset."""
        from sklearn.base import clone

        estimator = clone(probe.estimator)
        seeds = {}
        for name, value in estimator.get_params().items():
            if name.endswith("random_state") and value is None:
                seeds[name] = seed
        return estimator.set_params(**seeds)

    def fit(
        self,
        probe: ProbeSettings,
        seed: int,
        features: Features,
        labels: NDArray[Any],
        score_on_dev: DevScorer,
        by_log_loss: bool,
    ) -> Fitted:
        """Fit the estimator. It counts as converged unless it gives a `ConvergenceWarning`."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.multiclass import OneVsRestClassifier

        estimator = self.build(probe, seed, features.shape, are_numbers(labels))
        if are_indicators(labels):  # Most classifiers take one label, so each label gets a copy.
            estimator = OneVsRestClassifier(estimator)
        with _fitting_with_sklearn() as caught:
            estimator.fit(features, labels)
        converged = not any(issubclass(warning.category, ConvergenceWarning) for warning in caught)
        return Fitted(estimator, epochs=0, converged=converged)

    def describe(self, identity: Mapping[str, Any], is_numeric: bool) -> str:
        return f"The probe {identity['name']} is the user's own estimator."


# The kinds that users choose by name. A user's estimator is chosen by passing it, so it is not among them.
PROBE_KINDS: dict[str, ProbeKind] = {"mlp": MlpKind(), "linear": LinearKind(), "ridge": RidgeKind()}
_USER_ESTIMATOR = UserEstimatorKind()


def find_kind(name: str, has_estimator: bool) -> ProbeKind:
    """Return the kind with this name. A probe that has a user's estimator is of that kind, whatever the name."""
    if has_estimator:
        return _USER_ESTIMATOR
    names = tuple(PROBE_KINDS)
    if name not in names:
        raise UnknownNameError.with_choices("probe", name, names)
    return PROBE_KINDS[name]


def kind_of(probe: ProbeSettings) -> ProbeKind:
    """Return the object that checks, fits and describes this probe."""
    return find_kind(probe.kind, has_estimator=probe.estimator is not None)


@contextmanager
def _fitting_with_sklearn() -> Iterator[list[warnings.WarningMessage]]:
    """Collect scikit-learn's warnings instead of showing them, skip its checks for NaN, and let Ctrl-C through."""
    import sklearn

    with warnings.catch_warnings(record=True) as caught, sklearn.config_context(assume_finite=True):
        warnings.simplefilter("always")
        # MLPClassifier swallows Ctrl-C, warns, and hands back a half-trained model.
        warnings.filterwarnings("error", "Training interrupted")
        try:
            yield caught
        except UserWarning:
            raise KeyboardInterrupt from None


def _name_role(is_numeric: bool) -> str:
    return "regressor" if is_numeric else "classifier"
