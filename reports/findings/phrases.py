"""The pieces that fill the findings' templates: names, places, scores and p-values.

A *place* is where a model was scored, usually a language. A *share* is a proportion, which is shown in per cent.
"""

import math
import re
from collections.abc import Iterable

import pandas as pd

from probestore.common.errors import join_names
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import LANGUAGE
from probestore.reports.findings.leaderboards import CHANCE, Leaderboard
from probestore.reports.labels import display_name_of, join_with_conjunction, label_for, lower_first_word
from probestore.reports.table_cells import format_number
from probestore.reports.tables.comparisons import format_p_value

_MOST_NAMED = 4  # A sentence names this many places or models, and counts the rest.
_FIELD = re.compile(r"\{(\w+)\}")


def list_names(names: Iterable[str], conjunction: str = "and") -> str:
    distinct = list(dict.fromkeys(names))
    if len(distinct) > _MOST_NAMED:
        return join_names(distinct, _MOST_NAMED)
    return join_with_conjunction(distinct, conjunction)


def in_places(board: Leaderboard, places: Iterable[str]) -> str:
    """Return a phrase such as " in Swahili and Zulu", with its leading space.

    It is "" if the analysis has no places, or just one that is no language, such as "All languages".
    """
    if not board.place_column:
        return ""
    if board.place_column != LANGUAGE.name and board.rows[board.place_column].nunique() == 1:
        return ""
    return f" in {list_names(places)}"


def format_score(value: float, metric: str, declaration: Declaration) -> str:
    """Format a score with its unit: "97.5%" for a share, "49.9 points" for a difference of shares, or else "1.234"."""
    if declaration.is_difference(metric):
        return format_gap(value, metric, declaration)
    if declaration.is_share(metric):
        return f"{format_number(value, percent=True)}%"
    return format_number(value)


def format_gap(value: float, metric: str, declaration: Declaration) -> str:
    """Format a difference between two scores, such as "1.7 points"."""
    if declaration.is_share(metric):
        return f"{format_number(value, percent=True)} points"
    return format_number(value)


def name_baseline(metric: str, declaration: Declaration) -> str:
    """Return what a sentence calls a baseline, such as "the control"."""
    if metric == CHANCE:
        return "chance"
    return declaration.metric(metric).called or f"the {lower_first_word(label_for(metric, declaration))}"


def state_score(value: float, metric: str, row: pd.Series, declaration: Declaration) -> str:
    """Return a clause such as "97.5% of tags are right", from the metric's `statement` and the score's row."""
    score = format_score(value, metric, declaration)
    statement = declaration.metric(metric).statement
    if not statement:
        return f"{lower_first_word(label_for(metric, declaration))} is {score}"
    kinds = {dimension.name: dimension.holds for dimension in declaration.dimensions}

    def fill(field: re.Match[str]) -> str:
        if field[1] == "score":
            return score
        filling = row.get(field[1], field[0])
        return f"{filling:g}" if isinstance(filling, float) else display_name_of(kinds.get(field[1], ""), str(filling))

    return _FIELD.sub(fill, statement)  # A stored declaration is data, so it is not given to `str.format`.


def state_baseline(value: float, metric: str, row: pd.Series, board: Leaderboard) -> str:
    """Return a clause such as "the control gets 47.7%"."""
    declaration = board.declaration
    is_named = metric == CHANCE or declaration.metric(metric).called
    if declaration.metric(metric).statement or not is_named:
        return state_score(value, metric, row, declaration)
    # A baseline has the unit of the score that it is set against.
    unit_metric = metric if declaration.is_difference(board.metric) else board.metric
    return f"{name_baseline(metric, declaration)} gets {format_score(value, unit_metric, declaration)}"


def describe_p_values(p_values: pd.Series) -> str:
    """Return a phrase such as "p = 0.012" or, for several p-values, a bound on them all, such as "p ≤ 0.031"."""
    largest = p_values.max()
    text = format_p_value(largest)
    if text.startswith("<"):
        return f"p {text}"
    if len(p_values) == 1:
        return f"p = {text}"
    rounded_up = math.ceil(1000 * largest) / 1000
    return f"p ≤ {rounded_up:.3f}"
