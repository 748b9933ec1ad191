"""The probing tasks that users' studies declared, so that a later command needs no study to name them."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from probestore.errors import listing
from probestore.messages import warn
from probestore.store import cell_folders, files
from probestore.store.locks import lock

FILE = "probestore-tasks.json"
Tasks = dict[str, dict[str, Any]]  # By name, as a study's `[task.NAME]` tables give them.


def read(root: Path) -> Tasks:
    record = files.read_attributes_if_there(root / FILE)
    return record["tasks"] if record else {}


def remember(root: Path, tasks: Mapping[str, dict[str, Any]], is_analysed: bool = False) -> None:
    if (known := read(root)) | dict(tasks) != known:
        changed = [name for name in tasks if known.get(name, tasks[name]) != tasks[name]]
        if changed and not is_analysed:
            warn(
                f"The store's task {listing(changed)} was declared otherwise. Its results are marked until they are "
                "analysed again, which sets them aside. To keep both in use, give the task another name."
            )
        with lock(root, FILE):
            files.write_json(root / FILE, {"attributes": {"tasks": read(root) | dict(tasks)}})


def forget(root: Path, names: Collection[str]) -> None:
    with lock(root, FILE):
        kept = {name: task for name, task in read(root).items() if name not in names}
        files.write_json(root / FILE, {"attributes": {"tasks": kept}})


def in_results(root: Path) -> Tasks:
    """Format 1 has no such file, but each probe's cell describes its task."""
    entries = (cell_folders.any_in(root, [task / "predictions"]) for task in files.folders_in(root / "results"))
    of_format_1 = (entry for entry in entries if entry and entry.is_of_format_1)
    described = (entry.cell.settings["task"] for entry in of_format_1 if "task" in entry.cell.settings)
    return {task["name"]: {name: task[name] for name in ("column", "unit", "metric")} for task in described}
