"""What a probe got right and wrong at its best layer."""

from collections.abc import Iterator
from functools import cache, partial

import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.core.resources.names import SPLITS
from probestore.core.tasks.task_metrics import R2
from probestore.declarations.dimensions import FOLDS
from probestore.declarations.views import Predictions, Trees
from probestore.reports import charts, text_samples
from probestore.reports.charts.matrices import counted_confusion
from probestore.reports.content import Block, Options, Panel, parts
from probestore.reports.views.shown import Shown, draw
from probestore.store.query import best_results, read_confusion, read_errors, read_pairs, read_split
from probestore.store.records import Items, StoredResult
from probestore.store.repository import Repository


def _best_fits(shown: Shown, repository: Repository) -> Iterator[tuple[Options, pd.DataFrame, list[StoredResult]]]:
    """For each result at its best layer: its rows, and each seed's predictions."""
    declaration = shown.declaration
    keys = [name for name in declaration.dimension_names if name != "layer" and name in shown.best]
    entries = best_results(repository.results(declaration.name), declaration, each_pooling=True)
    best = {tuple(str(own.slot.values.get(key, "")) for key in keys): own for own in entries}
    for options, rows in parts(shown.best, *keys, declaration=declaration):
        entry = best[tuple(map(str, rows.iloc[0][keys]))]
        if not entry.notes.fits:
            raise ProbestoreError(f"No {declaration.name} predictions are stored")
        yield options, rows, [entry.made_from(repository.path, address) for address in entry.notes.fits]


@draw.register
def predictions(view: Predictions, shown: Shown) -> Iterator[Block]:
    if (repository := shown.repository) is None:
        return
    by_label = partial(
        charts.intervals, metrics=["label_f1"], down="label", colours=shown.colours, declaration=shown.declaration
    )
    groups = {group.fingerprint: group for group in repository.groups()}

    @cache
    def read_words(*texts: Items) -> pd.DataFrame:
        words = pd.concat(items.read(repository.path)[["sentence", "text"]] for items in texts)
        # Numbered through the splits, each of which has its rows from 0.
        starts = (words["sentence"].diff() != 0) | (words.index == 0)
        return words.assign(sentence=starts.cumsum().to_numpy()).reset_index(drop=True)

    def scored_words(fit: StoredResult) -> pd.DataFrame:
        texts = {groups[name].split: groups[name].items for name in fit.result.inputs if name in groups}
        splits = SPLITS if FOLDS.name in fit.slot.own else ["test"]
        return read_words(*(texts[split] for split in splits if split in texts))

    panels, captions = [], {}
    for options, rows, fits in _best_fits(shown, repository):
        if not (rows["metric"] == R2.name).any():  # Every regression has that score.
            captions["the confusion matrix (items, as a mean over seeds), F1 for each label"] = "a sample of errors"
            panels += [
                Panel(
                    options,
                    partial(counted_confusion, read_confusion(fits, "test"), len(fits)),
                    about=rows,
                    name="confusion",
                ),
                Panel(options, partial(by_label, rows), about=rows, name="labels"),
            ]
        else:
            captions["one seed's predictions against the true numbers"] = "the largest errors"
            panels.append(
                Panel(options, partial(charts.predicted_against_true, read_pairs(fits[0], "test")), about=rows)
            )
        if shown.text:
            wrong = read_errors(fits[0], "test")
            # Only what is made of words is marked as seen or not.
            corpus_words = scored_words(fits[0]) if "seen" in wrong else None
            table = text_samples.errors(wrong, corpus_words)
            panels.append(Panel(options, table=table, about=rows, caption="Some of the first seed's errors on test."))
    caption = "; or ".join(f"{drawn}, and {listed}" if shown.text else drawn for drawn, listed in captions.items())
    yield Block("Inside the best layer", f"On test: {caption}.", panels)


@draw.register
def trees(view: Trees, shown: Shown) -> Iterator[Block]:
    if shown.repository is None or not shown.text:
        return
    panels = [
        Panel(options, partial(charts.tree_arcs, some), about=rows)
        for options, rows, fits in _best_fits(shown, shown.repository)
        if len(some := text_samples.short_sentences(read_split(fits[0], "test")))
    ]
    caption = (
        "A seeded sample of short test sentences, at the best layer with the first seed. True edges are above the "
        "words, and predicted ones below. Punctuation is left out of both."
    )
    yield Block("Predicted trees", caption, panels)
