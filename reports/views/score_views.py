"""Views that any analysis's scores can have."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pandas as pd

from probestore.declarations.score_warnings import NO_DEV, NOT_LAST
from probestore.declarations.views import Breakdown, Intervals, LayerCurves, LayerPairs, SourceByTarget, Summary
from probestore.reports import charts, facts, tables
from probestore.reports.content import Block, Panel, table_block
from probestore.reports.labels import varying
from probestore.reports.views.shown import Shown, draw, present_in


@draw.register
def summary(view: Summary, shown: Shown) -> Iterator[Block]:
    best = shown.leading
    caption = facts.scope(best).removeprefix(", ").capitalize()
    warnings = best["warning"].unique() if "warning" in best else []
    falls_back = any(kind.says(warning) for kind in (NO_DEV, NOT_LAST) for warning in warnings)
    title = "At the last layer analysed" if falls_back else view.title
    yield table_block(title, caption and f"{caption}.", tables.summary(best, shown.declaration), best)


@draw.register
def layer_curves(view: LayerCurves, shown: Shown) -> Iterator[Block]:
    if not {"layer", "model"} <= set(shown.results):
        return
    metrics, title, panel = shown.metrics(view.metrics), view.title, shown.declaration.panel
    own_score = shown.declaration.own_score(metrics)
    metrics.sort(key=lambda name: name != own_score)
    if panel:
        shown.require(panel.name)
    bands = " Bands are 95% intervals." if shown.results["low"].notna().any() else ""
    if view.mean and panel and panel.name == "language":
        title = f"{view.title}, for each language"
        if varying(shown.results, ["language"]):
            caption = f"The mean over the languages that every model has, at the layers that have them all.{bands}"
            yield Block(f"{view.title}, averaged over languages", caption, _curves(shown, charts.mean_curves, metrics))
    yield Block(title, shown.caption(view.caption) + bands, _curves(shown, charts.layer_curves, metrics))


def _curves(shown: Shown, chart: Callable[..., object], metrics: Sequence[str]) -> list[Panel]:
    chart = partial(chart, colours=shown.colours, declaration=shown.declaration)
    panels = []
    for options, rows in shown.parts(shown.results):
        axes = {"Layer": False, "Relative depth": True} if varying(rows, ["depth"]) else {"Layer": False}
        panels += [
            Panel(
                options | {"Score": shown.words(metric), "Axis": axis},
                partial(chart, rows, metric, relative=relative),
                about=rows,
            )
            for metric in present_in(rows, metrics)
            for axis, relative in axes.items()
        ]
    return panels


@draw.register
def intervals(view: Intervals, shown: Shown) -> Iterator[Block]:
    shown.require("model", view.down, view.panel)
    panels = interval_panels(shown, shown.best, shown.metrics(view.metrics), view.down, view.panel)
    yield Block(view.title, shown.caption(view.caption), panels)


def interval_panels(
    shown: Shown, rows: pd.DataFrame, metrics: Sequence[str], down: str = "language", panel: str = "metric"
) -> list[Panel]:
    chart = partial(charts.intervals, down=down, panel=panel, colours=shown.colours, declaration=shown.declaration)
    return [
        Panel(options, partial(chart, own, present), about=own)
        for options, own in shown.parts(rows, keeping=(down, panel))
        if (present := present_in(own, metrics))
    ]


@draw.register
def breakdown(view: Breakdown, shown: Shown) -> Iterator[Block]:
    if len(rows := shown.best[shown.best["metric"] == view.metric]):
        yield table_block(view.title, shown.caption(view.caption), tables.listed(rows, shown.declaration, view.by))


@draw.register
def source_by_target(view: SourceByTarget, shown: Shown) -> Iterator[Block]:
    shown.require("source", "language")
    chart = partial(charts.transfer_matrix, declaration=shown.declaration)
    panels = [
        Panel(options | {"Score": shown.words(metric)}, partial(chart, rows, metric), about=rows)
        for options, rows in shown.parts(shown.best, "model")
        for metric in present_in(rows, shown.metrics())
    ]
    yield Block("Source by target", shown.caption(view.caption), panels)


@draw.register
def layer_pairs(view: LayerPairs, shown: Shown) -> Iterator[Block]:
    shown.require("model", "other_model", "layer", "other_layer")
    chart = partial(charts.layer_pairs, declaration=shown.declaration)
    panels = [
        Panel(options | {"Score": shown.words(metric)}, partial(chart, rows, metric), about=rows)
        for options, rows in shown.parts(shown.results, "model", "language")
        for metric in present_in(rows, shown.own_metrics)
        if rows.groupby("layer")["other_layer"].nunique().max() > 1
    ]
    yield Block("Layer by layer", shown.caption(view.caption), panels)
