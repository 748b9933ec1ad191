"""Any Hugging Face text model as an encoder: batch, run, and pool on the device."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch

from probestore.common.errors import ProbestoreError, is_out_of_memory
from probestore.common.messages import say
from probestore.extract.models import hardware
from probestore.extract.models.encoder import Advance, Block, Encoded, Encoder, Prepared, StartOver, Wanted
from probestore.extract.models.loading.source import Source
from probestore.extract.models.runtime import batching, network_setup
from probestore.extract.models.runtime.batching import Batch
from probestore.extract.models.runtime.buffers import Buffers
from probestore.extract.models.runtime.memory_budget import Allowance
from probestore.extract.models.runtime.network import Network
from probestore.extract.models.runtime.pooled_vectors import Pooler, to_host
from probestore.extract.models.tokenizers.alignment import Indices
from probestore.extract.models.tokenizers.subwords import Windows
from probestore.extract.models.tokenizers.tokenizing import Tokenizing
from probestore.store.records import Machine, Tokens


class TransformerEncoder(Encoder):
    def __init__(self, source: Source, tokenizing: Tokenizing, limit: int, last_layer: int, precision: str) -> None:
        self._source, self._tokenizing, self._limit, self._last_layer = source, tokenizing, limit, last_layer
        self._subwords = tokenizing.subwords(Tokens(), limit)
        self._device = hardware.choose_device(source.study.device)
        self._buffers = Buffers(self._device)
        self._open(precision)
        network_setup.tell_of_batching(source, self._network)

    def _open(self, precision: str) -> None:
        self._network: Network = network_setup.open_network(
            self._source, self._device, precision, self._last_layer, self._subwords
        )
        self.depth, self.dim = self._network.depth, self._network.dim
        self.machine = Machine(self._device.type, self._network.precision)
        self._allowance = Allowance.within(self._network.placement, self.dim)
        self._padding = network_setup.padding_for(self._network, self._subwords)

    def _reopen(self, precision: str) -> None:
        self._network.close()
        del self._network
        self._open(precision)

    def narrow_precisions(self) -> list[str] | None:
        return None if self._source.quantised_by else hardware.narrow_precisions(self._device)

    def run_in(self, precision: str) -> str:
        if precision != self._network.precision:
            self._reopen(precision)
        return self._network.precision

    def turn_to(self, table: pd.DataFrame, unit: str, tokens: Tokens) -> dict[str, int]:
        self._subwords = self._tokenizing.subwords(tokens, self._limit)
        return self._subwords.count_split(table["text"], unit)

    def prepare(self, block: Block) -> Prepared:
        prepared = self._subwords.prepare(block)
        self._network.check_ids(max(map(max, prepared.inputs.ids), default=0), self._source.model.name)
        return prepared

    def takes_together(self, blocks: Sequence[Prepared], wanted: Wanted) -> bool:
        if self._network.runs_in_step:
            return sum(block.inputs.lengths.sum() for block in blocks) <= self._allowance.tokens_in_step
        # A GPU needs many sentences to choose from, to fill a batch with little padding.
        rows = sum(len(block.inputs.window) for block in blocks)
        row_bytes = len(wanted.poolings) * len(wanted.layers) * self.dim * np.dtype(wanted.dtype).itemsize
        return self._device.type != "cpu" and rows * row_bytes <= self._allowance.vector_bytes

    def encode(self, blocks: Sequence[Prepared], wanted: Wanted, advance: Advance) -> Iterator[Encoded]:
        if not self._network.reaches(max(wanted.layers)):
            self._last_layer = max(wanted.layers)
            raise StartOver(partial(self._reopen, self._network.precision))
        windows = Windows.joined([block.inputs for block in blocks])
        batches = self._divide([block.inputs for block in blocks] if self._device.type == "cpu" else [windows])
        is_in_step = self._network.runs_in_step
        passes = batching.in_passes(batches, windows.lengths, self._allowance.tokens_in_step if is_in_step else 0)
        try:
            if is_in_step and len(passes) == 1:
                yield from self._layer_by_layer(windows, batches, wanted, advance)
            else:
                yield self._all_layers(windows, passes, wanted, advance)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            self._shrink(len(blocks), windows.lengths, passes)
            raise StartOver from None

    def _divide(self, parts: Sequence[Windows]) -> list[Indices]:
        """On a CPU each block is a part, so that streaming changes no batch, and so no vector."""
        batches, first = [], 0
        for part in parts:
            own = batching.divide(part.lengths, self._allowance.batch_tokens, self._device.type, self._network.company)
            batches += [first + batch for batch in own]
            first += len(part.ids)
        return batches

    def _all_layers(self, windows: Windows, passes: list[list[Indices]], wanted: Wanted, advance: Advance) -> Encoded:
        pooled = self._allocate(windows, wanted, len(wanted.layers))
        into = {layer: pooled[:, place] for place, layer in enumerate(wanted.layers)}
        for batches in passes:
            watch = self._watch(wanted)
            for layer, states in enumerate(self._states(windows, batches, wanted, advance)):
                for pooler, state in states:
                    if layer in into:
                        pooler.pool(watch.note(state), into[layer])
            self._check(watch)
        return Encoded(wanted.layers, to_host(pooled))

    def _layer_by_layer(
        self, windows: Windows, batches: list[Indices], wanted: Wanted, advance: Advance
    ) -> Iterator[Encoded]:
        """Each layer is written as it ends, which leaves the memory to the batches."""
        for layer, states in enumerate(self._states(windows, batches, wanted, advance)):
            pooled, watch = self._allocate(windows, wanted, 1), self._watch(wanted)
            for pooler, state in states:
                pooler.pool(watch.note(state), pooled[:, 0])
            self._check(watch)
            if layer in wanted.layers:
                yield Encoded([layer], to_host(pooled))

    def _states(
        self, windows: Windows, batches: list[Indices], wanted: Wanted, advance: Advance
    ) -> Iterator[Iterator[tuple[Pooler, torch.Tensor]]]:
        """One pass over the weights: for each layer, each batch's state with what pools it."""
        poolers = [Pooler(windows, batch, wanted.poolings, self._device) for batch in batches]
        inputs = [Batch.of([windows.ids[window] for window in batch], self._padding) for batch in batches]
        share, last = sum(batch.mask.sum() for batch in inputs) / windows.lengths.sum(), wanted.layers[-1]
        for states in self._network.states(inputs, last):
            yield zip(poolers, states, strict=True)
            advance(share / (last + 1))

    def _allocate(self, windows: Windows, wanted: Wanted, layers: int) -> torch.Tensor:
        shape = (len(wanted.poolings), layers, len(windows.window), self.dim)
        pooled = self._buffers.empty(shape, wanted.dtype)
        pooled[:, :, np.flatnonzero(windows.window < 0).tolist()] = 0
        return pooled

    def _watch(self, wanted: Wanted) -> "_OverflowWatch":
        return _OverflowWatch(self._network.precision == "fp16" and not wanted.is_trial)

    def _check(self, watch: "_OverflowWatch") -> None:
        if watch.has_overflowed():
            wider = hardware.after_overflow(self._source.name, self._source.study.precision, "fp16")
            raise StartOver(partial(self._reopen, wider))

    def _shrink(self, blocks: int, lengths: Indices, passes: list[list[Indices]]) -> None:
        shared = [len(batch) * int(lengths[batch[0]]) for batches in passes for batch in batches if len(batch) > 1]
        if blocks == 1 and not shared and all(len(batches) == 1 for batches in passes):
            raise ProbestoreError(
                f"{self._source.name} ran out of memory on single texts of up to {lengths.max(initial=0)} tokens. "
                "Leave more room with a lower --max-memory, or set a lower max_length for it in a study."
            ) from None
        self._allowance = self._allowance.halved(max(shared, default=1))
        say(f"Out of memory; going on with {self._allowance.batch_tokens} tokens a batch.")


class _OverflowWatch:
    """Tells a model's own overflow from a value that is only too large to store as float16."""

    def __init__(self, is_on: bool) -> None:
        self._is_on = is_on
        self._finite: list[torch.Tensor] = []  # Left on the device, so that no layer waits for the answer.

    def note(self, state: torch.Tensor) -> torch.Tensor:
        if self._is_on:
            self._finite.append(state.isfinite().all())
        return state

    def has_overflowed(self) -> bool:
        return not all(self._finite)
