"""Refuse a `copy` between stores if it would give one name to two different things.

Within one store, a newer version of a model or a text replaces the older. Between two stores neither can be called the
newer, so a clash is an error. Each `_…_clashes` function yields phrases that complete "The target already holds …".

- `source` and `target` are views of the two stores.
- A *group* is the vectors of one model on one split, and a *result* is a stored folder of an analysis's tables.
- `Weights` identifies one version of a model, and `Items` one table of text and labels.
- A *series* is the checkpoints of one training run. A model's `lineage` gives its series and its step.
- An *import* is vectors that were made elsewhere. Its `import_name` is the same for all its splits.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

from probestore.common.errors import ProbestoreError
from probestore.common.spellings import as_address
from probestore.store import files, user_tasks
from probestore.store.items import Items, SplitName
from probestore.store.maintenance.parts import StorePart
from probestore.store.provenance import Weights
from probestore.store.results import result_folders
from probestore.store.results.result import StoredResult
from probestore.store.snapshot import Snapshot
from probestore.store.vectors.groups import Group


def refuse_clashes(part: StorePart, target: Snapshot, target_name: str) -> None:
    """Raise if any name of the groups, results and tables that are to be copied means something else in the target."""
    source = part.source.snapshot
    models = weights_by_name(part.groups, part.results)
    clashes = chain(
        _weight_clashes(target, models),
        _series_clashes(source, target, models),
        _table_clashes(source, target, part.tables),
        _corpus_clashes(source, target, part.groups),
        _vector_clashes(source, target, part.groups),
        _task_clashes(source, target, part.results),
    )
    first_clash = next(clashes, None)
    if first_clash:
        remedy = (
            "Copy to another address" if as_address(target_name) else "Remove it there first, or copy to another store"
        )
        raise ProbestoreError(f"{target_name} already holds {first_clash}. {remedy}; nothing was copied.")


def weights_by_name(groups: Iterable[Group], results: Iterable[StoredResult]) -> dict[str, set[Weights]]:
    """Return, for each model, the versions of it that made these groups and results."""
    by_name: dict[str, set[Weights]] = {}
    for group in groups:
        by_name.setdefault(group.model, set()).add(group.weights)
    for entry in results:
        if entry.result.weights:
            by_name.setdefault(entry.slot.model, set()).add(entry.result.weights)
    return by_name


def _weight_clashes(target: Snapshot, models: dict[str, set[Weights]]) -> Iterator[str]:
    """Yield a clash for each model whose name stands for other weights in the target."""
    weights_in_target = weights_by_name(target.groups(), target.shown(result_folders.read_undamaged(target.root)))
    for model, source_weights in models.items():
        listed = target.versions.current_weights(model)
        target_weights = {listed} if listed else weights_in_target.get(model)
        if target_weights and target_weights != source_weights:
            yield f"{model} with other weights"


def _series_clashes(source: Snapshot, target: Snapshot, models: Iterable[str]) -> Iterator[str]:
    """Yield a clash for each series of checkpoints whose name the target has for another training run."""
    for series in sorted({source.versions.lineage(model).series for model in models}):
        source_marks = _marks_of_run(source, series)
        target_marks = _marks_of_run(target, series)
        if source_marks and target_marks and source_marks.isdisjoint(target_marks):
            yield f"another series {series}, or at least one that shares no checkpoint with this one"


def _marks_of_run(snapshot: Snapshot, series: str) -> set[object]:
    """Return values that identify a series' training run: two series that share any of them are the same run.

    For checkpoints that are revisions of one hub model, the value is its hub id. For others it is (step, weights).
    """
    marks: set[object] = set()
    for model in snapshot.versions.members(series):
        weights = snapshot.versions.models[model][0]
        if not weights.lineage.step:  # Step 0 proves nothing, since many runs start from one base model.
            continue
        if "@" in weights.source:  # As in HUB_ID@REVISION.
            marks.add(weights.source.partition("@")[0])
        else:
            marks.add((weights.lineage.step, weights))
    return marks


def _table_clashes(source: Snapshot, target: Snapshot, tables: Iterable[Items]) -> Iterator[str]:
    """Yield a clash for each split that has other text or other labels in the target."""
    target_hashes: dict[tuple[SplitName, str], set[str]] = {}  # By (split, unit).
    for group in target.groups():
        target_hashes.setdefault((group.items.name, group.table_unit), set()).add(group.text_hash)
    for table in tables:
        split = f"{table.corpus} {table.language} {table.split}"
        hashes = target_hashes.get((table.name, table.unit))
        has_vectors_on_other_text = hashes and table.text_hash not in hashes
        if has_vectors_on_other_text or not target.versions.is_current_text(table.name, table.unit, table.text_hash):
            yield f"{split} with other text"
        elif files.exists(table.path(target.root)) and table.read_metadata(source.root).conflicts(
            table.read_metadata(target.root)
        ):
            yield f"{split} with other labels"


def _corpus_clashes(source: Snapshot, target: Snapshot, groups: Iterable[Group]) -> Iterator[str]:
    """Yield a clash for each language of a corpus that the two stores read from unrelated files.

    The stores can hold different splits of it. Those are of one corpus if the files had any split in common.
    """
    source_texts = _texts_in_files(source)
    target_texts = _texts_in_files(target)
    for group in groups:
        key = (group.corpus, group.language, group.table_unit)
        if key in target_texts and source_texts[key].isdisjoint(target_texts[key]):
            yield f"{group.corpus} {group.language} with other text"


def _texts_in_files(snapshot: Snapshot) -> dict[tuple[str, str, str], set[tuple[str, str]]]:
    """Return each (split, text hash) that the files behind a store's groups held, by (corpus, language, unit)."""
    texts_by_language: dict[tuple[str, str, str], set[tuple[str, str]]] = {}
    for group in snapshot.groups():
        texts = texts_by_language.setdefault((group.corpus, group.language, group.table_unit), set())
        texts.add((group.split, group.text_hash))
        # For each study file (a command's settings) that made the group, this gives the text hash of every split.
        for hashes_by_split in group.settings.values():
            texts.update(hashes_by_split.items())
    return texts_by_language


def _vector_clashes(source: Snapshot, target: Snapshot, groups: Iterable[Group]) -> Iterator[str]:
    """Yield a clash for each group whose vectors differ in the target, or whose import is unrelated to the target's."""
    # A key says which model, split and pooling a group holds, and a fingerprint hashes all that determines its vectors.
    # `values_hash` is a hash of the vectors if they were imported (made elsewhere), and otherwise "".
    target_fingerprints = {group.key: group.fingerprint for group in target.groups()}
    target_splits = {(group.import_name, group.split, group.values_hash) for group in target.groups()}
    source_splits = {(group.import_name, group.split, group.values_hash) for group in source.groups()}
    # Two imports of one name are the same import if they have any split's values in common.
    shared_imports = {name for name, _, _ in source_splits & target_splits}
    unrelated_imports = {name for name, _, _ in target_splits} - shared_imports
    for group in groups:
        differs = group.key in target_fingerprints and target_fingerprints[group.key] != group.fingerprint
        if group.values_hash and (differs or group.import_name in unrelated_imports):
            yield f"other imported vectors of {group.model} on {group.corpus} {group.language}"
        elif differs:
            yield f"{group.describe()} at another precision, or from another version of extraction"


def _task_clashes(source: Snapshot, target: Snapshot, results: Iterable[StoredResult]) -> Iterator[str]:
    """Yield a clash for each user-defined probing task that the results use, and the target defines differently."""
    used_tasks: set[object] = set()
    for entry in results:
        used_tasks.add(entry.result.task)
        used_tasks.add(entry.slot.own.get("of"))  # The probing task that an analysis such as `mdl` is about.
    target_tasks = {name.casefold(): task for name, task in user_tasks.read(target.root).items()}
    for name, task in user_tasks.read(source.root).items():
        if name in used_tasks and target_tasks.get(name.casefold(), task) != task:
            yield f"another task {name}"
