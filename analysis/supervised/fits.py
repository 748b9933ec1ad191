"""The cells of predictions behind one cell of scores, and the mixtures of them that folds choose."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs.labelled import FOLD
from probestore.analysis.supervised.probe_predictions import FitNotes
from probestore.declarations.dimensions import FOLDS
from probestore.store.query import FOLD_LAYERS, chosen_by_folds, is_mixture, mixed_result
from probestore.store.records import SCORES, Result, StoredResult

OWN = "own"  # The model's. The others are named after their baselines.
_KEY = "fits"  # In the settings of a cell of scores.
Named = Mapping[str, Sequence[Result]]  # A cell for each seed.


@dataclass(frozen=True)
class Fits:
    """Those of one layer or, for a mixture, of each fold's."""

    by_fold: Sequence[Named]

    @classmethod
    def planned(cls, work: Mapping[str, Work]) -> "Fits":
        return cls([{name: own.cells for name, own in work.items()}])

    @classmethod
    def behind(cls, root: Path, entries: Sequence[StoredResult]) -> "Fits":
        def of(entry: StoredResult) -> Named:
            named = entry.result.settings[_KEY].items()
            return {name: [entry.made_from(root, address).result for address in own] for name, own in named}

        return cls(list(map(of, entries)))

    @property
    def cells(self) -> Named:
        return self.by_fold[0]

    @property
    def settings(self) -> dict[str, Any]:
        """For the cell of scores."""
        return {_KEY: {name: [cell.address for cell in own] for name, own in self.cells.items()}}

    @property
    def addresses(self) -> list[str]:
        return [result.address for results in self.cells.values() for result in results]

    def tables(self, root: Path, name: str) -> list[pd.DataFrame]:
        """Each seed's predictions; none if it has no fits of that name."""
        if len(self.by_fold) == 1:
            return [cell.read(root) for cell in self.cells.get(name, ())]
        by_seed = zip(*(named.get(name, ()) for named in self.by_fold), strict=True)
        return [pd.concat(_fold(cell.read(root), fold) for fold, cell in enumerate(own, 1)) for own in by_seed]

    def notes(self, root: Path, *names: str) -> list[FitNotes]:
        cells = {cell.address: cell for name in names for named in self.by_fold for cell in named.get(name, ())}
        return [cell.stored(root).notes_as(FitNotes) for cell in cells.values()]


def _fold(table: pd.DataFrame, fold: int) -> pd.DataFrame:
    return table[table[FOLD] == fold]


Score = Callable[[Fits, Path, Sequence[Result]], Iterator[Output]]


def dev_by_fold(table: pd.DataFrame, score: Callable[[int], Mapping[str, float]]) -> dict[str, list[float]]:
    """For `Notes`. `table` has one seed's predictions, and `score` gives a fold's dev scores."""
    scores = pd.DataFrame([score(fold) for fold in table[FOLD].unique()] if FOLD in table else []).dropna(axis=1)
    return {str(metric): np.asarray(own).tolist() for metric, own in scores.items()}


def with_mixtures(layers: Sequence[Work], depth: int, score: Score) -> list[Work]:
    """The work that scores a curve's `layers`. Where it has folds, their own choices of layer are scored after it."""
    cells = [work.cells[0] for work in layers]
    return [*layers[:-1], replace(layers[-1], then=partial(_plan_mixtures, cells, depth, score))] if layers else []


def _plan_mixtures(cells: Sequence[Result], depth: int, score: Score, selection: Selection) -> Iterator[Work]:
    """For the layers that were asked for, and for all that the store shows."""
    root, first = selection.root, cells[0]
    if FOLDS.name not in first.slot.own or not (asked := [entry for cell in cells if (entry := cell.find(root))]):
        return
    shown = list(filter(None, (selection.shown(first.task, first.slot.at(layer=n), first.part) for n in range(depth))))
    for curve in (asked, shown):
        for metric in asked[0].notes.dev_by_fold:
            chosen = chosen_by_folds(curve, metric)
            if is_mixture(chosen) and _are_alike(chosen, asked[0]):
                # As needs, they have the mixture scored again whenever they are.
                needs = tuple(_rescoring(entry, score, root) for entry in chosen)
                yield Work((mixed_result(chosen),), partial(_mix, score, Fits.behind(root, chosen)), needs)


def _rescoring(entry: StoredResult, score: Score, root: Path) -> Work:
    """Return the work that computes a stored score from its own fits."""
    return Work((entry.result,), partial(score, Fits.behind(root, [entry])))


def _are_alike(chosen: Sequence[StoredResult], planned: StoredResult) -> bool:
    """Whether they were made as `planned` was, and all with the same seeds and baselines."""
    shapes = [{name: len(own) for name, own in entry.result.settings[_KEY].items()} for entry in chosen]
    methods = [(entry.result.version, entry.notes.recipe, entry.notes.labels) for entry in (planned, *chosen)]
    return all(shape == shapes[0] for shape in shapes) and all(method == methods[0] for method in methods)


def _mix(score: Score, fits: Fits, root: Path, cells: Sequence[Result]) -> Iterator[Output]:
    (output,) = score(fits, root, cells)
    layers = {FOLD_LAYERS: cells[0].slot.own[FOLD_LAYERS]}
    yield replace(output, tables={**output.tables, SCORES: output.tables[SCORES].assign(**layers)})
