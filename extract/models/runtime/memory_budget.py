"""How much work goes at once, in the memory that the weights leave."""

from dataclasses import dataclass, replace

from probestore.extract.models.loading.placement import Placement
from probestore.extract.models.runtime.batching import MOST_TOKENS

# Bytes for each token and dimension: inside a layer, and while a batch waits between two.
_RUNNING, _WAITING = 40, 12
# A round that runs in step is lost whole if it is interrupted, and a CPU takes minutes over this much.
_MOST_FOR_A_ROUND = {"cpu": 400_000_000, "mps": 1_000_000_000, "cuda": 4_000_000_000}
_MOST_VECTOR_BYTES = 1_000_000_000  # The host gets a copy.


@dataclass(frozen=True)
class Allowance:
    dim: int
    batch_tokens: int
    round_bytes: int

    @classmethod
    def within(cls, placed: Placement, dim: int) -> "Allowance":
        """A third for the running batch, a third for its round, and a third for the round that is being written."""
        kind, third = placed.device.type, placed.for_batches // 3
        tokens = max(1, min(MOST_TOKENS[kind], third // (dim * _RUNNING)))
        return cls(dim, tokens, min(third, _MOST_FOR_A_ROUND[kind]))

    @property
    def batch_bytes(self) -> int:
        return self.batch_tokens * self.dim * _RUNNING

    @property
    def tokens_in_step(self) -> int:
        return self.round_bytes // (self.dim * _WAITING)

    @property
    def vector_bytes(self) -> int:
        """For a round that keeps every layer's vectors until it ends."""
        return min(self.round_bytes, _MOST_VECTOR_BYTES)

    def halved(self, batch_tokens: int) -> "Allowance":
        return replace(self, batch_tokens=max(1, batch_tokens // 2), round_bytes=self.round_bytes // 2)
