"""What a probe got right and wrong at its best layer."""

from collections.abc import Iterator
from functools import cache, partial

import pandas as pd

from probestore.declarations.views import Predictions
from probestore.errors import ProbestoreError
from probestore.reports import charts, examples
from probestore.reports.charts.matrices import counted_confusion
from probestore.reports.content import Block, Panel, parts
from probestore.reports.views.shown import Shown, draw
from probestore.store import predictions as stored
from probestore.store.best_layer import best_cells
from probestore.store.items import Items
from probestore.studies.task_metrics import R2


@draw.register
def predictions(view: Predictions, shown: Shown) -> Iterator[Block]:
    declaration, index = shown.declaration, shown.index
    if index is None:
        return
    keys = [name for name in declaration.dimension_names if name != "layer" and name in shown.best]
    best = {
        tuple(own.slot.values.get(key, "") for key in keys): own for own in best_cells(index.cells(declaration.name))
    }
    by_label = partial(
        charts.intervals, metrics=["label_f1"], down="label", colours=shown.colours, declaration=declaration
    )
    words_of = {
        (group.model, group.corpus, group.language): group.items
        for group in index.groups()
        if (group.split, group.unit) == ("test", "word")
    }

    @cache
    def read_words(items: Items) -> pd.DataFrame:
        return items.read(index.path)[["sentence", "text"]]

    panels, captions = [], {}
    for options, rows in parts(shown.best, *keys, declaration=declaration):
        entry = best[tuple(rows.iloc[0][keys])]
        fits = [entry.made_from(index.path, address) for address in entry.notes.fits]
        if not fits:
            raise ProbestoreError(f"No {declaration.name} predictions are stored")
        if not (rows["metric"] == R2.name).any():  # Every regression has that score.
            captions["the confusion matrix, F1 for each label"] = "a sample of errors"
            panels += [
                Panel(options, partial(counted_confusion, stored.confusion(fits, "test")), name="confusion"),
                Panel(options, partial(by_label, rows), name="labels"),
            ]
        else:
            captions["one seed's predictions against the true numbers"] = "the largest errors"
            panels.append(Panel(options, partial(charts.predicted_against_true, stored.pairs(fits[0], "test"))))
        if shown.text:
            wrong, slot = stored.errors(fits[0], "test"), entry.slot
            # Only what is made of words is marked as seen or not.
            corpus_words = read_words(words_of[slot.model, slot.corpus, slot.language]) if "seen" in wrong else None
            panels.append(Panel(options, table=examples.errors(wrong, corpus_words)))
    caption = "; or ".join(f"{drawn}, and {listed}" if shown.text else drawn for drawn, listed in captions.items())
    yield Block("Inside the best layer", f"On test: {caption}.", panels)
