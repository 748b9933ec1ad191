"""Draw scores against the training step, for a *series*: the checkpoints of one training run.

The curves' rows come from `prepare_line_rows` in `lines.py`, where `panel` is most often the language and `measure` is
a line's label. A *declaration* is an analysis's description of its metrics. A *share* is a proportion, which is shown
in per cent.
"""

import altair as alt
import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.declarations.declaration import Declaration
from probestore.reports.charts.layout import AXIS_WIDTH, PANEL_GAP, Changes
from probestore.reports.charts.lines import (
    draw_lines,
    finish_in_panels,
    line_headings,
    prepare_line_rows,
    select_main_scores,
)
from probestore.reports.charts.squares import Numbers, Shades
from probestore.reports.charts.style import (
    Chart,
    Colours,
    finish_chart,
    inline_data,
    make_layer,
    require_one_score_each,
    stack_layers,
    value_tooltip,
)
from probestore.reports.labels import declaration_of, label_for

STEP_TITLE = "Training step"
# For the heat map, in pixels.
_MAX_SQUARE_WIDTH = 40
_MAX_SQUARE_HEIGHT = 18
_USUAL_MAP_HEIGHT = 260


def step_curves(
    best: pd.DataFrame, metric: str, *, colours: Colours = None, declaration: Declaration | None = None
) -> Chart:
    """Draw a metric against the training step, with a panel for each language and a curve for each series.

    Parameters
    ----------
    best
        Rows of one task from `Store.results`, with one layer for each checkpoint: its best, or one that you name.
    metric
        The metric to draw, such as `accuracy`.
    colours
        CSS colours for some or all of the series, by name.
    declaration
        The analysis's declaration, from `Store.declaration`. It is needed only if the analysis is not installed.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.reports import charts
    >>> scores = pd.DataFrame({"model": ["run@0", "run@500"], "step": [0, 500], "value": [0.41, 0.78]})
    >>> best = scores.assign(task="pos", series="run", language="swa", layer=8, metric="accuracy", low=None, high=None)
    >>> type(charts.step_curves(best, "accuracy")).__name__
    'FacetChart'
    """
    declaration = declaration or declaration_of(best)
    rows = prepare_line_rows(_select_checkpoints(best), metric, declaration)
    rows = rows[rows["metric"] == metric]  # Baselines lie so far below the curve that they would flatten it.
    # `draw_lines` draws a curve for each value of `model`, so the series goes there.
    rows = rows.assign(model=rows["series"], x=rows["step"])
    require_one_score_each(rows, ["panel", "model", "measure", "x"], "step", "best=True, or one layer")
    x = encode_steps(sorted(set(rows["step"])))
    chart = draw_lines(rows, x, metric, colours, declaration, "Series", STEP_TITLE)
    return finish_in_panels(chart, rows, line_headings(declaration, "Series", STEP_TITLE))


def encode_steps(steps: list[int]) -> alt.X:
    """Encode the column `x` as an axis of these sorted steps. It is logarithmic if they crowd together at the start."""
    last_step = steps[-1]
    saved_ever_further_apart = steps[len(steps) // 2] < last_step / 10  # Such as steps 1, 10, 100, 1,000 and 10,000.
    saved_densely_at_first = max(steps[:3]) < last_step / 1000  # As Pythia's checkpoints are.
    if saved_ever_further_apart or saved_densely_at_first:
        ticks = [0] + [10**power for power in range(len(str(last_step)))]
        scale = alt.Scale(type="symlog", nice=False)
        axis = alt.Axis(labelExpr="format(datum.value, '~s')", values=ticks)
    else:
        scale = alt.Scale(nice=False)
        axis = alt.Axis(format=",d", tickCount=4, tickMinStep=1)
    return alt.X("x:Q", title=STEP_TITLE, scale=scale, axis=axis)


def step_map(
    results: pd.DataFrame, metric: str, *, change: bool = False, declaration: Declaration | None = None
) -> Chart:
    """Draw a heat map of a metric, with a column for each training step and a row for each layer.

    Parameters
    ----------
    results
        Rows of one task from `Store.results`, for one series, language and pooling.
    metric
        The metric to draw, such as `accuracy`.
    change
        Show each score minus that of the same layer at the first step.
    declaration
        The analysis's declaration, from `Store.declaration`. It is needed only if the analysis is not installed.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.reports import charts
    >>> scores = pd.DataFrame({"step": [0, 0, 500, 500], "layer": [0, 1, 0, 1], "value": [0.4, 0.4, 0.5, 0.8]})
    >>> chart = charts.step_map(scores.assign(task="pos", metric="accuracy"), "accuracy", change=True)
    >>> type(chart).__name__
    'LayerChart'
    """
    declaration = declaration or declaration_of(results)
    rows = select_main_scores(_select_checkpoints(results), [metric], declaration)
    squares = rows[["step", "layer", "value"]].sort_values("step")
    require_one_score_each(squares, ["step", "layer"], "step and layer", "one series, language and pooling")
    title = label_for(metric, declaration)
    if change:
        at_first_step = squares[squares["step"] == squares["step"].min()].set_index("layer")["value"]
        squares = squares.assign(value=squares["value"] - squares["layer"].map(at_first_step))
        title += ", change"

    is_share = declaration.is_share(metric)
    # Scores such as accuracies differ little between steps, and a scale from zero would hide how.
    shades = Shades.fit(squares["value"], from_zero=change)
    numbers = Numbers.of_scores(squares["value"], is_share)
    step_axis = alt.Axis(labelAngle=0, labelOverlap="greedy", labelSeparation=8, format="~s")
    position = {
        "x": alt.X("step:O", title=STEP_TITLE, axis=step_axis),
        "y": alt.Y("layer:O", title="Layer", sort="descending", axis=alt.Axis(labelOverlap="parity")),
    }
    tooltips = [
        alt.Tooltip("step:Q", title=STEP_TITLE, format=","),
        alt.Tooltip("layer:Q", title="Layer"),
        value_tooltip(is_share, title),
    ]
    shading = make_layer("", {"type": "rect"}, **position, color=shades.encode(title, is_share), tooltip=tooltips)
    chart = stack_layers(shading, numbers.draw(position, shades), data=inline_data(squares))
    step_count = squares["step"].nunique()
    layer_count = squares["layer"].nunique()

    def layout(room: int) -> Changes:
        width = min(room - AXIS_WIDTH - PANEL_GAP, _MAX_SQUARE_WIDTH * step_count)
        square_height = min(_MAX_SQUARE_HEIGHT, _USUAL_MAP_HEIGHT / layer_count)
        return {"width": width, "height": numbers.fit_grid_height(layer_count, width / step_count, square_height)}

    return finish_chart(chart, layout, {"step": STEP_TITLE, "layer": "Layer", "value": title})


def _select_checkpoints(results: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows of models that belong to a series, and raise if there are none."""
    if "step" not in results or results["step"].isna().all():
        raise ProbestoreError(
            "These results have no training steps, as none of their models is a checkpoint of a series. "
            "Extract a training run's folder, or give a model `steps` in a study file."
        )
    return results[results["step"].notna()]
