"""The probing tasks that users' studies declared, so that a later command needs no study to name them."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from probestore.common.errors import listing
from probestore.common.messages import warn
from probestore.store import checksums, files, legacy
from probestore.store.locks import lock
from probestore.store.results import result_folders

FILE = "probestore-tasks.json"
Tasks = dict[str, dict[str, Any]]  # By name, as a study's `[task.NAME]` tables give them.


def read(root: Path) -> Tasks:
    record = checksums.read_attributes_if_there(root / FILE)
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
            checksums.write_json(root / FILE, {"attributes": {"tasks": read(root) | dict(tasks)}})


def forget(root: Path, names: Collection[str]) -> None:
    with lock(root, FILE):
        kept = {name: task for name, task in read(root).items() if name not in names}
        checksums.write_json(root / FILE, {"attributes": {"tasks": kept}})


def every(root: Path) -> Tasks:
    """Return those that are listed, and those that only the results of an older format describe."""
    parts = (task / "predictions" for task in files.folders_in(root / "results"))
    fits = filter(None, (result_folders.any_in(root, [part]) for part in parts))
    return legacy.declared_tasks((fit.result.settings, fit.may_lack_inputs) for fit in fits) | read(root)
