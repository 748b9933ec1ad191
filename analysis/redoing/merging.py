"""As few study files as give every run. One study has one list of models, one of layers, and one of each setting."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from probestore.analysis.redoing.runs import Run, Runs, Settings
from probestore.errors import listing
from probestore.store import model_labels
from probestore.store.index import Index
from probestore.studies.models import hub_id

_OF_EVERY_TASK = ("models", "model", "layers", "poolings", "precision", "twin", "command")


def study_files(index: Index, tasks: Sequence[str], folder: Path) -> dict[str, str]:
    """By name, the text of each file. `folder` is where they will be."""
    runs, labels = Runs(index, folder), model_labels.read(index.path)
    studies: list[Settings] = []
    for task in tasks:
        for run in _across_models(list(runs.of(task))):
            _add(studies, _study(run, labels))
    names = ["study.toml", *(f"study-{number}.toml" for number in range(2, len(studies) + 1))]
    # Without --out, the new report could replace this one, and so the files that are still to be run.
    notes = ["`probestore run --study FILE --store NEW_FOLDER --out NEW_FOLDER-report` makes these results again."]
    if not studies:
        notes = ["No study file can make the results of this report again."]
    if names[1:]:
        notes.append(f"Their settings differ, so run each of these on that one store: {listing(names, len(names))}.")
    notes += [f"Some or all of {listing(left)} is left out, as {reason}." for reason, left in runs.left_out.items()]
    heading = "".join(f"# {' '.join(note.split())}\n" for note in notes)
    return {name: heading + _text(study) for name, study in zip(names, studies or [{}], strict=True)}


def _across_models(runs: Sequence[Run]) -> list[Run]:
    """Among models of several depths, each gives those of a study's layers that it has."""
    merged: list[Run] = []
    for run in sorted(runs, key=lambda run: -run.depth):
        for at, other in enumerate(merged):
            own_layers = {layer for layer in other.layers if layer < run.depth or not run.depth}
            if run.layers == own_layers and _settings(run) == _settings(other):
                merged[at] = replace(other, models=other.models | run.models)
                break
        else:
            merged.append(run)
    return merged


def _settings(run: Run) -> tuple[Any, ...]:
    return run.corpus, run.of_vectors, run.own, run.languages, _poolings(run)


def _poolings(run: Run) -> list[str]:
    return [] if run.poolings == run.usual_poolings else sorted(run.poolings)


def _study(run: Run, labels: dict[str, str]) -> Settings:
    models = _with_series(run.models)
    for name in (name for name in models if hub_id(name) in labels):
        models[name]["label"] = labels[hub_id(name)]
    study: Settings = {"models": list(models), "model": models, **run.of_vectors}
    if run.layers and run.layers != set(range(run.depth)):
        study["layers"] = sorted(run.layers)
    if poolings := _poolings(run):
        study["poolings"] = poolings
    study |= {name: sorted(value, key=_by_size) if isinstance(value, set) else value for name, value in run.own.items()}
    reading = run.corpus | {"tasks": [run.task]} | ({"languages": sorted(run.languages)} if run.languages else {})
    return study | (reading if "command" in study else {"corpora": [reading]})


def _with_series(models: dict[str, Settings]) -> dict[str, Settings]:
    """Checkpoints share their series's table, unless a model has that name."""
    tables: dict[str, Settings] = {}
    for name, own in sorted(models.items()):
        table = dict(own)
        series, step = table.pop("series", ""), table.pop("step", None)
        if series and series not in models:
            path = table.pop("path")
            tables.setdefault(series, table | {"steps": {}})["steps"][str(step)] = path
        else:
            tables[name] = table
    return tables


def _by_size(value: int | str) -> tuple[bool, int | str]:
    return isinstance(value, str), value


def _add(studies: list[Settings], new: Settings) -> None:
    for study in (own for own in studies if _agree(own, new)):
        (corpus,) = new["corpora"]
        same = next((own for own in study["corpora"] if own | {"tasks": []} == corpus | {"tasks": []}), None)
        if same:
            same["tasks"] += corpus["tasks"]
        tables = study.get("task", {}) | new.get("task", {})
        study |= new | {"corpora": study["corpora"] + ([] if same else [corpus])} | ({"task": tables} if tables else {})
        return
    studies.append(new)


def _agree(study: Settings, new: Settings) -> bool:
    shared = {*_OF_EVERY_TASK, *(study.keys() & new.keys())} - {"corpora", "task"}
    tables = study.get("task", {})
    same_tasks = all(tables.get(name, table) == table for name, table in new.get("task", {}).items())
    return "corpora" in new and same_tasks and all(study.get(name) == new.get(name) for name in shared)


def _text(study: Settings) -> str:
    return tomli_w.dumps({name: value for name, value in study.items() if name != "command"})
