"""How often intervals hold the truth, and how often a test finds what is not there, where the truth is known.

    python benchmarks/simulations.py [documents] [folds] [regression] [conditional] [erasure]

Each trial is a made-up corpus with made-up vectors or, for erasure, made-up labels. It goes through the public calls
with their default probe. With no name, all five run.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import probestore
from probestore import api

TRIALS = 200
SEEDS = (3, 10)
# The sizes of the test documents of Wolof-WTB, at a twentieth.
UNEVEN_DOCUMENTS = [34, 17, 43, 16, 55, 176, 11, 27, 32, 71, 24, 29]

Outcomes = Iterator[tuple[str, float]]  # What was measured in one trial, by name.
Random = np.random.Generator


def corpus(labels: NDArray[Any], sizes: dict[str, int], **columns: Any) -> pd.DataFrame:
    texts = [f"text {number}" for number in range(len(labels))]
    return pd.DataFrame(
        {"text": texts, "kind": labels, "split": np.repeat(list(sizes), list(sizes.values())), **columns}
    )


def store_vectors(name: str, vectors: NDArray[Any], data: pd.DataFrame, **settings: Any) -> None:
    api.import_vectors(name, vectors, data=data, language="swa", quiet=True, **settings)


def analyse(task: str, metric: str, **settings: Any) -> pd.Series:
    """Return the best row of one metric, for the first model."""
    rows = api.analyse(task=task, workers=0, twin=False, quiet=True, **settings)[task]
    return rows[rows["metric"] == metric].iloc[0]


def holds(row: pd.Series, truth: float) -> bool:
    return bool(row["low"] <= truth <= row["high"])


def documents(random: Random) -> Outcomes:
    """Two models each give the class away, but are wrong on a share of each document, which averages a fifth."""
    sizes = {"train": 200, "dev": 60, "test": sum(UNEVEN_DOCUMENTS)}
    names = np.repeat(np.arange(38), [10] * 26 + UNEVEN_DOCUMENTS)
    classes = random.integers(2, size=len(names))
    data = corpus(np.array(["a", "b"])[classes], sizes, document=[f"d{name}" for name in names])
    for model in ("one", "other"):
        is_wrong = random.random(len(names)) < random.beta(2, 8, 38)[names]
        store_vectors(model, np.eye(2)[classes ^ is_wrong] + random.normal(0, 0.05, (len(names), 2)), data)
    for seeds in SEEDS:
        yield f"covered, {seeds} seeds", holds(analyse("kind", "accuracy", seeds=seeds), 0.8)
        yield f"a difference is found, {seeds} seeds", api.compare("kind", ["one", "other"])["p"].item() < 0.05


def folds(random: Random) -> Outcomes:
    """Five folds of 200 sentences, at three layers whose classes lie 0, 0.5 and 2 standard deviations apart."""
    classes, vectors = random.integers(2, size=200), random.normal(size=(3, 200, 16))
    vectors[:, :, 0] += np.outer([0, 0.5, 2], classes)
    store_vectors("m", vectors, corpus(np.array(["a", "b"])[classes], {"test": 200}), folds=5)
    analyse("kind", "accuracy", folds=5, seeds=1)
    rows = api.results("kind", metric="accuracy", split="test")
    for signal, (_, row) in zip(("no", "a weak", "a strong"), rows.iterrows(), strict=True):
        yield from ((f"{signal} signal: {name}", row[name]) for name in ("value", "low", "high"))


def regression(random: Random) -> Outcomes:
    """A log-normal signal under noise, and the exponential of a normal one. The truth is the R² on new items."""

    def draw(count: int) -> dict[str, tuple[NDArray[Any], NDArray[Any]]]:
        vectors, noise = random.normal(size=(count, 4)), random.normal(size=count)
        skewed = np.column_stack([np.exp(vectors[:, 0]), vectors[:, 1:]])
        return {
            "added": (skewed, skewed[:, 0] + noise),
            "exponential": (vectors, np.exp(0.8 * vectors[:, 0] + 0.6 * noise)),
        }

    sample, population = draw(500), draw(100_000)
    for name, (vectors, numbers) in sample.items():
        store_vectors("m", vectors, corpus(numbers, {"train": 300, "dev": 100, "test": 100}), corpus=name)
        row = analyse("kind", "r2", seeds=1, corpus=name)
        truth = probestore.open_store().probe("kind", corpus=name).score(*population[name])
        yield f"covered, {name}", holds(row, truth)


def conditional(random: Random) -> Outcomes:
    """Layer 0 gives one of the label's two bits. The others hold noise, a noisy copy, and a quarter of a bit."""
    sizes, width = {"train": 600, "dev": 200, "test": 400}, 32
    first, second = random.integers(2, size=(2, sum(sizes.values())))
    vectors = random.normal(size=(4, len(first), width))
    vectors[0, :, 0] += 2 * first
    vectors[2] += vectors[0]
    vectors[3, :, 0] += 1.29 * second  # Two normal distributions so far apart tell 0.25 bits.
    store_vectors("m", vectors, corpus(np.array(list("abcd"))[2 * first + second], sizes))
    for seeds in SEEDS:
        analyse("conditional", "information", of="kind", seeds=seeds, layers=[1, 2, 3])
        noise, copy, planted = (
            row for _, row in api.results("conditional", metric="information", split="test").iterrows()
        )
        yield f"found in noise, {seeds} seeds", not holds(noise, 0)
        yield f"found in a copy, {seeds} seeds", not holds(copy, 0)
        yield f"hundredths of a bit in noise, {seeds} seeds", noise["value"]
        yield f"share of 0.25 bits recovered, {seeds} seeds", planted["value"] / 0.25


def erasure(random: Random) -> Outcomes:
    """A small decoder with random weights, and a label that is itself an arbitrary grouping of the words."""
    import tokenizers
    import transformers

    words = [f"w{number}" for number in range(60)]
    vocabulary = {word: number for number, word in enumerate(["<s>", *words])}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<s>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    transformers.logging.disable_progress_bar()
    transformers.set_seed(0)
    shape = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 32, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.GPT2Config(vocab_size=len(vocabulary), initializer_range=0.3, **shape)
    transformers.GPT2LMHeadModel(config).save_pretrained("model")
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>").save_pretrained("model")

    drawn, sentences = random.integers(len(words), size=1600), np.arange(1600) // 8
    tags = random.choice(["A", "B", "C"], len(words))[drawn]
    splits = np.array(["train", "dev", "test"])[np.searchsorted([80, 90], sentences, "right")]
    data = pd.DataFrame({"sentence_id": sentences, "word": np.array(words)[drawn], "pos": tags, "split": splits})
    for seeds in SEEDS:
        rows = api.erase(model="model", data=data, language="swa", task="pos", layers=1, seeds=seeds, quiet=True)
        yield f"found, {seeds} seeds", not holds(rows[rows["metric"] == "effect"].iloc[0], 0)


def run(simulation: Callable[[Random], Outcomes]) -> pd.Series:
    """Return the mean of each outcome, in per cent."""
    outcomes = []
    for trial in range(TRIALS):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            outcomes.append(dict(simulation(np.random.default_rng(trial))))
    table = pd.DataFrame(outcomes, dtype=float)
    # Where the truth is what the method scores on average, it is known only after all the trials.
    with_intervals = [column.removesuffix(": value") for column in table if column.endswith(": value")]
    for name in with_intervals:
        value, low, high = (table.pop(f"{name}: {part}") for part in ("value", "low", "high"))
        table[f"{name}: accuracy"] = value
        table[f"{name}: covered"] = (low <= value.mean()) & (value.mean() <= high)
    return 100 * table.mean()


if __name__ == "__main__":
    for simulation in (documents, folds, regression, conditional, erasure):
        if simulation.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"{simulation.__name__}\n{run(simulation).round(1).to_string()}\n", flush=True)
