"""Pools a batch's hidden states into one vector for each word or sentence, and brings those vectors to the host.

A *row* is one word or sentence of a split. Pooling happens on the device, so that only the pooled vectors are copied.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from probestore.extract.models.hardware import to_device
from probestore.extract.models.tokenizers.alignment import Indices
from probestore.extract.models.tokenizers.windows import Windows

# Takes a batch's hidden states, flattened to (token, dim), and returns (row, dim).
_Pooling = Callable[[torch.Tensor], torch.Tensor]


class Pooler:
    """Pools the rows of one batch. It works their positions out once, and is then used for every layer.

    Parameters
    ----------
    windows
        All the model inputs that are being encoded, and where each row's subwords stand in them: row r has the tokens
        `ids[window[r]][start[r]:stop[r]]`.
    batch
        The numbers of the inputs that make up this batch, in its order.
    input_starts, width
        Where each of those inputs starts once the batch's rows are laid end to end, and the length of a row.
    poolings
        Which of a row's subwords give its vector: "first", "last", "mean" or "first-piece". That is the first one too,
        unless it is only a word-start marker such as "▁", and then it is the next.

    Attributes
    ----------
    tokens
        The positions, in those rows laid end to end, of all the tokens that any pooling reads.
    """

    def __init__(
        self,
        windows: Windows,
        batch: Indices,
        input_starts: Indices,
        width: int,
        poolings: Sequence[str],
        device: torch.device,
    ) -> None:
        self._device = device
        self._width = width
        # -1 stands for an input that is not in this batch. The extra entry is for rows with no subwords (window -1).
        start_of_window = np.full(len(windows.ids) + 1, -1)
        start_of_window[batch] = input_starts
        rows = np.flatnonzero(start_of_window[windows.window] >= 0)
        self._rows = to_device(rows, device)

        input_start = start_of_window[windows.window[rows]]
        start = input_start + windows.start[rows]
        stop = input_start + windows.stop[rows]
        single_tokens = {"first": windows.first, "last": windows.last, "first-piece": windows.first_piece}
        self._poolings = []
        tokens_by_pooling = []
        for pooling in poolings:
            if pooling == "mean":
                tokens, offsets = _list_spans(start, stop)
                self._poolings.append(_make_mean_pooling(tokens, offsets, device))
            else:
                tokens = input_start + single_tokens[pooling][rows]
                self._poolings.append(_make_single_token_pooling(tokens, device))
            tokens_by_pooling.append(tokens)
        self.tokens = np.unique(np.concatenate(tokens_by_pooling))

    def pool(self, hidden_states: torch.Tensor, into: torch.Tensor) -> None:
        """Pool one layer's (input, token, dim), and write the batch's rows of `into`, which is (pooling, row, dim)."""
        tokens = hidden_states[:, : self._width].to(self._device, torch.float32).flatten(0, 1)
        for pooling, matrix in zip(self._poolings, into, strict=True):
            vectors = pooling(tokens).to(into.dtype)
            if self._device.type == "cpu":  # NumPy copies whole rows, where torch would go value by value.
                matrix.numpy()[self._rows.numpy()] = vectors.numpy()
            else:
                matrix.index_copy_(0, self._rows, vectors)


def _make_single_token_pooling(positions: Indices, device: torch.device) -> _Pooling:
    on_device = to_device(positions, device)
    return lambda tokens: tokens.index_select(0, on_device)


def _list_spans(start: Indices, stop: Indices) -> tuple[Indices, Indices]:
    """Return the positions `start[r]:stop[r]` of every row r in one list, and the offset at which each row's begin."""
    sizes = stop - start
    offsets = np.cumsum(sizes) - sizes
    return np.arange(sizes.sum()) + np.repeat(start - offsets, sizes), offsets


def _make_mean_pooling(positions: Indices, offsets: Indices, device: torch.device) -> _Pooling:
    """Return a pooling that averages each row's tokens, which are given as `_list_spans` lists them."""
    positions_on_device = to_device(positions, device)
    offsets_on_device = to_device(offsets, device)
    return lambda tokens: torch.nn.functional.embedding_bag(positions_on_device, tokens, offsets_on_device, mode="mean")


def to_host(pooled: torch.Tensor) -> Callable[[], NDArray[Any]]:
    """Return a function that gives `pooled` as a NumPy array. With CUDA, the copy is made when that is called."""
    if pooled.device.type != "cuda":
        return pooled.cpu().numpy
    computed = torch.cuda.current_stream(pooled.device).record_event()

    def copy() -> NDArray[Any]:
        with torch.cuda.device(pooled.device):  # A new thread starts on GPU 0, and would open a context there.
            stream = torch.cuda.Stream(pooled.device)  # A separate stream, so that later batches need not wait for it.
            stream.wait_event(computed)
            with torch.cuda.stream(stream):
                return torch.empty(pooled.shape, dtype=pooled.dtype, pin_memory=True).copy_(pooled).numpy()

    return copy
