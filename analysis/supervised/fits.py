"""Link a result of scores to the stored predictions (*fits*) behind it, and plan the scoring of mixtures of layers.

- A *result* is a stored folder of tables. Its *address* is its path in the store, whose folder is `root`.
- A result's *slot* is its key: model, language, layer and so on.
- *Fits* are results of predictions: one for each seed, for the model and for each baseline. A result of scores
  lists the addresses of its fits in its settings.
- A `Work` is a planned computation of some results. Its `needs` are run before it, and its `then` plans more after it.

Under cross-validation, each fold takes the layer that is best on its own dev split. If the folds differ, the best score
is that of a *mixture*, which takes each fold's predictions from that fold's layer. Which layers those are is known only
once every layer is scored, so mixtures are planned in a second round.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs.probe_datasets import FOLD
from probestore.analysis.supervised.predicting import FitNotes
from probestore.declarations.dimensions import FOLDS
from probestore.store.query import FOLD_LAYERS, choose_for_each_fold, is_mixture, mixed_result
from probestore.store.records import SCORES, Result, StoredResult

MODEL_FITS = "own"  # The stored name of the model's fits. The other fits are named after their baselines.
FITS_SETTING = "fits"  # The setting of a result of scores that lists its fits.

FitsByName = Mapping[str, Sequence[Result]]  # Under each name, a result of predictions for each seed.


@dataclass(frozen=True)
class Fits:
    """The results of predictions behind one result of scores.

    Attributes
    ----------
    by_fold
        For a mixture, the fits of the layer that each fold chose. Otherwise a single entry, with the fits of one layer.
    """

    by_fold: Sequence[FitsByName]

    @classmethod
    def from_work(cls, work_by_name: Mapping[str, Work]) -> "Fits":
        """Return the fits that this planned work will store. A work's `cells` are the results that it computes."""
        return cls([{name: work.cells for name, work in work_by_name.items()}])

    @classmethod
    def from_scores(cls, root: Path, scores_by_fold: Sequence[StoredResult]) -> "Fits":
        """Return the fits behind stored scores: one layer's or, for a mixture, each fold's."""
        by_fold = []
        for scores in scores_by_fold:
            fits = {}
            for name, addresses in scores.result.settings[FITS_SETTING].items():
                fits[name] = [scores.read_dependency(root, address).result for address in addresses]
            by_fold.append(fits)
        return cls(by_fold)

    @property
    def results(self) -> FitsByName:
        """The fits of the one layer or, for a mixture, of the first fold's layer."""
        return self.by_fold[0]

    @property
    def settings(self) -> dict[str, Any]:
        """What the result of scores records about its fits: the addresses of `results`, by name."""
        addresses = {}
        for name, results in self.results.items():
            addresses[name] = [result.address for result in results]
        return {FITS_SETTING: addresses}

    @property
    def addresses(self) -> list[str]:
        """The addresses of `results` in one list. For a mixture, that covers only the first fold's layer."""
        addresses = []
        for results in self.results.values():
            addresses += [result.address for result in results]
        return addresses

    def read_predictions(self, root: Path, name: str) -> list[pd.DataFrame]:
        """Return a table of predictions for each seed, or an empty list if there are no fits of this name."""
        if len(self.by_fold) == 1:
            return [result.read(root) for result in self.results.get(name, ())]
        results_by_fold = [fits.get(name, ()) for fits in self.by_fold]
        return [_read_mixture(root, results) for results in zip(*results_by_fold, strict=True)]

    def read_notes(self, root: Path, *names: str) -> list[FitNotes]:
        """Return how training went for the fits with these names, in order. Folds that share a fit list it once."""
        by_address = {}
        for name in names:
            for fits in self.by_fold:
                for result in fits.get(name, ()):
                    by_address[result.address] = result
        return [result.read_stored(root).notes_as(FitNotes) for result in by_address.values()]


def _read_mixture(root: Path, result_by_fold: Sequence[Result]) -> pd.DataFrame:
    """Return one seed's predictions, taking each fold's rows from that fold's result."""
    parts = []
    for fold, result in enumerate(result_by_fold, 1):
        table = result.read(root)
        parts.append(table[table[FOLD] == fold])
    return pd.concat(parts)


def select_rows(tables: Sequence[pd.DataFrame], column: str, value: Any) -> list[pd.DataFrame]:
    """Return the rows of each table that have this value in a column, such as one split's or one fold's."""
    return [table[table[column] == value] for table in tables]


def score_dev_by_fold(table: pd.DataFrame, score_fold: Callable[[int], Mapping[str, float]]) -> dict[str, list[float]]:
    """Return each fold's dev score, by metric, for `Notes.dev_by_fold`. A metric that some fold lacks is left out.

    `table` has one seed's predictions, and only tells which folds there are. With no folds, the dict is empty.
    """
    if FOLD not in table:
        return {}
    scores = pd.DataFrame([score_fold(fold) for fold in table[FOLD].unique()]).dropna(axis=1)
    return {str(metric): np.asarray(values).tolist() for metric, values in scores.items()}


# An analysis's scoring function. It takes the fits, the store's folder and the one result to fill.
ScoreFits = Callable[[Fits, Path, Sequence[Result]], Iterator[Output]]


def add_mixtures(work_by_layer: Sequence[Work], depth: int, score: ScoreFits) -> list[Work]:
    """Return `work_by_layer`, with its last piece set to plan any mixtures once every layer is scored.

    Each piece computes one result: a layer's scores. `depth` is the model's number of layers, counting layer 0.
    """
    if not work_by_layer:
        return []
    layer_results = [work.cells[0] for work in work_by_layer]
    last = replace(work_by_layer[-1], then=partial(_plan_mixtures, layer_results, depth, score))
    return [*work_by_layer[:-1], last]


def _plan_mixtures(
    layer_results: Sequence[Result], depth: int, score: ScoreFits, selection: Selection
) -> Iterator[Work]:
    """Yield the work for each mixture that the folds choose, by any metric.

    There are two sets of layers to choose among, and each can give a mixture: the layers that this run asked for, and
    all the layers that have current scores in the store, from this run or another.
    """
    root = selection.root
    first = layer_results[0]
    if FOLDS.name not in first.slot.own:  # The key has no column `folds`, so this is no cross-validation.
        return
    stored = [result.find(root) for result in layer_results]
    requested_layers = [scores for scores in stored if scores]
    if not requested_layers:
        return
    # Each layer's current result, or None, of the same task and `part` (kind of result) and otherwise the same key.
    shown = [selection.shown(first.task, first.slot.at(layer=layer), first.part) for layer in range(depth)]
    shown_layers = [scores for scores in shown if scores]

    for candidates in (requested_layers, shown_layers):
        # `dev_by_fold` has, for each metric, the dev score of each fold. A fold chooses its layer by these.
        for metric in requested_layers[0].notes.dev_by_fold:
            scores_by_fold = choose_for_each_fold(candidates, metric)
            if is_mixture(scores_by_fold) and _can_be_mixed(scores_by_fold, requested_layers[0]):
                yield _plan_mixture(root, scores_by_fold, score)


def _plan_mixture(root: Path, scores_by_fold: Sequence[StoredResult], score: ScoreFits) -> Work:
    """Return the work that scores one mixture, given the scores of the layer that each fold chose."""
    # The mixture needs its layers' scores, so that it is scored again whenever they are.
    needs = []
    for scores in scores_by_fold:
        needs.append(Work((scores.result,), partial(score, Fits.from_scores(root, [scores]))))
    compute = partial(_score_mixture, score, Fits.from_scores(root, scores_by_fold))
    return Work((mixed_result(scores_by_fold),), compute, tuple(needs))


def _can_be_mixed(scores_by_fold: Sequence[StoredResult], reference: StoredResult) -> bool:
    """Return whether the folds' scores were made alike.

    Each must match `reference` in the analysis's version, the training settings (`recipe`) and the test labels. Among
    themselves, they must have the same baselines and number of seeds. Layers scored by different runs may not.
    """

    def describe_method(scores: StoredResult) -> tuple[Any, ...]:
        return scores.result.version, scores.notes.recipe, scores.notes.labels

    def count_seeds(scores: StoredResult) -> dict[str, int]:
        return {name: len(addresses) for name, addresses in scores.result.settings[FITS_SETTING].items()}

    for scores in scores_by_fold:
        if count_seeds(scores) != count_seeds(scores_by_fold[0]):
            return False
        if describe_method(scores) != describe_method(reference):
            return False
    return True


def _score_mixture(score: ScoreFits, fits: Fits, root: Path, results: Sequence[Result]) -> Iterator[Output]:
    """Score a mixture like a single layer, and add a column that lists each fold's layer."""
    (output,) = score(fits, root, results)
    # `slot.own` holds the key's further columns. A mixture's has the folds' layers, as in "4,6,4".
    scores = output.tables[SCORES].assign(**{FOLD_LAYERS: results[0].slot.own[FOLD_LAYERS]})
    yield replace(output, tables={**output.tables, SCORES: scores})
