"""Sample continuations of prompts from a causal model that runs locally, for `generate`.

`seeded_sampling.py` draws the tokens. `service_sampling.py` does the same job over an API.

A `ModelSource` names the checkpoint to load, and holds the run's settings as `study`. A *precision* is the
floating-point type that the model runs in. `sampling` gives the number of `samples` for each prompt, their
`max_new_tokens`, and whether to use the `chat` template.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from probestore.common.errors import is_out_of_memory
from probestore.extract.models import hardware, seeded_sampling, thoughts
from probestore.extract.models.loading import weights
from probestore.extract.models.loading.meta_model import MetaModel
from probestore.extract.models.loading.source import ModelSource
from probestore.extract.models.runtime import precision
from probestore.extract.models.seeded_sampling import Row, make_row
from probestore.extract.models.tokenizers.prompt_tokenizer import PromptTokenizer
from probestore.extract.recipes import Sampling

_BATCH_SIZE = 64
# `--precision auto` compares a score for every token of the vocabulary at each position, so it checks only a few.
_PROMPTS_TO_CHECK = 12
_POSITIONS_TO_CHECK = 8


def sample_continuations(source: ModelSource, prompts: Sequence[str], sampling: Sampling) -> Iterator[list[str]]:
    """Load a checkpoint, and yield a list of `sampling.samples` continuations for each prompt, in order."""
    tokenizer = PromptTokenizer(source, sampling.max_new_tokens, sampling.chat)
    ids_by_prompt = [tokenizer.encode(prompt) for prompt in prompts]
    waiting_rows = []
    for prompt, ids in zip(prompts, ids_by_prompt, strict=True):
        for sample in range(sampling.samples):
            waiting_rows.append(make_row(prompt, ids, source.study.seed, sample, sampling.max_new_tokens))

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

    def __init__(
        self, source: ModelSource, tokenizer: PromptTokenizer, sampling: Sampling, max_total_tokens: int
    ) -> None:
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
                raise seeded_sampling.make_out_of_memory_error(self._source.name) from None
            matrices.append(scores[0, -_POSITIONS_TO_CHECK:].float().log_softmax(-1).cpu().numpy())
        yield "the next token's log-probabilities", np.concatenate(matrices)

    def _change_precision(self, new_precision: str) -> str:
        """Load the model again in another precision, if it differs, and return that precision."""
        if new_precision != self._precision:
            del self._loaded  # Free the old weights first.
            self._load(new_precision)
        return new_precision

    def _load(self, new_precision: str) -> None:
        """Load the model, and set the batch size."""
        # A `MetaModel` is the network without weights, which says what to load.
        meta_model = MetaModel.for_sampling(self._source, new_precision)
        self._loaded = weights.load_network(self._source, meta_model, self._device)
        self._precision = self._source.quantisation_method or new_precision
        self._padding_id = _choose_padding_id(self._tokenizer.tokenizer, meta_model.vocabulary_size)
        prompts_per_batch = max(1, _BATCH_SIZE // self._sampling.samples)
        self._batch_size = seeded_sampling.choose_batch_size(
            prompts_per_batch * self._sampling.samples, meta_model, self._loaded.placement, self._max_total_tokens
        )

    def sample_next_batch(self, waiting_rows: Sequence[Row]) -> list[str]:
        """Return the continuations of the first rows. If the batch size or the precision had to change, return []."""
        rows = waiting_rows[: self._batch_size]
        try:
            return self._generate(rows)
        except seeded_sampling.NotFiniteError:
            pass  # The model is loaded again below. Here the error's traceback would keep the old weights in memory.
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            self._batch_size = seeded_sampling.halve_batch_size(len(rows), self._source.name)
            return []
        wider = hardware.choose_precision_after_overflow(
            self._source.name, self._source.study.precision, self._precision
        )
        self._change_precision(wider)
        return []

    def _generate(self, rows: Sequence[Row]) -> list[str]:
        """Return each row's continuation. Raise if the model spends one on thinking."""
        width = max(len(row.prompt_ids) for row in rows)
        texts = []
        for ids in seeded_sampling.sample_batch(self._loaded.network, rows, width, self._padding_id, self._device):
            text = self._tokenizer.decode(ids)
            if text is None:
                raise thoughts.no_answer_error(self._source.name, self._sampling.max_new_tokens)
            texts.append(text)
        return texts


def _choose_padding_id(tokenizer: Any, vocabulary_size: int) -> int:
    """Return the id of the padding token, or else of the end token, if the model has it. Otherwise return 0."""
    for token_id in (tokenizer.pad_token_id, tokenizer.eos_token_id):
        if token_id and token_id < vocabulary_size:
            return token_id
    return 0
