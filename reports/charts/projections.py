"""Draw UMAP projections of sentences' hidden states as scatter plots, coloured by language.

The input has a row for each sentence in each *picture*: one projection, of one layer of one model. Translations of a
sentence share its `id`. A *group* is a named set of languages that were projected together.

`room` is the available width in pixels, and a `layout` returns the changes that fit the chart into it.
"""

import altair as alt
import pandas as pd

from probestore.reports.charts.layout import FONT_SIZE, WIDE_ROOM, Changes, fit_legend, repeat_changes
from probestore.reports.charts.style import Chart, Colours, encode_colour_and_shape, finish_chart, inline_data
from probestore.reports.labels import with_display_names

PICTURE_KEYS = ["corpus", "group", "model", "pooling", "layer"]  # The columns that tell pictures apart.
_HEADINGS = {"language": "Language", "x": "x", "y": "y"}

# In pixels.
_PICTURE_GAP = 6
_MAX_PICTURE_HEIGHT = 380
# Points' areas, in square pixels.
_SMALL_POINT = 8
_LARGE_POINT = 36
_CLICKED_POINT = 200


def scale_to_unit_square(points: pd.DataFrame) -> pd.DataFrame:
    """Scale each picture's `x` and `y` to [0, 1], since UMAP's axes have no units."""
    pictures = points.groupby([name for name in PICTURE_KEYS if name in points])[["x", "y"]]
    low = pictures.transform("min")
    high = pictures.transform("max")
    # If all of a picture's points coincide, they go in the middle.
    scaled = ((points[["x", "y"]] - low) / (high - low)).fillna(0.5)
    return points.assign(x=scaled["x"], y=scaled["y"])


def umap_grid(points: pd.DataFrame, *, colours: Colours = None) -> Chart:
    """Draw small UMAP pictures, with a row for each model and a picture for each of its layers in `points`.

    Parameters
    ----------
    points
        The table `umap` from `Store.table`, for one group and pooling.
    colours
        CSS colours for some or all of the languages, by their names as shown.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.reports import charts
    >>> points = pd.DataFrame({"language": ["eng", "swa"], "id": "1", "x": [0.3, 4.1], "y": [2.0, 1.2]})
    >>> chart = charts.umap_grid(points.assign(model="bert", layer=2), colours={"Swahili": "teal"})
    >>> len(chart.vconcat)  # A row for each model.
    1
    """
    scatter = _draw_scatter(points, ["model", "layer"], colours, _SMALL_POINT)
    scatter = scatter.transform_calculate(heading="'Layer ' + datum.layer")
    model_rows = []
    for model in with_display_names(points[["model"]].drop_duplicates())["model"]:
        of_model = scatter.transform_filter(alt.FieldEqualPredicate(field="model", equal=model))
        header = alt.Header(labelFontWeight="normal")
        by_layer = alt.Facet("heading:N", sort=alt.EncodingSortField("layer", "min"), header=header)
        title = alt.Title(model, fontSize=FONT_SIZE + 1, fontWeight="bold", offset=2)
        model_rows.append(of_model.facet(by_layer, spacing=_PICTURE_GAP, title=title))

    def layout(room: int) -> Changes:
        columns = 5 if room > WIDE_ROOM else 3
        side = room // columns - _PICTURE_GAP - 2
        sizes = {"columns": columns, "spec.width": side, "spec.height": side}
        return {**repeat_changes("vconcat", len(model_rows), sizes), **_frame_and_legend(room, points)}

    return finish_chart(alt.vconcat(*model_rows), layout, {"model": "Model", "layer": "Layer", **_HEADINGS})


def umap_points(points: pd.DataFrame, *, colours: Colours = None) -> Chart:
    """Draw one large UMAP picture. A click on a point highlights its translations.

    Parameters
    ----------
    points
        The table `umap` from `Store.table`, for one group, model, pooling and layer. If it has a column `text`,
        hovering over a point shows that.
    colours
        CSS colours for some or all of the languages, by their names as shown.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.reports import charts
    >>> points = pd.DataFrame({"language": ["eng", "swa"], "id": "1", "x": [0.3, 4.1], "y": [2.0, 1.2]})
    >>> chart = charts.umap_points(points.assign(layer=2, text=["Hello", "Habari"]))
    >>> type(chart).__name__
    'Chart'
    """
    details = ["id", "text"] if "text" in points else ["id"]
    # Both select the clicked sentence's id. Before any click, the first matches no point and the second matches all.
    clicked = alt.selection_point("picked", fields=["id"], empty=False)
    clicked_or_all = alt.selection_point("anything", fields=["id"])
    opacity = alt.when(clicked).then(alt.value(1)).when(clicked_or_all).then(alt.value(0.7)).otherwise(alt.value(0.15))
    chart = _draw_scatter(points, details, colours, _LARGE_POINT).encode(
        opacity=opacity,
        size=alt.when(clicked).then(alt.value(_CLICKED_POINT)).otherwise(alt.value(_LARGE_POINT)),
        tooltip=[alt.Tooltip(f"{name}:N", title=name.capitalize()) for name in ("language", *details)],
    )

    def layout(room: int) -> Changes:
        return {"width": room - 4, "height": min(room, _MAX_PICTURE_HEIGHT), **_frame_and_legend(room, points)}

    headings = _HEADINGS | {name: name.capitalize() for name in details}
    return finish_chart(chart.add_params(clicked, clicked_or_all), layout, headings)


def _draw_scatter(points: pd.DataFrame, extra_columns: list[str], colours: Colours, point_size: int) -> Chart:
    """Draw the points by language, with `extra_columns` kept in the chart's data."""
    # Sorting by id mixes the languages, so that none is drawn over all the others.
    rows = with_display_names(scale_to_unit_square(points)).sort_values("id", kind="stable")
    colour, shape = encode_colour_and_shape("language", sorted(rows["language"].unique()), colours)
    scale = alt.Scale(domain=[-0.04, 1.04], nice=False)
    chart = alt.Chart(inline_data(rows[["x", "y", "language", *extra_columns]]))
    chart = chart.mark_point(filled=True, size=point_size, opacity=0.7)
    return chart.encode(alt.X("x:Q", axis=None, scale=scale), alt.Y("y:Q", axis=None, scale=scale), colour, shape)


def _frame_and_legend(room: int, points: pd.DataFrame) -> Changes:
    """Return the changes that frame each picture, and fit the legend of languages into `room`."""
    languages = with_display_names(points[["language"]].drop_duplicates())["language"]
    return {"config.view.stroke": "#ddd", **fit_legend(room, languages)}
