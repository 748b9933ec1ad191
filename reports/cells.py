"""What a table's cell can hold beside plain text. Each format writes these in its own way."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Decimal

from probestore.reports.warnings import Notice


def number(value: float, percent: bool = False) -> str:
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    if percent:  # A half goes up, as it does in the browser's tooltips.
        return str(Decimal(100 * value).quantize(Decimal("0.1"), ROUND_HALF_UP) + 0)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3f}"


@dataclass(frozen=True)
class Worded:
    """Text for people, and the values in it. CSV gives each value a column, named by its key."""

    text: str
    values: Mapping[str, object] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Marked:
    """A text with one part picked out."""

    before: str
    part: str
    after: str

    def __str__(self) -> str:
        return f"{self.before}[{self.part}]{self.after}"


@dataclass(frozen=True)
class Score:
    value: float
    low: float = math.nan
    high: float = math.nan
    metric: str = ""  # In words.
    is_share: bool = False
    shows_interval: bool = True  # CSV gives it in any case.
    extreme: str = ""  # "highest" or "lowest", if it is the best among the models beside it.
    layer: str = ""  # Where no column of the table gives it.
    pooling: str = ""  # Likewise, where it was chosen with the layer and is not the same throughout.
    remark: Worded | None = None
    notices: tuple[Notice, ...] = ()

    def number(self, percent: bool) -> str:
        return number(self.value, percent and self.is_share)

    def interval(self, percent: bool) -> str:
        if not self.shows_interval or math.isnan(self.low):
            return ""
        return f"[{number(self.low, percent and self.is_share)}, {number(self.high, percent and self.is_share)}]"

    def details(self, percent: bool) -> list[str]:
        """What follows the number."""
        every = [self.interval(percent), self.layer and f"layer {self.layer}", self.pooling, str(self.remark or "")]
        return list(filter(None, every))

    def __str__(self) -> str:
        return " ".join([self.number(False), *self.details(False)]).strip()
