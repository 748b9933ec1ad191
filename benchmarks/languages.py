"""What each command costs as a corpus grows to SIB-200's 205 languages.

    python benchmarks/languages.py [FOLDER]

The languages are made up: each is a cipher of one of six in SIB-200, with its 1,004 translated sentences and topics.
The model is random and tiny, so what is left is the cost of having many languages. FOLDER keeps the stores.
"""

import os
import string
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import command, print_table
from synthetic import random_model

from probestore.core.settings.study import Study
from probestore.extract.corpora.loading import load_corpora

COUNTS = (41, 205)
REAL = ["eng", "fra", "spa", "swh", "xho", "som"]
TRANSFER = ("analyse", "--task", "transfer", "--of", "topic", "--probe", "ridge")
STEPS = {
    "`extract`": ("extract", "--task", "language", "--data", "sib", "--model", "../model", "--pooling", "mean"),
    "`transfer` of topics, one layer, ridge": (*TRANSFER, "--layers", 1),
    "`language`, one layer": ("analyse", "--task", "language", "--layers", 1, "--umap-layers", "none"),
    "`retrieval`, one layer": ("analyse", "--task", "retrieval", "--layers", 1),
    "`report`": ("report",),
}


def write_ciphers(folder: Path, real: list[dict[str, pd.DataFrame]], count: int) -> None:
    for number in range(count):
        letters = string.ascii_lowercase
        cipher = str.maketrans(letters, "".join(np.random.default_rng(number).permutation(list(letters))))
        own = folder / (f"language-{number}" if number else "eng")
        own.mkdir(parents=True)
        for split, table in real[number % len(real)].items():
            ciphered = table[["id", "topic"]].assign(text=table["text"].str.translate(cipher))
            ciphered.to_csv(own / f"{split}.csv", index=False)


def main(folder: Path) -> None:
    loaded = (load_corpora(Study(data="sib200", languages=[language], tasks=["topic"]))[0] for language in REAL)
    real = [{split.name: split.table for split in splits} for splits in loaded]
    random_model(folder / "model", pd.concat(own["test"] for own in real)["text"], layers=1, dim=64, vocabulary=2000)
    seconds: dict[str, list[float]] = {name: [] for name in STEPS}
    for count in COUNTS:
        write_ciphers(folder / str(count) / "sib", real, count)
        os.chdir(folder / str(count))
        for name, arguments in STEPS.items():
            seconds[name].append(command(*arguments).seconds)
    header = ["", *(f"{count} languages" for count in COUNTS)]
    print_table(header, ([name, *(f"{time:.0f} s" for time in own)] for name, own in seconds.items()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary).resolve())
