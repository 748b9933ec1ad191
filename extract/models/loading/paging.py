"""Building a network that is larger than memory, with the very weights that it would have had there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.utils._python_dispatch import TorchDispatchMode

_DRAWS = (torch.ops.aten.normal_.default, torch.ops.aten.uniform_.default)


class _Matrix:
    """A parameter that gives its memory back between uses."""

    def __init__(self, parameter: torch.Tensor, file: Path, is_blank: bool) -> None:
        self.values, self.storage, self._file = parameter.data, parameter.untyped_storage(), file
        self._bytes = self.storage.nbytes()
        # What gives it its values again; None if only memory has them.
        self.refill: Callable[[], object] | None = (lambda: None) if is_blank else None

    def put_away(self) -> None:
        if self.refill is None:
            save_file({"values": self.values.contiguous()}, self._file)
            self.refill = lambda: self.values.copy_(load_file(self._file)["values"])
        self.storage.resize_(0)

    def bring_back(self, with_values: bool) -> None:
        self.storage.resize_(self._bytes)
        if with_values and self.refill:
            self.refill()

    def note_draw(self, draw: Any, settings: tuple[Any, ...]) -> None:
        """A draw can be repeated from the generator's state, which takes a few kilobytes."""
        state = torch.get_rng_state()
        self.refill = lambda: draw(self.values, *settings, generator=torch.Generator().set_state(state))


class Paging(TorchDispatchMode):
    """Meanwhile only the matrices that were last used are in memory. One of over `room` bytes lives in a file."""

    def __init__(self, folder: Path, room: int, advance: Callable[[float], None]) -> None:
        super().__init__()
        self._room, self._advance = room, advance
        self._files = (folder / f"{number}.paged" for number in count())
        self._matrices: dict[torch.UntypedStorage, _Matrix] = {}  # A view has its matrix's storage.
        self._present: set[_Matrix] = set()
        self._blank: torch.UntypedStorage | None = None  # The last that was made, until something is written.

    @contextmanager
    def watching(self) -> Iterator[None]:
        with register_module_parameter_registration_hook(self._register), self:
            yield

    def fetch(self, tensor: torch.Tensor) -> torch.Tensor:
        """After `watching`, and for the last time: the next call drops it."""
        self._use(used := self._matrices_in([tensor]), with_values=True)
        for matrix in used:
            matrix.refill = lambda: None
        return tensor.detach()

    def _register(self, module: torch.nn.Module, name: str, parameter: torch.Tensor | None) -> None:
        if parameter is None or parameter.dim() < 2 or parameter.untyped_storage() in self._matrices:
            return
        is_blank, file = parameter.untyped_storage() is self._blank, next(self._files)
        if is_blank and parameter.nbytes > self._room:
            mapped = torch.from_file(str(file), shared=True, size=parameter.numel(), dtype=parameter.dtype)
            parameter.data = mapped.view(parameter.shape)
        elif parameter.untyped_storage().resizable():
            matrix = _Matrix(parameter, file, is_blank)
            self._matrices[matrix.storage] = matrix
            self._present.add(matrix)

    def __torch_dispatch__(self, operation: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if operation is torch.ops.aten.detach.default:  # It reads no value.
            return operation(*args, **kwargs)
        used = self._matrices_in([*args, *kwargs.values()])
        is_draw = operation in _DRAWS and kwargs.get("generator") is None
        is_redrawn = is_draw and bool(used) and args[0].is_set_to(used[0].values)
        self._use(used, with_values=not is_redrawn)
        for matrix in used:
            matrix.refill = None
        if is_redrawn:
            used[0].note_draw(operation, args[1:])
            self._advance(args[0].nbytes)
        result = operation(*args, **kwargs)
        self._blank = result.untyped_storage() if operation is torch.ops.aten.empty.memory_format else None
        return result

    def _matrices_in(self, values: list[Any]) -> list[_Matrix]:
        flat = [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]
        storages = (item.untyped_storage() for item in flat if isinstance(item, torch.Tensor))
        return [self._matrices[storage] for storage in storages if storage in self._matrices]

    def _use(self, used: list[_Matrix], with_values: bool) -> None:
        if not used:
            return
        for matrix in self._present.difference(used):
            matrix.put_away()
        for matrix in set(used) - self._present:
            matrix.bring_back(with_values)
        self._present = set(used)
