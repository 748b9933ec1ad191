"""A store that the first release wrote, with every kind of result."""

import io
import json
import re
from pathlib import Path

import pandas as pd
import pytest
from made import cell_stamps, invoke, stamps
from released import ANALYSED, FORMAT_1, tables, unpack

from probestore import ProbestoreError, api
from probestore.store.query import DESCRIPTIVE

pytestmark = pytest.mark.slow


@pytest.fixture
def root(tmp_path):
    return unpack(FORMAT_1, tmp_path)


def released_and_found(root, folder):
    """Each table's name, what the release gave, and what is given now."""
    expected, found = {path.stem: path for path in folder.glob("*.csv")}, tables(root)
    assert len(expected) > 50
    for name, path in expected.items():
        yield name, pd.read_csv(path), pd.read_csv(io.StringIO(found[name].to_csv(index=False)))


def assert_same_tables(root, folder):
    """Warnings are added, and comparisons are corrected."""
    for name, old, new in released_and_found(root, folder):
        if name.endswith(".compare"):
            keys = ["language", "pooling", "metric"]
            assert sorted(new[keys].to_numpy().tolist()) == sorted(old[keys].to_numpy().tolist())
            assert set(old) <= set(new)
            assert_same_values(old, new, [*keys, "layer", "other_layer"], "difference")
            continue
        pd.testing.assert_frame_equal(*(rows.drop(columns="warning", errors="ignore") for rows in (new, old)), obj=name)
        for before, now in zip(old.get("warning", []), new.get("warning", []), strict=False):
            assert pd.isna(before) or before in now


def assert_same_values(old, new, keys, column):
    both = old.merge(new, on=keys)
    assert both[f"{column}_y"].tolist() == pytest.approx(both[f"{column}_x"].tolist(), nan_ok=True)
    return len(both)


def test_it_gives_the_tables_that_the_release_gave_and_is_only_read(root, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]}
    assert api.verify().empty
    assert_same_tables(root, tmp_path / "tables")
    assert "Set aside" not in invoke("info")
    assert {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]} == before


def test_an_upgrade_that_is_interrupted_loses_nothing(root, tmp_path, monkeypatch):
    stored, rename, moves = cell_stamps(root, "*/*"), Path.rename, []

    def interrupted(path, target):
        if len(moves) == 150:
            raise KeyboardInterrupt
        moves.append(rename(path, target))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", interrupted)
        api.prune(vectors=True)
    assert json.loads((root / "probestore.json").read_text()) == {"format": 3}
    assert list(root.glob("results/*/*/*/cell.json"))
    assert_same_tables(root, tmp_path / "tables")
    api.prune(vectors=True)
    assert not list(root.glob("results/*/*/*/cell.json"))
    assert cell_stamps(root, "*/*") == stored
    assert api.verify().empty


def test_it_knows_its_own_task_without_the_study_and_says_how_to_make_its_pruned_vectors(root):
    Path("study.toml").unlink()
    given = {"tasks": "tag", "models": "one", "languages": "swa", "layers": "2", "poolings": "first", "workers": 0}
    assert len(api.analyse(**given, seeds=2)["tag"])
    api.prune(vectors=True)
    with pytest.raises(ProbestoreError, match="probestore extract --model one=FOLDER --data sample --corpus sample"):
        api.analyse(**given, seeds=3)


def test_its_copy_gives_them_too(root, tmp_path):
    api.copy(to="copy")
    assert_same_tables(tmp_path / "copy", tmp_path / "tables")


def test_analysing_it_again_brings_every_result_up_to_date_from_the_stored_vectors(root, tmp_path):
    stored, vectors = cell_stamps(root, "*/*"), stamps(root, "vectors/**/*")
    for settings in ANALYSED:
        api.analyse(**settings, workers=0)
    assert stored <= cell_stamps(root, "*/*")
    assert stamps(root, "vectors/**/*") == vectors
    for name, old, new in released_and_found(root, tmp_path / "tables"):
        if name.endswith(".results"):
            assert "earlier method" not in new.to_csv(), name
            keys = [key for key in old if key not in DESCRIPTIVE or key in ("split", "metric")]
            if name == "retrieval.results":  # Wins that were counted as ties are now wins.
                both = old.merge(new, on=keys)
                assert len(both) == len(old)
                assert (both["value_y"] >= both["value_x"] - 1e-9).all()
            elif "probe" not in old and name != "finetune.results":  # Probes are now trained otherwise.
                assert assert_same_values(old, new, keys, "value") == len(old), name
            elif name != "pooling.results":  # Its rows name the layers that it chose.
                assert len(old.merge(new, on=keys)) == len(old), name


def test_its_report_has_a_section_for_each_analysis(root):
    page = api.report().read_text("utf-8")
    assert re.findall(r'<section .* data-name="(.*?)"', page) == [
        "findings",
        *("pos", "ner", "topic", "entity-type", "tag", "language", "retrieval", "transfer", "mdl", "pooling"),
        *("finetune", "generation", "coverage", "audit", "methods"),
    ]
    assert re.search(r"chosen on dev, [^.]*by selectivity for [^.]*tag", page)
