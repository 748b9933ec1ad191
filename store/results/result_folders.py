"""List and read the results in a store's folders, whether or not they are shown, and activate or upgrade them.

A result's folder is `results/<task>/<part>/<partition>/<slot hash>-<input hash>`.

- A *part* is a kind of result, such as "scores".
- A *partition* is <model>/<corpus>/<language>. A `Search` picks partitions by name.
- A *slot* says what the result is about, so folders that share the first hash are *rivals*.
- A result's `activated` is the time at which it was last written or asked for. The store shows the latest rival.

`root` is the store's folder.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from probestore.common.errors import DamageError
from probestore.store import checksums, files, items, legacy, marker
from probestore.store.hashing import is_result_folder, slug
from probestore.store.locks import time_after
from probestore.store.partitions import EVERYWHERE, Search
from probestore.store.published.bundles import TASK_LIST
from probestore.store.results.result import DESCRIPTION, Result, StoredResult, lock_task, read_result


def part_folder(root: Path, task: str, part: str) -> Path:
    return root / "results" / slug(task) / part


def all_part_folders(root: Path) -> list[Path]:
    """List the folder of every part of every task."""
    folders = []
    for task_folder in files.folders_in(root / "results"):
        folders += files.folders_in(task_folder)
    return folders


def all_partitions(root: Path) -> list[Path]:
    """List every partition of every part of every task."""
    partitions: list[Path] = []
    for folder in all_part_folders(root):
        partitions += EVERYWHERE.partitions_under(folder, skip=is_result_folder)
    return partitions


def folders_in(part: Path, search: Search = EVERYWHERE) -> Iterator[Path]:
    """Yield a part's result folders: those that `search` finds, and those that an older format left in no partition."""
    yield from legacy.unpartitioned_results(part)
    for partition in search.partitions_under(part, skip=is_result_folder):
        yield from files.folders_in(partition, is_result_folder)


def all_folders(root: Path, search: Search = EVERYWHERE) -> Iterator[Path]:
    """Yield the result folders of every task and part, as `folders_in` does for one."""
    for part in all_part_folders(root):
        yield from folders_in(part, search)


def result_files(folder: Path) -> list[Path]:
    """List the files that the store wrote in a result's folder, without relying on its description."""
    paths = []
    for name in files.names_in(folder):
        path = folder / name
        if files.is_clutter(name):
            continue
        if name == DESCRIPTION or (path.suffix == ".parquet" and checksums.has_checksum(path)):
            paths.append(path)
    return paths


def read_all(root: Path, folders: Iterable[Path], skip_damaged: bool = False) -> Iterator[StoredResult]:
    """Yield the results in `folders`. Raise `DamageError` for a damaged one, unless `skip_damaged`.

    A result that has been deleted since it was listed is not damaged, and is always skipped.
    """
    for folder in folders:
        try:
            entry = read_result(folder)
        except DamageError:
            if not skip_damaged and result_files(folder):
                raise
            continue
        if is_in_place(entry, root):
            yield entry


def read_if_intact(root: Path, folder: Path) -> StoredResult | None:
    """Return the result in `folder`, or None if it is missing, damaged or out of place."""
    return next(read_all(root, [folder], skip_damaged=True), None)


def is_in_place(entry: StoredResult, root: Path) -> bool:
    """Return whether a result is where the store would put it, and so is not a user's copy elsewhere in the store."""
    expected_folders = legacy.possible_folders(root, entry.result.address, entry.result.target_folder(root))
    return any(str(entry.folder).casefold() == str(folder).casefold() for folder in expected_folders)


def read_undamaged(root: Path, search: Search = EVERYWHERE) -> list[StoredResult]:
    """Read every undamaged result of the store, shown or not, in the partitions that `search` finds."""
    return list(read_all(root, all_folders(root, search), skip_damaged=True))


def find_any(root: Path, part_folders: Iterable[Path]) -> StoredResult | None:
    """Return the first undamaged result under any of these parts' folders, or None."""
    for part in part_folders:
        for entry in read_all(root, folders_in(part), skip_damaged=True):
            return entry
    return None


def tasks(root: Path) -> list[str]:
    """List the tasks that have any result. Names are read from results, since `slug` can shorten a folder's."""
    listed = files.is_published(root) and files.read_if_there(root / TASK_LIST)
    if listed:
        return json.loads(listed)
    names = []
    for task_folder in files.folders_in(root / "results"):
        entry = find_any(root, files.folders_in(task_folder))
        if entry:
            names.append(entry.result.task)
    return names


def parts(root: Path, task: str) -> list[str]:
    """List the names of the parts that a task has folders for."""
    return [folder.name for folder in files.folders_in(root / "results" / slug(task))]


def find_test_tables(root: Path, entries: Iterable[StoredResult]) -> set[items.Items]:
    """Find the tables of text and labels that a model's own output, as from fine-tuning, was scored on.

    Those of `entries` that were computed from stored vectors are ignored.
    """
    fingerprints_by_language: dict[tuple[str, str], set[str]] = {}
    for entry in entries:
        if entry.result.weights:  # Only a model's own output records its weights.
            fingerprints = fingerprints_by_language.setdefault((entry.slot.corpus, entry.slot.language), set())
            fingerprints.update(entry.notes.test_columns)  # Hashes of the test split's label columns.
    tables = set()
    for (corpus, language), fingerprints in fingerprints_by_language.items():
        for table in items.tables_in(items.tables_folder(root, corpus, language)):
            if fingerprints & table.fingerprints():
                tables.add(table.as_items(corpus, language))
    return tables


def activate(root: Path, results: Iterable[Result]) -> None:
    """Make each of these results, if it is stored, the one that was activated last among its rivals."""
    folders_by_partition: dict[Path, dict[str, list[Path]]] = {}  # So that each partition is listed only once.
    for result in results:
        folder = result.target_folder(root)
        partition = folder.parent
        if partition not in folders_by_partition:
            folders_by_partition[partition] = _folders_by_slot_hash(partition)
        same_slot = folders_by_partition[partition].get(result.slot.digest, [])
        rival_folders = [other for other in same_slot if other.name != folder.name]
        rival_times = [rival.activated for rival in read_all(root, rival_folders, skip_damaged=True)]
        if not rival_times or not _is_behind(result.find(root), rival_times):
            continue
        with lock_task(root, folder):
            entry = result.find(root)  # Again, as another process may have changed it before we had the lock.
            if entry and _is_behind(entry, rival_times):
                replace(entry, activated=time_after(rival_times)).write_description()


def _folders_by_slot_hash(partition: Path) -> dict[str, list[Path]]:
    """Return a partition's result folders by the first of the two hashes in their names."""
    by_slot_hash: dict[str, list[Path]] = {}
    for folder in files.folders_in(partition, is_result_folder):
        slot_hash = folder.name.partition("-")[0]
        by_slot_hash.setdefault(slot_hash, []).append(folder)
    return by_slot_hash


def _is_behind(entry: StoredResult | None, rival_times: Iterable[float]) -> bool:
    """Return whether a result is stored, but was not activated after all its rivals."""
    return entry is not None and entry.activated <= max(rival_times)


def upgrade(root: Path) -> None:
    """Create the store, or bring it to the current format."""

    def find_target(folder: Path) -> Path | None:
        entry = read_if_intact(root, folder)
        return entry.result.target_folder(root) if entry else None

    # Write the new format's number first. An earlier release then refuses the store, rather than showing only the
    # results that have not been moved yet.
    marker.write(root)
    legacy.move_results_to_partitions(root, all_part_folders(root), find_target)
