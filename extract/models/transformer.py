"""Any Hugging Face text model as an encoder: batch, run, and pool on the device."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from numpy.typing import NDArray

from probestore.errors import ProbestoreError
from probestore.extract.models import checkpoints, hardware
from probestore.extract.models.alignment import Indices
from probestore.extract.models.encoder import Advance, Block, Prepared
from probestore.extract.models.subwords import Windows
from probestore.extract.models.tokenizing import Tokenizing
from probestore.messages import say
from probestore.store.groups import Tokens
from probestore.store.provenance import Blueprint, Machine
from probestore.studies.models import Model

TWIN_SEED = 0
# Architectures whose list of layers can be cut short: where it is, and whether a norm follows the
# last layer, in which case one more layer has to stay.
_STACKS = {
    "bert": ("encoder.layer", False),
    "camembert": ("encoder.layer", False),
    "roberta": ("encoder.layer", False),
    "xlm-roberta": ("encoder.layer", False),
    "distilbert": ("transformer.layer", False),
    "bloom": ("h", True),
    "gpt2": ("h", True),
    "llama": ("layers", True),
    "t5": ("encoder.block", True),
}


def _network(model: Model, blueprint: Blueprint, untrained: bool) -> Any:
    config = checkpoints.load_config(model, blueprint.revision)
    alone = config.is_encoder_decoder and type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
    loader = transformers.AutoModelForTextEncoding if alone else transformers.AutoModel
    if untrained:
        with checkpoints.loading(model), torch.random.fork_rng(devices=[]):
            torch.manual_seed(TWIN_SEED)
            network = loader.from_config(config, dtype=torch.float32, trust_remote_code=model.trust_remote_code)
    else:
        network = checkpoints.load_weights(model, blueprint.revision, loader)
    network.config.use_cache = False
    if getattr(network, "pooler", None) is not None:
        network.pooler = None
    return network if alone or not network.config.is_encoder_decoder else network.get_encoder()


class TransformerEncoder:
    def __init__(
        self, model: Model, blueprint: Blueprint, tokenizing: Tokenizing, device: str, precision: str, untrained: bool
    ) -> None:
        self.device = hardware.choose_device(device)
        self.precision = hardware.choose_precision(precision, self.device)
        self.budget = hardware.TOKEN_BUDGETS[self.device.type]
        self.machine = Machine(self.device.type, self.precision)
        self._tokenizing, self._limit = tokenizing, blueprint.limit
        self.subwords = tokenizing.subwords(Tokens(), blueprint.limit)
        self.padding = tokenizing.loaded.pad_token_id or 0
        self.name = model.name
        self.network = _network(model, blueprint, untrained)
        self.vocabulary = self.network.get_input_embeddings().weight.shape[0]
        path, self._final_norm = _STACKS.get(blueprint.architecture, (None, False))
        try:
            hardware.make_ready(self.network, self.device, self.precision, pack=path is not None)
        except torch.OutOfMemoryError:
            raise ProbestoreError(f"{self.name} does not fit in the GPU's memory. Use --device cpu.") from None
        self._stack = self.network.get_submodule(path) if path else None
        self._layers = list(self._stack or [])
        with checkpoints.loading(model):
            states = self._run([(*self.subwords.prefix, 0, *self.subwords.suffix)])
        if len({state.shape for state in states}) > 1:
            raise ProbestoreError(f"{self.name} has layers of different shapes, which one array cannot hold.")
        self.depth, self.dim = len(states), states[0].shape[-1]

    def turn_to(self, table: pd.DataFrame, unit: str, tokens: Tokens) -> dict[str, int]:
        self.subwords = self._tokenizing.subwords(tokens, self._limit)
        return self.subwords.count_split(table["text"], unit)

    def prepare(self, block: Block) -> Prepared:
        prepared = self.subwords.prepare(block)
        if max(map(max, prepared.inputs.ids), default=0) >= self.vocabulary:
            raise ProbestoreError(
                f"{self.name}'s tokenizer has more tokens than its weights. Save the two that belong together."
            )
        return prepared

    @torch.inference_mode()
    def encode(
        self, prepared: Prepared, poolings: Sequence[str], layers: Sequence[int], dtype: str, advance: Advance
    ) -> Callable[[], NDArray[Any]]:
        windows: Windows = prepared.inputs
        self._stop_after(max(layers))
        shape = (len(poolings), len(layers), len(windows.window), self.dim)
        pooled = hardware.allocate(shape, dtype, self.device)
        pooled[:, :, prepared.empty] = 0
        lengths = np.array([len(ids) for ids in windows.ids], np.int64)
        # Longest first, so that a lack of memory shows at once.
        waiting = np.argsort(-lengths, kind="stable")
        while len(waiting):
            batch = waiting[: self._batch_size(lengths[waiting])]
            try:
                self._pool(windows, batch, poolings, layers, pooled)
            except RuntimeError as error:
                self._shrink(error, len(batch), lengths[batch[0]])
                continue
            waiting = waiting[len(batch) :]
            advance(lengths[batch].sum() / lengths.sum())
        return _to_host(pooled)

    def _batch_size(self, lengths: Indices) -> int:
        size = max(1, self.budget // int(lengths[0]))
        if self.device.type == "cpu":
            # Here padding costs as much as text, so stop before it passes a twentieth of the batch.
            padding = np.cumsum(lengths[0] - lengths[:size])
            return int(np.searchsorted(padding, self.budget / 20, "right"))
        return size

    def _shrink(self, error: RuntimeError, sentences: int, length: int) -> None:
        if "out of memory" not in str(error):
            raise error
        if sentences == 1:
            raise ProbestoreError(
                f"{self.name} ran out of memory on one text of {length} tokens. Set a lower max_length for it in "
                "a study, or use --device cpu."
            ) from None
        self.budget = sentences * int(length) // 2
        say(f"Out of memory; going on with {self.budget} tokens a batch.")

    def _stop_after(self, layer: int) -> None:
        if self._stack is not None:
            del self._stack[:]
            self._stack.extend(self._layers[: max(1, layer + self._final_norm)])

    def _tensor(self, values: NDArray[Any]) -> torch.Tensor:
        return torch.from_numpy(values).to(self.device, non_blocking=True)

    @torch.inference_mode()
    def _run(self, inputs: Sequence[tuple[int, ...]]) -> Sequence[torch.Tensor]:
        # Always padded on the right, so that positions do not depend on the batch.
        lengths = np.array([len(ids) for ids in inputs])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.full(mask.shape, self.padding, np.int64)
        ids[mask] = np.concatenate(inputs)
        with hardware.mixed_precision(self.device, self.precision):
            return self.network(
                input_ids=self._tensor(ids),
                attention_mask=self._tensor(mask.astype(np.int64)),
                output_hidden_states=True,
            ).hidden_states

    def _pool(
        self, windows: Windows, batch: Indices, poolings: Sequence[str], layers: Sequence[int], pooled: torch.Tensor
    ) -> None:
        states = self._run([windows.ids[window] for window in batch])
        place = np.full(len(windows.ids) + 1, -1)
        place[batch] = np.arange(len(batch))
        rows = np.flatnonzero(place[windows.window] >= 0)
        base = place[windows.window[rows]] * states[0].shape[1]
        spans = [base + positions[rows] for positions in (windows.start, windows.stop, windows.piece)]
        target = self._tensor(rows)
        for pooling, destination in zip(poolings, pooled, strict=True):
            gather = self._gatherer(pooling, *spans)
            for layer, matrix in zip(layers, destination, strict=True):
                matrix.index_copy_(0, target, gather(states[layer].reshape(-1, self.dim).float()).to(pooled.dtype))

    def _gatherer(
        self, pooling: str, start: Indices, stop: Indices, piece: Indices
    ) -> Callable[[torch.Tensor], torch.Tensor]:
        if pooling != "mean":
            chosen = self._tensor({"first": start, "last": stop - 1, "first-piece": piece}[pooling])
            return lambda states: states.index_select(0, chosen)
        sizes = stop - start
        offsets = np.cumsum(sizes) - sizes
        members, starts = (
            self._tensor(np.arange(sizes.sum()) + np.repeat(start - offsets, sizes)),
            self._tensor(offsets),
        )
        return lambda states: torch.nn.functional.embedding_bag(members, states, starts, mode="mean")


def _to_host(pooled: torch.Tensor) -> Callable[[], NDArray[Any]]:
    if pooled.device.type != "cuda":
        return pooled.cpu().numpy
    computed = torch.cuda.current_stream(pooled.device).record_event()

    def copy() -> NDArray[Any]:
        # On a stream of its own, so that the next block's batches need not wait for it.
        stream = torch.cuda.Stream(pooled.device)
        stream.wait_event(computed)
        with torch.cuda.stream(stream):
            return torch.empty(pooled.shape, dtype=pooled.dtype, pin_memory=True).copy_(pooled).numpy()

    return copy
