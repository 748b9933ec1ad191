"""The calls that read a store, the folder of vectors and results.

`at_one_moment` gives a function a view of the store that other commands' writes do not change, and `singular_or_plural`
lets a caller write `models=` for `model=`.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from probestore import open_store
from probestore.analysis.comparison import compare_command
from probestore.api.inline import Page
from probestore.api.store import open_repository
from probestore.common.messages import quietly
from probestore.common.spellings import as_list, parse_layers, require_local_folder, singular_or_plural, split_at_commas
from probestore.core.resources.display_names import use_display_names
from probestore.core.settings.keyword_types import Layers, Location, Names
from probestore.store.query import Reader, warn_of_outdated


@singular_or_plural
def results(
    task: str,
    *,
    store: Location = "features",
    best: bool = False,
    by: str | None = None,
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
    """Return a task's scores in long form: one row for each score, averaged over seeds.

    Parameters
    ----------
    task
        Such as `pos`, or an analysis of your own, whose settings then select among its results.
    store
        The store's folder or address.
    best
        Keep only the layer and the pooling that are best on dev, among the layers that `layer` names if it is given.
        Each pooling that `pooling` names keeps its own best layer. The rows are those of test, unless `split` names
        others.
    by
        A metric to choose that layer by on dev, in place of the task's rule. It implies `best`.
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

    Examples
    --------
    >>> from probestore import api
    >>> best = api.results("pos", best=True, model="bert", language="Swahili", metric="accuracy")
    >>> best[["model", "language", "split"]]
      model language split
    0  bert      swa  test
    """
    conditions = {"corpus": corpus, "model": model, "language": language, "layer": layer, "pooling": pooling}
    with quietly(quiet):
        return open_store(store).results(task, best, by, **conditions, split=split, metric=metric, **where)


@singular_or_plural
def compare(
    task: str,
    models: Names | None = None,
    *,
    store: Location = "features",
    metric: Names | None = None,
    against: str | None = None,
    layer: Layers | None = None,
    corpus: Names | None = None,
    language: Names | None = None,
    pooling: Names | None = None,
    quiet: bool = False,
    **where: Any,
) -> pd.DataFrame:
    """Test whether one score is above another, in pairs over the same test sentences or documents, and seeds.

    Parameters
    ----------
    task
        A probing task, `language`, `retrieval`, `finetune`, `mdl`, `conditional`, `erasure`, `generation`, or an
        analysis of your own.
    models
        The first is compared with each of the others. `general` and `community`, two values of the results' column
        `model_kind`, each stand for the mean of the models of that kind. With `against`, each model is compared with
        its own layer or baseline, and by default all models are.
    store
        The store's folder or address.
    metric
        One or more, such as `unseen_accuracy`. Each is taken where it is itself best on dev. By default the task's
        leading ones, all where `results` shows the best.
    against
        A layer of the same model, as `layer:0`, or a baseline, such as `lookup` (each word's commonest label in
        train) or `majority`.
    layer
        Layers to compare at, or `all`. By default each side is taken at its best on dev.
    corpus, language, pooling
        Compare only these. With no `pooling`, each side is taken at its best on dev.
    quiet
        Show only warnings and errors.
    **where
        The same for any other column that tells results apart, such as `probe`.

    Returns
    -------
    pandas.DataFrame
        A row for each language, layer and metric: `difference`, its interval, `p`, and `p_holm`, which is
        corrected over all the rows of that metric. docs/comparisons.md lists the rest.

    Examples
    --------
    >>> from probestore import api
    >>> tests = api.compare("pos", ["bert", "albert"], language="swa")
    >>> {"difference", "p", "p_holm"} <= set(tests.columns)
    True
    """
    layers = [] if layer is None else parse_layers(layer)
    opened = open_repository(store)
    model_names = opened.split_names("model", models, present=[])
    question = compare_command.Question(
        model_names, split_at_commas(metric), layers or [], layers is None, str(against or "")
    )
    where = {"corpus": corpus, "language": language, "pooling": pooling, **where}
    with quietly(quiet), use_display_names(opened.path):
        return opened.at_one_moment(lambda repository: compare_command.compare(repository, task, question, where))


@singular_or_plural
def report(
    *,
    store: Location = "features",
    out: Location = "reports/out",
    exports: str | Iterable[str] | None = (),
    figures: Names | None = None,
    width: str = "page",
    text: bool = True,
    task: Any = None,
    model: Names | None = None,
    language: Names | None = None,
    quiet: bool = False,
) -> Path:
    """Write the results as one page that opens with no network, each table as CSV and LaTeX, and all the data.

    Parameters
    ----------
    store
        The store's folder or address.
    out
        The folder to write to.
    exports
        Formats to save each figure in: `svg`, `pdf`, `png`.
    figures
        Export only these, by their numbers on the page, such as `"2.1"` or `"2.1,3.4"`. Without `exports`, they are
        saved as PDF. Each view that a figure's menus offer gets a file.
    width
        That of those figures: `page` for 16 cm, or `column` for 7.7 cm.
    text
        Whether to include corpus text.
    task, model, language
        Show, test and export only these.
    quiet
        Show only warnings and errors.

    Returns
    -------
    pathlib.Path
        The page. A notebook shows the report itself.

    Examples
    --------
    >>> from probestore import api
    >>> api.report(task="pos", model="albert", language="swa").as_posix()
    'reports/out/index.html'
    """
    from probestore.analysis.comparison.findings_tests import compare_all_models
    from probestore.reports.narrowing import ReportFilter
    from probestore.reports.publishing import ReportRequest, publish

    only = ReportFilter(as_list(task), as_list(model), as_list(language))
    request = ReportRequest(require_local_folder(out), as_list(exports), width, text, only, as_list(figures))
    with quietly(quiet):
        return Page(
            open_repository(store).at_one_moment(lambda repository: publish(repository, request, compare_all_models))
        )


def info(*, store: Location = "features", quiet: bool = False) -> pd.DataFrame:
    """List the vectors that a store holds.

    `Store.set_aside` lists the hidden work of earlier versions of a model or a text, and `Store.pruned` lists the
    vectors that were deleted to save space.

    Parameters
    ----------
    store
        The store's folder or address.
    quiet
        Show only warnings and errors.

    Returns
    -------
    pandas.DataFrame
        A row for each model × corpus × language × split × unit (word or sentence) × pooling.

    Examples
    --------
    >>> from probestore import api
    >>> sorted(set(api.info()["model"]) & {"bert", "albert"})
    ['albert', 'bert']
    """
    with quietly(quiet):
        repository = open_repository(store)
        warn_of_outdated(repository.groups())
        return Reader(repository).catalog()
