"""The study files that a store keeps, with the settings that made its vectors."""

import os
import re
import shlex
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from probestore.store import files, groups
from probestore.store.groups import Group
from probestore.store.holders import Holders
from probestore.store.provenance import HIDDEN, IN_MEMORY, is_hidden

_NAME = re.compile(r".+\.[0-9a-f]{16}\.toml")
_HEADING = "# The settings that made some of this store's vectors. `probestore extract --study` takes this file.\n"


def path(root: Path, name: str) -> Path:
    return root / "settings" / name


def all_paths(root: Path) -> list[Path]:
    names = files.names_in(root / "settings")
    return [path(root, name) for name in names if _NAME.fullmatch(name) and not files.is_clutter(name)]


def portable(root: Path, location: str) -> str:
    """A path as a study file of the store gives it. It is never absolute, and so names no user."""
    return _relative(root.resolve() / "settings", location)


def seen_from(folder: Path, root: Path, recorded: str) -> str | None:
    """Return recorded data or a model as a file in `folder` gives it, or None if that would tell too much.

    A report is made to be handed on. So it has paths only inside the user's own folder, and none of them spells out
    the way there.
    """
    if is_hidden(recorded):
        return None
    if not _is_path(recorded):
        return recorded
    folder, target = folder.resolve(), located(root, recorded)
    own_folders = [Path.cwd().resolve(), root.resolve().parent]
    is_inside = [folder.is_relative_to(place) for place in own_folders]
    way_down = [place for place in target.parents if not folder.is_relative_to(place)]
    names_own_folder = any(own.is_relative_to(place) for own in own_folders for place in way_down)
    relative = _relative(folder, str(target))
    if not any(is_inside) or (names_own_folder and not relative.startswith("~")):
        return None
    return relative if _is_path(relative) else f"./{relative}"


def _relative(here: Path, location: str) -> str:
    target, home = Path(location).expanduser().resolve(), Path.home().resolve()
    if target.is_relative_to(home) and not here.is_relative_to(home):
        return f"~/{target.relative_to(home).as_posix()}"
    if target.drive != here.drive:
        return target.name
    return Path(os.path.relpath(target, here)).as_posix()


def portable_source(root: Path, source: str) -> str:
    """For a model's folder or hub id."""
    return portable(root, source) if Path(source).is_absolute() else source


def located_source(root: Path, source: str) -> str:
    """The reverse of `portable_source`."""
    if is_hidden(source):
        return ""
    return str(located(root, source)) if _is_path(source) else source


def located(root: Path, location: str) -> Path:
    """The reverse of `portable`."""
    return Path(os.path.normpath(root.resolve() / "settings" / Path(location).expanduser()))


def name_for(model: str, corpus: str, settings: Mapping[str, Any]) -> str:
    return f"{files.slug(model)}.{files.slug(corpus)}.{files.digest(settings)}.toml"


def write(root: Path, name: str, settings: Mapping[str, Any]) -> None:
    if not path(root, name).exists():
        files.write_commented(path(root, name), _HEADING + tomli_w.dumps(settings))


def _is_path(location: str) -> bool:
    return location.startswith(("../", "~/"))


def hidden(root: Path, text: str) -> str:
    """Return a recorded corpus or NAME=PATH as a copy has it, with a mark in place of any path."""
    model, location = _name_and_source(text)
    if not _is_path(location):
        return text
    mark = HIDDEN.format(files.digest(located(root, location))[:8])
    return f"{model}={mark}" if model else mark


def folder_of(root: Path, recorded: str) -> Path | None:
    """Return the place on disk that a recorded location means, if it means one."""
    return located(root, recorded) if _is_path(recorded) else None


def is_same_data(root: Path, recorded: str, given: str) -> bool:
    """Tell whether two recorded locations are one corpus, or a corpus and a part of it."""
    stored, asked = folder_of(root, recorded), folder_of(root, given)
    if not (stored and asked):
        return recorded in (given, hidden(root, given))
    if stored.exists():
        return stored.is_relative_to(asked) or asked.is_relative_to(stored)
    # The store has moved, or the data has, so only the end of the path still holds.
    end = tuple(part for part in Path(recorded).parts if part not in ("..", "~"))
    return asked.parts[-len(end) :] == end


def _name_and_source(text: str) -> tuple[str, str]:
    """Either part may hold an =, so a path is told by how it starts."""
    match = re.fullmatch(r"(?:(.*?)=)??((?:\.\.|~)/.*)", text)
    name, source = match.groups("") if match else text.rpartition("=")[::2]
    return name, source


def copy(root: Path, target: Path, name: str) -> None:
    if path(root, name).exists():
        settings = _read(root, name)
        for facts in settings.get("model", {}).values():
            if _is_path(facts.get("base", "")):
                del facts["base"]
        models = [hidden(root, model) for model in settings["models"]]
        write(target, name, settings | {"data": hidden(root, settings["data"]), "models": models})


def in_force(root: Path, holders: Holders, group: Group) -> str:
    """The last study file that gives a group's text and would set no other split's aside; "" if there is none."""
    neighbours = groups.published_on(group.path(root).parent)
    alike = [
        own for own in neighbours if (own.weights, own.unit, own.pooling) == (group.weights, group.unit, group.pooling)
    ]
    for own in [group, *reversed(alike)]:
        for name, texts in reversed(own.settings.items()):
            held = (holders.holds_text(replace(group.items.name, split=s), group.unit, texts[s]) for s in texts)
            if texts.get(group.split) == group.text_hash and all(held) and path(root, name).exists():
                return name
    return ""


def behind(root: Path, holders: Holders, group: Group) -> dict[str, Any]:
    """The settings of that file, with the data that the group's labels last came from; empty if there is none."""
    if not (name := in_force(root, holders, group)):
        return {}
    recorded = _read(root, name)
    return recorded | {"data": group.items.about(root).data or recorded["data"]}


def bringing_back(root: Path, group: Group) -> str:
    """A sentence with the command that computes a group's pruned vectors again."""
    if group.provenance.is_imported:
        return "They were imported, so repeat that `import_vectors` or `probestore import-vectors`."
    layers = ["--layers", ",".join(map(str, group.known_layers))] if group.depth > 1 else []
    if name := in_force(root, Holders.read(root), group):
        recorded = _read(root, name)
        flags = ["--study", str(path(root, name))]
        flags += [] if set(group.pruned) <= set(recorded.get("layers", group.pruned)) else layers
        flags += [] if group.split in recorded.get("splits", [group.split]) else ["--split", group.split]
        data = group.items.about(root).data or recorded["data"]
        if IN_MEMORY in (data, recorded["models"][0].rpartition("=")[2]):
            return "Their data or model was given in memory, so repeat that `api.extract`."
        if data != recorded["data"] and not is_hidden(data):  # Its labels have been corrected since.
            flags += ["--data", str(located(root, data)) if _is_path(data) else data]
        sentence = f"This brings them back: `probestore extract {shlex.join([*flags, '--store', str(root)])}`."
        name, source = _name_and_source(recorded["models"][0])
        places = {"--data PATH": data, f"--model {name}=PATH": source}
        if gone := [flag for flag, location in places.items() if _is_lost(root, location)]:
            return f"{sentence} Add {' and '.join(gone)}, as the store does not know where those files are."
        return sentence
    source = group.provenance.blueprint.source
    model = source if source == group.model else f"{group.model}={source or 'FOLDER'}"
    # Only a built-in corpus has a credit.
    data = group.corpus if group.items.about(root).credit else "DATA"
    flags = ["--model", "MODEL" if group.provenance.baseline else model, "--data", data, "--corpus", group.corpus]
    command = shlex.join([*flags, "--language", group.language, *layers, "--store", str(root)])
    return f"The store did not record their command. It was `probestore extract {command}`, perhaps with other flags."


def _is_lost(root: Path, location: str) -> bool:
    return is_hidden(location) or (_is_path(location) and not located(root, location).exists())


def _read(root: Path, name: str) -> dict[str, Any]:
    return tomllib.loads(files.read_sealed(path(root, name)).decode())
