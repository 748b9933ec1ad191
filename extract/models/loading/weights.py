"""Giving a skeleton its weights, each where its placement says."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import torch
from accelerate.hooks import remove_hook_from_module
from safetensors import safe_open

from probestore.common.messages import say, size_in_words, warn_once
from probestore.extract import libraries
from probestore.extract.models.hardware import CPU
from probestore.extract.models.loading import checkpoints, freeing, placement, quantised, twins
from probestore.extract.models.loading.loading_errors import explain_loading_errors
from probestore.extract.models.loading.meta_model import Skeleton
from probestore.extract.models.loading.placement import Placement
from probestore.extract.models.loading.scratch import Scratch, require_disk, scratch_folder
from probestore.extract.models.loading.source import Source


@dataclass(frozen=True)
class Loaded:
    network: Any
    placement: Placement
    scratch: Scratch | None = None  # Streamed weights that the checkpoint lacks as they are.


def plan(source: Source, skeleton: Skeleton, device: torch.device, free: int = 0) -> Placement:
    return placement.place(skeleton, device, source.study.device, source.study.max_memory, free)


def twin_is_paged(source: Source, skeleton: Skeleton, placed: Placement) -> bool:
    """The budget is for the host too where the twin is drawn, which is in float32."""
    room = placement.room_for_weights(placement.free_memory(CPU), source.study.max_memory)
    return source.untrained and (not placed.is_whole or skeleton.whole_bytes > room)


def load(source: Source, skeleton: Skeleton, device: torch.device) -> Loaded:
    """Load a network, into the memory that earlier ones leave."""
    freeing.free_networks()
    loaded = _load(source, skeleton, device)
    freeing.track(loaded.network)
    return loaded


def _load(source: Source, skeleton: Skeleton, device: torch.device) -> Loaded:
    if device.type == "mps":  # Casting on Apple's GPU from several threads crashes (transformers#48029).
        libraries.set_default_variable("HF_DEACTIVATE_ASYNC_LOAD", "1")
    if source.quantised_by:
        network = quantised.load(source, skeleton, device)
        free = placement.free_memory(device)
        return Loaded(network, Placement(device, free, free, {"": device.type}, {}))
    placed = plan(source, skeleton, device)
    _announce(source, placed)
    if source.untrained and not twin_is_paged(source, skeleton, placed):
        network = twins.build(source, skeleton)
        skeleton.reshape(network)
        with explain_loading_errors(source.model):
            return Loaded(network.to(device).eval().requires_grad_(False), placed)
    model, scratch = source.model, None
    if source.untrained or "disk" in placed.sizes:
        scratch = scratch_folder("weights")
        if source.untrained:
            cures = ", ask for fewer --layers, or pass --no-twin"
            require_disk(source.name, scratch.path, twins.disk_needed(skeleton), cures)
            twins.write(source, skeleton, scratch.path, placed.room)
            model = replace(model, source=str(scratch.path), weights_from=None)
    if placed.table_bytes and not source.untrained:
        # In the type that its file has, the table is mapped from there and takes no memory.
        skeleton.store_tables_as(_type_in_file(source, skeleton.vocabulary))
    with warnings.catch_warnings():
        # transformers needs a place for buffers that no checkpoint holds, and accelerate does not know them.
        warnings.filterwarnings("ignore", "The following device_map keys do not match")
        network = checkpoints.load_weights(
            model,
            source.revision,
            skeleton.as_class(),
            quantised.without_quantisation(skeleton.network.config),
            may_lack=skeleton.may_lack(),
            left_out=skeleton.whole_names,
            dtype=skeleton.dtype,
            device_map=placed.device_map,
            offload_folder=scratch and str(scratch.path),
        )
    network.requires_grad_(False)
    if placed.table_bytes:
        _read_rows_when_needed([network.get_submodule(path) for path in skeleton.tables], device)
    return Loaded(network, placed, scratch)


def _type_in_file(source: Source, rows: int) -> torch.dtype:
    """A type that holds the table exactly. The configuration may name a narrower one than the file has."""
    found = set()
    for file in checkpoints.fetch_safetensors(source.model, source.revision):
        with explain_loading_errors(source.model), safe_open(file, "pt") as opened:
            tensors = map(opened.get_slice, opened.keys())
            found |= {own.get_dtype() for own in tensors if len(own.get_shape()) == 2 and own.get_shape()[0] == rows}
    return {("BF16",): torch.bfloat16, ("F16",): torch.float16}.get(tuple(found), torch.float32)


def _announce(source: Source, placed: Placement) -> None:
    if not placed.is_whole:
        say(f"{source.name} has {size_in_words(placed.room)} for its weights, and needs more: {placed.describe()}.")
    if placed.on_device > placed.room:
        warn_once(
            f"{source.name} holds {size_in_words(placed.on_device)} of weights at once, which is over that: "
            "it runs a whole layer at a time."
        )


def _read_rows_when_needed(tables: list[torch.nn.Embedding], device: torch.device) -> None:
    """Each batch gets a table of its own tokens' rows. A large vocabulary's would take gigabytes."""
    for table in tables:
        remove_hook_from_module(table)
    whole = tables[0].weight.data

    def take_rows(table: torch.nn.Embedding, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
        ids = inputs[0]
        table.weight.data = whole[ids.flatten().cpu()].to(device, torch.float32)
        return torch.arange(ids.numel(), device=device).view(ids.shape)

    for table in tables:
        table.weight, table.padding_idx = torch.nn.Parameter(torch.empty(0, table.embedding_dim), False), None
        table.to(device).register_forward_pre_hook(take_rows)
