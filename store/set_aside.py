"""Listing what a store keeps but does not show, which is what `prune` deletes."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from probestore.errors import DamageError
from probestore.store import baselines, cell_folders, cells, files, groups, items
from probestore.store.cells import StoredCell
from probestore.store.contents import Contents, shown_cells
from probestore.store.groups import Group
from probestore.store.holders import Weights
from probestore.store.index import Index
from probestore.store.items import Items

DAMAGED = "damaged"  # The folder that `verify` moves files to.
_is_refuge = re.compile(r"\d{14}").fullmatch  # The time at which it did.
_COLUMNS = ["model", "corpus", "language", "reason", "groups", "cells", "bytes"]


@dataclass(frozen=True)
class SetAside:
    groups: list[Group]
    cells: list[StoredCell]
    tables: list[items.TableFile]  # Earlier labels.
    damaged: list[Path]
    reasons: dict[str, str]  # By a group's fingerprint or a cell's address.

    def __bool__(self) -> bool:
        return bool(self.groups or self.cells or self.tables or self.damaged)

    def table(self) -> pd.DataFrame:
        """A row for each model, corpus and reason."""
        rows = [(g.model, g.corpus, g.language, self.reasons[g.fingerprint], 1, 0, g.size) for g in self.groups]
        for entry in self.cells:
            place = (entry.slot.model, entry.slot.corpus, entry.slot.language)
            rows.append((*place, self.reasons[entry.cell.address], 0, 1, files.size_of(entry.folder)))
        for table in self.tables:
            place = ("", table.path.parents[1].name, table.path.parent.name)
            rows.append((*place, "other labels", 0, 0, files.size_of(table.path)))
        rows += [("", "", "", "damaged files", 0, 0, files.size_of(path)) for path in self.damaged]
        return summed_up(pd.DataFrame(rows, columns=_COLUMNS), ["model", "corpus", "reason"])


def summed_up(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Add up the rows that agree in `keys`, and join their languages."""
    sums = {name: (name, "sum") for name in ("groups", "cells", "bytes")}
    languages = ("language", lambda codes: " ".join(sorted(set(codes) - {""})))
    return rows.groupby(keys, as_index=False).agg(languages=languages, **sums)


def find(index: Index) -> SetAside:
    """`index` must be fixed at one moment."""
    contents, root = index.contents, index.path
    # Cells first: all that a cell was made from is stored before it is.
    stored, published = cell_folders.readable(root), contents.published()
    hidden = [group for group in published if not (contents.shows(group) or group.fingerprint in contents.undecided)]
    hidden = baselines.with_their_own(hidden, published)
    unfinished = [group for group in groups.begun(root) if not group.published]
    hidden += [group for group in unfinished if group.is_outdated or not contents.is_held(group)]
    reasons = {group.fingerprint: _reason_for_group(contents, group) for group in hidden}
    doubtful, gone = _doubtful(contents) | contents.undecided, set(reasons)
    current = [entry for entry in contents.current(stored) if gone.isdisjoint(entry.cell.inputs)]
    kept = _with_their_sources(_shown(index, current), current)
    unsure = (entry for entry in stored if doubtful & entry.cell.fingerprints or contents.has_lost_inputs(entry))
    kept |= _with_their_sources(unsure, stored)
    others, replaced = [], {entry.cell.address for entry in current}
    by_age = sorted((entry.cell for entry in current), key=lambda cell: cell.version)
    versions = {(cell.task, cell.part): cell.version for cell in by_age}  # The latest of each.
    for entry in (entry for entry in stored if entry.cell.address not in kept):
        others.append(entry)
        if entry.cell.address not in replaced:
            reasons[entry.cell.address] = _reason_for_cell(contents, entry, reasons)
        elif entry.cell.version < versions.get((entry.cell.task, entry.cell.part), 0):
            reasons[entry.cell.address] = "an earlier method"
        else:
            reasons[entry.cell.address] = "other or narrower settings"
    earlier = [table for table in items.all_tables(root) if table.is_earlier]
    return SetAside(hidden, others, earlier, files.folders_in(root / DAMAGED, _is_refuge), reasons)


def _shown(index: Index, current: list[StoredCell]) -> Iterator[StoredCell]:
    by_part: dict[tuple[str, str], list[StoredCell]] = {}
    for entry in current:
        by_part.setdefault((entry.cell.task, entry.cell.part), []).append(entry)
    for (task, _), entries in by_part.items():
        yield from index.not_superseded(task, shown_cells(entries))


def _with_their_sources(entries: Iterator[StoredCell], stored: list[StoredCell]) -> set[str]:
    """The addresses of `entries`, and of all the `stored` cells that they were computed from."""
    by_address, found = {entry.cell.address: entry for entry in stored}, set()
    waiting = [entry.cell.address for entry in entries]
    while waiting:
        if (address := waiting.pop()) in by_address and address not in found:
            found.add(address)
            entry = by_address[address]
            waiting += cells.ADDRESS.findall(json.dumps([entry.cell.inputs, entry.cell.settings, entry.recorded]))
    return found


def _doubtful(contents: Contents) -> set[str]:
    """The fingerprints of groups that are damaged. Their results are not shown, but come back with the repair."""
    readable = {group.fingerprint for group in contents.published()}
    found = set(map(groups.fingerprint_of, groups.all_folders(contents.root))) - readable
    broken = {table for table in {group.items for group in contents.groups()} if _is_broken(contents.root, table)}
    return found | {group.fingerprint for group in contents.groups() if group.items in broken}


def _is_broken(root: Path, table: Items) -> bool:
    try:
        table.about(root)
    except DamageError:
        return True
    return False


def _reason_for_group(contents: Contents, group: Group) -> str:
    if not contents.holders.holds_text(group.items.name, group.unit, group.text_hash):
        return f"other text ({group.split})"
    if not contents.holders.holds_model(group.model, group.weights):
        return _other_weights(group.weights)
    if group.values_hash:
        return "other imported vectors"
    if contents.shows(group):
        return "baseline of other weights"
    if group.is_outdated:
        return "an earlier version of extraction"
    return f"other precision ({group.provenance.precision or group.dtype})"


def _reason_for_cell(contents: Contents, entry: StoredCell, reasons: dict[str, str]) -> str:
    if (weights := entry.cell.weights) and not contents.holders.holds_model(entry.slot.model, weights):
        return _other_weights(weights)
    return next((reasons[name] for name in entry.cell.inputs if name in reasons), "other labels or inputs")


def _other_weights(weights: Weights) -> str:
    if weights.source and weights.revision.startswith(weights.source):  # A service's revision starts with its name.
        return "another server or max_length"
    return f"other weights ({weights.revision[:8]})"
