"""Continue prompts with a loaded causal model, so that a prompt's text depends only on the prompt and the seed.

All models are sampled alike: at temperature 1, from the `TOP_K` likeliest tokens. The random numbers for each
continuation are drawn beforehand. So the text does not depend on which prompts share a batch, and an interrupted run
goes on to the same result. `generate` and `steer` both sample here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import transformers
import xxhash

from probestore.common.errors import ProbestoreError
from probestore.common.messages import say
from probestore.common.spellings import as_list
from probestore.extract.models.loading.meta_model import MetaModel
from probestore.extract.models.loading.placement import Placement
from probestore.extract.recipes import TOP_K

_MAX_STREAMED_BATCH_SIZE = 1024  # For a model that is too large for its device, and is read a layer at a time.


@dataclass(frozen=True)
class Row:
    """One row of a batch: a continuation that is yet to be sampled."""

    prompt_ids: list[int]
    draws: np.ndarray  # A uniform random number for each new token.


class NotFiniteError(ArithmeticError):
    """The scores for the next token hold inf or NaN, so any choice among them would be noise."""


def make_generator(prompt: str, seed: int, stream: int) -> np.random.Generator:
    """Return a random generator that depends only on these three. Each `stream` gives other numbers."""
    return np.random.default_rng([xxhash.xxh3_64_intdigest(prompt.encode(), seed), stream])


def make_row(prompt: str, prompt_ids: list[int], seed: int, sample: int, max_new_tokens: int) -> Row:
    """Return the row for a prompt's continuation number `sample`."""
    return Row(prompt_ids, make_generator(prompt, seed, sample).random(max_new_tokens).astype(np.float32))


def sample_batch(
    network: Any, rows: Sequence[Row], width: int, padding_id: int, device: torch.device
) -> list[list[int]]:
    """Pad the rows' prompts on the left to `width`, run a transformers model, and return each row's new ids."""
    input_ids = []
    attention_mask = []
    for row in rows:
        padding = width - len(row.prompt_ids)
        input_ids.append([padding_id] * padding + row.prompt_ids)
        attention_mask.append([0] * padding + [1] * len(row.prompt_ids))
    draws = torch.tensor(np.stack([row.draws for row in rows]), device=device)
    # The model's own sampling settings are dropped, so that all models are sampled alike.
    end_ids = network.generation_config.eos_token_id
    network.generation_config = transformers.GenerationConfig(
        eos_token_id=end_ids, pad_token_id=padding_id, max_new_tokens=draws.shape[1], use_cache=True
    )
    output_ids = network.generate(
        input_ids=torch.tensor(input_ids, device=device),
        attention_mask=torch.tensor(attention_mask, device=device),
        logits_processor=[_make_token_chooser(draws, width)],
    )
    return [_drop_padding(new_ids, as_list(end_ids)) for new_ids in output_ids[:, width:].tolist()]


def _drop_padding(ids: list[int], end_ids: Sequence[int]) -> list[int]:
    """Return the ids up to the first end token. After it, a row is padded until its batch is done."""
    length = next((position + 1 for position, token in enumerate(ids) if token in end_ids), len(ids))
    return ids[:length]


def _make_token_chooser(draws: torch.Tensor, prompt_width: int) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
    """Return a logits processor that does top-k sampling with `draws`, of the shape (row, new token).

    It sets every score but the sampled token's to -inf, so that the library's greedy search takes that token. The
    library's own sampling uses torch's generator, which would make a row's text depend on the rest of its batch.
    """

    def choose_tokens(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        # Only each row's best score must be finite, since a model may rule other tokens out with -inf.
        if not scores.amax(1).isfinite().all():
            raise NotFiniteError
        top_scores, top_tokens = scores.float().topk(min(TOP_K, scores.shape[1]))
        cumulative = top_scores.softmax(1).cumsum(1)
        step = ids.shape[1] - prompt_width
        # The sampled token is the first whose cumulative probability reaches the draw.
        rank = (cumulative[:, :-1] < draws[:, step, None]).sum(1, keepdim=True)
        sampled_tokens = top_tokens.gather(1, rank)
        return scores.new_full(scores.shape, float("-inf")).scatter_(1, sampled_tokens, 0.0)

    return choose_tokens


def choose_batch_size(usual_size: int, meta_model: MetaModel, placement: Placement, max_total_tokens: int) -> int:
    """Return the number of rows in a batch. `max_total_tokens` is the longest prompt's length with its continuation."""
    if not placement.streamed_layer_bytes:  # No layer has to be fetched from host memory or disk.
        return usual_size
    # Each new token takes a pass over the streamed weights, so as many rows share a pass as memory allows. The
    # attention cache holds a key and a value for each layer and token, and may take half of the memory for batches.
    values_per_token = 2 * len(meta_model.layers) * meta_model.text_config.hidden_size
    cache_bytes_per_row = values_per_token * meta_model.dtype.itemsize * max_total_tokens
    rows_that_fit = placement.bytes_for_batches // 2 // cache_bytes_per_row
    return max(1, min(_MAX_STREAMED_BATCH_SIZE, rows_that_fit))


def halve_batch_size(failed_size: int, model_name: str) -> int:
    """Return the size to go on with after a batch ran out of memory. Raise if it had only one row."""
    if failed_size == 1:
        raise make_out_of_memory_error(model_name) from None
    say(f"Out of memory; going on with {failed_size // 2} at a time.")
    return failed_size // 2


def make_out_of_memory_error(model_name: str) -> ProbestoreError:
    return ProbestoreError(
        f"{model_name} ran out of memory on one prompt. Leave more room with a lower --max-memory, or lower "
        "--max-new-tokens."
    )
