"""`Repository`: the one class through which extraction, analysis and reports read and write a store.

A store is the folder of vectors and results. The methods mostly call the other modules in `store/`. Their terms:

- A *group* is the vectors of one model on one split, and a *pass* is the groups that differ only in pooling.
- A *result* is what an analysis stored for one *slot* (model, language, layer and so on) of one *part* ("scores", say).
- A name, such as a model's, can have had several versions. To *activate* one makes it current, and its work *shown*.
  The work of the others is *set aside*: kept on disk, but hidden.
- An *import* is vectors that were made elsewhere.
- A *study* is a command's settings, from a TOML file or flags. A *declaration* is an analysis's description of itself.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError
from probestore.common.messages import size_in_words
from probestore.declarations.declaration import Declaration
from probestore.store import (
    activation,
    changes,
    data_origin,
    extraction_settings,
    files,
    legacy,
    locations,
    locks,
    marker,
    model_labels,
    study_records,
    user_tasks,
    versions,
)
from probestore.store.activation import Update
from probestore.store.changes import Change
from probestore.store.index import Index
from probestore.store.items import Items
from probestore.store.locks import lock
from probestore.store.name_lookup import Lookup
from probestore.store.provenance import Weights
from probestore.store.published.opening import find_address, locate_store, require_folder_to_write
from probestore.store.results import declarations, result_folders
from probestore.store.results.notes import Notes
from probestore.store.results.result import SCORES, Result, StoredResult
from probestore.store.results.slots import Slot
from probestore.store.study_records import StudyRecord
from probestore.store.vectors import groups, writer
from probestore.store.vectors.groups import UNFINISHED, Group, GroupKey, PassKey
from probestore.store.vectors.writer import GroupWriter, NotFiniteError

__all__ = [
    "GroupWriter",
    "Lookup",
    "NotFiniteError",
    "Repository",
    "Writer",
    "find_address",
    "locate_store",
    "lock",
    "require_folder_to_write",
]


class Repository(Index):
    """A store's folder, which need not exist yet. Making one reads nothing, so each Dask worker makes its own.

    The base class `Index` has the methods that find what is shown by name, such as `groups` and `results`. A command
    changes the store inside `with repository.writing(…)`.
    """

    def with_path(self, path: Path) -> Self:
        """Return the store in another folder, which resolves names in the same way."""
        return type(self)(path, self.lookup)

    # Vectors.

    def read_layer(
        self, group: Group, layer: int, rows: Sequence[int] | NDArray[np.intp] | None = None
    ) -> NDArray[np.float32]:
        """Read and check one layer, as float32 of shape (rows, dim). `rows` must ascend, and by default are all."""
        from probestore.store.vectors import arrays  # Zarr takes long to import.

        return arrays.read_layer(self.path, group, layer, rows)

    def groups_of(self, models: Collection[str]) -> list[Group]:
        """List the groups that are shown for models of exactly these names."""
        return self.snapshot.groups_of(models)

    def every_group(self) -> list[Group]:
        """List all groups, including those that are set aside or unfinished."""
        return groups.read_all_groups(self.path)

    def every_version_of(self, key: GroupKey, unfinished: bool = False) -> list[Group]:
        """List the finished groups of one model, split and pooling, shown or not. `unfinished` adds the rest."""
        all_versions = groups.read_versions(self.path, key)
        if unfinished:
            all_versions += groups.read_versions(self.path, key, UNFINISHED)
        return all_versions

    def group_writer(self, group: Group, layers: Sequence[int]) -> GroupWriter:
        """Return a writer for what a group lacks of `layers`. It may write only inside `writing(vectors=…)`."""
        return GroupWriter(self.path, group, layers)

    def weights_of(self, model: str) -> list[Weights]:
        """List every version that a model's name has stood for: the current one first, and then the most recent."""
        return self.snapshot.versions_of(model)

    def earlier_model_files(self, folder: Path) -> list[Path]:
        """List the files of a model's folder from which an older format took the model's hash."""
        return legacy.earlier_model_files(folder)

    # Results.

    def every_result(self, task: str, part: str = SCORES) -> list[StoredResult]:
        """List a task's undamaged results of one part, set aside or not."""
        return self.snapshot.stored(task, part, skip_damaged=True)

    def intact_results(self, task: str, part: str = SCORES) -> list[StoredResult]:
        """List the shown results for planning work. Unlike `results`, print nothing and skip any that are damaged."""
        snapshot = self.snapshot
        return snapshot.shown(snapshot.stored(task, part, skip_damaged=True))

    def slot_of_seed(self, slot: Slot, stored: Iterable[StoredResult]) -> Slot:
        """Return the slot under which one seed of a fine-tuning is stored.

        That is `slot` itself, unless an older format stored this seed's run, among `stored`, under a slot with no seed.
        """
        legacy_slot = Slot.from_values(legacy.earlier_key_of_seed(slot.values))
        for run in stored:
            if run.slot == legacy_slot and run.result.settings["seed"] == slot.seed:
                return legacy_slot
        return slot

    def find_test_tables(self, results: Iterable[StoredResult]) -> set[Items]:
        """Find the tables of text and labels that a model's own output, as from fine-tuning, was scored on."""
        return result_folders.find_test_tables(self.path, results)

    # What commands have recorded.

    def user_tasks_by_name(self) -> dict[str, dict[str, Any]]:
        """Return the probing tasks that users' studies declared, by name, as `[task.NAME]` tables."""
        return user_tasks.read_with_legacy(self.path)

    def model_labels(self) -> dict[str, str]:
        """Return the display name of each model that a study gave one."""
        return model_labels.read(self.path)

    def read_extraction_settings(self, group: Group) -> dict[str, Any]:
        """Return the settings that made a group's vectors. They are empty if none were recorded."""
        return extraction_settings.read_current_settings(self.path, self.versions, group)

    def settings_file_name(self, model: str, corpus: str, settings: Mapping[str, Any]) -> str:
        """Return the file name under which `Writer.record_settings` should keep an extraction's settings."""
        return extraction_settings.file_name(model, corpus, settings)

    def studies(self) -> list[StudyRecord]:
        """List the records of the commands that gave the store's scores."""
        return list(study_records.read_all(self.path).values())

    # Where data and models are. The store records no absolute path: see `locations.py`.

    def record_source(self, source: str) -> str:
        """Return an absolute path as the store records it, and any other source, such as a hub id, as it is.

        This only converts the path, and writes nothing.
        """
        return locations.record_source(self.path, source)

    def locate_source(self, recorded: str) -> str:
        """Return a recorded path as an absolute one, and any other source as it is.

        A copy of a store has placeholders in place of the user's paths. For one of those, return "".
        """
        return locations.locate_source(self.path, recorded)

    def folder_of(self, recorded: str) -> Path | None:
        """Return the path on this machine that a recorded location means, or None if it is not a path."""
        return locations.folder_of(self.path, recorded)

    def relocate_paths(self, folder: Path, settings: dict[str, Any], otherwise: str) -> dict[str, Any]:
        """Return recorded settings with their paths as seen from `folder`, for a study file that is written there.

        A path that would tell a reader too much about the user's folders is replaced by the text `otherwise`.
        """

        def convert(recorded: str) -> str:
            return locations.location_for_report(folder, self.path, recorded) or otherwise

        return locations.map_paths(settings, convert)

    def find_other_origin(self, tables: Collection[Items], source: str) -> str:
        """Return where one language's tables came from, if that is known not to be `source`. Otherwise ""."""
        return data_origin.find_other_origin(self.path, tables, self.record_source(source))

    # Writing.

    def describe_space_shortage(self, size: int) -> str:
        """Return a sentence that says that the disk has no room for `size` bytes, or "" if it has."""
        free = files.free_space(self.path)
        if size <= free:
            return ""
        return f"This needs {size_in_words(size)} of disk, and {self} has {size_in_words(free)} free."

    @property
    def is_published(self) -> bool:
        """Whether the store is at an address, and so is never written to."""
        return files.is_published(self.path)

    @property
    def has_current_format(self) -> bool:
        """Whether writing to the store needs no upgrade."""
        return marker.is_current(self.path)

    @cached_property
    def is_read_only(self) -> bool:
        return files.is_read_only(self.path)

    def require_writable(self) -> None:
        """Raise if this process cannot write to the store."""
        if self.is_read_only:
            raise ProbestoreError(
                f"{self} is read-only, or not yours to write to. Give --store a folder of your own; "
                "`probestore copy --to FOLDER` fills one from a store."
            )

    def find_changes(self, update: Update) -> list[Change]:
        """List what an update would set aside, without writing anything."""
        return changes.find_changes(update, self.snapshot)

    def announce(self, planned_changes: Sequence[Change]) -> None:
        """Warn the user of what each change sets aside, and how to get that back."""
        changes.announce(planned_changes, self.snapshot)

    @contextmanager
    def writing(
        self, update: Update | None = None, *, announce: bool = True, vectors: PassKey | None = None
    ) -> Iterator["Writer"]:
        """Yield a `Writer`, through which a command changes the store.

        The store is created or upgraded, and the update's names are activated, only at the first write. So a model
        that cannot run sets nothing aside. If the block ends without an error, the update's names and results are
        activated even if nothing was written.

        Parameters
        ----------
        update
            The weights, text, labels and results that the command makes current.
        announce
            Whether to warn first of what `update` sets aside. Pass False if the command has done so.
        vectors
            A pass whose groups no other process may write during the block. The store is then created or upgraded at
            once.
        """
        update = update or Update()
        if announce:
            self.announce(self.find_changes(update))
        store_writer = Writer(self, update)
        with ExitStack() as stack:
            if vectors:
                store_writer.prepare()
                stack.enter_context(groups.lock_pass(self.path, vectors))
            yield store_writer
            store_writer.activate_names()
        result_folders.activate(self.path, update.results)

    def using(
        self, results: Iterable[Result] = (), groups: Iterable[Group] = (), passes: Iterable[PassKey] = ()
    ) -> AbstractContextManager[None]:
        """Return a context during which other commands wait to delete these results, their inputs or these vectors."""
        self.require_writable()
        # A fingerprint is the hash that identifies a group, and an address is the path that identifies a result.
        names = {key.name for key in passes}
        names.update(group.fingerprint for group in groups)
        for result in results:
            names.add(result.address)
            names.update(result.inputs)
        return locks.using(self.path, names)

    def token(self) -> AbstractContextManager[str]:
        """Return a context that yields a random name. While it lasts, `has_token` finds that name in this store."""
        return locks.token(self.path)

    def has_token(self, token: str) -> bool:
        """Return whether this process, such as a Dask worker, can write to the folder in which `token` was made."""
        return locks.has_token(self.path, token)


class Writer:
    """The changes that a command can make inside `Repository.writing`."""

    def __init__(self, repository: Repository, update: Update) -> None:
        self._repository = repository
        self._root = repository.path
        self._update = update
        self._is_prepared = False
        self._has_activated = False

    def prepare(self) -> None:
        """Create the store or bring it to the current format, if that has not been done. Raise if it is read-only."""
        if not self._is_prepared:
            self._repository.require_writable()
            result_folders.upgrade(self._root)
            self._is_prepared = True

    def activate_names(self) -> None:
        """Make the update's tasks, weights, text, imports and labels current, if that has not been done."""
        update = self._update
        if self._has_activated or not (update.has_versions or update.tables or update.tasks):
            return
        self.prepare()
        user_tasks.remember(self._root, update.tasks)
        if update.has_versions:
            with versions.editing(self._root) as stored_versions:
                activation.activate_versions(update, stored_versions, self._repository.freeze().snapshot)
        activation.write_tables(self._root, update)
        self._has_activated = True

    def hold_back_imports(self) -> None:
        """Keep the groups of the update's imports hidden as they are written, until `activate_names` shows them all."""
        self.prepare()
        with versions.editing(self._root) as stored_versions:
            activation.register_stored_imports(
                self._update.imports, stored_versions, self._repository.freeze().snapshot
            )

    def write(self, result: Result, tables: Mapping[str, pd.DataFrame], notes: Notes | None = None) -> None:
        """Store one result with its tables, after activating the update's names."""
        self.prepare()
        self.activate_names()
        result.write(self._root, tables, notes)

    def add_table(self, entry: StoredResult, name: str, table: pd.DataFrame, metadata: dict[str, Any]) -> None:
        """Store one more table with a result."""
        self.prepare()
        entry.add_table(self._root, name, table, metadata)

    def confirm(self, group: Group, is_decoder: bool, matches_fp32: bool) -> None:
        """Record that a check has found a group's vectors to be what the current version of extraction gives.

        The check also finds two facts to keep with the group: whether the model `is_decoder` (causal), and whether
        its vectors are known to agree with those of a run in fp32.
        """
        writer.confirm(self._root, group, is_decoder, matches_fp32)

    def declare(self, declaration: Declaration) -> None:
        """Store an analysis's declaration beside its results, unless it is there already or the store is read-only."""
        if not declarations.is_stored(self._root, declaration) and not self._repository.is_read_only:
            self.prepare()
            declarations.write(self._root, declaration)

    def record_settings(self, name: str, settings: Mapping[str, Any]) -> None:
        """Store the settings that made a group's vectors, as the study file `name`."""
        extraction_settings.write(self._root, name, settings)

    def record_studies(self, records: Iterable[StudyRecord]) -> None:
        """Store the records of the studies that gave some scores, unless the store has them or is read-only."""
        missing = study_records.find_missing(self._root, records)
        if missing and not self._repository.is_read_only:
            self.prepare()
            study_records.write(self._root, missing)

    def record_tasks(self, tasks: Mapping[str, dict[str, Any]], is_analysed: bool = False) -> None:
        """Store users' probing tasks. Warn if one changes, unless `is_analysed` says that it is scored again now."""
        user_tasks.remember(self._root, tasks, is_analysed)

    def record_labels(self, labels: Mapping[str, str]) -> None:
        """Store the display names of models. An empty one removes the model's stored name."""
        model_labels.remember(self._root, labels)
