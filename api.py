"""One call for each command.

`study` is a built-in study's name or a TOML file; by default, `./study.toml` if there is one.
`settings` override it, under the names in docs/studies.md: ``models=["xlm-r"], layers="0,4,8-12"``.
A mistake in the input raises `probestore.ProbestoreError`.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from probestore import open_store
from probestore.errors import ProbestoreError, raise_failures
from probestore.store.index import Index
from probestore.store.root import is_store
from probestore.studies.corpora import COUNTRY_SHAPES, GLOTTOLOG
from probestore.studies.loading import load_study
from probestore.studies.names import resolve

__all__ = [
    "analyse",
    "audit",
    "compare",
    "copy",
    "coverage",
    "extract",
    "finetune",
    "generate",
    "info",
    "remove",
    "report",
    "results",
    "run",
    "verify",
]

Location = str | Path
Names = str | Sequence[str] | None
# Each stage is imported by the call that needs it, so that no command waits for another's libraries.


def extract(
    study: Location | None = None, *, store: Location = "features", dry_run: bool = False, **settings: Any
) -> pd.DataFrame:
    """Run models over corpora, and store the vectors that the store lacks.

    Returns
    -------
    pandas.DataFrame
        The plan: a row for each model × corpus × language × split × unit, with the `bytes` that it adds.
        With `dry_run` nothing is written, and `bytes` is missing where a size could not be looked up.
    """
    from probestore.extract import pipeline

    return pipeline.extract(load_study(study, settings), Path(store).expanduser(), dry_run)


def analyse(study: Location | None = None, *, store: Location = "features", **settings: Any) -> dict[str, pd.DataFrame]:
    """Fit probes, controls, baselines and clusterings on Dask, wherever the store lacks them.

    `probe` may be any scikit-learn classifier that can be cloned.

    Returns
    -------
    dict of pandas.DataFrame
        For each task, ``results(task, best=True)``.
    """
    from probestore.analysis import pipeline

    chosen = load_study(study, settings)
    tasks, failures = pipeline.analyse(Index(store, resolve), chosen)
    raise_failures(failures, "These failed; all other results are stored:")
    return {task: results(task, store=store, best=True) for task in tasks}


def results(task: str, *, store: Location = "features", best: bool = False, **where: Any) -> pd.DataFrame:
    """A task's scores in long form. See `Store.results`."""
    return open_store(store).results(task, best, **where)


def compare(
    task: str, models: Sequence[str], *, store: Location = "features", layer: int | None = None, **where: Any
) -> pd.DataFrame:
    """Compare the first of `models` with each other one, in pairs over the same test sentences.

    Each is taken at its best layer on dev, unless `layer` is given.

    Returns
    -------
    pandas.DataFrame
        A row for each language and metric: `difference`, its interval, `p`, and `p_holm`, which is
        corrected over all the rows of that metric.
    """
    from probestore.analysis.comparison import compare_models

    return compare_models(Index(store, resolve), task, models, layer, **where)


def audit(study: Location | None = None, **settings: Any) -> pd.DataFrame:
    """Measure how each model's tokenizer treats a corpus, and what in the corpus could mislead.

    Returns
    -------
    pandas.DataFrame
        In the long form of `results`. Rows with no `model` describe the corpus.
        If some models or languages fail, the error's `partial` holds the rest.
    """
    from probestore.extract import audit as auditing

    rows, failures = auditing.audit(load_study(study, settings))
    raise_failures(failures, "These could not be audited:", partial=rows)
    return rows


def coverage(
    study: Location | None = None, *, store: Location | None = None, out: Location | None = None, **settings: Any
) -> dict[str, pd.DataFrame]:
    """Place each model's training languages among the world's families and countries.

    With `out`, write a page with the maps and trees there, and the figures as SVG.
    With `store`, keep the tables there for its report.

    Returns
    -------
    dict of pandas.DataFrame
        `languages`, `scores` (counts by family, branch and region), `countries`, `tree` and `shapes`.
    """
    from probestore.analysis import coverage as placing
    from probestore.extract.corpora.downloads import fetch
    from probestore.extract.models.checkpoints import with_card_languages

    models = [with_card_languages(model) for model in load_study(study, settings, "coverage").chosen_models()]
    atlas = placing.Atlas.read(fetch(GLOTTOLOG), fetch(COUNTRY_SHAPES))
    tables = placing.cover(atlas, models, None if store is None else Path(store).expanduser())
    if out is not None:
        from probestore.reports.publishing import publish_coverage

        publish_coverage(tables, Path(out).expanduser())
    return tables


def finetune(
    study: Location | None = None, *, store: Location = "features", out: Location = "checkpoints", **settings: Any
) -> pd.DataFrame:
    """Fine-tune each model on each language's word task, into a folder of its own under `out`.

    Returns
    -------
    pandas.DataFrame
        ``results("finetune", best=True)``.
    """
    from probestore.analysis import finetuned
    from probestore.analysis.work import run_here
    from probestore.extract import finetuning

    root = Path(store).expanduser()
    failures = finetuning.finetune(load_study(study, settings, "finetune"), root, Path(out).expanduser())
    if is_store(root):
        failures += run_here(root, finetuned.plan(Index(root, resolve)))
    raise_failures(failures, "These failed; all other runs are stored:")
    return results("finetune", store=store, best=True)


def generate(study: Location | None = None, *, store: Location = "features", **settings: Any) -> pd.DataFrame:
    """Sample continuations of prompts, and identify the language of each.

    Returns
    -------
    pandas.DataFrame
        ``results("generation")``.
    """
    from probestore.analysis import generations
    from probestore.analysis.identification import load_identifier
    from probestore.analysis.work import run_here
    from probestore.extract import generation
    from probestore.extract.corpora.prompts import read_prompts

    chosen, root = load_study(study, settings, "generate"), Path(store).expanduser()
    prompts, identifier = read_prompts(chosen), load_identifier(chosen.identifier)
    identifier.require(prompts["language"].unique())
    cells, failures = generation.generate(chosen, prompts, root)
    failures += run_here(root, generations.plan(cells, identifier))
    raise_failures(failures, "These failed; all other models' text is stored:")
    return results("generation", store=store)


def report(
    *, store: Location = "features", out: Location = "reports/out", exports: Sequence[str] = (), text: bool = True
) -> Path:
    """Write a self-contained index.html in `out`, and each table as CSV and LaTeX. Returns the page's path.

    `exports` lists formats for the figures: `svg`, `pdf`, `png`. With `text` off, no corpus text is included.
    """
    from probestore.reports.publishing import publish

    return publish(Index(store, resolve), Path(out).expanduser(), exports, text)


def run(
    study: Location | None = None, *, store: Location = "features", out: Location = "reports/out", **settings: Any
) -> Path:
    """Do all that a study declares, then write the report. Returns the page's path.

    What fails does not stop the rest; it is raised at the end.
    """
    chosen = load_study(study, settings)
    tasks = {name for corpus in (chosen, *chosen.chosen_corpora()) for name in chosen.task_names(corpus)}
    own = {"finetune": finetune, "generation": generate, "coverage": coverage}
    steps: list[Callable[..., Any]] = [extract, analyse] if not tasks or tasks - {*own, "audit"} else []
    failures: list[str] = []
    for step in steps + [call for name, call in own.items() if name in tasks]:
        try:
            step(study, store=store, **settings)
        except ProbestoreError as error:
            if step is extract and not _holds_vectors(store):
                raise
            failures.append(str(error))
    try:
        page = report(store=store, out=out)
    except ProbestoreError as error:
        raise ProbestoreError("\n".join(failures) or str(error)) from None
    if failures:
        raise ProbestoreError("\n".join([*failures, f"The rest is in {page}."]))
    return page


def _holds_vectors(store: Location) -> bool:
    try:
        return bool(Index(store, resolve).groups())
    except ProbestoreError:
        return False


def info(*, store: Location = "features") -> pd.DataFrame:
    """What is stored. See `Store.catalog`."""
    return open_store(store).catalog()


def verify(*, store: Location = "features") -> pd.DataFrame:
    """Read and check every file of a store. Damaged ones are cleared away, to be written again.

    Returns
    -------
    pandas.DataFrame
        A row for each damaged or missing file: `path`, `problem`, and the command that is its `cure`.
    """
    from probestore.store import verification

    return verification.verify(Path(store).expanduser())


def remove(*, store: Location = "features", model: Names = None, corpus: Names = None) -> None:
    """Remove models or corpora, with their baselines and results. Given both, those models on those corpora."""
    from probestore.store import editing

    editing.remove(Index(store, resolve), corpus=corpus, model=model)


def copy(
    *, to: Location, store: Location = "features", model: Names = None, corpus: Names = None, language: Names = None
) -> None:
    """Copy part of a store, with its baselines and results, into another store, new or not."""
    from probestore.store import editing

    editing.copy(Index(store, resolve), Path(to).expanduser(), corpus=corpus, model=model, language=language)
