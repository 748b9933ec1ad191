"""Separate a reasoning model's thoughts, such as `<think>…</think>`, from its answer.

`probestore generate` identifies the language of each answer. Thoughts are mostly in English whatever the language of
the prompt, so thinking is switched off where it can be, and any thought that is left is removed.
"""

from probestore.common.errors import ProbestoreError

# The mark that opens a thought, and the mark that ends it and starts the answer.
_CLOSING_BY_OPENING = {
    "<think>": "</think>",
    "[THINK]": "[/THINK]",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}


def has_thought(reply: str) -> bool:
    """Return whether a reply starts by opening a thought, or closes one anywhere."""
    opens_thought = reply.lstrip().startswith(tuple(_CLOSING_BY_OPENING))
    return opens_thought or any(closing in reply for closing in _CLOSING_BY_OPENING.values())


def remove_thought(reply: str) -> str:
    """Return the answer in a reply. It is empty if the reply ends within its thought."""
    for closing in _CLOSING_BY_OPENING.values():
        if closing in reply:
            return reply.partition(closing)[2].lstrip()
    return "" if has_thought(reply) else reply


def close_open_thought(prompt: str) -> str:
    """End the thought that some chat templates always open, so that the answer comes at once."""
    for opening, closing in _CLOSING_BY_OPENING.items():
        if prompt.rstrip().endswith(opening):
            return f"{prompt}\n{closing}\n\n"
    return prompt


def no_answer_error(model_name: str, max_new_tokens: int) -> ProbestoreError:
    """Return the error for a model that spent all its tokens on thinking."""
    return ProbestoreError(
        f"{model_name} used up its {max_new_tokens} tokens before it answered, as a model does that cannot be kept "
        "from thinking. Raise --max-new-tokens."
    )
