"""Draw a task's grid on the report's first screen: shaded tiles, with models down and languages across.

`reports/findings/tiles.py` works out what each tile says. This module only places the tiles and their texts, in pixels
from the top left corner. A grid that is too wide continues below, in *bands* of as many columns as fit.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import altair as alt
import pandas as pd

from probestore.reports.charts.layout import FONT_SIZE, Changes, max_text_width, wrap_text
from probestore.reports.charts.style import SCORE_HEADINGS, Chart, finish_chart, inline_data, make_layer, stack_layers

_MIN_TILE_WIDTH = 62
_MAX_MODEL_NAME_WIDTH = 140
_GAP = 6
_SIGN_WIDTH = 8  # For a "!" at a tile's left.
_LINE_HEIGHT = 12
_WIDE_FONT_SIZE = 1.2 * FONT_SIZE  # A machine with no Helvetica or Arial draws wider letters, which must not overlap.

_TEXT_COLOUR = "#1b1f24"
_POSITION_COLOUR = "#3a4048"
_WARNING_COLOUR = "#8a3200"
_TILE_SHADES = ["#f4f8fc", "#9cc7e6"]

_TOOLTIP_HEADINGS = {
    "model": "Model",
    "place": "Language or group",
    "score": "Score",
    "meaning": "That is",
    "standing": "Test",
    "warning": "Warning",
}
_CSV_HEADINGS = {
    "model": "Model",
    "place": "Language or group",
    "position": "At",
    "metric": "Metric",
    **SCORE_HEADINGS,
    "standing": "Test",
    "warning": "Warning",
}

_Mark = dict[str, Any]  # One row of the chart's data: a tile, or a line of text.


def draw_tiles(cells: pd.DataFrame) -> Chart:
    """Draw a grid. `cells` has a row for each tile, with these columns:

    - `model`, `place`: its row and its column. A place is most often a language. (In the names of functions, "place" is
      the verb.)
    - `number`, `position`: the texts in the tile, such as "81.2%" and "layer 6".
    - `shade`: how dark it is, from 0 to 1.
    - `is_best`, `leads`, `is_doubtful`: whether it gets bold type for the best score, a frame for a significant lead,
      and a "!" for a doubt.
    - `score`, `meaning`, `standing`, `warning`: the texts of its tooltip. `standing` is the paired test against the
      best model.
    - `metric`, `value`, `low`, `high`: for the CSV file that a reader can save.
    """
    # With no scale, x and y are pixels.
    position = {"x": alt.X("x:Q", scale=None, axis=None), "y": alt.Y("y:Q", scale=None, axis=None)}
    frame = {"stroke": _TEXT_COLOUR, "strokeWidth": 1.3, "strokeOpacity": {"expr": "datum.leads ? 1 : 0"}}
    boxes = make_layer(
        "datum.model",
        {"type": "rect", **frame},
        **position,
        x2=alt.X2("x2:Q"),
        y2=alt.Y2("y2:Q"),
        fill=alt.Fill("shade:Q", scale=alt.Scale(domain=[0, 1], range=_TILE_SHADES), legend=None),
        tooltip=[alt.Tooltip(f"{name}:N", title=title) for name, title in _TOOLTIP_HEADINGS.items()],
    )
    text_mark = {
        "type": "text",
        "baseline": "middle",
        "tooltip": None,
        "align": {"expr": "datum.align"},
        "fontWeight": {"expr": "datum.fontWeight"},
        "color": {"expr": "datum.ink"},
    }
    texts = make_layer("datum.text", text_mark, **position, text=alt.Text("text:N"))

    def layout(room: int) -> Changes:
        marks = pd.DataFrame(_place_all(cells, room))
        return {"data": inline_data(marks), "width": round(marks["x2"].max()), "height": round(marks["y2"].max())}

    return finish_chart(stack_layers(boxes, texts), layout, _CSV_HEADINGS)


def _place_all(cells: pd.DataFrame, room: int) -> Iterator[_Mark]:
    """Yield every tile and text, band by band, for a picture of the width `room`."""
    names_width = min(max_text_width(cells["model"]), _MAX_MODEL_NAME_WIDTH, room // 2)
    left = names_width + _GAP
    places = list(cells["place"].unique())
    text_lines = 2 if cells["position"].any() else 1
    words = " ".join(places).split()
    text_width = max_text_width([*cells["number"], *cells["position"], *words], _WIDE_FONT_SIZE)
    tile_width = min(room - left, max(_MIN_TILE_WIDTH, text_width + _SIGN_WIDTH))
    columns = (room - left) // tile_width

    top = 0.0
    for start in range(0, len(places), columns):
        lefts = {place: left + column * tile_width for column, place in enumerate(places[start : start + columns])}
        headings = {place: wrap_text(place, tile_width, _WIDE_FONT_SIZE) for place in lefts}
        top += _LINE_HEIGHT * max(map(len, headings.values()))
        for place, lines in headings.items():
            yield from _place_text(
                lines, lefts[place] + tile_width / 2, top - _LINE_HEIGHT * len(lines), align="center"
            )

        for model, row in cells[cells["place"].isin(lefts)].groupby("model", sort=False):
            name_lines = wrap_text(str(model), names_width)
            name_height = _LINE_HEIGHT * len(name_lines)
            height = max(_LINE_HEIGHT * text_lines, name_height) + 4
            yield from _place_text(name_lines, names_width, top + (height - name_height) / 2, align="right")
            for cell in row.to_dict("records"):
                x = lefts[cell["place"]]
                box = {"x": x + 1, "x2": x + tile_width - 1, "y": top + 1, "y2": top + height - 1}
                yield from _place_tile(cell | box)
            top += height
        top += _GAP


def _place_tile(tile: dict[Any, Any]) -> Iterator[_Mark]:
    """Yield a tile, whose edges are set, and then the texts in it."""
    yield tile
    text_height = _LINE_HEIGHT * (2 if tile["position"] else 1)
    top = (tile["y"] + tile["y2"] - text_height) / 2 + 0.5
    centre = (tile["x"] + tile["x2"]) / 2
    if tile["is_doubtful"]:
        yield from _place_text(["!"], tile["x"] + 3, top, weight="bold", colour=_WARNING_COLOUR)
    yield from _place_text(
        [tile["number"]], centre, top, align="center", weight="bold" if tile["is_best"] else "normal"
    )
    yield from _place_text([tile["position"]], centre, top + _LINE_HEIGHT, align="center", colour=_POSITION_COLOUR)


def _place_text(
    lines: Sequence[str],
    x: float,
    top: float,
    *,
    align: str = "left",
    weight: str = "normal",
    colour: str = _TEXT_COLOUR,
) -> Iterator[_Mark]:
    """Yield lines of text, one under another from `top`."""
    for index, line in enumerate(lines):
        y = top + (index + 0.5) * _LINE_HEIGHT
        yield {"text": line, "x": x, "y": y, "align": align, "fontWeight": weight, "ink": colour}
