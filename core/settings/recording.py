"""Recording what a command was asked for, with every choice resolved, so that a study file can run it again.

The store keeps these records, and the report turns them into study files. This file records `extract` and the
commands that run a model, such as `finetune`. `analysis_recording.py` records `analyse`. A result's `slot` is its key
(model, corpus, language and so on), and `slot.own` holds the key's further columns. Its address is its path in the
store. `repository.record_source` makes a path relative to the store, and a *series* is the checkpoints of one training
run.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError
from probestore.common.spellings import split_at_commas, to_plain_python
from probestore.core.resources.models import Model, find_model_table
from probestore.core.resources.template_names import split_suffix
from probestore.core.settings import registry
from probestore.core.settings.analysis_settings import settings_of
from probestore.core.settings.registry import AnalysisBase
from probestore.core.settings.schema import CorpusSettings
from probestore.core.settings.setting_groups import READ_CORPORA
from probestore.core.settings.study import Study
from probestore.declarations.dimensions import OF
from probestore.store.records import IN_MEMORY, Result, StudyRecord
from probestore.store.repository import Repository

Settings = dict[str, Any]  # A study file's content, or one of its tables.
# `trust_remote_code` is never recorded: only the person who runs a command can grant that.
_EXTRACTION_SETTINGS = ("trained_on", "precision", "poolings", "twin")
_MODEL_COMMAND_SETTINGS = ("seed", "precision", "layers", "encoding")


class NotReproducibleError(ProbestoreError):
    """No study file can make a result again. The message says why, and is recorded in place of the settings."""


def extraction_study(study: Study, model: Model, corpus: CorpusSettings, repository: Repository) -> Settings:
    """Return the settings that extract one model on one corpus again."""
    source = IN_MEMORY if model.loaded else repository.record_source(model.source)
    record = _corpus_table(corpus, repository)
    record["tasks"] = _tasks_with_the_same_vectors(study, corpus)
    record["models"] = [source if source == model.name else f"{model.name}={source}"]
    for name in _EXTRACTION_SETTINGS:
        if getattr(study, name) not in (None, [], "auto"):
            record[name] = getattr(study, name)
    if study.stored_layers:
        record["layers"] = study.stored_layers
    facts = _declared_facts(study, model.name, model.series, repository.record_source(model.base))
    if model.template:
        facts["template"] = model.template
    if facts:
        record["model"] = {model.name: facts}
    if study.task_metric and record["tasks"]:
        record["task_metric"] = study.task_metric
    if study.own_tasks:
        record["task"] = study.own_tasks
    return record


def _corpus_table(corpus: CorpusSettings, repository: Repository) -> Settings:
    """Return a corpus's settings, with its path relative to the store."""
    settings = corpus.model_dump(exclude={"tasks", "data"}, exclude_defaults=True)
    return settings | {"data": repository.record_source(corpus.location), "corpus": corpus.name}


def _declared_facts(study: Study, model: str, series: str, base: str) -> Settings:
    """Return what the study's `[model.NAME]` tables say of a model and of its series, apart from path and template.

    `base` says where to find the model that this one was trained from.
    """
    facts: Settings = {}
    for name in (series, model):
        name_in_study, _ = split_suffix(name)  # `--template` lengthens the name.
        facts |= find_model_table(name, study.model_facts) or find_model_table(name_in_study, study.model_facts)
    facts.pop("path", None)
    facts.pop("template", None)
    if "base" in facts and base:
        facts["base"] = base
    return facts


def _tasks_with_the_same_vectors(study: Study, corpus: CorpusSettings) -> list[str]:
    """Return names of tasks that make `extract` store what the study's analyses need.

    The analyses' own names would not do, since a plug-in may not be installed where the record is read.
    """
    names = []
    for analysis in study.analyses(corpus):
        if analysis.needs.unit == "word":
            return []  # With no task named, words are stored.
        if analysis.needs.task:
            names.append(analysis.needs.task)
        elif analysis.needs.unit == "sentence":
            names.append("language")  # Language identification needs sentence vectors, and no labels.
    return list(dict.fromkeys(names))


def command_records(
    study: Study, analysis: AnalysisBase, results: Iterable[Result], repository: Repository
) -> list[StudyRecord]:
    """Return the records of a command that ran models and gave `results`: one for each corpus and probing task."""
    results_by_data: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        task = str(result.slot.own.get(OF.name, ""))  # The probing task, such as `pos` in an erasure of `pos`.
        results_by_data.setdefault((result.slot.corpus, task), []).append(result)
    repository = repository.freeze()  # A fixed view of the store, which reads nothing twice.
    records = []
    for (corpus, task), same_data in results_by_data.items():
        try:
            records.append(_command_record(study, analysis, corpus, task, same_data, repository))
        except NotReproducibleError as reason:
            addresses = sorted(result.address for result in same_data)
            records.append(StudyRecord(analysis.command, addresses, obstacle=str(reason)))
    return records


def _command_record(
    study: Study, analysis: AnalysisBase, corpus: str, task: str, results: Sequence[Result], repository: Repository
) -> StudyRecord:
    """Return the record of the results on one corpus. `task` is the probing task that they are of, or ""."""
    languages = sorted({result.slot.language for result in results})
    corpus_table: Settings = {"tasks": [results[0].task], "languages": languages}
    settings = changed_settings(analysis, repository)
    for name in _MODEL_COMMAND_SETTINGS:
        if name in study.model_fields_set and getattr(study, name) not in (None, "auto"):
            settings[name] = getattr(study, name)
    if analysis.command in READ_CORPORA:
        corpus_settings = next(chosen for chosen in study.chosen_corpora() if chosen.name == corpus)
        corpus_table = _corpus_table(corpus_settings, repository) | corpus_table
        require_on_disk(corpus_table["data"])
        # An analysis that is about no probing task still gets the splits that the named ones made.
        tasks = [task] if task else [named.name for named in study.needed_tasks(study.analyses(corpus_settings))]
        if tasks:
            settings[analysis.command] = {"tasks": tasks}
            settings |= task_tables(study, tasks)

    model_tables = {}
    for name in dict.fromkeys(result.slot.model for result in results):
        lineage = repository.versions.lineage(name)
        facts = _declared_facts(study, name, lineage.series, lineage.base) | training_languages(study.trained_on)
        model_tables[name] = model_table(repository, name) | facts
    addresses = sorted(result.address for result in results)
    return StudyRecord(analysis.command, addresses, model_tables, [corpus_table], settings)


def changed_settings(analysis: AnalysisBase, repository: Repository) -> Settings:
    """Return an analysis's settings that are not at their default, as a study file would give them."""
    if type(analysis) not in map(type, registry.available().values()):
        raise NotReproducibleError("the analysis is not installed")
    changed = {}
    for name, declared in settings_of(analysis).items():
        value = _as_toml_value(getattr(analysis, name))
        if value != _as_toml_value(declared.default):
            changed[name] = value
    if None in changed.values():
        raise NotReproducibleError("one of its settings is None, which a study file cannot say")
    if "prompts" in changed:
        changed["prompts"] = repository.record_source(str(Path(changed["prompts"]).expanduser().resolve()))
    return changed


def _as_toml_value(value: Any) -> Any:
    """Return a value as plain lists, dicts, text and numbers. Raise for any other object."""
    value = to_plain_python(value)
    if isinstance(value, Mapping):
        return {str(name): _as_toml_value(entry) for name, entry in value.items() if entry is not None}
    if isinstance(value, list):
        return [_as_toml_value(entry) for entry in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise NotReproducibleError("one of its settings, such as an estimator, was given as a Python object")


def task_tables(study: Study, task_names: Iterable[str]) -> Settings:
    """Return `{"task": tables}` for these tasks and for those that the study names, or {} if none has a table."""
    names = {*task_names, *study.named_tasks}
    tables = {name: table for name, table in study.tables_of_tasks.items() if name in names}
    return {"task": tables} if tables else {}


def training_languages(trained_on: Iterable[str]) -> Settings:
    """Return the `trained_on` setting as the entry of a `[model.NAME]` table, or {} if it is empty."""
    languages = split_at_commas(trained_on)
    return {"languages": languages} if languages else {}


def model_table(repository: Repository, name: str) -> Settings:
    """Return the `[model.NAME]` table that says where a stored model is. A hub model is pinned to its commit."""
    versions = repository.versions.models.get(name)
    if not versions or not (versions[0].source or versions[0].folder):
        raise NotReproducibleError("the store did not record where a model came from")
    weights = versions[0]  # The current version comes first.
    require_on_disk(weights.folder)
    template = {"template": weights.template} if weights.template else {}
    if not weights.source:
        return {"path": weights.folder, **weights.lineage.columns, **template}
    if weights.lineage.series:  # Its step is named by its revision, which a commit would hide.
        return {"path": weights.source, **weights.lineage.columns, **template}
    return {"path": weights.kind.pinned_source(weights), **template}


def require_on_disk(location: str) -> None:
    if location == IN_MEMORY:
        raise NotReproducibleError("a model or the data was given in memory")
