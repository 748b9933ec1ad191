"""What a layer adds to a baseline: the two steps of conditional probing.

A probe is fitted to layer 0 and frozen. A linear term for the other layer is then added to its outputs, and is kept
only if dev shows that it helps. One probe on both layers would have more to overfit, and so lose bits where nothing is
added.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.analysis.methods.array_checks import Features
from probestore.analysis.methods.epochs import Fitted
from probestore.analysis.methods.log_loss import Bits, Loss, Outputs
from probestore.analysis.methods.training import Probe, train
from probestore.core.tasks import metrics

_PARTS = 4  # Of train, for cross-fitting.
_RESIDUAL_PENALTIES = np.geomspace(1e-4, 1e3, 8)  # For each row of train.
_TERM_PENALTIES = np.geomspace(10, 1e-4, 11)  # Against the mean loss.
_PATIENCE = 2  # Penalties with no gain on dev.
_MOST_ITERATIONS = 50

BySplit = Mapping[str, NDArray[Any]]


def fit_baseline(
    probe: Probe, seed: int, features: BySplit, loss: Loss, sentences: NDArray[Any]
) -> tuple[dict[str, Outputs], Fitted]:
    """Fit the probe of layer 0, and return its calibrated outputs for each split.

    Those for train come from probes that did not see the item's sentence, so that they err as much as those for test.
    `sentences` has the sentence of each row of train.
    """

    def judge(estimator: Any) -> float:
        on_dev = {"dev": loss.outputs(estimator, features["dev"])}
        return -float(np.nanmean(loss.bits(on_dev, "dev")))

    def outputs_of(estimator: Any, vectors: Features) -> Outputs:
        return loss.calibration(loss.outputs(estimator, features["dev"])) * loss.outputs(estimator, vectors)

    whole = train(probe, seed, features["train"], loss.targets, judge, by_log_loss=True)
    outputs = {split: outputs_of(whole.estimator, features[split]) for split in ("dev", "test")}

    outputs["train"] = np.tile(loss.constant_outputs().astype(np.float32), (len(sentences), 1))
    parts = np.random.default_rng(seed).permutation(sentences.max() + 1)[sentences] % _PARTS
    for part in np.unique(parts):
        held_out = parts == part
        if len(np.unique(loss.targets[~held_out])) > 1:
            fitted = train(probe, seed, features["train"][~held_out], loss.targets[~held_out], judge, by_log_loss=True)
            outputs["train"][held_out] = outputs_of(fitted.estimator, features["train"][held_out])
    return outputs, whole


def residuals(layer: BySplit, baseline: BySplit) -> dict[str, Features]:
    """Return what is left of `layer` when all that is linear in `baseline` is taken out.

    Otherwise a mere copy of layer 0 would add something, by mending the errors of its probe. The ridge regression's
    penalty is the best on dev, and train gets its leave-one-out residuals, which are as large as those of new items.
    """
    inputs, wanted = (_centred(own) for own in (baseline, layer))
    variances, directions = np.linalg.eigh((inputs["train"].T @ inputs["train"]).astype(float))
    rotated = {split: own @ directions.astype(np.float32) for split, own in inputs.items()}
    products = rotated["train"].T @ wanted["train"]

    def left(split: str, shrinkage: Features) -> Features:
        return wanted[split] - rotated[split] @ (shrinkage[:, None] * products)

    rows = len(wanted["train"])
    choices = [(1 / (variances.clip(min=0) + penalty * rows)).astype(np.float32) for penalty in _RESIDUAL_PENALTIES]
    shrinkage = min(choices, key=lambda choice: float(np.square(left("dev", choice)).sum()))
    found = {split: left(split, shrinkage) for split in wanted}
    leverage = np.einsum("ij,ij,j->i", rotated["train"], rotated["train"], shrinkage)
    found["train"] /= (1 - leverage).clip(min=1e-6)[:, None]
    return found


def _centred(features: BySplit) -> dict[str, Features]:
    mean = features["train"].mean(0, dtype=float).astype(np.float32)
    return {split: own - mean for split, own in features.items()}


def bits_with_layer(
    baseline: Mapping[str, Outputs], layer: BySplit, loss: Loss, dev_sentences: NDArray[Any]
) -> dict[str, Bits]:
    """Return what each label of dev and test costs once the layer's term is added. `layer` has its `residuals`."""
    best, best_cost, misses = baseline, np.inf, 0
    for outputs in _fits_by_penalty(baseline, layer, loss):
        cost = float(np.nanmean(loss.bits(outputs, "dev")))
        misses = 0 if cost < best_cost else misses + 1
        if not misses:
            best, best_cost = outputs, cost
        if misses == _PATIENCE:
            break
    saved = np.nan_to_num(loss.bits(baseline, "dev") - loss.bits(best, "dev"))
    by_sentence = metrics.tally(dev_sentences, saved)[0]
    # Within a standard error, a gain on dev is as likely luck, which test would pay for.
    helps = by_sentence.mean() > by_sentence.std() / np.sqrt(len(by_sentence))
    return {split: loss.bits(best if helps else baseline, split) for split in ("dev", "test")}


def _fits_by_penalty(baseline: Mapping[str, Outputs], layer: BySplit, loss: Loss) -> Iterator[dict[str, Outputs]]:
    """Yield the outputs for dev and test of `factor × baseline + layer @ weights`, under ever weaker penalties."""
    from scipy.optimize import minimize

    shape = layer["train"].shape[1], baseline["train"].shape[1]

    def outputs(parameters: NDArray[np.float64], split: str) -> Outputs:
        factor, weights = float(parameters[0]), parameters[1:].reshape(shape).astype(np.float32)
        return factor * baseline[split] + layer[split] @ weights

    def objective(parameters: NDArray[np.float64], penalty: float) -> tuple[float, NDArray[np.float64]]:
        value, slopes = loss.on_train(outputs(parameters, "train"))
        weights = parameters[1:]
        of_factor = np.vdot(slopes, baseline["train"])
        of_weights = (layer["train"].T @ slopes).ravel() + penalty * weights
        return value + penalty * float(weights @ weights) / 2, np.append(of_factor, of_weights)

    parameters = np.append(1.0, np.zeros(shape))
    options = {"maxiter": _MOST_ITERATIONS, "ftol": 1e-5}
    for penalty in _TERM_PENALTIES:
        parameters = minimize(objective, parameters, (penalty,), "L-BFGS-B", jac=True, options=options).x
        yield {split: outputs(parameters, split) for split in ("dev", "test")}
