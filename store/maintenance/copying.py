"""Copying what part of a store shows into another, with its vectors or without."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from probestore.common.errors import DamageError, ProbestoreError, listing, removed_meanwhile
from probestore.common.messages import counted, progress, say, warn
from probestore.store import checksums, extraction_settings, files, locations, marker, set_aside, user_tasks
from probestore.store.activation import Update
from probestore.store.items import Items
from probestore.store.maintenance.clashes import refuse_clashes, weights_by_name
from probestore.store.provenance import Weights
from probestore.store.repository import Repository, Writer
from probestore.store.results import declarations, result_folders
from probestore.store.results.result import SCORES, StoredResult
from probestore.store.study_records import StudyRecord
from probestore.store.vectors import groups, shared_baselines
from probestore.store.vectors.copies import copy_group
from probestore.store.vectors.groups import Group


def copy(source: Repository, folder: Path, with_vectors: bool, **where: Any) -> None:
    """Copy what has the names in `where`. The target then shows of it what the source shows."""
    source, target = source.now(), source.at(folder)
    if target.path.is_relative_to(source.path):
        raise ProbestoreError(f"{target} is the store itself, or inside it. Give --to another folder.")
    marker.is_store(folder)  # Refuses a folder that holds other things.
    chosen, results = _choose(source, where)
    tables = list(dict.fromkeys([*(group.items for group in chosen), *source.tests_of(results)]))
    refuse_clashes(source.snapshot, target.now().snapshot, chosen, results, tables)
    size = sum(group.size for group in chosen if with_vectors and not groups.has_shards(group.path(target.path)))
    if lack := target.lack_of_space(size):
        raise ProbestoreError(f"{lack} Copy less, pass --no-vectors, or free some with `probestore prune`.")
    with (
        target.writing(_names(source, target, chosen, results, tables), announce=False) as writer,
        _naming_removals(source.path, chosen, results),
        progress("Copying", len(chosen) + len(results)) as advance,
    ):
        writer.prepare()
        writer.activate_names()
        writer.record_labels(source.model_labels())
        for table in tables:
            _copy_table(source.path, target.path, table)
        for group in chosen:
            for name in group.settings:
                extraction_settings.copy(source.path, target.path, name)
            copy_group(source.path, group, target.path, group, with_vectors)
            advance(1)
        copied = _copy_results(source, target, results)
        _copy_studies(source, writer, results)
        advance(len(results))
    what = f"{len(chosen)} groups of vectors" if with_vectors else "the text and settings, but no vectors,"
    say(f"{target} now has {what} from {source.path}, and {copied} more results.")


@contextmanager
def _naming_removals(root: Path, chosen: Sequence[Group], results: Sequence[StoredResult]) -> Iterator[None]:
    """Say so if a missing file went with its group or result. Starting afresh would pass half a model for a whole."""
    try:
        yield
    except DamageError:
        gone = [group.describe() for group in chosen if not files.exists(group.path(root))]
        gone += [f"A result of {entry.result.task}" for entry in results if not files.exists(entry.folder)]
        if gone:
            raise removed_meanwhile(gone[0]) from None
        raise


def _choose(source: Repository, where: dict[str, Any]) -> tuple[list[Group], list[StoredResult]]:
    """Find what has the given names, with its baselines and all that was computed from it. Nothing set aside is."""
    found, aside = source.groups(), {entry.result.address for entry in set_aside.find(source).results}
    stored = [entry for entry in result_folders.readable(source.path) if entry.result.address not in aside]
    named = source.narrow([*found, *stored], _names_of, where)
    chosen = [record for record in named if isinstance(record, Group)]
    chosen = list({group.key: group for group in chosen + shared_baselines.beside(chosen, found)}.values())
    wanted = {group.fingerprint for group in chosen}
    wanted |= {record.result.address for record in named if isinstance(record, StoredResult)}
    results = []
    for entry in stored:
        if not entry.slot.values or wanted.intersection([entry.result.address, *entry.result.inputs]):
            results.append(entry)
    return chosen, results


def _names_of(record: Group | StoredResult) -> dict[str, Any]:
    return vars(record) if isinstance(record, Group) else record.slot.values


def _names(
    source: Repository,
    target: Repository,
    chosen: Sequence[Group],
    results: Sequence[StoredResult],
    tables: Sequence[Items],
) -> Update:
    """Return the names that the target lacks. One that either store has work under, and does not list, stays so."""
    ours, theirs = source.versions, target.versions
    models, copied = {}, weights_by_name(chosen, results)
    for name, weights in ours.current_models.items():
        if name in copied and name not in theirs.models:
            models[name] = _without_paths(source.path, weights)
    unlisted = {group.items.name for group in target.groups()} - theirs.texts.keys()
    texts: dict[Any, dict[str, str]] = {}
    for table in tables:
        if table.name in ours.texts and table.name not in unlisted:
            texts.setdefault(table.name, {})[table.unit] = table.text_hash
    imports = {name: ours.imports[name][0] for name in ours.imports.keys() & {group.import_name for group in chosen}}
    tasks = user_tasks.read(source.path) | user_tasks.read(target.path)
    return Update(models=models, texts=texts, imports=imports, tasks=tasks)


def _without_paths(root: Path, weights: Weights) -> Weights:
    hide = partial(locations.hidden, root)
    borrowed = {hide(source): commit for source, commit in weights.lineage.borrowed.items()}
    lineage = replace(weights.lineage, base=hide(weights.lineage.base), borrowed=borrowed)
    return replace(weights, folder=hide(weights.folder), lineage=lineage)


def _copy_table(root: Path, target: Path, table: Items) -> None:
    about = table.about(root)
    rows, data = checksums.read_table(table.path(root)), locations.hidden(root, about.data)
    # The fault as it is stored names the user's file.
    fault = f"{table.corpus} {table.language} {table.split} has a sentence that is no tree. Extracting it says which."
    table.write(target, rows, about.figures, about.credit, about.label_columns, data, about.tree_fault and fault)


def _copy_results(source: Repository, target: Repository, results: Sequence[StoredResult]) -> int:
    """Copy the results that the target lacks or has an older fit of, and activate those that the source shows."""
    theirs = target.now().snapshot
    rivals = {entry.key: entry for entry in theirs.shown(result_folders.readable(target.path))}
    copied: Counter[str] = Counter()
    # In the order of writing, so that a result comes after those that it was computed from.
    for entry in sorted(results, key=lambda entry: entry.written):
        there = entry.result.find(target.path)
        if (there and there.written >= entry.written) or not theirs.is_current(entry):
            continue
        if not copied[entry.result.task]:
            _copy_declaration(source.path, target.path, entry.result.task)
        entry.copy_to(target.path)
        copied[entry.result.task] += 1
    winners = []
    for entry in source.snapshot.shown(results):
        rival = rivals.get(entry.key, entry)
        # As with `analyse`, an earlier method never displaces a later one.
        winners.append(rival.result if rival.result.version > entry.result.version else entry.result)
    result_folders.activate(target.path, winners)
    _warn_of_replaced(target, [entry for entry in rivals.values() if entry.result.part == SCORES])
    return copied.total()


def _warn_of_replaced(target: Repository, before: Sequence[StoredResult]) -> None:
    now, tasks = target.now(), {entry.result.task for entry in before}
    shown = {entry.result.address for task in tasks for entry in now.whole_results(task)}
    if replaced := [entry.result.task for entry in before if entry.result.address not in shown]:
        scores = f"{counted(len(replaced), 'score')} of {listing(replaced)}"
        warn(f"{target} had {scores} with other settings. Those are now set aside there.")


def _copy_declaration(root: Path, target: Path, task: str) -> None:
    ours, theirs = declarations.read(root, task), declarations.read(target, task)
    if ours and ours != theirs and (theirs is None or ours.version >= theirs.version):
        declarations.write(target, ours)


def _copy_studies(source: Repository, writer: Writer, results: Sequence[StoredResult]) -> None:
    hide, copies = partial(locations.hidden, source.path), []
    for record in source.studies():
        copies.append(StudyRecord(**locations.with_each_path(asdict(record.narrowed(results)), hide)))
    writer.record_studies(copies)
