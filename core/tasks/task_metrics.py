"""The metrics that a probing task can have: accuracy, macro-F1, entity F1, R² and Spearman's correlation.

Macro-F1 comes in three forms: for classes, for entities, and for items that have several labels.

Each is a `TaskMetric`, which holds all that follows from the choice: how labels are read, what the trivial baselines
predict, and how predictions are scored. `metric_declarations.py` says how the scores are shown.

A *trivial* baseline needs no vectors, as when it predicts the majority class. *Gold* labels are the true ones. A
*study* is a run's settings, from a TOML file or flags.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.common.label_sets import format_label_set, parse_label_set
from probestore.core.tasks import label_set_scores, metric_declarations, number_scores
from probestore.core.tasks.baselines import TRIVIAL, TRIVIAL_FOR_LABEL_SETS, TRIVIAL_FOR_NUMBERS, TWIN, Baseline
from probestore.core.tasks.entity_tags import Entity, entities, entity_f1, to_iob2
from probestore.core.tasks.numeric_labels import as_numbers
from probestore.core.tasks.scorers import EntityMacroScorer, EntityScorer, Labels, MacroScorer, Scorer
from probestore.core.tasks.units import WORD, Unit
from probestore.declarations.declaration import Metric

NOVEL = metric_declarations.NOVEL  # Starts the name of a score on only those sentences that are not in train.
_NEGLIGIBLE_SHARE = 0.02  # Errors on this proportion of the scored items hardly change an accuracy.


@dataclass(frozen=True)
class TaskMetric:
    """A task's metric. This class is for accuracy over plain classes, and subclasses override what differs.

    Attributes
    ----------
    name
        The metric's name in results.
    shown
        Declares how tables and the report show it, its baselines' scores, and the differences from those.
    scorer
        The class that computes the scores.
    unit
        The only unit (the thing that is labelled, such as the word) that the metric suits, if there is just one.
    baseline
        The default baseline, if it is not the unit's.
    no_label
        The prediction that is counted for an item with no vector: "O" for entity tags, and otherwise "".
    reads_entity_tags
        Whether the labels must be tags such as B-LOC.
    is_numeric
        Whether the labels are numbers, so that the probe is a regression.
    has_label_sets
        Whether an item can have several labels, in the form that `common/label_sets.py` describes.
    trivial
        The baselines that need no vectors: what tables call each, by its name.
    constant
        The name of the trivial baseline that gives every item the same label.
    """

    name: str
    shown: tuple[Metric, ...]
    scorer: type[Scorer] = Scorer
    unit: Unit | None = None
    baseline: Baseline | None = None
    no_label: str = ""
    reads_entity_tags: bool = False

    is_numeric: ClassVar[bool] = False
    has_label_sets: ClassVar[bool] = False
    trivial: ClassVar[Mapping[str, str]] = TRIVIAL
    constant: ClassVar[str] = "majority"

    @property
    def key(self) -> str:
        """The metric's first key in `TASK_METRICS`. It is unique, whereas three metrics have the `name` macro_f1."""
        for key, metric in TASK_METRICS.items():
            if metric == self:
                return key
        return self.name

    def gold(self, labels: pd.Series, sentences: pd.Series) -> pd.Series:
        """Convert a corpus's labels to the form in which a probe learns them."""
        return labels

    def class_of(self, label: str) -> str:
        """Return the class that a label counts towards, such as LOC for the tag B-LOC."""
        return label

    def constant_guess(self, gold: pd.Series) -> Any:
        """Return the best single label to give every item, judged by train's labels."""
        return str(gold.mode()[0])

    def lookup(self, types: pd.Series, gold: pd.Series) -> pd.Series:
        """Return the best label for each word type, indexed by type. The arguments give train's types and labels."""
        counts = gold.groupby([types, gold]).size().rename("count")
        commonest_first = counts.sort_values(ascending=False, kind="stable")
        labels = commonest_first.reset_index(level=1)[gold.name]
        return labels[~labels.index.duplicated()]

    def list_classes(self, gold: pd.Series) -> list[str]:
        """Return the distinct classes among some labels."""
        return list(gold.unique())

    def has_any(self, gold: pd.Series, classes: Collection[str]) -> NDArray[np.bool_]:
        """Return for each label whether it is one of `classes`."""
        return gold.isin(classes).to_numpy()

    def missing_labels_matter(self, is_missing: NDArray[np.bool_], gold: pd.Series) -> bool:
        """Return whether labels that train lacks could noticeably lower the score.

        `is_missing` marks the scored items whose label never occurs in train, so that no probe can get them right.
        """
        return bool(is_missing.sum() > _NEGLIGIBLE_SHARE * (gold != self.no_label).sum())

    def early_stopping_score(self, gold: Labels, sentences: NDArray[Any]) -> Callable[[Labels], float]:
        """Return a function that scores predictions of `gold` quickly, with no interval, for early stopping."""
        return lambda predicted: float((predicted == gold).mean())

    def make_scorer(self, tables: list[pd.DataFrame], prefix: str = "") -> Scorer:
        """Return a scorer for predictions, given as one table for each seed.

        The columns `gold` and `predicted` are read, after any `prefix`. A prefix marks a control task, in which each
        seed draws random gold labels. Intervals resample the column `cluster` if there is one, and else `sentence`.
        """
        gold = np.array([table[f"{prefix}gold"].to_numpy(object) for table in tables])
        if not prefix:
            gold = gold[0]
        predicted = np.array([table[f"{prefix}predicted"].to_numpy(object) for table in tables])
        documents = tables[0]["cluster"].to_numpy() if "cluster" in tables[0] else None
        return self.scorer(tables[0]["sentence"].to_numpy(), gold, predicted, documents)


class MacroMetric(TaskMetric):
    """Macro-F1 over plain classes. Every class counts alike, however rare, so any missing class matters."""

    def missing_labels_matter(self, is_missing: NDArray[np.bool_], gold: pd.Series) -> bool:
        return bool(is_missing.any())

    def early_stopping_score(self, gold: Labels, sentences: NDArray[Any]) -> Callable[[Labels], float]:
        """Return a function that gives the macro-F1 of predictions."""
        gold_codes, class_names = pd.factorize(gold)
        classes = pd.Index(class_names)
        gold_counts = np.bincount(gold_codes)

        def macro_f1(predicted: Labels) -> float:
            codes = classes.get_indexer(predicted)  # -1 for a class that `gold` lacks.
            right_counts = np.bincount(codes[codes == gold_codes], minlength=len(classes))
            predicted_counts = np.bincount(codes[codes >= 0], minlength=len(classes))
            return float(np.mean(2 * right_counts / (gold_counts + predicted_counts)))

        return macro_f1


class LabelSetMetric(MacroMetric):
    """Macro-F1 over the labels of items that can have several.

    The best guess that ignores the item is every label at once, which has full recall. So that is the trivial baseline.
    """

    has_label_sets = True
    trivial = TRIVIAL_FOR_LABEL_SETS
    constant = "every_label"

    def gold(self, labels: pd.Series, sentences: pd.Series) -> pd.Series:
        """Make a set of any plain label, which a language has if none of its items has two."""
        sets_by_label = {label: format_label_set(parse_label_set(label)) for label in labels.dropna().unique() if label}
        return labels.map(sets_by_label | {"": ""})

    def list_classes(self, gold: pd.Series) -> list[str]:
        return label_set_scores.list_names(gold)

    def has_any(self, gold: pd.Series, classes: Collection[str]) -> NDArray[np.bool_]:
        return np.count_nonzero(label_set_scores.to_indicators(gold, list(classes)), axis=1) > 0

    def constant_guess(self, gold: pd.Series) -> Any:
        return format_label_set(self.list_classes(gold))

    def early_stopping_score(self, gold: Labels, sentences: NDArray[Any]) -> Callable[[Labels], float]:
        return label_set_scores.make_quick_macro_f1(gold)


class EntityMetric(TaskMetric):
    """F1 over the entities that tags such as B-LOC mark. A probe learns the tags as IOB2."""

    def gold(self, labels: pd.Series, sentences: pd.Series) -> pd.Series:
        return pd.Series(to_iob2(labels.tolist(), sentences.tolist()), labels.index, "str")

    def class_of(self, label: str) -> str:
        return label[2:] or label

    def early_stopping_score(self, gold: Labels, sentences: NDArray[Any]) -> Callable[[Labels], float]:
        sentence_list = sentences.tolist()
        gold_entities = set(entities(gold.tolist(), sentence_list))
        return lambda predicted: entity_f1(gold_entities, set(entities(predicted.tolist(), sentence_list)))


class EntityMacroMetric(EntityMetric):
    """Macro-F1 over the types of entity. Every type counts alike, however rare, so any missing type matters."""

    def missing_labels_matter(self, is_missing: NDArray[np.bool_], gold: pd.Series) -> bool:
        return bool(is_missing.any())

    def early_stopping_score(self, gold: Labels, sentences: NDArray[Any]) -> Callable[[Labels], float]:
        """Return a function that gives the mean F1 of predictions over the types of entity in `gold`."""
        sentence_list = sentences.tolist()
        gold_by_type = _group_by_type(entities(gold.tolist(), sentence_list))

        def macro_f1(predicted: Labels) -> float:
            predicted_by_type = _group_by_type(entities(predicted.tolist(), sentence_list))
            scores = [
                entity_f1(gold_by_type[name], predicted_by_type.get(name, set())) for name in sorted(gold_by_type)
            ]
            return sum(scores) / max(len(scores), 1)

        return macro_f1


def _group_by_type(spans: Iterable[Entity]) -> dict[str, set[Entity]]:
    spans_by_type: dict[str, set[Entity]] = {}
    for start, stop, entity_type in spans:
        spans_by_type.setdefault(entity_type, set()).add((start, stop, entity_type))
    return spans_by_type


class NumberMetric(TaskMetric):
    """The metric of a regression. Its trivial baselines predict a mean in place of the commonest label."""

    is_numeric = True
    trivial = TRIVIAL_FOR_NUMBERS
    constant = "mean"

    def gold(self, labels: pd.Series, sentences: pd.Series) -> pd.Series:
        return as_numbers(labels)

    def constant_guess(self, gold: pd.Series) -> Any:
        return float(gold.mean())

    def lookup(self, types: pd.Series, gold: pd.Series) -> pd.Series:
        return gold.groupby(types).mean()

    def early_stopping_score(self, gold: Labels, sentences: NDArray[Any]) -> Callable[[Labels], float]:
        """Return a function that gives the R² of predictions, even if the task's metric is Spearman's correlation.

        Ranks are right long before the numbers are, so Spearman's correlation would stop the training too soon.
        """
        gold_numbers = gold.astype(float)

        def r2(predicted: Labels) -> float:
            if not np.ptp(gold_numbers):  # A control task can draw one number for all of a tiny dev set.
                return 0.0
            return number_scores.r2(gold_numbers, predicted.astype(float))

        return r2


ACCURACY = TaskMetric("accuracy", metric_declarations.SHOWN_WITH_ACCURACY)
MACRO_F1 = MacroMetric("macro_f1", metric_declarations.SHOWN_WITH_MACRO_F1, MacroScorer)
LABEL_SET_F1 = LabelSetMetric("macro_f1", metric_declarations.SHOWN_WITH_LABEL_SETS, label_set_scores.LabelSetScorer)
ENTITY_F1 = EntityMetric(
    "f1",
    metric_declarations.SHOWN_WITH_ENTITY_F1,
    EntityScorer,
    unit=WORD,
    # A control task relabels single words, which would leave no entities to find. So the baseline is the
    # twin: the model's copy with random weights.
    baseline=TWIN,
    no_label="O",
    reads_entity_tags=True,
)
ENTITY_MACRO_F1 = EntityMacroMetric(
    "macro_f1",
    metric_declarations.SHOWN_WITH_ENTITY_MACRO_F1,
    EntityMacroScorer,
    unit=WORD,
    baseline=TWIN,
    no_label="O",
    reads_entity_tags=True,
)
R2 = NumberMetric("r2", metric_declarations.SHOWN_WITH_R2, number_scores.R2Scorer)
SPEARMAN = NumberMetric("spearman", metric_declarations.SHOWN_WITH_SPEARMAN, number_scores.SpearmanScorer)
# The undirected attachment score is of whole trees, so it is not among the metrics that a study may choose.
UUAS = TaskMetric("uuas", shown=())

# The metrics by the names that a study may give. `f1` is another name for `entity-f1`.
TASK_METRICS = {
    "accuracy": ACCURACY,
    "macro_f1": MACRO_F1,
    "f1": ENTITY_F1,
    "entity-f1": ENTITY_F1,
    "entity-macro-f1": ENTITY_MACRO_F1,
    "r2": R2,
    "spearman": SPEARMAN,
    "multilabel-f1": LABEL_SET_F1,
}
AUTO = "auto"  # A study may give this in place of a metric, to let each corpus's labels decide.
METRICS = tuple(dict.fromkeys(TASK_METRICS.values()))
