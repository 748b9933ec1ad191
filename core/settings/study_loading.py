"""Building the `Study` for one command, from a study file and the command's keywords or flags.

A study file holds a run's settings as TOML. Beside its top level, it may have a `[[corpora]]` table for each corpus, a
`[task.NAME]` table for each of the user's probing tasks, and a table for one command alone, such as `[finetune]`.
`given()` returns the settings that were stated, and not left at their default.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError, UnknownNameError
from probestore.common.spellings import as_list
from probestore.core.settings import registry
from probestore.core.settings.analysis_settings import settings_of, with_settings
from probestore.core.settings.comma_lists import split_lists
from probestore.core.settings.registry import ANY_UNIT, AnalysisBase
from probestore.core.settings.schema import CorpusSettings
from probestore.core.settings.setting_groups import CHOOSE_CORPORA, COMMAND_TABLES, STUDY_SETTINGS
from probestore.core.settings.study import Study, normalise_settings
from probestore.core.settings.study_file import find_study_file, read_study_file
from probestore.store.repository import Repository

Settings = dict[str, Any]


def load_study(
    study: str | Path | Study | None, overrides: Mapping[str, Any], command: str | None = None, root: Path | None = None
) -> Study:
    """Return the checked study for a command.

    Parameters
    ----------
    study
        A `Study`, a file or a built-in study's name. With None, `./study.toml` is read if it exists.
    overrides
        A call's keywords. They win over the study's table for `command`, which wins over its top level.
    command
        The command's name, such as `erase`.
    root
        A store's folder. It remembers the probing tasks that earlier studies declared. `analyse` gets them all, and
        other commands get them if they name a task that the study does not declare.
    """
    if root and command == "analyse":
        loaded = _merge(study, overrides, command, root, _remembered_tasks(root))
    else:
        loaded = _merge(study, overrides, command, root, {})
        if root and loaded.column_tasks:  # The tasks that are named, but neither built in nor declared.
            loaded = _merge(study, overrides, command, root, _remembered_tasks(root))
    if loaded.task_metric and not loaded.named_tasks and command in CHOOSE_CORPORA:
        raise ProbestoreError("--task-metric scores the probing tasks that are named, so give one with --task.")
    return loaded


def unused_settings(study: Study, keywords: Mapping[str, Any], command: str) -> list[str]:
    """Return the names of a call's keywords that have no effect on `command`."""
    corpora = study.chosen_corpora()
    could_run = list(registry.available().values())
    if all(corpus.tasks for corpus in corpora):
        # `analyse` then runs only what is named. The other commands each have one analysis, which they always run.
        could_run = [analysis for analysis in could_run if analysis.command != "analyse"]
    for corpus in corpora:
        could_run += study.analyses(corpus)
    if command == "analyse":  # It never runs another command's analysis, even one that shares a setting with its own.
        could_run = [analysis for analysis in could_run if analysis.command == "analyse"]

    used = {name for name, declared in STUDY_SETTINGS.items() if declared.applies_to(command)}
    for analysis in could_run:
        used.update(name for name, declared in settings_of(analysis).items() if declared.applies_to(command))
    return [name for name in _keywords_as_settings(keywords) if name not in used]


def _remembered_tasks(root: Path) -> Settings:
    """Return the `[task.NAME]` tables that a store keeps.

    One is left out if its name has since been taken, as by a newly installed plug-in.
    """
    reserved_names = registry.reserved_names()
    tables = Repository(root).user_tasks_by_name()
    return {name: table for name, table in tables.items() if name.casefold() not in reserved_names}


def _merge(
    study: str | Path | Study | None,
    overrides: Mapping[str, Any],
    command: str | None,
    root: Path | None,
    remembered_tasks: Settings,
) -> Study:
    """Lay the table for `command`, and then `overrides`, over a study's settings."""
    path = None if isinstance(study, Study) else find_study_file(study)
    settings: Settings = {}
    if isinstance(study, Study):
        settings = study.given()
        if study.tasks:
            settings["tasks"] = [_apply_to_object(task, settings) for task in study.tasks]
    elif path:
        settings = read_study_file(path)

    if remembered_tasks:
        declared_tasks = settings.get("task", {})
        declared_names = {name.casefold() for name in declared_tasks}
        undeclared = {name: task for name, task in remembered_tasks.items() if name.casefold() not in declared_names}
        settings["task"] = undeclared | declared_tasks

    # The study is checked without the overrides first, so that its own mistakes are reported with its file's name.
    try:
        settings = _settings_for_command(settings, command)
    except ProbestoreError as error:
        prefix = f"{path.name}: " if path else ""
        raise type(error)(f"{prefix}{error}") from None
    return _override(settings, split_lists(_keywords_as_settings(overrides), settings, root))


def _settings_for_command(settings: Settings, command: str | None) -> Settings:
    """Check a study's settings and each command's table, and return the settings that apply to `command`."""
    tables = {}
    for name in COMMAND_TABLES:
        if name in settings:
            table = settings.pop(name)
            if not isinstance(table, Mapping):
                raise ProbestoreError(f"{name} must be a table of settings.")
            tables[COMMAND_TABLES[name]] = normalise_settings(table)
    top_level = Study(**settings).given()
    by_command = {name: _override(top_level, table).given() for name, table in tables.items()}
    return by_command.get(command or "", top_level)


def _keywords_as_settings(keywords: Mapping[str, Any]) -> Settings:
    """Return a call's keywords under their declared names, without those that are None or an empty list."""
    settings = {}
    not_none = {name: value for name, value in keywords.items() if value is not None}
    for name, value in normalise_settings(not_none).items():
        is_empty_list = isinstance(value, list) and not value
        # An empty list of languages narrows nothing, but an empty list of layers asks for none.
        if not is_empty_list or name.endswith("layers"):
            settings[name] = value
    return settings


def _override(settings: Settings, changes: Settings) -> Study:
    """Return the study that results from laying `changes` over checked `settings`."""
    merged = settings | changes
    # `workers` and `scheduler` both say where to run, so a change that gives one of them drops the other.
    if "workers" in changes and "scheduler" not in changes:
        merged.pop("scheduler", None)
    if "scheduler" in changes and "workers" not in changes:
        merged.pop("workers", None)
    if "tasks" in merged:
        merged["tasks"] = [_apply_to_object(task, changes) for task in as_list(merged["tasks"])]
    if "corpora" in changes or not merged.get("corpora"):
        return Study(**merged)
    corpora = merged.pop("corpora")
    without_corpora = Study(**merged)
    if "data" in changes:  # Other data replaces the whole list.
        return without_corpora
    return Study(**merged, corpora=_override_corpora(corpora, without_corpora, changes))


def _apply_to_object(task: Any, changes: Settings) -> Any:
    """Apply `changes` to a task that is given as an analysis object. Return a task's name as it is."""
    if not registry.is_analysis(task):
        return task
    return with_settings(registry.instantiate(task), changes)


def _override_corpora(corpora: list[CorpusSettings], study: Study, changes: Settings) -> list[Settings]:
    """Return the `[[corpora]]` tables with `changes` applied. `study` holds the changes' checked values.

    `corpus` keeps only the corpus of that name, and `tasks` only the corpora that are declared for those tasks.
    """
    if "corpus" in changes:
        names = [corpus.name for corpus in corpora]
        corpora = [corpus for corpus in corpora if corpus.name == study.corpus]
        if not corpora:
            raise UnknownNameError.with_choices("corpus", study.corpus, names)
    corpus_changes = {name: getattr(study, name) for name in changes if name in CorpusSettings.model_fields}
    tables = [corpus.given() | corpus_changes for corpus in corpora]
    if "tasks" not in changes:
        return tables

    serving_tables = []
    for corpus, table in zip(corpora, tables, strict=True):
        tasks = _tasks_served(corpus, study)
        if tasks:
            serving_tables.append(table | {"tasks": tasks})
    return serving_tables or tables  # If no corpus is declared for these tasks, all are tried.


def _tasks_served(corpus: CorpusSettings, study: Study) -> list[Any]:
    """Return those of the study's tasks that need the same labels or vectors as the corpus's own tasks do."""
    if not corpus.tasks:
        return study.tasks
    offered = _inputs_of(study.analyses(corpus), study)
    if offered:  # An analysis that takes vectors of any unit can use whatever this corpus has.
        offered.add(("vectors", ANY_UNIT))
    served = []
    for task, analysis in zip(study.tasks, study.analyses(), strict=True):
        if _inputs_of([analysis], study) & offered:
            served.append(task)
    return served


def _inputs_of(analyses: list[AnalysisBase], study: Study) -> set[tuple[str, str]]:
    """Return what analyses read, as `("labels", column)` and `("vectors", unit)`."""
    labels = {("labels", task.column) for task in study.needed_tasks(analyses)}
    vectors = {("vectors", analysis.needs.unit) for analysis in analyses if analysis.needs.unit}
    return labels | vectors
