"""Saying beforehand what an update sets aside, and how to get that back or to keep both."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

from probestore.common.errors import DamageError, listing
from probestore.common.messages import counted, size_in_words, warn
from probestore.store import items, locations
from probestore.store.activation import Update, activate_versions, as_stored
from probestore.store.earlier_versions import EarlierVersion
from probestore.store.items import About, SplitName
from probestore.store.partitions import Search
from probestore.store.provenance import IN_MEMORY, Weights
from probestore.store.results import result_folders
from probestore.store.results.result import SCORES, Result, StoredResult
from probestore.store.snapshot import Snapshot
from probestore.store.vectors.groups import Group
from probestore.store.versions import Versions


@dataclass(frozen=True)
class Change:
    """One reason why something is set aside."""

    what: str
    keeping_both: str  # The flag that would; "" if what is set aside was wrong.
    groups: Sequence[Group] = ()
    labels: Sequence[str] = ()  # Fingerprints.
    results: Sequence[str] = ()  # Addresses.
    model: Mapping[str, Weights] = field(default_factory=dict)  # The new version, if it is a model that changes.
    version: str = ""  # The hash that `restore` takes.
    awaits_check: bool = False  # Whether a sample may yet show that the stored vectors will do.


def changes_of(update: Update, snapshot: Snapshot) -> list[Change]:
    """List what an update would set aside."""
    after = deepcopy(snapshot.versions)
    activate_versions(update, after, snapshot)
    of_text = [*_of_text(update, snapshot, after)] or _of_tests(update, snapshot, after)
    of_names = [*_of_weights(update, snapshot), *of_text, *_of_labels(update, snapshot.root)]
    return [*of_names, *_of_imports(update, snapshot, after)] or [*_of_settings(update, snapshot)]


def _of_weights(update: Update, snapshot: Snapshot) -> Iterator[Change]:
    root = snapshot.root
    for model, weights in update.models.items():
        current = snapshot.versions.models.get(model, [])[:1] or snapshot.versions_of(model)
        if not (others := [old for old in current if old != weights]):
            continue
        now, before = _origin(root, weights), listing(_origin(root, old) for old in others)
        difference = weights.kind.describe_difference(weights, others)
        has_no_path = not weights.kind.is_extracted or weights.folder == IN_MEMORY
        yield Change(
            f"The name {model} now means other {difference} ({now}; before, {before})",
            "another name" if has_no_path else f"--model {shlex.quote(f'NEW_NAME={_location(root, weights)}')}",
            [group for group in snapshot.groups_of([model]) if group.weights != weights],
            model={model: weights},
            version=EarlierVersion.of_model(model, others[0]).hash if others[0].kind.is_restored_whole else "",
        )


def _location(root: Path, weights: Weights) -> str:
    if weights.folder == IN_MEMORY:
        return "a model in memory"
    return str(locations.folder_of(root, weights.folder) or weights.source or "an unrecorded folder")


def _origin(root: Path, weights: Weights) -> str:
    return weights.kind.describe_version(weights, _location(root, weights))


def _of_text(update: Update, snapshot: Snapshot, after: Versions) -> Iterator[Change]:
    corpora = sorted({name.corpus for name in (*(split.items.name for split in update.splits), *update.texts)})
    sizes = {(split.items.name, split.items.unit): len(split.table) for split in update.splits}
    lost: dict[str, list[Group]] = {}
    for group in snapshot.groups(Search({"corpus": corpora})) if corpora else []:
        if not after.is_current_text(group.items.name, group.unit, group.text_hash):
            lost.setdefault(group.corpus, []).append(group)
    for corpus, groups in lost.items():
        places = {}
        for group in groups:
            place, rows = f"{group.language} {group.split}", sizes.get((group.items.name, group.unit))
            if rows is not None:
                places[place] = f"{place} ({rows:,} {group.unit}s; before, {group.rows:,})"
            places.setdefault(place, place)
        what = f"The corpus {corpus} now has other text in {listing(places.values(), 6)}"
        yield Change(what, "--corpus NEW_NAME", groups)


def _of_tests(update: Update, snapshot: Snapshot, after: Versions) -> Iterator[Change]:
    """Find the changes to text that has no vectors."""
    for corpus, language in dict.fromkeys((split.items.corpus, split.items.language) for split in update.splits):
        for table in items.tables_in(items.folder(snapshot.root, corpus, language)):
            version = (SplitName(corpus, language, table.split), table.unit, table.text_hash)
            is_replaced = snapshot.versions.is_current_text(*version) and not after.is_current_text(*version)
            if is_replaced and not table.is_earlier:
                what = f"The corpus {corpus} now has other text in {language} {table.split}"
                yield Change(what, "--corpus NEW_NAME", labels=list(table.fingerprints()))


def _of_labels(update: Update, root: Path) -> Iterator[Change]:
    found: dict[str, dict[str, str]] = {}
    for split in update.splits:
        table = split.items
        with suppress(DamageError):  # Nothing is stored yet.
            old = table.about(root)
            for column in old.conflicts(About(table.fingerprints(as_stored(root, split)[0]))):
                place = f"{table.language} {table.split} ({column})"
                found.setdefault(table.corpus, {})[old.fingerprints[column]] = place
    for corpus, places in found.items():
        what = f"The corpus {corpus} now has other labels in {listing(places.values(), 6)}"
        yield Change(what, "--corpus NEW_NAME", labels=list(places))


def _of_imports(update: Update, snapshot: Snapshot, after: Versions) -> Iterator[Change]:
    for model in {name.model for name in update.imports}:
        same_width = [group for group in snapshot.groups_of([model]) if after.is_current_model(model, group.weights)]
        if lost := [group for group in same_width if not after.is_current_import(group)]:
            places = listing((f"{group.corpus} {group.language} {group.split}" for group in lost), 6)
            yield Change(f"{model} now has other vectors for {places}", "another name", lost)


def _of_settings(update: Update, snapshot: Snapshot) -> Iterator[Change]:
    """Find the results that the same model gave under other settings, which no column tells apart."""
    wanted = {result.key: result for result in update.results}
    replaced: list[tuple[Result, StoredResult]] = []
    for task, part, model in dict.fromkeys((result.task, result.part, result.slot.model) for result in update.results):
        for entry in snapshot.shown(snapshot.stored(task, part, Search({"model": [model]}), skip_damaged=True)):
            new = wanted.get(entry.key, entry.result)
            if new.address != entry.result.address and new.version == entry.result.version:
                replaced.append((new, entry))
    if replaced:
        new, entry = replaced[0]
        what = f"{new.slot.model} now has other settings for {new.task} ({_difference(new, entry.result)})"
        yield Change(what, "--model NEW_NAME=MODEL", results=[entry.result.address for _, entry in replaced])


def _difference(new: Result, old: Result) -> str:
    differences = []
    for name in dict.fromkeys([*new.settings, *old.settings]):
        now, before = new.settings.get(name), old.settings.get(name)
        if now != before:
            is_plain = not any(isinstance(value, list | dict) for value in (now, before))
            differences.append(f"{name}={now}; before, {before}" if is_plain else f"other {name}")
    return " and ".join(differences)


def announce(changes: Sequence[Change], snapshot: Snapshot) -> None:
    """Give a warning for each change."""
    if not changes:
        return
    shown = snapshot.shown(result_folders.readable(snapshot.root))
    for change in changes:
        lost = [counted(_scores_lost(change, shown), "score")]
        if change.groups:
            size = size_in_words(sum(group.size for group in change.groups))
            models = listing((group.model for group in change.groups if not group.provenance.baseline), 6)
            lost.insert(0, f"{counted(len(change.groups), 'group')} of vectors ({size}, of {models})")
        if change.labels:
            lost.insert(0, "the earlier labels")
        unless, at_most = (", unless a sample shows them right", "at most ") if change.awaits_check else ("", "")
        warn(f"{change.what}{unless}. This sets aside {at_most}{' and '.join(lost)}. {_way_back(change)}")


def _way_back(change: Change) -> str:
    if not change.keeping_both:
        return "`probestore analyse` scores the new vectors, and only `probestore prune` deletes the old."
    command = f"`probestore restore {change.version}`" if change.version else "Repeating the earlier command"
    return (
        f"{command} brings them back, and only `probestore prune` deletes them. To keep both in use, pass "
        f"{change.keeping_both}."
    )


def _scores_lost(change: Change, shown: Sequence[StoredResult]) -> int:
    gone = {*change.labels, *change.results, *(group.fingerprint for group in change.groups)}
    for entry in shown:
        weights = entry.result.weights
        has_other_weights = weights != change.model.get(entry.slot.model, weights)
        if weights and (has_other_weights or not gone.isdisjoint(entry.notes.test_columns)):
            gone.add(entry.result.address)
    return sum(entry.result.part == SCORES and not gone.isdisjoint(entry.result.inputs) for entry in shown)
