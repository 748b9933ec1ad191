"""Listing what a store keeps but does not show, which is what `prune` deletes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.common.errors import DamageError
from probestore.store import files, items
from probestore.store.earlier_versions import EarlierVersion, earlier_versions
from probestore.store.items import Items
from probestore.store.provenance import Weights
from probestore.store.repository import Repository
from probestore.store.results import result_folders
from probestore.store.results.result import StoredResult
from probestore.store.snapshot import Snapshot
from probestore.store.vectors import groups, shared_baselines
from probestore.store.vectors.groups import Group

DAMAGED = "damaged"  # The folder that `verify` moves files to.
_is_refuge = re.compile(r"\d{14}").fullmatch  # The time at which it did.
Row = dict[str, Any]
_EMPTY_ROW: Row = dict.fromkeys(["model", "corpus", "language", "reason", "versions"], "")
_EMPTY_ROW |= dict.fromkeys(["groups", "cells", "bytes"], 0)


@dataclass(frozen=True)
class SetAside:
    groups: list[Group]
    results: list[StoredResult]
    tables: list[items.TableFile]  # Earlier labels.
    damaged: list[Path]
    reasons: dict[str, str]  # By a group's fingerprint or a result's address.
    versions: dict[str, list[EarlierVersion]]  # Likewise.

    def __bool__(self) -> bool:
        return bool(self.groups or self.results or self.tables or self.damaged)

    def table(self) -> pd.DataFrame:
        """Sum it up, in a row for each model, corpus and reason."""
        rows = []
        for group in self.groups:
            rows.append(row_of(group) | self._why(group.fingerprint))
        for entry in self.results:
            rows.append(row_of(entry) | self._why(entry.result.address))
        for table in self.tables:
            place = {"corpus": table.path.parents[1].name, "language": table.path.parent.name}
            rows.append(place | {"reason": "other labels", "bytes": files.size_of(table.path)})
        rows += [{"reason": "damaged files", "bytes": files.size_of(path)} for path in self.damaged]
        return summed_up(rows, ["model", "corpus", "reason"], versions=("versions", _joined))

    def _why(self, name: str) -> Row:
        return {"reason": self.reasons[name], "versions": " ".join(map(str, self.versions.get(name, [])))}


def row_of(record: Group | StoredResult) -> Row:
    """Describe a group or a result for `summed_up`."""
    place = record if isinstance(record, Group) else record.slot
    row: Row = {"model": place.model, "corpus": place.corpus, "language": place.language}
    if isinstance(record, Group):
        return row | {"groups": 1, "bytes": record.size}
    return row | {"cells": 1, "bytes": files.size_of(record.folder)}


def summed_up(rows: Iterable[Row], keys: list[str], **further: Any) -> pd.DataFrame:
    """Add up the rows that agree in `keys`, and join their languages."""
    table = pd.DataFrame([_EMPTY_ROW | row for row in rows], columns=list(_EMPTY_ROW))
    sums = {name: (name, "sum") for name in ("groups", "cells", "bytes")}
    return table.groupby(keys, as_index=False).agg(languages=("language", _joined), **sums, **further)


def _joined(texts: Iterable[str]) -> str:
    return " ".join(sorted(set(" ".join(texts).split())))


def find(repository: Repository) -> SetAside:
    """Find all that is set aside. `repository` must be fixed at one moment."""
    snapshot, root = repository.snapshot, repository.path
    # Results first: all that a result was made from is stored before it is.
    stored, published = result_folders.readable(root), snapshot.published()
    hidden = [group for group in published if not (snapshot.shows(group) or group.fingerprint in snapshot.undecided)]
    hidden = shared_baselines.with_their_own(hidden, published)
    unfinished = [group for group in groups.begun(root) if not group.published]
    hidden += [group for group in unfinished if group.is_outdated or not snapshot.versions.is_current_group(group)]
    reasons = {group.fingerprint: _reason_for_group(snapshot, group) for group in hidden}
    doubtful, gone = _doubtful(snapshot) | snapshot.undecided, set(reasons)
    current = [entry for entry in stored if snapshot.is_current(entry) and gone.isdisjoint(entry.result.inputs)]
    kept = _with_dependencies(snapshot.shown(current), current)
    unsure = (entry for entry in stored if doubtful & entry.result.fingerprints or snapshot.has_lost_inputs(entry))
    kept |= _with_dependencies(unsure, stored)
    others, replaced = [], {entry.result.address for entry in current}
    by_age = sorted((entry.result for entry in current), key=lambda result: result.version)
    latest = {(result.task, result.part): result.version for result in by_age}
    for entry in (entry for entry in stored if entry.result.address not in kept):
        others.append(entry)
        if entry.result.address not in replaced:
            reasons[entry.result.address] = _reason_for_result(snapshot, entry, reasons)
        elif entry.result.version < latest.get((entry.result.task, entry.result.part), 0):
            reasons[entry.result.address] = "an earlier method"
        else:
            reasons[entry.result.address] = "other or narrower settings"
    earlier = [table for table in items.all_tables(root) if table.is_earlier]
    versions = {
        group.fingerprint: list(earlier_versions(group, snapshot.versions)) for group in hidden if group.published
    }
    versions |= {entry.result.address: list(earlier_versions(entry, snapshot.versions)) for entry in others}
    return SetAside(hidden, others, earlier, files.folders_in(root / DAMAGED, _is_refuge), reasons, versions)


def _with_dependencies(entries: Iterable[StoredResult], stored: list[StoredResult]) -> set[str]:
    """Return the addresses of `entries`, and of all the `stored` results that they were computed from."""
    by_address, found = {entry.result.address: entry for entry in stored}, set()
    waiting = [entry.result.address for entry in entries]
    while waiting:
        if (address := waiting.pop()) in by_address and address not in found:
            found.add(address)
            waiting += by_address[address].dependencies
    return found


def _doubtful(snapshot: Snapshot) -> set[str]:
    """The fingerprints of groups that are damaged. Their results are not shown, but come back with the repair."""
    readable = {group.fingerprint for group in snapshot.published()}
    found = set(map(groups.fingerprint_of, groups.all_folders(snapshot.root))) - readable
    broken = {table for table in {group.items for group in snapshot.groups()} if _is_broken(snapshot.root, table)}
    return found | {group.fingerprint for group in snapshot.groups() if group.items in broken}


def _is_broken(root: Path, table: Items) -> bool:
    try:
        table.about(root)
    except DamageError:
        return True
    return False


def _reason_for_group(snapshot: Snapshot, group: Group) -> str:
    if not snapshot.versions.is_current_text(group.items.name, group.unit, group.text_hash):
        return f"other text ({group.split})"
    if not snapshot.versions.is_current_model(group.model, group.weights):
        return _other_weights(group.model, group.weights)
    if group.values_hash:
        return "other imported vectors"
    if snapshot.shows(group):
        return "baseline of other weights"
    if group.is_outdated:
        return "an earlier version of extraction"
    return f"other precision ({group.provenance.precision or group.dtype})"


def _reason_for_result(snapshot: Snapshot, entry: StoredResult, reasons: dict[str, str]) -> str:
    if (weights := entry.result.weights) and not snapshot.versions.is_current_model(entry.slot.model, weights):
        return _other_weights(entry.slot.model, weights)
    return next((reasons[name] for name in entry.result.inputs if name in reasons), "other labels or inputs")


def _other_weights(model: str, weights: Weights) -> str:
    return weights.kind.set_aside_reason(EarlierVersion.of_model(model, weights).hash)
