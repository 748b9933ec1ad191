"""Choosing a device and a precision, and readying a network for them."""

import ctypes
import os
import platform
from typing import Any

import numpy as np
import torch
import transformers
from transformers.masking_utils import eager_mask

from probestore.errors import ProbestoreError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# Tokens in a batch. On a CPU, larger batches fall out of the cache and run slower.
TOKEN_BUDGETS = {"cpu": 2048, "mps": 4096, "cuda": 16384}
_PLAIN_ATTENTION = ("bert", "camembert", "roberta", "xlm-roberta")


def choose_device(name: str) -> torch.device:
    present = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    kind, _, number = (next(kind for kind in present if present[kind]) if name == "auto" else name).partition(":")
    if not (number or "0").isdigit() or int(number or 0) >= present.get(kind, 0):
        usable = ", ".join(kind for kind in present if present[kind])
        raise ProbestoreError(f"There is no device '{name}' on this machine. Use --device auto, or one of: {usable}.")
    return torch.device(kind, int(number)) if number else torch.device(kind)


def choose_precision(name: str, device: torch.device) -> str:
    if name != "auto":
        return name
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    if device.type == "mps":
        return "fp16"
    # Intel's bf16 instructions are slower than its fp32 ones unless it has AMX. AMD's are faster.
    cpu = torch.cpu.get_capabilities()
    gains = cpu.get("amx_bf16") or (cpu.get("avx512_bf16") and "Intel" not in cpu.get("cpu_name", ""))
    return "bf16" if gains else "fp32"


def allocate(shape: tuple[int, ...], dtype: str, device: torch.device) -> torch.Tensor:
    if device.type == "cpu":  # NumPy asks for huge pages, which are quicker to fill.
        return torch.from_numpy(np.empty(shape, dtype))
    return torch.empty(shape, dtype=getattr(torch, dtype), device=device)


def mixed_precision(device: torch.device, precision: str) -> Any:
    return torch.autocast(device.type, DTYPES[precision] if precision != "fp32" else None, precision != "fp32")


class _PackedLinear(torch.nn.Module):
    """A linear layer whose weights are laid out once for oneDNN, and that can apply GELU as it goes."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.data, TOKEN_BUDGETS["cpu"])
        self.bias = None if linear.bias is None else linear.bias.data
        self.weight = torch.empty(0, dtype=linear.weight.dtype)  # Some models look up its type.
        self.gelu = False

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        activation: tuple[Any, ...] = ("gelu", [], "none") if self.gelu else ("none", [], "")
        return torch.ops.mkldnn._linear_pointwise(states.to(self.weight.dtype), self.packed, self.bias, *activation)


def make_ready(network: Any, device: torch.device, precision: str, pack: bool) -> None:
    """Cast matrix products once, and leave norms and the residual stream in float32.

    `pack` is for architectures that are known to call their linear layers, not read their weights.
    """
    network.eval().requires_grad_(False)
    embeddings = {id(module.weight) for module in network.modules() if isinstance(module, torch.nn.Embedding)}
    for module in network.modules():
        is_product = isinstance(module, torch.nn.Linear) or type(module).__name__ == "Conv1D"
        for parameter in module.parameters(recurse=False):
            narrow = is_product and id(parameter) not in embeddings
            parameter.data = parameter.data.to(device, DTYPES[precision if narrow else "fp32"])
    network.to(device)
    if device.type == "cpu":
        _reuse_freed_memory()
        _keep_few_kernels()
        if pack and _can_pack(precision):
            _pack(network)
            if precision == "bf16" and network.config.model_type in _PLAIN_ATTENTION:
                transformers.AttentionInterface.register("probestore", _attend)
                transformers.AttentionMaskInterface.register("probestore", eager_mask)
                network.set_attn_implementation("probestore")


def _reuse_freed_memory() -> None:
    """glibc hands each batch's buffers back to the system, and faulting them in again costs a tenth of the time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 256 << 20)


def _keep_few_kernels() -> None:
    """torch and oneDNN each keep a kernel for every shape of batch, which adds most of a gigabyte to a long run."""
    for setting in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(setting, "32")


def _attend(
    module: Any, query: Any, key: Any, value: Any, mask: Any, scaling: float, **unused: Any
) -> tuple[torch.Tensor, None]:
    """Attention as two matrix products. On a CPU, torch's fused kernel gains nothing from bf16."""
    scores = (query * scaling) @ key.transpose(2, 3)
    if mask is not None:
        scores += mask.to(scores.dtype)
    return (scores.softmax(-1) @ value).transpose(1, 2).contiguous(), None


def _can_pack(precision: str) -> bool:
    if not torch.backends.mkldnn.is_available() or torch.cpu.get_capabilities().get("architecture") != "x86_64":
        return False
    return precision == "fp32" or (precision == "bf16" and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _pack(network: Any) -> None:
    for module in list(network.modules()):
        for name, child in list(module.named_children()):
            if type(child) is torch.nn.Linear:
                setattr(module, name, _PackedLinear(child))
        if hasattr(module, "intermediate_act_fn") and network.config.hidden_act == "gelu":
            module.dense.gelu, module.intermediate_act_fn = True, torch.nn.Identity()
