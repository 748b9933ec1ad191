"""Read each analysis's results from the store once, and prepare the selections of them that a report's figures take.

The *store* is the folder of results. An analysis's *declaration* describes it as data, and lists its *views*: the kinds
of figure that it asks for. A *series* is the checkpoints of one training run. The column `TRAIN_SAMPLE` gives the
number of sentences for a result that was trained on a sample, and is "" for the whole train split.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import pandas as pd

from probestore.common.errors import UnknownNameError
from probestore.common.spellings import ALL
from probestore.common.text_columns import count_commonest_first
from probestore.core.settings import registry
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import POOLING, TRAIN_SAMPLE
from probestore.reports.charts.style import Colours, assign_colours
from probestore.reports.labels import display_name_of, varying_columns, with_display_names
from probestore.reports.narrowing import NarrowedRepository
from probestore.reports.views import ViewInputs
from probestore.reports.views.series_views import keep_few_checkpoints
from probestore.reports.warning_groups import LocatedWarning, list_result_warnings
from probestore.store.query import Reader


@dataclass(frozen=True)
class AnalysisResults:
    """One analysis's results, selected for each kind of figure.

    Attributes
    ----------
    all_rows
        Every row, for the report's data file and its methods.
    main
        For the analysis's own views: the results on the whole train split, with only a few checkpoints of each series.
    all_checkpoints
        For figures by training step: the results on the whole train split, with every checkpoint.
    all_sizes
        For learning curves: the results on every size of train, with a few checkpoints. It is None if no result was
        trained on a sample.
    """

    all_rows: pd.DataFrame
    main: ViewInputs
    all_checkpoints: ViewInputs
    all_sizes: ViewInputs | None = None

    @property
    def declaration(self) -> Declaration:
        """The analysis's declaration."""
        return self.main.declaration

    @property
    def hides_checkpoints(self) -> bool:
        """Whether `main` leaves out some checkpoints."""
        return len(self.main.results) < len(self.all_checkpoints.results)

    @cached_property
    def warnings(self) -> list[LocatedWarning]:
        """The warnings at the best layers, unless the analysis shows warnings only in its tables."""
        if self.declaration.warnings_in == "tables":
            return []
        return list_result_warnings(self.all_checkpoints.overall_best, self.declaration)


def read_all_results(repository: NarrowedRepository, shows_text: bool) -> list[AnalysisResults]:
    """Read the results of each analysis that has any, in the order of the report's sections."""
    store = Reader(repository)
    # A model has one colour throughout the report, so all analyses share this dict, and it is filled in afterwards.
    colours: dict[str, str] = {}
    analyses = []
    drawn_tables = []
    for declaration in _list_declarations(store, repository):
        analysis = _read_analysis(store, repository, declaration, shows_text, colours)
        if not len(analysis.all_rows):
            continue
        analyses.append(analysis)
        drawn_tables.append(analysis.main.results)
        if analysis.all_sizes:
            drawn_tables.append(analysis.all_sizes.results)
    colours.update(_choose_colours([rows for rows in drawn_tables if "corpus" in rows and "model" in rows]))
    return analyses


def _list_declarations(store: Reader, repository: NarrowedRepository) -> list[Declaration]:
    """List the analyses to show, sorted by their declared `position`. Among equals, installed analyses come first.

    A store may also hold results of an analysis whose code is not installed here.
    """
    installed = registry.declarations()
    tasks = [task for task in store.tasks() if repository.scores(task)]
    # An analysis that is `from_figures` has no stored results. It shows the `counts` of tokens that were recorded with
    # each group, which is one model's stored hidden states on one split. Groups of untrained baselines do not count.
    if any(group.counts and not group.provenance.baseline for group in repository.groups()):
        tasks += [name for name, declaration in installed.items() if declaration.from_figures]
    tasks = [task for task in installed if task in tasks] + [task for task in tasks if task not in installed]
    if repository.named_tasks:
        tasks = [task for task in tasks if task in repository.named_tasks]
    return sorted(map(store.declaration, tasks), key=lambda declaration: declaration.position)


def _read_analysis(
    store: Reader, repository: NarrowedRepository, declaration: Declaration, shows_text: bool, colours: Colours
) -> AnalysisResults:
    """Read one analysis's results at every layer and at its best layers."""
    task = declaration.name
    narrow = partial(repository.narrow_rows_to_languages, declaration=declaration)
    all_rows = narrow(store.results(task))

    # A query for the best layers gives only the whole train split, unless it names the sizes.
    has_samples = TRAIN_SAMPLE.name in all_rows
    sizes = {}
    if has_samples:
        # In a query, `ALL` stands for the whole train split.
        sizes["train_sentences"] = all_rows[TRAIN_SAMPLE.name].replace("", ALL).unique()
    overall_best = narrow(store.results(task, best=True, **sizes))
    poolings = _order_poolings(all_rows, overall_best)
    best_per_pooling = overall_best
    if poolings:
        best_per_pooling = narrow(store.results(task, best=True, pooling=poolings, **sizes))

    everything = ViewInputs(
        declaration,
        _sort_by_pooling(all_rows, poolings),
        _sort_by_pooling(best_per_pooling, poolings),
        overall_best,
        read_table=partial(_read_table, store, task, poolings),
        colours=colours,
        shows_text=shows_text,
        store=store,
        repository=repository,
    )
    if not has_samples:
        return AnalysisResults(all_rows, keep_few_checkpoints(everything, repository.versions), everything)
    whole_train = everything.filter_rows(_select_whole_train)
    return AnalysisResults(
        all_rows,
        main=keep_few_checkpoints(whole_train, repository.versions),
        all_checkpoints=whole_train,
        all_sizes=keep_few_checkpoints(_drop_checkpoints_without_samples(everything), repository.versions),
    )


def _drop_checkpoints_without_samples(inputs: ViewInputs) -> ViewInputs:
    """Drop the checkpoints that have no learning curve, so that the few to show are chosen among those that do."""
    results = inputs.results
    if "series" not in results:
        return inputs
    with_samples = results["model"][results[TRAIN_SAMPLE.name] != ""].unique()
    return inputs.filter_rows(lambda rows: rows[(rows["series"] == "") | rows["model"].isin(with_samples)])


def _order_poolings(all_rows: pd.DataFrame, overall_best: pd.DataFrame) -> list[str]:
    """List the poolings with the most often chosen first, so that menus open on it. Return [] if there is no choice."""
    if not varying_columns(all_rows, [POOLING.name]) or (all_rows[POOLING.name] == "").any():
        return []
    most_chosen_first = count_commonest_first(overall_best[POOLING.name]).index
    return list(dict.fromkeys([*most_chosen_first, *all_rows[POOLING.name].unique()]))


def _sort_by_pooling(rows: pd.DataFrame, poolings: Sequence[str]) -> pd.DataFrame:
    """Sort rows into the order of `poolings`, if there are any."""
    if not poolings or POOLING.name not in rows:
        return rows
    positions = {name: position for position, name in enumerate(poolings)}
    return rows.sort_values(POOLING.name, key=lambda names: names.map(positions), kind="stable", ignore_index=True)


def _select_whole_train(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows[TRAIN_SAMPLE.name] == ""].drop(columns=TRAIN_SAMPLE.name)


def _read_table(
    store: Reader, task: str, poolings: Sequence[str], name: str, best: bool = False
) -> pd.DataFrame | None:
    """Read an analysis's table by name, or return None. With `best`, keep each pooling at its own best layer."""
    where = {"pooling": poolings} if best and poolings else {}
    with suppress(UnknownNameError):  # The analysis stored no table of this name.
        return _sort_by_pooling(store.table(task, name, best, **where), poolings)
    return None


def _choose_colours(tables: Sequence[pd.DataFrame]) -> dict[str, str]:
    """Choose a colour for the display name of each model, series and language in these tables of results.

    Languages are coloured only in UMAP pictures, so their colours need to differ only within a set of languages that
    is drawn together. The column `group` names that set.
    """
    models: set[str] = set()
    series: set[str] = set()
    language_groups = []
    for rows in tables:
        models.update(with_display_names(rows[["model"]].drop_duplicates())["model"])
        if "series" in rows:
            series.update(display_name_of("model", name) for name in rows["series"].unique())
        if "group" in rows and "language" in rows:
            places = with_display_names(rows[["corpus", "group", "language"]].drop_duplicates())
            for _, of_group in places.groupby(["corpus", "group"]):
                language_groups.append(sorted(set(of_group["language"]) - {""}))
    series_colours = assign_colours([sorted(series - {""})])
    model_colours = assign_colours([sorted(models - {""})])
    return assign_colours(language_groups) | series_colours | model_colours
