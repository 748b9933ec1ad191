"""The GPU tests, then extraction with XLM-R-large's architecture beside NeuroX. Needs no network.

    python benchmarks/gpu.py

NeuroX runs only if compare.py has installed it. `--device cpu --layers 2 --words 5000` tries the script out.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import PEERS, REPOSITORY, command, peer, print_table, read_words, write_conll, write_lines
from synthetic import random_corpus, random_model


def main(device: str, layers: int, size: int) -> None:
    # The other tests' conftest.py imports libraries that a GPU machine may lack.
    tests = ["tests/gpu", "--confcutdir", "tests/gpu"]
    subprocess.run([sys.executable, "-m", "pytest", "-q", *tests], cwd=REPOSITORY, check=True)
    sample = read_words("sample", "swa")
    words = random_corpus(sample, size)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = random_model(folder / "model", sample["text"], layers, dim=1024, vocabulary=250_002)
        given = ("--data", write_conll(folder / "swa", words), "--model", model, "--device", device)
        runs = {"probestore": command("extract", *given, "--store", folder / "store")}
        if (PEERS / "installed").exists():
            sentences = write_lines(folder / "sentences.txt", words)
            runs["NeuroX"] = peer("neurox", model, sentences, folder / "neurox.hdf5", device)
    ours = runs["probestore"].seconds
    rows = [(n, f"{r.seconds:.1f}", f"{size / r.seconds:,.0f}", f"{r.seconds / ours:.1f}×") for n, r in runs.items()]
    print_table([f"{size:,} words on {device}", "Seconds", "Words a second", "Time against probestore's"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--layers", type=int, default=24)
    parser.add_argument("--words", type=int, default=200_000, help="Each takes 150 kB of disk with NeuroX.")
    given = parser.parse_args()
    main(given.device, given.layers, given.words)
