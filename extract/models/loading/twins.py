"""Builds a model's untrained twin: the same architecture with random weights, which serves as a baseline.

The twin's weights are the same on any device and within any memory limit, since its vectors are stored and reused. So
the weights are always drawn on the CPU in float32, from one seed, by the architecture's own initialisation code.

`source` names the model, and `meta_model` is its network without weights, cut down to the parts that will run.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from safetensors.torch import save_file
from transformers.initialization import TORCH_INIT_FUNCTIONS

from probestore.common.messages import progress
from probestore.extract.models.loading.meta_model import MetaModel, count_bytes
from probestore.extract.models.loading.plain_weights import build_network
from probestore.extract.models.loading.source import ModelSource

_SEED = 0


def build_twin(source: ModelSource, meta_model: MetaModel) -> Any:
    """Build the whole twin in host memory.

    Even layers that will not run are built, since each weight depends on all that were drawn before it.
    """
    with torch.random.fork_rng(devices=[]), torch.device("cpu"), _version_independent_trunc_normal():
        torch.default_generator.manual_seed(_SEED)
        return build_network(source.model, source.revision, meta_model.loader, source.config, torch.float32)


def count_disk_bytes(meta_model: MetaModel) -> int:
    """Return how much disk `write_twin` needs.

    The embeddings count twice. Initialisation changes them after they are drawn, as by zeroing the padding token's row.
    So they cannot simply be drawn again, and wait in a second file until they are saved.
    """
    return count_bytes(meta_model.network.parameters()) + meta_model.embedding_bytes


def write_twin(source: ModelSource, meta_model: MetaModel, folder: Path, room: int) -> None:
    """Save a twin that is too large for memory as a checkpoint in `folder`, holding one matrix at a time.

    Only the weights that `meta_model` has are saved, in its types. A matrix of over `room` bytes is mapped from a file.
    """
    from probestore.extract.models.loading.paging import MatrixPager

    meta_tensors = _tensors_by_name(meta_model.network)
    names = [name for name in meta_model.network.state_dict() if name in meta_tensors]
    file_names = {name: f"{number}.safetensors" for number, name in enumerate(names)}
    total_work = 3 * meta_model.untrimmed_bytes  # Most weights are drawn twice, and then saved.
    with progress(f"Drawing the untrained twin of {source.model.name}", total_work) as advance:
        # The pager frees each matrix between uses, and restores it by drawing it again or from a file.
        pager = MatrixPager(folder, room, advance)
        with pager.activated():
            network = build_twin(source, meta_model)
        tensors = _tensors_by_name(network)
        for name, file_name in file_names.items():
            values = pager.take(tensors[name]).to(meta_tensors[name].dtype).contiguous()
            save_file({name: values}, folder / file_name)
            del values  # Otherwise this copy would stay in memory beside the next matrix.
            advance(tensors[name].nbytes)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": file_names}))


def _tensors_by_name(network: Any) -> dict[str, torch.Tensor]:
    return dict(network.named_parameters()) | dict(network.named_buffers())


@contextmanager
def _version_independent_trunc_normal() -> Iterator[None]:
    """Have transformers draw truncated normals by rejection sampling inside the block.

    torch 2.11 draws them in another way than 2.13, and a twin must not change with the version that is installed.
    """
    sampler = _make_rejection_sampler(fallback=TORCH_INIT_FUNCTIONS["trunc_normal_"])
    with mock.patch.dict(TORCH_INIT_FUNCTIONS, trunc_normal_=sampler):
        yield


def _make_rejection_sampler(fallback: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """Return a stand-in for `torch.nn.init.trunc_normal_` that redraws each value until it lies between a and b."""

    @torch.no_grad()
    def draw(weights: torch.Tensor, mean: float, std: float, a: float, b: float, generator: Any) -> torch.Tensor:
        if min(mean - a, b - mean) < std:  # Too many draws would be rejected.
            return fallback(weights, mean, std, a, b, generator)
        weights.normal_(mean, std, generator=generator)
        while True:
            rejected = (weights < a) | (weights > b)
            if not rejected.any():
                return weights
            weights[rejected] = torch.empty_like(weights).normal_(mean, std, generator=generator)[rejected]

    return draw
