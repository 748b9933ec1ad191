"""The report's study files and its methods say what was really run."""

import re
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from made import invoke, plant_layers, stamps, write
from small import WORDS, analyse, corpus, extract
from training import run_folder

from probestore import api

TAGGED = [(f"{WORDS[at % 12]}{at % 13}", ["NOUN", "VERB"][at % 2]) for at in range(300)]


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_series_stays_a_series_and_a_group_of_languages_keeps_its_name():
    run_folder("run", [0, 10])
    given = {"tasks": ["retrieval", "language"], "layers": 1}
    api.extract(model="run", **given, languages=["eng", "swa"], precision="fp32")
    api.analyse(**given, seeds=1, umap_layers="none", workers=0)
    study = api.report().parent / "data/study.toml"
    api.extract(study, store="again")
    api.analyse(study, store="again", workers=0)
    assert set(api.results("retrieval")["step"]) == {0, 10}
    for task in given["tasks"]:
        pd.testing.assert_frame_equal(api.results(task, store="again"), api.results(task))


@pytest.mark.slow
def test_a_baseline_adds_no_layer_to_a_study_and_folds_are_a_run_of_their_own(tiny):
    api.extract(model=tiny(), task="topic", language="swa", layers="1,2", pooling="mean", precision="fp32")
    analyse("topic")
    analyse("topic", folds=2, layers=2)
    page = api.report()
    layers = [tomllib.loads(study.read_text())["layers"] for study in page.parent.glob("data/*.toml")]
    assert sorted(layers) == [[1, 2], [2]]
    runs = re.findall(r"Topics, with bert: (.*)</p>", page.read_text("utf-8"))
    assert [("folds: 2" in run, "layers 1–2" in run) for run in runs] == [(False, True), (True, False)]


def test_what_cannot_be_redone_is_named():
    plant_layers(Path("features"), [1], train=50)
    api.analyse(tasks="pos", seeds=1, workers=0, probe={"max_epochs": 1})
    assert "pos is left out, as its vectors were imported" in (api.report().parent / "data/study.toml").read_text()


@pytest.mark.slow
def test_commands_that_run_a_model_are_recorded_with_their_data_and_flags(tiny):
    write(
        Path("my/swa.conll"),
        "".join(f"{word}\tx\t{tag}\n" + "\n" * (at % 5 == 4) for at, (word, tag) in enumerate(TAGGED)),
    )
    prompts = write(Path("my/prompts.csv"), "prompt,language\nThe market,eng\nThe school,eng\n")
    given = {"models": f"mine={tiny('gpt2')}", "precision": "fp32"}
    data = {"data": "my/swa.conll", "columns": "word,_,pos", "tasks": "pos"}
    api.finetune(**given, **data, epochs=1, seed=3)
    api.erase(**given, **data, layers=1, seeds=2)
    api.generate(**given, prompts=prompts, samples=1, max_new_tokens=3, seed=2)
    studies = sorted(api.report().parent.glob("data/*.toml"))
    assert len(studies) == 3
    for study in studies:
        api.run(study, store="again", out="again-report")
    for task in ("finetune", "erasure", "generation"):
        pd.testing.assert_frame_equal(api.results(task, store="again"), api.results(task))


@pytest.mark.slow
def test_results_with_no_record_get_one_when_their_command_is_repeated(runs):
    extract(runs[0], corpus("data"), layers=1)
    analyse()
    shutil.rmtree("features/studies")
    study, before = api.report().parent / "data/study.toml", stamps(Path("features/results"))
    assert "Repeating that `probestore analyse` records it" in study.read_text()
    analyse()
    api.report()
    assert tomllib.loads(study.read_text())["probe"]["max_epochs"] == 3
    assert stamps(Path("features/results")) == before


@pytest.mark.slow
def test_each_label_column_gets_a_study_and_moved_files_their_new_paths(runs):
    frames = {"pos": [tag for _, tag in TAGGED], "coarse": ["a", "a", "b"] * 100}
    rows = pd.DataFrame({"sentence_id": [at // 5 for at in range(300)], "word": [word for word, _ in TAGGED], **frames})
    write(Path("old/swa.csv"), rows.to_csv(index=False))
    shutil.copytree(runs[0], "old/final")
    for place in ("old", "new"):
        Path("old").rename(place)
        for given in ({}, {"label_column": "coarse"}):
            extract(f"{place}/final", f"{place}/swa.csv", layers=1, **given)
        analyse()
    for study in api.report().parent.glob("data/*.toml"):
        api.run(study, store="again", out="again-report", workers=0)
    assert api.results("pos")["label_column"].nunique() == 2
    pd.testing.assert_frame_equal(api.results("pos", store="again"), api.results("pos"))
