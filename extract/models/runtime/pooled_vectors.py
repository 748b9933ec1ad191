"""From a batch's states to its rows' vectors, on the device."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from probestore.extract.models.hardware import send
from probestore.extract.models.tokenizers.alignment import Indices
from probestore.extract.models.tokenizers.subwords import Windows


class Pooler:
    """Knows where each row of one batch stands. `batch` lists its windows."""

    def __init__(self, windows: Windows, batch: Indices, poolings: Sequence[str], device: torch.device) -> None:
        self._device = device
        place = np.full(len(windows.ids) + 1, -1)
        place[batch] = np.arange(len(batch))
        rows = np.flatnonzero(place[windows.window] >= 0)
        self._width = max(len(windows.ids[window]) for window in batch)
        base = place[windows.window[rows]] * self._width
        spans = [base + positions[rows] for positions in (windows.start, windows.stop, windows.piece)]
        self._rows = send(rows, device)
        self._gatherers = [self._gatherer(pooling, *spans) for pooling in poolings]

    def pool(self, state: torch.Tensor, into: torch.Tensor) -> None:
        """Fill in the batch's rows of (pooling, row, dim)."""
        tokens = state[:, : self._width].to(self._device, torch.float32).flatten(0, 1)
        for gather, matrix in zip(self._gatherers, into, strict=True):
            vectors = gather(tokens).to(into.dtype)
            if self._device.type == "cpu":  # NumPy copies whole rows, where torch would go value by value.
                matrix.numpy()[self._rows.numpy()] = vectors.numpy()
            else:
                matrix.index_copy_(0, self._rows, vectors)

    def _gatherer(
        self, pooling: str, start: Indices, stop: Indices, piece: Indices
    ) -> Callable[[torch.Tensor], torch.Tensor]:
        if pooling != "mean":
            chosen = send({"first": start, "last": stop - 1, "first-piece": piece}[pooling], self._device)
            return lambda states: states.index_select(0, chosen)
        sizes = stop - start
        offsets = np.cumsum(sizes) - sizes
        members = send(np.arange(sizes.sum()) + np.repeat(start - offsets, sizes), self._device)
        starts = send(offsets, self._device)
        return lambda states: torch.nn.functional.embedding_bag(members, states, starts, mode="mean")


def to_host(pooled: torch.Tensor) -> Callable[[], NDArray[Any]]:
    if pooled.device.type != "cuda":
        return pooled.cpu().numpy
    computed = torch.cuda.current_stream(pooled.device).record_event()

    def copy() -> NDArray[Any]:
        # On a stream of its own, so that the next round's batches need not wait for it.
        with torch.cuda.device(pooled.device):  # A new thread starts on GPU 0, and would open a context there.
            stream = torch.cuda.Stream(pooled.device)
            stream.wait_event(computed)
            with torch.cuda.stream(stream):
                return torch.empty(pooled.shape, dtype=pooled.dtype, pin_memory=True).copy_(pooled).numpy()

    return copy
