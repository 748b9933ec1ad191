"""Speeds a network up on a CPU, with faster kernels and with settings for the process's memory.

The faster kernels are those of oneDNN, Intel's library inside torch, which torch still calls `mkldnn`. To "reorder" a
matrix is to lay it out once in the order that oneDNN multiplies fastest. `network.py` decides when to use all this.
"""

import ctypes
import os
import platform
from contextlib import ExitStack
from typing import Any

import torch
from accelerate.utils import align_module_device

from probestore.extract.models.hardware import DTYPES
from probestore.extract.models.runtime.batching import MAX_BATCH_TOKENS

# The parameters of `mallopt`, as glibc's malloc.h numbers them.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_MIB = 1 << 20
# How oneDNN's linear operator is told what to apply to its product: a name, its scalars and its algorithm.
_THEN_GELU: tuple[Any, ...] = ("gelu", [], "none")
_THEN_NOTHING: tuple[Any, ...] = ("none", [], "")


def tune_process() -> None:
    """Set this process up to run many batches on the CPU. Calling it again does no harm."""
    _reuse_freed_memory()
    _limit_kernel_caches()
    _warm_up_maths_functions()


def _reuse_freed_memory() -> None:
    """Stop glibc from returning each batch's buffers to the system. Getting them again costs a tenth of the time."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * _MIB)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 * _MIB)


def _limit_kernel_caches() -> None:
    """Stop torch and oneDNN from keeping a kernel for each shape of batch, which adds most of a gigabyte to a run."""
    for setting in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(setting, "32")


def _warm_up_maths_functions() -> None:
    """Call each vector function of MKL, Intel's maths library inside torch, once and from one thread.

    If several threads share the first call to one, some may get a less accurate kernel (pytorch#188792).
    """
    for function in (torch.cos, torch.sin, torch.exp, torch.log, torch.sqrt, torch.tanh, torch.erf):
        function(torch.ones(1))


class _OneDnnLinear(torch.nn.Module):
    """A linear layer whose weights are reordered for oneDNN, and that can apply GELU in the same step."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, gelu: bool) -> None:
        super().__init__()
        self.reordered = torch.ops.mkldnn._reorder_linear_weight(weight.data, MAX_BATCH_TOKENS["cpu"])
        self.bias = None if bias is None else bias.data.clone()
        self.weight = torch.empty(0, dtype=weight.dtype)  # Some models look up its type.
        self.activation = _THEN_GELU if gelu else _THEN_NOTHING

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        states = states.to(self.weight.dtype)
        return torch.ops.mkldnn._linear_pointwise(states, self.reordered, self.bias, *self.activation)


def can_use_onednn(precision: str) -> bool:
    """Return whether oneDNN's linear layers work on this CPU in `precision`, and are faster than torch's."""
    cpu = torch.cpu.get_capabilities()
    if precision not in ("fp32", "bf16") or cpu.get("architecture") != "x86_64":
        return False
    # Without AVX-512, oneDNN multiplies fp32 more slowly than MKL does.
    if precision == "fp32" and not cpu.get("avx512_f"):
        return False
    # The operators are private to torch, and may go or change. So they are first tried on a small matrix.
    weight = torch.linspace(-1, 1, 64).view(8, 8).to(DTYPES[precision])
    expected = torch.nn.functional.gelu(weight @ weight.T + weight[0])
    try:
        return torch.allclose(_OneDnnLinear(weight, weight[0], gelu=True)(weight), expected, rtol=0.05, atol=0.05)
    except (AttributeError, RuntimeError, TypeError):
        return False


def reorder_layer(layer: torch.nn.Module, config: Any, undo: ExitStack | None = None) -> None:
    """Replace the linear modules of a transformer layer by reordered ones. Closing `undo` puts the originals back.

    This is only for architectures that are known to call their linear modules, and not to read their weights.
    """

    def replace_child(parent: torch.nn.Module, name: str, replacement: torch.nn.Module) -> None:
        if undo is not None:
            undo.callback(setattr, parent, name, getattr(parent, name))
        setattr(parent, name, replacement)

    for module in list(layer.modules()):
        # In BERT's family, this module is one linear module and its activation, which oneDNN can do in one step.
        ends_in_gelu = hasattr(module, "intermediate_act_fn") and config.hidden_act == "gelu"
        for name, child in list(module.named_children()):
            if type(child) is torch.nn.Linear:
                with align_module_device(child):  # This fetches the weights if they are on disk.
                    replace_child(module, name, _OneDnnLinear(child.weight, child.bias, ends_in_gelu))
        if ends_in_gelu:
            replace_child(module, "intermediate_act_fn", torch.nn.Identity())


def use_onednn_without_reordering(linear: torch.nn.Linear) -> None:
    """Have an output layer, which is too large to reorder a copy of, multiply with oneDNN as it is.

    With AMD's AVX-512, that is twice as fast as MKL.
    """

    def forward(states: torch.Tensor) -> torch.Tensor:
        states = states.to(linear.weight.dtype)
        return torch.ops.mkldnn._linear_pointwise(states, linear.weight, linear.bias, *_THEN_NOTHING)

    linear.forward = forward
