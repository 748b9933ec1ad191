"""What labels cost, in bits, under the probabilities that a probe gives them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.methods.array_checks import Codes, Features
from probestore.analysis.methods.training import Probe
from probestore.common.errors import ProbestoreError

# Some estimators rule a class out, and some numbers are wild. One such item would decide a mean.
_MOST_BITS = 20
_SMALLEST_VARIANCE = 1e-6  # As a share of train's.
_SHARPNESS = (0.2, 1.5)  # The least and the most that calibration multiplies logits by.

Bits = NDArray[np.float64]
Outputs = NDArray[Any]  # A row for each item: the logit of each class, or one standardised number.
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


def _log_softmax(logits: Outputs) -> Outputs:
    shifted = logits - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


class ClassLoss:
    """The cross-entropy of one task's classes. A class that train lacks has no cost, but NaN."""

    def __init__(self, labels: Labels, probe: Probe) -> None:
        classes, self.targets = probe.encode(labels["train"], is_numeric=False)
        self._names = pd.Index(classes.decode(np.arange(self.targets.max() + 1)))
        self._codes = {split: self._names.get_indexer(pd.Index(own)) for split, own in labels.items()}

    def outputs(self, classifier: Any, features: Features) -> Outputs:
        probabilities = np.zeros((len(features), len(self._names)), np.float32)
        probabilities[:, classifier.classes_] = classifier.predict_proba(features)
        return np.log(probabilities.clip(min=2.0**-_MOST_BITS))

    def constant_outputs(self) -> Outputs:
        """Return the one row of outputs that is best for train."""
        return np.log(np.bincount(self.targets) / len(self.targets))

    def calibration(self, on_dev: Outputs) -> float:
        """Return the factor for the logits under which dev costs least."""
        from scipy.optimize import minimize_scalar

        def cost(factor: float) -> float:
            return float(np.nanmean(self.bits({"dev": factor * on_dev}, "dev")))

        return float(minimize_scalar(cost, bounds=_SHARPNESS, options={"xatol": 0.01}).x)

    def bits(self, outputs: Mapping[str, Outputs], split: str) -> Bits:
        codes = self._codes[split]
        nats = -_log_softmax(outputs[split])[np.arange(len(codes)), codes].astype(float)
        return np.where(codes >= 0, (nats / np.log(2)).clip(max=_MOST_BITS), np.nan)

    def on_train(self, outputs: Outputs) -> tuple[float, Outputs]:
        """Return the mean loss, and its slope in each output."""
        log_probabilities, true = _log_softmax(outputs), (np.arange(len(outputs)), self.targets)
        slopes = np.exp(log_probabilities)
        slopes[true] -= 1
        return -float(log_probabilities[true].mean(dtype=float)), slopes / len(outputs)


class NumberLoss:
    """The cost of numbers under a normal distribution around each prediction, as wide as the errors on dev.

    The unit is train's standard deviation.
    """

    def __init__(self, labels: Labels, probe: Probe) -> None:
        self._numbers, self.targets = probe.encode(labels["train"], is_numeric=True)
        train = labels["train"].astype(float)
        self._mean, self._unit = train.mean(), train.std()
        self._true = {split: self._standardised(own.astype(float)) for split, own in labels.items()}

    def _standardised(self, numbers: NDArray[Any]) -> Outputs:
        return ((numbers - self._mean) / self._unit).astype(np.float32)[:, None]

    def outputs(self, regressor: Any, features: Features) -> Outputs:
        return self._standardised(self._numbers.decode(regressor.predict(features)))

    def constant_outputs(self) -> Outputs:
        return np.zeros(1)

    def calibration(self, on_dev: Outputs) -> float:
        """Return the factor for the predictions under which dev's errors are least."""
        factor = np.linalg.lstsq(on_dev, self._true["dev"])[0].item()
        return float(np.clip(factor, *_SHARPNESS))

    def bits(self, outputs: Mapping[str, Outputs], split: str) -> Bits:
        variance = max(float(np.mean((self._true["dev"] - outputs["dev"]) ** 2)), _SMALLEST_VARIANCE)
        errors = (self._true[split] - outputs[split]).ravel().astype(float)
        nats = (np.log(2 * np.pi * variance) + errors**2 / variance) / 2
        return (nats / np.log(2)).clip(max=_MOST_BITS)

    def on_train(self, outputs: Outputs) -> tuple[float, Outputs]:
        errors = outputs - self._true["train"]
        return float(np.mean(errors**2, dtype=float)) / 2, errors / len(outputs)


Loss = ClassLoss | NumberLoss
