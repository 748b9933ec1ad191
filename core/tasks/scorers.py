"""Scores a probe's predicted labels against the true ones, as classes or as entities.

Every score is an `Estimate`, with an interval. A method's `among` is a mask of the items that count, or True for all.
`number_scores.py` has the scorers for regression.

An *item* is one labelled word, span, arc or sentence. Its *gold* label is the true one.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.core.tasks import metrics
from probestore.core.tasks.entity_tags import entity_arrays
from probestore.core.tasks.estimates import Estimate

Labels = NDArray[np.object_]


@dataclass(frozen=True)
class EncodedLabels:
    """Gold and predicted labels as numbers.

    Attributes
    ----------
    names
        The distinct labels, sorted.
    gold, predicted
        Each label's position in `names`, or -1 for no label. The shape is (seeds, items), or (1, items) for gold
        labels that all seeds share.
    right
        Whether each prediction is right.
    """

    names: list[str]
    gold: NDArray[np.intp]
    predicted: NDArray[np.intp]
    right: NDArray[np.bool_]

    @classmethod
    def encode(cls, gold: Labels, predicted: Labels, same_extent: Any = True) -> "EncodedLabels":
        """Encode labels, of which "" means none.

        A prediction can be right only where the mask `same_extent` is true. For entities, that is where the predicted
        span ends at the same word as the gold one.
        """
        labels = np.vstack([gold, predicted])
        codes, names = pd.factorize(np.where(labels == "", np.nan, labels).ravel(), sort=True)
        gold_rows = len(labels) - len(predicted)
        gold_codes, predicted_codes = np.split(codes.reshape(labels.shape), [gold_rows])
        right = (gold_codes == predicted_codes) & (gold_codes >= 0) & same_extent
        return cls(list(names), gold_codes, predicted_codes, right)


@dataclass(frozen=True)
class Scorer:
    """Scores predicted classes, with accuracy as the task's metric. Subclasses have other metrics.

    Attributes
    ----------
    sentences
        The number of each item's sentence.
    gold
        The true labels, with shape (items,). In a control task each seed draws random ones: (seeds, items).
    predicted
        The predicted labels, with shape (seeds, items).
    documents
        Each item's document, if intervals resample documents in place of sentences.
    """

    sentences: NDArray[Any]
    gold: Labels
    predicted: Labels
    documents: NDArray[Any] | None = None

    @property
    def clusters(self) -> NDArray[Any]:
        """What each item is resampled with: its document or its sentence."""
        return self.sentences if self.documents is None else self.documents

    @cached_property
    def encoded(self) -> EncodedLabels:
        """The labels as numbers, and which predictions are right."""
        return EncodedLabels.encode(self.gold, self.predicted)

    def headline(self, among: Any = True) -> Estimate:
        """Return the score in the task's own metric."""
        return self.accuracy(among)

    def accuracy(self, among: Any = True) -> Estimate:
        """Return the proportion of the items that are predicted rightly."""
        return metrics.share(self.clusters, self.encoded.right, among)

    def macro_f1(self, among: Any = True) -> Estimate:
        labels = self.encoded
        gold = np.where(among, labels.gold, -1)
        predicted = np.where(among, labels.predicted, -1)
        return metrics.macro_f1(self.clusters, gold, predicted, labels.right)

    def scores(self) -> dict[str, Estimate]:
        """Return, by name, the scores that both a probe and baselines such as the majority class get."""
        return {"accuracy": self.accuracy(), "macro_f1": self.macro_f1()}

    def further_scores(self) -> dict[str, Estimate]:
        """Return, by name, the scores that only the probe gets."""
        return {}

    def f1_by_label(self) -> dict[str, Estimate]:
        """Return the F1 of each label that occurs among the gold labels."""
        labels = self.encoded
        scores = {}
        for code in np.unique(labels.gold[labels.gold >= 0]):
            is_gold = labels.gold == code
            is_predicted = labels.predicted == code
            scores[labels.names[code]] = metrics.f1(self.clusters, is_gold, is_predicted, labels.right & is_gold)
        return scores


class MacroScorer(Scorer):
    """Scores predicted classes, with macro-F1 as the task's metric."""

    def headline(self, among: Any = True) -> Estimate:
        return self.macro_f1(among)


class EntityScorer(Scorer):
    """Scores predicted tags such as B-LOC, with entity-level F1 as the task's metric.

    An entity counts as one label, its type, on its first word. It is right only if its whole span is.
    """

    @cached_property
    def encoded(self) -> EncodedLabels:
        """The entities' types as numbers, and which predicted entities are right."""
        sentences = self.sentences.tolist()
        types_by_row = []
        stops_by_row = []
        for tags in np.vstack([self.gold, self.predicted]):  # The gold tags, and then each seed's.
            # For each word, the type and the end of any entity that starts there.
            row_types, row_stops = entity_arrays(tags.tolist(), sentences)
            types_by_row.append(row_types)
            stops_by_row.append(row_stops)
        types = np.array(types_by_row)
        stops = np.array(stops_by_row)
        return EncodedLabels.encode(types[0], types[1:], same_extent=stops[1:] == stops[0])

    def headline(self, among: Any = True) -> Estimate:
        return self.f1(among)

    def f1(self, among: Any = True) -> Estimate:
        labels = self.encoded
        is_gold = (labels.gold >= 0) & among
        is_predicted = (labels.predicted >= 0) & among
        return metrics.f1(self.clusters, is_gold, is_predicted, labels.right & among)

    def scores(self) -> dict[str, Estimate]:
        return {"f1": self.f1(), "macro_f1": self.macro_f1()}

    def further_scores(self) -> dict[str, Estimate]:
        """Return precision and recall over entities, and F1 over single words."""
        labels = self.encoded
        return {
            "precision": metrics.share(self.clusters, labels.right, among=labels.predicted >= 0),
            "recall": metrics.share(self.clusters, labels.right, among=labels.gold >= 0),
            "token_f1": self._token_f1(),
        }

    def _token_f1(self) -> Estimate:
        """Return micro-F1 over single words' entity types, without their B- or I-."""
        strip_prefix = np.vectorize(lambda tag: tag[2:], [object])
        gold = strip_prefix(self.gold)
        predicted = strip_prefix(self.predicted)
        return metrics.f1(self.clusters, gold != "", predicted != "", (gold == predicted) & (gold != ""))


class EntityMacroScorer(EntityScorer):
    """Scores predicted tags such as B-LOC, with macro-F1 over the types of entity as the task's metric."""

    def headline(self, among: Any = True) -> Estimate:
        return self.macro_f1(among)
