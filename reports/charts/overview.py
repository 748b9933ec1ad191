"""Draw the first picture of a report: for each task, a grid of shaded tiles with models down and languages across.

`reports/findings/` works out what each tile says. This module only places the tiles and their texts, in pixels from
the top left corner. A grid that is too wide is cut into *pieces* of as many columns as fit. Pieces then stand side by
side in horizontal *bands*, and all the pieces of a band share the models' names at its left.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import altair as alt
import pandas as pd

from probestore.reports.charts.layout import FONT_SIZE, PANEL_GAP, Changes, max_text_width, wrap_text
from probestore.reports.charts.style import SCORE_HEADINGS, Chart, finish_chart, inline_data, make_layer, stack_layers

_MIN_TILE_WIDTH = 44
_MIN_TILE_HEIGHT = 17
_MIN_PIECE_WIDTH = 126
_MAX_MODEL_NAME_WIDTH = 120
_MODEL_NAME_GAP = 6
_LINE_HEIGHT = 12

_TEXT_COLOUR = "#1b1f24"
_SUBTITLE_COLOUR = "#565d66"
_LAYER_COLOUR = "#666d76"
_WARNING_COLOUR = "#a33c00"
_TILE_SHADES = ["#f4f8fc", "#8fbfe3"]

_TOOLTIP_HEADINGS = {
    "model": "Model",
    "place": "Language or group",
    "score": "Score",
    "against": "From",
    "standing": "Test",
    "warning": "Warning",
}
_CSV_HEADINGS = {
    "task": "Task",
    "model": "Model",
    "place": "Language or group",
    "layer": "Layer",
    "metric": "Metric",
    **SCORE_HEADINGS,
    "standing": "Test",
    "warning": "Warning",
}

_Mark = dict[str, Any]  # One row of the chart's data: a tile, or a line of text.


@dataclass(frozen=True)
class Tiles:
    """One task's grid.

    Attributes
    ----------
    heading
        The grid's title.
    facts
        The line under the title, which names the metric, the corpus and the like.
    cells
        A row for each tile, with these columns:

        - `model`, `place`: its row and its column. A place is most often a language. (In the names of functions,
          "place" is the verb.)
        - `number`, `layer`: the texts in the tile.
        - `shade`: how dark it is, from 0 to 1.
        - `is_best`, `leads`, `is_doubtful`: whether it gets bold type for the best score, a frame for a significant
          lead, and a "!" for a serious warning.
        - `score`, `against`, `standing`, `warning`: the texts of its tooltip. `against` gives the scores that the
          metric is a difference of, and `standing` the paired test against the best model.
        - `metric`, `value`, `low`, `high`: for the CSV file that a reader can save.
    """

    heading: str
    facts: str
    cells: pd.DataFrame


class _Header(NamedTuple):
    """The wrapped lines of text above a piece."""

    title: list[str]
    subtitle: list[str]
    column_names: list[list[str]]

    @property
    def line_count(self) -> int:
        """The height of the whole header, in lines."""
        return len(self.title) + len(self.subtitle) + max(len(lines) for lines in self.column_names)


@dataclass(frozen=True)
class _Piece:
    """As many of a grid's columns as fit side by side. A continuation is any piece after a grid's first."""

    tiles: Tiles
    places: Sequence[str]
    tile_width: int
    is_continuation: bool

    @property
    def width(self) -> int:
        return max(self.tile_width * len(self.places), _MIN_PIECE_WIDTH)

    @property
    def models(self) -> list[str]:
        return list(self.tiles.cells["model"].unique())

    def wrap_header(self) -> _Header:
        """Wrap the title, the subtitle and the columns' names to their widths."""
        column_names = [wrap_text(place, self.tile_width - 3) for place in self.places]
        if self.is_continuation:
            return _Header([], [], column_names)
        title = wrap_text(self.tiles.heading, self.width, 1.1 * FONT_SIZE)
        return _Header(title, wrap_text(self.tiles.facts, self.width), column_names)


def draw_overview(tasks: Sequence[Tiles]) -> Chart:
    """Draw the grids of several tasks as one chart."""
    # With no scale, x and y are pixels.
    position = {"x": alt.X("x:Q", scale=None, axis=None), "y": alt.Y("y:Q", scale=None, axis=None)}
    frame = {"stroke": _TEXT_COLOUR, "strokeWidth": 1.3, "strokeOpacity": {"expr": "datum.leads ? 1 : 0"}}
    tiles = make_layer(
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
        "fontSize": {"expr": "datum.fontSize"},
        "color": {"expr": "datum.ink"},
    }
    texts = make_layer("datum.text", text_mark, **position, text=alt.Text("text:N"))

    def layout(room: int) -> Changes:
        marks = pd.DataFrame(_place_all(tasks, room))
        return {"data": inline_data(marks), "width": round(marks["x2"].max()), "height": round(marks["y2"].max())}

    return finish_chart(stack_layers(tiles, texts), layout, _CSV_HEADINGS)


def _place_all(tasks: Sequence[Tiles], room: int) -> Iterator[_Mark]:
    """Yield every tile and text of the picture, band by band, for a picture of the width `room`."""
    names_width = max((max_text_width(tiles.cells["model"]) for tiles in tasks), default=0)
    names_width = min(names_width, _MAX_MODEL_NAME_WIDTH)
    left = names_width + _MODEL_NAME_GAP
    pieces = []
    for tiles in tasks:
        pieces += _cut_into_pieces(tiles, room - left)

    y = 0.0
    for band in _pack_into_bands(pieces, room - left):
        y += _LINE_HEIGHT * max(piece.wrap_header().line_count for piece in band) + 4
        row_edges = {}
        for model in band[0].models:
            name_lines = wrap_text(model, names_width)
            name_height = _LINE_HEIGHT * len(name_lines)
            row_height = max(_MIN_TILE_HEIGHT, name_height + 2)
            row_edges[model] = (y, y + row_height)
            yield from _place_text(name_lines, names_width, y + (row_height - name_height) / 2, align="right")
            y += row_height
        x = left
        for piece in band:
            yield from _place_header(piece, x, bottom=row_edges[band[0].models[0]][0] - 2)
            yield from _place_tiles(piece, x, row_edges)
            x += piece.width + PANEL_GAP
        y += PANEL_GAP


def _cut_into_pieces(tiles: Tiles, room: int) -> list[_Piece]:
    """Cut a grid into pieces that fit `room`. Tiles are wide enough for their texts and any word of a column's name."""
    places = list(tiles.cells["place"].unique())
    word_width = max((max_text_width(place.split()) for place in places), default=0) + 4
    contents_width = max_text_width(tiles.cells["number"]) + max_text_width(tiles.cells["layer"]) + 14
    tile_width = min(room, max(_MIN_TILE_WIDTH, word_width, contents_width))
    columns = room // tile_width
    pieces = []
    for start in range(0, len(places), columns):
        pieces.append(_Piece(tiles, places[start : start + columns], tile_width, is_continuation=start > 0))
    return pieces


def _pack_into_bands(pieces: Sequence[_Piece], room: int) -> list[list[_Piece]]:
    """Put each piece in the first band that can take it, or else in a new band."""
    bands: list[list[_Piece]] = []
    for piece in pieces:
        fitting_bands = [band for band in bands if _can_join(piece, band, room)]
        if fitting_bands:
            fitting_bands[0].append(piece)
        else:
            bands.append([piece])
    return bands


def _can_join(piece: _Piece, band: Sequence[_Piece], room: int) -> bool:
    """Return whether a band has the width for a piece, and a row for each of the piece's models.

    A continuation always starts a new band, since it has no title and must stand under its grid's earlier pieces.
    """
    used_width = sum(member.width + PANEL_GAP for member in band)
    has_its_models = set(piece.models) <= set(band[0].models)
    return not piece.is_continuation and used_width + piece.width <= room and has_its_models


def _place_header(piece: _Piece, left: float, bottom: float) -> Iterator[_Mark]:
    """Yield a piece's title, subtitle and columns' names, so that they end at `bottom`."""
    header = piece.wrap_header()
    top = bottom - _LINE_HEIGHT * header.line_count - 2
    yield from _place_text(header.title, left, top, weight="bold", size=FONT_SIZE + 0.5)
    yield from _place_text(header.subtitle, left, top + _LINE_HEIGHT * len(header.title), colour=_SUBTITLE_COLOUR)
    for column, lines in enumerate(header.column_names):
        centre = left + (column + 0.5) * piece.tile_width
        yield from _place_text(lines, centre, bottom - _LINE_HEIGHT * len(lines), align="center")


def _place_tiles(piece: _Piece, left: float, row_edges: dict[str, tuple[float, float]]) -> Iterator[_Mark]:
    """Yield a piece's tiles with the texts in them. `row_edges` has the top and the bottom of each model's row."""
    cells = piece.tiles.cells
    layer_width = max_text_width(cells["layer"])
    for cell in cells[cells["place"].isin(piece.places)].to_dict("records"):
        tile_left = left + piece.places.index(cell["place"]) * piece.tile_width
        tile_right = tile_left + piece.tile_width
        top, bottom = row_edges[cell["model"]]
        box = {"x": tile_left + 1, "x2": tile_right - 1, "y": top + 1, "y2": bottom - 1}
        yield cell | {"task": piece.tiles.heading, **box}

        text_top = (top + bottom - _LINE_HEIGHT) / 2 + 0.5
        if cell["is_doubtful"]:
            yield from _place_text(["!"], tile_left + 3, text_top, weight="bold", colour=_WARNING_COLOUR)
        weight = "bold" if cell["is_best"] else "normal"
        yield from _place_text([cell["number"]], tile_right - layer_width - 6, text_top, align="right", weight=weight)
        yield from _place_text([cell["layer"]], tile_right - 3, text_top, align="right", colour=_LAYER_COLOUR)


def _place_text(
    lines: Sequence[str],
    x: float,
    top: float,
    *,
    align: str = "left",
    weight: str = "normal",
    size: float = FONT_SIZE,
    colour: str = _TEXT_COLOUR,
) -> Iterator[_Mark]:
    """Yield lines of text, one under another from `top`."""
    for index, line in enumerate(lines):
        y = top + (index + 0.5) * _LINE_HEIGHT
        yield {"text": line, "x": x, "y": y, "align": align, "fontWeight": weight, "fontSize": size, "ink": colour}
