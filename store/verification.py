"""Checking every file of a store. This reads what is on disk, and shares no state with the writer."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from probestore.errors import DamageError, ProbestoreError
from probestore.messages import progress, say
from probestore.store import (
    arrays,
    cell_folders,
    cells,
    declarations,
    files,
    groups,
    holders,
    items,
    model_labels,
    own_tasks,
    settings,
)
from probestore.store import root as store_root
from probestore.store.contents import Contents
from probestore.store.groups import METADATA, UNFINISHED, Group
from probestore.store.index import Index
from probestore.store.set_aside import DAMAGED
from probestore.store.shelves import shelf


@dataclass(frozen=True)
class _Subject:
    """Files that are checked, and locked, together."""

    check: Callable[[], list[Path]]  # Gives those that are damaged or missing.
    cure: str
    lock: Callable[[], AbstractContextManager[object]] = nullcontext
    in_the_way: Callable[[list[Path]], list[Path]] = list  # Given the faulty ones: what must go before the cure.


def verify(index: Index, check_only: bool) -> pd.DataFrame:
    """The faulty files: `path`, `problem` and `cure`. Unless `check_only`, the damaged are moved to `damaged/`."""
    root = index.path
    subjects, suspects = list(_subjects(index)), []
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
        lost = _shelves_that_lost_a_group(root)
        rows += [(place, "missing", "extract") for place in sorted(lost and lost & _shelves_that_lost_a_group(root))]
    if refuge.exists():
        say(f"The damaged files are now in {refuge}, which you can delete.")
    return pd.DataFrame(rows, columns=["path", "problem", "cure"])


def _shelves_that_lost_a_group(root: Path) -> set[str]:
    """Nothing is left of a group that was deleted whole, but for the results that it gave."""
    stored, contents = cell_folders.readable(root), Contents(root)
    slots = (entry.slot for entry in stored if contents.has_lost_inputs(entry))
    places = {shelf(Path("vectors"), slot.model, slot.corpus, slot.language).as_posix() for slot in slots}
    return {place.removesuffix("/_") for place in places}


def _check_holders(root: Path) -> list[Path]:
    """Format 1 has none. Any later extraction leaves its settings, and the holders before those."""
    path = root / holders.FILE
    is_needed = any(group.settings for group in groups.readable(groups.all_folders(root)))
    return [path] if is_needed and not path.exists() else _check_if_there(path)


def _described(paths: list[Path]) -> dict[Path, str]:
    return {path: "damaged" if path.exists() else "missing" for path in paths}


def _move(root: Path, paths: list[Path], refuge: Path) -> None:
    for path in (path for path in paths if path.exists()):
        target = refuge / path.relative_to(root)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)


def _subjects(index: Index) -> Iterator[_Subject]:
    root = index.path
    marker = root / store_root.MARKER
    yield _Subject(lambda: [] if store_root.marker_is_whole(root) else [marker], "extract", in_the_way=lambda _: [])
    folders = groups.all_folders(root)
    for folder in folders:
        if (folder / UNFINISHED).exists() and not (folder / METADATA).exists():
            say(f"{folder.relative_to(root)} is unfinished; `extract` carries on with it.")
        check, lock = partial(_check_group, root, folder), partial(_lock_group, root, folder)
        yield _Subject(check, "extract", lock)
    for folder in cell_folders.all_folders(root):
        check, cure = partial(_check_cell, root, folder), _cure(index, folder.relative_to(root).parts[1])
        yield _Subject(check, cure, partial(cells.lock_task, root, folder), partial(_whole_cell, folder))
    for path in declarations.all_paths(root):
        yield _Subject(partial(_check_if_there, path), _cure(index, path.parent.name))
    yield _Subject(partial(_check_holders, root), "extract")
    for path in [root / own_tasks.FILE, root / model_labels.FILE, *settings.all_paths(root)]:
        yield _Subject(partial(_check_if_there, path), "extract")
    users: dict[Path, list[Path]] = {table.path: [] for table in items.all_tables(root)}
    for group in groups.readable(folders):
        users.setdefault(group.items.path(root), []).append(group.path(root))
    for path in sorted(users):
        yield _Subject(partial(_check_table, path, users[path]), "extract", partial(items.lock_table, root, path))


def _cure(index: Index, task_folder: str) -> str:
    """The command that writes a task's folder. Only `analyse` runs what is not installed."""
    own = (declaration for name, declaration in index.installed.items() if files.slug(name) == task_folder)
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
    return [path] if _fails(partial(files.read_sealed, path)) and path.exists() else []


def _check_table(path: Path, users: list[Path]) -> list[Path]:
    is_faulty = _fails(partial(files.read_sealed, path))
    return [path] if is_faulty and (path.exists() or any(folder.exists() for folder in users)) else []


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
    faults = [folder / name for name, content in derived if _differs(folder / name, content)]
    # While layers are added or pruned, these files can be a step ahead of the group's own.
    if (folder / UNFINISHED).exists() or groups.readable([folder]) != [group]:
        faults = []
    return faults + list(_check_shards(root, group))


def _differs(path: Path, content: bytes) -> bool:
    try:
        return path.read_bytes() != content
    except FileNotFoundError:
        return True


def _check_shards(root: Path, group: Group) -> Iterator[Path]:
    for position, layer in enumerate(group.layers):
        for block in group.blocks:
            if _fails(partial(arrays.read_block, root, group, layer, block)):
                yield group.shard(root, position, block)


def _check_cell(root: Path, folder: Path) -> list[Path]:
    try:
        entry = cells.read_cell(folder)
    except DamageError:
        return [folder / cells.DESCRIPTION] if cell_folders.own_files(folder) else []
    faults = [path for path in entry.paths if _fails(partial(files.read_sealed, path))]
    return faults if cell_folders.stands_in(entry, root) and (folder / cells.DESCRIPTION).exists() else []


def _whole_cell(folder: Path, faults: list[Path]) -> list[Path]:
    """Part of a cell is of no use, and would stop every query of its task."""
    with suppress(DamageError):
        return [folder / cells.DESCRIPTION, *cells.read_cell(folder).paths]
    return cell_folders.own_files(folder)
