"""Every built-in setting, declared once, in groups.

An entry such as ``seeds: Annotated[int | None, Declared(...)]`` gives three things:

- the keyword `seeds=` of the Python calls, whose type editors and mypy read here, and which `keywords.py` lists;
- the flag `--seeds`, which `flags.py` builds;
- the key `seeds` of a study file, which holds a run's settings as TOML.

The settings in `STUDY_SETTINGS` become attributes of `Study` (see `schema.py`). The others belong to the analyses that
ask for them with ``seeds: int = setting("seeds")``.

An entry with no `Declared` only gives a type to the singular of another, as `language` does for `languages`. `--help`
loads this file, so it must import nothing slow.
"""

from collections.abc import Sequence
from typing import Annotated, Any, TypedDict, get_args, get_origin

from probestore.common.errors import join_names
from probestore.core.resources.language_codes import LANGUAGE_GROUPS
from probestore.core.settings import value_kinds as kinds
from probestore.core.settings.declaring import Declared
from probestore.core.settings.keyword_types import Data, Layers, Models, Names, Numbers, Sizes, Table, Tasks, Text

# Sets of commands. A new command joins each set that describes it, and so gets the settings that name that set. To
# share a setting that lists its commands one by one, such as `seeds`, add the command's name in that entry.
READ_PROMPTS = ("generate", "steer")
READ_CORPORA = ("extract", "import-vectors", "audit", "finetune", "erase", "likelihood", "steer")
READ_FILES = (*READ_CORPORA, "predict")  # `predict` reads text too, but makes no splits and needs no labels.
# These run a model, and write to the store.
STORE_MODELS = ("extract", "finetune", "erase", "generate", "likelihood", "steer")
# These can run a model that is larger than memory.
STREAM_WEIGHTS = ("extract", "erase", "generate", "likelihood", "steer", "embed", "predict")
CHOOSE_VECTORS = ("extract", "analyse", "embed")
CHOOSE_EXAMPLES = ("extract", "analyse", "audit", "import-vectors")
CHOOSE_CORPORA = (*READ_CORPORA, "analyse")
RUN_MODELS = (*STORE_MODELS, "embed", "predict")
CHOOSE_MODELS = (*RUN_MODELS, "analyse", "audit", "coverage")
# In a study file, a table with one of these names holds settings for that command alone.
COMMANDS_WITH_A_TABLE = ("finetune", "erase", "generate", "likelihood", "steer", "coverage")
# Those commands, by their tables' keys. As a study file is read, each hyphen in a key becomes an underscore.
COMMAND_TABLES = {command.replace("-", "_"): command for command in COMMANDS_WITH_A_TABLE}


class CorpusGroup(TypedDict, total=False):
    """Which text to read, how to read it, and which tasks to run on it."""

    data: Annotated[
        Data | None,
        Declared(
            kinds.DATA,
            "A built-in corpus, ud:TREEBANK, hf:owner/name, a folder, a file or a glob; in Python, also a DataFrame "
            "or a Dataset.",
            commands=CHOOSE_CORPORA,
            default_text="sample",
        ),
    ]
    corpus: Annotated[
        Text | None,
        Declared(
            kinds.TEXT, "The corpus's name in the store.", commands=CHOOSE_CORPORA, default_text="that of the data"
        ),
    ]
    tasks: Annotated[
        Tasks | None,
        Declared(
            kinds.TASKS,
            "Analyses, such as pos, ner, topic or language; or any column's name.",
            commands=CHOOSE_CORPORA,
            default=[],
            default_text="all that the labels support",
            has_singular=True,
        ),
    ]
    task: Annotated[
        Tasks | Table | None,
        Declared(kinds.NESTED, "As a table, probing tasks of your own.", commands=CHOOSE_CORPORA, default={}),
    ]
    corpora: Annotated[
        Sequence[Data | Table] | None,
        Declared(
            kinds.NESTED,
            "Several corpora: the data of each, or a table of its own settings.",
            commands=CHOOSE_CORPORA,
            default=[],
        ),
    ]
    task_metric: Annotated[
        str | None,
        Declared(
            kinds.METRIC,
            "For every task that is named: accuracy, macro_f1, entity-f1, auto or, for a regression, r2 or spearman.",
            commands=CHOOSE_CORPORA,
            default_text="the task's own",
        ),
    ]
    languages: Annotated[
        Names | None,
        Declared(
            kinds.NAMES,
            "Codes or names. For steer, the one language of the prompts.",
            commands=(*CHOOSE_CORPORA, *READ_PROMPTS, "embed"),
            default=[],
            default_text="all; for steer, eng",
            has_singular=True,
        ),
    ]
    language: Names | None
    splits: Annotated[
        Names | None,
        Declared(
            kinds.SPLIT_NAMES,
            "train, dev or test.",
            commands=tuple(command for command in READ_FILES if command != "steer"),
            default=[],
            default_text="all",
            has_singular=True,
        ),
    ]
    split: Names | None
    columns: Annotated[
        Names | None,
        Declared(
            kinds.COLUMNS,
            "In place of any header, such as _,word,ner,_. Each is word, text, second_text, target, target_index, "
            "sentence, document, split, a label's name, or _ to skip it.",
            commands=READ_FILES,
            default=[],
            default_text="guessed, if one reading is plausible",
        ),
    ]
    text_column: Annotated[
        Names | None,
        Declared(
            kinds.JOINED_NAMES,
            "A table's column of text, such as body or data.text; or a pair's two, such as premise,hypothesis.",
            commands=READ_FILES,
            default_text="found by name",
        ),
    ]
    label_column: Annotated[
        Names | None,
        Declared(
            kinds.JOINED_NAMES,
            "The labels' column; in CoNLL, its number; or a column of 0 and 1 for each label, such as anger,fear,joy.",
            commands=READ_CORPORA,
            default_text="found by name",
        ),
    ]
    skip_columns: Annotated[
        Names | None,
        Declared(kinds.JOINED_NAMES, "A table's columns to ignore, such as language,split.", commands=READ_FILES),
    ]
    keep_rows: Annotated[
        str | None,
        Declared(
            kinds.CONDITION,
            "Read only the texts with this value in a column, such as answer=accept.",
            commands=READ_FILES,
            default_text="all",
        ),
    ]
    sheet: Annotated[
        Text | None,
        Declared(
            kinds.TEXT,
            "The one sheet of a workbook to read.",
            commands=READ_FILES,
            default_text="its only table, or each split or language",
        ),
    ]
    outside_tag: Annotated[
        Text | None,
        Declared(
            kinds.TEXT, "The tag of words outside entities, such as OUT.", commands=READ_CORPORA, default_text="O"
        ),
    ]
    literal_quotes: Annotated[
        bool | None,
        Declared(
            kinds.SWITCH,
            "Read a table's quotation marks as text.",
            commands=READ_FILES,
            default_text="where they would otherwise merge rows",
        ),
    ]
    exact_labels: Annotated[
        bool | None,
        Declared(
            kinds.SWITCH,
            "Take each label as it is typed: merge no spellings, split no joined names, and keep -1 and -100.",
            commands=READ_CORPORA,
            default=False,
        ),
    ]
    max_train_sentences: Annotated[
        int | None,
        Declared(
            kinds.whole_number(above=0), "Keep a seeded sample of train.", commands=READ_CORPORA, default_text="all"
        ),
    ]
    max_test_sentences: Annotated[
        int | None,
        Declared(
            kinds.whole_number(above=0),
            "Keep a seeded sample of dev, and one of test.",
            commands=READ_CORPORA,
            default_text="all",
        ),
    ]
    encoding: Annotated[
        str | None,
        Declared(kinds.STRING, "That of the input files.", commands=(*READ_FILES, *READ_PROMPTS), default="utf-8"),
    ]
    normalise: Annotated[
        bool | None,
        Declared(kinds.SWITCH, "Turn the text into Unicode NFC.", commands=(*READ_CORPORA, "embed"), default=False),
    ]


class ModelGroup(TypedDict, total=False):
    """Which models to run, and on what hardware."""

    models: Annotated[
        Models | None,
        Declared(
            kinds.MODELS,
            "Hub ids, ID@REVISION, short names, folders of models or runs, globs, NAME=PATH or openai:NAME; in Python, "
            "also {NAME: (network, tokenizer)}.",
            commands=CHOOSE_MODELS,
            default=[],
            default_text="XLM-R-base; analyse takes all that are stored, and predict the only one",
            has_singular=True,
        ),
    ]
    model: Annotated[
        Models | Table | None,
        Declared(kinds.NESTED, "As a table, facts about models.", commands=CHOOSE_MODELS, default={}),
    ]
    template: Annotated[
        str | None,
        Declared(
            kinds.TEMPLATE,
            "chat, or a prompt such as 'Text: {text}'. Each model is then named NAME+chat or NAME+template.",
            commands=(*RUN_MODELS, "analyse", "audit"),
            default_text="none",
        ),
    ]
    trained_on: Annotated[
        Names | None,
        Declared(
            kinds.NAMES,
            "Your own list of one model's languages, such as am,ti,om.",
            commands=(*STORE_MODELS, "coverage"),
            default=[],
        ),
    ]
    trust_remote_code: Annotated[
        bool | None,
        Declared(kinds.SWITCH, "Let a model run its own code.", commands=(*RUN_MODELS, "audit"), default=False),
    ]
    device: Annotated[
        str | None, Declared(kinds.KEYWORD, "auto, cpu, mps, cuda or cuda:N.", commands=RUN_MODELS, default="auto")
    ]
    precision: Annotated[
        str | None,
        Declared(
            kinds.one_of("auto", "fp32", "bf16", "fp16"),
            "fp32, bf16, fp16, or auto: the fastest that agrees with fp32 on a sample, and fp32 for likelihood "
            "and steer.",
            commands=RUN_MODELS,
            default="auto",
        ),
    ]
    max_memory: Annotated[
        str | int | None,
        Declared(
            kinds.MEMORY,
            "The most that weights may take on a device, such as 6GB. The rest is streamed.",
            commands=STREAM_WEIGHTS,
            default_text="what is free, less room for batches",
        ),
    ]
    seed: Annotated[
        int | None,
        Declared(
            kinds.whole_number(at_least=0, below=2**32),
            "For fine-tuning and sampling.",
            commands=("finetune", "generate", "steer"),
            default=0,
        ),
    ]


class VectorGroup(TypedDict, total=False):
    """Which hidden states to store or to analyse."""

    poolings: Annotated[
        Names | None,
        Declared(
            kinds.POOLING_NAMES,
            "first, last, mean or, for words, first-piece.",
            commands=CHOOSE_VECTORS,
            default=[],
            default_text="first (last for a decoder), with mean for sentences and last for target words",
            has_singular=True,
        ),
    ]
    pooling: Names | None
    layers: Annotated[
        Layers | None,
        Declared(
            kinds.LAYERS,
            "Such as 0,4,8-12. Layer 0 is the embedding output.",
            commands=(*CHOOSE_VECTORS, "erase", "steer"),
            default_text="all; for steer, three across the model's depth",
            has_singular=True,
        ),
    ]
    layer: Layers | None
    twin: Annotated[
        bool | None,
        Declared(
            kinds.SWITCH,
            "Set a re-initialised model beside the real one.",
            commands=("extract", "analyse"),
            default_text="for entity tasks and trees",
        ),
    ]
    shard: Annotated[
        str | tuple[int, int] | None, Declared(kinds.SHARD, "Do only part I of N, such as 1/4.", commands=("extract",))
    ]


class WorkerGroup(TypedDict, total=False):
    """Where the analyses run."""

    workers: Annotated[
        int | None,
        Declared(
            kinds.whole_number(at_least=0),
            "Local Dask workers. 0 runs in this process, with full tracebacks.",
            commands=("analyse",),
            default_text="what the CPUs and memory allow",
        ),
    ]
    scheduler: Annotated[
        str | None, Declared(kinds.STRING, "A running Dask scheduler's address.", commands=("analyse",))
    ]


class ProbeGroup(TypedDict, total=False):
    """How probes and the other analyses of stored vectors are fitted."""

    probe: Annotated[
        Any | None,
        Declared(
            kinds.ANYTHING,
            "mlp, linear, or ridge for a quick first look. A study can give a table of settings, and Python any "
            "scikit-learn estimator.",
            commands=("analyse",),
            default="mlp",
        ),
    ]
    train_sentences: Annotated[
        Sizes | None,
        Declared(
            kinds.SIZES,
            "Fit on seeded samples of the stored train, such as 25,100,400,all.",
            commands=("analyse",),
            default=(),
            default_text="all",
        ),
    ]
    best_by: Annotated[
        str | None,
        Declared(
            kinds.one_of("score", "selectivity"),
            "What chooses the layer on dev: the task's own score, or selectivity, for which entities have their gain.",
            commands=("analyse",),
            default="score",
        ),
    ]
    min_examples: Annotated[
        int | None,
        Declared(
            kinds.whole_number(at_least=5),
            "The fewest training words that a feature of morphology is probed with.",
            commands=("analyse",),
            default=50,
        ),
    ]
    groups: Annotated[
        Names | None,
        Declared(
            kinds.NAMES,
            f"Languages to cluster: {join_names(LANGUAGE_GROUPS)}.",
            commands=("analyse",),
            default=[],
            default_text="each that the store holds whole, else all languages",
            has_singular=True,
        ),
    ]
    group: Annotated[
        Names | Table | None,
        Declared(kinds.TABLE_OF_NAMES, "As a table, groups of your own.", commands=("analyse",), default={}),
    ]
    umap_layers: Annotated[
        Layers | None,
        Declared(
            kinds.LAYERS,
            "Layers to project: all, none, or such as 0,6,12.",
            commands=("analyse",),
            default_text="all",
            has_singular=True,
        ),
    ]
    umap_layer: Layers | None
    seeds: Annotated[
        int | None,
        Declared(
            kinds.whole_number(at_least=1, at_most=100),
            "How many seeds to average.",
            commands=("analyse", "erase"),
            default=3,
        ),
    ]


class PivotGroup(TypedDict, total=False):
    """How languages are compared on translations."""

    pivot: Annotated[
        str | None,
        Declared(
            kinds.STRING,
            "The language whose translations the others are set beside.",
            commands=("analyse", "audit", "likelihood"),
            default="eng",
        ),
    ]


class ExampleGroup(TypedDict, total=False):
    """Which labelled examples an analysis uses. `extract` needs these too, to know what to store."""

    folds: Annotated[
        int | None,
        Declared(
            kinds.FOLDS,
            "Cross-validate probing tasks over all the stored splits, in so many folds.",
            commands=CHOOSE_EXAMPLES,
            default=0,
            default_text="0, for the stored splits",
        ),
    ]
    of: Annotated[
        str | None,
        Declared(
            kinds.STRING,
            "The task behind transfer, mdl, conditional or pooling.",
            commands=CHOOSE_EXAMPLES,
            default="pos",
        ),
    ]


class FinetuneGroup(TypedDict, total=False):
    """How `finetune` trains."""

    epochs: Annotated[
        float | None, Declared(kinds.POSITIVE_NUMBER, "Passes over train.", commands=("finetune",), default=5)
    ]
    learning_rate: Annotated[
        float | None, Declared(kinds.POSITIVE_NUMBER, "At its peak.", commands=("finetune",), default=5e-5)
    ]
    batch_size: Annotated[
        int | None, Declared(kinds.whole_number(above=0), "Sentences a step.", commands=("finetune",), default=16)
    ]
    freeze_embeddings: Annotated[
        bool | None,
        Declared(
            kinds.SWITCH,
            "Leave the embeddings as they are, to save time and memory.",
            commands=("finetune",),
            default=False,
        ),
    ]


class GenerateGroup(TypedDict, total=False):
    """How `generate` and `steer` sample."""

    prompts: Annotated[
        Text | None,
        Declared(
            kinds.TEXT,
            "A table with prompt, language and, if you like, category columns.",
            commands=READ_PROMPTS,
            default_text="the built-in ones; for steer, the corpus's opening words",
        ),
    ]
    samples: Annotated[
        int | None,
        Declared(
            kinds.whole_number(at_least=1, at_most=128),
            "Continuations of each prompt.",
            commands=("generate",),
            default=8,
        ),
    ]
    max_new_tokens: Annotated[
        int | None,
        Declared(
            kinds.whole_number(at_least=1, at_most=4096),
            "The longest continuation.",
            commands=READ_PROMPTS,
            default=64,
        ),
    ]
    chat: Annotated[
        bool | None,
        Declared(kinds.SWITCH, "Put each prompt in the model's chat template.", commands=("generate",), default=False),
    ]
    identifier: Annotated[
        str | None,
        Declared(
            kinds.one_of("cld2", "geezswitch"),
            "cld2, or geezswitch after `pip install geezswitch`.",
            commands=READ_PROMPTS,
            default="cld2",
        ),
    ]


class SteerGroup(TypedDict, total=False):
    """Where `steer` pushes a model, and how hard."""

    to: Annotated[
        Names | None, Declared(kinds.LISTED_NAMES, "The languages to steer into.", commands=("steer",), default=[])
    ]
    strengths: Annotated[
        Numbers | None,
        Declared(
            kinds.STRENGTHS,
            "Multiples of the difference between the two languages' vectors. One is chosen on dev.",
            commands=("steer",),
            default=[0.5, 1.0, 2.0],
            default_text="0.5,1,2",
            has_singular=True,
        ),
    ]
    strength: Numbers | None


# The groups that each call's `**settings` are typed with. Of these, a call uses the settings that name its command.


class ExtractKeywords(CorpusGroup, ModelGroup, VectorGroup, ExampleGroup): ...


class AnalyseKeywords(CorpusGroup, ModelGroup, VectorGroup, WorkerGroup, ProbeGroup, PivotGroup, ExampleGroup): ...


class AuditKeywords(CorpusGroup, ModelGroup, PivotGroup, ExampleGroup): ...


class ImportKeywords(CorpusGroup, ExampleGroup): ...


class EmbedKeywords(CorpusGroup, ModelGroup, VectorGroup): ...


class PredictKeywords(TypedDict, total=False):
    """`predict` has parameters of its own named `language`, `seed` and so on, so it can take no group whole."""

    splits: Names | None
    split: Names | None
    columns: Names | None
    text_column: Names | None
    skip_columns: Names | None
    keep_rows: str | None
    sheet: Text | None
    literal_quotes: bool | None
    encoding: str | None
    models: Models | None
    model: Models | Table | None
    template: str | None
    trust_remote_code: bool | None
    device: str | None
    precision: str | None
    max_memory: str | int | None


class FinetuneKeywords(CorpusGroup, ModelGroup, FinetuneGroup): ...


class EraseKeywords(CorpusGroup, ModelGroup, VectorGroup, ProbeGroup): ...


class GenerateKeywords(CorpusGroup, ModelGroup, GenerateGroup): ...


class LikelihoodKeywords(CorpusGroup, ModelGroup, PivotGroup): ...


class SteerKeywords(CorpusGroup, ModelGroup, VectorGroup, GenerateGroup, SteerGroup): ...


class AllKeywords(AnalyseKeywords, FinetuneGroup, GenerateGroup, SteerGroup):
    """Every group, in the order that `--help` lists them. A new group must be added here, or it gives no flags."""


def _declarations(*groups: type) -> dict[str, Declared]:
    """Return the settings that some groups declare, by name."""
    declarations = {}
    for group in groups:
        for name, annotation in group.__annotations__.items():
            if get_origin(annotation) is Annotated:
                declarations[name] = get_args(annotation)[1]
    return declarations


ALL_SETTINGS = _declarations(AllKeywords)
CORPUS_SETTINGS = _declarations(CorpusGroup)
STUDY_SETTINGS = _declarations(CorpusGroup, ModelGroup, VectorGroup, WorkerGroup)
