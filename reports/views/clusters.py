"""Build the report's figures of which K-Means cluster each language's sentences fell in.

- A *view* is an analysis's request for a kind of figure, and `inputs` holds that analysis's results.
- A *block* is a numbered figure of the report. Its menus choose among its *panels*, each a chart or a table.
- A *group* is a named set of languages that were clustered together.
- A *stray* is a sentence that fell in another language's cluster. A cluster belongs to its best-matching language.
"""

from collections.abc import Iterator
from functools import partial

from probestore.declarations.views import Clusters
from probestore.reports import charts, tables
from probestore.reports.content import Block, Panel, split_into_options
from probestore.reports.text_samples import strays_table
from probestore.reports.views.view_inputs import ViewInputs, build_blocks

_CLUSTERING_KEYS = ["corpus", "group", "model", "pooling"]  # The columns that tell one clustering from another.


@build_blocks.register
def clusters_blocks(view: Clusters, inputs: ViewInputs) -> Iterator[Block]:
    """Yield each clustering's confusion matrix with its languages' scores, and strays if text may be shown."""
    confusions = inputs.read_table("confusion", best=True)
    if confusions is None:
        return
    language_scores = inputs.best[inputs.best["metric"].isin(["language_f1", "unknown_rate"])]
    panels = []
    for options, rows in split_into_options(confusions, *_CLUSTERING_KEYS):
        scores = language_scores.merge(rows[_CLUSTERING_KEYS].head(1))
        panels.append(Panel(options, partial(charts.cluster_confusion, rows), source_rows=rows))
        panels.append(Panel(options, table=tables.breakdown_table(scores, inputs.declaration), source_rows=rows))
    yield Block("Each language at the last layer", "Clusters are named by their best match.", panels)
    if inputs.shows_text:
        yield from _build_strays_block(inputs)


def _build_strays_block(inputs: ViewInputs) -> Iterator[Block]:
    """Yield the block of sentences that fell in another language's cluster, if there are any."""
    strays = inputs.read_table("strays", best=True)
    sentences = inputs.read_table("sentences")
    if strays is None or not len(strays):
        return
    panels = []
    for options, rows in split_into_options(strays, *_CLUSTERING_KEYS):
        panels.append(Panel(options, table=strays_table(rows, sentences), source_rows=rows))
    caption = "A sample of sentences that fell in another language's cluster, at the last layer."
    yield Block("Strays and their nearest neighbours", caption, panels)
