"""Runs a loaded transformers model, and gives its hidden states one layer at a time.

Each batch runs the model's own `forward` inside a greenlet, a coroutine that can be paused inside nested calls.
Hooks on the layers pause it after each one and hand the hidden states out. This needs no code for any one architecture,
and has two gains. A layer's states can be pooled and dropped before the next is computed. And several batches can run
*in lockstep*, taking turns at each layer, so that a layer that is streamed from the host or the disk is fetched once.

Layer 0 is the embeddings, and layer n is the output of the nth transformer layer. The last layer's states are the
model's output, and so have been through any final norm.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from inspect import signature
from typing import Any

import numpy as np
import torch
from accelerate.utils import align_module_device, has_offloaded_params
from greenlet import getcurrent, greenlet

from probestore.common.errors import ProbestoreError
from probestore.extract.models import hardware
from probestore.extract.models.loading import freeing, weights
from probestore.extract.models.loading.meta_model import MetaModel
from probestore.extract.models.loading.model_configs import is_decoder
from probestore.extract.models.loading.source import ModelSource
from probestore.extract.models.runtime import attention, cpu_kernels, packed_batches
from probestore.extract.models.runtime.batching import Batch, BatchingRule
from probestore.extract.models.runtime.packed_batches import PackedBatch

AnyBatch = Batch | PackedBatch
_BatchRun = Generator[torch.Tensor, None, None]  # Yields one batch's hidden states, layer after layer.
_StatesByLayer = Iterator[Iterator[torch.Tensor]]  # For each layer, each batch's hidden states.


class Network:
    """A model with its weights in place. Creating one loads them, in the floating-point type `precision`.

    The attributes start with the values that hold for the architectures that the tests cover. For any other,
    `architecture_checks.py` runs the network and corrects them.

    Attributes
    ----------
    model
        The whole transformers model, with its head (the output layer that predicts tokens) if it has one.
    text_part
        The part of it that turns token ids into hidden states.
    meta_model, placement
        The same network without weights, which says where its parts are, and the plan of each weight's device.
    layers
        The transformer layers that were loaded.
    depth, dim
        The number of hidden states, counting the embeddings and any layers that were not loaded, and their width.
    can_pause
        Whether the hidden states are simply what each layer hands to the next, so that a run can pause at each. If
        not, they are taken from `output_hidden_states`.
    projects_output
        Whether the last layer's output is projected to another width, as in OPT-350m. The states of the last layer
        are then taken from before the projection.
    is_tested
        Whether the tests cover this architecture, and the model is not quantised.
    """

    def __init__(self, source: ModelSource, meta_model: MetaModel, device: torch.device, precision: str) -> None:
        self.device = device
        self.precision = precision
        self.meta_model = meta_model
        self._loaded = weights.load_network(
            source, meta_model, device
        )  # This also keeps any temporary folder of weights.
        self.placement = self._loaded.placement
        self.model = self._loaded.network
        self.text_part = self.model.get_submodule(meta_model.text_path)
        self.text_part.config.use_cache = False
        self.layers = list(self.model.get_submodule(meta_model.layers_path)) if meta_model.layers_path else []

        self.depth = meta_model.text_config.num_hidden_layers + 1
        self.dim = meta_model.text_config.hidden_size
        self.batching_rule = BatchingRule.ANY  # Which inputs may share a batch.
        self.can_pause = True
        self.projects_output = False
        self.is_tested = meta_model.is_tested_architecture and not source.quantisation_method

        # oneDNN is a library of fast CPU kernels inside torch. It reads its settings on first use, so tuning is first.
        if device.type == "cpu":
            cpu_kernels.tune_process()
        self._uses_onednn = device.type == "cpu" and self.is_tested and cpu_kernels.can_use_onednn(precision)
        if self._uses_onednn:
            self._switch_to_onednn()
        # If a layer returns a tuple, how many items follow the hidden states in it. The first run finds this out.
        self._extra_output_count: int | None = None
        self._add_pausing_hooks()

    def close(self) -> None:
        """Give the network's memory back. It cannot run afterwards."""
        freeing.dismantle(self.model)

    def use_packed_batches(self) -> None:
        """Take packed batches from now on, and no padded ones, if the architecture allows. `batching_rule` tells."""
        if self.is_tested and self.meta_model.text_config.model_type in packed_batches.PACKED_ARCHITECTURES:
            packed_batches.use_packed_attention(self.text_part)
            self.batching_rule = BatchingRule.PACKED

    @property
    def runs_in_lockstep(self) -> bool:
        """Whether batches should run in lockstep, since some layers are streamed."""
        return self.can_pause and self.placement.streamed_layer_bytes > 0

    def has_layer(self, layer: int) -> bool:
        """Return whether enough layers were loaded to give the hidden states of `layer`."""
        kept_layers = self.meta_model.kept_layers  # How many layers were loaded, or None for all.
        if kept_layers is None:
            return True
        # An untested architecture is loaded with one layer to spare, whose states may have been through a final norm.
        return layer <= kept_layers if self.is_tested else layer < kept_layers

    def require_known_id(self, largest_id: int, model_name: str) -> None:
        """Raise if the embeddings have no row for a token id."""
        if largest_id >= self.meta_model.vocabulary_size:
            raise ProbestoreError(
                f"{model_name}'s tokenizer has more tokens than its weights. Save the two that belong together."
            )

    def iter_hidden_states(self, batches: Sequence[AnyBatch], last_layer: int) -> _StatesByLayer:
        """Run batches in lockstep, and for each layer up to `last_layer`, yield an iterator over their hidden states.

        Each batch's states are (input, token, dim). Use up one layer's iterator before asking for the next.
        """
        return self._run_in_lockstep([self._run(batch, last_layer) for batch in batches], last_layer)

    def hidden_states_at(self, batches: Sequence[Batch], layer: int) -> list[torch.Tensor]:
        """Return each batch's hidden states at one layer."""
        return _take_last_layer(self.iter_hidden_states(batches, layer))

    def final_states(self, batches: Sequence[Batch]) -> list[torch.Tensor]:
        """Return each batch's states as a head gets them, which is after any projection."""
        if self.runs_in_lockstep and not self.projects_output:
            return self.hidden_states_at(batches, self.depth - 1)
        with self.computing():
            return [self.forward(batch).last_hidden_state for batch in batches]

    def resume_from_layer(
        self, batches: Sequence[Batch], layer: int, hidden_states: Sequence[torch.Tensor]
    ) -> list[torch.Tensor]:
        """Return each batch's states at the last layer, as they would be if `layer` had given `hidden_states`.

        No layer up to that one is computed. The states enter the first layer, and are passed through unchanged.
        """
        if layer == self.depth - 1:
            return list(hidden_states)
        with ExitStack() as skipping:
            for skipped in self.layers[:layer]:
                skipping.enter_context(replace_forward(skipped, self._pass_through))
            pairs = zip(batches, hidden_states, strict=True)
            runs = [self._run(batch, self.depth - 1, states) for batch, states in pairs]
            return _take_last_layer(self._run_in_lockstep(runs, self.depth - 1, skipped_layers=layer))

    def forward(self, batch: AnyBatch, **options: Any) -> Any:
        """Call the text part on a batch in the ordinary way, and return its output. Use it inside `computing`."""
        ids = hardware.to_device(batch.ids.astype(np.int64), self.device)
        if isinstance(batch, PackedBatch):
            positions = batch.find_positions(self.meta_model.text_config)
            options["position_ids"] = hardware.to_device(positions, self.device)
            options["packed_runs"] = batch.list_runs()
        else:
            options["attention_mask"] = hardware.to_device(batch.mask.astype(np.int64), self.device)
        if batch.type_ids is not None and batch.type_ids.any() and self._takes_type_ids(int(batch.type_ids.max())):
            options["token_type_ids"] = hardware.to_device(batch.type_ids, self.device)
        return self.text_part(input_ids=ids, **options)

    def _takes_type_ids(self, largest: int) -> bool:
        """Return whether the model has embeddings that say which text of a pair a token is in.

        A tokenizer may give type ids to a model that has none, such as DistilBERT. GPT-2 would look them up as words.
        """
        config = self.meta_model.text_config
        if is_decoder(config) or "token_type_ids" not in signature(self.text_part.forward).parameters:
            return False
        return largest < getattr(config, "type_vocab_size", largest + 1)

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Compute without gradients and in the network's precision inside the block."""
        with torch.inference_mode(), hardware.mixed_precision(self.device, self.precision):
            yield

    def _switch_to_onednn(self) -> None:
        """Use faster CPU kernels. Streamed layers get theirs later, each time that they are fetched."""
        attention.use_plain_attention(self.text_part, self.precision)
        if self.meta_model.has_head:
            cpu_kernels.use_onednn_without_reordering(self.model.get_output_embeddings())
        for layer in self.layers:
            if not _list_streamed_modules(layer):
                cpu_kernels.reorder_layer(layer, self.text_part.config)

    def _pass_through(self, hidden_states: torch.Tensor, *_: Any, **__: Any) -> Any:
        """Stand in for a skipped layer: return its input, in the form that a layer's output has."""
        if self._extra_output_count is None:
            return hidden_states
        extra_outputs = [None] * self._extra_output_count
        return (hidden_states, *extra_outputs)

    def _run_in_lockstep(self, runs: Sequence[_BatchRun], last_layer: int, skipped_layers: int = 0) -> _StatesByLayer:
        """Advance all `runs` one layer at a time. The weights of the first `skipped_layers` are not fetched."""
        with ExitStack() as running:
            for run in runs:
                running.enter_context(closing(run))
            for layer in range(last_layer + 1):
                needs_weights = layer > skipped_layers and self.can_pause
                # The module that gives the states of layer n has the index n - 1.
                modules = self.layers[layer - 1 : layer] if needs_weights else []
                with self._keep_on_device(modules):
                    yield (next(run) for run in runs)

    def _run(self, batch: AnyBatch, last_layer: int, first_layer_input: torch.Tensor | None = None) -> _BatchRun:
        """Yield a batch's hidden states, computing each layer only when it is asked for if the network can pause."""
        if not self.can_pause:
            with self.computing():
                all_states = self.forward(batch, output_hidden_states=True).hidden_states
            yield from all_states
            return
        forward_pass = _ForwardPass(lambda: self.forward(batch).last_hidden_state)
        forward_pass.first_layer_input = first_layer_input
        try:
            for layer in range(last_layer + 1):
                skipping = self._skip_unpooled_tokens(batch, layer) if layer == last_layer else nullcontext()
                with self.computing(), skipping:
                    hidden_states = forward_pass.switch()  # It runs to the next pause, or returns the last layer.
                yield hidden_states
        finally:
            with self.computing():
                forward_pass.throw()  # This ends a pass that was left at an earlier layer.

    def _skip_unpooled_tokens(self, batch: AnyBatch, layer: int) -> AbstractContextManager[None]:
        """Return a context in which `layer` is computed only for the tokens that a packed batch names."""
        # A feed-forward block that is set to run in chunks never sees the whole row.
        is_chunked = getattr(self.meta_model.text_config, "chunk_size_feed_forward", 0)
        if not isinstance(batch, PackedBatch) or batch.pooled_tokens is None or layer == 0 or is_chunked:
            return nullcontext()
        tokens = hardware.to_device(batch.pooled_tokens, self.device)
        return packed_batches.computing_only(self.layers[layer - 1], tokens, batch.ids.size)

    def _add_pausing_hooks(self) -> None:
        """Make a forward pass pause at the input of the first layer, and at the output of each but the model's last.

        The last layer's states come from the end of the pass, after any final norm, unless they would be projected.
        """
        if not self.layers:
            return
        self.layers[0].register_forward_pre_hook(_pause_at_first_input)
        self.layers[0].register_forward_hook(self._note_output_form)
        last_index = self.depth - 2  # `depth` counts the embeddings, and indices start at 0.
        for layer in self.layers[:last_index]:
            layer.register_forward_hook(_pause_at_output)
        for layer in self.layers[last_index:]:
            layer.register_forward_hook(self._pause_before_projection)

    def _note_output_form(self, layer: torch.nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(output, tuple | list):
            self._extra_output_count = len(output) - 1

    def _pause_before_projection(self, layer: torch.nn.Module, inputs: Any, output: Any) -> None:
        if self.projects_output:
            _pause(output)

    @contextmanager
    def _keep_on_device(self, layers: Sequence[torch.nn.Module]) -> Iterator[None]:
        """Keep streamed weights on the device inside the block. accelerate would fetch them again for each batch."""
        with ExitStack() as undo:
            for layer in layers:
                # Reordering lays a layer's matrices out in the order that oneDNN multiplies fastest.
                if self._uses_onednn and _list_streamed_modules(layer):
                    cpu_kernels.reorder_layer(layer, self.text_part.config, undo)
                for module in _list_streamed_modules(layer):
                    undo.enter_context(align_module_device(module))
                    undo.callback(setattr, module._hf_hook, "offload", True)
                    module._hf_hook.offload = False
            yield


class _ForwardPass(greenlet):
    """One batch's way through the model's `forward`, which can be paused and resumed."""

    first_layer_input: torch.Tensor | None = None  # If set, it goes into the first layer in place of the embeddings.


def _pause_at_first_input(layer: torch.nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """Hand out the embeddings, and then replace them if the running pass has other states for the first layer."""
    _pause(inputs)
    current = getcurrent()
    if isinstance(current, _ForwardPass) and current.first_layer_input is not None:
        return (current.first_layer_input, *inputs[1:])
    return None


def _pause_at_output(layer: torch.nn.Module, inputs: Any, output: Any) -> None:
    _pause(output)


def _pause(values: Any) -> None:
    """Pause the running `_ForwardPass`, if any, and hand out the hidden states: `values`, or the first of them."""
    current = getcurrent()
    if isinstance(current, _ForwardPass):
        hidden_states = values[0] if isinstance(values, tuple | list) else values
        current.parent.switch(hidden_states)


def _take_last_layer(states_by_layer: _StatesByLayer) -> list[torch.Tensor]:
    """Run through all the layers, and return each batch's states at the last."""
    for layer_states in states_by_layer:
        latest = list(layer_states)
    return latest


@contextmanager
def replace_forward(module: torch.nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    """Make a module call another `forward` inside the block. Its hooks still run."""
    original = module.forward
    module.forward = forward
    try:
        yield
    finally:
        module.forward = original


def _list_streamed_modules(layer: torch.nn.Module) -> list[Any]:
    return [module for module in layer.modules() if has_offloaded_params(module)]
