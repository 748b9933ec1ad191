"""Rules for the best layer. A rule ranks each cell as it is written, and `--best` takes the highest of any pooling."""

from dataclasses import dataclass, replace
from typing import ClassVar

import pandas as pd

from probestore.common.errors import UnknownNameError
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Declaration
from probestore.declarations.score_warnings import ScoreWarning
from probestore.declarations.views import Summary
from probestore.store.records import Slot


@dataclass(frozen=True)
class Best:
    """A rule for the best layer."""

    further_splits: ClassVar[tuple[str, ...]] = ()  # Those that it needs scored, beside dev and test.

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        raise NotImplementedError

    def if_chosen(self, scores: pd.DataFrame, slot: Slot) -> list[ScoreWarning]:
        """Warnings that hold if this layer's rank turns out to be the highest."""
        return []

    def declared(self, declaration: Declaration) -> Declaration:
        """The analysis's declaration, with whatever follows from this rule."""
        return declaration

    @property
    def wording(self) -> str:
        """Which layer it chooses, to follow "at" in a caption."""
        return "the best layer"


@dataclass(frozen=True)
class LastLayer(Best):
    """The last layer that was analysed, for analyses that have no score to choose on."""

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        return slot.layer or 0

    def if_chosen(self, scores: pd.DataFrame, slot: Slot) -> list[ScoreWarning]:
        if slot.layer is None or "depth" not in scores or slot.layer >= scores["depth"].max():
            return []
        return [score_warnings.NOT_LAST.of(layer=slot.layer, depth=scores["depth"].max())]

    def declared(self, declaration: Declaration) -> Declaration:
        views = (Summary("At the last layer") if view == Summary() else view for view in declaration.views)
        return replace(declaration, views=tuple(views))

    @property
    def wording(self) -> str:
        return "the last layer that was analysed"


@dataclass(frozen=True)
class BestOnDev(Best):
    """The layer where `metric` is highest on dev, or `lowest`.

    It takes both dev and test, since no layer may be chosen on what it is scored on. Otherwise the last layer stands.
    """

    metric: str
    lowest: bool = False

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        if not _has_dev_and_test(scores):
            return LastLayer().rank(scores, slot)
        value = value_of(scores[scores["split"] == "dev"], self.metric)
        return -value if self.lowest else value

    def if_chosen(self, scores: pd.DataFrame, slot: Slot) -> list[ScoreWarning]:
        if slot.layer is None or _has_dev_and_test(scores):
            return []
        return [score_warnings.NO_DEV.of(layer=slot.layer), *LastLayer().if_chosen(scores, slot)]

    def declared(self, declaration: Declaration) -> Declaration:
        if not self.lowest:
            return declaration
        by_name = {metric.name: metric for metric in declaration.metrics}
        by_name[self.metric] = replace(declaration.metric(self.metric), lower_is_better=True)
        return replace(declaration, metrics=tuple(by_name.values()))

    @property
    def wording(self) -> str:
        return "the layer that was best on dev, or the last if there is no dev split"


@dataclass(frozen=True)
class Highest(Best):
    """The layer where `metric` is highest, for a score that is taken on train and so needs no held-out split."""

    metric: str

    further_splits = ("train",)

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        return value_of(scores[scores["split"] == "train"], self.metric)

    @property
    def wording(self) -> str:
        return "the layer where it is highest on train"


def _has_dev_and_test(scores: pd.DataFrame) -> bool:
    return {"dev", "test"} <= set(scores["split"])


def value_of(scores: pd.DataFrame, metric: str) -> float:
    values = scores["value"][scores["metric"] == metric]
    if values.empty:
        raise UnknownNameError.among("metric to choose the best layer by, named", metric, scores["metric"])
    return float(values.iloc[0])
