"""Who is ahead in each place, as far as the paired tests can tell."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from probestore.declarations.score_warnings import SEPARATOR
from probestore.reports.findings.boards import Board

LEVEL = 0.05


@dataclass(frozen=True)
class Standing:
    place: str
    top: str  # The model with the best score.
    others: list[str]  # The best first.
    is_shared: bool  # Whether the next has the very same score.
    tests: pd.DataFrame  # Of `top` against each of the others that it could be tested against, by `other_model`.

    @property
    def unlike(self) -> list[str]:
        """What else the top model and some other differ in."""
        return list(dict.fromkeys(own for text in self.tests["unlike"] for own in text.split(SEPARATOR) if own))

    @property
    def level_with(self) -> list[str]:
        return list(self.tests.index[self.tests["p_holm"] >= LEVEL])

    @property
    def verdict(self) -> Literal["alone", "unlike", "level", "untested", "leads"]:
        """A model leads only if it was run like every other, and is ahead of each in a corrected test."""
        if not self.others:
            return "alone"
        if self.unlike:
            return "unlike"
        if self.level_with:
            return "level"
        return "leads" if self.tests["p_holm"].count() == len(self.others) else "untested"


def standings(board: Board) -> Iterator[Standing]:
    rows = board.with_names(board.rows.dropna(subset="value"))
    ranked = rows.sort_values("value", ascending=board.declaration.metric(board.metric).lower_is_better, kind="stable")
    columns = ["place", "model", "other_model", "p_holm", "unlike"]
    tests = board.with_names(board.tests) if "unlike" in board.tests else pd.DataFrame(columns=columns)
    by_place, of_place = dict(list(tests.groupby("place"))), ranked.groupby("place")[["model", "value"]].agg(list)
    for place in rows["place"].unique():
        top, *others = of_place["model"][place]
        values = of_place["value"][place]
        own = by_place.get(place, tests.iloc[:0])
        # Of two equal scores, either may stand first in its test.
        against = own["other_model"].where(own["model"] == top, own["model"].where(own["other_model"] == top))
        own = own.assign(other_model=against).dropna(subset="other_model").set_index("other_model")
        yield Standing(
            place, top, others, values[0] in values[1:], own.reindex([model for model in others if model in own.index])
        )
