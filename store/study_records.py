"""The resolved study of each command that scored something. A report's study files are made from these."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from probestore.common.errors import DamageError
from probestore.store import checksums, files
from probestore.store.hashing import digest
from probestore.store.results.result import StoredResult
from probestore.store.results.slots import MODEL_DIMENSIONS

FOLDER = "studies"
_NAME = re.compile(r"[0-9a-f]{16}\.json")
Settings = dict[str, Any]


@dataclass(frozen=True)
class StudyRecord:
    """What one command was asked for. Paths are as `locations.portable` writes them."""

    command: str
    results: list[str]  # The addresses of its scores or, for a command that runs a model, of what that gave.
    models: dict[str, Settings] = field(default_factory=dict)  # As `[model.NAME]` tables, with any series and step.
    corpora: list[Settings] = field(default_factory=list)  # Each with its tasks and languages.
    settings: Settings = field(default_factory=dict)
    obstacle: str = ""  # Why no study file can make these again, if none can. All else is then empty.

    def narrowed(self, results: Iterable[StoredResult]) -> "StudyRecord":
        """Keep only those of its results, models and tasks that are among `results`."""
        given = set(self.results)
        kept_results = [entry.result for entry in results if entry.result.address in given]
        models = {result.slot.values.get(name) for result in kept_results for name in MODEL_DIMENSIONS}
        tasks = {result.task for result in kept_results}
        corpora = []
        for corpus in self.corpora:
            if kept := [task for task in corpus["tasks"] if task in tasks]:
                corpora.append(corpus | {"tasks": kept})
        return replace(
            self,
            results=sorted(result.address for result in kept_results),
            models={name: table for name, table in self.models.items() if name in models},
            corpora=corpora,
        )


def all_paths(root: Path) -> list[Path]:
    return [root / FOLDER / name for name in files.names_in(root / FOLDER) if _NAME.fullmatch(name)]


def read_all(root: Path) -> dict[Path, StudyRecord]:
    found = {}
    for path in all_paths(root):
        with suppress(DamageError):  # `verify` reports it, unless a writer has just taken it away.
            found[path] = StudyRecord(**checksums.read_json(path)["attributes"])
    return found


def missing(root: Path, records: Iterable[StudyRecord]) -> list[StudyRecord]:
    """Keep the records whose results no single stored one gives as well."""
    stored = list(read_all(root).values())
    found = []
    for record in records:
        # One whose data has moved since no longer runs.
        alike = (old for old in stored if _data_of(record) <= _data_of(old))
        if record.results and not any(_serves_for(old, record) for old in alike):
            found.append(record)
    return found


def _data_of(record: StudyRecord) -> set[str]:
    return {corpus.get("data", "") for corpus in record.corpora}


def write(root: Path, records: Iterable[StudyRecord]) -> None:
    """Store records, and delete those that they make needless."""
    stored = read_all(root)
    for record in records:
        own_path = root / FOLDER / f"{digest(asdict(record))}.json"
        checksums.write_json(own_path, {"attributes": asdict(record)})
        for path, old in stored.items():
            if path != own_path and _serves_for(record, old):
                files.delete(path)


def _serves_for(wide: StudyRecord, narrow: StudyRecord) -> bool:
    return set(narrow.results) <= set(wide.results) and wide.obstacle in ("", narrow.obstacle)


def keep_only(root: Path, stored: set[str]) -> None:
    """Delete the records that give none of these results."""
    for path, record in read_all(root).items():
        if stored.isdisjoint(record.results):
            files.delete(path)
    files.delete_if_empty(root / FOLDER, root)
