"""Room for pooled vectors."""

import math
import weakref
from collections import deque

import numpy as np
import torch
from numpy.typing import NDArray


class Buffers:
    """On a CPU, a block takes the memory of one that has been written: new memory costs as much as filling it."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._free: deque[NDArray[np.uint8]] = deque(maxlen=1)

    def empty(self, shape: tuple[int, ...], dtype: str) -> torch.Tensor:
        if self._device.type != "cpu":
            return torch.empty(shape, dtype=getattr(torch, dtype), device=self._device)
        size = math.prod(shape) * np.dtype(dtype).itemsize
        memory = self._free.pop() if self._free else None
        if memory is None or len(memory) < size:
            memory = np.empty(size, np.uint8)  # NumPy asks for huge pages, which are quicker to fill.
        values = np.ndarray(shape, dtype, memory)
        # The tensor keeps `values` alive, and every view of it keeps the tensor.
        weakref.finalize(values, self._free.append, memory)
        return torch.from_numpy(values)
