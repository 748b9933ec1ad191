"""The manual's examples run, and what it names exists."""

import re
import shlex
import subprocess
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import frames
import pytest
import transformers
import typer
from made import REPOSITORY, blocks, plant_layers, put_in_series, write
from small import QUICK

from probestore import Store, api
from probestore.cli import app
from probestore.core.settings.setting_groups import ALL_SETTINGS
from probestore.core.settings.study_loading import load_study

PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(REPOSITORY.glob("docs/*.md"))]


def test_the_queries_run(store, tmp_path):
    found = {}
    for block in blocks(REPOSITORY / "docs/queries.md", "python"):
        exec(block.replace('"xlm-r", 8', '"bert", 1'), found)
    assert found["means"].sizes["pos"] == len(set(found["words"]["pos"].to_numpy()))
    assert found["both"]["probe"].nunique() == 2
    assert len(found["verbs"]) == (found["items"]["pos"] == "VERB").sum() > 0
    assert (tmp_path / "selectivity.svg").stat().st_size


def test_a_store_opens_without_probestore(store):
    names = {}
    exec("".join(blocks(REPOSITORY / "docs/store-format.md", "python")), names)
    assert names["hidden_states"].sizes["word"] == len(names["table"]) > 0


@pytest.mark.slow
def test_the_calls_for_notebooks_run(tiny, monkeypatch):
    monkeypatch.setattr(api, "analyse", partial(api.analyse, seeds=1, **QUICK))
    frame = frames.words()
    found = {"frame": frame, "vectors": frames.holding(frame["pos"])}
    found["network"] = transformers.AutoModel.from_pretrained(tiny())
    found["tokenizer"] = transformers.AutoTokenizer.from_pretrained(tiny())
    for block in blocks(REPOSITORY / "docs/notebooks.md", "python"):
        exec(block, found)
    assert set(found["store"].results("pos")["model"]) == {"tuned", "fasttext"}
    assert set(found["probe"].predict(found["vectors"])) <= set(frames.TAGS) and found["vectors"].sizes["word"] == 3


@pytest.mark.slow
def test_the_calls_that_label_text_run(tiny):
    api.extract(model=tiny(), task="pos", language="swa", layers=[1])
    api.analyse(seeds=1, **QUICK)
    found = {}
    exec("".join(blocks(REPOSITORY / "docs/predicting.md", "python")).replace('"xlm-r"', '"bert"'), found)
    assert len(found["tagged"]) == 8 and Path("pos.pickle").stat().st_size


@pytest.mark.slow
def test_the_tutorials_figures_are_drawn():
    for model, noise in {"first": 1, "last": 0.5}.items():
        plant_layers(Path("features"), [2, noise], model)
    put_in_series(Path("features"), {"first": 0, "last": 50})
    api.analyse(**QUICK, seeds=1)
    exec("".join(blocks(REPOSITORY / "docs/tutorial.md", "python")), {})
    for picture in ("accuracy", "steps", "gains", "moved"):
        assert Path(f"{picture}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_site_builds_with_no_broken_link_and_its_reference_has_every_public_name(tmp_path):
    line = [sys.executable, "-m", "mkdocs", "build", "--config-file", REPOSITORY / "mkdocs.yml", "--site-dir", tmp_path]
    built = subprocess.run(line, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    for page in tmp_path.rglob("*.html"):
        files = re.findall(r'(?:href|src)="(?!https?:|/)([^"#]+)', page.read_text("utf-8"))
        assert [name for name in files if not (page.parent / name).exists()] == [], page
    reference = (tmp_path / "api.html").read_text("utf-8")
    modules = ("probestore.api", "probestore.analysis", "probestore.analysis.methods", "probestore.reports.charts")
    public = [f"{module}.{name}" for module in modules for name in import_module(module).__all__]
    public += [f"probestore.Store.{name}" for name in dir(Store) if not name.startswith("_")]
    assert [name for name in public if f'id="{name}"' not in reference and not name.split(".")[-1].isupper()] == []


def test_the_study_files_load(tmp_path):
    page = REPOSITORY / "docs/studies.md"
    for block in blocks(page, "toml"):
        assert load_study(write(tmp_path / "study.toml", block), {}).model_fields_set
    for path in REPOSITORY.glob("docs/reproduction/*.toml"):
        assert load_study(path, {}).models


def test_the_manual_lists_each_setting_with_its_default():
    page = (REPOSITORY / "docs/studies.md").read_text("utf-8")
    for name, declared in ALL_SETTINGS.items():
        (row,) = [row for row in re.findall(rf"^\| `{name}` \|.*", page, re.MULTILINE) if declared.help in row]
        assert f"| {declared.shown_default} |" in row


def test_the_files_that_the_architecture_names_exist():
    page = "".join((REPOSITORY / name).read_text("utf-8") for name in ("docs/architecture.md", "CONTRIBUTING.md"))
    named = set(re.findall(r"`(\w+/[\w/]*(?:\.\w+)?)`", page))
    assert len(named) > 30
    places = ("", "extract/corpora", "extract/models")
    assert [name for name in named if not any((REPOSITORY / place / name).exists() for place in places)] == []


def test_the_source_files_that_pages_and_docstrings_name_exist():
    folders = ("analysis", "api", "benchmarks", "common", "core", "declarations", "docs", "extract", "reports", "store")
    sources = [*REPOSITORY.glob("*.py"), *(path for folder in folders for path in REPOSITORY.glob(f"{folder}/**/*.py"))]
    paths = "".join(f"{path.as_posix()}\n" for path in [*sources, *REPOSITORY.glob("tests/**/*.py")])
    missing = []
    for file in [*sources, *PAGES]:
        for name in re.findall(r"`([\w/]+\.py)`", file.read_text("utf-8")):
            if f"/{name}\n" not in paths and name != "anisotropy.py":  # That is the reader's own file.
                missing.append((file.name, name))
    assert missing == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    commands = typer.main.get_command(app).commands
    for block in blocks(page, "sh"):
        for line in re.findall(r"^\s*probestore ([^>#&\n]*)", block.replace("\\\n", ""), re.MULTILINE):
            name, *arguments = shlex.split(line)
            commands[name].make_context(name, arguments)
    for file, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if heading:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
