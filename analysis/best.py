"""The rules by which an analysis chooses its best layer.

A *result* holds the scores of one layer and pooling. A rule gives it a *rank* when it is written: any number, where
higher is better, and not a place in an order. `results --best` and the report then show the result with the highest
rank among a model's layers and poolings. An analysis names its rule in the attribute `best`.
"""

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
    """The base class of rules for the best layer. A rule of your own defines `rank`.

    Attributes
    ----------
    further_splits
        The splits that the rule needs scores on, beside dev and test.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.analysis import Best, Slot
    >>> class FirstLayer(Best):
    ...     def rank(self, scores, slot):
    ...         return -slot.layer
    >>> FirstLayer().rank(pd.DataFrame(), Slot(layer=3))
    -3
    """

    further_splits: ClassVar[tuple[str, ...]] = ()

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        """Return a result's rank. The highest is the best.

        Parameters
        ----------
        scores
            The result's table of scores, with the columns `split`, `metric` and `value`.
        slot
            The result's key, which has its layer.
        """
        raise NotImplementedError

    def if_chosen(self, scores: pd.DataFrame, slot: Slot) -> list[ScoreWarning]:
        """Return the warnings to show if this result turns out to have the highest rank."""
        return []

    def declared(self, declaration: Declaration) -> Declaration:
        """Return the analysis's declaration (its description as data), with any changes that follow from this rule."""
        return declaration

    @property
    def wording(self) -> str:
        """Which layer the rule chooses, as a phrase to follow "at" in a caption."""
        return "the best layer"


@dataclass(frozen=True)
class LastLayer(Best):
    """Chooses the last layer that was analysed. It suits an analysis that has no score to choose by.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.analysis import LastLayer, Slot
    >>> LastLayer().rank(pd.DataFrame(), Slot(layer=3))
    3
    """

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        return slot.layer or 0

    def if_chosen(self, scores: pd.DataFrame, slot: Slot) -> list[ScoreWarning]:
        """Return a warning if the model has later layers, which were not analysed."""
        if slot.layer is None or "depth" not in scores:
            return []
        depth = scores["depth"].max()  # The number of the model's last layer.
        if slot.layer >= depth:
            return []
        return [score_warnings.NOT_LAST.of(layer=slot.layer, depth=depth)]

    def declared(self, declaration: Declaration) -> Declaration:
        """Return the declaration with the report's default summary table retitled, as no layer is called the best."""
        views = list(declaration.views)
        for position, view in enumerate(views):
            if view == Summary():
                views[position] = Summary("At the last layer")
        return replace(declaration, views=tuple(views))

    @property
    def wording(self) -> str:
        return "the last layer that was analysed"


@dataclass(frozen=True)
class BestOnDev(Best):
    """Chooses the layer where a metric is best on dev.

    No layer may be chosen on the split that it is scored on, so this needs both dev and test. Without them it chooses
    the last layer, with a warning.

    Parameters
    ----------
    metric
        The metric to choose by.
    lowest
        Whether the lowest value is the best, as for a loss.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.analysis import BestOnDev, Slot
    >>> scores = pd.DataFrame({"split": ["dev", "test"], "metric": "loss", "value": [0.5, 0.7]})
    >>> BestOnDev("loss", lowest=True).rank(scores, Slot(layer=3))
    -0.5
    """

    metric: str
    lowest: bool = False

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        if not _has_dev_and_test(scores):
            return LastLayer().rank(scores, slot)
        value = _score_on(scores, "dev", self.metric)
        return -value if self.lowest else value

    def if_chosen(self, scores: pd.DataFrame, slot: Slot) -> list[ScoreWarning]:
        if slot.layer is None or _has_dev_and_test(scores):
            return []
        return [score_warnings.NO_DEV.of(layer=slot.layer), *LastLayer().if_chosen(scores, slot)]

    def declared(self, declaration: Declaration) -> Declaration:
        """Return the declaration with the metric marked as `lower_is_better`, if the lowest value is the best."""
        if not self.lowest:
            return declaration
        metrics = {metric.name: metric for metric in declaration.metrics}
        metrics[self.metric] = replace(declaration.metric(self.metric), lower_is_better=True)
        return replace(declaration, metrics=tuple(metrics.values()))

    @property
    def wording(self) -> str:
        return "the layer that was best on dev"


@dataclass(frozen=True)
class Highest(Best):
    """Chooses the layer where a metric is highest on train. It suits a score that needs no held-out split.

    Parameters
    ----------
    metric
        The metric to choose by.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.analysis import Highest, Slot
    >>> scores = pd.DataFrame({"split": ["train"], "metric": "compression", "value": [2.5]})
    >>> Highest("compression").rank(scores, Slot(layer=3))
    2.5
    """

    metric: str

    further_splits = ("train",)

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        return _score_on(scores, "train", self.metric)

    @property
    def wording(self) -> str:
        return "the layer where it is highest on train"


def _has_dev_and_test(scores: pd.DataFrame) -> bool:
    return {"dev", "test"} <= set(scores["split"])


def _score_on(scores: pd.DataFrame, split: str, metric: str) -> float:
    """Return a metric's value on a split. Raise if the split has no such score."""
    rows = scores[scores["split"] == split]
    values = rows["value"][rows["metric"] == metric]
    if values.empty:
        raise UnknownNameError.with_choices("metric to choose the best layer by, named", metric, rows["metric"])
    return float(values.iloc[0])
