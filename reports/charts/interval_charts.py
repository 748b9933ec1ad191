"""Scores that have no layer to run along."""

from collections.abc import Iterable, Sequence

import altair as alt
import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.reports.charts.layout import GAP, Changes, Layout, legend_within, panels_within, widest
from probestore.reports.charts.style import (
    PALETTE,
    SCORE_HEADINGS,
    SOLID_POINT,
    Chart,
    Colours,
    faceted,
    finish,
    inline,
    layered,
    mark,
    score_format,
    score_tips,
    scored,
    told_apart,
)
from probestore.reports.labels import declaration_of, named, with_values, words


def intervals(
    results: pd.DataFrame,
    metrics: Sequence[str],
    *,
    down: str = "language",
    panel: str = "metric",
    colours: Colours = None,
    declaration: Declaration | None = None,
) -> Chart:
    """Scores as points with their intervals, coloured by model.

    Parameters
    ----------
    results
        Rows of one task, such as those of its best layers.
    metrics
        Those to draw.
    down, panel
        The columns whose values run down the side, and across the panels.
    """
    declaration = declaration or declaration_of(results)
    rows = named(scored(results, metrics), declaration)
    rows = rows.sort_values("metric", key=lambda names: names.map(list(metrics).index), kind="stable")
    rows = rows.assign(metric=[words(name, declaration) for name in rows["metric"]])
    others = [name for name in (*declaration.dimension_names, "metric") if name not in (down, panel, "model", "layer")]
    side = with_values(rows[down].astype(str), rows, others, declaration)
    rows = rows.assign(down=side, panel=rows[panel])[["down", "panel", "model", "value", "low", "high"]]
    colour, shape = told_apart("model", rows["model"], colours)
    y = alt.Y("down:N", title=None, sort=list(side.unique()), axis=alt.Axis(grid=True, bandPosition=0.5))
    place = {"y": y, "yOffset": alt.YOffset("model:N", sort=list(rows["model"].unique())), "color": colour}
    title = None if panel == "metric" or metrics[1:] else words(metrics[0], declaration)
    # From zero where there are no intervals, as a lone point would leave the axis no length.
    banded, is_share = bool(rows["low"].notna().any()), all(map(declaration.is_share, metrics))
    scale, axis = alt.Scale(zero=not banded, padding=10), alt.Axis(tickCount=4, **score_format(is_share))
    low, value = alt.X("low:Q", title=title, scale=scale), alt.X("value:Q", title=title, scale=scale, axis=axis)
    tips = [alt.Tooltip("model:N", title="Model"), *score_tips(is_share)]
    rules = mark("", {"type": "rule", "strokeWidth": 1.6}, **place, x=low, x2=alt.X2("high:Q"))
    points = mark("", SOLID_POINT | {"size": 45}, **place, x=value, shape=shape, tooltip=tips)
    height = side.nunique() * (7 + 8 * rows["model"].nunique())
    chart = layered(*([rules] if banded else []), points, data=inline(rows), height=height)
    panels = list(rows["panel"].unique())
    chart = faceted(chart, panels, resolve={"scale" if panel == "metric" else "axis": {"x": "independent"}})
    headings = {"down": words(down, declaration), "panel": words(panel, declaration), "model": "Model"}
    return finish(chart, _beside_labels(side, panels, rows["model"]), headings | SCORE_HEADINGS)


def _beside_labels(labels: Iterable[str], panels: Sequence[str], in_legend: Iterable[str]) -> Layout:
    """For panels that have names down their left."""
    taken, entries = widest(set(labels)) + GAP + 6, set(in_legend)

    def layout(room: int) -> Changes:
        columns, width = panels_within(room - taken, panels, most=300)
        return {"columns": columns, "spec.width": width, **legend_within(room - taken, entries)}

    return layout


def generation_shares(results: pd.DataFrame, *, declaration: Declaration | None = None) -> Chart:
    """What each language's prompts were continued in, with a panel for each model.

    Parameters
    ----------
    results
        What `api.generate` returns, for one table of prompts.
    """
    metrics = ["same_language", "other_language", "unidentified"]
    declaration = declaration or declaration_of(results)
    rows, outcomes = named(scored(results, metrics)), {name: words(name, declaration) for name in metrics}
    rows = rows.assign(order=rows["metric"].map(metrics.index), outcome=rows["metric"].map(outcomes))
    # Dark, middling and light, so that they differ in grey too.
    scale = alt.Scale(domain=list(outcomes.values()), range=[PALETTE[6], PALETTE[8], "#d9d9d9"])
    rows = rows.assign(panel=rows["model"])[["panel", "language", "outcome", "order", "value"]]
    axis = alt.Axis(format="%", tickCount=3)
    bars = alt.Chart(inline(rows), height=alt.Step(18)).mark_bar()
    chart = bars.encode(
        alt.X("value:Q", title="Share of continuations", axis=axis, scale=alt.Scale(domain=[0, 1])),
        alt.Y("language:N", title=None),
        alt.Color("outcome:N", scale=scale, title=None),
        alt.Order("order:Q"),
        tooltip=[alt.Tooltip("outcome:N", title="Outcome"), alt.Tooltip("value:Q", title="Share", format=".1%")],
    )
    panels = list(rows["panel"].unique())
    headings = {"panel": "Model", "language": "Prompt's language", "outcome": "Outcome", "value": "Share"}
    return finish(faceted(chart, panels), _beside_labels(rows["language"], panels, outcomes.values()), headings)
