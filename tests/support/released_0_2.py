"""A store that version 0.2.0 wrote, with every kind of result, its models, and the tables that it read from it.

Run this file with that version installed to make the archive.
"""

import shutil
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import treebanks
from released import made_up_atlas, tables

from probestore import api

ARCHIVE = Path(__file__).parents[1] / "store" / "release-0.2.0.tar.xz"
STUDY = """
layers = "0,2"
seeds = 1
umap_layers = "2"
[task.position]
column = "head"
metric = "r2"
"""
SAMPLE = {"languages": ["eng", "swa"], "max_train_sentences": 30}
# How each model was extracted. `writer` is a decoder whose tokenizer adds no start token.
EXTRACTED = {
    "one": {"models": "./one", "poolings": ["first", "mean"], "precision": "fp32"},
    "two": {"models": "./two", "poolings": ["first"], "precision": "fp32"},
    "writer": {"models": "./writer", "tasks": ["pos", "language"], "precision": "fp32"},
    "run": {"models": "./run", "tasks": ["pos"]},  # On a CPU where `auto` took bf16.
}


def build_models():
    from tiny import build

    build(Path("one"), seed=0, hidden_size=8)
    build(Path("two"), seed=1, hidden_size=8)
    build(Path("writer"), "gpt2", n_embd=8)
    for step in (1, 2):
        build(Path(f"run/checkpoint-{step}"), seed=10 + step, hidden_size=8)


def analyse_everything():
    quick = {"workers": 0, "probe": {"max_epochs": 3}}
    of_one = {"models": "one", "poolings": "first", "languages": "swa", "layers": "2"}
    api.analyse(tasks=["pos", "similarity"], languages="swa", **quick)
    api.analyse(tasks=["language", "retrieval"], layers="2", **quick)
    api.analyse(tasks=["ner", "topic"], languages="swa", layers="2", poolings="first", models=["one", "two"], **quick)
    api.analyse(tasks=["entity-type", "mdl", "conditional"], **of_one, **quick)
    api.analyse(tasks="transfer", models="one", poolings="first", layers="2", **quick)
    api.analyse(tasks="pooling", models="one", languages="swa", **quick)
    api.analyse(tasks="pos", train_sentences=[10], **of_one, **quick)
    api.analyse(tasks="pos", probe="ridge", workers=0, **of_one)
    treebanks.stored(Path("banks"), sizes={"train": 40, "dev": 20, "test": 20}, model="imported")
    api.analyse(tasks=["tree", "relation", "morphology", "position"], models="imported", layers="2", **quick)
    api.analyse(tasks="relation", models="imported", layers="2", folds=3, **quick)


def make():
    Path("study.toml").write_text(STUDY)
    build_models()
    for settings in EXTRACTED.values():
        api.extract(**settings, **SAMPLE)
    analyse_everything()
    swahili = SAMPLE | {"languages": "swa", "precision": "fp32"}
    api.finetune(models="./one", tasks="pos", epochs=1, **swahili)
    api.erase(models="./writer", tasks="pos", **swahili)
    api.generate(models="./writer", languages="eng", samples=2, max_new_tokens=8, precision="fp32")
    with made_up_atlas():
        api.coverage(models="one", trained_on=["swa"], store="features")
    Path("tables").mkdir()
    for name, table in tables("features").items():
        table.to_csv(f"tables/{name}.csv", index=False)
    shutil.rmtree("features/.locks")
    with tarfile.open(ARCHIVE, "w:xz") as packed:
        for name in ("features", "study.toml", "tables", "one", "two", "writer", "run"):
            packed.add(name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        make()
