"""Sampling continuations from an OpenAI-compatible service."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from probestore.common.errors import ProbestoreError
from probestore.core.resources.models import SERVICE, Model
from probestore.extract.generation import thoughts
from probestore.extract.models.service import LimitError, RefusedError, connect, requesting
from probestore.extract.recipes import Sampling

_NEW_LIMIT, _OLD_LIMIT = "max_completion_tokens", "max_tokens"
# Ways to switch thinking off: that of vLLM and llama.cpp, then that of OpenAI and Ollama.
_NO_THINKING: tuple[dict[str, Any], ...] = (
    {"chat_template_kwargs": {"enable_thinking": False}},
    {"reasoning_effort": "none"},
)


def continuations(model: Model, prompts: Sequence[str], seed: int, sampling: Sampling) -> Iterator[list[str]]:
    """Yield each prompt's continuations, in order."""
    writer = _Writer(model, sampling)
    for prompt in prompts:
        texts: list[str] = []
        # Some servers give one choice, whatever `n` asks for.
        while (wanted := sampling.samples - len(texts)) > 0:
            texts += writer.ask(prompt, wanted, seed + len(texts))
        yield texts


@dataclass(frozen=True)
class _Choice:
    answer: str
    has_thought: bool
    is_cut_to_nothing: bool

    @classmethod
    def of(cls, choice: Any, is_chat: bool) -> "_Choice":
        is_cut = getattr(choice, "finish_reason", None) == "length"
        if not is_chat:
            return cls(choice.text or "", False, is_cut and not choice.text)
        reply = choice.message.content or ""
        if isinstance(reply, list):  # Some servers give the thought and the answer as parts of their own.
            reply = "".join(part.get("text", "") for part in reply if part.get("type") == "text")
        thought_apart = getattr(choice.message, "reasoning_content", None) or getattr(choice.message, "reasoning", None)
        has_thought, answer = bool(thought_apart) or thoughts.has_thought(reply), thoughts.without_thought(reply)
        return cls(answer, has_thought, (is_cut or has_thought) and not answer.strip())


class _Writer:
    """Asks for continuations, and learns from the replies which settings this server takes."""

    def __init__(self, model: Model, sampling: Sampling) -> None:
        self._model, self._sampling, self._client = model, sampling, connect(model)
        self._limit = _NEW_LIMIT if sampling.chat else _OLD_LIMIT
        self._untried = list(_NO_THINKING) if sampling.chat else []
        self._no_thinking: dict[str, Any] = {}  # Servers refuse what they do not know, so it is sent only at need.

    def ask(self, prompt: str, count: int, seed: int) -> list[str]:
        choices = self._ask_within_limit(prompt, count, seed)
        while self._untried and any(choice.has_thought or choice.is_cut_to_nothing for choice in choices):
            self._no_thinking = self._untried.pop(0)
            try:
                choices = self._ask_within_limit(prompt, count, seed)
            except RefusedError:
                self._no_thinking = {}
        if any(choice.is_cut_to_nothing for choice in choices):
            raise thoughts.no_answer(self._model.name, self._sampling.max_new_tokens)
        return [choice.answer for choice in choices[:count]]

    def _ask_within_limit(self, prompt: str, count: int, seed: int) -> list[_Choice]:
        """For chat, the limit on tokens has a new name. A server that refuses or ignores that gets the old one."""
        try:
            choices, tokens = self._request(prompt, count, seed)
            if self._limit == _OLD_LIMIT or tokens <= len(choices) * self._sampling.max_new_tokens:
                return choices
        except LimitError as error:
            if self._limit == _OLD_LIMIT or _NEW_LIMIT not in str(error):
                raise
        self._limit = _OLD_LIMIT
        return self._ask_within_limit(prompt, count, seed)

    def _request(self, prompt: str, count: int, seed: int) -> tuple[list[_Choice], int]:
        """Return the continuations, and how many tokens the server says that they have."""
        is_chat = self._sampling.chat
        options = {
            "model": self._model.source.removeprefix(SERVICE),
            "n": count,
            "temperature": 1,
            "seed": seed,
            self._limit: self._sampling.max_new_tokens,
            "extra_body": self._no_thinking,
        }
        with requesting(self._model):
            if is_chat:
                reply = self._client.chat.completions.create(messages=[{"role": "user", "content": prompt}], **options)
            else:
                reply = self._client.completions.create(prompt=prompt, **options)
            in_order = sorted(getattr(reply, "choices", None) or [], key=lambda choice: choice.index)
            choices = [_Choice.of(choice, is_chat) for choice in in_order]
        if not choices:
            raise ProbestoreError(f"The service for {self._model.name} gave no continuation. Try again.")
        return choices, getattr(reply.usage, "completion_tokens", None) or 0
