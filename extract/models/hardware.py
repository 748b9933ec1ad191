"""Chooses the device that a model runs on, and knows which precisions (floating-point types) are fast there.

A "narrow" precision is a 16-bit one: fp16 or bf16. `--precision auto` takes one if, on a sample of the text, its
vectors agree with those of fp32.
"""

import shutil
import warnings
from typing import Any

import torch
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError, summarise_error
from probestore.common.messages import say, warn_once

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
CPU = torch.device("cpu")
_AMPERE = 8  # The first CUDA compute capability with fast bf16.


def choose_device(name: str) -> torch.device:
    """Return the device that `--device` names, or raise if it is absent or cannot run.

    "auto" takes the first GPU that can run, or else the CPU, and warns of each GPU that it passes over.
    """
    if name == "auto":
        return _find_best_device()
    device_counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    kind, _, number = name.partition(":")
    number = number or "0"
    if not number.isdigit() or int(number) >= device_counts.get(kind, 0):
        usable = ", ".join(kind for kind, count in device_counts.items() if count)
        raise ProbestoreError(f"There is no device '{name}' on this machine. Use --device auto, or one of: {usable}.")
    device = torch.device(kind, int(number)) if kind == "cuda" else torch.device(kind)
    reason = _why_unusable(device)
    if reason:
        raise ProbestoreError(f"{_describe_unusable(device, reason)} Or use --device cpu.")
    return device


def _list_gpus() -> list[torch.device]:
    gpus = [torch.device("cuda", number) for number in range(torch.cuda.device_count())]
    if torch.backends.mps.is_available():
        gpus.append(torch.device("mps"))
    return gpus


def _find_best_device() -> torch.device:
    """Return the first GPU that can run, or else the CPU."""
    for device in _list_gpus():
        reason = _why_unusable(device)
        if not reason:
            return device
        warn_once(f"{_describe_unusable(device, reason)} Going on without it.")
    if not torch.backends.cuda.is_built() and shutil.which("nvidia-smi"):
        warn_once(f"This machine has NVIDIA's driver, but torch {torch.__version__} was built for the CPU alone.")
    return CPU


def find_other_gpus(device_name: str, main_device: torch.device) -> list[torch.device]:
    """Return the further GPUs that a large model may spread to. There are none without CUDA, or with "cuda:N"."""
    if main_device.type != "cuda" or ":" in device_name:
        return []
    return [gpu for gpu in _list_gpus() if gpu.type == "cuda" and gpu != main_device and not _why_unusable(gpu)]


def _why_unusable(device: torch.device) -> str:
    """Try a small product on a device, and return torch's error message, or "" if it works.

    torch lists a GPU even if its driver is too old or this build has no kernels for it, so only computing tells.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            ones = torch.ones(2, 2, device=device)
            (ones @ ones).sum().item()
        except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
            return summarise_error(error)
    return ""


def _describe_unusable(device: torch.device, reason: str) -> str:
    remedy = "Close what else uses it." if "memory" in reason else "Install a torch that suits the GPU and its driver."
    return f"torch {torch.__version__} cannot run on {device} ({reason}). {remedy}"


def list_narrow_precisions(device: torch.device) -> list[str]:
    """Return the types that are faster than fp32 on a device. fp16 is first, as it is eight times finer than bf16."""
    precisions = []
    if device.type != "cpu":
        precisions.append("fp16")
    if _has_fast_bf16(device):
        precisions.append("bf16")
    return precisions


def _has_fast_bf16(device: torch.device) -> bool:
    """Return whether a device has instructions that make bf16 faster than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= _AMPERE
    if device.type != "cpu":
        return False
    # Intel's bf16 instructions are slower than its fp32 ones unless it has AMX. AMD's are faster.
    cpu = torch.cpu.get_capabilities()
    is_intel = "Intel" in cpu.get("cpu_name", "")
    return bool(cpu.get("amx_bf16") or (cpu.get("avx512_bf16") and not is_intel))


def choose_precision_after_overflow(model_name: str, requested: str, in_use: str) -> str:
    """Return the precision to go on in after a model gave inf or NaN, or raise if it cannot go on.

    Only fp16 that `--precision auto` chose is replaced. It is replaced by fp32, since no sample has shown that bf16 is
    accurate enough. `requested` is the value of `--precision`.
    """
    if in_use != "fp16":
        raise ProbestoreError(f"{model_name} gave inf or NaN in {in_use}. Check its weights.")
    if requested != "auto":
        raise ProbestoreError(f"{model_name} gave inf or NaN in fp16. Use --precision fp32, or leave it at auto.")
    say(f"{model_name} overflows fp16, so it goes on in fp32.")
    return "fp32"


def mixed_precision(device: torch.device, precision: str) -> Any:
    """Return a context in which matrix products run in `precision` if that is narrow, and otherwise as they are."""
    if precision in ("bf16", "fp16"):
        return torch.autocast(device.type, DTYPES[precision])
    return torch.autocast(device.type, enabled=False)


def to_device(values: NDArray[Any], device: torch.device) -> torch.Tensor:
    """Return a NumPy array as a tensor on `device`, without waiting for the GPU where that is safe."""
    # CUDA takes its own copy before it returns. MPS would read the array later, when it may have been freed.
    return torch.from_numpy(values).to(device, non_blocking=device.type == "cuda")
