"""A model that was given as Python objects.

Extraction cuts a network short, narrows its weights and moves it between devices. So it works on a temporary copy,
which also takes a loaded model through all the checks that a folder gets, and gives the very same vectors.
"""

from copy import copy, deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError, first_line
from probestore.common.messages import warn
from probestore.core.resources.models import Model
from probestore.extract import libraries
from probestore.extract.models.loading.scratch import require_disk, scratch_folder

_SHARD_SIZE = "2GB"  # The most that is on its way from a GPU at once.
_OWN_LIBRARIES = ("transformers", "transformers_modules", "accelerate", "torch")


def on_disk(model: Model, with_weights: bool = True) -> Model:
    """The model as one that can be loaded. A loaded one gets a folder, which lasts until the call ends."""
    if model.loaded is None:
        return model
    import transformers

    libraries.quiet(transformers)
    network = _plain_network(model.name, model.loaded.network)
    scratch = scratch_folder("model")
    libraries.afterwards(scratch.cleanup)
    folder = scratch.path
    if with_weights:
        require_disk(f"A copy of {model.name}", folder, sum(weights.nbytes for weights in network.parameters()))
    try:
        _save(network, model.loaded.tokenizer, folder, with_weights)
    except Exception as error:  # The libraries have no common base for their errors.
        raise ProbestoreError(
            f"The model {model.name} could not be copied ({first_line(error)}). It must work with save_pretrained()."
        ) from None
    return replace(model, source=str(folder))


def _plain_network(name: str, given: Any) -> Any:
    from accelerate.utils import extract_model_from_parallel
    from transformers import PreTrainedModel

    network = extract_model_from_parallel(given, keep_torch_compile=False)
    if hasattr(network, "peft_config") and any("lora_" in key for key in network.state_dict()):
        raise ProbestoreError(f"The model {name} has a LoRA adapter. Give copy.deepcopy(model).merge_and_unload().")
    if not isinstance(network, PreTrainedModel):
        raise ProbestoreError(
            f"The model {name} is a {type(network).__name__}, and no transformers model. Give the transformers model "
            "inside it, or compute its vectors yourself and give them to `import_vectors`."
        )
    _require_as_configured(name, network)
    if own := _own_code(network.base_model):
        warn(
            f"{name} runs as its weights and configuration describe it, without your own code ({own}). If that changes "
            "its hidden states, compute them yourself and give them to `import_vectors`."
        )
    return network


def _require_as_configured(name: str, network: Any) -> None:
    """A copy is built from the configuration, so it would lack an ablation, and seem to show that it does nothing."""
    import torch

    if getattr(network, "hf_quantizer", None):  # It has layers of other types, and saving keeps those.
        return
    base = network.base_model
    try:
        with torch.device("meta"):
            built = dict(type(base)(deepcopy(base.config)).named_modules(remove_duplicate=False))
    except TypeError:  # A class of the user's that takes other arguments. `_own_code` names it.
        return
    own = dict(base.named_modules(remove_duplicate=False))
    for path in (path for path in built if "pooler" not in path):
        if path not in own or type(own[path]) is not type(built[path]) or _has_another_forward(own[path]):
            raise ProbestoreError(
                f"{path or 'The forward method'} of {name} is not as its configuration describes it, so a copy would "
                "be another model. If you cut layers, set config.num_hidden_layers too. Otherwise compute its hidden "
                "states yourself, and give them to `import_vectors`."
            )


def _has_another_forward(module: Any) -> bool:
    """accelerate wraps `forward` to move or narrow tensors, and keeps the one that it wrapped."""
    forward = getattr(module, "_old_forward", None) or getattr(module, "_original_forward", None) or module.forward
    return "forward" in vars(module) and getattr(forward, "__func__", None) is not type(module).forward


def _own_code(network: Any) -> str:
    """The name of a user's class or hook within the network; "" if there is none."""
    for module in network.modules():
        for code in (type(module), *module._forward_hooks.values(), *module._forward_pre_hooks.values()):
            if (getattr(code, "__module__", "") or "").partition(".")[0] not in _OWN_LIBRARIES:
                return getattr(code, "__name__", "a hook")
    return ""


def _save(network: Any, tokenizer: Any, folder: Path, with_weights: bool) -> None:
    # Saving writes to the configuration, so it is done by a stand-in that shares only the weights.
    stand_in = copy(network)
    for name in ("config", "generation_config"):
        if hasattr(network, name):
            setattr(stand_in, name, deepcopy(getattr(network, name)))
    if with_weights:
        stand_in.save_pretrained(folder, max_shard_size=_SHARD_SIZE)
    else:
        stand_in.config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
