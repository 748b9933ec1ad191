"""Wrap a probe and its scaling as a scikit-learn estimator, which takes raw vectors and predicts labels.

`Store.probe` returns one of these, already fitted.
A *store* is the folder of vectors and results. It gives vectors as xarray DataArrays, which record their layer and
their *pooling*: how subwords were made into one vector.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from probestore.analysis.methods.array_checks import Features, as_features, as_labels
from probestore.analysis.methods.plain_pipeline import build_pipeline
from probestore.analysis.methods.probe_kinds import kind_of
from probestore.analysis.methods.scaling import Scaler
from probestore.analysis.methods.targets import Classes, LabelSets, Targets
from probestore.analysis.methods.training import as_probe, train
from probestore.common.errors import ProbestoreError
from probestore.common.messages import warn

_HELD_OUT_SHARE = 0.1  # The proportion of the vectors that `fit` holds out as dev.


class _ProbeEstimator(BaseEstimator):
    """What `ProbeClassifier` and `ProbeRegressor` share.

    Parameters
    ----------
    probe, seed
        As in `train_probe`.

    Attributes
    ----------
    scaler_, estimator_
        The fitted scaling, and the fitted estimator that takes the scaled vectors.
    targets_
        Turns that estimator's outputs into labels.
    no_label_
        What to predict for a vector of zeros, which is what a text with no token has. If this is None, such a vector
        is treated like any other.
    origin_
        Which stored vectors the probe was fitted on: their `layer`, `unit` (such as word or sentence), `pooling` and so
        on. Empty after `fit`.
    """

    _is_numeric: ClassVar[bool]

    def __init__(self, probe: Any = "mlp", seed: int = 0) -> None:
        self.probe = probe
        self.seed = seed

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit anew on other vectors. A built-in probe holds out a tenth of them, to choose its epoch or penalty."""
        probe = as_probe(self.probe)
        features = _copy_as_features(X)
        targets, labels = probe.encode(as_labels(y, "y", len(features)), self._is_numeric)
        scaler = Scaler.fit(features, probe.scaling)
        scaler.apply(features)
        if kind_of(probe).needs_dev:
            features, dev_features, labels, dev_labels = train_test_split(
                features, labels, test_size=_HELD_OUT_SHARE, random_state=self.seed
            )
        metric = r2_score if self._is_numeric else accuracy_score

        def score_on_dev(estimator: Any) -> float:  # Never called for a user's estimator, which has no dev.
            return metric(dev_labels, estimator.predict(dev_features))

        fitted = train(probe, self.seed, features, labels, score_on_dev)
        return self.with_fit(scaler, fitted.estimator, targets)

    def with_fit(
        self, scaler: Scaler, estimator: Any, targets: Targets, no_label: Any = None, origin: Mapping[str, Any] = {}
    ) -> Self:
        """Adopt a fit that was made elsewhere, and return self. `scaler` becomes `scaler_`, and so on."""
        self.scaler_ = scaler
        self.estimator_ = estimator
        self.targets_ = targets
        self.no_label_ = no_label
        self.origin_ = dict(origin)
        self.n_features_in_ = len(scaler.mean)
        if isinstance(targets, Classes):
            # The estimator may have seen only some of the classes. Ridge has no `classes_`, and knows them all.
            seen_codes = getattr(estimator, "classes_", slice(None))
            self.classes_ = targets.names[seen_codes]
        elif isinstance(targets, LabelSets):
            self.classes_ = targets.names
        return self

    @property
    def pipeline_(self) -> Pipeline:
        """The scaling and the estimator as a plain scikit-learn pipeline, which takes an array (item, dim)."""
        check_is_fitted(self)
        is_layers = kind_of(as_probe(self.probe)).is_layers_of_weights
        return build_pipeline(self.scaler_, self.estimator_, self.targets_, is_layers)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return a label for each row of `X`: an array (item, dim), or a DataArray from a store or `api.embed`."""
        features = self._read_features(X)
        is_empty = ~features.any(1)
        self.scaler_.apply(features)
        labels = self.targets_.decode(self.estimator_.predict(features))
        if self.no_label_ is not None:
            labels[is_empty] = self.no_label_
        return labels

    def _read_features(self, X: Any) -> Features:
        """Return a checked copy of the vectors. From a DataArray of several layers, take the probe's own layer."""
        check_is_fitted(self)
        if self.origin_ and "layer" in getattr(X, "coords", ()):
            layers = np.ravel(X["layer"]).tolist()
            if len(layers) > 1 and self.origin_["layer"] in layers:
                X = X.sel(layer=self.origin_["layer"])
            self._compare_with_origin(X)
        return _copy_as_features(X, self.n_features_in_)

    def _compare_with_origin(self, vectors: Any) -> None:
        """Raise if a DataArray has another pooling than the probe was fitted on, and warn of another layer or unit."""
        origin = self.origin_
        pooling = vectors.attrs.get("pooling", origin["pooling"])
        if pooling != origin["pooling"]:
            raise ProbestoreError(
                f"This probe is for the pooling {origin['pooling']}, and these vectors are of {pooling}. "
                f"Get them with pooling='{origin['pooling']}', or the probe with pooling='{pooling}'."
            )
        actual = {"layer": np.ravel(vectors["layer"])[0]}
        units = [unit for unit in ("word", "sentence") if unit in vectors.dims]
        # Users make the vectors of spans themselves, so the axis may have any name, and tells nothing of the unit.
        if units and origin["unit"] != "span":
            actual["unit"] = units[0]
        for name, value in actual.items():
            if value != origin[name]:
                warn(f"This probe is for the {name} {origin[name]}, and these vectors are of the {name} {value}.")


class ProbeClassifier(ClassifierMixin, _ProbeEstimator):
    """A probe that predicts classes, with its scaling."""

    _is_numeric = False

    @available_if(lambda self: as_probe(self.probe).gives_probabilities)
    def predict_proba(self, X: ArrayLike) -> NDArray[Any]:
        """Return the probability of each of `classes_`, for each vector."""
        features = self._read_features(X)
        return self.estimator_.predict_proba(self.scaler_.apply(features))


class ProbeRegressor(RegressorMixin, _ProbeEstimator):
    """A probe that predicts numbers, with its scaling."""

    _is_numeric = True


def _copy_as_features(vectors: ArrayLike, dim: int | None = None) -> Features:
    """Return a checked float32 copy, since scaling works in place. A leading axis with one layer is dropped."""
    if _holds_text(vectors):
        raise ProbestoreError(
            "A probe takes vectors, and this is text. `api.predict(task, texts, model=…)` or `probestore predict` runs "
            "the model and then the probe."
        )
    features = np.array(vectors, np.float32)
    if features.ndim == 3 and len(features) == 1:
        features = features[0]
    return as_features(features, "X", dim)


def _holds_text(values: Any) -> bool:
    """Return whether a value is a text, or starts with one, as a list of sentences or of lists of words does."""
    while isinstance(values, list | tuple) and values:
        values = values[0]
    if isinstance(values, pd.DataFrame | pd.Series | np.ndarray):
        return any(isinstance(value, str) for value in np.ravel(np.asarray(values)[:1]))
    return isinstance(values, str)
