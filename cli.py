"""The command line. Each command makes one call in `probestore.api`, and prints what it returns.

A function's docstring is its command's help. `**settings` stands for a flag for each setting that names the command in
`core/settings/setting_groups.py`. The heavy modules are imported inside the commands, so that `--help` is quick.
"""

import atexit
import errno
import gc
import io
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import probestore
from probestore.common.errors import FULL_DISK_REMEDY, ProbestoreError
from probestore.core.settings import flags
from probestore.core.settings import shared_options as options

app = typer.Typer(
    help="See what multilingual language models know about a language, layer by layer.",
    epilog="A flag that takes several values takes them with commas, as in --language eng,swa, or is repeated.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"token_normalize_func": str.lower, "help_option_names": ["--help", "-h"]},
)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Register a function as a command, with `--quiet` and the flags of its settings."""
    return app.command(cls=flags.Command)(flags.with_flags(function))


@command
def extract(
    study: options.Study = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan and the disk that it needs.")] = False,
    store: options.Store = "features",
    **settings: Any,
) -> None:
    """Run models over corpora and store every layer's vectors."""
    plan = probestore.api.extract(study, store=store, dry_run=dry_run, **settings)
    if dry_run:
        from probestore.reports import terminal

        terminal.show_plan(plan)


@command
def import_vectors(
    name: Annotated[str, Argument(help="The model's name to store them under.")],
    vectors: Annotated[list[Path], Argument(help="A .npy file, or one for each split; or NeuroX's .hdf5 files.")],
    layers: Annotated[
        options.Many, Option("--layer", "--layers", help="The numbers of the layers that they hold. Default: from 0.")
    ] = None,
    pooling: Annotated[
        str | None, Option(help="The one to store them under. Default: first for words, and mean for sentences.")
    ] = None,
    study: options.Study = None,
    store: options.Store = "features",
    **settings: Any,
) -> None:
    """Store vectors from elsewhere, to analyse them like a model's."""
    probestore.api.import_vectors(
        name, vectors, layers=layers or None, pooling=pooling, study=study, store=store, **settings
    )


@command
def analyse(
    study: options.Study = None,
    force: options.Force = False,
    store: options.Store = "features",
    **settings: Any,
) -> None:
    """Fit probes, controls, baselines and clusterings from the store."""
    from probestore.reports import terminal

    by_task = probestore.api.analyse(study, store=store, force=force, **settings)
    terminal.show_answers(list(by_task.values()), probestore.open_store(store), store)


@command
def results(
    task: options.Task,
    best: Annotated[
        bool, Option("--best", help="Only the test rows of the layer and pooling that were best on dev.")
    ] = False,
    by: Annotated[str | None, Option("--by", help="As --best, but choose the layer by this metric on dev.")] = None,
    corpus: options.Corpora = None,
    model: options.Models = None,
    language: options.Languages = None,
    layer: options.Layers = None,
    pooling: Annotated[
        options.Many, Option("--pooling", "--poolings", help="With --best, each keeps its own best layer.")
    ] = None,
    where: options.Where = None,
    form: options.Output = options.Format.table,
    everything: options.Everything = False,
    store: options.StoreToRead = "features",
) -> None:
    """Print a task's scores."""
    from probestore.reports import terminal

    conditions = options.parse_where(where, ["by"])
    conditions |= {"corpus": corpus, "model": model, "language": language, "layer": layer}
    if pooling:  # `--where pooling=mean` says the same.
        conditions["pooling"] = [*pooling, *conditions.get("pooling", [])]
    opened = probestore.open_store(store)  # Once, so that nothing is fetched twice from an address.
    read = partial(probestore.api.results, task, store=opened.path, by=by, **conditions)
    read_best = None if best or by else partial(read, best=True, quiet=True)
    terminal.show_results(read(best=best), opened, form, everything, read_best)


@command
def compare(
    task: options.Task,
    models: Annotated[
        options.Many,
        Option("--model", "--models", help="The first meets each other one. general and community name kinds."),
    ] = None,
    against: Annotated[
        str | None, Option("--against", help="In place of another model: layer:0, lookup, majority, bag-of-words, …")
    ] = None,
    metric: Annotated[
        options.Many, Option("--metric", "--metrics", help="Such as unseen_accuracy. Takes several.")
    ] = None,
    layer: Annotated[
        options.Many, Option("--layer", "--layers", help="all, or such as 0,4,8-12. Default: each side's best on dev.")
    ] = None,
    corpus: options.Corpora = None,
    language: options.Languages = None,
    pooling: Annotated[
        options.Many, Option("--pooling", "--poolings", help="Default: each side's best on dev.")
    ] = None,
    where: options.Where = None,
    form: options.Output = options.Format.table,
    everything: options.Everything = False,
    store: options.StoreToRead = "features",
) -> None:
    """Test whether a model beats another, a layer another, or a probe its baseline."""
    from probestore.reports import terminal

    conditions = options.parse_where(where, ["against", "metric", "pooling"])
    conditions |= {"corpus": corpus, "language": language, "pooling": pooling}
    conditions |= {"metric": metric, "against": against, "layer": layer}
    opened = probestore.open_store(store)
    rows = probestore.api.compare(task, models, store=opened.path, **conditions)
    terminal.show_comparison(rows, opened, form, everything)


@command
def audit(
    study: options.Study = None,
    form: options.Output = options.Format.table,
    everything: options.Everything = False,
    **settings: Any,
) -> None:
    """Check a corpus and its tokenisation. Needs no weights and no store."""
    from probestore.reports import terminal

    try:
        rows = probestore.api.audit(study, **settings)
    except ProbestoreError as error:
        if error.partial is not None:
            terminal.show_unstored(error.partial, form, everything)
        raise
    terminal.show_unstored(rows, form, everything)


@command
def coverage(
    study: options.Study = None,
    form: options.Output = options.Format.table,
    everything: options.Everything = False,
    out: Annotated[Path | None, Option(help="Write the maps and family trees to this folder.")] = None,
    store: Annotated[str | None, Option(help="Keep the tables in this store, for its report.")] = None,
    **settings: Any,
) -> None:
    """Show which languages a model was trained on, and which it leaves out."""
    from probestore.reports import terminal

    terminal.show_coverage(probestore.api.coverage(study, store=store, out=out, **settings), form, everything)


@command
def finetune(
    study: options.Study = None,
    out: options.Out = Path("checkpoints"),
    store: options.Store = "features",
    **settings: Any,
) -> None:
    """Fine-tune an encoder for NER or POS, and score it as the probes are."""
    from probestore.reports import terminal

    rows = probestore.api.finetune(study, store=store, out=out, **settings)
    terminal.show_answers([rows], probestore.open_store(store), store)


@command
def erase(study: options.Study = None, store: options.Store = "features", **settings: Any) -> None:
    """Erase a word label from each layer, and see what that costs the language model."""
    from probestore.reports import terminal

    rows = probestore.api.erase(study, store=store, **settings)
    terminal.show_answers([rows], probestore.open_store(store), store)


@command
def generate(study: options.Study = None, store: options.Store = "features", **settings: Any) -> None:
    """Sample continuations, and see whether they stay in the prompt's language."""
    from probestore.reports import terminal

    rows = probestore.api.generate(study, store=store, **settings)
    terminal.show_answers([rows], probestore.open_store(store), store)


@command
def likelihood(
    study: options.Study = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the work that it takes.")] = False,
    store: options.Store = "features",
    **settings: Any,
) -> None:
    """Measure how well models predict a text, or how they judge minimal pairs."""
    from probestore.reports import terminal

    rows = probestore.api.likelihood(study, store=store, dry_run=dry_run, **settings)
    if dry_run:
        terminal.show_plan(rows)
    else:
        terminal.show_likelihood(rows, probestore.open_store(store), store)


@command
def steer(study: options.Study = None, store: options.Store = "features", **settings: Any) -> None:
    """Push a model into another language as it writes, and see what comes out."""
    from probestore.reports import terminal

    rows = probestore.api.steer(study, store=store, **settings)
    terminal.show_steering(rows, probestore.open_store(store), store)


@command
def predict(
    task: Annotated[str, Option("--task", help="A probing task that has been analysed, such as pos, ner or topic.")],
    data: Annotated[str, Option(help="The text to label: anything that extract reads, with labels or without.")],
    out: Annotated[str | None, Option(help="The file to write. Default: standard output.")] = None,
    form: Annotated[
        str | None, Option("--format", help="csv, jsonl or, for words, conll. Default: by --out's extension, or csv.")
    ] = None,
    language: Annotated[str | None, Option(help="The language that the probe was trained on.")] = None,
    corpus: Annotated[str | None, Option(help="The corpus that the probe was trained on.")] = None,
    layer: Annotated[str | None, Option(help="Default: the best on dev.")] = None,
    pooling: Annotated[str | None, Option(help="Default: the best on dev.")] = None,
    probe: Annotated[str | None, Option(help="Its name in the results, such as ridge.")] = None,
    label_column: Annotated[str | None, Option(help="The column of labels that the probe was trained on.")] = None,
    feature: Annotated[str | None, Option(help="For morphology, such as Number.")] = None,
    seed: Annotated[int, Option(help="Which seed's probe.")] = 0,
    study: options.Study = None,
    store: options.StoreToRead = "features",
    **settings: Any,
) -> None:
    """Label new text with a stored probe, at the layer that was best on dev."""
    settings |= {"language": language, "corpus": corpus, "layer": layer, "pooling": pooling, "probe": probe}
    settings |= {"label_column": label_column, "feature": feature, "seed": seed}
    probestore.api.predict(task, data=data, out=out or sys.stdout, format=form, study=study, store=store, **settings)


@command
def report(
    out: options.Out = Path("reports/out"),
    exports: Annotated[
        options.Many, Option("--export", "--exports", help="Also save each figure as svg, pdf or png. Takes several.")
    ] = None,
    width: Annotated[str, Option(help="That of exported figures: page (16 cm) or column (7.7 cm).")] = "page",
    figures: Annotated[
        options.Many,
        Option("--figure", "--figures", help="Export only the figure with this number on the page, such as 2.1."),
    ] = None,
    text: Annotated[bool, Option("--text/--no-text", help="Whether to include corpus sentences.")] = True,
    task: Annotated[options.Many, Option("--task", "--tasks", help="Show only this task. Takes several.")] = None,
    model: options.Models = None,
    language: options.Languages = None,
    store: options.StoreToRead = "features",
) -> None:
    """Write the results as one page that opens with no network."""
    page = probestore.api.report(
        store=store,
        out=out,
        exports=exports,
        width=width,
        figures=figures,
        text=text,
        task=task,
        model=model,
        language=language,
    )
    print(page)


@command
def run(
    study: options.Study = None,
    force: options.Force = False,
    discard_vectors: Annotated[
        bool, Option("--discard-vectors", help="Work a part at a time, and keep only each part's results.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan and the most disk that it needs.")] = False,
    out: options.Out = Path("reports/out"),
    store: options.Store = "features",
    **settings: Any,
) -> None:
    """Extract, analyse and report."""
    from probestore.reports import terminal

    if dry_run:
        plan = probestore.api.run(study, store=store, discard_vectors=discard_vectors, dry_run=True, **settings)
        terminal.show_plan(plan)
    else:
        page = probestore.api.run(study, store=store, out=out, force=force, discard_vectors=discard_vectors, **settings)
        terminal.show_findings(probestore.open_store(store), store)
        print(page)


@command
def info(
    form: options.Output = options.Format.table,
    everything: options.Everything = False,
    store: options.StoreToRead = "features",
) -> None:
    """List what a store holds, what it has set aside, and which vectors were pruned."""
    from probestore.reports import terminal

    opened = probestore.open_store(store)
    terminal.show_store(probestore.api.info(store=opened.path), opened, form, everything)


@command
def verify(
    check_only: Annotated[bool, Option("--check-only", help="Change nothing.")] = False,
    store: options.StoreToRead = "features",
) -> None:
    """Check every file of a store, and move damaged ones aside for repair."""
    from probestore.reports import terminal

    terminal.show_damage(probestore.api.verify(store=store, check_only=check_only), check_only)


@command
def remove(
    model: options.Models = None,
    corpus: options.Corpora = None,
    task: Annotated[
        options.Many, Option("--task", "--tasks", help="Remove only its results, and keep the vectors. Takes several.")
    ] = None,
    dry_run: options.OnlyList = False,
    store: options.Store = "features",
) -> None:
    """Remove a model or a corpus from a store, with what was derived from it."""
    from probestore.reports import terminal

    terminal.show_sizes(probestore.api.remove(store=store, model=model, corpus=corpus, task=task, dry_run=dry_run))


@command
def prune(
    vectors: Annotated[bool, Option("--vectors", help="Delete vectors instead, and keep every result.")] = False,
    model: options.Models = None,
    corpus: options.Corpora = None,
    dry_run: options.OnlyList = False,
    store: options.Store = "features",
) -> None:
    """Free disk: delete what is set aside, or the vectors."""
    from probestore.reports import terminal

    terminal.show_sizes(probestore.api.prune(store=store, vectors=vectors, model=model, corpus=corpus, dry_run=dry_run))


@command
def restore(
    versions: Annotated[list[str], Argument(help="The hashes that `info` lists for what is set aside.")],
    name: Annotated[str | None, Option("--as", help="Make it a model of its own, under this name.")] = None,
    store: options.Store = "features",
) -> None:
    """Bring back a version that was set aside. It needs none of its files."""
    probestore.api.restore(versions, name=name, store=store)


@command
def copy(
    to: Annotated[str, Option(help="The store to copy into, new or not: a folder, or an address to upload to.")],
    model: options.Models = None,
    corpus: options.Corpora = None,
    language: options.Languages = None,
    layer: Annotated[
        options.Many, Option("--layer", "--layers", help="Take only these layers' vectors, such as 8 or 0,4,8-12.")
    ] = None,
    vectors: Annotated[
        bool, Option("--vectors/--no-vectors", help="Without vectors, the copy is small and still gives every result.")
    ] = True,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say how much it is, and whose text it holds.")] = False,
    store: options.StoreToRead = "features",
) -> None:
    """Copy part of a store into another, or to an address such as s3://bucket/study."""
    part: dict[str, Any] = {"model": model, "corpus": corpus, "language": language, "layer": layer or None}
    probestore.api.copy(to=to, store=store, vectors=vectors, dry_run=dry_run, **part)


def _skip_the_last_collection() -> None:
    """Spare Python the garbage collection at exit, which takes seconds once torch is loaded."""
    # nanobind lists as leaked whatever is not collected. CUDA builds of torch load it, in Triton.
    if not any(kind.__module__ == "nanobind" for kind in type.__subclasses__(type)):
        gc.freeze()


def main() -> None:
    """Run the command line. A mistake in the input ends in one message and exit status 1, with no traceback."""
    # Libraries and tokenizers make millions of lasting objects, and collecting among them takes seconds.
    gc.set_threshold(500_000)
    atexit.register(_skip_the_last_collection)
    # Windows gives files and pipes a code page that lacks most scripts.
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    try:
        app(prog_name="probestore")
    except (ProbestoreError, OSError) as error:
        from probestore.common.messages import complain

        is_disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        complain(f"The disk is full ({error}). {FULL_DISK_REMEDY}" if is_disk_full else str(error))
        sys.exit(1)


if __name__ == "__main__":
    main()
