"""A model's untrained twin. Its weights are the same on any device, and within any budget of memory."""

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
from probestore.extract.models.loading.meta_model import Skeleton, size_of
from probestore.extract.models.loading.plain_weights import build_network
from probestore.extract.models.loading.source import Source

SEED = 0


def build(source: Source, skeleton: Skeleton) -> Any:
    """All of it, in float32 on the host. Each weight depends on all that were drawn before it."""
    with torch.random.fork_rng(devices=[]), torch.device("cpu"), _fixed_truncation():
        torch.default_generator.manual_seed(SEED)
        return build_network(source.model, source.revision, skeleton.loader, source.config, torch.float32)


def disk_needed(skeleton: Skeleton) -> int:
    """For `write`. The embeddings are changed after their draw, so they wait in a file of their own."""
    return size_of(skeleton.network.parameters()) + skeleton.table_bytes


def write(source: Source, skeleton: Skeleton, folder: Path, room: int) -> None:
    """Save the weights that `skeleton` has as a checkpoint, with one matrix in memory at a time."""
    from probestore.extract.models.loading.paging import Paging

    wanted = dict(skeleton.network.named_parameters()) | dict(skeleton.network.named_buffers())
    names = [name for name in skeleton.network.state_dict() if name in wanted]
    files = {name: f"{number}.safetensors" for number, name in enumerate(names)}
    effort = 3 * skeleton.whole_bytes  # Most weights are drawn twice, and then saved.
    with progress(f"Drawing the untrained twin of {source.model.name}", effort) as advance:
        paging = Paging(folder, room, advance)
        with paging.watching():
            network = build(source, skeleton)
        tensors = dict(network.named_parameters()) | dict(network.named_buffers())
        for name, file in files.items():
            save_file({name: paging.fetch(tensors[name]).to(wanted[name].dtype).contiguous()}, folder / file)
            advance(tensors[name].nbytes)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))


@contextmanager
def _fixed_truncation() -> Iterator[None]:
    """torch 2.11 draws a truncated normal in another way than 2.13, and a twin must not change with the machine."""
    with mock.patch.dict(TORCH_INIT_FUNCTIONS, trunc_normal_=_redrawing(TORCH_INIT_FUNCTIONS["trunc_normal_"])):
        yield


def _redrawing(otherwise: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    @torch.no_grad()
    def draw(weights: torch.Tensor, mean: float, std: float, a: float, b: float, generator: Any) -> torch.Tensor:
        if min(mean - a, b - mean) < std:  # Too many draws would miss.
            return otherwise(weights, mean, std, a, b, generator)
        weights.normal_(mean, std, generator=generator)
        while (missed := (weights < a) | (weights > b)).any():
            weights[missed] = torch.empty_like(weights).normal_(mean, std, generator=generator)[missed]
        return weights

    return draw
