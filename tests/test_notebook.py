"""The Colab notebook runs, and carries on after a disconnect. `support/colab` stands in for Colab and Drive."""

import html
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import nbformat
import pytest
from made import REPOSITORY, stamps, write
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError
from small import SIZES, corpus

from probestore import api
from probestore.core.settings.study_loading import load_study

NOTEBOOK = REPOSITORY / "notebooks/colab.ipynb"
STAND_IN = REPOSITORY / "tests/support/colab"
TAKING_TURNS = """
import os, sys, time
from pathlib import Path
from probestore.store.locks import lock

for _ in range(int(sys.argv[1])):
    with lock(Path(), "vectors"):
        if sys.argv[2] == "die":
            os._exit(0)
        os.mkdir("alone")  # Fails if another holds the lock too.
        time.sleep(float(sys.argv[2]))
        os.rmdir("alone")
"""


@pytest.mark.slow
def test_a_lease_on_drive_ends_with_its_holder_and_no_sooner(tmp_path):
    def start(turns, seconds):
        places = os.pathsep.join([str(STAND_IN), os.environ.get("PYTHONPATH", "")])
        line = [sys.executable, "-c", TAKING_TURNS, str(turns), str(seconds)]
        return subprocess.Popen(line, env=os.environ | {"PYTHONPATH": places})

    assert start(1, "die").wait() == 0
    (left,) = tmp_path.glob(".locks/*.lease")
    os.utime(left, (2**32, 2**32))  # As from a host whose clock is ahead.
    # All find it dead together, and one then holds the lock for longer than a lease lasts.
    rivals = [start(1, 2), start(30, 0.001), start(30, 0.001)]
    try:
        assert [rival.wait(timeout=60) for rival in rivals] == [0, 0, 0]
    finally:
        for rival in rivals:
            rival.kill()
    assert not list(tmp_path.glob(".locks/*.lease*"))


def zip_project(path):
    """The files of `git archive` that an install reads."""
    packages = tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"]
    folders = [REPOSITORY / name.split(".")[1] for name in packages if name.count(".") == 1] + [REPOSITORY / "docs"]
    path.parent.mkdir(parents=True)
    with zipfile.ZipFile(path, "w") as archive:
        for file in [*REPOSITORY.iterdir(), *(file for folder in folders for file in folder.rglob("*"))]:
            if file.is_file() and file.suffix != ".pyc":
                archive.write(file, file.relative_to(REPOSITORY))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The project's folder on Drive. pip builds and installs probestore for real, and fetches nothing."""
    zip_project(tmp_path / "drive/probestore/probestore.zip")
    monkeypatch.setenv("DRIVE_CONTENTS", str(tmp_path / "drive"))
    monkeypatch.setenv("PYTHONPATH", f"{STAND_IN}{os.pathsep}{tmp_path / 'installed'}")
    monkeypatch.setenv("PIP_TARGET", str(tmp_path / "installed"))  # Or it would replace the one under test.
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    # pip reads the last of these the other way round.
    pip = {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "NO_DEPS": "1", "NO_CACHE_DIR": "1", "NO_BUILD_ISOLATION": "0"}
    for name, value in pip.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    return tmp_path / "drive/probestore"


def run_all(study, *more):
    """On a new runtime. Gives each cell's outputs, and then runs the cells `more`.

    Its disk is empty. An earlier runtime's installation stays, since pip would take seconds to repeat that.
    """
    content, notebook = Path("content").absolute(), nbformat.read(NOTEBOOK, 4)
    cells = {cell.id: cell for cell in notebook.cells}
    if content.exists():
        content.rename("lost")
        cells["install"].source = re.sub(r"(?m)^run\(.*", "", cells["install"].source)
    content.mkdir(exist_ok=True)
    cells["settings"].source = cells["settings"].source.replace('"/content/', f'"{content}/')
    cells["settings"].source += f"\nSTUDY = {study!r}\nSECONDS_BETWEEN_SAVES = 0.1"
    notebook.cells += more
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": content}}).execute()
    return {cell.id: cell.get("outputs") for cell in notebook.cells}


def printed(outputs):
    return "".join(output.get("text", "") for output in outputs)


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.slow
def test_run_all_carries_on_after_a_disconnect_and_shows_the_report(folder, tiny, tmp_path, monkeypatch):
    corpus("data", languages=["swa"])
    corpus("data", languages=["xho"], splits=["dev", "test"])
    write(Path("data/xho/train.txt"), Path("data/swa/train.txt").read_text() * (17_000 // 6 // SIZES["train"]))
    name = '"></iframe><script>&amp;'
    study = f"""
        models = ['{tiny()}']
        data = '{tmp_path / "data"}'
        corpus = '{name}'
        tasks = ["pos"]
        layers = "1,2"
        seeds = 1
        workers = 0
        probe = {{ kind = "linear", name = "quick", max_epochs = 3 }}
    """
    features = folder / "features"

    with monkeypatch.context() as patched, pytest.raises(DeadKernelError):
        patched.setenv("DISCONNECT_AFTER", ".blocks/1.json")  # The second of xho's three blocks of train.
        run_all(study)
    assert len(list(features.glob(".locks/*.lease"))) == 2  # For writing the split, and for using the model's vectors.
    shards = "vectors/*/*/*/*.zarr/vectors/c/*/*/0"
    finished = stamps(features, shards)
    assert len(finished) == 2 * (3 + 2)
    assert Path("installed/probestore/reports/assets/page.js").is_file()
    # The uploads had not ended.
    (shard,) = features.glob("vectors/*/*/xho/train*/vectors/c/0/1/0")
    cut_short(shard)
    cut_short(features / "probestore-holders.json")
    del finished[shard]

    # Afterwards the local results are lost again, and so is the end of one more archive.
    lose = 'shutil.rmtree(store); (archives / "9.zip").write_bytes((LOCAL / "new.zip").read_bytes()[:-30])'
    analyse = next(cell.source for cell in nbformat.read(NOTEBOOK, 4).cells if cell.id == "analyse")
    outputs = run_all(study, nbformat.v4.new_code_cell(f"{lose}\n{analyse}", id="again"))
    assert finished.items() < stamps(features, shards).items()
    assert len(stamps(features, shards)) == 2 * (3 + 5)
    assert api.verify(store=features, check_only=True).empty
    assert "Extracting bert\n" in printed(outputs["extract"])
    assert "\x1b" not in printed(outputs["extract"] + outputs["analyse"])
    assert "9.zip was cut short" in printed(outputs["again"])
    assert "Every result is in the store already." in printed(outputs["again"])

    assert {path.name for path in folder.iterdir()} == {
        "probestore.zip", "features", "results", "report.html", "report.zip",
    }  # fmt: skip
    assert not (features / "results").exists()
    archived = [zipfile.ZipFile(path).namelist() for path in folder.glob("results/*.zip") if path.stem != "9"]
    assert len(archived) > 1, "results are saved while the analysis runs"
    assert sum(map(len, archived)) == len(stamps(tmp_path / "content/work/features/results")), "and only once"
    assert "Flushed." in printed(outputs["upload"])

    page = (folder / "report.html").read_text("utf-8")
    frame = outputs["report"][-1]["data"]["text/html"]
    shown = re.fullmatch(r'<iframe sandbox="allow-scripts" [^<>]* srcdoc="([^"<>]*)"></iframe>', frame)
    assert html.unescape(shown[1]).replace('<base href="about:srcdoc">', "") == page
    assert 'data-name="pos"' in page
    assert name not in page and name in html.unescape(page)
    assert any(file.endswith(".tex") for file in zipfile.ZipFile(folder / "report.zip").namelist())


def test_the_notebook_holds_no_outputs_and_its_study_loads(tmp_path):
    notebook, settings = nbformat.read(NOTEBOOK, 4), {}
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    exec(next(cell.source for cell in notebook.cells if cell.id == "settings"), settings)
    assert load_study(write(tmp_path / "study.toml", settings["STUDY"]), {}).chosen_models()
