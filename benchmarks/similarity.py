"""How often CKA's interval is right on real vectors, and how its memory and time grow with the rows.

    python benchmarks/similarity.py STORE MODEL OTHER_MODEL

STORE needs both models' words for one language. The truth is CKA on train and test together, and each trial takes a
sample of their sentences.
"""

import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

from probestore import api, open_store
from probestore.analysis.methods.array_checks import Codes, Features
from probestore.analysis.methods.cka import Cka, LayerComparer

TRIALS, SENTENCES = 100, 100
WIDTH, ROWS = 768, (20_000, 80_000, 320_000)
WORDS = ["watoto", "wanacheza", "na", "mpira", "uwanjani", "kila", "jioni"]


def words(store: Path, model: str, layer: int) -> tuple[Features, Codes]:
    train, test = (open_store(store).words(model, split=split).isel(layer=layer) for split in ("train", "test"))
    sentences = np.concatenate([train["sentence"], test["sentence"] + train["sentence"].max().item() + 1])
    return np.concatenate([train, test]), sentences


def measured(one: Features, other: Features, sentences: Codes) -> list[Cka]:
    return LayerComparer(lambda key, _: (one, other)[key], [pd.factorize(sentences)[0]]).cka(0, 1)


def coverage(store: Path, model: str, other: str) -> pd.DataFrame:
    rows, (ours, sentences) = [], words(store, model, -1)
    for name, layer in {"last": -1, "first": 0}.items():
        theirs, _ = words(store, other, layer)
        truths = measured(ours, theirs, sentences)
        for trial in range(TRIALS):
            chosen = np.random.default_rng(trial).choice(np.unique(sentences), SENTENCES, replace=False)
            kept = np.isin(sentences, chosen)
            found = measured(ours[kept], theirs[kept], sentences[kept])
            for kind, truth, own in zip(("cka", "standardised"), truths, found, strict=True):
                rows.append((name, kind, truth.value, own.value - truth.value, own.low <= truth.value <= own.high))
    table = pd.DataFrame(rows, columns=["other layer", "metric", "truth", "bias", "held"])
    return table.groupby(["other layer", "metric"]).mean()


def cost(rows: int) -> dict[str, float]:
    """Of two layers' similarity to themselves and to each other."""
    vectors = np.random.default_rng(0).standard_normal((2, rows, WIDTH), np.float32).astype(np.float16)
    text = pd.DataFrame({"sentence": np.arange(rows) // 20, "word": np.resize(WORDS, rows), "split": "test"})
    with tempfile.TemporaryDirectory() as store:
        api.import_vectors("noise", vectors, data=text, language="swa", store=store, quiet=True)
        tracemalloc.start()
        started = time.perf_counter()
        api.analyse(tasks="similarity", store=store, workers=0, quiet=True)
        seconds, (_, peak) = time.perf_counter() - started, tracemalloc.get_traced_memory()
        tracemalloc.stop()
    return {"rows": rows, "seconds": seconds, "peak MB": peak / 1e6}


if __name__ == "__main__":
    print(pd.DataFrame(map(cost, ROWS)).round(1).to_string(index=False))
    print(coverage(Path(sys.argv[1]), *sys.argv[2:]).round(3).to_string())
