"""Maps, family trees and counts of the languages that models were trained on."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from probestore.declarations.views import Maps
from probestore.reports import charts, tables
from probestore.reports.content import Block, Panel, parts, table_block
from probestore.reports.labels import named, varying, words
from probestore.reports.views.shown import Shown, draw


@draw.register
def maps_and_trees(view: Maps, shown: Shown) -> Iterator[Block]:
    found: dict[str, pd.DataFrame] = {name: shown.table(name) for name in ("countries", "shapes", "tree", "languages")}
    maps, trees = [], []
    for options, countries in parts(found["countries"], "model"):
        # A model with most of its languages in Africa opens on Africa.
        african = countries.groupby("in_africa")["covered"].sum().idxmax()
        for region in ("Africa", "World") if african else ("World", "Africa"):
            chart = partial(
                charts.coverage_map, countries, found["shapes"], world=region == "World", beside=found["countries"]
            )
            maps += [
                Panel(options | {"Region": region}, partial(chart, share=name == "share"), about=countries, name=name)
                for name in ("count", "share")
            ]
    for options, tree in parts(found["tree"], "model"):
        sizes = (
            tree[tree["branch"] != ""].groupby("family")["covered"].sum().sort_values(ascending=False, kind="stable")
        )
        trees += [
            Panel(options | {"Family": name}, partial(charts.family_tree, tree, name), about=tree)
            for name in sizes.index
        ]
    counts = [
        Panel({"By": words(level)}, table=tables.coverage_counts(shown.results, level))
        for level in ("family", "branch", "region")
    ]
    languages = found["languages"]
    blocks = [
        Block(
            "Maps", "Covered languages in each country: their number, and their share of its living languages.", maps
        ),
        Block("Family tree", "Families are Glottolog's; branches are model-labelled.", trees),
        Block("Counts", "Languages in training. Regions are Glottolog's macroareas.", counts),
        table_block(
            "Seen and unseen", "Every language that one of the models covers.", tables.seen_and_unseen(languages)
        ),
    ]
    if len(noted := named(languages[languages["note"] != ""].drop(columns="language"))):
        table = noted[[*varying(noted, ["model"]), "name", "note"]].rename(columns=words)
        blocks.append(table_block("Codes that needed a decision", "How each was placed, or that it was not.", table))
    yield from blocks
