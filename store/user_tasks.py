"""Keep the probing tasks that users declared in study files, so that a later command can name them with no study.

A study file is a run's settings in TOML. The tasks are kept in one JSON file in the store's folder, `root`.
"""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from probestore.common.errors import join_names
from probestore.common.messages import warn
from probestore.common.spellings import find_column
from probestore.store import checksums, files, legacy
from probestore.store.locks import lock
from probestore.store.results import result_folders

FILE = "probestore-tasks.json"
Tasks = dict[str, dict[str, Any]]  # Each task's settings by its name, as a study's `[task.NAME]` tables give them.


def read(root: Path) -> Tasks:
    """Return the tasks that the store's file of tasks lists."""
    record = checksums.read_attributes_if_there(root / FILE)
    return record["tasks"] if record else {}


def read_with_legacy(root: Path) -> Tasks:
    """Return the listed tasks, and those that the store's format 1 described only in their stored predictions."""
    fits = []  # A "fit" is one probe's stored predictions. `may_lack_inputs` is true if format 1 wrote them.
    for task_folder in files.folders_in(root / "results"):
        fit = result_folders.find_any(root, [task_folder / "predictions"])
        if fit:
            fits.append((fit.result.settings, fit.may_lack_inputs))
    return legacy.tasks_from_fits(fits) | read(root)


def find_needing(tasks: Tasks, columns: Collection[str]) -> set[str]:
    """Return the names of the tasks that take their labels from one of `columns`, or select rows by one."""
    names = set()
    for name, task in tasks.items():
        needed_columns = [task.get("column", name), *task.get("where", {})]
        if find_column(columns, *needed_columns):
            names.add(name)
    return names


def leave_out(settings: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Return a study's settings without these tasks, which it may declare under `task` and ask for under `tasks`."""
    remaining = dict(settings)
    if "task" in settings:
        remaining["task"] = {name: task for name, task in settings["task"].items() if name not in names}
    if "tasks" in settings:
        remaining["tasks"] = [name for name in settings["tasks"] if name not in names]
    return remaining


def remember(root: Path, tasks: Mapping[str, dict[str, Any]], is_analysed: bool = False) -> None:
    """Add tasks to the stored ones, replacing any of the same name.

    Warn if that changes a stored task, unless `is_analysed` says that the command also scores it again.
    """
    stored = read(root)
    if stored | dict(tasks) == stored:
        return
    changed = [name for name in tasks if name in stored and stored[name] != tasks[name]]
    if changed and not is_analysed:
        warn(
            f"The store's task {join_names(changed)} was declared otherwise. Its results are marked until they are "
            "analysed again, which sets them aside. To keep both in use, give the task another name."
        )
    with lock(root, FILE):
        # Read again under the lock, so that what another process wrote meanwhile is not lost.
        _write(root, read(root) | dict(tasks))


def forget(root: Path, names: Collection[str]) -> None:
    """Remove these tasks from the stored ones."""
    with lock(root, FILE):
        remaining = {name: task for name, task in read(root).items() if name not in names}
        _write(root, remaining)


def _write(root: Path, tasks: Tasks) -> None:
    checksums.write_json(root / FILE, {"attributes": {"tasks": tasks}})
