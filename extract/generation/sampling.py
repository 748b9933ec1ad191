"""Sampling continuations from a local causal model."""

from collections.abc import Iterator, Sequence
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
from probestore.core.settings.study import Study
from probestore.extract.generation import thoughts
from probestore.extract.models import hardware
from probestore.extract.models.loading import weights
from probestore.extract.models.loading.meta_model import Skeleton
from probestore.extract.models.loading.model_configs import find_length_limit, is_decoder
from probestore.extract.models.loading.source import Source
from probestore.extract.models.runtime import precision
from probestore.extract.models.tokenizers.subwords import Subwords
from probestore.extract.models.tokenizers.tokenizing import Tokenizing
from probestore.extract.recipes import TOP_K, Sampling

_ROWS_A_BATCH = 64
_MOST_STREAMED_ROWS = 1024
# For the check of a narrow type, which compares a score for every token of the vocabulary at each position.
_SAMPLED_PROMPTS, _SAMPLED_POSITIONS = 12, 8


@dataclass(frozen=True)
class _Row:
    """One sample of one prompt."""

    ids: list[int]
    draws: np.ndarray


class _NotFiniteError(ArithmeticError):
    """The next token's scores hold inf or NaN, from which any choice is noise."""


def from_checkpoint(source: Source, prompts: Sequence[str], sampling: Sampling) -> Iterator[list[str]]:
    """Each prompt's continuations, in order. They do not depend on which prompts share a batch."""
    model, study, config = source.model, source.study, source.config
    if not is_decoder(config):
        raise ProbestoreError(
            f"{model.name} is an encoder ({config.model_type}), which cannot continue a prompt. Give --model a "
            "causal model, such as BLOOM, or openai:NAME."
        )
    tokenizing = Tokenizing(model, source.revision)
    tokenizer = tokenizing.as_trained()
    room = find_length_limit(model, config, tokenizer) - sampling.max_new_tokens
    start = () if sampling.chat else Subwords(tokenizer, room).prefix or (tokenizing.start_token(),)
    inputs = [_prompt_ids(model, tokenizer, start, prompt, sampling.chat, room) for prompt in prompts]
    waiting = [
        _Row(ids, draws)
        for prompt, ids in zip(prompts, inputs, strict=True)
        for draws in _draws(prompt, study, sampling)
    ]
    longest = max(map(len, inputs)) + sampling.max_new_tokens
    writer = _Writer(source, tokenizer, sampling, longest)
    writer.choose_precision(inputs[:: -(-len(inputs) // _SAMPLED_PROMPTS)])
    texts: list[str] = []
    while waiting:
        written = writer.continue_some(waiting)
        waiting, texts = waiting[len(written) :], texts + written
        while len(texts) >= sampling.samples:
            yield texts[: sampling.samples]
            texts = texts[sampling.samples :]


class _Writer:
    """A loaded model, which takes fewer rows when memory runs out, and a wider type when fp16 overflows."""

    def __init__(self, source: Source, tokenizer: Any, sampling: Sampling, longest: int) -> None:
        self._source, self._tokenizer = source, tokenizer
        self._sampling, self._longest = sampling, longest
        self._device = hardware.choose_device(source.study.device)
        self._load(precision.starting_precision(source.study.precision))

    def choose_precision(self, inputs: Sequence[list[int]]) -> None:
        """Change to the precision that `auto` means: one that gives these prompts the predictions that fp32 does."""
        source = self._source
        if source.study.precision == "auto" and not source.quantised_by:
            runs = {"generation": partial(self._predictions, inputs)}
            candidates = hardware.narrow_precisions(self._device)
            chosen = precision.choose(source.name, candidates, self._run_in, runs, source.fp32_because)
            self._run_in(chosen["generation"])

    def _predictions(self, inputs: Sequence[list[int]]) -> Iterator[tuple[str, np.ndarray]]:
        rows = []
        for ids in inputs:
            try:
                with torch.inference_mode():
                    scores = self._loaded.network(input_ids=torch.tensor([ids], device=self._device)).logits
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                raise self._shortage() from None
            rows.append(scores[0, -_SAMPLED_POSITIONS:].float().log_softmax(-1).cpu().numpy())
        yield "the next token's log-probabilities", np.concatenate(rows)

    def _run_in(self, wanted: str) -> str:
        if wanted != self._precision:
            del self._loaded
            self._load(wanted)
        return wanted

    def _load(self, wanted: str) -> None:
        skeleton = Skeleton.for_sampling(self._source, wanted)
        self._loaded = weights.load(self._source, skeleton, self._device)
        self._precision = self._source.quantised_by or wanted
        network, placed = self._loaded.network, self._loaded.placement
        known = (self._tokenizer.pad_token_id, self._tokenizer.eos_token_id)
        self._padding = next((token for token in known if token and token < skeleton.vocabulary), 0)
        # The model's own sampling settings are dropped, so that all models are sampled alike.
        network.generation_config = transformers.GenerationConfig(
            eos_token_id=network.generation_config.eos_token_id,
            pad_token_id=self._padding,
            max_new_tokens=self._sampling.max_new_tokens,
        )
        self._rows = max(1, _ROWS_A_BATCH // self._sampling.samples) * self._sampling.samples
        if placed.streamed_layer:  # Each token takes a pass over the weights, so as many rows share it as fit.
            keys_and_values = 2 * len(skeleton.layers) * skeleton.text_config.hidden_size * skeleton.dtype.itemsize
            self._rows = max(1, min(_MOST_STREAMED_ROWS, placed.for_batches // 2 // (keys_and_values * self._longest)))

    def continue_some(self, waiting: Sequence[_Row]) -> list[str]:
        """The continuations of the first rows; none if it had to change how it runs."""
        rows = waiting[: self._rows]
        try:
            return self._continue(rows)
        except _NotFiniteError:
            pass
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            self._halve(len(rows))
            return []
        name, asked = self._source.name, self._source.study.precision
        self._run_in(hardware.after_overflow(name, asked, self._precision))
        return []

    def _halve(self, rows: int) -> None:
        if rows == 1:
            raise self._shortage() from None
        self._rows = rows // 2
        say(f"Out of memory; going on with {self._rows} at a time.")

    def _shortage(self) -> ProbestoreError:
        return ProbestoreError(
            f"{self._source.name} ran out of memory on one prompt. Leave more room with a lower --max-memory, or "
            "lower --max-new-tokens."
        )

    def _continue(self, rows: Sequence[_Row]) -> list[str]:
        width, device = max(len(row.ids) for row in rows), self._device
        ids = [[self._padding] * (width - len(row.ids)) + row.ids for row in rows]
        mask = [[0] * (width - len(row.ids)) + [1] * len(row.ids) for row in rows]
        made = self._loaded.network.generate(
            input_ids=torch.tensor(ids, device=device),
            attention_mask=torch.tensor(mask, device=device),
            logits_processor=[_sampler(torch.tensor(np.stack([row.draws for row in rows]), device=device), width)],
        )
        return [self._decode(new) for new in made[:, width:].tolist()]

    def _decode(self, ids: list[int]) -> str:
        """Return a continuation's text. That of a chat model leaves out any thought, whose marks may be special."""
        tokenizer = self._tokenizer
        whole = tokenizer.decode(ids)
        if not (self._sampling.chat and thoughts.has_thought(whole)):
            return tokenizer.decode(ids, skip_special_tokens=True)
        answer_ids = tokenizer.encode(thoughts.without_thought(whole), add_special_tokens=False)
        if not (answer := tokenizer.decode(answer_ids, skip_special_tokens=True)).strip():
            raise thoughts.no_answer(self._source.name, self._sampling.max_new_tokens)
        return answer


def _prompt_ids(model: Model, tokenizer: Any, start: Sequence[int], prompt: str, chat: bool, room: int) -> list[int]:
    """Tokenise a prompt after its `start`. It gets no end token, since the text is to go on."""
    if chat and not tokenizer.chat_template:
        raise ProbestoreError(f"{model.name} has no chat template. Leave out --chat.")
    if chat:
        messages = [{"role": "user", "content": prompt}]
        options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
        prompt = thoughts.with_thought_closed(tokenizer.apply_chat_template(messages, **options))
    ids = [*start, *tokenizer.encode(prompt, add_special_tokens=False)]
    if not len(start) < len(ids) <= room:
        raise ProbestoreError(
            f"The prompt {prompt[:40]!r} has {len(ids) - len(start)} tokens, and {model.name} has room for "
            f"{max(room - len(start), 0)}. Change it, or lower --max-new-tokens."
        )
    return ids


def _draws(prompt: str, study: Study, sampling: Sampling) -> np.ndarray:
    """A uniform number for each sample and step, fixed by the seed and the prompt."""
    seed = xxhash.xxh3_64_intdigest(prompt.encode(), study.seed)
    rows = [np.random.default_rng([seed, sample]).random(sampling.max_new_tokens) for sample in range(sampling.samples)]
    return np.array(rows, np.float32)


def _sampler(draws: Any, width: int) -> Any:
    """Top-k sampling that leaves greedy search one choice. Torch's generator would tie rows to their batch."""

    def choose(ids: Any, scores: Any) -> Any:
        if not scores.amax(1).isfinite().all():  # A model may rule a token out with -inf.
            raise _NotFiniteError
        best, tokens = scores.float().topk(min(TOP_K, scores.shape[1]))
        passed = best.softmax(1).cumsum(1)[:, :-1] < draws[:, ids.shape[1] - width, None]
        chosen = tokens.gather(1, passed.sum(1, keepdim=True))
        return scores.new_full(scores.shape, float("-inf")).scatter_(1, chosen, 0.0)

    return choose
