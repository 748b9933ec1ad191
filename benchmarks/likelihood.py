"""Scoring SIB-200's Swahili test beside minicons, and the peak memory as the corpus grows.

    python benchmarks/likelihood.py [causal] [masked] [memory]

Times are of whole commands, in fp32. minicons gets its sentences sorted by length, in the best of a few batch sizes.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import MODEL, Run, command, install_peers, peer, print_table

import probestore
from probestore.core.settings.study import Study
from probestore.extract.corpora.loading import load_corpora

MODELS = {"causal": "HuggingFaceTB/SmolLM2-135M", "masked": MODEL}
BATCH_SIZES = {"causal": (4, 8, 32), "masked": (1,)}  # A masked model's one sentence is a batch of its masked copies.
CORPUS_SIZES = (1_000, 4_000, 16_000)


def read_swahili(*splits: str) -> list[str]:
    loaded, _ = load_corpora(Study(data="sib200", languages=["swa"], splits=list(splits)))
    return [text for split in loaded for text in split.table["text"]]


def score(model: str, texts: list[str], folder: Path) -> Run:
    """Score texts as a file of lines, which has no pivot to run beside it."""
    folder.mkdir()
    (folder / "swa.txt").write_text("\n".join(texts), "utf-8")
    return command("likelihood", "--model", model, "--data", folder / "swa.txt", "--store", folder / "features")


def beside_minicons(scoring: str, folder: Path) -> list[str]:
    model = MODELS[scoring]
    ours = score(model, read_swahili("test"), folder)
    runs = {size: peer("likelihood", model, scoring, size, folder / "swa.txt") for size in BATCH_SIZES[scoring]}
    size, theirs = min(runs.items(), key=lambda entry: entry[1].seconds)
    sentences = probestore.open_store(folder / "features").table("likelihood", "sentences")
    largest_gap = np.abs(sentences["bits"] - json.loads(theirs.output)).max()
    return [
        model,
        f"{ours.seconds:.0f} s, {ours.peak_bytes / 1e9:.1f} GB",
        f"{theirs.seconds:.0f} s, {theirs.peak_bytes / 1e9:.1f} GB, in batches of {size}",
        f"{theirs.seconds / ours.seconds:.1f}",
        f"{largest_gap:.4f}",
    ]


def save_small_model(folder: Path) -> str:
    """Save a random decoder of one layer. A large model's own memory would hide any growth."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODELS["causal"])
    config = transformers.GPT2Config(vocab_size=len(tokenizer), n_layer=1, n_embd=32, n_head=2)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def measure_memory(model: str, size: int, folder: Path) -> list[str]:
    swahili = read_swahili()
    # Each is numbered, since a repeated text would be run only once.
    run = score(model, [f"{number}. {swahili[number % len(swahili)]}" for number in range(size)], folder)
    return [f"{size:,}", f"{run.seconds:.0f} s", f"{run.peak_bytes / 1e9:.2f} GB"]


def main() -> None:
    parts = sys.argv[1:] or [*MODELS, "memory"]
    install_peers()
    with tempfile.TemporaryDirectory() as name:
        header = ["Model", "probestore", "minicons", "Times as fast", "Largest gap in a sentence's bits"]
        print_table(header, [beside_minicons(scoring, Path(name, scoring)) for scoring in MODELS if scoring in parts])
        if "memory" in parts:
            small_model = save_small_model(Path(name, "small"))
            rows = [measure_memory(small_model, size, Path(name, str(size))) for size in CORPUS_SIZES]
            print_table(["Sentences", "Time", "Peak memory"], rows)


if __name__ == "__main__":
    main()
