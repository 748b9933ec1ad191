"""Identify, write and read one result of an analysis: a folder of Parquet tables with a description in `cell.json`.

A result is named by a hash of all that determines it, so other inputs or settings make a new result beside the old.

- Its *key* says what it is about: its task, its part (such as "scores" or "predictions") and its `Slot` (model,
  language, layer and so on). The store shows one result for each key.
- Its *address* is `results/<task>/<part>/<slot hash>-<input hash>`. Results refer to each other by address.
- Its folder is its address with a *partition*, <model>/<corpus>/<language>, before the last name.

`Result` identifies a result that may not exist yet, and `StoredResult` is one that was read from disk. `root` is always
the store's folder.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from probestore.common.errors import DamageError
from probestore.declarations.score_warnings import ScoreWarning
from probestore.store import checksums, files, legacy
from probestore.store.hashing import digest, is_result_folder, slug, stays_inside
from probestore.store.locks import lock
from probestore.store.partitions import EVERYWHERE, partition_folder
from probestore.store.provenance import Lineage, Weights
from probestore.store.results.notes import Notes
from probestore.store.results.slots import Slot

DESCRIPTION = "cell.json"
# Names of parts.
SCORES = "scores"
# Scores of probes that were trained on a sample of train. Kept apart, they never stand in for the whole of train.
SAMPLED = "sampled"
# Cross-validated scores in which each fold is taken at its own best layer.
MIXED = "mixed"
PROBE = "probe"  # The table that a result of predictions gains when its probe is first used.
# Keys in a result's settings, under which an analysis records all its settings and the names of its dimensions (the
# columns of its slots).
ANALYSIS_SETTINGS = "settings"
DIMENSIONS = "dimensions"
N = TypeVar("N", bound=Notes)


@dataclass(frozen=True)
class Result:
    """Identifies one result, whether or not it has been computed yet."""

    task: str
    part: str
    slot: Slot
    # What it is computed from: fingerprints (hashes) of vectors and of label columns, and addresses of other results.
    # It is shown only while all of them are current, which means that no newer version has replaced them.
    inputs: list[str]
    settings: dict[str, Any] = field(default_factory=dict)
    version: int = 1  # The version of the analysis that computes it.
    # The addresses of further results that it needs, such as a score's predictions. They are no part of its address,
    # but `prune` keeps them for as long as it keeps this one.
    reads: Sequence[str] = field(default=(), compare=False)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Result":
        """Build a result from its stored form. This undoes `as_record`."""
        settings = dict(record["settings"])
        version = settings.pop("version", 1)
        slot = Slot.from_values(record["slot"])
        return cls(record["task"], record["part"], slot, record["inputs"], settings, version)

    def as_record(self) -> dict[str, Any]:
        """Return the form in which `cell.json` holds it."""
        settings = self.settings
        if self.version != 1:  # Writing version 1 here would change the addresses of results that are stored.
            settings = settings | {"version": self.version}
        return {
            "task": self.task,
            "part": self.part,
            "slot": self.slot.values,
            "inputs": self.inputs,
            "settings": settings,
        }

    @property
    def key(self) -> tuple[str, str, str]:
        """What it is about: its task, its part and a hash of its slot."""
        return self.task, self.part, self.slot.digest

    @cached_property
    def address(self) -> str:
        """The name by which other results refer to it."""
        input_hash = digest([self.inputs, self.as_record()["settings"]])
        return f"results/{slug(self.task)}/{self.part}/{self.slot.digest}-{input_hash}"

    @cached_property
    def fingerprints(self) -> frozenset[str]:
        """The inputs that are vectors or label columns."""
        return frozenset(name for name in self.inputs if not name.startswith("results/"))

    @property
    def source_addresses(self) -> list[str]:
        """The inputs that are other results."""
        return [name for name in self.inputs if name not in self.fingerprints]

    @property
    def weights(self) -> Weights | None:
        """The version of the model, if this is a model's own output, as from fine-tuning. Otherwise None."""
        return Weights.from_identity(self.settings) if "revision" in self.settings else None

    def target_folder(self, root: Path) -> Path:
        """Return the folder that it is written to."""
        return _folder_in_partition(root, self.address, self.slot)

    def _find_folder(self, root: Path) -> Path:
        """Return the folder to read it from: where an older format left it, or else the one that it is written to."""
        *older_folders, current_folder = legacy.possible_folders(root, self.address, self.target_folder(root))
        for folder in older_folders:
            if _holds_result(folder):
                return folder
        return current_folder

    def find(self, root: Path) -> "StoredResult | None":
        """Return the stored result, or None unless its description is intact and all its tables exist."""
        with suppress(DamageError):
            entry = self.read_stored(root)
            if all(files.exists(path) for path in entry.paths):
                return entry
        return None

    def is_done(self, root: Path) -> bool:
        """Return whether the store holds this result whole."""
        return self.find(root) is not None

    def read_stored(self, root: Path) -> "StoredResult":
        """Read the stored result's description. Raise `DamageError` if that is missing or damaged."""
        return read_result(self._find_folder(root))

    def read(self, root: Path, table: str | None = None) -> pd.DataFrame:
        """Read one of its tables: by default, the one named after its part."""
        return checksums.read_table(self._find_folder(root) / f"{table or self.part}.parquet")

    def write(
        self, root: Path, tables: Mapping[str, pd.DataFrame], notes: Notes | None = None, *, again: bool = False
    ) -> None:
        """Store the result with its `tables`, by name, so that it appears in one step.

        If this very result is stored already, as by another process, that one stays unless `again` is true.
        """
        notes = notes or Notes()
        # Notes are facts kept beside the tables. Their `fits` are the addresses of the predictions that were scored.
        dependencies = list(dict.fromkeys([*self.source_addresses, *self.reads, *notes.fits]))

        def write_files(folder: Path) -> None:
            for name, table in tables.items():
                checksums.write_table(folder / f"{name}.parquet", table)
            now = time.time()
            entry = StoredResult(self, folder, list(tables), asdict(notes), dependencies, written=now, activated=now)
            entry.write_description()

        _publish(self, root, write_files, overwrite=again)


@dataclass(frozen=True)
class Part:
    """One kind of an analysis's results, such as its scores or its predictions, at one version of its method."""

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
        """Return this part's `Result` for a slot. Those who write analyses know a result as a "cell"."""
        return Result(self.task, self.name, slot, list(inputs), dict(settings or {}), self.version, reads)


@dataclass(frozen=True)
class StoredResult:
    """A result that the store holds, with all that its description records. Its tables are read on demand."""

    result: Result
    folder: Path
    tables: list[str]  # The names of its tables.
    raw_notes: dict[str, Any]  # Its notes as they are stored. `notes` and `notes_as` give them a type.
    dependencies: list[str]  # The addresses of all the results that it was computed from.
    written: float  # In Unix time.
    # A Unix time: when it was written, or when a command last asked for it in place of another result of its key.
    # Among the results of one key, the latest is shown.
    activated: float
    # Whether it is from the store's format 1, which deleted the vectors that it replaced. So its inputs may be gone
    # although nothing is damaged.
    may_lack_inputs: bool = False
    # These three are not stored. `Snapshot.shown` fills them in from the rest of the store.
    warnings: tuple[ScoreWarning, ...] = ()  # Warnings about its model or its inputs.
    lineage: Lineage = field(default_factory=Lineage)  # Its model's training run and step.
    is_of_decoder: bool = False  # Whether its model is a decoder.

    @property
    def key(self) -> tuple[str, str, str]:
        return self.result.key

    @property
    def slot(self) -> Slot:
        return self.result.slot

    @property
    def key_columns(self) -> dict[str, Any]:
        """The columns that identify it in a table: its slot's values, and a checkpoint's training run and step."""
        return self.lineage.columns | self.slot.values

    @property
    def root(self) -> Path:
        """The folder of its store. This is right only for a result that is in its partition."""
        depth = len(self.result.target_folder(Path()).parts)
        return self.folder.parents[depth - 1]

    @cached_property
    def notes(self) -> Notes:
        return self.notes_as(Notes)

    def notes_as(self, kind: type[N]) -> N:
        """Return its notes as a subclass of `Notes`, ignoring any stored keys that the class lacks."""
        values = {entry.name: self.raw_notes[entry.name] for entry in fields(kind) if entry.name in self.raw_notes}
        return kind(**values)

    @property
    def seeds(self) -> int:
        """The number of seeds that a probe's score is averaged over."""
        return self.notes.seeds or legacy.count_seeds(self.result.settings, self.notes.fits)

    def read_dependency(self, root: Path, address: str) -> "StoredResult":
        """Read the result at `address`, which is one of this result's dependencies."""
        return read_result(locate(root, address, self.slot))

    def read_sources(self, root: Path) -> list["StoredResult"]:
        """Read the results among its inputs."""
        return [self.read_dependency(root, address) for address in self.result.source_addresses]

    def path(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    @property
    def paths(self) -> list[Path]:
        """The files of all its tables."""
        return [self.path(table) for table in self.tables]

    def read(self, table: str) -> pd.DataFrame:
        return checksums.read_table(self.path(table))

    def add_table(self, root: Path, name: str, table: pd.DataFrame, metadata: dict[str, Any]) -> None:
        """Store one more table with this result, unless the result has been deleted or computed again meanwhile."""
        with lock_task(root, self.folder):
            current = self.result.find(root)
            if current and current.written == self.written and name not in current.tables:
                checksums.write_table(current.path(name), table, metadata)
                replace(current, tables=[*current.tables, name]).write_description()

    def read_with_metadata(self, table: str) -> tuple[pd.DataFrame, dict[str, Any]]:
        """Read a table that `add_table` stored."""
        file, metadata = checksums.open_table(self.path(table))
        return file.read(use_threads=False).to_pandas(), metadata

    def write_description(self, folder: Path | None = None) -> None:
        """Write its `cell.json` into `folder`, which by default is the result's own."""
        record: dict[str, Any] = {
            "cell": self.result.as_record(),
            "tables": self.tables,
            "notes": self.raw_notes,
            "dependencies": self.dependencies,
            "written": self.written,
            "chosen": self.activated,
        }
        if self.may_lack_inputs:
            record["may_lack_inputs"] = True
        checksums.write_json((folder or self.folder) / DESCRIPTION, {"attributes": record})

    def copy_to(self, root: Path) -> None:
        """Write its tables and its description to its address in the store at `root`, replacing any that are there."""

        def write_files(folder: Path) -> None:
            for path in self.paths:
                files.write_atomically(folder / path.name, checksums.read_checked(path))
            self.write_description(folder)

        _publish(self.result, root, write_files, overwrite=True)

    def discard(self) -> None:
        """Delete its files in one step. Any files that a user put in its folder stay."""
        file_names = {path.name for path in self.paths} | {DESCRIPTION}
        files.discard(self.folder, lambda name: name in file_names)


def read_result(folder: Path) -> StoredResult:
    """Read the description of the result in `folder`. Raise `DamageError` if it is missing or damaged."""
    record = legacy.complete_result_description(checksums.read_json(folder / DESCRIPTION)["attributes"])
    if not all(map(stays_inside, [record["cell"]["part"], *record["tables"]])):
        raise DamageError.for_path(folder / DESCRIPTION)
    return StoredResult(
        result=Result.from_record(record["cell"]),
        folder=folder,
        tables=record["tables"],
        raw_notes=record["notes"],
        dependencies=record["dependencies"],
        written=record["written"],
        activated=record["chosen"],
        may_lack_inputs=record.get("may_lack_inputs", False),
    )


def _publish(result: Result, root: Path, write_files: Callable[[Path], None], overwrite: bool) -> None:
    """Have `write_files` fill a hidden folder, and then rename that to the result's folder.

    If the result's folder exists, its files are replaced only if they are not a whole result, or with `overwrite`.
    """
    folder = result.target_folder(root)
    partial = files.partial_path(folder)
    try:
        write_files(partial)
        with suppress(OSError):  # The result's folder exists already, and is not empty.
            files.rename_folder(partial, folder)
            return
        with lock_task(root, folder):
            if overwrite or not result.is_done(root):
                # File by file, so that there is no moment without the result.
                files.make_folder(folder)
                tables = [name for name in files.names_in(partial) if name.endswith(".parquet")]
                earlier_paths = []
                with suppress(DamageError):
                    earlier_paths = read_result(folder).paths
                for name in [*tables, DESCRIPTION]:
                    files.move(partial / name, folder / name)
                for path in earlier_paths:
                    if path.name not in tables:  # Such as the probe that was kept with the earlier predictions.
                        files.delete(path)
    finally:
        files.delete_tree(partial)


def lock_task(root: Path, folder: Path) -> AbstractContextManager[None]:
    """Return the lock for changing the existing result in `folder`. All results of a task share one."""
    task_folder_name = folder.relative_to(root).parts[1]
    return lock(root, "results of", task_folder_name.casefold())


def _holds_result(folder: Path) -> bool:
    return files.exists(folder / DESCRIPTION)


def _folder_in_partition(root: Path, address: str, slot: Slot) -> Path:
    """Return the folder that `address` has in the partition of `slot`."""
    part_folder, _, name = address.rpartition("/")
    return partition_folder(root / part_folder, slot.model, slot.corpus, slot.language) / name


def locate(root: Path, address: str, near: Slot) -> Path:
    """Find the folder of the result at `address`. That takes a search, since an address leaves out the partition.

    The partition of the slot `near` is tried first, and then all others. If none has the result, return the folder
    that it would have in that first one.
    """
    if not stays_inside(address):
        raise DamageError(f"A result in {root} refers to {address!r}, which is outside that store.")
    likely_folder = _folder_in_partition(root, address, near)
    for folder in legacy.possible_folders(root, address, likely_folder):
        if _holds_result(folder):
            return folder
    part_folder = (root / address).parent
    for partition in EVERYWHERE.partitions_under(part_folder, skip=is_result_folder):
        folder = partition / likely_folder.name
        if _holds_result(folder):
            return folder
    return likely_folder
