"""Build the report's figures of what a probe got right and wrong on test, at its best layer.

- A *fit* is a stored result that holds one seed's predictions, and not a fitted model.
- A stored result's `slot` holds its model, language and so on. `slot.own` has `folds` if the result was
  cross-validated. A result's `notes` are facts kept beside its tables.
- A *view* is an analysis's request for a kind of figure, and `inputs` holds that analysis's results.
- A *block* is a numbered figure of the report. Its menus choose among its *panels*, each a chart or a table.
- A `Repository` reads the store, the folder of hidden states and results.
"""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.core.resources.names import SPLITS
from probestore.core.tasks.task_metrics import R2
from probestore.declarations.dimensions import FOLDS
from probestore.declarations.views import Predictions, Trees
from probestore.reports import charts
from probestore.reports.charts.matrices import confusion_from_counts
from probestore.reports.content import Block, Options, Panel, split_into_options
from probestore.reports.text_samples import choose_sentences_to_draw, errors_table
from probestore.reports.views.view_inputs import ViewInputs, build_blocks
from probestore.store.query import best_results, read_confusion, read_errors, read_pairs, read_split
from probestore.store.records import Items, StoredResult, has_target_words
from probestore.store.repository import Repository

# How a caption names the charts, and the table of errors, for each kind of task.
_CLASSIFICATION_CAPTION = ("the confusion matrix, F1 for each label", "a sample of errors")
_LABEL_SETS_CAPTION = ("F1 for each label", "a sample of errors")
_REGRESSION_CAPTION = ("one seed's predictions against the true numbers", "the largest errors")


@build_blocks.register
def predictions_blocks(view: Predictions, inputs: ViewInputs) -> Iterator[Block]:
    """Yield a block with charts of each probe's predictions and, if the report may show text, some of its errors."""
    if inputs.repository is None:
        return
    word_reader = _ScoredWordReader(inputs.repository)
    panels = []
    captions = []
    seeds_note = ""
    for options, rows, fits in _find_best_fits(inputs, inputs.repository):
        is_regression = (rows["metric"] == R2.name).any()  # Every regression has that score.
        if is_regression:
            charts_caption, errors_caption = _REGRESSION_CAPTION
            scatter = partial(charts.predicted_against_true, read_pairs(fits[0], "test"))
            panels.append(Panel(options, scatter, source_rows=rows))
        elif (rows["metric"] == "micro_f1").any():  # With several labels for a text, no one label is taken for another.
            charts_caption, errors_caption = _LABEL_SETS_CAPTION
            panels.append(_make_label_panel(inputs, options, rows))
        else:
            charts_caption, errors_caption = _CLASSIFICATION_CAPTION
            if len(fits) > 1:
                seeds_note = " A count is a mean over seeds."
            confusion = partial(confusion_from_counts, read_confusion(fits, "test"), len(fits))
            panels.append(Panel(options, confusion, source_rows=rows, file_suffix="confusion"))
            panels.append(_make_label_panel(inputs, options, rows))

        if inputs.shows_text:
            captions.append(f"{charts_caption}, and {errors_caption}")
            table = _sample_errors(fits[0], word_reader)
            caption = "Some of the first seed's errors on test." if len(fits) > 1 else "Some errors on test."
            panels.append(Panel(options, table=table, source_rows=rows, caption=caption))
        else:
            captions.append(charts_caption)
    yield Block("Inside the best layer", f"On test: {'; or '.join(dict.fromkeys(captions))}.{seeds_note}", panels)


@build_blocks.register
def trees_blocks(view: Trees, inputs: ViewInputs) -> Iterator[Block]:
    """Yield a block that draws a few sentences with their true and predicted trees, if the report may show text."""
    if inputs.repository is None or not inputs.shows_text:
        return
    panels = []
    for options, rows, fits in _find_best_fits(inputs, inputs.repository):
        sentences = choose_sentences_to_draw(read_split(fits[0], "test"))
        if len(sentences):
            panels.append(Panel(options, partial(charts.tree_arcs, sentences), source_rows=rows))
    caption = (
        "A seeded sample of short test sentences, at the best layer with the first seed. True edges are above the "
        "words, and predicted ones below. Punctuation is left out of both."
    )
    yield Block("Predicted trees", caption, panels)


def _find_best_fits(
    inputs: ViewInputs, repository: Repository
) -> Iterator[tuple[Options, pd.DataFrame, list[StoredResult]]]:
    """Yield, for each probe at its best layer, its menu options, its rows of scores, and its fit for each seed."""
    declaration = inputs.declaration
    keys = [name for name in declaration.dimension_names if name != "layer" and name in inputs.best]
    results_by_key = {}
    for result in best_results(repository.results(declaration.name), declaration, each_pooling=True):
        key = tuple(str(result.slot.values.get(name, "")) for name in keys)
        results_by_key[key] = result

    for options, rows in split_into_options(inputs.best, *keys, declaration=declaration):
        key = tuple(str(value) for value in rows.iloc[0][keys])
        result = results_by_key[key]
        if not result.notes.fits:  # The addresses in the store of the fits that were scored.
            raise ProbestoreError(f"No {declaration.name} predictions are stored")
        fits = [result.read_dependency(repository.path, address) for address in result.notes.fits]
        yield options, rows, fits


def _make_label_panel(inputs: ViewInputs, options: Options, rows: pd.DataFrame) -> Panel:
    """Make a probe's chart of F1 for each label."""
    f1_by_label = partial(
        charts.intervals, rows, ["label_f1"], down="label", colours=inputs.colours, declaration=inputs.declaration
    )
    return Panel(options, f1_by_label, source_rows=rows, file_suffix="labels")


class _ScoredWordReader:
    """Reads the words that a fit was scored on. Many fits share their text, which is read only once."""

    def __init__(self, repository: Repository) -> None:
        self._root = repository.path
        self._group_by_fingerprint = {group.fingerprint: group for group in repository.groups()}
        self._words_by_splits: dict[tuple[Items, ...], pd.DataFrame] = {}

    def read(self, fit: StoredResult) -> pd.DataFrame:
        """Return each scored word's `sentence` and `text`: those of test or, under cross-validation, of all splits."""
        # A fit's `inputs` include the fingerprints (hashes) of the groups of hidden states that it was made from. Each
        # group is of one split, and its `items` are that split's words.
        items_by_split = {}
        for fingerprint in fit.result.inputs:
            group = self._group_by_fingerprint.get(fingerprint)
            if group is not None:
                items_by_split[group.split] = group.items
        split_names = SPLITS if FOLDS.name in fit.slot.own else ["test"]
        splits = tuple(items_by_split[name] for name in split_names if name in items_by_split)
        if splits not in self._words_by_splits:
            self._words_by_splits[splits] = self._concatenate(splits)
        return self._words_by_splits[splits]

    def _concatenate(self, splits: tuple[Items, ...]) -> pd.DataFrame:
        """Join the splits' words, and number the sentences through all of them. Each split counts its own from 0."""
        words = pd.concat(items.read(self._root)[["sentence", "text"]] for items in splits)
        starts_sentence = (words["sentence"].diff() != 0) | (words.index == 0)
        return words.assign(sentence=starts_sentence.cumsum().to_numpy()).reset_index(drop=True)


def _sample_errors(fit: StoredResult, word_reader: _ScoredWordReader) -> pd.DataFrame:
    """Make a table of some of a fit's errors on test. Words and entity mentions are shown in their sentences."""
    errors = read_errors(fit, "test")
    # Only words and mentions have the column `seen`, which says whether they occur in train. A target word brings
    # its own sentence.
    corpus_words = word_reader.read(fit) if "seen" in errors and not has_target_words(errors) else None
    return errors_table(errors, corpus_words)
