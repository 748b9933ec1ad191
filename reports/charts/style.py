"""What all charts share: colours, type, and compact data."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import altair as alt
import pandas as pd

from probestore.common.errors import ProbestoreError, UnknownNameError
from probestore.core.resources.display_names import display_name
from probestore.reports.charts.layout import GAP, PADDING, TYPE, Layout, change, room_in

Chart = Any  # Any of Altair's top-level charts.
Colours = Mapping[str, str] | None

# Okabe and Ito's colours, less their pale yellow, then three of Paul Tol's.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#332288", "#882255", "#999933", "#000000")
GREY = "#767676"
BLUES = ["#f7fbff", "#08519c"]
SOLID_POINT = {"type": "point", "filled": True, "opacity": 1}
SCORE_HEADINGS = {"value": "Value", "low": "Interval's bottom", "high": "Interval's top"}
_SHAPES = (
    *("circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-right", "triangle-left"),
    "M-1,-1L1,1L1,-1L-1,1Z",  # A bow tie.
    "M-1,-1L1,1L-1,1L1,-1Z",  # An hourglass.
)


def assign_colours(sets: Iterable[Sequence[str]]) -> dict[str, str]:
    """One colour for each name, such that names in one set differ as long as colours last."""
    sets = list(sets)
    chosen: dict[str, str] = {}
    for name in dict.fromkeys(name for names in sets for name in names):
        taken = [chosen[other] for names in sets if name in names for other in names if other in chosen]
        chosen[name] = min(PALETTE, key=taken.count)
    return chosen


def told_apart(field: str, names: Iterable[str], colours: Colours, title: str = "") -> tuple[alt.Color, alt.Shape]:
    """A colour for each name, and a shape that does the same in grey. They share one legend."""
    domain = list(dict.fromkeys(names))
    given = {display_name(name): hue for name, hue in (colours or {}).items()} | dict(colours or {})
    chosen = assign_colours([sorted(domain)]) | given
    hues = [chosen[name] for name in domain]
    # A shape follows its colour from figure to figure, until colours repeat.
    follows = set(hues) <= set(PALETTE) and len(set(hues)) == len(hues)
    places = map(PALETTE.index, hues) if follows else (at + at // len(_SHAPES) for at in range(len(domain)))
    shapes = [_SHAPES[at % len(_SHAPES)] for at in places]
    title, legend = title or field.capitalize(), alt.Legend(symbolOpacity=1, symbolStrokeWidth=0, symbolSize=80)
    return (
        alt.Color(f"{field}:N", scale=alt.Scale(domain=domain, range=hues), title=title, legend=legend),
        alt.Shape(f"{field}:N", scale=alt.Scale(domain=domain, range=shapes), title=title, legend=legend),
    )


def inline(rows: pd.DataFrame) -> dict[str, Any]:
    """Rows as plain values, which Altair takes in any number. Scores stay whole, to be rounded once when shown."""
    rows = rows.round({name: 4 for name in rows if name not in SCORE_HEADINGS}).astype(object)
    values = rows.where(rows.notna(), None).to_numpy().tolist()
    names = list(rows)
    return {"values": [dict(zip(names, row, strict=True)) for row in values]}


def score_tips(is_share: bool, title: str = "Value") -> list[alt.Tooltip]:
    headings = SCORE_HEADINGS | {"value": title}
    return [alt.Tooltip(f"{name}:Q", title=own, format=".1%" if is_share else ".3f") for name, own in headings.items()]


def score_format(is_share: bool) -> dict[str, str]:
    """For an axis or a legend."""
    return {"format": "%"} if is_share else {}


def scored(results: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """The rows of `metrics`, on test if there is a choice. The first metric must be there."""
    if not (results["metric"] == metrics[0]).any():
        raise UnknownNameError.among("metric", metrics[0], results["metric"])
    rows = results[results["metric"].isin(metrics)]
    return rows[rows["split"] == "test"] if "split" in rows and (rows["split"] == "test").any() else rows


def require_one_each(rows: pd.DataFrame, keys: list[str], place: str, cure: str) -> None:
    """Or several scores would be drawn over each other."""
    if rows.duplicated(keys).any():
        raise ProbestoreError(f"This chart takes one score for each {place}. Give it the results of {cure}.")


def mark(only: str, kind: Mapping[str, Any], **channels: Any) -> Chart:
    """A layer for the rows where the expression `only` holds. Altair's chained calls would copy it at each step."""
    filters = {"transform": [{"filter": only}]} if only else {}
    return alt.Chart(mark=dict(kind), encoding=alt.FacetedEncoding(**channels), **filters)


def faceted(chart: Chart, panels: Sequence[str], **properties: Any) -> Chart:
    """A panel for each value of the column `panel`."""
    facet = alt.Facet("panel:N", sort=list(panels), title=None)
    outer = alt.FacetChart(chart.data, alt.LayerChart(), facet, spacing=GAP, **properties)
    outer.spec, chart.data = chart, alt.Undefined  # Set afterwards, which spares two copies.
    return outer


def layered(*layers: Chart, **properties: Any) -> Chart:
    """For layers with no data or selection of their own. Altair's `layer` would copy each twice to look for those."""
    chart = alt.LayerChart(**properties)
    chart.layer = list(layers)
    return chart


def finish(chart: Chart, layout: Layout, headings: Mapping[str, str]) -> Chart:
    """`headings` names the fields that make up the chart's data as CSV."""
    labels = {"labelFontSize": TYPE, "titleFontSize": TYPE + 0.5, "labelLimit": 0, "titleLimit": 0}
    lines = {"gridColor": "#ececec", "domainColor": "#aaa", "tickColor": "#aaa"}
    chart.config = alt.Config(
        font="Helvetica, Arial, sans-serif",
        background="white",
        padding=PADDING,
        view=alt.ViewConfig(stroke=None),
        axis=alt.AxisConfig(maxExtent=600, **lines, **labels),
        axisX=alt.AxisConfig(labelSeparation=3),
        legend=alt.LegendConfig(gradientThickness=8, gradientLength=140, orient="bottom", **labels),
        header=alt.HeaderConfig(labelFontSize=TYPE + 1, labelFontWeight="bold", labelPadding=4, title=None),
        text=alt.MarkConfig(fontSize=TYPE),
        title=alt.TitleConfig(fontSize=TYPE, fontWeight="normal", color="#444", anchor="start", offset=8),
    )
    change(chart, layout(room_in("page")))
    chart.usermeta = {"column": dict(layout(room_in("column"))), "headings": dict(headings)}
    return chart
