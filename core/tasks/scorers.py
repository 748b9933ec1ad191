"""Scoring predicted labels against the true ones, as classes or as entities."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.core.tasks import metrics
from probestore.core.tasks.metrics import Estimate

Labels = NDArray[np.object_]


@dataclass(frozen=True)
class Comparison:
    """Gold and predicted labels as positions in `names`, with -1 for none, and which predictions are right."""

    names: list[str]
    gold: NDArray[np.intp]
    predicted: NDArray[np.intp]
    right: NDArray[np.bool_]

    @classmethod
    def of(cls, gold: Labels, predicted: Labels, same_extent: Any = True) -> "Comparison":
        labels = np.vstack([gold, predicted])
        codes, names = pd.factorize(np.where(labels == "", np.nan, labels).ravel(), sort=True)
        gold_codes, predicted_codes = np.split(codes.reshape(labels.shape), [len(labels) - len(predicted)])
        right = (gold_codes == predicted_codes) & (gold_codes >= 0) & same_extent
        return cls(list(names), gold_codes, predicted_codes, right)


@dataclass(frozen=True)
class Scorer:
    """Scores `predicted` (seeds, items) against `gold` (items, or seeds × items) by accuracy."""

    sentences: NDArray[Any]
    gold: Labels
    predicted: Labels
    documents: NDArray[Any] | None = None  # Each item's, where intervals resample those in place of sentences.

    @property
    def clusters(self) -> NDArray[Any]:
        return self.sentences if self.documents is None else self.documents

    @cached_property
    def compared(self) -> Comparison:
        return Comparison.of(self.gold, self.predicted)

    def headline(self, among: Any = True) -> Estimate:
        """The metric itself, over all items or `among` some."""
        return self.accuracy(among)

    def accuracy(self, among: Any = True) -> Estimate:
        return metrics.share(self.clusters, self.compared.right, among)

    def macro_f1(self, among: Any = True) -> Estimate:
        compared = self.compared
        gold, predicted = (np.where(among, codes, -1) for codes in (compared.gold, compared.predicted))
        return metrics.macro_f1(self.clusters, gold, predicted, compared.right)

    def scores(self) -> dict[str, Estimate]:
        """Those that a probe and the trivial baselines all get, whichever is the task's metric."""
        return {"accuracy": self.accuracy(), "macro_f1": self.macro_f1()}

    def further_scores(self) -> dict[str, Estimate]:
        return {}

    def f1_by_label(self) -> dict[str, Estimate]:
        compared, found = self.compared, {}
        for code in np.unique(compared.gold[compared.gold >= 0]):
            wanted = compared.gold == code
            f1 = metrics.f1(self.clusters, wanted, compared.predicted == code, compared.right & wanted)
            found[compared.names[code]] = f1
        return found


class MacroScorer(Scorer):
    def headline(self, among: Any = True) -> Estimate:
        return self.macro_f1(among)


class EntityScorer(Scorer):
    """An entity's type stands on its first word, and is right only if the whole span is."""

    @cached_property
    def compared(self) -> Comparison:
        tags = np.vstack([self.gold, self.predicted])
        marks = [metrics.entity_marks(row.tolist(), self.sentences.tolist()) for row in tags]
        kinds, stops = (np.array(part) for part in zip(*marks, strict=True))
        return Comparison.of(kinds[0], kinds[1:], same_extent=stops[1:] == stops[0])

    def headline(self, among: Any = True) -> Estimate:
        return self.f1(among)

    def f1(self, among: Any = True) -> Estimate:
        compared = self.compared
        wanted, found = (compared.gold >= 0) & among, (compared.predicted >= 0) & among
        return metrics.f1(self.clusters, wanted, found, compared.right & among)

    def scores(self) -> dict[str, Estimate]:
        return {"f1": self.f1(), "macro_f1": self.macro_f1()}

    def further_scores(self) -> dict[str, Estimate]:
        compared = self.compared
        return {
            "precision": metrics.share(self.clusters, compared.right, compared.predicted >= 0),
            "recall": metrics.share(self.clusters, compared.right, compared.gold >= 0),
            "token_f1": self._token_f1(),
        }

    def _token_f1(self) -> Estimate:
        """Micro-F1 over words' entity types, without their B- or I-."""
        gold, predicted = map(np.vectorize(lambda tag: tag[2:], [object]), (self.gold, self.predicted))
        return metrics.f1(self.clusters, gold != "", predicted != "", (gold == predicted) & (gold != ""))


class EntityMacroScorer(EntityScorer):
    def headline(self, among: Any = True) -> Estimate:
        return self.macro_f1(among)
