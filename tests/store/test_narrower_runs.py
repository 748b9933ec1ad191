"""A run that asks for less, or for something else, leaves earlier results in place."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made import invoke, stamps, write
from small import WORDS, analyse, corpus, extract, same

import probestore
from probestore import api

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("task", ["pos", "transfer", "mdl", "pooling"])
def test_fewer_seeds_languages_layers_or_poolings_subtract_nothing(task, runs):
    extract(runs[0], corpus("data", languages=["swa", "xho", "zul"]), layers="0,1", poolings=["first", "last", "mean"])
    wide = {"seeds": 2, "poolings": ["first", "last", "mean"] if task == "pooling" else "first"}
    wide |= {} if task == "transfer" else {"languages": "swa"}
    analyse(task, **wide)
    whole = api.results(task)
    narrower = [{"languages": ["swa", "xho"]}] if task == "transfer" else [{"layers": "1"}]
    narrower += [{"poolings": ["first", "last"]}] if task == "pooling" else []
    for given in narrower:
        analyse(task, **wide | given)
        same(api.results(task), whole)
    returned = analyse(task, **wide | narrower[0] | {"seeds": 1})[task]
    same(api.results(task), whole)
    assert set(returned["seeds"]) == set(api.results(task, seeds=1)["seeds"]) == {1}
    api.prune()
    same(api.results(task), whole)
    assert api.verify().empty


def test_transfer_to_another_language_keeps_the_earlier_targets_and_their_seeds(runs):
    extract(runs[0], corpus("data", languages=["swa", "xho", "zul"]), layers="1")
    analyse("transfer", languages=["swa", "xho"], seeds=2)
    earlier = api.results("transfer", source="swa")
    analyse("transfer", languages=["swa", "zul"], seeds=1)
    same(api.results("transfer", source="swa", language=["swa", "xho"]), earlier)
    assert "zul" in set(api.results("transfer", source="swa")["language"])


def test_other_settings_set_results_aside_and_the_earlier_ones_bring_them_back_unfitted(runs):
    extract(runs[0], corpus("data"), layers="1", languages="swa")
    probes = [{"kind": "linear", "name": "mine", "max_epochs": epochs} for epochs in (1, 20)]
    analyse(probe=probes[0], seeds=2)
    first = api.results("pos")
    analyse(probe=probes[1])
    assert set(api.results("pos")["seeds"]) == {1}
    tables = stamps(Path("features"), "**/*.parquet")
    analyse(probe=probes[0], seeds=2)
    same(api.results("pos"), first)
    assert stamps(Path("features"), "**/*.parquet") == tables


@pytest.fixture
def reviews():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"text": [" ".join(random.choice(WORDS, 5)) for _ in range(60)]})
    rows.assign(Mood=random.choice(["glad", "sad"], 60), genre=random.choice(list("abc"), 60)).to_csv("swa.csv")
    return {"data": "swa.csv", "tasks": "topic", "layers": "1", "poolings": "mean"}


def test_each_label_column_keeps_its_results_under_its_own_name(runs, reviews):
    extract(runs[0], label_column="mood", **reviews)
    analyse("topic")
    mood = api.results("topic")
    assert "Mood" in invoke("results", "--task", "topic", "--best")
    assert set(probestore.open_store().sentences(split="test")["topic"].to_numpy()) == {"glad", "sad"}
    extract(runs[0], label_column="genre", **reviews)
    assert set(analyse("topic")["topic"]["label_column"]) == {"Mood", "genre"}
    same(api.results("topic", label_column="mood"), mood)
    same(api.results("mood"), mood)
    assert set(probestore.open_store().predictions("genre")["gold"]) == set("abc")
    assert probestore.open_store().set_aside().empty
    page = api.report().read_text("utf-8")
    assert all(f">{name}<" in page for name in ("Mood", "genre"))


def test_the_store_remembers_a_study_s_own_tasks(runs, reviews):
    study = write(Path("mine.toml"), '[task.feeling]\ncolumn = "Mood"\nmetric = "macro_f1"')
    api.extract(study, models=runs[0], **reviews | {"tasks": "feeling"})
    api.copy(to="copy")
    assert "macro_f1" in set(analyse("feeling")["feeling"]["metric"])
    assert list(analyse(None, store="copy")) == ["feeling"]
    api.extract(models=f"second={runs[1]}", **reviews | {"tasks": "feeling"})
    assert set(analyse("mdl", of="feeling")["mdl"]["model"]) == {"final", "second"}


def test_each_fine_tuning_run_keeps_its_model_and_its_scores(runs, no_model_runs):
    given = {"models": runs[0], "data": corpus("data"), "tasks": "pos", "languages": "swa", "epochs": 1}
    first = api.finetune(**given)
    weights = Path("checkpoints/final-data-pos-swa/model.safetensors")
    trained = weights.read_bytes()
    both = api.finetune(**given, seed=1)
    assert weights.read_bytes() == trained != Path("checkpoints/final-data-pos-swa-seed1", weights.name).read_bytes()
    same(both[both["seed"] == 0], first)
    assert set(both["seed"]) == {0, 1}
    api.finetune(**given, learning_rate=0.01)
    assert weights.read_bytes() != trained
    no_model_runs()
    same(api.finetune(**given), both)
    assert weights.read_bytes() == trained


def test_a_run_without_the_twin_subtracts_nothing(runs):
    extract(runs[0], corpus("data"), layers="1", languages="swa", twin=True)
    analyse(seeds=2)
    whole = api.results("pos")
    assert "gain" not in set(analyse(twin=False)["pos"]["metric"])
    same(api.results("pos"), whole)
