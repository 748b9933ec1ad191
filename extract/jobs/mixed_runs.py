"""Noticing that a series holds two runs. It keeps what a Trainer has deleted, so a new run can join an old one."""

from collections.abc import Mapping

from probestore.common.errors import listing
from probestore.common.messages import warn
from probestore.store.records import Weights
from probestore.store.repository import Repository


def warn_of_other_runs(repository: Repository, models: Mapping[str, Weights]) -> None:
    """`models` are those of a command."""
    names = repository.versions
    for series in dict.fromkeys(weights.lineage.series for weights in models.values()):
        given = {name: weights for name, weights in models.items() if weights.lineage.series == series}
        stored = {name: names.models[name][0] for name in names.members(series)}
        left = [name for name in stored if name not in given]
        if left and _is_another_run(repository, given, stored):
            warn(
                f"The series {series} also holds {listing(left, 4)}, which may be from another run. If so, give "
                "this run a name of its own with NAME=PATH."
            )


def _is_another_run(repository: Repository, given: Mapping[str, Weights], stored: Mapping[str, Weights]) -> bool:
    if any(name in stored and stored[name].revision != weights.revision for name, weights in given.items()):
        return True
    runs = {folder.parent for weights in given.values() if (folder := repository.folder_of(weights.folder))}
    deleted = []
    for old in (weights for name, weights in stored.items() if name not in given):
        # Paths are recorded from the store, so after it has moved they lead nowhere, and tell nothing.
        folder = repository.folder_of(old.folder)
        if folder and len(runs) == 1 and folder.parent not in runs and folder.parent.exists():
            return True
        if folder and folder.parent in runs and not folder.exists():
            deleted.append(old.lineage.step or 0)
    # Within one run, no step is saved after a later one has been deleted.
    new = (weights.lineage.step or 0 for name, weights in given.items() if name not in stored)
    return any(step < max(deleted, default=0) for step in new)
