"""Corpora and models that clash in name, small enough to extract and probe in a fraction of a second."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from made import conll, invoke, write

from probestore import api

WORDS = ["na", "kwa", "ya", "the", "of", "and", "le", "de", "est", "watu", "market", "school"]
SIZES = {"train": 24, "dev": 8, "test": 12}
QUICK = {"workers": 0, "probe": {"kind": "linear", "name": "quick", "max_epochs": 3}}


def corpus(folder, text=0, labels=0, languages=("swa", "xho"), splits=SIZES):
    """Each `text` has other sentences, and each `labels` other tags on them."""
    for number, language in enumerate(languages):
        for split in splits:
            random = np.random.default_rng([text, number, SIZES[split]])
            sentences = random.choice(WORDS, (SIZES[split], 6)).tolist()
            tagged = conll(sentences, lambda word: ["NOUN", "VERB", "ADP"][WORDS.index(word) // (1 + labels) % 3])
            write(Path(folder, language, f"{split}.txt"), tagged)
    return Path(folder)


def extract(model, data, **given):
    return api.extract(models=model, data=data, **{"tasks": "pos", "precision": "fp32"} | given)


def analyse(tasks="pos", **given):
    return api.analyse(tasks=tasks, **QUICK | {"seeds": 1} | given)


def overwrite(folder, source):
    """Save another model's files over a folder's, in place, as a training job does."""
    for path in Path(source).iterdir():
        shutil.copyfile(path, Path(folder, path.name))


def same(found, expected):
    assert len(expected)
    pd.testing.assert_frame_equal(found.reset_index(drop=True), expected.reset_index(drop=True))


def follow(advice, *flags):
    """Run each `probestore extract` that a message gives, with any further flags."""
    commands = [text for text in str(advice).split("`") if text.startswith("probestore extract")]
    assert commands
    for command in commands:
        invoke(*shlex.split(command)[1:], *flags)
