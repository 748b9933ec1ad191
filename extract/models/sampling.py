"""Sampling continuations, from a local causal model or a service."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xxhash

from probestore.errors import ProbestoreError
from probestore.extract.models import checkpoints, service
from probestore.extract.models.tokenizing import Tokenizing
from probestore.extract.recipes import Sampling
from probestore.studies.models import SERVICE, Model
from probestore.studies.study import Study

TOP_K = 50
_ROWS_A_BATCH = 64


def from_service(model: Model, prompts: Sequence[str], study: Study, sampling: Sampling) -> Iterator[list[str]]:
    """Each prompt's continuations, in order."""
    client, name = service.connect(model), model.source.removeprefix(SERVICE)
    for prompt in prompts:
        texts: list[str] = []
        # Some servers give one choice, whatever `n` asks for.
        while (wanted := sampling.samples - len(texts)) > 0:
            options = {"model": name, "n": wanted, "temperature": 1, "seed": study.seed + len(texts)}
            with service.requesting(model):
                if sampling.chat:
                    messages = [{"role": "user", "content": prompt}]
                    reply = client.chat.completions.create(
                        messages=messages, max_tokens=sampling.max_new_tokens, **options
                    )
                else:
                    reply = client.completions.create(prompt=prompt, max_tokens=sampling.max_new_tokens, **options)
            if not getattr(reply, "choices", None):
                raise ProbestoreError(f"The service for {model.name} gave no continuation. Try again.")
            choices = sorted(reply.choices, key=lambda choice: choice.index)[:wanted]
            texts += [(choice.message.content if sampling.chat else choice.text) or "" for choice in choices]
        yield texts


def from_checkpoint(
    model: Model, revision: str, prompts: Sequence[str], study: Study, sampling: Sampling
) -> Iterator[list[str]]:
    """Each prompt's continuations, in order. They do not depend on which prompts share a batch."""
    import torch
    import transformers

    from probestore.extract.models import hardware

    config = checkpoints.load_config(model, revision)
    if not checkpoints.is_decoder(config):
        raise ProbestoreError(
            f"{model.name} is an encoder ({config.model_type}), which cannot continue a prompt. Give --model a "
            "causal model, such as BLOOM, or openai:NAME."
        )
    tokenizer = Tokenizing(model, revision).as_trained()
    room = checkpoints.length_limit(model, config, tokenizer) - sampling.max_new_tokens
    inputs = [_prompt_ids(model, tokenizer, prompt, sampling.chat, room) for prompt in prompts]
    device = hardware.choose_device(study.device)
    dtype = hardware.DTYPES[hardware.choose_precision(study.precision, device)]
    network = checkpoints.load_weights(model, revision, transformers.AutoModelForCausalLM, dtype=dtype).to(device)
    padding = tokenizer.pad_token_id or tokenizer.eos_token_id or 0
    # The model's own sampling settings are dropped, so that all models are sampled alike.
    network.generation_config = transformers.GenerationConfig(
        eos_token_id=network.generation_config.eos_token_id,
        pad_token_id=padding,
        max_new_tokens=sampling.max_new_tokens,
    )
    step = max(1, _ROWS_A_BATCH // sampling.samples)
    for at in range(0, len(prompts), step):
        rows = [ids for ids in inputs[at : at + step] for _ in range(sampling.samples)]
        width = max(map(len, rows))
        draws = np.concatenate([_draws(prompt, study, sampling) for prompt in prompts[at : at + step]])
        made = network.generate(
            input_ids=torch.tensor([[padding] * (width - len(ids)) + ids for ids in rows], device=device),
            attention_mask=torch.tensor([[0] * (width - len(ids)) + [1] * len(ids) for ids in rows], device=device),
            logits_processor=[_sampler(torch.from_numpy(draws).to(device), width)],
        )
        texts = tokenizer.batch_decode(made[:, width:], skip_special_tokens=True)
        yield from (texts[start : start + sampling.samples] for start in range(0, len(texts), sampling.samples))


def _prompt_ids(model: Model, tokenizer: Any, prompt: str, chat: bool, room: int) -> list[int]:
    if chat and not tokenizer.chat_template:
        raise ProbestoreError(f"{model.name} has no chat template. Leave out --chat.")
    if chat:
        messages = [{"role": "user", "content": prompt}]
        prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    ids = tokenizer(prompt, add_special_tokens=not chat)["input_ids"]
    if not 0 < len(ids) <= room:
        raise ProbestoreError(
            f"The prompt {prompt[:40]!r} has {len(ids)} tokens, and {model.name} has room for {max(room, 0)}. "
            "Change it, or lower --max-new-tokens."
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
        best, tokens = scores.float().topk(min(TOP_K, scores.shape[1]))
        passed = best.softmax(1).cumsum(1)[:, :-1] < draws[:, ids.shape[1] - width, None]
        chosen = tokens.gather(1, passed.sum(1, keepdim=True))
        return scores.new_full(scores.shape, float("-inf")).scatter_(1, chosen, 0.0)

    return choose
