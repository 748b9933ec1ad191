"""Results, kept as cells: folders of Parquet tables, each named by a hash of all that determines it."""

import re
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from probestore.declarations.cautions import Caution
from probestore.errors import DamageError
from probestore.store import files
from probestore.store.holders import Lineage, Weights
from probestore.store.locks import lock
from probestore.store.notes import Notes
from probestore.store.shelves import EVERYWHERE, shelf
from probestore.store.slots import Slot

DESCRIPTION = "cell.json"
SCORES = "scores"
# The part for scores that were trained on a sample of train. Kept apart, they never stand in for the whole of it.
SAMPLED = "sampled"
# The part for the scores of folds that are each taken at a layer of their own.
MIXED = "mixed"
# Keys of a cell's settings, where its analysis recorded all its settings and the names of its dimensions.
OWN_SETTINGS, DIMENSIONS = "settings", "dimensions"
ADDRESS = re.compile(r"results/[^/\"]+/[^/\"]+/[0-9a-f]{16}-[0-9a-f]{16}")
is_cell = re.compile(r"[0-9a-f]{16}-[0-9a-f]{16}").fullmatch
N = TypeVar("N", bound=Notes)


@dataclass(frozen=True)
class Cell:
    """One unit of work and of storage.

    A slot shows one cell at a time, and any others are set aside. A cell is current while all its `inputs` are:
    fingerprints of groups and label columns, and addresses of other cells. `version` is that of the method that
    fills it.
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

    @cached_property
    def fingerprints(self) -> frozenset[str]:
        """Those of its inputs that are groups and label columns."""
        return frozenset(name for name in self.inputs if not name.startswith("results/"))

    @property
    def weights(self) -> Weights | None:
        """Those of the model that filled it, for a cell that is not computed from vectors."""
        return Weights.of(self.settings) if "revision" in self.settings else None

    def home(self, root: Path) -> Path:
        """The folder that it is written to."""
        return _shelved(root, self.address, self.slot)

    def _folder(self, root: Path) -> Path:
        # Format 1 keeps a cell at its address. That comes first, as an upgrade moves it from there.
        return root / self.address if (root / self.address / DESCRIPTION).exists() else self.home(root)

    def find(self, root: Path) -> "StoredCell | None":
        """The cell as the store holds it, if it is there and whole."""
        with suppress(DamageError):
            entry = self.stored(root)
            if all(path.exists() for path in entry.paths):
                return entry
        return None

    def is_done(self, root: Path) -> bool:
        return self.find(root) is not None

    def stored(self, root: Path) -> "StoredCell":
        return read_cell(self._folder(root))

    def read(self, root: Path, table: str | None = None) -> pd.DataFrame:
        """One of the cell's tables: by default, the one named after its part."""
        return files.read_table(self._folder(root) / f"{table or self.part}.parquet")

    def write(
        self, root: Path, tables: Mapping[str, pd.DataFrame], notes: Notes | None = None, *, again: bool = False
    ) -> None:
        """Publish the cell in one step.

        If another process has published this very cell meanwhile, that one stays, unless this is written `again`.
        """

        def fill(folder: Path) -> None:
            for name, table in tables.items():
                files.write_table(folder / f"{name}.parquet", table)
            now = time.time()
            StoredCell(self, folder, list(tables), asdict(notes or Notes()), now, now).write_description()

        self._publish(root, fill, again)

    def _publish(self, root: Path, fill: Callable[[Path], None], again: bool) -> None:
        folder = self.home(root)
        partial = files.partial_name(folder)
        try:
            fill(partial)
            with suppress(OSError):  # The folder is taken.
                partial.rename(folder)
                return
            with lock_task(root, folder):
                if again or not self.is_done(root):
                    # File by file, so that there is no moment without the cell.
                    folder.mkdir(exist_ok=True)
                    for path in [*partial.glob("*.parquet"), partial / DESCRIPTION]:
                        path.replace(folder / path.name)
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
    chosen: float  # When a command last asked for it while its slot held others.
    is_of_format_1: bool = False  # Which deleted what it replaced, and so left cells without their inputs.
    cautions: tuple[Caution, ...] = ()  # What the rest of the store says against it.
    lineage: Lineage = field(default_factory=Lineage)  # Its model's, as the store has it now.
    is_of_decoder: bool = False

    @property
    def place(self) -> dict[str, Any]:
        """Its slot's values, with the series and the step of a checkpoint."""
        return self.lineage.columns | self.slot.values

    @property
    def slot(self) -> Slot:
        return self.cell.slot

    @property
    def root(self) -> Path:
        """Its store's folder. It must be on its shelf, as all are but those of format 1."""
        return self.folder.parents[len(self.cell.home(Path()).parts) - 1]

    @cached_property
    def notes(self) -> Notes:
        return self.notes_as(Notes)

    def made_from(self, root: Path, address: str) -> "StoredCell":
        """Another cell, whose address this one records."""
        return read_cell(locate(root, address, self.slot))

    def sources(self, root: Path) -> list["StoredCell"]:
        """The cells among its inputs."""
        return [self.made_from(root, name) for name in self.cell.inputs if name not in self.cell.fingerprints]

    def notes_as(self, kind: type[N]) -> N:
        return kind(**{entry.name: self.recorded[entry.name] for entry in fields(kind) if entry.name in self.recorded})

    def path(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    @property
    def paths(self) -> list[Path]:
        return [self.path(table) for table in self.tables]

    def read(self, table: str) -> pd.DataFrame:
        return files.read_table(self.path(table))

    def write_description(self) -> None:
        record = {"cell": self.cell.as_record(), "tables": self.tables, "notes": self.recorded}
        times = {"written": self.written, "chosen": self.chosen}
        files.write_json(self.folder / DESCRIPTION, {"attributes": record | times})

    def copy_to(self, root: Path) -> None:
        def fill(folder: Path) -> None:
            for path in [*self.paths, self.folder / DESCRIPTION]:
                files.write_atomically(folder / path.name, files.read_sealed(path))

        self.cell._publish(root, fill, again=True)

    def discard(self) -> None:
        files.discard(self.folder, {DESCRIPTION, *(path.name for path in self.paths)}.__contains__)


def read_cell(folder: Path) -> StoredCell:
    record = files.read_json(folder / DESCRIPTION)["attributes"]
    cell, written = Cell.from_record(record["cell"]), record["written"]
    chosen, is_of_format_1 = record.get("chosen", written), "chosen" not in record
    return StoredCell(cell, folder, record["tables"], record["notes"], written, chosen, is_of_format_1)


def lock_task(root: Path, folder: Path) -> AbstractContextManager[None]:
    """For changing a cell that is in `folder` already."""
    return lock(root, "results of", folder.relative_to(root).parts[1].casefold())


def _shelved(root: Path, address: str, slot: Slot) -> Path:
    part, _, name = address.rpartition("/")
    return shelf(root / part, slot.model, slot.corpus, slot.language) / name


def locate(root: Path, address: str, near: Slot) -> Path:
    """The folder of the cell at `address`, which most often shares its shelf with the slot `near`."""
    unshelved, likely = root / address, _shelved(root, address, near)
    for folder in (unshelved, likely):
        if (folder / DESCRIPTION).exists():
            return folder
    others = (place / unshelved.name for place in EVERYWHERE.under(unshelved.parent, is_cell))
    return next((folder for folder in others if (folder / DESCRIPTION).exists()), likely)
