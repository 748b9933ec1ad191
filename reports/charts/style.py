"""What all charts share: colours, type, and compact data."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import altair as alt
import pandas as pd

from probestore.errors import ProbestoreError, UnknownNameError

Chart = Any  # Any of Altair's top-level charts.
Colours = Mapping[str, str] | None

# Okabe and Ito's colours, less their pale yellow, then three of Paul Tol's.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#332288", "#882255", "#999933", "#000000")
GREY = "#767676"
BLUES = ["#f7fbff", "#08519c"]


def assign_colours(sets: Iterable[Sequence[str]]) -> dict[str, str]:
    """One colour for each name, such that names in one set differ as long as colours last."""
    sets = list(sets)
    chosen: dict[str, str] = {}
    for name in dict.fromkeys(name for names in sets for name in names):
        taken = [chosen[other] for names in sets if name in names for other in names if other in chosen]
        chosen[name] = min(PALETTE, key=taken.count)
    return chosen


def colour(field: str, names: Iterable[str], colours: Colours, title: str = "") -> alt.Color:
    domain = list(dict.fromkeys(names))
    chosen = assign_colours([sorted(domain)]) | dict(colours or {})
    scale = alt.Scale(domain=domain, range=[chosen[name] for name in domain])
    legend = alt.Legend(symbolOpacity=1, symbolType="circle", symbolStrokeWidth=0, symbolSize=110)
    return alt.Color(f"{field}:N", scale=scale, title=title or field.capitalize(), legend=legend)


def inline(rows: pd.DataFrame) -> dict[str, Any]:
    """Rows as plain values, which Altair takes in any number."""
    rows = rows.round(4).astype(object)
    values = rows.where(rows.notna(), None).to_numpy().tolist()
    names = list(rows)
    return {"values": [dict(zip(names, row, strict=True)) for row in values]}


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


def layered(*layers: Chart, **properties: Any) -> Chart:
    """For layers with no data or selection of their own. Altair's `layer` would copy each twice to look for those."""
    chart = alt.LayerChart(**properties)
    chart.layer = list(layers)
    return chart


def finish(chart: Chart) -> Chart:
    labels = {"labelFontSize": 12, "titleFontSize": 12, "labelLimit": 260}
    chart.config = alt.Config(
        font="Helvetica, Arial, sans-serif",
        background="white",
        view=alt.ViewConfig(stroke=None),
        axis=alt.AxisConfig(
            gridColor="#ececec", domainColor="#aaa", tickColor="#aaa", **labels | {"labelFontSize": 11}
        ),
        legend=alt.LegendConfig(**labels),
        header=alt.HeaderConfig(labelFontSize=13, labelFontWeight="bold", title=None),
    )
    return chart
