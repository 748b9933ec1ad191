"""What all charts share: colours, fonts, tooltips, checks of their input, and fast ways to assemble Altair charts.

Every chart function ends by calling `finish_chart`.

A *layer* here is one set of a chart's marks, and not a layer of a model. A *share* is a proportion, which is shown in
per cent. A `Layout` is a function from the available width to the changes that fit a chart into it.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import altair as alt
import pandas as pd

from probestore.common.errors import ProbestoreError, UnknownNameError
from probestore.core.resources.display_names import display_name
from probestore.reports.charts.layout import FONT_SIZE, PADDING, PANEL_GAP, Layout, apply_changes, available_width

Chart = Any  # Any of Altair's top-level charts.
Colours = Mapping[str, str] | None  # CSS colours by the name of a model or a language.

# Okabe and Ito's colours without their pale yellow, then three of Paul Tol's.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#332288", "#882255", "#999933", "#000000")
BLUE = PALETTE[0]
VERMILION = PALETTE[4]
INDIGO = PALETTE[6]
OLIVE = PALETTE[8]
GREY = "#767676"
BLUES = ["#f7fbff", "#08519c"]  # The two ends of a heat map's scale.
SOLID_POINT = {"type": "point", "filled": True, "opacity": 1}
SCORE_HEADINGS = {"value": "Value", "low": "Interval's bottom", "high": "Interval's top"}

_BOW_TIE = "M-1,-1L1,1L1,-1L-1,1Z"
_HOURGLASS = "M-1,-1L1,1L-1,1L1,-1Z"
# One for each colour of the palette.
_SHAPES = (
    "circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-right", "triangle-left",
    _BOW_TIE, _HOURGLASS,
)  # fmt: skip
_DECIMALS = 4  # For numbers other than scores, such as positions.


def assign_colours(name_sets: Iterable[Sequence[str]]) -> dict[str, str]:
    """Give each name a colour. Names in the same set get different colours, unless the palette runs out."""
    companions: dict[str, list[str]] = {}  # For each name, all the names that share a set with it.
    for names in name_sets:
        for name in dict.fromkeys(names):
            companions.setdefault(name, []).extend(names)

    colours: dict[str, str] = {}
    for name, others in companions.items():
        taken = [colours[other] for other in others if other in colours]
        colours[name] = min(PALETTE, key=taken.count)
    return colours


def encode_colour_and_shape(
    field: str, names: Iterable[str], colours: Colours, title: str = ""
) -> tuple[alt.Color, alt.Shape]:
    """Encode the `names` in a field by colour, and also by shape for greyscale print. The two share one legend.

    `colours` overrides the colours of some names. Its keys are display names, or models' stored names.
    """
    domain = list(dict.fromkeys(names))
    overrides = dict(colours or {})
    by_display_name = {display_name(name): colour for name, colour in overrides.items()}
    colour_by_name = assign_colours([sorted(domain)]) | by_display_name | overrides
    domain_colours = [colour_by_name[name] for name in domain]

    colour_scale = alt.Scale(domain=domain, range=domain_colours)
    shape_scale = alt.Scale(domain=domain, range=_choose_shapes(domain_colours))
    title = title or field.capitalize()
    legend = alt.Legend(symbolOpacity=1, symbolStrokeWidth=0, symbolSize=80)
    return (
        alt.Color(f"{field}:N", scale=colour_scale, title=title, legend=legend),
        alt.Shape(f"{field}:N", scale=shape_scale, title=title, legend=legend),
    )


def _choose_shapes(colours: Sequence[str]) -> list[str]:
    """Choose a shape for each colour. If all are distinct, each colour of the palette gets its usual shape."""
    if len(set(colours)) == len(colours) <= len(_SHAPES):
        usual_shapes = dict(zip(PALETTE, _SHAPES, strict=True))
        spare_shapes = [shape for colour, shape in usual_shapes.items() if colour not in colours]
        return [usual_shapes.get(colour) or spare_shapes.pop(0) for colour in colours]
    # Take the shapes in turn, and shift by one after each round, so that a repeated colour gets another shape.
    return [_SHAPES[(index + index // len(_SHAPES)) % len(_SHAPES)] for index in range(len(colours))]


def inline_data(rows: pd.DataFrame) -> dict[str, Any]:
    """Turn rows into Vega-Lite's inline data, on which Altair puts no limit of size.

    Scores stay unrounded, so that they are rounded only once, when shown. Other numbers are rounded to save space.
    """
    rows = rows.replace([math.inf, -math.inf], math.nan)  # JSON has no infinity.
    rounded = rows.round({name: _DECIMALS for name in rows if name not in SCORE_HEADINGS}).astype(object)
    values = rounded.where(rounded.notna(), None).to_numpy().tolist()
    columns = list(rows)
    return {"values": [dict(zip(columns, row, strict=True)) for row in values]}


def value_tooltip(is_share: bool, title: str = "Value", field: str = "value") -> alt.Tooltip:
    """Return the line of a tooltip for a score, in per cent if it is a share."""
    return alt.Tooltip(f"{field}:Q", title=title, format=".1%" if is_share else ".3f")


def score_tooltips(is_share: bool, title: str = "Value") -> list[alt.Tooltip]:
    """Return the lines of a tooltip for a score and the two ends of its interval."""
    headings = SCORE_HEADINGS | {"value": title}
    return [value_tooltip(is_share, heading, field) for field, heading in headings.items()]


def score_format(is_share: bool) -> dict[str, str]:
    """Return the keyword arguments that make an axis or a legend show shares in per cent."""
    return {"format": "%"} if is_share else {}


def select_scores(results: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """Keep the rows of `metrics`, and only those of the test split if there are any. Raise if the first is missing."""
    if not (results["metric"] == metrics[0]).any():
        raise UnknownNameError.with_choices("metric", metrics[0], results["metric"])
    rows = results[results["metric"].isin(metrics)]
    if "split" in rows and (rows["split"] == "test").any():
        return rows[rows["split"] == "test"]
    return rows


def require_one_score_each(rows: pd.DataFrame, keys: list[str], position: str, remedy: str) -> None:
    """Raise if several rows agree in `keys`, as their scores would be drawn over each other.

    `keys` are names of columns. For the message, `position` says what they stand for, such as "pair of layers", and
    `remedy` says which results the chart takes, such as "one model, language and pooling".
    """
    if rows.duplicated(keys).any():
        raise ProbestoreError(f"This chart takes one score for each {position}. Give it the results of {remedy}.")


def make_layer(condition: str, mark: Mapping[str, Any], **channels: Any) -> Chart:
    """Make a chart's layer that draws `mark` for the rows where a Vega expression holds, or for all if that is "".

    This is faster than Altair's chained calls, which copy the chart at each step.
    """
    filters = {"transform": [{"filter": condition}]} if condition else {}
    return alt.Chart(mark=dict(mark), encoding=alt.FacetedEncoding(**channels), **filters)


def stack_layers(*layers: Chart, **properties: Any) -> Chart:
    """Draw layers over each other. They must have no data or selection of their own.

    This is faster than `alt.layer`, which copies each layer twice to look for data and selections.
    """
    chart = alt.LayerChart(**properties)
    chart.layer = list(layers)
    return chart


def facet_by_panel(chart: Chart, panels: Sequence[str], **properties: Any) -> Chart:
    """Repeat a chart for each value of its data's column `panel`, in the order of `panels`."""
    facet = alt.Facet("panel:N", sort=list(panels), title=None)
    outer = alt.FacetChart(chart.data, alt.LayerChart(), facet, spacing=PANEL_GAP, **properties)
    # Setting the inner chart afterwards saves Altair from copying it twice.
    outer.spec = chart
    chart.data = alt.Undefined
    return outer


def finish_chart(chart: Chart, layout: Layout, headings: Mapping[str, str]) -> Chart:
    """Give a chart the common style, size it for a paper's page, and attach the changes that fit it to one column.

    `headings` maps the fields of the chart's data to their headings in the CSV file that a reader can save.
    """
    labels = {"labelFontSize": FONT_SIZE, "titleFontSize": FONT_SIZE + 0.5, "labelLimit": 0, "titleLimit": 0}
    line_colours = {"gridColor": "#ececec", "domainColor": "#aaa", "tickColor": "#aaa"}
    chart.config = alt.Config(
        font="Helvetica, Arial, sans-serif",
        background="white",
        padding=PADDING,
        view=alt.ViewConfig(stroke=None),
        axis=alt.AxisConfig(maxExtent=600, **line_colours, **labels),
        axisX=alt.AxisConfig(labelSeparation=3),
        legend=alt.LegendConfig(gradientThickness=8, gradientLength=140, orient="bottom", **labels),
        header=alt.HeaderConfig(labelFontSize=FONT_SIZE + 1, labelFontWeight="bold", labelPadding=4, title=None),
        text=alt.MarkConfig(fontSize=FONT_SIZE),
        title=alt.TitleConfig(fontSize=FONT_SIZE, fontWeight="normal", color="#444", anchor="start", offset=8),
    )
    apply_changes(chart, layout(available_width("page")))
    chart.usermeta = {"column": dict(layout(available_width("column"))), "headings": dict(headings)}
    return chart
