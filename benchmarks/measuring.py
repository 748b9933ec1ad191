"""Timing whole commands, and what the benchmarks share."""

import statistics
import subprocess
import sys
import sysconfig
import tarfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import chain
from pathlib import Path

import pandas as pd

REPOSITORY = Path(__file__).parents[1]
MODEL = "FacebookAI/xlm-roberta-base"
PEERS = REPOSITORY / ".venv-peers"
# On Linux a process inherits its parent's peak memory, so a small one stands between us and the command.
_LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(f"\\n{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}", file=sys.stderr)
sys.exit(status)
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int  # Of the largest process.
    output: str


def timed(*line: object) -> Run:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", _LAUNCHER, *map(str, line)], capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if done.returncode:
        raise SystemExit(f"{line} failed:\n{done.stderr[-2000:]}")
    print(f"{seconds:7.1f} s ", *line[1:], file=sys.stderr)
    return Run(seconds, int(done.stderr.split()[-1]) * (1 if sys.platform == "darwin" else 1024), done.stdout)


def command(*arguments: object) -> Run:
    return timed(sys.executable, "-m", "probestore.cli", *arguments)


def unpack_commit(commit: str, requirements: Sequence[str] = ()) -> Path:
    """Put an earlier commit in a folder of that name, with the libraries that only it needs. Return its PYTHONPATH."""
    folder = Path(commit).resolve()
    archive = subprocess.run(["git", "archive", commit], cwd=REPOSITORY, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=BytesIO(archive)) as packed:
        packed.extractall(folder / "probestore", filter="data")
    if requirements:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(folder)]
        subprocess.run([*pip, *requirements], check=True)
    return folder


def command_at(commit: str, *arguments: object) -> Run:
    """Time a command of an earlier commit, which `unpack_commit` has put in the working folder."""
    return timed("env", f"PYTHONPATH={Path(commit).resolve()}", sys.executable, "-m", "probestore.cli", *arguments)


def peer(*arguments: object) -> Run:
    return timed(PEERS / "bin" / "python", Path(__file__).with_name("peers.py"), *arguments)


def install_peers() -> None:
    """In an environment of their own that borrows our libraries, so that both sides run the same torch."""
    if not (PEERS / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
        next(PEERS.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(sysconfig.get_path("purelib"))
        packages = ["neurox==1.0.9", "minicons==0.3.39", "h5py", "pillow", "wonderwords"]
        subprocess.run([PEERS / "bin" / "pip", "install", "--quiet", "--no-deps", *packages], check=True)
        (PEERS / "installed").touch()


def median_seconds(runs: Iterable[Run]) -> float:
    return statistics.median(run.seconds for run in runs)


def spread(runs: Sequence[Run]) -> str:
    seconds = [run.seconds for run in runs]
    return f"{median_seconds(runs):.1f} s" + (f" ({min(seconds):.1f}–{max(seconds):.1f})" if len(runs) > 1 else "")


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(row)} |", flush=True)


def read_words(data: object, language: str, task: str = "pos") -> pd.DataFrame:
    """A corpus's words, split after split, with sentences numbered throughout."""
    from probestore.core.settings.study import Study
    from probestore.extract.corpora.loading import load_corpora

    splits, _ = load_corpora(Study(data=str(data), languages=[language], tasks=[task]))
    words = pd.concat([split.table.assign(split=split.name) for split in splits], ignore_index=True)
    return words.assign(sentence=words.groupby(["split", "sentence"], sort=False).ngroup())


def write_conll(folder: Path, words: pd.DataFrame, column: str = "pos") -> Path:
    folder.mkdir(parents=True)
    for split, own in words.groupby("split"):
        ends = (own["sentence"].diff(-1) != 0).map({True: "\n\n", False: "\n"})
        (folder / f"{split}.txt").write_text("".join(own["text"] + "\t" + own[column] + ends), "utf-8")
    return folder


def write_lines(path: Path, words: pd.DataFrame) -> Path:
    path.write_text("".join(words.groupby("sentence")["text"].agg(" ".join) + "\n"), "utf-8")
    return path
