"""probestore's speed beside an expert's script, two earlier commits and other tools.

    python benchmarks/compare.py [--repeats 3] [--only study,probes,…]

Every time is a whole command's, from start-up to the last byte written. Rivals run in turns, so that a change in the
machine's speed falls on both. Run it on an idle machine, in a git checkout. Each table row is printed as it is known.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from measuring import (
    MODEL,
    REPOSITORY,
    Run,
    command,
    command_at,
    install_peers,
    median_seconds,
    peer,
    print_table,
    read_words,
    size_of,
    spread,
    timed,
    unpack_commit,
    write_conll,
    write_lines,
)

from probestore import open_store
from probestore.analysis.methods import control_labels
from probestore.extract.models.hardware import CPU, list_narrow_precisions

RELEASE = "9c6085f"  # Version 0.2.0.
SAME_RECIPE = "8dfe712"  # The last commit with padded batches. It has today's probes, so its scores should be today's.
POS = ("--task", "pos", "--data", "masakhapos", "--model", MODEL)
STUDY = (*POS, "--language", "xho", "--device", "cpu")
SIB = ("--task", "language", "--data", "sib200", "--language", "swh", "--model", "HuggingFaceTB/SmolLM2-135M")
FEW = ("--data", "few", "--model", MODEL)
STAND_IN_TOKENS_A_SECOND = 5_000  # Slow for a GPU, so that the two stages take about as long: the hardest case.
METRICS = ("accuracy", "control_accuracy")
HERE = Path(__file__).parent
FACTS: dict[str, str] = {}  # What is measured besides times.
ACCURACIES: dict[str, dict[str, list[float]]] = {}  # By who was run, and by metric: each layer's score on test.


@dataclass(frozen=True)
class Row:
    """One comparison. Its ratio is how many times as fast probestore is, and should be at least `target`."""

    title: str
    ours: list[Run]
    rival: str
    theirs: list[Run]
    target: float | None = None

    def format(self) -> list[str]:
        """Return the row's cells in the printed table."""
        ratio = median_seconds(self.theirs) / median_seconds(self.ours)
        rival = f"{self.rival}: {spread(self.theirs)}"
        peaks = f"{peak_gigabytes(self.ours):.2f} and {peak_gigabytes(self.theirs):.2f}"
        return [self.title, spread(self.ours), rival, f"{ratio:.2f}×", self._judge(ratio), peaks]

    def _judge(self, ratio: float) -> str:
        """Return the target and whether `ratio` meets it, or "" if there is no target."""
        if self.target is None:
            return ""
        outcome = "met" if ratio >= self.target else "missed"
        return f"{self.target:g}×, {outcome}"


def peak_gigabytes(runs: list[Run]) -> float:
    return max(run.peak_bytes for run in runs) / 1e9


def in_turns(repeats: int, *rivals: Callable[[], Run]) -> list[list[Run]]:
    """Run each rival in turn, several times over, and return each one's runs."""
    rounds = [[rival() for rival in rivals] for _ in range(repeats)]
    return [list(runs) for runs in zip(*rounds, strict=True)]


def in_sequence(first: Run, second: Run) -> Run:
    return Run(first.seconds + second.seconds, max(first.peak_bytes, second.peak_bytes), second.output)


def anew(store: str) -> tuple[str, str]:
    shutil.rmtree(store, ignore_errors=True)
    return "--store", store


def extract(store: str, *arguments: object, commit: str = "") -> Run:
    run = partial(command_at, commit) if commit else command
    return run("extract", *arguments, *anew(store))


def analyse(store: str, *arguments: object, commit: str = "") -> Run:
    shutil.rmtree(Path(store, "results"), ignore_errors=True)
    run = partial(command_at, commit) if commit else command
    return run("analyse", "--task", "pos", "--store", store, *arguments)


def note_accuracies(name: str, store: str) -> None:
    rows = open_store(store).results("pos", split="test")
    ACCURACIES[name] = {metric: rows["value"][rows["metric"] == metric].tolist() for metric in METRICS}


@cache
def time_study(precision: str, repeats: int) -> tuple[list[Run], ...]:
    """Return our extractions, our whole studies, the expert's and, in fp32, the release's extractions."""
    settings = (*STUDY, "--precision", precision)
    rivals = [
        partial(extract, precision, *settings),
        partial(analyse, precision, "--seeds", 1),
        partial(timed, sys.executable, HERE / "expert.py", MODEL, "conll", "expert", precision),
    ]
    if precision == "fp32":
        rivals.append(partial(extract, "released", *settings, commit=RELEASE))
    extractions, analyses, expert, *released = in_turns(repeats, *rivals)
    note_accuracies(f"One seed, {precision}", precision)
    ACCURACIES[f"Expert, {precision}"] = json.loads(expert[0].output)
    return extractions, list(map(in_sequence, extractions, analyses)), expert, *released


def compare_study(repeats: int) -> Iterator[Row]:
    extractions, studies, expert, released = time_study("fp32", repeats)
    yield Row("The isiXhosa POS study, fp32", studies, "the expert's script", expert, 1.1)
    yield Row("Its extraction, fp32", extractions, RELEASE, released, 1.15)
    if "bf16" in list_narrow_precisions(CPU):
        _, studies, expert = time_study("bf16", repeats)
        yield Row("The isiXhosa POS study, bf16", studies, "the expert's script", expert, 1.1)
    else:
        FACTS["The study in bf16"] = "not measured, since this CPU only emulates bf16"


def compare_decoder(repeats: int) -> Iterator[Row]:
    extract_sib = partial(extract, "sib", *SIB, "--precision", "fp32", "--device", "cpu")
    ours, theirs = in_turns(repeats, extract_sib, partial(extract_sib, commit=RELEASE))
    yield Row("Extraction of SIB-200 Swahili, SmolLM2-135M, fp32", ours, RELEASE, theirs, 1.15)


def compare_probes(repeats: int) -> Iterator[Row]:
    """Each side probes the vectors that it extracted itself, so any change of score shows."""
    extractions = time_study("fp32", repeats)[0]
    padded = extract("padded", *STUDY, "--precision", "fp32", commit=SAME_RECIPE)
    yield Row("Extraction of isiXhosa, fp32", extractions, SAME_RECIPE, [padded])
    ours, theirs = in_turns(repeats, partial(analyse, "fp32"), partial(analyse, "padded", commit=SAME_RECIPE))
    yield Row("Its MLP probes, three seeds", ours, SAME_RECIPE, theirs, 1.15)
    note_accuracies("Three seeds", "fp32")
    note_accuracies(SAME_RECIPE, "padded")
    new, old = (pd.DataFrame(ACCURACIES[name]).to_numpy() for name in ("Three seeds", SAME_RECIPE))
    FACTS[f"Largest change of a layer's test score since {SAME_RECIPE}"] = f"{100 * abs(new - old).max():.2f} points"
    FACTS["`analyse` with nothing to do"] = spread([command("analyse", "--task", "pos", "--store", "fp32")])
    FACTS["Ridge probes, three seeds"] = spread([analyse("fp32", "--probe", "ridge")])
    note_accuracies("Ridge", "fp32")


def compare_start_up(repeats: int) -> Iterator[Row]:
    extract_few = partial(extract, "few-store", *FEW)
    theirs, ours = in_turns(3 * repeats, partial(extract_few, commit=RELEASE), extract_few)
    yield Row("Extraction of three sentences", ours, RELEASE, theirs, 1.3)
    FACTS["`extract` with nothing to do"] = spread([command("extract", *FEW, "--store", "few-store")])


def compare_overlap(repeats: int) -> Iterator[Row]:
    """This runs once, since it takes minutes. `run` also writes the report, which neither stage does."""
    stand_in = partial(timed, sys.executable, HERE / "stand_in.py", STAND_IN_TOKENS_A_SECOND)
    settings = (*POS, "--device", "cpu", "--precision", "fp32")
    stages = [stand_in("extract", *settings, *anew("six")), analyse("six", "--seeds", 1)]
    report = command("report", "--store", "six")
    whole = stand_in("run", *settings, "--seeds", 1, *anew("six"))
    shutil.rmtree("six")
    title = "`run` on six languages, with a stand-in for a GPU"
    yield Row(title, [whole], "its longer stage", [max(stages, key=lambda run: run.seconds)], 1 / 1.25)
    yield Row("The same", [whole], "its three commands in turn", [in_sequence(in_sequence(*stages), report)])
    times = [spread([run]) for run in (*stages, report)]
    FACTS["With the stand-in: `extract`, `analyse`, `report`"] = ", ".join(times)


def compare_demo(repeats: int) -> Iterator[Row]:
    released = Path(RELEASE).resolve()
    ours, theirs = in_turns(
        repeats, partial(run_demo, REPOSITORY), partial(run_demo, released / "probestore", f"PYTHONPATH={released}")
    )
    yield Row("`make demo`", ours, RELEASE, theirs, 1)


def run_demo(source: Path, *environment: str) -> Run:
    """As after a fresh install: nothing is stored, and UMAP has compiled nothing."""
    folder = Path(tempfile.mkdtemp(dir=".")).resolve()
    (folder / "cli.py").symlink_to(source / "cli.py")
    make = ("make", "-C", folder, "-f", source / "Makefile", "--assume-old=.venv/installed", "demo")
    return timed("env", f"NUMBA_CACHE_DIR={folder}/numba", *environment, *make, f"BIN={Path(sys.executable).parent}")


def compare_peers(repeats: int) -> Iterator[Row]:
    """The peers run once, since they take minutes each."""
    install_peers()
    extractions, studies, *_ = time_study("fp32", repeats)
    yield Row("Extraction, fp32", extractions, "minicons", [peer("minicons", MODEL, "sentences.txt", "minicons.npy")])
    Path("minicons.npy").unlink()
    neurox = peer("neurox", MODEL, "sentences.txt", "neurox.hdf5")
    loop = peer("loop", "neurox.hdf5", "labels.npz")
    ACCURACIES["Loop"] = json.loads(loop.output.splitlines()[-1])
    yield Row("The study, fp32", studies, "NeuroX and a loop", [in_sequence(neurox, loop)])
    theirs = float(peer("read", "neurox.hdf5").output.split()[-1])
    FACTS["Reading one layer"] = f"{time_reading('fp32'):.2f} s; NeuroX: {theirs:.1f} s"
    FACTS["Disk"] = f"{size_of(Path('fp32/vectors')) / 1e6:.0f} MB; NeuroX: {size_of(Path('neurox.hdf5')) / 1e6:.0f} MB"


def time_reading(folder: str) -> float:
    open_store(folder).words(split="dev", layer=0).to_numpy()  # Imports are not timed, on either side.
    started = time.perf_counter()
    store = open_store(folder)
    np.concatenate([store.words(split=split, layer=8).to_numpy()[0] for split in ("train", "dev", "test")])
    return time.perf_counter() - started


COMPARISONS = {
    "start-up": compare_start_up,
    "study": compare_study,
    "decoder": compare_decoder,
    "probes": compare_probes,
    "overlap": compare_overlap,
    "demo": compare_demo,
    "peers": compare_peers,
}


def prepare() -> None:
    """Write the rivals' input files, and run each commit once, which downloads the models and compiles its modules."""
    words = read_words("masakhapos", "xho")
    write_lines(Path("sentences.txt"), words)
    write_conll(Path("conll"), words)
    write_conll(Path("few/xho"), words[words["sentence"].isin(words.groupby("split")["sentence"].first())])
    control = control_labels(words["text"], words.query("split == 'train'")["pos"], seed=0)
    labels = {"split": words["split"], "accuracy": words["pos"], "control_accuracy": control}
    np.savez("labels.npz", allow_pickle=False, **{name: np.array(list(values)) for name, values in labels.items()})
    unpack_commit(RELEASE, ["conllu", "pycountry"])
    unpack_commit(SAME_RECIPE)
    for commit in ("", RELEASE, SAME_RECIPE):
        extract("warm-up", *FEW, "--model", SIB[-1], commit=commit)


def main(repeats: int, names: list[str]) -> None:
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    print(f"{torch.cpu.get_capabilities().get('cpu_name')}, {torch.backends.cpu.get_cpu_capability()}\n")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        prepare()
        rows = (row.format() for name in names for row in COMPARISONS[name](repeats))
        print_table(["Measure", "probestore", "Beside", "Times as fast", "Target", "Peaks, GB"], rows)
    print()
    print_table(["Also", ""], FACTS.items())
    print()
    means = []
    for name, by_metric in ACCURACIES.items():
        means.append([name, *(f"{100 * np.mean(by_metric[metric]):.2f}" for metric in METRICS)])
    print_table(["Test, %, mean of the layers", "Accuracy", "Control accuracy"], means)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default=",".join(COMPARISONS), help="Some of %(default)s.")
    given = parser.parse_args()
    main(given.repeats, given.only.split(","))
