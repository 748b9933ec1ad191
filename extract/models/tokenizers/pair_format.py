"""Joins two texts into one model input, as a tokenizer does when it is given a pair.

BERT reads `[CLS] A [SEP] B [SEP]`, XLM-R `<s> A </s></s> B </s>`, and GPT-2 just `A B`. BERT is also told which text
each token is in, by its *type id*.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

Ids = tuple[int, ...]


@dataclass(frozen=True)
class PairFormat:
    """The special tokens of a pair, and the type ids of its five parts: prefix, first text, middle, second, suffix."""

    prefix: Ids
    middle: Ids
    suffix: Ids
    special_types: tuple[Ids, Ids, Ids]  # One for each token of the prefix, the middle and the suffix.
    text_types: tuple[int, int]

    @classmethod
    def from_tokenizer(cls, tokenizer: Any) -> Self:
        """Work the format out from how a transformers tokenizer encodes one pair."""
        text_ids = tokenizer("a", add_special_tokens=False)["input_ids"]
        encoded = tokenizer("a", "a")
        ids = tuple(encoded["input_ids"])
        types = tuple(encoded.get("token_type_ids") or [0] * len(ids))
        length = len(text_ids)
        first = find_run(ids, text_ids)
        second = find_run(ids, text_ids, first + length)
        prefix, middle, suffix = slice(0, first), slice(first + length, second), slice(second + length, None)
        special_types = (types[prefix], types[middle], types[suffix])
        return cls(ids[prefix], ids[middle], ids[suffix], special_types, (types[first], types[second]))

    def with_start_tokens(self, start_tokens: Ids) -> Self:
        """Return the format with these tokens before the first text, unless it has some there already."""
        if self.prefix:
            return self
        return self.with_tokens(start_tokens, self.middle, self.suffix)

    def with_tokens(self, prefix: Ids, middle: Ids, suffix: Ids) -> Self:
        """Return the format with other tokens around its texts. A part of another length takes its text's type id."""
        first_type, second_type = self.text_types
        parts = zip((prefix, middle, suffix), self.special_types, (first_type, first_type, second_type), strict=True)
        types = [old if len(old) == len(ids) else (text_type,) * len(ids) for ids, old, text_type in parts]
        return replace(self, prefix=prefix, middle=middle, suffix=suffix, special_types=(types[0], types[1], types[2]))

    @property
    def special_count(self) -> int:
        return len(self.prefix) + len(self.middle) + len(self.suffix)

    def join(self, first: Sequence[int], second: Sequence[int], limit: int) -> tuple[Ids, Ids]:
        """Return the token ids and the type ids of a pair, in at most `limit` tokens.

        If the texts do not fit, the longer is cut first, as under transformers' `longest_first`.
        """
        room = limit - self.special_count
        if len(first) <= len(second):
            first = first[: room // 2]
            second = second[: room - len(first)]
        else:
            second = second[: room // 2]
            first = first[: room - len(second)]
        prefix_types, middle_types, suffix_types = self.special_types
        first_types = (self.text_types[0],) * len(first)
        second_types = (self.text_types[1],) * len(second)
        ids = (*self.prefix, *first, *self.middle, *second, *self.suffix)
        return ids, (*prefix_types, *first_types, *middle_types, *second_types, *suffix_types)


def find_run(ids: Sequence[int], run: Sequence[int], start: int = 0) -> int:
    """Return the first position, from `start` on, at which `ids` holds all of `run`."""
    positions = range(start, len(ids) + 1)
    return next(position for position in positions if list(ids[position : position + len(run)]) == list(run))
