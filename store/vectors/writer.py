"""Writing a group: plan, write blocks, publish. The caller holds the group's lock."""

import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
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
_DERIVED = ("vectors/zarr.json", "layer/zarr.json", "layer/c/0", "empty/zarr.json", "empty/c/0")


class NotFiniteError(ArithmeticError):
    """A block holds inf or NaN, which a store never does."""


class GroupWriter:
    """Brings one group up to `layers`, writing only the shards that it lacks.

    New, interrupted, extended and damaged groups differ only in which shards those are.
    """

    def __init__(self, root: Path, group: Group, layers: Sequence[int]) -> None:
        """Of `group`, only `settings`, `temporary`, `extraction` and `matches_fp32` can change a stored one."""
        self.root, self.folder = root, group.path(root)
        self.stored = next(iter(groups.readable([self.folder])), None)
        kept = self.stored.layers if self.stored else []
        old, added = self.stored or group, sorted(set(layers) - set(kept))
        self.group = replace(
            old,
            layers=kept + added,
            pruned=sorted(set(old.pruned) - set(layers)),
            settings=old.settings | group.settings if added else old.settings,
            # Vectors that were asked for to keep are never discarded.
            temporary=group.temporary and (old.temporary or not kept),
            extraction=_version_of_both(old, group),
            matches_fp32=old.matches_fp32 and (group.matches_fp32 or set(layers) <= set(old.known_layers)),
        )
        self._marked: set[int] = set()
        plan = next(iter(groups.readable([self.folder], UNFINISHED)), None)
        # Shards past the published layers are ours only if they were written for the same layer.
        planned = plan.layers if plan else []
        self._trusted = [
            position
            for position, layer in enumerate(self.group.layers)
            if position < len(kept) or planned[position : position + 1] == [layer]
        ]

    def missing(self) -> dict[int, list[int]]:
        """For each block that needs work, the layers to compute."""
        work = {}
        for block in self.group.blocks:
            marked = self.stored is not None or self._mark(block) is not None
            work[block] = [
                layer
                for position, layer in enumerate(self.group.layers)
                if not (marked and position in self._trusted and self.group.has_shard(self.root, position, block))
            ]
        return {block: layers for block, layers in work.items() if layers}

    def is_published(self, training: Training | None = None) -> bool:
        return (
            self.stored == self._knowing(training)
            and all(files.exists(self.folder / name) for name in _DERIVED)
            and not files.exists(self.folder / UNFINISHED)
            and not self.later_rivals()
        )

    def later_rivals(self) -> list[Group]:
        """The same weights on the same text, by another version or precision. The last published is shown."""
        own = self.group
        return [
            other
            for other in groups.versions_of(self.root, own.key)
            if (other.weights, other.text_hash, other.values_hash) == (own.weights, own.text_hash, own.values_hash)
            and other.fingerprint != own.fingerprint
            and (self.stored is None or other.published >= own.published)
        ]

    def _knowing(self, training: Training | None) -> Group:
        """The group with what is now known of its model's training, if anything is."""
        if not training:
            return self.group
        return replace(self.group, provenance=replace(self.group.provenance, training=training))

    def begin(self, machine: Machine | None = None) -> None:
        """Record the plan, and the `machine` that runs the model; a copy has none."""
        if machine:
            self.group = replace(self.group, provenance=self.group.provenance.with_machine(machine))
        files.delete_partial_files(self.folder)
        for position in files.folders_in(self.folder / "vectors" / "c", str.isdecimal):
            if int(position.name) not in self._trusted:
                files.delete_own(position, re.compile(r"\d+/0").fullmatch)
        groups.write_group(self.folder / UNFINISHED, self.group)
        self._trusted = list(range(len(self.group.layers)))

    def write(
        self, block: int, layers: Sequence[int], values: NDArray[Any], empty: list[int], counts: Mapping[str, int]
    ) -> None:
        """Store `values` (layers, rows, dim). `empty` lists the block's rows that had no token."""
        rows = self.group.block(block)
        with ThreadPoolExecutor(_SHARDS_AT_ONCE) as threads:
            pairs = zip(layers, values, strict=True)
            for writing in [threads.submit(self._write_layer, block, *pair) for pair in pairs]:
                writing.result()
        if block not in self._marked:  # A streamed model gives a block a layer at a time.
            mark = {"empty_rows": [rows.start + row for row in empty], "counts": dict(counts)}
            checksums.write_json(self._mark_path(block), {"attributes": mark})
            self._marked.add(block)

    def _write_layer(self, block: int, layer: int, matrix: NDArray[Any]) -> None:
        position = self.group.layers.index(layer) if layer in self.group.layers else None
        if position is None or self.group.has_shard(self.root, position, block):
            return
        with np.errstate(over="ignore"):
            matrix = matrix.astype(self.group.dtype, copy=False)
        if not all_finite(matrix):
            raise NotFiniteError
        write_shard(self.root, self.group, position, block, matrix)

    def publish(self, training: Training | None = None) -> None:
        """Show the group to readers."""
        from probestore.store.vectors.arrays import derived_files

        group = self._knowing(training)
        if self.stored is None:
            marks = [checksums.read_json(self._mark_path(block))["attributes"] for block in group.blocks]
            counts: Counter[str] = Counter()
            for mark in marks:
                counts.update(mark["counts"])
            empty_rows = [row for mark in marks for row in mark["empty_rows"]]
            group = replace(group, empty_rows=empty_rows, counts=dict(counts), published=time.time())
        if rivals := self.later_rivals():
            group = replace(group, published=time_after(rival.published for rival in rivals))
        for name, data in derived_files(group).items():
            if files.read_if_there(self.folder / name) != data:
                files.write_atomically(self.folder / name, data)
        groups.write_group(self.folder / METADATA, group)
        files.delete_tree(self.folder / ".blocks")
        files.delete(self.folder / UNFINISHED)

    def has_shards(self) -> bool:
        return groups.has_shards(self.folder)

    def abandon(self) -> None:
        """Delete what was written of a group that has never been published."""
        if self.stored is None:
            groups.discard(self.folder)

    def _mark_path(self, block: int) -> Path:
        return self.folder / ".blocks" / f"{block}.json"

    def _mark(self, block: int) -> dict[str, Any] | None:
        with suppress(DamageError):
            return checksums.read_json(self._mark_path(block))
        return None


def _version_of_both(stored: Group, copied: Group) -> int:
    """Return the version that vouches for every layer of two copies of a group, once they are joined."""
    layers = {*stored.known_layers, *copied.known_layers}
    whole = [group.extraction for group in (stored, copied) if layers <= set(group.known_layers)]
    return max(whole, default=min(stored.extraction, copied.extraction))


def confirm(root: Path, group: Group, is_decoder: bool, matches_fp32: bool) -> None:
    """Record that today's extraction gives a group's vectors too. The caller holds its lock."""
    folder = group.path(root)
    if groups.readable([folder]) != [group]:  # Another process has changed it since it was checked.
        return
    files.delete(folder / UNFINISHED)  # Layers that were on their way were not checked.
    provenance = replace(group.provenance, model_info=replace(group.provenance.model_info, decoder=is_decoder))
    confirmed = replace(group, provenance=provenance, extraction=EXTRACTION_VERSION, matches_fp32=matches_fp32)
    groups.write_group(folder / METADATA, confirmed)


def prune(root: Path, group: Group) -> None:
    """Delete a group's vectors and keep its description, which its results need. The caller holds its lock."""
    folder = group.path(root)
    stored = next(iter(groups.readable([folder])), None)
    if stored is None:
        groups.discard(folder)
        return
    # In this order, so that after a crash no plan vouches for shards and no reader looks for them.
    files.delete(folder / UNFINISHED)
    if stored.layers:
        emptied = replace(stored, layers=[], pruned=stored.known_layers, temporary=False)
        try:
            groups.write_group(folder / METADATA, emptied)
        except OSError as error:
            if not files.is_disk_full(error):
                raise
            # The room has to come from the vectors. Until the next line they look damaged, but never wrong.
            files.delete_own(folder, groups.is_data_file)
            groups.write_group(folder / METADATA, emptied)
    files.delete_own(folder, groups.is_data_file)
