"""Choosing a device and a precision."""

import shutil
import warnings
from typing import Any

import torch
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError, first_line
from probestore.common.messages import say, warn_once

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
CPU = torch.device("cpu")


def choose_device(name: str) -> torch.device:
    """`auto` takes the first GPU that can run, and says why it passes one over."""
    if name == "auto":
        return _best_device()
    present = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    kind, _, number = name.partition(":")
    if not (number or "0").isdigit() or int(number or 0) >= present.get(kind, 0):
        usable = ", ".join(kind for kind in present if present[kind])
        raise ProbestoreError(f"There is no device '{name}' on this machine. Use --device auto, or one of: {usable}.")
    device = torch.device(kind, int(number or 0)) if kind == "cuda" else torch.device(kind)
    if reason := _why_unusable(device):
        raise ProbestoreError(f"{_cannot_run(device, reason)} Or use --device cpu.")
    return device


def _gpus() -> list[torch.device]:
    cuda = [torch.device("cuda", number) for number in range(torch.cuda.device_count())]
    return cuda + ([torch.device("mps")] if torch.backends.mps.is_available() else [])


def _best_device() -> torch.device:
    for device in _gpus():
        if not (reason := _why_unusable(device)):
            return device
        warn_once(f"{_cannot_run(device, reason)} Going on without it.")
    if not torch.backends.cuda.is_built() and shutil.which("nvidia-smi"):
        warn_once(f"This machine has NVIDIA's driver, but torch {torch.__version__} was built for the CPU alone.")
    return CPU


def other_gpus(name: str, first: torch.device) -> list[torch.device]:
    """Those that a model may spread to. `cuda:N` keeps it to that one."""
    if first.type != "cuda" or ":" in name:
        return []
    return [device for device in _gpus() if device.type == "cuda" and device != first and not _why_unusable(device)]


def _why_unusable(device: torch.device) -> str:
    """A GPU is listed even if its driver is too old or this torch has no kernels for it, so compute on it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            ones = torch.ones(2, 2, device=device)
            (ones @ ones).sum().item()
        except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
            return first_line(error)
    return ""


def _cannot_run(device: torch.device, reason: str) -> str:
    cure = "Close what else uses it." if "memory" in reason else "Install a torch that suits the GPU and its driver."
    return f"torch {torch.__version__} cannot run on {device} ({reason}). {cure}"


def narrow_precisions(device: torch.device) -> list[str]:
    """List the types that are faster than fp32 on a device. fp16 is first, as it is eight times finer than bf16."""
    fp16 = [] if device.type == "cpu" else ["fp16"]
    return [*fp16, "bf16"] if _has_fast_bf16(device) else fp16


def _has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    if device.type != "cpu":
        return False
    # Intel's bf16 instructions are slower than its fp32 ones unless it has AMX. AMD's are faster.
    cpu = torch.cpu.get_capabilities()
    return bool(cpu.get("amx_bf16") or (cpu.get("avx512_bf16") and "Intel" not in cpu.get("cpu_name", "")))


def after_overflow(model: str, asked: str, in_use: str) -> str:
    """Return the precision to go on in, now that a model gave inf or NaN. No sample has vouched for bf16."""
    if in_use != "fp16":
        raise ProbestoreError(f"{model} gave inf or NaN in {in_use}. Check its weights.")
    if asked != "auto":
        raise ProbestoreError(f"{model} gave inf or NaN in fp16. Use --precision fp32, or leave it at auto.")
    say(f"{model} overflows fp16, so it goes on in fp32.")
    return "fp32"


def mixed_precision(device: torch.device, precision: str) -> Any:
    is_narrow = precision in ("bf16", "fp16")
    return torch.autocast(device.type, DTYPES[precision] if is_narrow else None, is_narrow)


def send(values: NDArray[Any], device: torch.device) -> torch.Tensor:
    # CUDA takes its own copy before it returns. MPS would read the array later, when it may have been freed.
    return torch.from_numpy(values).to(device, non_blocking=device.type == "cuda")
