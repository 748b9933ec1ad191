"""Where a model's weights go: on one device, over several GPUs, or streamed from the host or the disk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from accelerate import infer_auto_device_map

from probestore.common.host_memory import available_memory
from probestore.common.messages import size_in_words
from probestore.extract.models import hardware
from probestore.extract.models.hardware import CPU
from probestore.extract.models.loading.meta_model import Skeleton, size_of

Place = int | str  # As accelerate names it: a GPU's number, "mps", "cpu" or "disk".
_MOST_FOR_BATCHES = 2_500_000_000
# A CPU gains more from a long pass than from keeping a few more layers, so it gives up this much of them.
_FOR_WAITING_BATCHES = 800_000_000


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(device)[0]
    if device.type == "mps":
        torch.mps.empty_cache()
    free = available_memory()
    return min(free, torch.mps.recommended_max_memory()) if device.type == "mps" else free


def room_for_weights(free: int, max_memory: int | None = None) -> int:
    """What is left when batches have had their share."""
    room = free - min(_MOST_FOR_BATCHES, free // 3)
    return min(room, max_memory or room)


@dataclass(frozen=True)
class Placement:
    device: torch.device  # Where inputs go, and where streamed layers run.
    free: int  # What it had free.
    room: int  # What weights may take of that.
    device_map: dict[str, Place]
    sizes: dict[Place, int]
    streamed_layer: int = 0  # The bytes of the largest layer that is brought in for its turn, if any is.
    table_bytes: int = 0  # Of the token embeddings, if they stay in their file and only a batch's rows are read.

    @property
    def is_whole(self) -> bool:
        return "" in self.device_map

    @property
    def on_device(self) -> int:
        """The most bytes of weights that `device` holds at once."""
        return self.sizes.get(_place(self.device), 0) + self.streamed_layer

    @property
    def for_batches(self) -> int:
        return max(self.free - self.on_device, 1)

    def describe(self) -> str:
        named = {"cpu": "in host memory", "disk": "on disk", "mps": "on the GPU"}
        sizes = {named.get(str(place), f"on cuda:{place}"): size for place, size in self.sizes.items()}
        sizes["of embeddings read as needed"] = self.table_bytes
        return ", ".join(f"{size_in_words(size)} {where}" for where, size in sizes.items() if size)


def place(skeleton: Skeleton, device: torch.device, asked: str, max_memory: int | None, free: int = 0) -> Placement:
    """`asked` is the device as the user named it. `free` stands in for the memory of a device that is not here."""
    is_here, free = not free, free or free_memory(device)
    main, total, room = _place(device), size_of(skeleton.network.parameters()), room_for_weights(free, max_memory)
    if total <= room:
        return Placement(device, free, room, {"": main}, {main: total})
    # Only the layers move. All else stays on the device, but for the embeddings, whose rows are read from their file.
    # accelerate would move a table from the host to Apple's GPU in any case.
    tables, table_bytes = ([], 0) if device.type == "mps" else (skeleton.tables, skeleton.table_bytes)
    fixed = total - table_bytes - size_of(skeleton.layers.parameters())
    rooms = {main: max(room - fixed, 0)}
    for gpu in hardware.other_gpus(asked, device) if is_here else []:
        rooms[_place(gpu)] = room_for_weights(free_memory(gpu), max_memory)
    if device.type not in ("cpu", "mps"):  # Apple's GPU has no memory but the host's.
        rooms["cpu"] = room_for_weights(free_memory(CPU))
    places = _place_layers(skeleton.layers, rooms)
    sizes, streamed = {main: fixed}, [0]
    for layer, own in zip(skeleton.layers, places, strict=True):
        sizes[own] = sizes.get(own, 0) + size_of(layer.parameters())
        if own in ("cpu", "disk") and own != main:
            streamed.append(size_of(layer.parameters()))
    device_map = dict.fromkeys(_all_but(skeleton.network, [skeleton.stack, *tables]), main)
    device_map |= dict.fromkeys(tables, "cpu")
    device_map |= {f"{skeleton.stack}.{number}": own for number, own in enumerate(places)}
    return Placement(device, free, room, device_map, sizes, max(streamed), table_bytes)


def _place(device: torch.device) -> Place:
    return device.index if device.type == "cuda" else device.type


def _place_layers(layers: torch.nn.ModuleList, rooms: dict[Place, int]) -> list[Place]:
    main = next(iter(rooms))
    if size_of(layers.parameters()) <= rooms[main]:
        return [main] * len(layers)
    if main == "cpu":
        rooms = {main: max(rooms[main] - _FOR_WAITING_BATCHES, 0)}
    whole = [type(layer).__name__ for layer in layers]
    found = infer_auto_device_map(layers, rooms, no_split_module_classes=whole, clean_result=False)
    return [found[str(number)] for number in range(len(layers))]


def _all_but(module: torch.nn.Module, paths: Sequence[str], prefix: str = "") -> Iterator[str]:
    """The fewest names that cover all of `module` outside `paths`."""
    for name, _ in (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)):
        yield prefix + name
    for name, child in module.named_children():
        if any(path.startswith(f"{prefix}{name}.") for path in paths):
            yield from _all_but(child, paths, f"{prefix}{name}.")
        elif prefix + name not in paths:
            yield prefix + name
