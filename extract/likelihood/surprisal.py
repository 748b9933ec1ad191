"""Run a language model on its inputs, and return each token's *surprisal*: minus log2 of its probability, in bits.

The *head* is the model's output layer. For a large vocabulary it costs more than all the other layers, so it runs only
at the positions that predict a token, and on many of those at once.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import torch
from numpy.typing import NDArray

from probestore.common.host_memory import release_freed_memory
from probestore.core.tasks.scored_text import BITS_PER_HIDDEN_BYTE, CAUSAL
from probestore.extract.likelihood.hidden_text import find_hidden_text
from probestore.extract.likelihood.inputs import Input, Inputs
from probestore.extract.likelihood.tokenised import TokenisedTexts
from probestore.extract.models.encoder import Advance, Block, StartOver
from probestore.extract.models.runtime.batching import Batch
from probestore.extract.models.runtime.language_model import LanguageModel
from probestore.extract.models.tokenizers.alignment import Indices
from probestore.extract.models.tokenizers.subwords import Subwords

# So many tokens of input are sorted into batches together. More would waste less on padding, and take more memory.
_TOKENS_AT_ONCE = 262_144


def measure_bits(
    model: LanguageModel, inputs: Inputs, ids: Indices, advance: Advance, size: int
) -> NDArray[np.float64]:
    """Return the bits of each of the tokens `ids`. `advance` moves the progress bar on, by `size` in all."""
    bits = np.full(len(ids), np.nan)
    for group in _group_inputs(inputs):
        longest = max(len(item.ids) for item in group)
        while remaining := [item for item in group if np.isnan(bits[item.tokens[0]])]:
            # If memory runs out, the model halves its batches and raises `StartOver`.
            with suppress(StartOver), model.handle_out_of_memory(longest):
                for tokens, states in _run_layers(model, remaining):
                    bits[tokens] = model.compute_losses(states, ids[tokens]) / math.log(2)
                    advance(size * len(tokens) / inputs.prediction_count)
    release_freed_memory()
    return bits[inputs.source_of_token]


def measure_texts(model: LanguageModel, subwords: Subwords, texts: Sequence[str]) -> NDArray[np.float64]:
    """Return a causal model's bits for each text, as `likelihood` counts them. Blanks around a text are dropped."""
    tokenised = TokenisedTexts(Block("sentence", [text.strip() for text in texts], slice(0, len(texts))), subwords)
    ids = tokenised.alignment.ids
    model.network.require_known_id(ids.max(initial=0), model.name)
    bits = measure_bits(model, Inputs(tokenised, CAUSAL), ids, advance=lambda _: None, size=0)
    hidden = find_hidden_text(tokenised)
    hidden_bytes = np.bincount(tokenised.text_of_word, hidden.unknown_bytes + hidden.dropped_bytes, len(texts))
    token_bits = np.bincount(tokenised.text_of_token, bits, len(texts)).astype(np.float64)
    return token_bits + BITS_PER_HIDDEN_BYTE * hidden_bytes


def _group_inputs(inputs: Iterable[Input]) -> Iterator[list[Input]]:
    group = []
    token_count = 0
    for item in inputs:
        group.append(item)
        token_count += len(item.ids)
        if token_count >= _TOKENS_AT_ONCE:
            yield group
            group = []
            token_count = 0
    if group:
        yield group


def _run_layers(model: LanguageModel, inputs: Sequence[Input]) -> Iterator[tuple[Indices, torch.Tensor]]:
    """Yield tokens with the last states that predict them, each time that there are enough to fill the head."""
    tokens: list[int] = []
    states = []
    for batch_rows in model.plan_passes(np.array([len(item.ids) for item in inputs])):
        inputs_by_batch = [[inputs[row] for row in rows] for rows in batch_rows]
        batches = [Batch.from_inputs([item.ids for item in items], model.padding_id) for items in inputs_by_batch]
        for items, batch_states in zip(inputs_by_batch, model.network.final_states(batches), strict=True):
            rows = np.repeat(np.arange(len(items)), [len(item.positions) for item in items])
            positions = np.concatenate([item.positions for item in items])
            states.append(batch_states[rows, positions])
            tokens += np.concatenate([item.tokens for item in items]).tolist()
        if len(tokens) >= model.head_rows:
            yield np.array(tokens), torch.cat(states)
            tokens = []
            states = []
    if tokens:
        yield np.array(tokens), torch.cat(states)
