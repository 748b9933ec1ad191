"""The objects that a table's cell can hold besides plain text and numbers.

`reports/tables/` puts them into DataFrames, and each format in `reports/formats/` writes them in its own way. Scores
stay unrounded until then, so that they are rounded only once.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Decimal

from probestore.reports.warning_groups import LocatedWarning


def format_number(value: float, percent: bool = False) -> str:
    """Format a score: in per cent with one decimal, or else with three decimals, or none from 1,000. NaN gives ""."""
    if math.isnan(value):
        return ""
    if math.isinf(value):
        return str(value)
    if abs(value) >= 1000:
        return f"{100 * value if percent else value:,.0f}"
    # Round once, so that a fraction and its percentage have the same digits. Halves go up, as they do in the browser's
    # tooltips. Adding 0 turns -0.0 into 0.0.
    hundredfold = Decimal(100 * value).quantize(Decimal("0.1"), ROUND_HALF_UP) + 0
    return str(hundredfold) if percent else f"{hundredfold / 100:.3f}"


@dataclass(frozen=True)
class TextWithValues:
    """A text for people, such as "of 1,200", with the values behind it, such as `{"items": 1200}`.

    CSV gives each value a column, named by its key. The key "" stands for the cell's own column.
    """

    text: str
    values: Mapping[str, object] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class HighlightedText:
    """A text with one part highlighted, such as a word in its sentence."""

    before: str
    highlighted: str
    after: str

    def __str__(self) -> str:
        return f"{self.before}[{self.highlighted}]{self.after}"


@dataclass(frozen=True)
class Score:
    """A score in a table, with all that is shown beside it.

    Attributes
    ----------
    value, low, high
        The score, and the ends of its 95% interval.
    metric
        The metric's label.
    is_share
        Whether the score is a fraction, which HTML and LaTeX give in per cent.
    shows_interval
        Whether to print the interval. CSV gives it in any case.
    extreme
        "highest" or "lowest" if this is the best score among the models beside it, and otherwise "".
    layer
        The layer, if no column of the table gives it.
    pooling
        The pooling, if it was chosen together with the layer and differs within the table.
    remark
        A few more words to print after the score, such as "unseen" for a language that the model was not trained on.
    warnings
        The warnings that get a footnote mark beside the score.
    """

    value: float
    low: float = math.nan
    high: float = math.nan
    metric: str = ""
    is_share: bool = False
    shows_interval: bool = True
    extreme: str = ""
    layer: str = ""
    pooling: str = ""
    remark: TextWithValues | None = None
    warnings: tuple[LocatedWarning, ...] = ()

    @property
    def warning_texts(self) -> list[str]:
        """The message of each of the score's warnings."""
        return [warning.text for warning in self.warnings]

    def format_value(self, percent: bool) -> str:
        """Format the value. With `percent`, a share is given in per cent."""
        return format_number(self.value, percent and self.is_share)

    def format_interval(self, percent: bool) -> str:
        """Format the interval as "[low, high]", or return "" if there is none to show."""
        if not self.shows_interval or math.isnan(self.low):
            return ""
        in_percent = percent and self.is_share
        return f"[{format_number(self.low, in_percent)}, {format_number(self.high, in_percent)}]"

    def format_details(self, percent: bool) -> list[str]:
        """List the texts that follow the value: its interval, layer, pooling and remark, where it has them."""
        layer = f"layer {self.layer}" if self.layer else ""
        texts = [self.format_interval(percent), layer, self.pooling, str(self.remark or "")]
        return [text for text in texts if text]

    def __str__(self) -> str:
        return " ".join([self.format_value(percent=False), *self.format_details(percent=False)]).strip()
