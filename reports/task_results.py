"""Reading each analysis's results once, in the forms that a report's figures take."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import pandas as pd

from probestore.common.errors import UnknownNameError
from probestore.common.spellings import ALL
from probestore.common.text_columns import commonest_first
from probestore.core.settings import registry
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import POOLING, TRAIN_SAMPLE
from probestore.reports import warnings
from probestore.reports.charts.style import Colours, assign_colours
from probestore.reports.labels import name_of, named, varying
from probestore.reports.narrowing import NarrowedRepository
from probestore.reports.views import Shown
from probestore.reports.views.series_views import with_few_checkpoints
from probestore.reports.warnings import Notice
from probestore.store.query import Reader


@dataclass(frozen=True)
class Results:
    """One analysis's results, as each kind of figure takes them."""

    whole: pd.DataFrame
    usual: Shown  # For the whole of train, and a few checkpoints of each series.
    every_step: Shown
    every_size: Shown | None = None

    @property
    def is_thinned(self) -> bool:
        return len(self.usual.results) < len(self.every_step.results)

    @cached_property
    def notices(self) -> list[Notice]:
        declaration = self.usual.declaration
        return [] if declaration.warnings_in == "tables" else warnings.in_results(self.every_step.leading, declaration)


def read_results(repository: NarrowedRepository, text: bool) -> list[Results]:
    """Of each analysis that has any, in the order of their sections."""
    store = Reader(repository)
    colours: dict[str, str] = {}  # Filled once all is read, since a model has one colour throughout.
    every = (_read(store, repository, declaration, text, colours) for declaration in _declarations(store, repository))
    analyses = [own for own in every if len(own.whole)]
    results = [shown.results for own in analyses for shown in (own.usual, own.every_size) if shown]
    colours |= _colours([rows for rows in results if {"corpus", "model"} <= set(rows)])
    return analyses


def _read(
    store: Reader, repository: NarrowedRepository, declaration: Declaration, text: bool, colours: Colours
) -> Results:
    task, versions = declaration.name, repository.versions
    whole = repository.rows(store.results(task), declaration)
    sizes = (
        {"train_sentences": whole[TRAIN_SAMPLE.name].replace("", ALL).unique()} if TRAIN_SAMPLE.name in whole else {}
    )
    leading = repository.rows(store.results(task, True, **sizes), declaration)
    poolings = _poolings_in_order(whole, leading)
    best = repository.rows(store.results(task, True, pooling=poolings, **sizes), declaration) if poolings else leading
    results, best = _by_pooling(whole, poolings), _by_pooling(best, poolings)
    shown = Shown(
        declaration, results, best, leading, partial(_table, store, task, poolings), colours, text, store, repository
    )
    if not sizes:
        return Results(whole, with_few_checkpoints(shown, versions), shown)
    usual = replace(
        shown, results=_of_whole_train(results), best=_of_whole_train(best), leading=_of_whole_train(leading)
    )
    return Results(whole, with_few_checkpoints(usual, versions), usual, with_few_checkpoints(shown, versions))


def _poolings_in_order(whole: pd.DataFrame, leading: pd.DataFrame) -> list[str]:
    """List the poolings, the most often chosen first, so that menus open on it. Empty if there is no choice."""
    if not varying(whole, [POOLING.name]) or (whole[POOLING.name] == "").any():
        return []
    return list(dict.fromkeys([*commonest_first(leading[POOLING.name]).index, *whole[POOLING.name].unique()]))


def _by_pooling(rows: pd.DataFrame, poolings: Sequence[str]) -> pd.DataFrame:
    if not poolings or POOLING.name not in rows:
        return rows
    places = {name: place for place, name in enumerate(poolings)}
    return rows.sort_values(POOLING.name, key=lambda names: names.map(places), kind="stable", ignore_index=True)


def _of_whole_train(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows[TRAIN_SAMPLE.name] == ""].drop(columns=TRAIN_SAMPLE.name)


def _declarations(store: Reader, repository: NarrowedRepository) -> list[Declaration]:
    """Of all that has current results, in their order. Within one position, what is installed comes first."""
    tasks = [task for task in store.tasks() if repository.scores(task)]
    installed = registry.declarations()
    if any(group.counts and not group.provenance.baseline for group in repository.groups()):
        tasks += [name for name, declaration in installed.items() if declaration.from_figures]
    tasks = [task for task in installed if task in tasks] + [task for task in tasks if task not in installed]
    tasks = [task for task in tasks if task in repository.named_tasks or not repository.named_tasks]
    return sorted(map(store.declaration, tasks), key=lambda declaration: declaration.position)


def _table(store: Reader, task: str, poolings: Sequence[str], name: str, best: bool = False) -> pd.DataFrame | None:
    with suppress(UnknownNameError):
        rows = store.table(task, name, best, pooling=poolings) if best and poolings else store.table(task, name, best)
        return _by_pooling(rows, poolings)
    return None


def _colours(results: Sequence[pd.DataFrame]) -> dict[str, str]:
    models = sorted({model for rows in results for model in named(rows[["model"]].drop_duplicates())["model"]} - {""})
    columns = ["corpus", "group", "language"]
    groups = [named(rows[columns].drop_duplicates()) for rows in results if set(columns) <= set(rows)]
    languages = [sorted(set(own["language"]) - {""}) for rows in groups for _, own in rows.groupby(["corpus", "group"])]
    series = sorted(
        {name_of("model", own) for rows in results if "series" in rows for own in rows["series"].unique()} - {""}
    )
    return assign_colours(languages) | assign_colours([series]) | assign_colours([models])
