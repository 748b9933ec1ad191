"""UMAP pictures."""

import altair as alt
import pandas as pd

from probestore.reports.charts.layout import TYPE, Changes, legend_within
from probestore.reports.charts.style import Chart, Colours, finish, inline, told_apart
from probestore.reports.labels import named

VIEW = ["corpus", "group", "model", "pooling", "layer"]
_SPACING = 6
_HEADINGS = {"language": "Language", "x": "x", "y": "y"}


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
        .mark_point(filled=True, size=size, opacity=0.7)
        .encode(
            alt.X("x:Q", axis=None, scale=scale),
            alt.Y("y:Q", axis=None, scale=scale),
            *told_apart("language", sorted(rows["language"].unique()), colours),
        )
    )


def umap_grid(points: pd.DataFrame, *, colours: Colours = None) -> Chart:
    """Small multiples: a row for each model, and a picture for each of its layers in `points`.

    Parameters
    ----------
    points
        The `umap` table of `Store.table`, for one group and pooling.
    """
    chart = _scatter(points, ["model", "layer"], colours, 8)
    chart = chart.transform_calculate(heading="'Layer ' + datum.layer")
    rows = [
        chart.transform_filter(alt.FieldEqualPredicate(field="model", equal=model)).facet(
            alt.Facet(
                "heading:N", sort=alt.EncodingSortField("layer", "min"), header=alt.Header(labelFontWeight="normal")
            ),
            spacing=_SPACING,
            title=alt.Title(model, fontSize=TYPE + 1, fontWeight="bold", offset=2),
        )
        for model in named(points[["model"]].drop_duplicates())["model"]
    ]

    def layout(room: int) -> Changes:
        columns = 5 if room > 400 else 3
        side = room // columns - _SPACING - 2
        sizes = {"columns": columns, "spec.width": side, "spec.height": side}
        each = {f"vconcat.{at}.{name}": size for at in range(len(rows)) for name, size in sizes.items()}
        return {**each, **_framed(room, points)}

    return finish(alt.vconcat(*rows), layout, {"model": "Model", "layer": "Layer", **_HEADINGS})


def _framed(room: int, points: pd.DataFrame) -> Changes:
    languages = named(points[["language"]].drop_duplicates())["language"]
    return {"config.view.stroke": "#ddd", **legend_within(room, languages)}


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

    def layout(room: int) -> Changes:
        return {"width": room - 4, "height": min(room, 380), **_framed(room, points)}

    return finish(chart.add_params(picked, anything), layout, _HEADINGS | {name: name.capitalize() for name in shown})
