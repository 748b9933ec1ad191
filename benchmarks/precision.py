"""How far bf16 moves real models' vectors, and what the check of `--precision auto` adds to an extraction.

    python benchmarks/precision.py

The times mean something only on a CPU with fast bf16.
"""

import tempfile
from pathlib import Path
from typing import Any

import xarray as xr
from measuring import MODEL, Run, command, median_seconds, print_table, spread

import probestore
from probestore import api
from probestore.extract.models.runtime.precision import measure_disagreement

MODELS = [MODEL, "HuggingFaceTB/SmolLM2-135M", "EleutherAI/pythia-70m"]
WORDS = {"data": "masakhapos", "language": "xho", "task": "pos"}
SENTENCES = {"data": "sib200", "language": "fra", "task": "topic"}
RUNS = 5


def largest_gap(vectors: xr.DataArray, reference: xr.DataArray) -> str:
    by_layer = map(measure_disagreement, vectors.to_numpy(), reference.to_numpy())
    return f"{max(by_layer):.1%}"


def gaps_of(model: str, folder: Path) -> list[str]:
    """Measure bf16 against fp32 on dev: words, then sentences under the model's usual pooling, then their means."""
    for precision in ("bf16", "fp32"):
        for corpus in (WORDS, SENTENCES):
            settings: dict[str, Any] = {"precision": precision, "splits": "dev", "device": "cpu", **corpus}
            api.extract(model=model, store=folder / precision, quiet=True, **settings)
    stores = [probestore.open_store(folder / precision) for precision in ("bf16", "fp32")]
    return [
        largest_gap(*(store.words(model=model) for store in stores)),
        largest_gap(*(store.sentences(model=model) for store in stores)),
        largest_gap(*(store.sentences(model=model, pooling="mean") for store in stores)),
    ]


def time_extraction(precision: str) -> Run:
    flags = [part for name, value in WORDS.items() for part in (f"--{name}", value)]
    with tempfile.TemporaryDirectory() as store:
        return command("extract", *flags, "--model", MODEL, "--precision", precision, "--store", store)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = [[model, *gaps_of(model, Path(folder))] for model in MODELS]
    print_table(["bf16, at the worst layer", "Words", "A sentence's first or last token", "Its mean"], rows)
    checked, named = zip(*((time_extraction("auto"), time_extraction("bf16")) for _ in range(RUNS)), strict=True)
    added = median_seconds(checked) / median_seconds(named) - 1
    print_table(["auto", "bf16", "The check adds"], [[spread(checked), spread(named), f"{added:.1%}"]])


if __name__ == "__main__":
    main()
