"""A training job that overwrites a model's folder while a command reads it, and imports that stop halfway."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from killing import start
from made import vectors_in
from small import SIZES, analyse, corpus, overwrite, same
from tiny import build
from truncating import extract_while_truncating

import probestore
from probestore import ProbestoreError, api
from probestore.extract.models.loading import checkpoints

COMMANDS = {
    "extract": {"tasks": "pos"},
    "finetune": {"tasks": "pos", "epochs": 1},
    "erase": {"tasks": "pos", "layers": 1, "seeds": 1},
    "generate": {"samples": 1, "max_new_tokens": 2},
}


def run(command, **given):
    data = {"languages": "eng"} if command == "generate" else {"data": corpus("data"), "languages": "swa"}
    return getattr(api, command)(models="./best", precision="fp32", **COMMANDS[command] | data | given)


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["before loading", "while it runs"])
@pytest.mark.parametrize("command", COMMANDS)
def test_nothing_of_other_weights_is_stored_under_a_model_s_hash(command, moment, tiny, monkeypatch):
    shutil.copytree(tiny("gpt2"), "best")
    later, load = build(Path("later"), "gpt2", seed=5), checkpoints.load_weights

    def load_beside_a_training_job(*arguments, **keywords):
        if moment == "before loading":
            overwrite("best", later)
        network = load(*arguments, **keywords)
        network.get_input_embeddings().register_forward_hook(lambda *_: overwrite("best", later))
        return network

    with monkeypatch.context() as patch, pytest.raises(ProbestoreError, match="files of best changed"):
        patch.setattr(checkpoints, "load_weights", load_beside_a_training_job)
        run(command)
    assert not list(Path().glob("features/results/**/cell.json"))
    assert not list(Path().glob("checkpoints/best-*"))
    if command == "extract":
        overwrite("best", tiny("gpt2"))
        run(command)
        run(command, store="clean")
        np.testing.assert_equal(vectors_in(Path("features")), vectors_in(Path("clean")))


def test_files_that_are_saved_again_unchanged_stop_nothing(tiny, monkeypatch):
    shutil.copytree(tiny(), "best")
    load = checkpoints.load_weights
    monkeypatch.setattr(checkpoints, "load_weights", lambda *a, **k: overwrite("best", tiny()) or load(*a, **k))
    assert set(run("extract")["state"]) == {"to do"}


@pytest.mark.slow
def test_a_file_that_is_cut_short_gives_a_message_and_no_crash(tiny, tmp_path):
    corpus("data")
    process = start(extract_while_truncating, folder=str(shutil.copytree(tiny(), tmp_path / "best")))
    process.join()
    assert process.exitcode == 0


def tags_as_vectors(version):
    """By split, vectors that give each word's tag away. Each version puts the tags in other dimensions."""
    vectors = {}
    for split in SIZES:
        tags = [line.split()[1] for line in Path(f"data/swa/{split}.txt").read_text().splitlines() if line]
        vectors[split] = np.roll(np.eye(3), version, 1)[[["NOUN", "VERB", "ADP"].index(tag) for tag in tags]]
    return vectors


def bring_in(version, **given):
    return api.import_vectors("mine", tags_as_vectors(version), data="data", languages="swa", tasks="pos", **given)


def versions_shown():
    store, found = probestore.open_store(), {}
    for split in store.catalog()["split"]:
        stored = store.words(split=split)[0].to_numpy()
        found[split] = next(version for version in (0, 1) if np.array_equal(stored, tags_as_vectors(version)[split]))
    return found


def test_an_import_that_is_interrupted_leaves_the_earlier_one_whole(monkeypatch):
    corpus("data")
    bring_in(0)
    before, replace = analyse(probe="ridge")["pos"], Path.replace

    def interrupt_at_test(path, target):
        if "test.word" in str(target):
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", interrupt_at_test)
        bring_in(1)
    assert versions_shown() == dict.fromkeys(SIZES, 0)
    same(analyse(probe="ridge")["pos"], before)
    bring_in(1)
    assert versions_shown() == dict.fromkeys(SIZES, 1)


def test_one_split_of_another_import_never_meets_the_earlier_splits(caplog):
    corpus("data")
    bring_in(0)
    bring_in(1, splits="test")
    assert "sets aside 3 groups" in caplog.text
    assert versions_shown() == {"test": 1}
    bring_in(1, splits="train")
    assert versions_shown() == {"train": 1, "test": 1}
    bring_in(0, splits="dev")
    assert versions_shown() == dict.fromkeys(SIZES, 0)


def test_splits_that_were_chosen_from_two_sets_of_vectors_never_meet():
    corpus("data")
    bring_in(0, splits=["train", "dev"])
    bring_in(1, splits="test")
    assert versions_shown() == {"test": 1}
