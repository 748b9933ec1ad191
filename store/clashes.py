"""Refusing a copy that would give one name to two things. Neither store's can be said to be the later."""

from collections.abc import Iterable, Iterator, Sequence

from probestore.errors import ProbestoreError
from probestore.store import cell_folders, own_tasks
from probestore.store.cells import StoredCell
from probestore.store.contents import Contents
from probestore.store.groups import Group
from probestore.store.holders import Weights
from probestore.store.items import Items


def refuse_clashes(
    source: Contents, target: Contents, groups: Sequence[Group], results: Sequence[StoredCell], tables: Sequence[Items]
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


def weights_by_name(groups: Iterable[Group], results: Iterable[StoredCell]) -> dict[str, set[Weights]]:
    """Map each model to the weights that made its groups and results."""
    by_name: dict[str, set[Weights]] = {}
    for group in groups:
        by_name.setdefault(group.model, set()).add(group.weights)
    for entry in results:
        if entry.cell.weights:
            by_name.setdefault(entry.slot.model, set()).add(entry.cell.weights)
    return by_name


def _in_weights(target: Contents, models: dict[str, set[Weights]]) -> Iterator[str]:
    present = weights_by_name(target.groups(), target.current(cell_folders.readable(target.root)))
    for model, versions in models.items():
        current = set(target.holders.models.get(model, [])[:1]) or present.get(model, versions)
        if current != versions:
            yield f"{model} with other weights"


def _in_series(source: Contents, target: Contents, models: Iterable[str]) -> Iterator[str]:
    """Two series are one run if they share a checkpoint, or are revisions of one model on the hub."""

    def marks(contents: Contents, series: str) -> set[object]:
        found: set[object] = set()
        for model in contents.holders.members(series):
            weights = contents.holders.models[model][0]
            found.add(weights.source.partition("@")[0] or (weights.lineage.step, weights))
        return found

    for series in sorted({source.holders.lineage(model).series for model in models}):
        theirs = marks(target, series)
        if theirs and theirs.isdisjoint(marks(source, series)):
            yield f"another series {series}, or at least one that shares no checkpoint with this one"


def _in_tables(source: Contents, target: Contents, tables: Iterable[Items]) -> Iterator[str]:
    texts: dict[tuple[object, str], set[str]] = {}
    for group in target.groups():
        texts.setdefault((group.items.name, group.unit), set()).add(group.text_hash)
    for table in tables:
        place = f"{table.corpus} {table.language} {table.split}"
        is_known = table.text_hash in texts.get((table.name, table.unit), {table.text_hash})
        if not (is_known and target.holders.holds_text(table.name, table.unit, table.text_hash)):
            yield f"{place} with other text"
        elif table.path(target.root).exists() and table.about(source.root).conflicts(table.about(target.root)):
            yield f"{place} with other labels"


def _in_corpora(source: Contents, target: Contents, groups: Iterable[Group]) -> Iterator[str]:
    """Stores can hold different splits of a language. They are of one corpus if its files had a split in common."""

    def texts_read(contents: Contents) -> dict[tuple[str, str, str], set[tuple[str, str]]]:
        found: dict[tuple[str, str, str], set[tuple[str, str]]] = {}
        for group in contents.groups():
            texts = found.setdefault((group.corpus, group.language, group.unit), set())
            for hashes in ({group.split: group.text_hash}, *group.settings.values()):
                texts.update(hashes.items())
        return found

    ours, theirs = texts_read(source), texts_read(target)
    for group in groups:
        place = (group.corpus, group.language, group.unit)
        if place in theirs and ours[place].isdisjoint(theirs[place]):
            yield f"{group.corpus} {group.language} with other text"


def _in_vectors(source: Contents, target: Contents, groups: Iterable[Group]) -> Iterator[str]:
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


def _in_tasks(source: Contents, target: Contents, results: Iterable[StoredCell]) -> Iterator[str]:
    # An analysis such as `mdl` names the task that it is of in its slots.
    used = {name for entry in results for name in (entry.cell.task, entry.slot.own.get("of"))}
    theirs = {name.casefold(): task for name, task in own_tasks.read(target.root).items()}
    for name, task in own_tasks.read(source.root).items():
        if name in used and theirs.get(name.casefold(), task) != task:
            yield f"another task {name}"
