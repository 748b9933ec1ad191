"""The metrics that a probing task can have. Each says how labels are read, and predictions scored and shown."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.core.tasks import metrics, number_scores
from probestore.core.tasks.baselines import BASELINES, TRIVIAL, TRIVIAL_FOR_NUMBERS, TWIN, Baseline
from probestore.core.tasks.numeric_labels import as_numbers
from probestore.core.tasks.scorers import EntityMacroScorer, EntityScorer, Labels, MacroScorer, Scorer
from probestore.core.tasks.units import WORD, Unit
from probestore.declarations.declaration import Metric

_FEW_ITEMS = 0.02  # As a share of those that are scored.
NOVEL = "novel_"  # Starts the name of a score on the sentences that train lacks.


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

    is_numeric: ClassVar[bool] = False
    trivial: ClassVar[Mapping[str, str]] = TRIVIAL
    constant: ClassVar[str] = "majority"  # The one of those that gives every item one label.

    @property
    def key(self) -> str:
        """Its first name in `TASK_METRICS`. Two metrics can share a name in results."""
        return next((key for key, metric in TASK_METRICS.items() if metric == self), self.name)

    def gold(self, labels: pd.Series, sentences: pd.Series) -> pd.Series:
        """A corpus's labels as a probe learns them."""
        return labels

    def class_of(self, label: str) -> str:
        return label

    def constant_guess(self, gold: pd.Series) -> Any:
        """The best label to give every item, from those of train."""
        return str(gold.mode()[0])

    def lookup(self, types: pd.Series, gold: pd.Series) -> pd.Series:
        """By word type, the best guess at its label, from those of train."""
        counts = gold.groupby([types, gold]).size()
        labels = counts.sort_values(ascending=False, kind="stable").rename("count").reset_index(level=1)[gold.name]
        return labels[~labels.index.duplicated()]

    def feels_missing(self, is_missing: NDArray[np.bool_], gold: pd.Series) -> bool:
        """Return whether it matters to the score that train lacks the labels of the items in `is_missing`."""
        return bool(is_missing.sum() > _FEW_ITEMS * (gold != self.no_label).sum())

    def judge(self, gold: Labels, sentences: NDArray[Any]) -> Callable[[Labels], float]:
        """A quick score of predictions, with no interval, by which training is stopped."""
        return lambda predicted: float((predicted == gold).mean())

    def score(self, tables: list[pd.DataFrame], prefix: str = "") -> Scorer:
        """From a table of predictions for each seed. With a `prefix`, each seed has gold labels of its own.

        Intervals resample the tables' `cluster` if they have that column, and else their sentences.
        """
        gold = np.array([table[f"{prefix}gold"].to_numpy(object) for table in tables])
        predicted = np.array([table[f"{prefix}predicted"].to_numpy(object) for table in tables])
        documents = tables[0]["cluster"].to_numpy() if "cluster" in tables[0] else None
        return self.scorer(tables[0]["sentence"].to_numpy(), gold if prefix else gold[0], predicted, documents)


class MacroMetric(TaskMetric):
    """Every class counts alike, however rare."""

    def feels_missing(self, is_missing: NDArray[np.bool_], gold: pd.Series) -> bool:
        return bool(is_missing.any())

    def judge(self, gold: Labels, sentences: NDArray[Any]) -> Callable[[Labels], float]:
        codes, classes = pd.factorize(gold)
        names, wanted = pd.Index(classes), np.bincount(codes)

        def score(predicted: Labels) -> float:
            found = names.get_indexer(predicted)
            right, guessed = (np.bincount(found[kept], minlength=len(names)) for kept in (found == codes, found >= 0))
            return float(np.mean(2 * right / (wanted + guessed)))

        return score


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


class EntityMacroMetric(EntityMetric):
    """Every type of entity counts alike."""

    def feels_missing(self, is_missing: NDArray[np.bool_], gold: pd.Series) -> bool:
        return bool(is_missing.any())

    def judge(self, gold: Labels, sentences: NDArray[Any]) -> Callable[[Labels], float]:
        numbers = sentences.tolist()
        wanted = set(metrics.entities(gold.tolist(), numbers))

        def of_type(kind: str, entities: Iterable[tuple[int, int, str]]) -> set[tuple[int, int, str]]:
            return {entity for entity in entities if entity[2] == kind}

        def score(predicted: Labels) -> float:
            found, kinds = metrics.entities(predicted.tolist(), numbers), sorted({kind for *_, kind in wanted})
            scores = [metrics.set_f1(of_type(kind, wanted), of_type(kind, found)) for kind in kinds]
            return sum(scores) / max(len(scores), 1)

        return score


class NumberMetric(TaskMetric):
    """A metric of a regression."""

    is_numeric = True
    trivial = TRIVIAL_FOR_NUMBERS
    constant = "mean"

    def gold(self, labels: pd.Series, sentences: pd.Series) -> pd.Series:
        return as_numbers(labels)

    def constant_guess(self, gold: pd.Series) -> Any:
        return float(gold.mean())

    def lookup(self, types: pd.Series, gold: pd.Series) -> pd.Series:
        return gold.groupby(types).mean()

    def judge(self, gold: Labels, sentences: NDArray[Any]) -> Callable[[Labels], float]:
        """Always R²: ranks are right long before the numbers are, so Spearman's would stop too soon."""
        wanted = gold.astype(float)
        # A control can draw one number for all of a tiny dev.
        return lambda predicted: number_scores.r2(wanted, predicted.astype(float)) if np.ptp(wanted) else 0.0


_SELECTIVITY = (
    "Selectivity is a probe's accuracy minus its accuracy on a control task, in which each distinct word or mention "
    "has one random label. It is high where the layer, and not the probe's memory, holds the answer. Compare it "
    "between models and layers, not between languages: words unseen in train cap the control."
)
_ACCURACY = "Accuracy is the share of the labels that a probe on one layer gets right."
_BILSTM = "What lies above the untrained BiLSTM is what the model adds to a random encoding of the same words."
_GAIN = (
    "Gain is a probe's F1 minus that of the same probe on the model's untrained twin, so it is what training added. "
    "Read both terms: a weak probe on the twin would inflate it."
)
_F1 = "Entity-level F1 of a probe on each layer."

_MACRO_SELECTIVITY = f"This task is scored by macro-F1, which stands for accuracy in what follows. {_SELECTIVITY}"
_MACRO_GAIN = f"This task is scored by macro-F1 over the types of entity. {_GAIN}"
_MACRO = "Macro-F1 of a probe on each layer: every class counts alike, however rare."

_R2 = (
    "R² of a probe on each layer: the share of the labels' variance that it explains. Zero is no better than their "
    "mean, and a probe can score below that."
)
_SPEARMAN = "Spearman's correlation between the labels and a probe's predictions: how well each layer ranks the items."
_NUMBER_SELECTIVITY = f"The labels are numbers, so {{}} stands for accuracy in what follows. {_SELECTIVITY}"

_LABEL_F1 = Metric("label_f1", "F1")


def _trivial(score: str, baselines: Mapping[str, str]) -> tuple[Metric, ...]:
    return tuple(Metric(f"{name}_{score}", words, model_free=True) for name, words in baselines.items())


def _beside(score: str, trivial: Mapping[str, str] = TRIVIAL) -> tuple[str, ...]:
    """The names of every baseline's `score`."""
    return *(baseline.prefix + score for baseline in BASELINES), *(f"{name}_{score}" for name in trivial)


def _difference(name: str, score: str, baseline: str, reading: str) -> Metric:
    """Declare the metric that is `score` minus `baseline`."""
    return Metric(
        name,
        headline=True,
        terms=(score, baseline),
        reading=reading,
        compared=True,
        with_interval=True,
        shows_peak=True,
    )


def _novel(score: str, label: str, trivial: Mapping[str, str] = TRIVIAL) -> Metric:
    baselines = tuple(f"{name}_{NOVEL}{score}" for name in trivial)
    return Metric(NOVEL + score, f"{label}, not in train", headline=True, baselines=baselines)


def _shown(
    score: str, words: str, reading: str, selectivity: str, trivial: Mapping[str, str] = TRIVIAL
) -> tuple[Metric, ...]:
    """What is shown of a task whose metric is `score`."""
    control, bilstm = f"control_{score}", f"bilstm_{score}"
    own = Metric(score, words[0].upper() + words[1:], headline=True, compared=True)
    return (
        replace(own, baselines=_beside(score, trivial), terms=(score, bilstm, control), reading=reading),
        _novel(score, own.label, trivial),
        _difference("selectivity", score, control, selectivity),
        Metric(control, f"Control {words}", headline=True),
        Metric(bilstm, f"BiLSTM {words}", headline=True, model_free=True, reading=_BILSTM),
        Metric(f"untrained_{score}", f"Untrained twin's {words}"),
        Metric("bilstm_gain", "Gain over BiLSTM", terms=(score, bilstm)),
        *_trivial(score, trivial),
    )


_MACRO_F1 = Metric("macro_f1", "Macro-F1", headline=True, baselines=_beside("macro_f1"))

ACCURACY = TaskMetric("accuracy", (*_shown("accuracy", "accuracy", _ACCURACY, _SELECTIVITY), _LABEL_F1, _MACRO_F1))
MACRO_F1 = MacroMetric(
    "macro_f1",
    shown=(
        *_shown("macro_f1", "macro-F1", _MACRO, _MACRO_SELECTIVITY),
        _LABEL_F1,
        Metric("accuracy", headline=True, baselines=_beside("accuracy")),
    ),
    scorer=MacroScorer,
)
ENTITY_F1 = EntityMetric(
    "f1",
    shown=(
        Metric(
            "f1",
            headline=True,
            baselines=("untrained_f1", "lookup_f1"),
            terms=("f1", "untrained_f1"),
            reading=_F1,
            compared=True,
        ),
        _novel("f1", "F1"),
        _difference("gain", "f1", "untrained_f1", _GAIN),
        Metric("untrained_f1", "Untrained twin's F1", headline=True),
        _MACRO_F1,
        *_trivial("f1", {name: TRIVIAL[name] for name in ("lookup", "majority")}),
        _LABEL_F1,
    ),
    scorer=EntityScorer,
    unit=WORD,
    # A control task relabels single words, which would leave no entities to find.
    baseline=TWIN,
    no_label="O",
    reads_entity_tags=True,
)
ENTITY_MACRO_F1 = EntityMacroMetric(
    "macro_f1",
    shown=(
        replace(_MACRO_F1, terms=("macro_f1", "untrained_macro_f1"), reading=_MACRO, compared=True),
        _novel("macro_f1", "Macro-F1"),
        _difference("gain", "macro_f1", "untrained_macro_f1", _MACRO_GAIN),
        Metric("untrained_macro_f1", "Untrained twin's macro-F1", headline=True),
        Metric("f1", headline=True, baselines=("lookup_f1",)),
    ),
    scorer=EntityMacroScorer,
    unit=WORD,
    baseline=TWIN,
    no_label="O",
    reads_entity_tags=True,
)
R2 = NumberMetric(
    "r2",
    shown=(
        *_shown("r2", "R²", _R2, _NUMBER_SELECTIVITY.format("R²"), TRIVIAL_FOR_NUMBERS),
        Metric("spearman", headline=True, with_interval=True, baselines=_beside("spearman", TRIVIAL_FOR_NUMBERS)),
    ),
    scorer=number_scores.R2Scorer,
)
SPEARMAN = NumberMetric(
    "spearman",
    shown=(
        *_shown(
            "spearman", "Spearman", _SPEARMAN, _NUMBER_SELECTIVITY.format("Spearman's correlation"), TRIVIAL_FOR_NUMBERS
        ),
        Metric("r2", "R²", headline=True, with_interval=True, baselines=_beside("r2", TRIVIAL_FOR_NUMBERS)),
    ),
    scorer=number_scores.SpearmanScorer,
)
UUAS = TaskMetric("uuas", shown=())  # Of whole trees, so it is no choice for a task of labels.
# By the names that a study may give. `f1` is the older name of `entity-f1`.
TASK_METRICS = {
    "accuracy": ACCURACY,
    "macro_f1": MACRO_F1,
    "f1": ENTITY_F1,
    "entity-f1": ENTITY_F1,
    "entity-macro-f1": ENTITY_MACRO_F1,
    "r2": R2,
    "spearman": SPEARMAN,
}
AUTO = "auto"  # In place of one of those: each corpus's labels decide.
METRICS = tuple(dict.fromkeys(TASK_METRICS.values()))
