"""Copying what part of a store shows into another, with its vectors or without."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from probestore.errors import DamageError, ProbestoreError, removed_meanwhile
from probestore.messages import progress, say
from probestore.store import (
    arrays,
    baselines,
    cell_folders,
    declarations,
    files,
    groups,
    holders,
    model_labels,
    own_tasks,
    set_aside,
    settings,
    upgrade,
)
from probestore.store import root as store_root
from probestore.store.cells import SCORES, StoredCell
from probestore.store.contents import Contents, shown_cells
from probestore.store.groups import METADATA, Group
from probestore.store.holders import Weights
from probestore.store.index import Index
from probestore.store.items import Items
from probestore.store.removal import named
from probestore.store.writer import GroupWriter


def copy(index: Index, target: Path, with_vectors: bool, **where: Any) -> None:
    root, index = index.path, index.now()
    if target.resolve().is_relative_to(root):
        raise ProbestoreError(f"{target} is the store itself, or inside it. Give --to another folder.")
    store_root.is_store(target)
    chosen, entries = _choose(index, where)
    models = _weights_by_name(chosen, entries)
    tests = cell_folders.tests_of(root, entries)
    tables = [*(group.items for group in chosen), *tests]
    _refuse_clashes(root, target, chosen, tables, models)
    size = sum(group.size for group in chosen if with_vectors and not groups.has_shards(group.path(target)))
    if lack := store_root.lack_of_space(target, size):
        raise ProbestoreError(f"{lack} Copy less, pass --no-vectors, or free some with `probestore prune`.")
    upgrade.prepare(target)
    own_tasks.remember(target, own_tasks.read(root) | own_tasks.read(target))
    model_labels.remember(target, model_labels.read(root) | model_labels.read(target))
    _give_names(index.contents, target, tables, models)
    with _naming_removals(root, chosen, entries), progress("Copying", len(chosen) + len(entries)) as advance:
        for group in chosen:
            with groups.lock_pass(target, group.pass_key):
                _copy_group(root, target, group, with_vectors)
            advance(1)
        for table in tests:
            _copy_table(root, target, table)
        copied = _copy_cells(root, target, entries)
        advance(len(entries))
    what = f"{len(chosen)} groups of vectors" if with_vectors else "the text and settings, but no vectors,"
    say(f"{target} now has {what} from {root}, and {copied} more cells of results.")


@contextmanager
def _naming_removals(root: Path, chosen: Sequence[Group], entries: Sequence[StoredCell]) -> Iterator[None]:
    """A file is not damaged if it went with its group or cell. Starting afresh would pass half a model for a whole."""
    try:
        yield
    except DamageError:
        gone = [group.describe() for group in chosen if not group.path(root).exists()]
        gone += [f"A result of {entry.cell.task}" for entry in entries if not entry.folder.exists()]
        if gone:
            raise removed_meanwhile(gone[0]) from None
        raise


def _choose(index: Index, where: dict[str, Any]) -> tuple[list[Group], list[StoredCell]]:
    """What has the given names, with its baselines and all that was computed from it. What is set aside stays."""
    found, aside = index.groups(), {entry.cell.address for entry in set_aside.find(index).cells}
    stored = [entry for entry in cell_folders.readable(index.path) if entry.cell.address not in aside]
    chosen, entries = named(index, found, stored, where)
    chosen = list({group.key: group for group in chosen + baselines.beside(chosen, found)}.values())
    own = {group.fingerprint for group in chosen} | {entry.cell.address for entry in entries}
    return chosen, [e for e in stored if not e.slot.values or own.intersection([e.cell.address, *e.cell.inputs])]


def _weights_by_name(found: Sequence[Group], entries: Sequence[StoredCell]) -> dict[str, set[Weights]]:
    by_name: dict[str, set[Weights]] = {}
    for model, weights in [*((g.model, g.weights) for g in found), *((e.slot.model, e.cell.weights) for e in entries)]:
        if weights:
            by_name.setdefault(model, set()).add(weights)
    return by_name


def _refuse_clashes(
    root: Path, target: Path, chosen: Sequence[Group], tables: Sequence[Items], models: dict[str, set[Weights]]
) -> None:
    """A copy never gives a name to something new, since neither side's can be said to be the later."""

    def refuse(what: str) -> None:
        raise ProbestoreError(
            f"{target} already holds {what}. Remove it there first, or copy to another store; nothing was copied."
        )

    theirs = Contents(target)
    present = _weights_by_name(theirs.groups(), theirs.current(cell_folders.readable(target)))
    for model, versions in models.items():
        held = set(theirs.holders.models.get(model, [])[:1]) or present.get(model, versions)
        if held != versions:
            refuse(f"{model} with other weights")
    texts: dict[tuple[Any, str], set[str]] = {}
    for group in theirs.groups():
        texts.setdefault((group.items.name, group.unit), set()).add(group.text_hash)
    for table in tables:
        place = f"{table.corpus} {table.language} {table.split}"
        is_known = table.text_hash in texts.get((table.name, table.unit), {table.text_hash})
        if not (is_known and theirs.holders.holds_text(table.name, table.unit, table.text_hash)):
            refuse(f"{place} with other text")
        if table.path(target).exists() and table.about(root).conflicts(table.about(target)):
            refuse(f"{place} with other labels")
    fingerprints = {group.key: group.fingerprint for group in theirs.groups()}
    for group in chosen:
        if fingerprints.get(group.key, group.fingerprint) != group.fingerprint:
            refuse(f"{group.describe()} at another precision, or from another version of extraction")


def _give_names(ours: Contents, target: Path, tables: Sequence[Items], models: dict[str, set[Weights]]) -> None:
    """A name that format 1 left without a holder stays so."""
    unheld = {group.items.name for group in Contents(target).groups()}
    with holders.editing(target) as names:
        for model in models.keys() & ours.holders.models.keys() - names.models.keys():
            weights, moved = ours.holders.models[model][0], partial(settings.moved, ours.root, target)
            lineage = replace(weights.lineage, base=moved(weights.lineage.base))
            names.give_model(model, replace(weights, folder=moved(weights.folder), lineage=lineage))
        for table in {table for table in tables if table.name in ours.holders.texts}:
            if table.name in names.texts or table.name not in unheld:
                names.give_text(table.name, {table.unit: table.text_hash})


def _copy_table(root: Path, target: Path, table: Items) -> None:
    about = table.about(root)
    rows, data = files.read_table(table.path(root)), settings.moved(root, target, about.data)
    table.write(target, rows, about.figures, about.credit, about.label_columns, data)


def _copy_group(root: Path, target: Path, group: Group, with_vectors: bool) -> None:
    _copy_table(root, target, group.items)
    for name in group.settings:
        settings.copy(root, target, name)
    if with_vectors and group.layers:
        _copy_vectors(root, target, replace(group, temporary=False))
    # The layers that were not copied are known there as pruned, so that their results count as finished.
    there = next(iter(groups.readable([group.path(target)])), None)
    record = there or replace(group, layers=[], temporary=False)
    record = replace(record, pruned=sorted({*group.known_layers, *record.pruned} - set(record.layers)))
    if record != there:
        groups.write_group(group.path(target) / METADATA, record, store_root.FORMAT)


def _copy_vectors(root: Path, target: Path, group: Group) -> None:
    """Through the writer, so that a copy is checked, resumes, and adds to the layers that are there."""
    writer = GroupWriter(target, group, group.layers)
    if missing := writer.missing():
        writer.begin()
    empty = arrays.empty_mask(group)
    for block, layers in missing.items():
        values = np.array([arrays.read_block(root, group, layer, block) for layer in layers])
        rows = np.flatnonzero(empty[group.block(block)]).tolist()
        writer.write(block, layers, values, rows, group.counts if block == 0 else {})
    if not writer.is_published():
        writer.publish()


def _copy_cells(root: Path, target: Path, entries: Sequence[StoredCell]) -> int:
    theirs = Contents(target)
    scores = [entry for entry in theirs.current(cell_folders.readable(target)) if entry.cell.part == SCORES]
    shown = {
        (task, entry.slot.digest): entry
        for task in {entry.cell.task for entry in scores}
        for entry in shown_cells(entry for entry in scores if entry.cell.task == task)
    }
    copied: Counter[str] = Counter()
    # In the order of writing, so that a cell comes after those that it was computed from.
    for entry in sorted(entries, key=lambda entry: entry.written):
        cell = entry.cell
        rival = shown.get((cell.task, cell.slot.digest)) if cell.part == SCORES else None
        if cell.is_done(target) or not theirs.is_current(entry):
            continue
        if not copied[cell.task]:
            _copy_declaration(root, target, cell.task)
        entry.copy_to(target)
        copied[cell.task] += 1
        if rival:  # The target goes on showing its own result, unless that is from an earlier method.
            cell_folders.bring_forward(target, [cell if cell.version > rival.cell.version else rival.cell])
    return copied.total()


def _copy_declaration(root: Path, target: Path, task: str) -> None:
    ours, theirs = declarations.read(root, task), declarations.read(target, task)
    if ours and (theirs is None or ours.version > theirs.version):
        declarations.write(target, ours)
