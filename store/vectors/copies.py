"""Copy a stored group (the vectors of one model on one split) to another store, or to another name in the same one.

A store is the folder of vectors and results, and `source_root` and `target_root` are the two stores' paths. A `Group`
object is only a description: `layers` lists the layers that are on disk, `pruned` those that were deleted to save
space, and `known_layers` both. Vectors are read and written in blocks, each of consecutive rows (words or sentences).
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from probestore.store.vectors import groups
from probestore.store.vectors.groups import METADATA, Group
from probestore.store.vectors.writer import GroupWriter


def copy_group(source_root: Path, source: Group, target_root: Path, target: Group, layers: Sequence[int]) -> None:
    """Store the group `source` of one store as the group `target` of another, which may be the same store.

    Only the vectors of `layers` are copied. With none, only its description is.
    """
    target = replace(target, temporary=False)  # `probestore run --discard-vectors` deletes temporary vectors.
    target_folder = target.path(target_root)
    with groups.lock_pass(target_root, target.pass_key):  # One lock covers all the poolings of this model and split.
        if layers:
            _copy_vectors(source_root, source, GroupWriter(target_root, target, layers))
        # The layers that were not copied are recorded as pruned, so that their results count as finished.
        stored = groups.read_group(target_folder)
        description = stored or replace(target, layers=[])
        pruned = {*source.known_layers, *description.pruned} - set(description.layers)
        description = replace(description, pruned=sorted(pruned))
        if description != stored:
            groups.write_group(target_folder / METADATA, description)


def _copy_vectors(source_root: Path, source: Group, writer: GroupWriter) -> None:
    """Copy vectors through a writer, so that the copy is checked, can resume, and adds to the layers already there."""
    from probestore.store.vectors import arrays  # Zarr takes long to import.

    layers_by_block = writer.missing_layers()
    if layers_by_block:
        writer.begin()
    is_empty = arrays.empty_mask(source)  # True for each row that gave no token.
    for block, layers in layers_by_block.items():
        values = np.array([arrays.read_block(source_root, source, layer, block) for layer in layers])
        empty_rows = np.flatnonzero(is_empty[source.block(block)]).tolist()
        # The writer adds up the blocks' counts of words and tokens. Only the total is known here, so block 0 gets it.
        counts = source.counts if block == 0 else {}
        writer.write(block, layers, values, empty_rows, counts)
    if not writer.is_published():
        writer.publish()  # Makes the group visible to readers.
