"""Scores by layer."""

import altair as alt
import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.reports.charts.lines import draw_lines, in_panels, lines_of
from probestore.reports.charts.style import Chart, Colours, finish
from probestore.reports.labels import declaration_of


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
    rows = lines_of(results, metric, declaration)
    if declaration.source and "language" in rows:
        # Each panel is a language that scores are taken from, and shows their mean on the others.
        rows = _mean(rows[rows["panel"] != rows["language"]], "language", ["panel"], declaration)
    return in_panels(_curves(rows, metric, relative, colours, declaration), rows)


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
    rows = lines_of(results, metric, declaration)
    chart = _curves(_mean(rows, "panel", [], declaration), metric, relative, colours, declaration)
    if _shared(rows, "panel", []).empty:
        chart = chart.properties(title="The models share no language, so each has the mean of its own")
    return finish(chart.properties(width=520, height=270))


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


def _curves(rows: pd.DataFrame, metric: str, relative: bool, colours: Colours, declaration: Declaration) -> Chart:
    # A service has one layer, which is its last.
    position = (rows["layer"] / rows["depth"]).where(rows["depth"] > 0, 1) if relative else rows["layer"]
    axis = alt.Axis(format="%", tickCount=5) if relative else alt.Axis(format="d", tickMinStep=1, tickCount=6)
    x = alt.X("x:Q", title="Relative depth" if relative else "Layer", axis=axis, scale=alt.Scale(nice=False))
    return draw_lines(rows.assign(x=position), x, metric, colours, declaration)
