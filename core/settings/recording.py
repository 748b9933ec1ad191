"""Writing down what a command was asked for, with every choice resolved, so that a study file can do it again."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError
from probestore.common.spellings import plain
from probestore.core.resources.models import Model, facts_of
from probestore.core.resources.names import SPLITS
from probestore.core.settings import registry
from probestore.core.settings.analysis_settings import settings_of
from probestore.core.settings.registry import AnalysisBase
from probestore.core.settings.schema import CorpusSettings
from probestore.core.settings.study import Study
from probestore.declarations.dimensions import LABEL_COLUMN, OF
from probestore.store.records import IN_MEMORY, Group, Result, StudyRecord
from probestore.store.repository import Repository

Settings = dict[str, Any]
# Not `trust_remote_code`, which only the person who runs the command can grant.
_OF_EXTRACTION = ("trained_on", "precision", "poolings", "twin")
_OF_ONE_RUN = ("tasks", "languages", "splits", LABEL_COLUMN.name)
_PRECISIONS = {"fp32", "bf16", "fp16"}


def extraction_study(study: Study, model: Model, corpus: CorpusSettings, repository: Repository) -> Settings:
    """Return the settings that extract one model on one corpus again."""
    source = IN_MEMORY if model.loaded else repository.portable(model.source)
    record = _corpus_settings(corpus, repository) | {
        "tasks": _task_names(study, corpus),
        "models": [source if source == model.name else f"{model.name}={source}"],
    }
    record |= {name: value for name in _OF_EXTRACTION if (value := getattr(study, name)) not in (None, [], "auto")}
    if study.stored_layers:
        record["layers"] = study.stored_layers
    if facts := _declared_facts(study, model.name, model.series, repository.portable(model.base)):
        record["model"] = {model.name: facts}
    if study.task_metric and record["tasks"]:
        record["task_metric"] = study.task_metric
    if study.own_tasks:
        record["task"] = study.own_tasks
    return record


def _corpus_settings(corpus: CorpusSettings, repository: Repository) -> Settings:
    settings = corpus.model_dump(exclude={"tasks", "data"}, exclude_defaults=True)
    return settings | {"data": repository.portable(corpus.location), "corpus": corpus.name}


def _declared_facts(study: Study, model: str, series: str, base: str) -> Settings:
    facts = facts_of(series, study.model_facts) | facts_of(model, study.model_facts)
    facts.pop("path", None)
    return facts | {"base": base} if "base" in facts and base else facts


def _task_names(study: Study, corpus: CorpusSettings) -> list[str]:
    """Name built-in and own tasks that need the same vectors as the study's analyses, which may not be installed."""
    needs = [analysis.needs for analysis in study.analyses(corpus)]
    names = [need.task or "language" for need in needs if need.task or need.unit == "sentence"]
    return [] if any(need.unit == "word" for need in needs) else list(dict.fromkeys(names))


class _Obstacle(ProbestoreError):
    """Why no study file can make a result again."""


@dataclass
class _Gathered:
    """Analyses whose settings one study can hold, with all that they read."""

    declared: dict[str, str] = field(default_factory=dict)  # Every setting of the analyses, changed or not, as text.
    settings: Settings = field(default_factory=dict)
    scores: list[str] = field(default_factory=list)
    groups: dict[str, Group] = field(default_factory=dict)
    layers: set[int] = field(default_factory=set)
    corpora: list[Settings] = field(default_factory=list)

    def add_corpus(self, corpus: Settings, task: str, languages: Iterable[str]) -> None:
        wanted = corpus | {"tasks": [task]}
        entry = next((known for known in self.corpora if known == wanted | {"languages": known["languages"]}), None)
        if entry is None:
            self.corpora.append(entry := wanted | {"languages": []})
        entry["languages"] = sorted({*entry["languages"], *languages})


class AnalysisRecorder:
    """Gathers the records of one `analyse`. It names stored things, so their settings come from the store."""

    def __init__(self, study: Study, repository: Repository) -> None:
        self._study, self._repository = study, repository.now()
        shown = self._repository.groups()
        self._groups = {group.fingerprint: group for group in shown if not group.provenance.baseline}
        self._extraction: dict[str, Settings] = {}
        self._gathered: list[_Gathered] = []
        self._left_out: dict[str, list[str]] = {}

    def languages_of(self, score: Result) -> list[str]:
        return sorted({self._groups[name].language for name in score.inputs if name in self._groups})

    def add(self, analysis: AnalysisBase, scores: Iterable[Result], layers: Collection[int]) -> None:
        """Note the scores that an analysis was asked for, and the `layers` that it reads for them."""
        try:
            settings = _changed_settings(analysis, self._repository)
        except _Obstacle as obstacle:
            self._left_out.setdefault(str(obstacle), []).extend(score.address for score in scores)
            return
        declared = {name: repr(getattr(analysis, name)) for name in settings_of(analysis)}
        for score in scores:
            groups = [self._groups[name] for name in score.inputs if name in self._groups]
            try:
                corpus = self._corpus_of(groups)
                for group in groups:
                    _model_table(self._repository, group.model)
            except _Obstacle as obstacle:
                self._left_out.setdefault(str(obstacle), []).append(score.address)
                continue
            if column := score.slot.own.get(LABEL_COLUMN.name, ""):
                corpus[LABEL_COLUMN.name] = column
            # One study reads a corpus with one label column.
            gathered = self._that_can_hold(declared | {f"label column of {score.slot.corpus}": str(column)})
            gathered.settings |= settings
            gathered.scores.append(score.address)
            gathered.groups |= {group.fingerprint: group for group in groups}
            gathered.layers.update(layers)
            gathered.add_corpus(corpus, score.task, self.languages_of(score))

    def _that_can_hold(self, declared: dict[str, str]) -> _Gathered:
        for gathered in self._gathered:
            if gathered.declared | declared == declared | gathered.declared:
                gathered.declared |= declared
                return gathered
        self._gathered.append(_Gathered(dict(declared)))
        return self._gathered[-1]

    def records(self) -> list[StudyRecord]:
        found = [StudyRecord("analyse", sorted(scores), obstacle=reason) for reason, scores in self._left_out.items()]
        return found + list(map(self._record, self._gathered))

    def _record(self, gathered: _Gathered) -> StudyRecord:
        groups = list(gathered.groups.values())
        settings = gathered.settings | _task_tables(self._study, gathered.corpora)
        if gathered.layers and gathered.layers != set(range(max(group.depth for group in groups))):
            settings["layers"] = sorted(gathered.layers)
        if self._study.poolings or any("poolings" in self._settings_of(group) for group in groups):
            settings["poolings"] = sorted({group.pooling for group in groups})
        precisions = {group.provenance.precision for group in groups}
        if len(precisions) == 1 and precisions <= _PRECISIONS:
            settings["precision"] = precisions.pop()
        twins = (
            {self._settings_of(group).get("twin") for group in groups}
            if self._study.twin is None
            else {self._study.twin}
        )
        if len(twins) == 1 and None not in twins:
            settings["twin"] = twins.pop()
        models = {}
        for group in groups:
            extraction = self._settings_of(group)
            facts = extraction.get("model", {}).get(group.model, {}) | _languages(extraction.get("trained_on", []))
            models[group.model] = _model_table(self._repository, group.model) | facts
        return StudyRecord("analyse", sorted(gathered.scores), models, _with_tasks_joined(gathered.corpora), settings)

    def _settings_of(self, group: Group) -> Settings:
        if group.fingerprint not in self._extraction:
            self._extraction[group.fingerprint] = self._repository.settings_behind(group)
        return self._extraction[group.fingerprint]

    def _corpus_of(self, groups: Sequence[Group]) -> Settings:
        corpora = []
        for extraction in map(self._settings_of, groups):
            names = (name for name in CorpusSettings.model_fields if name in extraction and name not in _OF_ONE_RUN)
            corpora.append({name: extraction[name] for name in names})
        if not corpora or not all(corpora) or any(group.provenance.is_imported for group in groups):
            raise _Obstacle("its vectors were imported, or the store did not record their settings")
        if any(corpus != corpora[0] for corpus in corpora):
            raise _Obstacle("its languages or splits were read by separate commands")
        _require_on_disk(corpora[0]["data"])
        splits = [split for split in SPLITS if any(group.split == split for group in groups)]
        return corpora[0] | ({} if len(splits) == len(SPLITS) else {"splits": splits})


def command_records(
    study: Study, analysis: AnalysisBase, results: Iterable[Result], repository: Repository
) -> list[StudyRecord]:
    """Return the records of a command that ran models on data of its own: one for each corpus and task."""
    by_data: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        by_data.setdefault((result.slot.corpus, str(result.slot.own.get(OF.name, ""))), []).append(result)
    repository = repository.now()
    records = []
    for (corpus, task), given in by_data.items():
        try:
            records.append(_command_record(study, analysis, corpus, task, given, repository))
        except _Obstacle as obstacle:
            addresses = sorted(result.address for result in given)
            records.append(StudyRecord(analysis.command, addresses, obstacle=str(obstacle)))
    return records


def _command_record(
    study: Study, analysis: AnalysisBase, corpus: str, task: str, results: Sequence[Result], repository: Repository
) -> StudyRecord:
    reading: Settings = {"tasks": [results[0].task], "languages": sorted({result.slot.language for result in results})}
    settings = _changed_settings(analysis, repository)
    for name in ("seed", "precision", "layers", "encoding"):
        if name in study.model_fields_set and getattr(study, name) not in (None, "auto"):
            settings[name] = getattr(study, name)
    if task:
        named = next(one for one in study.chosen_corpora() if one.name == corpus)
        reading = _corpus_settings(named, repository) | reading
        _require_on_disk(reading["data"])
        settings |= {analysis.command: {"tasks": [task]}} | _task_tables(study, [{"tasks": [task]}])
    models = {}
    for name in dict.fromkeys(result.slot.model for result in results):
        lineage = repository.versions.lineage(name)
        facts = _declared_facts(study, name, lineage.series, lineage.base) | _languages(study.trained_on)
        models[name] = _model_table(repository, name) | facts
    return StudyRecord(analysis.command, sorted(result.address for result in results), models, [reading], settings)


def _changed_settings(analysis: AnalysisBase, repository: Repository) -> Settings:
    """Return those of an analysis's settings that are not at their default."""
    if type(analysis) not in map(type, registry.available().values()):
        raise _Obstacle("the analysis is not installed")
    changed = {}
    for name, setting in settings_of(analysis).items():
        value = _as_data(getattr(analysis, name))
        if value != _as_data(setting.default):
            changed[name] = value
    if None in changed.values():
        raise _Obstacle("one of its settings is None, which a study file cannot say")
    if "prompts" in changed:
        changed["prompts"] = repository.portable(str(Path(changed["prompts"]).expanduser().resolve()))
    return changed


def _as_data(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, Mapping):
        return {str(name): _as_data(item) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return list(map(_as_data, value))
    if not (value is None or isinstance(value, str | int | float)):
        raise _Obstacle("one of its settings, such as an estimator, was given as a Python object")
    return value


def _task_tables(study: Study, corpora: Iterable[Settings]) -> Settings:
    """Return the `[task.NAME]` tables of the tasks that the corpora name, or that other analyses may be of."""
    names = {task for corpus in corpora for task in corpus["tasks"]} | set(study.named_tasks)
    tables = {name: table for name, table in study.tables_of_tasks.items() if name in names}
    return {"task": tables} if tables else {}


def _with_tasks_joined(corpora: Iterable[Settings]) -> list[Settings]:
    joined: list[Settings] = []
    for corpus in corpora:
        same = next((known for known in joined if known == corpus | {"tasks": known["tasks"]}), None)
        if same:
            same["tasks"] = [*same["tasks"], *corpus["tasks"]]
        else:
            joined.append(dict(corpus))
    return joined


def _languages(trained_on: Iterable[str]) -> Settings:
    listed = [name.strip() for names in trained_on for name in names.split(",")]
    return {"languages": listed} if listed else {}


def _model_table(repository: Repository, name: str) -> Settings:
    """Return where a model is. One on the hub is held to its commit."""
    versions = repository.versions.models.get(name)
    if not versions or not (versions[0].source or versions[0].folder):
        raise _Obstacle("the store did not record where a model came from")
    weights = versions[0]
    _require_on_disk(weights.folder)
    if not weights.source:
        return {"path": weights.folder, **weights.lineage.columns}
    if weights.lineage.series:  # Its step is named by its revision, which a commit would hide.
        return {"path": name, **weights.lineage.columns}
    return {"path": weights.source if weights.is_service else f"{weights.source.partition('@')[0]}@{weights.revision}"}


def _require_on_disk(location: str) -> None:
    if location == IN_MEMORY:
        raise _Obstacle("a model or the data was given in memory")
