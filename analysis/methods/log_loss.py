"""Compute what each label costs, in bits, under a probe's predictions.

Conditional probing compares these costs with and without a layer, to measure what that layer adds to the embeddings.

`ClassLoss` is for classes and `NumberLoss` for numbers, and they have the same methods. Each holds the true labels of
train, dev and test. Both work on *outputs*: a row for each item, with the logit of each class or one standardised
number.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.methods.array_checks import Features
from probestore.analysis.methods.training import Probe

# A cap on one item's cost. An estimator may give the true class a probability of 0, and a numeric label may be a far
# outlier. One such item would otherwise decide the mean.
_MAX_BITS = 20
_MIN_VARIANCE = 1e-6  # A floor on the errors' variance, as a proportion of that of train's labels.
_CALIBRATION_BOUNDS = (0.2, 1.5)  # The least and the most that calibration multiplies outputs by.

Bits = NDArray[np.float64]
Outputs = NDArray[Any]
LabelsBySplit = Mapping[str, NDArray[Any]]


class ClassLoss:
    """The cross-entropy of one task's classes. An item whose class is absent from train costs NaN.

    `targets` holds the training labels, encoded as the probe takes them.
    """

    def __init__(self, labels: LabelsBySplit, probe: Probe) -> None:
        classes, self.targets = probe.encode(labels["train"], is_numeric=False)
        self._names = pd.Index(classes.decode(np.arange(self.targets.max() + 1)))
        # A class that is absent from train gets the code -1.
        self._codes = {split: self._names.get_indexer(pd.Index(gold)) for split, gold in labels.items()}

    def outputs(self, classifier: Any, features: Features) -> Outputs:
        """Return the classifier's log-probability of each class, for each row of `features`."""
        probabilities = np.zeros((len(features), len(self._names)), np.float32)
        probabilities[:, classifier.classes_] = classifier.predict_proba(features)
        return np.log(probabilities.clip(min=2.0**-_MAX_BITS))

    def constant_outputs(self) -> Outputs:
        """Return the single row of outputs that is best for train: the log-frequency of each class."""
        return np.log(np.bincount(self.targets) / len(self.targets))

    def fit_calibration(self, dev_outputs: Outputs) -> float:
        """Return the factor to multiply the logits by, so that dev costs least."""
        from scipy.optimize import minimize_scalar

        def dev_cost(factor: float) -> float:
            return float(np.nanmean(self.bits({"dev": factor * dev_outputs}, "dev")))

        return float(minimize_scalar(dev_cost, bounds=_CALIBRATION_BOUNDS, options={"xatol": 0.01}).x)

    def bits(self, outputs: Mapping[str, Outputs], split: str) -> Bits:
        """Return the cost of each label of one split, given the outputs by split."""
        codes = self._codes[split]
        nats = -_log_softmax(outputs[split])[np.arange(len(codes)), codes].astype(float)
        bits = (nats / np.log(2)).clip(max=_MAX_BITS)
        return np.where(codes >= 0, bits, np.nan)

    def train_loss_and_gradient(self, outputs: Outputs) -> tuple[float, Outputs]:
        """Return the mean cross-entropy on train, in nats, and its gradient with respect to the outputs."""
        log_probabilities = _log_softmax(outputs)
        rows = np.arange(len(outputs))
        gradient = np.exp(log_probabilities)
        gradient[rows, self.targets] -= 1
        return -float(log_probabilities[rows, self.targets].mean(dtype=float)), gradient / len(outputs)


def _log_softmax(logits: Outputs) -> Outputs:
    shifted = logits - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


class NumberLoss:
    """The cost of numbers under a normal distribution around each prediction, as wide as the errors on dev.

    Numbers are measured in standard deviations of train's labels. `targets` holds the training labels, encoded as the
    probe takes them.
    """

    def __init__(self, labels: LabelsBySplit, probe: Probe) -> None:
        self._encoding, self.targets = probe.encode(labels["train"], is_numeric=True)
        train_numbers = labels["train"].astype(float)
        self._mean = train_numbers.mean()
        self._deviation = train_numbers.std()
        self._gold = {split: self._standardise(gold.astype(float)) for split, gold in labels.items()}

    def _standardise(self, numbers: NDArray[Any]) -> Outputs:
        return ((numbers - self._mean) / self._deviation).astype(np.float32)[:, None]

    def outputs(self, regressor: Any, features: Features) -> Outputs:
        """Return the regressor's standardised prediction for each row of `features`, as one column."""
        return self._standardise(self._encoding.decode(regressor.predict(features)))

    def constant_outputs(self) -> Outputs:
        """Return the single row of outputs that is best for train: its mean, which is 0 once standardised."""
        return np.zeros(1)

    def fit_calibration(self, dev_outputs: Outputs) -> float:
        """Return the factor to multiply the predictions by, so that the squared error on dev is least."""
        factor = np.linalg.lstsq(dev_outputs, self._gold["dev"])[0].item()
        return float(np.clip(factor, *_CALIBRATION_BOUNDS))

    def bits(self, outputs: Mapping[str, Outputs], split: str) -> Bits:
        """Return the cost of each label of one split, given the outputs by split, which must include dev's."""
        dev_error = float(np.mean((self._gold["dev"] - outputs["dev"]) ** 2))
        variance = max(dev_error, _MIN_VARIANCE)
        errors = (self._gold[split] - outputs[split]).ravel().astype(float)
        nats = (np.log(2 * np.pi * variance) + errors**2 / variance) / 2
        return (nats / np.log(2)).clip(max=_MAX_BITS)

    def train_loss_and_gradient(self, outputs: Outputs) -> tuple[float, Outputs]:
        """Return half the mean squared error on train, and its gradient with respect to the outputs."""
        errors = outputs - self._gold["train"]
        return float(np.mean(errors**2, dtype=float)) / 2, errors / len(outputs)


Loss = ClassLoss | NumberLoss
