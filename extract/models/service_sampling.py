"""Sample continuations of prompts from an OpenAI-compatible service, for `generate`.

Servers differ in what they call the limit on tokens, and in how a reasoning model's thinking is switched off. The
sampler finds both out from the first replies. `checkpoint_sampling.py` does the same job for a model that runs here.

A *thought* is the reasoning that such a model writes before its answer. `sampling` gives the number of `samples` for
each prompt, their `max_new_tokens`, and whether to send the prompt as a `chat` message.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from probestore.common.errors import ProbestoreError
from probestore.core.resources.models import SERVICE_PREFIX, Model
from probestore.core.resources.template_names import CHAT, TEXT_FIELD
from probestore.extract.models import thoughts
from probestore.extract.models.service import LimitError, RefusedError, connect, explaining_failures
from probestore.extract.recipes import Sampling

# The two names of the parameter that limits a continuation's tokens. Only chat has the new one.
_NEW_LIMIT_NAME = "max_completion_tokens"
_OLD_LIMIT_NAME = "max_tokens"
# Additions to a request that switch thinking off: that of vLLM and llama.cpp, then that of OpenAI and Ollama.
_NO_THINKING_OPTIONS: tuple[dict[str, Any], ...] = (
    {"chat_template_kwargs": {"enable_thinking": False}},
    {"reasoning_effort": "none"},
)


def sample_continuations(model: Model, prompts: Sequence[str], seed: int, sampling: Sampling) -> Iterator[list[str]]:
    """Yield a list of `sampling.samples` continuations for each prompt, in order."""
    sampler = _ServiceSampler(model, sampling)
    for prompt in prompts:
        if TEXT_FIELD in model.template:
            prompt = model.template.replace(TEXT_FIELD, prompt)
        texts: list[str] = []
        while len(texts) < sampling.samples:  # Some servers give one continuation, however many are asked for.
            texts += sampler.sample(prompt, sampling.samples - len(texts), seed + len(texts))
        yield texts


@dataclass(frozen=True)
class _Continuation:
    """One of the `choices` in a service's reply."""

    answer: str  # Without any thought.
    has_thought: bool
    lacks_answer: bool  # Whether the answer is empty because the model ran out of tokens, or only thought.


def _read_choice(choice: Any, is_chat: bool) -> _Continuation:
    """Return the answer in one choice of a completion or a chat completion."""
    ran_out_of_tokens = getattr(choice, "finish_reason", None) == "length"
    if not is_chat:
        return _Continuation(choice.text or "", has_thought=False, lacks_answer=ran_out_of_tokens and not choice.text)
    message = choice.message
    content = message.content or ""
    if isinstance(content, list):  # Some servers give the thought and the answer as separate parts.
        content = "".join(part.get("text", "") for part in content if part.get("type") == "text")
    separate_thought = getattr(message, "reasoning_content", None) or getattr(message, "reasoning", None)
    has_thought = bool(separate_thought) or thoughts.has_thought(content)
    answer = thoughts.remove_thought(content)
    return _Continuation(answer, has_thought, lacks_answer=(ran_out_of_tokens or has_thought) and not answer.strip())


class _ServiceSampler:
    """Asks a service for continuations, and learns from the replies which options this server takes."""

    def __init__(self, model: Model, sampling: Sampling) -> None:
        self._model = model
        self._sampling = sampling
        self._client = connect(model)
        self._is_chat = sampling.chat or model.template == CHAT
        self._limit_name = _NEW_LIMIT_NAME if self._is_chat else _OLD_LIMIT_NAME
        self._untried_no_thinking = list(_NO_THINKING_OPTIONS) if self._is_chat else []
        # Servers refuse options that they do not know, so none is sent until the model is seen to think.
        self._no_thinking: dict[str, Any] = {}

    def sample(self, prompt: str, count: int, seed: int) -> list[str]:
        """Return from one to `count` answers. If the model thinks, ask again with each way to switch that off."""
        continuations = self._request_within_limit(prompt, count, seed)
        while self._untried_no_thinking and _shows_thinking(continuations):
            self._no_thinking = self._untried_no_thinking.pop(0)
            try:
                continuations = self._request_within_limit(prompt, count, seed)
            except RefusedError:  # The server may not know this option. The loop tries the next, if there is one.
                self._no_thinking = {}
        if any(continuation.lacks_answer for continuation in continuations):
            raise thoughts.no_answer_error(self._model.name, self._sampling.max_new_tokens)
        return [continuation.answer for continuation in continuations[:count]]

    def _request_within_limit(self, prompt: str, count: int, seed: int) -> list[_Continuation]:
        """Request continuations. If the server refuses or ignores the limit's new name, change to the old one."""
        if self._limit_name == _NEW_LIMIT_NAME:
            try:
                continuations, token_count = self._request(prompt, count, seed)
                if token_count <= len(continuations) * self._sampling.max_new_tokens:
                    return continuations
            except LimitError as error:
                if _NEW_LIMIT_NAME not in str(error):
                    raise
            self._limit_name = _OLD_LIMIT_NAME
        continuations, _ = self._request(prompt, count, seed)
        return continuations

    def _request(self, prompt: str, count: int, seed: int) -> tuple[list[_Continuation], int]:
        """Send one request. Return the continuations, and how many tokens the server says that they have in all."""
        is_chat = self._is_chat
        options = {
            "model": self._model.source.removeprefix(SERVICE_PREFIX),
            "n": count,
            "temperature": 1,
            "seed": seed,
            self._limit_name: self._sampling.max_new_tokens,
            "extra_body": self._no_thinking,
        }
        with explaining_failures(self._model):
            if is_chat:
                reply = self._client.chat.completions.create(messages=[{"role": "user", "content": prompt}], **options)
            else:
                reply = self._client.completions.create(prompt=prompt, **options)
            choices = sorted(getattr(reply, "choices", None) or [], key=lambda choice: choice.index)
            continuations = [_read_choice(choice, is_chat) for choice in choices]
        if not continuations:
            raise ProbestoreError(f"The service for {self._model.name} gave no continuation. Try again.")
        return continuations, getattr(reply.usage, "completion_tokens", None) or 0


def _shows_thinking(continuations: Sequence[_Continuation]) -> bool:
    """Return whether the model thought. Where a server hides thoughts, the only sign is a missing answer."""
    return any(continuation.has_thought or continuation.lacks_answer for continuation in continuations)
