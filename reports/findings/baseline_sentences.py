"""Writes how far a leaderboard's scores can be trusted: whether they beat their baselines, and their warnings.

A *leaderboard* is one task's best scores for each model and place, which is usually a language. A *contender* is a
model, or a training run at its best step. `p_holm` is a p-value after Holm's correction.
"""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Literal, get_args

import pandas as pd

from probestore.core.tasks.score_groups import BASELINE
from probestore.reports import warning_groups
from probestore.reports.findings import phrases
from probestore.reports.findings.leaderboards import Leaderboard
from probestore.reports.findings.rankings import SIGNIFICANCE_LEVEL

# `where` is a phrase such as " in Swahili", or nothing.
# `chosen` is a phrase such as " at a chosen layer", or nothing if there are neither layers nor steps.
_ALL_BEAT = "Every score{chosen} beats its baselines ({evidence})."
_ONE_BEATS = "The score{chosen} beats {baselines} ({evidence})."
_OTHERS_BEAT = "Every other score{chosen} beats its baselines ({evidence})."
_SHORTFALLS = {
    "no better": "For {models}{where}, the score{at_peak} is no better than {baseline}.",
    "unclear": "For {models}{where}, the score{at_peak} is not clearly better than {baseline}.",
}
_DOUBT = "Warning for {models}{where}: {warning}."
_SCATTERED_DOUBT = "Warning on {count} of the {total} scores: {warning}."

Outcome = Literal["no better", "unclear", "untested", "better"]  # From the worst to the best.


def describe_baselines(board: Leaderboard) -> Iterator[str]:
    """Yield the sentences that say which scores fail to beat a baseline, and that the others beat theirs."""
    judged = _judge_against_baselines(board)
    if judged.empty:
        return
    # Each score is described by the baseline that it does worst against.
    worst = judged.sort_values(["outcome", "lead"], kind="stable").drop_duplicates(["model", "place"]).sort_index()
    falls_short = worst["outcome"].isin(list(_SHORTFALLS))
    shortfalls = worst[falls_short].groupby(["outcome", "baseline", "is_series"], observed=True)
    for (outcome, baseline, is_series), rows in shortfalls:
        at_peak = " at the best step" if is_series else ""
        for models, where in _name_scores(board, rows):
            yield _SHORTFALLS[str(outcome)].format(models=models, where=where, at_peak=at_peak, baseline=baseline)

    beating = judged.merge(worst.loc[~falls_short, ["model", "place"]])
    p_values = beating["p_holm"].dropna()
    is_every_score_judged = len(worst) == len(board.contenders)
    if p_values.empty or (beating["outcome"] == "untested").any() or not is_every_score_judged:
        return
    evidence = phrases.describe_p_values(p_values)
    chosen = " at a chosen layer" if "layer" in board.rows else ""
    if worst["is_series"].any():  # The other steps were not judged.
        chosen = " at a series's best step" if worst["is_series"].all() else " in the grid"
    if falls_short.any():
        yield _OTHERS_BEAT.format(chosen=chosen, evidence=evidence)
    elif len(worst) == 1:
        yield _ONE_BEATS.format(chosen=chosen, baselines=phrases.list_names(beating["baseline"]), evidence=evidence)
    else:
        yield _ALL_BEAT.format(chosen=chosen, evidence=evidence)


def _name_scores(board: Leaderboard, rows: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Yield phrases such as ("A and B", " in Hausa") that together name exactly these rows."""
    models_by_places: dict[tuple[str, ...], list[str]] = {}
    for model, of_model in rows.groupby("model", sort=False):
        models_by_places.setdefault(tuple(of_model["place"]), []).append(str(model))
    for places, models in models_by_places.items():
        yield phrases.list_names(models), phrases.in_places(board, places)


def find_shortfalls(board: Leaderboard) -> set[tuple[str, str]]:
    """Return the contender and the place of each score that is not clearly better than all its baselines."""
    judged = _judge_against_baselines(board)
    short = judged[judged["outcome"].isin(list(_SHORTFALLS))]
    return set(zip(short["model"], short["place"], strict=True))


def _judge_against_baselines(board: Leaderboard) -> pd.DataFrame:
    """Return a row for each contender and baseline, with the contender's `lead` and the `outcome`."""
    tests = board.tests_of_kind(BASELINE)
    p_values = tests.set_index(["model", "place", "against"])["p_holm"].to_dict()
    is_difference = board.declaration.is_difference(board.metric)
    records = []
    for _, row in board.with_names(board.contenders).iterrows():
        for baseline, value in board.baselines_of(row).items():
            level = 0 if is_difference else value  # A difference has its baseline taken off already.
            lead = level - row["value"] if board.lower_is_better else row["value"] - level
            p_value = p_values.get((row["model"], row["place"], baseline), math.nan)
            records.append(
                {
                    "model": row["model"],
                    "place": row["place"],
                    "baseline": phrases.name_baseline(baseline, board.declaration),
                    "is_series": row.name in board.checkpoints.index,
                    "lead": lead,
                    "p_holm": p_value,
                    "outcome": _judge(row, level, lead, p_value),
                }
            )
    judged = pd.DataFrame(records, columns=["model", "place", "baseline", "is_series", "lead", "p_holm", "outcome"])
    return judged.astype({"outcome": pd.CategoricalDtype(get_args(Outcome), ordered=True)})


def _judge(row: pd.Series, level: float, lead: float, p_value: float) -> Outcome:
    """Say whether a score beats a baseline's `level`: by their paired test, or else by the score's interval."""
    if lead <= 0:
        return "no better"
    if pd.notna(p_value):
        return "better" if p_value < SIGNIFICANCE_LEVEL else "unclear"
    if pd.isna(row["low"]):
        return "untested"
    return "unclear" if row["low"] <= level <= row["high"] else "better"


def describe_doubts(board: Leaderboard) -> Iterator[str]:
    """Yield a sentence for each kind of serious warning that the scores have."""
    warnings_by_row = warning_groups.list_row_warnings(board.rows, board.declaration)
    for group in warning_groups.group_warnings(chain.from_iterable(warnings_by_row)):
        if group.kind.weight != "serious" or group.kind.about_baseline:
            continue
        members = set(group)
        rows = board.rows[[not members.isdisjoint(row_warnings) for row_warnings in warnings_by_row]]
        (models, where), *others = _name_scores(board, board.with_names(rows))
        # A series's name would stand for all its steps, of which only some may have the warning.
        if others or rows.index.isin(board.checkpoints.index).any():
            yield _SCATTERED_DOUBT.format(count=len(rows), total=len(board.rows), warning=group.text)
        else:
            yield _DOUBT.format(models=models, where=where, warning=group.text)
