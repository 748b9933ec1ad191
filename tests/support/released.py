"""Stores that a release wrote, kept with the tables that it read from them.

Run this file with a release installed to make its archive: `python released.py format-1-results.tar.xz`.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir, suppress
from functools import cache
from pathlib import Path
from unittest import mock

import probestore
from probestore import ProbestoreError, api

FORMAT_1 = Path(__file__).parents[1] / "store" / "format-1-results.tar.xz"
# What `make` analysed, for tests that repeat it.
STUDY = """
languages = ["eng", "swa"]
layers = "0,2"
seeds = 2
umap_layers = "2"
[task.tag]
column = "pos"
"""
ANALYSED = [
    {"tasks": ["pos", "ner", "topic", "language", "retrieval"]},
    {"tasks": ["entity-type", "tag", "transfer", "mdl"], "models": ["one"], "poolings": ["first"]},
    {"tasks": ["pooling"], "models": ["one"]},
]
# A made-up atlas, since the real one is not ours to keep.
GLOTTOLOG = """ID,Name,Macroarea,ISO639P3code,Level,Countries,Family_ID,Language_ID,Last_Year_Of_Documentation
family1,Atlantic-Congo,,,family,,,,
language1,Swahili,Africa,swh,language,KE,family1,,
language2,Xhosa,Africa,xho,language,ZA,family1,,
"""
SQUARE = {"type": "Polygon", "arcs": [[0]], "id": "404", "properties": {"name": "Kenya"}}
SHAPES = {
    "type": "Topology",
    "arcs": [[[34, -4], [34, 4], [41, 4], [41, -4], [34, -4]]],
    "objects": {"countries": {"type": "GeometryCollection", "geometries": [SQUARE]}},
}


def made_up_atlas():
    """While this is entered, `coverage` reads the made-up atlas from the current folder."""
    Path("languages.csv").write_text(GLOTTOLOG)
    Path("countries-50m.json").write_text(json.dumps(SHAPES))
    return mock.patch("probestore.extract.corpora.downloads.fetch", lambda name: Path(Path(name).name))


def tables(root):
    """Every table that the public calls give, by name."""
    store = probestore.open_store(root)
    found = {"catalog": store.catalog()}
    for task in [*store.tasks(), "audit"]:
        found[f"{task}.results"] = store.results(task)
        # The releases gave each pooling's best layer, and no other layer's score beside it.
        poolings = sorted(set(found[f"{task}.results"].get("pooling", ())) - {""})
        each = {"pooling": poolings} if poolings[1:] else {}
        found[f"{task}.best"] = store.results(task, best=True, **each).filter(regex="^(?!peak)")
        for name in set(store.tables(task)) - {"draws"}:  # Those are large, and behind every comparison.
            with suppress(ProbestoreError):  # The first release listed a table that it could not give.
                found[f"{task}.table-{name}"] = store.table(task, name, best=True, **each)
        with suppress(ProbestoreError):
            found[f"{task}.predictions"] = store.predictions(task, **each)
        with suppress(ProbestoreError):
            found[f"{task}.compare"] = api.compare(task, ["one", "two"], store=root, **each)
    return found


def unpack(archive, folder):
    """Gives `features`, `study.toml` and `tables` in `folder`."""
    shutil.copytree(_unpack_once(archive).name, folder, dirs_exist_ok=True)
    return folder / "features"


@cache
def _unpack_once(archive):
    """Return a temporary folder with the archive's files. Copying them takes a fifth of the time of unpacking."""
    unpacked = tempfile.TemporaryDirectory()
    with tarfile.open(archive) as packed:
        packed.extractall(unpacked.name, filter="data")
    return unpacked


def make(archive):
    from tiny import build

    Path("study.toml").write_text(STUDY)
    one, two = (build(Path(name), seed=seed, hidden_size=8) for seed, name in enumerate(["one", "two"]))
    small = {"max_train_sentences": 40, "precision": "fp32"}
    api.extract(models=[one], poolings=["first", "mean"], trained_on=["eng"], **small)
    api.extract(models=[two], poolings=["first"], **small)
    for settings in ANALYSED:
        api.analyse(**settings)
    api.finetune(models=[one], tasks=["ner"], languages=["swa"], epochs=20, learning_rate=0.03, **small)
    api.generate(models=[build(Path("writer"), "gpt2")], languages=["eng"], samples=2, max_new_tokens=8)
    with made_up_atlas():
        api.coverage(models=["one"], trained_on=["swa", "qqq"], store="features")
    Path("tables").mkdir()
    for name, table in tables("features").items():
        table.to_csv(f"tables/{name}.csv", index=False)
    shutil.rmtree("features/.locks")
    with tarfile.open(archive, "w:xz") as packed:
        for name in ("features", "study.toml", "tables"):
            packed.add(name)


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        make(target)
