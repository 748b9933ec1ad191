"""Words a second around a model that costs nothing: the most that this host could take from a GPU.

    python benchmarks/pipeline.py

Tokenising, aligning, pooling and writing are the real ones, on MasakhaNER 2.0 isiXhosa at 13 × 768.
"""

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
from probestore.extract.models import hardware, transformer


class FreeNetwork(torch.nn.Module):
    """Hands back states that it made once."""

    config = SimpleNamespace(model_type="")

    def __init__(self) -> None:
        super().__init__()
        self.states = torch.randn(13, hardware.TOKEN_BUDGETS["cuda"], 768)
        self.encoder = torch.nn.ModuleDict({"layer": torch.nn.ModuleList()})
        self.made = time.perf_counter()

    def get_input_embeddings(self) -> Any:
        return SimpleNamespace(weight=torch.empty(250_002, 0))

    def forward(self, input_ids: torch.Tensor, **unused: Any) -> Any:
        return SimpleNamespace(hidden_states=self.states[:, : input_ids.numel()].unflatten(1, input_ids.shape).unbind())


def plain_writing(folder: Path, size: int) -> float:
    data, started = os.urandom(8192 * 768 * 2), time.perf_counter()
    for number in range(size // len(data)):
        (folder / str(number)).write_bytes(data)
    return time.perf_counter() - started


def main() -> None:
    networks: list[FreeNetwork] = []

    def load(*unused: Any) -> FreeNetwork:
        networks.append(FreeNetwork())
        return networks[-1]

    with (
        tempfile.TemporaryDirectory() as name,
        mock.patch.object(transformer, "_network", load),
        mock.patch.dict(hardware.TOKEN_BUDGETS, cpu=hardware.TOKEN_BUDGETS["cuda"]),
    ):
        store = Path(name, "store")
        settings: dict[str, Any] = {"device": "cpu", "precision": "fp32", "twin": False}
        plan = api.extract(store=store, models=[MODEL], data="masakhaner2", languages=["xho"], **settings)
        seconds, words, size = time.perf_counter() - networks[0].made, plan["rows"].sum(), size_of(store)
        print(f"{words / seconds:,.0f} words a second ({words:,} words, {size / 1e9:.1f} GB, {seconds:.1f} s)")
        print(f"Writing as many bytes to plain files would allow {words / plain_writing(Path(name), size):,.0f}")


if __name__ == "__main__":
    main()
