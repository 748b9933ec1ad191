"""Scores by layer."""

from typing import Any

import altair as alt
import pandas as pd

from probestore.declarations.cautions import SAME_VECTORS
from probestore.declarations.declaration import Declaration
from probestore.reports.charts.style import GREY, Chart, Colours, colour, finish, inline, scored
from probestore.reports.labels import declaration_of, named, with_values, words

_DASHES = ([1, 0], [7, 3], [1.5, 2.5], [8, 3, 2, 3], [3, 3], [13, 4])


def layer_curves(
    results: pd.DataFrame,
    metric: str,
    *,
    relative: bool = False,
    colours: Colours = None,
    declaration: Declaration | None = None,
) -> Chart:
    """A panel for each language (or group, or source), with a curve for each model, its band and its baselines.

    Parameters
    ----------
    results
        Rows of one task, from `Store.results`.
    metric
        Such as `selectivity` or `accuracy`.
    relative
        Draw against the share of each model's depth, rather than the layer's number.
    """
    declaration = declaration or declaration_of(results)
    rows = _series(results, metric, declaration)
    if declaration.source and "language" in rows:
        # Each panel is a language that scores are taken from, and shows their mean on the others.
        rows = _mean(rows[rows["panel"] != rows["language"]], "language", ["panel"], declaration)
    chart = _curves(rows, metric, relative, colours, declaration).properties(width=235, height=165)
    facet = alt.Facet("panel:N", sort=list(rows["panel"].unique()), title=None)
    return finish(chart.facet(facet, columns=3, spacing=18).resolve_axis(x="independent"))


def mean_curves(
    results: pd.DataFrame,
    metric: str,
    *,
    relative: bool = False,
    colours: Colours = None,
    declaration: Declaration | None = None,
) -> Chart:
    """A curve for each model, averaged over the languages that all of them have. See `layer_curves`."""
    declaration = declaration or declaration_of(results)
    rows = _series(results, metric, declaration)
    chart = _curves(_mean(rows, "panel", [], declaration), metric, relative, colours, declaration)
    if _shared(rows, "panel", []).empty:
        chart = chart.properties(title="The models share no language, so each has the mean of its own")
    return finish(chart.properties(width=520, height=270))


def _series(results: pd.DataFrame, metric: str, declaration: Declaration) -> pd.DataFrame:
    """The rows to draw, with their `panel`, and with `measure` naming each line within its model."""
    metrics = [metric, *declaration.metric(metric).baselines]
    rows = named(scored(results, metrics), declaration)
    rows = rows.sort_values("metric", key=lambda names: names.map(metrics.index), kind="stable")
    labels = rows["metric"].map({name: words(name, declaration) for name in metrics})
    return rows.assign(
        panel=rows[declaration.panel.name].astype(str) if declaration.panel else "",
        measure=with_values(labels, rows, declaration.variants, declaration),
        variant=with_values(pd.Series("", rows.index), rows, declaration.variants, declaration),
        degenerate=rows["warning"].fillna("").map(SAME_VECTORS.says) if "warning" in rows else False,
        grey=rows["metric"].isin([name for name in metrics[1:] if declaration.metric(name).model_free]),
        depth=rows["depth"] if "depth" in rows else rows["layer"].max(),
    )


def _shared(rows: pd.DataFrame, over: str, keep: list[str]) -> pd.DataFrame:
    """The rows whose value of `over` every model has."""
    scope = [*keep, "variant"]
    models = rows.groupby(scope)["model"].transform("nunique")
    return rows[rows.groupby([*scope, over])["model"].transform("nunique") == models]


def _mean(rows: pd.DataFrame, over: str, keep: list[str], declaration: Declaration) -> pd.DataFrame:
    """The mean over one and the same set of `over`: a point that lacks some of it is left out."""
    if len(shared := _shared(rows, over, keep)):
        rows = shared
    point = [*keep, "model", "metric", "measure", "grey", "layer", "depth"]
    whole = rows.groupby([*keep, "variant", "model"])[over].transform("nunique")
    rows = rows[rows.groupby(point)[over].transform("nunique") == whole]
    # Intervals' arms add in quadrature, unless languages share their sentences.
    power = 1 if declaration.languages_share_sentences else 2
    arms = rows.assign(below=(rows["value"] - rows["low"]) ** power, above=(rows["high"] - rows["value"]) ** power)
    grouped = arms.groupby(point, sort=False)
    value, count = grouped["value"].mean(), grouped.size()
    below, above = (grouped[name].sum() ** (1 / power) / count for name in ("below", "above"))
    banded = grouped["low"].count() == count
    mean = {"value": value, "low": (value - below).where(banded), "high": (value + above).where(banded)}
    return pd.DataFrame(mean | {"degenerate": grouped["degenerate"].any()}).reset_index()


def _levels(rows: pd.DataFrame, panels: list[str]) -> pd.DataFrame:
    """A value for each grey line. A layer whose vectors are all the same would drag chance down."""
    grey, line = rows[rows["grey"]], [*panels, "measure"]
    counted = ~grey["degenerate"].astype(bool) | grey.groupby(line)["degenerate"].transform("all")
    return grey[counted].groupby(line, sort=False)["value"].mean().reset_index().assign(grey=True)


def _curves(rows: pd.DataFrame, metric: str, relative: bool, colours: Colours, declaration: Declaration) -> Chart:
    # A service has one layer, which is its last.
    position = (rows["layer"] / rows["depth"]).where(rows["depth"] > 0, 1) if relative else rows["layer"]
    rows = rows.assign(x=position.astype(float), band=rows["metric"] == metric)
    panels = ["panel"] if "panel" in rows else []
    levels = _levels(rows, panels)
    columns = [*panels, "model", "measure", "layer", "x", "value", "low", "high", "band", "grey"]
    drawn = pd.concat([rows.loc[~rows["grey"], columns], levels])
    measures = list(drawn["measure"].unique())
    axis = alt.Axis(format="%", tickCount=5) if relative else alt.Axis(format="d", tickMinStep=1, tickCount=6)
    x = alt.X("x:Q", title="Relative depth" if relative else "Layer", axis=axis, scale=alt.Scale(nice=False))
    title, scale = words(metric, declaration), alt.Scale(zero=False)
    y = alt.Y("value:Q", title=title, scale=scale)
    dashes = alt.Scale(domain=measures, range=[_DASHES[at % len(_DASHES)] for at in range(len(measures))])
    legend = alt.Legend(symbolType="stroke", symbolStrokeColor="#444", symbolSize=700) if measures[1:] else None
    dash = alt.StrokeDash("measure:N", scale=dashes, title=None, legend=legend)
    model = colour("model", rows["model"], colours)
    tips: list[Any] = [alt.Tooltip(f"{name}:N", title=words(name)) for name in ("model", "measure", "layer")]
    tips += [alt.Tooltip(f"{name}:Q", title=words(name), format=".3f") for name in ("value", "low", "high")]
    own, headline = alt.Chart().transform_filter("!datum.grey"), alt.Chart().transform_filter("datum.band")
    bands = headline.mark_area(opacity=0.16).encode(
        x, alt.Y("low:Q", title=title, scale=scale), alt.Y2("high:Q"), model, detail="measure:N"
    )
    rules = alt.Chart().transform_filter("datum.grey").mark_rule(color=GREY, strokeWidth=1.2).encode(y, dash)
    # Vega complains of a layer that has no data.
    return alt.layer(
        *([bands] if drawn["low"].notna().any() else []),
        *([rules] if len(levels) else []),
        own.mark_line(strokeWidth=1.7).encode(x, y, model, dash),
        headline.mark_circle(size=22, opacity=1).encode(x, y, model, tooltip=tips),
        data=inline(drawn),
    )
