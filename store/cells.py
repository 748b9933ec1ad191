"""Results, kept as cells: folders of Parquet tables, each named by a hash of all that determines it."""

import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from probestore.errors import DamageError
from probestore.store import files
from probestore.store.notes import Notes
from probestore.store.root import discard, lock
from probestore.store.slots import Slot

DESCRIPTION = "cell.json"
SCORES = "scores"
# Keys of a cell's settings, where its analysis recorded all its settings and the names of its dimensions.
OWN_SETTINGS, DIMENSIONS = "settings", "dimensions"
N = TypeVar("N", bound=Notes)


@dataclass(frozen=True)
class Cell:
    """One unit of work and of storage.

    A slot holds one cell at a time. The cell is current while all its `inputs` are: fingerprints of groups
    and label columns, and addresses of other cells. `version` is that of the method that fills it.
    """

    task: str
    part: str
    slot: Slot
    inputs: list[str]
    settings: dict[str, Any] = field(default_factory=dict)
    version: int = 1

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Cell":
        settings = dict(record["settings"])
        version = settings.pop("version", 1)
        return cls(
            record["task"], record["part"], Slot.from_values(record["slot"]), record["inputs"], settings, version
        )

    def as_record(self) -> dict[str, Any]:
        # Version 1 goes unsaid, so that cells from before there were versions keep their addresses.
        settings = self.settings if self.version == 1 else self.settings | {"version": self.version}
        place = {"task": self.task, "part": self.part, "slot": self.slot.values}
        return place | {"inputs": self.inputs, "settings": settings}

    @cached_property
    def address(self) -> str:
        name = f"{self.slot.digest}-{files.digest([self.inputs, self.as_record()['settings']])}"
        return f"results/{files.slug(self.task)}/{self.part}/{name}"

    def find(self, root: Path) -> "StoredCell | None":
        """The cell as the store holds it, if it is there and whole."""
        with suppress(DamageError):
            entry = read_cell(root / self.address)
            if all(path.exists() for path in entry.paths):
                return entry
        return None

    def is_done(self, root: Path) -> bool:
        return self.find(root) is not None

    def stored(self, root: Path) -> "StoredCell":
        return read_cell(root / self.address)

    def read(self, root: Path, table: str | None = None) -> pd.DataFrame:
        """One of the cell's tables: by default, the one named after its part."""
        return files.read_table(root / self.address / f"{table or self.part}.parquet")

    def rivals(self, root: Path) -> list[Path]:
        """The folders of all cells in this one's slot, its own included."""
        return list((root / self.address).parent.glob(f"{self.slot.digest}-*"))

    def write(
        self, root: Path, tables: Mapping[str, pd.DataFrame], notes: Notes | None = None, *, again: bool = False
    ) -> None:
        """Publish the cell in one step, in place of whatever held its slot.

        If another process has published this very cell meanwhile, that one stays, unless this is written `again`.
        """
        self._publish(root, tables, asdict(notes or Notes()), again)

    def _publish(self, root: Path, tables: Mapping[str, pd.DataFrame], notes: dict[str, Any], again: bool) -> None:
        folder = root / self.address
        partial = files.partial_name(folder)
        try:
            for name, table in tables.items():
                files.write_table(partial / f"{name}.parquet", table)
            description = {"cell": self.as_record(), "tables": list(tables), "notes": notes, "written": time.time()}
            files.write_json(partial / DESCRIPTION, {"attributes": description})
            with lock(root, "results of", self.task):
                if again or not self.is_done(root):
                    discard(folder)
                    partial.rename(folder)
                for rival in self.rivals(root):
                    if rival != folder:
                        discard(rival)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


@dataclass(frozen=True)
class Part:
    """One kind of an analysis's cells, such as its scores or its predictions, at one version."""

    task: str
    name: str
    version: int

    def cell(self, slot: Slot, inputs: Sequence[str] = (), settings: Mapping[str, Any] | None = None) -> Cell:
        return Cell(self.task, self.name, slot, list(inputs), dict(settings or {}), self.version)


@dataclass(frozen=True)
class StoredCell:
    cell: Cell
    folder: Path
    tables: list[str]
    recorded: dict[str, Any]  # The notes, of whatever kind, as they are stored.
    written: float

    @property
    def slot(self) -> Slot:
        return self.cell.slot

    @cached_property
    def notes(self) -> Notes:
        return self.notes_as(Notes)

    def notes_as(self, kind: type[N]) -> N:
        return kind(**{entry.name: self.recorded[entry.name] for entry in fields(kind) if entry.name in self.recorded})

    def path(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    @property
    def paths(self) -> list[Path]:
        return [self.path(table) for table in self.tables]

    def read(self, table: str) -> pd.DataFrame:
        return files.read_table(self.path(table))

    def copy_to(self, root: Path) -> None:
        self.cell._publish(root, {name: self.read(name) for name in self.tables}, self.recorded, again=False)


def read_cell(folder: Path) -> StoredCell:
    record = files.read_json(folder / DESCRIPTION)["attributes"]
    return StoredCell(Cell.from_record(record["cell"]), folder, record["tables"], record["notes"], record["written"])


def folders_of(task: Path) -> Iterator[Path]:
    """The cells in one task's folder."""
    for part in files.folders_in(task):
        yield from files.folders_in(part)


def all_folders(root: Path) -> Iterator[Path]:
    for task in files.folders_in(root / "results"):
        yield from folders_of(task)


def first_readable(folders: Iterator[Path]) -> StoredCell | None:
    for folder in folders:
        with suppress(DamageError):
            return read_cell(folder)
    return None


def tasks(root: Path) -> list[str]:
    """The tasks that have any cell."""
    entries = (first_readable(folders_of(task)) for task in files.folders_in(root / "results"))
    return [entry.cell.task for entry in entries if entry]


def parts(root: Path, task: str) -> list[str]:
    return [folder.name for folder in files.folders_in(root / "results" / files.slug(task))]


def part_folders(root: Path, task: str, part: str) -> list[Path]:
    return files.folders_in(root / "results" / files.slug(task) / part)


def stored(root: Path, task: str, part: str) -> list[StoredCell]:
    """The newest cell of each slot, current or not."""
    found = [read_cell(folder) for folder in part_folders(root, task, part)]
    newest = {entry.slot.digest: entry for entry in sorted(found, key=lambda entry: entry.written)}
    return [newest[slot] for slot in sorted(newest)]


def newest_version(root: Path, task: str) -> int:
    """The highest version among a task's scores that can be read, or zero."""
    versions = [0]
    for folder in part_folders(root, task, SCORES):
        with suppress(DamageError):
            versions.append(read_cell(folder).cell.version)
    return max(versions)


def is_current(root: Path, cell: Cell, fingerprints: set[str]) -> bool:
    return all((root / name).is_dir() if name.startswith("results/") else name in fingerprints for name in cell.inputs)
