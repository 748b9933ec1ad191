"""Rules for the best layer. A rule ranks each cell when it is written, and `--best` takes the highest."""

from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from probestore.errors import UnknownNameError
from probestore.store.slots import Slot


@dataclass(frozen=True)
class Best:
    """A rule for the best layer."""

    further_splits: ClassVar[tuple[str, ...]] = ()  # Those that it needs scored, beside dev and test.

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        raise NotImplementedError

    @property
    def wording(self) -> str:
        """Which layer it chooses, to follow "at" in a caption."""
        return "the best layer"


@dataclass(frozen=True)
class LastLayer(Best):
    """The last layer that was analysed, for analyses that have no score to choose on."""

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        return slot.layer or 0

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
        if not {"dev", "test"} <= set(scores["split"]):
            return LastLayer().rank(scores, slot)
        value = value_of(scores[scores["split"] == "dev"], self.metric)
        return -value if self.lowest else value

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


def value_of(scores: pd.DataFrame, metric: str) -> float:
    values = scores["value"][scores["metric"] == metric]
    if values.empty:
        raise UnknownNameError.among("metric to choose the best layer by, named", metric, scores["metric"])
    return float(values.iloc[0])
