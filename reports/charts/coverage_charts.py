"""Draw the languages that a model was trained on, or "covers", on a map and in a family tree.

The input tables come from `api.coverage`. All sizes are in pixels, and `room` is the available width.
"""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import altair as alt
import pandas as pd

from probestore.common.errors import UnknownNameError
from probestore.reports.charts.layout import Changes, max_text_width
from probestore.reports.charts.style import BLUE, GREY, Chart, finish_chart, inline_data, make_layer, stack_layers

_MAP_HEADINGS = {"country": "Country", "covered": "Covered", "spoken": "Spoken", "share": "Share", "names": "Languages"}
_NONE_COVERED = "None covered"
_NO_DATA = "No data"
_UNSHADED_FILLS = {_NONE_COVERED: "white", _NO_DATA: "#b8b0a2"}
_MAX_AFRICA_WIDTH = 285
# Each map's height as a multiple of its width.
_WORLD_ASPECT = 0.47
_AFRICA_ASPECT = 1.08

_LINE_HEIGHT = 14
# The indents of the tree's trunk, of its branches' names, and of its languages.
_TRUNK_X = 4
_BRANCH_X = 16
_LANGUAGE_X = 26
_COVERED = "In training"
_NOT_COVERED = "Left out"


def coverage_map(
    countries: pd.DataFrame,
    shapes: pd.DataFrame,
    *,
    share: bool = False,
    world: bool = False,
    beside: pd.DataFrame | None = None,
) -> Chart:
    """Draw a map that shades each country by how many of its languages a model was trained on.

    Parameters
    ----------
    countries
        The table `countries` from `api.coverage` or `Store.table`, for one model.
    shapes
        The table `shapes` from the same source, which holds the countries' outlines.
    share
        Shade by the share of the country's living languages, rather than by their number.
    world
        Draw the world, rather than Africa.
    beside
        The table `countries` for several models, to give all their maps the same scale.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.reports import charts
    >>> kenya = {"country": "Kenya", "in_africa": True, "covered": 1, "spoken": 50, "share": 0.02, "names": "Swahili"}
    >>> shapes = pd.DataFrame({"topojson": ['{"type": "Topology"}']})  # Really api.coverage(...)["shapes"].
    >>> chart = charts.coverage_map(pd.DataFrame([kenya]), shapes, share=True)
    >>> type(chart).__name__
    'LayerChart'
    """
    rows = _select_region(countries, world)
    rows_for_scale = rows if beside is None else _select_region(beside, world)

    tooltips = [alt.Tooltip(f"{name}:N", title=heading) for name, heading in _MAP_HEADINGS.items() if name != "share"]
    outline = {"type": "geoshape", "stroke": "#888", "strokeWidth": 0.4}
    layers = []
    # Glottolog places no living language in some territories, such as Hong Kong, so nothing is known of them.
    rows = rows.assign(unshaded=None)
    rows.loc[rows["covered"] == 0, "unshaded"] = _NONE_COVERED
    rows.loc[(rows["covered"] == 0) & (rows["spoken"] == 0), "unshaded"] = _NO_DATA
    reasons = [reason for reason in _UNSHADED_FILLS if (rows["unshaded"] == reason).any()]
    if reasons:
        legend = alt.Legend(symbolType="square", symbolStrokeColor="#888", symbolStrokeWidth=0.6)
        scale = alt.Scale(domain=reasons, range=[_UNSHADED_FILLS[reason] for reason in reasons])
        fill = alt.Fill("unshaded:N", title=None, scale=scale, legend=legend)
        layers.append(make_layer("datum.unshaded", outline, fill=fill, tooltip=tooltips))
    if rows["covered"].any():
        shade = _encode_coverage(rows_for_scale, share)
        layers.append(make_layer("datum.covered > 0", outline, color=shade, tooltip=tooltips))

    fields = [*_MAP_HEADINGS, "unshaded"]
    by_country = alt.LookupData(inline_data(rows[fields]), "country", fields)
    chart = stack_layers(
        *layers,
        data=_parse_shapes(shapes["topojson"].iloc[0]),
        transform=[{"lookup": "properties.name", "from": by_country}],
        projection={"type": "equalEarth"},
    )

    def layout(room: int) -> Changes:
        if world:
            return {"width": room, "height": round(room * _WORLD_ASPECT)}
        width = min(room, _MAX_AFRICA_WIDTH)
        return {"width": width, "height": round(width * _AFRICA_ASPECT)}

    return finish_chart(chart, layout, _MAP_HEADINGS)


@lru_cache(maxsize=1)
def _parse_shapes(topojson: str) -> dict[str, Any]:
    """Return the countries' outlines as Vega-Lite data. All of a report's maps use the same ones."""
    return {"values": json.loads(topojson), "format": {"type": "topojson", "feature": "countries"}}


def _select_region(countries: pd.DataFrame, world: bool) -> pd.DataFrame:
    if world:
        return countries[countries["country"] != "Antarctica"]
    return countries[countries["in_africa"]]


def _encode_coverage(countries: pd.DataFrame, share: bool) -> alt.Color:
    """Encode the share or the number of covered languages as a shade, on a scale up to the highest in `countries`."""
    if share:
        scale = alt.Scale(scheme="blues", domain=[0, max(float(countries["share"].max()), 0.01)])
        return alt.Color("share:Q", title="Share covered", scale=scale, legend=alt.Legend(format=".0%"))
    scale = alt.Scale(scheme="blues", domain=[0, max(float(countries["covered"].max()), 1)])
    return alt.Color("covered:Q", title="Languages covered", scale=scale, legend=alt.Legend(format="d", tickMinStep=1))


def family_tree(tree: pd.DataFrame, family: str) -> Chart:
    """Draw one language family's branches, with the languages that a model was trained on and those left out.

    Parameters
    ----------
    tree
        The table `tree` from `api.coverage` or `Store.table`, for one model.
    family
        The family's name in Glottolog, such as `Indo-European`.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.reports import charts
    >>> tree = pd.DataFrame({"name": ["Swahili", "Zulu"], "covered": [True, False]})
    >>> tree = tree.assign(family="Atlantic-Congo", branch="Bantu", others=0)
    >>> type(charts.family_tree(tree, "Atlantic-Congo")).__name__
    'LayerChart'
    """
    rows = tree[tree["family"] == family]
    if rows.empty:
        raise UnknownNameError.with_choices("family", family, tree["family"])
    rows = rows.assign(branch=rows["branch"].replace("", "Other"))
    rows = rows.sort_values(["covered", "name"], ascending=[False, True])

    # With no scale, x and y are pixels.
    position = {"x": alt.X("x:Q", scale=None, axis=None), "y": alt.Y("y:Q", scale=None, axis=None)}
    states = [_COVERED, _NOT_COVERED]
    name_colour = alt.Color("state:N", scale=alt.Scale(domain=states, range=[BLUE, GREY]), legend=None)
    dot_fill = alt.Fill("state:N", scale=alt.Scale(domain=states, range=[BLUE, "white"]), title=None)
    line = {"type": "rule", "color": GREY}
    heading = {"type": "text", "align": "left", "fontWeight": "bold"}
    dot = {"type": "point", "size": 40, "opacity": 1, "stroke": GREY, "strokeWidth": 1}
    name = {"type": "text", "align": "left", "dx": 7}
    chart = stack_layers(
        make_layer("isValid(datum.x2)", line, **position, x2=alt.X2("x2:Q"), y2=alt.Y2("y2:Q")),
        make_layer("datum.heading", heading, **position, text=alt.Text("heading:N")),
        make_layer("datum.name", dot, **position, fill=dot_fill),
        make_layer("datum.name", name, **position, text=alt.Text("name:N"), color=name_colour),
        resolve={"legend": {"color": "independent", "fill": "independent"}},
    )

    def layout(room: int) -> Changes:
        marks = pd.DataFrame(_place_tree(rows, family, room))
        return {"data": inline_data(marks), "width": room - 2, "height": round(marks["y"].max()) + _LINE_HEIGHT // 2}

    return finish_chart(chart, layout, {"branch": "Branch", "name": "Language", "state": "State"})


class _Branch(NamedTuple):
    """A branch of the tree. `languages` holds each language's name, and whether the model covers it."""

    heading: str
    name: str
    languages: list[tuple[str, bool]]


def _list_branches(rows: pd.DataFrame) -> list[_Branch]:
    """List a family's branches, those with the most covered languages first, then a count of the unlisted languages."""
    branches = []
    for name, members in sorted(rows.groupby("branch"), key=lambda group: -group[1]["covered"].sum()):
        languages = list(zip(members["name"], members["covered"], strict=True))
        branches.append(_Branch(f"{name} ({members['covered'].sum()})", name, languages))
    # Every row has the same `others`: the number of the family's living languages that have no row.
    unlisted = int(rows["others"].iloc[0])
    if unlisted:
        branches.append(_Branch("Not shown", "", [(f"{unlisted:,} others", False)]))
    return branches


def _place_tree(rows: pd.DataFrame, family: str, room: int) -> Iterator[dict[str, Any]]:
    """Yield a row of chart data for each line and text: the family, then each branch with its languages under it."""
    name_width = max_text_width(rows["name"]) + 18  # With its dot and a gap.
    names_per_line = max(1, (room - _LANGUAGE_X) // name_width)
    y = _LINE_HEIGHT / 2
    yield {"x": 0, "y": y, "heading": f"{family} ({rows['covered'].sum()})"}
    for branch in _list_branches(rows):
        branch_y = y + 1.4 * _LINE_HEIGHT
        yield {"x": _TRUNK_X, "y": _LINE_HEIGHT, "x2": _TRUNK_X, "y2": branch_y}
        yield {"x": _TRUNK_X, "y": branch_y, "x2": _BRANCH_X - 4, "y2": branch_y}
        yield {"x": _BRANCH_X, "y": branch_y, "heading": branch.heading}
        for index, (name, is_covered) in enumerate(branch.languages):
            line, column = divmod(index, names_per_line)
            x = _LANGUAGE_X + column * name_width
            y = branch_y + (line + 1) * _LINE_HEIGHT
            state = _COVERED if is_covered else _NOT_COVERED
            yield {"x": x, "y": y, "branch": branch.name, "name": name, "state": state}
