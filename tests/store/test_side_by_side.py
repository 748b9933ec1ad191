"""Commands that follow each other or run at once, on disks that are full, read-only or shared."""

import errno
import fcntl
import os
import shlex
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from made import stamps
from sklearn.neural_network import MLPClassifier
from small import QUICK, analyse, corpus, extract, overwrite, same
from tiny import build
from training import adapter, run_folder

from probestore import ProbestoreError, api
from probestore.store import versions
from probestore.store.query import Reader

ROOT = Path("features")
ONE = {"languages": "swa", "layers": 1}


@pytest.mark.slow
def test_a_pruned_twin_that_a_task_does_not_need_stops_nothing(tiny):
    given = {"models": tiny(), "precision": "fp32", "max_train_sentences": 20, "seeds": 1, **ONE, **QUICK}
    for task in ("ner", "pos", "pos"):
        api.run(tasks=task, discard_vectors=True, **given)
    assert api.info().empty
    assert "gain" in set(api.results("ner")["metric"])
    assert "accuracy" in set(api.results("pos")["metric"])


def test_vectors_are_pruned_on_a_full_disk(runs, monkeypatch):
    extract(runs[0], corpus("data"), **ONE)
    before = analyse()["pos"]
    shutil.rmtree(ROOT / ".locks")
    shards, open_file, make_folder = len(stamps(ROOT, "**/vectors/c/*/*/0")), Path.open, os.mkdir

    def require_room():
        if len(stamps(ROOT, "**/vectors/c/*/*/0")) == shards:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def open_if_room(path, mode="r", *rest, **keywords):
        if "w" in mode:
            require_room()
        return open_file(path, mode, *rest, **keywords)

    monkeypatch.setattr(Path, "open", open_if_room)
    monkeypatch.setattr(os, "mkdir", lambda *given, **keywords: require_room() or make_folder(*given, **keywords))
    api.prune(vectors=True)
    assert not stamps(ROOT, "**/vectors/c/*/*/0")
    assert api.verify().empty
    same(api.results("pos", best=True), before)


def test_generating_with_other_settings_says_what_it_sets_aside(caplog):
    folder = Path(build(Path("writer"), "gpt2"))
    (folder / "chat_template.jinja").write_text("{{ messages[0]['content'] }}:")
    given = {"models": folder, "languages": "eng", "samples": 1, "max_new_tokens": 2, "precision": "fp32"}
    api.generate(chat=True, **given)
    api.generate(chat=True, **given)
    assert "sets aside" not in caplog.text
    api.generate(**given)
    assert "chat=False; before, True" in caplog.text
    assert "sets aside 1 score" in caplog.text


@pytest.mark.slow
def test_the_base_of_many_adapters_is_read_once_for_its_hash(runs, monkeypatch):
    for step in (1, 2, 3):
        adapter(f"run/checkpoint-{step}", runs[0])
    extract("run", corpus("data"), splits="dev", **ONE)
    opened, open_file = [], Path.open
    monkeypatch.setattr(Path, "open", lambda path, *a, **k: opened.append(path) or open_file(path, *a, **k))
    extract("run", "data", splits="dev", **ONE)
    assert opened.count(Path(runs[0], "model.safetensors")) == 1


@pytest.mark.parametrize("kept", [[2], []])
def test_a_store_that_has_moved_takes_its_series_for_the_same_run(kept, caplog):
    folders = run_folder("run", [1, 2])
    extract("run", corpus("data"), splits="dev", **ONE)
    for step in folders.keys() - kept:
        shutil.rmtree(folders[step])
    run_folder("run", [3])
    Path("deeper").mkdir()
    extract("run", "data", splits="dev", store=ROOT.rename("deeper/features"), **ONE)
    assert "another run" not in caplog.text


def test_an_advised_flag_is_quoted_for_the_shell(runs, tmp_path, caplog):
    folder = shutil.copytree(runs[0], tmp_path / "my $(runs)/best")
    for source in runs:
        overwrite(folder, source)
        extract(folder, corpus("data"), splits="dev", **ONE)
    advice = caplog.text.partition("in use, pass ")[2].splitlines()[0].removesuffix(".")
    assert shlex.split(advice) == ["--model", f"NEW_NAME={folder}"]


def beside(owner, name, command, monkeypatch):
    """Start a command at the first call of a function, and go on once it has ended or says that it waits."""
    pool, started, function = ThreadPoolExecutor(1), [], getattr(owner, name)
    waits = threading.Event()
    monkeypatch.setattr("probestore.store.locks._SECONDS_BEFORE_SAYING", 0.01)
    monkeypatch.setattr("probestore.store.locks.say", lambda message: waits.set())

    def call_later(*arguments, **keywords):
        if not started:
            started.append(None)
            started[0] = pool.submit(command)
            while not (started[0].done() or waits.is_set()):
                time.sleep(0.01)
        return function(*arguments, **keywords)

    monkeypatch.setattr(owner, name, call_later)
    return started


@pytest.mark.parametrize("moment", [(MLPClassifier, "partial_fit"), (Reader, "declaration")], ids=["fits", "reads"])
def test_remove_waits_for_an_analysis_of_what_it_removes(moment, runs, monkeypatch):
    extract(runs[0], corpus("data"), **ONE)
    extract(f"other={runs[1]}", "data", **ONE)
    started = beside(*moment, lambda: [api.remove(model="other"), api.remove(model="final")], monkeypatch)
    assert len(analyse(models="final")["pos"])
    started[0].result()
    assert list(stamps(ROOT)) == [ROOT / "probestore.json"]


def test_remove_waits_until_a_command_that_runs_a_model_has_its_table(monkeypatch):
    folder = build(Path("writer"), "gpt2")
    started = beside(Reader, "results", lambda: api.remove(model="writer"), monkeypatch)
    assert len(api.generate(models=folder, languages="eng", samples=1, max_new_tokens=2, precision="fp32"))
    started[0].result()
    assert list(stamps(ROOT)) == [ROOT / "probestore.json"]


@pytest.mark.slow
def test_two_runs_that_discard_leave_each_other_their_vectors(runs, monkeypatch):
    given = {"models": runs[0], "data": corpus("data"), "tasks": "pos", "precision": "fp32", **QUICK}
    given["languages"] = "swa"  # One part, since two threads cannot load models at once.
    started = beside(
        MLPClassifier, "partial_fit", lambda: api.run(discard_vectors=True, seeds=1, out="one", **given), monkeypatch
    )
    api.run(discard_vectors=True, seeds=2, out="two", **given)
    started[0].result()
    assert set(api.results("pos")["seeds"]) == {2}
    assert api.info().empty


@pytest.mark.slow
def test_a_run_does_not_replace_the_report_that_its_study_is_from(runs):
    extract(runs[0], corpus("data"), **ONE)
    analyse()
    study = api.report().parent / "data/study.toml"
    with pytest.raises(ProbestoreError, match="another --out"):
        api.run(study, store="again", workers=0)
    assert not Path("again").exists()


@pytest.mark.parametrize("number", [524, 45], ids=["Cray", "macOS"])
def test_any_refusal_of_flock_falls_back_to_a_lease(number, runs, monkeypatch):
    def refuse(*_):
        raise OSError(number, "Operation not supported")

    monkeypatch.setattr(fcntl, "flock", refuse)
    extract(runs[0], corpus("data"), **ONE)
    assert len(analyse()["pos"])


@pytest.mark.parametrize("number", [errno.EACCES, errno.EROFS])
def test_a_read_only_store_is_named_as_that_and_still_gives_what_is_finished(number, runs, monkeypatch):
    extract(runs[0], corpus("data"), **ONE)
    before, open_file, open_descriptor = analyse()["pos"], Path.open, os.open

    def refuse_in_store(path):
        if "features" in Path(path).parts:
            raise OSError(number, os.strerror(number), str(path))

    def open_to_read(path, mode="r", *rest, **keywords):
        if "w" in mode:
            refuse_in_store(path)
        return open_file(path, mode, *rest, **keywords)

    monkeypatch.setattr(Path, "open", open_to_read)
    monkeypatch.setattr(os, "open", lambda path, *a, **k: refuse_in_store(path) or open_descriptor(path, *a, **k))
    same(analyse()["pos"], before)
    for write in (lambda: analyse(seeds=2), lambda: extract(runs[0], "data"), lambda: api.remove(model="final")):
        with pytest.raises(ProbestoreError, match=r"is read-only.*probestore copy"):
            write()


@pytest.mark.slow
def test_a_file_that_a_reader_has_open_on_windows_is_replaced_a_moment_later(runs, monkeypatch):
    refused = set()

    def once_in_use(move):
        def call(path, target):
            if path not in refused:
                refused.add(path)
                error = PermissionError(errno.EACCES, "The file is being used by another process")
                error.winerror = 32
                raise error
            return move(path, target)

        return call

    for name in ("replace", "rename"):
        monkeypatch.setattr(Path, name, once_in_use(getattr(Path, name)))
    extract(runs[0], corpus("data"), **ONE)
    assert len(analyse()["pos"])
    api.remove(model="final")
    assert list(stamps(ROOT)) == [ROOT / "probestore.json"]


@pytest.mark.parametrize("command", ["extract", "erase"])
def test_remove_waits_for_a_command_that_runs_the_model(command, tiny, monkeypatch):
    given = {"models": f"mine={tiny('gpt2')}", "data": corpus("data"), "tasks": "pos", "precision": "fp32", "layers": 1}
    given |= {"seeds": 1} if command == "erase" else {}
    getattr(api, command)(**given, languages="swa")
    started = beside(versions, "editing", lambda: api.remove(model="mine"), monkeypatch)
    getattr(api, command)(**given)
    started[0].result()
    assert list(stamps(ROOT)) == [ROOT / "probestore.json"]
