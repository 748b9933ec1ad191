"""Writing a stored group again, in another store or under another name."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from probestore.store.vectors import groups
from probestore.store.vectors.groups import METADATA, Group
from probestore.store.vectors.writer import GroupWriter


def copy_group(root: Path, group: Group, target: Path, copied: Group, with_vectors: bool) -> None:
    """Store a group of the store at `root` as `copied`, in the store at `target`."""
    copied = replace(copied, temporary=False)
    with groups.lock_pass(target, copied.pass_key):
        if with_vectors and group.layers:
            _copy_vectors(root, group, GroupWriter(target, copied, group.layers))
        # The layers that were not copied are known there as pruned, so that their results count as finished.
        there = next(iter(groups.readable([copied.path(target)])), None)
        record = there or replace(copied, layers=[])
        record = replace(record, pruned=sorted({*group.known_layers, *record.pruned} - set(record.layers)))
        if record != there:
            groups.write_group(copied.path(target) / METADATA, record)


def _copy_vectors(root: Path, group: Group, writer: GroupWriter) -> None:
    """Go through the writer, so that a copy is checked, resumes, and adds to the layers that are there."""
    from probestore.store.vectors import arrays  # Zarr takes long to import.

    if missing := writer.missing():
        writer.begin()
    empty = arrays.empty_mask(group)
    for block, layers in missing.items():
        values = np.array([arrays.read_block(root, group, layer, block) for layer in layers])
        rows = np.flatnonzero(empty[group.block(block)]).tolist()
        writer.write(block, layers, values, rows, group.counts if block == 0 else {})
    if not writer.is_published():
        writer.publish()
