"""Words a second around a model that costs nothing: the most that this host could take from a GPU.

    python benchmarks/pipeline.py

Tokenising, aligning, pooling and writing are the real ones, on MasakhaNER 2.0 isiXhosa at 13 × 768.
"""

import gc
import json
import os
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from measuring import MODEL, size_of

from probestore import api
from probestore.extract.models.loading.placement import Placement
from probestore.extract.models.runtime import cpu_kernels, network_setup
from probestore.extract.models.runtime.batching import MAX_BATCH_TOKENS, Batch, BatchingRule

# A virtual machine fills memory that it has just freed ten times faster than other memory. Neither side gets any.
_SECONDS_TO_SETTLE = 15


class FreeNetwork:
    """Hands back states that it made once."""

    depth, dim, precision, batching_rule, runs_in_lockstep = 13, 768, "fp32", BatchingRule.ANY, False
    meta_model = SimpleNamespace(vocabulary_size=250_002)
    placement = Placement(torch.device("cpu"), 10**10, 0, {}, {})

    def __init__(self) -> None:
        self._states = torch.randn(self.depth, MAX_BATCH_TOKENS["cuda"], self.dim)
        cpu_kernels.tune_process()
        time.sleep(_SECONDS_TO_SETTLE)
        self.made = time.perf_counter()

    def has_layer(self, layer: int) -> bool:
        return True

    def require_known_id(self, largest: int, model: str) -> None:
        """It takes any."""

    def iter_hidden_states(self, batches: list[Batch], last: int) -> list[list[torch.Tensor]]:
        return [[own[: batch.ids.size].unflatten(0, batch.ids.shape) for batch in batches] for own in self._states]


def plain_writing(folder: Path, size: int) -> float:
    time.sleep(_SECONDS_TO_SETTLE)
    data, started = os.urandom(8192 * 768 * 2), time.perf_counter()
    for number in range(size // len(data)):
        (folder / str(number)).write_bytes(data)
    return time.perf_counter() - started


def main() -> None:
    gc.set_threshold(500_000)  # As the command line does.
    networks: list[FreeNetwork] = []

    def load(*unused: Any) -> FreeNetwork:
        networks.append(FreeNetwork())
        return networks[-1]

    with (
        tempfile.TemporaryDirectory() as name,
        mock.patch.object(network_setup, "open_network", load),
        mock.patch.dict(MAX_BATCH_TOKENS, cpu=MAX_BATCH_TOKENS["cuda"]),
    ):
        store = Path(name, "store")
        settings: dict[str, Any] = {"device": "cpu", "precision": "fp32", "twin": False}
        plan = api.extract(store=store, models=[MODEL], data="masakhaner2", languages=["xho"], **settings)
        seconds, words, size = time.perf_counter() - networks[0].made, plan["rows"].sum(), size_of(store)
        times = {"words a second": seconds, "with plain files": plain_writing(Path(name), size)}
        print(json.dumps({title: round(words / own) for title, own in times.items()}))


if __name__ == "__main__":
    main()
