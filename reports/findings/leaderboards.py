"""Leaderboards: one task's best scores for each model and language, with the paired tests among them.

The findings draw one grid of tiles, and write one paragraph, for each leaderboard. A *place* is one column of that
grid. It is usually a language, but an analysis can declare another dimension, such as a group of languages.

A *declaration* is an analysis's description of its own metrics and dimensions (the columns that tell its results
apart). The *findings* are the report's opening section. A `Repository` reads the store, the folder of results.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from probestore.common.text_columns import as_text
from probestore.core.tasks.score_groups import ScoreGroup
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import FEATURE, OF
from probestore.reports import figure_facts
from probestore.reports.labels import (
    has_values,
    headline_metrics,
    join_with_conjunction,
    label_for,
    lower_first_word,
    varying_columns,
    with_display_names,
)
from probestore.reports.tables.building import sort_by_model_kind
from probestore.store.repository import Repository

# Takes an analysis's best rows and the metrics that may be tested. Returns the groups of scores that can be compared,
# with their tests. `api.report` passes in the analysis stage's function, because `reports/` may not import that stage.
CompareModels = Callable[[Repository, Declaration, pd.DataFrame, Sequence[str]], Sequence[ScoreGroup]]


@dataclass(frozen=True)
class Leaderboard:
    """One score for each model and place, all of one task, corpus and metric.

    Attributes
    ----------
    declaration
        The declaration of the analysis that gave the scores.
    heading
        The task's title, and whatever tells this leaderboard from the analysis's others.
    metric
        The metric that ranks the models.
    best
        The rows at each model's best layer, with the other headline metrics too.
    tests
        The paired tests among the models.
    chosen_among
        The names of the dimensions whose value was chosen among several: "probe" if several kinds of probe are stored,
        and "pooling" if the best pooling is not the same in all the rows.
    """

    declaration: Declaration
    heading: str
    metric: str
    best: pd.DataFrame
    tests: pd.DataFrame
    chosen_among: Sequence[str]

    @property
    def subject(self) -> str:
        """What the scores are, such as "Parts of speech, last pooling, accuracy"."""
        parts = [self.heading]
        for dimension in self.chosen_among:
            parts.append(f"{join_with_conjunction(self.rows[dimension].unique(), 'or')} {dimension}")
        parts.append(lower_first_word(label_for(self.metric, self.declaration)))
        return ", ".join(parts)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The rows of the metric that ranks the models."""
        return self.best[self.best["metric"] == self.metric]

    @cached_property
    def place_column(self) -> str:
        """The column that holds the place, or "" if the scores have none."""
        panel = self.declaration.panel  # The dimension whose values each get a column in grids.
        return panel.name if panel and has_values(self.best, panel.name) else ""

    @property
    def key_columns(self) -> list[str]:
        """The columns that tell one score from another."""
        return ["model", self.place_column] if self.place_column else ["model"]

    @cached_property
    def _display_names(self) -> dict[str, dict[str, str]]:
        """For each key column, the display name of each of its values."""
        codes = self.rows[self.key_columns]
        names = with_display_names(codes, self.declaration)
        return {column: dict(zip(codes[column], names[column], strict=True)) for column in self.key_columns}

    def with_names(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return rows of scores or of tests with the models' display names, and the place's in a column `place`."""
        rows = rows.copy()
        for column in ("model", "other_model"):
            if column in rows:
                rows[column] = rows[column].map(self._display_names["model"])
        if not self.place_column:
            return rows.assign(place="")
        places = rows[self.place_column].map(self._display_names[self.place_column])
        return rows.assign(place=as_text(places))


def build_leaderboards(
    best: pd.DataFrame, declaration: Declaration, repository: Repository, test: CompareModels
) -> list[Leaderboard]:
    """Return an analysis's leaderboards, the largest first: one for each corpus, morphological feature and the like.

    `best` has the rows at each model's best layer. `test` sorts them into sets of comparable scores, and tests those.
    """
    if "model" not in best or best.empty:
        return []
    headlines = headline_metrics(best, declaration)
    metrics: Sequence[str]
    # Rank by the metrics that the analysis names for its grid (`finding`), or else by those that `probestore compare`
    # tests by default. The `headlines` are the metrics that a summary shows.
    if declaration.finding and declaration.finding.metrics:
        metrics = declaration.finding.metrics
    else:
        metrics = declaration.compared(headlines) or headlines

    leaderboards = []
    for group in test(repository, declaration, best[best["metric"].isin(headlines)], metrics):
        # General multilingual models are sorted before those made for particular languages.
        for rows in _split_by_feature(sort_by_model_kind(group.rows)):
            heading = _heading(rows, group.variants, declaration)
            tests = _tests_of_feature(group.tests, rows)
            leaderboards.append(Leaderboard(declaration, heading, group.metric, rows, tests, group.chosen_among))
    return sorted(leaderboards, key=lambda board: -len(board.rows))


def _split_by_feature(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """Split the rows by morphological feature. Features are tested as one group, but each has its own leaderboard."""
    if not varying_columns(rows, [FEATURE.name]):
        return [rows]
    return [part for _, part in rows.groupby(FEATURE.name, sort=False, dropna=False)]


def _tests_of_feature(tests: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the tests of the feature that `rows` has, or all of them if the task has no features."""
    if FEATURE.name not in tests:
        return tests
    return tests[tests[FEATURE.name].isin(rows[FEATURE.name])].reset_index(drop=True)


def _heading(rows: pd.DataFrame, variants: Sequence[str], declaration: Declaration) -> str:
    """Return the task's title, followed by the rows' value in each dimension of `variants`, such as the corpus."""
    first_row = with_display_names(rows.head(1), declaration).iloc[0]
    parts = [figure_facts.describe_task(rows, declaration)]
    for dimension in variants:
        # `OF` holds the probing task that an analysis is about, which the title already names.
        if dimension == OF.name or not has_values(rows, dimension):
            continue
        value = first_row[dimension]
        if isinstance(value, str) and dimension != "source":  # A source language would read as the one scored.
            parts.append(value)
        else:
            parts.append(f"{label_for(dimension, declaration).lower()} {value}")
    return ", ".join(parts)
