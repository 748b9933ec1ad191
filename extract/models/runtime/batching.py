"""Which inputs share a batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from probestore.extract.models.tokenizers.alignment import Indices

# In a batch. On a CPU, larger batches fall out of the cache and run slower.
MOST_TOKENS = {"cpu": 2048, "mps": 4096, "cuda": 16384}


class Company(Enum):
    """What an input may share a batch with, if its vectors are to stay the same."""

    ANY = "any input"
    EQUAL_LENGTH = "inputs of its own length"
    NONE = "no other input"


@dataclass(frozen=True)
class Batch:
    ids: Indices
    mask: NDArray[np.bool_]

    @classmethod
    def of(cls, inputs: Sequence[Sequence[int]], padding: int) -> "Batch":
        """Always padded on the right, so that positions do not depend on the batch."""
        lengths = np.array([len(ids) for ids in inputs])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.full(mask.shape, padding, np.int64)
        ids[mask] = np.concatenate(inputs)
        return cls(ids, mask)


def divide(lengths: Indices, most_tokens: int, device: str, company: Company) -> Iterator[Indices]:
    """Each batch's places in `lengths`. Longest first, so that a lack of memory shows at once."""
    waiting = np.argsort(-lengths, kind="stable")
    while len(waiting):
        room = 1 if company is Company.NONE else max(1, most_tokens // int(lengths[waiting[0]]))
        candidates = lengths[waiting[:room]]
        padding = np.cumsum(candidates[0] - candidates)
        if company is Company.EQUAL_LENGTH:
            fits = padding == 0
        elif device == "cpu":
            fits = padding <= most_tokens / 20
        else:
            fits = padding <= np.cumsum(candidates) / 10
        yield waiting[: fits.sum()]
        waiting = waiting[fits.sum() :]


def in_passes(batches: Sequence[Indices], lengths: Indices, most_tokens: int) -> list[list[Indices]]:
    """Runs of batches that share a pass over the weights."""
    passes: list[list[Indices]] = []
    room = 0
    for batch in batches:
        tokens = int(lengths[batch].sum())
        if tokens > room:
            passes.append([])
            room = most_tokens
        passes[-1].append(batch)
        room -= tokens
    return passes
