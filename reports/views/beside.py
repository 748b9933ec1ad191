"""Build the report's figures that set an analysis of a probing task, such as erasure, beside that task's own scores.

A *view* is an analysis's request for a kind of figure, and `inputs` holds that analysis's results. Their column `OF`
names the probing task. A *block* is a numbered figure of the report. Its menus choose among its *panels*, each a chart
or a table. `split_by_variant` splits rows by the menus' choices, such as the corpus and the pooling.
"""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from probestore.common.errors import join_names
from probestore.declarations.dimensions import OF
from probestore.declarations.views import BesideProbe
from probestore.reports import charts, tables
from probestore.reports.content import Block, Options, Panel
from probestore.reports.labels import display_name_of, label_for
from probestore.reports.probe_scores import ProbeScores, find_probe_scores, with_probe_scores
from probestore.reports.views.score_views import describe_bands
from probestore.reports.views.view_inputs import ViewInputs, build_blocks
from probestore.store.query import Reader


@build_blocks.register
def beside_probe_blocks(view: BesideProbe, inputs: ViewInputs) -> Iterator[Block]:
    """Yield the curves of both scores by layer, and a table of them, unless there is no store to read probes from."""
    inputs.require_columns(OF.name, "model", "language", "layer")
    if inputs.store is None:
        return
    yield _build_curves_block(view, inputs, inputs.store)

    on_test = inputs.results[inputs.results["split"] == "test"]
    panels = []
    for options, rows in inputs.split_by_variant(on_test, "model", "language"):
        rows_with_probe, declaration = with_probe_scores(inputs.store, rows, inputs.declaration)
        panels.append(Panel(options, table=tables.summary_table(rows_with_probe, declaration), source_rows=rows))
    yield Block("Every layer", "On test.", panels)


def _build_curves_block(view: BesideProbe, inputs: ViewInputs, store: Reader) -> Block:
    """Build the block of curves. Where no probe is stored, it has only the analysis's curves, and says so."""
    panels = []
    models_without_probe: dict[str, list[str]] = {}  # By task.
    has_any_probe = False
    train_sizes_differ = False
    for options, rows in inputs.split_by_variant(inputs.results):
        probe = find_probe_scores(store, rows, inputs.declaration)
        unprobed = rows
        if probe:
            has_any_probe = True
            unprobed = rows[~rows["model"].isin(probe.rows["model"])]
            train_sizes_differ |= probe.has_other_train_size(rows)
            panels += _make_paired_panels(view, inputs, options, rows, probe)
        else:
            chart = partial(
                charts.layer_curves, rows, view.metric, colours=inputs.colours, declaration=inputs.declaration
            )
            panels.append(Panel(options, chart, source_rows=rows))
        for model in unprobed["model"].unique():
            models_without_probe.setdefault(rows[OF.name].iloc[0], []).append(display_name_of("model", model))

    caption = "On test, with the probe's score first." if has_any_probe else "On test."
    caption += describe_bands(inputs.results)
    if train_sizes_differ:
        caption += " Some of the probes were trained on another number of sentences."
    for task, models in models_without_probe.items():
        caption += f" No probe is stored for {task} that matches these results of {join_names(models)}."
    if models_without_probe:
        caption += " “probestore analyse” adds one, from extracted vectors."
    return Block(view.title, caption, panels)


def _make_paired_panels(
    view: BesideProbe, inputs: ViewInputs, options: Options, rows: pd.DataFrame, probe: ProbeScores
) -> list[Panel]:
    """Make a panel for each of the probe's metrics, with its curves beside those of the analysis's `rows`."""
    panels = []
    for probe_metric in probe.metrics:
        chart = partial(
            charts.beside_probe,
            rows,
            view.metric,
            probe.rows,
            probe_metric,
            colours=inputs.colours,
            declaration=inputs.declaration,
            probing=probe.declaration,
        )
        choice = {"Probe's score": label_for(probe_metric, probe.declaration)}
        panels.append(Panel(options | choice, chart, source_rows=rows))
    return panels
