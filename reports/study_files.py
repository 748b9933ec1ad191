"""Write the study files (TOML) with which `probestore run` makes a report's results again.

Each command leaves a `StudyRecord` in the store, with its settings and the addresses of the results that it gave. This
module picks a few records that together give the report's results, and turns each into a study file. A record with an
`obstacle`, such as a model that existed only in memory, cannot be repeated from a file.

A *study* is the settings of a run. The *store* is the folder of results, which a `Repository` reads. A result's
*address* is a hash of all that determines it. A *series* is the checkpoints of one training run.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from probestore.common.errors import join_names
from probestore.core.resources.models import hub_id
from probestore.store.records import IN_MEMORY, StoredResult, StudyRecord, Weights
from probestore.store.repository import Repository

Settings = dict[str, Any]  # A table of a study file.
_PATH_PLACEHOLDER = "PATH_TO_FILL_IN"


def make_study_files(repository: Repository, tasks: Sequence[str], folder: Path) -> dict[str, str]:
    """Return the text of each study file for these tasks, by its name. Paths in them are relative to `folder`."""
    results = []
    for task in tasks:
        results += _list_recorded_results(repository, task)
    records, tasks_left_out = _choose_records(repository, results)

    labels = repository.model_labels()
    texts = []
    for record in records:
        study = _make_study(record, labels, repository.versions.current_models)
        texts.append(tomli_w.dumps(repository.relocate_paths(folder, study, _PATH_PLACEHOLDER)))

    names = ["study.toml"] + [f"study-{number}.toml" for number in range(2, len(texts) + 1)]
    header = _write_header(names, texts, tasks_left_out)
    if not texts:
        return {names[0]: header}
    return {name: header + text for name, text in zip(names, texts, strict=True)}


def _write_header(names: Sequence[str], texts: Sequence[str], tasks_left_out: dict[str, list[str]]) -> str:
    """Return the comments that open every study file: how to run the files, and what they leave out."""
    if texts:
        notes = ["`probestore run --study FILE --store NEW_FOLDER --out NEW_FOLDER-report` makes these results again."]
    else:
        notes = ["No study file can make the results of this report again."]
    if len(names) > 1:
        all_names = join_names(names, len(names))
        notes.append(f"Several commands made them, so run each of these on that one store: {all_names}.")
    if any(_PATH_PLACEHOLDER in text for text in texts):
        notes.append(
            f"Replace each {_PATH_PLACEHOLDER} first. It stands for a folder that is private, or holds other weights "
            "now."
        )
    for reason, tasks in tasks_left_out.items():
        notes.append(f"Some or all of {join_names(tasks)} is left out, as {reason}.")
    # A line break inside a note would end its comment.
    return "".join(f"# {' '.join(note.split())}\n" for note in notes)


def _list_recorded_results(repository: Repository, task: str) -> list[StoredResult]:
    """List a task's results of the kind whose addresses a `StudyRecord` holds.

    For `analyse` those are its scores. For a command that runs a model, such as `generate`, they are the model's
    outputs, from which the scores were computed.
    """
    scores = repository.scores(task)
    if repository.declaration(task).command == "analyse":
        return scores
    outputs = []
    for result in scores:
        outputs += result.read_sources(repository.path) or [result]
    return outputs


def _choose_records(
    repository: Repository, results: Iterable[StoredResult]
) -> tuple[list[StudyRecord], dict[str, list[str]]]:
    """Choose a few records that give the results, greedily: repeatable records first, and then those that give most.

    Returns the records in the order to run them, each narrowed to the results that it was chosen for. Also returns the
    tasks that cannot be made again in full, in a dict whose keys are the reasons.
    """
    uncovered = {stored.result.address: stored for stored in results}

    def count_uncovered(record: StudyRecord) -> int:
        return len(uncovered.keys() & set(record.results))

    timed_records: list[tuple[float, StudyRecord]] = []
    tasks_left_out: dict[str, list[str]] = {}
    useful_records = [record for record in repository.studies() if count_uncovered(record)]
    while useful_records:
        best = max(useful_records, key=lambda record: (not record.obstacle, count_uncovered(record)))
        covered = [uncovered.pop(address) for address in best.results if address in uncovered]
        if best.obstacle:
            tasks_left_out.setdefault(best.obstacle, []).extend(stored.result.task for stored in covered)
        else:
            # `activated` is the time when a result was written, or when a command last asked for it. Of two results for
            # the same model, language and so on, the store shows the later, so the files run in order of time.
            last_activated = max(stored.activated for stored in covered)
            timed_records.append((last_activated, best.restrict_to(covered)))
        useful_records = [record for record in useful_records if count_uncovered(record)]

    for task in dict.fromkeys(stored.result.task for stored in uncovered.values()):
        command = repository.declaration(task).command
        reason = f"its command was not recorded. Repeating that `probestore {command}` records it"
        tasks_left_out.setdefault(reason, []).append(task)
    timed_records.sort(key=lambda pair: pair[0])
    return [record for _, record in timed_records], tasks_left_out


def _make_study(record: StudyRecord, labels: dict[str, str], current_weights: dict[str, Weights]) -> Settings:
    """Turn a record into the tables of a study file, with each model's present folder and label.

    `labels` are the names that the user chose for showing models, and not a task's labels. `current_weights` has the
    weights that each model's name now stands for.
    """
    model_tables = {}
    for name, table in record.models.items():
        # A model's folder may have moved since the record was made, so use the folder that the store has for it now.
        # `folder` is "" or `IN_MEMORY` for a model that was not read from a folder.
        if name in current_weights and current_weights[name].folder not in ("", IN_MEMORY):
            table = table | {"path": current_weights[name].folder}
        model_tables[name] = table
    model_tables = _merge_checkpoints_into_series(model_tables)
    for name, table in model_tables.items():
        # `hub_id` turns a model's short name into its id on the Hugging Face Hub.
        if hub_id(name) in labels:
            table["label"] = labels[hub_id(name)]

    # Any command but `analyse` reads a single corpus, whose settings stand at the top level of the file.
    corpora = {"corpora": record.corpora} if record.command == "analyse" else record.corpora[0]
    return {"models": list(model_tables), "model": model_tables, **record.settings, **corpora}


def _merge_checkpoints_into_series(model_tables: dict[str, Settings]) -> dict[str, Settings]:
    """Replace the tables of a series's checkpoints by one table with `steps`, under the series's name.

    They stay separate if a model already has that name, since the two tables would clash.
    """
    merged: dict[str, Settings] = {}
    for name in sorted(model_tables):
        table = dict(model_tables[name])
        series = table.pop("series", "")
        step = table.pop("step", None)
        if series and series not in model_tables:
            path = table.pop("path")
            series_table = merged.setdefault(series, table | {"steps": {}})
            series_table["steps"][str(step)] = path
        else:
            merged[name] = table
    return merged
