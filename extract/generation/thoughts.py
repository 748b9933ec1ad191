"""Telling a reasoning model's thoughts from its answer. Thoughts are mostly in English, whatever the prompt is in."""

from probestore.common.errors import ProbestoreError

# What opens a thought, and what ends it and starts the answer.
_MARKS = {
    "<think>": "</think>",
    "[THINK]": "[/THINK]",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}


def has_thought(reply: str) -> bool:
    return reply.lstrip().startswith(tuple(_MARKS)) or any(closing in reply for closing in _MARKS.values())


def without_thought(reply: str) -> str:
    """Return the answer in a reply. It is empty if the reply ends within its thought."""
    for closing in _MARKS.values():
        if closing in reply:
            return reply.partition(closing)[2].lstrip()
    return "" if has_thought(reply) else reply


def with_thought_closed(prompt: str) -> str:
    """End the thought that some chat templates always open, so that the answer comes at once."""
    for opening, closing in _MARKS.items():
        if prompt.rstrip().endswith(opening):
            return f"{prompt}\n{closing}\n\n"
    return prompt


def no_answer(model: str, tokens: int) -> ProbestoreError:
    return ProbestoreError(
        f"{model} used up its {tokens} tokens before it answered, as a model does that cannot be kept from thinking. "
        "Raise --max-new-tokens."
    )
