"""The command line. Each command is one call in `probestore.api`, which loads only when it is needed."""

import errno
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from probestore.errors import ProbestoreError

app = typer.Typer(
    help="See what multilingual language models know about a language, layer by layer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"token_normalize_func": str.lower, "help_option_names": ["--help", "-h"]},
)


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    latex = "latex"


Many = list[str] | None
Store = Annotated[Path, Option("--store", help="The store's folder.")]
Study = Annotated[str | None, Option("--study", help="A TOML file or a built-in study. Default: ./study.toml.")]
Tasks = Annotated[Many, Option("--task", help="pos, ner, topic, language, …; repeat for several.")]
Task = Annotated[str, Option("--task", help="pos, ner, topic, language, …")]
Data = Annotated[str | None, Option("--data", help="A built-in corpus, hf:owner/name, a folder or a file.")]
Corpus = Annotated[str | None, Option("--corpus", help="The corpus's name in the store.")]
Models = Annotated[Many, Option("--model", help="A hub id, short name, folder, NAME=PATH or openai:NAME; repeatable.")]
Languages = Annotated[Many, Option("--language", help="A code or a name; repeatable.")]
Splits = Annotated[Many, Option("--split", help="train, dev or test; repeatable.")]
Poolings = Annotated[Many, Option("--pooling", help="first, last, mean or first-piece; repeatable.")]
Layers = Annotated[str | None, Option("--layers", help="Such as 0,4,8-12. Layer 0 is the embedding output.")]
Device = Annotated[str | None, Option("--device", help="auto (default), cpu, mps, cuda or cuda:N.")]
Precision = Annotated[str | None, Option("--precision", help="auto (default), fp32, bf16 or fp16.")]
MostTrain = Annotated[int | None, Option("--max-train-sentences", help="Keep a seeded sample of train.")]
TextColumn = Annotated[str | None, Option("--text-column", help="A table's column of text.")]
LabelColumn = Annotated[str | None, Option("--label-column", help="The labels' column; in CoNLL, its number.")]
Encoding = Annotated[str | None, Option("--encoding", help="Of the input files. Default: utf-8.")]
Normalise = Annotated[bool | None, Option("--normalise/--no-normalise", help="Turn the text into Unicode NFC.")]
Twin = Annotated[bool | None, Option("--twin/--no-twin", help="Add a re-initialised model. Default: for NER.")]
Trust = Annotated[bool | None, Option("--trust-remote-code", help="Let a model run its own code.")]
Seeds = Annotated[int | None, Option("--seeds", help="How many seeds to average. Default: 3.")]
Probe = Annotated[str | None, Option("--probe", help="mlp (default) or linear.")]
Groups = Annotated[Many, Option("--group", help="A group of languages to cluster, such as bantu; repeatable.")]
Of = Annotated[str | None, Option("--of", help="The task behind transfer, mdl or pooling. Default: pos.")]
Pivot = Annotated[str | None, Option("--pivot", help="The language to retrieve from. Default: English.")]
UmapLayers = Annotated[str | None, Option("--umap-layers", help="Layers to project: all (default), none, or 0,6,12.")]
Workers = Annotated[int | None, Option("--workers", help="Local Dask workers. Default: what CPUs and memory allow.")]
Scheduler = Annotated[str | None, Option("--scheduler", help="A running Dask scheduler's address.")]
Seed = Annotated[int | None, Option("--seed", help="Default: 0.")]
Output = Annotated[Format, Option("--format", case_sensitive=False, help="csv and json hold every row.")]
Out = Annotated[Path, Option("--out", help="The folder to write to.")]


def _call(command: str, arguments: dict[str, Any]) -> Any:
    from probestore import api

    return getattr(api, command)(**{name: value for name, value in arguments.items() if name != "form"})


def _terminal() -> Any:
    from probestore.reports import terminal

    return terminal


@app.command()
def extract(
    study: Study = None,
    tasks: Tasks = None,
    data: Data = None,
    corpus: Corpus = None,
    models: Models = None,
    languages: Languages = None,
    splits: Splits = None,
    poolings: Poolings = None,
    layers: Layers = None,
    device: Device = None,
    precision: Precision = None,
    max_train_sentences: MostTrain = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = None,
    normalise: Normalise = None,
    twin: Twin = None,
    trust_remote_code: Trust = None,
    shard: Annotated[str | None, Option(help="Do only part I of N, such as 1/4.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan and the disk that it needs.")] = False,
    store: Store = Path("features"),
) -> None:
    """Run models over corpora and store every layer's vectors."""
    plan = _call("extract", locals())
    if dry_run:
        _terminal().show_plan(plan)


@app.command()
def analyse(
    study: Study = None,
    tasks: Tasks = None,
    corpus: Corpus = None,
    models: Models = None,
    languages: Languages = None,
    groups: Groups = None,
    poolings: Poolings = None,
    layers: Layers = None,
    seeds: Seeds = None,
    probe: Probe = None,
    of: Of = None,
    pivot: Pivot = None,
    twin: Twin = None,
    umap_layers: UmapLayers = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    store: Store = Path("features"),
) -> None:
    """Fit probes, controls, baselines and clusterings from the store."""
    for best in _call("analyse", locals()).values():
        _terminal().show_results(best, best=True)


@app.command()
def results(
    task: Task,
    best: Annotated[bool, Option("--best", help="Only the test rows of the layer that was best on dev.")] = False,
    corpus: Corpus = None,
    model: Models = None,
    language: Languages = None,
    form: Output = Format.table,
    store: Store = Path("features"),
) -> None:
    """Print a task's scores."""
    rows = _call("results", locals())
    _terminal().show_results(rows, form, best)


@app.command()
def compare(
    task: Task,
    models: Annotated[list[str], Option("--model", help="The first is compared with each other one.")],
    corpus: Corpus = None,
    language: Languages = None,
    layer: Annotated[int | None, Option(help="Default: each model's best on dev.")] = None,
    form: Output = Format.table,
    store: Store = Path("features"),
) -> None:
    """Test whether one model's probes beat another's."""
    rows = _call("compare", locals())
    _terminal().show_comparison(rows, form)


@app.command()
def audit(
    study: Study = None,
    tasks: Tasks = None,
    data: Data = None,
    corpus: Corpus = None,
    models: Models = None,
    languages: Languages = None,
    splits: Splits = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = None,
    normalise: Normalise = None,
    trust_remote_code: Trust = None,
    form: Output = Format.table,
) -> None:
    """Check a corpus and its tokenisation. Needs no weights and no store."""
    try:
        rows = _call("audit", locals())
    except ProbestoreError as error:
        if error.partial is not None:
            _terminal().show_results(error.partial, form)
        raise
    _terminal().show_results(rows, form)


@app.command()
def coverage(
    study: Study = None,
    models: Models = None,
    trained_on: Annotated[Many, Option(help="Your own list of one model's languages, such as am,ti,om.")] = None,
    form: Output = Format.table,
    out: Annotated[Path | None, Option(help="Write the maps and family trees to this folder.")] = None,
    store: Annotated[Path | None, Option(help="Keep the tables in this store, for its report.")] = None,
) -> None:
    """Show which languages a model was trained on, and which it leaves out."""
    tables = _call("coverage", locals())
    _terminal().show_coverage(tables, form)


@app.command()
def finetune(
    study: Study = None,
    tasks: Tasks = None,
    data: Data = None,
    corpus: Corpus = None,
    models: Models = None,
    languages: Languages = None,
    epochs: Annotated[float | None, Option(help="Default: 5.")] = None,
    learning_rate: Annotated[float | None, Option(help="Default: 5e-5.")] = None,
    batch_size: Annotated[int | None, Option(help="Sentences a step. Default: 16.")] = None,
    freeze_embeddings: Annotated[bool | None, Option("--freeze-embeddings", help="Saves time and memory.")] = None,
    seed: Seed = None,
    device: Device = None,
    precision: Precision = None,
    max_train_sentences: MostTrain = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = None,
    normalise: Normalise = None,
    trust_remote_code: Trust = None,
    out: Out = Path("checkpoints"),
    store: Store = Path("features"),
) -> None:
    """Fine-tune an encoder for NER or POS, and score it as the probes are."""
    best = _call("finetune", locals())
    _terminal().show_results(best, best=True)


@app.command()
def generate(
    study: Study = None,
    models: Models = None,
    languages: Languages = None,
    prompts: Annotated[str | None, Option(help="A table with prompt and language columns.")] = None,
    samples: Annotated[int | None, Option(help="Continuations of each prompt. Default: 8.")] = None,
    max_new_tokens: Annotated[int | None, Option(help="Default: 64.")] = None,
    chat: Annotated[bool | None, Option("--chat", help="Put each prompt in the model's chat template.")] = None,
    identifier: Annotated[str | None, Option(help="cld2 (default) or geezswitch.")] = None,
    seed: Seed = None,
    device: Device = None,
    precision: Precision = None,
    encoding: Encoding = None,
    trust_remote_code: Trust = None,
    store: Store = Path("features"),
) -> None:
    """Sample continuations, and see whether they stay in the prompt's language."""
    rows = _call("generate", locals())
    _terminal().show_results(rows)


@app.command()
def report(
    out: Out = Path("reports/out"),
    exports: Annotated[Many, Option("--export", help="Also save each figure as svg, pdf or png; repeatable.")] = None,
    text: Annotated[bool, Option("--text/--no-text", help="Whether to include corpus sentences.")] = True,
    store: Store = Path("features"),
) -> None:
    """Write the results as one page that opens with no network."""
    print(_call("report", locals() | {"exports": exports or ()}))


@app.command()
def run(
    study: Study = None,
    tasks: Tasks = None,
    data: Data = None,
    corpus: Corpus = None,
    models: Models = None,
    languages: Languages = None,
    splits: Splits = None,
    groups: Groups = None,
    poolings: Poolings = None,
    layers: Layers = None,
    device: Device = None,
    precision: Precision = None,
    max_train_sentences: MostTrain = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = None,
    normalise: Normalise = None,
    twin: Twin = None,
    trust_remote_code: Trust = None,
    seeds: Seeds = None,
    probe: Probe = None,
    of: Of = None,
    pivot: Pivot = None,
    umap_layers: UmapLayers = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    out: Out = Path("reports/out"),
    store: Store = Path("features"),
) -> None:
    """Extract, analyse and report."""
    print(_call("run", locals()))


@app.command()
def info(form: Output = Format.table, store: Store = Path("features")) -> None:
    """List what a store holds."""
    catalog = _call("info", locals())
    _terminal().show_catalog(catalog, form)


@app.command()
def verify(store: Store = Path("features")) -> None:
    """Check every file of a store, and clear damaged ones away for repair."""
    damage = _call("verify", locals())
    _terminal().show_damage(damage)


@app.command()
def remove(model: Models = None, corpus: Corpus = None, store: Store = Path("features")) -> None:
    """Remove a model or a corpus from a store, with what was derived from it."""
    _call("remove", locals())


@app.command()
def copy(
    to: Annotated[Path, Option(help="The store to copy into, new or not.")],
    model: Models = None,
    corpus: Corpus = None,
    language: Languages = None,
    store: Store = Path("features"),
) -> None:
    """Copy part of a store into another."""
    _call("copy", locals())


def main() -> None:
    try:
        app(prog_name="probestore")
    except (ProbestoreError, OSError) as error:
        from probestore.messages import complain

        full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        complain(
            f"The disk is full ({error}). Free some space and repeat the command: finished work is kept."
            if full
            else str(error)
        )
        sys.exit(1)


if __name__ == "__main__":
    main()
