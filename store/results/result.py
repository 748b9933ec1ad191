"""A result: a folder of Parquet tables, named by a hash of all that determines it."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from probestore.common.errors import DamageError
from probestore.declarations.score_warnings import ScoreWarning
from probestore.store import checksums, files, legacy
from probestore.store.hashing import digest, is_result_folder, slug
from probestore.store.locks import lock
from probestore.store.partitions import EVERYWHERE, partition
from probestore.store.provenance import Lineage, Weights
from probestore.store.results.notes import Notes
from probestore.store.results.slots import Slot

DESCRIPTION = "cell.json"
SCORES = "scores"
# The part for scores that were trained on a sample of train. Kept apart, they never stand in for the whole of it.
SAMPLED = "sampled"
# The part for the scores of folds that are each taken at a layer of their own.
MIXED = "mixed"
# Keys of a result's settings, where its analysis recorded all its settings and the names of its dimensions.
OWN_SETTINGS, DIMENSIONS = "settings", "dimensions"
N = TypeVar("N", bound=Notes)


@dataclass(frozen=True)
class Result:
    """One unit of work and of storage, whether or not it has been computed yet."""

    task: str
    part: str
    slot: Slot
    inputs: list[str]  # Fingerprints of groups and label columns, and addresses of results. All must be current.
    settings: dict[str, Any] = field(default_factory=dict)
    version: int = 1  # That of the method that computes it.
    # The addresses of further results that it needs, such as a score's fits. They are kept for as long as it is.
    reads: Sequence[str] = field(default=(), compare=False)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Result":
        settings = dict(record["settings"])
        version = settings.pop("version", 1)
        slot = Slot.from_values(record["slot"])
        return cls(record["task"], record["part"], slot, record["inputs"], settings, version)

    def as_record(self) -> dict[str, Any]:
        # Version 1 goes unsaid, which stored addresses rest on.
        settings = self.settings if self.version == 1 else self.settings | {"version": self.version}
        place = {"task": self.task, "part": self.part, "slot": self.slot.values}
        return place | {"inputs": self.inputs, "settings": settings}

    @property
    def key(self) -> tuple[str, str, str]:
        """What it is about. The store shows one result for each key."""
        return self.task, self.part, self.slot.digest

    @cached_property
    def address(self) -> str:
        name = f"{self.slot.digest}-{digest([self.inputs, self.as_record()['settings']])}"
        return f"results/{slug(self.task)}/{self.part}/{name}"

    @cached_property
    def fingerprints(self) -> frozenset[str]:
        """Those of its inputs that are groups and label columns."""
        return frozenset(name for name in self.inputs if not name.startswith("results/"))

    @property
    def source_addresses(self) -> list[str]:
        """Those of its inputs that are results."""
        return [name for name in self.inputs if name not in self.fingerprints]

    @property
    def weights(self) -> Weights | None:
        """Those of the model that gave it, for a result that is not computed from vectors."""
        return Weights.of(self.settings) if "revision" in self.settings else None

    def home(self, root: Path) -> Path:
        """Return the folder that it is written to."""
        return _in_partition(root, self.address, self.slot)

    def _folder(self, root: Path) -> Path:
        *earlier, home = legacy.result_places(root, self.address, self.home(root))
        return next(filter(_holds_result, earlier), home)

    def find(self, root: Path) -> "StoredResult | None":
        """Return the result as the store holds it, if it is there and whole."""
        with suppress(DamageError):
            entry = self.stored(root)
            if all(map(files.exists, entry.paths)):
                return entry
        return None

    def is_done(self, root: Path) -> bool:
        return self.find(root) is not None

    def stored(self, root: Path) -> "StoredResult":
        return read_result(self._folder(root))

    def read(self, root: Path, table: str | None = None) -> pd.DataFrame:
        """Read one of its tables: by default, the one named after its part."""
        return checksums.read_table(self._folder(root) / f"{table or self.part}.parquet")

    def write(
        self, root: Path, tables: Mapping[str, pd.DataFrame], notes: Notes | None = None, *, again: bool = False
    ) -> None:
        """Publish the result in one step.

        If another process has published this very result meanwhile, that one stays, unless this is written `again`.
        """
        notes = notes or Notes()
        dependencies = list(dict.fromkeys([*self.source_addresses, *self.reads, *notes.fits]))

        def fill(folder: Path) -> None:
            for name, table in tables.items():
                checksums.write_table(folder / f"{name}.parquet", table)
            now = time.time()
            StoredResult(self, folder, list(tables), asdict(notes), dependencies, now, now).write_description()

        _publish(self, root, fill, again)


@dataclass(frozen=True)
class Part:
    """One kind of an analysis's results, such as its scores or its predictions, at one version."""

    task: str
    name: str
    version: int

    def cell(
        self,
        slot: Slot,
        inputs: Sequence[str] = (),
        settings: Mapping[str, Any] | None = None,
        reads: Sequence[str] = (),
    ) -> Result:
        """Return one of its results. Plug-ins call this by the word that `Analysis` uses for them."""
        return Result(self.task, self.name, slot, list(inputs), dict(settings or {}), self.version, reads)


@dataclass(frozen=True)
class StoredResult:
    """A result that the store holds, with all that was recorded beside its tables."""

    result: Result
    folder: Path
    tables: list[str]
    recorded: dict[str, Any]  # The notes, of whatever kind, as they are stored.
    dependencies: list[str]  # The addresses of all the results that it was computed from.
    written: float
    activated: float  # When a command last asked for it while its key had others.
    may_lack_inputs: bool = False  # Whether the loss of its vectors is no sign of damage.
    # What the rest of the store says of it, once it is shown.
    cautions: tuple[ScoreWarning, ...] = ()
    lineage: Lineage = field(default_factory=Lineage)
    is_of_decoder: bool = False

    @property
    def key(self) -> tuple[str, str, str]:
        return self.result.key

    @property
    def place(self) -> dict[str, Any]:
        """Its slot's values, with the series and the step of a checkpoint."""
        return self.lineage.columns | self.slot.values

    @property
    def slot(self) -> Slot:
        return self.result.slot

    @property
    def root(self) -> Path:
        """Its store's folder. It must stand in its partition."""
        return self.folder.parents[len(self.result.home(Path()).parts) - 1]

    @cached_property
    def notes(self) -> Notes:
        return self.notes_as(Notes)

    @property
    def seeds(self) -> int:
        """How many a probe's score is averaged over."""
        return self.notes.seeds or legacy.seeds_behind(self.result.settings, self.notes.fits)

    def made_from(self, root: Path, address: str) -> "StoredResult":
        """Read one of its dependencies."""
        return read_result(locate(root, address, self.slot))

    def sources(self, root: Path) -> list["StoredResult"]:
        """Read the results among its inputs."""
        return [self.made_from(root, address) for address in self.result.source_addresses]

    def notes_as(self, kind: type[N]) -> N:
        return kind(**{entry.name: self.recorded[entry.name] for entry in fields(kind) if entry.name in self.recorded})

    def path(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    @property
    def paths(self) -> list[Path]:
        return [self.path(table) for table in self.tables]

    def read(self, table: str) -> pd.DataFrame:
        return checksums.read_table(self.path(table))

    def write_description(self, folder: Path | None = None) -> None:
        """Write its description into its own folder, or into another."""
        record: dict[str, Any] = {"cell": self.result.as_record(), "tables": self.tables, "notes": self.recorded}
        record |= {"dependencies": self.dependencies, "written": self.written, "chosen": self.activated}
        if self.may_lack_inputs:
            record["may_lack_inputs"] = True
        checksums.write_json((folder or self.folder) / DESCRIPTION, {"attributes": record})

    def copy_to(self, root: Path) -> None:
        """Publish its tables and its description at its address in the store at `root`."""

        def fill(folder: Path) -> None:
            for path in self.paths:
                files.write_atomically(folder / path.name, checksums.read_checked(path))
            self.write_description(folder)

        _publish(self.result, root, fill, again=True)

    def discard(self) -> None:
        files.discard(self.folder, {DESCRIPTION, *(path.name for path in self.paths)}.__contains__)


def read_result(folder: Path) -> StoredResult:
    record = legacy.result_description(checksums.read_json(folder / DESCRIPTION)["attributes"])
    return StoredResult(
        result=Result.from_record(record["cell"]),
        folder=folder,
        tables=record["tables"],
        recorded=record["notes"],
        dependencies=record["dependencies"],
        written=record["written"],
        activated=record["chosen"],
        may_lack_inputs=record.get("may_lack_inputs", False),
    )


def _publish(result: Result, root: Path, fill: Callable[[Path], None], again: bool) -> None:
    """Have `fill` write a hidden folder, and then move that to the result's place."""
    folder = result.home(root)
    partial = files.partial_name(folder)
    try:
        fill(partial)
        with suppress(OSError):  # The folder is taken.
            files.rename_folder(partial, folder)
            return
        with lock_task(root, folder):
            if again or not result.is_done(root):
                # File by file, so that there is no moment without the result.
                files.make_folder(folder)
                tables = [name for name in files.names_in(partial) if name.endswith(".parquet")]
                for name in [*tables, DESCRIPTION]:
                    files.move(partial / name, folder / name)
    finally:
        files.delete_tree(partial)


def lock_task(root: Path, folder: Path) -> AbstractContextManager[None]:
    """Take the lock for changing a result that is in `folder` already."""
    return lock(root, "results of", folder.relative_to(root).parts[1].casefold())


def _holds_result(folder: Path) -> bool:
    return files.exists(folder / DESCRIPTION)


def _in_partition(root: Path, address: str, slot: Slot) -> Path:
    part, _, name = address.rpartition("/")
    return partition(root / part, slot.model, slot.corpus, slot.language) / name


def locate(root: Path, address: str, near: Slot) -> Path:
    """Find the folder of the result at `address`, which most often shares its partition with the slot `near`."""
    likely = _in_partition(root, address, near)
    for folder in legacy.result_places(root, address, likely):
        if _holds_result(folder):
            return folder
    others = (place / likely.name for place in EVERYWHERE.under((root / address).parent, is_result_folder))
    return next(filter(_holds_result, others), likely)
