"""Choose and fill the folders that `finetune` saves its models in, so that no run overwrites another's model.

Each training run stores its predictions as a *result*. The result's *address* is its path among the stored results,
made from a hash of all that determines it, so it identifies the run. A marker file in each model folder holds that
address.

When a run with other settings needs the same folder, the old model is moved to `.earlier/`. It comes back from there if
its run is repeated. A folder with no marker is the user's own, and is never touched.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from probestore.common.errors import ProbestoreError
from probestore.common.messages import say
from probestore.store.hashing import digest
from probestore.store.records import Result, StoredResult

_MARKER_FILE = "finetuned-by-probestore"


@dataclass(frozen=True)
class ModelFolder:
    """The folder for one run's model. It may not exist yet, or may still hold an earlier run's model."""

    path: Path
    run_address: str

    @property
    def workspace(self) -> Path:
        """A folder `.NAME.HASH` beside `path` for training's checkpoints, from which an interrupted run goes on."""
        return self.path.with_name(f".{self.path.name}.{digest(self.run_address)}")

    @property
    def holds_run(self) -> bool:
        """Whether this run's model is in the folder now."""
        return _read_marker(self.path) == self.run_address

    def restore(self) -> bool:
        """Move this run's model back from `.earlier/`, if it is there. Return whether the folder now holds it."""
        moved_aside = self._path_aside(self.run_address)
        if not self.holds_run and _read_marker(moved_aside) == self.run_address:
            self.move_in(moved_aside)
        return self.holds_run

    def move_in(self, saved_model: Path) -> None:
        """Mark the folder `saved_model` as this run's, and rename it to `path`. Any model there is moved aside."""
        (saved_model / _MARKER_FILE).write_text(self.run_address, "utf-8")
        earlier_run = _read_marker(self.path)
        if earlier_run:
            aside = self._path_aside(earlier_run)
            aside.parent.mkdir(exist_ok=True)
            self.path.rename(aside)
            say(f"The model that was in {self.path} is now in {aside}.")
        saved_model.rename(self.path)

    def _path_aside(self, run_address: str) -> Path:
        """Return where a run's model is kept while another run's is in this folder."""
        return self.path.parent / ".earlier" / f"{self.path.name}-{digest(run_address)[:8]}"


def choose_folder(result: Result, default_path: Path, stored_runs: Iterable[StoredResult]) -> ModelFolder:
    """Return the folder for the run that gives `result`. Raise if a folder of the user's is in its place.

    The first seed to be trained gets `default_path`. Any other gets that name with `-seedN` added.
    """
    seed = result.settings["seed"]
    seed_by_address = {run.result.address: run.result.settings["seed"] for run in stored_runs}
    seed_by_address[result.address] = seed
    run_in_default = _read_marker(default_path)
    # It is taken if it holds another seed's model. A model whose run is not in the store counts as seed 0.
    is_default_taken = bool(run_in_default) and seed_by_address.get(run_in_default, 0) != seed
    path_with_seed = default_path.with_name(f"{default_path.name}-seed{seed}")
    path = path_with_seed if is_default_taken or _read_marker(path_with_seed) else default_path
    if path.exists() and not _read_marker(path):
        raise ProbestoreError(f"{path} exists and was not written by finetune. Move it, or give another --out.")
    return ModelFolder(path, result.address)


def _read_marker(folder: Path) -> str:
    """Return the address of the run that wrote a folder, or "" if `finetune` did not write it."""
    marker = folder / _MARKER_FILE
    return marker.read_text("utf-8") if marker.is_file() else ""
