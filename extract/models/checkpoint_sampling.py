"""Sample continuations of prompts from a causal model that runs locally, for `generate`.

All models are sampled alike: at temperature 1, from the `TOP_K` likeliest tokens. The random numbers for each
continuation are drawn beforehand, from the seed and the prompt. So the text does not depend on which prompts share a
batch, and an interrupted run goes on to the same result. `service_sampling.py` does the same job over an API.

A `ModelSource` names the checkpoint to load, and holds the run's settings as `study`. A *precision* is the
floating-point type that the model runs in. `sampling` gives the number of `samples` for each prompt, their
`max_new_tokens`, and whether to use the `chat` template. A *thought* is what a model writes inside `<think>`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
import xxhash

from probestore.common.errors import ProbestoreError, is_out_of_memory
from probestore.common.messages import say
from probestore.core.resources.models import Model
from probestore.extract.models import hardware, thoughts
from probestore.extract.models.loading import weights
from probestore.extract.models.loading.meta_model import MetaModel
from probestore.extract.models.loading.model_configs import find_length_limit, is_decoder
from probestore.extract.models.loading.source import ModelSource
from probestore.extract.models.runtime import precision
from probestore.extract.models.tokenizers.subwords import Subwords
from probestore.extract.models.tokenizers.tokenizing import ModelTokenizers
from probestore.extract.recipes import TOP_K, Sampling

_BATCH_SIZE = 64
_MAX_STREAMED_BATCH_SIZE = 1024  # For a model that is too large for its device, and is read a layer at a time.
# `--precision auto` compares a score for every token of the vocabulary at each position, so it checks only a few.
_PROMPTS_TO_CHECK = 12
_POSITIONS_TO_CHECK = 8


@dataclass(frozen=True)
class _Row:
    """One row of a batch: a continuation that is yet to be sampled."""

    prompt_ids: list[int]
    draws: np.ndarray  # A uniform random number for each new token.


class _NotFiniteError(ArithmeticError):
    """The scores for the next token hold inf or NaN, so any choice among them would be noise."""


def sample_continuations(source: ModelSource, prompts: Sequence[str], sampling: Sampling) -> Iterator[list[str]]:
    """Load a checkpoint, and yield a list of `sampling.samples` continuations for each prompt, in order."""
    model = source.model
    if not is_decoder(source.config):
        raise ProbestoreError(
            f"{model.name} is an encoder ({source.config.model_type}), which cannot continue a prompt. Give --model a "
            "causal model, such as BLOOM, or openai:NAME."
        )
    tokenizing = ModelTokenizers(model, source.revision)
    # This follows the checkpoint's own tokenizer file if transformers' version could split text differently.
    tokenizer = tokenizing.get_tokenizer_for_any_text()
    max_prompt_tokens = find_length_limit(model, source.config, tokenizer) - sampling.max_new_tokens
    start_ids: Sequence[int] = ()
    if not sampling.chat:  # A chat template supplies its own start.
        # `prefix` is the special tokens that the tokenizer puts before a text.
        start_ids = Subwords(tokenizer, max_prompt_tokens).prefix or (tokenizing.find_start_token(),)
    ids_by_prompt = []
    waiting_rows = []
    for prompt in prompts:
        prompt_ids = _tokenise_prompt(model, tokenizer, start_ids, prompt, sampling.chat, max_prompt_tokens)
        ids_by_prompt.append(prompt_ids)
        waiting_rows += [_Row(prompt_ids, draws) for draws in _draw_numbers(prompt, source.study.seed, sampling)]

    max_total_tokens = max(map(len, ids_by_prompt)) + sampling.max_new_tokens
    sampler = _CheckpointSampler(source, tokenizer, sampling, max_total_tokens)
    stride = math.ceil(len(prompts) / _PROMPTS_TO_CHECK)
    sampler.choose_precision(ids_by_prompt[::stride])

    texts: list[str] = []  # Sampled, and not yet yielded. A batch need not end where a prompt's samples do.
    while waiting_rows:
        new_texts = sampler.sample_next_batch(waiting_rows)
        waiting_rows = waiting_rows[len(new_texts) :]
        texts += new_texts
        while len(texts) >= sampling.samples:
            yield texts[: sampling.samples]
            texts = texts[sampling.samples :]


class _CheckpointSampler:
    """A loaded model. It halves its batches when memory runs out, and takes a wider type when fp16 overflows."""

    def __init__(self, source: ModelSource, tokenizer: Any, sampling: Sampling, max_total_tokens: int) -> None:
        """Load the model. `max_total_tokens` is the length of the longest prompt with its continuation."""
        self._source = source
        self._tokenizer = tokenizer
        self._sampling = sampling
        self._max_total_tokens = max_total_tokens
        self._device = hardware.choose_device(source.study.device)
        self._load(precision.starting_precision(source.study.precision))

    def choose_precision(self, ids_by_prompt: Sequence[list[int]]) -> None:
        """Under `--precision auto`, change to the fastest type that agrees with fp32 on these prompts' next tokens."""
        source = self._source
        if source.study.precision == "auto" and not source.quantisation_method:  # A quantised model runs as saved.
            checks = {"generation": partial(self._log_probabilities, ids_by_prompt)}
            candidates = hardware.list_narrow_precisions(self._device)
            chosen = precision.choose_precisions(
                source.name, candidates, self._change_precision, checks, source.fp32_reason
            )
            self._change_precision(chosen["generation"])

    def _log_probabilities(self, ids_by_prompt: Sequence[list[int]]) -> Iterator[tuple[str, np.ndarray]]:
        """Yield one matrix (position, vocabulary) for the prompts' last positions, with its name for a message."""
        matrices = []
        for ids in ids_by_prompt:
            try:
                with torch.inference_mode():
                    scores = self._loaded.network(input_ids=torch.tensor([ids], device=self._device)).logits
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                raise self._out_of_memory_error() from None
            matrices.append(scores[0, -_POSITIONS_TO_CHECK:].float().log_softmax(-1).cpu().numpy())
        yield "the next token's log-probabilities", np.concatenate(matrices)

    def _change_precision(self, new_precision: str) -> str:
        """Load the model again in another precision, if it differs, and return that precision."""
        if new_precision != self._precision:
            del self._loaded  # Free the old weights first.
            self._load(new_precision)
        return new_precision

    def _load(self, new_precision: str) -> None:
        """Load the model, and set its generation settings and the batch size."""
        # A `MetaModel` is the network without weights, which says what to load.
        meta_model = MetaModel.for_sampling(self._source, new_precision)
        self._loaded = weights.load_network(self._source, meta_model, self._device)
        self._precision = self._source.quantisation_method or new_precision
        self._padding_id = _choose_padding_id(self._tokenizer, meta_model.vocabulary_size)
        network = self._loaded.network
        # The model's own sampling settings are dropped, so that all models are sampled alike.
        network.generation_config = transformers.GenerationConfig(
            eos_token_id=network.generation_config.eos_token_id,
            pad_token_id=self._padding_id,
            max_new_tokens=self._sampling.max_new_tokens,
        )
        self._batch_size = self._choose_batch_size(meta_model)

    def _choose_batch_size(self, meta_model: MetaModel) -> int:
        """Return the number of rows in a batch."""
        placement = self._loaded.placement
        if not placement.streamed_layer_bytes:  # No layer has to be fetched from host memory or disk.
            prompts_per_batch = max(1, _BATCH_SIZE // self._sampling.samples)
            return prompts_per_batch * self._sampling.samples
        # Each new token takes a pass over the streamed weights, so as many rows share a pass as memory allows. The
        # attention cache holds a key and a value for each layer and token, and may take half of the memory for batches.
        values_per_token = 2 * len(meta_model.layers) * meta_model.text_config.hidden_size
        cache_bytes_per_row = values_per_token * meta_model.dtype.itemsize * self._max_total_tokens
        rows_that_fit = placement.bytes_for_batches // 2 // cache_bytes_per_row
        return max(1, min(_MAX_STREAMED_BATCH_SIZE, rows_that_fit))

    def sample_next_batch(self, waiting_rows: Sequence[_Row]) -> list[str]:
        """Return the continuations of the first rows. If the batch size or the precision had to change, return []."""
        rows = waiting_rows[: self._batch_size]
        try:
            return self._generate(rows)
        except _NotFiniteError:
            pass  # The model is loaded again below. Here the error's traceback would keep the old weights in memory.
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            self._halve_batch_size(len(rows))
            return []
        wider = hardware.choose_precision_after_overflow(
            self._source.name, self._source.study.precision, self._precision
        )
        self._change_precision(wider)
        return []

    def _halve_batch_size(self, failed_size: int) -> None:
        if failed_size == 1:
            raise self._out_of_memory_error() from None
        self._batch_size = failed_size // 2
        say(f"Out of memory; going on with {self._batch_size} at a time.")

    def _out_of_memory_error(self) -> ProbestoreError:
        return ProbestoreError(
            f"{self._source.name} ran out of memory on one prompt. Leave more room with a lower --max-memory, or "
            "lower --max-new-tokens."
        )

    def _generate(self, rows: Sequence[_Row]) -> list[str]:
        """Pad the rows' prompts on the left, run the model, and return each row's continuation."""
        width = max(len(row.prompt_ids) for row in rows)
        input_ids = []
        attention_mask = []
        for row in rows:
            padding = width - len(row.prompt_ids)
            input_ids.append([self._padding_id] * padding + row.prompt_ids)
            attention_mask.append([0] * padding + [1] * len(row.prompt_ids))
        draws = torch.tensor(np.stack([row.draws for row in rows]), device=self._device)
        output_ids = self._loaded.network.generate(
            input_ids=torch.tensor(input_ids, device=self._device),
            attention_mask=torch.tensor(attention_mask, device=self._device),
            logits_processor=[_make_token_chooser(draws, width)],
        )
        return [self._decode(new_ids) for new_ids in output_ids[:, width:].tolist()]

    def _decode(self, ids: list[int]) -> str:
        """Return a continuation's text, without special tokens and, for a chat model, without any `<think>` part."""
        tokenizer = self._tokenizer
        with_special_tokens = tokenizer.decode(ids)  # The marks around a thought may be special tokens.
        if not (self._sampling.chat and thoughts.has_thought(with_special_tokens)):
            return tokenizer.decode(ids, skip_special_tokens=True)
        answer_ids = tokenizer.encode(thoughts.remove_thought(with_special_tokens), add_special_tokens=False)
        answer = tokenizer.decode(answer_ids, skip_special_tokens=True)
        if not answer.strip():
            raise thoughts.no_answer_error(self._source.name, self._sampling.max_new_tokens)
        return answer


def _choose_padding_id(tokenizer: Any, vocabulary_size: int) -> int:
    """Return the id of the padding token, or else of the end token, if the model has it. Otherwise return 0."""
    for token_id in (tokenizer.pad_token_id, tokenizer.eos_token_id):
        if token_id and token_id < vocabulary_size:
            return token_id
    return 0


def _tokenise_prompt(
    model: Model, tokenizer: Any, start_ids: Sequence[int], prompt: str, chat: bool, max_tokens: int
) -> list[int]:
    """Return `start_ids` followed by the prompt's ids, with no end token, since the text is to go on."""
    if chat:
        if not tokenizer.chat_template:
            raise ProbestoreError(f"{model.name} has no chat template. Leave out --chat.")
        in_template = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        prompt = thoughts.close_open_thought(in_template)
    prompt_ids = tokenizer.encode(prompt, add_special_tokens=False)
    room = max_tokens - len(start_ids)
    if not 0 < len(prompt_ids) <= room:
        raise ProbestoreError(
            f"The prompt {prompt[:40]!r} has {len(prompt_ids)} tokens, and {model.name} has room for "
            f"{max(room, 0)}. Change it, or lower --max-new-tokens."
        )
    return [*start_ids, *prompt_ids]


def _draw_numbers(prompt: str, seed: int, sampling: Sampling) -> np.ndarray:
    """Return uniform random numbers of the shape (sample, new token), which depend only on the seed and the prompt."""
    prompt_seed = xxhash.xxh3_64_intdigest(prompt.encode(), seed)
    draws = []
    for sample in range(sampling.samples):
        draws.append(np.random.default_rng([prompt_seed, sample]).random(sampling.max_new_tokens))
    return np.array(draws, np.float32)


def _make_token_chooser(draws: torch.Tensor, prompt_width: int) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
    """Return a logits processor that does top-k sampling with `draws`, of the shape (row, new token).

    It sets every score but the sampled token's to -inf, so that the library's greedy search takes that token. The
    library's own sampling uses torch's generator, which would make a row's text depend on the rest of its batch.
    """

    def choose_tokens(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        # Only each row's best score must be finite, since a model may rule other tokens out with -inf.
        if not scores.amax(1).isfinite().all():
            raise _NotFiniteError
        top_scores, top_tokens = scores.float().topk(min(TOP_K, scores.shape[1]))
        cumulative = top_scores.softmax(1).cumsum(1)
        step = ids.shape[1] - prompt_width
        # The sampled token is the first whose cumulative probability reaches the draw.
        rank = (cumulative[:, :-1] < draws[:, step, None]).sum(1, keepdim=True)
        sampled_tokens = top_tokens.gather(1, rank)
        return scores.new_full(scores.shape, float("-inf")).scatter_(1, sampled_tokens, 0.0)

    return choose_tokens
