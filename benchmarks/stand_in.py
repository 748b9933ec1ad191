"""The command line, with a stand-in for a base-sized model on a GPU: it waits, and uses next to no CPU.

    python benchmarks/stand_in.py TOKENS_A_SECOND extract --model FacebookAI/xlm-roberta-base …

Tokenising, aligning, pooling and writing are the real ones. A GPU would take over the pooling. A token's state is a
random vector for its id plus half of that for the id before, so probes have something to learn.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import torch

from probestore import cli
from probestore.api import overlapping
from probestore.extract.models.loading.placement import Placement
from probestore.extract.models.runtime import cpu_kernels, memory_budget, network_setup
from probestore.extract.models.runtime.batching import MAX_BATCH_TOKENS, BatchingRule
from probestore.extract.models.runtime.packed_batches import PackedBatch

_DISTINCT_VECTORS = 20_011


class WaitingNetwork:
    """Has what extraction uses of a `Network`."""

    depth, dim, precision, batching_rule, runs_in_lockstep = 13, 768, "fp32", BatchingRule.PACKED, False
    meta_model = SimpleNamespace(vocabulary_size=250_002)
    placement = Placement(torch.device("cpu"), 10**10, 0, {}, {})

    def __init__(self, tokens_a_second: float) -> None:
        cpu_kernels.tune_process()
        self._tokens_a_second = tokens_a_second
        self._vectors = torch.randn(_DISTINCT_VECTORS, self.dim, generator=torch.Generator().manual_seed(0))

    def use_packed_batches(self) -> None:
        """It takes no others."""

    def close(self) -> None:
        """It holds next to nothing."""

    def has_layer(self, layer: int) -> bool:
        return True

    def require_known_id(self, largest: int, model: str) -> None:
        """It takes any."""

    def iter_hidden_states(self, batches: list[PackedBatch], last_layer: int) -> list[list[torch.Tensor]]:
        states = []
        for batch in batches:
            time.sleep(batch.ids.size / self._tokens_a_second)
            vectors = self._vectors[torch.from_numpy(batch.ids % _DISTINCT_VECTORS)]
            states.append(vectors.add_(vectors.roll(1, dims=1), alpha=0.5))
        return [states] * (last_layer + 1)


@contextmanager
def standing_in(network: WaitingNetwork) -> Iterator[None]:
    """Inside the block, every checkpoint is this network, and gets the batches and the overlap that a GPU would."""
    with (
        mock.patch.object(network_setup, "open_network", return_value=network),
        mock.patch.object(overlapping, "_runs_on_gpu", return_value=True),
        mock.patch.dict(MAX_BATCH_TOKENS, cpu=MAX_BATCH_TOKENS["cuda"]),
        mock.patch.dict(memory_budget._MAX_VECTOR_BYTES, cpu=memory_budget._MAX_VECTOR_BYTES["cuda"]),
    ):
        yield


if __name__ == "__main__":
    with standing_in(WaitingNetwork(float(sys.argv.pop(1)))):
        cli.main()
