"""Generated text, and the languages that it is in."""

from collections.abc import Iterator
from functools import partial

from probestore.declarations.views import Continuations, LanguageShares
from probestore.reports import charts, text_samples
from probestore.reports.content import Block, Panel
from probestore.reports.views.shown import Shown, draw


@draw.register
def language_shares(view: LanguageShares, shown: Shown) -> Iterator[Block]:
    chart = partial(charts.generation_shares, declaration=shown.declaration)
    panels = [Panel(options, partial(chart, rows), about=rows) for options, rows in shown.parts(shown.best)]
    yield Block("Language of the continuations", "Empty and unidentifiable text is counted apart.", panels)


@draw.register
def continuations(view: Continuations, shown: Shown) -> Iterator[Block]:
    if shown.text and (texts := shown.table(view.table)) is not None:
        panels = [
            Panel(options, table=text_samples.continuations(rows), about=rows)
            for options, rows in shown.parts(texts, "model", "language")
        ]
        yield Block("Sample generations", "The first continuation of a sample of prompts.", panels)
