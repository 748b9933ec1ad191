"""The one class through which the stages read and write a store."""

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
    model_labels,
    study_records,
    user_tasks,
    versions,
)
from probestore.store.activation import Update
from probestore.store.changes import Change
from probestore.store.index import Index, Lookup
from probestore.store.items import Items
from probestore.store.locks import lock
from probestore.store.provenance import Weights
from probestore.store.results import declarations, result_folders
from probestore.store.results.notes import Notes
from probestore.store.results.result import SCORES, Result, StoredResult
from probestore.store.results.slots import Slot
from probestore.store.study_records import StudyRecord
from probestore.store.vectors import groups, writer
from probestore.store.vectors.groups import UNFINISHED, Group, GroupKey, PassKey
from probestore.store.vectors.writer import GroupWriter, NotFiniteError

__all__ = ["GroupWriter", "Lookup", "NotFiniteError", "Repository", "Writer", "lock"]


class Repository(Index):
    """A store's folder, which need not exist yet. Making one reads nothing, so a Dask worker makes its own.

    `Index` has the methods that find what is shown by name, such as `groups` and `results`. A command changes the
    store inside `with repository.writing(…)`.
    """

    def at(self, path: Path) -> Self:
        """Return the store in another folder, with the same spellings of names."""
        return type(self)(path, self.lookup)

    # Vectors.

    def read_layer(
        self, group: Group, layer: int, rows: Sequence[int] | NDArray[np.intp] | None = None
    ) -> NDArray[np.float32]:
        """Read and check one layer, as float32 (rows, dim). `rows` must ascend."""
        from probestore.store.vectors import arrays  # Zarr takes long to import.

        return arrays.read_layer(self.path, group, layer, rows)

    def groups_of(self, models: Collection[str]) -> list[Group]:
        """List the groups that are shown for models of exactly these names."""
        return self.snapshot.groups_of(models)

    def every_group(self) -> list[Group]:
        """List all groups, oldest first, be they set aside or unfinished."""
        return groups.begun(self.path)

    def every_version_of(self, key: GroupKey, unfinished: bool = False) -> list[Group]:
        """List the published groups of one key, shown or not, and then any `unfinished` ones."""
        published = groups.versions_of(self.path, key)
        return published + groups.versions_of(self.path, key, UNFINISHED) if unfinished else published

    def group_writer(self, group: Group, layers: Sequence[int]) -> GroupWriter:
        """Find what a group lacks of `layers`. It may be written only inside `writing(vectors=…)`."""
        return GroupWriter(self.path, group, layers)

    def weights_of(self, model: str) -> list[Weights]:
        """List all that a model's name has stood for: its current version first, and then the most recent."""
        return self.snapshot.versions_of(model)

    def earlier_model_files(self, folder: Path) -> list[Path]:
        """List the files of a model's folder that a stored hash may have been taken from instead."""
        return legacy.earlier_model_files(folder)

    # Results.

    def every_result(self, task: str, part: str = SCORES) -> list[StoredResult]:
        """List a part's results, set aside or not, but for the damaged."""
        return self.snapshot.stored(task, part, skip_damaged=True)

    def whole_results(self, task: str, part: str = SCORES) -> list[StoredResult]:
        """List the results that are shown, for planning: with no message, and no error for the damaged."""
        snapshot = self.snapshot
        return snapshot.shown(snapshot.stored(task, part, skip_damaged=True))

    def slot_of_seed(self, slot: Slot, stored: Iterable[StoredResult]) -> Slot:
        """Return a slot that names a seed, as it is spelt among the `stored` results of a model's training."""
        earlier = Slot.from_values(legacy.earlier_key_of_seed(slot.values))
        is_there = any(run.slot == earlier and run.result.settings["seed"] == slot.seed for run in stored)
        return earlier if is_there else slot

    def tests_of(self, results: Iterable[StoredResult]) -> set[Items]:
        """Find the tables that a model was scored on for these results, as in fine-tuning and erasure."""
        return result_folders.tests_of(self.path, results)

    # What commands have recorded.

    def own_tasks(self) -> dict[str, dict[str, Any]]:
        """Return the probing tasks that users' studies declared, as `[task.NAME]` tables."""
        return user_tasks.every(self.path)

    def model_labels(self) -> dict[str, str]:
        return model_labels.read(self.path)

    def settings_behind(self, group: Group) -> dict[str, Any]:
        """Return the settings that made a group's vectors. They are empty if none were recorded."""
        return extraction_settings.behind(self.path, self.versions, group)

    def name_for_settings(self, model: str, corpus: str, settings: Mapping[str, Any]) -> str:
        return extraction_settings.name_for(model, corpus, settings)

    def studies(self) -> list[StudyRecord]:
        return list(study_records.read_all(self.path).values())

    # Where data and models are.

    def portable(self, source: str) -> str:
        """Return an absolute path as the store records it, and any other source as it is."""
        return locations.portable_source(self.path, source)

    def located(self, recorded: str) -> str:
        """Undo `portable`. A folder that a copy hides gives an empty text."""
        return locations.located_source(self.path, recorded)

    def folder_of(self, recorded: str) -> Path | None:
        """Return the place on disk that a recorded location means, if it means one."""
        return locations.folder_of(self.path, recorded)

    def with_paths_from(self, folder: Path, settings: dict[str, Any], otherwise: str) -> dict[str, Any]:
        """Return recorded settings for a file in `folder`, with `otherwise` for paths that must not be handed on."""
        return locations.with_each_path(
            settings, lambda path: locations.seen_from(folder, self.path, path) or otherwise
        )

    def other_origin(self, tables: Collection[Items], source: str) -> str:
        """Return where one language's tables came from, if that is known not to be `source`. Otherwise ""."""
        return data_origin.other_origin(self.path, tables, self.portable(source))

    # Writing.

    def lack_of_space(self, size: int) -> str:
        """Say that the disk lacks room for `size` bytes, or return "" if it has it."""
        free = files.free_space(self.path)
        if size <= free:
            return ""
        return f"This needs {size_in_words(size)} of disk, and {self} has {size_in_words(free)} free."

    @cached_property
    def is_read_only(self) -> bool:
        return files.is_read_only(self.path)

    def require_writable(self) -> None:
        if self.is_read_only:
            raise ProbestoreError(
                f"{self} is read-only, or not yours to write to. Give --store a folder of your own; "
                "`probestore copy --to FOLDER` fills one from a store."
            )

    def changes(self, update: Update) -> list[Change]:
        """List what an update would set aside."""
        return changes.changes_of(update, self.snapshot)

    def announce(self, found: Sequence[Change]) -> None:
        changes.announce(found, self.snapshot)

    @contextmanager
    def writing(
        self, update: Update | None = None, *, announce: bool = True, vectors: PassKey | None = None
    ) -> Iterator["Writer"]:
        """Change the store.

        This says what `update` sets aside, unless the command has done so. The store is created or upgraded at the
        first write, and the update's names are activated then. So a model that cannot run sets nothing aside. If the
        block ends without an error, its names and its results are activated in any case.

        With `vectors`, no other process writes the groups of that pass meanwhile.
        """
        update = update or Update()
        if announce:
            self.announce(self.changes(update))
        store_writer = Writer(self, update)
        with ExitStack() as held:
            if vectors:
                store_writer.prepare()
                held.enter_context(groups.lock_pass(self.path, vectors))
            yield store_writer
            store_writer.activate_names()
        result_folders.activate(self.path, update.results)

    def using(
        self, results: Iterable[Result] = (), groups: Iterable[Group] = (), passes: Iterable[PassKey] = ()
    ) -> AbstractContextManager[None]:
        """Make commands that would delete these results, their inputs or these vectors wait meanwhile."""
        self.require_writable()
        names = {key.name for key in passes} | {group.fingerprint for group in groups}
        for result in results:
            names.update([result.address, *result.inputs])
        return locks.using(self.path, names)

    def token(self) -> AbstractContextManager[str]:
        """Give a name that `has_token` finds meanwhile in this very folder, and in no copy of it."""
        return locks.token(self.path)

    def has_token(self, token: str) -> bool:
        return locks.has_token(self.path, token)


class Writer:
    """What a command can do inside `Repository.writing`."""

    def __init__(self, repository: Repository, update: Update) -> None:
        self._repository, self._root, self._update = repository, repository.path, update
        self._is_prepared = self._has_activated = False

    def prepare(self) -> None:
        """Create the store, or bring it to today's format."""
        if not self._is_prepared:
            self._repository.require_writable()
            result_folders.upgrade(self._root)
            self._is_prepared = True

    def activate_names(self) -> None:
        """Make the update's weights, text, labels and imports current, if that has not been done."""
        if self._has_activated or not (self._update.has_versions or self._update.tables or self._update.tasks):
            return
        self.prepare()
        user_tasks.remember(self._root, self._update.tasks)
        if self._update.has_versions:
            with versions.editing(self._root) as listed:
                activation.activate_versions(self._update, listed, self._repository.now().snapshot)
        activation.write_tables(self._root, self._update)
        self._has_activated = True

    def hold_back_imports(self) -> None:
        """Keep the groups of the update's imports out of sight as they are published, until its names are activated."""
        self.prepare()
        with versions.editing(self._root) as listed:
            activation.list_imports(self._update.imports, listed, self._repository.now().snapshot)

    def write(self, result: Result, tables: Mapping[str, pd.DataFrame], notes: Notes | None = None) -> None:
        self.prepare()
        self.activate_names()
        result.write(self._root, tables, notes)

    def confirm(self, group: Group, is_decoder: bool, matches_fp32: bool) -> None:
        """Record that today's extraction gives a group's vectors too."""
        writer.confirm(self._root, group, is_decoder, matches_fp32)

    def declare(self, declaration: Declaration) -> None:
        """Keep an analysis's declaration beside its results, unless it is there already or the store is read-only."""
        if not declarations.is_stored(self._root, declaration) and not self._repository.is_read_only:
            self.prepare()
            declarations.write(self._root, declaration)

    def record_settings(self, name: str, settings: Mapping[str, Any]) -> None:
        """Keep the settings that made a group's vectors."""
        extraction_settings.write(self._root, name, settings)

    def record_studies(self, records: Iterable[StudyRecord]) -> None:
        """Keep the studies that gave some scores. A read-only store does without."""
        if (missing := study_records.missing(self._root, records)) and not self._repository.is_read_only:
            self.prepare()
            study_records.write(self._root, missing)

    def record_tasks(self, tasks: Mapping[str, dict[str, Any]], is_analysed: bool = False) -> None:
        user_tasks.remember(self._root, tasks, is_analysed)

    def record_labels(self, labels: Mapping[str, str]) -> None:
        model_labels.remember(self._root, labels)
