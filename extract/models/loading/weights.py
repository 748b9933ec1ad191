"""Loads the weights that a `MetaModel` calls for, each on the device that `placement.py` chooses.

A model is loaded in one of three ways:

- A quantised checkpoint is loaded whole onto one device, or not at all.
- An untrained twin (the same architecture with random weights) is built in memory if it fits.
- Any other is read from a checkpoint's files. The layers that do not fit are streamed: brought to the device from host
  memory or disk each time that they run.

A `MetaModel` is the network without weights, cut down to the parts that will run. A `ModelSource` names the checkpoint,
and holds the run's settings as `study`. A `Placement` is the plan, and its `room` is the bytes that weights may take on
the main device.
"""

import warnings
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import torch
from accelerate.hooks import remove_hook_from_module
from safetensors import safe_open

from probestore.common.errors import ProbestoreError
from probestore.common.messages import say, size_in_words, warn_once
from probestore.extract import libraries
from probestore.extract.models.hardware import CPU
from probestore.extract.models.loading import checkpoints, freeing, placement, twins
from probestore.extract.models.loading.loading_errors import LoadingError, explain_loading_errors
from probestore.extract.models.loading.meta_model import MetaModel
from probestore.extract.models.loading.model_configs import get_quantisation, get_text_config
from probestore.extract.models.loading.placement import Placement
from probestore.extract.models.loading.scratch import ScratchFolder, make_scratch_folder, require_disk
from probestore.extract.models.loading.source import ModelSource

_USE_UNQUANTISED = "Give the unquantised model, which is streamed if it does not fit."


@dataclass(frozen=True)
class LoadedNetwork:
    """A transformers model with its weights, and where they are."""

    network: Any
    placement: Placement
    # A temporary folder for a twin's weights, or for layers that wait on disk. It lasts as long as this object.
    scratch: ScratchFolder | None = None


def plan(source: ModelSource, meta_model: MetaModel, device: torch.device, assumed_free: int = 0) -> Placement:
    """Plan where the weights go. A dry run for a GPU that this machine lacks gives its bytes as `assumed_free`."""
    return placement.plan_placement(meta_model, device, source.study.device, source.study.max_memory, assumed_free)


def is_twin_built_on_disk(source: ModelSource, meta_model: MetaModel, planned: Placement) -> bool:
    """Return whether `source` is an untrained twin that is too large to build in memory.

    A twin is drawn whole, in float32 and on the host, so `--max-memory` limits the host's memory here too.
    """
    host_room = placement.room_for_weights(placement.measure_free_memory(CPU), source.study.max_memory)
    return source.untrained and (not planned.is_whole or meta_model.untrimmed_bytes > host_room)


def load_network(source: ModelSource, meta_model: MetaModel, device: torch.device) -> LoadedNetwork:
    """Load a network with `device` as its main device, after freeing any earlier ones that are no longer used."""
    freeing.free_networks()
    if device.type == "mps":  # Casting on Apple's GPU from several threads crashes (transformers#48029).
        libraries.set_default_variable("HF_DEACTIVATE_ASYNC_LOAD", "1")
    if source.quantisation_method:
        loaded = _load_quantised(source, meta_model, device)
    else:
        planned = plan(source, meta_model, device)
        _report_placement(source, planned)
        if source.untrained and not is_twin_built_on_disk(source, meta_model, planned):
            loaded = _build_twin_in_memory(source, meta_model, planned)
        else:
            loaded = _load_from_files(source, meta_model, planned)
    freeing.track(loaded.network)
    return loaded


def _load_quantised(source: ModelSource, meta_model: MetaModel, device: torch.device) -> LoadedNetwork:
    """Load a quantised checkpoint whole onto one device, in the types that it was saved in."""
    from transformers.quantizers import AutoHfQuantizer

    subject = f"The model {source.model.name} is quantised ({source.quantisation_method})"
    if source.study.max_memory:
        raise ProbestoreError(
            f"{subject}, and cannot be streamed. Leave out --max-memory. Or {_USE_UNQUANTISED.lower()}"
        )
    with explain_loading_errors(source.model):
        # transformers would take the weights of a method that it does not know for plain ones.
        if not AutoHfQuantizer.supports_quant_method(get_quantisation(source.config)):
            raise ProbestoreError(f"{subject} in a way that transformers does not know. {_USE_UNQUANTISED}")
    if source.study.precision != "auto":
        warn_once(f"{subject}, so it runs as it is and not in {source.study.precision}.")
    config = deepcopy(source.config)
    if source.quantisation_method == "fp8" and not libraries.allows_hub_kernels():
        # On a GPU that has FP8, transformers would need a kernel from the hub. On any other, it does this itself.
        config.quantization_config = get_quantisation(config) | {"dequantize": True}
    try:
        network = checkpoints.load_weights(
            source.model,
            source.revision,
            meta_model.loader,
            config,
            may_lack=meta_model.list_optional_weights(),
            device_map={"": device},  # "" names the whole network.
        )
    except LoadingError as error:
        raise ProbestoreError(
            f"{subject}, and cannot run on {device} here ({error.reason}). {_USE_UNQUANTISED}"
        ) from None
    # Its size was not known before loading, so what is free now is simply all left for batches.
    free = placement.measure_free_memory(device)
    return LoadedNetwork(network, Placement(device, free, room=free, device_map={"": device.type}, sizes={}))


def _build_twin_in_memory(source: ModelSource, meta_model: MetaModel, planned: Placement) -> LoadedNetwork:
    network = twins.build_twin(source, meta_model)
    meta_model.apply_to(network)  # Drops the parts that will not run, and casts the weights.
    with explain_loading_errors(source.model):
        return LoadedNetwork(network.to(planned.device).eval().requires_grad_(False), planned)


def _load_from_files(source: ModelSource, meta_model: MetaModel, planned: Placement) -> LoadedNetwork:
    """Load a checkpoint as `planned`. A twin is first written to a temporary folder, to be loaded from there."""
    model = source.model
    scratch = None
    if source.untrained:
        scratch = make_scratch_folder("weights")
        other_remedies = ", ask for fewer --layers, or pass --no-twin"
        require_disk(source.name, scratch.path, twins.count_disk_bytes(meta_model), other_remedies)
        twins.write_twin(source, meta_model, scratch.path, planned.room)
        model = replace(model, source=str(scratch.path), weights_from=None)
    elif "disk" in planned.sizes:
        scratch = make_scratch_folder("weights")
    if planned.embedding_bytes and not source.untrained:  # The embeddings stay in their file.
        # In the type that their file has, the embeddings are mapped from there and take no memory.
        meta_model.set_embedding_dtype(_read_embedding_dtype(source, meta_model.vocabulary_size))
    with warnings.catch_warnings():
        # transformers needs a place for buffers that no checkpoint holds, and accelerate does not know them.
        warnings.filterwarnings("ignore", "The following device_map keys do not match")
        network = checkpoints.load_weights(
            model,
            source.revision,
            meta_model.make_trimmed_class(),  # The network's class, without the parts that will not run.
            _without_quantisation(meta_model.network.config),
            may_lack=meta_model.list_optional_weights(),
            left_out=meta_model.untrimmed_names,
            dtype=meta_model.dtype,
            device_map=planned.device_map,
            offload_folder=str(scratch.path) if scratch else None,
        )
    network.requires_grad_(False)
    if planned.embedding_bytes:
        embeddings = [network.get_submodule(path) for path in meta_model.embedding_paths]
        _read_rows_when_needed(embeddings, planned.device)
    return LoadedNetwork(network, planned, scratch)


def _without_quantisation(config: Any) -> Any:
    """Return a copy of a configuration with no quantisation settings, as the twin of a quantised model needs."""
    plain_config = deepcopy(config)
    for part in (plain_config, get_text_config(plain_config)):
        vars(part).pop("quantization_config", None)
    return plain_config


def _read_embedding_dtype(source: ModelSource, vocabulary_size: int) -> torch.dtype:
    """Return a type that holds the saved embeddings exactly. The configuration may name a narrower one than they have.

    Their name in the file is not known, so every matrix with one row for each token is looked at.
    """
    saved_types = set()
    for file in checkpoints.fetch_safetensors(source.model, source.revision):
        with explain_loading_errors(source.model), safe_open(file, "pt") as opened:
            for name in opened.keys():  # noqa: SIM118
                tensor = opened.get_slice(name)
                shape = tensor.get_shape()
                if len(shape) == 2 and shape[0] == vocabulary_size:
                    saved_types.add(tensor.get_dtype())
    if saved_types == {"BF16"}:
        return torch.bfloat16
    if saved_types == {"F16"}:
        return torch.float16
    return torch.float32


def _report_placement(source: ModelSource, planned: Placement) -> None:
    """Tell the user if the model does not fit on its device, and warn if even one layer at a time does not."""
    if not planned.is_whole:
        say(f"{source.name} has {size_in_words(planned.room)} for its weights, and needs more: {planned.describe()}.")
    if planned.bytes_on_device > planned.room:
        warn_once(
            f"{source.name} holds {size_in_words(planned.bytes_on_device)} of weights at once, which is over its "
            "limit, since it must run a whole layer at a time."
        )


def _read_rows_when_needed(embeddings: list[torch.nn.Embedding], device: torch.device) -> None:
    """Make modules that share one embedding matrix copy only each batch's rows of it to `device`.

    The whole matrix of a large vocabulary would take gigabytes there.
    """
    for embedding in embeddings:
        remove_hook_from_module(embedding)
    whole_matrix = embeddings[0].weight.data

    def load_rows(embedding: torch.nn.Embedding, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
        """Give the module one row for each token of the batch, and replace the ids by the numbers of those rows."""
        ids = inputs[0]
        embedding.weight.data = whole_matrix[ids.flatten().cpu()].to(device, torch.float32)
        return torch.arange(ids.numel(), device=device).view(ids.shape)

    for embedding in embeddings:
        embedding.weight = torch.nn.Parameter(torch.empty(0, embedding.embedding_dim), requires_grad=False)
        embedding.padding_idx = None
        embedding.to(device).register_forward_pre_hook(load_rows)
