"""An analysis of a probing task, beside that task's own scores."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from probestore.common.errors import listing
from probestore.declarations.dimensions import OF
from probestore.declarations.views import BesideProbe
from probestore.reports import charts, tables
from probestore.reports.content import Block, Panel
from probestore.reports.labels import words
from probestore.reports.probe_scores import probe_scores, with_probe_scores
from probestore.reports.views.shown import Shown, draw


@draw.register
def beside_probe(view: BesideProbe, shown: Shown) -> Iterator[Block]:
    shown.require(OF.name, "model", "language", "layer")
    if shown.store is None:
        return
    drawing: dict[str, Any] = {"colours": shown.colours, "declaration": shown.declaration}
    panels, unprobed, has_other_train = [], [], False
    for options, rows in shown.parts(shown.results):
        if found := probe_scores(shown.store, rows, shown.declaration):
            has_other_train |= found.has_other_train(rows)
            chart = partial(charts.beside_probe, rows, view.metric, found.rows, **drawing, probing=found.declaration)
            panels += [
                Panel(options | {"Probe's score": words(own, found.declaration)}, partial(chart, own), about=rows)
                for own in found.metrics
            ]
        else:
            panels.append(Panel(options, partial(charts.layer_curves, rows, view.metric, **drawing), about=rows))
            unprobed.append(rows[OF.name].iloc[0])
    caption = "On test, with the probe's score first. Bands are 95% intervals."
    if has_other_train:
        caption += " Some of the probes were trained on another number of sentences."
    if unprobed:
        caption += f" No probe is stored for {listing(unprobed)}: `probestore analyse` adds it, from extracted vectors."
    yield Block(view.title, caption, panels)
    on_test = shown.results[shown.results["split"] == "test"]
    every_layer = [
        Panel(options, table=tables.summary(*with_probe_scores(shown.store, rows, shown.declaration)), about=rows)
        for options, rows in shown.parts(on_test, "model", "language")
    ]
    yield Block("Every layer", "On test.", every_layer)
