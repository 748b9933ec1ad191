"""The calls that read a store."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from probestore import open_store
from probestore.analysis.comparison import compare_models
from probestore.api.calls import folder
from probestore.errors import ProbestoreError
from probestore.keyword_types import Layers, Location, Names
from probestore.messages import quietly
from probestore.spellings import as_list, parse_layers, singular_or_plural
from probestore.studies.opening import open_index


@singular_or_plural
def results(
    task: str,
    *,
    store: Location = "features",
    best: bool = False,
    corpus: Names | None = None,
    model: Names | None = None,
    language: Names | None = None,
    layer: Layers | None = None,
    pooling: Names | None = None,
    split: Names | None = None,
    metric: Names | None = None,
    quiet: bool = False,
    **where: Any,
) -> pd.DataFrame:
    """A task's scores in long form, one row for each, averaged over seeds.

    Parameters
    ----------
    task
        Such as `pos`, or an analysis of your own, whose settings then choose among its dimensions.
    store
        The store's folder.
    best
        Keep only the best layer, among those that `layer` names if it is given. Its rows are those of test, unless
        `split` names others.
    corpus, model, language, layer, pooling, split, metric
        Keep only rows with these values.
    quiet
        Show only warnings and errors.
    **where
        The same for any other column, such as `probe`.

    Returns
    -------
    pandas.DataFrame
        docs/commands.md lists the columns.
    """
    named = {"corpus": corpus, "model": model, "language": language, "layer": layer, "pooling": pooling}
    with quietly(quiet):
        return open_store(store).results(task, best, **named, split=split, metric=metric, **where)


@singular_or_plural
def compare(
    task: str,
    models: Names,
    *,
    store: Location = "features",
    layer: Layers | None = None,
    corpus: Names | None = None,
    language: Names | None = None,
    pooling: Names | None = None,
    quiet: bool = False,
    **where: Any,
) -> pd.DataFrame:
    """Compare the first of `models` with each other one, in pairs over the same test sentences.

    Parameters
    ----------
    task
        A probing task.
    models
        Two or more.
    store
        The store's folder.
    layer
        One or more layers to compare at. By default each model is taken at its best on dev.
    corpus, language, pooling
        Compare only these.
    quiet
        Show only warnings and errors.
    **where
        The same for any other dimension, such as `probe`.

    Returns
    -------
    pandas.DataFrame
        A row for each language, layer and metric: `difference`, its interval, `p`, and `p_holm`, which is
        corrected over all the rows of that metric.
    """
    layers = [] if layer is None else parse_layers(layer)
    if layers is None:
        raise ProbestoreError("Name the layers to compare at, such as 0-12.")
    where = {"corpus": corpus, "language": language, "pooling": pooling, **where}
    with quietly(quiet):
        return compare_models(open_index(store), task, as_list(models), layers, where)


@singular_or_plural
def report(
    *,
    store: Location = "features",
    out: Location = "reports/out",
    exports: str | Iterable[str] | None = (),
    text: bool = True,
    quiet: bool = False,
) -> Path:
    """Write the results as one page that opens with no network, and each table as CSV and LaTeX.

    Parameters
    ----------
    store
        The store's folder.
    out
        The folder to write to.
    exports
        Formats to save each figure in: `svg`, `pdf`, `png`.
    text
        Whether to include corpus text.
    quiet
        Show only warnings and errors.

    Returns
    -------
    pathlib.Path
        The page.
    """
    from probestore.reports.publishing import publish

    with quietly(quiet):
        return publish(open_index(store), folder(out), as_list(exports), text)


def info(*, store: Location = "features", quiet: bool = False) -> pd.DataFrame:
    """List the vectors that a store holds.

    Parameters
    ----------
    store
        The store's folder.
    quiet
        Show only warnings and errors.

    Returns
    -------
    pandas.DataFrame
        A row for each model × corpus × language × split × unit × pooling.
    """
    with quietly(quiet):
        return open_store(store).catalog()
