"""The command `copy`: copy all or part of what a store shows into another store, with its vectors or without.

What is set aside (hidden because a newer version replaced it) is never copied. A copy is made to be shared, so every
path of the user's that the store has recorded is left out of it, or replaced by a placeholder (`hide_path`).

A `Repository` reads and writes one store. A group is the vectors of one model on one split, and is identified by its
fingerprint (a hash). A result is a folder of an analysis's tables, and is identified by its address (a path). Its slot
says which model, language and layer it is about. A study is a command's settings. Baselines are untrained models whose
vectors are stored for comparison, and an import is vectors that were made elsewhere.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from probestore.common.errors import DamageError, ProbestoreError, build_removed_error, join_names
from probestore.common.messages import counted, progress, say, warn
from probestore.common.spellings import header_key
from probestore.store import checksums, extraction_settings, files, items, locations, marker, set_aside, user_tasks
from probestore.store.activation import Update
from probestore.store.items import Items, SplitName
from probestore.store.maintenance.clashes import refuse_clashes, weights_by_name
from probestore.store.provenance import Weights
from probestore.store.repository import Repository, Writer
from probestore.store.results import declarations, result_folders
from probestore.store.results.result import SCORES, StoredResult
from probestore.store.study_records import StudyRecord
from probestore.store.vectors import groups, shared_baselines
from probestore.store.vectors.copies import copy_group
from probestore.store.vectors.groups import Group


def copy(source: Repository, folder: Path, with_vectors: bool, **where: Any) -> None:
    """Copy what meets conditions such as `model="bert"` to the store in `folder`, which is created if need be.

    For those models and corpora, the target then shows what the source shows.
    """
    source = source.freeze()  # From here on, see the source as it is at one moment.
    target = source.with_path(folder)
    if target.path.is_relative_to(source.path):
        raise ProbestoreError(f"{target} is the store itself, or inside it. Give --to another folder.")
    marker.is_store(folder)  # Raises for a folder that holds other things.
    selected_groups, results = _select(source, where)
    tables = [group.items for group in selected_groups]
    tables += source.find_test_tables(results)
    tables = list(dict.fromkeys(tables))
    refuse_clashes(source.snapshot, target.freeze().snapshot, selected_groups, results, tables)
    if with_vectors:
        _require_space(target, selected_groups)

    with _explaining_removals(source.path, selected_groups, results):
        omitted_tasks = _tasks_of_other_text(source, tables)
    update = _update_for_target(source, target, selected_groups, results, tables, omitted_tasks)
    with (
        target.writing(update, announce=False) as writer,
        _explaining_removals(source.path, selected_groups, results),
        progress("Copying", len(selected_groups) + len(results)) as advance,
    ):
        writer.prepare()
        writer.activate_names()
        copied_models = weights_by_name(selected_groups, results).keys()
        writer.record_labels(_labels_to_copy(source, copied_models))
        for table in tables:
            _copy_table(source.path, target.path, table)
        for group in selected_groups:
            study_files = extraction_settings.select_files(group, copied_models)
            for name in study_files:
                extraction_settings.copy(source.path, target.path, name, omitted_tasks)
            copy_group(source.path, group, target.path, replace(group, settings=study_files), with_vectors)
            advance(1)
        result_count, results_in_target = _copy_results(source, target, results)
        _copy_studies(source, writer, results_in_target, omitted_tasks)
        advance(len(results))
    what = f"{len(selected_groups)} groups of vectors" if with_vectors else "the text and settings, but no vectors,"
    say(f"{target} now has {what} from {source.path}, and {result_count} more results.")


def _require_space(target: Repository, selected_groups: Sequence[Group]) -> None:
    """Raise unless the target's disk has room for the groups of which it has no vectors yet."""
    size = sum(group.size for group in selected_groups if not groups.has_shards(group.path(target.path)))
    shortage = target.describe_space_shortage(size)
    if shortage:
        raise ProbestoreError(f"{shortage} Copy less, pass --no-vectors, or free some with `probestore prune`.")


@contextmanager
def _explaining_removals(
    root: Path, selected_groups: Sequence[Group], results: Sequence[StoredResult]
) -> Iterator[None]:
    """Replace a `DamageError` by a clearer one, if another command has removed a group or a result meanwhile.

    A query would simply start again. A copy must not, or it could pass off half of a model's work as the whole.
    """
    try:
        yield
    except DamageError:
        for group in selected_groups:
            if not files.exists(group.path(root)):
                raise build_removed_error(group.describe()) from None
        for entry in results:
            if not files.exists(entry.folder):
                raise build_removed_error(f"A result of {entry.result.task}") from None
        raise


def _select(source: Repository, where: dict[str, Any]) -> tuple[list[Group], list[StoredResult]]:
    """Find the groups and results that meet `where`, with their baselines and the results computed from them."""
    shown_groups = source.groups()
    hidden_addresses = {entry.result.address for entry in set_aside.find(source).results}
    stored = [
        entry for entry in result_folders.read_undamaged(source.path) if entry.result.address not in hidden_addresses
    ]
    matching = source.narrow([*shown_groups, *stored], _columns_of, where)

    selected_groups = [record for record in matching if isinstance(record, Group)]
    selected_groups += shared_baselines.find_baselines(selected_groups, shown_groups)
    group_by_key = {group.key: group for group in selected_groups}  # A baseline may have matched `where` too.
    selected_groups = list(group_by_key.values())

    identifiers = {group.fingerprint for group in selected_groups if not group.provenance.baseline}
    identifiers.update(record.result.address for record in matching if isinstance(record, StoredResult))
    # A score is shown only beside the outputs that it was computed from. Steering keeps those under another language.
    sources = set()
    for record in matching:
        if isinstance(record, StoredResult):
            sources.update(record.result.source_addresses)
    selected = {group.fingerprint for group in selected_groups}
    left_out = {group.fingerprint for group in shown_groups} - selected
    results = []
    for entry in stored:
        inputs = entry.result.inputs
        is_about_whole_store = not entry.slot.values
        is_about_selection = not identifiers.isdisjoint([entry.result.address, *inputs])
        # Models share baselines, so reading a selected baseline counts only if the result reads no other vectors.
        reads_only_selection = not selected.isdisjoint(inputs) and left_out.isdisjoint(inputs)
        if is_about_whole_store or is_about_selection or reads_only_selection or entry.result.address in sources:
            results.append(entry)
    return selected_groups, results


def _columns_of(record: Group | StoredResult) -> dict[str, Any]:
    return vars(record) if isinstance(record, Group) else record.slot.values


def _labels_to_copy(source: Repository, copied_models: Collection[str]) -> dict[str, str]:
    """Return the models' display names for a copy. One that leaves models out must not name them."""
    labels = source.model_labels()
    if set(source.versions.models) <= set(copied_models):
        return labels
    names = set()
    for model in copied_models:
        # A checkpoint such as `run/checkpoint-500` or `owner/name@step500` can be shown under its training run's name.
        names |= {model, model.partition("@")[0], model.rpartition("/")[0], source.versions.lineage(model).series}
    return {name: label for name, label in labels.items() if name in names}


def _tasks_of_other_text(source: Repository, copied_tables: Sequence[Items]) -> set[str]:
    """Return the names of the user's tasks that need a column which only the text that is not copied has.

    A task names columns of its corpus and values in them, so a copy without that corpus must not hold it.
    """
    tasks = user_tasks.read(source.path)
    if not tasks:
        return set()
    copied_paths = {table.path(source.path) for table in copied_tables}
    other_columns: set[str] = set()
    for file in items.all_tables(source.path):
        if file.path not in copied_paths:
            with suppress(DamageError):  # Damage to other text must not stop the copy.
                other_columns |= _read_label_columns(file.path)
    for path in copied_paths:
        other_columns -= _read_label_columns(path)
    return user_tasks.find_needing(tasks, other_columns)


def _read_label_columns(table_path: Path) -> set[str]:
    """Return the names by which a task can ask for a table's labels, in the form in which names are compared."""
    metadata = items.read_metadata(table_path)
    return {header_key(name) for name in [*metadata.fingerprints, *metadata.label_columns]}


def _update_for_target(
    source: Repository,
    target: Repository,
    selected_groups: Sequence[Group],
    results: Sequence[StoredResult],
    tables: Sequence[Items],
    omitted_tasks: Collection[str],
) -> Update:
    """Return the update that gives the target the source's current versions of the copied models, texts and imports.

    Each store has a list of the versions that each name has stood for. A name that the source's list lacks is left out.
    So is a split that the target has vectors of, but does not list, and a model that the target lists already.
    """
    source_versions = source.versions
    target_versions = target.versions
    copied_models = weights_by_name(selected_groups, results)
    models = {}
    for name, weights in source_versions.current_models.items():
        if name in copied_models and name not in target_versions.models:
            models[name] = _hide_paths(source.path, weights)

    unlisted_in_target = {group.items.name for group in target.groups()} - target_versions.texts.keys()
    texts: dict[SplitName, dict[str, str]] = {}
    for table in tables:
        if table.name in source_versions.texts and table.name not in unlisted_in_target:
            texts.setdefault(table.name, {})[table.unit] = table.text_hash

    imports = {}
    for group in selected_groups:
        if group.import_name in source_versions.imports:
            imports[group.import_name] = source_versions.imports[group.import_name][0]
    tasks = {name: task for name, task in user_tasks.read(source.path).items() if name not in omitted_tasks}
    tasks |= user_tasks.read(target.path)
    return Update(models=models, texts=texts, imports=imports, tasks=tasks)


def _hide_paths(root: Path, weights: Weights) -> Weights:
    """Return a model's version with placeholders for its folder and for the folders of its base models."""
    hide = partial(locations.hide_path, root)
    # `borrowed` has the models that this one takes weights or a tokenizer from.
    borrowed = {hide(source): commit for source, commit in weights.lineage.borrowed.items()}
    lineage = replace(weights.lineage, base=hide(weights.lineage.base), borrowed=borrowed)
    return replace(weights, folder=hide(weights.folder), lineage=lineage)


def _copy_table(source_root: Path, target_root: Path, table: Items) -> None:
    """Copy one table of text and labels, leaving the user's paths out of its metadata."""
    metadata = table.read_metadata(source_root)
    rows = checksums.read_table(table.path(source_root))
    data = locations.hide_path(source_root, metadata.data)
    tree_fault = ""
    if metadata.tree_fault:  # This message about a faulty dependency tree names the user's file.
        split = f"{table.corpus} {table.language} {table.split}"
        tree_fault = f"{split} has a sentence that is no tree. Extracting it says which."
    table.write(target_root, rows, metadata.figures, metadata.credit, metadata.label_columns, data, tree_fault)


def _copy_results(
    source: Repository, target: Repository, results: Sequence[StoredResult]
) -> tuple[int, list[StoredResult]]:
    """Copy the results that the target lacks or has an older copy of, and make it show those that the source shows.

    Return how many were copied, and those of `results` that the target now has. It gets none whose inputs it lacks,
    such as the similarity of a copied model to one that is left out.
    """
    target_snapshot = target.freeze().snapshot
    shown_before = {entry.key: entry for entry in target_snapshot.shown(result_folders.read_undamaged(target.path))}
    copied_by_task: Counter[str] = Counter()
    results_in_target = []
    # In the order of writing, so that a result comes after those that it was computed from.
    for entry in sorted(results, key=lambda entry: entry.written):
        in_target = entry.result.find(target.path)
        is_up_to_date = in_target and in_target.written >= entry.written
        if not is_up_to_date and not target_snapshot.is_current(entry):
            continue
        results_in_target.append(entry)
        if is_up_to_date:
            continue
        if not copied_by_task[entry.result.task]:
            _copy_declaration(source.path, target.path, entry.result.task)
        entry.copy_to(target.path)
        copied_by_task[entry.result.task] += 1

    to_activate = []
    for entry in source.snapshot.shown(results):
        rival = shown_before.get(entry.key)
        # As with `analyse`, an earlier version of an analysis never displaces a later one.
        if rival and rival.result.version > entry.result.version:
            to_activate.append(rival.result)
        else:
            to_activate.append(entry.result)
    result_folders.activate(target.path, to_activate)
    _warn_of_replaced(target, [entry for entry in shown_before.values() if entry.result.part == SCORES])
    return copied_by_task.total(), results_in_target


def _warn_of_replaced(target: Repository, scores_before: Sequence[StoredResult]) -> None:
    """Warn if any of the scores that the target showed before the copy are no longer shown."""
    target_now = target.freeze()
    shown_addresses: set[str] = set()
    for task in {entry.result.task for entry in scores_before}:
        shown_addresses.update(entry.result.address for entry in target_now.intact_results(task))
    replaced_tasks = [entry.result.task for entry in scores_before if entry.result.address not in shown_addresses]
    if replaced_tasks:
        scores = f"{counted(len(replaced_tasks), 'score')} of {join_names(replaced_tasks)}"
        warn(f"{target} had {scores} with other settings. Those are now set aside there.")


def _copy_declaration(source_root: Path, target_root: Path, task: str) -> None:
    """Copy a task's declaration (its analysis's description of itself), unless the target has a newer version."""
    in_source = declarations.read(source_root, task)
    in_target = declarations.read(target_root, task)
    if in_source is None or in_source == in_target:
        return
    if in_target is None or in_source.version >= in_target.version:
        declarations.write(target_root, in_source)


def _copy_studies(
    source: Repository, writer: Writer, results: Sequence[StoredResult], omitted_tasks: Collection[str]
) -> None:
    """Copy the records of the studies that gave `results`, cut down to those results and with their paths hidden."""
    hide = partial(locations.hide_path, source.path)
    copies = []
    for record in source.studies():
        values = asdict(record.restrict_to(results))
        values["settings"] = user_tasks.leave_out(values["settings"], omitted_tasks)
        copies.append(StudyRecord(**locations.map_paths(values, hide)))
    writer.record_studies(copies)
