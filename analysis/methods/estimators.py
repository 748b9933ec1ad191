"""A probe as a scikit-learn estimator: vectors in, labels out."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import train_test_split
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from probestore.analysis.methods.array_checks import Features, as_features, as_labels
from probestore.analysis.methods.scaling import Scaler
from probestore.analysis.methods.targets import Classes, Targets
from probestore.analysis.methods.training import as_probe, train
from probestore.common.errors import ProbestoreError
from probestore.common.messages import warn

_HELD_OUT = 0.1


class _ProbeEstimator(BaseEstimator):
    """`probe` is as in `train_probe`. Once fitted, it has a `scaler_`, an `estimator_` and an `origin_`."""

    _is_numeric: ClassVar[bool]

    def __init__(self, probe: Any = "mlp", seed: int = 0) -> None:
        self.probe, self.seed = probe, seed

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit anew on other vectors. A built-in probe holds out a tenth of them, to choose its epoch or penalty."""
        probe, features = as_probe(self.probe), _as_rows(X)
        targets, labels = probe.encode(as_labels(y, "y", len(features)), self._is_numeric)
        scaler = Scaler.fit(features, probe.scaling)
        scaler.apply(features)
        if probe.estimator is None:
            features, dev, labels, wanted = train_test_split(
                features, labels, test_size=_HELD_OUT, random_state=self.seed
            )
        score = r2_score if self._is_numeric else accuracy_score
        fitted = train(probe, self.seed, features, labels, lambda estimator: score(wanted, estimator.predict(dev)))
        return self.with_fit(scaler, fitted.estimator, targets)

    def with_fit(
        self, scaler: Scaler, estimator: Any, targets: Targets, no_label: Any = None, origin: Mapping[str, Any] = {}
    ) -> Self:
        """Take a fit that was made elsewhere.

        `no_label` is for a vector of zeros, which a text with no token has. `origin` says which vectors it was fitted
        on, by `layer`, `unit`, `pooling` and so on.
        """
        self.origin_ = dict(origin)
        self.scaler_, self.estimator_, self.targets_, self.no_label_ = scaler, estimator, targets, no_label
        self.n_features_in_ = len(scaler.mean)
        if isinstance(targets, Classes):
            self.classes_ = targets.names[getattr(estimator, "classes_", slice(None))]
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """A label for each vector. `X` has the shape (item, dim), or is a DataArray of the store's or of `embed`."""
        features = self._checked(X)
        is_empty = ~features.any(1)
        labels = self.targets_.decode(self.estimator_.predict(self.scaler_.apply(features)))
        if self.no_label_ is not None:
            labels[is_empty] = self.no_label_
        return labels

    def _checked(self, X: Any) -> Features:
        """A DataArray says what it holds, so the probe takes its own layer, and checks their kind."""
        check_is_fitted(self)
        if self.origin_ and "layer" in getattr(X, "coords", ()):
            layers, own = np.ravel(X["layer"]).tolist(), self.origin_
            X = X.sel(layer=own["layer"]) if own["layer"] in layers and layers[1:] else X
            given = {"layer": np.ravel(X["layer"])[0], "pooling": X.attrs.get("pooling", own["pooling"])}
            if own["unit"] != "span":  # The user makes those, under any name.
                given["unit"] = next((unit for unit in ("word", "sentence") if unit in X.dims), own["unit"])
            if given.pop("pooling") != own["pooling"]:
                raise ProbestoreError(
                    f"This probe is for the pooling {own['pooling']}, and these vectors are of {X.attrs['pooling']}. "
                    f"Get them with pooling='{own['pooling']}', or the probe with pooling='{X.attrs['pooling']}'."
                )
            for name in (name for name in given if given[name] != own[name]):
                warn(f"This probe is for the {name} {own[name]}, and these vectors are of the {name} {given[name]}.")
        return _as_rows(X, self.n_features_in_)


class ProbeClassifier(ClassifierMixin, _ProbeEstimator):
    """A probe for classes, with its scaling."""

    _is_numeric = False

    @available_if(lambda self: as_probe(self.probe).gives_probabilities)
    def predict_proba(self, X: ArrayLike) -> NDArray[Any]:
        """For each vector, the probability of each of `classes_`."""
        features = self._checked(X)
        return self.estimator_.predict_proba(self.scaler_.apply(features))


class ProbeRegressor(RegressorMixin, _ProbeEstimator):
    """A probe for numbers, with its scaling."""

    _is_numeric = True


def _as_rows(vectors: ArrayLike, dim: int | None = None) -> Features:
    """A copy, since scaling works in place."""
    features = np.array(vectors, np.float32)
    return as_features(features[0] if features.ndim == 3 and len(features) == 1 else features, "X", dim)
