"""Charts that list names down the side: scores as points with intervals, and the languages of generated text as bars.

They are for scores that are not drawn against the layer.

A *declaration* is an analysis's description of its own metrics and dimensions (the columns that tell its results
apart). A *share* is a proportion, which is shown in per cent. `room` is the available width in pixels, and a `layout`
returns the changes that fit the chart into it.
"""

import json
from collections.abc import Iterable, Sequence

import altair as alt
import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.reports.charts.layout import PANEL_GAP, Changes, Layout, fit_legend, fit_panels, max_text_width
from probestore.reports.charts.style import (
    INDIGO,
    OLIVE,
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
from probestore.reports.labels import append_varying_values, declaration_of, label_for, with_display_names

# In pixels.
_ROW_PADDING = 7
_HEIGHT_PER_MODEL = 8
_BAR_HEIGHT = 18
_MAX_PANEL_WIDTH = 300

_OUTCOME_METRICS = ["same_language", "other_language", "unidentified"]
_OUTCOME_COLOURS = [INDIGO, OLIVE, "#d9d9d9"]  # Dark, medium and light, so that they also differ in greyscale.


def intervals(
    results: pd.DataFrame,
    metrics: Sequence[str],
    *,
    down: str = "language",
    panel: str = "metric",
    colours: Colours = None,
    declaration: Declaration | None = None,
) -> Chart:
    """Draw scores as points with their 95% intervals, coloured by model.

    Parameters
    ----------
    results
        Rows of one task from `Store.results`, such as those of its best layers.
    metrics
        The metrics to draw.
    down
        The column whose values are listed down the side.
    panel
        The column whose values each get a panel.
    colours
        CSS colours for some or all of the models, by their stored names or their names as shown.
    declaration
        The analysis's declaration, from `Store.declaration`. It is needed only if the analysis is not installed.

    Examples
    --------
    >>> import probestore
    >>> from probestore.reports import charts
    >>> best = probestore.open_store("features").results("pos", best=True)
    >>> type(charts.intervals(best, ["accuracy", "selectivity"])).__name__
    'FacetChart'
    """
    declaration = declaration or declaration_of(results)
    rows = with_display_names(select_scores(results, metrics), declaration)
    rows = rows.sort_values("metric", key=lambda names: names.map(list(metrics).index), kind="stable")
    rows = rows.assign(metric=[label_for(name, declaration) for name in rows["metric"]])
    # Whatever else tells two rows apart is added to their labels.
    already_shown = (down, panel, "model", "layer")
    other_columns = [name for name in (*declaration.dimension_names, "metric") if name not in already_shown]
    row_labels = append_varying_values(rows[down].astype(str), rows, other_columns, declaration)
    rows = rows.assign(down=row_labels, panel=rows[panel])[["down", "panel", "model", "value", "low", "high"]]

    has_one_metric_throughout = panel != "metric" and len(metrics) == 1
    x_title = label_for(metrics[0], declaration) if has_one_metric_throughout else None
    is_share = all(declaration.is_share(metric) for metric in metrics)
    axis = alt.Axis(tickCount=4, **score_format(is_share))
    share_panels = [label_for(metric, declaration) for metric in metrics if declaration.is_share(metric)]
    if panel == "metric" and share_panels and not is_share:  # Only some of the panels are in per cent.
        is_share_panel = f"indexof({json.dumps(share_panels)}, parent.panel) >= 0"
        axis.labelExpr = f"{is_share_panel} ? format(datum.value, '~%') : datum.label"
    chart = _draw_points(rows, x_title, axis, is_share, colours)

    # Panels of different metrics each get their own scale. Other panels share one, and only repeat its axis.
    independent = "scale" if panel == "metric" else "axis"
    panels = list(rows["panel"].unique())
    chart = facet_by_panel(chart, panels, resolve={independent: {"x": "independent"}})
    headings = {"down": label_for(down, declaration), "panel": label_for(panel, declaration), "model": "Model"}
    return finish_chart(chart, _make_layout(row_labels, panels, rows["model"]), headings | SCORE_HEADINGS)


def _draw_points(rows: pd.DataFrame, x_title: str | None, x_axis: alt.Axis, is_share: bool, colours: Colours) -> Chart:
    """Draw one panel: a row for each value of the column `down`, with a point and an interval for each model."""
    colour, shape = encode_colour_and_shape("model", rows["model"], colours)
    channels = {
        "y": alt.Y("down:N", title=None, sort=list(rows["down"].unique()), axis=alt.Axis(grid=True, bandPosition=0.5)),
        "yOffset": alt.YOffset("model:N", sort=list(rows["model"].unique())),
        "color": colour,
    }
    has_intervals = bool(rows["low"].notna().any())
    # With no intervals, start from zero, since a single point would leave the axis no length.
    scale = alt.Scale(zero=not has_intervals, padding=10)

    layers = []
    if has_intervals:
        low = alt.X("low:Q", title=x_title, scale=scale)
        layers.append(make_layer("", {"type": "rule", "strokeWidth": 1.6}, **channels, x=low, x2=alt.X2("high:Q")))
    value = alt.X("value:Q", title=x_title, scale=scale, axis=x_axis)
    tooltips = [alt.Tooltip("down:N", title="Row"), alt.Tooltip("model:N", title="Model"), *score_tooltips(is_share)]
    layers.append(make_layer("", SOLID_POINT | {"size": 45}, **channels, x=value, shape=shape, tooltip=tooltips))
    height = rows["down"].nunique() * (_ROW_PADDING + _HEIGHT_PER_MODEL * rows["model"].nunique())
    return stack_layers(*layers, data=inline_data(rows), height=height)


def _make_layout(row_labels: Iterable[str], panels: Sequence[str], legend_labels: Iterable[str]) -> Layout:
    """Make the layout for panels that have `row_labels` down their left."""
    labels_width = max_text_width(set(row_labels)) + PANEL_GAP + 6
    legend_entries = set(legend_labels)

    def layout(room: int) -> Changes:
        columns, width = fit_panels(room - labels_width, panels, _MAX_PANEL_WIDTH)
        return {"columns": columns, "spec.width": width, **fit_legend(room - labels_width, legend_entries)}

    return layout


def generation_shares(results: pd.DataFrame, *, declaration: Declaration | None = None) -> Chart:
    """Draw the shares of continuations that are in the prompt's language, in another language, or unidentified.

    There is a panel for each model, and a bar for each language of the prompts.

    Parameters
    ----------
    results
        The rows that `api.generate` returns, for one table of prompts.
    declaration
        The analysis's declaration, from `Store.declaration`. It is needed only if the analysis is not installed.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.reports import charts
    >>> shares = {"metric": ["same_language", "other_language", "unidentified"], "value": [0.7, 0.2, 0.1]}
    >>> results = pd.DataFrame(shares).assign(task="generation", model="gpt2", language="swa")
    >>> type(charts.generation_shares(results)).__name__
    'FacetChart'
    """
    declaration = declaration or declaration_of(results)
    outcomes = {name: label_for(name, declaration) for name in _OUTCOME_METRICS}
    rows = with_display_names(select_scores(results, _OUTCOME_METRICS))
    rows = rows.assign(
        panel=rows["model"], outcome=rows["metric"].map(outcomes), order=rows["metric"].map(_OUTCOME_METRICS.index)
    )
    rows = rows[["panel", "language", "outcome", "order", "value"]]

    axis = alt.Axis(format="%", tickCount=3)
    bars = alt.Chart(inline_data(rows), height=alt.Step(_BAR_HEIGHT)).mark_bar()
    bars = bars.encode(
        alt.X("value:Q", title="Share of continuations", axis=axis, scale=alt.Scale(domain=[0, 1])),
        alt.Y("language:N", title=None),
        alt.Color("outcome:N", scale=alt.Scale(domain=list(outcomes.values()), range=_OUTCOME_COLOURS), title=None),
        alt.Order("order:Q"),
        tooltip=[alt.Tooltip("outcome:N", title="Outcome"), alt.Tooltip("value:Q", title="Share", format=".1%")],
    )
    panels = list(rows["panel"].unique())
    layout = _make_layout(rows["language"], panels, outcomes.values())
    headings = {"panel": "Model", "language": "Prompt's language", "outcome": "Outcome", "value": "Share"}
    return finish_chart(facet_by_panel(bars, panels), layout, headings)
