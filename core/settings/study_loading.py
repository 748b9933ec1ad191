"""From a study file and a call's settings to one checked `Study`."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError, UnknownNameError, listing
from probestore.common.spellings import as_list
from probestore.core.resources.known_corpora import CORPORA
from probestore.core.resources.models import is_there, name_and_source
from probestore.core.resources.series import STEP_FIELD
from probestore.core.settings import registry
from probestore.core.settings.declaring import declared_by
from probestore.core.settings.registry import ANY_UNIT, Named
from probestore.core.settings.schema import CHOOSE_CORPORA, CorpusSettings
from probestore.core.settings.study import STAGES, Study, spelt, with_settings
from probestore.store.repository import Repository

_BUILT_IN = Path(__file__).with_name("builtin")
Settings = dict[str, Any]


def load_study(
    study: str | Path | Study | None, overrides: Mapping[str, Any], command: str | None = None, root: Path | None = None
) -> Study:
    """The study's settings, then those of its table for `command`, then the `overrides`.

    The store at `root` adds the tasks that earlier studies declared: for `analyse`, or if one of them is named.
    """
    chosen = _load(study, overrides, command, _remembered_tasks(root) if root and command == "analyse" else {})
    if root and command != "analyse" and chosen.column_tasks:
        chosen = _load(study, overrides, command, _remembered_tasks(root))
    if chosen.task_metric and not chosen.named_tasks and command in CHOOSE_CORPORA:
        raise ProbestoreError("--task-metric scores the probing tasks that are named, so give one with --task.")
    return chosen


def _remembered_tasks(root: Path) -> Settings:
    taken = registry.reserved_names()
    found = Repository(root).own_tasks()
    return {name: task for name, task in found.items() if name.casefold() not in taken}


def _load(
    study: str | Path | Study | None, overrides: Mapping[str, Any], command: str | None, tasks: Settings
) -> Study:
    if isinstance(study, Study):
        settings, source = study.given(), ""
        if study.tasks:
            settings["tasks"] = [_changed_too(task, settings) for task in study.tasks]
    elif path := _find(study):
        settings, source = _read(path), f"{path.name}: "
    else:
        settings, source = {}, ""
    if tasks:
        declared = settings.get("task", {})
        spellings = {name.casefold() for name in declared}
        settings["task"] = {name: task for name, task in tasks.items() if name.casefold() not in spellings} | declared
    try:
        # The file alone first, so that its mistakes are told as its own.
        stages = {name: _stage(name, settings.pop(name)) for name in STAGES if name in settings}
        settings = Study(**settings).given()
        by_command = {name: _overridden(settings, stage).given() for name, stage in stages.items()}
    except ProbestoreError as error:
        raise type(error)(f"{source}{error}") from None
    return _overridden(by_command.get(command or "", settings), given_settings(overrides))


def _stage(name: str, table: Any) -> Settings:
    if not isinstance(table, Mapping):
        raise ProbestoreError(f"{name} must be a table of settings.")
    return spelt(table)


def given_settings(keywords: Mapping[str, Any]) -> Settings:
    """A call's keywords under their declared names. None is no setting, and nor is an empty list of names."""
    named = spelt({name: value for name, value in keywords.items() if value is not None})
    return {name: value for name, value in named.items() if not _names_nothing(name, value)}


def _names_nothing(name: str, value: Any) -> bool:
    # No layers is a choice, where no languages means that they are not narrowed.
    return isinstance(value, list) and not value and not name.endswith("layers")


def inapplicable(study: Study, keywords: Mapping[str, Any], command: str) -> list[str]:
    """Those of a call's keywords that have no effect on `command`."""
    applying = {name for name, own in Study.own_settings().items() if command in own.about.commands}
    named = [analysis for corpus in study.chosen_corpora() for analysis in study.analyses(corpus)]
    others = list(registry.available().values())
    if all(corpus.tasks for corpus in study.chosen_corpora()):
        # `analyse` then runs only what is named. The other commands each have one analysis, which they always run.
        others = [analysis for analysis in others if analysis.command != "analyse"]
    for analysis in [*named, *others]:
        for name, own in declared_by(analysis).items():
            if command in (analysis.command, *own.about.commands):
                applying.add(name)
    return [name for name in given_settings(keywords) if name not in applying]


def _find(study: str | Path | None) -> Path | None:
    if study is None:
        return Path("study.toml") if Path("study.toml").is_file() else None
    built_in = {path.stem: path for path in sorted(_BUILT_IN.glob("*.toml"))}
    if Path(study).is_file():
        return Path(study)
    if str(study).lower() not in built_in:
        raise UnknownNameError(f"There is no study '{study}'. Give a TOML file, or one of: {listing(built_in)}.")
    return built_in[str(study).lower()]


def _read(path: Path) -> Settings:
    try:
        return _anchored(tomllib.loads(path.read_text("utf-8-sig")), path.parent.resolve())
    except UnicodeDecodeError:
        raise ProbestoreError(f"{path} is not UTF-8, as TOML must be whatever --encoding says. Save it so.") from None
    except RecursionError:
        raise ProbestoreError(f"{path} is nested too deeply to be a study file. See docs/studies.md.") from None
    except (ValueError, TypeError, AttributeError) as error:
        reason = str(error).rstrip(".")
        raise ProbestoreError(f"{path} is not a valid study file: {reason}. See docs/studies.md.") from None


def _anchored(table: Settings, folder: Path) -> Settings:
    """Make paths relative to the study file, so that it runs from anywhere."""

    def anchor(text: Any) -> Any:
        if not isinstance(text, str) or text in CORPORA:
            return text
        name, path = name_and_source(text, folder)
        if path.startswith("~") or not is_there(STEP_FIELD.sub("*", path), folder):
            return text
        return f"{name}={folder / path}" if name else str(folder / path)

    table = spelt(table)
    for key, value in table.items():
        if key in ("data", "prompts", "path", "models", "base"):
            table[key] = [anchor(text) for text in value] if isinstance(value, list) else anchor(value)
        elif key == "steps" and isinstance(value, dict):
            table[key] = {step: anchor(text) for step, text in value.items()}
        elif key in STAGES:
            table[key] = _anchored(value, folder)
        elif key == "corpora":
            table[key] = [_anchored(own, folder) if isinstance(own, dict) else anchor(own) for own in as_list(value)]
        elif key == "model":
            table[key] = {name: _anchored(facts, folder) for name, facts in value.items()}
    return table


def _overridden(settings: Settings, changes: Settings) -> Study:
    """The study that results from laying `changes` over checked `settings`."""
    merged = settings | changes
    # Each of these names a place to run, so a new one replaces the other.
    if "workers" in changes and "scheduler" not in changes:
        merged.pop("scheduler", None)
    if "scheduler" in changes and "workers" not in changes:
        merged.pop("workers", None)
    if "tasks" in merged:
        merged["tasks"] = [_changed_too(task, changes) for task in as_list(merged["tasks"])]
    if "corpora" in changes or not merged.get("corpora"):
        return Study(**merged)
    corpora = merged.pop("corpora")
    study = Study(**merged)
    if "data" in changes:  # Other data stands in for the whole list.
        return study
    return Study(**merged, corpora=_changed_corpora(corpora, study, changes))


def _changed_too(task: Any, changes: Settings) -> Any:
    """An analysis that is given as an object keeps its settings, unless the call names one."""
    if not registry.is_analysis(task):
        return task
    return with_settings(task() if isinstance(task, type) else task, changes)


def _changed_corpora(corpora: list[CorpusSettings], study: Study, changes: Settings) -> list[Settings]:
    """A change reaches into each corpus. A corpus's name, or tasks, also choose among the corpora."""
    if "corpus" in changes:
        names = [corpus.name for corpus in corpora]
        corpora = [corpus for corpus in corpora if corpus.name == study.corpus]
        if not corpora:
            raise UnknownNameError.among("corpus", study.corpus, names)
    shared = {name: getattr(study, name) for name in changes if name in CorpusSettings.model_fields}
    changed = [corpus.given() | shared for corpus in corpora]
    if "tasks" not in changes:
        return changed
    served = [_tasks_served(corpus, study) for corpus in corpora]
    if not any(served):
        return changed
    return [corpus | {"tasks": tasks} for corpus, tasks in zip(changed, served, strict=True) if tasks]


def _tasks_served(corpus: CorpusSettings, study: Study) -> list[Any]:
    """Those of the study's tasks that a corpus is declared for: they need the labels or vectors that its own do."""
    if not corpus.tasks:
        return study.tasks

    def needed(analyses: list[Named]) -> set[tuple[str, str]]:
        labels = {("labels", task.column) for task in study.needed_tasks(analyses)}
        return labels | {("vectors", analysis.needs.unit) for analysis in analyses if analysis.needs.unit}

    offered = needed(study.analyses(corpus))
    offered |= {("vectors", ANY_UNIT)} if offered else set()
    return [task for task, analysis in zip(study.tasks, study.analyses(), strict=True) if needed([analysis]) & offered]
