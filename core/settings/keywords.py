"""Each call's typed keywords, which are also its command's flags.

`make keywords` writes this from the settings that `core/settings/schema.py` and the analyses declare.
"""
# ruff: noqa: E501

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypedDict

from probestore.core.settings.keyword_types import Data, Keyword, Layers, Models, Names, Sizes, Tasks, Text


class _ForExtractAnalyseAuditFinetuneEraseImportVectors(TypedDict, total=False):
    data: Annotated[
        Data | None,
        Keyword(
            "A built-in corpus, ud:TREEBANK, hf:owner/name, a folder or a file; in Python, also a DataFrame or a Dataset. Default: sample.",
            ("--data",),
            str,
        ),
    ]
    corpus: Annotated[
        Text | None, Keyword("The corpus's name in the store. Default: that of the data.", ("--corpus",), str)
    ]
    tasks: Annotated[
        Tasks | None,
        Keyword(
            "Analyses, such as pos, ner, topic or language; or any column's name. Default: all that the labels support.",
            ("--task", "--tasks"),
            list[str],
        ),
    ]
    task: Annotated[
        Tasks | Mapping[str, Any] | None, Keyword("The same as `tasks`. As a table, probing tasks of your own.")
    ]
    corpora: Annotated[
        Sequence[Data | Mapping[str, Any]] | None,
        Keyword("Several corpora: the data of each, or a table of its own settings."),
    ]
    task_metric: Annotated[
        str | None,
        Keyword(
            "For every task that is named: accuracy, macro_f1, entity-f1, auto or, for a regression, r2 or spearman. Default: the task's own.",
            ("--task-metric",),
            str,
        ),
    ]


class _ForExtractAnalyseAuditFinetuneEraseGenerateImportVectorsEmbed(TypedDict, total=False):
    languages: Annotated[
        Names | None, Keyword("Codes or names. Default: all.", ("--language", "--languages"), list[str])
    ]
    language: Annotated[Names | None, Keyword("The same as `languages`.")]


class _ForExtractAuditFinetuneEraseImportVectors(TypedDict, total=False):
    splits: Annotated[Names | None, Keyword("train, dev or test. Default: all.", ("--split", "--splits"), list[str])]
    split: Annotated[Names | None, Keyword("The same as `splits`.")]
    columns: Annotated[
        Names | None,
        Keyword(
            "For a file with no header, such as _,word,ner,_. Each is word, text, sentence, document, split, a label's name, or _ to skip it. Default: guessed, if one reading is plausible.",
            ("--columns",),
            str,
        ),
    ]
    text_column: Annotated[
        Text | None, Keyword("A table's column of text. Default: found by name.", ("--text-column",), str)
    ]
    label_column: Annotated[
        Text | None,
        Keyword("The labels' column; in CoNLL, its number. Default: found by name.", ("--label-column",), str),
    ]
    outside_tag: Annotated[
        Text | None, Keyword("The tag of words outside entities, such as OUT. Default: O.", ("--outside-tag",), str)
    ]
    literal_quotes: Annotated[
        bool | None,
        Keyword(
            "Read a table's quotation marks as text. Default: where they would otherwise merge rows.",
            ("--literal-quotes/--no-literal-quotes",),
            bool,
        ),
    ]
    exact_labels: Annotated[
        bool | None,
        Keyword(
            "Keep apart labels that differ only in case, spaces or a final stop. Default: off.",
            ("--exact-labels/--no-exact-labels",),
            bool,
        ),
    ]
    max_train_sentences: Annotated[
        int | None, Keyword("Keep a seeded sample of train. Default: all.", ("--max-train-sentences",), int)
    ]


class _ForExtractAuditFinetuneEraseGenerateImportVectors(TypedDict, total=False):
    encoding: Annotated[str | None, Keyword("That of the input files. Default: utf-8.", ("--encoding",), str)]


class _ForExtractAuditFinetuneEraseImportVectorsEmbed(TypedDict, total=False):
    normalise: Annotated[
        bool | None, Keyword("Turn the text into Unicode NFC. Default: off.", ("--normalise/--no-normalise",), bool)
    ]


class _ForExtractAnalyseAuditFinetuneEraseGenerateCoverageEmbed(TypedDict, total=False):
    models: Annotated[
        Models | None,
        Keyword(
            "Hub ids, ID@REVISION, short names, folders of models or runs, globs, NAME=PATH or openai:NAME; in Python, also {NAME: (network, tokenizer)}. Default: XLM-R-base; analyse takes all that are stored.",
            ("--model", "--models"),
            list[str],
        ),
    ]
    model: Annotated[
        Models | Mapping[str, Any] | None, Keyword("The same as `models`. As a table, facts about models.")
    ]


class _ForExtractFinetuneEraseGenerateCoverage(TypedDict, total=False):
    trained_on: Annotated[
        Names | None, Keyword("Your own list of one model's languages, such as am,ti,om.", ("--trained-on",), list[str])
    ]


class _ForExtractAuditFinetuneEraseGenerateEmbed(TypedDict, total=False):
    trust_remote_code: Annotated[
        bool | None,
        Keyword("Let a model run its own code. Default: off.", ("--trust-remote-code/--no-trust-remote-code",), bool),
    ]


class _ForExtractFinetuneEraseGenerateEmbed(TypedDict, total=False):
    device: Annotated[str | None, Keyword("auto, cpu, mps, cuda or cuda:N. Default: auto.", ("--device",), str)]
    precision: Annotated[
        str | None,
        Keyword(
            "fp32, bf16, fp16, or auto: the fastest that agrees with fp32 on a sample. Default: auto.",
            ("--precision",),
            str,
        ),
    ]


class _ForExtractEraseGenerateEmbed(TypedDict, total=False):
    max_memory: Annotated[
        str | int | None,
        Keyword(
            "The most that weights may take on a device, such as 6GB. The rest is streamed. Default: what is free, less room for batches.",
            ("--max-memory",),
            str,
        ),
    ]


class _ForFinetuneGenerate(TypedDict, total=False):
    seed: Annotated[int | None, Keyword("For fine-tuning and sampling. Default: 0.", ("--seed",), int)]


class _ForExtractAnalyseEmbed(TypedDict, total=False):
    poolings: Annotated[
        Names | None,
        Keyword(
            "first, last, mean or, for words, first-piece. Default: first (last for a decoder), and for sentences mean too.",
            ("--pooling", "--poolings"),
            list[str],
        ),
    ]
    pooling: Annotated[Names | None, Keyword("The same as `poolings`.")]


class _ForExtractAnalyseEraseEmbed(TypedDict, total=False):
    layers: Annotated[
        Layers | None,
        Keyword("Such as 0,4,8-12. Layer 0 is the embedding output. Default: all.", ("--layer", "--layers"), list[str]),
    ]
    layer: Annotated[Layers | None, Keyword("The same as `layers`.")]


class _ForExtractAnalyse(TypedDict, total=False):
    twin: Annotated[
        bool | None,
        Keyword(
            "Set a re-initialised model beside the real one. Default: for entity tasks and trees.",
            ("--twin/--no-twin",),
            bool,
        ),
    ]


class _ForExtract(TypedDict, total=False):
    shard: Annotated[str | tuple[int, int] | None, Keyword("Do only part I of N, such as 1/4.", ("--shard",), str)]


class _ForAnalyse(TypedDict, total=False):
    workers: Annotated[
        int | None,
        Keyword(
            "Local Dask workers. 0 runs in this process, with full tracebacks. Default: what the CPUs and memory allow.",
            ("--workers",),
            int,
        ),
    ]
    scheduler: Annotated[str | None, Keyword("A running Dask scheduler's address.", ("--scheduler",), str)]
    probe: Annotated[
        Any | None,
        Keyword(
            "mlp, linear, or ridge for a quick first look. A study can give a table of settings, and Python any scikit-learn estimator. Default: mlp.",
            ("--probe",),
            str,
        ),
    ]
    train_sentences: Annotated[
        Sizes | None,
        Keyword(
            "Fit on seeded samples of the stored train, such as 25,100,400,all. Default: all.",
            ("--train-sentences",),
            list[str],
        ),
    ]
    best_by: Annotated[
        str | None,
        Keyword(
            "What chooses the layer on dev: the task's own score, or selectivity, for which entities have their gain. Default: score.",
            ("--best-by",),
            str,
        ),
    ]
    min_examples: Annotated[
        int | None,
        Keyword(
            "The fewest training words that a feature of morphology is probed with. Default: 50.",
            ("--min-examples",),
            int,
        ),
    ]
    groups: Annotated[
        Names | None,
        Keyword(
            "Languages to cluster: semitic, cushitic, bantu, romance, indo-iranian, arabic-dialects, scripts. Default: each that the store holds whole, else all languages.",
            ("--group", "--groups"),
            list[str],
        ),
    ]
    group: Annotated[Names | Mapping[str, Any] | None, Keyword("The same as `groups`. As a table, groups of your own.")]
    umap_layers: Annotated[
        Layers | None,
        Keyword(
            "Layers to project: all, none, or such as 0,6,12. Default: all.",
            ("--umap-layer", "--umap-layers"),
            list[str],
        ),
    ]
    umap_layer: Annotated[Layers | None, Keyword("The same as `umap_layers`.")]
    pivot: Annotated[
        str | None,
        Keyword("The language whose translations the others are set beside. Default: eng.", ("--pivot",), str),
    ]


class _ForAnalyseErase(TypedDict, total=False):
    seeds: Annotated[int | None, Keyword("How many seeds to average. Default: 3.", ("--seeds",), int)]


class _ForExtractAnalyseAuditImportVectors(TypedDict, total=False):
    folds: Annotated[
        int | None,
        Keyword(
            "Cross-validate probing tasks over all the stored splits, in so many folds. Default: 0, for the stored splits.",
            ("--folds",),
            int,
        ),
    ]
    of: Annotated[
        str | None, Keyword("The task behind transfer, mdl, conditional or pooling. Default: pos.", ("--of",), str)
    ]


class _ForFinetune(TypedDict, total=False):
    epochs: Annotated[float | None, Keyword("Passes over train. Default: 5.", ("--epochs",), float)]
    learning_rate: Annotated[float | None, Keyword("At its peak. Default: 5e-05.", ("--learning-rate",), float)]
    batch_size: Annotated[int | None, Keyword("Sentences a step. Default: 16.", ("--batch-size",), int)]
    freeze_embeddings: Annotated[
        bool | None,
        Keyword(
            "Leave the embeddings as they are, to save time and memory. Default: off.",
            ("--freeze-embeddings/--no-freeze-embeddings",),
            bool,
        ),
    ]


class _ForGenerate(TypedDict, total=False):
    prompts: Annotated[
        Text | None,
        Keyword(
            "A table with prompt, language and, if you like, category columns. Default: the built-in ones.",
            ("--prompts",),
            str,
        ),
    ]
    samples: Annotated[int | None, Keyword("Continuations of each prompt. Default: 8.", ("--samples",), int)]
    max_new_tokens: Annotated[int | None, Keyword("The longest continuation. Default: 64.", ("--max-new-tokens",), int)]
    chat: Annotated[
        bool | None, Keyword("Put each prompt in the model's chat template. Default: off.", ("--chat/--no-chat",), bool)
    ]
    identifier: Annotated[
        str | None,
        Keyword("cld2, or geezswitch after `pip install geezswitch`. Default: cld2.", ("--identifier",), str),
    ]


class Extract(
    _ForExtractAnalyseAuditFinetuneEraseImportVectors,
    _ForExtractAnalyseAuditFinetuneEraseGenerateImportVectorsEmbed,
    _ForExtractAuditFinetuneEraseImportVectors,
    _ForExtractAuditFinetuneEraseGenerateImportVectors,
    _ForExtractAuditFinetuneEraseImportVectorsEmbed,
    _ForExtractAnalyseAuditFinetuneEraseGenerateCoverageEmbed,
    _ForExtractFinetuneEraseGenerateCoverage,
    _ForExtractAuditFinetuneEraseGenerateEmbed,
    _ForExtractFinetuneEraseGenerateEmbed,
    _ForExtractEraseGenerateEmbed,
    _ForExtractAnalyseEmbed,
    _ForExtractAnalyseEraseEmbed,
    _ForExtractAnalyse,
    _ForExtract,
    _ForExtractAnalyseAuditImportVectors,
):
    pass


class Analyse(
    _ForExtractAnalyseAuditFinetuneEraseImportVectors,
    _ForExtractAnalyseAuditFinetuneEraseGenerateImportVectorsEmbed,
    _ForExtractAnalyseAuditFinetuneEraseGenerateCoverageEmbed,
    _ForExtractAnalyseEmbed,
    _ForExtractAnalyseEraseEmbed,
    _ForExtractAnalyse,
    _ForAnalyse,
    _ForAnalyseErase,
    _ForExtractAnalyseAuditImportVectors,
):
    pass


class Audit(
    _ForExtractAnalyseAuditFinetuneEraseImportVectors,
    _ForExtractAnalyseAuditFinetuneEraseGenerateImportVectorsEmbed,
    _ForExtractAuditFinetuneEraseImportVectors,
    _ForExtractAuditFinetuneEraseGenerateImportVectors,
    _ForExtractAuditFinetuneEraseImportVectorsEmbed,
    _ForExtractAnalyseAuditFinetuneEraseGenerateCoverageEmbed,
    _ForExtractAuditFinetuneEraseGenerateEmbed,
    _ForExtractAnalyseAuditImportVectors,
):
    pass


class Finetune(
    _ForExtractAnalyseAuditFinetuneEraseImportVectors,
    _ForExtractAnalyseAuditFinetuneEraseGenerateImportVectorsEmbed,
    _ForExtractAuditFinetuneEraseImportVectors,
    _ForExtractAuditFinetuneEraseGenerateImportVectors,
    _ForExtractAuditFinetuneEraseImportVectorsEmbed,
    _ForExtractAnalyseAuditFinetuneEraseGenerateCoverageEmbed,
    _ForExtractFinetuneEraseGenerateCoverage,
    _ForExtractAuditFinetuneEraseGenerateEmbed,
    _ForExtractFinetuneEraseGenerateEmbed,
    _ForFinetuneGenerate,
    _ForFinetune,
):
    pass


class Erase(
    _ForExtractAnalyseAuditFinetuneEraseImportVectors,
    _ForExtractAnalyseAuditFinetuneEraseGenerateImportVectorsEmbed,
    _ForExtractAuditFinetuneEraseImportVectors,
    _ForExtractAuditFinetuneEraseGenerateImportVectors,
    _ForExtractAuditFinetuneEraseImportVectorsEmbed,
    _ForExtractAnalyseAuditFinetuneEraseGenerateCoverageEmbed,
    _ForExtractFinetuneEraseGenerateCoverage,
    _ForExtractAuditFinetuneEraseGenerateEmbed,
    _ForExtractFinetuneEraseGenerateEmbed,
    _ForExtractEraseGenerateEmbed,
    _ForExtractAnalyseEraseEmbed,
    _ForAnalyseErase,
):
    pass


class Generate(
    _ForExtractAnalyseAuditFinetuneEraseGenerateImportVectorsEmbed,
    _ForExtractAuditFinetuneEraseGenerateImportVectors,
    _ForExtractAnalyseAuditFinetuneEraseGenerateCoverageEmbed,
    _ForExtractFinetuneEraseGenerateCoverage,
    _ForExtractAuditFinetuneEraseGenerateEmbed,
    _ForExtractFinetuneEraseGenerateEmbed,
    _ForExtractEraseGenerateEmbed,
    _ForFinetuneGenerate,
    _ForGenerate,
):
    pass


class Coverage(_ForExtractAnalyseAuditFinetuneEraseGenerateCoverageEmbed, _ForExtractFinetuneEraseGenerateCoverage):
    pass


class ImportVectors(
    _ForExtractAnalyseAuditFinetuneEraseImportVectors,
    _ForExtractAnalyseAuditFinetuneEraseGenerateImportVectorsEmbed,
    _ForExtractAuditFinetuneEraseImportVectors,
    _ForExtractAuditFinetuneEraseGenerateImportVectors,
    _ForExtractAuditFinetuneEraseImportVectorsEmbed,
    _ForExtractAnalyseAuditImportVectors,
):
    pass


class Embed(
    _ForExtractAnalyseAuditFinetuneEraseGenerateImportVectorsEmbed,
    _ForExtractAuditFinetuneEraseImportVectorsEmbed,
    _ForExtractAnalyseAuditFinetuneEraseGenerateCoverageEmbed,
    _ForExtractAuditFinetuneEraseGenerateEmbed,
    _ForExtractFinetuneEraseGenerateEmbed,
    _ForExtractEraseGenerateEmbed,
    _ForExtractAnalyseEmbed,
    _ForExtractAnalyseEraseEmbed,
):
    pass


class Run(
    _ForExtractAnalyseAuditFinetuneEraseImportVectors,
    _ForExtractAnalyseAuditFinetuneEraseGenerateImportVectorsEmbed,
    _ForExtractAuditFinetuneEraseImportVectors,
    _ForExtractAuditFinetuneEraseGenerateImportVectors,
    _ForExtractAuditFinetuneEraseImportVectorsEmbed,
    _ForExtractAnalyseAuditFinetuneEraseGenerateCoverageEmbed,
    _ForExtractFinetuneEraseGenerateCoverage,
    _ForExtractAuditFinetuneEraseGenerateEmbed,
    _ForExtractFinetuneEraseGenerateEmbed,
    _ForExtractEraseGenerateEmbed,
    _ForFinetuneGenerate,
    _ForExtractAnalyseEmbed,
    _ForExtractAnalyseEraseEmbed,
    _ForExtractAnalyse,
    _ForExtract,
    _ForAnalyse,
    _ForAnalyseErase,
    _ForExtractAnalyseAuditImportVectors,
    _ForFinetune,
    _ForGenerate,
):
    pass
