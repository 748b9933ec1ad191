"""Runs a model's inputs end to end in one row, so that no work is spent on padding.

Everything in a transformer layer except attention treats each token alone, and so does not care where an input ends.
Two of transformers' public hooks do the rest. `position_ids` start again at each input, and an `AttentionInterface`
keeps attention inside each input. It handles all the neighbouring inputs of one length, a *run*, in one call.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Self

import numpy as np
import torch
import transformers

from probestore.extract.models.loading.model_configs import SHIFTED_POSITIONS
from probestore.extract.models.runtime import attention
from probestore.extract.models.tokenizers.alignment import Indices, cumulative_edges

# The tests hold each of these to plain transformers. BLOOM and T5 add a bias to attention that assumes padded inputs.
PACKED_ARCHITECTURES = {
    "bert", "camembert", "distilbert", "gemma", "gemma2", "gemma3_text", "gpt2", "llama", "mistral", "mixtral",
    "modernbert", "qwen2", "qwen3", "roberta", "xlm-roberta",
}  # fmt: skip
# The names that those architectures give to the linear modules whose output no other token of the layer reads.
# That is all but the keys and the values.
_PRODUCTS_FOR_ONE_TOKEN = {
    "query", "dense",  # BERT
    "q_lin", "out_lin", "lin1", "lin2",  # DistilBERT
    "Wi", "Wo",  # ModernBERT
    "c_fc", "c_proj",  # GPT-2
    "q_proj", "o_proj", "gate_proj", "up_proj", "down_proj",  # Llama and its kin
}  # fmt: skip
_ATTENTION_NAME = "probestore-packed"


@dataclass(frozen=True)
class PackedBatch:
    """Some inputs, end to end. The arrays of ids are (1, token)."""

    ids: Indices
    lengths: Indices  # Of each input. Attention is fastest if equal lengths stand together.
    type_ids: Indices | None = None  # For pairs, which text each token is in.
    # The only tokens whose states are read at the last layer that runs, or None for all.
    pooled_tokens: Indices | None = None

    @classmethod
    def from_inputs(cls, inputs: Sequence[Sequence[int]], type_ids: Sequence[Sequence[int]] = ()) -> Self:
        """Lay inputs end to end, in the order given."""
        lengths = np.array([len(ids) for ids in inputs])
        joined_type_ids = np.concatenate(type_ids)[None] if type_ids else None
        return cls(np.concatenate(inputs)[None], lengths, joined_type_ids)

    @property
    def starts(self) -> Indices:
        """Where each input starts in the row."""
        return cumulative_edges(self.lengths)[:-1]

    def list_runs(self) -> list[tuple[int, int]]:
        """Return the number of inputs in each run, and their length."""
        return [(len(list(run)), length) for length, run in groupby(self.lengths.tolist())]

    def find_positions(self, config: Any) -> Indices:
        """Return the position that each token would have if its input ran alone, as (1, token)."""
        input_start = np.repeat(self.starts, self.lengths)
        if config.model_type not in SHIFTED_POSITIONS:
            return (np.arange(self.ids.size) - input_start)[None]
        # RoBERTa counts on from its padding id, and passes over that token even where a text spells it out.
        is_counted = self.ids[0] != config.pad_token_id
        counted_before = cumulative_edges(is_counted)
        count_in_input = counted_before[1:] - counted_before[input_start]
        return (count_in_input * is_counted + config.pad_token_id)[None]


def use_packed_attention(network: Any) -> None:
    """Have a transformers model take packed batches, and no others. Each call must then pass `packed_runs`."""
    # No mask function is registered under this name, so transformers makes no mask.
    transformers.AttentionInterface.register(_ATTENTION_NAME, _attend_within_inputs)
    network.set_attn_implementation(_ATTENTION_NAME)


def _attend_within_inputs(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: None,
    packed_runs: Sequence[tuple[int, int]],
    scaling: float,
    is_causal: bool | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **unused: Any,
) -> tuple[torch.Tensor, None]:
    """Compute attention inside each input of a row. It takes (1, head, token, dim), and gives (1, token, head, dim)."""
    if is_causal is None:
        is_causal = module.is_causal
    heads_per_key = query.shape[1] // key.shape[1]
    if heads_per_key > 1:
        key = key.repeat_interleave(heads_per_key, dim=1)
        value = value.repeat_interleave(heads_per_key, dim=1)
    outputs = []
    start = 0
    for count, length in packed_runs:
        queries, keys, values = (_view_run(states, start, count, length) for states in (query, key, value))
        output = attention.attend_without_padding(queries, keys, values, scaling, is_causal, sliding_window, softcap)
        outputs.append(output.transpose(1, 2).flatten(0, 1))
        start += count * length
    return torch.cat(outputs)[None], None


def _view_run(states: torch.Tensor, start: int, count: int, length: int) -> torch.Tensor:
    """Return a run of `count` inputs in a row's (1, head, token, dim) as (input, head, token, dim), with no copy."""
    tokens = states[0, :, start : start + count * length]
    return tokens.unflatten(1, (count, length)).transpose(0, 1)


@contextmanager
def computing_only(layer: torch.nn.Module, tokens: torch.Tensor, token_count: int) -> Iterator[None]:
    """Inside the block, have a layer give the right states for only some `tokens` of a row of `token_count`.

    Its matrix products, except those for keys and values, then skip the other tokens and give zeros for them.
    """

    def keep_tokens(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
        return inputs[0].index_select(1, tokens.to(inputs[0].device))

    def restore_row(module: torch.nn.Module, inputs: Any, output: torch.Tensor) -> torch.Tensor:
        row = output.new_zeros(1, token_count, output.shape[2])
        return row.index_copy_(1, tokens.to(output.device), output)

    with ExitStack() as hooks:
        for path, module in layer.named_modules():
            if path.rpartition(".")[2] in _PRODUCTS_FOR_ONE_TOKEN:
                hooks.enter_context(module.register_forward_pre_hook(keep_tokens))
                hooks.enter_context(module.register_forward_hook(restore_row))
        yield
