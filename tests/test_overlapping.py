"""`run` probes finished languages while a GPU extracts the others. Here the CPU stands in for the GPU."""

import sys
import time
from pathlib import Path

import pytest
from sklearn.linear_model import RidgeClassifier

from probestore import ProbestoreError, api
from probestore.api import overlapping
from probestore.extract.jobs import filling

pytestmark = pytest.mark.slow
SETTINGS = {"languages": ["eng", "swa"], "layers": "1-2", "probe": {"max_epochs": 2}, "seeds": 1, "workers": 1}


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    monkeypatch.setattr("probestore.api.whole_study.report", lambda **_: Path("index.html"))


@pytest.fixture
def on_a_gpu(monkeypatch):
    monkeypatch.setattr(overlapping, "_MAX_SHARE_OF_TIME_TO_PLAN", 1)
    return lambda: monkeypatch.setattr(overlapping, "_runs_on_gpu", lambda study: True)


def addresses(store):
    return {path.parent.relative_to(store) for path in Path(store).glob("results/**/cell.json")}


def test_probes_are_fitted_during_extraction_and_every_result_is_as_without(tiny, on_a_gpu, monkeypatch, capsys):
    study = SETTINGS | {"models": [tiny("bert")], "tasks": ["pos", "ner", "retrieval"]}
    api.run(store="in-turn", **study | {"workers": 0})
    warnings = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Warning")]
    fill_job, found_before_twin = filling.fill_job, set()
    deadline = time.monotonic() + 30

    def wait_before_the_twin(job, *rest):
        while job.extractor.baseline and len(found_before_twin) < 8 and time.monotonic() < deadline:
            found_before_twin.update(addresses("features"))
            time.sleep(0.05)
        return fill_job(job, *rest)

    # The twin is the last to run. By then the model's probes are due: two tasks, languages and layers.
    monkeypatch.setattr(filling, "fill_job", wait_before_the_twin)
    on_a_gpu()
    api.run(**study)
    assert len(found_before_twin) == 8
    assert {address.parts[2] for address in found_before_twin} == {"predictions"}
    assert addresses("features") == addresses("in-turn")
    for task in study["tasks"]:
        assert api.results(task).equals(api.results(task, store="in-turn"))
    said = capsys.readouterr().err
    assert [line for line in said.splitlines() if line.startswith("Warning")] == warnings
    assert "in the store already" not in said


def test_a_failure_of_either_stage_is_reported_once_and_the_rest_is_kept(tiny, on_a_gpu, monkeypatch):
    fill_job = filling.fill_job

    def fail_for_one(job, *rest):
        if job.extractor.name == "gpt2":
            raise ProbestoreError("gpt2 broke.")
        return fill_job(job, *rest)

    monkeypatch.setattr(filling, "fill_job", fail_for_one)
    on_a_gpu()
    with pytest.raises(ProbestoreError) as raised:
        api.run(models=[tiny("bert"), tiny("gpt2")], tasks="pos", **SETTINGS)
    assert str(raised.value).count("gpt2 broke") == 1
    assert set(api.results("pos")["language"]) == {"eng", "swa"}


def test_too_little_memory_for_a_worker_leaves_the_stages_in_turn(tiny, on_a_gpu, monkeypatch):
    on_a_gpu()
    monkeypatch.setattr(overlapping, "_LEAST_BYTES_FOR_EXTRACTION", 10**15)
    monkeypatch.setattr(overlapping, "_PartTracker", None)  # Using it would raise.
    api.run(models=[tiny("bert")], tasks="pos", **SETTINGS)
    assert set(api.results("pos")["layer"]) == {1, 2}


def test_nothing_is_scored_before_the_twin_even_if_an_analysis_needs_other_scores(tiny, on_a_gpu):
    study = SETTINGS | {"models": [tiny("bert")], "tasks": "pooling", "of": "ner", "poolings": ["first", "last"]}
    api.run(store="in-turn", **study | {"workers": 0})
    on_a_gpu()
    api.run(**study)
    assert addresses("features") == addresses("in-turn")


def test_a_probe_from_the_user_s_script_is_fitted_once_under_one_name(tiny, on_a_gpu, monkeypatch):
    mine = type("Mine", (RidgeClassifier,), {"__module__": "__main__", "version": 1})
    monkeypatch.setattr(sys.modules["__main__"], "Mine", mine, raising=False)
    on_a_gpu()
    api.run(models=[tiny("bert")], tasks="pos", **SETTINGS | {"probe": mine()})
    assert api.results("pos")["probe"].nunique() == 1
