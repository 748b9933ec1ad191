"""Keeping an analysis's declaration beside its cells, so that they can be shown where it is not installed."""

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from probestore.declarations import views
from probestore.declarations.declaration import Declaration
from probestore.errors import DamageError
from probestore.store import files

_NAME = "analysis.json"


def path(root: Path, task: str) -> Path:
    return root / "results" / files.slug(task) / _NAME


def all_paths(root: Path) -> list[Path]:
    return [task / _NAME for task in files.folders_in(root / "results") if (task / _NAME).exists()]


def read(root: Path, task: str) -> Declaration | None:
    """None if there is none, as in the first release's stores."""
    record = files.read_attributes_if_there(path(root, task))
    return None if record is None else _from_record(record)


def _from_record(record: dict[str, Any]) -> Declaration:
    from pydantic import TypeAdapter

    # A view of a later release is left out, and the rest still shows.
    known = [view for view in record.pop("views") if view["view"] in views.KINDS]
    drawn = tuple(TypeAdapter(views.KINDS[view["view"]]).validate_python(view) for view in known)
    return replace(TypeAdapter(Declaration).validate_python(record), views=drawn)


def write(root: Path, declaration: Declaration) -> None:
    """Store it, unless the store has it already."""
    record = _as_record(declaration)
    with suppress(DamageError):
        if files.digest(files.read_json(path(root, declaration.name))["attributes"]) == files.digest(record):
            return
    files.write_json(path(root, declaration.name), {"attributes": record})


def _as_record(declaration: Declaration) -> dict[str, Any]:
    record = asdict(replace(declaration, describe=None))
    del record["describe"]
    return record | {"views": [{"view": type(view).__name__, **asdict(view)} for view in declaration.views]}
