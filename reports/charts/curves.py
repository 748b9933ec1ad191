"""Scores by layer."""

from typing import Any

import altair as alt
import pandas as pd

from probestore.reports.charts.style import GREY, Chart, Colours, colour, finish, inline, scored
from probestore.reports.labels import named, varying, words

# Each metric's baselines. Those that need no model are the same at every layer, and are drawn in grey.
_BASELINES = {
    "accuracy": ["control_accuracy", "untrained_accuracy", "bilstm_accuracy", "lookup_accuracy", "majority_accuracy"],
    "f1": ["untrained_f1", "lookup_f1", "ngram_f1", "chance_f1"],
}
_MODEL_FREE = ("bilstm_accuracy", "lookup_accuracy", "majority_accuracy", "lookup_f1", "ngram_f1", "chance_f1")
_DASHES = ([1, 0], [7, 3], [1.5, 2.5], [8, 3, 2, 3], [3, 3], [13, 4])


def layer_curves(results: pd.DataFrame, metric: str, *, relative: bool = False, colours: Colours = None) -> Chart:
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
    rows, panel = _series(results, metric)
    if panel == "source":
        rows = _mean(rows[rows["source"] != rows["language"]], ["source"])
    chart = _curves(rows.assign(panel=rows[panel]), metric, relative, colours).properties(width=235, height=165)
    facet = alt.Facet("panel:N", sort=list(rows[panel].unique()), title=None)
    return finish(chart.facet(facet, columns=3, spacing=18).resolve_axis(x="independent"))


def mean_curves(results: pd.DataFrame, metric: str, *, relative: bool = False, colours: Colours = None) -> Chart:
    """A curve for each model, averaged over the languages that all of them have. See `layer_curves`."""
    rows, panel = _series(results, metric)
    models = rows.groupby(panel)["model"].transform("nunique")
    shared = rows[models == rows["model"].nunique()]
    rows = _mean(shared if len(shared) else rows, [])
    return finish(_curves(rows, metric, relative, colours).properties(width=520, height=270))


def _series(results: pd.DataFrame, metric: str) -> tuple[pd.DataFrame, str]:
    """The rows to draw, with `measure` naming each line within its model; and the column of the panels."""
    metrics = [metric, *_BASELINES.get(metric, [])]
    rows = named(scored(results, metrics))
    rows = rows.sort_values("metric", key=lambda names: names.map(metrics.index), kind="stable")
    measure = rows["metric"].map(words)
    for column in varying(rows, ["of", "corpus", "pooling", "probe", "pivot"]):
        measure += ", " + rows[column]
    panel = next(name for name in ("group", "source", "language") if name in rows)
    return rows.assign(measure=measure, grey=rows["metric"].isin(_MODEL_FREE)), panel


def _mean(rows: pd.DataFrame, keep: list[str]) -> pd.DataFrame:
    """Intervals' arms add in quadrature, except in retrieval, where languages share their sentences."""
    power = 1 if (rows["task"] == "retrieval").any() else 2
    arms = rows.assign(below=(rows["value"] - rows["low"]) ** power, above=(rows["high"] - rows["value"]) ** power)
    grouped = arms.groupby([*keep, "model", "metric", "measure", "grey", "layer", "depth"], sort=False)
    value, count = grouped["value"].mean(), grouped.size()
    below, above = (grouped[name].sum(min_count=1) ** (1 / power) / count for name in ("below", "above"))
    return pd.DataFrame({"value": value, "low": value - below, "high": value + above}).reset_index()


def _curves(rows: pd.DataFrame, metric: str, relative: bool, colours: Colours) -> Chart:
    # A service has one layer, which is its last.
    position = (rows["layer"] / rows["depth"]).where(rows["depth"] > 0, 1) if relative else rows["layer"]
    rows = rows.assign(x=position.astype(float), band=rows["metric"] == metric)
    panels = ["panel"] if "panel" in rows else []
    levels = (
        rows[rows["grey"]].groupby([*panels, "measure"], sort=False)["value"].mean().reset_index().assign(grey=True)
    )
    columns = [*panels, "model", "measure", "layer", "x", "value", "low", "high", "band", "grey"]
    drawn = pd.concat([rows.loc[~rows["grey"], columns], levels])
    measures = list(drawn["measure"].unique())
    axis = alt.Axis(format="%", tickCount=5) if relative else alt.Axis(format="d", tickMinStep=1, tickCount=6)
    x = alt.X("x:Q", title="Relative depth" if relative else "Layer", axis=axis, scale=alt.Scale(nice=False))
    title, scale = words(metric), alt.Scale(zero=False)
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
