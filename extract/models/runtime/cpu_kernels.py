"""Making a network quick on a CPU."""

import ctypes
import os
import platform
from contextlib import ExitStack
from typing import Any

import torch
import transformers
from accelerate.utils import align_module_device
from transformers.masking_utils import eager_mask

from probestore.extract.models.hardware import DTYPES
from probestore.extract.models.runtime.batching import MOST_TOKENS

_PLAIN_ATTENTION = ("bert", "camembert", "roberta", "xlm-roberta")


def tune_process() -> None:
    _reuse_freed_memory()
    _keep_few_kernels()
    _settle_vector_maths()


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


def _settle_vector_maths() -> None:
    """If threads share the first call to one of MKL's functions, one may get a coarser kernel (pytorch#188792)."""
    for function in (torch.cos, torch.sin, torch.exp, torch.log, torch.sqrt, torch.tanh, torch.erf):
        function(torch.ones(1))


class _PackedLinear(torch.nn.Module):
    """A linear layer whose weights are laid out once for oneDNN, and that can apply GELU as it goes."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, gelu: bool) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.data, MOST_TOKENS["cpu"])
        self.bias = None if bias is None else bias.data.clone()
        self.weight = torch.empty(0, dtype=weight.dtype)  # Some models look up its type.
        self.activation: tuple[Any, ...] = ("gelu", [], "none") if gelu else ("none", [], "")

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        narrow = states.to(self.weight.dtype)
        return torch.ops.mkldnn._linear_pointwise(narrow, self.packed, self.bias, *self.activation)


def can_pack(precision: str) -> bool:
    """Say whether oneDNN's linear layers should take the place of torch's own on this CPU."""
    cpu = torch.cpu.get_capabilities()
    if precision not in ("fp32", "bf16") or cpu.get("architecture") != "x86_64":
        return False
    # Without AVX-512, oneDNN multiplies fp32 more slowly than MKL does.
    if precision == "fp32" and not cpu.get("avx512_f"):
        return False
    # The operators are private to torch, and may go or change. So they must give the plain answer first.
    weight = torch.linspace(-1, 1, 64).view(8, 8).to(DTYPES[precision])
    plain = torch.nn.functional.gelu(weight @ weight.T + weight[0])
    try:
        return torch.allclose(_PackedLinear(weight, weight[0], gelu=True)(weight), plain, rtol=0.05, atol=0.05)
    except (AttributeError, RuntimeError, TypeError):
        return False


def pack(layer: torch.nn.Module, config: Any, undo: ExitStack | None = None) -> None:
    """For architectures that are known to call their linear layers, not read their weights."""

    def swap(parent: torch.nn.Module, name: str, new: torch.nn.Module) -> None:
        if undo is not None:
            undo.callback(setattr, parent, name, getattr(parent, name))
        setattr(parent, name, new)

    for module in list(layer.modules()):
        ends_in_gelu = hasattr(module, "intermediate_act_fn") and config.hidden_act == "gelu"
        for name, child in list(module.named_children()):
            if type(child) is torch.nn.Linear:
                with align_module_device(child):
                    swap(module, name, _PackedLinear(child.weight, child.bias, ends_in_gelu))
        if ends_in_gelu:
            swap(module, "intermediate_act_fn", torch.nn.Identity())


def use_onednn(linear: torch.nn.Linear) -> None:
    """For an output layer, which is too large to pack a copy of. On AMD's AVX-512 it is twice as fast as MKL."""

    def forward(states: torch.Tensor) -> torch.Tensor:
        wide = states.to(linear.weight.dtype)
        return torch.ops.mkldnn._linear_pointwise(wide, linear.weight, linear.bias, "none", [], "")

    linear.forward = forward


def use_plain_attention(network: Any, precision: str) -> None:
    """On a CPU, torch's fused kernel gains nothing from bf16."""
    if precision == "bf16" and network.config.model_type in _PLAIN_ATTENTION:
        transformers.AttentionInterface.register("probestore", _attend)
        transformers.AttentionMaskInterface.register("probestore", eager_mask)
        network.set_attn_implementation("probestore")


def _attend(
    module: Any, query: Any, key: Any, value: Any, mask: Any, scaling: float, **unused: Any
) -> tuple[torch.Tensor, None]:
    scores = (query * scaling) @ key.transpose(2, 3)
    if mask is not None:
        scores += mask.to(scores.dtype)
    return (scores.softmax(-1) @ value).transpose(1, 2).contiguous(), None
