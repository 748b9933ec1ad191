"""Listing the results that a store's folders hold, whether they are shown or set aside."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from probestore.common.errors import DamageError
from probestore.store import checksums, files, items, legacy, marker
from probestore.store.hashing import is_result_folder, slug
from probestore.store.locks import time_after
from probestore.store.partitions import EVERYWHERE, Search
from probestore.store.results.result import DESCRIPTION, Result, StoredResult, lock_task, read_result


def folders_in(part: Path, search: Search = EVERYWHERE) -> Iterator[Path]:
    yield from legacy.unpartitioned_results(part)
    for place in search.under(part, is_result_folder):
        yield from files.folders_in(place, is_result_folder)


def part_folder(root: Path, task: str, part: str) -> Path:
    return root / "results" / slug(task) / part


def all_parts(root: Path) -> list[Path]:
    return [part for task in files.folders_in(root / "results") for part in files.folders_in(task)]


def all_partitions(root: Path) -> list[Path]:
    return [place for part in all_parts(root) for place in EVERYWHERE.under(part, is_result_folder)]


def all_folders(root: Path, search: Search = EVERYWHERE) -> Iterator[Path]:
    for part in all_parts(root):
        yield from folders_in(part, search)


def own_files(folder: Path) -> list[Path]:
    """Those that are a result's, in a folder whose description cannot say."""
    paths = (folder / name for name in files.names_in(folder) if not files.is_clutter(name))
    return [
        path
        for path in paths
        if path.name == DESCRIPTION or (path.suffix == ".parquet" and checksums.has_checksum(path))
    ]


def read_all(root: Path, folders: Iterable[Path], skip_damaged: bool = False) -> Iterator[StoredResult]:
    """The results in `folders`. One that has gone since it was listed is no damage."""
    for folder in folders:
        try:
            entry = read_result(folder)
        except DamageError:
            if not skip_damaged and own_files(folder):
                raise
            continue
        if stands_in(entry, root):
            yield entry


def stands_in(entry: StoredResult, root: Path) -> bool:
    """A user's own copy of a result, elsewhere in the store, is not the store's."""
    places = legacy.result_places(root, entry.result.address, entry.result.home(root))
    return any(str(entry.folder).casefold() == str(place).casefold() for place in places)


def readable(root: Path, search: Search = EVERYWHERE) -> list[StoredResult]:
    """Every result of the store, set aside or not, but for the damaged."""
    return list(read_all(root, all_folders(root, search), skip_damaged=True))


def any_in(root: Path, parts: Iterable[Path]) -> StoredResult | None:
    return next(read_all(root, (folder for part in parts for folder in folders_in(part)), skip_damaged=True), None)


def tasks(root: Path) -> list[str]:
    """The tasks that have any result."""
    entries = (any_in(root, files.folders_in(task)) for task in files.folders_in(root / "results"))
    return [entry.result.task for entry in entries if entry]


def parts(root: Path, task: str) -> list[str]:
    return [folder.name for folder in files.folders_in(root / "results" / slug(task))]


def tests_of(root: Path, entries: Iterable[StoredResult]) -> set[items.Items]:
    """The tables that a model was scored on for these results, as in fine-tuning and erasure."""
    scored: dict[tuple[str, str], set[str]] = {}
    for entry in (entry for entry in entries if entry.result.weights):
        scored.setdefault((entry.slot.corpus, entry.slot.language), set()).update(entry.notes.test_columns)
    return {
        table.address(*place)
        for place, columns in scored.items()
        for table in items.tables_in(items.folder(root, *place))
        if columns & table.fingerprints()
    }


def activate(root: Path, wanted: Iterable[Result]) -> None:
    """Make each of these results, if it is stored, the last activated of its key."""
    listed: dict[Path, dict[str, list[Path]]] = {}
    for result in wanted:
        home = result.home(root)
        if home.parent not in listed:
            by_slot = listed[home.parent] = {}
            for folder in files.folders_in(home.parent, is_result_folder):
                by_slot.setdefault(folder.name.partition("-")[0], []).append(folder)
        others = (folder for folder in listed[home.parent].get(result.slot.digest, []) if folder.name != home.name)
        times = [rival.activated for rival in read_all(root, others, skip_damaged=True)]
        if times and _is_behind(result.find(root), times):
            with lock_task(root, home):
                if (entry := result.find(root)) and _is_behind(entry, times):
                    replace(entry, activated=time_after(times)).write_description()


def _is_behind(entry: StoredResult | None, times: Iterable[float]) -> bool:
    return entry is not None and entry.activated <= max(times)


def upgrade(root: Path) -> None:
    """Create the store, or bring it to today's format.

    The marker comes first, so that an earlier release refuses the store rather than showing part of it.
    """

    def home_of(folder: Path) -> Path | None:
        return next((entry.result.home(root) for entry in read_all(root, [folder], skip_damaged=True)), None)

    marker.write(root)
    legacy.move_results_home(root, all_parts(root), home_of)
