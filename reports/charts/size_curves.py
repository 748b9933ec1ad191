"""Draw learning curves: scores against the size of the train split, from `analyse --train-sentences`.

The rows come from `prepare_line_rows` in `lines.py`. There, `panel` is most often the language, `measure` is a line's
label, and `grey` marks a baseline that needs no model. A *declaration* is an analysis's description of its metrics.
"""

import altair as alt
import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import TRAIN_SAMPLE
from probestore.reports.charts.lines import draw_lines, finish_in_panels, line_headings, prepare_line_rows
from probestore.reports.charts.style import GREY, Chart, Colours, require_one_score_each
from probestore.reports.labels import declaration_of

_NO_MODEL = "No model"  # The legend's name for the baselines that need no model.
_POINT_KEYS = ["panel", "model", "measure", "x"]
_MIN_TICK_RATIO = 1.5  # A round tick must be at least this factor away from each end of the axis.


def learning_curves(
    best: pd.DataFrame,
    metric: str,
    *,
    by_language: bool = False,
    items: bool = False,
    colours: Colours = None,
    declaration: Declaration | None = None,
) -> Chart:
    """Draw a metric against the size of the train split, with a panel for each language and a curve for each model.

    Parameters
    ----------
    best
        Rows of one task from `Store.results`, with one layer for each size of train.
    metric
        The metric to draw, such as `accuracy` or `compression`.
    by_language
        Draw a panel for each model instead, with a curve for each language.
    items
        Draw against the number of labelled items instead. This suits a score that is measured on train.
    colours
        CSS colours for some or all of the models, by their stored names or their names as shown.
    declaration
        The analysis's declaration, from `Store.declaration`. It is needed only if the analysis is not installed.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.reports import charts
    >>> scores = pd.DataFrame({"train_sentences": [25, 100, 400], "value": [0.52, 0.71, 0.83]})
    >>> best = scores.assign(task="pos", model="bert", language="swa", layer=8, metric="accuracy", low=None, high=None)
    >>> type(charts.learning_curves(best, "accuracy")).__name__
    'FacetChart'
    """
    declaration = declaration or declaration_of(best)
    rows = prepare_line_rows(best, metric, declaration, x_dimension=TRAIN_SAMPLE.name)
    if items:
        x_title = "Labelled items in train"
        rows = rows.assign(x=rows["n"])  # The number of items, such as words, that the score was measured on.
    else:
        x_title = "Training sentences"
        rows = rows.assign(x=rows["train_sentences"])
    require_one_score_each(rows, _POINT_KEYS, "size of train", "best=True, or one layer")

    line_title = "Model"
    if by_language:
        line_title = "Language"
        rows = rows[rows["metric"] == metric]
        # Swap the two columns, since `draw_lines` draws a curve for each value of `model`.
        rows = rows.assign(panel=rows["model"], model=rows["panel"])
    # A baseline that needs no model also learns from train, so here it is one grey curve and not a level line.
    rows = rows.assign(model=rows["model"].mask(rows["grey"], _NO_MODEL), grey=False)
    rows = rows.drop_duplicates(_POINT_KEYS)
    colours = {**(colours or {}), _NO_MODEL: GREY}

    ticks = _choose_ticks(int(rows["x"].min()), int(rows["x"].max()))
    axis = alt.Axis(format=",d", values=ticks, labelOverlap="greedy")
    x = alt.X("x:Q", title=x_title, scale=alt.Scale(type="log", nice=False, padding=6), axis=axis)
    chart = draw_lines(rows, x, metric, colours, declaration, line_title, x_title)
    return finish_in_panels(chart, rows, line_headings(declaration, line_title, x_title))


def _choose_ticks(smallest: int, largest: int) -> list[int]:
    """List the two ends of a logarithmic axis, and the round numbers 1, 2, 5, 10, 20, … that lie well between them."""
    ticks = [smallest]
    for power in range(len(str(largest))):
        for digit in (1, 2, 5):
            tick = digit * 10**power
            if _MIN_TICK_RATIO * smallest < tick < largest / _MIN_TICK_RATIO:
                ticks.append(tick)
    return [*ticks, largest]
