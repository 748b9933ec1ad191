"""Turns a leaderboard into the data of the report's first picture: a tile for each model and language.

`reports/charts/overview.py` draws the tiles. A *place* is a column of tiles, and is usually a language.

A *leaderboard* is one task's best scores for each model and place, with the paired tests among them. A *declaration* is
an analysis's description of its metrics. A *share* is a proportion, which is shown in per cent.
"""

from collections.abc import Iterator

import pandas as pd

from probestore.common.text_columns import as_text
from probestore.declarations.dimensions import LANGUAGE, LAYER, MODEL, PROBE
from probestore.reports import figure_facts
from probestore.reports.charts.overview import Tiles
from probestore.reports.findings.leaderboards import Leaderboard
from probestore.reports.findings.rankings import Ranking, rank_models
from probestore.reports.labels import label_for, with_fold_layers
from probestore.reports.table_cells import format_number
from probestore.reports.tables.building import chosen_poolings, make_score_cells
from probestore.reports.tables.comparisons import format_p_value

_SHADE_OF_A_LONE_SCORE = 0.25
LEGEND = (
    "Bold is the best score in its column, and darker is nearer to it. A frame means that it is ahead of every other "
    "in paired tests. The grey figure is the layer, and ! marks a serious warning."
)


def build_tiles(board: Leaderboard) -> Tiles:
    """Return a leaderboard's tiles: what each shows, how dark it is, and what its tooltip says."""
    declaration = board.declaration
    # Under cross-validation each fold chooses its own best layer, so a row may get a layer such as "4/7".
    rows = with_fold_layers(board.rows).dropna(subset="value")
    named_rows = board.with_names(rows)
    # A `Score` for each row. It names its pooling if the best pooling differs from row to row.
    table_scores = make_score_cells(rows, declaration, pooling=chosen_poolings(rows, declaration))

    rankings = {ranking.place: ranking for ranking in rank_models(board)}
    leads = []
    test_texts = []
    for place, model in zip(named_rows["place"], named_rows["model"], strict=True):
        ranking = rankings[place]
        leads.append(ranking.top == model and ranking.verdict == "leads")
        test_texts.append(_describe_test_against_top(ranking, model))

    is_doubtful = []  # Whether each score has a serious warning.
    warning_texts = []
    for score in table_scores:
        is_doubtful.append(any(warning.is_serious for warning in score.warnings))
        warning_texts.append("\n".join(warning.text for warning in score.warnings))

    # The argument `True` asks for shares in per cent. A score's `extreme` is set if it is the best among the models.
    table = named_rows[["model", "place", "value", "low", "high"]].assign(
        metric=label_for(board.metric, declaration),
        layer=as_text(rows["layer"]) if "layer" in rows else "",
        number=[score.format_value(True) for score in table_scores],
        score=[" ".join([score.format_value(True), *score.format_details(True)]) for score in table_scores],
        against=list(_describe_terms(board, rows)),
        shade=_shades(named_rows, declaration.metric(board.metric).lower_is_better),
        is_best=[bool(score.extreme) for score in table_scores],
        leads=leads,
        standing=test_texts,
        is_doubtful=is_doubtful,
        warning=warning_texts,
    )
    return Tiles(board.heading, _subtitle(board), table)


def _subtitle(board: Leaderboard) -> str:
    """Return the metric, and those conditions of the run that neither the tiles nor the heading give."""
    declaration = board.declaration
    metric = label_for(board.metric, declaration)
    if declaration.is_share(board.metric):
        metric += " (%)"

    left_out = [MODEL.name, LANGUAGE.name, board.place_column, LAYER.name]
    # `chosen_among` includes the probe if the store has results of several kinds of probe.
    if PROBE.name not in board.chosen_among:  # With only one kind of probe, there is no need to name it.
        left_out.append(PROBE.name)
    parts = [metric]
    for condition in figure_facts.describe_conditions(board.rows.drop(columns=left_out, errors="ignore"), declaration):
        _, _, value = condition.rpartition(": ")
        if value not in board.heading:
            parts.append(condition)
    return figure_facts.SEPARATOR.join(parts)


def _shades(rows: pd.DataFrame, lower_is_better: bool) -> pd.Series:
    """Return how dark each tile is: 1 for the best score of its place, and less the further a score is behind.

    A score that is alone in its place gets a fixed, light shade.
    """
    best = rows.groupby("place")["value"].transform("min" if lower_is_better else "max")
    gaps = (rows["value"] - best).abs()
    # The lightest shade stands for a gap of at least twice the median interval's width. Otherwise, if all the gaps were
    # within the noise, the largest of them would still look like a big difference.
    interval_width = (rows["high"] - rows["low"]).median()
    scale = pd.Series([gaps.max(), 2 * interval_width]).max()
    shades = 1 - gaps / (scale or 1)
    has_rival = rows["place"].duplicated(keep=False)
    return shades.where(has_rival, _SHADE_OF_A_LONE_SCORE)


def _describe_terms(board: Leaderboard, rows: pd.DataFrame) -> Iterator[str]:
    """For each row, yield the scores that its metric compares, such as "Accuracy 91.2, Control accuracy 60.3"."""
    declaration = board.declaration
    values = board.best.set_index([*board.key_columns, "metric"])["value"].to_dict()
    terms = dict.fromkeys(declaration.metric(board.metric).terms)
    for key in rows[board.key_columns].itertuples(index=False):
        parts = []
        for term in terms:
            if (*key, term) in values:
                value = format_number(values[*key, term], declaration.is_share(term))
                parts.append(f"{label_for(term, declaration)} {value}")
        yield ", ".join(parts)


def _describe_test_against_top(ranking: Ranking, model: str) -> str:
    """Return a tooltip's line about the test of a model against the best one, or "" if there was no test."""
    if model not in ranking.tests.index:
        return ""
    p_value = ranking.tests.loc[model, "p_holm"]  # Corrected for multiple tests, by Holm's method.
    if pd.isna(p_value):
        return ""
    text = f"against {ranking.top}, p (Holm) {format_p_value(p_value)}"
    confounds = ranking.tests.loc[model, "unlike"]  # What else the two runs differ in, such as their training sets.
    if confounds:
        text += f", but they differ in {confounds}"
    return text
