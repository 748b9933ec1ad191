"""A study's settings, apart from those that single analyses declare."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    InstanceOf,
    NonNegativeInt,
    PositiveInt,
    TypeAdapter,
    model_validator,
)

from probestore.common.errors import listing
from probestore.common.spellings import as_list
from probestore.core.resources.known_corpora import CORPORA, UD, credit_of, treebanks_in
from probestore.core.resources.languages import iso_code
from probestore.core.resources.names import SKIP, SPLITS, uncompressed
from probestore.core.resources.python_objects import (
    UNNAMED,
    LoadedData,
    LoadedModel,
    as_data,
    as_models,
    holds_networks,
)
from probestore.core.resources.series import STEP_FIELD
from probestore.core.settings.declaring import Declared, Given, Layers, Lower, Names, Setting, Text, one_of
from probestore.core.settings.registry import is_analysis
from probestore.core.tasks.task_metrics import AUTO, TASK_METRICS
from probestore.core.tasks.units import POOLINGS, UNITS
from probestore.store.records import IN_MEMORY

READ_CORPORA = ("extract", "import-vectors", "audit", "finetune", "erase")
CHOOSE_CORPORA = (*READ_CORPORA, "analyse")
STORE_MODELS = ("extract", "finetune", "erase", "generate")
RUN_MODELS = (*STORE_MODELS, "embed")
CHOOSE_MODELS = (*RUN_MODELS, "analyse", "audit", "coverage")
CHOOSE_VECTORS = ("extract", "analyse", "embed")
Metric = Annotated[str, one_of("metric", [*TASK_METRICS, AUTO])]
_LONGEST_LABEL = 40
_COLUMN_ROLES = ("word", "text", "sentence", "document", "split", "index", "pos", "ner", "topic")


def _tasks(value: Any) -> list[Any]:
    """Names, and analyses given as objects."""
    found: list[Any] = []
    for item in as_list(value):
        if isinstance(item, str):
            found += [] if item.strip() in found else [item.strip()]
        elif is_analysis(item):
            found.append(item() if isinstance(item, type) else item)
        else:
            raise ValueError(f"give names or probestore.Analysis objects, not a {type(item).__name__}")
    return found


def _corpora(value: Any) -> list[Any]:
    return [own if _is_settings(own) else {"data": own} for own in as_list(value)]


def _is_settings(corpus: Any) -> bool:
    """A DatasetDict is a dict too."""
    return isinstance(corpus, CorpusSettings) or (isinstance(corpus, Mapping) and not hasattr(corpus, "num_rows"))


def _columns(value: Any) -> list[str]:
    names = [name.strip() for item in as_list(value) for name in str(item).split(",")]
    names = [name.lower() if name.lower() in _COLUMN_ROLES else name for name in names]
    named = [name.casefold() for name in names if name != SKIP]
    if "" in names or len(set(named)) < len(named):
        raise ValueError(f"give each column a name of its own, or {SKIP} to skip it, such as {SKIP},word,ner,{SKIP}")
    languages = [name for name in named if name not in _COLUMN_ROLES and iso_code(name)]
    if names and len({"word", "text"} & set(names)) != 1 and len(languages) < 2:
        raise ValueError("name one column `word` or `text`, or each by its language")
    return names


def _shard(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", value)
    if not match or not int(match[1]) <= int(match[2]) > 0:
        raise ValueError(f"'{value}' is no shard; write I/N, such as 1/4, with I at most N")
    return int(match[1]), int(match[2])


def _size(value: Any) -> int | None:
    """In bytes. A small bare number is more likely to mean gigabytes."""
    if value is None:
        return None
    size = 0
    # pydantic would read the 1 of `1,5GB` and drop the rest.
    if re.fullmatch(r"\s*\d*\.?\d+\s*([kmgt]i?b|[kmgtb])?\s*", str(value), re.IGNORECASE):
        size = int(TypeAdapter(ByteSize).validate_python(str(value)))
    if size < 1000 or (isinstance(value, str) and not value.strip()[-1].isalpha()):
        raise ValueError(f"'{value}' is no amount of memory; write it like 6GB, 1.5GB or 500MB")
    return size


def _label(text: str) -> str:
    label = " ".join(text.split())
    if len(label) > _LONGEST_LABEL:
        raise ValueError(f"give at most {_LONGEST_LABEL} characters, so that it fits a legend")
    return label


def spell_keys(given: Mapping[str, Any], known: Mapping[str, Declared]) -> dict[str, Any]:
    """Accept `Max-Train-Sentences` for `max_train_sentences`, and `language` for `languages`."""
    spelt = {}
    for key, value in given.items():
        name = key if key in known else key.strip().lower().replace("-", "_")
        many = known.get(f"{name}s")
        # `model`, `task` and `group` are also the names of tables.
        if many and many.has_singular and (not isinstance(value, Mapping) or holds_networks(value)):
            name = many.name
        if name in spelt:
            raise ValueError(f"{name} is given twice among {listing(given)}")
        spelt[name] = value
    return spelt


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @classmethod
    def own_settings(cls) -> dict[str, Declared]:
        return {
            name: Declared(name, field.rebuild_annotation(), field.default) for name, field in cls.model_fields.items()
        }

    @model_validator(mode="before")
    @classmethod
    def _spell_keys(cls, given: Any) -> Any:
        return spell_keys(given, cls.own_settings()) if isinstance(given, dict) else given

    def given(self) -> dict[str, Any]:
        """The settings that were given, rather than left at their default."""
        return {name: value for name, value in self if name in self.model_fields_set}


class CorpusSettings(Section):
    """What to read, and how. A study's own values are the defaults for each of its `corpora`."""

    data: Annotated[
        str | InstanceOf[LoadedData] | None,
        BeforeValidator(as_data),
        Given("Data", "str"),
        Setting(
            "A built-in corpus, ud:TREEBANK, hf:owner/name, a folder or a file; in Python, also a DataFrame or a "
            "Dataset.",
            "sample",
            CHOOSE_CORPORA,
        ),
    ] = None
    corpus: Annotated[Text | None, Setting("The corpus's name in the store.", "that of the data", CHOOSE_CORPORA)] = (
        None
    )
    tasks: Annotated[
        list[Any],
        BeforeValidator(_tasks),
        Given("Tasks", "list[str]", has_singular=True),
        Setting(
            "Analyses, such as pos, ner, topic or language; or any column's name.",
            "all that the labels support",
            CHOOSE_CORPORA,
        ),
    ] = []
    languages: Annotated[Names, Setting("Codes or names.", "all", (*CHOOSE_CORPORA, "generate", "embed"))] = []
    splits: Annotated[Names, one_of("split", SPLITS), Setting("train, dev or test.", "all", READ_CORPORA)] = []
    columns: Annotated[
        list[str],
        BeforeValidator(_columns),
        Given("Names", "str"),
        Setting(
            "For a file with no header, such as _,word,ner,_. Each is word, text, sentence, document, split, a label's "
            "name, or _ to skip it.",
            "guessed, if one reading is plausible",
            READ_CORPORA,
        ),
    ] = []
    text_column: Annotated[Text | None, Setting("A table's column of text.", "found by name", READ_CORPORA)] = None
    label_column: Annotated[
        Text | None, Setting("The labels' column; in CoNLL, its number.", "found by name", READ_CORPORA)
    ] = None
    outside_tag: Annotated[
        Text | None, Setting("The tag of words outside entities, such as OUT.", "O", READ_CORPORA)
    ] = None
    literal_quotes: Annotated[
        bool | None,
        Setting("Read a table's quotation marks as text.", "where they would otherwise merge rows", READ_CORPORA),
    ] = None
    encoding: Annotated[str, Setting("That of the input files.", commands=(*READ_CORPORA, "generate"))] = "utf-8"
    normalise: Annotated[bool, Setting("Turn the text into Unicode NFC.", commands=(*READ_CORPORA, "embed"))] = False
    exact_labels: Annotated[
        bool, Setting("Keep apart labels that differ only in case, spaces or a final stop.", commands=READ_CORPORA)
    ] = False
    max_train_sentences: Annotated[
        PositiveInt | None, Setting("Keep a seeded sample of train.", "all", READ_CORPORA)
    ] = None

    @property
    def source(self) -> str:
        if isinstance(self.data, LoadedData):
            return IN_MEMORY
        given = self.data or "sample"
        if treebanks := treebanks_in(given):
            return f"{UD}:{','.join(own.name for own in treebanks)}"
        return given.lower() if given.lower() in CORPORA else given

    @property
    def is_built_in(self) -> bool:
        return self.source in CORPORA or bool(treebanks_in(self.source))

    @property
    def location(self) -> str:
        """Its source, with a path made absolute."""
        is_path = not (self.is_built_in or self.source == IN_MEMORY or self.source.startswith("hf:"))
        return str(Path(self.source).expanduser().resolve()) if is_path else self.source

    def credit(self, language: str) -> str:
        return credit_of(self.source, language)

    @property
    def name(self) -> str:
        """The corpus's name in the store."""
        if self.corpus:
            return self.corpus
        if self.source == IN_MEMORY:
            return UNNAMED
        if treebanks_in(self.source):  # They are one corpus, so that they stand side by side.
            return UD
        path = Path(self.source.removeprefix("hf:")).expanduser().resolve()
        is_file = path.suffix and not path.is_dir() and not self.source.startswith("hf:")
        return uncompressed(path).stem if is_file else path.name


class TaskSettings(Section):
    column: Text | None = None
    unit: Annotated[str, one_of("unit", UNITS)] | None = None
    metric: Metric = "accuracy"
    where: dict[str, Annotated[Names, Field(min_length=1)]] | None = None


class ModelSettings(Section):
    path: Text | None = None
    label: Annotated[Text, AfterValidator(_label)] | None = None
    kind: Annotated[Literal["general", "community"] | None, Lower] = None
    max_length: Annotated[int, Field(ge=8)] | None = None
    tokenizer: dict[str, Any] | None = None
    languages: Names | None = None
    base: Text | None = None
    steps: dict[NonNegativeInt, Text] | list[NonNegativeInt] | None = None

    @model_validator(mode="after")
    def _check_steps(self) -> "ModelSettings":
        has_field = bool(STEP_FIELD.search(self.path or ""))
        if isinstance(self.steps, list) != has_field or (isinstance(self.steps, dict) and self.path):
            raise ValueError(
                'give a list of steps with a path such as "owner/name@step{step}", or a table of paths by step alone'
            )
        if self.steps is not None and not self.steps:
            raise ValueError("name at least one step")
        return self


class StudySettings(CorpusSettings):
    corpora: Annotated[
        list[CorpusSettings],
        BeforeValidator(_corpora),
        Given("Sequence[Data | Mapping[str, Any]]", ""),
        Setting("Several corpora: the data of each, or a table of its own settings.", commands=CHOOSE_CORPORA),
    ] = []
    task: Annotated[
        dict[str, TaskSettings], Setting("As a table, probing tasks of your own.", commands=CHOOSE_CORPORA)
    ] = {}
    task_metric: Annotated[
        Metric | None,
        Setting(
            "For every task that is named: accuracy, macro_f1, entity-f1, auto or, for a regression, r2 or spearman.",
            "the task's own",
            CHOOSE_CORPORA,
        ),
    ] = None

    models: Annotated[
        list[str | InstanceOf[LoadedModel]],
        BeforeValidator(as_models),
        Given("Models", "list[str]", has_singular=True),
        Setting(
            "Hub ids, ID@REVISION, short names, folders of models or runs, globs, NAME=PATH or openai:NAME; in Python, "
            "also {NAME: (network, tokenizer)}.",
            "XLM-R-base; analyse takes all that are stored",
            CHOOSE_MODELS,
        ),
    ] = []
    model: Annotated[dict[str, ModelSettings], Setting("As a table, facts about models.", commands=CHOOSE_MODELS)] = {}
    trained_on: Annotated[
        Names,
        Setting("Your own list of one model's languages, such as am,ti,om.", commands=(*STORE_MODELS, "coverage")),
    ] = []
    trust_remote_code: Annotated[bool, Setting("Let a model run its own code.", commands=(*RUN_MODELS, "audit"))] = (
        False
    )
    device: Annotated[str, Lower, Setting("auto, cpu, mps, cuda or cuda:N.", commands=RUN_MODELS)] = "auto"
    precision: Annotated[
        Literal["auto", "fp32", "bf16", "fp16"],
        Lower,
        Setting("fp32, bf16, fp16, or auto: the fastest that agrees with fp32 on a sample.", commands=RUN_MODELS),
    ] = "auto"
    max_memory: Annotated[
        int | None,
        BeforeValidator(_size),
        Given("str | int", "str"),
        Setting(
            "The most that weights may take on a device, such as 6GB. The rest is streamed.",
            "what is free, less room for batches",
            ("extract", "erase", "generate", "embed"),
        ),
    ] = None
    seed: Annotated[
        int, Field(ge=0, lt=2**32), Setting("For fine-tuning and sampling.", commands=("finetune", "generate"))
    ] = 0

    poolings: Annotated[
        Names,
        one_of("pooling", POOLINGS["word"]),
        Setting(
            "first, last, mean or, for words, first-piece.",
            "first (last for a decoder), and for sentences mean too",
            CHOOSE_VECTORS,
        ),
    ] = []
    layers: Annotated[
        Layers, Setting("Such as 0,4,8-12. Layer 0 is the embedding output.", "all", (*CHOOSE_VECTORS, "erase"))
    ] = None
    twin: Annotated[
        bool | None,
        Setting(
            "Set a re-initialised model beside the real one.", "for entity tasks and trees", ("extract", "analyse")
        ),
    ] = None
    shard: Annotated[
        tuple[int, int] | None,
        BeforeValidator(_shard),
        Given("str | tuple[int, int]", "str"),
        Setting("Do only part I of N, such as 1/4.", commands=("extract",)),
    ] = None

    workers: Annotated[
        NonNegativeInt | None,
        Setting(
            "Local Dask workers. 0 runs in this process, with full tracebacks.",
            "what the CPUs and memory allow",
            ("analyse",),
        ),
    ] = None
    scheduler: Annotated[str | None, Setting("A running Dask scheduler's address.", commands=("analyse",))] = None

    @model_validator(mode="after")
    def _check_together(self) -> "StudySettings":
        if self.workers is not None and self.scheduler:
            raise ValueError("give --workers for a local cluster or --scheduler for a running one, not both")
        if self.trained_on and len(self.models) != 1:
            raise ValueError("--trained-on lists one model's languages, so give one --model to name it")
        if self.layers == []:
            raise ValueError("name at least one layer")
        return self
