"""The key under a table: what its units, brackets, bold and marks mean."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_lowercase

from probestore.reports import warnings
from probestore.reports.cells import Score
from probestore.reports.formats.column_widths import Column, scores_in, unnamed_metric
from probestore.reports.warnings import Alike


@dataclass(frozen=True)
class Key:
    scores: Sequence[Score]
    footnotes: dict[str, Alike]  # By letter, the weightiest first.

    @classmethod
    def of(cls, columns: Sequence[Column]) -> "Key":
        scores = list(scores_in(columns))
        kinds = warnings.grouped(notice for score in scores for notice in score.notices)
        return cls(scores, dict(zip(ascii_lowercase, kinds, strict=False)))

    def letters(self, score: Score) -> str:
        return "".join(sorted({self._letter_of.get(notice.text, "") for notice in score.notices}))

    @cached_property
    def _letter_of(self) -> dict[str, str]:
        return {notice.text: letter for letter, alike in self.footnotes.items() for notice in alike.notices}

    def sentences(self) -> Iterator[str]:
        if any(score.is_share for score in self.scores):
            yield "Shares are in per cent, and their differences in points."
        if any(score.interval(False) for score in self.scores):
            yield "Brackets hold 95% intervals."
        if extremes := sorted({score.extreme for score in self.scores} - {""}):
            best = " or ".join(extremes)
            yield f"Bold is the {best} among models with the same settings, whether or not its lead is significant."
        remarks = {str(score.remark) for score in self.scores}
        if "unseen" in remarks:
            yield "Unseen: the model was not trained on the language."
        if "base only" in remarks:
            yield "Base only: just the model that it was adapted from was trained on the language."


def metric_line(columns: Sequence[Column]) -> str:
    """What stands above a grid: its one metric, with the unit. It is "" for any other table."""
    metric = unnamed_metric(columns)
    return f"{metric} (%)" if metric and next(scores_in(columns)).is_share else metric


def heading_of(column: Column, line_above: str = "") -> str:
    """With the unit, in the formats that give shares in per cent, unless the `metric_line` above has it."""
    is_one_share = len({score.metric for score in column.scores}) == 1 and column.scores[0].is_share
    has_words = any(cell for cell in column.cells if isinstance(cell, str))
    return f"{column.heading} (%)" if is_one_share and not (has_words or line_above) else column.heading
