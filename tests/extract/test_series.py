"""A Trainer's run, from its folder to its results."""

import json
import shutil
from pathlib import Path

import pytest
import small
from made import said, stamps, write
from small import analyse, corpus, extract
from tiny import build, tokenizer
from training import adapter, assert_holds, checkpoint, run_folder

import probestore
from probestore import ProbestoreError, api
from probestore.extract.jobs.extraction import Extraction

pytestmark = pytest.mark.slow

SENTENCES = {"tasks": "language", "poolings": "mean"}


@pytest.fixture
def data():
    return corpus("data", languages=["swa"])


def stored():
    return sorted(set(api.info()["model"]))


def steps(task="pos", **where):
    return list(api.results(task, best=True, **where)[["model", "series", "step"]].drop_duplicates().itertuples(False))


def test_a_run_is_a_series_in_the_order_of_its_steps(data, tiny):
    run_folder("out/run", [5, 100, 20])
    extract(["out/run", tiny()], data, layers=2)
    analyse()
    expected = [(f"run/checkpoint-{step}", "run", step) for step in (5, 20, 100)]
    assert steps()[1:] == expected
    assert api.results("pos", model="bert").filter(["series", "step"]).empty
    for name in ("run", "RUN", "out/run", "./out/run/", "out/run/checkpoint-*", "run/*", "out/*"):
        assert steps(model=name) == expected
    assert steps(model="out/run/checkpoint-20") == steps(step=20) == steps(model="out/run/*-20") == expected[1:2]
    assert steps(series="run") == expected

    rows = api.compare("pos", "run", metric="accuracy")
    assert rows[["step", "other_step"]].to_numpy().tolist() == [[20, 5], [100, 5]]
    alone = api.compare("pos", ["run/checkpoint-100", "run/checkpoint-5"], metric="accuracy")
    assert rows.iloc[1][["difference", "p"]].tolist() == alone.iloc[0][["difference", "p"]].tolist()
    small.same(api.compare("pos", metric="accuracy"), rows)
    assert api.compare("pos", ["run", "bert"], metric="accuracy")["step"].tolist() == [5, 20, 100]

    api.copy(to="copy", model="run", vectors=False)
    assert steps(store="copy") == expected
    api.remove(model="out/run")
    assert stored() == ["bert"]


def test_the_same_command_takes_only_what_is_new_and_whole(data, caplog):
    folders = run_folder("run", [1, 2])
    extract("run", data, **SENTENCES)
    before = stamps(Path("features/vectors"))
    shutil.rmtree(folders[1])  # As save_total_limit does.
    whole = Path(checkpoint("elsewhere", seed=3))
    Path("run/checkpoint-3").mkdir()
    # In a Trainer's order, each file first in part.
    for name in ("config.json", "model.safetensors", "tokenizer_config.json", "tokenizer.json", "trainer_state.json"):
        content = (whole / name).read_bytes()
        for part in (b"", content[: len(content) // 2]):
            Path("run/checkpoint-3", name).write_bytes(part)
            caplog.clear()
            assert set(extract("run", data, **SENTENCES)["model"]) == {"run/checkpoint-2"}
            assert "run/checkpoint-3 is left out" in caplog.text
        Path("run/checkpoint-3", name).write_bytes(content)
    plan = extract("run", data, **SENTENCES)
    assert set(plan["model"][plan["state"] == "to do"]) == {"run/checkpoint-3"}
    assert before.items() <= stamps(Path("features/vectors")).items()
    assert_holds("run/checkpoint-3", str(whole), split="test")
    analyse("similarity", models="run")
    assert set(api.results("similarity", between="models")["other_model"]) == {"run/checkpoint-1"}


def test_a_folder_that_is_a_model_means_that_model(data):
    run_folder("run", [1, 2])
    build("run", seed=9)
    assert "--model 'run/checkpoint-*'" in said("extract", "--model", "run", "--data", data, "--task", "pos")
    extract("run/checkpoint-1", data)
    assert stored() == ["checkpoint-1", "run"]
    extract("run/checkpoint-*", data)
    assert set(analyse(models="run", layers=0)["pos"]["model"]) == {"run"}
    api.remove(model="run")
    assert stored() == ["checkpoint-1", "run/checkpoint-1", "run/checkpoint-2"]


def test_globs_and_names(data):
    for run in "ab":
        run_folder(f"runs/{run}/out", [1])
        build(f"runs/{run}/final")

    def planned(*models):
        return list(dict.fromkeys(extract(models, data, dry_run=True)["model"]))

    assert planned("runs/*/final") == ["a/final", "b/final"]
    assert planned("runs/*/out") == planned("runs/*/out/check*") == ["a/out/checkpoint-1", "b/out/checkpoint-1"]
    assert planned("x=runs/a/out", "y=runs/b/out/*") == ["x/checkpoint-1", "y/checkpoint-1"]
    with pytest.raises(ProbestoreError, match="Two runs would be stored as 'out'"):
        planned("runs/a/out", "runs/b/out")
    with pytest.raises(ProbestoreError, match="No model's folder matches"):
        planned("runs/*/none")


def test_a_new_run_under_an_old_name_is_pointed_out(data, caplog):
    run_folder("a/out", [1, 2])
    run_folder("b/out", [3])
    extract("a/out", data, layers=0)
    assert "another run" not in caplog.text
    extract("b/out", data, layers=0)
    assert "out/checkpoint-1, out/checkpoint-2, which may be from another run" in caplog.text


def test_a_study_declares_steps(data, tiny):
    for step in (10, 20):
        build(f"study/saved/{step:04}/hf", seed=step)
    text = f"""
        [model.listed]
        path = "saved/{{step:04}}/hf"
        steps = [20, 10, 30]
        languages = ["swa"]
        [model.table.steps]
        0 = '{tiny()}'
        7 = "saved/0010/hf"
    """
    api.extract(write(Path("study/study.toml"), text), data=data, tasks="pos", layers=0)
    rows = analyse()["pos"].drop_duplicates("model")
    assert rows[["model", "step", "coverage"]].to_numpy().tolist() == [
        ["listed/checkpoint-10", 10, "seen"],
        ["listed/checkpoint-20", 20, "seen"],
        ["table/checkpoint-0", 0, ""],
        ["table/checkpoint-7", 7, ""],
    ]
    with pytest.raises(ProbestoreError, match="give a list of steps with a path"):
        probestore.Study(model={"m": {"path": "a/b", "steps": [1]}})


def test_a_missing_tokenizer_is_the_run_s_and_comes_back_with_pruned_vectors(data, caplog):
    folders = run_folder("run", [1, 2], with_tokenizer=False)
    with pytest.raises(ProbestoreError, match="has no tokenizer"):
        extract("run", data, **SENTENCES)
    tokenizer("wordpiece").save_pretrained("run")
    extract("run", data, **SENTENCES)
    assert caplog.text.count("takes that of its run") == 1
    api.prune(vectors=True)
    with pytest.raises(ProbestoreError, match="pruned") as refusal:
        probestore.open_store().sentences(model="run/checkpoint-2", split="test")
    small.follow(refusal.value)
    assert_holds("run/checkpoint-2", folders[2], split="test")
    assert probestore.open_store().sentences(model="run/*2", split="test").attrs["model"] == "run/checkpoint-2"

    tokenizer("unigram").save_pretrained("run")
    assert "This sets aside" in said("extract", "--model", "run", "--data", data, "--task", "language", "--dry-run")


def test_a_missing_tokenizer_is_the_base_s_if_it_fits(data, tiny, caplog):
    folders = run_folder("run", [1], with_tokenizer=False)
    api.extract(
        probestore.Study(model={"run": {"base": tiny()}}), models="run", data=data, precision="fp32", **SENTENCES
    )
    assert "takes that of its base" in caplog.text
    assert_holds("run/checkpoint-0", tiny(), split="test")
    assert_holds("run/checkpoint-1", folders[1], split="test")
    assert api.embed(["na kwa"], model="run/checkpoint-1").shape == (3, 1, 32)

    config = Path(checkpoint("larger", 1, with_tokenizer=False, vocab_size=5000), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"_name_or_path": tiny()}))
    with pytest.raises(ProbestoreError, match="its base's would not fit: it has 5,000 tokens"):
        extract("larger", data)


def test_a_series_starts_at_a_base_that_is_known_for_sure(data):
    base, other = (build(Path(name).resolve(), seed=seed) for seed, name in enumerate(("base", "other"), 7))
    for step in (10, 20):
        adapter(f"out/lora/checkpoint-{step}", base, use_rslora=step == 20)
    # A model that is trained from scratch with another's configuration names that one too.
    config = Path(checkpoint("out/scratch/checkpoint-5", 5), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"_name_or_path": str(base)}))
    extract(["out/lora", "out/scratch"], data, **SENTENCES)
    assert stored() == ["lora/checkpoint-0", "lora/checkpoint-10", "lora/checkpoint-20", "scratch/checkpoint-5"]
    assert_holds("lora/checkpoint-0", str(base), split="test")
    analyse("similarity", models="out/lora/checkpoint-*")
    against_base = api.results("similarity", between="models", other_model="lora/checkpoint-0")
    assert set(against_base["step"]) == {10, 20}

    # The store remembers a study's base, so a later command with no study keeps that step 0.
    study = probestore.Study(model={"lora": {"base": str(other), "languages": ["swa"]}})
    api.extract(study, models="out/lora", data=data, **SENTENCES)
    assert set(extract("out/lora", data, **SENTENCES)["state"]) == {"stored"}
    assert_holds("lora/checkpoint-0", str(other), split="test")

    # The same goes in a template.
    api.extract(study, models="out/lora", data=data, template="na {text}", **SENTENCES)
    assert set(extract("out/lora", data, template="na {text}", **SENTENCES)["state"]) == {"stored"}
    api.remove(model="lora+template")

    # Step 0 goes with its run's path or a glob that would match it, and never with its base's path.
    with pytest.raises(ProbestoreError, match="no model"):
        api.remove(model="./other")
    api.remove(model="out/lora/checkpoint-1*")
    assert "lora/checkpoint-0" in stored()
    api.remove(model="out/lora/checkpoint-*")
    assert stored() == ["scratch/checkpoint-5"]


def test_a_base_never_displaces_a_run_s_own_step_0(data, tiny, caplog):
    run_folder("run", [0, 20])
    study = probestore.Study(model={"run": {"base": tiny()}})
    api.extract(study, models="run", data=data, **SENTENCES)
    shutil.move("run/checkpoint-0", "deleted")
    for argument in ("run/checkpoint-2*", "run"):
        api.extract(study, models=argument, data=data, **SENTENCES)
    assert "run/checkpoint-0 is left out. The store has the run's own step 0" in caplog.text
    assert_holds("run/checkpoint-0", "deleted", split="test")


def test_discarding_keeps_the_first_checkpoint_for_those_to_come(data):
    def run():
        settings = small.QUICK | {"seeds": 1, "layers": 2, "tasks": ["pos", "similarity"]}
        api.run(models="run", data=data, discard_vectors=True, **settings)

    run_folder("run", [1])
    run()
    shutil.rmtree("run/checkpoint-1")
    run_folder("run", [2, 3])
    run()
    assert stored() == ["run/checkpoint-1"]
    assert set(api.results("similarity", other_model="run/checkpoint-1")["step"]) == {1, 2, 3}


def test_a_run_that_starts_again_with_other_steps_is_pointed_out(data, caplog):
    run_folder("run", [10, 20])
    extract("run", data, layers=0)
    shutil.rmtree("run")
    run_folder("run", [15])
    extract("run", data, layers=0)
    assert "may be from another run" in caplog.text


def test_a_sweep_s_folder_can_have_an_equals_sign(data):
    run_folder("sweep/lr=1e-3", [1])
    for given in ("sweep/lr=1e-3", "sweep/lr=1e-3/checkpoint-*", "sweep/lr*"):
        assert set(extract(given, data, layers=0)["model"]) == {"lr=1e-3/checkpoint-1"}
        assert set(analyse(models=given)["pos"]["series"]) == {"lr=1e-3"}
    assert steps(model="lr=1e-3") == steps(model="lr=1e-3/checkpoint-1")
    assert api.embed(["na"], model="lr=1e-3/checkpoint-1").shape == (3, 1, 32)
    api.prune(vectors=True)
    with pytest.raises(ProbestoreError, match="pruned") as refusal:
        probestore.open_store().words(split="test")
    small.follow(refusal.value)
    assert set(api.info()["model"]) == {"lr=1e-3/checkpoint-1"}


@pytest.mark.parametrize("discard_vectors", [False, True])
def test_a_checkpoint_that_is_deleted_before_its_turn_is_no_failure(data, discard_vectors, monkeypatch, caplog):
    run_folder("run", [1, 2, 3])
    announce = Extraction.announce

    def delete_once_planned(extraction):
        shutil.rmtree("run/checkpoint-1", ignore_errors=True)
        return announce(extraction)

    monkeypatch.setattr(Extraction, "announce", delete_once_planned)
    api.run(models="run", data=data, tasks="similarity", layers=2, discard_vectors=discard_vectors, workers=0)
    assert "run/checkpoint-1 is left out, as its folder has been deleted" in caplog.text
    assert stored() == ["run/checkpoint-2", "run/checkpoint-3"][: 1 if discard_vectors else 2]
    assert set(api.results("similarity", between="models")["other_model"]) == {"run/checkpoint-2"}


def test_a_base_that_cannot_be_run_is_only_left_out(data, tiny, caplog):
    run_folder("run", [5], architecture="gpt2")
    study = probestore.Study(model={"run": {"base": tiny("t5")}})
    assert set(api.likelihood(study, models="run", data=data)["model"]) == {"run/checkpoint-5"}
    assert "run/checkpoint-0 is left out." in caplog.text
