"""`remove` and `prune`. Each finds what is to go, waits until no other command uses that, and then deletes it."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.common.errors import ProbestoreError, listing
from probestore.common.messages import say, warn
from probestore.common.spellings import as_list
from probestore.store import extraction_settings, files, items, locks, set_aside, study_records, user_tasks, versions
from probestore.store.items import Items
from probestore.store.maintenance.exact_names import Scope, exact_names, typed_names
from probestore.store.partitions import Search
from probestore.store.repository import Repository
from probestore.store.results import declarations, result_folders
from probestore.store.results.result import StoredResult
from probestore.store.set_aside import SetAside
from probestore.store.vectors import groups, shared_baselines, writer
from probestore.store.vectors.groups import Group

_SECONDS_UNTIL_ABANDONED = 3600


@dataclass(frozen=True)
class Doomed:
    """What a command is about to delete."""

    groups: Sequence[Group] = ()
    results: Sequence[StoredResult] = ()
    idle_tasks: Collection[str] = ()  # Users' own tasks that are declared, and have no results.


@contextmanager
def deleting(repository: Repository, find: Callable[[], Any], dry_run: bool = False) -> Iterator[Any]:
    """Give the groups and results that `find` returns, once no other command uses any of them."""
    if dry_run:
        yield find()
        return
    repository.require_writable()
    with locks.when_unused(repository.path, find, _names_in) as doomed:
        yield doomed


def _names_in(doomed: Doomed | SetAside) -> set[str]:
    names = {entry.result.address for entry in doomed.results}
    for group in doomed.groups:
        names.add(group.fingerprint)
        # An extraction needs no version that is set aside, but an import counts as that until it ends.
        if group.values_hash or not isinstance(doomed, SetAside):
            names.add(group.pass_key.name)
    return names


def remove(
    repository: Repository, dry_run: bool, model: Any = None, corpus: Any = None, task: Any = None
) -> pd.DataFrame:
    """Delete every version of models or corpora or, with `task`, only results. Return what went."""
    if model is None and corpus is None and task is None:
        raise ProbestoreError("Name what to remove with --model, --corpus or both, or with --task.")
    with deleting(repository, lambda: _named(repository, model, corpus, task), dry_run) as doomed:
        table = set_aside.summed_up(map(set_aside.row_of, [*doomed.groups, *doomed.results]), ["model", "corpus"])
        if dry_run:
            return table
        typed = [] if model is None else typed_names("model", model)
        listed = repository.versions.models
        meant = {text: repository.lookup.models_to_delete(repository, text, listed) for text in typed}
        delete(repository.path, doomed)
        _retire(repository, meant)
    return table


def _named(repository: Repository, model: Any, corpus: Any, task: Any) -> Doomed:
    root = repository.path
    found, stored = groups.begun(root), result_folders.readable(root)
    scope = Scope.named(repository, found, stored, model, corpus)
    results = [entry for entry in stored if scope.holds(entry.slot)]
    if task is None:
        doomed = Doomed(shared_baselines.with_their_own(list(filter(scope.holds, found)), found), results)
    else:
        with_results = {entry.result.task for entry in stored}
        given = [getattr(analysis, "name", analysis) for analysis in as_list(task)]
        tasks = exact_names("task", given, sorted({*with_results, *user_tasks.read(root)}))
        doomed = Doomed([], [entry for entry in results if entry.result.task in tasks], tasks - with_results)
    if not (doomed.groups or doomed.results or doomed.idle_tasks):
        raise ProbestoreError("The store holds nothing that has all of these names, so nothing was deleted.")
    return replace(doomed, results=_with_dependants(doomed.results, doomed.groups, stored))


def _with_dependants(
    chosen: Iterable[StoredResult], gone: Iterable[Group], stored: Iterable[StoredResult]
) -> list[StoredResult]:
    """Keep the `stored` results that are `chosen`, or were computed from those or from the groups that are `gone`."""
    names = {entry.result.address for entry in chosen} | {group.fingerprint for group in gone}
    return [entry for entry in stored if entry.result.address in names or not names.isdisjoint(entry.result.inputs)]


def delete(root: Path, doomed: Doomed) -> None:
    """Delete groups and results, with the text and the records that only they used."""
    if doomed.idle_tasks:
        user_tasks.forget(root, doomed.idle_tasks)
        say(f"The store forgets {listing(sorted(doomed.idle_tasks))}, which had no results.")
    # Results first: after a crash, the same command still finds the names and finishes the job.
    _discard_results(root, doomed.results)
    for group in doomed.groups:
        with groups.lock_pass(root, group.pass_key):
            groups.discard(group.path(root))
    _tidy(root, doomed.groups, result_folders.tests_of(root, doomed.results))


def _retire(repository: Repository, meant: dict[str, list[str]]) -> None:
    """Note the names that now fit other models than they `meant`, so that repeating the command deletes no more."""
    with versions.editing(repository.path) as listed:
        for text, models in meant.items():
            with suppress(ProbestoreError):
                if not set(repository.lookup.models_to_delete(repository, text, listed.models)) <= set(models):
                    listed.retired.add(text)


def prune(repository: Repository, dry_run: bool, model: Any = None, corpus: Any = None) -> pd.DataFrame:
    """Delete what is set aside, and return the table of it."""
    root = repository.path
    with deleting(repository, lambda: _set_aside(repository, model, corpus), dry_run) as doomed:
        table = doomed.table()
        if dry_run:
            return table
        tests = result_folders.tests_of(root, doomed.results)
        # Under the lock and found again, as a command beside us may have brought some of it back.
        with versions.editing(root):
            listed = {entry.result.address for entry in doomed.results}
            again = _set_aside(repository, model, corpus).results
            _discard_results(root, [entry for entry in again if entry.result.address in listed])
        for group in doomed.groups:
            with groups.lock_pass(root, group.pass_key), versions.editing(root):
                if _is_still_set_aside(repository, group):
                    groups.discard(group.path(root))
        for earlier in doomed.tables:
            with items.lock_table(root, earlier.path):
                files.delete(earlier.path)
        for folder in doomed.damaged:
            files.delete_tree(folder)
        _discard_abandoned(root)
        if doomed:
            _tidy(root, doomed.groups, tests)
    return table


def _set_aside(repository: Repository, model: Any, corpus: Any) -> SetAside:
    repository = repository.now()
    found = set_aside.find(repository)
    if model is None and corpus is None:
        return found
    # Names are looked up in the whole store, so that one with nothing set aside is no mistake.
    published, stored = repository.snapshot.published(), result_folders.readable(repository.path)
    scope = Scope.named(repository, published, stored, model, corpus)
    named = list(filter(scope.holds, published))
    hidden = {group.fingerprint for group in found.groups}
    doomed = shared_baselines.with_their_own([group for group in named if group.fingerprint in hidden], published)
    doomed = [group for group in doomed if group.fingerprint in hidden]
    places = set() if scope.models else {group.items.path(repository.path).parent for group in named}
    return replace(
        found,
        groups=doomed,
        results=_with_dependants((entry for entry in stored if scope.holds(entry.slot)), doomed, found.results),
        tables=[table for table in found.tables if table.path.parent in places],
        damaged=[],
    )


def _is_still_set_aside(repository: Repository, group: Group) -> bool:
    # A baseline stays while any model on its text needs it.
    models = [] if group.provenance.baseline else [group.model]
    shown = repository.snapshot.groups(
        Search({"model": models, "corpus": [group.corpus], "language": [group.language]})
    )
    if group.provenance.baseline and not shared_baselines.beside(shown, [group]):
        return True
    return group.fingerprint not in {other.fingerprint for other in shown}


def prune_vectors(repository: Repository, dry_run: bool, model: Any = None, corpus: Any = None) -> pd.DataFrame:
    """Delete vectors, set aside or not, and keep every result. Return a row for each model and corpus."""
    root = repository.path
    with deleting(repository, lambda: _vectors_named(repository, model, corpus), dry_run) as doomed:
        rows = []
        for group in doomed.groups:
            rows.append(set_aside.row_of(group) | {"bytes": files.size_of(group.path(root) / "vectors")})
        _warn_of_no_results(root, doomed.groups)
        if not dry_run:
            _prune_groups(root, doomed.groups)
    return set_aside.summed_up(rows, ["model", "corpus"]).drop(columns="cells")


def _vectors_named(repository: Repository, model: Any, corpus: Any) -> Doomed:
    root = repository.path
    found = groups.begun(root)
    stored = [] if model is None and corpus is None else result_folders.readable(root)
    scope = Scope.named(repository, found, stored, model, corpus)
    holding = [group for group in found if group.layers or groups.has_shards(group.path(root))]
    return Doomed(shared_baselines.with_their_own(list(filter(scope.holds, holding)), holding))


def _warn_of_no_results(root: Path, doomed: Iterable[Group]) -> None:
    analysed = {name for entry in result_folders.readable(root) for name in entry.result.inputs}
    used = {(group.model, group.corpus) for group in groups.begun(root) if group.fingerprint in analysed}
    for model, corpus in dict.fromkeys(
        (group.model, group.corpus) for group in doomed if not group.provenance.baseline
    ):
        if (model, corpus) not in used:
            warn(f"{model} on {corpus} has no results yet, so nothing of its extraction would be left.")


def discard_vectors(repository: Repository, find: Callable[[], Sequence[Group]]) -> None:
    """Delete the vectors of the groups that `find` returns, and keep their results."""
    if find():
        with deleting(repository, lambda: Doomed(find())) as doomed:
            _prune_groups(repository.path, doomed.groups)


def _prune_groups(root: Path, doomed: Iterable[Group]) -> None:
    is_upgraded = False
    for group in doomed:
        is_upgraded = is_upgraded or _upgrade_if_room(root)
        with groups.lock_pass(root, group.pass_key):
            writer.prune(root, group)
        is_upgraded = is_upgraded or _upgrade_if_room(root)


def _upgrade_if_room(root: Path) -> bool:
    try:
        result_folders.upgrade(root)
    except OSError as error:
        if not files.is_disk_full(error):
            raise
        return False
    return True


def _discard_results(root: Path, entries: Iterable[StoredResult]) -> None:
    # Scores before their fits, so that a reader never finds a score without them.
    for entry in sorted(entries, key=lambda entry: -entry.written):
        entry.discard()
        files.delete_if_empty(entry.folder.parent, root)
    for path in declarations.all_paths(root):
        if not any(any(result_folders.folders_in(part)) for part in files.folders_in(path.parent)):
            files.delete(path)
            files.delete_if_empty(path.parent, root)


def _discard_abandoned(root: Path) -> None:
    """Delete what a killed process was writing or deleting."""
    places = [*groups.partitions(root), *result_folders.all_partitions(root), *result_folders.all_parts(root)]
    for folder in (folder for place in places for folder in files.folders_in(place, files.is_partial)):
        with suppress(FileNotFoundError):
            if time.time() - files.modified_at(folder) > _SECONDS_UNTIL_ABANDONED:
                files.delete_tree(folder)


def _tidy(root: Path, gone: Sequence[Group], tests: set[Items]) -> None:
    """Delete the text, settings and studies that nothing uses now, and forget unused versions.

    `gone` are the groups that were deleted, and `tests` are the tables of the results that were.
    """
    with versions.editing(root) as listed:
        left, stored = groups.begun(root), result_folders.readable(root)
        used = {group.items for group in left} | result_folders.tests_of(root, stored)
        released = {table.path(root) for table in (*(group.items for group in gone), *tests)}
        for path in released - {table.path(root) for table in used}:
            for file in items.tables_in(path.parent):
                if file.path.name.startswith(path.stem):
                    files.delete(file.path)
            files.delete_if_empty(path.parent, root)
        needed = {name for group in left for name in group.settings}
        for name in {name for group in gone for name in group.settings} - needed:
            files.delete(extraction_settings.path(root, name))
        study_records.keep_only(root, {entry.result.address for entry in stored})
        models = {(entry.slot.model, entry.result.weights) for entry in stored}
        listed.keep_only(
            models | {(group.model, group.weights) for group in left},
            {(table.name, table.text_hash) for table in used},
            {(group.import_name, group.values_hash) for group in left},
        )
    for folder in [*(group.path(root).parent for group in gone), root / "settings", root / set_aside.DAMAGED]:
        files.delete_if_empty(folder, root)
