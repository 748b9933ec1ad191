"""What all line charts share: a curve for each model, with a band for its interval and lines for its baselines.

The charts against layers, training steps and sizes of train each call `prepare_line_rows`, add a column `x`, and pass
the rows to `draw_lines`. The page's tooltips in `reports/assets/tooltips.js` read the columns named here.

A *declaration* is an analysis's description of its own metrics and dimensions (the columns that tell its results
apart). A *share* is a proportion, which is shown in per cent. A *layer* is a model's, except in `make_layer`,
`stack_layers` and `layers`, where it is one set of a chart's marks.
"""

from collections.abc import Mapping, Sequence

import altair as alt
import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.reports.charts.dashes import encode_dashes
from probestore.reports.charts.layout import AXIS_WIDTH, Changes, fit_legend, fit_panels
from probestore.reports.charts.style import (
    GREY,
    SCORE_HEADINGS,
    SOLID_POINT,
    Chart,
    Colours,
    encode_colour_and_shape,
    facet_by_panel,
    finish_chart,
    inline_data,
    make_layer,
    score_format,
    score_tooltips,
    select_scores,
    stack_layers,
)
from probestore.reports.labels import append_varying_values, label_for, with_display_names

_DECIMALS_IN_A_TIE = 9  # Means of equal scores can differ by floating-point error.
_RING = {"type": "point", "size": 100, "color": "black", "strokeWidth": 1.2, "opacity": 1}
_MIN_PANEL_HEIGHT = 105
_MAX_PANEL_HEIGHT = 210
_PANEL_ASPECT = 0.85  # The height as a multiple of the width.


def select_main_scores(results: pd.DataFrame, metrics: list[str], declaration: Declaration) -> pd.DataFrame:
    """Keep the rows of `metrics` that curves show, with display names in place of codes."""
    rows = select_scores(results, metrics)
    # `main_rows` names a boolean column, such as the one that marks corresponding layers of two models.
    if declaration.main_rows:
        rows = rows[rows[declaration.main_rows]]
    return with_display_names(rows, declaration)


def prepare_line_rows(
    results: pd.DataFrame, metric: str, declaration: Declaration, x_dimension: str = ""
) -> pd.DataFrame:
    """Select the rows of a metric and its baselines, and add the columns that line charts need.

    `x_dimension` names a dimension that the lines run along, and that therefore does not tell them apart.

    The added columns are:

    - `panel`: the heading of the row's panel, most often its language.
    - `variant`: its values in the dimensions that a report offers in menus, such as the pooling, where they vary.
    - `measure`: its metric's label with the values in `variant`. This tells one model's lines apart.
    - `grey`: whether it is a baseline that needs no model, to be drawn as a grey line.
    - `depth`: the number of its model's last layer.
    """
    baselines = declaration.metric(metric).baselines
    metrics = [metric, *baselines]
    rows = select_main_scores(results, metrics, declaration)
    if "layer" not in rows:
        rows = rows.assign(layer=None)
    rows = rows.sort_values("metric", key=lambda names: names.map(metrics.index), kind="stable")

    variants = [name for name in declaration.variants if name != x_dimension]
    metric_labels = rows["metric"].map({name: label_for(name, declaration) for name in metrics})
    model_free = [name for name in baselines if declaration.metric(name).model_free]
    return rows.assign(
        panel=rows[declaration.panel.name].astype(str) if declaration.panel else "",
        measure=append_varying_values(metric_labels, rows, variants, declaration),
        variant=append_varying_values(pd.Series("", rows.index), rows, variants, declaration),
        grey=rows["metric"].isin(model_free),
        depth=rows["depth"] if "depth" in rows else rows["layer"].max(),
    )


def _merge_grey_lines(rows: pd.DataFrame, panel_columns: list[str]) -> pd.DataFrame:
    """Return the rows of the grey lines, without repeats of one score.

    A baseline that is the same at every x gets one row with no `x`, for a level line. If it is also the same for every
    model, that row has no `model`. Any other keeps all its scores, as chance does for clusters of different sizes.
    """
    line_keys = [*panel_columns, "measure"]
    grey_rows = rows.loc[rows["grey"], [*line_keys, "model", "layer", "x", "value", "grey"]]
    rounded = grey_rows.round({"value": _DECIMALS_IN_A_TIE})
    is_level = rounded.groupby([*line_keys, "model"])["value"].transform("nunique") <= 1
    is_shared = rounded.groupby(line_keys)["value"].transform("nunique") <= 1
    grey_rows = grey_rows.assign(
        x=grey_rows["x"].mask(is_level),
        layer=grey_rows["layer"].mask(is_level),
        model=grey_rows["model"].mask(is_shared),
    )
    return grey_rows.drop_duplicates([*line_keys, "model", "x"])


def draw_lines(
    rows: pd.DataFrame,
    x: alt.X,
    metric: str,
    colours: Colours,
    declaration: Declaration,
    line_title: str = "Model",
    x_title: str = "Layer",
    legend_models: Sequence[str] = (),
    shows_dash_legend: bool = True,
    shows_model_legend: bool = True,
    point_area: int = 30,
) -> Chart:
    """Draw the curves, bands and baselines of one panel. `finish_in_panels` can repeat the chart for each panel.

    Parameters
    ----------
    rows
        Rows from `prepare_line_rows`, with a column `x`. Those that are true in any column `ringed` get a ring.
    x
        The encoding of that column.
    metric
        The main metric. Only its curves get bands and large points.
    line_title, x_title
        What the columns `model` and `x` hold. Some charts put languages or training runs in `model`.
    legend_models
        The models of all the charts that share a legend with this one. By default, those in `rows`.
    shows_dash_legend
        Whether to add a legend for the dashes, if there is more than one kind of line.
    shows_model_legend
        Whether to add a legend for the colours.
    point_area
        The size of the main metric's points, in square pixels.
    """
    is_share = declaration.is_share(metric)
    panel_columns = ["panel"] if "panel" in rows else []
    rows = rows.assign(x=rows["x"].astype(float), band=rows["metric"] == metric)
    # A band around a single point would have no width, so a point that is `alone` gets an error bar.
    points_in_line = rows.groupby([*panel_columns, "model", "measure"])["x"].transform("size")
    rows = rows.assign(alone=(points_in_line == 1) & rows["band"] & rows["low"].notna())
    grey_lines = _merge_grey_lines(rows, panel_columns)
    columns = [*panel_columns, "model", "measure", "layer", "x", "value", "low", "high", "band", "alone", "grey"]
    if "ringed" in rows:
        columns.append("ringed")
    data = pd.concat([rows.loc[~rows["grey"], columns], grey_lines]).assign(share=is_share)

    y_title = label_for(metric, declaration)
    y_scale = alt.Scale(zero=False, nice=False, padding=6)  # With no padding, the axis would hide the lowest line.
    y = alt.Y("value:Q", title=y_title, scale=y_scale, axis=alt.Axis(tickCount=5, **score_format(is_share)))
    dash = encode_dashes(rows.sort_values("grey", kind="stable"), declaration, shows_dash_legend)
    colour, shape = encode_colour_and_shape("model", legend_models or rows["model"], colours, line_title)
    if not shows_model_legend:
        colour["legend"] = None
        shape["legend"] = None
    interval = {"x": x, "y": alt.Y("low:Q", title=y_title, scale=y_scale), "y2": alt.Y2("high:Q"), "color": colour}

    # Add only the chart layers that have data, since Vega complains of an empty one.
    layers = []
    if data["low"].notna().any():
        band = {"type": "area", "opacity": 0.16}
        layers.append(make_layer("datum.band", band, **interval, detail=alt.Detail("measure:N")))
    if rows["alone"].any():
        layers.append(make_layer("datum.alone", {"type": "rule", "strokeWidth": 1.5}, **interval))
    grey_line = {"color": GREY, "strokeWidth": 1.1}
    if grey_lines["x"].isna().any():
        layers.append(
            make_layer("datum.grey && !isValid(datum.x)", {"type": "rule", **grey_line}, y=y, strokeDash=dash)
        )
    if grey_lines["x"].notna().any():
        channels = {"x": x, "y": y, "strokeDash": dash, "detail": alt.Detail("model:N")}
        layers.append(make_layer("datum.grey && isValid(datum.x)", {"type": "line", **grey_line}, **channels))
    curve = {"type": "line", "strokeWidth": 1.4}
    layers.append(make_layer("!datum.grey", curve, x=x, y=y, color=colour, strokeDash=dash))
    size = {"condition": {"test": "datum.band", "value": point_area}, "value": 14}
    tooltips = _list_tooltips(is_share, line_title, x_title)
    layers.append(
        make_layer("!datum.grey", SOLID_POINT, x=x, y=y, color=colour, shape=shape, size=size, tooltip=tooltips)
    )
    if "ringed" in rows and rows["ringed"].any():
        layers.append(make_layer("datum.ringed", _RING, x=x, y=y))
    return stack_layers(*layers, data=inline_data(data))


def _list_tooltips(is_share: bool, line_title: str, x_title: str) -> list[alt.Tooltip]:
    """List the lines of a point's tooltip."""
    tooltips = [
        alt.Tooltip("model:N", title=line_title),
        alt.Tooltip("measure:N", title="Measure"),
        alt.Tooltip("layer:N", title="Layer"),
        *score_tooltips(is_share),
    ]
    if x_title != "Layer":
        tooltips.append(alt.Tooltip("x:Q", title=x_title, format=","))
    return tooltips


def line_headings(declaration: Declaration, line_title: str = "Model", x_title: str = "Layer") -> dict[str, str]:
    """Return the CSV headings for a line chart's data. The titles are as in `draw_lines`."""
    if line_title == "Language":  # Models and languages have changed places.
        panel_title = "Model"
    elif declaration.panel:
        panel_title = label_for(declaration.panel.name, declaration)
    else:
        panel_title = "Panel"
    headings = {"panel": panel_title, "model": line_title, "measure": "Measure", "layer": "Layer"}
    if x_title != "Layer":
        headings["x"] = x_title
    return headings | SCORE_HEADINGS


def finish_in_panels(chart: Chart, rows: pd.DataFrame, headings: Mapping[str, str]) -> Chart:
    """Repeat a chart from `draw_lines` for each panel of its rows, and finish it with a layout and CSV `headings`."""
    panels = list(rows["panel"].unique())
    legend_labels = [*rows["model"].unique(), *rows["measure"].unique()]

    def layout(room: int) -> Changes:
        columns, width = fit_panels(room - AXIS_WIDTH, panels)
        sizes = {"columns": columns, "spec.width": width, "spec.height": panel_height(width)}
        return {**sizes, **fit_legend(room - AXIS_WIDTH, legend_labels)}

    chart = facet_by_panel(chart, panels, resolve={"axis": {"x": "independent"}})
    return finish_chart(chart, layout, headings)


def panel_height(width: int) -> int:
    """Return the height in pixels of a panel of lines that has this width."""
    return min(_MAX_PANEL_HEIGHT, max(_MIN_PANEL_HEIGHT, round(_PANEL_ASPECT * width)))
