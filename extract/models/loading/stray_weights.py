"""Refusing a checkpoint whose network would run without some of the weights that it was trained with."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from probestore.common.errors import ProbestoreError, listing

_USE_OTHER_CODE = "Compute its hidden states with the code that trained it, and give them to `import_vectors`."
# Parts of names that change what other weights mean, wherever they stand, each with its remedy.
_NEVER_IGNORED = {
    r"lora_(A|B|embedding)": "Merge these LoRA weights with peft's merge_and_unload(), and save it again.",
    r"weight_scale|scale_inv|qweight|\.SCB$|\.absmax$": "They are a quantised model's. Give the unquantised one.",
    r"\.distance_embedding\.": f"transformers 5 cannot run `relative_key` positions. {_USE_OTHER_CODE}",
    r"\.adapter_(down|up)\.": f"They are a bottleneck adapter's, which transformers cannot run. {_USE_OTHER_CODE}",
}
# Older versions of transformers saved these buffers, which a formula gives.
_NOT_LEARNT = re.compile(
    r"\.((attn|attention|crossattention)\.bias|masked_bias|causal_mask|inv_freq|(cos|sin)_cached|_extra_state)$"
)


def require_all_placed(name: str, network: Any, unplaced: Collection[str], left_out: Sequence[str]) -> None:
    """Raise an error if a weight that matters found no place in `network`.

    `unplaced` names the checkpoint's weights that were not loaded, and `left_out` those that were dropped on purpose.
    """
    known = [*network.state_dict(), *left_out]
    for pattern, remedy in _NEVER_IGNORED.items():
        stray = [weight for weight in unplaced if re.search(pattern, weight)]
        if stray and not any(re.search(pattern, weight) for weight in known):
            raise _ignored(name, stray, remedy)

    # A checkpoint and a network may differ in whether they have a head, and so in this prefix.
    prefix = f"{network.base_model_prefix}."
    layers = tuple(path.removeprefix(prefix) for path in _layer_paths(network))
    in_a_layer = [weight for weight in unplaced if weight.removeprefix(prefix).startswith(layers)]
    if stray := [weight for weight in in_a_layer if not _NOT_LEARNT.search(weight)]:
        remedy = (
            f"A {network.config.model_type} layer has no place for them. Check its config.json, or pass "
            f"--trust-remote-code if it has code of its own. Otherwise: {_USE_OTHER_CODE}"
        )
        raise _ignored(name, stray, remedy)


def _layer_paths(network: Any) -> list[str]:
    """Return how the names of each layer's weights start, such as `encoder.layer.0.`."""
    from torch.nn import ModuleList

    paths = []
    for path, module in network.named_modules():
        if isinstance(module, ModuleList):
            paths += [f"{path}.{number}." for number in range(len(module))]
    return paths


def _ignored(name: str, stray: Collection[str], remedy: str) -> ProbestoreError:
    return ProbestoreError(
        f"The model {name} has weights that would be ignored ({listing(sorted(stray), 2)}). {remedy}"
    )
