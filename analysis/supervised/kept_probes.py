"""Keep a fitted probe in the store as plain arrays, beside its predictions, and build it again from them.

A pickle would let a shared store run any code. So only the built-in probes are kept, since their layers of weights say
all there is to them. A *store* is the folder of vectors and results, which a `Repository` reads.
"""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from probestore.analysis.methods.estimators import ProbeClassifier, ProbeRegressor
from probestore.analysis.methods.plain_pipeline import set_mlp_weights
from probestore.analysis.methods.ridge import Ridge
from probestore.analysis.methods.scaling import Scaler
from probestore.analysis.methods.targets import Classes, LabelSets, Numbers, Targets
from probestore.analysis.methods.training import Probe
from probestore.common.messages import warn
from probestore.store.records import PROBE, StoredResult
from probestore.store.repository import Repository

FittedProbe = ProbeClassifier | ProbeRegressor


def keep_probe(repository: Repository, predictions: StoredResult, fitted: FittedProbe, facts: dict[str, Any]) -> None:
    """Add a built-in probe to the result that holds its predictions. `facts` are kept with it, as JSON."""
    estimator = fitted.estimator_
    arrays = {"mean": fitted.scaler_.mean, "scale": fitted.scaler_.scale}
    metadata = facts | {"no_label": fitted.no_label_, "constant": fitted.scaler_.constant}
    if isinstance(estimator, Ridge):
        layers = [(estimator.coef_, estimator.intercept_)]
        metadata["alpha"] = estimator.alpha
    else:
        layers = list(zip(estimator.coefs_, estimator.intercepts_, strict=True))
    for number, (weights, intercepts) in enumerate(layers):
        arrays |= {f"weights_{number}": weights, f"intercepts_{number}": intercepts}
    targets = fitted.targets_
    metadata |= {"numbers": asdict(targets)} if isinstance(targets, Numbers) else {"labels": targets.names.tolist()}

    rows = []
    for name, array in arrays.items():
        rows.append({"name": name, "shape": list(np.shape(array)), "values": np.ravel(array).astype(np.float32)})
    try:
        with repository.using(results=[predictions.result]), repository.writing(announce=False) as writer:
            writer.add_table(predictions, PROBE, pd.DataFrame(rows), metadata)
    except OSError as error:  # As on a full disk. The caller can use the probe all the same.
        warn(f"The probe could not be kept in {repository} ({error.strerror}), so its next use fits it again.")


def read_probe(
    predictions: StoredResult, probe: Probe, has_label_sets: bool, origin: dict[str, Any]
) -> tuple[FittedProbe, dict[str, Any]]:
    """Return the probe that `keep_probe` added to a result, and the facts that were kept with it."""
    table, metadata = predictions.read_with_metadata(PROBE)
    arrays = {}
    for name, shape, values in table.itertuples(index=False):
        arrays[name] = np.array(values, np.float32).reshape(list(shape))
    weights = [array for name, array in arrays.items() if name.startswith("weights_")]
    intercepts = [array for name, array in arrays.items() if name.startswith("intercepts_")]

    targets: Targets
    if "numbers" in metadata:
        targets = Numbers(**metadata["numbers"])
    else:
        targets = (LabelSets if has_label_sets else Classes)(np.array(metadata["labels"], object))
    is_numeric = isinstance(targets, Numbers)
    seed = predictions.slot.seed or 0
    if probe.is_ridge:
        estimator = Ridge(weights[0], intercepts[0], metadata["alpha"], has_label_sets)
    else:
        estimator = probe.build(seed, (metadata["train_rows"], len(arrays["mean"])), is_numeric)
        set_mlp_weights(estimator, weights, intercepts, targets)
    scaler = Scaler(arrays["mean"], arrays["scale"], metadata["constant"])
    wrapper = ProbeRegressor(probe, seed) if is_numeric else ProbeClassifier(probe, seed)
    return wrapper.with_fit(scaler, estimator, targets, metadata["no_label"], origin), metadata
