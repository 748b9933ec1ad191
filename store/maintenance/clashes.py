"""Refusing a copy that would give one name to two things. Neither store's can be said to be the later."""

from collections.abc import Iterable, Iterator, Sequence

from probestore.common.errors import ProbestoreError
from probestore.store import files, user_tasks
from probestore.store.items import Items
from probestore.store.provenance import Weights
from probestore.store.results import result_folders
from probestore.store.results.result import StoredResult
from probestore.store.snapshot import Snapshot
from probestore.store.vectors.groups import Group


def refuse_clashes(
    source: Snapshot,
    target: Snapshot,
    groups: Sequence[Group],
    results: Sequence[StoredResult],
    tables: Sequence[Items],
) -> None:
    """Stop if any name of the groups, results and tables to be copied means something else in the target."""
    models = weights_by_name(groups, results)
    for clashes in (
        _in_weights(target, models),
        _in_series(source, target, models),
        _in_tables(source, target, tables),
        _in_corpora(source, target, groups),
        _in_vectors(source, target, groups),
        _in_tasks(source, target, results),
    ):
        for what in clashes:
            raise ProbestoreError(
                f"{target.root} already holds {what}. Remove it there first, or copy to another store; nothing was "
                "copied."
            )


def weights_by_name(groups: Iterable[Group], results: Iterable[StoredResult]) -> dict[str, set[Weights]]:
    """Map each model to the weights that made its groups and results."""
    by_name: dict[str, set[Weights]] = {}
    for group in groups:
        by_name.setdefault(group.model, set()).add(group.weights)
    for entry in results:
        if entry.result.weights:
            by_name.setdefault(entry.slot.model, set()).add(entry.result.weights)
    return by_name


def _in_weights(target: Snapshot, models: dict[str, set[Weights]]) -> Iterator[str]:
    present = weights_by_name(target.groups(), target.shown(result_folders.readable(target.root)))
    for model, versions in models.items():
        current = set(target.versions.models.get(model, [])[:1]) or present.get(model, versions)
        if current != versions:
            yield f"{model} with other weights"


def _in_series(source: Snapshot, target: Snapshot, models: Iterable[str]) -> Iterator[str]:
    """Two series are one run if they share a checkpoint past step 0, or are revisions of one model on the hub."""

    def marks(snapshot: Snapshot, series: str) -> set[object]:
        found: set[object] = set()
        for model in snapshot.versions.members(series):
            weights = snapshot.versions.models[model][0]
            repository, is_revision, _ = weights.source.partition("@")
            if weights.lineage.step:  # Many runs start from one base.
                found.add(repository if is_revision else (weights.lineage.step, weights))
        return found

    for series in sorted({source.versions.lineage(model).series for model in models}):
        ours, theirs = marks(source, series), marks(target, series)
        if ours and theirs and ours.isdisjoint(theirs):
            yield f"another series {series}, or at least one that shares no checkpoint with this one"


def _in_tables(source: Snapshot, target: Snapshot, tables: Iterable[Items]) -> Iterator[str]:
    texts: dict[tuple[object, str], set[str]] = {}
    for group in target.groups():
        texts.setdefault((group.items.name, group.unit), set()).add(group.text_hash)
    for table in tables:
        place = f"{table.corpus} {table.language} {table.split}"
        is_known = table.text_hash in texts.get((table.name, table.unit), {table.text_hash})
        if not (is_known and target.versions.is_current_text(table.name, table.unit, table.text_hash)):
            yield f"{place} with other text"
        elif files.exists(table.path(target.root)) and table.about(source.root).conflicts(table.about(target.root)):
            yield f"{place} with other labels"


def _in_corpora(source: Snapshot, target: Snapshot, groups: Iterable[Group]) -> Iterator[str]:
    """Stores can hold different splits of a language. They are of one corpus if its files had a split in common."""

    def texts_read(snapshot: Snapshot) -> dict[tuple[str, str, str], set[tuple[str, str]]]:
        found: dict[tuple[str, str, str], set[tuple[str, str]]] = {}
        for group in snapshot.groups():
            texts = found.setdefault((group.corpus, group.language, group.unit), set())
            for hashes in ({group.split: group.text_hash}, *group.settings.values()):
                texts.update(hashes.items())
        return found

    ours, theirs = texts_read(source), texts_read(target)
    for group in groups:
        place = (group.corpus, group.language, group.unit)
        if place in theirs and ours[place].isdisjoint(theirs[place]):
            yield f"{group.corpus} {group.language} with other text"


def _in_vectors(source: Snapshot, target: Snapshot, groups: Iterable[Group]) -> Iterator[str]:
    fingerprints = {group.key: group.fingerprint for group in target.groups()}
    their_imports = {(group.import_name, group.split, group.values_hash) for group in target.groups()}
    our_imports = {(group.import_name, group.split, group.values_hash) for group in source.groups()}
    same_imports = {name for name, *_ in our_imports & their_imports}
    other_imports = {name for name, *_ in their_imports} - same_imports
    for group in groups:
        differs = fingerprints.get(group.key, group.fingerprint) != group.fingerprint
        if group.values_hash and (differs or group.import_name in other_imports):
            yield f"other imported vectors of {group.model} on {group.corpus} {group.language}"
        elif differs:
            yield f"{group.describe()} at another precision, or from another version of extraction"


def _in_tasks(source: Snapshot, target: Snapshot, results: Iterable[StoredResult]) -> Iterator[str]:
    # An analysis such as `mdl` names the task that it is of in its slots.
    used = {name for entry in results for name in (entry.result.task, entry.slot.own.get("of"))}
    theirs = {name.casefold(): task for name, task in user_tasks.read(target.root).items()}
    for name, task in user_tasks.read(source.root).items():
        if name in used and theirs.get(name.casefold(), task) != task:
            yield f"another task {name}"
