"""Lets a network that is larger than memory be initialised, with the very weights that it would have had in memory.

`twins.py` uses this for a large model's copy with random weights. The architecture's own code draws the weights, while
`MatrixPager` intercepts every torch operation and keeps only the matrices of the latest one in memory. A matrix that
holds nothing but a random draw needs no disk, since it can be drawn again from the generator's state. Any other is
saved to a file.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.utils._python_dispatch import TorchDispatchMode

_RANDOM_FILLS = (torch.ops.aten.normal_.default, torch.ops.aten.uniform_.default)


def _leave_uninitialised() -> None:
    """Restore nothing. This is the `restore` of a matrix whose values do not matter."""


class _PagedMatrix:
    """A parameter that gives its memory back between uses.

    `restore` is a function that writes the values back once the matrix has memory again, from a file or by repeating a
    random draw. It is None while the values exist only in memory.
    """

    def __init__(self, parameter: torch.Tensor, file: Path, is_uninitialised: bool) -> None:
        self.values = parameter.data
        self.storage = parameter.untyped_storage()
        self.restore: Callable[[], object] | None = _leave_uninitialised if is_uninitialised else None
        self._file = file
        self._size = self.storage.nbytes()

    def page_out(self) -> None:
        """Free the matrix's memory, after saving its values if there is no other way to restore them."""
        if self.restore is None:
            save_file({"values": self.values.contiguous()}, self._file)
            self.restore = lambda: self.values.copy_(load_file(self._file)["values"])
        self.storage.resize_(0)

    def page_in(self, with_values: bool) -> None:
        """Give the matrix memory again. It needs no values if it is about to be overwritten."""
        self.storage.resize_(self._size)
        if with_values and self.restore:
            self.restore()

    def remember_draw(self, random_fill: Any, arguments: tuple[Any, ...]) -> None:
        """Note how to repeat the draw that is about to fill the matrix. The generator's state is a few kilobytes."""
        state = torch.get_rng_state()
        self.restore = lambda: random_fill(self.values, *arguments, generator=torch.Generator().set_state(state))


class MatrixPager(TorchDispatchMode):
    """Keeps in memory only the weight matrices that torch's latest operation used.

    Build the network inside `activated`, and then read each of its weights once with `take`.

    Parameters
    ----------
    folder
        Where to save the matrices that cannot be drawn again.
    room
        The size in bytes of the largest matrix that may be in memory. A larger one is mapped from a file.
    advance
        Called with the size in bytes of each matrix that is drawn, for a progress bar.
    """

    def __init__(self, folder: Path, room: int, advance: Callable[[float], None]) -> None:
        super().__init__()
        self._room = room
        self._advance = advance
        self._unused_files = (folder / f"{number}.paged" for number in count())
        self._matrices: dict[torch.UntypedStorage, _PagedMatrix] = {}  # By storage, which a matrix's views share.
        self._in_memory: set[_PagedMatrix] = set()
        # If the latest operation was `torch.empty`, the storage that it made.
        self._uninitialised: torch.UntypedStorage | None = None

    @contextmanager
    def activated(self) -> Iterator[None]:
        """Page the matrices of all modules that are built inside the block."""
        with register_module_parameter_registration_hook(self._register), self:
            yield

    def take(self, tensor: torch.Tensor) -> torch.Tensor:
        """Return a weight of the finished network with its values. Taking the next matrix discards them for good."""
        matrices = self._find_matrices([tensor])
        self._keep_only(matrices, with_values=True)
        for matrix in matrices:
            matrix.restore = _leave_uninitialised
        return tensor.detach()

    def _register(self, module: torch.nn.Module, name: str, parameter: torch.Tensor | None) -> None:
        """Start to page a new parameter, if it is a matrix. torch calls this whenever a module gets a parameter."""
        if parameter is None or parameter.dim() < 2 or parameter.untyped_storage() in self._matrices:
            return
        is_uninitialised = parameter.untyped_storage() is self._uninitialised
        file = next(self._unused_files)
        if is_uninitialised and parameter.nbytes > self._room:
            mapped = torch.from_file(str(file), shared=True, size=parameter.numel(), dtype=parameter.dtype)
            parameter.data = mapped.view(parameter.shape)
        elif parameter.untyped_storage().resizable():
            matrix = _PagedMatrix(parameter, file, is_uninitialised)
            self._matrices[matrix.storage] = matrix
            self._in_memory.add(matrix)

    def __torch_dispatch__(self, operation: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        """Run one torch operation, with the matrices that it uses in memory."""
        kwargs = kwargs or {}
        if operation is torch.ops.aten.detach.default:  # It reads no value.
            return operation(*args, **kwargs)
        matrices = self._find_matrices([*args, *kwargs.values()])
        is_repeatable_draw = operation in _RANDOM_FILLS and kwargs.get("generator") is None
        draws_whole_matrix = is_repeatable_draw and bool(matrices) and args[0].is_set_to(matrices[0].values)
        self._keep_only(matrices, with_values=not draws_whole_matrix)
        for matrix in matrices:
            matrix.restore = None  # The operation may change it.
        if draws_whole_matrix:
            matrices[0].remember_draw(operation, args[1:])
            self._advance(args[0].nbytes)
        result = operation(*args, **kwargs)
        self._uninitialised = result.untyped_storage() if operation is torch.ops.aten.empty.memory_format else None
        return result

    def _find_matrices(self, arguments: list[Any]) -> list[_PagedMatrix]:
        """Return the paged matrices that an operation's arguments are views of, looking inside lists too."""
        matrices = []
        for argument in arguments:
            items = argument if isinstance(argument, list | tuple) else [argument]
            for item in items:
                if isinstance(item, torch.Tensor) and item.untyped_storage() in self._matrices:
                    matrices.append(self._matrices[item.untyped_storage()])
        return matrices

    def _keep_only(self, matrices: list[_PagedMatrix], with_values: bool) -> None:
        """Bring `matrices` into memory and page all others out. If the list is empty, change nothing."""
        if not matrices:
            return
        for matrix in self._in_memory.difference(matrices):
            matrix.page_out()
        for matrix in set(matrices) - self._in_memory:
            matrix.page_in(with_values)
        self._in_memory = set(matrices)
