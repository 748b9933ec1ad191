"""Keeps a user's text from being read as *control tokens*, such as `<|im_end|>`, which would end the user's turn."""

import re
from dataclasses import dataclass
from typing import Any

from probestore.extract.models.tokenizers.special_tokens import LOOKS_SPECIAL


@dataclass(frozen=True)
class Stretch:
    """A part of a prompt that is tokenised by itself."""

    text: str
    is_plain: bool = False  # Whether the tokenizer is told to read special tokens in it as text.


class ControlTokens:
    """A tokenizer's special tokens, and any further ones that its chat template uses, such as Qwen's `<think>`."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._ids: dict[str, int] = {}
        for token_id, token in tokenizer.added_tokens_decoder.items():
            is_in_chat = LOOKS_SPECIAL.fullmatch(token.content) and token.content in str(tokenizer.chat_template)
            if token.special or is_in_chat:
                self._ids[token.content] = token_id
        longest_first = sorted(self._ids, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")  # (?!) matches nothing.

    def occur_in(self, text: str) -> bool:
        return bool(self._pattern.search(text))

    def mask(self, text: str) -> str:
        """Return a text of the same length, in which a letter in the middle of each control token is changed."""
        return self._pattern.sub(lambda match: _change_middle(match[0]), text)

    def divide(self, before: str, text: str, after: str) -> list[Stretch]:
        """Divide a prompt so that the control tokens around `text` are read as such, and none within it."""
        head_end = max((match.end() for match in self._pattern.finditer(before)), default=0)
        tail_start = min((match.start() for match in self._pattern.finditer(after)), default=len(after))
        middle = before[head_end:] + text + after[:tail_start]
        stretches = [Stretch(before[:head_end])]
        start = 0
        for match in self._pattern.finditer(middle):
            if self._is_always_matched(match[0]):  # Then only a cut through it keeps it apart.
                stretches.append(Stretch(middle[start : match.start() + 1], is_plain=True))
                start = match.start() + 1
        # The last stretch stays even if it is empty, since a tokenizer keeps the setting of its last call.
        return [*stretches, Stretch(middle[start:], is_plain=True), Stretch(after[tail_start:])]

    def _is_always_matched(self, token: str) -> bool:
        """Return whether the tokenizer finds a control token even in plain text, as XLM-R's finds `<s>`."""
        ids = self._tokenizer(token, add_special_tokens=False, split_special_tokens=True)["input_ids"]
        return self._ids[token] in ids


def _change_middle(token: str) -> str:
    middle = len(token) // 2
    return token[:middle] + ("y" if token[middle] == "x" else "x") + token[middle + 1 :]
