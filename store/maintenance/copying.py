"""The command `copy`: copy all or part of what a store shows into another store, with its vectors or without.

`parts.py` chooses what to copy. A copy is made to be shared, so every path of the user's that the store has recorded is
left out of it, or replaced by a placeholder (`hide_path`).

A `Repository` reads and writes one store. A group is the vectors of one model on one split, and is identified by its
fingerprint (a hash). A result is a folder of an analysis's tables, and is identified by its address (a path). Its slot
says which model, language and layer it is about. A study is a command's settings. Baselines are untrained models whose
vectors are stored for comparison, and an import is vectors that were made elsewhere.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from probestore.common.errors import DamageError, ProbestoreError, build_removed_error, join_names
from probestore.common.messages import counted, progress, say, warn
from probestore.common.spellings import header_key
from probestore.store import checksums, extraction_settings, files, items, locations, marker, user_tasks
from probestore.store.activation import Update
from probestore.store.items import Items, SplitName
from probestore.store.maintenance.clashes import refuse_clashes, weights_by_name
from probestore.store.maintenance.parts import StorePart
from probestore.store.provenance import Weights
from probestore.store.repository import Repository, Writer
from probestore.store.results import declarations, result_folders
from probestore.store.results.result import SCORES, StoredResult
from probestore.store.study_records import StudyRecord
from probestore.store.vectors import groups
from probestore.store.vectors.copies import copy_group


def copy(part: StorePart, folder: Path) -> None:
    """Copy part of a store to the store in `folder`, which is created if need be."""
    source = part.source
    target = source.with_path(folder)
    refuse_inside(source, folder)
    marker.is_store(folder)  # Raises for a folder that holds other things.
    result_count = copy_part(part, target, str(target))
    what = "the text and settings, but no vectors," if part.layers == [] else f"{len(part.groups)} groups of vectors"
    say(f"{target} now has {what} from {source.path}, and {result_count} more results.")


def refuse_inside(source: Repository, folder: Path) -> None:
    if not source.is_published and folder.resolve().is_relative_to(source.path):
        raise ProbestoreError(f"{folder} is the store itself, or inside it. Give --to another folder.")


def copy_part(part: StorePart, target: Repository, target_name: str) -> int:
    """Make `target` show what the source shows of this part, and return the number of results that were copied.

    `target_name` is what messages call the target.
    """
    source = part.source
    refuse_clashes(part, target.freeze().snapshot, target_name)
    _require_space(part, target)

    with explaining_removals(part):
        omitted_tasks = _tasks_of_other_text(source, part.tables)
    update = _update_for_target(part, target, omitted_tasks)
    with (
        target.writing(update, announce=False) as writer,
        explaining_removals(part),
        progress("Copying", len(part.groups) + len(part.results)) as advance,
    ):
        writer.prepare()
        writer.activate_names()
        copied_models = weights_by_name(part.groups, part.results).keys()
        writer.record_labels(_labels_to_copy(source, copied_models))
        files.fetch_ahead([table.path(source.path) for table in part.tables])
        for table in part.tables:
            _copy_table(source.path, target.path, table)
        for group in part.groups:
            study_files = extraction_settings.select_files(group, copied_models)
            for name in study_files:
                extraction_settings.copy(source.path, target.path, name, omitted_tasks)
            copy_group(source.path, group, target.path, replace(group, settings=study_files), part.layers_of(group))
            advance(1)
        result_count, results_in_target = _copy_results(part, target, target_name, advance)
        _copy_studies(source, writer, results_in_target, omitted_tasks)
    return result_count


def _require_space(part: StorePart, target: Repository) -> None:
    """Raise unless the target's disk has room for the groups of which it has no vectors yet."""
    new_groups = [group for group in part.groups if not groups.has_shards(group.path(target.path))]
    shortage = target.describe_space_shortage(part.count_bytes(new_groups))
    if shortage:
        raise ProbestoreError(f"{shortage} Copy less, pass --no-vectors, or free some with `probestore prune`.")


@contextmanager
def explaining_removals(part: StorePart) -> Iterator[None]:
    """Replace a `DamageError` by a clearer one, if another command has removed a group or a result meanwhile.

    A query would simply start again. A copy must not, or it could pass off half of a model's work as the whole.
    """
    try:
        yield
    except DamageError:
        for group in part.groups:
            if not files.exists(group.path(part.source.path)):
                raise build_removed_error(group.describe()) from None
        for entry in part.results:
            if not files.exists(entry.folder):
                raise build_removed_error(f"A result of {entry.result.task}") from None
        raise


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


def _update_for_target(part: StorePart, target: Repository, omitted_tasks: Collection[str]) -> Update:
    """Return the update that gives the target the source's current versions of the copied models, texts and imports.

    Each store has a list of the versions that each name has stood for. A name that the source's list lacks is left out.
    So is a split that the target has vectors of, but does not list, and a model that the target lists already.
    """
    source = part.source
    source_versions = source.versions
    target_versions = target.versions
    copied_models = weights_by_name(part.groups, part.results)
    models = {}
    for name, weights in source_versions.current_models.items():
        if name in copied_models and name not in target_versions.models:
            models[name] = _hide_paths(source.path, weights)

    unlisted_in_target = {group.items.name for group in target.groups()} - target_versions.texts.keys()
    texts: dict[SplitName, dict[str, str]] = {}
    for table in part.tables:
        if table.name in source_versions.texts and table.name not in unlisted_in_target:
            texts.setdefault(table.name, {})[table.unit] = table.text_hash

    imports = {}
    for group in part.groups:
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
    part: StorePart, target: Repository, target_name: str, advance: Callable[[float], None]
) -> tuple[int, list[StoredResult]]:
    """Copy the results that the target lacks or has an older copy of, and make it show those that the source shows.

    Return how many were copied, and those of the part's results that the target now has. It gets none whose inputs it
    lacks, such as the similarity of a copied model to one that is left out.
    """
    source = part.source
    target_snapshot = target.freeze().snapshot
    shown_before = {entry.key: entry for entry in target_snapshot.shown(result_folders.read_undamaged(target.path))}
    up_to_date = {entry.result.address for entry in part.results if _is_up_to_date(entry, target.path)}
    missing = [entry for entry in part.results if entry.result.address not in up_to_date]
    files.fetch_ahead([path for entry in missing for path in entry.paths])
    copied_by_task: Counter[str] = Counter()
    results_in_target = []
    # In the order of writing, so that a result comes after those that it was computed from.
    for entry in sorted(part.results, key=lambda entry: entry.written):
        advance(1)
        if entry.result.address in up_to_date:
            results_in_target.append(entry)
        elif target_snapshot.is_current(entry):
            results_in_target.append(entry)
            if not copied_by_task[entry.result.task]:
                _copy_declaration(source.path, target.path, entry.result.task)
            entry.copy_to(target.path)
            copied_by_task[entry.result.task] += 1

    to_activate = []
    for entry in source.snapshot.shown(part.results):
        rival = shown_before.get(entry.key)
        # As with `analyse`, an earlier version of an analysis never displaces a later one.
        if rival and rival.result.version > entry.result.version:
            to_activate.append(rival.result)
        else:
            to_activate.append(entry.result)
    result_folders.activate(target.path, to_activate)
    _warn_of_replaced(target, target_name, [entry for entry in shown_before.values() if entry.result.part == SCORES])
    return copied_by_task.total(), results_in_target


def _is_up_to_date(entry: StoredResult, target_root: Path) -> bool:
    """Return whether the target has a later copy of a result, or this one with any table that was added since."""
    in_target = entry.result.find(target_root)
    if in_target is None or in_target.written < entry.written:
        return False
    return in_target.written > entry.written or set(entry.tables) <= set(in_target.tables)


def _warn_of_replaced(target: Repository, target_name: str, scores_before: Sequence[StoredResult]) -> None:
    """Warn if any of the scores that the target showed before the copy are no longer shown."""
    target_now = target.freeze()
    shown_addresses: set[str] = set()
    for task in {entry.result.task for entry in scores_before}:
        shown_addresses.update(entry.result.address for entry in target_now.intact_results(task))
    replaced_tasks = [entry.result.task for entry in scores_before if entry.result.address not in shown_addresses]
    if replaced_tasks:
        scores = f"{counted(len(replaced_tasks), 'score')} of {join_names(replaced_tasks)}"
        warn(f"{target_name} had {scores} with other settings. Those are now set aside there.")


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
