"""Scores over the checkpoints of a series."""

import altair as alt
import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.declarations.declaration import Declaration
from probestore.reports.charts.layout import AXIS, GAP, Changes
from probestore.reports.charts.lines import draw_lines, in_panels, line_headings, lines_of, main_scores
from probestore.reports.charts.style import (
    BLUES,
    Chart,
    Colours,
    finish,
    inline,
    require_one_each,
    score_format,
    score_tips,
)
from probestore.reports.labels import declaration_of, words

_STEP = "Training step"


def step_curves(
    best: pd.DataFrame, metric: str, *, colours: Colours = None, declaration: Declaration | None = None
) -> Chart:
    """A panel for each language, with a curve for each series against its steps.

    Parameters
    ----------
    best
        Rows of one task, with one layer for each checkpoint: its best, or one that is named.
    metric
        Such as `accuracy`.
    """
    declaration = declaration or declaration_of(best)
    rows = lines_of(_of_series(best), metric, declaration)
    rows = rows[rows["metric"] == metric]  # Baselines lie so far below that they would flatten the curve.
    rows = rows.assign(model=rows["series"], x=rows["step"])
    require_one_each(rows, ["panel", "model", "measure", "x"], "step", "best=True, or one layer")
    steps = sorted(set(rows["step"]))
    scale, axis = alt.Scale(nice=False), alt.Axis(format=",d", tickCount=4, tickMinStep=1)
    # Saved ever further apart, or densely at the very start as Pythia's are.
    if steps[len(steps) // 2] < steps[-1] / 10 or max(steps[:3]) < steps[-1] / 1000:
        powers = [0, *(10**power for power in range(len(str(steps[-1]))))]
        scale, axis = (
            alt.Scale(type="symlog", nice=False),
            alt.Axis(labelExpr="format(datum.value, '~s')", values=powers),
        )
    x = alt.X("x:Q", title=_STEP, scale=scale, axis=axis)
    chart = draw_lines(rows, x, metric, colours, declaration, "Series", _STEP)
    return in_panels(chart, rows, line_headings(declaration, "Series", _STEP))


def step_map(
    results: pd.DataFrame, metric: str, *, change: bool = False, declaration: Declaration | None = None
) -> Chart:
    """A heat map of steps by layers.

    Parameters
    ----------
    results
        Rows of one task, for one series and one language.
    metric
        Such as `accuracy`.
    change
        Show each score minus that of the same layer at the first step.
    """
    declaration = declaration or declaration_of(results)
    cells = main_scores(_of_series(results), [metric], declaration)[["step", "layer", "value"]].sort_values("step")
    require_one_each(cells, ["step", "layer"], "step and layer", "one series, language and pooling")
    title, scale = words(metric, declaration), alt.Scale(range=BLUES, zero=False)
    if change:
        first = cells[cells["step"] == cells["step"].min()].set_index("layer")["value"]
        cells = cells.assign(value=cells["value"] - cells["layer"].map(first))
        reach = float(cells["value"].abs().max()) or 1
        title, scale = f"{title}, change", alt.Scale(scheme="redblue", domain=[-reach, reach])
    x = alt.X("step:O", title=_STEP, axis=alt.Axis(labelAngle=0, labelOverlap="greedy", labelSeparation=8, format="~s"))
    tips = [alt.Tooltip("step:Q", title=_STEP, format=","), alt.Tooltip("layer:Q", title="Layer")]
    is_share = declaration.is_share(metric)
    chart = alt.Chart(inline(cells)).mark_rect()
    chart = chart.encode(
        x,
        alt.Y("layer:O", title="Layer", sort="descending", axis=alt.Axis(labelOverlap="parity")),
        alt.Color("value:Q", title=title, scale=scale, legend=alt.Legend(tickCount=4, **score_format(is_share))),
        tooltip=[*tips, score_tips(is_share, title)[0]],
    )

    def layout(room: int) -> Changes:
        width = min(room - AXIS - GAP, 40 * cells["step"].nunique())
        return {"width": width, "height": min(260, 18 * cells["layer"].nunique())}

    return finish(chart, layout, {"step": _STEP, "layer": "Layer", "value": title})


def _of_series(results: pd.DataFrame) -> pd.DataFrame:
    if "step" not in results or results["step"].isna().all():
        raise ProbestoreError("These results are of no series. Extract a run's folder, or a study's steps.")
    return results[results["step"].notna()]
