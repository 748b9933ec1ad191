"""Models that are compared with a near copy of themselves. Rounding would blur the difference, so they run in fp32."""

from collections.abc import Iterable, Mapping

from probestore.common.errors import ProbestoreError
from probestore.core.resources.model_pairs import base_of
from probestore.core.resources.models import Model
from probestore.extract.models.loading import identity, origins
from probestore.store.records import Weights
from probestore.store.repository import Repository


def fp32_reason(model: str, known: Mapping[str, Weights]) -> str:
    """Say why one of the `known` models must run in fp32 under `auto`, or return "" if it need not."""
    if known[model].lineage.series:
        return "rounding would blur the small steps between the checkpoints of a series"
    if _is_near_its_base(known[model]):
        return "rounding would blur how it differs from its base"
    for other, weights in known.items():
        if _is_near_its_base(weights) and base_of(other, known) == model:
            return f"rounding would blur how {weights.lineage.series or other} differs from it"
    return ""


def narrow_base(model: str, known: Mapping[str, Weights], precisions: Mapping[str, str]) -> str:
    """Return the base of an adapter or a checkpoint, if `precisions` has a narrow type for that; otherwise ""."""
    base = base_of(model, known) if _is_near_its_base(known[model]) else ""
    return base if "16" in precisions.get(base, "") else ""


def _is_near_its_base(weights: Weights) -> bool:
    """Tell whether it is a checkpoint of a series, or borrows its base's files as an adapter does."""
    return bool(weights.lineage.series) or weights.lineage.base in weights.lineage.borrowed


def identify(models: Iterable[Model], repository: Repository, failures: list[str]) -> list[tuple[Model, Weights, str]]:
    """Return each model that can be found, with its weights and its `fp32_reason`. The others add to `failures`."""
    found = []
    for named in models:
        try:
            model = origins.completed(named, repository)
            found.append((model, identity.weights_in_use(model, repository)))
        except ProbestoreError as error:
            failures.append(str(error))
    known = repository.versions.current_models | {model.name: weights for model, weights in found}
    return [(model, weights, fp32_reason(model.name, known)) for model, weights in found]
