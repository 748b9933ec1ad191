"""The command `verify`: check every file of a store, and move damaged ones out of the way of their repair.

This trusts only what is on disk, and shares no state with the code that writes. Other commands may be writing at the
same time, so whatever looks faulty is checked a second time.

- A *group* is the vectors of one model on one split, and a *result* is a folder of an analysis's tables.
- Each has a *description*, a JSON file in its folder. A group's is METADATA (or UNFINISHED while it is being written),
  and a result's is DESCRIPTION.
- The *list of versions* says which weights or text each name of a model or a split now stands for.
- The *marker* is the file that makes the folder `root` a store.
- A *declaration* is what an analysis has stored about itself, such as its metrics.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from probestore.common.errors import DamageError, suppress_unless_unreadable
from probestore.common.messages import progress, say
from probestore.store import (
    checksums,
    extraction_settings,
    files,
    items,
    marker,
    model_labels,
    study_records,
    user_tasks,
    versions,
)
from probestore.store.hashing import slug
from probestore.store.partitions import partition_folder
from probestore.store.repository import Repository
from probestore.store.results import declarations, result_folders
from probestore.store.results.result import DESCRIPTION, PROBE, lock_task, read_result
from probestore.store.set_aside import DAMAGED
from probestore.store.vectors import arrays, groups
from probestore.store.vectors.groups import METADATA, UNFINISHED, Group


@dataclass(frozen=True)
class _Check:
    """A check of files that belong together, such as those of one group or of one result."""

    find_faults: Callable[[], list[Path]]  # Returns the files that are damaged or missing.
    remedy: str  # The command that writes them again.
    lock: Callable[[], AbstractContextManager[object]] = nullcontext  # To hold while they are moved.
    # Takes the faulty files, and returns those that must be moved away before the remedy. By default they are the same.
    files_to_move: Callable[[list[Path]], list[Path]] = list


class _Fault(NamedTuple):
    """One row of the table that `verify` returns."""

    path: str  # From the store's folder.
    problem: str  # "damaged" or "missing".
    remedy: str


def verify(repository: Repository, check_only: bool) -> pd.DataFrame:
    """Return a row for each faulty file, with its `path`, its `problem` and the command that is its `cure`.

    Unless `check_only`, damaged files are moved to a new folder under `damaged/`.
    """
    root = repository.path
    if repository.is_published:
        check_only = True
        entries = result_folders.read_undamaged(root)
        files.fetch_ahead([path for entry in entries for path in entry.paths])
    checks = list(_all_checks(repository))
    failed_checks = []
    with progress("Verifying", len(checks)) as advance:
        for check in checks:
            if check.find_faults():
                failed_checks.append(check)
            advance(1)

    quarantine = root / DAMAGED / time.strftime("%Y%m%d%H%M%S")
    faults = []
    for check in failed_checks:
        faults += _check_again(root, check, quarantine, check_only)
    # Look for lost groups only if no fault in the vectors or their records already explains them.
    if not any(fault.remedy == "extract" for fault in faults):
        lost = _partitions_that_lost_a_group(repository)
        if lost:  # A second look tells a real loss from another command that was deleting at that moment.
            lost &= _partitions_that_lost_a_group(repository)
        faults += [_Fault(partition, "missing", "extract") for partition in sorted(lost)]
    if files.exists(quarantine):
        say(f"The damaged files are now in {quarantine}, which you can delete.")
    table = pd.DataFrame(faults, columns=["path", "problem", "cure"])
    return table.assign(cure="copy") if repository.is_published else table


def _check_again(root: Path, check: _Check, quarantine: Path, check_only: bool) -> list[_Fault]:
    """Repeat a failed check, as a writer may have finished since. Unless `check_only`, move faulty files away."""
    problems = None
    if not check_only:
        with suppress(OSError), check.lock():  # A read-only store cannot be locked, but can still be checked below.
            problems = _name_problems(check.find_faults())
            if problems:
                _move_to_quarantine(root, check.files_to_move(list(problems)), quarantine)
    if problems is None:
        problems = _name_problems(check.find_faults())
    return [_Fault(path.relative_to(root).as_posix(), problem, check.remedy) for path, problem in problems.items()]


def _name_problems(faulty_paths: list[Path]) -> dict[Path, str]:
    problems = {}
    for path in faulty_paths:
        problems[path] = "damaged" if files.exists(path) else "missing"
    return problems


def _move_to_quarantine(root: Path, paths: list[Path], quarantine: Path) -> None:
    """Move those of the files that exist into `quarantine`, where they keep their paths from the store's folder."""
    for path in paths:
        if files.exists(path):
            target = quarantine / path.relative_to(root)
            files.make_folder(target.parent)
            files.move(path, target)


def _partitions_that_lost_a_group(repository: Repository) -> set[str]:
    """Return the folders `vectors/<model>/<corpus>/<language>` from which a whole group has vanished.

    Such a group leaves no file to check. The only trace of it is the results that were computed from it.
    """
    stored = result_folders.read_undamaged(repository.path)
    snapshot = repository.freeze().snapshot
    partitions = set()
    for entry in stored:
        if snapshot.has_lost_inputs(entry):
            folder = partition_folder(Path("vectors"), entry.slot.model, entry.slot.corpus, entry.slot.language)
            partitions.add(folder.as_posix().removesuffix("/_"))  # "_" stands for a result with no one language.
    return partitions


def _all_checks(repository: Repository) -> Iterator[_Check]:
    """Yield a check for the marker, and for each group, result, declaration, record and table of the store."""
    root = repository.path
    # The marker stays where it is even if it is damaged, since it is what makes the folder a store.
    yield _Check(partial(_check_marker, root), "extract", files_to_move=lambda faults: [])

    group_folders = groups.all_folders(root)
    for folder in group_folders:
        if files.exists(folder / UNFINISHED) and not files.exists(folder / METADATA):
            say(f"{folder.relative_to(root)} is unfinished; `extract` carries on with it.")
        yield _Check(partial(_check_group, root, folder), "extract", lock=partial(_lock_group, root, folder))

    for folder in result_folders.all_folders(root):
        task_folder_name = folder.relative_to(root).parts[1]
        yield _Check(
            partial(_check_result, root, folder),
            _remedy_for_task(repository, task_folder_name),
            lock=partial(lock_task, root, folder),
            files_to_move=partial(_detach_files_of_result, folder),
        )
    for path in declarations.all_paths(root):
        yield _Check(partial(_check_optional_file, path), _remedy_for_task(repository, path.parent.name))

    yield _Check(partial(_check_versions, root), "extract")
    optional_files = [root / user_tasks.FILE, root / model_labels.FILE]
    optional_files += extraction_settings.all_paths(root)
    optional_files += study_records.all_paths(root)
    for path in optional_files:
        yield _Check(partial(_check_optional_file, path), "extract")

    group_folders_by_table: dict[Path, list[Path]] = {table.path: [] for table in items.all_tables(root)}
    for group in groups.read_groups(group_folders):
        group_folders_by_table.setdefault(group.items.path(root), []).append(group.path(root))
    for path in sorted(group_folders_by_table):
        check_table = partial(_check_table, path, group_folders_by_table[path])
        yield _Check(check_table, "extract", lock=partial(items.lock_table, root, path))


def _remedy_for_task(repository: Repository, task_folder_name: str) -> str:
    """Return the command that writes a task's folder. For a task that is not installed, that can only be `analyse`."""
    for name, declaration in repository.installed.items():
        if slug(name) == task_folder_name:
            return declaration.command
    return "analyse"


def _finds_damage(read: Callable[[], object]) -> bool:
    """Call `read`, and return whether it raised `DamageError`."""
    try:
        with suppress_unless_unreadable():  # What it reads may have been pruned or removed meanwhile.
            read()
    except DamageError:
        return True
    return False


def _is_unreadable(path: Path) -> bool:
    """Return whether a file is missing or fails its checksum."""
    return _finds_damage(partial(checksums.read_checked, path))


# Each `_check_…` function returns the faulty files.


def _check_marker(root: Path) -> list[Path]:
    return [] if marker.is_intact(root) else [root / marker.MARKER]


def _check_optional_file(path: Path) -> list[Path]:
    return [path] if _is_unreadable(path) and files.exists(path) else []


def _check_versions(root: Path) -> list[Path]:
    """Check the list of each name's versions. A store must have it if any group names the settings that made it."""
    path = root / versions.FILE
    is_needed = any(group.settings for group in groups.read_groups(groups.all_folders(root)))
    if is_needed and not files.exists(path):
        return [path]
    return _check_optional_file(path)


def _check_table(path: Path, group_folders: list[Path]) -> list[Path]:
    """Check a table of text and labels. It may be absent only if the groups that used it are gone too."""
    if not _is_unreadable(path):
        return []
    if files.exists(path) or any(files.exists(folder) for folder in group_folders):
        return [path]
    return []


def _lock_group(root: Path, folder: Path) -> AbstractContextManager[object]:
    """Return the lock of the group in `folder`.

    A folder with no readable description needs no lock. Nothing is writing there, since writing a description is a
    writer's first step.
    """
    group = groups.read_group(folder) or groups.read_group(folder, UNFINISHED)
    return groups.lock_pass(root, group.pass_key) if group else nullcontext()


def _check_group(root: Path, folder: Path) -> list[Path]:
    """Check a group's description and, unless its vectors were pruned (deleted), those and their Zarr metadata."""
    group = groups.read_group(folder)
    if group is None:
        return [folder / METADATA] if groups.has_damaged_metadata(folder) else []
    if not group.layers:
        return []
    if files.is_published(root):  # It lacks the files for xarray, which cannot open a pack.
        return _check_vectors(root, group)
    faults = []
    for name, content in arrays.derived_files(group).items():
        if files.read_if_there(folder / name) != content:
            faults.append(folder / name)
    # While layers are being added or pruned, those files can be a step ahead of the description that we read.
    if files.exists(folder / UNFINISHED) or groups.read_group(folder) != group:
        faults = []
    return faults + _check_vectors(root, group)


def _check_vectors(root: Path, group: Group) -> list[Path]:
    """Read every block of rows of every layer."""
    faults = []
    for position, layer in enumerate(group.layers):
        for block in group.blocks:
            if _finds_damage(partial(arrays.read_block, root, group, layer, block)):
                # A shard is the file of one block of one layer.
                faults.append(group.shard(root, position, block))
    return faults


def _check_result(root: Path, folder: Path) -> list[Path]:
    """Check a result's description and tables. Ignore a user's stray copy, or one that was deleted meanwhile."""
    try:
        entry = read_result(folder)
    except DamageError:
        return [folder / DESCRIPTION] if result_folders.result_files(folder) else []
    faults = [path for path in entry.paths if _is_unreadable(path)]
    if result_folders.is_in_place(entry, root) and files.exists(folder / DESCRIPTION):
        return faults
    return []


def _detach_files_of_result(folder: Path, faults: list[Path]) -> list[Path]:
    """List the files to move of a faulty result: as a rule all, since the rest would stop every query of its task.

    If only its kept probe is faulty, the result gives that up and stays. Its next use fits the probe again.
    """
    with suppress(DamageError):
        entry = read_result(folder)
        if faults != [entry.path(PROBE)]:
            return [folder / DESCRIPTION, *entry.paths]
        replace(entry, tables=[name for name in entry.tables if name != PROBE]).write_description()
        return faults
    return result_folders.result_files(folder)
