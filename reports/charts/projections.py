"""UMAP pictures."""

import altair as alt
import pandas as pd

from probestore.reports.charts.style import Chart, Colours, colour, finish, inline
from probestore.reports.labels import named

VIEW = ["corpus", "group", "model", "pooling", "layer"]


def unit_square(points: pd.DataFrame) -> pd.DataFrame:
    """Scale each picture to [0, 1], as UMAP's axes have no units."""
    grouped = points.groupby([name for name in VIEW if name in points])[["x", "y"]]
    low, high = grouped.transform("min"), grouped.transform("max")
    return points.assign(**((points[["x", "y"]] - low) / (high - low)).fillna(0.5))


def _scatter(points: pd.DataFrame, columns: list[str], colours: Colours, size: int) -> Chart:
    # By id, so that no language is drawn over the others.
    rows = named(unit_square(points)).sort_values("id", kind="stable")
    scale = alt.Scale(domain=[-0.04, 1.04], nice=False)
    return (
        alt.Chart(inline(rows[["x", "y", "language", *columns]]))
        .mark_circle(size=size, opacity=0.7)
        .encode(
            alt.X("x:Q", axis=None, scale=scale),
            alt.Y("y:Q", axis=None, scale=scale),
            colour("language", sorted(rows["language"].unique()), colours),
        )
    )


def umap_grid(points: pd.DataFrame, *, colours: Colours = None) -> Chart:
    """Small multiples: a row for each model, and a picture for each of its layers in `points`.

    Parameters
    ----------
    points
        The `umap` table of `Store.table`, for one group and pooling.
    """
    chart = _scatter(points, ["model", "layer"], colours, 9).properties(width=140, height=140)
    chart = chart.transform_calculate(heading="'Layer ' + datum.layer")
    rows = [
        chart.transform_filter(alt.FieldEqualPredicate(field="model", equal=model)).facet(
            alt.Facet(
                "heading:N", sort=alt.EncodingSortField("layer", "min"), header=alt.Header(labelFontWeight="normal")
            ),
            columns=5,
            spacing=8,
            title=alt.Title(model, anchor="start", fontSize=13),
        )
        for model in named(points[["model"]].drop_duplicates())["model"]
    ]
    return finish(alt.vconcat(*rows)).configure_view(stroke="#ddd")


def umap_points(points: pd.DataFrame, *, colours: Colours = None) -> Chart:
    """One picture. Hovering shows a point's `text`, if there is that column; a click lights up its translations.

    Parameters
    ----------
    points
        The `umap` table of `Store.table`, for one group, model, pooling and layer.
    """
    shown = ["id", *({"text"} & set(points))]
    picked = alt.selection_point("picked", fields=["id"], empty=False)
    anything = alt.selection_point("anything", fields=["id"])
    chart = _scatter(points, shown, colours, 36).encode(
        opacity=alt.when(picked).then(alt.value(1)).when(anything).then(alt.value(0.7)).otherwise(alt.value(0.15)),
        size=alt.when(picked).then(alt.value(200)).otherwise(alt.value(36)),
        tooltip=[alt.Tooltip(f"{name}:N", title=name.capitalize()) for name in ("language", *shown)],
    )
    return finish(chart.add_params(picked, anything).properties(width=620, height=440)).configure_view(stroke="#ddd")
