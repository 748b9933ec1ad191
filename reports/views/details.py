"""Views for an analysis that has many results for one model and language, such as one for each feature."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from probestore.declarations.views import Details, LayerMap
from probestore.reports import charts, tables
from probestore.reports.content import Block, Panel
from probestore.reports.views.shown import Shown, draw, present_in

_SKIPPED = "skipped"


@draw.register
def layer_map(view: LayerMap, shown: Shown) -> Iterator[Block]:
    if view.down not in shown.results:
        return
    chart = partial(charts.layer_map, down=view.down, declaration=shown.declaration)
    panels = [
        Panel(options | {"Score": shown.words(metric)}, partial(chart, rows, metric), about=rows)
        for options, rows in shown.parts(shown.results, "model", "language", keeping=[view.down])
        for metric in present_in(rows[rows["split"] == "test"], view.metrics)
    ]
    yield Block(view.title, shown.caption(view.caption), panels)


@draw.register
def details(view: Details, shown: Shown) -> Iterator[Block]:
    if (facts := shown.table(view.table)) is None:
        return
    keys = [name for name in shown.declaration.dimension_names if name in facts]
    further = [name for name in facts if name not in (*keys, *shown.best, _SKIPPED)]
    best = shown.best.assign(**{name: "" for name in keys if name not in shown.best})
    described = best[best["metric"].isin(view.metrics)].merge(facts[[*keys, *further]], on=keys)
    panels = [
        Panel(options, table=tables.detailed(rows, view.down, view.metrics, further, shown.declaration), about=rows)
        for options, rows in shown.parts(described, "model", "language", keeping=[view.down])
        if len(rows)
    ]
    yield Block(view.title, shown.caption(view.caption), panels)
    # An earlier run with a lower threshold may have scored it.
    is_scored = pd.MultiIndex.from_frame(facts[keys]).isin(pd.MultiIndex.from_frame(best[keys]))
    skipped = facts[(facts[_SKIPPED] != "") & ~is_scored]
    panels = [
        Panel(options, table=tables.plain(rows, [view.down, *further, _SKIPPED], shown.declaration), about=rows)
        for options, rows in shown.parts(skipped, keeping=[view.down, "pooling"])
        if len(rows)
    ]
    yield Block("Skipped", "These have too few examples, or too few values, to probe.", panels)
