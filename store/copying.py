"""Copying what part of a store shows into another, with its vectors or without."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from probestore.errors import DamageError, ProbestoreError, listing, removed_meanwhile
from probestore.messages import counted, progress, say, warn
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
from probestore.store.clashes import refuse_clashes, weights_by_name
from probestore.store.contents import Contents, shown_cells
from probestore.store.groups import METADATA, Group
from probestore.store.holders import Weights
from probestore.store.index import Index
from probestore.store.items import Items
from probestore.store.writer import GroupWriter


def copy(index: Index, target: Path, with_vectors: bool, **where: Any) -> None:
    root, index = index.path, index.now()
    if target.resolve().is_relative_to(root):
        raise ProbestoreError(f"{target} is the store itself, or inside it. Give --to another folder.")
    store_root.is_store(target)
    chosen, entries = _choose(index, where)
    models = list(weights_by_name(chosen, entries))
    tests = cell_folders.tests_of(root, entries)
    tables = [*(group.items for group in chosen), *tests]
    refuse_clashes(index.contents, Contents(target), chosen, entries, tables)
    size = sum(group.size for group in chosen if with_vectors and not groups.has_shards(group.path(target)))
    if lack := store_root.lack_of_space(target, size):
        raise ProbestoreError(f"{lack} Copy less, pass --no-vectors, or free some with `probestore prune`.")
    upgrade.prepare(target)
    own_tasks.remember(target, own_tasks.read(root) | own_tasks.read(target))
    model_labels.remember(target, model_labels.read(root))
    _give_names(index.contents, target, chosen, tables, models)
    with _naming_removals(root, chosen, entries), progress("Copying", len(chosen) + len(entries)) as advance:
        for group in chosen:
            with groups.lock_pass(target, group.pass_key):
                _copy_group(root, target, group, with_vectors)
            advance(1)
        for table in tests:
            _copy_table(root, target, table)
        copied = _copy_cells(index, target, entries)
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
    named = index.narrow([*found, *stored], lambda e: vars(e) if isinstance(e, Group) else e.slot.values, where)
    chosen, entries = [e for e in named if isinstance(e, Group)], [e for e in named if isinstance(e, StoredCell)]
    chosen = list({group.key: group for group in chosen + baselines.beside(chosen, found)}.values())
    own = {group.fingerprint for group in chosen} | {entry.cell.address for entry in entries}
    return chosen, [e for e in stored if not e.slot.values or own.intersection([e.cell.address, *e.cell.inputs])]


def _give_names(
    ours: Contents, target: Path, chosen: Sequence[Group], tables: Sequence[Items], models: Iterable[str]
) -> None:
    """A name that the source does not list stays unlisted."""
    unheld = {group.items.name for group in Contents(target).groups()}
    with holders.editing(target) as names:
        for model in (ours.holders.models.keys() & models) - names.models.keys():
            names.give_model(model, _without_paths(ours.root, ours.holders.models[model][0]))
        for table in {table for table in tables if table.name in ours.holders.texts}:
            if table.name in names.texts or table.name not in unheld:
                names.give_text(table.name, {table.unit: table.text_hash})
        for name in ours.holders.imports.keys() & {group.import_name for group in chosen}:
            names.give_import(name, ours.holders.imports[name][0])


def _without_paths(root: Path, weights: Weights) -> Weights:
    hide = partial(settings.hidden, root)
    borrowed = {hide(source): commit for source, commit in weights.lineage.borrowed.items()}
    lineage = replace(weights.lineage, base=hide(weights.lineage.base), borrowed=borrowed)
    return replace(weights, folder=hide(weights.folder), lineage=lineage)


def _copy_table(root: Path, target: Path, table: Items) -> None:
    about = table.about(root)
    rows, data = files.read_table(table.path(root)), settings.hidden(root, about.data)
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


def _copy_cells(index: Index, target: Path, entries: Sequence[StoredCell]) -> int:
    """Copy the results that the target lacks or has an older fit of, and show there those that the source shows."""
    theirs = Contents(target)
    rivals = _shown_by_key(theirs.current(cell_folders.readable(target)))
    copied: Counter[str] = Counter()
    # In the order of writing, so that a cell comes after those that it was computed from.
    for entry in sorted(entries, key=lambda entry: entry.written):
        there = entry.cell.find(target)
        if (there and there.written >= entry.written) or not theirs.is_current(entry):
            continue
        if not copied[entry.cell.task]:
            _copy_declaration(index.path, target, entry.cell.task)
        entry.copy_to(target)
        copied[entry.cell.task] += 1
    winners, replaced = [], []
    for key, entry in _shown_by_key(entries).items():
        rival = rivals.get(key, entry)
        # As with `analyse`, an earlier method never displaces a later one.
        winners.append(rival.cell if rival.cell.version > entry.cell.version else entry.cell)
        if winners[-1].address != rival.cell.address and entry.cell.part == SCORES:
            replaced.append(entry.cell.task)
    cell_folders.bring_forward(target, winners)
    if replaced:
        scores = f"{counted(len(replaced), 'score')} of {listing(replaced)}"
        warn(f"{target} had {scores} with other settings. Those are now set aside there.")
    return copied.total()


def _shown_by_key(current: Iterable[StoredCell]) -> dict[tuple[str, str, str], StoredCell]:
    by_part: dict[tuple[str, str], list[StoredCell]] = {}
    for entry in current:
        by_part.setdefault((entry.cell.task, entry.cell.part), []).append(entry)
    return {(*part, entry.slot.digest): entry for part, entries in by_part.items() for entry in shown_cells(entries)}


def _copy_declaration(root: Path, target: Path, task: str) -> None:
    ours, theirs = declarations.read(root, task), declarations.read(target, task)
    if ours and (theirs is None or ours.version > theirs.version):
        declarations.write(target, ours)
