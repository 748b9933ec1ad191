"""The report's study files and its methods say what was really run."""

import tomllib
from pathlib import Path

import pandas as pd
from made import invoke, plant_layers
from training import run_folder

from probestore import api


def test_its_study_files_give_the_same_scores_in_a_new_store(tiny):
    probe = {"hidden_layer_sizes": [7, 5], "activation": "tanh", "max_epochs": 2}
    given = {"model": f"mine={tiny()}", "tasks": ["pos", "retrieval"], "languages": ["eng", "swa"]}
    api.extract(**given, max_train_sentences=25, layers="0,2", poolings="mean", precision="fp32")
    api.analyse(tasks="retrieval", pivot="swa", workers=0)
    api.analyse(tasks=["pos", "mdl"], language="swa", layers=2, seeds=2, probe=probe, workers=0)
    page = api.report()

    studies = sorted(page.parent.glob("data/*.toml"))
    assert [path.name for path in studies] == ["study-2.toml", "study.toml"]
    for study in studies:
        assert tomllib.loads(study.read_text())["model"]["mine"]["path"].startswith("../")
        advice = study.read_text().split("`")[1].replace("FILE", str(study)).replace("NEW_FOLDER", "again")
        invoke(*advice.split()[1:], "--workers", 0)
    for task in ("pos", "mdl", "retrieval"):
        pd.testing.assert_frame_equal(api.results(task, store="again"), api.results(task))

    methods = page.read_text("utf-8").partition('data-name="methods"')[2].partition("</section>")[0]
    for fact in ("2 hidden layers of 7 and 5 tanh units", "sample of 25 sentences", "length of pos", "pivot: Swahili"):
        assert fact in methods
    assert "Parts of speech, with mine: Sample (model-written, model-labelled); Swahili; pooling: mean" in methods
    assert "layer 2; 25 training sentences; 2 seeds." in methods


def test_a_series_stays_a_series():
    run_folder("run", [0, 10])
    given = {"tasks": "retrieval", "languages": ["eng", "swa"], "layers": 1}
    api.extract(model="run", **given, precision="fp32")
    api.analyse(**given, workers=0)
    study = api.report().parent / "data/study.toml"
    api.extract(study, store="again")
    api.analyse(study, store="again", workers=0)
    assert set(api.results("retrieval")["step"]) == {0, 10}
    pd.testing.assert_frame_equal(api.results("retrieval", store="again"), api.results("retrieval"))


def test_what_cannot_be_redone_is_named():
    plant_layers(Path("features"), [1], train=50)
    api.analyse(tasks="pos", seeds=1, workers=0, probe={"max_epochs": 1})
    assert "pos is left out, as its vectors were imported" in (api.report().parent / "data/study.toml").read_text()
