"""Makes any Hugging Face text model an `Encoder`: batches its inputs, runs them, and pools their hidden states.

- A *row* is one word or sentence of a split, and a *block* is a run of rows.
- A *window* is one model input: a sentence, or part of one that is too long.
- A *pass* is the batches that go through the layers together. That is one batch, unless layers are streamed from the
  host or the disk. Then many run *in lockstep*: all finish one layer before any starts the next, so it is fetched once.
- To *pool* is to make a row's vector from the states of its subwords.
- A *precision* is the floating-point type that the model runs in.
- `Tokens` holds no tokens. It names any tokenizer file or language tag that a split needs in place of the default.
- `StartOver` asks the caller to give the unwritten blocks again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch

from probestore.common.errors import is_out_of_memory
from probestore.common.messages import say
from probestore.extract.models import hardware
from probestore.extract.models.encoder import (
    Advance,
    Block,
    EncodedLayers,
    Encoder,
    PreparedBlock,
    StartOver,
    VectorRequest,
)
from probestore.extract.models.loading.source import ModelSource
from probestore.extract.models.runtime import batching, network_setup
from probestore.extract.models.runtime.batching import Batch, BatchingRule
from probestore.extract.models.runtime.memory_budget import MemoryBudget, make_out_of_memory_error
from probestore.extract.models.runtime.network import AnyBatch, Network
from probestore.extract.models.runtime.packed_batches import PackedBatch
from probestore.extract.models.runtime.pooled_vectors import Pooler, to_host
from probestore.extract.models.tokenizers.alignment import Indices
from probestore.extract.models.tokenizers.tokenizing import ModelTokenizers
from probestore.extract.models.tokenizers.windows import Windows
from probestore.store.records import Machine, Tokens

_Pass = list[Indices]  # Its batches, each as the numbers of its windows.
_MAX_SHARE_WORTH_PICKING = 0.9  # If more of a batch's tokens are pooled, picking them out costs more than it saves.


class _OverflowWatch:
    """Checks hidden states for inf or NaN before they are pooled.

    This tells an overflow in the model, which needs a wider precision, from a value that is only too large to store as
    float16, which needs only a wider type on disk.
    """

    def __init__(self, is_on: bool) -> None:
        self._is_on = is_on
        self._are_finite: list[torch.Tensor] = []  # Left on the device, so that no layer waits for the answer.

    def observe(self, hidden_states: torch.Tensor) -> None:
        if self._is_on:
            self._are_finite.append(hidden_states.isfinite().all())

    def has_overflowed(self) -> bool:
        return not all(self._are_finite)


class TransformerEncoder(Encoder):
    """A loaded checkpoint, or its twin with random weights, that turns blocks of rows into vectors.

    When memory runs out, fp16 overflows or a later layer is asked for than was loaded, `encode` raises `StartOver`.

    Parameters
    ----------
    length_limit
        The most tokens in one input.
    last_layer
        The last layer whose hidden states are expected to be needed. Later ones are not loaded.
    """

    def __init__(
        self, source: ModelSource, tokenizers: ModelTokenizers, length_limit: int, last_layer: int, precision: str
    ) -> None:
        self._source = source
        self._tokenizers = tokenizers
        self._length_limit = length_limit
        self._last_layer = last_layer
        self._tokens = Tokens()
        self._subwords = tokenizers.make_subwords(self._tokens, length_limit)
        self._device = hardware.choose_device(source.study.device)
        self._load(precision)
        network_setup.report_batching_rule(source, self._network)  # Says so if it cannot take padded batches.

    def _load(self, precision: str) -> None:
        """Load the network, and set all that depends on it, such as the memory budget."""
        self._network: Network = network_setup.open_network(
            self._source, self._device, precision, self._last_layer, self._subwords
        )
        self._network.use_packed_batches()
        self.depth = self._network.depth
        self.dim = self._network.dim
        self.machine = Machine(self._device.type, self._network.precision)
        self._budget = MemoryBudget.for_placement(self._network.placement, self.dim)
        self._padding_id = network_setup.choose_padding_id(self._network, self._subwords)

    def _reload(self, precision: str) -> None:
        self.close()
        self._load(precision)

    def close(self) -> None:
        """Give the network's memory back."""
        self._network.close()
        del self._network

    def list_narrow_precisions(self) -> list[str] | None:
        """Return the 16-bit types that are fast on the device, or None for a quantised model, which has no choice."""
        return None if self._source.quantisation_method else hardware.list_narrow_precisions(self._device)

    def set_precision(self, precision: str) -> str:
        """Reload the network if it is in another precision, and return the one that it then runs in."""
        if precision != self._network.precision:
            self._reload(precision)
        return self._network.precision

    def start_split(self, table: pd.DataFrame, unit: str, tokens: Tokens) -> dict[str, int]:
        """Change to the tokenizer that a split needs, and return the token counts that only a whole split gives."""
        self._tokens = tokens
        self._subwords = self._tokenizers.make_subwords(tokens, self._length_limit)
        return self._tokenizers.cache.count_split(self._subwords, tokens, table["text"], unit)

    def prepare(self, block: Block) -> PreparedBlock:
        """Tokenise a block into `Windows`, and raise if the embeddings lack any of its tokens."""
        prepared = self._tokenizers.cache.prepare(self._subwords, self._tokens, block)
        largest_id = max(map(max, prepared.inputs.ids), default=0)
        self._network.require_known_id(largest_id, self._source.model.name)
        return prepared

    def should_encode_together(self, blocks: Sequence[PreparedBlock], request: VectorRequest) -> bool:
        """Return whether these blocks fit the budget together. They then share batches, and any repeated input."""
        token_count = sum(block.inputs.lengths.sum() for block in blocks)
        if self._network.runs_in_lockstep:
            return token_count <= self._budget.lockstep_tokens
        if token_count > self._budget.round_tokens:
            return False
        row_count = sum(len(block.inputs.window) for block in blocks)  # `window` has one entry for each row.
        row_bytes = len(request.poolings) * len(request.layers) * self.dim * np.dtype(request.dtype).itemsize
        return row_count * row_bytes <= self._budget.vector_bytes

    def encode(
        self, blocks: Sequence[PreparedBlock], request: VectorRequest, advance: Advance
    ) -> Iterator[EncodedLayers]:
        """Yield the blocks' vectors: layer by layer if all their batches run in lockstep, and otherwise all at once."""
        if not self._network.has_layer(max(request.layers)):
            self._last_layer = max(request.layers)
            raise StartOver(partial(self._reload, self._network.precision))
        windows = Windows.concatenate([block.inputs for block in blocks])
        rule = self._network.batching_rule  # Which inputs may share a batch without changing each other's states.
        batch_tokens = self._budget.batch_tokens
        batches = list(batching.divide_into_batches(windows.lengths, batch_tokens, self._device.type, rule))
        is_lockstep = self._network.runs_in_lockstep
        pass_tokens = self._budget.lockstep_tokens if is_lockstep else 0
        passes = batching.group_into_passes(batches, windows.lengths, pass_tokens)
        try:
            if is_lockstep and len(passes) == 1:
                yield from self._encode_layer_by_layer(windows, batches, request, advance)
            else:
                yield self._encode_all_layers(windows, passes, request, advance)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            self._halve_budget(len(blocks), windows.lengths, passes)
            raise StartOver from None

    def _encode_all_layers(
        self, windows: Windows, passes: list[_Pass], request: VectorRequest, advance: Advance
    ) -> EncodedLayers:
        """Run one pass after another, and keep the vectors of every requested layer until the end."""
        pooled = self._allocate(windows, request, len(request.layers))
        pooled_by_layer = {layer: pooled[:, index] for index, layer in enumerate(request.layers)}
        for batches in passes:
            watch = self._start_watch(request)
            for layer, batch_states in enumerate(self._run_pass(windows, batches, request, advance)):
                for pooler, hidden_states in batch_states:  # Iterating computes the layer, so none can be left out.
                    if layer in pooled_by_layer:
                        watch.observe(hidden_states)
                        pooler.pool(hidden_states, pooled_by_layer[layer])
            self._start_over_if_overflowed(watch)
        return EncodedLayers(request.layers, to_host(pooled))

    def _encode_layer_by_layer(
        self, windows: Windows, batches: _Pass, request: VectorRequest, advance: Advance
    ) -> Iterator[EncodedLayers]:
        """Run a single pass, and yield each layer's vectors as it ends, which leaves more memory to the batches."""
        for layer, batch_states in enumerate(self._run_pass(windows, batches, request, advance)):
            pooled = self._allocate(windows, request, 1)
            watch = self._start_watch(request)
            for pooler, hidden_states in batch_states:
                watch.observe(hidden_states)
                pooler.pool(hidden_states, pooled[:, 0])
            self._start_over_if_overflowed(watch)
            if layer in request.layers:
                yield EncodedLayers([layer], to_host(pooled))

    def _run_pass(
        self, windows: Windows, batches: _Pass, request: VectorRequest, advance: Advance
    ) -> Iterator[Iterator[tuple[Pooler, torch.Tensor]]]:
        """For each layer up to the last requested one, yield an iterator over each batch's pooler and hidden states."""
        poolers = []
        inputs = []
        for numbers in batches:
            pooler, batch = self._make_batch(windows, numbers, request.poolings)
            poolers.append(pooler)
            inputs.append(batch)
        share_of_tokens = windows.lengths[np.concatenate(batches)].sum() / windows.lengths.sum()
        last_layer = request.layers[-1]
        for layer_states in self._network.iter_hidden_states(inputs, last_layer):
            yield zip(poolers, layer_states, strict=True)
            advance(share_of_tokens / (last_layer + 1))

    def _make_batch(self, windows: Windows, numbers: Indices, poolings: Sequence[str]) -> tuple[Pooler, AnyBatch]:
        """Return the pooler for the windows with these numbers, and their batch in the form that the network takes."""
        inputs = [windows.ids[window] for window in numbers]
        type_ids = [windows.type_ids[window] for window in numbers] if windows.type_ids else []
        batch: AnyBatch
        if self._network.batching_rule is BatchingRule.PACKED:
            batch = PackedBatch.from_inputs(inputs, type_ids)
        else:
            batch = Batch.from_inputs(inputs, self._padding_id, type_ids)
        pooler = Pooler(windows, numbers, batch.starts, batch.ids.shape[1], poolings, self._device)
        if isinstance(batch, PackedBatch) and len(pooler.tokens) <= _MAX_SHARE_WORTH_PICKING * batch.ids.size:
            batch = replace(batch, pooled_tokens=pooler.tokens)
        return pooler, batch

    def _allocate(self, windows: Windows, request: VectorRequest, layer_count: int) -> torch.Tensor:
        """Return a tensor of (pooling, layer, row, dim) to pool into. Rows with no subwords are set to zeros."""
        shape = (len(request.poolings), layer_count, len(windows.window), self.dim)
        pooled = torch.empty(shape, dtype=getattr(torch, request.dtype), device=self._device)
        pooled[:, :, windows.empty_rows] = 0
        return pooled

    def _start_watch(self, request: VectorRequest) -> _OverflowWatch:
        # A trial only compares a precision with fp32, so an overflow is left in its vectors to be seen.
        return _OverflowWatch(is_on=self._network.precision == "fp16" and not request.is_trial)

    def _start_over_if_overflowed(self, watch: _OverflowWatch) -> None:
        if watch.has_overflowed():
            wider = hardware.choose_precision_after_overflow(self._source.name, self._source.study.precision, "fp16")
            raise StartOver(partial(self._reload, wider))

    def _halve_budget(self, block_count: int, lengths: Indices, passes: list[_Pass]) -> None:
        """Halve the memory budget after running out, or raise if the work was already as small as it can be."""
        divisible_sizes = []  # The tokens of each batch that has several inputs.
        for batches in passes:
            for batch in batches:
                if len(batch) > 1:
                    divisible_sizes.append(int(lengths[batch].sum()))
        has_shared_pass = any(len(batches) > 1 for batches in passes)
        if block_count == 1 and not divisible_sizes and not has_shared_pass:
            raise make_out_of_memory_error(self._source.name, int(lengths.max(initial=0))) from None
        self._budget = self._budget.halve(max(divisible_sizes, default=1))
        say(f"Out of memory; going on with {self._budget.batch_tokens} tokens a batch.")
