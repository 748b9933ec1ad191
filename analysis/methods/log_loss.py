"""What labels cost, in bits, under the probabilities that a probe gives them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.methods.arrays import Codes, Features
from probestore.analysis.methods.epochs import Fitted
from probestore.analysis.methods.targets import Classes, Targets
from probestore.analysis.methods.training import Probe, train
from probestore.errors import ProbestoreError

# Some estimators rule a class out, and some numbers are wild. One such item would decide a mean.
_MOST_BITS = 20
_SMALLEST_VARIANCE = 1e-6  # As a share of train's.

Bits = NDArray[np.float64]
Labels = Mapping[str, NDArray[Any]]  # By split.


def require_probabilities(probe: Probe, method: str) -> None:
    if probe.is_ridge:
        raise ProbestoreError(f"{method} needs probabilities, and ridge gives none. Use the probe linear or mlp.")
    if not probe.gives_probabilities:
        raise ProbestoreError(f"{method} needs probabilities. Choose an estimator that has predict_proba.")


def likelihoods(classifier: Any, features: Features, labels: Codes) -> NDArray[np.float64]:
    """The probability given to each true label; zero for a class that training did not hold."""
    columns = pd.Index(classifier.classes_).get_indexer(labels)
    return np.where(columns >= 0, classifier.predict_proba(features)[np.arange(len(labels)), columns], 0.0)


def held_out_bits(
    probe: Probe, seed: int, features: Mapping[str, Features], labels: Labels, is_numeric: bool
) -> tuple[dict[str, Bits], Fitted]:
    """Train on `train`, stop on the log-loss of `dev`, and give what each label of `dev` and `test` costs.

    The features are scaled. A class that train lacks has no cost, but NaN.
    """
    targets, encoded = probe.encode(labels["train"], is_numeric)
    if isinstance(targets, Classes):
        bits = _cost_of_classes(targets, features, labels)
    else:
        bits = _cost_of_numbers(targets, features, labels)
    fitted = train(
        probe, seed, features["train"], encoded, lambda estimator: -float(np.nanmean(bits(estimator, "dev")))
    )
    return {split: bits(fitted.estimator, split) for split in ("dev", "test")}, fitted


def _cost_of_classes(classes: Classes, features: Mapping[str, Features], labels: Labels) -> Callable[[Any, str], Bits]:
    codes = {split: pd.Index(classes.names).get_indexer(pd.Index(own)) for split, own in labels.items()}

    def bits(classifier: Any, split: str) -> Bits:
        given = likelihoods(classifier, features[split], codes[split]).astype(float)
        return np.where(codes[split] >= 0, -np.log2(given.clip(min=2.0**-_MOST_BITS)), np.nan)

    return bits


def _cost_of_numbers(numbers: Targets, features: Mapping[str, Features], labels: Labels) -> Callable[[Any, str], Bits]:
    """Under a normal distribution around each prediction, as wide as the errors on dev. The unit is train's spread."""
    unit = labels["train"].astype(float).std()

    def errors(regressor: Any, split: str) -> NDArray[np.float64]:
        return (labels[split].astype(float) - numbers.decode(regressor.predict(features[split]))) / unit

    def bits(regressor: Any, split: str) -> Bits:
        variance = max(float(np.mean(errors(regressor, "dev") ** 2)), _SMALLEST_VARIANCE)
        nats = (np.log(2 * np.pi * variance) + errors(regressor, split) ** 2 / variance) / 2
        return (nats / np.log(2)).clip(max=_MOST_BITS)

    return bits
