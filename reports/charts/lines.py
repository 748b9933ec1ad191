"""What all curves share: a line for each model, with its band and its baselines."""

from typing import Any

import altair as alt
import pandas as pd

from probestore.declarations.cautions import SAME_VECTORS
from probestore.declarations.declaration import Declaration
from probestore.reports.charts.style import GREY, Chart, Colours, colour, finish, inline, scored
from probestore.reports.labels import named, with_values, words

_DASHES = ([1, 0], [7, 3], [1.5, 2.5], [8, 3, 2, 3], [3, 3], [13, 4])


def main_scores(results: pd.DataFrame, metrics: list[str], declaration: Declaration) -> pd.DataFrame:
    """The rows of `metrics` that curves show, with names in place of codes."""
    rows = scored(results, metrics)
    return named(rows[rows[declaration.main_rows]] if declaration.main_rows else rows, declaration)


def lines_of(results: pd.DataFrame, metric: str, declaration: Declaration, along: str = "") -> pd.DataFrame:
    """The rows to draw, with their `panel`, and with `measure` naming each line within its model.

    `along` is a dimension that the lines run along, and that so does not tell them apart.
    """
    metrics = [metric, *declaration.metric(metric).baselines]
    rows = main_scores(results, metrics, declaration)
    rows = rows if "layer" in rows else rows.assign(layer=None)
    variants = [name for name in declaration.variants if name != along]
    rows = rows.sort_values("metric", key=lambda names: names.map(metrics.index), kind="stable")
    labels = rows["metric"].map({name: words(name, declaration) for name in metrics})
    return rows.assign(
        panel=rows[declaration.panel.name].astype(str) if declaration.panel else "",
        measure=with_values(labels, rows, variants, declaration),
        variant=with_values(pd.Series("", rows.index), rows, variants, declaration),
        degenerate=rows["warning"].fillna("").map(SAME_VECTORS.says) if "warning" in rows else False,
        grey=rows["metric"].isin([name for name in metrics[1:] if declaration.metric(name).model_free]),
        depth=rows["depth"] if "depth" in rows else rows["layer"].max(),
    )


def _levels(rows: pd.DataFrame, panels: list[str]) -> pd.DataFrame:
    """A value for each grey line. A layer whose vectors are all the same would drag chance down."""
    grey, line = rows[rows["grey"]], [*panels, "measure"]
    counted = ~grey["degenerate"].astype(bool) | grey.groupby(line)["degenerate"].transform("all")
    return grey[counted].groupby(line, sort=False)["value"].mean().reset_index().assign(grey=True)


def draw_lines(
    rows: pd.DataFrame,
    x: alt.X,
    metric: str,
    colours: Colours,
    declaration: Declaration,
    each: str = "Model",
    along: str = "",
) -> Chart:
    """From `lines_of`, with a column `x`. `each` says what the column `model` holds, and `along` what `x` does."""
    rows = rows.assign(x=rows["x"].astype(float), band=rows["metric"] == metric)
    panels = ["panel"] if "panel" in rows else []
    # A band of one point has no width, so that point gets a bar.
    points = rows.groupby([*panels, "model", "measure"])["x"].transform("size")
    rows = rows.assign(alone=(points == 1) & rows["band"] & rows["low"].notna())
    levels = _levels(rows, panels)
    columns = [*panels, "model", "measure", "layer", "x", "value", "low", "high", "band", "alone", "grey"]
    drawn = pd.concat([rows.loc[~rows["grey"], columns], levels])
    measures = list(drawn["measure"].unique())
    title, scale = words(metric, declaration), alt.Scale(zero=False)
    y = alt.Y("value:Q", title=title, scale=scale)
    dashes = alt.Scale(domain=measures, range=[_DASHES[at % len(_DASHES)] for at in range(len(measures))])
    legend = alt.Legend(symbolType="stroke", symbolStrokeColor="#444", symbolSize=700) if measures[1:] else None
    dash = alt.StrokeDash("measure:N", scale=dashes, title=None, legend=legend)
    model = colour("model", rows["model"], colours, each)
    tips: list[Any] = [alt.Tooltip("model:N", title=each)]
    tips += [alt.Tooltip(f"{name}:N", title=words(name)) for name in ("measure", "layer")]
    tips += [alt.Tooltip("x:Q", title=along, format=",")] if along else []
    tips += [alt.Tooltip(f"{name}:Q", title=words(name), format=".3f") for name in ("value", "low", "high")]
    own, headline = alt.Chart().transform_filter("!datum.grey"), alt.Chart().transform_filter("datum.band")
    interval = (x, alt.Y("low:Q", title=title, scale=scale), alt.Y2("high:Q"), model)
    bands = headline.mark_area(opacity=0.16).encode(*interval, detail="measure:N")
    bars = headline.transform_filter("datum.alone").mark_rule(strokeWidth=1.7).encode(*interval)
    rules = alt.Chart().transform_filter("datum.grey").mark_rule(color=GREY, strokeWidth=1.2).encode(y, dash)
    # Vega complains of a layer that has no data.
    return alt.layer(
        *([bands] if drawn["low"].notna().any() else []),
        *([bars] if rows["alone"].any() else []),
        *([rules] if len(levels) else []),
        own.mark_line(strokeWidth=1.7).encode(x, y, model, dash),
        headline.mark_circle(size=22, opacity=1).encode(x, y, model, tooltip=tips),
        data=inline(drawn),
    )


def in_panels(chart: Chart, rows: pd.DataFrame, wide_if_alone: bool = False) -> Chart:
    facet = alt.Facet("panel:N", sort=list(rows["panel"].unique()), title=None)
    width, height = (480, 260) if wide_if_alone and rows["panel"].nunique() == 1 else (235, 165)
    chart = chart.properties(width=width, height=height)
    return finish(chart.facet(facet, columns=3, spacing=18).resolve_axis(x="independent"))
