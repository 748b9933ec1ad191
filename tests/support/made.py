"""Corpora and stores that tests make up, and ways to read them back."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

from probestore.analysis.comparison.findings_tests import compare_all_models
from probestore.api.store import open_repository
from probestore.cli import app
from probestore.core.settings.study_loading import load_study
from probestore.extract.corpora.loading import load_corpora
from probestore.reports.narrowing import NarrowedRepository, ReportFilter
from probestore.reports.outline import build_report
from probestore.store import marker, versions
from probestore.store.items import Items, text_hash
from probestore.store.records import Lineage, Weights
from probestore.store.vectors.groups import Group
from probestore.store.vectors.writer import GroupWriter

REPOSITORY = Path(__file__).parents[2]
SIZES = {"train": 1500, "dev": 300, "test": 500}


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def blocks(page, language):
    """The code in a page of the manual."""
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def conll(sentences, tag=lambda word: "NOUN" if len(word) % 2 else "VERB"):
    return "".join("".join(f"{word}\t{tag(word)}\n" for word in words) + "\n" for words in sentences)


def read_corpus(data, **settings):
    """Each table that `extract` would run, by language and split."""
    splits, unavailable = load_corpora(load_study(None, {"data": data, **settings}))
    assert not unavailable
    return {(split.language, split.name): split.table for split in splits}


def plant(
    root, table, vectors, *, model="m", language="swa", split="test", unit="word", block_rows=256, empty=(), **facts
):
    """Store `vectors` (layer, row, dim) as if a model had given them for `table`.

    `facts` are its `pooling`, `precision` and `model_kind`, whether it is a `decoder`, and what it was `trained_on`.
    """
    items = Items("made", language, split, unit, text_hash(table))
    depth, rows, dim = np.shape(vectors)
    identity, blueprint = {"revision": "1"}, {"twin": "", "decoder": facts.get("decoder", False)}
    provenance = {"baseline": "", "blueprint": blueprint, "normalised": False, "precision": facts.get("precision", "")}
    if "model_kind" in facts:
        provenance |= {"model_kind": facts["model_kind"], "languages": facts.get("trained_on", [])}
    place = (model, "made", language, split, unit, facts.get("pooling", "first"), items.text_hash)
    group = Group(*place, identity, rows, dim, depth, block_rows, provenance=provenance)
    marker.write(root)
    items.write(root, table, {}, "")
    writer = GroupWriter(root, group, range(depth))
    writer.begin({})
    for block, layers in writer.missing_layers().items():
        span = group.block(block)
        empty_in_block = [row - span.start for row in empty if span.start <= row < span.stop]
        writer.write(block, layers, np.asarray(vectors)[layers, span], empty_in_block, {})
    writer.publish({})


def words_table(texts, words_a_sentence=5, **labels):
    return pd.DataFrame({"sentence": np.arange(len(texts)) // words_a_sentence, "text": texts, **labels})


def plant_tags(root, model="m", language="swa", noise=0.1, shift=0.0, tags=("NOUN", "VERB", "ADJ")):
    """Layer 0 is noise, and layer 1 holds the tag."""
    for seed, (split, size) in enumerate(SIZES.items()):
        random = np.random.default_rng(seed)
        codes = random.integers(len(tags), size=size)
        vectors = random.normal(size=(2, size, 8))
        vectors[1] = np.eye(8)[codes] + noise * vectors[1] + shift * np.eye(8)[0]
        table = words_table([f"{split}{n}" for n in range(size)], pos=np.array(tags)[codes])
        plant(root, table, vectors, model=model, language=language, split=split)


def plant_layers(root, noises, model="m", *, train=1500, seed=0, **facts):
    """Each layer holds the tag under its own noise. Every model gets the same words, and noise of its own `seed`."""
    for number, (split, size) in enumerate((SIZES | {"train": train}).items()):
        codes = np.random.default_rng(number).integers(3, size=size)
        noise = np.random.default_rng([seed, number]).normal(size=(len(noises), size, 8))
        table = words_table([f"{split}{n}" for n in range(size)], pos=np.array(["NOUN", "VERB", "ADJ"])[codes])
        plant(root, table, np.eye(8)[codes] + noise * np.reshape(noises, (-1, 1, 1)), model=model, split=split, **facts)


def put_in_series(root, steps, series="run", **facts):
    """Make planted models, given with their steps, the checkpoints of a run."""
    with versions.editing(root) as names:
        for model, step in steps.items():
            names.activate_model(model, Weights("1", "", lineage=Lineage(series, step, **facts)))


def vectors_in(root):
    """Every group's array, read with plain xarray."""
    folders = sorted(path.parent for path in root.glob("vectors/*/*/*/*.zarr/zarr.json"))
    opened = {path.relative_to(root).as_posix(): xr.open_zarr(path, consolidated=False) for path in folders}
    return {name: group["vectors"].sortby("layer").to_numpy() for name, group in opened.items()}


def assert_same_vectors(root, expected):
    found = vectors_in(root)
    assert list(found) == list(expected) != []
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=2e-3, rtol=2e-3, equal_nan=False)


def stamps(root, pattern="**/*"):
    return {
        path: path.stat().st_mtime_ns for path in root.glob(pattern) if path.is_file() and ".locks" not in path.parts
    }


def cell_stamps(root, pattern):
    """As `stamps`, by cell rather than by path, since an upgrade moves cells."""
    found = {(path.parent.name, path.name, time) for path, time in stamps(root, f"results/{pattern}/**/*").items()}
    assert found
    return found


def value(rows, metric, **where):
    """The one value of `metric` in results."""
    for name, wanted in {"metric": metric, **where}.items():
        rows = rows[rows[name] == wanted]
    return rows["value"].item()


def report_of(root):
    """The store's report, before it is written out."""
    return build_report(NarrowedRepository(open_repository(root).freeze(), ReportFilter()), True, compare_all_models)


def sections_of(root):
    return report_of(root).sections


def first_finding(root):
    return sections_of(root)[0].answers[0].statement.text


def command(*arguments, **options):
    line = [sys.executable, str(REPOSITORY / "cli.py"), *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=600, check=False, **options)


def said(*arguments):
    """What a command prints, with its warnings."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def invoke(*arguments):
    finished = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert finished.exit_code == 0, finished.output
    return finished.stdout


def real(relative):
    path = Path(os.environ.get("PROBESTORE_DATA", "unset"), relative)
    if not path.exists():
        pytest.skip(f"PROBESTORE_DATA does not hold {relative}")
    return path


def downloadable(name):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(name, "config.json")
    except Exception as error:
        pytest.skip(f"{name} cannot be downloaded ({type(error).__name__})")
    return name
