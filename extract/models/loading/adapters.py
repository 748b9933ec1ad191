"""Applies a LoRA adapter by merging it into a temporary copy of its base model, which then loads like any folder.

An adapter is a `Model` whose `weights_from` names its base model. The peft library does the merging, and this module
checks that every weight was applied and that merging changed no hidden state. Only `checkpoints.py` calls it.

A `revision` is the hub commit to read. A *network* is a transformers model object, and its *head* is its output layer
for a task, not an attention head.
"""

import re
import warnings
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch
import transformers
import xxhash
from safetensors import safe_open

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.host_memory import available_memory
from probestore.common.messages import say, size_in_words
from probestore.core.resources.model_files import ADAPTER_WEIGHTS, read_json_or_empty
from probestore.core.resources.models import Model
from probestore.extract import libraries
from probestore.extract.models.loading import freeing
from probestore.extract.models.loading.checkpoint_files import base_or_model, fetch_file, find_adapter_config
from probestore.extract.models.loading.folder_checks import read_tensors
from probestore.extract.models.loading.inspection import hash_options
from probestore.extract.models.loading.loading_errors import LoadingError, explain_loading_errors
from probestore.extract.models.loading.model_configs import (
    get_quantisation,
    get_text_config,
    is_decoder,
    load_plain_config,
)
from probestore.extract.models.loading.plain_weights import build_network, load_plain_weights, strip_wrappers
from probestore.extract.models.loading.scratch import ScratchFolder, make_scratch_folder, require_disk

_CLASS_FOR_TASK_TYPE = {
    "CAUSAL_LM": "AutoModelForCausalLM",
    "QUESTION_ANS": "AutoModelForQuestionAnswering",
    "SEQ_2_SEQ_LM": "AutoModelForSeq2SeqLM",
    "SEQ_CLS": "AutoModelForSequenceClassification",
    "TOKEN_CLS": "AutoModelForTokenClassification",
}
# The names that architectures give to their matrix of token embeddings.
_EMBEDDING_NAME = re.compile(
    r"\b(word_embeddings|embed_tokens|embed_in|wte|shared|tok_embeddings)(\.base_layer)?\.weight$"
)
_PEFT_PREFIX = "base_model.model."  # peft saves each weight under this, followed by its name in the network.
_MERGE_TOLERANCE = 1e-3  # How far merging may move the hidden states, as a proportion of their norm.
# The folder of the adapter that was merged last. No other is kept, so that many adapters need the disk of one model.
_merged_folders: dict[str, ScratchFolder] = {}


def load_adapter_config(model: Model, revision: str | None) -> Any:
    """Return the base model's configuration, with a vocabulary size that counts any tokens that the adapter added."""
    config = _load_base_config(model, revision)
    if get_quantisation(config):
        raise ProbestoreError(
            f"The base of {model.name} is quantised. Name the unquantised one as its `base` in a study."
        )
    shapes = _read_shapes(model, revision)
    if any(0 in shape for shape in shapes.values()):
        raise ProbestoreError(
            f"The weights of the adapter {model.name} are empty, as when it is saved under DeepSpeed's ZeRO-3 without "
            "gathering them. Recover them with zero_to_fp32.py, or save it again."
        )
    text_config = get_text_config(config)
    for name, shape in shapes.items():
        if _EMBEDDING_NAME.search(name):
            text_config.vocab_size = shape[0]
    text_config.vocab_size += _count_added_tokens(model, revision, text_config.vocab_size)
    return config


def _load_base_config(model: Model, revision: str | None) -> Any:
    """Load the base model's configuration, at the hub commit that `model.weights_from` records."""
    base, commit = base_or_model(model.weights_from, model, revision)
    return load_plain_config(base, commit)


def _read_adapter_settings(model: Model, revision: str | None) -> dict[str, Any]:
    file = find_adapter_config(model, revision)
    return read_json_or_empty(file) if file else {}


def _count_added_tokens(model: Model, revision: str | None, vocabulary_size: int) -> int:
    """Count the new tokens whose embeddings the adapter saved one by one, in place of a whole embedding matrix."""
    trained = _read_adapter_settings(model, revision).get("trainable_token_indices") or []
    if isinstance(trained, dict):  # One list for each embedding module.
        trained = chain.from_iterable(trained.values())
    added = {token for token in trained if token >= vocabulary_size}
    unsaved = sorted(set(range(vocabulary_size, max(added, default=0))) - added)
    if unsaved:  # Say the adapter saved the new tokens 100 and 102. Token 101 would then have a random embedding.
        raise ProbestoreError(
            f"The adapter {model.name} adds tokens to its base, and holds no embedding for {join_names(unsaved, 4)}. "
            "Save it again with save_embedding_layers=True."
        )
    return len(added)


def _fetch_weights_file(model: Model, revision: str | None) -> Path:
    for name in ADAPTER_WEIGHTS:
        file = fetch_file(model, revision, name)
        if file:
            return file
    raise ProbestoreError(f"The model {model.name} is a LoRA adapter with no {ADAPTER_WEIGHTS[0]}. Save it again.")


def _read_shapes(model: Model, revision: str | None) -> dict[str, tuple[int, ...]]:
    """Return the shape of each of the adapter's weights by name, without reading their values."""
    file = _fetch_weights_file(model, revision)
    with explain_loading_errors(model):
        if file.suffix == ".bin":
            tensors = torch.load(file, "meta", weights_only=True)
            return {name: tuple(tensor.shape) for name, tensor in tensors.items()}
        with safe_open(file, "pt") as opened:
            return {name: tuple(opened.get_slice(name).get_shape()) for name in opened.keys()}  # noqa: SIM118


def merge_into_base(model: Model, revision: str) -> Model:
    """Return the adapter, merged with its base, as an ordinary checkpoint in a temporary folder.

    The folder lasts until another adapter is merged, or the user's command ends.
    """
    key = f"{model.source} {revision} {hash_options(model)}"
    if key not in _merged_folders:
        _delete_merged_folders()
        libraries.when_call_ends(_delete_merged_folders)
        say(f"Merging {model.name} into a copy of its base")
        freeing.free_networks()
        network = _build_merged_network(model, revision)
        freeing.track(network)  # So that its memory is given back once it is no longer used.
        scratch = make_scratch_folder("merged")
        require_disk(f"Merging {model.name}", scratch.path, _count_weight_bytes(network))
        with explain_loading_errors(model):
            network.save_pretrained(scratch.path)
        _merged_folders[key] = scratch
    return replace(model, source=str(_merged_folders[key].path), weights_from=None)


def _delete_merged_folders() -> None:
    while _merged_folders:
        _, scratch = _merged_folders.popitem()
        scratch.cleanup()


def _build_merged_network(model: Model, revision: str) -> Any:
    """Load the base model, apply the adapter to it, and fold the adapter's weights into the base's."""
    import peft

    file = _fetch_weights_file(model, revision)
    network = _load_base_network(model, revision)
    body_prefix = _PEFT_PREFIX  # The body is the network without its head. transformers calls that `base_model`.
    if network.base_model is not network:
        body_prefix += f"{network.base_model_prefix}."
    with explain_loading_errors(model), warnings.catch_warnings(action="ignore"), torch.no_grad():
        # The adapter's head may have other labels than the base's. No hidden state depends on the head.
        adapted = peft.PeftModel.from_pretrained(network, file.parent, ignore_mismatched_sizes=True, torch_device="cpu")
        in_file = read_tensors([file])
        saved = {strip_wrappers(name): weights for name, weights in in_file.items()}
        if saved.keys() != in_file.keys():  # The names have a wrapper's prefix, such as torch.compile's `_orig_mod.`.
            peft.set_peft_model_state_dict(adapted, dict(saved), ignore_mismatched_sizes=True)
        has_embeddings = any(_EMBEDDING_NAME.search(name) for name in saved)
        applied = peft.get_peft_model_state_dict(adapted, save_embedding_layers=has_embeddings)
        _require_all_applied(model, saved, applied, body_prefix)
        before = _sample_hidden_states(network)
        network = adapted.merge_and_unload()
        is_unchanged = torch.dist(before, _sample_hidden_states(network)) <= _MERGE_TOLERANCE * before.norm()
    if not is_unchanged:
        raise ProbestoreError(
            f"Merging {model.name} into its base changes what it computes, as when an adapter is on one of two tied "
            "matrices. Compute its hidden states yourself, and give them to `import_vectors`."
        )
    base_vocabulary_size = get_text_config(_load_base_config(model, revision)).vocab_size
    has_added_tokens = get_text_config(network.config).vocab_size > base_vocabulary_size
    if has_added_tokens and not has_embeddings and not getattr(network.config, "tie_word_embeddings", False):
        return network.base_model  # Drop the head: its rows for the added tokens were never saved, and are now random.
    return network


def _load_base_network(model: Model, revision: str) -> Any:
    """Load the base model, with the head and the vocabulary size that the adapter was trained with.

    It is loaded in float32, since a narrower type would round away much of a small update.
    """
    base, commit = base_or_model(model.weights_from, model, revision)
    config = load_plain_config(base, commit)
    meta_network = _build_as_trained(model, revision, config)
    size = _count_weight_bytes(meta_network)
    free = available_memory()
    if size > free:
        raise ProbestoreError(
            f"Applying {model.name} takes {size_in_words(size)} of memory, and {size_in_words(free)} is free. On a "
            "larger machine, merge it with peft's merge_and_unload() and save that. The new folder can be streamed."
        )
    heads: tuple[str, ...] = ()  # The base checkpoint need not hold these.
    if meta_network.base_model is not meta_network:
        heads = tuple(name for name, part in meta_network.named_children() if part is not meta_network.base_model)
    network = load_plain_weights(base, commit or "", type(meta_network), config, heads, dtype=torch.float32).eval()
    vocabulary_size = get_text_config(load_adapter_config(model, revision)).vocab_size
    if vocabulary_size != get_text_config(config).vocab_size:
        network.resize_token_embeddings(vocabulary_size, mean_resizing=False)
    return network


def _build_as_trained(model: Model, revision: str, config: Any) -> Any:
    """Build the base model with no weights, in the class whose modules best match the adapter's weight names."""
    loaders = _list_candidate_classes(_read_adapter_settings(model, revision), config)
    adapted_modules = set()
    for name in _read_shapes(model, revision):
        name_in_network = strip_wrappers(name).removeprefix(_PEFT_PREFIX)
        adapted_modules.add(name_in_network.partition(".lora_")[0])

    base, commit = base_or_model(model.weights_from, model, revision)
    candidates = []
    failures = []
    for loader in loaders:
        try:
            with torch.device("meta"):
                candidates.append(build_network(base, commit or "", loader, config, torch.float32))
        except LoadingError as error:  # The architecture has no such head.
            failures.append(error)
    if not candidates:
        raise failures[0]

    def count_matches(network: Any) -> int:
        return sum(path in adapted_modules for path, _ in network.named_modules())

    return max(candidates, key=count_matches)


def _list_candidate_classes(adapter_settings: dict[str, Any], config: Any) -> list[Any]:
    """Return the transformers classes that the adapter may have been trained in, the likeliest first."""
    class_names = [
        (adapter_settings.get("auto_mapping") or {}).get("base_model_class"),
        _CLASS_FOR_TASK_TYPE.get(adapter_settings.get("task_type", ""), "AutoModel"),
        *(config.architectures or ()),  # A task type such as FEATURE_EXTRACTION does not name the head.
        "AutoModelForCausalLM" if is_decoder(config) else "AutoModelForMaskedLM",
        "AutoModel",
    ]
    classes = []
    for name in dict.fromkeys(class_names):
        loader = getattr(transformers, str(name), None)
        if loader is not None:
            classes.append(loader)
    return classes


def _require_all_applied(model: Model, saved: dict[str, Any], applied: dict[str, Any], body_prefix: str) -> None:
    """Raise unless each saved weight outside the head was applied, and each LoRA weight in the network was saved.

    peft skips weights that it finds no place for, so the unchanged base could be probed under the adapter's name. peft
    also renames the weights that its older versions saved, so weights are matched here by value and not by name.
    """
    saved_hashes = {name: _hash_values(weights) for name, weights in saved.items()}
    applied_hashes = {name: _hash_values(weights) for name, weights in applied.items()}
    in_both = set(saved_hashes.values()) & set(applied_hashes.values())
    unmatched = set()
    for name, value_hash in applied_hashes.items():
        if "lora_" in name and value_hash not in in_both:
            unmatched.add(name)
    for name, value_hash in saved_hashes.items():
        if ("lora_" in name or name.startswith(body_prefix)) and value_hash not in in_both:
            unmatched.add(name)
    if unmatched:
        raise ProbestoreError(
            f"The adapter {model.name} does not fit its base, {model.base} ({join_names(sorted(unmatched), 2)}). Name "
            "the right one as its `base` in a study."
        )


def _hash_values(weights: torch.Tensor) -> str:
    return xxhash.xxh3_128_hexdigest(weights.float().contiguous().numpy())


def _sample_hidden_states(network: Any) -> torch.Tensor:
    """Return the last layer's hidden states for a few arbitrary tokens."""
    body = network.get_encoder() if network.config.is_encoder_decoder else network.base_model
    return body(input_ids=torch.arange(5, 13)[None]).last_hidden_state


def _count_weight_bytes(network: Any) -> int:
    return sum(weights.nbytes for weights in network.parameters())
