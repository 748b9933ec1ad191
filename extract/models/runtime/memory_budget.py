"""Works out how much text a network may work on at once, in the memory that its weights leave on the device.

Two amounts are limited. A *batch* is the inputs of one forward call. A *round* is all the batches whose results are
held until they are written together. If layers are streamed from the host or the disk, a round's batches run *in
lockstep*: all go through one layer before any goes on to the next, so that each layer is fetched only once.
"""

from dataclasses import dataclass, replace
from typing import Self

from probestore.common.errors import ProbestoreError
from probestore.extract.models.loading.placement import Placement
from probestore.extract.models.runtime.batching import MAX_BATCH_TOKENS

# The bytes that each value of a hidden state (one token, one dimension) costs, with all its temporaries.
_BYTES_INSIDE_A_LAYER = 40
_BYTES_BETWEEN_LAYERS = 12  # While a batch in lockstep waits for the others.
# Interrupting a round in lockstep loses all its work, so rounds are capped. A CPU takes minutes for one of this size.
_MAX_ROUND_BYTES = {"cpu": 400_000_000, "mps": 1_000_000_000, "cuda": 4_000_000_000}
# The host gets a copy of a GPU's vectors, so they must fit there too. A CPU gains little from a long round.
_MAX_VECTOR_BYTES = {"cpu": 170_000_000, "mps": 1_000_000_000, "cuda": 1_000_000_000}
# A round that is not in lockstep is capped in batches too, since long texts give few vectors for their work.
_MAX_ROUND_BATCHES = 32


@dataclass(frozen=True)
class MemoryBudget:
    """The memory budget of a loaded network."""

    device_type: str
    dim: int  # The width of its hidden states.
    batch_tokens: int  # The most tokens in a batch, padding included.
    round_bytes: int  # The most memory for what a round holds on to.

    @classmethod
    def for_placement(cls, placement: Placement, dim: int) -> Self:
        """Share out the free memory: a third each for the running batch, its round, and the round being written."""
        device_type = placement.device.type
        third = placement.bytes_for_batches // 3
        batch_tokens = min(MAX_BATCH_TOKENS[device_type], third // (dim * _BYTES_INSIDE_A_LAYER))
        return cls(device_type, dim, max(1, batch_tokens), min(third, _MAX_ROUND_BYTES[device_type]))

    @property
    def batch_bytes(self) -> int:
        """The memory that a full batch takes while it runs."""
        return self.batch_tokens * self.dim * _BYTES_INSIDE_A_LAYER

    @property
    def lockstep_tokens(self) -> int:
        """The most tokens that may wait between two layers, in all the batches that run in lockstep."""
        return self.round_bytes // (self.dim * _BYTES_BETWEEN_LAYERS)

    @property
    def vector_bytes(self) -> int:
        """The most memory for pooled vectors, in a round that keeps those of every layer until it ends."""
        return min(self.round_bytes, _MAX_VECTOR_BYTES[self.device_type])

    @property
    def round_tokens(self) -> int:
        """The most tokens in such a round."""
        return _MAX_ROUND_BATCHES * self.batch_tokens

    def halve(self, failed_batch_tokens: int) -> Self:
        """Return the budget to go on with after a batch of so many tokens ran out of memory."""
        return replace(self, batch_tokens=max(1, failed_batch_tokens // 2), round_bytes=self.round_bytes // 2)


def make_out_of_memory_error(model_name: str, longest_input: int) -> ProbestoreError:
    """Return the error for a model that runs out of memory even on one input at a time."""
    return ProbestoreError(
        f"{model_name} ran out of memory on single texts of up to {longest_input} tokens. Leave more room with a "
        "lower --max-memory, or set a lower max_length for it in a study."
    )
