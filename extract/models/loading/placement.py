"""Decides where each of a model's weights goes: on one device, over several GPUs, in host memory or on disk.

A layer that does not fit on a device is *streamed*: it waits in host memory or on disk, and is brought to the main
device only while it runs. This module only plans, from a model with no weights. `weights.py` carries the plan out.

The *host* is the CPU with its RAM. *Room* is the bytes that weights may take in one place.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from accelerate import infer_auto_device_map

from probestore.common.host_memory import available_memory
from probestore.common.messages import size_in_words
from probestore.extract.models import hardware
from probestore.extract.models.hardware import CPU
from probestore.extract.models.loading.meta_model import MetaModel, count_bytes

Place = int | str  # As accelerate names it: a GPU's number, "mps", "cpu" or "disk".
_PLACE_IN_WORDS = {"cpu": "in host memory", "disk": "on disk", "mps": "on the GPU"}
_MAX_BYTES_FOR_BATCHES = 2_500_000_000
# A CPU that streams gains more from sending many batches through each layer than from keeping a few more layers in
# memory. So it gives this much of the layers' room to the batches that wait between two layers.
_CPU_BYTES_FOR_WAITING_BATCHES = 800_000_000


def measure_free_memory(device: torch.device) -> int:
    """Return how many bytes a device has free, after emptying torch's cache on it."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(device)[0]
    if device.type == "mps":
        torch.mps.empty_cache()
        return min(available_memory(), torch.mps.recommended_max_memory())
    return available_memory()


def room_for_weights(free: int, max_memory: int | None = None) -> int:
    """Return how many of the `free` bytes weights may take, after a reserve for batches and within `--max-memory`."""
    room = free - min(_MAX_BYTES_FOR_BATCHES, free // 3)
    return min(room, max_memory or room)


@dataclass(frozen=True)
class Placement:
    """Where a model's weights go. All sizes are in bytes."""

    device: torch.device  # The main device: where inputs go, and where streamed layers run.
    free: int  # What the main device had free before loading.
    room: int  # How much of that the weights may take.
    device_map: dict[str, Place]  # For `from_pretrained`: each module's place, by its path. "" is the whole model.
    sizes: dict[Place, int]  # How much stays in each place.
    streamed_layer_bytes: int = 0  # The size of the largest streamed layer, or 0 if none is streamed.
    embedding_bytes: int = 0  # The size of the token embeddings if they stay in their file, to be read row by row.

    @property
    def is_whole(self) -> bool:
        """Whether the whole model is on the main device."""
        return "" in self.device_map  # The path "" names the whole model.

    @property
    def bytes_on_device(self) -> int:
        """The most bytes of weights that the main device holds at once."""
        return self.sizes.get(_as_place(self.device), 0) + self.streamed_layer_bytes

    @property
    def bytes_for_batches(self) -> int:
        """The bytes that the weights leave free on the main device."""
        return max(self.free - self.bytes_on_device, 1)

    def describe(self) -> str:
        """Return a phrase such as "6 GB on cuda:0, 8 GB in host memory"."""
        phrases = []
        for location, size in self.sizes.items():
            where = _PLACE_IN_WORDS.get(str(location), f"on cuda:{location}")
            if size:
                phrases.append(f"{size_in_words(size)} {where}")
        if self.embedding_bytes:
            phrases.append(f"{size_in_words(self.embedding_bytes)} of embeddings read as needed")
        return ", ".join(phrases)


def plan_placement(
    meta_model: MetaModel, device: torch.device, device_name: str, max_memory: int | None, assumed_free: int = 0
) -> Placement:
    """Plan where a model's weights go.

    If the model does not fit on the main device, only its layers are shared out. All else stays on the main device,
    except the token embeddings, whose rows are read from their file as they are needed.

    Parameters
    ----------
    meta_model
        The network without weights. Its `embedding_paths` are empty if the embeddings cannot stay in their file.
    device
        The main device.
    device_name
        The value of `--device`. "cuda:N" keeps the model off other GPUs.
    max_memory
        The most bytes of weights for the main device and for each further GPU, if the user set a limit.
    assumed_free
        For a dry run that plans for a GPU which this machine lacks, the bytes to assume that it has free.
    """
    free = assumed_free or measure_free_memory(device)
    room = room_for_weights(free, max_memory)
    main = _as_place(device)
    total_bytes = count_bytes(meta_model.network.parameters())
    if total_bytes <= room:
        return Placement(device, free, room, {"": main}, {main: total_bytes})

    embedding_paths = meta_model.embedding_paths
    embedding_bytes = meta_model.embedding_bytes
    if device.type == "mps":  # accelerate would move the embeddings from the host to Apple's GPU in any case.
        embedding_paths = []
        embedding_bytes = 0
    fixed_bytes = total_bytes - embedding_bytes - count_bytes(meta_model.layers.parameters())

    room_for_layers = {main: max(room - fixed_bytes, 0)}
    if not assumed_free:  # A dry run for an absent GPU has no further GPUs to measure.
        for gpu in hardware.find_other_gpus(device_name, device):
            room_for_layers[_as_place(gpu)] = room_for_weights(measure_free_memory(gpu), max_memory)
    if device.type not in ("cpu", "mps"):  # Apple's GPU has no memory but the host's.
        room_for_layers["cpu"] = room_for_weights(measure_free_memory(CPU))
    layer_places = _place_layers(meta_model.layers, room_for_layers)

    fixed_paths = _list_paths_outside(meta_model.network, [meta_model.layers_path, *embedding_paths])
    device_map = dict.fromkeys(fixed_paths, main)
    device_map |= dict.fromkeys(embedding_paths, "cpu")
    sizes = {main: fixed_bytes}
    largest_streamed = 0
    for number, location in enumerate(layer_places):
        layer_bytes = count_bytes(meta_model.layers[number].parameters())
        device_map[f"{meta_model.layers_path}.{number}"] = location
        sizes[location] = sizes.get(location, 0) + layer_bytes
        if location in ("cpu", "disk") and location != main:
            largest_streamed = max(largest_streamed, layer_bytes)
    return Placement(device, free, room, device_map, sizes, largest_streamed, embedding_bytes)


def _as_place(device: torch.device) -> Place:
    return device.index if device.type == "cuda" else device.type


def _place_layers(layers: torch.nn.ModuleList, rooms: dict[Place, int]) -> list[Place]:
    """Return each layer's place. The `rooms` (bytes by place) fill up in order, and any further layers go on disk."""
    main = next(iter(rooms))
    if count_bytes(layers.parameters()) <= rooms[main]:
        return [main] * len(layers)
    if main == "cpu":
        rooms = {main: max(rooms[main] - _CPU_BYTES_FOR_WAITING_BATCHES, 0)}
    layer_classes = [type(layer).__name__ for layer in layers]
    device_map = infer_auto_device_map(layers, rooms, no_split_module_classes=layer_classes, clean_result=False)
    return [device_map[str(number)] for number in range(len(layers))]


def _list_paths_outside(module: torch.nn.Module, excluded: Sequence[str], prefix: str = "") -> Iterator[str]:
    """Yield the fewest paths of submodules and tensors that cover all of `module` but the `excluded` submodules."""
    for name, _ in (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)):
        yield prefix + name
    for name, child in module.named_children():
        child_path = prefix + name
        if any(path.startswith(f"{child_path}.") for path in excluded):
            yield from _list_paths_outside(child, excluded, f"{child_path}.")
        elif child_path not in excluded:
            yield child_path
