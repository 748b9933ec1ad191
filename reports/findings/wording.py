"""Writes the paragraph that sums up a leaderboard: one task's best scores for each model and language.

No sentence claims more than a corrected paired test supports. A *place* is what the models are ranked in, usually a
language. Places of which the same can be said share one sentence.

A `Ranking` is the order of the models in one place, and its `verdict` says what may be claimed of its `top` model. In a
table of tests, `p_holm` is the p-value after Holm's correction, and `unlike` says what else the two runs differ in
(their *confounds*). A *share* is a score that is a proportion, such as accuracy.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain

import pandas as pd

from probestore.common.errors import join_names
from probestore.reports import warning_groups
from probestore.reports.findings.leaderboards import Leaderboard
from probestore.reports.findings.rankings import SIGNIFICANCE_LEVEL, Ranking, Verdict, rank_models
from probestore.reports.labels import join_with_conjunction, label_for, lower_first_word
from probestore.reports.table_cells import format_number
from probestore.reports.tables.comparisons import format_p_value

_MOST_NAMED = 4  # A sentence names this many places or models, and counts the rest.
_MOST_SENTENCES_ABOUT_TIES = 3


def describe_scores(board: Leaderboard) -> str:
    """Return a paragraph that says which model is ahead where, and what weakens that conclusion."""
    if board.rows["model"].nunique() == 1:
        sentences = list(_describe_lone_model(board))
    else:
        sentences = list(_describe_rankings(board))
    sentences += _describe_caveats(board)
    return " ".join(sentences)


def _describe_caveats(board: Leaderboard) -> Iterator[str]:
    """Yield the sentences about too few seeds, and about scores with serious warnings."""
    if len(board.tests) and "seeds" in board.rows:
        seed_counts = set(board.rows["seeds"].dropna())
        if 1 in seed_counts:
            yield "The tests cover one seed only."
        elif 2 in seed_counts and any(ranking.verdict == "tied" for ranking in rank_models(board)):
            yield "Two seeds make these tests weak."

    warnings_by_row = warning_groups.list_row_warnings(board.rows, board.declaration)
    doubtful = 0
    for row_warnings in warnings_by_row:
        if any(warning.is_serious for warning in row_warnings):
            doubtful += 1
    if not doubtful:
        return
    if len(warnings_by_row) == 1:
        yield "The score has a serious warning (!)."
    else:
        verb = "has" if doubtful == 1 else "have"
        yield f"{doubtful} of {len(warnings_by_row)} scores {verb} a serious warning (!)."


def _describe_rankings(board: Leaderboard) -> Iterator[str]:
    """Yield the sentences about several models: first the leads, then the places where no model leads."""
    rankings = list(rank_models(board))

    for alike in _group(rankings, "leads", key=lambda ranking: ranking.top):
        yield _describe_lead(alike, board)
    yield from _describe_misleading_lead(board, [ranking for ranking in rankings if ranking.verdict == "leads"])

    ties = _group(rankings, "tied", key=_tie_key)
    if len(ties) > _MOST_SENTENCES_ABOUT_TIES:
        tied = chain.from_iterable(ties)
        yield f"No model leads{_in_places_of(tied)}: the best cannot be told apart from at least one other."
    else:
        yield from map(_describe_tie, ties)

    for alike in _group(rankings, "confounded", key=lambda ranking: tuple(ranking.confounds)):
        yield _describe_confounds(alike)
    untested = [ranking for ranking in rankings if ranking.verdict == "untested"]
    if untested:
        yield f"The models{_in_places_of(untested)} could not all be tested in pairs, so none is said to lead."
    for alike in _group(rankings, "alone", key=lambda ranking: ranking.top):
        yield f"Only {alike[0].top} was scored{_in_places_of(alike)}."


def _group(rankings: Sequence[Ranking], verdict: Verdict, key: Callable[[Ranking], Hashable]) -> list[list[Ranking]]:
    """Group by `key` the rankings that have this `verdict`, the largest group first. Each group gets one sentence."""
    groups: dict[Hashable, list[Ranking]] = {}
    for ranking in rankings:
        if ranking.verdict == verdict:
            groups.setdefault(key(ranking), []).append(ranking)
    return sorted(groups.values(), key=len, reverse=True)


def _tie_key(ranking: Ranking) -> Hashable:
    return ranking.top, ranking.shares_best_score, frozenset(ranking.tied_with)


def _describe_lead(rankings: Sequence[Ranking], board: Leaderboard) -> str:
    """Return a sentence such as "A leads in Zulu, by 2.1 points over B (…)", for places with the same leader."""
    is_share = board.declaration.is_share(board.metric)
    lower_is_better = board.declaration.metric(board.metric).lower_is_better
    if lower_is_better:
        verb = "is lowest"
    elif is_share:
        verb = "leads"
    else:
        verb = "is highest"  # Not "leads", since only a share is known to be better when higher.

    runner_up_tests = pd.concat(ranking.tests.head(1) for ranking in rankings)
    runner_up = runner_up_tests.index[0] if runner_up_tests.index.nunique() == 1 else "the next model"
    gaps = runner_up_tests["difference"].abs()
    smallest = format_number(gaps.min(), is_share)
    largest = format_number(gaps.max(), is_share)
    gap = smallest if smallest == largest else f"{smallest} to {largest}"
    if is_share:
        gap += " points"

    evidence = _describe_p_values(pd.concat(ranking.tests["p_holm"] for ranking in rankings))
    if len(rankings) == 1:
        low, high = sorted(runner_up_tests[["low", "high"]].abs().iloc[0])
        evidence = f"95% interval {format_number(low, is_share)} to {format_number(high, is_share)}, {evidence}"
    direction = "under" if lower_is_better else "over"
    return f"{rankings[0].top} {verb}{_in_places_of(rankings)}, by {gap} {direction} {runner_up} ({evidence})."


def _describe_misleading_lead(board: Leaderboard, leads: Sequence[Ranking]) -> Iterator[str]:
    """Yield a sentence if the leader in a difference, such as selectivity, is behind in its first term, accuracy.

    A metric's `terms` are the scores that it is the difference of. A lead in selectivity is easily misread as a lead in
    accuracy.
    """
    declaration = board.declaration
    terms = declaration.metric(board.metric).terms
    if not terms or terms[0] == board.metric or declaration.metric(terms[0]).lower_is_better:
        return
    rows = board.with_names(board.best[board.best["metric"] == terms[0]].dropna(subset="value"))
    beaten_rows = rows[rows["value"] < rows.groupby("place")["value"].transform("max")]
    beaten = set(zip(beaten_rows["place"], beaten_rows["model"], strict=True))
    misleading = [ranking for ranking in leads if (ranking.place, ranking.top) in beaten]
    if misleading:
        term = lower_first_word(label_for(terms[0], declaration))
        yield f"The leader{_in_places_of(misleading)} does not have the highest {term}."


def _describe_tie(rankings: Sequence[Ranking]) -> str:
    """Return a sentence for places where the same model is best, and cannot be told apart from the same others."""
    first = rankings[0]
    is_tied_with_all = len(first.tied_with) == len(first.others)
    rivals = "any other" if is_tied_with_all and len(first.others) > 1 else _list_names(first.tied_with, "or")
    places = _in_places_of(rankings)
    if first.shares_best_score:
        return f"{first.top} shares the best score{places}, and cannot be told apart from {rivals}."
    return f"{first.top} scores best{places}, but cannot be told apart from {rivals}."


def _describe_confounds(rankings: Sequence[Ranking]) -> str:
    """Return a sentence for places where the models' runs differ in the same ways."""
    confounds = rankings[0].confounds
    if len(rankings) == 1:
        tests = rankings[0].tests
        size_columns = tests[tests["unlike"] != ""].filter(["train_sentences", "other_train_sentences"]).dropna()
        sizes = sorted(set(size_columns.to_numpy().ravel()))
        if len(sizes) > 1:  # Then the first confound is "training sets".
            sizes_text = join_with_conjunction(f"{size:,}" for size in sizes)
            confounds[0] += f" ({sizes_text} sentences)"
    return (
        f"The scores{_in_places_of(rankings)} do not rank the models, "
        f"which differ in {join_with_conjunction(confounds)}."
    )


def _describe_lone_model(board: Leaderboard) -> Iterator[str]:
    """Yield the sentences about a single model: the range of its scores, and how they compare with its baseline.

    A model with no rival is tested against a baseline instead, such as the probe's score on a control task.
    """
    rows = board.with_names(board.rows.dropna(subset="value")).sort_values("value")
    if rows.empty:
        return
    is_share = board.declaration.is_share(board.metric)
    unit = "%" if is_share else ""
    scores = [f"{format_number(row.value, is_share)}{unit}{_in_places([row.place])}" for row in rows.itertuples()]
    score_range = scores[0] if len(scores) == 1 else f"from {scores[0]} to {scores[-1]}"
    yield f"{rows['model'].iloc[0]} scores {score_range}."
    if not board.tests.empty:
        yield from _describe_baseline_tests(board)


def _describe_baseline_tests(board: Leaderboard) -> Iterator[str]:
    """Yield the sentences that say where a lone model is above its baseline, below it, or neither."""
    score = lower_first_word(label_for(board.tests["metric"].iloc[0], board.declaration))
    baseline = lower_first_word(label_for(board.tests["against"].iloc[0], board.declaration))
    tests = board.with_names(board.tests.dropna(subset="p_holm"))
    is_significant = tests["p_holm"] < SIGNIFICANCE_LEVEL
    is_a_loss = board.declaration.metric(board.metric).lower_is_better
    above, below = ("worse than", "better than") if is_a_loss else ("above", "below")
    significant = {
        above: tests[is_significant & (tests["difference"] > 0)],
        below: tests[is_significant & (tests["difference"] < 0)],
    }
    for relation, rows in significant.items():
        if len(rows):
            evidence = _describe_p_values(rows["p_holm"])
            yield f"Its {score} is {relation} the {baseline}{_in_places(rows['place'])} ({evidence})."
    undecided = tests[~is_significant]
    if len(undecided):
        yield f"Its {score} cannot be told apart from the {baseline}{_in_places(undecided['place'])}."


def _in_places_of(rankings: Iterable[Ranking]) -> str:
    return _in_places(ranking.place for ranking in rankings)


def _in_places(places: Iterable[str]) -> str:
    """Return a phrase such as " in Swahili and Zulu", with its leading space, or "" if the analysis has no places."""
    names = [place for place in places if place]
    return f" in {_list_names(names, 'and')}" if names else ""


def _list_names(names: Sequence[str], conjunction: str) -> str:
    if len(names) > _MOST_NAMED:
        return join_names(names, _MOST_NAMED)
    return join_with_conjunction(names, conjunction)


def _describe_p_values(p_values: pd.Series) -> str:
    """Return a phrase such as "p = 0.012" or, for several p-values, a bound on them all, such as "p ≤ 0.031"."""
    largest = p_values.max()
    text = format_p_value(largest)
    if text.startswith("<"):
        return f"p {text}"
    if len(p_values) == 1:
        return f"p = {text}"
    rounded_up = math.ceil(1000 * largest) / 1000
    return f"p ≤ {rounded_up:.3f}"
