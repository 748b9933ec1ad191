"""Where K-Means put each language's sentences."""

from collections.abc import Iterator
from functools import partial

from probestore.declarations.views import Clusters
from probestore.reports import charts, tables, text_samples
from probestore.reports.content import Block, Panel, parts
from probestore.reports.views.shown import Shown, draw

_CLUSTERING = ["corpus", "group", "model", "pooling"]


@draw.register
def clusters(view: Clusters, shown: Shown) -> Iterator[Block]:
    confusions = shown.table("confusion", best=True)
    if confusions is None:
        return
    marks, panels = shown.best[shown.best["metric"].isin(["language_f1", "unknown_rate"])], []
    for options, rows in parts(confusions, *_CLUSTERING):
        own = marks.merge(rows[_CLUSTERING].head(1))
        panels += [
            Panel(options, partial(charts.cluster_confusion, rows), about=rows),
            Panel(options, table=tables.listed(own, shown.declaration), about=rows),
        ]
    yield Block("Each language at the last layer", "Clusters are named by their best match.", panels)
    if not shown.text:
        return
    strays, sentences = shown.table("strays", best=True), shown.table("sentences")
    if strays is not None and len(strays):
        panels = [
            Panel(options, table=text_samples.strays(rows, sentences), about=rows)
            for options, rows in parts(strays, *_CLUSTERING)
        ]
        caption = "A sample of sentences that fell in another language's cluster, at the last layer."
        yield Block("Strays and their nearest neighbours", caption, panels)
