"""Build the report's figures that need only an analysis's scores: summaries, curves, intervals and heat maps.

A *view* is an analysis's request for a kind of figure, and `inputs` holds that analysis's results. `inputs.results` has
every layer, `inputs.best` each pooling at its own best layer, and `inputs.overall_best` only the best pooling. A
*variant* is one setting of the dimensions that the report offers in menus, such as the corpus and the pooling.

A *block* is a numbered figure of the report. Its menus choose among its *panels*, each a chart or a table. A panel's
chart is a `partial`, so that it is drawn only when the report is written.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import pandas as pd

from probestore.declarations.dimensions import POOLING
from probestore.declarations.score_warnings import NO_DEV, NOT_LAST
from probestore.declarations.views import Breakdown, Intervals, LayerCurves, LayerPairs, SourceByTarget, Summary
from probestore.reports import charts, figure_facts, tables
from probestore.reports.content import Block, Options, Panel, table_block
from probestore.reports.labels import varying_columns
from probestore.reports.views.view_inputs import ViewInputs, build_blocks, metrics_present_in


@build_blocks.register
def summary_blocks(view: Summary, inputs: ViewInputs) -> Iterator[Block]:
    """Yield the table of scores at the best layer and pooling."""
    best = inputs.overall_best
    title = "At the last layer analysed" if _fell_back_to_last_layer(best) else view.title
    panels = []
    for options, rows in _split_summary(inputs):
        panels.append(Panel(options, table=tables.summary_table(rows, inputs.declaration), source_rows=rows))
    scope = figure_facts.describe_scope(best, [panel.table for panel in panels if panel.table is not None])
    caption = f"{scope.removeprefix(', ').capitalize()}." if scope else ""
    yield Block(title, caption, panels)


def _split_summary(inputs: ViewInputs) -> Iterable[tuple[Options, pd.DataFrame]]:
    """Give a table of pairs, as of similarity, a menu of corpora and kinds of pair. It has no room for such columns."""
    second_members = [dimension.name for dimension in inputs.declaration.dimensions if dimension.beside]
    if not second_members:
        return [({}, inputs.overall_best)]
    return inputs.split_by_variant(inputs.overall_best, except_for=[*second_members, POOLING.name])


def _fell_back_to_last_layer(best: pd.DataFrame) -> bool:
    """Return whether a warning says that some rows are at the last layer analysed, and not at the one intended."""
    if "warning" not in best:
        return False
    # `says` checks whether a text includes that warning: there is no dev split to choose a layer by, or the model's
    # own last layer was not analysed.
    return any(NO_DEV.says(text) or NOT_LAST.says(text) for text in best["warning"].unique())


@build_blocks.register
def layer_curves_blocks(view: LayerCurves, inputs: ViewInputs) -> Iterator[Block]:
    """Yield the curves by layer: first averaged over languages, and then for each language.

    The average is drawn only if `view.mean` asks for it, and the results are by language and have several languages.
    """
    if "layer" not in inputs.results or "model" not in inputs.results:
        return
    metrics = inputs.metrics(view.metrics)
    # The menu opens on the metric that has baselines, such as accuracy.
    main_metric = inputs.declaration.main_metric(metrics)
    metrics.sort(key=lambda name: name != main_metric)
    # The dimension whose values each get a small plot within one chart: most often the language.
    panel_dimension = inputs.declaration.panel
    if panel_dimension:
        inputs.require_columns(panel_dimension.name)

    title = view.title
    bands = describe_bands(inputs.results)
    if view.mean and panel_dimension and panel_dimension.name == "language":
        title = f"{view.title}, for each language"
        if varying_columns(inputs.results, ["language"]):
            caption = _describe_mean(inputs) + bands
            panels = _make_curve_panels(inputs, charts.mean_curves, metrics)
            yield Block(f"{view.title}, averaged over languages", caption, panels)
    caption = inputs.fill_caption(view.caption)
    if view.caption == LayerCurves.caption and not varying_columns(inputs.results, ["model"]):
        caption = ""  # The default speaks of several models.
    yield Block(title, (caption + bands).strip(), _make_curve_panels(inputs, charts.layer_curves, metrics))


def _describe_mean(inputs: ViewInputs) -> str:
    """Return the caption of the mean curves. It speaks of what is left out only if something is."""
    scored = inputs.results.filter([*inputs.declaration.variants, "model", "language", "layer"]).drop_duplicates()
    lacks_language = False
    lacks_layer = False
    for _, rows in inputs.split_by_variant(scored):
        languages_by_model = rows.groupby("model")["language"].nunique()
        languages_by_layer = rows.groupby(["model", "layer"])["language"].nunique()
        lacks_language |= bool((languages_by_model < rows["language"].nunique()).any())
        lacks_layer |= bool(languages_by_layer.lt(languages_by_model, level="model").any())

    caption = "Each language counts alike."
    if lacks_language:
        caption += " One that some model lacks is left out."
    if lacks_layer:
        caption += " A layer is drawn only if all the languages have it."
    return caption


def describe_bands(rows: pd.DataFrame) -> str:
    """Return the sentence to append to a caption of curves if the rows have intervals, and otherwise ""."""
    return " Bands are 95% intervals." if rows["low"].notna().any() else ""


def _make_curve_panels(inputs: ViewInputs, draw_curves: Callable[..., object], metrics: Sequence[str]) -> list[Panel]:
    """Make a panel for each variant and metric. Models of different depths also get one against relative depth."""
    panels = []
    for options, rows in inputs.split_by_variant(inputs.results):
        is_relative_by_axis = {"Layer": False}
        if varying_columns(rows, ["depth"]):  # The number of a model's last layer.
            is_relative_by_axis["Relative depth"] = True
        for metric in metrics_present_in(rows, metrics):
            for axis, relative in is_relative_by_axis.items():
                chart = partial(
                    draw_curves, rows, metric, relative=relative, colours=inputs.colours, declaration=inputs.declaration
                )
                panels.append(
                    Panel(options | {"Score": inputs.label_for(metric), "Axis": axis}, chart, source_rows=rows)
                )
    return panels


@build_blocks.register
def intervals_blocks(view: Intervals, inputs: ViewInputs) -> Iterator[Block]:
    """Yield the chart of the best layer's scores with their intervals."""
    inputs.require_columns("model", view.down, view.panel)
    panels = make_interval_panels(inputs, inputs.best, inputs.metrics(view.metrics), view.down, view.panel)
    yield Block(view.title, inputs.fill_caption(view.caption), panels)


def make_interval_panels(
    inputs: ViewInputs, rows: pd.DataFrame, metrics: Sequence[str], down: str = "language", panel: str = "metric"
) -> list[Panel]:
    """Make a chart of intervals for each variant of the rows. `down` and `panel` are as in `charts.intervals`."""
    draw = partial(charts.intervals, down=down, panel=panel, colours=inputs.colours, declaration=inputs.declaration)
    panels = []
    for options, part in inputs.split_by_variant(rows, except_for=(down, panel)):
        present_metrics = metrics_present_in(part, metrics)
        if present_metrics:
            panels.append(Panel(options, partial(draw, part, present_metrics), source_rows=part))
    return panels


@build_blocks.register
def breakdown_blocks(view: Breakdown, inputs: ViewInputs) -> Iterator[Block]:
    """Yield the table of one metric at the best layer, broken down by a column."""
    rows = inputs.best[inputs.best["metric"] == view.metric]
    if len(rows):
        table = tables.breakdown_table(rows, inputs.declaration, view.by)
        yield table_block(view.title, inputs.fill_caption(view.caption), table)


@build_blocks.register
def source_by_target_blocks(view: SourceByTarget, inputs: ViewInputs) -> Iterator[Block]:
    """Yield a block with a heat map, for each model and metric, of languages trained on by languages scored on."""
    inputs.require_columns("source", "language")
    panels = []
    for options, rows in inputs.split_by_variant(inputs.best, "model"):
        for metric in metrics_present_in(rows, inputs.metrics()):
            chart = partial(charts.transfer_matrix, rows, metric, declaration=inputs.declaration)
            panels.append(Panel(options | {"Score": inputs.label_for(metric)}, chart, source_rows=rows))
    yield Block("Source by target", inputs.fill_caption(view.caption), panels)


@build_blocks.register
def layer_pairs_blocks(view: LayerPairs, inputs: ViewInputs) -> Iterator[Block]:
    """Yield a block with a heat map of layers by layers for each pair of models.

    A pair is left out if each layer was compared with only one of the other model's.
    """
    inputs.require_columns("model", "other_model", "layer", "other_layer")
    panels = []
    for options, rows in inputs.split_by_variant(inputs.results, "model", "language"):
        has_full_grid = rows.groupby("layer")["other_layer"].nunique().max() > 1
        if not has_full_grid:
            continue
        for metric in metrics_present_in(rows, inputs.metrics_without_baselines()):
            chart = partial(charts.layer_pairs, rows, metric, declaration=inputs.declaration)
            panels.append(Panel(options | {"Score": inputs.label_for(metric)}, chart, source_rows=rows))
    yield Block("Layer by layer", inputs.fill_caption(view.caption), panels)
