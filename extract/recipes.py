"""What fine-tuning, sampling and erasure read of the analyses that declare their settings."""

from dataclasses import dataclass
from typing import Protocol

from probestore.store.records import Part

TOP_K = 50  # A local model's next token is drawn from this many.


class _Stored(Protocol):
    @property
    def fits(self) -> Part: ...


@dataclass(frozen=True, match_args=False)
class Tuning(_Stored, Protocol):
    epochs: float
    learning_rate: float
    batch_size: int
    freeze_embeddings: bool


@dataclass(frozen=True, match_args=False)
class Sampling(_Stored, Protocol):
    samples: int
    max_new_tokens: int
    chat: bool


@dataclass(frozen=True, match_args=False)
class Erasing(_Stored, Protocol):
    seeds: int
