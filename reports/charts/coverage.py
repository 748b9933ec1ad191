"""Maps and family trees of a model's languages."""

import json
from functools import lru_cache
from typing import Any

import altair as alt
import pandas as pd

from probestore.errors import UnknownNameError
from probestore.reports.charts.style import GREY, PALETTE, Chart, finish, inline

_NAMES_A_LINE = 5
_LINE_HEIGHT, _NAME_WIDTH, _BRANCH_X, _LEAF_X = 18, 124, 150, 320


@lru_cache(maxsize=1)
def _shapes(topojson: str) -> dict[str, Any]:
    return {"values": json.loads(topojson), "format": {"type": "topojson", "feature": "countries"}}


def coverage_map(countries: pd.DataFrame, shapes: pd.DataFrame, *, share: bool = False, world: bool = False) -> Chart:
    """How many of each country's languages a model covers.

    Parameters
    ----------
    countries, shapes
        The tables of those names from `api.coverage` or `Store.table`; `countries` for one model.
    share
        Colour by the share of the country's living languages, rather than by their number.
    world
        Draw the world, rather than Africa.
    """
    rows = countries[countries["country"] != "Antarctica"] if world else countries[countries["in_africa"]]
    fields = ["country", "covered", "spoken", "share", "names"]
    field, title = ("share", "Share covered") if share else ("covered", "Languages covered")
    top = max(float(rows[field].max()), 0.01 if share else 1)
    legend = alt.Legend(orient="bottom", **{"format": ".0%"} if share else {"format": "d", "tickMinStep": 1})
    shade = alt.Color(f"{field}:Q", title=title, scale=alt.Scale(scheme="blues", domain=[0, top]), legend=legend)
    chart = (
        alt.Chart(_shapes(shapes["topojson"].iloc[0]))
        .transform_lookup(
            "properties.name", alt.LookupData(inline(rows[fields].fillna({"share": 0})), "country", fields)
        )
        .transform_filter("isValid(datum.country)")
        .mark_geoshape(stroke="#888", strokeWidth=0.4)
        .encode(
            color=alt.when("datum.covered > 0").then(shade).otherwise(alt.value("white")),
            tooltip=[
                alt.Tooltip("country:N", title="Country"),
                alt.Tooltip("covered:Q", title="Covered"),
                alt.Tooltip("spoken:Q", title="Spoken"),
                alt.Tooltip("names:N", title="Languages"),
            ],
        )
    )
    return finish(chart.project("equalEarth").properties(width=760 if world else 400, height=360 if world else 430))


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
    leaves, branches, line = [], [], 0.5
    for name, own in sorted(rows.groupby("branch"), key=lambda pair: -pair[1]["covered"].sum()):
        branches.append({"y": line, "text": f"{name} ({own['covered'].sum()})"})
        for at, leaf in enumerate(own.itertuples()):
            place = {"x": _LEAF_X + at % _NAMES_A_LINE * _NAME_WIDTH, "y": line + at // _NAMES_A_LINE}
            leaves.append(place | {"text": leaf.name, "state": "In training" if leaf.covered else "Left out"})
        line += (len(own) - 1) // _NAMES_A_LINE + 1.5
    if others := int(rows["others"].iloc[0]):
        branches.append({"y": line, "text": "Not shown"})
        leaves.append({"x": _LEAF_X, "y": line, "text": f"{others:,} others", "state": "Left out"})
        line += 1
    return _draw_tree(f"{family} ({rows['covered'].sum()})", pd.DataFrame(branches), pd.DataFrame(leaves), line)


def _draw_tree(root: str, branches: pd.DataFrame, leaves: pd.DataFrame, lines: float) -> Chart:
    middle, width = (branches["y"].min() + branches["y"].max()) / 2, _LEAF_X + _NAMES_A_LINE * _NAME_WIDTH
    stem = _BRANCH_X - 18
    edges = [(stem, branches["y"].min(), stem, branches["y"].max()), (stem - 8, middle, stem, middle)]
    edges += [(stem, y, _BRANCH_X - 5, y) for y in branches["y"]]
    x = alt.X("x:Q", axis=None, scale=alt.Scale(domain=[0, width], nice=False))
    y = alt.Y("y:Q", axis=None, scale=alt.Scale(domain=[lines, 0], nice=False))
    states = ["In training", "Left out"]
    ink = alt.Color("state:N", scale=alt.Scale(domain=states, range=[PALETTE[0], GREY]), legend=None)
    fill = alt.Fill("state:N", scale=alt.Scale(domain=states, range=[PALETTE[0], "white"]), title=None)
    names = alt.Chart(inline(leaves)).encode(x, y)
    chart = alt.layer(
        alt.Chart(inline(pd.DataFrame(edges, columns=["x", "y", "x2", "y2"])))
        .mark_rule(color=GREY)
        .encode(x, y, x2="x2:Q", y2="y2:Q"),
        alt.Chart(inline(pd.DataFrame([{"x": stem - 12, "y": middle, "text": root}])))
        .mark_text(align="right", fontSize=12, fontWeight="bold")
        .encode(x, y, text="text:N"),
        alt.Chart(inline(branches.assign(x=_BRANCH_X)))
        .mark_text(align="left", fontSize=12, fontWeight="bold", limit=_LEAF_X - _BRANCH_X - 10)
        .encode(x, y, text="text:N"),
        names.mark_point(size=55, opacity=1, stroke=GREY, strokeWidth=1).encode(fill.legend(orient="top")),
        names.mark_text(align="left", dx=8, fontSize=11, limit=_NAME_WIDTH - 16).encode(
            ink, text="text:N", tooltip="text:N"
        ),
    )
    chart = chart.resolve_legend(color="independent", fill="independent")
    return finish(chart.properties(width=width, height=round(lines * _LINE_HEIGHT)))
