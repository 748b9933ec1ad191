"""List what is set aside, with the reason for each: all that a store keeps on disk but does not show.

That is what `probestore info` reports and `prune` deletes. It consists of groups (the vectors of one model on one
split) and results that a newer version has replaced, tables of earlier labels, and damaged files that `verify` moved
away.

- A group's *fingerprint* (a hash) identifies it. A group is *published* once it is finished.
- A *result* is a folder of an analysis's tables, and its *address* (a path) identifies it. Its *slot* says which model,
  corpus and language it is about, and its *inputs* are the fingerprints and addresses of what it read.
- A `Snapshot` is a view of the store at one moment.
- A *baseline* is an untrained model whose vectors are stored for comparison. An *import* is vectors made elsewhere.
- A result's `version` is that of its analysis. Any other "version" is of a model, a text or an import.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.common.errors import DamageError
from probestore.store import files, items
from probestore.store.earlier_versions import EarlierVersion, find_earlier_versions
from probestore.store.items import Items
from probestore.store.provenance import Weights
from probestore.store.repository import Repository
from probestore.store.results import result_folders
from probestore.store.results.result import StoredResult
from probestore.store.snapshot import Snapshot
from probestore.store.vectors import groups, shared_baselines
from probestore.store.vectors.groups import Group

DAMAGED = "damaged"  # The folder that `verify` moves damaged files to.
_TIMESTAMP = re.compile(r"\d{14}")  # Each run of `verify` makes a subfolder there that is named by its time.
Row = dict[str, Any]
# The column "cells" counts results.
_EMPTY_ROW: Row = {
    "model": "",
    "corpus": "",
    "language": "",
    "reason": "",
    "versions": "",
    "groups": 0,
    "cells": 0,
    "bytes": 0,
}


@dataclass(frozen=True)
class SetAside:
    """All that is set aside in a store. It is false if there is nothing."""

    groups: list[Group]
    results: list[StoredResult]
    tables: list[items.TableFile]  # Tables of labels that have been replaced.
    damaged: list[Path]  # Folders of damaged files.
    # Both by a group's fingerprint or a result's address: why it is set aside, and which versions would restore it.
    reasons: dict[str, str]
    versions: dict[str, list[EarlierVersion]]

    def __bool__(self) -> bool:
        return bool(self.groups or self.results or self.tables or self.damaged)

    def table(self) -> pd.DataFrame:
        """Return a summary with a row for each model, corpus and reason."""
        rows = []
        for group in self.groups:
            rows.append(summary_row(group) | self._reason_columns(group.fingerprint))
        for entry in self.results:
            rows.append(summary_row(entry) | self._reason_columns(entry.result.address))
        for table in self.tables:
            folder = table.path.parent
            size = files.size_of(table.path)
            rows.append(
                {"corpus": folder.parent.name, "language": folder.name, "reason": "other labels", "bytes": size}
            )
        for folder in self.damaged:
            rows.append({"reason": "damaged files", "bytes": files.size_of(folder)})
        return sum_rows(rows, ["model", "corpus", "reason"], versions=("versions", _join_distinct_words))

    def _reason_columns(self, identifier: str) -> Row:
        versions = self.versions.get(identifier, [])
        return {"reason": self.reasons[identifier], "versions": " ".join(map(str, versions))}


def summary_row(record: Group | StoredResult) -> Row:
    """Return a group's or a result's names, count and size, as a row for `sum_rows`."""
    if isinstance(record, Group):
        names = {"model": record.model, "corpus": record.corpus, "language": record.language}
        return {**names, "groups": 1, "bytes": record.size}
    names = {"model": record.slot.model, "corpus": record.slot.corpus, "language": record.slot.language}
    return {**names, "cells": 1, "bytes": files.size_of(record.folder)}


def sum_rows(rows: Iterable[Row], keys: list[str], **aggregations: Any) -> pd.DataFrame:
    """Add up the rows that agree in `keys`, and join their languages. `aggregations` are further ones for pandas."""
    table = pd.DataFrame([_EMPTY_ROW | row for row in rows], columns=list(_EMPTY_ROW))
    return table.groupby(keys, as_index=False).agg(
        languages=("language", _join_distinct_words),
        groups=("groups", "sum"),
        cells=("cells", "sum"),
        bytes=("bytes", "sum"),
        **aggregations,
    )


def _join_distinct_words(texts: Iterable[str]) -> str:
    words = " ".join(texts).split()
    return " ".join(sorted(set(words)))


def find(repository: Repository) -> SetAside:
    """Find all that is set aside. `repository` must be fixed at one moment, as `Repository.freeze` returns it."""
    snapshot = repository.snapshot
    root = repository.path
    # Read the results before the groups. A result is written after its inputs, so then no input is missed.
    stored_results = result_folders.read_undamaged(root)
    hidden_groups = _find_groups(snapshot)
    group_reasons = {group.fingerprint: _reason_for_group(snapshot, group) for group in hidden_groups}
    hidden_results, reasons = _find_results(snapshot, stored_results, group_reasons)
    earlier_tables = [table for table in items.all_tables(root) if table.is_earlier]

    versions = {}
    for group in hidden_groups:
        if group.published:
            versions[group.fingerprint] = list(find_earlier_versions(group, snapshot.versions))
    for entry in hidden_results:
        versions[entry.result.address] = list(find_earlier_versions(entry, snapshot.versions))
    damaged = files.folders_in(root / DAMAGED, _TIMESTAMP.fullmatch)
    # `prune` deletes all that these hold, so a stranger's link must not lead it elsewhere.
    damaged = [folder for folder in damaged if folder.resolve() == folder]
    return SetAside(hidden_groups, hidden_results, earlier_tables, damaged, reasons, versions)


def _find_groups(snapshot: Snapshot) -> list[Group]:
    """List the groups that are not shown, the baselines that only they need, and unfinished groups of old versions.

    A group `is_outdated` if an earlier version of the extraction code made it.
    """
    # Groups are "undecided" if they hold the same model and split with different weights or text, and the store's list
    # of versions does not say which is current, as after that file was lost. None of them may be deleted.
    published = snapshot.published()
    hidden = []
    for group in published:
        if not snapshot.shows(group) and group.fingerprint not in snapshot.undecided:
            hidden.append(group)
    hidden = shared_baselines.add_unshared_baselines(hidden, published)
    for group in groups.read_all_groups(snapshot.root):
        if not group.published and (group.is_outdated or not snapshot.versions.is_current_group(group)):
            hidden.append(group)
    return hidden


def _find_results(
    snapshot: Snapshot, stored: list[StoredResult], group_reasons: dict[str, str]
) -> tuple[list[StoredResult], dict[str, str]]:
    """Return the `stored` results that are set aside, and `group_reasons` with a reason for each of those added.

    `group_reasons` is keyed by the fingerprints of the groups that are set aside.
    """
    doubtful_inputs = _find_damaged_groups(snapshot) | snapshot.undecided
    hidden_inputs = set(group_reasons)
    current = []
    for entry in stored:
        if snapshot.is_current(entry) and hidden_inputs.isdisjoint(entry.result.inputs):
            current.append(entry)
    to_keep = _addresses_with_dependencies(snapshot.shown(current), current)
    # A result whose inputs are damaged, lost or undecided is kept too, since it may be shown again after a repair.
    doubtful = []
    for entry in stored:
        if doubtful_inputs & entry.result.fingerprints or snapshot.has_lost_inputs(entry):
            doubtful.append(entry)
    to_keep |= _addresses_with_dependencies(doubtful, stored)

    current_addresses = {entry.result.address for entry in current}
    latest_versions = _latest_method_versions(current)
    hidden = [entry for entry in stored if entry.result.address not in to_keep]
    reasons = dict(group_reasons)
    for entry in hidden:
        result = entry.result
        if result.address not in current_addresses:
            reasons[result.address] = _reason_for_result(snapshot, entry, reasons)
        elif result.version < latest_versions[result.task, result.part]:
            reasons[result.address] = "an earlier method"
        else:
            reasons[result.address] = "other or narrower settings"
    return hidden, reasons


def _latest_method_versions(entries: Iterable[StoredResult]) -> dict[tuple[str, str], int]:
    """Return the highest version of each analysis among these results, by (task, part such as "scores")."""
    latest = {}
    for entry in sorted(entries, key=lambda entry: entry.result.version):
        latest[entry.result.task, entry.result.part] = entry.result.version
    return latest


def _addresses_with_dependencies(entries: Iterable[StoredResult], stored: list[StoredResult]) -> set[str]:
    """Return the addresses of `entries`, and of all the `stored` results that they were computed from."""
    by_address = {entry.result.address: entry for entry in stored}
    addresses = set()
    to_visit = [entry.result.address for entry in entries]
    while to_visit:
        address = to_visit.pop()
        if address in by_address and address not in addresses:
            addresses.add(address)
            to_visit += by_address[address].dependencies
    return addresses


def _find_damaged_groups(snapshot: Snapshot) -> set[str]:
    """Return the fingerprints of the groups whose description, or whose table of text and labels, cannot be read."""
    readable = {group.fingerprint for group in snapshot.published()}
    on_disk = {groups.fingerprint_of(folder) for folder in groups.all_folders(snapshot.root)}
    shown = snapshot.groups()
    tables = {group.items for group in shown}
    damaged_tables = {table for table in tables if _is_damaged(snapshot.root, table)}
    return (on_disk - readable) | {group.fingerprint for group in shown if group.items in damaged_tables}


def _is_damaged(root: Path, table: Items) -> bool:
    try:
        table.read_metadata(root)
    except DamageError:
        return True
    return False


def _reason_for_group(snapshot: Snapshot, group: Group) -> str:
    """Say in a few words why a group is set aside."""
    if not snapshot.versions.is_current_text(group.items.name, group.table_unit, group.text_hash):
        return f"other text ({group.split})"
    if not snapshot.versions.is_current_model(group.model, group.weights):
        return _reason_for_weights(snapshot, group.model, group.weights)
    if group.values_hash:  # Only imported vectors have this hash.
        return "other imported vectors"
    if snapshot.shows(group):
        return "baseline of other weights"  # It is current itself, but every model that needs it is set aside.
    if group.is_outdated:
        return "an earlier version of extraction"
    return f"other precision ({group.provenance.precision or group.dtype})"


def _reason_for_result(snapshot: Snapshot, entry: StoredResult, reasons: dict[str, str]) -> str:
    """Say why a result is not current: for its own weights, or else for the reason of its first input that has one."""
    weights = entry.result.weights
    if weights and not snapshot.versions.is_current_model(entry.slot.model, weights):
        return _reason_for_weights(snapshot, entry.slot.model, weights)
    for identifier in entry.result.inputs:
        if identifier in reasons:
            return reasons[identifier]
    return "other labels or inputs"


def _reason_for_weights(snapshot: Snapshot, model: str, weights: Weights) -> str:
    current = snapshot.versions.current_weights(model)
    return weights.kind.set_aside_reason(weights, current, EarlierVersion.of_model(model, weights).hash)
