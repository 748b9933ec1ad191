"""Applying a LoRA adapter. peft merges it into a temporary copy of its base, which then runs like any folder."""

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

from probestore.common.errors import ProbestoreError, listing
from probestore.common.messages import say, size_in_words
from probestore.core.resources.model_files import ADAPTER_WEIGHTS, read_settings
from probestore.core.resources.models import Model
from probestore.extract import libraries
from probestore.extract.models.hardware import CPU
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
from probestore.extract.models.loading.placement import free_memory
from probestore.extract.models.loading.plain_weights import build_network, load_plain_weights, strip_wrappers
from probestore.extract.models.loading.scratch import Scratch, require_disk, scratch_folder

_LOADERS = {
    "CAUSAL_LM": "AutoModelForCausalLM",
    "QUESTION_ANS": "AutoModelForQuestionAnswering",
    "SEQ_2_SEQ_LM": "AutoModelForSeq2SeqLM",
    "SEQ_CLS": "AutoModelForSequenceClassification",
    "TOKEN_CLS": "AutoModelForTokenClassification",
}
_TOKEN_TABLE = re.compile(
    r"\b(word_embeddings|embed_tokens|embed_in|wte|shared|tok_embeddings)(\.base_layer)?\.weight$"
)
_SAVED_PREFIX = "base_model.model."  # peft puts it before the network's own names.
# Only the last is kept, so that a series needs the disk of one model.
_last: dict[str, Scratch] = {}


def load_adapter_config(model: Model, revision: str | None) -> Any:
    """Its base's, with any tokens that were added."""
    config = load_plain_config(*base_or_model(model.weights_from, model, revision))
    if get_quantisation(config):
        raise ProbestoreError(
            f"The base of {model.name} is quantised. Name the unquantised one as its `base` in a study."
        )
    shapes, text_config = _shapes(model, revision), get_text_config(config)
    if any(0 in shape for shape in shapes.values()):
        raise ProbestoreError(
            f"The weights of the adapter {model.name} are empty, as when it is saved under DeepSpeed's ZeRO-3 without "
            "gathering them. Recover them with zero_to_fp32.py, or save it again."
        )
    for name, shape in shapes.items():
        if _TOKEN_TABLE.search(name):
            text_config.vocab_size = shape[0]
    text_config.vocab_size += _count_added_tokens(model, revision, text_config.vocab_size)
    return config


def _settings(model: Model, revision: str | None) -> dict[str, Any]:
    file = find_adapter_config(model, revision)
    return read_settings(file) if file else {}


def _count_added_tokens(model: Model, revision: str | None, vocabulary: int) -> int:
    """Count the tokens past `vocabulary` whose embeddings the adapter trained, and holds in place of a whole table."""
    trained = _settings(model, revision).get("trainable_token_indices") or []
    if isinstance(trained, dict):
        trained = chain.from_iterable(trained.values())
    added = {token for token in trained if token >= vocabulary}
    if unsaved := sorted(set(range(vocabulary, max(added, default=0))) - added):
        raise ProbestoreError(
            f"The adapter {model.name} adds tokens to its base, and holds no embedding for {listing(unsaved, 4)}. "
            "Save it again with save_embedding_layers=True."
        )
    return len(added)


def _weights_file(model: Model, revision: str | None) -> Path:
    for name in ADAPTER_WEIGHTS:
        if file := fetch_file(model, revision, name):
            return file
    raise ProbestoreError(f"The model {model.name} is a LoRA adapter with no {ADAPTER_WEIGHTS[0]}. Save it again.")


def _shapes(model: Model, revision: str | None) -> dict[str, tuple[int, ...]]:
    file = _weights_file(model, revision)
    with explain_loading_errors(model):
        if file.suffix == ".bin":
            return {name: tuple(own.shape) for name, own in torch.load(file, "meta", weights_only=True).items()}
        with safe_open(file, "pt") as opened:
            return {name: tuple(opened.get_slice(name).get_shape()) for name in opened.keys()}  # noqa: SIM118


def merge_into_base(model: Model, revision: str) -> Model:
    """The model as a folder of whole weights, which lasts until the next is made or the call ends."""
    key = f"{model.source} {revision} {hash_options(model)}"
    if key not in _last:
        _forget()
        libraries.afterwards(_forget)
        say(f"Merging {model.name} into a copy of its base")
        freeing.free_networks()
        network = _merge(model, revision)
        freeing.track(network)
        scratch = scratch_folder("merged")
        require_disk(f"Merging {model.name}", scratch.path, sum(weights.nbytes for weights in network.parameters()))
        with explain_loading_errors(model):
            network.save_pretrained(scratch.path)
        _last[key] = scratch
    return replace(model, source=str(_last[key].path), weights_from=None)


def _forget() -> None:
    while _last:
        _last.popitem()[1].cleanup()


def _merge(model: Model, revision: str) -> Any:
    import peft

    file = _weights_file(model, revision)
    network = _base_network(model, revision)
    body = network.base_model
    within_body = _SAVED_PREFIX + ("" if body is network else f"{network.base_model_prefix}.")
    with explain_loading_errors(model), warnings.catch_warnings(action="ignore"), torch.no_grad():
        # A head may have other labels than the base's. No vector passes through it.
        adapted = peft.PeftModel.from_pretrained(network, file.parent, ignore_mismatched_sizes=True, torch_device="cpu")
        as_saved = read_tensors([file])
        saved = {strip_wrappers(name): weights for name, weights in as_saved.items()}
        if saved.keys() != as_saved.keys():
            peft.set_peft_model_state_dict(adapted, dict(saved), ignore_mismatched_sizes=True)
        has_table = any(map(_TOKEN_TABLE.search, saved))
        placed = peft.get_peft_model_state_dict(adapted, save_embedding_layers=has_table)
        _require_all_applied(model, saved, placed, within_body)
        before = _states(network)
        network = adapted.merge_and_unload()
        is_same = torch.dist(before, _states(network)) <= 1e-3 * before.norm()
    if not is_same:
        raise ProbestoreError(
            f"Merging {model.name} into its base changes what it computes, as when an adapter is on one of two tied "
            "matrices. Compute its hidden states yourself, and give them to `import_vectors`."
        )
    base_config = load_plain_config(*base_or_model(model.weights_from, model, revision))
    has_grown = get_text_config(network.config).vocab_size > get_text_config(base_config).vocab_size
    if has_grown and not has_table and not getattr(network.config, "tie_word_embeddings", False):
        return network.base_model  # Its head's rows for the added tokens were never saved, and are now random.
    return network


def _outline_as_trained(model: Model, revision: str, config: Any) -> Any:
    """Build the base with no weights, under the head that the names of the adapter's weights show."""
    settings = _settings(model, revision)
    class_names = [
        (settings.get("auto_mapping") or {}).get("base_model_class"),
        _LOADERS.get(settings.get("task_type", ""), "AutoModel"),
        *(config.architectures or ()),  # A task type such as FEATURE_EXTRACTION does not name the head.
        "AutoModelForCausalLM" if is_decoder(config) else "AutoModelForMaskedLM",
        "AutoModel",
    ]
    saved_names = map(strip_wrappers, _shapes(model, revision))
    adapted = {name.removeprefix(_SAVED_PREFIX).partition(".lora_")[0] for name in saved_names}
    base, commit = base_or_model(model.weights_from, model, revision)
    outlines, failures = [], []
    for loader in filter(None, (getattr(transformers, str(name), None) for name in dict.fromkeys(class_names))):
        try:
            with torch.device("meta"):
                outlines.append(build_network(base, commit or "", loader, config, torch.float32))
        except LoadingError as error:  # The architecture has no such head.
            failures.append(error)
    if not outlines:
        raise failures[0]
    return max(outlines, key=lambda outline: len(adapted.intersection(dict(outline.named_modules()))))


def _base_network(model: Model, revision: str) -> Any:
    """In float32, since a narrower type would round away much of a small update."""
    base, commit = base_or_model(model.weights_from, model, revision)
    config = load_plain_config(base, commit)
    outline = _outline_as_trained(model, revision, config)
    if (size := sum(own.nbytes for own in outline.parameters())) > (free := free_memory(CPU)):
        raise ProbestoreError(
            f"Applying {model.name} takes {size_in_words(size)} of memory, and {size_in_words(free)} is free. On a "
            "larger machine, merge it with peft's merge_and_unload() and save that. The new folder can be streamed."
        )
    heads = tuple(name for name, part in outline.named_children() if outline.base_model not in (outline, part))
    network = load_plain_weights(base, commit or "", type(outline), config, heads, dtype=torch.float32).eval()
    tokens = get_text_config(load_adapter_config(model, revision)).vocab_size
    if tokens != get_text_config(config).vocab_size:
        network.resize_token_embeddings(tokens, mean_resizing=False)
    return network


def _require_all_applied(model: Model, saved: dict[str, Any], placed: dict[str, Any], within_body: str) -> None:
    """Raise an error unless each saved weight was placed, and each placed LoRA weight was saved.

    peft goes on past weights that it finds no place for, which would pass the base off as the adapted model. It also
    renames those of older versions, so they are matched by their values.
    """
    saved_hashes = {name: _hash_values(weights) for name, weights in saved.items()}
    placed_hashes = {name: _hash_values(weights) for name, weights in placed.items()}
    matched = set(saved_hashes.values()) & set(placed_hashes.values())
    needed = [(name, values) for name, values in placed_hashes.items() if "lora_" in name]
    needed += [
        (name, values) for name, values in saved_hashes.items() if "lora_" in name or name.startswith(within_body)
    ]
    if unplaced := sorted({name for name, values in needed if values not in matched}):
        raise ProbestoreError(
            f"The adapter {model.name} does not fit its base, {model.base} ({listing(unplaced, 2)}). Name the right "
            "one as its `base` in a study."
        )


def _hash_values(weights: torch.Tensor) -> str:
    return xxhash.xxh3_128_hexdigest(weights.float().contiguous().numpy())


def _states(network: Any) -> torch.Tensor:
    """The last layer for a few arbitrary tokens."""
    body = network.get_encoder() if network.config.is_encoder_decoder else network.base_model
    return body(input_ids=torch.arange(5, 13)[None]).last_hidden_state
