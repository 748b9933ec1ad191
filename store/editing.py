"""Removing part of a store, and copying part of one into another."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from probestore.errors import DamageError, ProbestoreError
from probestore.messages import progress, say, size_in_words
from probestore.store import arrays, cells, declarations, groups
from probestore.store import root as store_root
from probestore.store.cells import StoredCell
from probestore.store.groups import UNFINISHED, Group
from probestore.store.index import Index, wanted_values
from probestore.store.writer import GroupWriter


def _all_cells(root: Path) -> list[StoredCell]:
    found = []
    for folder in cells.all_folders(root):
        with suppress(DamageError):
            found.append(cells.read_cell(folder))
    return found


def _choose(index: Index, found: list[Group], where: dict[str, Any]) -> tuple[list[Group], list[StoredCell]]:
    """The groups and cells that have the given names."""
    entries = [*found, *_all_cells(index.path)]
    chosen = index.narrow(entries, lambda e: vars(e) if isinstance(e, Group) else e.slot.values, where)
    return [e for e in chosen if isinstance(e, Group)], [e for e in chosen if isinstance(e, StoredCell)]


def _baselines(found: list[Group], models: list[Group]) -> list[Group]:
    """Those of `found` that are the twin or the BiLSTM of one of `models`, on the same text."""
    models = [group for group in models if not group.provenance.baseline]
    texts = {group.items for group in models}
    twins = {(group.provenance.blueprint.twin, group.items) for group in models}

    def is_wanted(group: Group) -> bool:
        if group.provenance.baseline == "twin":
            return (group.model, group.items) in twins
        return bool(group.provenance.baseline) and group.items in texts

    return list(filter(is_wanted, found))


def _size(found: list[Group]) -> int:
    return sum(group.layer_bytes * len(group.layers) for group in found)


def remove(index: Index, **where: Any) -> None:
    if not any(wanted_values(name, wanted) for name, wanted in where.items()):
        raise ProbestoreError("Name what to remove with --model, --corpus or both, or with --task.")
    root, folders = index.path, groups.all_folders(index.path)
    found = list({g.fingerprint: g for g in groups.readable(folders, UNFINISHED) + groups.readable(folders)}.values())
    doomed, named = _choose(index, found, where)
    gone = {group.fingerprint for group in doomed}
    needed = {group.fingerprint for group in _baselines(found, [g for g in found if g.fingerprint not in gone])}
    doomed += [group for group in _baselines(found, doomed) if group.fingerprint not in needed | gone]
    gone = {group.fingerprint for group in doomed}
    results = {e.folder for e in named} | {e.folder for e in _all_cells(root) if gone.intersection(e.cell.inputs)}
    # Results first: after a crash, the same command still finds the names and finishes the job.
    _discard_cells(root, results)
    for group in doomed:
        with groups.lock_pass(root, group.pass_key):
            store_root.discard(group.path(root))
    used = {group.items.path(root) for group in found if group.fingerprint not in gone}
    for group in doomed:
        for path in set(group.items.path(root).parent.glob(f"{group.split}.{group.unit}.*.parquet")) - used:
            path.unlink()
    for folder in sorted([*root.glob("vectors/*/*/*"), *root.glob("items/*/*")]):
        for emptied in (folder, *folder.parents[: len(folder.relative_to(root).parts) - 1]):
            with suppress(OSError):  # It still holds something.
                emptied.rmdir()
    say(
        f"Removed {len(doomed)} groups of vectors ({size_in_words(_size(doomed))}) and {len(results)} cells of results."
    )


def remove_results(index: Index, tasks: Iterable[Any], **where: Any) -> None:
    """Those of some analyses, with the cells that were computed from them. Vectors stay."""
    names = {index.resolve_task(task).name for task in tasks}
    stored = _all_cells(index.path)
    named = index.narrow([entry for entry in stored if entry.cell.task in names], lambda e: e.slot.values, where)
    gone = {entry.cell.address for entry in named}
    doomed = {entry.folder for entry in stored if gone.intersection([entry.cell.address, *entry.cell.inputs])}
    _discard_cells(index.path, doomed)
    say(f"Removed {len(doomed)} cells of results.")


def _discard_cells(root: Path, folders: Iterable[Path]) -> None:
    for folder in folders:
        store_root.discard(folder)
    for path in declarations.all_paths(root):
        if not any(cells.folders_of(path.parent)):
            path.unlink()


def copy(index: Index, target: Path, **where: Any) -> None:
    root, found = index.path, index.groups()
    if target.resolve().is_relative_to(root):
        raise ProbestoreError(f"{target} is the store itself, or inside it. Give --to another folder.")
    store_root.is_store(target)
    chosen, named = _choose(index, found, where)
    chosen = list({group.key: group for group in chosen + _baselines(found, chosen)}.values())
    _refuse_clashes(root, target, chosen)
    store_root.require_space(target, _size([g for g in chosen if not g.path(target).exists()]), "Copy less.")
    store_root.create(target)
    with progress("Copying", len(chosen)) as advance:
        for group in chosen:
            with groups.lock_pass(target, group.pass_key):
                _copy_group(root, target, group)
            advance(1)
    fingerprints = Index(target, index.resolve).fingerprints()
    own, folders = {group.fingerprint for group in chosen}, {entry.folder for entry in named}
    copied: Counter[str] = Counter()
    # In the order of writing, so that a cell comes after those that it was computed from.
    for entry in sorted(_all_cells(root), key=lambda entry: entry.written):
        cell = entry.cell
        wanted = entry.folder in folders or own.intersection(cell.inputs) or not cell.slot.values
        if wanted and cells.is_current(target, cell, fingerprints) and not _is_taken(target, entry, fingerprints):
            if not copied[cell.task]:
                _copy_declaration(root, target, cell.task)
            entry.copy_to(target)
            copied[cell.task] += 1
    say(f"{target} now has {len(chosen)} groups of vectors from {root}, and {copied.total()} more cells of results.")


def _copy_declaration(root: Path, target: Path, task: str) -> None:
    ours, theirs = declarations.read(root, task), declarations.read(target, task)
    if ours and (theirs is None or ours.version > theirs.version):
        declarations.write(target, ours)


def _is_taken(target: Path, entry: StoredCell, fingerprints: set[str]) -> bool:
    """Whether the target has a current result of its own in this cell's slot, from no earlier method."""
    rivals = [cells.read_cell(folder).cell for folder in entry.cell.rivals(target)]
    return any(
        rival.version >= entry.cell.version and cells.is_current(target, rival, fingerprints) for rival in rivals
    )


def _refuse_clashes(root: Path, target: Path, chosen: list[Group]) -> None:
    present = {group.key: group.fingerprint for group in groups.published(target)}
    for group in chosen:
        ours = group.items.about(root)["fingerprints"]
        theirs = group.items.about(target)["fingerprints"] if group.items.path(target).exists() else {}
        if present.get(group.key, group.fingerprint) != group.fingerprint or ours | theirs != theirs | ours:
            raise ProbestoreError(
                f"{target} already holds {group.describe()} with other text, labels, weights or precision. "
                "Remove it there first; nothing was copied."
            )


def _copy_group(root: Path, target: Path, group: Group) -> None:
    """Through the writer, so that a copy is checked, resumes, and adds to the layers that are there."""
    about = group.items.about(root)
    group.items.write(target, group.items.read(root), about["figures"], about["credit"])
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
