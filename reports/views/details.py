"""Build the report's figures for an analysis with many results for each model and language.

An example is morphology, which has a result for each feature. In both views here, `view.down` names the dimension that
tells those results apart.

A *view* is an analysis's request for a kind of figure, and `inputs` holds that analysis's results. A *block* is a
numbered figure of the report. Its menus choose among its *panels*, each a chart or a table. `split_by_variant` splits
rows by the menus' choices, such as the corpus and the pooling.
"""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from probestore.declarations.views import Details, LayerMap
from probestore.reports import charts, tables
from probestore.reports.content import Block, Panel
from probestore.reports.views.view_inputs import ViewInputs, build_blocks, metrics_present_in

_SKIPPED = "skipped"  # The column that says why a feature was not probed, or is "".


@build_blocks.register
def layer_map_blocks(view: LayerMap, inputs: ViewInputs) -> Iterator[Block]:
    """Yield a block with a heat map against the layers for each model, language and metric."""
    if view.down not in inputs.results:
        return
    panels = []
    for options, rows in inputs.split_by_variant(inputs.results, "model", "language", except_for=[view.down]):
        for metric in metrics_present_in(rows[rows["split"] == "test"], view.metrics):
            chart = partial(charts.layer_map, rows, metric, view.down, declaration=inputs.declaration)
            panels.append(Panel(options | {"Score": inputs.label_for(metric)}, chart, source_rows=rows))
    yield Block(view.title, inputs.fill_caption(view.caption), panels)


@build_blocks.register
def details_blocks(view: Details, inputs: ViewInputs) -> Iterator[Block]:
    """Yield tables of the best scores beside their descriptions, and then tables of what the analysis skipped.

    The descriptions are the analysis's stored table that `view.table` names, with a row for each feature, say.
    """
    descriptions = inputs.read_table(view.table)
    if descriptions is None:
        return
    keys = [name for name in inputs.declaration.dimension_names if name in descriptions]
    extra_columns = [name for name in descriptions if name not in (*keys, *inputs.best, _SKIPPED)]
    best = inputs.best.assign(**{name: "" for name in keys if name not in inputs.best})

    described_scores = best[best["metric"].isin(view.metrics)].merge(descriptions[keys + extra_columns], on=keys)
    panels = []
    for options, rows in inputs.split_by_variant(described_scores, "model", "language", except_for=[view.down]):
        if len(rows):
            table = tables.details_table(rows, view.down, view.metrics, extra_columns, inputs.declaration)
            panels.append(Panel(options, table=table, source_rows=rows))
    yield Block(view.title, inputs.fill_caption(view.caption), panels)

    # A feature that the last run skipped as too rare may still have scores, from an earlier run that required fewer
    # examples. It is then not listed as skipped.
    has_scores = pd.MultiIndex.from_frame(descriptions[keys]).isin(pd.MultiIndex.from_frame(best[keys]))
    skipped = descriptions[(descriptions[_SKIPPED] != "") & ~has_scores]
    panels = []
    for options, rows in inputs.split_by_variant(skipped, except_for=[view.down, "pooling"]):
        if len(rows):
            table = tables.distinct_rows_table(rows, [view.down, *extra_columns, _SKIPPED], inputs.declaration)
            panels.append(Panel(options, table=table, source_rows=rows))
    yield Block("Skipped", "These have too few examples, or too few values, to probe.", panels)
