"""`remove` and `prune`, the only commands that delete."""

import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.errors import ProbestoreError, listing
from probestore.messages import say, warn
from probestore.spellings import as_list
from probestore.store import (
    baselines,
    cell_folders,
    declarations,
    files,
    groups,
    holders,
    items,
    own_tasks,
    set_aside,
    settings,
    upgrade,
)
from probestore.store import writer as writing
from probestore.store.cells import StoredCell
from probestore.store.exact_names import Scope, exact_names, typed_names
from probestore.store.groups import Group
from probestore.store.index import Index, Where
from probestore.store.items import Items
from probestore.store.set_aside import SetAside
from probestore.store.shelves import Search

_SECONDS_UNTIL_ABANDONED = 3600


def _with_dependants(chosen: Iterable[StoredCell], gone: Iterable[Group], stored: list[StoredCell]) -> list[StoredCell]:
    """`chosen`, and those of the `stored` cells that were computed from them or from the groups that are `gone`."""
    names = {entry.cell.address for entry in chosen} | {group.fingerprint for group in gone}
    return [entry for entry in stored if entry.cell.address in names or not names.isdisjoint(entry.cell.inputs)]


def remove(index: Index, dry_run: bool, model: Any = None, corpus: Any = None, task: Any = None) -> pd.DataFrame:
    """Delete every version of models or corpora or, with `task`, only results. Return what went."""
    if model is None and corpus is None and task is None:
        raise ProbestoreError("Name what to remove with --model, --corpus or both, or with --task.")
    root = index.path
    found, stored = groups.begun(root), cell_folders.readable(root)
    scope = Scope.named(index, found, stored, model, corpus)
    entries = [entry for entry in stored if scope.holds(entry.slot)]
    doomed: list[Group] = []
    idle: set[str] = set()  # Users' own tasks that are declared, and have no results.
    if task is None:
        doomed = baselines.with_their_own(list(filter(scope.holds, found)), found)
    else:
        with_results = {entry.cell.task for entry in stored}
        given = [getattr(one, "name", one) for one in as_list(task)]
        tasks = exact_names("task", given, sorted({*with_results, *own_tasks.read(root)}))
        idle, entries = tasks - with_results, [entry for entry in entries if entry.cell.task in tasks]
    entries = _with_dependants(entries, doomed, stored)
    if not (doomed or entries or idle):
        raise ProbestoreError("The store holds nothing that has all of these names, so nothing was deleted.")
    table = _listed(root, doomed, entries)
    if dry_run:
        return table
    if idle:
        own_tasks.forget(root, idle)
        say(f"The store forgets {listing(sorted(idle))}, which had no results.")
    # Results first: after a crash, the same command still finds the names and finishes the job.
    _discard_cells(root, entries)
    for group in doomed:
        with groups.lock_pass(root, group.pass_key):
            groups.discard(group.path(root))
    tests = cell_folders.tests_of(root, entries)
    if doomed or tests or task is None:
        _tidy(root, doomed, tests)
    if model is not None:
        _retire(index, typed_names("model", model), scope)
    return table


def _listed(root: Path, doomed: Iterable[Group], entries: Iterable[StoredCell]) -> pd.DataFrame:
    """Sum up groups and results, in a row for each model and corpus."""
    rows = [(group.model, group.corpus, group.language, 1, 0, files.size_of(group.path(root))) for group in doomed]
    for entry in entries:
        rows.append((entry.slot.model, entry.slot.corpus, entry.slot.language, 0, 1, files.size_of(entry.folder)))
    table = pd.DataFrame(rows, columns=["model", "corpus", "language", "groups", "cells", "bytes"])
    return set_aside.summed_up(table, ["model", "corpus"])


def _retire(index: Index, typed: Iterable[str], removed: Scope) -> None:
    """Note the names that now fit other models, such as a series's, so that repeating the command deletes no more."""
    with holders.editing(index.path) as names:
        for text in typed:
            with suppress(ProbestoreError):
                if not set(index.lookup.exact_models(names, text, names.models)) <= set(removed.models or ()):
                    names.retired.add(text)


def prune(index: Index, dry_run: bool, **where: Any) -> pd.DataFrame:
    """What is set aside. Returns the table of it."""
    root, doomed = index.path, _set_aside(index, where)
    table = doomed.table()
    if dry_run:
        return table
    tests = cell_folders.tests_of(root, doomed.cells)
    # Under the lock and found again, as a command beside us may have brought some of it back.
    with holders.editing(root):
        _discard_cells(root, _set_aside(index, where).cells)
    for group in doomed.groups:
        with groups.lock_pass(root, group.pass_key), holders.editing(root):
            if _is_still_set_aside(index, group):
                groups.discard(group.path(root))
    for earlier in doomed.tables:
        with items.lock_table(root, earlier.path):
            earlier.path.unlink(missing_ok=True)
    for folder in doomed.damaged:
        shutil.rmtree(folder)
    _discard_abandoned(root)
    if doomed:
        _tidy(root, doomed.groups, tests)
    return table


def _set_aside(index: Index, where: Where) -> SetAside:
    found = set_aside.find(index := index.now())
    # Names are looked up in the whole store, so that one with nothing set aside is no mistake.
    published, stored = index.contents.published(), cell_folders.readable(index.path)
    scope = Scope.named(index, published, stored, **where)
    if scope.is_everything:
        return found
    chosen, entries = list(filter(scope.holds, published)), [entry for entry in stored if scope.holds(entry.slot)]
    hidden = {group.fingerprint for group in found.groups}
    doomed = baselines.with_their_own([group for group in chosen if group.fingerprint in hidden], published)
    doomed = [group for group in doomed if group.fingerprint in hidden]
    places = set() if scope.models else {group.items.path(index.path).parent for group in chosen}
    return replace(
        found,
        groups=doomed,
        cells=_with_dependants(entries, doomed, found.cells),
        tables=[table for table in found.tables if table.path.parent in places],
        damaged=[],
    )


def _is_still_set_aside(index: Index, group: Group) -> bool:
    contents = index.contents
    if group.provenance.baseline and not baselines.beside(contents.groups(_on_text_of(group)), [group]):
        return True
    return group.fingerprint not in {shown.fingerprint for shown in contents.groups(_on_text_of(group))}


def _on_text_of(group: Group) -> Search:
    return Search({"corpus": [group.corpus], "language": [group.language]})


def prune_vectors(index: Index, dry_run: bool, **where: Any) -> pd.DataFrame:
    """Vectors, set aside or not. Every result stays. Returns a row for each model and corpus."""
    root = index.path
    found, stored = groups.begun(root), cell_folders.readable(root)
    chosen = filter(Scope.named(index, found, stored, **where).holds, found)
    holding = [group for group in found if group.layers or groups.has_shards(group.path(root))]
    fingerprints = {group.fingerprint for group in chosen}
    doomed = baselines.with_their_own([group for group in holding if group.fingerprint in fingerprints], holding)
    sizes = [(g.model, g.corpus, g.language, files.size_of(g.path(root) / "vectors")) for g in doomed]
    analysed = {name for entry in stored for name in entry.cell.inputs}
    used = {(group.model, group.corpus) for group in found if group.fingerprint in analysed}
    for model, corpus in dict.fromkeys((g.model, g.corpus) for g in doomed if not g.provenance.baseline):
        if (model, corpus) not in used:
            warn(f"{model} on {corpus} has no results yet, so nothing of its extraction would be left.")
    if doomed and not dry_run:
        upgrade.prepare(root)
        prune_groups(root, doomed)
    gathered = pd.DataFrame(sizes, columns=["model", "corpus", "language", "bytes"]).groupby(["model", "corpus"])
    languages = ("language", lambda codes: " ".join(sorted(set(codes))))
    return gathered.agg(languages=languages, groups=("bytes", "size"), bytes=("bytes", "sum")).reset_index()


def prune_groups(root: Path, doomed: Iterable[Group]) -> None:
    for group in doomed:
        with groups.lock_pass(root, group.pass_key):
            writing.prune(root, group)


def _discard_cells(root: Path, entries: Iterable[StoredCell]) -> None:
    # Scores before their fits, so that a reader never finds a score without them.
    for entry in sorted(entries, key=lambda entry: -entry.written):
        entry.discard()
        _remove_if_empty(root, entry.folder.parent)
    for path in declarations.all_paths(root):
        if not any(any(cell_folders.folders_in(part)) for part in files.folders_in(path.parent)):
            path.unlink()
            _remove_if_empty(root, path.parent)


def _discard_abandoned(root: Path) -> None:
    """What a killed process was writing or deleting."""
    places = [*groups.shelves(root), *cell_folders.all_shelves(root), *cell_folders.all_parts(root)]
    for folder in (folder for place in places for folder in files.folders_in(place, files.is_partial)):
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > _SECONDS_UNTIL_ABANDONED:
                shutil.rmtree(folder)


def _tidy(root: Path, gone: Sequence[Group], tests: set[Items]) -> None:
    """Delete the text and the settings that nothing uses now, and forget unused versions.

    `gone` are the groups that were deleted, and `tests` are the tables of the cells that were.
    """
    with holders.editing(root) as names:
        left, stored = groups.begun(root), cell_folders.readable(root)
        used = {group.items for group in left} | cell_folders.tests_of(root, stored)
        released = {own.path(root) for own in (*(group.items for group in gone), *tests)}
        for path in released - {own.path(root) for own in used}:
            for table in items.tables_in(path.parent):
                if table.path.name.startswith(path.stem):
                    table.path.unlink()
            _remove_if_empty(root, path.parent)
        for name in {name for group in gone for name in group.settings} - {n for g in left for n in g.settings}:
            settings.path(root, name).unlink(missing_ok=True)
        made = {(entry.slot.model, entry.cell.weights) for entry in stored}
        names.keep_only(
            made | {(group.model, group.weights) for group in left},
            {(own.name, own.text_hash) for own in used},
            {(group.import_name, group.values_hash) for group in left},
        )
    for folder in [*(group.path(root).parent for group in gone), root / "settings", root / set_aside.DAMAGED]:
        _remove_if_empty(root, folder)


def _remove_if_empty(root: Path, folder: Path) -> None:
    with suppress(OSError):  # It still holds something.
        while folder != root:
            folder.rmdir()
            folder = folder.parent
