"""Keep a record of the study (models, corpora and settings) behind each command that scored something.

Each record is one JSON file in the store's folder `studies`. A report makes study files (settings in TOML) from them,
with which anyone can compute the report's results again. A result is a stored folder of an analysis's tables, and is
named by its address, which is its path within a store. `root` is the store's folder.
"""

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
_FILE_NAME = re.compile(r"[0-9a-f]{16}\.json")
Settings = dict[str, Any]


@dataclass(frozen=True)
class StudyRecord:
    """What one command was asked for, and which results it gave. No path in it is absolute."""

    command: str
    results: list[str]  # The addresses of its scores or, for a command that runs a model, of that model's output.
    models: dict[str, Settings] = field(default_factory=dict)  # As `[model.NAME]` tables, with any training step.
    corpora: list[Settings] = field(default_factory=list)  # Each with its tasks and languages.
    settings: Settings = field(default_factory=dict)
    # Why no study file can make these results again, if none can. The models, corpora and settings are then empty.
    obstacle: str = ""

    def restrict_to(self, results: Iterable[StoredResult]) -> "StudyRecord":
        """Return this record with only the results that are among `results`, and their models, corpora and tasks."""
        addresses = set(self.results)
        shared_results = [entry.result for entry in results if entry.result.address in addresses]
        models: set[str | None] = set()
        tasks = set()
        corpus_names = set()
        for result in shared_results:
            # A slot says what a result is about. It can name two models, as `model` and `other_model`.
            models.update(result.slot.values.get(name) for name in MODEL_DIMENSIONS)
            tasks.add(result.task)
            corpus_names.add(result.slot.corpus)
        corpora = []
        for corpus in self.corpora:
            corpus_tasks = [task for task in corpus["tasks"] if task in tasks]
            # The table of `generate` names no corpus, and a plug-in's results need not name theirs.
            is_unnamed = "corpus" not in corpus or "" in corpus_names
            if corpus_tasks and (is_unnamed or corpus["corpus"] in corpus_names):
                corpora.append(corpus | {"tasks": corpus_tasks})
        return replace(
            self,
            results=sorted(result.address for result in shared_results),
            models={name: settings for name, settings in self.models.items() if name in models},
            corpora=corpora,
        )


def all_paths(root: Path) -> list[Path]:
    return [root / FOLDER / name for name in files.names_in(root / FOLDER) if _FILE_NAME.fullmatch(name)]


def read_all(root: Path) -> dict[Path, StudyRecord]:
    """Return every stored record by its file, skipping damaged ones."""
    records = {}
    for path in all_paths(root):
        with suppress(DamageError):  # `verify` reports the damage, unless a writer has just removed the file.
            records[path] = StudyRecord(**checksums.read_json(path)["attributes"])
    return records


def find_missing(root: Path, records: Iterable[StudyRecord]) -> list[StudyRecord]:
    """Return the records that are worth storing: those with results that no single stored record covers."""
    stored = list(read_all(root).values())
    missing = []
    for record in records:
        # Count only the stored studies that name the same places for their data. If the data has moved, a study with
        # the old path can no longer be run.
        runnable = [old for old in stored if _data_locations(record) <= _data_locations(old)]
        if record.results and not any(_covers(old, record) for old in runnable):
            missing.append(record)
    return missing


def _data_locations(record: StudyRecord) -> set[str]:
    return {corpus.get("data", "") for corpus in record.corpora}


def _covers(wide: StudyRecord, narrow: StudyRecord) -> bool:
    """Return whether `wide` gives all the results of `narrow`, and has either no `obstacle` or the same one."""
    return set(narrow.results) <= set(wide.results) and wide.obstacle in ("", narrow.obstacle)


def write(root: Path, records: Iterable[StudyRecord]) -> None:
    """Store records, and delete the stored ones that they cover."""
    stored = read_all(root)
    for record in records:
        new_path = root / FOLDER / f"{digest(asdict(record))}.json"
        checksums.write_json(new_path, {"attributes": asdict(record)})
        for old_path, old in stored.items():
            if old_path != new_path and _covers(record, old):
                files.delete(old_path)


def keep_only(root: Path, addresses: set[str]) -> None:
    """Delete the records that give none of the results at these addresses."""
    for path, record in read_all(root).items():
        if addresses.isdisjoint(record.results):
            files.delete(path)
    files.delete_if_empty(root / FOLDER, root)
