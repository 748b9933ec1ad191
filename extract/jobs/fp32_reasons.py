"""Decide which models must run in fp32 under `--precision auto`, which otherwise takes 16 bits where they suffice.

They are the models that get compared with a near copy of themselves: the checkpoints of one training run (a *series*),
a LoRA adapter, and the base model of either. Rounding to 16 bits would blur the small differences between the copies.

A `Weights` record identifies one version of a model, and holds no tensors. Its `lineage` names the model's `series`,
the `base` that it was trained from, and, as `borrowed`, the models that it takes weights or a tokenizer from.
"""

from collections.abc import Mapping

from probestore.core.resources.model_pairs import find_base_model
from probestore.store.records import Weights


def why_fp32(model_name: str, weights_by_name: Mapping[str, Weights]) -> str:
    """Return why a model must run in fp32, as a clause for a message, or "" if it need not.

    `weights_by_name` holds this model, and all that it might be compared with.
    """
    weights = weights_by_name[model_name]
    if weights.lineage.series:
        return "rounding would blur the small steps between the checkpoints of a series"
    if _is_near_its_base(weights):
        return "rounding would blur how it differs from its base"
    for other_name, other in weights_by_name.items():
        if _is_near_its_base(other) and find_base_model(other_name, weights_by_name) == model_name:
            return f"rounding would blur how {other.lineage.series or other_name} differs from it"
    return ""


def find_16_bit_base(
    model_name: str, weights_by_name: Mapping[str, Weights], precision_by_name: Mapping[str, str]
) -> str:
    """Return the name of a near copy's base model, if its stored vectors were made in 16 bits, or else ""."""
    if not _is_near_its_base(weights_by_name[model_name]):
        return ""
    base_name = find_base_model(model_name, weights_by_name)
    return base_name if uses_16_bits(precision_by_name.get(base_name, "")) else ""


def uses_16_bits(precision: str) -> bool:
    """Return whether a recorded precision is fp16 or bf16, or a mixture with one of them, such as `bf16+fp32`."""
    return "16" in precision


def _is_near_its_base(weights: Weights) -> bool:
    """Return whether a model is a checkpoint of a series, or takes files from its base, as an adapter does."""
    return bool(weights.lineage.series) or weights.lineage.base in weights.lineage.borrowed
