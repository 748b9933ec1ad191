"""Applying a LoRA adapter. peft merges it into a temporary copy of its base, which then runs like any folder."""

import re
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import safe_open

from probestore.errors import ProbestoreError, listing
from probestore.extract import libraries
from probestore.extract.models import checkpoints
from probestore.extract.models.hardware import CPU
from probestore.extract.models.placement import free_memory
from probestore.extract.models.scratch import require_disk
from probestore.messages import say, size_in_words
from probestore.studies.model_files import ADAPTER_WEIGHTS, read_settings
from probestore.studies.models import Model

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
# Only the last is kept, so that a series needs the disk of one model.
_last: dict[str, tempfile.TemporaryDirectory[str]] = {}


def config_of(model: Model, revision: str | None) -> Any:
    """Its base's, with any tokens that were added."""
    config = checkpoints.load_config(*checkpoints.lent_by(model.weights_from, model, revision))
    if checkpoints.quantisation(config):
        raise ProbestoreError(
            f"The base of {model.name} is quantised. Name the unquantised one as its `base` in a study."
        )
    for name, shape in _shapes(model, revision).items():
        if _TOKEN_TABLE.search(name):
            checkpoints.text_config(config).vocab_size = shape[0]
    return config


def _weights_file(model: Model, revision: str | None) -> Path:
    for name in ADAPTER_WEIGHTS:
        if file := checkpoints.fetched(model, revision, name):
            return file
    raise ProbestoreError(f"The model {model.name} is a LoRA adapter with no {ADAPTER_WEIGHTS[0]}. Save it again.")


def _shapes(model: Model, revision: str | None) -> dict[str, tuple[int, ...]]:
    file = _weights_file(model, revision)
    with checkpoints.loading(model):
        if file.suffix == ".bin":
            return {name: tuple(own.shape) for name, own in torch.load(file, "meta", weights_only=True).items()}
        with safe_open(file, "pt") as opened:
            return {name: tuple(opened.get_slice(name).get_shape()) for name in opened.keys()}  # noqa: SIM118


def merged(model: Model, revision: str) -> Model:
    """The model as a folder of whole weights, which lasts until the next is made or the call ends."""
    key = f"{model.source} {revision} {checkpoints.options_hash(model)}"
    if key not in _last:
        _forget()
        libraries.afterwards(_forget)
        say(f"Merging {model.name} into a copy of its base")
        network = _merge(model, revision)
        scratch = tempfile.TemporaryDirectory(prefix="probestore-merged-", ignore_cleanup_errors=True)
        require_disk(f"Merging {model.name}", Path(scratch.name), sum(own.nbytes for own in network.parameters()))
        with checkpoints.loading(model):
            network.save_pretrained(scratch.name)
        _last[key] = scratch
    return replace(model, source=str(Path(_last[key].name).resolve()), weights_from=None)


def _forget() -> None:
    while _last:
        _last.popitem()[1].cleanup()


def _merge(model: Model, revision: str) -> Any:
    import peft

    shapes, folder = _shapes(model, revision), _weights_file(model, revision).parent
    network = _base_network(model, revision)
    body = network.base_model
    within_body = "base_model.model." + ("" if body is network else f"{network.base_model_prefix}.")
    with checkpoints.loading(model), warnings.catch_warnings(action="ignore"), torch.no_grad():
        # A head may have other labels than the base's. No vector passes through it.
        adapted = peft.PeftModel.from_pretrained(network, folder, ignore_mismatched_sizes=True, torch_device="cpu")
        placed = peft.get_peft_model_state_dict(adapted, save_embedding_layers=any(map(_TOKEN_TABLE.search, shapes)))
        _require_all_applied(model, shapes, {name: tuple(own.shape) for name, own in placed.items()}, within_body)
        before = _states(network)
        network = adapted.merge_and_unload()
        is_same = torch.dist(before, _states(network)) <= 1e-3 * before.norm()
    if not is_same:
        raise ProbestoreError(
            f"Merging {model.name} into its base changes what it computes, as when an adapter is on one of two tied "
            "matrices. Compute its hidden states yourself, and give them to `import_vectors`."
        )
    return network


def _loader_for(model: Model, revision: str) -> Any:
    """The names of an adapter's weights depend on the head that it was trained with."""
    file = checkpoints.adapter_settings(model, revision)
    adapter = read_settings(file) if file else {}
    stated = getattr(transformers, str((adapter.get("auto_mapping") or {}).get("base_model_class")), None)
    by_task = getattr(transformers, _LOADERS.get(adapter.get("task_type", ""), "AutoModel"))
    return stated if hasattr(stated, "base_model_prefix") else by_task


def _base_network(model: Model, revision: str) -> Any:
    """In float32, since a narrower type would round away much of a small update."""
    base, commit = checkpoints.lent_by(model.weights_from, model, revision)
    loader, config = _loader_for(model, revision), checkpoints.load_config(base, commit)
    with torch.device("meta"):
        outline = checkpoints.build(base, commit or "", loader, config, torch.float32)
    if (size := sum(own.nbytes for own in outline.parameters())) > (free := free_memory(CPU)):
        raise ProbestoreError(
            f"Applying {model.name} takes {size_in_words(size)} of memory, and {size_in_words(free)} is free. On a "
            "larger machine, merge it with peft's merge_and_unload() and save that. The new folder can be streamed."
        )
    heads = tuple(name for name, part in outline.named_children() if outline.base_model not in (outline, part))
    network = checkpoints.load_weights(base, commit or "", loader, heads, dtype=torch.float32).eval()
    tokens = checkpoints.text_config(config_of(model, revision)).vocab_size
    if tokens != checkpoints.text_config(config).vocab_size:
        network.resize_token_embeddings(tokens, mean_resizing=False)
    return network


def _require_all_applied(model: Model, saved: dict[str, Any], placed: dict[str, Any], within_body: str) -> None:
    """peft goes on past weights that it finds no place for, which would pass the base off as the adapted model."""
    names = (name for name in (*saved, *placed) if "lora_" in name or (name in saved and name.startswith(within_body)))
    if unplaced := sorted({name for name in names if saved.get(name) != placed.get(name)}):
        raise ProbestoreError(
            f"The adapter {model.name} does not fit its base, {model.base} ({listing(unplaced, 2)}). Name the right "
            "one as its `base` in a study."
        )


def _states(network: Any) -> torch.Tensor:
    """The last layer for a few arbitrary tokens."""
    body = network.get_encoder() if network.config.is_encoder_decoder else network.base_model
    return body(input_ids=torch.arange(5, 13)[None]).last_hidden_state
