"""What all heat maps share: the shades of their squares, and the numbers in them.

A square's score is in the column `value`. `is_share` says that it is a proportion, to be shown in per cent. All sizes
are in pixels.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import altair as alt
import pandas as pd

from probestore.reports.charts.layout import FONT_SIZE, max_text_width
from probestore.reports.charts.style import BLUES, VERMILION, Chart, make_layer

_MIN_SCALE_LENGTH = 0.1  # So that scores next to zero stay pale, even if there are no others.
_DARK_SHADE = 0.55  # Above this share of the colour scale, a square's number is white.
_NUMBER_GAP = 3
# How tall a grid may grow to show its numbers. Shades do not tell the counts, so those may fill a printed page.
_MAX_HEIGHT_FOR_SCORES = 400
_MAX_HEIGHT_FOR_COUNTS = 720


def _choose_format(is_share: bool) -> str:
    """Return the format of a score, which means the same to Python and to Vega."""
    return ".0%" if is_share else ".2f"


@dataclass(frozen=True)
class Shades:
    """A scale from white at `start` to dark blue at `end`. If `is_signed`, it goes on to orange at minus `end`."""

    start: float = 0
    end: float = 1
    is_signed: bool = False

    @classmethod
    def fit(cls, scores: pd.Series, from_zero: bool = True) -> "Shades":
        """Fit a scale to some scores. Without `from_zero`, it may start as high as the lowest of them."""
        scores = scores.dropna()
        if scores.empty:
            return cls()
        lowest = float(scores.min())
        end = max(float(scores.abs().max()), _MIN_SCALE_LENGTH)
        start = 0 if from_zero else max(0, min(lowest, end - _MIN_SCALE_LENGTH))
        return cls(start, end, is_signed=lowest < 0)

    def encode(self, title: str, is_share: bool) -> alt.Color:
        """Encode the scores by these shades. A score beyond an end of the scale gets that end's shade."""
        domain = [self.start, self.end]
        colours = list(BLUES)
        if self.is_signed:
            domain.insert(0, -self.end)
            colours.insert(0, VERMILION)
        scale = alt.Scale(domain=domain, range=colours, interpolate="rgb", clamp=True)
        legend = alt.Legend(values=domain, format=_choose_format(is_share))
        return alt.Color("value:Q", title=title, scale=scale, legend=legend)


@dataclass(frozen=True)
class Numbers:
    """The numbers in a heat map's squares. They are turned on their side if the squares are too narrow for them.

    Attributes
    ----------
    condition
        A Vega expression that holds for the squares that have a number.
    text
        The encoding of the numbers.
    width
        The room that the widest number needs.
    max_grid_height
        How tall the grid may grow so that the numbers fit.
    each_width
        A Vega expression for the room that one number needs. With it, only those that are too wide are turned.
    """

    condition: str
    text: alt.Text
    width: int
    max_grid_height: int
    each_width: str = ""

    @classmethod
    def of_scores(cls, scores: pd.Series, is_share: bool) -> "Numbers":
        """Show each square's score."""
        number_format = _choose_format(is_share)
        texts = [format(score, number_format).replace("-", "−") for score in scores.dropna()]
        width = max_text_width(texts) + _NUMBER_GAP
        text = alt.Text("value:Q", format=number_format)
        return cls("isValid(datum.value)", text, width, _MAX_HEIGHT_FOR_SCORES)

    @classmethod
    def of_counts(cls, counts: pd.Series) -> "Numbers":
        """Show the column `count`, except where it rounds to zero."""
        digit_width = max_text_width(["0"])
        width = digit_width * len(f"{counts.max():.0f}") + _NUMBER_GAP
        each_width = f"{digit_width} * length(format(datum.count, 'd')) + {_NUMBER_GAP}"
        return cls("datum.count >= 0.5", alt.Text("count:Q", format="d"), width, _MAX_HEIGHT_FOR_COUNTS, each_width)

    def draw(self, position: Mapping[str, Any], shades: Shades) -> Chart:
        """Draw the numbers at the squares' `position`. They are hidden if they fit neither way."""
        fits_level = f"bandwidth('x') >= {self.width} && bandwidth('y') >= {FONT_SIZE}"
        fits_turned = f"bandwidth('y') >= {self.width} && bandwidth('x') >= {FONT_SIZE}"
        stays_level = f"bandwidth('x') >= {self.each_width or self.width}"
        mark = {
            "type": "text",
            "angle": {"expr": f"{stays_level} ? 0 : 270"},
            "opacity": {"expr": f"{fits_level} || {fits_turned} ? 1 : 0"},
        }
        dark_above = shades.start + _DARK_SHADE * (shades.end - shades.start)
        colour = {"condition": {"test": f"datum.value > {dark_above}", "value": "white"}, "value": "black"}
        return make_layer(self.condition, mark, **position, text=self.text, color=colour)

    def fit_grid_height(self, row_count: int, square_width: float, usual_square_height: float) -> int:
        """Return the grid's height. Its squares are made taller than usual if that lets their numbers show."""
        if square_width >= self.width:
            needed_height = FONT_SIZE + 1
        elif square_width >= FONT_SIZE:
            needed_height = self.width + 1
        else:
            needed_height = 0
        if needed_height * row_count > self.max_grid_height:
            needed_height = 0
        return round(max(usual_square_height, needed_height) * row_count)
