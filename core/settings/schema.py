"""The pydantic models of a study file: its top level, and its `[[corpora]]`, `[task.NAME]` and `[model.NAME]` tables.

A *study* is a run's settings, and a study file holds them as TOML.

The fields of `CorpusSettings` and `StudySettings`, such as `data` and `precision`, are made from the declarations in
`setting_groups.py`. `study.py` adds the analyses' settings, and all that follows from a study.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    create_model,
    model_validator,
)

from probestore.common.globs import find_fixed_part
from probestore.common.spellings import as_list
from probestore.core.resources.known_corpora import CORPORA, UD, get_credit, parse_treebank_names
from probestore.core.resources.names import strip_compression
from probestore.core.resources.python_objects import UNNAMED, LoadedData
from probestore.core.resources.series import STEP_FIELD
from probestore.core.resources.template_names import check_template
from probestore.core.settings import value_kinds
from probestore.core.settings.declaring import Declared
from probestore.core.settings.setting_groups import CORPUS_SETTINGS, STUDY_SETTINGS
from probestore.core.settings.validation import normalise_keys, pydantic_type
from probestore.store.records import IN_MEMORY

_LONGEST_LABEL = 40
# These are listed in `CORPUS_SETTINGS`, but apply to the whole study. The others may be in each `[[corpora]]` table.
_NOT_PER_CORPUS = ("corpora", "task", "task_metric")
_PER_CORPUS = [name for name in CORPUS_SETTINGS if name not in _NOT_PER_CORPUS]
_PER_STUDY = [name for name in STUDY_SETTINGS if name not in _PER_CORPUS]

_Text = Annotated[str, BeforeValidator(value_kinds.parse_text)]
_Names = Annotated[list[str], BeforeValidator(value_kinds.parse_names)]


class Section(BaseModel):
    """One table of a study file. Its keys may be in any letter case, and with hyphens for underscores."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _normalise_keys(cls, table: Any) -> Any:
        return normalise_keys(table, cls.model_fields) if isinstance(table, dict) else table

    def given(self) -> dict[str, Any]:
        """Return the settings that were given, rather than left at their default."""
        return {name: value for name, value in self if name in self.model_fields_set}


def _section_with(names: list[str], **table_types: Any) -> Any:
    """Return a `Section` class with a field for each named setting. `table_types` are the types of nested tables."""
    fields: dict[str, Any] = {}
    for name in names:
        declared = STUDY_SETTINGS[name]
        fields[name] = (table_types.get(name) or pydantic_type(declared), declared.default)
    return create_model("DeclaredFields", __base__=Section, **fields)


_CorpusFields: Any = _section_with(_PER_CORPUS)


class CorpusSettings(_CorpusFields, Section):
    """Which corpus to read, and how. A study's own values are the defaults for each of its `corpora`."""

    @property
    def source(self) -> str:
        """The `data` setting as text.

        It is a built-in corpus's name, `ud:…` for Universal Dependencies, `hf:…` for a Hugging Face dataset, a path, a
        glob, or `IN_MEMORY` for data that was given as a Python object.
        """
        if isinstance(self.data, LoadedData):
            return IN_MEMORY
        data = self.data or "sample"
        treebank_names = [treebank.name for treebank in parse_treebank_names(data)]
        if treebank_names:
            return f"{UD}:{','.join(treebank_names)}"
        return data.lower() if data.lower() in CORPORA else data

    @property
    def is_built_in(self) -> bool:
        return self.source in CORPORA or bool(parse_treebank_names(self.source))

    @property
    def location(self) -> str:
        """The `source`, with a path made absolute."""
        if self.is_built_in or self.source == IN_MEMORY or self.source.startswith("hf:"):
            return self.source
        return str(Path(self.source).expanduser().resolve())

    @property
    def is_capped(self) -> bool:
        """Whether only a sample of some split's sentences is kept."""
        return bool(self.max_train_sentences or self.max_test_sentences)

    def credit(self, language: str) -> str:
        """Return whom to credit for a built-in corpus in this language."""
        return get_credit(self.source, language)

    @property
    def name(self) -> str:
        """The corpus's name in the store."""
        if self.corpus:
            return self.corpus
        if self.source == IN_MEMORY:
            return UNNAMED
        if parse_treebank_names(self.source):  # Treebanks count as one corpus, so that they stand side by side.
            return UD
        path = find_fixed_part(Path(self.source.removeprefix("hf:")).expanduser()).resolve()
        is_file = path.suffix and not path.is_dir() and not self.source.startswith("hf:")
        return strip_compression(path).stem if is_file else path.name


class TaskSettings(Section):
    """A `[task.NAME]` table: a probing task of the user's. `where` keeps only the rows with these column values."""

    column: _Text | None = None
    unit: Annotated[str, AfterValidator(value_kinds.check_unit)] | None = None
    metric: Annotated[str, AfterValidator(value_kinds.check_metric)] = "accuracy"
    where: dict[str, Annotated[_Names, Field(min_length=1)]] | None = None


def _check_label(text: str) -> str:
    label = " ".join(text.split())
    if len(label) > _LONGEST_LABEL:
        raise ValueError(f"give at most {_LONGEST_LABEL} characters, so that it fits a legend")
    return label


class ModelSettings(Section):
    """A `[model.NAME]` table: facts about one model, or about a series of checkpoints. docs/studies.md lists them."""

    path: _Text | None = None
    label: Annotated[_Text, AfterValidator(_check_label)] | None = None
    kind: Annotated[Literal["general", "community"] | None, BeforeValidator(value_kinds.parse_keyword)] = None
    max_length: Annotated[int, Field(ge=8)] | None = None
    tokenizer: dict[str, Any] | None = None
    template: Annotated[str, AfterValidator(check_template)] | None = None
    languages: _Names | None = None
    base: _Text | None = None
    steps: dict[NonNegativeInt, _Text] | list[NonNegativeInt] | None = None

    @model_validator(mode="after")
    def _check_steps(self) -> Self:
        """Allow `steps` only as a list, with `{step}` in `path`, or as a table of paths by step, with no `path`."""
        path_has_step = bool(STEP_FIELD.search(self.path or ""))
        if isinstance(self.steps, list) != path_has_step or (isinstance(self.steps, dict) and self.path):
            raise ValueError(
                'give a list of steps with a path such as "owner/name@step{step}", or a table of paths by step alone'
            )
        if self.steps is not None and not self.steps:
            raise ValueError("name at least one step")
        return self


def _parse_corpora(value: Any) -> list[Any]:
    """Return a table of settings for each corpus. One that is given as bare data becomes `{"data": …}`."""
    tables = []
    for corpus in as_list(value):
        is_dataset_dict = hasattr(corpus, "num_rows")  # It is a Mapping too, but holds data.
        is_table = isinstance(corpus, CorpusSettings) or (isinstance(corpus, Mapping) and not is_dataset_dict)
        tables.append(corpus if is_table else {"data": corpus})
    return tables


_StudyFields: Any = _section_with(
    _PER_STUDY,
    corpora=Annotated[list[CorpusSettings], BeforeValidator(_parse_corpora)],
    task=dict[str, TaskSettings],
    model=dict[str, ModelSettings],
)


class StudySettings(_StudyFields, CorpusSettings):
    """The top level of a study file, apart from the settings of analyses."""

    @classmethod
    def own_settings(cls) -> dict[str, Declared]:
        """Return the declarations of the settings that a study holds itself, rather than hands to an analysis."""
        return dict(STUDY_SETTINGS)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        """Refuse settings that are valid alone but not together."""
        if self.workers is not None and self.scheduler:
            raise ValueError("give --workers for a local cluster or --scheduler for a running one, not both")
        if self.trained_on and len(self.models) != 1:
            raise ValueError("--trained-on lists one model's languages, so give one --model to name it")
        if self.layers == []:
            raise ValueError("name at least one layer")
        return self
