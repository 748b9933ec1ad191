"""Express a fitted probe in scikit-learn's own classes alone, so that it can be used where probestore is not installed.

scikit-learn has no way to make an estimator from weights. So each is fitted on a few rows of zeros, which sets all else
that it needs, and then gets the weights through its public attributes.
"""

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import linear_model
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

from probestore.analysis.methods.array_checks import Features
from probestore.analysis.methods.ridge import Ridge
from probestore.analysis.methods.scaling import Scaler
from probestore.analysis.methods.targets import Classes, LabelSets, Numbers, Targets

_ROWS_TO_COMPARE = 64


def build_pipeline(scaler: Scaler, estimator: Any, targets: Targets, is_layers_of_weights: bool) -> Pipeline:
    """Return a pipeline from raw vectors to labels. For several labels, it gives a 0 or a 1 for each."""
    dim = len(scaler.mean)
    standard = StandardScaler().fit(np.zeros((2, dim), np.float32))
    standard.mean_ = scaler.mean.copy()
    standard.scale_ = np.broadcast_to(scaler.scale, dim).copy()
    standard.var_ = standard.scale_**2
    if isinstance(estimator, Ridge):
        final = _convert_ridge(estimator, targets)
    elif is_layers_of_weights:
        final = _convert_mlp(estimator, targets)
    elif isinstance(targets, Classes):
        final = _name_classes(estimator, targets, dim)
    else:  # A user's estimator was fitted on the numbers, or on the 0s and 1s, themselves.
        final = copy.deepcopy(estimator)
    return Pipeline([("scale", standard), ("probe", final)])


def _make_examples(targets: Targets, dim: int, by_name: bool) -> tuple[Features, NDArray[Any]]:
    """Return rows of zeros, and labels for them that show an estimator every class: by its name, or by its code."""
    labels: NDArray[Any]
    if isinstance(targets, Numbers):
        labels = np.arange(2, dtype=np.float32)
    elif isinstance(targets, LabelSets):
        labels = np.eye(len(targets.names), dtype=np.int8)
    else:
        labels = np.repeat(targets.names if by_name else np.arange(len(targets.names)), 2)
    return np.zeros((len(labels), dim), np.float32), labels


def set_mlp_weights(
    mlp: Any, weights: Sequence[Features], intercepts: Sequence[Features], targets: Targets, by_name: bool = False
) -> None:
    """Make an unfitted MLP the one with these layers. It predicts the classes' codes or, if `by_name`, their names."""
    features, labels = _make_examples(targets, len(weights[0]), by_name)
    options = {}
    if not isinstance(targets, Numbers):
        options["classes"] = np.arange(len(labels)) if isinstance(targets, LabelSets) else np.unique(labels)
    with warnings.catch_warnings(action="ignore"):  # The rows are fewer than a batch.
        mlp.partial_fit(features, labels, **options)
    mlp.coefs_ = [layer.copy() for layer in weights]
    mlp.intercepts_ = [layer.copy() for layer in intercepts]


def _convert_mlp(mlp: Any, targets: Targets) -> Any:
    converted = clone(mlp)
    set_mlp_weights(converted, mlp.coefs_, mlp.intercepts_, targets, by_name=True)
    if isinstance(targets, Numbers):  # The last layer takes over undoing the labels' standardisation.
        converted.coefs_[-1] *= targets.scale
        converted.intercepts_[-1] = converted.intercepts_[-1] * targets.scale + targets.offset
    return converted


def _convert_ridge(ridge: Ridge, targets: Targets) -> Any:
    weights = ridge.coef_.copy()
    intercepts = ridge.intercept_.copy()
    if isinstance(targets, Numbers):
        converted = linear_model.Ridge(ridge.alpha)
        weights *= targets.scale
        intercepts = intercepts * targets.scale + targets.offset
    else:
        converted = linear_model.RidgeClassifier(ridge.alpha)
    if isinstance(targets, Classes) and len(targets.names) == 2:  # scikit-learn then scores only the second class.
        weights = weights[1:]
        intercepts = intercepts[1:]
    converted.fit(*_make_examples(targets, weights.shape[-1], by_name=True))
    converted.coef_ = weights.reshape(converted.coef_.shape)
    converted.intercept_ = intercepts
    return converted


def _name_classes(classifier: Any, targets: Classes, dim: int) -> Any:
    """Return a user's classifier, which was fitted on codes, as one that predicts the classes' names."""
    features = np.random.default_rng(0).normal(size=(_ROWS_TO_COMPARE, dim)).astype(np.float32)
    named = copy.deepcopy(classifier)
    last_step = named[-1] if isinstance(named, Pipeline) else named
    if "classes_" in vars(last_step):
        last_step.classes_ = targets.decode(last_step.classes_)
        if np.array_equal(named.predict(features), targets.decode(classifier.predict(features))):
            return named
    # Some classifiers keep their classes elsewhere. This wrapper decodes any one's output, but has no probabilities.
    decoding = TransformedTargetRegressor(clone(classifier), transformer=OrdinalEncoder(), check_inverse=False)
    decoding.regressor_ = copy.deepcopy(classifier)
    decoding.transformer_ = OrdinalEncoder().fit(targets.names.reshape(-1, 1))
    decoding._training_dim = 1
    return decoding
