"""A study: its settings, checked, and the corpora, models and analyses that they choose."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

from pydantic import ConfigDict, ValidationError, create_model

from probestore.common.errors import ProbestoreError, listing
from probestore.common.spellings import as_list, plain
from probestore.core.resources.known_corpora import treebanks_in
from probestore.core.resources.models import DEFAULT_MODEL, Model, hub_id
from probestore.core.resources.names import resolve
from probestore.core.resources.python_objects import LoadedModel
from probestore.core.resources.series import check_series, models_named
from probestore.core.settings import registry, task_tables
from probestore.core.settings.declaring import Declared, declared_by
from probestore.core.settings.registry import Named, Needs
from probestore.core.settings.schema import CorpusSettings, StudySettings, TaskSettings, spell_keys
from probestore.core.tasks import probing_tasks
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.task_metrics import AUTO
from probestore.store.records import is_baselines_name

# Tables whose settings apply to one command alone.
STAGES = ("finetune", "erase", "generate", "coverage")
A = TypeVar("A")


class Study(StudySettings):
    """What to run, as a study file says it. Any call that takes a study file takes one of these too.

    Parameters
    ----------
    **settings
        Those of docs/studies.md, and those that analyses declare: ``Study(models="xlm-r", tasks="pos", seeds=1)``.
        A mistake raises `probestore.ProbestoreError`.
    """

    # The analyses' settings are not known until the analyses are.
    model_config = ConfigDict(extra="allow")

    def __init__(self, **settings: Any) -> None:
        with explained():
            super().__init__(**spelt(settings))
        self._check_tasks()
        for name, value in (self.model_extra or {}).items():
            if name not in STAGES:
                self._check_extra(name, value)

    def _check_tasks(self) -> None:
        taken = registry.reserved_names()
        declared = (name for name, table in self.task.items() if not task_tables.rescores(name, table))
        if clashing := [name for name in declared if name.casefold() in taken]:
            raise ProbestoreError(f"The task name '{clashing[0]}' is built in or installed. Choose another.")
        self.default_tasks()  # Refuses a metric that does not suit its task.
        for corpus in (self, *self.corpora):
            self.needed_tasks(self.analyses(corpus))

    def _check_extra(self, name: str, value: Any) -> None:
        """Analyses may share a setting's name, and then it must suit one of them."""
        errors = []
        for analysis in [*self._named_objects, *self._available.values()]:
            if setting := declared_by(analysis).get(name):
                try:
                    checked({name: value}, [setting])
                    return
                except ProbestoreError as error:
                    errors.append(error)
        raise errors[0] if errors else _no_such_setting(name, known_settings(self._named_objects))

    @cached_property
    def named_tasks(self) -> list[str]:
        """The probing tasks that it asks for, by name or behind another analysis."""
        installed = {name.casefold(): analysis for name, analysis in registry.available().items()}
        spellings = {name.casefold(): name for name in (*(task.name for task in probing_tasks.BUILT_IN), *self.task)}
        names = []
        for task in (task for corpus in (self, *self.corpora) for task in corpus.tasks):
            if isinstance(task, str):
                task = self.configured(installed[task.casefold()]) if task.casefold() in installed else task
            name = task if isinstance(task, str) else task.needs.task
            if name and (name.casefold() in spellings or name.casefold() not in installed):
                names.append(spellings.setdefault(name.casefold(), name))
        return list(dict.fromkeys(names))

    @cached_property
    def column_tasks(self) -> list[str]:
        """Those of `named_tasks` that nothing declares."""
        built_in = [task.name for task in probing_tasks.BUILT_IN]
        return [name for name in self.named_tasks if name not in (*built_in, *self.task)]

    @cached_property
    def _tables(self) -> dict[str, TaskSettings]:
        """The `[task.NAME]` tables, with `task_metric` for each task that is named."""
        tables = dict(self.task) | {name: TaskSettings(column=name, metric=AUTO) for name in self.column_tasks}
        for name in self.named_tasks if self.task_metric else ():
            tables[name] = tables.get(name, TaskSettings()).model_copy(update={"metric": self.task_metric})
        return tables

    @cached_property
    def _tasks(self) -> dict[str, Task]:
        found = task_tables.with_built_in(self._tables)
        return found | {name: replace(found[name], by_default=False, is_column=True) for name in self.column_tasks}

    @property
    def own_tasks(self) -> dict[str, dict[str, Any]]:
        """The `[task.NAME]` tables that declare a task, as plain data."""
        declared = (name for name, table in self.task.items() if not task_tables.rescores(name, table))
        return {name: self.task[name].model_dump(exclude_none=True) for name in declared}

    @property
    def tables_of_tasks(self) -> dict[str, dict[str, Any]]:
        """Every `[task.NAME]` table as plain data, with `task_metric`, and with those that only rescore a task."""
        return {name: table.model_dump(exclude_none=True, exclude_unset=True) for name, table in self._tables.items()}

    @property
    def named_own_tasks(self) -> dict[str, dict[str, Any]]:
        """Those of `own_tasks` that are named, with `task_metric`."""
        named = (name for name in self.named_tasks if name in self.own_tasks)
        return {name: self._tables[name].model_dump(exclude_none=True) for name in named}

    @cached_property
    def _available(self) -> dict[str, Named]:
        return registry.available([self._tasks[name] for name in self._tables])

    @property
    def _named_objects(self) -> list[Named]:
        return [task for corpus in (self, *self.corpora) for task in corpus.tasks if not isinstance(task, str)]

    def configured(self, analysis: A) -> A:
        """An analysis with those of its settings that the study gives."""
        return with_settings(analysis, self.given())

    def every_analysis(self) -> list[Named]:
        """All that could be named, for choosing among when none is."""
        return list(self._available.values())

    def analyses(self, corpus: CorpusSettings | None = None) -> list[Named]:
        """Those that the study, or one of its corpora, names. One given as an object keeps its own settings."""
        return [self._analysis(task) for task in (corpus or self).tasks]

    def _analysis(self, task: str | Named) -> Named:
        if isinstance(task, str):
            return self.configured(self._available[resolve("task", task, list(self._available))])
        name = task.declaration.name
        holder = next((known for key, known in self._available.items() if key.casefold() == name.casefold()), None)
        if registry.is_built_in(holder) and not isinstance(task, type(holder)):
            raise ProbestoreError(f"The name '{name}' is built in. Give {type(task).__name__} another.")
        return with_settings(task, {})

    def probing_task(self, name: str) -> Task:
        return self._tasks[resolve("probing task", name, list(self._tasks))]

    def needed_tasks(self, analyses: Iterable[Named]) -> list[Task]:
        """The probing tasks whose labels `analyses` need."""
        needs: list[Needs] = [analysis.needs for analysis in analyses]
        return list(dict.fromkeys(self.probing_task(need.task) for need in needs if need.task))

    @cached_property
    def _needs(self) -> list[Needs]:
        return [analysis.needs for corpus in (self, *self.corpora) for analysis in self.analyses(corpus)]

    @property
    def needed_poolings(self) -> list[str]:
        """Those that its analyses want beside the usual ones."""
        return [needs.pooling for needs in self._needs if needs.pooling]

    @property
    def stored_layers(self) -> list[int] | None:
        """Those that it names, with any that its analyses cannot do without. None is all."""
        needed = (layer for needs in self._needs for layer in needs.layers)
        return None if self.layers is None else sorted({*self.layers, *needed})

    def check_layers(self, model: str, depth: int) -> None:
        beyond = [layer for layer in self.layers or [] if layer >= depth]
        # Among models of several depths, each gives the layers that it has.
        if beyond and (len(self.models) < 2 or beyond == self.layers):
            raise ProbestoreError(f"{model} has no layer {beyond[0]}. Choose --layers from 0-{depth - 1}.")

    def default_tasks(self) -> list[Task]:
        return [task for task in self._tasks.values() if task.by_default]

    def chosen_corpora(self) -> list[CorpusSettings]:
        own = {name: getattr(self, name) for name in CorpusSettings.model_fields}
        chosen = [CorpusSettings(**own | corpus.given()) for corpus in self.corpora] or [CorpusSettings(**own)]
        return list(map(_with_languages, chosen))

    @property
    def model_facts(self) -> dict[str, dict[str, Any]]:
        """The `[model.NAME]` tables, as plain data. A label is no fact about a model."""
        return {name: own.model_dump(exclude_none=True, exclude={"label"}) for name, own in self.model.items()}

    @property
    def model_labels(self) -> dict[str, str]:
        return {hub_id(name): own.label for name, own in self.model.items() if own.label is not None}

    def named_models(self) -> list[list[Model]]:
        """For each `--model`, the models that it stands for."""
        facts = self.model_facts
        names: Sequence[str | LoadedModel] = (
            self.models or [name for name in facts if facts[name].keys() & {"path", "steps"}] or [DEFAULT_MODEL]
        )
        named = [[self._with_own_settings(model) for model in models_named(given, facts)] for given in names]
        check_series(named)
        for model in chain(*named):
            if is_baselines_name(model.name):
                raise ProbestoreError(
                    f"Names that start with untrained- are the baselines'. Give {model.name} another, with NAME=PATH."
                )
        return named

    def _with_own_settings(self, model: Model) -> Model:
        model = replace(model, trust_remote_code=self.trust_remote_code)
        listed = [name.strip() for names in self.trained_on for name in names.split(",") if name.strip()]
        return replace(model, languages=listed, base_languages=[]) if self.trained_on else model

    def chosen_models(self) -> list[Model]:
        return each_once(self.named_models())


def _with_languages(corpus: CorpusSettings) -> CorpusSettings:
    """Treebanks share a name in the store, so naming some of them chooses their languages."""
    languages = corpus.languages or [treebank.language for treebank in treebanks_in(corpus.source)]
    return corpus.model_copy(update={"languages": languages})


def each_once(named: Iterable[Iterable[Model]]) -> list[Model]:
    chosen: dict[str, Model] = {}
    for model in chain(*named):
        first = chosen.setdefault(model.name, model)
        if (first.source, first.loaded) != (model.source, model.loaded):
            raise ProbestoreError(f"Two models would be stored as '{model.name}'. Tell them apart with NAME=PATH.")
        if first.series and model.series not in ("", first.series):
            raise ProbestoreError(
                f"{model.name} is in both {first.series} and {model.series}. It can be in one series."
            )
        chosen[model.name] = model if model.series else first
    return list(chosen.values())


def objects_in(settings: Mapping[str, Any]) -> list[Named]:
    """The analyses that unchecked settings give as objects."""
    named = [*as_list(settings.get("tasks")), *as_list(settings.get("task"))]
    return [task() if isinstance(task, type) else task for task in named if registry.is_analysis(task)]


def known_settings(objects: Iterable[Named] = ()) -> dict[str, Declared]:
    """A study's own settings, and those of every analysis that is installed or among `objects`."""
    analyses = [*objects, *registry.available().values()]
    return {name: own for analysis in analyses for name, own in declared_by(analysis).items()} | Study.own_settings()


def spelt(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings under their declared names, with plain values for NumPy's."""
    settings = {name: plain(value) for name, value in settings.items()}
    try:
        return spell_keys(settings, known_settings(objects_in(settings)))
    except ValueError as error:
        raise ProbestoreError(f"Settings: {error}.") from None


def with_settings(analysis: Any, given: Mapping[str, Any]) -> Any:
    """An analysis with those of the `given` settings that it declares, and with all its settings checked."""
    settings = declared_by(analysis)
    changed = {name: value for name, own in settings.items() if (value := getattr(analysis, name)) is not own.default}
    changed |= {name: value for name, value in given.items() if name in settings}
    return replace(analysis, **checked(changed, settings.values())) if changed else analysis


def checked(values: Mapping[str, Any], settings: Iterable[Declared]) -> dict[str, Any]:
    """Values as their settings' types keep them."""
    fields: dict[str, Any] = {own.name: (own.annotation, ...) for own in settings if own.name in values}
    config = ConfigDict(arbitrary_types_allowed=True, protected_namespaces=())
    with explained():
        return dict(create_model("Settings", __config__=config, **fields)(**values))


@contextmanager
def explained() -> Iterator[None]:
    """Turn pydantic's list of errors into one message."""
    try:
        yield
    except ValidationError as failure:
        error = failure.errors()[0]
        setting = ".".join(part for part in error["loc"] if isinstance(part, str))
        cause = error.get("ctx", {}).get("error")
        if error["type"] == "extra_forbidden" and error["loc"][0] == "task":
            raise ProbestoreError(
                f"There is no setting '{setting}'. A task has {listing(TaskSettings.model_fields)}, as in "
                'where = {pos = "VERB"}.'
            ) from None
        if error["type"] == "extra_forbidden":
            raise _no_such_setting(setting, known_settings()) from None
        if isinstance(cause, ProbestoreError):
            raise cause from None
        if cause:
            raise ProbestoreError(f"{setting or 'Settings'}: {cause}.") from None
        value = error["input"]
        shown = repr(value) if isinstance(value, str | int | float | list | dict) else f"a {type(value).__name__}"
        raise ProbestoreError(f"{setting} cannot be {shown}. {error['msg']}.") from None


def _no_such_setting(name: str, known: Iterable[str]) -> ProbestoreError:
    close = difflib.get_close_matches(name.rpartition(".")[2], list(known), 1)
    hint = f"Did you mean '{close[0]}'?" if close else "docs/studies.md lists them."
    return ProbestoreError(f"There is no setting '{name}'. {hint}")
