"""Refuses a local folder in which transformers would find no model, or would load other weights than the user means."""

from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from probestore.common.errors import ProbestoreError, join_names
from probestore.core.resources.model_files import ADAPTER_CONFIG, CONFIG, read_json_or_empty, weight_sets
from probestore.core.resources.models import Model
from probestore.extract.models.loading.loading_errors import explain_loading_errors

# Git LFS leaves a pointer file, which is smaller than this, in place of weights that were not fetched.
_MAX_LFS_POINTER_BYTES = 1024


def require_one_model(model: Model) -> None:
    """Raise if a local model's folder holds its model only in a subfolder, or holds two different sets of weights."""
    folder = Path(model.source)
    if not _describes_a_model(folder):
        subfolders = [path for path in sorted(folder.iterdir()) if _describes_a_model(path)]
        if subfolders:
            raise ProbestoreError(
                f"The folder of {model.name} holds no model itself. Give --model the one inside it: "
                f"{join_names(subfolders, 3)}"
            )
    # Each set is one weights file, or an index followed by its shards. transformers loads the first set.
    file_sets = weight_sets(folder)
    for ignored in file_sets[1:]:
        loaded = file_sets[0]
        if _may_be_newer(ignored, loaded) and _weights_differ(model, ignored, loaded):
            raise ProbestoreError(
                f"The folder of {model.name} holds two different sets of weights, {loaded[0].name} and "
                f"{ignored[0].name}, and transformers would take the first. Move the stale one out of {folder}."
            )


def _describes_a_model(folder: Path) -> bool:
    return "model_type" in read_json_or_empty(folder / CONFIG) or (folder / ADAPTER_CONFIG).is_file()


def _may_be_newer(ignored: list[Path], loaded: list[Path]) -> bool:
    """Return whether the files that transformers ignores could have been saved after those that it loads."""
    if not all(path.is_file() for path in (*ignored, *loaded)):
        return False  # Saving a model as one file deletes the shards of an earlier save, but leaves their index.
    if ignored[-1].stat().st_size < _MAX_LFS_POINTER_BYTES:  # It is only a pointer, and holds no weights.
        return False
    # Saving deletes older shards of the format that it writes, so ignored shards of that format must be the newer ones.
    # It does leave an older .bin beside new safetensors, so between two formats the files' times decide.
    is_same_format = ignored[-1].suffix == loaded[-1].suffix
    return is_same_format or ignored[-1].stat().st_mtime_ns >= loaded[-1].stat().st_mtime_ns


def _weights_differ(model: Model, files: list[Path], other_files: list[Path]) -> bool:
    """Return whether two sets of files hold different weights. A download often has one set in two formats or types."""
    with explain_loading_errors(model):
        weights = read_tensors(files)
        other_weights = read_tensors(other_files)
    shared_names = weights.keys() & other_weights.keys()
    if not shared_names:
        return True
    return not all(_are_equal_but_for_rounding(weights[name], other_weights[name]) for name in shared_names)


def _are_equal_but_for_rounding(one: Any, other: Any) -> bool:
    """Return whether two tensors are equal or, if their float types differ, as close as the coarser type allows."""
    import torch

    are_floats = one.is_floating_point() and other.is_floating_point()
    if not are_floats or one.dtype == other.dtype or one.shape != other.shape:
        return bool(one.equal(other))
    epsilon = max(torch.finfo(one.dtype).eps, torch.finfo(other.dtype).eps)
    smallest_normal = max(torch.finfo(one.dtype).tiny, torch.finfo(other.dtype).tiny)
    return torch.allclose(one.float(), other.float(), rtol=epsilon, atol=epsilon * smallest_normal)


def read_tensors(files: list[Path]) -> dict[str, Any]:
    """Memory-map the tensors of weight files, and return them by name. An index file among them is skipped."""
    import torch
    from safetensors.torch import load_file

    tensors: dict[str, Any] = {}
    for file in files:
        if file.suffix == ".safetensors":
            tensors |= load_file(file)
        elif file.suffix == ".bin":
            tensors |= torch.load(file, "cpu", weights_only=True, mmap=is_zipfile(file))
    return tensors
