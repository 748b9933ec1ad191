"""The commands that delete from a store: `remove`, `prune` and `prune --vectors`.

- `remove` deletes every version of the models, corpora or tasks that the user names.
- `prune` deletes what is set aside: hidden, because a newer version has replaced it.
- `prune_vectors` deletes vectors to free the disk, and keeps the results that came from them.

Each finds what is to go, waits until no other command uses that, and then deletes it. `root` is the store's folder.

- A *group* is the vectors of one model on one split. Its *fingerprint* (a hash) identifies it.
- A *pass* is the groups that differ only in pooling.
- A *result* is a folder of an analysis's tables. Its *address* (a path) identifies it, and its *slot* says which model
  and corpus it is about.
- An *unshared* baseline is an untrained model's group that no remaining model needs.
- A *table* on disk holds one split's text and labels. When labels are corrected, an "earlier" table keeps the old ones.
"""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.messages import say, warn
from probestore.common.spellings import as_list
from probestore.store import extraction_settings, files, items, locks, set_aside, study_records, user_tasks, versions
from probestore.store.items import Items
from probestore.store.maintenance.exact_names import Scope, exact_names, names_as_text
from probestore.store.partitions import Search
from probestore.store.repository import Repository
from probestore.store.results import declarations, result_folders
from probestore.store.results.result import StoredResult
from probestore.store.set_aside import SetAside
from probestore.store.vectors import groups, shared_baselines, writer
from probestore.store.vectors.groups import Group

_SECONDS_UNTIL_ABANDONED = 3600  # An unfinished folder that is older than this is taken to be a killed process's.


@dataclass(frozen=True)
class Deletion:
    """What a command is about to delete."""

    groups: Sequence[Group] = ()
    results: Sequence[StoredResult] = ()
    idle_tasks: Collection[str] = ()  # Probing tasks that users have defined, but that have no results.


Deletable = TypeVar("Deletable", Deletion, SetAside)


@contextmanager
def deleting(repository: Repository, find: Callable[[], Deletable], dry_run: bool = False) -> Iterator[Deletable]:
    """Yield what `find` returns, once no other command uses any of it. Until the block ends, none can start.

    A dry run neither waits nor locks.
    """
    if dry_run:
        yield find()
        return
    repository.require_writable()
    with locks.when_unused(repository.path, find, _names_to_wait_for) as deletion:
        yield deletion


def _names_to_wait_for(deletion: Deletion | SetAside) -> set[str]:
    """Return the names under which other commands would have marked these groups and results as in use."""
    names = {entry.result.address for entry in deletion.results}
    for group in deletion.groups:
        names.add(group.fingerprint)
        # A running extraction marks its whole pass as in use, but needs no version that is set aside, so `prune` does
        # not wait for it. Vectors made elsewhere (those with a `values_hash`) look set aside until their import ends,
        # so `prune` does wait for an import.
        if group.values_hash or not isinstance(deletion, SetAside):
            names.add(group.pass_key.name)
    return names


# remove


def remove(
    repository: Repository, dry_run: bool, model: Any = None, corpus: Any = None, task: Any = None
) -> pd.DataFrame:
    """Delete every version of some models or corpora or, with `task`, only results. Return a table of what went."""
    if model is None and corpus is None and task is None:
        raise ProbestoreError("Name what to remove with --model, --corpus or both, or with --task.")
    with deleting(repository, lambda: _find_named(repository, model, corpus, task), dry_run) as deletion:
        rows = [set_aside.summary_row(group) for group in deletion.groups]
        rows += [set_aside.summary_row(entry) for entry in deletion.results]
        table = set_aside.sum_rows(rows, ["model", "corpus"])
        if dry_run:
            return table
        typed_names = [] if model is None else names_as_text("model", model)
        listed_models = repository.versions.models
        models_by_name = {}
        for name in typed_names:
            models_by_name[name] = repository.lookup.models_to_delete(repository, name, listed_models)
        delete(repository.path, deletion)
        _retire_names(repository, models_by_name)
    return table


def _find_named(repository: Repository, model: Any, corpus: Any, task: Any) -> Deletion:
    """Find what `remove` was asked for, with unshared baselines and dependent results. Raise if there is nothing."""
    root = repository.path
    all_groups = groups.read_all_groups(root)
    all_results = result_folders.read_undamaged(root)
    scope = Scope.resolve(repository, all_groups, all_results, model, corpus)
    named_results = [entry for entry in all_results if scope.includes(entry.slot)]
    named_groups: list[Group] = []
    idle_tasks: set[str] = set()
    if task is None:
        named_groups = [group for group in all_groups if scope.includes(group)]
        named_groups = shared_baselines.add_unshared_baselines(named_groups, all_groups)
    else:
        tasks_with_results = {entry.result.task for entry in all_results}
        typed_names = [getattr(analysis, "name", analysis) for analysis in as_list(task)]
        tasks = exact_names("task", typed_names, sorted({*tasks_with_results, *user_tasks.read(root)}))
        named_results = [entry for entry in named_results if entry.result.task in tasks]
        idle_tasks = tasks - tasks_with_results
    if not (named_groups or named_results or idle_tasks):
        raise ProbestoreError("The store holds nothing that has all of these names, so nothing was deleted.")
    return Deletion(named_groups, _select_with_dependants(all_results, named_results, named_groups), idle_tasks)


def _select_with_dependants(
    candidates: Iterable[StoredResult], named_results: Iterable[StoredResult], named_groups: Iterable[Group]
) -> list[StoredResult]:
    """Return the `candidates` that are among `named_results`, or have one of those or of `named_groups` as an input."""
    identifiers = {entry.result.address for entry in named_results}
    identifiers.update(group.fingerprint for group in named_groups)
    selected = []
    for entry in candidates:
        if entry.result.address in identifiers or not identifiers.isdisjoint(entry.result.inputs):
            selected.append(entry)
    return selected


def delete(root: Path, deletion: Deletion) -> None:
    """Delete groups and results, with the text and the records that only they used. Call it inside `deleting`."""
    if deletion.idle_tasks:
        user_tasks.forget(root, deletion.idle_tasks)
        say(f"The store forgets {join_names(sorted(deletion.idle_tasks))}, which had no results.")
    # Results go first, so that after a crash the same command still finds the names and finishes the job.
    _discard_results(root, deletion.results)
    for group in deletion.groups:
        with groups.lock_pass(root, group.pass_key):
            groups.discard(group.path(root))
    _delete_unused_records(root, deletion.groups, result_folders.find_test_tables(root, deletion.results))


def _retire_names(repository: Repository, models_by_name: dict[str, list[str]]) -> None:
    """Record each typed name that now matches other models than those it just removed.

    For example, once the model "run" is gone, that name may match a series of checkpoints that is also called "run".
    Commands that delete refuse such a name, so that repeating the same command deletes nothing more.
    """
    with versions.editing(repository.path) as stored_versions:
        for name, removed_models in models_by_name.items():
            if "," in name:  # It would now be read as a list of other models.
                stored_versions.retired.add(name)
            with suppress(ProbestoreError):
                models_now = repository.lookup.models_to_delete(repository, name, stored_versions.models)
                if not set(models_now) <= set(removed_models):
                    stored_versions.retired.add(name)


# prune


def prune(repository: Repository, dry_run: bool, model: Any = None, corpus: Any = None) -> pd.DataFrame:
    """Delete what is set aside, in the whole store or for some models or corpora. Return a table of it."""
    root = repository.path
    with deleting(repository, lambda: _find_set_aside(repository, model, corpus), dry_run) as hidden:
        table = hidden.table()
        if dry_run:
            return table
        test_tables = result_folders.find_test_tables(root, hidden.results)
        # Look again under the lock on the versions, as another command may have made some results current.
        with versions.editing(root):
            addresses = {entry.result.address for entry in hidden.results}
            still_hidden = _find_set_aside(repository, model, corpus).results
            _discard_results(root, [entry for entry in still_hidden if entry.result.address in addresses])
        for group in hidden.groups:
            with groups.lock_pass(root, group.pass_key), versions.editing(root):
                if _is_still_set_aside(repository, group):
                    groups.discard(group.path(root))
        for earlier_table in hidden.tables:
            with items.lock_table(root, earlier_table.path):
                files.delete(earlier_table.path)
        for folder in hidden.damaged:
            files.delete_tree(folder)
        _discard_abandoned(root)
        if hidden:
            _delete_unused_records(root, hidden.groups, test_tables)
    return table


def _find_set_aside(repository: Repository, model: Any, corpus: Any) -> SetAside:
    """Find what is set aside now, for the named models and corpora if there are any."""
    repository = repository.freeze()
    hidden = set_aside.find(repository)
    if model is None and corpus is None:
        return hidden
    # Names are looked up in the whole store, so that a name with nothing set aside is not an error.
    published = repository.snapshot.published()
    all_results = result_folders.read_undamaged(repository.path)
    scope = Scope.resolve(repository, published, all_results, model, corpus)
    named_groups = [group for group in published if scope.includes(group)]
    named_results = [entry for entry in all_results if scope.includes(entry.slot)]

    hidden_fingerprints = {group.fingerprint for group in hidden.groups}
    groups_to_delete = [group for group in named_groups if group.fingerprint in hidden_fingerprints]
    groups_to_delete = shared_baselines.add_unshared_baselines(groups_to_delete, published)
    groups_to_delete = [group for group in groups_to_delete if group.fingerprint in hidden_fingerprints]
    table_folders = set()
    if not scope.models:  # Earlier labels belong to a corpus, and to no one model.
        table_folders = {group.items.path(repository.path).parent for group in named_groups}
    return replace(
        hidden,
        groups=groups_to_delete,
        results=_select_with_dependants(hidden.results, named_results, groups_to_delete),
        tables=[table for table in hidden.tables if table.path.parent in table_folders],
        damaged=[],
    )


def _is_still_set_aside(repository: Repository, group: Group) -> bool:
    """Read the store again, and return whether a group is hidden, or is a baseline that no shown model needs."""
    names = {"corpus": [group.corpus], "language": [group.language]}
    if not group.provenance.baseline:  # For a baseline, every model on its text has to be looked at.
        names["model"] = [group.model]
    shown = repository.snapshot.groups(Search(names))
    if group.provenance.baseline and not shared_baselines.find_baselines(shown, [group]):
        return True
    return group.fingerprint not in {other.fingerprint for other in shown}


def _discard_abandoned(root: Path) -> None:
    """Delete the temporary (".partial") folders that killed processes left, once those are an hour old."""
    parents = [*groups.partitions(root), *result_folders.all_partitions(root), *result_folders.all_part_folders(root)]
    for parent in parents:
        for folder in files.folders_in(parent, files.is_partial):
            with suppress(FileNotFoundError):
                if time.time() - files.modified_at(folder) > _SECONDS_UNTIL_ABANDONED:
                    files.delete_tree(folder)


# prune --vectors


def prune_vectors(repository: Repository, dry_run: bool, model: Any = None, corpus: Any = None) -> pd.DataFrame:
    """Delete vectors, set aside or not, and keep every result. Return a row for each model and corpus."""
    root = repository.path
    with deleting(repository, lambda: _find_named_vectors(repository, model, corpus), dry_run) as deletion:
        rows = []
        for group in deletion.groups:
            rows.append(set_aside.summary_row(group) | {"bytes": files.size_of(group.path(root) / "vectors")})
        _warn_of_no_results(root, deletion.groups)
        if not dry_run:
            _prune_groups(root, deletion.groups)
    return set_aside.sum_rows(rows, ["model", "corpus"]).drop(columns="cells")  # "cells" counts results.


def _find_named_vectors(repository: Repository, model: Any, corpus: Any) -> Deletion:
    """Find the groups of these models and corpora that still hold vectors, with their unshared baselines."""
    root = repository.path
    all_groups = groups.read_all_groups(root)
    # The results serve only to recognise names, so they are not read if there are none to recognise.
    all_results = [] if model is None and corpus is None else result_folders.read_undamaged(root)
    scope = Scope.resolve(repository, all_groups, all_results, model, corpus)
    with_vectors = [group for group in all_groups if group.layers or groups.has_shards(group.path(root))]
    named_groups = [group for group in with_vectors if scope.includes(group)]
    return Deletion(shared_baselines.add_unshared_baselines(named_groups, with_vectors))


def _warn_of_no_results(root: Path, groups_to_prune: Iterable[Group]) -> None:
    """Warn of each model and corpus whose vectors are to be deleted before any analysis has read them."""
    inputs = set()
    for entry in result_folders.read_undamaged(root):
        inputs.update(entry.result.inputs)
    analysed = {(group.model, group.corpus) for group in groups.read_all_groups(root) if group.fingerprint in inputs}
    to_prune = [(group.model, group.corpus) for group in groups_to_prune if not group.provenance.baseline]
    for model, corpus in dict.fromkeys(to_prune):
        if (model, corpus) not in analysed:
            warn(f"{model} on {corpus} has no results yet, so nothing of its extraction would be left.")


def discard_vectors(repository: Repository, find: Callable[[], Sequence[Group]]) -> None:
    """Delete the vectors of the groups that `find` returns, and keep their results. `find` is called more than once."""
    if find():
        with deleting(repository, lambda: Deletion(find())) as deletion:
            _prune_groups(repository.path, deletion.groups)


def _prune_groups(root: Path, groups_to_prune: Iterable[Group]) -> None:
    """Delete the groups' vectors. Upgrade the store's format first or, on a full disk, as soon as there is room."""
    is_upgraded = False
    for group in groups_to_prune:
        if not is_upgraded:
            is_upgraded = _upgrade_if_room(root)
        with groups.lock_pass(root, group.pass_key):
            writer.prune(root, group)
        if not is_upgraded:
            is_upgraded = _upgrade_if_room(root)


def _upgrade_if_room(root: Path) -> bool:
    """Bring the store to the current format. Return False if the disk is too full for that."""
    try:
        result_folders.upgrade(root)
    except OSError as error:
        if not files.is_disk_full(error):
            raise
        return False
    return True


# Steps that `remove` and `prune` share.


def _discard_results(root: Path, entries: Iterable[StoredResult]) -> None:
    """Delete results, and then the declaration (the analysis's description) of each task that has none left."""
    # The newest go first, so that a reader never finds a score without the predictions that it came from.
    for entry in sorted(entries, key=lambda entry: entry.written, reverse=True):
        entry.discard()
        files.delete_if_empty(entry.folder.parent, root)
    for path in declarations.all_paths(root):
        task_folder = path.parent
        if not _has_results(task_folder):
            files.delete(path)
            files.delete_if_empty(task_folder, root)


def _has_results(task_folder: Path) -> bool:
    return any(any(result_folders.folders_in(part)) for part in files.folders_in(task_folder))


def _delete_unused_records(root: Path, deleted_groups: Sequence[Group], test_tables: set[Items]) -> None:
    """Delete the text, settings and study records (of past commands) that nothing uses, and forget unused versions.

    `test_tables` are the tables of text and labels that the deleted results were scored on.
    """
    with versions.editing(root) as stored_versions:
        remaining_groups = groups.read_all_groups(root)
        remaining_results = result_folders.read_undamaged(root)
        tables_in_use = {group.items for group in remaining_groups}
        tables_in_use |= result_folders.find_test_tables(root, remaining_results)
        released_tables = {group.items for group in deleted_groups} | test_tables
        _delete_tables(root, released_tables, tables_in_use)

        for name in _settings_files(deleted_groups) - _settings_files(remaining_groups):
            files.delete(extraction_settings.path(root, name))
        study_records.keep_only(root, {entry.result.address for entry in remaining_results})

        models_in_use = {(entry.slot.model, entry.result.weights) for entry in remaining_results}
        models_in_use.update((group.model, group.weights) for group in remaining_groups)
        stored_versions.keep_only(
            models=models_in_use,
            texts={(table.name, table.text_hash) for table in tables_in_use},
            imports={(group.import_name, group.values_hash) for group in remaining_groups},
        )
    for group in deleted_groups:
        files.delete_if_empty(group.path(root).parent, root)
    files.delete_if_empty(root / "settings", root)
    files.delete_if_empty(root / set_aside.DAMAGED, root)


def _delete_tables(root: Path, released: set[Items], in_use: set[Items]) -> None:
    """Delete the tables that the deleted work used (`released`), with their earlier labels, unless still in use."""
    paths_in_use = {table.path(root) for table in in_use}
    for path in {table.path(root) for table in released} - paths_in_use:
        for file in items.tables_in(path.parent):
            if file.path.name.startswith(path.stem):
                files.delete(file.path)
        files.delete_if_empty(path.parent, root)


def _settings_files(some_groups: Iterable[Group]) -> set[str]:
    """Return the names of the study files (a run's settings in TOML) that made any of these groups."""
    names: set[str] = set()
    for group in some_groups:
        names.update(group.settings)
    return names
