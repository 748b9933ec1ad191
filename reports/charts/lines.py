"""What all curves share: a line for each model, with its band and its baselines."""

from collections.abc import Mapping, Sequence

import altair as alt
import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.declarations.score_warnings import SAME_VECTORS
from probestore.reports.charts.layout import AXIS, Changes, legend_within, panels_within
from probestore.reports.charts.style import (
    GREY,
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
        degenerate=_has_one_vector(rows),
        grey=rows["metric"].isin([name for name in metrics[1:] if declaration.metric(name).model_free]),
        depth=rows["depth"] if "depth" in rows else rows["layer"].max(),
    )


def _has_one_vector(rows: pd.DataFrame) -> pd.Series:
    """Mark the layers whose vectors may all be the same. For a special token's embedding, no warning says so."""
    columns = rows.reindex(columns=["warning", "pooling"]).astype("str").fillna("")
    may_be_special = rows["layer"].isin([0]) & columns["pooling"].isin(["first", "last"])
    return columns["warning"].map(SAME_VECTORS.says).astype(bool) | may_be_special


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
    along: str = "Layer",
    every: Sequence[str] = (),
    names_dashes: bool = True,
) -> Chart:
    """From `lines_of`, with a column `x`. `each` says what the column `model` holds, and `along` what `x` does.

    `every` lists the models of all the charts that share a legend.
    """
    is_share = declaration.is_share(metric)
    rows = rows.assign(x=rows["x"].astype(float), band=rows["metric"] == metric)
    panels = ["panel"] if "panel" in rows else []
    # A band of one point has no width, so that point gets a bar.
    points = rows.groupby([*panels, "model", "measure"])["x"].transform("size")
    rows = rows.assign(alone=(points == 1) & rows["band"] & rows["low"].notna())
    levels = _levels(rows, panels)
    columns = [*panels, "model", "measure", "layer", "x", "value", "low", "high", "band", "alone", "grey"]
    drawn = pd.concat([rows.loc[~rows["grey"], columns], levels]).assign(share=is_share)
    measures = list(drawn["measure"].unique())
    title, scale = words(metric, declaration), alt.Scale(zero=False)
    y = alt.Y("value:Q", title=title, scale=scale, axis=alt.Axis(tickCount=5, **score_format(is_share)))
    dashes = alt.Scale(domain=measures, range=[_DASHES[at % len(_DASHES)] for at in range(len(measures))])
    legend = alt.Legend(symbolType="stroke", symbolStrokeColor="#444", symbolSize=500, symbolFillColor="transparent")
    dash = alt.StrokeDash(
        "measure:N", scale=dashes, title=None, legend=legend if measures[1:] and names_dashes else None
    )
    colour, shape = told_apart("model", every or rows["model"], colours, each)
    tips = [alt.Tooltip("model:N", title=each), alt.Tooltip("measure:N", title="Measure")]
    tips += [alt.Tooltip("layer:N", title="Layer"), *score_tips(is_share)]
    tips += [alt.Tooltip("x:Q", title=along, format=",")] if along != "Layer" else []
    interval = {"x": x, "y": alt.Y("low:Q", title=title, scale=scale), "y2": alt.Y2("high:Q"), "color": colour}
    size = {"condition": {"test": "datum.band", "value": 30}, "value": 14}
    bands = mark("datum.band", {"type": "area", "opacity": 0.16}, **interval, detail=alt.Detail("measure:N"))
    bars = mark("datum.alone", {"type": "rule", "strokeWidth": 1.5}, **interval)
    rules = mark("datum.grey", {"type": "rule", "color": GREY, "strokeWidth": 1.1}, y=y, strokeDash=dash)
    lines = mark("!datum.grey", {"type": "line", "strokeWidth": 1.4}, x=x, y=y, color=colour, strokeDash=dash)
    dots = mark("!datum.grey", SOLID_POINT, x=x, y=y, color=colour, shape=shape, size=size, tooltip=tips)
    # Vega complains of a layer that has no data.
    return layered(
        *([bands] if drawn["low"].notna().any() else []),
        *([bars] if rows["alone"].any() else []),
        *([rules] if len(levels) else []),
        lines,
        dots,
        data=inline(drawn),
    )


def line_headings(declaration: Declaration, each: str = "Model", along: str = "Layer") -> dict[str, str]:
    panel = words(declaration.panel.name, declaration) if declaration.panel else "Panel"
    places = {"panel": "Model" if each == "Language" else panel, "model": each, "measure": "Measure", "layer": "Layer"}
    return places | ({} if along == "Layer" else {"x": along}) | SCORE_HEADINGS


def in_panels(chart: Chart, rows: pd.DataFrame, headings: Mapping[str, str]) -> Chart:
    panels, labels = list(rows["panel"].unique()), [*rows["model"].unique(), *rows["measure"].unique()]

    def layout(room: int) -> Changes:
        columns, width = panels_within(room - AXIS, panels)
        sizes = {"columns": columns, "spec.width": width, "spec.height": height_for(width)}
        return {**sizes, **legend_within(room - AXIS, labels)}

    return finish(faceted(chart, panels, resolve={"axis": {"x": "independent"}}), layout, headings)


def height_for(width: int) -> int:
    return min(210, max(105, round(0.85 * width)))
