"""Learning curves: scores against the size of train."""

import altair as alt
import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import TRAIN_SAMPLE
from probestore.reports.charts.lines import draw_lines, in_panels, line_headings, lines_of
from probestore.reports.charts.style import GREY, Chart, Colours, require_one_each
from probestore.reports.labels import declaration_of

_NO_MODEL = "No model"


def learning_curves(
    best: pd.DataFrame,
    metric: str,
    *,
    by_language: bool = False,
    items: bool = False,
    colours: Colours = None,
    declaration: Declaration | None = None,
) -> Chart:
    """A panel for each language, with a curve for each model against the number of training sentences.

    Parameters
    ----------
    best
        Rows of one task, with one layer for each size of train.
    metric
        Such as `accuracy` or `compression`.
    by_language
        Draw a panel for each model instead, with a curve for each language.
    items
        Draw against the number of labelled items, for a score that is taken on train.
    """
    declaration = declaration or declaration_of(best)
    rows = lines_of(best, metric, declaration, along=TRAIN_SAMPLE.name)
    title = "Labelled items in train" if items else "Training sentences"
    rows = rows.assign(x=rows["n" if items else "train_sentences"])
    require_one_each(rows, ["panel", "model", "measure", "x"], "size of train", "best=True, or one layer")
    if by_language:
        rows = rows[rows["metric"] == metric]
        rows = rows.assign(panel=rows["model"], model=rows["panel"])
    # A baseline that needs no model learns from train too, so it is a curve and not a level.
    rows = rows.assign(model=rows["model"].mask(rows["grey"], _NO_MODEL), grey=False)
    rows = rows.drop_duplicates(["panel", "model", "measure", "x"])
    axis = alt.Axis(format=",d", values=_ticks(int(rows["x"].min()), int(rows["x"].max())), labelOverlap="greedy")
    x = alt.X("x:Q", title=title, scale=alt.Scale(type="log", nice=False, padding=6), axis=axis)
    colours = {**(colours or {}), _NO_MODEL: GREY}
    each = "Language" if by_language else "Model"
    chart = draw_lines(rows, x, metric, colours, declaration, each, title)
    return in_panels(chart, rows, line_headings(declaration, each, title))


def _ticks(least: int, most: int) -> list[int]:
    round_ones = (digit * 10**power for power in range(len(str(most))) for digit in (1, 2, 5))
    return [least, *(size for size in round_ones if 1.5 * least < size < most / 1.5), most]
