"""Leaderboards: one task's best scores for each model and language, with the paired tests among them.

The findings draw one figure, and write one paragraph, for each leaderboard. A *place* is usually a language, but an
analysis can declare another dimension, such as a group of languages. A *contender* is a model, or a series (the
checkpoints of one training run) at its best step.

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
from probestore.declarations.dimensions import CORPUS, FEATURE, OF
from probestore.reports import figure_facts
from probestore.reports.labels import (
    has_values,
    headline_metrics,
    label_for,
    varying_columns,
    with_display_names,
)
from probestore.reports.tables.building import sort_by_model_kind
from probestore.store.repository import Repository

# Takes an analysis's best rows and the metrics that may be tested. Returns the groups of scores that can be compared,
# with their tests. `api.report` passes in the analysis stage's function, because `reports/` may not import that stage.
CompareModels = Callable[[Repository, Declaration, pd.DataFrame, Sequence[str]], Sequence[ScoreGroup]]

_SELF_EXPLANATORY = (CORPUS.name, FEATURE.name)  # In a heading, their values need no label before them.
CHANCE = "chance"  # Stands among a score's baselines for a guess, where the metric declares what that scores.
# The columns of the tests that the findings read. A kind of test that was not run would leave some out.
_TEST_COLUMNS = ["test", "other_model", "against", "layer", "difference", "p_holm", "unlike"]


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
        The rows at each model's best layer, in every metric. Every checkpoint of a series is there.
    tests
        The paired tests, of all kinds.
    has_other_probes
        Whether several kinds of probe are stored, so that the figure must say which it shows.
    """

    declaration: Declaration
    heading: str
    metric: str
    best: pd.DataFrame
    tests: pd.DataFrame
    has_other_probes: bool

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The rows of the metric that ranks the models."""
        return self.best[self.best["metric"] == self.metric].dropna(subset="value")

    @property
    def lower_is_better(self) -> bool:
        return self.declaration.metric(self.metric).lower_is_better

    @cached_property
    def checkpoints(self) -> pd.DataFrame:
        """Those of `rows` that belong to a series with several steps, in the order of their steps."""
        if "series" not in self.rows:
            return self.rows.iloc[:0]
        rows = self.rows[self.rows["series"] != ""]
        step_counts = rows.groupby("series")["step"].transform("nunique")
        return rows[step_counts > 1].sort_values("step", kind="stable")

    @cached_property
    def contenders(self) -> pd.DataFrame:
        """`rows`, with only each series's best step in each place. Of equal steps, that is the earliest."""
        if self.checkpoints.empty:
            return self.rows
        best_first = self.checkpoints.sort_values("value", ascending=self.lower_is_better, kind="stable")
        is_below_peak = best_first.filter(["series", self.place_column]).duplicated()
        return self.rows.drop(best_first.index[is_below_peak])

    @cached_property
    def place_column(self) -> str:
        """The column that holds the place, or "" if the scores have none."""
        panel = self.declaration.panel  # The dimension whose values each get a column in grids.
        return panel.name if panel and has_values(self.best, panel.name) else ""

    @property
    def key_columns(self) -> list[str]:
        """The columns that tell one score from another."""
        return ["model", self.place_column] if self.place_column else ["model"]

    def tests_of_kind(self, kind: str) -> pd.DataFrame:
        """Return the tests of one of the kinds in `score_groups.py`, with the columns that `with_names` adds."""
        tests = self.tests.reindex(columns=self.tests.columns.union([*self.key_columns, *_TEST_COLUMNS]))
        return self.with_names(tests[tests["test"] == kind])

    def scores_beside(self, row: pd.Series) -> dict[str, float]:
        """Return, by metric, all the scores of the result that one of `rows` is from."""
        key = tuple(self.rows.loc[row.name, self.key_columns])
        return self._scores_by_result[key]

    @cached_property
    def _scores_by_result(self) -> dict[tuple[str, ...], dict[str, float]]:
        scores: dict[tuple[str, ...], dict[str, float]] = {}
        rows = self.best.dropna(subset="value")[[*self.key_columns, "metric", "value"]]
        for *key, metric, value in rows.itertuples(index=False):
            scores.setdefault(tuple(key), {})[metric] = value
        return scores

    def baselines_of(self, row: pd.Series) -> dict[str, float]:
        """Return what one of `rows` is set against, by metric: up to two stored baselines, and any `CHANCE`."""
        scores = self.scores_beside(row)
        baselines = {name: scores[name] for name in self.declaration.choose_baselines(self.metric, scores)}
        chance = self.declaration.metric(self.metric).chance
        if chance is not None:
            baselines[CHANCE] = 1 / row["n"] if chance == "1/n" else chance
        return baselines

    @cached_property
    def _display_names(self) -> dict[str, dict[str, str]]:
        """For each key column, the display name of each of its values. A checkpoint goes by its series's name."""
        codes = self.rows[self.key_columns]
        names = codes.copy()
        if len(self.checkpoints):
            names.loc[self.checkpoints.index, "model"] = self.checkpoints["series"]
        names = with_display_names(names, self.declaration)
        # A Trainer's folder can be both a model and a series.
        is_checkpoint = names.index.isin(self.checkpoints.index)
        clashes = is_checkpoint & names["model"].isin(names["model"][~is_checkpoint])
        names["model"] = names["model"].mask(clashes, names["model"] + " (series)")
        return {column: dict(zip(codes[column], names[column], strict=True)) for column in self.key_columns}

    def with_names(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return rows of scores or of tests with the contenders' display names, and the place's in a column `place`."""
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
    finding = declaration.finding
    if not finding or not finding.ranks_models or "model" not in best or best.empty:
        return []
    # Rank by the metrics that the analysis names for its grid, or else by those that `probestore compare` tests by
    # default. The `headlines` are the metrics that a summary shows.
    headlines = headline_metrics(best, declaration)
    metrics = finding.metrics or declaration.compared(headlines) or headlines

    leaderboards = []
    for group in test(repository, declaration, best, metrics):
        # General multilingual models are sorted before those made for particular languages.
        for rows in _split_by_feature(sort_by_model_kind(group.rows)):
            heading = make_heading(rows, group.variants, declaration)
            tests = _tests_of_feature(group.tests, rows)
            leaderboards.append(Leaderboard(declaration, heading, group.metric, rows, tests, group.has_other_probes))
    return sorted((board for board in leaderboards if len(board.rows)), key=lambda board: -len(board.rows))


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


def make_heading(rows: pd.DataFrame, variants: Sequence[str], declaration: Declaration) -> str:
    """Return the task's title, followed by the rows' value in each dimension of `variants`, such as the corpus."""
    first_row = with_display_names(rows.head(1), declaration).iloc[0]
    parts = [figure_facts.describe_task(rows, declaration)]
    for dimension in variants:
        # `OF` holds the probing task that an analysis is about, which the title already names.
        if dimension == OF.name or not has_values(rows, dimension):
            continue
        value = first_row[dimension]
        if dimension in _SELF_EXPLANATORY:
            parts.append(str(value))
        else:
            parts.append(f"{label_for(dimension, declaration).lower()} {value}")
    return ", ".join(parts)
