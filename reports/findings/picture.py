"""From boards to the tiles of the first picture."""

from collections.abc import Iterator

import pandas as pd

from probestore.common.text_columns import as_text
from probestore.declarations.dimensions import LANGUAGE, MODEL
from probestore.reports import facts
from probestore.reports.cells import number
from probestore.reports.charts.overview import Tiles
from probestore.reports.findings.boards import Board
from probestore.reports.findings.standings import Standing, standings
from probestore.reports.labels import with_fold_layers, words
from probestore.reports.tables.building import chosen_poolings, scores
from probestore.reports.tables.comparisons import p_in_words

_SHADE_OF_A_LONE_SCORE = 0.25
KEY = (
    "Bold is the best score in its column, and darker is nearer to it. A frame means that it is ahead of every other "
    "in paired tests. The grey figure is the layer, and ! marks a serious warning."
)


def tiles(board: Board) -> Tiles:
    declaration, rows = board.declaration, with_fold_layers(board.rows).dropna(subset="value")
    cells, shown = scores(rows, declaration, pooling=chosen_poolings(rows, declaration)), board.with_names(rows)
    by_place = {standing.place: standing for standing in standings(board)}
    places = [by_place[place] for place in shown["place"]]
    unit = " (%)" if declaration.is_share(board.metric) else ""
    table = shown[["model", "place", "value", "low", "high"]].assign(
        metric=words(board.metric, declaration),
        layer=as_text(rows["layer"]) if "layer" in rows else "",
        number=[cell.number(True) for cell in cells],
        score=[" ".join([cell.number(True), *cell.details(True)]) for cell in cells],
        against=list(_terms(board, rows)),
        shade=_shades(shown, declaration.metric(board.metric).lower_is_better),
        is_best=[bool(cell.extreme) for cell in cells],
        leads=[own.verdict == "leads" and own.top == model for own, model in zip(places, shown["model"], strict=True)],
        standing=list(map(_against_the_top, places, shown["model"])),
        is_doubtful=[any(notice.is_serious for notice in cell.notices) for cell in cells],
        warning=["\n".join(notice.text for notice in cell.notices) for cell in cells],
    )
    # The tiles give the rest, and the usual probe goes without saying.
    unsaid = [] if "probe" in board.chosen_among else ["probe"]
    plain = board.rows.drop(columns=[MODEL.name, LANGUAGE.name, board.place, "layer", *unsaid], errors="ignore")
    conditions = (own for own in facts.conditions(plain, declaration) if own.rpartition(": ")[2] not in board.heading)
    return Tiles(board.heading, facts.SEPARATOR.join([words(board.metric, declaration) + unit, *conditions]), table)


def _shades(rows: pd.DataFrame, lower_is_better: bool) -> pd.Series:
    """By the gap to the best of each place. Gaps within the intervals stay faint, even if there is no wider one."""
    gaps = (rows["value"] - rows.groupby("place")["value"].transform("min" if lower_is_better else "max")).abs()
    reach = pd.Series([gaps.max(), 2 * (rows["high"] - rows["low"]).median()]).max()
    return (1 - gaps / (reach or 1)).where(rows["place"].duplicated(keep=False), _SHADE_OF_A_LONE_SCORE)


def _terms(board: Board, rows: pd.DataFrame) -> Iterator[str]:
    """The two scores that each row's compares."""
    declaration, keys = board.declaration, list(filter(None, ["model", board.place]))
    values = board.best.set_index([*keys, "metric"])["value"].to_dict()
    terms = declaration.metric(board.metric).terms
    for place in rows[keys].itertuples(index=False):
        found = {name: values[*place, name] for name in terms if (*place, name) in values}
        yield ", ".join(
            f"{words(name, declaration)} {number(own, declaration.is_share(name))}" for name, own in found.items()
        )


def _against_the_top(standing: Standing, model: str) -> str:
    if model not in standing.tests.index or pd.isna(p := standing.tests.loc[model, "p_holm"]):
        return ""
    unlike = standing.tests.loc[model, "unlike"]
    return f"against {standing.top}, p (Holm) {p_in_words(p)}" + (f", but they differ in {unlike}" if unlike else "")
