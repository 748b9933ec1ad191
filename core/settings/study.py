"""A study: checked settings, and the corpora, models and analyses that they choose.

A *probing task* is a column of labels with its unit and metric, such as `pos`. An *analysis* is anything that `--task`
can name: each probing task is one, and so are `transfer`, `language` and the like. `study_loading.py` builds a study
from a file and a call's keywords.

In that TOML file, a `[task.NAME]` table declares a probing task, and a `[model.NAME]` table gives facts about a model.
A *series* is the checkpoints of one training run. A *plug-in* is an analysis that another package installs.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

from pydantic import ConfigDict

from probestore.common.errors import ProbestoreError
from probestore.common.spellings import as_list, split_at_commas, to_plain_python
from probestore.core.resources.known_corpora import parse_treebank_names
from probestore.core.resources.models import DEFAULT_MODEL, Model, find_model_table, hub_id
from probestore.core.resources.names import resolve_name
from probestore.core.resources.series import check_series, expand_model_argument
from probestore.core.resources.template_names import add_suffix, split_suffix
from probestore.core.settings import registry, task_tables
from probestore.core.settings.analysis_settings import settings_of, with_settings
from probestore.core.settings.registry import AnalysisBase, Needs
from probestore.core.settings.schema import CorpusSettings, StudySettings, TaskSettings
from probestore.core.settings.setting_groups import ALL_SETTINGS, COMMAND_TABLES
from probestore.core.settings.validation import normalise_keys, plain_errors, unknown_setting, validate
from probestore.core.tasks import probing_tasks
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.task_metrics import AUTO
from probestore.store.records import is_baseline_name

AnyAnalysis = TypeVar("AnyAnalysis")


class Study(StudySettings):
    """What to run, as a study file says it. Any call that takes a study file takes one of these too.

    Parameters
    ----------
    **settings
        Any of the settings in docs/studies.md, or of a plug-in. A mistake raises `probestore.ProbestoreError`.

    Examples
    --------
    >>> from probestore import Study, api
    >>> study = Study(model="./bert", task="pos", language="swa", seeds=1)
    >>> study.languages
    ['swa']
    >>> api.extract(study, dry_run=True)["split"].tolist()
    ['train', 'dev', 'test']
    """

    # The settings of analyses are kept as pydantic's extras, since a plug-in can bring any.
    model_config = ConfigDict(extra="allow")

    def __init__(self, **settings: Any) -> None:
        with plain_errors():
            super().__init__(**normalise_settings(settings))
        self._check_tasks()
        for name, value in (self.model_extra or {}).items():
            if name not in COMMAND_TABLES:  # `study_loading.py` checks a command's table, such as `[erase]`.
                self._check_analysis_setting(name, value)

    def _check_tasks(self) -> None:
        """Refuse a task whose name is taken or unknown, or whose metric does not suit it."""
        reserved_names = registry.reserved_names()
        for name in self.own_tasks:
            if name.casefold() in reserved_names:
                raise ProbestoreError(f"The task name '{name}' is built in or installed. Choose another.")
        # These are called for the errors that they raise.
        self.default_tasks()
        for corpus in (self, *self.corpora):
            self.needed_tasks(self.analyses(corpus))

    def _check_analysis_setting(self, name: str, value: Any) -> None:
        """Refuse a value unless it suits one of the analyses that have a setting of this name."""
        analysis_objects = [task for task in self._requested() if not isinstance(task, str)]
        errors = []
        for analysis in [*analysis_objects, *self._available.values()]:
            settings = settings_of(analysis)
            if name in settings:
                try:
                    validate({name: value}, settings)
                    return
                except ProbestoreError as error:
                    errors.append(error)
        raise errors[0] if errors else unknown_setting(name, _setting_names(analysis_objects))

    # Probing tasks

    def _requested(self) -> list[str | AnalysisBase]:
        """Return the `tasks` of the study and of each of its corpora: names, and analyses given as objects."""
        return list(chain(self.tasks, *(corpus.tasks for corpus in self.corpora)))

    @cached_property
    def named_tasks(self) -> list[str]:
        """The names of the probing tasks that the study asks for, directly or as the input of another analysis."""
        installed = {name.casefold(): analysis for name, analysis in registry.available().items()}
        spellings = {name.casefold(): name for name in [*_built_in_task_names(), *self.task]}
        names = []
        for requested in self._requested():
            if not isinstance(requested, str):
                name = requested.needs.task
            elif requested.casefold() in installed:
                name = self.configured(installed[requested.casefold()]).needs.task
            else:
                name = requested
            key = name.casefold()
            # A name that is neither declared nor installed is taken as that of a column.
            if name and (key in spellings or key not in installed):
                names.append(spellings.setdefault(key, name))
        return list(dict.fromkeys(names))

    @cached_property
    def column_tasks(self) -> list[str]:
        """The `named_tasks` that nothing declares. Each is the name of a column of labels."""
        declared_names = [*_built_in_task_names(), *self.task]
        return [name for name in self.named_tasks if name not in declared_names]

    @cached_property
    def _task_tables(self) -> dict[str, TaskSettings]:
        """The `[task.NAME]` tables, with one added for each column task.

        If `--task-metric` is given, it replaces the metric of each task that the study asks for.
        """
        tables = dict(self.task)
        for name in self.column_tasks:
            tables[name] = TaskSettings(column=name, metric=AUTO)
        if self.task_metric:
            for name in self.named_tasks:
                table = tables.get(name, TaskSettings())
                tables[name] = table.model_copy(update={"metric": self.task_metric})
        return tables

    @cached_property
    def _probing_tasks(self) -> dict[str, Task]:
        """Every probing task that the study could run, by name."""
        tasks = task_tables.build_tasks(self._task_tables)
        for name in self.column_tasks:
            tasks[name] = replace(tasks[name], by_default=False, is_column=True)
        return tasks

    @property
    def own_tasks(self) -> dict[str, dict[str, Any]]:
        """The `[task.NAME]` tables that declare a new task, as plain data."""
        tables = {}
        for name, table in self.task.items():
            if not task_tables.only_changes_metric(name, table):
                tables[name] = table.model_dump(exclude_none=True)
        return tables

    @property
    def tables_of_tasks(self) -> dict[str, dict[str, Any]]:
        """Every `[task.NAME]` table as plain data, with `--task-metric` applied.

        Unlike `own_tasks`, it includes the tables that only change a built-in task's metric.
        """
        tables = self._task_tables
        return {name: table.model_dump(exclude_none=True, exclude_unset=True) for name, table in tables.items()}

    @property
    def named_own_tasks(self) -> dict[str, dict[str, Any]]:
        """The `own_tasks` that the study asks for, with `--task-metric` applied."""
        names = [name for name in self.named_tasks if name in self.own_tasks]
        return {name: self._task_tables[name].model_dump(exclude_none=True) for name in names}

    def probing_task(self, name: str) -> Task:
        """Return the probing task of this name, in any letter case."""
        return self._probing_tasks[resolve_name("probing task", name, list(self._probing_tasks))]

    def needed_tasks(self, analyses: Iterable[AnalysisBase]) -> list[Task]:
        """Return the probing tasks whose labels `analyses` need."""
        tasks = [self.probing_task(analysis.needs.task) for analysis in analyses if analysis.needs.task]
        return list(dict.fromkeys(tasks))

    def default_tasks(self) -> list[Task]:
        """Return the probing tasks to run, where a corpus has their labels, if none is named."""
        return [task for task in self._probing_tasks.values() if task.by_default]

    # Analyses

    @cached_property
    def _available(self) -> dict[str, AnalysisBase]:
        return registry.available([self._probing_tasks[name] for name in self._task_tables])

    def configured(self, analysis: AnyAnalysis) -> AnyAnalysis:
        """Return a copy of an analysis with the settings that the study gives it."""
        return with_settings(analysis, self.given())

    def every_analysis(self) -> list[AnalysisBase]:
        """Return all the analyses that could be named, with their default settings."""
        return list(self._available.values())

    def analyses(self, corpus: CorpusSettings | None = None) -> list[AnalysisBase]:
        """Return the analyses that the study, or one of its corpora, names.

        One that is given by name takes the study's settings. One that is given as an object keeps its own.
        """
        analyses = []
        for requested in (corpus or self).tasks:
            if isinstance(requested, str):
                name = resolve_name("task", requested, list(self._available))
                analyses.append(self.configured(self._available[name]))
            else:
                self._refuse_built_in_name(requested)
                analyses.append(with_settings(requested, {}))
        return analyses

    def _refuse_built_in_name(self, analysis: AnalysisBase) -> None:
        """Raise if a user's analysis has the name of a built-in one, unless it is a subclass of that one."""
        name = analysis.declaration.name
        for other_name, other in self._available.items():
            if other_name.casefold() == name.casefold():
                if registry.is_built_in(other) and not isinstance(analysis, type(other)):
                    raise ProbestoreError(f"The name '{name}' is built in. Give {type(analysis).__name__} another.")
                return

    # Vectors

    @cached_property
    def _needs(self) -> list[Needs]:
        needs = []
        for corpus in (self, *self.corpora):
            needs += [analysis.needs for analysis in self.analyses(corpus)]
        return needs

    @property
    def needed_poolings(self) -> list[str]:
        """The poolings that the study's analyses need beside the usual ones."""
        return [needs.pooling for needs in self._needs if needs.pooling]

    @property
    def stored_layers(self) -> list[int] | None:
        """The layers to extract: those named, and any that an analysis needs. None means all."""
        if self.layers is None:
            return None
        layers = set(self.layers)
        for needs in self._needs:
            layers.update(needs.layers)
        return sorted(layers)

    def check_layers(self, model: str, depth: int) -> None:
        """Refuse `layers` that a model lacks. Its `depth` counts the embedding layer too."""
        missing = [layer for layer in self.layers or [] if layer >= depth]
        # Several models may differ in depth, so one of them is refused only if it has none of the layers.
        if missing and (len(self.models) < 2 or missing == self.layers):
            raise ProbestoreError(f"{model} has no layer {missing[0]}. Choose --layers from 0-{depth - 1}.")

    # Corpora and models

    def chosen_corpora(self) -> list[CorpusSettings]:
        """Return the settings of each corpus to read, with the study's own values where its table has none."""
        defaults = {name: getattr(self, name) for name in CorpusSettings.model_fields}
        tables = [corpus.given() for corpus in self.corpora] or [{}]
        return [_with_treebank_languages(CorpusSettings(**defaults | table)) for table in tables]

    def corpora_for(self, command: str) -> list[CorpusSettings]:
        """Return the corpora whose tasks name one of a command's analyses or, if none does, all of them."""
        corpora = self.chosen_corpora()
        named = []
        for corpus in corpora:
            if any(analysis.command == command for analysis in self.analyses(corpus)):
                named.append(corpus)
        return named or corpora

    @property
    def model_facts(self) -> dict[str, dict[str, Any]]:
        """The `[model.NAME]` tables as plain data, without `label`, which only affects how a model is shown."""
        return {name: table.model_dump(exclude_none=True, exclude={"label"}) for name, table in self.model.items()}

    @property
    def model_labels(self) -> dict[str, str]:
        """The names to show in tables and figures, by model."""
        return {hub_id(name): table.label for name, table in self.model.items() if table.label is not None}

    @property
    def model_names(self) -> list[str]:
        """What to look for in a store: each `--model` as text, with the ending that `--template` gives it."""
        arguments = self.models or (["*"] if self.template else [])
        return [add_suffix(str(argument), self.template) for argument in arguments]

    def named_models(self) -> list[list[Model]]:
        """Return, for each `--model`, the models that it stands for. A training run's folder stands for several."""
        facts = self.model_facts
        names_with_a_location = [name for name in facts if facts[name].keys() & {"path", "steps"}]
        models_by_argument = []
        for argument in self.models or names_with_a_location or [DEFAULT_MODEL]:
            models_by_argument.append(
                [self._apply_model_settings(model) for model in expand_model_argument(argument, facts)]
            )
        check_series(models_by_argument)
        for model in chain(*models_by_argument):
            if is_baseline_name(model.name):
                raise ProbestoreError(
                    f"Names that start with untrained- are the baselines'. Give {model.name} another, with NAME=PATH."
                )
        return models_by_argument

    def _apply_model_settings(self, model: Model) -> Model:
        model = replace(model, trust_remote_code=self.trust_remote_code)
        if self.template:
            model = model.with_template(self.template)
        if model.template and split_suffix(model.name)[1]:
            model = self._apply_table_of_full_name(model)
        if not self.trained_on:
            return model
        languages = [name for name in split_at_commas(self.trained_on) if name]
        # The user's list is the whole of it, so drop the languages of any model that this one was trained from.
        return replace(model, languages=languages, base_languages=[])

    def _apply_table_of_full_name(self, model: Model) -> Model:
        """Apply a table such as `[model."NAME+chat"]`. The model did not have that name yet when it was built."""
        facts = find_model_table(model.name, self.model_facts)
        if "path" in facts:  # The model was built from this table.
            return model
        facts.pop("base", None)  # A template changes nothing in what a model was trained from.
        facts.pop("template", None)  # Its name has said which.
        facts["tokenizer"] = model.tokenizer | facts.get("tokenizer", {})
        return replace(model, **facts)

    def chosen_models(self) -> list[Model]:
        """Return each model to run, once."""
        return each_once(self.named_models())


def _built_in_task_names() -> list[str]:
    return [task.name for task in probing_tasks.BUILT_IN]


def _with_treebank_languages(corpus: CorpusSettings) -> CorpusSettings:
    """Narrow a corpus to the languages of the treebanks that it names, unless it lists languages itself.

    All treebanks are stored under one corpus name, so that name alone would select every stored treebank.
    """
    languages = corpus.languages or [treebank.language for treebank in parse_treebank_names(corpus.source)]
    return corpus.model_copy(update={"languages": languages})


def each_once(models_by_argument: Iterable[Iterable[Model]]) -> list[Model]:
    """Return the models with no repeats. Refuse one name for two models, and one model in two series."""
    by_name: dict[str, Model] = {}
    for model in chain(*models_by_argument):
        first = by_name.setdefault(model.name, model)
        if (first.source, first.loaded, first.template) != (model.source, model.loaded, model.template):
            raise ProbestoreError(f"Two models would be stored as '{model.name}'. Tell them apart with NAME=PATH.")
        if first.series and model.series not in ("", first.series):
            raise ProbestoreError(
                f"{model.name} is in both {first.series} and {model.series}. It can be in one series."
            )
        if model.series:
            by_name[model.name] = model
    return list(by_name.values())


def _setting_names(analysis_objects: Iterable[AnalysisBase]) -> list[str]:
    """Return the names of the built-in settings, and of those of the plug-ins and of `analysis_objects`."""
    names = list(ALL_SETTINGS)
    for analysis in [*analysis_objects, *registry.available().values()]:
        names.extend(settings_of(analysis))
    return names


def normalise_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return unchecked settings under their declared names, with Python's values in place of NumPy's."""
    settings = {name: to_plain_python(value) for name, value in settings.items()}
    tasks = [*as_list(settings.get("tasks")), *as_list(settings.get("task"))]
    analysis_objects = [registry.instantiate(task) for task in tasks if registry.is_analysis(task)]
    try:
        return normalise_keys(settings, _setting_names(analysis_objects))
    except ValueError as error:
        raise ProbestoreError(f"Settings: {error}.") from None
