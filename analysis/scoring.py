"""From predictions to scores. Probes, transfer and fine-tuning all go through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore import metrics
from probestore.metrics import Estimate


@dataclass(frozen=True)
class Scorer:
    """Scores `predicted` (seeds, items) against `gold` (items, or seeds × items)."""

    metric: str
    sentences: NDArray[Any]
    gold: NDArray[Any]
    predicted: NDArray[Any]

    @classmethod
    def of(cls, metric: str, tables: Sequence[pd.DataFrame], prefix: str = "") -> "Scorer":
        """From one table of predictions for each seed."""
        gold, predicted = (
            np.array([t[prefix + name].to_numpy(object) for t in tables]) for name in ("gold", "predicted")
        )
        return cls(metric, tables[0]["sentence"].to_numpy(), gold if prefix else gold[0], predicted)

    @cached_property
    def _compared(self) -> tuple[list[str], NDArray[np.intp], NDArray[np.intp], NDArray[np.bool_]]:
        """Label names; gold and predicted labels as numbers, -1 for none; and which are right.

        For entities, a label stands on the first word and is right only if the whole span is.
        """
        labels, same_span = np.vstack([self.gold, self.predicted]), np.True_
        if self.metric == "f1":
            marks = [metrics.entity_marks(tags.tolist(), self.sentences.tolist()) for tags in labels]
            labels, stops = (np.array(part) for part in zip(*marks, strict=True))
            same_span = stops[1:] == stops[0]
        codes, names = pd.factorize(np.where(labels == "", np.nan, labels).ravel(), sort=True)
        gold, predicted = np.split(codes.reshape(labels.shape), [len(labels) - len(self.predicted)])
        return list(names), gold, predicted, (gold == predicted) & (gold >= 0) & same_span

    def headline(self, among: Any = True) -> Estimate:
        """Accuracy, or entity-level F1."""
        _, gold, predicted, right = self._compared
        if self.metric == "f1":
            return metrics.f1(self.sentences, (gold >= 0) & among, (predicted >= 0) & among, right & among)
        return metrics.share(self.sentences, right, among)

    def details(self) -> list[dict[str, Any]]:
        """Rows for F1 by label and, for entities, precision, recall and token-level F1."""
        names, gold, predicted, right = self._compared
        rows = []
        if self.metric == "f1":
            rows.append(metrics.share(self.sentences, right, predicted >= 0).row("precision"))
            rows.append(metrics.share(self.sentences, right, gold >= 0).row("recall"))
            rows.append(self._token_f1().row("token_f1"))
        for code in np.unique(gold[gold >= 0]):
            f1 = metrics.f1(self.sentences, gold == code, predicted == code, right & (gold == code))
            rows.append(f1.row("label_f1", label=names[code]))
        return rows

    def _token_f1(self) -> Estimate:
        """Micro-F1 over words' entity types, without their B- or I-."""
        gold, predicted = (np.strings.slice(tags.astype(str), 2, None) for tags in (self.gold, self.predicted))
        return metrics.f1(self.sentences, gold != "", predicted != "", (gold == predicted) & (gold != ""))


def draws_table(split: str, estimates: dict[str, Estimate]) -> pd.DataFrame:
    """Bootstrap draws, kept so that any two cells can be compared in pairs later."""
    return pd.DataFrame({name: estimate.draws for name, estimate in estimates.items()}).assign(split=split)
