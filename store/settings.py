"""The study files that a store keeps, with the settings that made its vectors."""

import os
import re
import shlex
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from probestore.store import files
from probestore.store.groups import Group

_NAME = re.compile(r".+\.[0-9a-f]{16}\.toml")
_HEADING = "# The settings that made some of this store's vectors. `probestore extract --study` takes this file.\n"


def path(root: Path, name: str) -> Path:
    return root / "settings" / name


def all_paths(root: Path) -> list[Path]:
    names = files.names_in(root / "settings")
    return [path(root, name) for name in names if _NAME.fullmatch(name) and not files.is_clutter(name)]


def portable(root: Path, location: str) -> str:
    """A path as a study file of the store gives it. It is never absolute, and so names no user."""
    target, here, home = Path(location).expanduser().resolve(), root.resolve() / "settings", Path.home().resolve()
    if target.is_relative_to(home) and not here.is_relative_to(home):
        return f"~/{target.relative_to(home).as_posix()}"
    if target.drive != here.drive:
        return target.name
    return Path(os.path.relpath(target, here)).as_posix()


def located(root: Path, location: str) -> Path:
    """The reverse of `portable`."""
    return Path(os.path.normpath(root.resolve() / "settings" / Path(location).expanduser()))


def name_for(model: str, corpus: str, settings: Mapping[str, Any]) -> str:
    return f"{files.slug(model)}.{files.slug(corpus)}.{files.digest(settings)}.toml"


def write(root: Path, name: str, settings: Mapping[str, Any]) -> None:
    if not path(root, name).exists():
        files.write_commented(path(root, name), _HEADING + tomli_w.dumps(settings))


def copy(root: Path, target: Path, name: str) -> None:
    """Into another store, with its paths as they are from there."""

    def moved(text: str) -> str:
        model, equals, location = text.rpartition("=")
        is_path = location.startswith("../")
        return model + equals + portable(target, str(located(root, location))) if is_path else text

    if path(root, name).exists():
        settings = tomllib.loads(files.read_sealed(path(root, name)).decode())
        write(target, name, settings | {"data": moved(settings["data"]), "models": [*map(moved, settings["models"])]})


def bringing_back(root: Path, group: Group) -> str:
    """A sentence with the command that computes a group's vectors again."""
    store = f"--store {shlex.quote(str(root))}"
    if studies := [path(root, name) for name in group.settings if path(root, name).exists()]:
        commands = (f"`probestore extract --study {shlex.quote(str(study))} {store}`" for study in studies)
        return f"This brings them back: {' and '.join(commands)}."
    model = "MODEL" if group.provenance.baseline else group.provenance.blueprint.source or "FOLDER"
    if model != group.model and not group.provenance.baseline:
        model = f"{group.model}={model}"
    return (
        f"Repeat the command that made them, which the store did not record: `probestore extract --model "
        f"{shlex.quote(model)} --data DATA --corpus {shlex.quote(group.corpus)} {store}`, with its other flags."
    )
