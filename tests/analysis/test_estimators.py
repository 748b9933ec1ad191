"""A user's own estimator: when it is refitted, and how it fails."""

import importlib
import subprocess
import sys
import traceback

import numpy as np
import pandas as pd
import pytest
import small
from made import invoke, plant_tags, stamps, value, write
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import probestore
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
    version = 1

    def fit(self, features, labels):
        global fits
        fits += 1
        self.inner_ = RidgeClassifier().fit(narrowed(features), labels)
        return self

    def predict(self, features):
        return (self.inner_.predict(narrowed(features)) + self.shift) % 3

narrowed.version = "a"
probe = make_pipeline(FunctionTransformer(narrowed), Mine())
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


@pytest.mark.slow
@pytest.mark.parametrize("change", [("version = 1", "version = 2"), ('version = "a"', 'version = "b"')])
def test_a_new_version_is_refitted_and_the_same_one_is_not(change, root, caplog):
    changed = SCRIPT.replace("shift = 0", "shift = 1")
    assert run(SCRIPT) == (2, 1)
    assert run(changed) == (0, 1)
    assert run(changed.replace(*change)) == (2, 0)
    assert "no `version`" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "name"),
    [
        (("version = 1", ""), "Mine"),
        (('narrowed.version = "a"', ""), "narrowed"),
        (("Transformer(narrowed)", "Transformer(lambda features: features)"), "<lambda>"),
    ],
)
def test_code_with_no_version_is_refitted_by_every_call_which_says_so_once(change, name, root, caplog):
    assert run(SCRIPT.replace(*change)) == (4, 1)
    assert caplog.text.count(f"{name} has no `version`") == 2
    assert run(SCRIPT.replace(*change).replace("shift = 0", "shift = 1")) == (4, 0)


@pytest.mark.slow
def test_a_run_that_discards_vectors_fits_an_estimator_with_no_version_once(tiny):
    fitted = []

    class Mine(RidgeClassifier):
        def fit(self, features, labels):
            fitted.append(len(labels))
            return super().fit(features, labels)

    given = {"models": tiny(), "data": small.corpus("corpus"), "tasks": "pos", "layers": 1, "precision": "fp32"}
    given |= {"probe": Mine(), "seeds": 1, "workers": 0}
    api.run(store="kept", **given)
    in_one_run = len(fitted)
    for calls in (2, 3):
        api.run(discard_vectors=True, **given)
        assert len(fitted) == calls * in_one_run


def test_an_installed_library_s_estimator_is_not_refitted(root, tmp_path, monkeypatch):
    source = "from sklearn.linear_model import RidgeClassifier\nclass Boosted(RidgeClassifier): pass\n"
    monkeypatch.syspath_prepend(write(tmp_path / "site-packages/boosting.py", source).parent)
    probe = make_pipeline(FunctionTransformer(np.tanh), importlib.import_module("boosting").Boosted())
    api.analyse(probe=probe, seeds=1, layers=1, workers=0)
    before = stamps(root)
    api.analyse(probe=probe, seeds=1, layers=1, workers=0)
    assert stamps(root) == before
    assert not any('"code"' in path.read_text("utf-8") for path in root.glob("results/pos/predictions/**/cell.json"))


def test_the_probe_of_an_earlier_call_is_given_back(root):
    class Mine(RidgeClassifier):
        pass

    api.analyse(probe=Mine(), seeds=1, layers=1, workers=0)
    assert probestore.open_store("features").probe("pos", probe=Mine()).predict(np.eye(8)[:1]).tolist() == ["NOUN"]


@pytest.mark.slow
def test_a_script_s_estimator_is_known_again_in_another_process_and_reaches_the_workers(root, tmp_path):
    def run_script(text):
        subprocess.run([sys.executable, write(tmp_path / "mine.py", text)], check=True, capture_output=True)
        return stamps(root), value(api.results("pos", best=True), "accuracy")

    script = SCRIPT.replace("probe=probe", "probe=Mine()").replace("workers=0", "workers=1")
    first = run_script(script)
    assert run_script(script) == first
    changed = script.replace("+ self.shift", "+ 1").replace("version = 1", "version = 2")
    assert (first[1], run_script(changed)[1]) == (1, 0)


@pytest.mark.slow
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


@pytest.mark.slow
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


def test_on_dask_an_error_in_a_library_names_the_user_s_line(root, scheduler):
    class Faulty(ClassifierMixin, BaseEstimator):
        def fit(self, features, labels):
            return pd.DataFrame(features)["absent"]

        def predict(self, features):
            return features

    with pytest.raises(ProbestoreError, match=r"KeyError.* in fit at line \d+ of \S*test_estimators"):
        api.analyse(probe=Faulty(), layers=0, scheduler=scheduler)
