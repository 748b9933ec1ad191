"""Removing part of a store, and copying part of one into another."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from probestore.errors import DamageError, ProbestoreError
from probestore.messages import progress, say, size_in_words
from probestore.store import arrays, cells, files, groups
from probestore.store import root as store_root
from probestore.store.cells import StoredCell
from probestore.store.groups import UNFINISHED, Group
from probestore.store.index import Index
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
    chosen = index.narrow(entries, lambda e: vars(e) if isinstance(e, Group) else e.cell.slot, **where)
    return [e for e in chosen if isinstance(e, Group)], [e for e in chosen if isinstance(e, StoredCell)]


def _baselines(found: list[Group], models: list[Group]) -> list[Group]:
    """Those of `found` that are the twin or the BiLSTM of one of `models`, on the same text."""
    models = [group for group in models if not group.provenance["baseline"]]
    wanted = {(name, g.items) for g in models for name in (g.provenance["blueprint"]["twin"], "bilstm")}
    return [
        group
        for group in found
        if (kind := group.provenance["baseline"]) and (group.model if kind == "twin" else kind, group.items) in wanted
    ]


def _size(found: list[Group]) -> int:
    return sum(group.layer_bytes * len(group.layers) for group in found)


def remove(index: Index, **where: Any) -> None:
    if not any(where.values()):
        raise ProbestoreError("Name what to remove with --model, --corpus or both.")
    root, folders = index.path, groups.all_folders(index.path)
    found = list({g.fingerprint: g for g in groups.readable(folders, UNFINISHED) + groups.readable(folders)}.values())
    doomed, named = _choose(index, found, where)
    gone = {group.fingerprint for group in doomed}
    needed = {group.fingerprint for group in _baselines(found, [g for g in found if g.fingerprint not in gone])}
    doomed += [group for group in _baselines(found, doomed) if group.fingerprint not in needed | gone]
    gone = {group.fingerprint for group in doomed}
    results = {e.folder for e in named} | {e.folder for e in _all_cells(root) if gone.intersection(e.cell.inputs)}
    # Results first: after a crash, the same command still finds the names and finishes the job.
    for folder in results:
        store_root.discard(folder)
    for group in doomed:
        with store_root.lock(root, *group.key[:5]):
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
            with store_root.lock(target, *group.key[:5]):
                _copy_group(root, target, group)
            advance(1)
    fingerprints = Index(target, index.resolve).fingerprints()
    own, folders = {group.fingerprint for group in chosen}, {entry.folder for entry in named}
    copied = 0
    # In the order of writing, so that a cell comes after those that it was computed from.
    for entry in sorted(_all_cells(root), key=lambda entry: entry.written):
        cell = entry.cell
        wanted = entry.folder in folders or own.intersection(cell.inputs) or not cell.slot
        if wanted and cells.is_current(target, cell, fingerprints) and not _is_taken(target, entry, fingerprints):
            cell.write(target, {name: files.read_table(entry.path(name)) for name in entry.tables}, **entry.notes)
            copied += 1
    say(f"{target} now has {len(chosen)} groups of vectors from {root}, and {copied} more cells of results.")


def _is_taken(target: Path, entry: StoredCell, fingerprints: set[str]) -> bool:
    """Whether the target has a current result of its own in this cell's slot."""
    rivals = (target / entry.cell.address).parent.glob(f"{files.digest(entry.cell.slot)}-*")
    return any(cells.is_current(target, cells.read_cell(folder).cell, fingerprints) for folder in rivals)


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
        writer.begin({})
    empty = arrays.empty_mask(group)
    for block, layers in missing.items():
        values = np.array([arrays.read_block(root, group, layer, block) for layer in layers])
        rows = np.flatnonzero(empty[group.block(block)]).tolist()
        writer.write(block, layers, values, rows, group.counts if block == 0 else {})
    if not writer.is_published({}):
        writer.publish({})
