"""The findings in words. No sentence claims more than a corrected paired test supports."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

import pandas as pd

from probestore.common.errors import listing
from probestore.reports import warnings
from probestore.reports.cells import number
from probestore.reports.findings.boards import Board
from probestore.reports.findings.standings import LEVEL, Standing, standings
from probestore.reports.labels import in_a_sentence, joined, words
from probestore.reports.tables.comparisons import p_in_words

_MOST_NAMED = 4
_MOST_SENTENCES_OF_A_KIND = 3


def sentences(board: Board) -> str:
    found = list(_of_one_model(board) if board.rows["model"].nunique() == 1 else _of_several(board))
    seeds = set(board.rows["seeds"].dropna()) if len(board.tests) and "seeds" in board.rows else set()
    if 1 in seeds:
        found.append("The tests cover one seed only.")
    elif 2 in seeds and any(own.verdict == "level" for own in standings(board)):
        found.append("Two seeds make these tests weak.")
    every = warnings.of_each_row(board.rows, board.declaration)
    if doubtful := sum(any(notice.is_serious for notice in own) for own in every):
        which = (
            "The score has"
            if len(every) == 1
            else f"{doubtful} of {len(every)} scores {'has' if doubtful == 1 else 'have'}"
        )
        found.append(f"{which} a serious warning (!).")
    return " ".join(found)


def _of_several(board: Board) -> Iterator[str]:
    every = list(standings(board))

    def those(verdict: str, alike: Callable[[Standing], Hashable]) -> list[list[Standing]]:
        gathered: dict[Hashable, list[Standing]] = {}
        for standing in (own for own in every if own.verdict == verdict):
            gathered.setdefault(alike(standing), []).append(standing)
        return sorted(gathered.values(), key=len, reverse=True)

    yield from (_leads(own, board) for own in those("leads", lambda own: own.top))
    yield from _other_term(board, [own for own in every if own.verdict == "leads"])
    level = those("level", lambda own: (own.top, own.is_shared, frozenset(own.level_with)))
    if len(level) > _MOST_SENTENCES_OF_A_KIND:
        places = _in(own.place for same in level for own in same)
        yield f"No model leads{places}: the best cannot be told apart from at least one other."
    else:
        yield from map(_level, level)
    yield from (_unlike(own) for own in those("unlike", lambda own: tuple(own.unlike)))
    for same in those("untested", lambda _: ""):
        yield f"The models{_in(own.place for own in same)} could not all be tested in pairs, so none is said to lead."
    for same in those("alone", lambda own: own.top):
        yield f"Only {same[0].top} was scored{_in(own.place for own in same)}."


def _leads(same: Sequence[Standing], board: Board) -> str:
    is_share = board.declaration.is_share(board.metric)
    # More of a share is better. Of another score, that is not known.
    extreme = "lowest" if board.declaration.metric(board.metric).lower_is_better else "highest"
    verb, unit = ("leads", " points") if is_share and extreme == "highest" else (f"is {extreme}", " points" * is_share)
    runners_up = pd.concat(own.tests.head(1) for own in same)
    gaps = runners_up["difference"].abs()
    least, most = number(gaps.min(), is_share), number(gaps.max(), is_share)
    gap = f"{least}{unit}" if least == most else f"{least} to {most}{unit}"
    second = runners_up.index[0] if runners_up.index.nunique() == 1 else "the next model"
    sureness = _p(pd.concat(own.tests["p_holm"] for own in same))
    if len(same) == 1:
        low, high = sorted(runners_up[["low", "high"]].abs().iloc[0])
        sureness = f"95% interval {number(low, is_share)} to {number(high, is_share)}, {sureness}"
    side = "over" if extreme == "highest" else "under"
    return f"{same[0].top} {verb}{_in(own.place for own in same)}, by {gap} {side} {second} ({sureness})."


def _other_term(board: Board, leaders: Sequence[Standing]) -> Iterator[str]:
    """A lead in a difference, such as selectivity, is easily misread as one in its first term."""
    term = next(iter(board.declaration.metric(board.metric).terms), board.metric)
    rows = board.with_names(board.best[board.best["metric"] == term].dropna(subset="value"))
    if term == board.metric or board.declaration.metric(term).lower_is_better:
        return
    lower = rows[rows["value"] < rows.groupby("place")["value"].transform("max")]
    beaten = set(zip(lower["place"], lower["model"], strict=True))
    if behind := [own.place for own in leaders if (own.place, own.top) in beaten]:
        yield f"The leader{_in(behind)} does not have the highest {in_a_sentence(words(term, board.declaration))}."


def _level(same: Sequence[Standing]) -> str:
    first = same[0]
    rivals = "any other" if len(first.level_with) == len(first.others) > 1 else _few(first.level_with, "or")
    places = _in(own.place for own in same)
    standing = f"shares the best score{places}, and" if first.is_shared else f"scores best{places}, but"
    return f"{first.top} {standing} cannot be told apart from {rivals}."


def _unlike(same: Sequence[Standing]) -> str:
    tests = pd.concat(own.tests for own in same)
    sizes = tests[tests["unlike"] != ""].filter(["train_sentences", "other_train_sentences"]).dropna()
    differences = list(same[0].unlike)
    if len(same) == 1 and len(counts := sorted(set(sizes.to_numpy().ravel()))) > 1:
        differences[0] += f" ({joined(f'{count:,}' for count in counts)} sentences)"
    return f"The scores{_in(own.place for own in same)} do not rank the models, which differ in {joined(differences)}."


def _of_one_model(board: Board) -> Iterator[str]:
    declaration, rows = board.declaration, board.with_names(board.rows.dropna(subset="value")).sort_values("value")
    if rows.empty:
        return
    is_share = declaration.is_share(board.metric)
    scores = [f"{number(row.value, is_share)}{'%' if is_share else ''}{_in([row.place])}" for row in rows.itertuples()]
    reach = scores[0] if len(scores) == 1 else f"from {scores[0]} to {scores[-1]}"
    yield f"{rows['model'].iloc[0]} scores {reach}."
    if board.tests.empty:
        return
    tests = board.with_names(board.tests.dropna(subset="p_holm"))
    terms = board.tests[["metric", "against"]].iloc[0]
    own, baseline = (in_a_sentence(words(name, declaration)) for name in terms)
    is_sure = tests["p_holm"] < LEVEL
    for relation, same in (("above", tests["difference"] > 0), ("below", tests["difference"] < 0)):
        if len(sure := tests[is_sure & same]):
            yield f"Its {own} is {relation} the {baseline}{_in(sure['place'])} ({_p(sure['p_holm'])})."
    if len(unsure := tests[~is_sure]):
        yield f"Its {own} cannot be told apart from the {baseline}{_in(unsure['place'])}."


def _in(places: Iterable[str]) -> str:
    names = [place for place in places if place]
    return f" in {_few(names, 'and')}" if names else ""


def _few(names: Sequence[str], word: str) -> str:
    return listing(names, _MOST_NAMED) if names[_MOST_NAMED:] else joined(names, word)


def _p(values: pd.Series) -> str:
    """The largest, so that it holds for every test behind a sentence."""
    if (text := p_in_words(values.max())).startswith("<"):
        return f"p {text}"
    return f"p = {text}" if len(values) == 1 else f"p ≤ {math.ceil(1000 * values.max()) / 1000:.3f}"
