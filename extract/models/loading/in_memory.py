"""Saves a model that the user gave as Python objects to a temporary folder, so that it loads like any checkpoint.

Extraction drops unneeded layers, casts the weights to 16 bits and moves them between devices, so it must never touch
the user's objects. The copy also goes through all the checks that a folder gets, and gives the very same vectors. A
model that a copy would not reproduce, such as one with a replaced layer, is refused.
"""

from copy import copy, deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError, summarise_error
from probestore.common.messages import warn
from probestore.core.resources.models import Model
from probestore.extract import libraries
from probestore.extract.models.loading.scratch import make_scratch_folder, require_disk

_SHARD_SIZE = "2GB"  # The size of each saved file, and so the most that is copied from a GPU at once.
# A class or a hook from any other package is the user's code.
_KNOWN_PACKAGES = ("transformers", "transformers_modules", "accelerate", "torch")


def save_if_in_memory(model: Model, with_weights: bool = True) -> Model:
    """Return `model` with a temporary folder as its source if it was given as objects, and otherwise unchanged.

    The folder lasts until the user's command ends. Without weights, it holds only the configuration and the tokenizer.
    """
    if model.loaded is None:  # `loaded` holds the user's network and tokenizer objects.
        return model
    import transformers

    libraries.silence(transformers)
    network = _unwrap_and_check(model.name, model.loaded.network)
    scratch = make_scratch_folder("model")
    libraries.when_call_ends(scratch.cleanup)
    if with_weights:
        size = sum(weights.nbytes for weights in network.parameters())
        require_disk(f"A copy of {model.name}", scratch.path, size)
    try:
        _save(network, model.loaded.tokenizer, scratch.path, with_weights)
    except Exception as error:  # The libraries have no common base for their errors.
        raise ProbestoreError(
            f"The model {model.name} could not be copied ({summarise_error(error)}). "
            "It must work with save_pretrained()."
        ) from None
    return replace(model, source=str(scratch.path))


def _unwrap_and_check(name: str, wrapped: Any) -> Any:
    """Return the transformers model inside any parallel or compiled wrapper, or raise if a copy would differ."""
    from accelerate.utils import extract_model_from_parallel
    from transformers import PreTrainedModel

    network = extract_model_from_parallel(wrapped, keep_torch_compile=False)
    if hasattr(network, "peft_config") and any("lora_" in key for key in network.state_dict()):
        raise ProbestoreError(f"The model {name} has a LoRA adapter. Give copy.deepcopy(model).merge_and_unload().")
    if not isinstance(network, PreTrainedModel):
        raise ProbestoreError(
            f"The model {name} is a {type(network).__name__}, and no transformers model. Give the transformers model "
            "inside it, or compute its vectors yourself and give them to `import_vectors`."
        )
    _require_as_configured(name, network)
    user_code = _find_user_code(network.base_model)
    if user_code:
        warn(
            f"{name} runs as its weights and configuration describe it, without your own code ({user_code}). If that "
            "changes its hidden states, compute them yourself and give them to `import_vectors`."
        )
    return network


def _require_as_configured(name: str, network: Any) -> None:
    """Raise if the user has removed or replaced a module, or a module's `forward`.

    The copy is built from the configuration, so it would lack such a change. An ablation, such as a layer replaced by
    `Identity`, would then wrongly seem to have no effect.
    """
    import torch

    if getattr(network, "hf_quantizer", None):  # A quantised model has layers of other types, and saving keeps those.
        return
    body = network.base_model  # The network without its head.
    try:
        with torch.device("meta"):
            rebuilt = type(body)(deepcopy(body.config))
    except TypeError:  # A class of the user's that takes other arguments. `_find_user_code` names it.
        return
    modules = dict(body.named_modules(remove_duplicate=False))
    for path, expected in rebuilt.named_modules(remove_duplicate=False):
        if "pooler" in path:  # BERT's layer above [CLS] affects no hidden state, so it may be missing.
            continue
        module = modules.get(path)
        if type(module) is not type(expected) or _has_replaced_forward(module):
            raise ProbestoreError(
                f"{path or 'The forward method'} of {name} is not as its configuration describes it, so a copy would "
                "be another model. If you cut layers, set config.num_hidden_layers too. Otherwise compute its hidden "
                "states yourself, and give them to `import_vectors`."
            )


def _has_replaced_forward(module: Any) -> bool:
    """Return whether the user has given a module another `forward` than its class has."""
    if "forward" not in vars(module):
        return False
    # accelerate also replaces `forward`, to move or narrow tensors, but it keeps the one that it wraps.
    forward = getattr(module, "_old_forward", None) or getattr(module, "_original_forward", None) or module.forward
    return getattr(forward, "__func__", None) is not type(module).forward


def _find_user_code(network: Any) -> str:
    """Return the name of a class or a hook of the user's within the network, or "" if there is none."""
    for module in network.modules():
        for code in (type(module), *module._forward_hooks.values(), *module._forward_pre_hooks.values()):
            defined_in = getattr(code, "__module__", "") or ""
            if defined_in.partition(".")[0] not in _KNOWN_PACKAGES:
                return getattr(code, "__name__", "a hook")
    return ""


def _save(network: Any, tokenizer: Any, folder: Path, with_weights: bool) -> None:
    """Save a model and its tokenizer in `folder`, without changing the user's objects."""
    # Saving changes the configuration, so a copy is saved that shares the weights but not the configuration.
    stand_in = copy(network)
    for name in ("config", "generation_config"):
        if hasattr(network, name):
            setattr(stand_in, name, deepcopy(getattr(network, name)))
    if with_weights:
        stand_in.save_pretrained(folder, max_shard_size=_SHARD_SIZE)
    else:
        stand_in.config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
