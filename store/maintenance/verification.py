"""Checking every file of a store. This reads what is on disk, and shares no state with the writer."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from probestore.common.errors import DamageError, ProbestoreError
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
from probestore.store.partitions import partition
from probestore.store.repository import Repository
from probestore.store.results import declarations, result_folders
from probestore.store.results.result import DESCRIPTION, lock_task, read_result
from probestore.store.set_aside import DAMAGED
from probestore.store.vectors import arrays, groups
from probestore.store.vectors.groups import METADATA, UNFINISHED, Group


@dataclass(frozen=True)
class _Subject:
    """Files that are checked, and locked, together."""

    check: Callable[[], list[Path]]  # Gives those that are damaged or missing.
    cure: str
    lock: Callable[[], AbstractContextManager[object]] = nullcontext
    in_the_way: Callable[[list[Path]], list[Path]] = list  # Given the faulty ones: what must go before the cure.


def verify(repository: Repository, check_only: bool) -> pd.DataFrame:
    """The faulty files: `path`, `problem` and `cure`. Unless `check_only`, the damaged are moved to `damaged/`."""
    root = repository.path
    subjects, suspects = list(_subjects(repository)), []
    with progress("Verifying", len(subjects)) as advance:
        for subject in subjects:
            suspects += [subject] if subject.check() else []
            advance(1)
    rows, refuge = [], root / DAMAGED / time.strftime("%Y%m%d%H%M%S")
    # Each is looked at again, as a writer or a copy beside us may have finished it since.
    for subject in suspects:
        faults = None
        if not check_only:
            with suppress(OSError), subject.lock():  # A read-only store can still be checked.
                faults = _described(subject.check())
                _move(root, subject.in_the_way(list(faults)) if faults else [], refuge)
        if faults is None:
            faults = _described(subject.check())
        rows += [(path.relative_to(root).as_posix(), problem, subject.cure) for path, problem in faults.items()]
    if not any(cure == "extract" for *_, cure in rows):  # Or that fault explains it.
        lost = _partitions_that_lost_a_group(repository)
        if lost:  # A second look tells a loss from a command that was deleting beside us.
            lost &= _partitions_that_lost_a_group(repository)
        rows += [(place, "missing", "extract") for place in sorted(lost)]
    if files.exists(refuge):
        say(f"The damaged files are now in {refuge}, which you can delete.")
    return pd.DataFrame(rows, columns=["path", "problem", "cure"])


def _partitions_that_lost_a_group(repository: Repository) -> set[str]:
    """Nothing is left of a group that was deleted whole, but for the results that it gave."""
    stored, snapshot = result_folders.readable(repository.path), repository.now().snapshot
    slots = (entry.slot for entry in stored if snapshot.has_lost_inputs(entry))
    places = {partition(Path("vectors"), slot.model, slot.corpus, slot.language).as_posix() for slot in slots}
    return {place.removesuffix("/_") for place in places}


def _check_versions(root: Path) -> list[Path]:
    """The list of versions is written before any group's settings are, so a store that has those needs it."""
    path = root / versions.FILE
    is_needed = any(group.settings for group in groups.readable(groups.all_folders(root)))
    return [path] if is_needed and not files.exists(path) else _check_if_there(path)


def _described(paths: list[Path]) -> dict[Path, str]:
    return {path: "damaged" if files.exists(path) else "missing" for path in paths}


def _move(root: Path, paths: list[Path], refuge: Path) -> None:
    for path in (path for path in paths if files.exists(path)):
        target = refuge / path.relative_to(root)
        files.make_folder(target.parent)
        files.move(path, target)


def _subjects(repository: Repository) -> Iterator[_Subject]:
    root = repository.path
    yield _Subject(lambda: [] if marker.is_whole(root) else [root / marker.MARKER], "extract", in_the_way=lambda _: [])
    folders = groups.all_folders(root)
    for folder in folders:
        if files.exists(folder / UNFINISHED) and not files.exists(folder / METADATA):
            say(f"{folder.relative_to(root)} is unfinished; `extract` carries on with it.")
        check, lock = partial(_check_group, root, folder), partial(_lock_group, root, folder)
        yield _Subject(check, "extract", lock)
    for folder in result_folders.all_folders(root):
        check, cure = partial(_check_result, root, folder), _cure(repository, folder.relative_to(root).parts[1])
        yield _Subject(check, cure, partial(lock_task, root, folder), partial(_whole_result, folder))
    for path in declarations.all_paths(root):
        yield _Subject(partial(_check_if_there, path), _cure(repository, path.parent.name))
    yield _Subject(partial(_check_versions, root), "extract")
    recorded = [*extraction_settings.all_paths(root), *study_records.all_paths(root)]
    for path in [root / user_tasks.FILE, root / model_labels.FILE, *recorded]:
        yield _Subject(partial(_check_if_there, path), "extract")
    users: dict[Path, list[Path]] = {table.path: [] for table in items.all_tables(root)}
    for group in groups.readable(folders):
        users.setdefault(group.items.path(root), []).append(group.path(root))
    for path in sorted(users):
        yield _Subject(partial(_check_table, path, users[path]), "extract", partial(items.lock_table, root, path))


def _cure(repository: Repository, task_folder: str) -> str:
    """The command that writes a task's folder. Only `analyse` runs what is not installed."""
    own = (declaration for name, declaration in repository.installed.items() if slug(name) == task_folder)
    return next((declaration.command for declaration in own), "analyse")


def _fails(read: Callable[[], object]) -> bool:
    try:
        read()
    except DamageError:
        return True
    except ProbestoreError:  # It has been pruned or removed meanwhile.
        return False
    return False


def _check_if_there(path: Path) -> list[Path]:
    return [path] if _fails(partial(checksums.read_checked, path)) and files.exists(path) else []


def _check_table(path: Path, users: list[Path]) -> list[Path]:
    is_faulty = _fails(partial(checksums.read_checked, path))
    return [path] if is_faulty and (files.exists(path) or any(files.exists(folder) for folder in users)) else []


def _lock_group(root: Path, folder: Path) -> AbstractContextManager[object]:
    """With no description that can be read, no writer has it: a writer's first step is to leave one."""
    described = groups.readable([folder]) + groups.readable([folder], UNFINISHED)
    return groups.lock_pass(root, described[0].pass_key) if described else nullcontext()


def _check_group(root: Path, folder: Path) -> list[Path]:
    group = next(iter(groups.readable([folder])), None)
    if group is None:
        return [folder / METADATA] if groups.has_damaged_metadata(folder) else []
    if not group.layers:
        return []
    derived = arrays.derived_files(group).items()
    faults = [folder / name for name, content in derived if files.read_if_there(folder / name) != content]
    # While layers are added or pruned, these files can be a step ahead of the group's own.
    if files.exists(folder / UNFINISHED) or groups.readable([folder]) != [group]:
        faults = []
    return faults + list(_check_shards(root, group))


def _check_shards(root: Path, group: Group) -> Iterator[Path]:
    for position, layer in enumerate(group.layers):
        for block in group.blocks:
            if _fails(partial(arrays.read_block, root, group, layer, block)):
                yield group.shard(root, position, block)


def _check_result(root: Path, folder: Path) -> list[Path]:
    try:
        entry = read_result(folder)
    except DamageError:
        return [folder / DESCRIPTION] if result_folders.own_files(folder) else []
    faults = [path for path in entry.paths if _fails(partial(checksums.read_checked, path))]
    return faults if result_folders.stands_in(entry, root) and files.exists(folder / DESCRIPTION) else []


def _whole_result(folder: Path, faults: list[Path]) -> list[Path]:
    """Part of a result is of no use, and would stop every query of its task."""
    with suppress(DamageError):
        return [folder / DESCRIPTION, *read_result(folder).paths]
    return result_folders.own_files(folder)
