import io
import os
import subprocess
import sys
import zipfile

import pandas as pd
import pytest
from made import REPOSITORY, command, invoke, plant_tags, write
from typer.testing import CliRunner

from probestore import api
from probestore.cli import app

TIMED = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}


def imported(finished):
    return {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines() if line.startswith("import time")}


def test_help_loads_no_heavy_library():
    finished = command("--help", env=TIMED)
    assert "extract" in finished.stdout
    assert "typer" in imported(finished)
    assert not imported(finished) & {"numpy", "pandas", "torch", "pydantic"}


def test_analyse_prints_a_table_and_neither_it_nor_its_workers_import_torch(store):
    arguments = "analyse --task pos --model bert --language Swahili --probe linear --seeds 1 --layers 1 --workers 1"
    finished = command(*arguments.split(), env=TIMED)
    assert "Selectivity" in finished.stdout
    assert "sklearn" in imported(finished)
    assert not imported(finished) & {"torch", "transformers"}


@pytest.mark.slow
def test_a_mistake_is_one_message_with_no_traceback():
    finished = command("results", "--task", "pos")
    assert (finished.returncode, finished.stdout) == (1, "")
    assert finished.stderr == "Error: There is no store at features. Run `probestore extract` first, or pass --store.\n"


def test_verify_names_the_file_and_exits_non_zero(store):
    (shard := next(store.glob("vectors/**/vectors/c/1/0/0"))).unlink()
    finished = command("verify")
    assert (finished.returncode, finished.stdout) == (1, f"{shard.relative_to(store)}: missing\n")


@pytest.mark.parametrize("best", [[], ["--best"]])
def test_results_in_every_format(studied, best):
    for task in ("pos", "ner", "topic", "entity-type", "language", "retrieval", "transfer", "mdl", "pooling", "audit"):
        asked = ["results", "--task", task, "--store", studied, *best]
        expected = api.results(task, store=studied, best=bool(best))["value"].tolist()
        assert pd.read_csv(io.StringIO(invoke(*asked, "--format", "csv")))["value"].tolist() == pytest.approx(expected)
        assert pd.read_json(io.StringIO(invoke(*asked, "--format", "json")))["value"].tolist() == pytest.approx(
            expected
        )
        assert "bert" in invoke(*asked)
        assert r"\toprule" in invoke(*asked, "--format", "latex")


def test_run_does_what_the_study_in_this_folder_says(tiny, tmp_path, scheduler):
    write(tmp_path / "study.toml", f"models = ['{tiny()}']\ntasks = ['pos']\nlanguages = ['fr']\nseeds = 3\n")
    assert "Disk needed" in invoke("extract", "--dry-run")
    finished = CliRunner().invoke(app, ["run", "--seeds", "1", "--scheduler", scheduler], catch_exceptions=False)
    assert finished.stdout.strip() == "reports/out/index.html"
    assert "More: probestore results --task pos --all" in finished.stderr
    assert api.results("pos")[["language", "seeds"]].drop_duplicates().to_numpy().tolist() == [["fra", 1]]
    assert "0-2" in invoke("info")


@pytest.mark.slow
def test_the_wheel_holds_every_file_and_one_top_level_name(tmp_path):
    ignored = ("tests", "benchmarks", "docs", "notebooks", "build", "features", "checkpoints")
    files = [
        path.relative_to(REPOSITORY)
        for entry in REPOSITORY.iterdir()
        if not entry.name.startswith(".") and entry.name not in ignored and entry.suffix != ".egg-info"
        for path in ([entry] if entry.is_file() else entry.rglob("*"))
        if path.is_file() and not {"__pycache__", "out"} & set(path.parts)
    ]
    for path in files:
        (tmp_path / "source" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "source" / path).write_bytes((REPOSITORY / path).read_bytes())
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", ".", "source"],
        check=True,
        capture_output=True,
    )
    names = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    wanted = {
        f"probestore/{path.as_posix()}" for path in files if len(path.parts) > 1 or path.suffix in (".py", ".typed")
    }
    assert {name for name in names if ".dist-info/" not in name} == wanted


@pytest.mark.parametrize(("module", "frozen"), [("nanobind", "False"), ("other", "True")])
def test_the_last_collection_is_skipped_unless_nanobind_would_call_that_a_leak(module, frozen):
    script = f"""
import atexit, gc, sys
atexit.register(lambda: print(gc.get_freeze_count() > 10_000))
meta = type("nb_meta", (type,), {{"__module__": "{module}"}})
from probestore.cli import main
main()
"""
    finished = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True, check=True)
    assert finished.stdout.split()[-1] == frozen


@pytest.mark.slow
def test_redirected_output_is_utf_8_where_the_system_s_encoding_is_not(tmp_path):
    plant_tags(tmp_path / "features", model="ሞዴል")
    finished = command("info", "--format", "csv", env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="utf-8")
    assert "ሞዴል" in finished.stdout
