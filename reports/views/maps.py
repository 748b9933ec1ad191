"""Build the report's maps, family trees and counts of the languages that models were trained on, or "cover".

A *view* is an analysis's request for a kind of figure, and `inputs` holds that analysis's results. The tables that are
read by name are those that `api.coverage` returns. A *block* is a numbered figure of the report. Its menus choose among
its *panels*, each a chart or a table.
"""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from probestore.declarations.views import Maps
from probestore.reports import charts, tables
from probestore.reports.content import Block, Panel, split_into_options, table_block
from probestore.reports.labels import label_for, varying_columns, with_display_names
from probestore.reports.views.view_inputs import ViewInputs, build_blocks


@build_blocks.register
def maps_blocks(view: Maps, inputs: ViewInputs) -> Iterator[Block]:
    """Yield the maps, the family trees, the counts, the list of languages, and any notes on doubtful language codes."""
    maps = _make_map_panels(inputs.read_table("countries"), inputs.read_table("shapes"))
    yield Block(
        "Maps", "Covered languages in each country: their number, and their share of its living languages.", maps
    )

    trees = _make_tree_panels(inputs.read_table("tree"))
    yield Block("Family tree", "Families are Glottolog's; branches are model-labelled.", trees)

    counts = []
    for level in ("family", "branch", "region"):
        counts.append(Panel({"By": label_for(level)}, table=tables.coverage_counts_table(inputs.results, level)))
    yield Block("Counts", "Languages in training. Regions are Glottolog's macroareas.", counts)

    languages: pd.DataFrame = inputs.read_table("languages")
    table = tables.seen_and_unseen_table(languages)
    yield table_block("Seen and unseen", "Every language that one of the models covers.", table)

    # `note` says if Glottolog, the catalogue of languages, lacks a language or has it as extinct or as a dialect, or if
    # one of the language's varieties stands in for the whole language. Otherwise it is "".
    with_notes = with_display_names(languages[languages["note"] != ""].drop(columns="language"))
    if len(with_notes):
        table = with_notes[[*varying_columns(with_notes, ["model"]), "name", "note"]].rename(columns=label_for)
        yield table_block("Codes that needed a decision", "How each was placed, or that it was not.", table)


def _make_map_panels(all_countries: pd.DataFrame, shapes: pd.DataFrame) -> list[Panel]:
    """Make maps of Africa and of the world for each model, by the number of covered languages and by their share."""
    panels = []
    for options, countries in split_into_options(all_countries, "model"):
        # The menu opens on its first region, which is Africa for a model with most of its languages there.
        is_mostly_african = countries.groupby("in_africa")["covered"].sum().idxmax()
        regions = ("Africa", "World") if is_mostly_african else ("World", "Africa")
        for region in regions:
            for measure in ("count", "share"):
                chart = partial(
                    charts.coverage_map,
                    countries,
                    shapes,
                    share=measure == "share",
                    world=region == "World",
                    beside=all_countries,
                )
                panels.append(Panel(options | {"Region": region}, chart, source_rows=countries, file_suffix=measure))
    return panels


def _make_tree_panels(all_trees: pd.DataFrame) -> list[Panel]:
    """Make a tree for each model and each family that has named branches, the best covered family first."""
    panels = []
    for options, tree in split_into_options(all_trees, "model"):
        covered_by_family = tree[tree["branch"] != ""].groupby("family")["covered"].sum()
        for family in covered_by_family.sort_values(ascending=False, kind="stable").index:
            chart = partial(charts.family_tree, tree, family)
            panels.append(Panel(options | {"Family": family}, chart, source_rows=tree))
    return panels
