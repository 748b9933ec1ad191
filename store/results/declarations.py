"""Keeping an analysis's declaration beside its results, so that they can be shown where it is not installed."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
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

_NAME = "analysis.json"


def path(root: Path, task: str) -> Path:
    return root / "results" / slug(task) / _NAME


def all_paths(root: Path) -> list[Path]:
    return [task / _NAME for task in files.folders_in(root / "results") if files.exists(task / _NAME)]


def read(root: Path, task: str) -> Declaration | None:
    """Return the stored declaration, or None. A built-in analysis can do without one."""
    record = checksums.read_attributes_if_there(path(root, task))
    return None if record is None else _from_record(record)


def _from_record(record: dict[str, Any]) -> Declaration:
    from pydantic import TypeAdapter

    # A view of a later release is left out, and the rest still shows.
    known = [view for view in record.pop("views") if view["view"] in views.KINDS]
    drawn = tuple(TypeAdapter(views.KINDS[view["view"]]).validate_python(view) for view in known)
    return replace(TypeAdapter(Declaration).validate_python(record), views=drawn)


def is_stored(root: Path, declaration: Declaration) -> bool:
    with suppress(DamageError):
        stored = checksums.read_json(path(root, declaration.name))["attributes"]
        return digest(stored) == digest(_as_record(declaration))
    return False


def write(root: Path, declaration: Declaration) -> None:
    checksums.write_json(path(root, declaration.name), {"attributes": _as_record(declaration)})


def _as_record(declaration: Declaration) -> dict[str, Any]:
    record = asdict(replace(declaration, describe=None))
    del record["describe"]
    return record | {"views": [{"view": type(view).__name__, **asdict(view)} for view in declaration.views]}


def in_force(root: Path, task: str, installed_analyses: Mapping[str, Declaration]) -> Declaration:
    """Return the installed analysis's declaration, unless the stored one is newer; with neither, a guess."""
    stored, installed = read(root, task), installed_analyses.get(task)
    if installed and not installed.recognised_by and (stored is None or stored.recognised_by):
        # A user's task can be older than the built-in analysis of that name.
        installed = _of_a_family(root, task, stored, installed_analyses) or installed
    if installed and stored and stored.recognised_by and installed.version == stored.version:
        # A study may have given the task another metric, or another rule for its best layer.
        return replace(installed, metrics=stored.metrics, chosen_by=stored.chosen_by)
    if installed and (stored is None or installed.version >= stored.version):
        return installed
    if stored and not stored.recognised_by:
        return stored
    return _of_a_family(root, task, stored, installed_analyses) or stored or _guess(root, task)


def _of_a_family(
    root: Path, task: str, stored: Declaration | None, installed_analyses: Mapping[str, Declaration]
) -> Declaration | None:
    """A study's own task is installed under no name, but its results show which analysis made them."""
    entry = _any_scores(root, task)
    marks = entry.recorded if entry else {}
    for family in installed_analyses.values():
        if family.recognised_by in marks and (stored is None or family.version >= stored.version):
            if stored and stored.version == family.version:
                return replace(
                    family, name=task, title=stored.title, metrics=stored.metrics, chosen_by=stored.chosen_by
                )
            return replace(family, name=task, title=stored.title if stored else task)
    return None


def _any_scores(root: Path, task: str) -> StoredResult | None:
    parts = [result_folders.part_folder(root, task, part) for part in (SCORES, SAMPLED)]
    return result_folders.any_in(root, parts)


def _guess(root: Path, task: str) -> Declaration:
    entry = _any_scores(root, task)
    columns = list(entry.slot.values) if entry else []
    if entry and SCORES in entry.tables:
        columns += [name for name in entry.read(SCORES) if name not in DESCRIPTIVE and name not in columns]
    return Declaration.guess(task, columns)
