"""Noticing that a series holds two runs. It keeps what a Trainer has deleted, so a new run can join an old one."""

from collections.abc import Mapping
from pathlib import Path

from probestore.errors import listing
from probestore.messages import warn
from probestore.store import settings
from probestore.store.holders import Holders, Weights


def warn_of_other_runs(root: Path, models: Mapping[str, Weights]) -> None:
    """`models` are those of a command."""
    names = Holders.read(root)
    for series in dict.fromkeys(weights.lineage.series for weights in models.values()):
        given = {name: weights for name, weights in models.items() if weights.lineage.series == series}
        stored = {name: names.models[name][0] for name in names.members(series)}
        left = [name for name in stored if name not in given]
        if left and _is_another_run(root, given, stored):
            warn(
                f"The series {series} also holds {listing(left, 4)}, which may be from another run. If so, `probestore "
                "remove` those, or give this run a name of its own with NAME=PATH."
            )


def _is_another_run(root: Path, given: Mapping[str, Weights], stored: Mapping[str, Weights]) -> bool:
    if any(name in stored and stored[name].revision != weights.revision for name, weights in given.items()):
        return True
    left = [weights for name, weights in stored.items() if name not in given and weights.folder]
    runs = {Path(weights.folder).parent for weights in given.values()}
    if len(runs) == 1 and any(Path(old.folder).parent not in runs for old in left):
        return True
    # Within one run, no step is saved after a later one has been deleted.
    deleted = [old.lineage.step or 0 for old in left if not settings.located(root, old.folder).exists()]
    new = (weights.lineage.step or 0 for name, weights in given.items() if name not in stored)
    return any(step < max(deleted, default=0) for step in new)
