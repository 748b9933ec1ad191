"""Checking every file of a store. This reads what is on disk, and shares no state with the writer."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd

from probestore.errors import DamageError
from probestore.messages import progress, say
from probestore.store import arrays, cells, declarations, files, groups
from probestore.store import root as store_root
from probestore.store.groups import METADATA, UNFINISHED, Group
from probestore.store.index import Index


def verify(index: Index) -> pd.DataFrame:
    """The damaged files: `path`, `problem` and `cure`. Each is cleared away, so that its cure rewrites it."""
    root = index.path
    found = [] if store_root.marker_is_whole(root) else [(root / store_root.MARKER, "extract")]
    folders, results = groups.all_folders(root), list(cells.all_folders(root))
    with progress("Verifying", len(folders) + len(results)) as advance:
        for folder in folders:
            found += [(path, "extract") for path in _check_group(root, folder)]
            advance(1)
        for folder in results:
            found += [(path, _cure(index, folder.parents[1])) for path in _check_cell(folder)]
            advance(1)
    for path in declarations.all_paths(root):
        if _fails(partial(files.read_sealed, path)):
            found.append((path, _cure(index, path.parent)))
    tables = {group.items.path(root) for group in groups.published(root)} | set(root.glob("items/*/*/*.parquet"))
    found += [(path, "extract") for path in sorted(tables) if _fails(partial(files.read_sealed, path))]
    rows = [
        (path.relative_to(root).as_posix(), "damaged" if path.exists() else "missing", cure) for path, cure in found
    ]
    with suppress(OSError):  # A read-only store can still be checked.
        for path, _ in found:
            if path.parent in results:
                store_root.discard(path.parent)
            elif path.name != store_root.MARKER:
                path.unlink(missing_ok=True)
    return pd.DataFrame(rows, columns=["path", "problem", "cure"])


def _cure(index: Index, task: Path) -> str:
    """The command that writes a task's folder. Only `analyse` runs what is not installed."""
    commands = {files.slug(name): declaration.command for name, declaration in index.installed.items()}
    return commands.get(task.name, "analyse")


def _fails(read: Callable[[], object]) -> bool:
    try:
        read()
    except DamageError:
        return True
    return False


def _check_group(root: Path, folder: Path) -> Iterator[Path]:
    try:
        group = groups.read_group(folder / METADATA)
    except DamageError:
        if groups.is_damaged(folder):
            yield folder / METADATA
        else:
            say(f"{folder.relative_to(root)} is unfinished; `extract` carries on with it.")
        return
    # While layers are being added, these files can be a step ahead of the group's own.
    if not (folder / UNFINISHED).exists():
        for name, content in arrays.derived_files(group).items():
            if not (folder / name).is_file() or (folder / name).read_bytes() != content:
                yield folder / name
    yield from _check_shards(root, group)


def _check_shards(root: Path, group: Group) -> Iterator[Path]:
    for position, layer in enumerate(group.layers):
        for block in group.blocks:
            if _fails(partial(arrays.read_block, root, group, layer, block)):
                yield group.shard(root, position, block)


def _check_cell(folder: Path) -> list[Path]:
    try:
        entry = cells.read_cell(folder)
    except DamageError:
        return [folder / cells.DESCRIPTION]
    return [path for path in entry.paths if _fails(partial(files.read_sealed, path))]
