"""Results, kept as cells: folders of Parquet tables, each named by a hash of all that determines it."""

import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.errors import DamageError
from probestore.store import files
from probestore.store.root import discard, lock

DESCRIPTION = "cell.json"


@dataclass(frozen=True)
class Cell:
    """One unit of work and of storage.

    A slot (such as model, language and layer) holds one cell at a time. The cell is current while
    all its `inputs` are: fingerprints of groups and label columns, and addresses of other cells.
    """

    task: str
    part: str
    slot: dict[str, Any]
    inputs: list[str]
    settings: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def address(self) -> str:
        name = f"{files.digest(self.slot)}-{files.digest([self.inputs, self.settings])}"
        return f"results/{files.slug(self.task)}/{self.part}/{name}"

    def is_done(self, root: Path) -> bool:
        try:
            return all(path.exists() for path in read_cell(root / self.address).paths)
        except DamageError:
            return False

    def read(self, root: Path, table: str | None = None) -> pd.DataFrame:
        """One of the cell's tables: by default, the one named after its part."""
        return files.read_table(root / self.address / f"{table or self.part}.parquet")

    def notes(self, root: Path) -> dict[str, Any]:
        return read_cell(root / self.address).notes

    def write(self, root: Path, tables: Mapping[str, pd.DataFrame], **notes: Any) -> None:
        """Publish the cell in one step, in place of whatever held its slot."""
        folder = root / self.address
        partial = files.partial_name(folder)
        try:
            for name, table in tables.items():
                files.write_table(partial / f"{name}.parquet", table)
            description = {"cell": asdict(self), "tables": list(tables), "notes": notes, "written": time.time()}
            files.write_json(partial / DESCRIPTION, {"attributes": description})
            with lock(root, "results of", self.task):
                if not self.is_done(root):
                    discard(folder)
                    partial.rename(folder)
                for rival in folder.parent.glob(f"{files.digest(self.slot)}-*"):
                    if rival != folder:
                        discard(rival)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


@dataclass(frozen=True)
class StoredCell:
    cell: Cell
    folder: Path
    tables: list[str]
    notes: dict[str, Any]
    written: float

    def path(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    @property
    def paths(self) -> list[Path]:
        return [self.path(table) for table in self.tables]


def read_cell(folder: Path) -> StoredCell:
    description = files.read_json(folder / DESCRIPTION)["attributes"]
    return StoredCell(Cell(**description.pop("cell")), folder, **description)


def all_folders(root: Path) -> Iterator[Path]:
    for task in files.folders_in(root / "results"):
        for part in files.folders_in(task):
            yield from files.folders_in(part)


def tasks(root: Path) -> list[str]:
    """The tasks that have any cell."""
    names = []
    for task in files.folders_in(root / "results"):
        for folder in (cell for part in files.folders_in(task) for cell in files.folders_in(part)):
            with suppress(DamageError):
                names.append(read_cell(folder).cell.task)
                break
    return names


def parts(root: Path, task: str) -> list[str]:
    return [folder.name for folder in files.folders_in(root / "results" / files.slug(task))]


def stored(root: Path, task: str, part: str) -> list[StoredCell]:
    """The newest cell of each slot, current or not."""
    found = [read_cell(folder) for folder in files.folders_in(root / "results" / files.slug(task) / part)]
    newest = {files.digest(entry.cell.slot): entry for entry in sorted(found, key=lambda entry: entry.written)}
    return [newest[slot] for slot in sorted(newest)]


def is_current(root: Path, cell: Cell, fingerprints: set[str]) -> bool:
    return all((root / name).is_dir() if name.startswith("results/") else name in fingerprints for name in cell.inputs)
