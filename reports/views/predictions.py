"""What a probe got right and wrong at its best layer."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from probestore.declarations.views import Predictions
from probestore.reports import charts, examples
from probestore.reports.content import Block, Panel, parts
from probestore.reports.views.shown import Shown, draw


@draw.register
def predictions(view: Predictions, shown: Shown) -> Iterator[Block]:
    declaration = shown.declaration
    if shown.store is None or shown.index is None:
        return
    keys = [name for name in declaration.dimension_names if name != "layer" and name in shown.best]
    predicted = shown.store.predictions(declaration.name, split="test").groupby(keys)
    by_label = partial(
        charts.intervals, metrics=["label_f1"], down="label", colours=shown.colours, declaration=declaration
    )
    words_of = {
        (group.model, group.corpus, group.language): group.items
        for group in shown.index.groups()
        if (group.split, group.unit) == ("test", "word")
    }
    panels = []
    for options, rows in parts(shown.best, *keys, declaration=declaration):
        place = rows.iloc[0]
        own: pd.DataFrame = predicted.get_group(tuple(place[keys]))
        panels += [
            Panel(options, partial(charts.confusion, own[["gold", "predicted"]]), name="confusion"),
            Panel(options, partial(by_label, rows), name="labels"),
        ]
        if shown.text:
            corpus_words = None
            if "seen" in own:  # Only what is made of words is marked as seen or not.
                corpus_words = words_of[place["model"], place["corpus"], place["language"]].read(shown.index.path)
            panels.append(Panel(options, table=examples.errors(own, corpus_words)))
    ending = ", and a sample of errors." if shown.text else "."
    yield Block("Inside the best layer", f"On test: the confusion matrix, F1 for each label{ending}", panels)
