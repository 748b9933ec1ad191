"""Warn when the checkpoints of two training runs may be stored as one series.

A *series* is the checkpoints of one run, stored under the name of the run's folder. The store (the folder of vectors
and results) keeps a checkpoint's work after transformers' Trainer has deleted the checkpoint. So a new run in a folder
of the same name can join an old run's checkpoints unnoticed.
`Extraction.announce` calls `warn_of_other_runs` before anything is written.

A `Weights` record identifies one version of a model. Its `revision` is a hub commit or a hash of the files, and its
`lineage` gives the series and the training step.
"""

from collections.abc import Mapping
from pathlib import Path

from probestore.common.errors import join_names
from probestore.common.messages import warn
from probestore.store.records import Weights
from probestore.store.repository import Repository

_NAMES_TO_LIST = 4


def warn_of_other_runs(repository: Repository, models: Mapping[str, Weights]) -> None:
    """Warn for each series among a command's `models` that also has stored checkpoints from what seems another run."""
    versions = repository.versions
    for series in dict.fromkeys(weights.lineage.series for weights in models.values()):
        in_command = {name: weights for name, weights in models.items() if weights.lineage.series == series}
        in_store = {name: versions.models[name][0] for name in versions.members(series)}  # The current versions.
        only_in_store = [name for name in in_store if name not in in_command]
        if only_in_store and _seems_another_run(repository, in_command, in_store):
            warn(
                f"The series {series} also holds {join_names(only_in_store, _NAMES_TO_LIST)}, "
                "which may be from another run. If so, give this run a name of its own with NAME=PATH."
            )


def _seems_another_run(
    repository: Repository, in_command: Mapping[str, Weights], in_store: Mapping[str, Weights]
) -> bool:
    """Return whether a series' checkpoints in the command and in the store show one of three signs of two runs."""
    # First sign: a checkpoint of the same name now has other weights.
    for name, weights in in_command.items():
        if name in in_store and in_store[name].revision != weights.revision:
            return True

    run_folders = _find_run_folders(repository, in_command)
    last_deleted_step = 0
    for name, weights in in_store.items():
        folder = repository.folder_of(weights.folder)
        if name in in_command or not folder:  # A checkpoint on the hub has no folder.
            continue
        # Second sign: a stored checkpoint came from another run's folder. That folder must exist: paths are recorded
        # relative to the store, so after the store has moved they lead nowhere, and tell nothing.
        if len(run_folders) == 1 and folder.parent not in run_folders and folder.parent.exists():
            return True
        if folder.parent in run_folders and not folder.exists():
            last_deleted_step = max(last_deleted_step, weights.lineage.step or 0)

    # Third sign: a new checkpoint is earlier than a deleted one. Within one run, the earliest are deleted first.
    # So if checkpoint-2000 is gone and checkpoint-500 is new, training seems to have started again.
    new_steps = [weights.lineage.step or 0 for name, weights in in_command.items() if name not in in_store]
    return any(step < last_deleted_step for step in new_steps)


def _find_run_folders(repository: Repository, checkpoints: Mapping[str, Weights]) -> set[Path]:
    """Return the folders that hold these checkpoints' folders. Checkpoints on the hub have none."""
    folders = [repository.folder_of(weights.folder) for weights in checkpoints.values()]
    return {folder.parent for folder in folders if folder}
