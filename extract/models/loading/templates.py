"""Works out the text that a model's template puts before each text, and after it."""

import re
from dataclasses import dataclass
from datetime import datetime
from types import SimpleNamespace
from typing import Any
from unittest import mock

from probestore.common.errors import ProbestoreError, summarise_error
from probestore.common.messages import warn_once
from probestore.core.resources.models import Model
from probestore.core.resources.template_names import CHAT, TEXT_FIELD
from probestore.extract.models import thoughts

# Some chat templates state today's date, which would change every vector overnight. This is Llama 3's default date.
_FIXED_DATE = datetime(2024, 7, 26)
_PLACEHOLDER = "PROBESTORE-TEXT"


@dataclass(frozen=True)
class Template:
    """What stands around a text."""

    before: str
    after: str
    is_chat: bool = False  # A chat template has all its special tokens. A prompt still needs the tokenizer's.


def find_template(model: Model, tokenizer: Any, in_chat: bool = False) -> Template | None:
    """Return a model's template, or None if it has none. `in_chat` makes the text, in any prompt, a user's turn."""
    prompt = TEXT_FIELD if model.template in ("", CHAT) else model.template
    if "\\n" in prompt and "\n" not in prompt:
        warn_once(
            f"The template of {model.name} has a backslash and an n, which stay as they are. For a line break, write "
            "$'…\\n…' in a shell, or use double quotes in a study."
        )
    before, _, after = prompt.partition(TEXT_FIELD)
    other_field = re.search(r"\{[a-z_]+\}", before + after)
    if other_field:
        warn_once(
            f"The template of {model.name} has {other_field[0]}, which stays as it is. Only {TEXT_FIELD} is filled in."
        )
    if in_chat or model.template == CHAT:
        return _render_chat(model, tokenizer, before + _PLACEHOLDER + after)
    return Template(before, after) if model.template else None


def _render_chat(model: Model, tokenizer: Any, message: str) -> Template:
    """Return the chat in which the user says `message`, and the model is about to answer without thinking."""
    if not tokenizer.chat_template:
        raise ProbestoreError(
            f"{model.name} has no chat template, as a base model seldom has. Run it with none. To give only some "
            "models theirs, name those as MODEL+chat."
        )
    try:
        # A template can be given only data, so the clock that it reads is replaced.
        with mock.patch("transformers.utils.chat_template_utils.datetime", SimpleNamespace(now=lambda: _FIXED_DATE)):
            chat = tokenizer.apply_chat_template(
                [{"role": "user", "content": message}],
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
            )
    except Exception as error:  # A template may raise anything.
        problem = f"fails on a user's turn ({summarise_error(error)})"
    else:
        if chat.count(_PLACEHOLDER) == 1:
            before, _, after = thoughts.close_open_thought(chat).partition(_PLACEHOLDER)
            return Template(before, after, is_chat=True)
        problem = "does not hold the user's text exactly once"
    raise ProbestoreError(f"The chat template of {model.name} {problem}. Write it out as a prompt with {TEXT_FIELD}.")
