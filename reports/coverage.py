"""The report's section on language coverage, which can also stand alone."""

from functools import partial

import pandas as pd

from probestore.reports import charts, tables
from probestore.reports.content import Block, Panel, Section, parts, table_block
from probestore.reports.labels import TASKS, named, varying, words


def coverage_section(found: dict[str, pd.DataFrame]) -> Section:
    maps, trees = [], []
    for options, countries in parts(found["countries"], "model"):
        # A model with most of its languages in Africa opens on Africa.
        african = countries.groupby("in_africa")["covered"].sum().idxmax()
        for region in ("Africa", "World") if african else ("World", "Africa"):
            draw = partial(charts.coverage_map, countries, found["shapes"], world=region == "World")
            maps += [
                Panel(options | {"Region": region}, partial(draw, share=name == "share"), name=name)
                for name in ("count", "share")
            ]
    for options, tree in parts(found["tree"], "model"):
        sizes = (
            tree[tree["branch"] != ""].groupby("family")["covered"].sum().sort_values(ascending=False, kind="stable")
        )
        trees += [
            Panel(options | {"Family": name}, partial(charts.family_tree, tree, name)) for name in sizes.index[:4]
        ]
    counts = [
        Panel({"By": words(level)}, table=tables.coverage_counts(found["scores"], level))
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
    reading = "Which languages each model was trained on, by its makers' list. A list says nothing of how much text."
    return Section("coverage", TASKS["coverage"], [reading], [block for block in blocks if block.panels])
