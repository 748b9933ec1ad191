"""A user's own estimator: when it is refitted, and how it fails."""

import subprocess
import sys
import traceback

import pandas as pd
import pytest
from made import invoke, plant_tags, stamps, value, write
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LinearRegression

from probestore import ProbestoreError, api

SCRIPT = """
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from probestore import api

KEPT = 8
fits = 0

def narrowed(features):
    return features[:, :KEPT]

class Mine(ClassifierMixin, BaseEstimator):
    shift = 0

    def fit(self, features, labels):
        global fits
        fits += 1
        self.inner_ = RidgeClassifier().fit(narrowed(features), labels)
        return self

    def predict(self, features):
        return (self.inner_.predict(narrowed(features)) + self.shift) % 3

probe = make_pipeline(FunctionTransformer(lambda features: features * 1), Mine())
for _ in range(2):
    best = api.analyse(probe=probe, seeds=1, layers=1, workers=0)["pos"]
"""


@pytest.fixture
def root(tmp_path):
    plant_tags(tmp_path / "features")
    return tmp_path / "features"


def run(script):
    """As a notebook's cell."""
    found = {"__name__": "__main__"}
    exec(script, found)
    return found["fits"], value(found["best"], "accuracy")


@pytest.mark.parametrize(
    "change", [("+ self.shift", "+ 1"), ("shift = 0", "shift = 1"), ("KEPT = 8", "KEPT = 1"), (":KEPT]", "3:]")]
)
def test_a_redefined_estimator_is_refitted_and_an_unchanged_one_is_not(change, root):
    assert run(SCRIPT) == (2, 1)
    assert run("# A comment moves every line.\n" + SCRIPT) == (0, 1)
    fits, accuracy = run(SCRIPT.replace(*change))
    assert fits == 2
    assert accuracy < 0.8


def test_a_script_s_estimator_is_known_again_in_another_process_and_reaches_the_workers(root, tmp_path):
    def run_script(text):
        subprocess.run([sys.executable, write(tmp_path / "mine.py", text)], check=True, capture_output=True)
        return stamps(root), value(api.results("pos", best=True), "accuracy")

    script = SCRIPT.replace("probe=probe", "probe=Mine()").replace("workers=0", "workers=1")
    first = run_script(script)
    assert run_script(script) == first
    assert (first[1], run_script(script.replace("+ self.shift", "+ 1"))[1]) == (1, 0)


def test_force_refits_and_what_was_computed_from_the_old_fits_follows(root, tmp_path):
    changed = SCRIPT.replace("self.shift", 'int(open("shift").read())')
    write(tmp_path / "shift", "0")
    assert run(changed) == (2, 1)
    api.report()
    write(tmp_path / "shift", "1")
    assert run(changed) == (0, 1)
    assert run(changed.replace("workers=0", "workers=0, force=True")) == (4, 0)
    api.report()
    assert "1.000" not in (tmp_path / "reports/out/tables/pos-at-the-best-layer.csv").read_text("utf-8")


def test_scores_that_a_forced_run_did_not_reach_are_redone(root, monkeypatch):
    invoke("analyse", "--seeds", "1", "--workers", "0")
    fits, scores = (stamps(root, f"results/pos/{part}/**/*") for part in ("predictions", "scores"))

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("probestore.analysis.analyses.probing.Probing._score", interrupt)
        api.analyse(seeds=1, workers=0, force=True)
    invoke("analyse", "--seeds", "1", "--workers", "0")
    # One layer of the two was refitted.
    assert len(fits.items() & stamps(root).items()) == len(fits) / 2
    assert len(scores.items() & stamps(root).items()) == len(scores) / 2


def test_an_error_has_its_traceback_here_and_its_place_on_dask(root, scheduler):
    class Faulty(ClassifierMixin, BaseEstimator):
        def fit(self, features, labels):
            return 1 / 0

        def predict(self, features):
            return features

    with pytest.raises(ZeroDivisionError) as raised:
        api.analyse(probe=Faulty(), workers=0)
    assert traceback.extract_tb(raised.tb)[-1].line == "return 1 / 0"
    with pytest.raises(ProbestoreError, match=r"ZeroDivisionError.* in fit at line \d+.*--workers 0"):
        api.analyse(probe=Faulty(), scheduler=scheduler)
    with pytest.raises(ProbestoreError, match="is a regressor"):
        api.analyse(probe=LinearRegression())


@pytest.mark.parametrize(
    ("above", "member", "expression"),
    [
        ("import helpers", "pass", "helpers.width()"),
        ("import helpers", "pass", "helpers.WIDTH"),
        ("", "def find(self): from helpers import width; return width()", "self.find()"),
        ("def kept(): return NUMBER", "pass", "kept()"),
        ("kept = NUMBER", "pass", "kept"),
        ("@functools.cache\ndef width(): return NUMBER", "pass", "width()"),
        ("", "width = functools.cached_property(lambda self: NUMBER)", "self.width"),
        ("", "inner = RidgeClassifier(max_iter=NUMBER)", "self.inner.max_iter"),
    ],
)
def test_a_change_is_noticed_wherever_the_estimator_s_code_stands(
    above, member, expression, root, tmp_path, monkeypatch
):
    script = SCRIPT.replace("KEPT = 8", f"import functools\n{above}").replace("shift = 0", f"shift = 0\n    {member}")
    script = script.replace("fits += 1", f"fits += 1\n        self.kept = {expression}")
    script = script.replace("narrowed(features), labels", "features[:, : self.kept], labels")
    script = script.replace("predict(narrowed(features))", "predict(features[:, : self.kept])")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run_with(number):
        write(tmp_path / "mine/helpers.py", f"WIDTH = {number}\ndef width(): return WIDTH\n")
        monkeypatch.syspath_prepend(tmp_path / "mine")
        try:
            return run(script.replace("NUMBER", number))
        finally:
            sys.modules.pop("helpers", None)

    assert [run_with("8"), run_with("8")] == [(2, 1), (0, 1)]
    assert run_with("1")[1] < 0.8


def test_on_dask_an_error_in_a_library_names_the_user_s_line(root, scheduler):
    class Faulty(ClassifierMixin, BaseEstimator):
        def fit(self, features, labels):
            return pd.DataFrame(features)["absent"]

        def predict(self, features):
            return features

    with pytest.raises(ProbestoreError, match=r"KeyError.* in fit at line \d+ of \S*test_estimators"):
        api.analyse(probe=Faulty(), layers=0, scheduler=scheduler)
