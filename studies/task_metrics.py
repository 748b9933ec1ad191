"""The metrics that a probing task can have. Each says how labels are read, and predictions scored and shown."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore import metrics
from probestore.declarations.declaration import Metric
from probestore.metrics import Estimate
from probestore.studies.baselines import BASELINES, TWIN, Baseline
from probestore.studies.units import WORD, Unit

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

    @cached_property
    def compared(self) -> Comparison:
        return Comparison.of(self.gold, self.predicted)

    def headline(self, among: Any = True) -> Estimate:
        """The metric itself, over all items or `among` some."""
        return metrics.share(self.sentences, self.compared.right, among)

    def details(self) -> list[dict[str, Any]]:
        """Further rows of results: F1 for each label."""
        compared, rows = self.compared, []
        for code in np.unique(compared.gold[compared.gold >= 0]):
            wanted = compared.gold == code
            f1 = metrics.f1(self.sentences, wanted, compared.predicted == code, compared.right & wanted)
            rows.append(f1.row("label_f1", label=compared.names[code]))
        return rows


class EntityScorer(Scorer):
    """An entity's type stands on its first word, and is right only if the whole span is."""

    @cached_property
    def compared(self) -> Comparison:
        tags = np.vstack([self.gold, self.predicted])
        marks = [metrics.entity_marks(row.tolist(), self.sentences.tolist()) for row in tags]
        kinds, stops = (np.array(part) for part in zip(*marks, strict=True))
        return Comparison.of(kinds[0], kinds[1:], same_extent=stops[1:] == stops[0])

    def headline(self, among: Any = True) -> Estimate:
        compared = self.compared
        wanted, found = (compared.gold >= 0) & among, (compared.predicted >= 0) & among
        return metrics.f1(self.sentences, wanted, found, compared.right & among)

    def details(self) -> list[dict[str, Any]]:
        compared = self.compared
        return [
            metrics.share(self.sentences, compared.right, compared.predicted >= 0).row("precision"),
            metrics.share(self.sentences, compared.right, compared.gold >= 0).row("recall"),
            self._token_f1().row("token_f1"),
            *super().details(),
        ]

    def _token_f1(self) -> Estimate:
        """Micro-F1 over words' entity types, without their B- or I-."""
        gold, predicted = (np.strings.slice(tags.astype(str), 2, None) for tags in (self.gold, self.predicted))
        return metrics.f1(self.sentences, gold != "", predicted != "", (gold == predicted) & (gold != ""))


@dataclass(frozen=True)
class TaskMetric:
    """A metric over plain classes. Others override what differs."""

    name: str  # In results.
    shown: tuple[Metric, ...]  # How tables and the report show it, its baselines' scores and their differences.
    scorer: type[Scorer] = Scorer
    unit: Unit | None = None  # The only unit that it suits, if there is just one.
    baseline: Baseline | None = None  # In place of the unit's.
    no_label: str = ""  # What an item with no vector is taken to predict.
    reads_entity_tags: bool = False

    def gold(self, labels: pd.Series, sentences: pd.Series) -> pd.Series:
        """A corpus's labels as a probe learns them."""
        return labels

    def class_of(self, label: str) -> str:
        return label

    def judge(self, gold: Labels, sentences: NDArray[Any]) -> Callable[[Labels], float]:
        """A quick score of predictions, with no interval, by which training is stopped."""
        return lambda predicted: float((predicted == gold).mean())

    def score(self, tables: list[pd.DataFrame], prefix: str = "") -> Scorer:
        """From a table of predictions for each seed. With a `prefix`, each seed has gold labels of its own."""
        gold = np.array([table[f"{prefix}gold"].to_numpy(object) for table in tables])
        predicted = np.array([table[f"{prefix}predicted"].to_numpy(object) for table in tables])
        return self.scorer(tables[0]["sentence"].to_numpy(), gold if prefix else gold[0], predicted)


class EntityMetric(TaskMetric):
    """A metric over the entities that tags such as B-LOC mark."""

    def gold(self, labels: pd.Series, sentences: pd.Series) -> pd.Series:
        return pd.Series(metrics.iob2(labels.tolist(), sentences.tolist()), labels.index, "str")

    def class_of(self, label: str) -> str:
        return label[2:] or label

    def judge(self, gold: Labels, sentences: NDArray[Any]) -> Callable[[Labels], float]:
        numbers = sentences.tolist()
        wanted = set(metrics.entities(gold.tolist(), numbers))
        return lambda predicted: metrics.set_f1(wanted, set(metrics.entities(predicted.tolist(), numbers)))


_SELECTIVITY = (
    "Selectivity is a probe's accuracy minus its accuracy on a control task, in which each distinct word or mention "
    "has one random label. It is high where the layer, and not the probe's memory, holds the answer. Compare it "
    "between models and layers, not between languages: words unseen in train cap the control."
)
_ACCURACY = (
    "Accuracy of a probe on each layer's sentence vectors. What lies above the untrained BiLSTM is what the model "
    "adds to a random encoding of the same words."
)
_GAIN = (
    "Gain is a probe's F1 minus that of the same probe on the model's untrained twin, so it is what training added. "
    "Read both terms: a weak probe on the twin would inflate it."
)
_F1 = "Entity-level F1 of a probe on each layer. No untrained twin was stored to compare it with."

_LABEL_F1 = Metric("label_f1", "F1")
_MAJORITY = Metric("majority_accuracy", "Majority class", model_free=True)

ACCURACY = TaskMetric(
    "accuracy",
    shown=(
        Metric("selectivity", headline=True, terms=("accuracy", "control_accuracy"), reading=_SELECTIVITY),
        Metric(
            "accuracy",
            headline=True,
            baselines=(*(f"{baseline.prefix}accuracy" for baseline in BASELINES), "lookup_accuracy", _MAJORITY.name),
            terms=("accuracy", "bilstm_accuracy"),
            reading=_ACCURACY,
        ),
        Metric("control_accuracy", headline=True),
        Metric("bilstm_accuracy", "BiLSTM accuracy", headline=True, model_free=True),
        Metric("untrained_accuracy", "Untrained twin's accuracy"),
        Metric("bilstm_gain", "Gain over BiLSTM"),
        Metric("lookup_accuracy", "Word's commonest label", model_free=True),
        _MAJORITY,
        _LABEL_F1,
    ),
)
ENTITY_F1 = EntityMetric(
    "f1",
    shown=(
        Metric("gain", headline=True, terms=("f1", "untrained_f1"), reading=_GAIN),
        Metric("f1", headline=True, baselines=("untrained_f1", "lookup_f1"), reading=_F1),
        Metric("untrained_f1", "Untrained twin's F1", headline=True),
        Metric("lookup_f1", "Word's commonest label", model_free=True),
        _MAJORITY,
        _LABEL_F1,
    ),
    scorer=EntityScorer,
    unit=WORD,
    # A control task relabels single words, which would leave no entities to find.
    baseline=TWIN,
    no_label="O",
    reads_entity_tags=True,
)
# By the names that a study may give. `f1` is the older name of `entity-f1`.
TASK_METRICS = {"accuracy": ACCURACY, "entity-f1": ENTITY_F1, "f1": ENTITY_F1}
METRICS = tuple(dict.fromkeys(TASK_METRICS.values()))
