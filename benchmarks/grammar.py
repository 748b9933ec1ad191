"""What a tree probe costs beside a probe of parts of speech.

    python benchmarks/grammar.py STORE

STORE needs layer 7 of mBERT on `ud:Wolof-WTB`, with mean pooling. It is only read.
"""

import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from probestore import api

REPEATS = 5


def costs(source: Path) -> pd.DataFrame:
    """Whole calls of `analyse` with one seed and no twin, which read, fit, score and write. They take turns."""
    seconds: dict[str, list[float]] = {"pos": [], "tree": []}
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "features")
        api.copy(store=source, to=store, model="mBERT", corpus="ud", language="wol", quiet=True)
        for _ in range(REPEATS + 1):
            for task, times in seconds.items():
                started = time.perf_counter()
                api.analyse(
                    store=store,
                    task=task,
                    layer=7,
                    pooling="mean",
                    seeds=1,
                    twin=False,
                    workers=0,
                    force=True,
                    quiet=True,
                )
                times.append(time.perf_counter() - started)
    table = pd.DataFrame(seconds)[1:].agg(["median", "min", "max"]).T  # The first calls load libraries.
    return table.assign(ratio=table["median"] / table["median"]["pos"])


if __name__ == "__main__":
    print(costs(Path(sys.argv[1])).round(2).to_string())
