"""What a tree probe costs beside a probe of parts of speech, and what cross-validation finds in noise.

    python benchmarks/grammar.py STORE

STORE needs layer 7 of mBERT on `ud:Wolof-WTB`, with mean pooling. It is only read.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from probestore import api

REPEATS = 5
TRIALS, SENTENCES, LAYERS, WIDTH = 100, 200, 6, 16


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


def on_noise() -> pd.DataFrame:
    """Two labels at random, and vectors that hold nothing, so that the true accuracy is one half."""
    rows = []
    for trial in range(TRIALS):
        random = np.random.default_rng(trial)
        data = pd.DataFrame({"text": [f"text {n}" for n in range(SENTENCES)], "split": "test"})
        data["topic"] = random.choice(["a", "b"], SENTENCES)
        with tempfile.TemporaryDirectory() as store:
            vectors = random.normal(size=(LAYERS, SENTENCES, WIDTH))
            api.import_vectors("noise", vectors, data=data, language="swa", store=store, folds=5, quiet=True)
            api.analyse(store=store, task="topic", folds=5, seeds=1, probe=LogisticRegression(), workers=0, quiet=True)
            for name, layer in {"a fixed layer": 0, "the best layer": None}.items():
                best = api.results("topic", store=store, best=True, layer=layer, metric="accuracy").iloc[0]
                rows.append((name, best["value"], best["low"] <= 0.5 <= best["high"], best["low"] > 0.5))
    table = pd.DataFrame(rows, columns=["at", "accuracy", "interval holds", "lies above"])
    return 100 * table.groupby("at").mean()


if __name__ == "__main__":
    print(costs(Path(sys.argv[1])).round(2).to_string())
    print(on_noise().round(1).to_string())
