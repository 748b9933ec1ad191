"""Every setting of a study. Flags and the keywords of `probestore.api` set the same fields."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, model_validator

from probestore.errors import ProbestoreError, listing
from probestore.studies import tasks as declared
from probestore.studies.corpora import CORPORA
from probestore.studies.models import DEFAULT_MODEL, Model, parse_model
from probestore.studies.names import SPLITS, resolve
from probestore.studies.tasks import Task

MOST_LAYERS = 1000


def _listed(value: Any) -> Any:
    values = [value] if isinstance(value, str | Path) else value
    return list(dict.fromkeys(str(item).strip() for item in values)) if isinstance(values, list | tuple) else values


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _layers(value: Any) -> Any:
    if not isinstance(value, str):
        return [value] if isinstance(value, int) else value
    if _lower(value) in ("all", "none"):
        return None if _lower(value) == "all" else []
    layers: set[int] = set()
    for piece in value.split(","):
        match = re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", piece)
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= MOST_LAYERS:
            raise ValueError(f"'{value}' is no list of layers; write it like 0,4,8-12")
        layers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(layers)


def _shard(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", value)
    if not match or not int(match[1]) <= int(match[2]) > 0:
        raise ValueError(f"'{value}' is no shard; write I/N, such as 1/4, with I at most N")
    return int(match[1]), int(match[2])


def _one_of(kind: str, known: tuple[str, ...]) -> AfterValidator:
    return AfterValidator(lambda names: list(dict.fromkeys(resolve(kind, name, known) for name in names)))


Names = Annotated[list[str], BeforeValidator(_listed)]
Text = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, Path | int) else value)]
Layers = Annotated[list[Annotated[int, Field(ge=0)]] | None, BeforeValidator(_layers)]
Lower = BeforeValidator(_lower)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _spell_keys(cls, given: Any) -> Any:
        return spell_keys(given) if isinstance(given, dict) else given


def spell_keys(given: dict[str, Any]) -> dict[str, Any]:
    """Accept `Max-Train-Sentences` for `max_train_sentences`."""
    spelt = {key.strip().lower().replace("-", "_"): value for key, value in given.items()}
    if len(spelt) < len(given):
        raise ValueError(f"a setting is given twice among {listing(given)}")
    return spelt


class CorpusSettings(Section):
    """What to read, and how. A study's own values are the defaults for each of its `corpora`."""

    data: Text | None = None
    corpus: Text | None = None
    tasks: Names = []
    languages: Names = []
    splits: Annotated[Names, _one_of("split", SPLITS)] = []
    text_column: Text | None = None
    label_column: Text | None = None
    encoding: str = "utf-8"
    normalise: bool = False
    max_train_sentences: PositiveInt | None = None

    @property
    def source(self) -> str:
        given = self.data or "sample"
        return given.lower() if given.lower() in CORPORA else given

    @property
    def name(self) -> str:
        """The corpus's name in the store."""
        path = Path(self.source.removeprefix("hf:")).expanduser().resolve()
        return self.corpus or (
            path.stem if path.suffix and not path.is_dir() and self.source[:3] != "hf:" else path.name
        )


class TaskSettings(Section):
    column: Text | None = None
    unit: Annotated[Literal["word", "span", "sentence"] | None, Lower] = None
    metric: Annotated[Literal["accuracy", "f1"], Lower] = "accuracy"


class ModelSettings(Section):
    path: Text | None = None
    kind: Annotated[Literal["general", "community"] | None, Lower] = None
    max_length: Annotated[int, Field(ge=8)] | None = None
    tokenizer: dict[str, Any] | None = None
    languages: Names | None = None
    base: str | None = None


class Study(CorpusSettings):
    """A study file with the flags applied. docs/studies.md describes each field."""

    corpora: list[CorpusSettings] = []
    models: Names = []
    model: dict[str, ModelSettings] = {}
    task: dict[str, TaskSettings] = {}
    group: dict[str, Names] = {}

    poolings: Annotated[Names, _one_of("pooling", declared.POOLINGS["word"])] = []
    layers: Layers = None
    device: Annotated[str, Lower] = "auto"
    precision: Annotated[Literal["auto", "fp32", "bf16", "fp16"], Lower] = "auto"
    twin: bool | None = None
    trust_remote_code: bool = False
    shard: Annotated[tuple[int, int] | None, BeforeValidator(_shard)] = None

    seeds: Annotated[int, Field(ge=1, le=100)] = 3
    probe: Any = "mlp"
    of: str | None = None
    groups: Names = []
    pivot: str | None = None
    umap_layers: Layers = None
    workers: PositiveInt | None = None
    scheduler: str | None = None

    epochs: Annotated[float, Field(gt=0)] = 5
    learning_rate: Annotated[float, Field(gt=0)] = 5e-5
    batch_size: PositiveInt = 16
    freeze_embeddings: bool = False
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    trained_on: Names = []

    prompts: Text | None = None
    samples: Annotated[int, Field(ge=1, le=128)] = 8
    max_new_tokens: Annotated[int, Field(ge=1, le=4096)] = 64
    chat: bool = False
    identifier: Annotated[Literal["cld2", "geezswitch"], Lower] = "cld2"

    @model_validator(mode="after")
    def _check(self) -> "Study":
        if self.workers and self.scheduler:
            raise ValueError("give --workers for a local cluster or --scheduler for a running one, not both")
        if self.trained_on and len(self.models) != 1:
            raise ValueError("--trained-on lists one model's languages, so give one --model to name it")
        if self.layers == []:
            raise ValueError("name at least one layer")
        if taken := [name for name in self.task if name.lower() in declared.BUILT_IN]:
            raise ValueError(f"the task name '{taken[0]}' is built in; choose another")
        for corpus in (self, *self.corpora):
            self.task_names(corpus)
        self.probing_task(self.of or "pos")
        return self

    def task_names(self, corpus: CorpusSettings | None = None) -> list[str]:
        return [resolve("task", name, [*declared.BUILT_IN, *self.task]) for name in (corpus or self).tasks]

    def probing_task(self, name: str) -> Task:
        name = resolve("probing task", name, [*declared.PROBING, *self.task])
        if name in declared.PROBING:
            return declared.PROBING[name]
        own = self.task[name]
        return Task(name, own.unit or ("word" if own.metric == "f1" else ""), own.column or name, own.metric)

    def probing_tasks(self, names: list[str]) -> list[Task]:
        """The probing tasks that `names` are, or analyse."""
        underlying = [self.of or "pos" if name in declared.DERIVED else name for name in names]
        others = (*declared.PARALLEL, *declared.COMMANDS)
        return list(dict.fromkeys(self.probing_task(name) for name in underlying if name not in others))

    def chosen_corpora(self) -> list[CorpusSettings]:
        own = {name: getattr(self, name) for name in CorpusSettings.model_fields}
        merged = [CorpusSettings(**own | corpus.model_dump(exclude_unset=True)) for corpus in self.corpora]
        return merged or [CorpusSettings(**own)]

    def chosen_models(self) -> list[Model]:
        facts = {name: settings.model_dump(exclude_none=True) for name, settings in self.model.items()}
        names = self.models or [name for name in facts if "path" in facts[name]] or [DEFAULT_MODEL]
        chosen: dict[str, Model] = {}
        for text in names:
            model = replace(parse_model(text, facts), trust_remote_code=self.trust_remote_code)
            if self.trained_on:
                listed = [name.strip() for names in self.trained_on for name in names.split(",") if name.strip()]
                model = replace(model, languages=listed, base_languages=[])
            if chosen.setdefault(model.name, model).source != model.source:
                raise ProbestoreError(f"Two models would be stored as '{model.name}'. Tell them apart with NAME=PATH.")
        return list(chosen.values())
