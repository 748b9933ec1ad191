"""Refusing a folder in which transformers would find no model, or another one than its user means."""

from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from probestore.common.errors import ProbestoreError, listing
from probestore.core.resources.model_files import ADAPTER_CONFIG, CONFIG, read_settings, weight_sets
from probestore.core.resources.models import Model
from probestore.extract.models.loading.loading_errors import explain_loading_errors

_LARGEST_POINTER = 1024  # Bytes. Git LFS leaves such a file in place of weights that were not fetched.


def require_one_model(model: Model) -> None:
    """Raise an error if a local model's folder holds its model in a subfolder, or holds two sets of weights."""
    folder = Path(model.source)
    if not _describes_a_model(folder):
        inner = [path for path in sorted(folder.iterdir()) if _describes_a_model(path)]
        if inner:
            raise ProbestoreError(
                f"The folder of {model.name} holds no model itself. Give --model the one inside it: {listing(inner, 3)}"
            )
    taken, *ignored = weight_sets(folder) or [[]]
    for files in ignored:
        if _may_be_meant(files, taken) and _differ(model, files, taken):
            raise ProbestoreError(
                f"The folder of {model.name} holds two different sets of weights, {taken[0].name} and "
                f"{files[0].name}, and transformers would take the first. Move the stale one out of {folder}."
            )


def _describes_a_model(folder: Path) -> bool:
    return "model_type" in read_settings(folder / CONFIG) or (folder / ADAPTER_CONFIG).is_file()


def _may_be_meant(ignored: list[Path], taken: list[Path]) -> bool:
    """Tell whether files that transformers ignores could be the later save."""
    if not all(path.is_file() for path in (*ignored, *taken)):
        return False  # Saving one file deletes the earlier shards, and leaves their index.
    if ignored[-1].stat().st_size < _LARGEST_POINTER:
        return False
    # Saving never leaves older shards of its own format behind, but it does leave an older .bin.
    is_same_format = ignored[-1].suffix == taken[-1].suffix
    return is_same_format or ignored[-1].stat().st_mtime_ns >= taken[-1].stat().st_mtime_ns


def _differ(model: Model, files: list[Path], others: list[Path]) -> bool:
    """Compare two sets of weights. A download often holds the same ones in two formats, or in two types."""
    with explain_loading_errors(model):
        weights, other_weights = read_tensors(files), read_tensors(others)
    shared = weights.keys() & other_weights.keys()
    return not shared or not all(_are_equal_but_for_rounding(weights[name], other_weights[name]) for name in shared)


def _are_equal_but_for_rounding(one: Any, other: Any) -> bool:
    import torch

    are_floats = one.is_floating_point() and other.is_floating_point()
    if not are_floats or one.dtype == other.dtype or one.shape != other.shape:
        return bool(one.equal(other))
    types = torch.finfo(one.dtype), torch.finfo(other.dtype)
    step, smallest = max(kind.eps for kind in types), max(kind.tiny for kind in types)
    return torch.allclose(one.float(), other.float(), rtol=step, atol=step * smallest)


def read_tensors(files: list[Path]) -> dict[str, Any]:
    """Map the tensors of weight files into memory, by name. An index holds none."""
    import torch
    from safetensors.torch import load_file

    tensors: dict[str, Any] = {}
    for file in files:
        if file.suffix == ".safetensors":
            tensors |= load_file(file)
        elif file.suffix == ".bin":
            tensors |= torch.load(file, "cpu", weights_only=True, mmap=is_zipfile(file))
    return tensors
