"""Estimates the memory and temporary disk that an extraction will take, for `--dry-run`. It reads no weights.

A layer is *streamed* if it waits in host memory or on disk until it runs. A `MemoryBudget` limits the running batch
(`batch_bytes`), all the results that wait to be written (`round_bytes`), and the pooled vectors among those
(`vector_bytes`).
"""

from dataclasses import dataclass

import torch

from probestore.common.errors import ProbestoreError
from probestore.extract.models import hardware
from probestore.extract.models.loading import twins, weights
from probestore.extract.models.loading.meta_model import MetaModel
from probestore.extract.models.loading.placement import Placement
from probestore.extract.models.loading.source import ModelSource
from probestore.extract.models.runtime.memory_budget import MemoryBudget

_LIBRARY_BYTES = 700_000_000  # Python, torch, transformers and a tokenizer.
_UNLIMITED_BYTES = 10**15  # The memory to assume for a GPU that this machine lacks.


@dataclass(frozen=True)
class Footprint:
    """What an extraction takes at its peak."""

    device: str
    device_bytes: int
    host_bytes: int  # On a CPU or Apple's GPU, this includes `device_bytes`.
    temporary_bytes: int  # Of disk.


def estimate_footprint(source: ModelSource, last_layer: int, precision: str, block_bytes: int) -> Footprint | None:
    """Estimate an extraction's peak use. Return None for a quantised model, whose size only loading tells.

    `block_bytes` is the size of the vectors of one block of rows, at all the layers and poolings that are extracted.
    """
    if source.quantisation_method:
        return None
    device, assumed_free = _choose_device_to_plan_for(source)
    if precision == "auto":  # Assume that a 16-bit type will be accurate enough. Only running the model could tell.
        narrow_precisions = ["fp16"] if assumed_free else hardware.list_narrow_precisions(device)
        precision = narrow_precisions[0] if narrow_precisions else "fp32"
    # The network without weights gives their sizes, and the placement says which device each would go to.
    meta_model = MetaModel.for_vectors(source, precision, last_layer)
    placement = weights.plan(source, meta_model, device, assumed_free)
    budget = MemoryBudget.for_placement(placement, meta_model.text_config.hidden_size)

    result_bytes = _estimate_result_bytes(placement, budget, block_bytes)
    device_bytes = placement.bytes_on_device + budget.batch_bytes + result_bytes
    host_bytes = device_bytes
    if device.type == "cuda":  # The host holds only the layers that are streamed, and the vectors being written.
        host_bytes = placement.sizes.get("cpu", 0) + result_bytes // 2
    temporary_bytes = 0
    if weights.is_twin_built_on_disk(source, meta_model, placement):
        temporary_bytes = twins.count_disk_bytes(meta_model)
    elif source.untrained:  # A twin, the model's copy with random weights, is first built whole on the host.
        host_bytes = max(host_bytes, meta_model.untrimmed_bytes)
    return Footprint(str(device), device_bytes, _LIBRARY_BYTES + host_bytes, temporary_bytes)


def _estimate_result_bytes(placement: Placement, budget: MemoryBudget, block_bytes: int) -> int:
    """Return the device memory for what batches have computed: pooled vectors, and states that wait between layers."""
    is_cpu = placement.device.type == "cpu"
    if placement.streamed_layer_bytes:
        # On a CPU, the waiting states also leave holes in the heap.
        return 2 * budget.round_bytes if is_cpu else budget.round_bytes
    # One set of vectors is computed while another is written. A set has several blocks if they fit.
    return 2 * max(block_bytes, budget.vector_bytes)


def _choose_device_to_plan_for(source: ModelSource) -> tuple[torch.device, int]:
    """Return the device that the user asked for, and the free bytes to assume for it, or 0 if it can be measured.

    A GPU need not be here, so that a compute cluster's login node can plan for one.
    """
    device_name = source.study.device
    try:
        return hardware.choose_device(device_name), 0
    except ProbestoreError:
        if not device_name.startswith(("cuda", "mps")):
            raise
        return torch.device("mps" if device_name == "mps" else "cuda:0"), _UNLIMITED_BYTES
