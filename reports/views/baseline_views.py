"""Build the report's charts that draw a baseline like one more model, so that the two share a scale.

A *view* is an analysis's request for a kind of figure, and `inputs` holds that analysis's results. A *block* is a
numbered figure of the report, whose menus choose among its *panels*.
"""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from probestore.declarations.views import BesideBaseline, Categories
from probestore.reports.content import Block
from probestore.reports.views.score_views import make_interval_panels
from probestore.reports.views.view_inputs import ViewInputs, build_blocks

_BASELINE_COLOUR = "#777777"


@build_blocks.register
def beside_baseline_blocks(view: BesideBaseline, inputs: ViewInputs) -> Iterator[Block]:
    """Yield the chart of a metric and its baseline, with a row for each language."""
    inputs = _with_baseline_as_model(inputs, view.metric)
    yield Block(
        view.title, f"{view.caption} With 95% intervals.", make_interval_panels(inputs, inputs.best, [view.metric])
    )


@build_blocks.register
def categories_blocks(view: Categories, inputs: ViewInputs) -> Iterator[Block]:
    """Yield the chart of a metric and its baseline by category, for each column of categories."""
    if "category" not in inputs.best:
        return
    inputs = _with_baseline_as_model(inputs, view.metric)
    panels = []
    for column, rows in inputs.best.groupby("column", sort=False):
        for panel in make_interval_panels(inputs, rows, [view.metric], down="category", panel="language"):
            panels.append(replace(panel, options=panel.options | {"Column": str(column)}))
    yield Block(view.title, view.caption, panels)


def _with_baseline_as_model(inputs: ViewInputs, metric: str) -> ViewInputs:
    """Return inputs whose best rows are those of `metric`, and those of its first baseline under a model's name."""
    baseline = inputs.declaration.metric(metric).baselines[0]
    label = inputs.label_for(baseline)
    best = inputs.best
    baseline_rows = best[best["metric"] == baseline].assign(model=label, metric=metric)
    # Each model's result repeats the baseline.
    keys = [name for name in (*inputs.declaration.dimension_names, "column", "category") if name in best]
    rows = pd.concat([best[best["metric"] == metric], baseline_rows.drop_duplicates(keys)], ignore_index=True)
    return replace(inputs, best=rows, colours={**(inputs.colours or {}), label: _BASELINE_COLOUR})
