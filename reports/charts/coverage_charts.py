"""Maps and family trees of a model's languages."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import altair as alt
import pandas as pd

from probestore.common.errors import UnknownNameError
from probestore.reports.charts.layout import Changes, widest
from probestore.reports.charts.style import GREY, PALETTE, Chart, finish, inline, layered, mark

_LINE, _STEM_X, _BRANCH_X, _LEAF_X = 14, 4, 16, 26  # In pixels.
_STATES = ["In training", "Left out"]


@lru_cache(maxsize=1)
def _shapes(topojson: str) -> dict[str, Any]:
    return {"values": json.loads(topojson), "format": {"type": "topojson", "feature": "countries"}}


def coverage_map(
    countries: pd.DataFrame,
    shapes: pd.DataFrame,
    *,
    share: bool = False,
    world: bool = False,
    beside: pd.DataFrame | None = None,
) -> Chart:
    """How many of each country's languages a model covers.

    Parameters
    ----------
    countries, shapes
        The tables of those names from `api.coverage` or `Store.table`; `countries` for one model.
    share
        Colour by the share of the country's living languages, rather than by their number.
    world
        Draw the world, rather than Africa.
    beside
        The `countries` of several models, whose maps then have one scale.
    """
    rows, every = (_of_region(own, world) for own in (countries, countries if beside is None else beside))
    headings = {"country": "Country", "covered": "Covered", "spoken": "Spoken", "share": "Share", "names": "Languages"}
    field, title = ("share", "Share covered") if share else ("covered", "Languages covered")
    top = max(float(every[field].max()), 0.01 if share else 1)
    legend = alt.Legend(**{"format": ".0%"} if share else {"format": "d", "tickMinStep": 1})
    shade = alt.Color(f"{field}:Q", title=title, scale=alt.Scale(scheme="blues", domain=[0, top]), legend=legend)
    key = alt.Legend(symbolType="square", symbolStrokeColor="#888", symbolStrokeWidth=0.6)
    white = alt.Fill("none:N", title=None, scale=alt.Scale(domain=["None covered"], range=["white"]), legend=key)
    tips = [alt.Tooltip(f"{name}:N", title=heading) for name, heading in headings.items() if name != "share"]
    outline = {"type": "geoshape", "stroke": "#888", "strokeWidth": 0.4}
    facts = alt.LookupData(inline(rows[list(headings)].fillna({"share": 0})), "country", list(headings))
    chart = layered(
        *([mark("datum.covered === 0", outline, fill=white, tooltip=tips)] if (rows["covered"] == 0).any() else []),
        *([mark("datum.covered > 0", outline, color=shade, tooltip=tips)] if rows["covered"].any() else []),
        data=_shapes(shapes["topojson"].iloc[0]),
        transform=[{"lookup": "properties.name", "from": facts}, {"calculate": "'None covered'", "as": "none"}],
        projection={"type": "equalEarth"},
    )

    def layout(room: int) -> Changes:
        width = room if world else min(room, 285)
        return {"width": width, "height": round(width * (0.47 if world else 1.08))}

    return finish(chart, layout, headings)


def _of_region(countries: pd.DataFrame, world: bool) -> pd.DataFrame:
    return countries[countries["country"] != "Antarctica"] if world else countries[countries["in_africa"]]


def family_tree(tree: pd.DataFrame, family: str) -> Chart:
    """One family's branches, with the languages that a model covers and those that it leaves out.

    Parameters
    ----------
    tree
        The table of that name from `api.coverage` or `Store.table`, for one model.
    family
        As Glottolog names it, such as `Indo-European`.
    """
    rows = tree[tree["family"] == family]
    if rows.empty:
        raise UnknownNameError.among("family", family, tree["family"])
    rows = rows.assign(branch=rows["branch"].replace("", "Other")).sort_values(
        ["covered", "name"], ascending=[False, True]
    )
    x, y = alt.X("x:Q", scale=None, axis=None), alt.Y("y:Q", scale=None, axis=None)
    ink = alt.Color("state:N", scale=alt.Scale(domain=_STATES, range=[PALETTE[0], GREY]), legend=None)
    fill = alt.Fill("state:N", scale=alt.Scale(domain=_STATES, range=[PALETTE[0], "white"]), title=None)
    dot = {"type": "point", "size": 40, "opacity": 1, "stroke": GREY, "strokeWidth": 1}
    chart = layered(
        mark("isValid(datum.x2)", {"type": "rule", "color": GREY}, x=x, y=y, x2=alt.X2("x2:Q"), y2=alt.Y2("y2:Q")),
        mark(
            "datum.heading",
            {"type": "text", "align": "left", "fontWeight": "bold"},
            x=x,
            y=y,
            text=alt.Text("heading:N"),
        ),
        mark("datum.name", dot, x=x, y=y, fill=fill),
        mark("datum.name", {"type": "text", "align": "left", "dx": 7}, x=x, y=y, text=alt.Text("name:N"), color=ink),
        resolve={"legend": {"color": "independent", "fill": "independent"}},
    )

    def layout(room: int) -> Changes:
        marks = pd.DataFrame(_tree_marks(rows, family, room))
        return {"data": inline(marks), "width": room - 2, "height": round(marks["y"].max()) + _LINE // 2}

    return finish(chart, layout, {"branch": "Branch", "name": "Language", "state": "State"})


def _tree_marks(rows: pd.DataFrame, family: str, room: int) -> Iterator[dict[str, Any]]:
    """The family, then each branch with its languages under it, placed in pixels."""
    branches = [
        (f"{name} ({own['covered'].sum()})", name, list(zip(own["name"], own["covered"], strict=True)))
        for name, own in sorted(rows.groupby("branch"), key=lambda pair: -pair[1]["covered"].sum())
    ]
    if others := int(rows["others"].iloc[0]):
        branches.append(("Not shown", "", [(f"{others:,} others", False)]))
    name_width = widest(rows["name"]) + 18
    a_line, y = max(1, (room - _LEAF_X) // name_width), _LINE / 2
    yield {"x": 0, "y": y, "heading": f"{family} ({rows['covered'].sum()})"}
    for heading, branch, leaves in branches:
        y += 1.4 * _LINE
        yield {"x": _STEM_X, "y": _LINE, "x2": _STEM_X, "y2": y}
        yield {"x": _STEM_X, "y": y, "x2": _BRANCH_X - 4, "y2": y}
        yield {"x": _BRANCH_X, "y": y, "heading": heading}
        for at, (name, covered) in enumerate(leaves):
            line, column = divmod(at, a_line)
            place = {"x": _LEAF_X + column * name_width, "y": y + (line + 1) * _LINE}
            yield place | {"branch": branch, "name": name, "state": _STATES[0 if covered else 1]}
        y = place["y"]
