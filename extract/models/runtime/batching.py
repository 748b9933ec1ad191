"""Sorts a model's inputs (lists of token ids) into batches, with no padding or with little."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Self

import numpy as np
from numpy.typing import NDArray

from probestore.extract.models.tokenizers.alignment import Indices

# The most tokens in a batch, by type of device. On a CPU, larger batches fall out of the cache and run slower.
MAX_BATCH_TOKENS = {"cpu": 2048, "mps": 4096, "cuda": 16384}
_CPU_TOKENS_PER_PADDING = 20  # On a CPU, a batch's padding may be at most `max_tokens` divided by this.
_GPU_TOKENS_PER_PADDING = 10  # On a GPU, it may be at most the batch's tokens of text divided by this.


class BatchingRule(Enum):
    """A batching rule: what an input may share a batch with, if its hidden states are to stay the same.

    Some architectures let padding or other inputs leak into a state. The values are phrases for a message.
    """

    PACKED = "any input, end to end"  # See `packed_batches.py`. Under the others, each input has a row.
    ANY = "any input"
    EQUAL_LENGTH = "inputs of its own length"
    NONE = "no other input"


@dataclass(frozen=True)
class Batch:
    """Some inputs, padded to one length. The arrays are (input, token), and `mask` is false at the padding."""

    ids: Indices
    mask: NDArray[np.bool_]
    type_ids: Indices | None = None  # For pairs, which text each token is in.

    @classmethod
    def from_inputs(
        cls, inputs: Sequence[Sequence[int] | Indices], padding_id: int, type_ids: Sequence[Sequence[int]] = ()
    ) -> Self:
        """Pad inputs into a batch. Padding goes on the right, so that a token's position does not depend on it."""
        lengths = np.array([len(ids) for ids in inputs])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.full(mask.shape, padding_id, np.int64)
        ids[mask] = np.concatenate(inputs)
        if not type_ids:
            return cls(ids, mask)
        padded_type_ids = np.zeros(mask.shape, np.int64)
        padded_type_ids[mask] = np.concatenate(type_ids)
        return cls(ids, mask, padded_type_ids)

    @property
    def starts(self) -> Indices:
        """Where each input starts, once the rows are laid end to end."""
        return np.arange(0, self.ids.size, self.ids.shape[1])


def divide_into_batches(lengths: Indices, max_tokens: int, device_type: str, rule: BatchingRule) -> Iterator[Indices]:
    """Divide inputs of these lengths into batches, and yield each batch as indices into `lengths`.

    A batch has at most `max_tokens` with its padding, unless it is one input. The longest inputs come first, so that a
    lack of memory shows at once.
    """
    remaining = np.argsort(-lengths, kind="stable")
    while len(remaining):
        # An input has at least one token, so no more than these can fit.
        size = _count_inputs_that_fit(lengths[remaining[:max_tokens]], max_tokens, device_type, rule)
        yield remaining[:size]
        remaining = remaining[size:]


def _count_inputs_that_fit(lengths: Indices, max_tokens: int, device_type: str, rule: BatchingRule) -> int:
    """Return how many inputs make the next batch, which is at least one. `lengths` start with the longest."""
    if rule is BatchingRule.NONE:
        return 1
    if rule is BatchingRule.PACKED:
        return max(1, int((np.cumsum(lengths) <= max_tokens).sum()))
    longest = int(lengths[0])
    candidate_lengths = lengths[: max(1, max_tokens // longest)]
    padding = np.cumsum(longest - candidate_lengths)  # Of the batch that would end at each candidate.
    if rule is BatchingRule.EQUAL_LENGTH:
        fits = padding == 0
    elif device_type == "cpu":
        fits = padding <= max_tokens / _CPU_TOKENS_PER_PADDING
    else:
        fits = padding <= np.cumsum(candidate_lengths) / _GPU_TOKENS_PER_PADDING
    return int(fits.sum())


def group_into_passes(batches: Sequence[Indices], lengths: Indices, max_tokens: int) -> list[list[Indices]]:
    """Group consecutive batches into passes of at most `max_tokens`. With 0, each batch is a pass by itself.

    The batches of a pass go through each layer together, so a layer that waits in host memory or on disk is fetched
    once for them all.
    """
    passes: list[list[Indices]] = []
    room = 0
    for batch in batches:
        tokens = int(lengths[batch].sum())
        if tokens > room:
            passes.append([])
            room = max_tokens
        passes[-1].append(batch)
        room -= tokens
    return passes
