"""Refuses a checkpoint whose network would run without some of the weights that it was trained with.

transformers skips a saved weight that the network has no place for. That is harmless for the head of another task, but
not for a LoRA matrix or a part of a layer: the hidden states would then be those of a different model.
"""

import re
from collections.abc import Collection, Sequence
from typing import Any

from probestore.common.errors import ProbestoreError, join_names

_USE_OTHER_CODE = "Compute its hidden states with the code that trained it, and give them to `import_vectors`."
# Patterns for the names of weights that change what other weights mean, wherever they stand, each with its remedy.
_NEVER_IGNORED = {
    r"lora_(A|B|embedding)": "Merge these LoRA weights with peft's merge_and_unload(), and save it again.",
    r"weight_scale|scale_inv|qweight|\.SCB$|\.absmax$": "They are a quantised model's. Give the unquantised one.",
    r"\.distance_embedding\.": f"transformers 5 cannot run `relative_key` positions. {_USE_OTHER_CODE}",
    r"\.adapter_(down|up)\.": f"They are a bottleneck adapter's, which transformers cannot run. {_USE_OTHER_CODE}",
}
# Older versions of transformers saved these buffers. A formula gives them, so they are safe to skip.
_NOT_LEARNT = re.compile(
    r"\.((attn|attention|crossattention)\.bias|masked_bias|causal_mask|inv_freq|(cos|sin)_cached|_extra_state)$"
)


def require_all_placed(model_name: str, network: Any, skipped: Collection[str], left_out: Sequence[str]) -> None:
    """Raise if a weight that matters found no place in `network`.

    Parameters
    ----------
    skipped
        The names of the checkpoint's weights that were not loaded.
    left_out
        The names of weights that the architecture has a place for, even if `network` was trimmed of them on purpose.
    """
    expected = [*network.state_dict(), *left_out]
    for pattern, remedy in _NEVER_IGNORED.items():
        stray = [name for name in skipped if re.search(pattern, name)]
        # If the architecture itself has weights with such names, the pattern is no sign of an adapter or the like.
        if stray and not any(re.search(pattern, name) for name in expected):
            raise _make_error(model_name, stray, remedy)

    # A checkpoint and a network may differ in whether they have a head, and so in whether names have this prefix.
    body_prefix = f"{network.base_model_prefix}."
    layer_prefixes = tuple(prefix.removeprefix(body_prefix) for prefix in _list_layer_prefixes(network))
    stray = []
    for name in skipped:
        is_in_a_layer = name.removeprefix(body_prefix).startswith(layer_prefixes)
        if is_in_a_layer and not _NOT_LEARNT.search(name):
            stray.append(name)
    if stray:
        remedy = (
            f"A {network.config.model_type} layer has no place for them. Check its config.json, or pass "
            f"--trust-remote-code if it has code of its own. Otherwise: {_USE_OTHER_CODE}"
        )
        raise _make_error(model_name, stray, remedy)


def _list_layer_prefixes(network: Any) -> list[str]:
    """Return how the names of each layer's weights start, such as `encoder.layer.0.`."""
    from torch.nn import ModuleList

    prefixes = []
    for path, module in network.named_modules():
        if isinstance(module, ModuleList):
            prefixes += [f"{path}.{number}." for number in range(len(module))]
    return prefixes


def _make_error(model_name: str, stray: Collection[str], remedy: str) -> ProbestoreError:
    return ProbestoreError(
        f"The model {model_name} has weights that would be ignored ({join_names(sorted(stray), 2)}). {remedy}"
    )
