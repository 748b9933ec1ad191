"""The folders that fine-tuning writes. No run overwrites another's."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from probestore.common.errors import ProbestoreError
from probestore.common.messages import say
from probestore.store.hashing import digest
from probestore.store.records import Result, StoredResult

# Holds the address of the run that wrote a model folder, and so marks it as ours.
_RECORD = "finetuned-by-probestore"


def _run_in(folder: Path) -> str:
    return (folder / _RECORD).read_text("utf-8") if (folder / _RECORD).is_file() else ""


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    run: str

    @classmethod
    def of(cls, cell: Result, plain: Path, runs: Iterable[StoredResult]) -> "ModelFolder":
        """The first seed to be trained gets the `plain` name, and the others say theirs."""
        seed = cell.settings["seed"]
        seeded = plain.with_name(f"{plain.name}-seed{seed}")
        seeds = {run.result.address: run.result.settings["seed"] for run in runs} | {cell.address: seed}
        is_taken = _run_in(plain) and seeds.get(_run_in(plain), 0) != seed
        path = seeded if is_taken or _run_in(seeded) else plain
        if path.exists() and not _run_in(path):
            raise ProbestoreError(f"{path} exists and was not written by finetune. Move it, or give another --out.")
        return cls(path, cell.address)

    @property
    def workspace(self) -> Path:
        return self.path.with_name(f".{self.path.name}.{digest(self.run)}")

    @property
    def holds_run(self) -> bool:
        return _run_in(self.path) == self.run

    def _aside(self, run: str) -> Path:
        return self.path.parent / ".earlier" / f"{self.path.name}-{digest(run)[:8]}"

    def bring_back(self) -> bool:
        """Whether this run's model is there, or was set aside and is now."""
        if not self.holds_run and _run_in(self._aside(self.run)) == self.run:
            self.fill_from(self._aside(self.run))
        return self.holds_run

    def fill_from(self, source: Path) -> None:
        (source / _RECORD).write_text(self.run, "utf-8")
        if earlier := _run_in(self.path):
            self._aside(earlier).parent.mkdir(exist_ok=True)
            self.path.rename(self._aside(earlier))
            say(f"The model that was in {self.path} is now in {self._aside(earlier)}.")
        source.rename(self.path)
