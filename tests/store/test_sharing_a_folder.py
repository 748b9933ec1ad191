"""A store beside users' files, other programs' clutter, other processes and odd file systems."""

import errno
import fcntl
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import zarr
from made import stamps, write
from small import analyse, corpus, extract, same

from probestore import ProbestoreError, api
from probestore.store import checksums, files
from probestore.store.maintenance import verification

ROOT = Path("features")


@pytest.fixture
def results(runs):
    extract(runs[0], corpus("data"), layers="0,1")
    analyse()
    return api.results("pos")


def everything():
    return {path: path.is_file() and path.read_bytes() for path in ROOT.rglob("*")}


def damage():
    paths = [next(ROOT.glob(pattern)) for pattern in ("vectors/final/**/vectors/c/0/0/0", "results/**/scores.parquet")]
    for path in paths:
        path.write_bytes(b"x" + path.read_bytes()[1:])
    return {path.relative_to(ROOT).as_posix(): path.read_bytes() for path in paths}


@pytest.mark.slow
def test_check_only_changes_nothing_and_verify_deletes_nothing(results, runs):
    damaged = damage()
    shutil.rmtree(ROOT / ".locks")
    before = everything()
    assert set(api.verify(check_only=True)["path"]) == set(damaged)
    assert everything() == before
    assert set(api.verify()["path"]) == set(damaged)
    (refuge,) = ROOT.glob("damaged/*")
    assert {name: (refuge / name).read_bytes() for name in damaged} == damaged
    extract(runs[0], "data", layers="0,1")
    analyse()
    same(api.results("pos"), results)
    api.prune()
    assert not (ROOT / "damaged").exists()


@pytest.mark.slow
def test_files_that_a_copy_delivers_while_verify_runs_are_left_alone(results, monkeypatch):
    late = {path: path.read_bytes() for path in [*ROOT.glob("vectors/**/c/1/0/0"), *ROOT.glob("**/draws.parquet")]}
    for path in late:
        path.unlink()
    progress = verification.progress

    class Delivering:
        def __init__(self, *arguments):
            self.bar = progress(*arguments)

        def __enter__(self):
            return self.bar.__enter__()

        def __exit__(self, *failure):
            for path, content in late.items():
                path.write_bytes(content)
            return self.bar.__exit__(*failure)

    monkeypatch.setattr(verification, "progress", Delivering)
    found = api.verify()
    assert all(path.exists() for path in late)
    assert found.empty


@pytest.mark.slow
def test_users_files_and_clutter_are_never_touched_and_block_nothing(results, runs):
    theirs = []
    for folder in [ROOT, *(path for path in ROOT.rglob("*") if path.is_dir())]:
        names = ["@eaDir/thumb.jpg", "._zarr.json", "._dev.word.0123456789abcdef.parquet", "desktop.ini"]
        names += ["notes.txt", "mine.parquet", "draft.partial", "plots/a.png", "mine.zarr/zarr.json"]
        theirs += [write(folder / name, "mine") for name in names]
    theirs += [write(ROOT / name, "mine") for name in ("tasks.json", "damaged/2024/scan.txt")]
    group = next(ROOT.glob("vectors/final/data/swa/test.*.zarr"))
    shutil.copytree(group, ROOT / "vectors/backup/data/swa" / group.name)
    same(api.results("pos"), results)
    assert len(api.info()) == 6
    assert api.verify().empty
    damage()
    assert len(api.verify()) == 2
    extract(runs[0], "data")
    analyse()
    api.report()
    api.copy(to="copy")
    api.prune()
    assert api.verify().empty
    assert all(path.read_text() == "mine" for path in theirs)
    api.prune(vectors=True)
    api.remove(model="final")
    assert all(path.exists() for path in theirs if not any(map(files.is_clutter, path.parts)))
    assert not list(ROOT.glob("vectors/final/**/c/*/*/0"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_group_whose_metadata_zarr_consolidated_is_whole(results):
    for folder in ROOT.glob("vectors/*/*/*/*.zarr"):
        zarr.consolidate_metadata(folder)
    assert api.verify().empty
    same(api.results("pos"), results)
    write(folder / "zarr.json", (folder / "zarr.json").read_text().replace('"dim": 32', '"dim": 16'))
    assert len(api.verify()) == 1


def test_a_folder_with_only_clutter_is_a_new_store(runs):
    write(ROOT / "desktop.ini", "")
    (ROOT / "lost+found").mkdir()
    assert len(extract(runs[0], corpus("data"), splits="dev")) == 2


@pytest.mark.slow
def test_a_reader_beside_a_writer_sees_the_old_state_or_the_new(results, runs):
    extract(runs[1], "data", layers="0,1", store="other")
    analyse(store="other")
    states = [results, api.results("pos", store="other")]
    extract(runs[1], "data", layers="0,1")
    analyse()

    def write_much():
        for run in (*runs, runs[0]):
            extract(run, "data", layers="0,1")
            analyse(force=True)
        api.prune()
        api.prune(vectors=True)
        extract(runs[0], "data", layers="2")
        extract(runs[0], "data")

    with ThreadPoolExecutor(1) as pool:
        writing, reads = pool.submit(write_much), 0
        while not writing.done():
            found = api.results("pos")
            assert any(found.equals(state) for state in states)
            assert api.verify(check_only=reads % 2 == 0).empty
            reads += 1
        writing.result()
    assert reads > 1


@pytest.mark.slow
def test_a_cell_that_goes_while_it_is_read_is_no_damage(results, monkeypatch):
    read, removed = checksums.read_arrow, []

    def read_beside_a_removal(path):
        if not removed:
            removed.append(shutil.rmtree(path.parent))
        return read(path)

    monkeypatch.setattr(checksums, "read_arrow", read_beside_a_removal)
    assert len(api.results("pos")) == len(results) * 3 // 4


@pytest.mark.slow
@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_flock_works_whatever_locks_were_left(number, results, runs, monkeypatch):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    assert list(ROOT.glob(".locks/*"))
    monkeypatch.setattr(fcntl, "flock", refuse)
    extract(runs[0], "data")
    analyse(force=True)
    same(api.results("pos", layer=[0, 1]), results)


@pytest.mark.slow
def test_a_filtered_query_reads_nothing_of_other_models_and_languages(results, runs, monkeypatch):
    extract(f"other={runs[1]}", "data", layers="0")
    analyse(models="other")
    opened, read = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: opened.append(path) or read(path))
    same(api.results("pos", model="other", language="isiXhosa"), api.results("pos", model="other", language="xho"))
    theirs = [path for path in opened if "final" in path.parts or "swa" in path.parts]
    assert {path.name for path in theirs} <= {"cell.json"}
    assert len(set(theirs)) <= 2  # One of each part tells the task's name.
    assert len(stamps(ROOT, "results/pos/*/final/**/cell.json")) == 8


@pytest.mark.parametrize("depth", [600, 5000])
def test_a_deeply_nested_file_gets_a_message(depth, runs):
    nested = "[" * depth + "]" * depth
    with pytest.raises(ProbestoreError, match="nested too deeply"):
        api.extract(write(Path("deep.toml"), f"models = {nested}"))
    with pytest.raises(ProbestoreError, match="nested too deeply"):
        api.extract(models=runs[0], data=write(Path("swa.jsonl"), f'{{"text": {nested}}}'))
