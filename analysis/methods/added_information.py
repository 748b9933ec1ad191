"""Measure what a layer adds to layer 0 (the embeddings): the two steps of conditional probing.

1. `fit_baseline` fits a probe on layer 0, and freezes it.
2. `compute_bits_with_layer` adds a linear term for the other layer to that probe's outputs. The term is kept only if
   dev shows that it helps. Its input is the layer after `compute_residuals`.

One probe on both layers would have more to overfit, and so would lose bits where the layer adds nothing.

The *baseline* here is layer 0, or its probe. *Outputs* have a row for each item: a logit for each class, or one
standardised number. To *calibrate* them is to multiply them by the one factor that makes dev cost least.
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

_CROSS_FITTING_PARTS = 4
_RESIDUAL_PENALTIES = np.geomspace(1e-4, 1e3, 8)  # Each is multiplied by the number of training rows.
_TERM_PENALTIES = np.geomspace(10, 1e-4, 11)  # From strong to weak. They are weighed against the mean loss.
_PATIENCE = 2  # The search stops after this many penalties in a row bring no gain on dev.
_MAX_ITERATIONS = 50  # Of L-BFGS, for each penalty.

BySplit = Mapping[str, NDArray[Any]]  # An array for each of train, dev and test.


def fit_baseline(
    probe: Probe, seed: int, features: BySplit, loss: Loss, sentences: NDArray[Any]
) -> tuple[dict[str, Outputs], Fitted]:
    """Fit the probe of layer 0. Return its calibrated outputs for each split, and the fit on all of train.

    The outputs for train are cross-fitted: each comes from a probe that did not see the item's sentence, so that they
    err as much as the outputs for test.

    Parameters
    ----------
    features
        The scaled vectors of layer 0.
    loss
        Holds the labels, and turns outputs into bits.
    sentences
        The sentence number of each training row.
    """

    def score_on_dev(estimator: Any) -> float:
        dev_outputs = {"dev": loss.outputs(estimator, features["dev"])}
        return -float(np.nanmean(loss.bits(dev_outputs, "dev")))

    def calibrate_outputs(estimator: Any, vectors: Features) -> Outputs:
        factor = loss.fit_calibration(loss.outputs(estimator, features["dev"]))
        return factor * loss.outputs(estimator, vectors)

    full_fit = train(probe, seed, features["train"], loss.targets, score_on_dev, by_log_loss=True)
    outputs = {split: calibrate_outputs(full_fit.estimator, features[split]) for split in ("dev", "test")}

    # Train is cut into parts, and each is predicted by a probe fitted on the others. A part keeps these constant
    # outputs if the others have only one label to learn from.
    outputs["train"] = np.tile(loss.constant_outputs().astype(np.float32), (len(sentences), 1))
    # Each sentence's position in a random order, by which sentences are dealt out to the parts.
    sentence_ranks = np.random.default_rng(seed).permutation(sentences.max() + 1)
    part_of_row = sentence_ranks[sentences] % _CROSS_FITTING_PARTS
    for part in np.unique(part_of_row):
        held_out = part_of_row == part
        other_targets = loss.targets[~held_out]
        if len(np.unique(other_targets)) > 1:
            fitted = train(probe, seed, features["train"][~held_out], other_targets, score_on_dev, by_log_loss=True)
            outputs["train"][held_out] = calibrate_outputs(fitted.estimator, features["train"][held_out])
    return outputs, full_fit


def compute_residuals(layer: BySplit, baseline: BySplit) -> dict[str, Features]:
    """Return the part of `layer` that a ridge regression on `baseline` (layer 0) cannot predict, by split.

    Without this step, a mere copy of layer 0 would seem to add something, by mending the errors of its probe. The
    penalty is the best on dev. Train gets leave-one-out residuals, which are as large as those of new items.
    """
    inputs = _centre(baseline)
    targets = _centre(layer)
    # Along the eigenvectors of the inputs' Gram matrix, ridge regression is one division for each direction.
    variances, directions = np.linalg.eigh((inputs["train"].T @ inputs["train"]).astype(float))
    rotated = {split: vectors @ directions.astype(np.float32) for split, vectors in inputs.items()}
    products = rotated["train"].T @ targets["train"]

    def subtract_prediction(split: str, shrinkage: Features) -> Features:
        return targets[split] - rotated[split] @ (shrinkage[:, None] * products)

    def dev_error(shrinkage: Features) -> float:
        return float(np.square(subtract_prediction("dev", shrinkage)).sum())

    n_rows = len(targets["train"])
    shrinkages = []
    for penalty in _RESIDUAL_PENALTIES:
        shrinkages.append((1 / (variances.clip(min=0) + penalty * n_rows)).astype(np.float32))
    best_shrinkage = min(shrinkages, key=dev_error)

    residuals = {split: subtract_prediction(split, best_shrinkage) for split in targets}
    # In ridge regression, a row's leave-one-out residual is its ordinary residual divided by (1 − its leverage).
    leverage = np.einsum("ij,ij,j->i", rotated["train"], rotated["train"], best_shrinkage)
    residuals["train"] /= (1 - leverage).clip(min=1e-6)[:, None]
    return residuals


def _centre(features: BySplit) -> dict[str, Features]:
    """Subtract the mean of train from every split."""
    mean = features["train"].mean(0, dtype=float).astype(np.float32)
    return {split: vectors - mean for split, vectors in features.items()}


def compute_bits_with_layer(
    baseline: Mapping[str, Outputs], residuals: BySplit, loss: Loss, dev_sentences: NDArray[Any]
) -> dict[str, Bits]:
    """Return what each label of dev and test costs, in bits, once the layer's term is added to the baseline's outputs.

    Parameters
    ----------
    baseline
        The outputs that `fit_baseline` gave.
    residuals
        What `compute_residuals` gave for the layer.
    dev_sentences
        The sentence number of each dev row.
    """
    best_outputs = baseline
    best_cost = np.inf
    misses = 0
    for outputs in _fit_each_penalty(baseline, residuals, loss):
        cost = float(np.nanmean(loss.bits(outputs, "dev")))
        if cost < best_cost:
            best_outputs = outputs
            best_cost = cost
            misses = 0
        else:
            misses += 1
        if misses == _PATIENCE:
            break

    saved_bits = np.nan_to_num(loss.bits(baseline, "dev") - loss.bits(best_outputs, "dev"))
    saved_by_sentence = metrics.tally(dev_sentences, saved_bits)[0]  # `tally` gives one row of sums by sentence.
    standard_error = saved_by_sentence.std() / np.sqrt(len(saved_by_sentence))
    # A gain on dev that is within a standard error may well be luck, and would then cost bits on test.
    layer_helps = saved_by_sentence.mean() > standard_error
    final_outputs = best_outputs if layer_helps else baseline
    return {split: loss.bits(final_outputs, split) for split in ("dev", "test")}


def _fit_each_penalty(baseline: Mapping[str, Outputs], residuals: BySplit, loss: Loss) -> Iterator[dict[str, Outputs]]:
    """Fit `factor × baseline + residuals @ weights` under ever weaker penalties, and yield its dev and test outputs."""
    from scipy.optimize import minimize

    weights_shape = (residuals["train"].shape[1], baseline["train"].shape[1])

    # SciPy optimises one flat vector: the factor, and then the weights.
    def compute_outputs(parameters: NDArray[np.float64], split: str) -> Outputs:
        factor = float(parameters[0])
        weights = parameters[1:].reshape(weights_shape).astype(np.float32)
        return factor * baseline[split] + residuals[split] @ weights

    def loss_and_gradient(parameters: NDArray[np.float64], penalty: float) -> tuple[float, NDArray[np.float64]]:
        mean_loss, output_gradient = loss.train_loss_and_gradient(compute_outputs(parameters, "train"))
        weights = parameters[1:]
        factor_gradient = np.vdot(output_gradient, baseline["train"])
        weights_gradient = (residuals["train"].T @ output_gradient).ravel() + penalty * weights
        return mean_loss + penalty * float(weights @ weights) / 2, np.append(factor_gradient, weights_gradient)

    # The first fit starts from the baseline alone, and each later one from the fit before it.
    parameters = np.append(1.0, np.zeros(weights_shape))
    options = {"maxiter": _MAX_ITERATIONS, "ftol": 1e-5}
    for penalty in _TERM_PENALTIES:
        parameters = minimize(loss_and_gradient, parameters, (penalty,), "L-BFGS-B", jac=True, options=options).x
        yield {split: compute_outputs(parameters, split) for split in ("dev", "test")}
