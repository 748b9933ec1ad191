"""Build the report's learning curves, which any analysis gets if it was run with `--train-sentences`.

`inputs` holds that analysis's results. A *block* is a numbered figure of the report. Its menus choose among its
*panels*, each a chart or a table. A *variant* is one setting of the dimensions that the report offers in menus, such as
the corpus and the pooling.

`--train-sentences` repeats an analysis on samples of the train split, of the sizes given.
"""

from collections.abc import Iterator
from functools import partial

from probestore.declarations.dimensions import TRAIN_SAMPLE
from probestore.reports import charts, tables
from probestore.reports.content import Block, Panel, table_block
from probestore.reports.labels import varying_columns
from probestore.reports.views.view_inputs import ViewInputs, metrics_present_in


def build_size_blocks(inputs: ViewInputs) -> Iterator[Block]:
    """Yield the curves for each model, those for each language, and a table. `inputs.best` has every size of train."""
    best = inputs.best
    caption = "Each size is taken at its own best layer."
    if best["low"].notna().any():
        caption += " Bands are 95% intervals, which "
        if (best["seeds"] == 1).any():
            caption += "do not cover the choice of sample with one seed."
        else:
            caption += "cover the samples too."
    yield Block("By size of train", caption, _make_curve_panels(inputs, by_language=False))
    if varying_columns(best, ["language"]):
        caption = f"Sentences differ in length between languages. {caption}"
        yield Block("Languages at each size of train", caption, _make_curve_panels(inputs, by_language=True))
    yield table_block("Every size of train", "", tables.summary_table(best, inputs.declaration), best)


def _make_curve_panels(inputs: ViewInputs, by_language: bool) -> list[Panel]:
    """Make a chart for each variant, metric and choice of axis."""
    draw = partial(
        charts.learning_curves, by_language=by_language, colours=inputs.colours, declaration=inputs.declaration
    )
    counts_items_by_axis = {"Sentences": False}
    # Only a score that is measured on train records how many labelled items train has.
    if (inputs.best["split"] == "train").all():
        counts_items_by_axis["Labelled items"] = True

    panels = []
    for options, rows in inputs.split_by_variant(inputs.best, except_for=[TRAIN_SAMPLE.name]):
        for metric in metrics_present_in(rows, inputs.metrics_without_baselines()):
            for axis, counts_items in counts_items_by_axis.items():
                chart = partial(draw, rows, metric, items=counts_items)
                panels.append(
                    Panel(options | {"Score": inputs.label_for(metric), "Axis": axis}, chart, source_rows=rows)
                )
    return panels
