"""What users' stores and programs rest on: addresses, each command's help, and the names that the manual shows.

After a change that is meant, run this file with PROBESTORE_PIN=1 to write the files in `pinned/` again.
"""

import dataclasses
import inspect
import json
import os
import re
import shutil
from importlib import import_module
from pathlib import Path

import pytest
import transformers
import typer
from made import REPOSITORY, blocks
from released import made_up_atlas, unpack
from released_0_2 import ARCHIVE, SAMPLE, analyse_everything
from typer.testing import CliRunner

from probestore import api
from probestore.cli import app

PINNED = Path(__file__).with_name("pinned")
PUBLIC_MODULES = ("", ".api", ".analysis", ".analysis.methods", ".reports.charts")


def assert_pinned(name, lines):
    path = PINNED / name
    if os.environ.get("PROBESTORE_PIN"):
        path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    assert lines == path.read_text("utf-8").splitlines()


def make_every_kind_of_result():
    """From the models of the archive, whose bytes do not depend on the installed libraries."""
    unpack(ARCHIVE, Path())
    shutil.rmtree("features")
    Path("study.toml").write_text(Path("study.toml").read_text().replace('umap_layers = "2"', 'umap_layers = "none"'))
    given = SAMPLE | {"precision": "fp32"}
    api.extract(models="./one", poolings=["first", "mean"], **given)
    api.extract(models="./two", poolings="first", **given)
    api.extract(models="./writer", tasks="pos", **given)
    api.extract(models="./run", tasks="pos", **given)
    analyse_everything()
    swahili = given | {"languages": "swa"}
    api.finetune(models="./one", tasks="pos", epochs=1, **swahili)
    api.erase(models="./writer", tasks="pos", **swahili)
    api.generate(models="./writer", languages="eng", samples=1, max_new_tokens=2, precision="fp32")
    with made_up_atlas():
        api.coverage(models="one", trained_on=["swa"], store="features")
    page = {}
    for block in blocks(REPOSITORY / "docs/own-analysis.md", "python"):
        exec(re.sub(r"(?m)^(api\.|from anisotropy ).*", "", block), page)
    plug_ins = [kind for kind in page.values() if inspect.isclass(kind) and page["Analysis"] in kind.__bases__]
    assert len(plug_ins) == 2
    api.analyse(tasks=[kind() for kind in plug_ins], models="one", poolings="mean", workers=0)


@pytest.mark.slow
@pytest.mark.skipif(
    f"transformers=={transformers.__version__}" not in (REPOSITORY / "constraints.txt").read_text(),
    reason="A twin's name depends on the version of transformers",
)
def test_the_address_of_every_kind_of_vector_and_result():
    """Names of classes and fields are hashed into these. If one changes, users' finished work looks missing."""
    make_every_kind_of_result()
    root = Path("features")
    lines = []
    for pattern in ("vectors/*/*/*/*.zarr", "items/*/*/*", "results/*/*/*/*/*/*"):
        lines += sorted(path.relative_to(root).as_posix() for path in root.glob(pattern))
    # Fine-tuning's scores quote the best probe, and which that is can depend on the processor.
    lines = [line.rpartition("-")[0] if line.startswith("results/finetune/scores") else line for line in lines]
    assert_pinned("addresses.txt", lines)
    declared = [json.loads(path.read_bytes())["attributes"] for path in root.glob("results/*/analysis.json")]
    stored_names = {name for declaration in declared for name in declaration}
    stored_names |= {f"{view['view']}.{name}" for entry in declared for view in entry["views"] for name in view}
    for path in root.glob("results/*/*/*/*/*/*/cell.json"):
        stored_names |= {f"notes.{name}" for name in json.loads(path.read_bytes())["attributes"]["notes"]}
    assert_pinned("stored-names.txt", sorted(stored_names))


def test_the_help_of_each_command():
    lines = []
    for command in sorted(typer.main.get_command(app).commands):
        text = CliRunner().invoke(app, [command, "--help"], prog_name="probestore", terminal_width=120).output
        lines += [line.rstrip() for line in text.splitlines()]
    assert_pinned("help.txt", lines)


def described(name, value):
    """A public name, with the parameters of a function, or the members of a class."""
    if inspect.isfunction(value):
        return [f"{name}({', '.join(inspect.signature(value).parameters)})"]
    if not inspect.isclass(value):
        return [name]
    members = {field.name for field in dataclasses.fields(value)} if dataclasses.is_dataclass(value) else set()
    for base in value.__mro__:
        if base.__module__.startswith("probestore"):
            members |= {member for member in vars(base) if not member.startswith(("_", "model_"))}
    lines = [name]
    for member in sorted(members):
        attribute = inspect.getattr_static(value, member, None)
        lines += described(f"{name}.{member}", attribute if inspect.isfunction(attribute) else None)
    return lines


def test_the_names_that_the_manual_shows():
    lines = []
    for suffix in PUBLIC_MODULES:
        module = import_module(f"probestore{suffix}")
        for name in sorted(module.__all__):
            lines += described(f"{module.__name__}.{name}", getattr(module, name))
    assert_pinned("names.txt", lines)
