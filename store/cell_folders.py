"""Listing the cells that a store's folders hold, whether they are shown or set aside."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from probestore.errors import DamageError
from probestore.store import files, items
from probestore.store.cells import DESCRIPTION, Cell, StoredCell, is_cell, lock_task, read_cell
from probestore.store.shelves import EVERYWHERE, Search


def unshelved_in(part: Path) -> list[Path]:
    """The cells that format 1 wrote straight into a part's folder."""
    return files.folders_in(part, is_cell)


def folders_in(part: Path, search: Search = EVERYWHERE) -> Iterator[Path]:
    yield from unshelved_in(part)
    for place in search.under(part, is_cell):
        yield from files.folders_in(place, is_cell)


def part_folder(root: Path, task: str, part: str) -> Path:
    return root / "results" / files.slug(task) / part


def all_parts(root: Path) -> list[Path]:
    return [part for task in files.folders_in(root / "results") for part in files.folders_in(task)]


def all_shelves(root: Path) -> list[Path]:
    return [place for part in all_parts(root) for place in EVERYWHERE.under(part, is_cell)]


def all_folders(root: Path) -> Iterator[Path]:
    for part in all_parts(root):
        yield from folders_in(part)


def own_files(folder: Path) -> list[Path]:
    """Those that are a cell's, in a folder whose description cannot say."""
    paths = (folder / name for name in files.names_in(folder) if not files.is_clutter(name))
    return [path for path in paths if path.name == DESCRIPTION or (path.suffix == ".parquet" and files.has_seal(path))]


def read_all(root: Path, folders: Iterable[Path], skip_damaged: bool = False) -> Iterator[StoredCell]:
    """The cells in `folders`. One that has gone since it was listed is no damage."""
    for folder in folders:
        try:
            entry = read_cell(folder)
        except DamageError:
            if not skip_damaged and own_files(folder):
                raise
            continue
        if stands_in(entry, root):
            yield entry


def stands_in(entry: StoredCell, root: Path) -> bool:
    """A user's own copy of a cell, elsewhere in the store, is not the store's."""
    folder = str(entry.folder).casefold()
    return folder == str(entry.cell.home(root)).casefold() or folder == str(root / entry.cell.address).casefold()


def readable(root: Path) -> list[StoredCell]:
    """Every cell of the store, set aside or not, but for the damaged."""
    return list(read_all(root, all_folders(root), skip_damaged=True))


def any_in(root: Path, parts: Iterable[Path]) -> StoredCell | None:
    return next(read_all(root, (folder for part in parts for folder in folders_in(part)), skip_damaged=True), None)


def tasks(root: Path) -> list[str]:
    """The tasks that have any cell."""
    entries = (any_in(root, files.folders_in(task)) for task in files.folders_in(root / "results"))
    return [entry.cell.task for entry in entries if entry]


def parts(root: Path, task: str) -> list[str]:
    return [folder.name for folder in files.folders_in(root / "results" / files.slug(task))]


def tests_of(root: Path, entries: Iterable[StoredCell]) -> set[items.Items]:
    """The tables that a model was scored on for these cells, as in fine-tuning and erasure."""
    scored: dict[tuple[str, str], set[str]] = {}
    for entry in (entry for entry in entries if entry.cell.weights):
        scored.setdefault((entry.slot.corpus, entry.slot.language), set()).update(entry.notes.test_columns)
    return {
        table.address(*place)
        for place, columns in scored.items()
        for table in items.tables_in(items.folder(root, *place))
        if columns & table.fingerprints()
    }


def bring_forward(root: Path, wanted: Iterable[Cell]) -> None:
    """Make each of these cells, if it is stored, the last chosen in its slot."""
    listed: dict[Path, dict[str, list[Path]]] = {}
    for cell in wanted:
        home = cell.home(root)
        if home.parent not in listed:
            by_slot = listed[home.parent] = {}
            for folder in files.folders_in(home.parent, is_cell):
                by_slot.setdefault(folder.name.partition("-")[0], []).append(folder)
        others = (folder for folder in listed[home.parent].get(cell.slot.digest, []) if folder.name != home.name)
        times = [rival.chosen for rival in read_all(root, others, skip_damaged=True)]
        if times:
            with lock_task(root, home):
                if (entry := cell.find(root)) and entry.chosen <= max(times):
                    replace(entry, chosen=files.after(times)).write_description()
