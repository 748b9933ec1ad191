"""The command line. Each command is one call in `probestore.api`, which loads only when it is needed."""

import atexit
import errno
import gc
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from probestore import flags
from probestore.errors import ProbestoreError

app = typer.Typer(
    help="See what multilingual language models know about a language, layer by layer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"token_normalize_func": str.lower, "help_option_names": ["--help", "-h"]},
)


def _call(command: str, arguments: dict[str, Any]) -> Any:
    from probestore import api

    return getattr(api, command)(**{name: value for name, value in arguments.items() if name != "form"})


def _terminal() -> Any:
    from probestore.reports import terminal

    return terminal


@app.command()
def extract(
    study: flags.Study = None,
    tasks: flags.Tasks = None,
    data: flags.Data = None,
    corpus: flags.Corpus = None,
    models: flags.Models = None,
    languages: flags.Languages = None,
    splits: flags.Splits = None,
    poolings: flags.Poolings = None,
    layers: flags.Layers = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
    max_train_sentences: flags.MostTrain = None,
    text_column: flags.TextColumn = None,
    label_column: flags.LabelColumn = None,
    encoding: flags.Encoding = None,
    normalise: flags.Normalise = None,
    twin: flags.Twin = None,
    trust_remote_code: flags.Trust = None,
    shard: Annotated[str | None, Option(help="Do only part I of N, such as 1/4.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan and the disk that it needs.")] = False,
    store: flags.Store = Path("features"),
) -> None:
    """Run models over corpora and store every layer's vectors."""
    plan = _call("extract", locals())
    if dry_run:
        _terminal().show_plan(plan)


@app.command()
def analyse(
    study: flags.Study = None,
    tasks: flags.Tasks = None,
    corpus: flags.Corpus = None,
    models: flags.Models = None,
    languages: flags.Languages = None,
    groups: flags.Groups = None,
    poolings: flags.Poolings = None,
    layers: flags.Layers = None,
    seeds: flags.Seeds = None,
    probe: flags.Probe = None,
    of: flags.Of = None,
    pivot: flags.Pivot = None,
    twin: flags.Twin = None,
    umap_layers: flags.UmapLayers = None,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
    store: flags.Store = Path("features"),
) -> None:
    """Fit probes, controls, baselines and clusterings from the store."""
    for best in _call("analyse", locals()).values():
        _terminal().show_results(best, best=True)


@app.command()
def results(
    task: flags.Task,
    best: Annotated[bool, Option("--best", help="Only the test rows of the layer that was best on dev.")] = False,
    corpus: flags.Corpus = None,
    model: flags.Models = None,
    language: flags.Languages = None,
    form: flags.Output = flags.Format.table,
    store: flags.Store = Path("features"),
) -> None:
    """Print a task's scores."""
    rows = _call("results", locals())
    _terminal().show_results(rows, form, best)


@app.command()
def compare(
    task: flags.Task,
    models: Annotated[list[str], Option("--model", help="The first is compared with each other one.")],
    corpus: flags.Corpus = None,
    language: flags.Languages = None,
    layer: Annotated[int | None, Option(help="Default: each model's best on dev.")] = None,
    form: flags.Output = flags.Format.table,
    store: flags.Store = Path("features"),
) -> None:
    """Test whether one model's probes beat another's."""
    rows = _call("compare", locals())
    _terminal().show_comparison(rows, form)


@app.command()
def audit(
    study: flags.Study = None,
    tasks: flags.Tasks = None,
    data: flags.Data = None,
    corpus: flags.Corpus = None,
    models: flags.Models = None,
    languages: flags.Languages = None,
    splits: flags.Splits = None,
    text_column: flags.TextColumn = None,
    label_column: flags.LabelColumn = None,
    encoding: flags.Encoding = None,
    normalise: flags.Normalise = None,
    trust_remote_code: flags.Trust = None,
    form: flags.Output = flags.Format.table,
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
    study: flags.Study = None,
    models: flags.Models = None,
    trained_on: Annotated[flags.Many, Option(help="Your own list of one model's languages, such as am,ti,om.")] = None,
    form: flags.Output = flags.Format.table,
    out: Annotated[Path | None, Option(help="Write the maps and family trees to this folder.")] = None,
    store: Annotated[Path | None, Option(help="Keep the tables in this store, for its report.")] = None,
) -> None:
    """Show which languages a model was trained on, and which it leaves out."""
    tables = _call("coverage", locals())
    _terminal().show_coverage(tables, form)


@app.command()
def finetune(
    study: flags.Study = None,
    tasks: flags.Tasks = None,
    data: flags.Data = None,
    corpus: flags.Corpus = None,
    models: flags.Models = None,
    languages: flags.Languages = None,
    epochs: Annotated[float | None, Option(help="Default: 5.")] = None,
    learning_rate: Annotated[float | None, Option(help="Default: 5e-5.")] = None,
    batch_size: Annotated[int | None, Option(help="Sentences a step. Default: 16.")] = None,
    freeze_embeddings: Annotated[bool | None, Option("--freeze-embeddings", help="Saves time and memory.")] = None,
    seed: flags.Seed = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
    max_train_sentences: flags.MostTrain = None,
    text_column: flags.TextColumn = None,
    label_column: flags.LabelColumn = None,
    encoding: flags.Encoding = None,
    normalise: flags.Normalise = None,
    trust_remote_code: flags.Trust = None,
    out: flags.Out = Path("checkpoints"),
    store: flags.Store = Path("features"),
) -> None:
    """Fine-tune an encoder for NER or POS, and score it as the probes are."""
    best = _call("finetune", locals())
    _terminal().show_results(best, best=True)


@app.command()
def generate(
    study: flags.Study = None,
    models: flags.Models = None,
    languages: flags.Languages = None,
    prompts: Annotated[str | None, Option(help="A table with prompt and language columns.")] = None,
    samples: Annotated[int | None, Option(help="Continuations of each prompt. Default: 8.")] = None,
    max_new_tokens: Annotated[int | None, Option(help="Default: 64.")] = None,
    chat: Annotated[bool | None, Option("--chat", help="Put each prompt in the model's chat template.")] = None,
    identifier: Annotated[str | None, Option(help="cld2 (default) or geezswitch.")] = None,
    seed: flags.Seed = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
    encoding: flags.Encoding = None,
    trust_remote_code: flags.Trust = None,
    store: flags.Store = Path("features"),
) -> None:
    """Sample continuations, and see whether they stay in the prompt's language."""
    rows = _call("generate", locals())
    _terminal().show_results(rows)


@app.command()
def report(
    out: flags.Out = Path("reports/out"),
    exports: Annotated[
        flags.Many, Option("--export", help="Also save each figure as svg, pdf or png; repeatable.")
    ] = None,
    text: Annotated[bool, Option("--text/--no-text", help="Whether to include corpus sentences.")] = True,
    store: flags.Store = Path("features"),
) -> None:
    """Write the results as one page that opens with no network."""
    print(_call("report", locals() | {"exports": exports or ()}))


@app.command()
def run(
    study: flags.Study = None,
    tasks: flags.Tasks = None,
    data: flags.Data = None,
    corpus: flags.Corpus = None,
    models: flags.Models = None,
    languages: flags.Languages = None,
    splits: flags.Splits = None,
    groups: flags.Groups = None,
    poolings: flags.Poolings = None,
    layers: flags.Layers = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
    max_train_sentences: flags.MostTrain = None,
    text_column: flags.TextColumn = None,
    label_column: flags.LabelColumn = None,
    encoding: flags.Encoding = None,
    normalise: flags.Normalise = None,
    twin: flags.Twin = None,
    trust_remote_code: flags.Trust = None,
    seeds: flags.Seeds = None,
    probe: flags.Probe = None,
    of: flags.Of = None,
    pivot: flags.Pivot = None,
    umap_layers: flags.UmapLayers = None,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
    out: flags.Out = Path("reports/out"),
    store: flags.Store = Path("features"),
) -> None:
    """Extract, analyse and report."""
    print(_call("run", locals()))


@app.command()
def info(form: flags.Output = flags.Format.table, store: flags.Store = Path("features")) -> None:
    """List what a store holds."""
    catalog = _call("info", locals())
    _terminal().show_catalog(catalog, form)


@app.command()
def verify(store: flags.Store = Path("features")) -> None:
    """Check every file of a store, and clear damaged ones away for repair."""
    damage = _call("verify", locals())
    _terminal().show_damage(damage)


@app.command()
def remove(model: flags.Models = None, corpus: flags.Corpus = None, store: flags.Store = Path("features")) -> None:
    """Remove a model or a corpus from a store, with what was derived from it."""
    _call("remove", locals())


@app.command()
def copy(
    to: Annotated[Path, Option(help="The store to copy into, new or not.")],
    model: flags.Models = None,
    corpus: flags.Corpus = None,
    language: flags.Languages = None,
    store: flags.Store = Path("features"),
) -> None:
    """Copy part of a store into another."""
    _call("copy", locals())


def main() -> None:
    # Libraries and tokenizers make millions of lasting objects, and collecting among them takes seconds.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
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
