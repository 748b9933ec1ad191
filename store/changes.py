"""Warn the user, before a command writes, of what it will set aside and how to get that back or to keep both.

When a command gives a name new weights, text, labels or imported vectors, the work under the old version is "set
aside": kept on disk, but no longer shown. `find_changes` works out what an `Update` would set aside, without writing
anything, and `announce` words that. `Snapshot` is a view of the store as it is before the update.

- A *group* is the vectors of one model on one split.
- A *result* is a stored folder of an analysis's tables, such as its scores. Its *address* (a path) identifies it, and
  its *slot* says which model, language and layer it is about.
- A result's *inputs* are the addresses of other results, and *fingerprints*: hashes of groups or of label columns.
- A *version* is one of the things that a name has stood for. `Weights` identifies a model's version, and its `kind`
  says whether that is a checkpoint, a service (a model behind an API) or imported vectors (made elsewhere).
"""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

from probestore.common.errors import DamageError, join_names
from probestore.common.messages import counted, size_in_words, warn
from probestore.store import items, locations
from probestore.store.activation import SplitData, Update, activate_versions, prepare_table
from probestore.store.earlier_versions import EarlierVersion
from probestore.store.items import SplitName, TableMetadata
from probestore.store.partitions import Search
from probestore.store.provenance import IN_MEMORY, Weights
from probestore.store.results import result_folders
from probestore.store.results.result import SCORES, Result, StoredResult
from probestore.store.snapshot import Snapshot
from probestore.store.vectors.groups import Group
from probestore.store.versions import Versions

_MOST_NAMES_LISTED = 6
_RENAME_CORPUS = "--corpus NEW_NAME"


@dataclass(frozen=True)
class Change:
    """One reason why an update sets something aside, with what that is."""

    description: str  # The start of the warning, such as "The corpus news now has other text in eng test".
    # What the user can pass to keep the old and the new work both in use: a flag such as "--corpus NEW_NAME", or the
    # words "another name". It is "" for vectors that an earlier version of the extraction code made, which may be
    # wrong and so are only to be replaced.
    flag_to_keep_both: str
    groups: Sequence[Group] = ()  # The groups that are set aside.
    labels: Sequence[str] = ()  # The fingerprints (hashes) of the label columns that are set aside.
    # The addresses of results that a rerun with other settings replaces, as when fine-tuning gets more epochs.
    results: Sequence[str] = ()
    model: Mapping[str, Weights] = field(default_factory=dict)  # If a model changes, its new weights by its name.
    version: str = ""  # The hash to give `probestore restore` to bring the model's old version back, or "".
    # Whether `groups` may be kept after all. They come from earlier extraction code or from another precision.
    # `extract` will compute a sample of their vectors again, and keep the groups whose stored vectors agree with the
    # new.
    awaits_check: bool = False


def find_changes(update: Update, snapshot: Snapshot) -> list[Change]:
    """List what an update would set aside. Changed settings are listed only if nothing else changes."""
    versions_after = deepcopy(snapshot.versions)
    activate_versions(update, versions_after, snapshot)
    text_changes = list(_text_changes(update, snapshot, versions_after))
    corpora_with_vectors = {change.groups[0].corpus for change in text_changes}
    other_splits = [split for split in update.splits if split.items.corpus not in corpora_with_vectors]
    changes = list(_weight_changes(update, snapshot))
    changes += text_changes
    changes += _text_changes_without_vectors(other_splits, snapshot, versions_after)
    changes += _label_changes(update, snapshot.root)
    changes += _import_changes(update, snapshot, versions_after)
    return changes or list(_setting_changes(update, snapshot))


def _weight_changes(update: Update, snapshot: Snapshot) -> Iterator[Change]:
    """Yield a change for each model whose name gets other weights."""
    root = snapshot.root
    for model, weights in update.models.items():
        listed = snapshot.versions.current_weights(model)
        current = [listed] if listed else snapshot.versions_of(model)
        replaced = [old for old in current if old != weights]
        if not replaced:
            continue
        difference = weights.kind.describe_difference(weights, replaced)
        now = _describe_version(root, weights)
        before = join_names(_describe_version(root, old) for old in replaced)
        restore_hash = ""
        if replaced[0].kind.is_restored_whole:  # False for imported vectors, which have a hash for each language.
            restore_hash = EarlierVersion.of_model(model, replaced[0]).hash
        yield Change(
            f"The name {model} now means other {difference} ({now}; before, {before})",
            _flag_to_rename_model(root, weights),
            groups=[group for group in snapshot.groups_of([model]) if group.weights != weights],
            model={model: weights},
            version=restore_hash,
        )


def _flag_to_rename_model(root: Path, weights: Weights) -> str:
    """Return the flag that would store this version under another name, or "another name" if no flag can.

    No flag can name imported vectors, or a model that was given as a Python object (IN_MEMORY).
    """
    if not weights.kind.is_extracted or weights.folder == IN_MEMORY:
        return "another name"
    return "--model " + shlex.quote(f"NEW_NAME={_describe_location(root, weights)}")


def _describe_location(root: Path, weights: Weights) -> str:
    """Return a version's folder or hub id, as the user would write it."""
    if weights.folder == IN_MEMORY:
        return "a model in memory"
    return str(locations.folder_of(root, weights.folder) or weights.source or "an unrecorded folder")


def _describe_version(root: Path, weights: Weights) -> str:
    return weights.kind.describe_version(weights, _describe_location(root, weights))


def _text_changes(update: Update, snapshot: Snapshot, versions_after: Versions) -> Iterator[Change]:
    """Yield a change for each corpus that has vectors on text that the update replaces."""
    corpora = {split.items.corpus for split in update.splits}
    corpora.update(name.corpus for name in update.texts)
    if not corpora:
        return
    new_row_counts = {(split.items.name, split.items.unit): len(split.table) for split in update.splits}
    groups_by_corpus: dict[str, list[Group]] = {}
    for group in snapshot.groups(Search({"corpus": sorted(corpora)})):
        if not versions_after.is_current_text(group.items.name, group.table_unit, group.text_hash):
            groups_by_corpus.setdefault(group.corpus, []).append(group)
    for corpus, groups in groups_by_corpus.items():
        descriptions: dict[str, str] = {}  # One for each split, with its sizes if they are known.
        for group in groups:
            split = f"{group.language} {group.split}"
            new_rows = new_row_counts.get((group.items.name, group.table_unit))
            if new_rows is None:
                descriptions.setdefault(split, split)
            else:
                descriptions[split] = f"{split} ({new_rows:,} {group.table_unit}s; before, {group.rows:,})"
        splits = join_names(descriptions.values(), _MOST_NAMES_LISTED)
        yield Change(f"The corpus {corpus} now has other text in {splits}", _RENAME_CORPUS, groups)


def _text_changes_without_vectors(
    new_splits: Sequence[SplitData], snapshot: Snapshot, versions_after: Versions
) -> Iterator[Change]:
    """Yield a change for each stored table whose text is replaced. Fine-tuning stores such tables with no vectors."""
    languages = dict.fromkeys((split.items.corpus, split.items.language) for split in new_splits)
    for corpus, language in languages:
        for table in items.tables_in(items.tables_folder(snapshot.root, corpus, language)):
            name = SplitName(corpus, language, table.split)
            was_current = snapshot.versions.is_current_text(name, table.unit, table.text_hash)
            stays_current = versions_after.is_current_text(name, table.unit, table.text_hash)
            # An "earlier" file is a copy of the table from before its labels were corrected. It is set aside already.
            if was_current and not stays_current and not table.is_earlier:
                message = f"The corpus {corpus} now has other text in {language} {table.split}"
                yield Change(message, _RENAME_CORPUS, labels=list(table.fingerprints()))


def _label_changes(update: Update, root: Path) -> Iterator[Change]:
    """Yield a change for each corpus in which the same text gets other labels."""
    # For each corpus, a description of each replaced column, by that column's stored fingerprint.
    columns_by_corpus: dict[str, dict[str, str]] = {}
    for split in update.splits:
        table = split.items
        # `read_metadata` raises DamageError for a missing file too. A table that is new has no labels to replace.
        with suppress(DamageError):
            old = table.read_metadata(root)
            new_rows, _ = prepare_table(root, split)
            for column in old.conflicts(TableMetadata(table.fingerprints(new_rows))):
                description = f"{table.language} {table.split} ({column})"
                columns_by_corpus.setdefault(table.corpus, {})[old.fingerprints[column]] = description
    for corpus, descriptions in columns_by_corpus.items():
        columns = join_names(descriptions.values(), _MOST_NAMES_LISTED)
        message = f"The corpus {corpus} now has other labels in {columns}"
        yield Change(message, _RENAME_CORPUS, labels=list(descriptions))


def _import_changes(update: Update, snapshot: Snapshot, versions_after: Versions) -> Iterator[Change]:
    """Yield a change for each imported model that gets other vectors of the same width (number of dimensions).

    Another width is another version of the model, which `_weight_changes` reports.
    """
    for model in {name.model for name in update.imports}:
        replaced = []
        for group in snapshot.groups_of([model]):
            if versions_after.is_current_model(model, group.weights) and not versions_after.is_current_import(group):
                replaced.append(group)
        if replaced:
            splits = [f"{group.corpus} {group.language} {group.split}" for group in replaced]
            message = f"{model} now has other vectors for {join_names(splits, _MOST_NAMES_LISTED)}"
            yield Change(message, "another name", replaced)


def _setting_changes(update: Update, snapshot: Snapshot) -> Iterator[Change]:
    """Yield one change for all the results that the same model gave under other settings.

    An example is a fine-tuning that is run again with more epochs. No column of a table would tell the old results
    from the new ones, so the store cannot show both.
    """
    # A result's key is its task, its part (such as "scores") and its slot. Its `version` is a number: that
    # of the code that computes it. Results of another such version are not reported as a change of settings.
    new_by_key = {result.key: result for result in update.results}
    searches = dict.fromkeys((result.task, result.part, result.slot.model) for result in update.results)
    replacements: list[tuple[Result, Result]] = []  # (new, old)
    for task, part, model in searches:
        stored = snapshot.stored(task, part, Search({"model": [model]}), skip_damaged=True)
        for entry in snapshot.shown(stored):
            old = entry.result
            new = new_by_key.get(old.key)
            if new and new.address != old.address and new.version == old.version:
                replacements.append((new, old))
    if replacements:
        new, old = replacements[0]
        message = f"{new.slot.model} now has other settings for {new.task} ({_describe_other_settings(new, old)})"
        has_other_text = new.settings.get("text") != old.settings.get("text")
        remedy = _RENAME_CORPUS if has_other_text else "--model NEW_NAME=MODEL"
        yield Change(message, remedy, results=[old.address for _, old in replacements])


def _describe_other_settings(new: Result, old: Result) -> str:
    """Say how two results' settings differ, as in "epochs=3; before, 1"."""
    differences = []
    for name in dict.fromkeys([*new.settings, *old.settings]):
        now = new.settings.get(name)
        before = old.settings.get(name)
        if now == before:
            continue
        if isinstance(now, list | dict) or isinstance(before, list | dict):
            differences.append(f"other {name}")
        else:
            differences.append(f"{name}={now}; before, {before}")
    return " and ".join(differences)


def announce(changes: Sequence[Change], snapshot: Snapshot) -> None:
    """Give a warning for each change, which says how much it sets aside and what the user can do."""
    if not changes:
        return
    shown = snapshot.shown(result_folders.read_undamaged(snapshot.root))
    for change in changes:
        losses = _describe_losses(change, shown)
        if not losses:
            warn(f"{change.description}. Nothing that is shown depends on the earlier version.")
            continue
        if change.awaits_check:
            summary = f"{change.description}, unless a sample shows them right. This sets aside at most {losses}."
        else:
            summary = f"{change.description}. This sets aside {losses}."
        warn(f"{summary} {_describe_remedy(change)}")


def _describe_losses(change: Change, shown: Sequence[StoredResult]) -> str:
    """Say which labels, and how many groups and scores, a change sets aside. If none, return ""."""
    losses = []
    if change.labels:
        losses.append("the earlier labels")
    if change.groups:
        size = size_in_words(sum(group.size for group in change.groups))
        models = [group.model for group in change.groups if not group.provenance.baseline]
        group_count = counted(len(change.groups), "group")
        losses.append(f"{group_count} of vectors ({size}, of {join_names(models, _MOST_NAMES_LISTED)})")
    lost_scores = _count_lost_scores(change, shown)
    if lost_scores:
        losses.append(counted(lost_scores, "score"))
    return " and ".join(losses)


def _describe_remedy(change: Change) -> str:
    """Say how to get back what a change sets aside, and how to keep both. For outdated vectors, say how to rescore."""
    if not change.flag_to_keep_both:
        return "`probestore analyse` scores the new vectors, and only `probestore prune` deletes the old."
    command = f"`probestore restore {change.version}`" if change.version else "Repeating the earlier command"
    return (
        f"{command} brings them back, and only `probestore prune` deletes them. To keep both in use, pass "
        f"{change.flag_to_keep_both}."
    )


def _count_lost_scores(change: Change, shown: Sequence[StoredResult]) -> int:
    """Count the shown scores that have an input that the change sets aside."""
    lost_inputs = {group.fingerprint for group in change.groups}
    lost_inputs.update(change.labels, change.results)
    # A model's own output, as from fine-tuning, is an input too, and is the only kind of result with `weights`. It is
    # set aside if those weights are, or if the test labels that it was scored on (`notes.test_columns`) are.
    for entry in shown:
        weights = entry.result.weights
        if not weights:
            continue
        has_other_weights = entry.slot.model in change.model and change.model[entry.slot.model] != weights
        if has_other_weights or not lost_inputs.isdisjoint(entry.notes.test_columns):
            lost_inputs.add(entry.result.address)
    scores = [entry.result for entry in shown if entry.result.part == SCORES]
    return sum(not lost_inputs.isdisjoint(score.inputs) for score in scores)
