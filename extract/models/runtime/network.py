"""A network with its weights in place, which gives its states a layer at a time."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np
import torch
from accelerate.utils import align_module_device, has_offloaded_params
from greenlet import getcurrent, greenlet

from probestore.common.errors import ProbestoreError
from probestore.extract.models import hardware
from probestore.extract.models.loading import freeing, weights
from probestore.extract.models.loading.meta_model import Skeleton
from probestore.extract.models.loading.source import Source
from probestore.extract.models.runtime import cpu_kernels
from probestore.extract.models.runtime.batching import Batch, Company

States = Generator[torch.Tensor, None, None]  # One batch's, layer after layer.


class Network:
    """It starts with the facts that hold for a familiar architecture. `trial.py` finds them for any other."""

    def __init__(self, source: Source, skeleton: Skeleton, device: torch.device, precision: str) -> None:
        self.device, self.precision, self.skeleton = device, precision, skeleton
        self._loaded = weights.load(source, skeleton, device)
        self.placement = self._loaded.placement
        self.whole = self._loaded.network
        self.text = self.whole.get_submodule(skeleton.text)
        self.text.config.use_cache = False
        self.layers = list(self.whole.get_submodule(skeleton.stack)) if skeleton.stack else []
        self.depth, self.dim = skeleton.text_config.num_hidden_layers + 1, skeleton.text_config.hidden_size
        self.company = Company.ANY
        self.pauses = True  # Whether its states are what its layers hand on, so that a run can pause at each.
        self.projects_output = False  # Whether what leaves its last layer is then narrowed, as in OPT-350m.
        self.is_familiar = skeleton.is_familiar and not source.quantised_by
        self._packs = device.type == "cpu" and self.is_familiar and cpu_kernels.can_pack(precision)
        if device.type == "cpu":
            cpu_kernels.tune_process()
        if self._packs:
            cpu_kernels.use_plain_attention(self.text, precision)
            if skeleton.has_head:
                cpu_kernels.use_onednn(self.whole.get_output_embeddings())
            for layer in self.layers:
                if not _streamed_parts(layer):
                    cpu_kernels.pack(layer, self.text.config)
        self._beside_state: tuple[None, ...] | None = None  # The rest of a layer's output, if that is a tuple.
        self._add_pauses()

    def close(self) -> None:
        """Give its memory back. It cannot run afterwards."""
        freeing.dismantle(self.whole)

    @property
    def runs_in_step(self) -> bool:
        """Whether batches should go through each layer together, so that its weights are fetched once for all."""
        return self.pauses and self.placement.streamed_layer > 0

    def reaches(self, layer: int) -> bool:
        kept = self.skeleton.kept_layers
        return kept is None or layer < kept or (layer == kept and self.is_familiar)

    def check_ids(self, largest: int, model: str) -> None:
        if largest >= self.skeleton.vocabulary:
            raise ProbestoreError(
                f"{model}'s tokenizer has more tokens than its weights. Save the two that belong together."
            )

    def states(self, batches: Sequence[Batch], last: int) -> Iterator[Iterator[torch.Tensor]]:
        """For each layer up to `last`, each batch's (input, token, dim). Use up one layer's before the next."""
        return self._in_step([self._run(batch) for batch in batches], last)

    def states_at(self, batches: Sequence[Batch], layer: int) -> list[torch.Tensor]:
        return _last_of(self.states(batches, layer))

    def last_states(self, batches: Sequence[Batch], layer: int, given: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Those of the last layer, if `layer` had the `given` ones. No layer up to that one runs."""
        if layer == self.depth - 1:
            return list(given)
        with ExitStack() as skipping:
            # The given state goes into the first layer, and these hand it on as it is.
            for skipped in self.layers[:layer]:
                skipping.enter_context(standing_in(skipped, self._hand_on))
            runs = [self._run(batch, state) for batch, state in zip(batches, given, strict=True)]
            return _last_of(self._in_step(runs, self.depth - 1, skipped=layer))

    def _hand_on(self, state: torch.Tensor, *_: Any, **__: Any) -> Any:
        return state if self._beside_state is None else (state, *self._beside_state)

    def _in_step(self, runs: Sequence[States], last: int, skipped: int = 0) -> Iterator[Iterator[torch.Tensor]]:
        with ExitStack() as running:
            for run in runs:
                running.enter_context(closing(run))
            for layer in range(last + 1):
                with self._holding(self.layers[layer - 1 : layer] if layer > skipped and self.pauses else []):
                    yield (next(run) for run in runs)

    def forward(self, batch: Batch, **options: Any) -> Any:
        """The plain call."""
        ids, mask = (hardware.send(values.astype(np.int64), self.device) for values in (batch.ids, batch.mask))
        return self.text(input_ids=ids, attention_mask=mask, **options)

    @contextmanager
    def computing(self) -> Iterator[None]:
        with torch.inference_mode(), hardware.mixed_precision(self.device, self.precision):
            yield

    def _run(self, batch: Batch, given: torch.Tensor | None = None) -> States:
        if not self.pauses:
            with self.computing():
                states = self.forward(batch, output_hidden_states=True).hidden_states
            yield from states
            return
        run = _Run(lambda: self.forward(batch).last_hidden_state)
        run.given = given
        try:
            while not run.dead:
                with self.computing():
                    state = run.switch()
                yield state
        finally:
            with self.computing():
                run.throw()

    def _add_pauses(self) -> None:
        """A run hands over what goes into the first layer, and what comes out of each. A final norm is waited for."""
        for layer in self.layers[:1]:
            layer.register_forward_pre_hook(lambda _, inputs: _enter(inputs))
            layer.register_forward_hook(lambda _, inputs, output: self._note_form(output))
        for layer in self.layers[: self.depth - 2]:
            layer.register_forward_hook(lambda _, inputs, output: _pause(output))
        for layer in self.layers[self.depth - 2 :]:
            layer.register_forward_hook(lambda _, inputs, output: _pause(output) if self.projects_output else None)

    def _note_form(self, output: Any) -> None:
        if isinstance(output, tuple | list):
            self._beside_state = (None,) * (len(output) - 1)

    @contextmanager
    def _holding(self, layers: Sequence[torch.nn.Module]) -> Iterator[None]:
        """accelerate would fetch a streamed layer's weights anew for each batch."""
        with ExitStack() as undo:
            for layer in layers:
                if self._packs and _streamed_parts(layer):
                    cpu_kernels.pack(layer, self.text.config, undo)
                for part in _streamed_parts(layer):
                    undo.enter_context(align_module_device(part))
                    undo.callback(setattr, part._hf_hook, "offload", True)
                    part._hf_hook.offload = False
            yield


class _Run(greenlet):
    """One batch's way through the model's own `forward`, which can be left and taken up again."""

    given: torch.Tensor | None = None  # What goes into the first layer, in place of the embeddings.


def _enter(inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
    _pause(inputs)
    run = getcurrent()
    return (run.given, *inputs[1:]) if isinstance(run, _Run) and run.given is not None else None


def _pause(handed_on: Any) -> None:
    if isinstance(run := getcurrent(), _Run):
        run.parent.switch(handed_on[0] if isinstance(handed_on, tuple | list) else handed_on)


def _last_of(layers: Iterator[Iterator[torch.Tensor]]) -> list[torch.Tensor]:
    for layer in layers:
        states = list(layer)
    return states


@contextmanager
def standing_in(module: torch.nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    """Meanwhile the module calls `forward` in place of its own. Its hooks still run."""
    own = module.forward
    module.forward = forward
    try:
        yield
    finally:
        module.forward = own


def _streamed_parts(layer: torch.nn.Module) -> list[Any]:
    return [module for module in layer.modules() if has_offloaded_params(module)]
