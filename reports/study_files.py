"""The study files that make a report's results again, from the records of the commands that made them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from probestore.common.errors import listing
from probestore.core.resources.models import hub_id
from probestore.store.records import IN_MEMORY, StoredResult, StudyRecord, Weights
from probestore.store.repository import Repository

Settings = dict[str, Any]
_UNSAID = "PATH_TO_FILL_IN"


def study_files(repository: Repository, tasks: Sequence[str], folder: Path) -> dict[str, str]:
    """Return the text of each file, by its name. `folder` is where they will be."""
    records, left_out = _covering(
        repository, [entry for task in tasks for entry in _recorded_results(repository, task)]
    )
    labels, current = repository.model_labels(), repository.versions.current_models
    studies = [repository.with_paths_from(folder, _as_study(record, labels, current), _UNSAID) for record in records]
    texts = list(map(tomli_w.dumps, studies))
    names = ["study.toml", *(f"study-{number}.toml" for number in range(2, len(studies) + 1))]
    notes = ["`probestore run --study FILE --store NEW_FOLDER --out NEW_FOLDER-report` makes these results again."]
    if not studies:
        notes = ["No study file can make the results of this report again."]
    if names[1:]:
        notes.append(
            f"Several commands made them, so run each of these on that one store: {listing(names, len(names))}."
        )
    if any(_UNSAID in text for text in texts):
        notes.append(
            f"Replace each {_UNSAID} first. It stands for a folder that is private, or holds other weights now."
        )
    notes += [f"Some or all of {listing(left)} is left out, as {reason}." for reason, left in left_out.items()]
    heading = "".join(f"# {' '.join(note.split())}\n" for note in notes)
    return {name: heading + text for name, text in zip(names, texts or [""], strict=True)}


def _recorded_results(repository: Repository, task: str) -> list[StoredResult]:
    """List a task's scores or, where a command ran a model for them, what the model gave."""
    scores = repository.scores(task)
    if repository.declaration(task).command == "analyse":
        return scores
    return [source for entry in scores for source in entry.sources(repository.path) or [entry]]


def _covering(repository: Repository, shown: Iterable[StoredResult]) -> tuple[list[StudyRecord], dict[str, list[str]]]:
    """Choose few records that give the results, in the order to run them in. Also say what none gives, and why."""
    waiting = {entry.result.address: entry for entry in shown}
    chosen: list[tuple[float, StudyRecord]] = []
    left_out: dict[str, list[str]] = {}
    records = repository.studies()
    while records := [record for record in records if not waiting.keys().isdisjoint(record.results)]:
        record = max(records, key=lambda record: (not record.obstacle, len(waiting.keys() & set(record.results))))
        given = [waiting.pop(address) for address in record.results if address in waiting]
        if record.obstacle:
            left_out.setdefault(record.obstacle, []).extend(entry.result.task for entry in given)
        else:
            chosen.append((max(entry.activated for entry in given), record.narrowed(given)))
    for task in dict.fromkeys(entry.result.task for entry in waiting.values()):
        command = repository.declaration(task).command
        reason = f"its command was not recorded. Repeating that `probestore {command}` records it"
        left_out.setdefault(reason, []).append(task)
    return [record for _, record in sorted(chosen, key=lambda pair: pair[0])], left_out


def _as_study(record: StudyRecord, labels: dict[str, str], current: dict[str, Weights]) -> Settings:
    located = {}
    for name, table in record.models.items():
        # A folder may have moved since, or have been overwritten.
        folder = current[name].folder if name in current else ""
        located[name] = table if folder in ("", IN_MEMORY) else table | {"path": folder}
    models = _with_series(located)
    for name, table in models.items():
        if hub_id(name) in labels:
            table["label"] = labels[hub_id(name)]
    # A command with a table of its own reads one corpus, which then stands at the top.
    corpora = {"corpora": record.corpora} if record.command == "analyse" else record.corpora[0]
    return {"models": list(models), "model": models, **record.settings, **corpora}


def _with_series(models: dict[str, Settings]) -> dict[str, Settings]:
    """Let checkpoints share their series's table, unless a model has that name."""
    tables: dict[str, Settings] = {}
    for name, facts in sorted(models.items()):
        table = dict(facts)
        series, step = table.pop("series", ""), table.pop("step", None)
        if series and series not in models:
            path = table.pop("path")
            tables.setdefault(series, table | {"steps": {}})["steps"][str(step)] = path
        else:
            tables[name] = table
    return tables
