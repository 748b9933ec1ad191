"""probestore beside NeuroX, minicons and a loop of default probes: XLM-R-base on MasakhaPOS isiXhosa.

    python benchmarks/compare.py [--repeats 3]

Every time is a whole command's, from start-up to the last byte written. Run it on an idle machine.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
import timeit
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import (
    MODEL,
    Run,
    command,
    install_peers,
    median_seconds,
    peer,
    print_table,
    read_words,
    size_of,
    spread,
    timed,
    write_conll,
    write_lines,
)

from probestore import open_store
from probestore.analysis.methods import control_labels

STUDY = ("--task", "pos", "--data", "masakhapos", "--language", "xho", "--model", MODEL)
LAYERS, DIM = 12, 768
Runs = dict[str, list[Run]]


def measure(words: pd.DataFrame, repeats: int) -> Runs:
    """The two sides take turns, so that a change in the machine's speed falls on both."""
    runs: Runs = defaultdict(list)
    write_lines(Path("sentences.txt"), words)
    write_conll(Path("few/xho"), words[words["sentence"].isin(words.groupby("split")["sentence"].first())])
    few = ("extract", "--data", "few", "--model", MODEL, "--precision", "fp32", "--store")
    command(*few, "warm-up")
    for repeat in range(repeats):
        for name in ("fp32", "auto"):
            shutil.rmtree(name, ignore_errors=True)
            runs[name].append(command("extract", *STUDY, "--precision", name, "--store", name))
        runs["neurox"].append(peer("neurox", MODEL, "sentences.txt", "neurox.hdf5"))
        runs["minicons"].append(peer("minicons", MODEL, "sentences.txt", "minicons.npy"))
        Path("minicons.npy").unlink()
        runs["start-up"].append(command(*few, f"few-{repeat}"))
        runs["probes"].append(analyse("auto", "--seeds", 1))
        command("report", "--store", "auto")
        runs["rerun"].append(command("run", *STUDY, "--seeds", 1, "--store", "auto"))
    one_seed = open_store("auto").results("pos")
    control = control_labels(words["text"], words.query("split == 'train'")["pos"], seed=0)
    labels = {"split": words["split"], "accuracy": words["pos"], "control_accuracy": control}
    np.savez("labels.npz", allow_pickle=False, **{name: np.array(list(values)) for name, values in labels.items()})
    one_seed.to_parquet("one-seed.parquet")
    # These take minutes and are made of many fits, so they run once.
    runs["loop"].append(peer("loop", "neurox.hdf5", "labels.npz"))
    runs["one worker"].append(analyse("fp32", "--workers", 1))
    runs["two workers"].append(analyse("auto", "--workers", 2))
    return runs


def analyse(store: str, *arguments: object) -> Run:
    shutil.rmtree(Path(store, "results"), ignore_errors=True)
    return command("analyse", "--task", "pos", "--store", store, *arguments)


def product_rate() -> float:
    """The most operations a second that float32 matrix products reach here, by either of torch's libraries."""
    import torch

    states, weights = torch.randn(1024, DIM), torch.randn(4 * DIM, DIM)
    products = [lambda: states @ weights.T]
    if torch.backends.mkldnn.is_available():
        packed = torch.ops.mkldnn._reorder_linear_weight(weights, len(states))
        products.append(lambda: torch.ops.mkldnn._linear_pointwise(states, packed, None, "none", [], ""))
    return 2 * len(states) * weights.numel() * 10 / min(min(timeit.repeat(p, number=10, repeat=10)) for p in products)


def useful_operations() -> float:
    """In the linear layers and in attention, with no padding."""
    from transformers import AutoTokenizer

    sentences = Path("sentences.txt").read_text("utf-8").splitlines()
    lengths = np.array([len(ids) for ids in AutoTokenizer.from_pretrained(MODEL)(sentences)["input_ids"]], float)
    return LAYERS * float((24 * DIM**2 * lengths + 4 * DIM * lengths**2).sum())


def read_layer() -> None:
    import xarray  # noqa: F401  Imports are not timed, on either side.

    from probestore.store import lazy  # noqa: F401

    started = time.perf_counter()
    store = open_store("auto")
    np.concatenate([store.words(split=split, layer=8).to_numpy()[0] for split in ("train", "dev", "test")])
    print(time.perf_counter() - started)


def speeds(runs: Runs, repeats: int) -> Iterator[tuple[str, ...]]:
    seconds = {name: median_seconds(own) for name, own in runs.items()}

    def row(title: str, ours: str, theirs: str, *targets: str) -> tuple[str, ...]:
        ratio = seconds[theirs] / seconds[ours]
        return title, spread(runs[ours]), f"{theirs}: {spread(runs[theirs])}", f"{ratio:.2f}×", *targets

    faster, slower = sorted(("neurox", "minicons"), key=seconds.__getitem__)
    narrow = open_store("auto").catalog()["precision"].iloc[0]
    yield row("Extraction, fp32", "fp32", faster, "1.7×", "2.2×")
    yield row(f"Extraction, auto ({narrow})", "auto", faster, "3× with bf16", "4.5×")
    yield row("The same, beside the slower peer", "auto", slower, "", "")
    rate, most = useful_operations() / (seconds["fp32"] - seconds["start-up"]), product_rate()
    rates = f"{rate / 1e9:.0f} GFLOP/s", f"matrix products: {most / 1e9:.0f}"
    yield "Useful arithmetic after start-up, fp32", *rates, f"{rate / most:.0%}", "75%", "90%"
    yield row("26 probes", "probes", "loop", "8×", "20×")
    ours, theirs = seconds["auto"] + seconds["probes"], seconds["neurox"] + seconds["loop"]
    times = f"{ours:.1f} s", f"neurox and loop: {theirs:.1f} s"
    yield "Whole study, one seed", *times, f"{theirs / ours:.2f}×", "4.5× with bf16, else 3×", "10×"
    ours = statistics.median(float(timed(sys.executable, __file__, "--read").output) for _ in range(repeats))
    theirs = statistics.median(float(peer("read", "neurox.hdf5").output.split()[-1]) for _ in range(repeats))
    yield "Reading one layer", f"{ours:.2f} s", f"neurox: {theirs:.2f} s", f"{theirs / ours:.1f}×", "5×", "15×"
    ours, theirs = size_of(Path("auto/vectors")), size_of(Path("neurox.hdf5"))
    yield "Disk", f"{ours / 1e6:.0f} MB", f"neurox: {theirs / 1e6:.0f} MB", f"{ours / theirs:.0%}", "about half", ""
    yield row("Two Dask workers, three seeds", "two workers", "one worker", "1.7×", "1.95×")
    yield "Rerun of a finished study", spread(runs["rerun"]), "", "", "no model loaded", "under 3 s"
    ours, theirs = (max(run.peak_bytes for run in runs[name]) / 1e9 for name in ("fp32", "start-up"))
    sizes = f"{ours:.2f} GB", f"three sentences: {theirs:.2f} GB"
    yield "Peak memory of extraction, fp32", *sizes, f"{ours - theirs:.2f} GB more", "under 1 GB more", ""


def centred_cosine(layer: int) -> float:
    sides = [open_store(name).words(split="test", layer=layer).to_numpy()[0] for name in ("fp32", "auto")]
    exact, narrow = (side - side.mean(0) for side in sides)
    return float(((exact * narrow).sum(1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(narrow, axis=1)).mean())


def by_layer(results: pd.DataFrame, metric: str, column: str = "value") -> np.ndarray:
    return results[(results["split"] == "test") & (results["metric"] == metric)][column].to_numpy()


def print_fidelity(loop: dict[str, list[float]]) -> None:
    print(f"\nMean centred cosine of auto with fp32, at the worst layer: {min(map(centred_cosine, range(13))):.5f}\n")
    one_seed, rows = pd.read_parquet("one-seed.parquet"), []
    exact, narrow = (open_store(name).results("pos") for name in ("fp32", "auto"))
    for metric, theirs in loop.items():
        ours, shift = by_layer(one_seed, metric), abs(by_layer(exact, metric) - by_layer(narrow, metric))
        figures = [ours.mean(), np.mean(theirs), (ours - theirs).min(), shift.mean(), shift.max()]
        figures.append(by_layer(exact, metric, "seed_sd").mean())
        rows.append([metric, *(f"{100 * figure:.2f}" for figure in figures)])
    header = ["Test, %, over 13 layers", "Ours", "Loop", "Ours − loop, worst layer", "auto from fp32, mean", "largest"]
    print_table([*header, "Spread over seeds"], rows)


def main(repeats: int) -> None:
    install_peers()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    words = read_words("masakhapos", "xho")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        runs = measure(words, repeats)
        print_table(["Measure", "probestore", "Beside", "Result", "Must", "Aim"], list(speeds(runs, repeats)))
        print_fidelity(json.loads(runs["loop"][0].output.splitlines()[-1]))
        print(f"\nStart-up and loading the model: {spread(runs['start-up'])}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--read", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    read_layer() if given.read else main(given.repeats)
