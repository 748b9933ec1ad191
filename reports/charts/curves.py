"""Scores by layer."""

import altair as alt
import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.reports.charts.lines import draw_lines, in_panels, lines_of
from probestore.reports.charts.style import GREY, Chart, Colours, assign_colours, finish, inline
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


def beside_probe(
    results: pd.DataFrame,
    metric: str,
    probe_results: pd.DataFrame,
    probe_metric: str,
    *,
    colours: Colours = None,
    declaration: Declaration | None = None,
    probing: Declaration | None = None,
) -> Chart:
    """A row for each language: a probing task's score by layer, and beside it that of an analysis of the task.

    Parameters
    ----------
    results, metric
        Such as those of `erasure`, and `effect`.
    probe_results, probe_metric
        Such as those of `pos`, and `selectivity`.
    probing
        As `declaration`, for the probing task.
    """
    declaration, probing = declaration or declaration_of(results), probing or declaration_of(probe_results)
    own, probed = lines_of(results, metric, declaration), lines_of(probe_results, probe_metric, probing)
    models = pd.concat([own["model"], probed["model"]])
    colours = assign_colours([sorted(set(models))]) | dict(colours or {})
    x = _layer_axis(alt.Scale(nice=False, domain=[0, int(max(own["layer"].max(), probed["layer"].max(), 1))]))

    def side(rows: pd.DataFrame, score: str, of: Declaration, language: str) -> Chart:
        rows = rows[rows["panel"] == language]
        if rows.empty:
            return alt.Chart(inline(pd.DataFrame({"text": ["Not stored"]}))).mark_text().encode(text="text:N")
        return draw_lines(rows.assign(x=rows["layer"]), x, score, colours, of)

    zero = alt.Chart(inline(pd.DataFrame({"value": [0]}))).mark_rule(color=GREY).encode(y="value:Q")
    size = {"width": 300, "height": 175}
    pairs = [
        alt.hconcat(
            side(probed, probe_metric, probing, language).properties(**size),
            alt.layer(zero, side(own, metric, declaration, language), **size),
            title=alt.Title(language, anchor="start"),
            spacing=28,
        ).resolve_scale(strokeDash="independent", color="independent")
        for language in own["panel"].unique()
    ]
    return finish(alt.vconcat(*pairs, spacing=22).resolve_scale(strokeDash="independent", color="independent"))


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
    scale = alt.Scale(nice=False)
    by_depth = alt.X("x:Q", title="Relative depth", axis=alt.Axis(format="%", tickCount=5), scale=scale)
    return draw_lines(
        rows.assign(x=position), by_depth if relative else _layer_axis(scale), metric, colours, declaration
    )


def _layer_axis(scale: alt.Scale) -> alt.X:
    # With few layers, Vega puts ticks between them in spite of the least step.
    axis = alt.Axis(format="d", tickMinStep=1, tickCount=6, labelExpr="datum.value % 1 ? '' : datum.label")
    return alt.X("x:Q", title="Layer", axis=axis, scale=scale)
