"""From the `probe` setting to a probe, with the name and the identity that its results are stored under."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from probestore.analysis.engine.code_digests import code_digest
from probestore.analysis.engine.fingerprints import parameters_described
from probestore.analysis.methods.training import Probe
from probestore.errors import ProbestoreError, first_line
from probestore.store.files import digest


def choose_probe(given: Any) -> Probe:
    """From `mlp`, `linear`, a study's table of settings, or an estimator."""
    if isinstance(given, str):
        return _from_table({"kind": given})
    if isinstance(given, Mapping):
        return _from_table(given)
    if isinstance(given, type) or not all(hasattr(given, method) for method in ("fit", "predict", "get_params")):
        raise ProbestoreError("The probe must be 'mlp', 'linear', or a scikit-learn classifier, such as SVC().")
    from sklearn.base import RegressorMixin

    if isinstance(given, RegressorMixin):
        raise ProbestoreError(f"{type(given).__name__} is a regressor, and the probe must be a classifier.")
    return Probe("own", name=f"{type(given).__name__}-{_parameters_hash(given)[:6]}", estimator=given)


def _from_table(table: Mapping[str, Any]) -> Probe:
    settings = {key.lower().replace("-", "_"): value for key, value in table.items()}
    kind = str(settings.pop("kind", "mlp")).lower()
    # Other settings get another name, so that their results never pass for the default's.
    name = settings.pop("name", None) or (f"{kind}-{digest(settings)[:6]}" if settings else kind)
    own = {key: settings.pop(key) for key in ("scaling", "patience", "max_epochs") if key in settings}
    probe = Probe(kind, name=str(name), parameters=settings, **own)
    if settings:
        try:
            with warnings.catch_warnings(action="ignore"):
                probe.build(0, 2).partial_fit(np.eye(2), [0, 1], classes=[0, 1])
        except (TypeError, ValueError, AttributeError) as error:
            raise ProbestoreError(f"The probe's settings do not suit MLPClassifier: {first_line(error)}.") from None
    return probe


def probe_identity(probe: Probe) -> dict[str, Any]:
    """For a cell's settings. A redefined estimator keeps its name and changes this, so its results are replaced."""
    if probe.estimator is None:
        return dict(vars(probe))
    identity = vars(probe) | {"estimator": _parameters_hash(probe.estimator)}
    code = code_digest(probe.estimator)
    return identity | {"code": code} if code else identity


def _parameters_hash(estimator: Any) -> str:
    import joblib
    from sklearn.base import clone

    unfitted = clone(estimator)
    try:
        return joblib.hash(unfitted)
    except Exception:  # Lambdas and local classes cannot be pickled.
        return digest(parameters_described(unfitted))
