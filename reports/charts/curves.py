"""Scores by layer."""

import altair as alt
import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.reports.charts.layout import AXIS, GAP, TYPE, Changes, legend_within
from probestore.reports.charts.lines import draw_lines, height_for, in_panels, line_headings, lines_of
from probestore.reports.charts.style import GREY, Chart, Colours, finish, layered, mark
from probestore.reports.labels import declaration_of

_DEPTH = "Relative depth"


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
    return in_panels(_curves(rows, metric, relative, colours, declaration), rows, _headings(relative, declaration))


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
        chart.title = "The models share no language, so each has the mean of its own"
    labels = [*rows["model"].unique(), *rows["measure"].unique()]

    def layout(room: int) -> Changes:
        width = room - AXIS - GAP
        return {"width": width, "height": height_for(width), **legend_within(room - AXIS, labels)}

    return finish(chart, layout, _headings(relative, declaration))


def _headings(relative: bool, declaration: Declaration) -> dict[str, str]:
    return line_headings(declaration, along=_DEPTH if relative else "Layer")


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
    models, languages = list(dict.fromkeys([*own["model"], *probed["model"]])), list(own["panel"].unique())
    x = _layer_axis(alt.Scale(nice=False, domain=[0, int(max(own["layer"].max(), probed["layer"].max(), 1))]))

    def side(rows: pd.DataFrame, score: str, of: Declaration, language: str) -> Chart:
        rows, is_last = rows[rows["panel"] == language], language == rows["panel"].iloc[-1]
        if rows.empty:
            return layered(mark("", {"type": "text", "text": "Not stored"}), data={"values": [{}]})
        return draw_lines(rows.assign(x=rows["layer"]), x, score, colours, of, every=models, names_dashes=is_last)

    sides = []
    for language in languages:
        sides += [side(probed, probe_metric, probing, language), side(own, metric, declaration, language)]
        sides[-1].layer.insert(0, mark("datum.band", {"type": "rule", "color": GREY}, y=alt.YDatum(0)))
        sides[-2].title = sides[-1].title = alt.Title(language, fontSize=TYPE + 1, fontWeight="bold", anchor="middle")

    def layout(room: int) -> Changes:
        columns = 2 if room > 400 else 1
        width = room // columns - AXIS - GAP
        sizes = {"width": width, "height": height_for(width)}
        each = {f"concat.{at}.{name}": size for at in range(len(sides)) for name, size in sizes.items()}
        return {"columns": columns, **each, **legend_within(width, [*models, *probed["measure"], *own["measure"]])}

    resolve = {"scale": {"strokeDash": "independent", "color": "shared", "shape": "shared"}}
    chart = alt.ConcatChart(spacing=GAP, resolve=resolve)
    chart.concat = sides
    return finish(chart, layout, line_headings(declaration))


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
    by_depth = alt.X("x:Q", title=_DEPTH, axis=alt.Axis(format="%", tickCount=5), scale=scale)
    return draw_lines(
        rows.assign(x=position), by_depth if relative else _layer_axis(scale), metric, colours, declaration
    )


def _layer_axis(scale: alt.Scale) -> alt.X:
    # With few layers, Vega puts ticks between them in spite of the least step.
    axis = alt.Axis(format="d", tickMinStep=1, tickCount=6, labelExpr="datum.value % 1 ? '' : datum.label")
    return alt.X("x:Q", title="Layer", axis=axis, scale=scale)
