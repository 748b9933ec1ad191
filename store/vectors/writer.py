"""Write a group (the vectors of one model on one split) so that an interrupted run can resume, and prune one.

A group's rows (words or sentences) are computed in consecutive blocks, and one layer of one block is one file, called a
shard. Files are written in this order, which is what makes a crash harmless:

1. `begin` writes the plan, `unfinished.json`, which says which layer each position in the array is for.
2. `write` writes a block's shards, and then the block's mark: a file in `.blocks` with its empty rows and counts.
3. `publish` writes `zarr.json`, which shows the group to readers, and then deletes the marks and the plan.

A row is "empty" if it gave no token. To prune a group is to delete its vectors but keep its description, the `Group`. A
layer's "position" is its index in the array, not its number in the model. `root` is the store's folder. Everything here
needs the caller to hold the group's lock, `groups.lock_pass`.
"""

import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.common.errors import DamageError
from probestore.store import checksums, files
from probestore.store.locks import time_after
from probestore.store.provenance import Machine, Training
from probestore.store.vectors import groups
from probestore.store.vectors.groups import EXTRACTION_VERSION, METADATA, UNFINISHED, Group
from probestore.store.vectors.shards import all_finite, write_shard

_SHARDS_AT_ONCE = 4
_MARKS_FOLDER = ".blocks"
_SHARD_IN_LAYER_FOLDER = re.compile(r"\d+/0")
# The files that `arrays.derived_files` gives, which let xarray open a group. They are named here so that checking for
# them needs no import of Zarr.
_DERIVED_FILES = ("vectors/zarr.json", "layer/zarr.json", "layer/c/0", "empty/zarr.json", "empty/c/0")


class NotFiniteError(ArithmeticError):
    """A block holds inf or NaN, which a store never does."""


class GroupWriter:
    """Makes one group hold `layers`, by writing only the shards that it lacks.

    New, interrupted, extended and damaged groups differ only in which shards they lack. If the group is stored
    already, only the fields that `plan_group` joins, such as `settings` and `temporary`, can change it.

    Attributes
    ----------
    stored
        The group as it was published when this writer was made, or None if it was not.
    group
        The group as it will be published.
    """

    def __init__(self, root: Path, group: Group, layers: Sequence[int]) -> None:
        self.root = root
        self.folder = group.path(root)
        self.stored = groups.read_group(self.folder)
        self.group = plan_group(self.stored, group, layers)
        self._marked_blocks: set[int] = set()
        # The positions in the array whose shards, if they exist, are known to hold the layer that we plan for there.
        self._trusted_positions = self._find_trusted_positions()

    def _find_trusted_positions(self) -> list[int]:
        """List the positions of the published layers, and those that an interrupted run planned for the same layer."""
        published_count = len(self.stored.layers) if self.stored else 0
        earlier_plan = groups.read_group(self.folder, UNFINISHED)
        earlier_layers = dict(enumerate(earlier_plan.layers)) if earlier_plan else {}
        positions = []
        for position, layer in enumerate(self.group.layers):
            if position < published_count or earlier_layers.get(position) == layer:
                positions.append(position)
        return positions

    def missing_layers(self) -> dict[int, list[int]]:
        """Return the layers to compute, for each block that needs any."""
        layers_by_block: dict[int, list[int]] = {}
        for block in self.group.blocks:
            # A block with no mark is computed again for its counts, unless the group is published and so has them.
            has_counts = self.stored is not None or self._has_mark(block)
            for position, layer in enumerate(self.group.layers):
                is_trusted = has_counts and position in self._trusted_positions
                if not (is_trusted and self.group.has_shard(self.root, position, block)):
                    layers_by_block.setdefault(block, []).append(layer)
        return layers_by_block

    def is_published(self, training: Training | None = None) -> bool:
        """Return whether `publish`, given the same `training`, has nothing left to do."""
        return (
            self.stored == self._with_training(training)
            and all(files.exists(self.folder / name) for name in _DERIVED_FILES)
            and not files.exists(self.folder / UNFINISHED)
            and not self.later_rivals()
        )

    def later_rivals(self) -> list[Group]:
        """List the groups that would be shown in place of this one, because the store shows the last published.

        They have the same weights, text and `values_hash` (which only vectors made elsewhere have), but another
        precision or version of extraction. So their `fingerprint`, the hash that identifies a group, differs.
        """
        group = self.group
        rivals = []  # `published` is the Unix time at which a group was finished.
        for other in groups.read_versions(self.root, group.key):
            has_same_inputs = (
                other.weights == group.weights
                and other.text_hash == group.text_hash
                and other.values_hash == group.values_hash
            )
            is_later = self.stored is None or other.published >= group.published
            if has_same_inputs and is_later and other.fingerprint != group.fingerprint:
                rivals.append(other)
        return rivals

    def _with_training(self, training: Training | None) -> Group:
        """Return the planned group with what is now known about its model's training, if anything is."""
        if not training:
            return self.group
        return replace(self.group, provenance=replace(self.group.provenance, training=training))

    def begin(self, machine: Machine | None = None) -> None:
        """Delete the shards that cannot be trusted, and write the plan. `machine` runs the model; a copy has none."""
        if machine:
            self.group = replace(self.group, provenance=self.group.provenance.with_machine(machine))
        files.delete_partial_files(self.folder)
        for layer_folder in files.folders_in(self.folder / "vectors" / "c", str.isdecimal):
            if int(layer_folder.name) not in self._trusted_positions:
                files.delete_our_files(layer_folder, _SHARD_IN_LAYER_FOLDER.fullmatch)
        groups.write_group(self.folder / UNFINISHED, self.group)
        self._trusted_positions = list(range(len(self.group.layers)))

    def write(
        self, block: int, layers: Sequence[int], values: NDArray[Any], empty: list[int], counts: Mapping[str, int]
    ) -> None:
        """Write some layers of one block, and then its mark. Raise `NotFiniteError` for inf or NaN.

        Parameters
        ----------
        values
            The hidden states, of shape (len(layers), rows of the block, dim).
        empty
            The rows that gave no token, counted from the start of the block.
        counts
            The block's counts of words, subwords and so on, which `publish` adds up.
        """
        with ThreadPoolExecutor(_SHARDS_AT_ONCE) as threads:
            futures = []
            for layer, matrix in zip(layers, values, strict=True):
                futures.append(threads.submit(self._write_layer, block, layer, matrix))
            for future in futures:
                future.result()
        if block not in self._marked_blocks:  # A model that is loaded layer by layer writes a block several times.
            first_row = self.group.block(block).start
            mark = {"empty_rows": [first_row + row for row in empty], "counts": dict(counts)}
            checksums.write_json(self._mark_path(block), {"attributes": mark})
            self._marked_blocks.add(block)

    def _write_layer(self, block: int, layer: int, matrix: NDArray[Any]) -> None:
        """Write one shard, unless the group does not take that layer or has the shard already."""
        if layer not in self.group.layers:
            return
        position = self.group.layers.index(layer)
        if self.group.has_shard(self.root, position, block):
            return
        with np.errstate(over="ignore"):  # A value that is too large becomes inf, which the check below finds.
            matrix = matrix.astype(self.group.dtype, copy=False)
        if not all_finite(matrix):
            raise NotFiniteError
        write_shard(self.root, self.group, position, block, matrix)

    def publish(self, training: Training | None = None) -> None:
        """Show the group to readers, once all its blocks are written. `training` says what its model was trained on."""
        from probestore.store.vectors.arrays import derived_files  # Zarr takes long to import.

        group = self._with_training(training)
        if self.stored is None:
            empty_rows, counts = self._sum_marks()
            group = replace(group, empty_rows=empty_rows, counts=counts, published=time.time())
        rivals = self.later_rivals()
        if rivals:
            group = replace(group, published=time_after(rival.published for rival in rivals))
        for name, data in derived_files(group).items():
            if files.read_if_there(self.folder / name) != data:
                files.write_atomically(self.folder / name, data)
        groups.write_group(self.folder / METADATA, group)
        files.delete_tree(self.folder / _MARKS_FOLDER)
        files.delete(self.folder / UNFINISHED)

    def has_shards(self) -> bool:
        """Return whether any of the group's vectors are on disk."""
        return groups.has_shards(self.folder)

    def abandon(self) -> None:
        """Delete what was written of the group, unless it has ever been published."""
        if self.stored is None:
            groups.discard(self.folder)

    def _mark_path(self, block: int) -> Path:
        return self.folder / _MARKS_FOLDER / f"{block}.json"

    def _has_mark(self, block: int) -> bool:
        try:
            checksums.read_json(self._mark_path(block))
        except DamageError:
            return False
        return True

    def _sum_marks(self) -> tuple[list[int], dict[str, int]]:
        """Return the whole group's empty rows and counts, from the marks of its blocks."""
        empty_rows = []
        counts: Counter[str] = Counter()
        for block in self.group.blocks:
            mark = checksums.read_json(self._mark_path(block))["attributes"]
            empty_rows += mark["empty_rows"]
            counts.update(mark["counts"])
        return empty_rows, dict(counts)


def plan_group(stored: Group | None, requested: Group, layers: Sequence[int]) -> Group:
    """Return the description that a group will have once `layers` are added to any that are stored."""
    old = stored or requested
    stored_layers = stored.layers if stored else []
    added_layers = sorted(set(layers) - set(stored_layers))
    settings = old.settings  # Lists the files of settings that made the group.
    if added_layers:
        settings = settings | requested.settings
    has_no_new_layer = set(layers) <= set(old.known_layers)
    return replace(
        old,
        layers=stored_layers + added_layers,
        pruned=sorted(set(old.pruned) - set(layers)),
        settings=settings,
        # `run --discard-vectors` prunes a temporary group. One that any command has asked to keep is not temporary.
        temporary=requested.temporary and (old.temporary or not stored_layers),
        only_for_steering=old.only_for_steering and requested.only_for_steering,
        extraction=_joint_extraction_version(old, requested),
        # Whether all its layers were made in fp32, or agreed with fp32 on a sample.
        matches_fp32=old.matches_fp32 and (requested.matches_fp32 or has_no_new_layer),
    )


def _joint_extraction_version(first: Group, second: Group) -> int:
    """Return the version of the extraction code that holds for every layer, once two copies of a group are joined.

    That is the newest version of a copy that has all the layers or, if neither has, the older of the two.
    """
    all_layers = {*first.known_layers, *second.known_layers}
    versions = [group.extraction for group in (first, second) if all_layers <= set(group.known_layers)]
    if versions:
        return max(versions)
    return min(first.extraction, second.extraction)


def confirm(root: Path, group: Group, is_decoder: bool, matches_fp32: bool) -> None:
    """Record that a check has found a group's vectors to be what the current version of extraction gives."""
    folder = group.path(root)
    if groups.read_group(folder) != group:  # Another process has changed it since it was checked.
        return
    files.delete(folder / UNFINISHED)  # Any layers that an interrupted run was adding were not checked.
    model_info = replace(group.provenance.model_info, decoder=is_decoder)
    provenance = replace(group.provenance, model_info=model_info)
    confirmed = replace(group, provenance=provenance, extraction=EXTRACTION_VERSION, matches_fp32=matches_fp32)
    groups.write_group(folder / METADATA, confirmed)


def prune(root: Path, group: Group) -> None:
    """Delete a group's vectors but keep its description, which its results need. An unpublished group goes whole."""
    folder = group.path(root)
    stored = groups.read_group(folder)
    if stored is None:
        groups.discard(folder)
        return
    # First the plan, then the description, and last the shards. So after a crash, no plan vouches for a shard that
    # is gone, and no reader looks for one.
    files.delete(folder / UNFINISHED)
    if stored.layers:
        emptied = replace(stored, layers=[], pruned=stored.known_layers, temporary=False)
        try:
            groups.write_group(folder / METADATA, emptied)
        except OSError as error:
            if not files.is_disk_full(error):
                raise
            # The disk is too full even for the description, so delete the vectors first. Until it is written,
            # a reader finds them damaged, but it never reads wrong values.
            files.delete_our_files(folder, groups.is_data_file)
            groups.write_group(folder / METADATA, emptied)
    files.delete_our_files(folder, groups.is_data_file)
