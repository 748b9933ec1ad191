"""The memory that an extraction will take, worked out from a model's configuration alone."""

from dataclasses import dataclass

import torch

from probestore.common.errors import ProbestoreError
from probestore.extract.models import hardware
from probestore.extract.models.loading import twins, weights
from probestore.extract.models.loading.meta_model import Skeleton
from probestore.extract.models.loading.source import Source
from probestore.extract.models.runtime.memory_budget import Allowance

_LIBRARIES = 700_000_000  # Python, torch, transformers and a tokenizer.
_AMPLE = 10**15


@dataclass(frozen=True)
class Footprint:
    device: str
    device_bytes: int
    host_bytes: int  # On a CPU, it includes `device_bytes`.
    temporary_bytes: int  # Of disk.


def estimate(source: Source, last_layer: int, precision: str, block_bytes: int) -> Footprint | None:
    """At its peak. None for a quantised model, whose size only loading tells."""
    if source.quantised_by:
        return None
    device, free = _device(source)
    if precision == "auto":  # Only running the model tells whether it keeps the narrow type.
        precision = "fp16" if free else next(iter(hardware.narrow_precisions(device)), "fp32")
    skeleton = Skeleton.for_vectors(source, precision, last_layer)
    placed = weights.plan(source, skeleton, device, free)
    allowance = Allowance.within(placed, skeleton.text_config.hidden_size)
    if placed.streamed_layer:
        rounds = allowance.round_bytes * (2 if device.type == "cpu" else 1)  # They leave holes in the host's heap.
    else:  # One is computed while another is written.
        rounds = 2 * (block_bytes if device.type == "cpu" else max(block_bytes, allowance.vector_bytes))
    on_device = placed.on_device + allowance.batch_bytes + rounds
    on_host = placed.sizes.get("cpu", 0) + rounds // 2 if device.type == "cuda" else on_device
    is_paged = weights.twin_is_paged(source, skeleton, placed)
    if source.untrained and not is_paged:
        on_host = max(on_host, skeleton.whole_bytes)
    temporary = twins.disk_needed(skeleton) if is_paged else 0
    return Footprint(str(device), on_device, _LIBRARIES + on_host, temporary)


def _device(source: Source) -> tuple[torch.device, int]:
    """With, for a GPU that is not here, the memory to assume. A login node can plan for one."""
    asked = source.study.device
    try:
        return hardware.choose_device(asked), 0
    except ProbestoreError:
        if not asked.startswith(("cuda", "mps")):
            raise
        return torch.device("mps" if asked == "mps" else "cuda:0"), _AMPLE
