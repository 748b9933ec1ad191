"""Where data and models were read from, as the store records it: never as an absolute path."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from probestore.store import files
from probestore.store.hashing import digest
from probestore.store.provenance import HIDDEN, is_hidden


def portable(root: Path, location: str) -> str:
    """Return a path as the store records it: from its folder `settings`, or from `~`."""
    return _relative(root.resolve() / "settings", location)


def seen_from(folder: Path, root: Path, recorded: str) -> str | None:
    """Return recorded data or a model as a file in `folder` gives it, or None if that would tell too much.

    A report is made to be handed on. So it has paths only inside the user's own folder, and none of them spells out
    the way there.
    """
    if is_hidden(recorded):
        return None
    if not is_recorded_path(recorded):
        return recorded
    folder, target = folder.resolve(), located(root, recorded)
    own_folders = [Path.cwd().resolve(), root.resolve().parent]
    is_inside = [folder.is_relative_to(place) for place in own_folders]
    way_down = [place for place in (target, *target.parents) if not folder.is_relative_to(place)]
    names_own_folder = any(own.is_relative_to(place) for own in own_folders for place in way_down)
    relative = _relative(folder, str(target))
    if not any(is_inside) or (names_own_folder and not relative.startswith("~")):
        return None
    return relative if is_recorded_path(relative) else f"./{relative}"


def _relative(here: Path, location: str) -> str:
    target, home = Path(location).expanduser().resolve(), Path.home().resolve()
    if target.is_relative_to(home) and not here.is_relative_to(home):
        return f"~/{target.relative_to(home).as_posix()}"
    if target.drive != here.drive:
        return target.name
    return Path(os.path.relpath(target, here)).as_posix()


def portable_source(root: Path, source: str) -> str:
    """Return a model's folder as `portable` does, and a hub id as it is."""
    return portable(root, source) if Path(source).is_absolute() else source


def located_source(root: Path, source: str) -> str:
    """Undo `portable_source`. A folder that a copy hides gives an empty text."""
    if is_hidden(source):
        return ""
    return str(located(root, source)) if is_recorded_path(source) else source


def located(root: Path, location: str) -> Path:
    """Undo `portable`."""
    return Path(os.path.normpath(root.resolve() / "settings" / Path(location).expanduser()))


def is_recorded_path(location: str) -> bool:
    return location.startswith(("../", "~/"))


def hidden(root: Path, text: str) -> str:
    """Return a recorded corpus or NAME=PATH as a copy has it, with a mark in place of any path."""
    model, location = split_name(text)
    if not is_recorded_path(location):
        return text
    mark = HIDDEN.format(digest(located(root, location))[:8])
    return f"{model}={mark}" if model else mark


def folder_of(root: Path, recorded: str) -> Path | None:
    """Return the place on disk that a recorded location means, if it means one."""
    return located(root, recorded) if is_recorded_path(recorded) else None


def is_same_data(root: Path, recorded: str, given: str) -> bool:
    """Tell whether two recorded locations are one corpus, or a corpus and a part of it."""
    stored, asked = folder_of(root, recorded), folder_of(root, given)
    if not (stored and asked):
        return recorded in (given, hidden(root, given))
    if files.exists(stored):
        return stored.is_relative_to(asked) or asked.is_relative_to(stored)
    # The store has moved, or the data has, so only the end of the path still holds.
    end = tuple(part for part in Path(recorded).parts if part not in ("..", "~"))
    return asked.parts[-len(end) :] == end


def split_name(text: str) -> tuple[str, str]:
    """Split NAME=PATH. Either part may hold an =, so a path is told by how it starts."""
    match = re.fullmatch(r"(?:(.*?)=)??((?:\.\.|~)/.*)", text)
    name, source = match.groups("") if match else text.rpartition("=")[::2]
    return name, source


def is_lost(root: Path, location: str) -> bool:
    return is_hidden(location) or (is_recorded_path(location) and not files.exists(located(root, location)))


def with_each_path(settings: Any, change: Callable[[str], str]) -> Any:
    """Return a study's settings with `change` applied to each path in them, and to each mark that hides one."""
    if isinstance(settings, dict):
        return {name: with_each_path(value, change) for name, value in settings.items()}
    if isinstance(settings, list):
        return [with_each_path(value, change) for value in settings]
    is_location = isinstance(settings, str) and (is_recorded_path(settings) or is_hidden(settings))
    return change(settings) if is_location else settings
