"""probestore beside an expert's script, its own first release and other tools: XLM-R-base on MasakhaPOS isiXhosa.

    python benchmarks/compare.py [--repeats 3]

Every time is a whole command's, from start-up to the last byte written. Run it on an idle machine, in a git checkout.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import (
    MODEL,
    REPOSITORY,
    Run,
    command,
    install_peers,
    median_seconds,
    peer,
    print_table,
    read_words,
    released,
    size_of,
    spread,
    timed,
    unpack_release,
    write_conll,
    write_lines,
)

from probestore import open_store
from probestore.analysis.methods import control_labels

STUDY = ("--task", "pos", "--data", "masakhapos", "--language", "xho", "--model", MODEL)
FEW = ("extract", "--data", "few", "--model", MODEL)
HERE, RELEASE = Path(__file__).parent, Path("release")
Runs = dict[str, list[Run]]


def prepare(words: pd.DataFrame) -> None:
    unpack_release(RELEASE)
    write_lines(Path("sentences.txt"), words)
    write_conll(Path("conll"), words)
    write_conll(Path("few/xho"), words[words["sentence"].isin(words.groupby("split")["sentence"].first())])
    control = control_labels(words["text"], words.query("split == 'train'")["pos"], seed=0)
    labels = {"split": words["split"], "accuracy": words["pos"], "control_accuracy": control}
    np.savez("labels.npz", allow_pickle=False, **{name: np.array(list(values)) for name, values in labels.items()})
    command(*FEW, *anew("warm-up"))
    released(RELEASE, *FEW, *anew("warm-up"))


def anew(store: str) -> tuple[str, str]:
    shutil.rmtree(store, ignore_errors=True)
    return "--store", store


def analysis(store: str, *arguments: object) -> tuple[object, ...]:
    shutil.rmtree(Path(store, "results"), ignore_errors=True)
    return "analyse", "--task", "pos", "--store", store, *arguments


def precision() -> str:
    """The one that probestore chose for this CPU. The expert's script gets it too."""
    return str(open_store("ours").catalog()["precision"].iloc[0])


def measure_in_turns(runs: Runs) -> None:
    """Rivals run one after the other, so that a change in the machine's speed falls on both."""
    runs["start-up"].append(command(*FEW, *anew("few-store")))
    runs["released start-up"].append(released(RELEASE, *FEW, *anew("few-store")))
    runs["released extraction"].append(released(RELEASE, "extract", *STUDY, *anew("released")))
    runs["extraction"].append(command("extract", *STUDY, *anew("ours")))
    runs["one seed"].append(analyse_and_keep("one seed", "--seeds", 1))
    runs["rerun"].append(command("analyse", "--task", "pos", "--seeds", 1, "--store", "ours"))
    runs["expert"].append(timed(sys.executable, HERE / "expert.py", MODEL, "conll", "expert", precision()))
    runs["ridge"].append(analyse_and_keep("ridge", "--probe", "ridge"))
    runs["released MLP"].append(released(RELEASE, *analysis("released")))
    runs["MLP"].append(analyse_and_keep("MLP", "--workers", 2))
    runs["one worker"].append(command(*analysis("ours", "--workers", 1)))


def analyse_and_keep(name: str, *arguments: object) -> Run:
    run = command(*analysis("ours", *arguments))
    open_store("ours").results("pos").to_parquet(f"{name}.parquet")
    return run


def measure_once(runs: Runs) -> None:
    """These take minutes each."""
    if precision() != "fp32":
        runs["fp32"].append(command("extract", *STUDY, "--precision", "fp32", *anew("fp32")))
    runs["minicons"].append(peer("minicons", MODEL, "sentences.txt", "minicons.npy"))
    Path("minicons.npy").unlink()
    runs["NeuroX"].append(peer("neurox", MODEL, "sentences.txt", "neurox.hdf5"))
    runs["loop"].append(peer("loop", "neurox.hdf5", "labels.npz"))
    runs["demo"].append(demo(REPOSITORY))
    runs["released demo"].append(demo(RELEASE.resolve() / "probestore", f"PYTHONPATH={RELEASE.resolve()}"))


def demo(source: Path, *environment: str) -> Run:
    """As after a fresh install: nothing is stored, and UMAP has compiled nothing."""
    folder = Path(tempfile.mkdtemp(dir=".")).resolve()
    (folder / "cli.py").symlink_to(source / "cli.py")
    make = ("make", "-C", folder, "-f", source / "Makefile", "--assume-old=.venv/installed", "demo")
    return timed("env", f"NUMBA_CACHE_DIR={folder}/numba", *environment, *make, f"BIN={Path(sys.executable).parent}")


def read_layer() -> None:
    import xarray  # noqa: F401  Imports are not timed, on either side.

    started = time.perf_counter()
    store = open_store("ours")
    np.concatenate([store.words(split=split, layer=8).to_numpy()[0] for split in ("train", "dev", "test")])
    print(time.perf_counter() - started)


def in_turn(first: list[Run], second: list[Run]) -> list[Run]:
    return [Run(one.seconds + other.seconds, 0, "") for one, other in zip(first, second, strict=True)]


def speeds(runs: Runs) -> Iterator[tuple[str, ...]]:
    runs["study"] = in_turn(runs["extraction"], runs["one seed"])
    runs["NeuroX and the loop"] = in_turn(runs["NeuroX"], runs["loop"])
    for title, ours, theirs in (
        ("The whole study, one seed", "study", "NeuroX and the loop"),
        ("The same", "study", "expert"),
        (f"Extraction, {precision()}", "extraction", "released extraction"),
        ("The same", "extraction", "minicons"),
        ("Extraction, fp32", "fp32", "minicons"),
        ("Start-up", "start-up", "released start-up"),
        ("MLP probes, three seeds", "MLP", "released MLP"),
        ("Ridge probes, three seeds", "ridge", "released MLP"),
        ("MLP probes, two workers", "MLP", "one worker"),
        ("`make demo`", "demo", "released demo"),
    ):
        if runs[ours]:
            ratio = median_seconds(runs[theirs]) / median_seconds(runs[ours])
            yield title, spread(runs[ours]), f"{theirs}: {spread(runs[theirs])}", f"{ratio:.2f}×"


def rates_and_sizes(runs: Runs, repeats: int) -> Iterator[tuple[str, ...]]:
    rates = [json.loads(timed(sys.executable, HERE / "pipeline.py").output) for _ in range(repeats)]
    ours, plain = (statistics.median(own[name] for own in rates) for name in ("words a second", "with plain files"))
    yield "Words a second, with a free model", f"{ours:,.0f}", f"plain files: {plain:,.0f}", f"{ours / plain:.0%}"
    ours = float(timed(sys.executable, __file__, "--read").output)
    theirs = float(peer("read", "neurox.hdf5").output.split()[-1])
    yield "Reading one layer", f"{ours:.2f} s", f"NeuroX: {theirs:.1f} s", f"{theirs / ours:.0f}×"
    ours, theirs = size_of(Path("ours/vectors")), size_of(Path("neurox.hdf5"))
    yield "Disk", f"{ours / 1e6:.0f} MB", f"NeuroX: {theirs / 1e6:.0f} MB", f"{ours / theirs:.0%}"
    yield "`analyse` with nothing left to do", spread(runs["rerun"]), "", ""
    yield "Peak memory of extraction", f"{max(run.peak_bytes for run in runs['extraction']) / 1e9:.2f} GB", "", ""


def centred_cosine(layer: int) -> float:
    sides = [open_store(name).words(split="test", layer=layer).to_numpy()[0] for name in ("fp32", "ours")]
    exact, narrow = (side - side.mean(0) for side in sides)
    return float(((exact * narrow).sum(1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(narrow, axis=1)).mean())


def print_accuracies(runs: Runs) -> None:
    results = {name: pd.read_parquet(f"{name}.parquet") for name in ("MLP", "ridge", "one seed")}
    results["released MLP"] = open_store("released").results("pos")
    metrics = ("accuracy", "control_accuracy")
    by_layer = {
        name: {metric: own["value"][(own["split"] == "test") & (own["metric"] == metric)] for metric in metrics}
        for name, own in results.items()
    }
    by_layer |= {name: json.loads(runs[name][0].output.splitlines()[-1]) for name in ("expert", "loop")}
    rows = ([metric, *(f"{100 * np.mean(own[metric]):.2f}" for own in by_layer.values())] for metric in metrics)
    print_table(["Test, %, mean of the layers", *by_layer], rows)


def main(repeats: int) -> None:
    install_peers()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    words = read_words("masakhapos", "xho")
    runs: Runs = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        prepare(words)
        for _ in range(repeats):
            measure_in_turns(runs)
        measure_once(runs)
        print_table(["Measure", "probestore", "Beside", "Ratio"], [*speeds(runs), *rates_and_sizes(runs, repeats)])
        if runs["fp32"]:
            print(f"\nMean centred cosine with fp32, at the worst layer: {min(map(centred_cosine, range(13))):.5f}\n")
        else:
            print("\nThis CPU has no fast bf16, so every model ran in fp32.\n")
        print_accuracies(runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--read", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    read_layer() if given.read else main(given.repeats)
