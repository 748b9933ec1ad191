"""Turns a leaderboard into a grid of tiles, one for each model and language. `charts/overview.py` draws them.

A *leaderboard* is one task's best scores for each model and place, with the paired tests among them. A *place* is a
column of tiles, and is usually a language. A *series*, the checkpoints of one training run, has one row.
"""

from collections.abc import Iterator

import pandas as pd

from probestore.reports.findings import phrases
from probestore.reports.findings.baseline_sentences import find_shortfalls
from probestore.reports.findings.leaderboards import Leaderboard
from probestore.reports.findings.rankings import Ranking, rank_models
from probestore.reports.findings.score_sentences import describe_result
from probestore.reports.labels import label_for, with_fold_layers
from probestore.reports.tables.building import chosen_poolings, make_score_cells
from probestore.reports.tables.comparisons import format_p_value

_SHADE_OF_A_LONE_SCORE = 0.25


def build_tiles(board: Leaderboard) -> pd.DataFrame:
    """Return a leaderboard's tiles, as `draw_tiles` takes them."""
    declaration = board.declaration
    # Under cross-validation each fold chooses its own best layer, so a row may get a layer such as "4/7".
    rows = with_fold_layers(board.contenders)
    named_rows = board.with_names(rows)
    # A `Score` for each row. It names its pooling if the best pooling differs from row to row.
    cells = make_score_cells(rows, declaration, pooling=chosen_poolings(rows, declaration))
    rankings = {ranking.place: ranking for ranking in rank_models(board)}

    shortfalls = find_shortfalls(board)

    tiles = []
    for (_, row), cell in zip(named_rows.iterrows(), cells, strict=True):
        ranking = rankings[row["place"]]
        falls_short = (row["model"], row["place"]) in shortfalls
        tiles.append(
            {
                **row[["model", "place", "value", "low", "high"]],
                "metric": label_for(board.metric, declaration),
                "number": phrases.format_score(row["value"], board.metric, declaration),
                "position": _describe_position(board, row),
                "score": " ".join([cell.format_value(percent=True), *cell.format_details(percent=True)]),
                "meaning": describe_result(board, row),
                "is_best": bool(cell.extreme),
                "leads": ranking.top == row["model"] and ranking.verdict == "leads",
                "standing": _describe_test_against_top(ranking, row["model"]),
                "is_doubtful": falls_short or any(warning.is_serious for warning in cell.warnings),
                "warning": "\n".join(cell.warning_texts),
            }
        )
    table = pd.DataFrame(tiles)
    return table.assign(shade=_shades(table, board.lower_is_better))


def explain_tiles(tiles: pd.DataFrame) -> Iterator[str]:
    """Yield a sentence for each of the grid's conventions that these tiles use."""
    if tiles["is_best"].any():
        yield "In the grid, bold is the best score in its column, and darker is nearer to it."
    if tiles["leads"].any():
        yield "A frame marks a significant lead over every other model."
    if tiles["is_doubtful"].any():
        yield "The sign ! marks a score that does not clearly beat a baseline, or has a warning."


def _describe_position(board: Leaderboard, row: pd.Series) -> str:
    """Return the small text after a tile's score: a series's best step, or else the layer, if there is one."""
    if row.name in board.checkpoints.index:
        return f"step {int(row['step']):,}"
    return f"layer {row['layer']}" if "layer" in row else ""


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
