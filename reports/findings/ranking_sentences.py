"""Writes which model is ahead where. No sentence claims more than a corrected paired test supports.

A *place* is what the models are ranked in, usually a language. Places of which the same can be said share one sentence.
A `Ranking` is the order of the models in one place, and its `verdict` says what may be claimed of its `top` model. In a
table of tests, `p_holm` is the p-value after Holm's correction, and `unlike` says what else the two runs differ in
(their *confounds*). A *share* is a score that is a proportion, such as accuracy.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain

import pandas as pd

from probestore.reports.findings import phrases
from probestore.reports.findings.leaderboards import Leaderboard
from probestore.reports.findings.rankings import Ranking, Verdict, rank_models
from probestore.reports.labels import join_with_conjunction, label_for, lower_first_word
from probestore.reports.table_cells import format_number

# `where` is a phrase such as " in Swahili", or nothing.
_LEADS = "{model} leads{where}, by {gap} over {runner_up} ({evidence})."
# Only a share is known to be better when it is higher.
_IS_HIGHEST = "{model} has the highest {metric}{where}, by {gap} over {runner_up} ({evidence})."
_IS_LOWEST = "{model} has the lowest {metric}{where}, by {gap} under {runner_up} ({evidence})."
_MISLEADING_LEAD = "The leader{where} does not have the highest {term}."
_TIE = "{model} scores best{where}, but cannot be told apart from {rivals}."
_EXACT_TIE = "{model} shares the best score{where}, and cannot be told apart from {rivals}."
_MANY_TIES = "No model leads{where}: the best cannot be told apart from at least one other."
_CONFOUNDED = "The scores{where} do not rank the models, which differ in {confounds}."
_UNTESTED = "The models{where} could not all be tested in pairs, so none is said to lead."
_ALONE = "Only {model} was scored{where}."
_SERIES_AT_PEAK = "A series is ranked at its best step."

_MOST_SENTENCES_ABOUT_TIES = 3


def describe_rankings(board: Leaderboard) -> Iterator[str]:
    """Yield the sentences about several models: first the leads, then the places where no model leads."""
    rankings = list(rank_models(board))
    if len({ranking.top for ranking in rankings}) == 1 and not any(ranking.others for ranking in rankings):
        return

    for alike in _group(rankings, "leads", key=lambda ranking: ranking.top):
        yield _describe_lead(alike, board)
    yield from _describe_misleading_lead(board, [ranking for ranking in rankings if ranking.verdict == "leads"])

    ties = _group(rankings, "tied", key=_tie_key)
    if len(ties) > _MOST_SENTENCES_ABOUT_TIES:
        yield _MANY_TIES.format(where=_where(board, chain.from_iterable(ties)))
    else:
        yield from (_describe_tie(alike, board) for alike in ties)

    for alike in _group(rankings, "confounded", key=lambda ranking: tuple(ranking.confounds)):
        yield _describe_confounds(alike, board)
    untested = [ranking for ranking in rankings if ranking.verdict == "untested"]
    if untested:
        yield _UNTESTED.format(where=_where(board, untested))
    for alike in _group(rankings, "alone", key=lambda ranking: ranking.top):
        yield _ALONE.format(model=alike[0].top, where=_where(board, alike))
    if len(board.checkpoints):
        yield _SERIES_AT_PEAK


def _group(rankings: Sequence[Ranking], verdict: Verdict, key: Callable[[Ranking], Hashable]) -> list[list[Ranking]]:
    """Group by `key` the rankings that have this `verdict`, the largest group first. Each group gets one sentence."""
    groups: dict[Hashable, list[Ranking]] = {}
    for ranking in rankings:
        if ranking.verdict == verdict:
            groups.setdefault(key(ranking), []).append(ranking)
    return sorted(groups.values(), key=len, reverse=True)


def _tie_key(ranking: Ranking) -> Hashable:
    return ranking.top, ranking.shares_best_score, frozenset(ranking.tied_with), ranking.tied_with == ranking.others


def _where(board: Leaderboard, rankings: Iterable[Ranking]) -> str:
    return phrases.in_places(board, [ranking.place for ranking in rankings])


def _describe_lead(rankings: Sequence[Ranking], board: Leaderboard) -> str:
    """Return a sentence such as "A leads in Zulu, by 2.1 points over B (…)", for places with the same leader."""
    is_share = board.declaration.is_share(board.metric)
    if board.lower_is_better:
        template = _IS_LOWEST
    elif is_share:
        template = _LEADS
    else:
        template = _IS_HIGHEST

    runner_up_tests = pd.concat(ranking.tests.head(1) for ranking in rankings)
    runner_up = runner_up_tests.index[0] if runner_up_tests.index.nunique() == 1 else "the next model"
    gaps = runner_up_tests["difference"].abs()
    gap = phrases.format_gap(gaps.max(), board.metric, board.declaration)
    smallest = format_number(gaps.min(), is_share)
    if smallest != format_number(gaps.max(), is_share):
        gap = f"{smallest} to {gap}"

    evidence = phrases.describe_p_values(pd.concat(ranking.tests["p_holm"] for ranking in rankings))
    if len(rankings) == 1:
        low, high = sorted(runner_up_tests[["low", "high"]].abs().iloc[0])
        evidence = f"95% interval {format_number(low, is_share)} to {format_number(high, is_share)}, {evidence}"
    return template.format(
        model=rankings[0].top,
        metric=lower_first_word(label_for(board.metric, board.declaration)),
        where=_where(board, rankings),
        gap=gap,
        runner_up=runner_up,
        evidence=evidence,
    )


def _describe_misleading_lead(board: Leaderboard, leads: Sequence[Ranking]) -> Iterator[str]:
    """Yield a sentence if the leader in a difference, such as selectivity, is behind in its first term, accuracy.

    A lead in selectivity is easily misread as a lead in accuracy.
    """
    declaration = board.declaration
    if not declaration.is_difference(board.metric):
        return
    first_term = declaration.metric(board.metric).terms[0]
    if declaration.metric(first_term).lower_is_better:
        return
    rows = board.with_names(board.contenders)
    rows["term"] = [board.scores_beside(row).get(first_term) for _, row in rows.iterrows()]
    rows = rows.dropna(subset="term")
    beaten_rows = rows[rows["term"] < rows.groupby("place")["term"].transform("max")]
    beaten = set(zip(beaten_rows["place"], beaten_rows["model"], strict=True))
    misleading = [ranking for ranking in leads if (ranking.place, ranking.top) in beaten]
    if misleading:
        term = lower_first_word(label_for(first_term, declaration))
        yield _MISLEADING_LEAD.format(where=_where(board, misleading), term=term)


def _describe_tie(rankings: Sequence[Ranking], board: Leaderboard) -> str:
    """Return a sentence for places where the same model is best, and cannot be told apart from the same others."""
    first = rankings[0]
    is_tied_with_all = len(first.tied_with) == len(first.others)
    rivals = "any other" if is_tied_with_all and len(first.others) > 1 else phrases.list_names(first.tied_with, "or")
    template = _EXACT_TIE if first.shares_best_score else _TIE
    return template.format(model=first.top, where=_where(board, rankings), rivals=rivals)


def _describe_confounds(rankings: Sequence[Ranking], board: Leaderboard) -> str:
    """Return a sentence for places where the models' runs differ in the same ways."""
    confounds = rankings[0].confounds
    if len(rankings) == 1:
        tests = rankings[0].tests
        size_columns = tests[tests["unlike"] != ""].filter(["train_sentences", "other_train_sentences"]).dropna()
        sizes = sorted(set(size_columns.to_numpy().ravel()))
        if len(sizes) > 1:  # Then the first confound is "training sets".
            sizes_text = join_with_conjunction(f"{size:,}" for size in sizes)
            confounds[0] += f" ({sizes_text} sentences)"
    return _CONFOUNDED.format(where=_where(board, rankings), confounds=join_with_conjunction(confounds))
