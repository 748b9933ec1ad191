"""A store that the first release wrote, with every kind of result."""

import io
import re
import shutil

import pandas as pd
import pytest
from made import stamps
from released import ANALYSED, FORMAT_1, tables, unpack

from probestore import api


@pytest.fixture
def root(tmp_path):
    return unpack(FORMAT_1, tmp_path)


def assert_same_tables(root, folder):
    expected = {path.stem: path for path in folder.glob("*.csv")}
    found = tables(root)
    assert len(expected) > 50
    for name, path in expected.items():
        pd.testing.assert_frame_equal(
            pd.read_csv(io.StringIO(found[name].to_csv(index=False))), pd.read_csv(path), obj=name
        )


def test_it_gives_the_tables_that_the_release_gave(root, tmp_path):
    assert api.verify().empty
    assert_same_tables(root, tmp_path / "tables")


def test_its_copy_gives_them_too(root, tmp_path):
    api.copy(to="copy")
    assert_same_tables(tmp_path / "copy", tmp_path / "tables")


def test_nothing_in_it_is_fitted_again(root):
    before = stamps(root)
    for settings in ANALYSED:
        api.analyse(**settings, workers=0)
    assert stamps(root) == before


def test_scoring_its_fits_again_gives_its_scores(root, tmp_path):
    for task in ("pos", "ner", "topic", "entity-type", "tag", "pooling", "finetune"):
        shutil.rmtree(root / "results" / task / "scores")
    for settings in ANALYSED:
        api.analyse(**settings, workers=0)
    assert_same_tables(root, tmp_path / "tables")


def test_its_report_has_a_section_for_each_analysis(root):
    page = api.report().read_text("utf-8")
    assert re.findall(r'<section .* data-name="(.*?)"', page) == [
        "findings",
        *("pos", "ner", "topic", "entity-type", "tag", "language", "retrieval", "transfer", "mdl", "pooling"),
        *("finetune", "generation", "coverage", "audit", "methods"),
    ]
    assert "For tag, the best layer was chosen by selectivity on dev." in page
