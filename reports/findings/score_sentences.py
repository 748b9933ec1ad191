"""Writes what a leaderboard's scores are, each beside its baselines'.

A *leaderboard* is one task's best scores for each model and place, which is usually a language. A *contender* is a
model, or a training run at its best step.
"""

from collections.abc import Iterator

import pandas as pd

from probestore.reports.findings import phrases
from probestore.reports.findings.leaderboards import Leaderboard
from probestore.reports.labels import join_with_conjunction
from probestore.store.query import FOLD_LAYERS

# `scores` is what `describe_result` returns. `where` is a phrase such as " in Swahili", or nothing.
_ONE_RESULT = "For {model}{where}, {scores}."
_EXTREME_PLACE = "The score is {extreme}{where}: {scores}."
_SHARED_EXTREME_PLACE = "The score is {extreme}{where} (as{equals}): {scores}."
_MAY_BE_CHANCE = "Those two have overlapping intervals, so the gap may be chance."
_EXTREME_MODEL = "The {extreme} score is that of {model}{where}: {scores}."
_SHARED_EXTREME_MODEL = "The joint {extreme} score is that of {model}{where}: {scores}."

_MOST_PLACES_IN_FULL = 2  # With more, only the highest and the lowest are given.


def describe_scores(board: Leaderboard) -> Iterator[str]:
    """Yield the sentences that give a lone model's scores or, among several models, the best score."""
    rows = board.with_names(board.contenders)
    highest = rows[rows["value"] == rows["value"].max()]
    lowest = rows[rows["value"] == rows["value"].min()]

    if not board.declaration.is_share(board.metric):  # Bits and losses do not compare between languages.
        leaders = rows.sort_values("value", ascending=board.lower_is_better, kind="stable").drop_duplicates("place")
        for label in leaders.sort_index().index[:_MOST_PLACES_IN_FULL]:
            yield _fill(_ONE_RESULT, board, rows.loc[[label]])
    elif rows["model"].nunique() > 1:
        extreme, best = ("lowest", lowest) if board.lower_is_better else ("highest", highest)
        yield _fill(_SHARED_EXTREME_MODEL if len(best) > 1 else _EXTREME_MODEL, board, best, extreme)
    elif len(rows) <= _MOST_PLACES_IN_FULL:
        for position in range(len(rows)):
            yield _fill(_ONE_RESULT, board, rows.iloc[[position]])
    else:
        yield _fill(_SHARED_EXTREME_PLACE if len(highest) > 1 else _EXTREME_PLACE, board, highest, "highest")
        if len(highest) == len(rows):
            return
        yield _fill(_SHARED_EXTREME_PLACE if len(lowest) > 1 else _EXTREME_PLACE, board, lowest, "lowest")
        if highest["low"].iloc[0] <= lowest["high"].iloc[0]:
            yield _MAY_BE_CHANCE


def _fill(template: str, board: Leaderboard, rows: pd.DataFrame, extreme: str = "") -> str:
    """Fill a template with the first of `rows`. Any others have the same score."""
    row = rows.iloc[0]
    return template.format(
        model=row["model"],
        where=phrases.in_places(board, [row["place"]]),
        equals=phrases.in_places(board, rows["place"].iloc[1:]),
        extreme=extreme,
        scores=describe_result(board, row),
    )


def describe_result(board: Leaderboard, row: pd.Series) -> str:
    """Return clauses such as "97.5% of tags are right at layer 6; the control gets 47.7%", for one of a board's rows.

    A difference, such as selectivity, is followed by both its terms.
    """
    declaration = board.declaration
    clauses = [phrases.state_score(row["value"], board.metric, row, declaration) + at_layer(row)]
    if declaration.is_difference(board.metric):
        first_term = declaration.metric(board.metric).terms[0]
        scores = board.scores_beside(row)
        if first_term in scores:
            clauses.append(phrases.state_score(scores[first_term], first_term, row, declaration))
    for baseline, value in board.baselines_of(row).items():
        clauses.append(phrases.state_baseline(value, baseline, row, board))
    return "; ".join(clauses)


def at_layer(row: pd.Series) -> str:
    """Return a phrase such as " at layer 6", with its leading space, or "" if the score has no layer."""
    layers = list_layers(row)
    if len(layers) > 1:
        return f" at layers {join_with_conjunction(map(str, layers))} (by fold)"
    return f" at layer {layers[0]}" if layers else ""


def list_layers(row: pd.Series) -> list[int]:
    """List a score's layers. There can be several under cross-validation, where each fold chooses its own."""
    fold_layers = row.get(FOLD_LAYERS)
    if pd.notna(fold_layers) and fold_layers:
        return sorted({int(layer) for layer in fold_layers.split(",")})
    return [int(row["layer"])] if pd.notna(row.get("layer")) else []
