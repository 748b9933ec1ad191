"""The figures that any analysis gets where it was trained on samples of train."""

from collections.abc import Iterator
from functools import partial

from probestore.declarations.dimensions import TRAIN_SAMPLE
from probestore.reports import charts, tables
from probestore.reports.content import Block, Panel, table_block
from probestore.reports.labels import varying
from probestore.reports.views.shown import Shown, present_in


def size_blocks(shown: Shown) -> Iterator[Block]:
    """`shown.best` has the best layer at each size."""
    best = shown.best
    samples = (
        "do not cover the choice of sample with one seed" if (best["seeds"] == 1).any() else "cover the samples too"
    )
    caption = f"Each size is taken at its own best layer. Bands are 95% intervals, which {samples}."
    yield Block("By size of train", caption, _panels(shown, by_language=False))
    if varying(best, ["language"]):
        caption = f"Sentences differ in length between languages. {caption}"
        yield Block("Languages at each size of train", caption, _panels(shown, by_language=True))
    yield table_block("Every size of train", "", tables.summary(best, shown.declaration), best)


def _panels(shown: Shown, by_language: bool) -> list[Panel]:
    chart = partial(
        charts.learning_curves, by_language=by_language, colours=shown.colours, declaration=shown.declaration
    )
    # A score that is taken on train says how many items that has.
    axes = (
        {"Sentences": False, "Labelled items": True} if (shown.best["split"] == "train").all() else {"Sentences": False}
    )
    return [
        Panel(
            options | {"Score": shown.words(metric), "Axis": axis},
            partial(chart, rows, metric, items=items),
            about=rows,
        )
        for options, rows in shown.parts(shown.best, keeping=[TRAIN_SAMPLE.name])
        for metric in present_in(rows, shown.own_metrics)
        for axis, items in axes.items()
    ]
