"""Build the report's figures for `generate` and `steer`: the languages of the generated text, and samples of it.

A *view* is an analysis's request for a kind of figure, and `inputs` holds that analysis's results. A *block* is a
numbered figure of the report. Its menus choose among its *panels*, each a chart or a table. `split_by_variant` splits
rows by the menus' choices, such as the corpus.
"""

from collections.abc import Iterator
from functools import partial

from probestore.core.tasks.steering_conditions import STEERED, UNSTEERED
from probestore.declarations.views import Continuations, LanguageShares, SteeredText
from probestore.reports import charts
from probestore.reports.content import Block, Panel
from probestore.reports.text_samples import continuations_table, steered_text_table
from probestore.reports.views.view_inputs import ViewInputs, build_blocks


@build_blocks.register
def language_shares_blocks(view: LanguageShares, inputs: ViewInputs) -> Iterator[Block]:
    """Yield a block of bars for how often each model continued a prompt in the prompt's language."""
    panels = []
    for options, rows in inputs.split_by_variant(inputs.best):
        chart = partial(charts.generation_shares, rows, declaration=inputs.declaration)
        panels.append(Panel(options, chart, source_rows=rows))
    yield Block("Language of the continuations", "Empty and unidentifiable text is counted apart.", panels)


@build_blocks.register
def continuations_blocks(view: Continuations, inputs: ViewInputs) -> Iterator[Block]:
    """Yield a block with a sample of continuations for each model and language, if the report may show text."""
    if not inputs.shows_text:
        return
    continuations = inputs.read_table(view.table)
    if continuations is None:
        return
    panels = []
    for options, rows in inputs.split_by_variant(continuations, "model", "language"):
        panels.append(Panel(options, table=continuations_table(rows), source_rows=rows))
    yield Block("Sample generations", "The first continuation of a sample of prompts.", panels)


@build_blocks.register
def steered_text_blocks(view: SteeredText, inputs: ViewInputs) -> Iterator[Block]:
    """Yield a block with a sample of test prompts for each model and language, at the chosen layer and strength."""
    continuations = inputs.read_table(view.table) if inputs.shows_text else None
    if continuations is None:
        return
    keys = [name for name in inputs.declaration.dimension_names if name in continuations and name in inputs.best]
    chosen = inputs.best[[*keys, "split", "strength"]].drop_duplicates()
    steered = continuations[continuations["condition"] == STEERED].merge(chosen)
    unsteered = continuations[continuations["condition"] == UNSTEERED].drop(columns="strength")
    unsteered = unsteered.filter([*keys, "split", "prompt", "text"]).rename(columns={"text": "unsteered"})
    panels = []
    for options, rows in inputs.split_by_variant(steered.merge(unsteered), "model", "language"):
        panels.append(Panel(options, table=steered_text_table(rows), source_rows=rows))
    yield Block("Sample continuations", "A random sample of test, at the chosen layer and strength.", panels)
