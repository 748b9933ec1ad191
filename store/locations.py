"""Convert between paths on this machine and the form in which the store records where data and models are.

A store can be moved or shared, so it never holds an absolute path. A recorded location is one of:

- a recorded path, which starts with "../" (from the store's folder `settings`) or with "~/";
- a placeholder "(folder <hash>)", which `probestore copy` writes in place of a path, so that the path is "hidden";
- any other text, such as a hub id or the name of a built-in corpus, which is kept as it is.

`root` is always the store's folder. A path that a store at an address records means nothing on this machine, so it
counts as hidden.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from probestore.common.globs import find_fixed_part
from probestore.store import files
from probestore.store.hashing import digest
from probestore.store.provenance import HIDDEN, is_hidden

# An optional NAME=, and then a recorded path.
_NAME_AND_PATH = re.compile(r"(?:(.*?)=)??((?:\.\.|~)/.*)")


def is_recorded_path(location: str) -> bool:
    """Return whether a recorded location is a path, rather than a name or a placeholder."""
    return location.startswith(("../", "~/"))


def _is_unknown(root: Path, recorded: str) -> bool:
    """Return whether a recorded location is a path that cannot be found from this store."""
    return is_hidden(recorded) or (is_recorded_path(recorded) and files.is_published(root))


def record_source(root: Path, source: str) -> str:
    """Return an absolute path as a recorded path, and any other source, such as a hub id, as it is."""
    if not Path(source).is_absolute() or files.is_published(root):
        return source
    return _relative_path(root.resolve() / "settings", source)


def locate_source(root: Path, recorded: str) -> str:
    """Undo `record_source`. Return "" for a path that a placeholder hides."""
    if _is_unknown(root, recorded):
        return ""
    if is_recorded_path(recorded):
        return str(absolute_path(root, recorded))
    return recorded


def absolute_path(root: Path, recorded_path: str) -> Path:
    """Return the path on this machine that a recorded path means."""
    return Path(os.path.normpath(root.resolve() / "settings" / Path(recorded_path).expanduser()))


def folder_of(root: Path, recorded: str) -> Path | None:
    """Return the path on this machine that a recorded location means, or None if it is not a path.

    A glob gives the folder in which it starts to vary.
    """
    if not is_recorded_path(recorded) or _is_unknown(root, recorded):
        return None
    return find_fixed_part(absolute_path(root, recorded))


def _relative_path(start: Path, location: str) -> str:
    """Return a path as seen from the folder `start`.

    It starts with "~" if only `location` is in the home folder, and is a bare name if the two are on different drives.
    """
    target = Path(location).expanduser().resolve()
    home = Path.home().resolve()
    if target.is_relative_to(home) and not start.is_relative_to(home):
        return f"~/{target.relative_to(home).as_posix()}"
    if target.drive != start.drive:
        return target.name
    return Path(os.path.relpath(target, start)).as_posix()


def location_for_report(report_folder: Path, root: Path, recorded: str) -> str | None:
    """Return a recorded location as a file in `report_folder` should give it, or None if that would tell too much.

    A report (the figures and tables of results) is made to be handed on. So it has paths only if it is inside one of
    the user's project folders (the working folder, or the one that holds the store). Even then, a path may not name a
    project folder or any folder above one, as "../../alice/thesis/data" would if the project folder is "thesis".
    """
    if _is_unknown(root, recorded):
        return None
    if not is_recorded_path(recorded):
        return recorded
    report_folder = report_folder.resolve()
    project_folders = [Path.cwd().resolve(), root.resolve().parent]
    if not any(report_folder.is_relative_to(project) for project in project_folders):
        return None
    target = absolute_path(root, recorded)
    relative = _relative_path(report_folder, str(target))
    if not relative.startswith("~") and _spells_out_any(project_folders, report_folder, target):
        return None
    return relative if is_recorded_path(relative) else f"./{relative}"


def _spells_out_any(private_folders: list[Path], start: Path, target: Path) -> bool:
    """Return whether the relative path from `start` to `target` names a private folder, or a folder above one."""
    for folder in (target, *target.parents):
        is_named = not start.is_relative_to(folder)  # The path reaches the folders above `start` by "..".
        if is_named and any(private.is_relative_to(folder) for private in private_folders):
            return True
    return False


def hide_path(root: Path, text: str) -> str:
    """Return a recorded location, or NAME=LOCATION, with a placeholder for any path, as a copy of the store has it."""
    model, location = split_name(text)
    if not is_recorded_path(location):
        return text
    placeholder = HIDDEN.format(digest(location if files.is_published(root) else absolute_path(root, location))[:8])
    return f"{model}={placeholder}" if model else placeholder


def is_same_data(root: Path, recorded: str, requested: str) -> bool:
    """Return whether two recorded locations are one corpus, or a corpus and a part of it.

    `recorded` comes from the store, and may be out of date. `requested` is what a command names now.
    """
    recorded_folder = folder_of(root, recorded)
    requested_folder = folder_of(root, requested)
    if not (recorded_folder and requested_folder):
        return recorded in (requested, hide_path(root, requested))
    if files.exists(recorded_folder):
        return recorded_folder.is_relative_to(requested_folder) or requested_folder.is_relative_to(recorded_folder)
    # The store or the data has moved, so compare only the ending: "data/news" for the recorded "../../data/news".
    ending = tuple(part for part in Path(recorded).parts if part not in ("..", "~"))
    return requested_folder.parts[-len(ending) :] == ending


def split_name(text: str) -> tuple[str, str]:
    """Split NAME=LOCATION into its two parts. The name is "" if there is none.

    Either part may hold an "=", so a recorded path is recognised by how it starts.
    """
    match = _NAME_AND_PATH.fullmatch(text)
    if match:
        return match[1] or "", match[2]
    name, _, location = text.rpartition("=")
    return name, location


def is_lost(root: Path, location: str) -> bool:
    """Return whether a recorded location is hidden, or is a path that no longer exists."""
    if is_hidden(location):
        return True
    return is_recorded_path(location) and not files.exists(find_fixed_part(absolute_path(root, location)))


def map_paths(settings: Any, change: Callable[[str], str]) -> Any:
    """Return nested dicts and lists with `change` applied to each recorded path and each placeholder in them."""
    if isinstance(settings, dict):
        return {name: map_paths(value, change) for name, value in settings.items()}
    if isinstance(settings, list):
        return [map_paths(value, change) for value in settings]
    if isinstance(settings, str) and (is_recorded_path(settings) or is_hidden(settings)):
        return change(settings)
    return settings
