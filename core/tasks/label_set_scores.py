"""Scores predictions for items that can have several labels, by macro-F1 and micro-F1.

Each gold or predicted label is a *set*, in the form that `common/label_sets.py` describes. F1 counts single labels, so
the sets are spread into *entries*: an entry is one item with one label that it has, or that is predicted for it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.common.label_sets import parse_label_set
from probestore.core.tasks import metrics
from probestore.core.tasks.estimates import Estimate
from probestore.core.tasks.scorers import Labels, MacroScorer, Scorer


class LabelSetScorer(Scorer):
    """Scores predicted sets of labels, with macro-F1 as the task's metric."""

    @cached_property
    def _entries(self) -> tuple[NDArray[np.intp], MacroScorer]:
        """Each entry's item, and a scorer of the entries, in which "" stands for a label that is absent."""
        gold = np.atleast_2d(self.gold)
        items = []
        entries = []
        for item, labels in enumerate(np.vstack([gold, self.predicted]).T):  # Its gold set, and then each seed's.
            label_sets = [parse_label_set(label) for label in labels]
            # An item with no label at all keeps one entry, so that it is resampled like the others.
            for name in sorted(set().union(*label_sets)) or [""]:
                items.append(item)
                entries.append([name if name in label_set else "" for label_set in label_sets])
        gold_entries, predicted_entries = np.split(np.array(entries, object).T, [len(gold)])
        return np.array(items), MacroScorer(self.clusters[items], gold_entries, predicted_entries)

    def headline(self, among: Any = True) -> Estimate:
        return self.macro_f1(among)

    def macro_f1(self, among: Any = True) -> Estimate:
        """Return the mean F1 of the labels that occur among the gold ones."""
        items, scorer = self._entries
        is_counted = np.broadcast_to(among, len(self.sentences))
        return replace(scorer.macro_f1(is_counted[items]), n=int(is_counted.sum()))

    def micro_f1(self) -> Estimate:
        """Return F1 over all the entries together."""
        _, scorer = self._entries
        labels = scorer.encoded
        estimate = metrics.f1(scorer.clusters, labels.gold >= 0, labels.predicted >= 0, labels.right)
        return replace(estimate, n=len(self.sentences))

    def scores(self) -> dict[str, Estimate]:
        return {"macro_f1": self.macro_f1(), "micro_f1": self.micro_f1()}

    def f1_by_label(self) -> dict[str, Estimate]:
        _, scorer = self._entries
        return scorer.f1_by_label()


def list_names(labels: Any) -> list[str]:
    """Return the distinct names in some label sets, sorted."""
    return sorted(set().union(*map(parse_label_set, pd.unique(labels))))


def to_indicators(labels: Any, names: list[str]) -> NDArray[np.bool_]:
    """Return which of `names` each label set holds, with the shape (items, names). Other names are ignored."""
    codes, distinct_labels = pd.factorize(labels)
    position_by_name = {name: position for position, name in enumerate(names)}
    indicators = np.zeros((len(distinct_labels), len(names)), bool)
    for row, label in enumerate(distinct_labels):
        indicators[row, [position_by_name[name] for name in parse_label_set(label) if name in position_by_name]] = True
    return indicators[codes]


def make_quick_macro_f1(gold: Labels) -> Callable[[Labels], float]:
    """Return a function that gives the macro-F1 of predictions of `gold`, with no interval."""
    names = list_names(gold)
    is_gold = to_indicators(gold, names)

    def macro_f1(predicted: Labels) -> float:
        is_predicted = to_indicators(predicted, names)
        f1_by_name = 2 * (is_gold & is_predicted).sum(0) / (is_gold.sum(0) + is_predicted.sum(0))
        return float(f1_by_name.sum() / max(len(names), 1))

    return macro_f1
