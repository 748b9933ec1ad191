"""`SteerableModel`: a causal model that writes while a vector is added to one layer's hidden states.

A change in rounding can tip a draw, and all the text after it. So each prompt is computed in the same way whatever its
batch, as far as the device's kernels allow. Layers are numbered as in the store: 0 is the embeddings, and the last
comes after any final norm.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from probestore.common.errors import is_out_of_memory
from probestore.extract.models import seeded_sampling
from probestore.extract.models.encoder import Advance
from probestore.extract.models.loading.source import ModelSource
from probestore.extract.models.runtime import attention
from probestore.extract.models.runtime.batching import Batch, BatchingRule
from probestore.extract.models.runtime.language_model import LanguageModel
from probestore.extract.models.seeded_sampling import Row
from probestore.extract.models.tokenizers.subwords import Subwords

_BATCH_SIZE = 128
_LEAST_ROWS = 16
_WIDTH_STEP = 16  # Prompts are padded to a multiple of this many tokens.
_Shift = Callable[[torch.Tensor], torch.Tensor]  # Takes hidden states of (row, position, dim), and returns new ones.


class SteerableModel(LanguageModel):
    """A loaded causal model. `max_total_tokens` is the length of the longest prompt with its continuation."""

    _refusal = "cannot be steered"

    def __init__(self, source: ModelSource, subwords: Subwords, max_total_tokens: int) -> None:
        super().__init__(source, subwords)
        network = self.network
        self._batch_size = seeded_sampling.choose_batch_size(
            _BATCH_SIZE, network.meta_model, network.placement, max_total_tokens
        )
        if self.device.type == "cpu" and network.is_tested:
            attention.use_steady_attention(network.text_part)
        if network.batching_rule is BatchingRule.NONE:
            self._batch_size = 1

    def _find_obstacle(self, batch: Batch) -> str:
        if not self.network.can_pause:
            return "its layers do not simply hand their states on"
        return super()._find_obstacle(batch)

    def write(
        self, rows: Sequence[Row], layer: int | None, vectors: np.ndarray | None, advance: Advance
    ) -> list[list[int]]:
        """Return each row's new ids. Unless `layer` is None, each row has its own of `vectors` added there."""
        self.network.require_known_id(max(max(row.prompt_ids) for row in rows), self.name)
        new_ids: dict[int, list[int]] = {}
        for waiting in self._group_rows(rows):
            while waiting:
                batch = waiting[: self._batch_size]
                # Rows are repeated to fill a small batch, since a product of few rows is rounded differently.
                filled = np.resize(batch, max(len(batch), min(_LEAST_ROWS, self._batch_size)))
                batch_vectors = None if vectors is None else vectors[filled]
                try:
                    written = self._write_batch([rows[number] for number in filled], layer, batch_vectors)
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error):
                        raise
                    self._batch_size = seeded_sampling.halve_batch_size(len(filled), self.name)
                    continue
                new_ids.update(zip(batch, written, strict=False))
                waiting = waiting[len(batch) :]
                advance(len(batch))
        return [new_ids[number] for number in range(len(rows))]

    def _group_rows(self, rows: Sequence[Row]) -> list[list[int]]:
        """Return the numbers of the rows that may share a batch, which are those of one padded width."""
        numbers_by_width: dict[int, list[int]] = {}
        for number, row in enumerate(rows):
            numbers_by_width.setdefault(self._find_width(row), []).append(number)
        return list(numbers_by_width.values())

    def _find_width(self, row: Row) -> int:
        """Return the length to pad a prompt to. It must not depend on the batch, since padding changes rounding."""
        length = len(row.prompt_ids)
        if not self.network.is_tested or self.network.batching_rule is not BatchingRule.ANY:
            return length  # Some architectures, such as RWKV, read padding on the left as text.
        # There is always some padding, since a batch with none would take another kernel.
        return (length // _WIDTH_STEP + 1) * _WIDTH_STEP

    def _write_batch(self, rows: Sequence[Row], layer: int | None, vectors: np.ndarray | None) -> list[list[int]]:
        width = self._find_width(rows[0])
        shift = None if vectors is None else _make_shift(rows, width, vectors)
        try:
            with self.network.computing(), self._shifting(layer, shift):
                return seeded_sampling.sample_batch(self.network.model, rows, width, self.padding_id, self.device)
        except seeded_sampling.NotFiniteError:
            self.handle_overflow()

    @contextmanager
    def _shifting(self, layer: int | None, shift: _Shift | None) -> Iterator[None]:
        """Apply `shift` to a layer's hidden states inside the block."""
        if layer is None or shift is None:
            yield
            return

        def shift_input(module: torch.nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
            return (shift(inputs[0]), *inputs[1:])

        def shift_output(module: torch.nn.Module, inputs: Any, output: Any) -> Any:
            if isinstance(output, torch.Tensor):
                return shift(output)
            if isinstance(output, tuple | list):
                return type(output)([shift(output[0]), *output[1:]])
            output.last_hidden_state = shift(output.last_hidden_state)
            return output

        network = self.network
        if layer == 0:
            hook = network.layers[0].register_forward_pre_hook(shift_input)
        elif layer == network.depth - 1 and not network.projects_output:
            hook = network.text_part.register_forward_hook(shift_output)
        else:
            hook = network.layers[layer - 1].register_forward_hook(shift_output)
        with hook:
            yield


def _make_shift(rows: Sequence[Row], width: int, vectors: np.ndarray) -> _Shift:
    """Return a function that adds each row's vector at every position but its first.

    The first holds the start token, where attention rests. It is in no language's vector, and changing it does harm.
    """
    lengths = torch.tensor([len(row.prompt_ids) for row in rows])
    first_positions = width - lengths  # The prompts are padded on the left.
    added = torch.from_numpy(vectors)[:, None]

    def shift(states: torch.Tensor) -> torch.Tensor:
        nonlocal added
        added = added.to(states.device)
        if states.shape[1] < width:  # These are new tokens. The earlier ones are in the attention cache.
            return states + added.to(states.dtype)
        is_shifted = torch.arange(states.shape[1]) > first_positions[:, None]
        return states + added.to(states.dtype) * is_shifted[..., None].to(states.device)

    return shift
