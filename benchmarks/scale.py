"""Time and memory at one and at ten times a MasakhaNER language, and `info` on 1,000 groups.

python benchmarks/scale.py
"""

import os
import shutil
import tempfile
from pathlib import Path

from measuring import command, print_table, read_words, write_conll
from synthetic import random_corpus, random_model

SIZES = (2_500, 250_000, 2_500_000)
DIM = 256
POOLINGS = [flag for name in ("first", "last", "mean", "first-piece") for flag in ("--pooling", name)]


def main() -> None:
    words, rows = read_words("masakhapos", "xho"), []
    model = random_model(Path("model"), words["text"], layers=1, dim=DIM, vocabulary=2000)
    # A fixed number of epochs, so that the sizes compare.
    Path("study.toml").write_text("seeds = 1\nlayers = '1'\nworkers = 1\n[probe]\nmax_epochs = 2\n")
    for size in SIZES:
        corpus = write_conll(Path(f"corpus-{size}", "xho"), random_corpus(words, size))
        runs = command("extract", "--data", corpus, "--model", model), command("analyse", "--task", "pos")
        figures = [text for run in runs for text in (f"{run.seconds:.0f} s", f"{run.peak_bytes / 1e9:.2f} GB")]
        rows.append([f"{size:,}", *figures, f"{size * DIM * 4 / 1e9:.2f} GB"])
        shutil.rmtree("features")
    print_table(["Words", "Extraction", "Its peak memory", "Probes", "Their peak memory", "A layer as float32"], rows)
    for number in range(84):
        write_conll(Path("many", f"dialect{number}"), random_corpus(words, 500))
    command("extract", "--data", "many", "--model", model, *POOLINGS)
    listed = command("info", "--format", "csv").output.count("\n") - 1
    print(f"\ninfo on {listed:,} groups: {command('info').seconds:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
