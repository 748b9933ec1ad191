"""Store an analysis's declaration beside its results, so that they can be shown where the analysis is not installed.

A declaration is what an analysis says about itself: its version, dimensions, metrics, warnings and views. It is kept in
`results/<task>/analysis.json`, under the store's folder `root`. A view describes one figure or table of the report.

Some analyses serve a whole family of tasks, as probing serves every task that a user declares. The declaration of such
an analysis has `recognised_by`: a key that is in the notes (the facts kept beside the tables) of all its results.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

from probestore.common.errors import DamageError
from probestore.declarations import views
from probestore.declarations.declaration import Declaration
from probestore.store import checksums, files
from probestore.store.hashing import digest, slug
from probestore.store.results import result_folders
from probestore.store.results.result import SAMPLED, SCORES, StoredResult
from probestore.store.results.score_columns import DESCRIPTIVE

_FILE_NAME = "analysis.json"


def path(root: Path, task: str) -> Path:
    return root / "results" / slug(task) / _FILE_NAME


def all_paths(root: Path) -> list[Path]:
    paths = [task_folder / _FILE_NAME for task_folder in files.folders_in(root / "results")]
    return [file for file in paths if files.exists(file)]


def read(root: Path, task: str) -> Declaration | None:
    """Return a task's stored declaration, or None if it has none. A built-in analysis can do without one."""
    record = checksums.read_attributes_if_there(path(root, task))
    return None if record is None else _from_record(record)


def write(root: Path, declaration: Declaration) -> None:
    checksums.write_json(path(root, declaration.name), {"attributes": _as_record(declaration)})


def is_stored(root: Path, declaration: Declaration) -> bool:
    """Return whether the store holds exactly this declaration."""
    with suppress(DamageError):  # The file is missing or damaged.
        stored = checksums.read_json(path(root, declaration.name))["attributes"]
        return digest(stored) == digest(_as_record(declaration))
    return False


def _as_record(declaration: Declaration) -> dict[str, Any]:
    """Return a declaration as JSON can hold it: without its function `describe`, and with each view's class name."""
    record = asdict(replace(declaration, describe=None))
    del record["describe"]
    record["views"] = [{"view": type(view).__name__, **asdict(view)} for view in declaration.views]
    return record


@cache
def _validator(kind: type) -> Any:
    """Return pydantic's validator for a class. Building one takes far longer than using it."""
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def _from_record(record: dict[str, Any]) -> Declaration:
    """Undo `_as_record`."""
    known_views = []
    for view in record.pop("views"):
        # A kind of view from a later release is left out, so that the rest can still be shown.
        if view["view"] in views.KINDS:
            view_class: type = views.KINDS[view["view"]]
            known_views.append(_validator(view_class).validate_python(view))
    declaration = _validator(Declaration).validate_python(record)
    return replace(declaration, views=tuple(known_views))


def choose(root: Path, task: str, installed_analyses: Mapping[str, Declaration]) -> Declaration:
    """Return the declaration to use for a task: as a rule the installed analysis's, unless the stored one is newer.

    If there is neither, guess one from the task's results.
    """
    stored = read(root, task)
    installed = installed_analyses.get(task)
    if installed and not installed.recognised_by and (stored is None or stored.recognised_by):
        # A user may have declared a probing task, and a later release added an analysis of the same name. The stored
        # results are then the probing task's, so prefer its declaration.
        installed = _declaration_from_family(root, task, stored, installed_analyses) or installed
    if installed and stored and stored.recognised_by and installed.version == stored.version:
        # The user's settings may have given the task another metric, or another to choose its best layer (`chosen_by`).
        return _with_stored_metrics(installed, stored)
    if installed and (stored is None or installed.version >= stored.version):
        return installed
    if stored and not stored.recognised_by:
        return stored
    return _declaration_from_family(root, task, stored, installed_analyses) or stored or _guess_declaration(root, task)


def _with_stored_metrics(installed: Declaration, stored: Declaration) -> Declaration:
    """Return the installed declaration with the stored metrics, in its wording where they have none."""
    metrics = []
    for metric in stored.metrics:
        today = installed.metric(metric.name)
        metrics.append(
            replace(metric, statement=metric.statement or today.statement, called=metric.called or today.called)
        )
    return replace(installed, metrics=tuple(metrics), chosen_by=stored.chosen_by)


def _declaration_from_family(
    root: Path, task: str, stored: Declaration | None, installed_analyses: Mapping[str, Declaration]
) -> Declaration | None:
    """Return the declaration of the installed analysis that made a user's task, adapted to that task.

    No analysis is installed under such a task's name, but the notes of its results show which one made them. Return
    None if no installed analysis recognises them, or if the stored declaration is newer.
    """
    entry = _find_any_scores(root, task)
    notes = entry.raw_notes if entry else {}
    for family in installed_analyses.values():
        if family.recognised_by not in notes:
            continue
        if stored is None:
            return _adapt(family, task)
        adapted = replace(_adapt(family, task), title=stored.title, finding=stored.finding)
        if family.version == stored.version:
            return _with_stored_metrics(adapted, stored)
        if family.version > stored.version:
            return adapted
    return None


def _adapt(family: Declaration, task: str) -> Declaration:
    """Return a built-in task's declaration under another task's name, without the wording that fits only the first."""
    metrics = tuple(replace(metric, statement="") for metric in family.metrics)
    finding = replace(family.finding, question="") if family.finding else None
    return replace(family, name=task, title=task, metrics=metrics, finding=finding)


def _find_any_scores(root: Path, task: str) -> StoredResult | None:
    """Return any one of a task's stored scores, from all of train or from a sample of it, or None."""
    part_folders = [result_folders.part_folder(root, task, part) for part in (SCORES, SAMPLED)]
    return result_folders.find_any(root, part_folders)


def _guess_declaration(root: Path, task: str) -> Declaration:
    """Make up a declaration whose dimensions are the identifying columns of one of the task's stored scores."""
    entry = _find_any_scores(root, task)
    if entry is None:
        return Declaration.guess(task, [])
    columns = list(entry.slot.values)  # The names of what the result is about, such as model and layer.
    if SCORES in entry.tables:
        columns += [name for name in entry.read(SCORES) if name not in DESCRIPTIVE and name not in columns]
    return Declaration.guess(task, columns)
