"""The first picture of a report: models by languages for each task, with the best marked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt
import pandas as pd

from probestore.reports.charts.layout import GAP, TYPE, Changes, widest, wrapped
from probestore.reports.charts.style import SCORE_HEADINGS, Chart, finish, inline, layered, mark

_CELL_WIDTH, _CELL_HEIGHT, _LINE, _LEAST_WIDTH = 44, 17, 12, 126  # In pixels.
_MOST_FOR_NAMES = 120
_TIPS = {
    "model": "Model",
    "place": "Language or group",
    "score": "Score",
    "against": "From",
    "standing": "Test",
    "warning": "Warning",
}


@dataclass(frozen=True)
class Tiles:
    """One task's part of the picture."""

    heading: str
    facts: str
    # A row for each tile, with the columns of `_TIPS` and of a score. It has its `number` as text, its `metric`,
    # its `layer` and its `shade` from 0 to 1, and says whether it `is_best`, `leads` and `is_doubtful`.
    cells: pd.DataFrame


@dataclass(frozen=True)
class _Piece:
    """As many of a task's columns as fit in one row of the picture."""

    tiles: Tiles
    places: Sequence[str]
    step: int
    goes_on: bool  # From the piece above it, whose heading it has.

    @property
    def width(self) -> int:
        return max(self.step * len(self.places), _LEAST_WIDTH)

    @property
    def models(self) -> list[str]:
        return list(self.tiles.cells["model"].unique())

    def headings(self) -> tuple[list[str], list[str], list[list[str]]]:
        """The lines of its title, of its facts, and of each column's name."""
        names = [wrapped(own, self.step - 3) for own in self.places]
        if self.goes_on:
            return [], [], names
        return wrapped(self.tiles.heading, self.width, 1.1 * TYPE), wrapped(self.tiles.facts, self.width), names


def overview(tasks: Sequence[Tiles]) -> Chart:
    x, y = alt.X("x:Q", scale=None, axis=None), alt.Y("y:Q", scale=None, axis=None)
    box = {"x": x, "y": y, "x2": alt.X2("x2:Q"), "y2": alt.Y2("y2:Q")}
    shade = alt.Fill("shade:Q", scale=alt.Scale(domain=[0, 1], range=["#f4f8fc", "#8fbfe3"]), legend=None)
    tips = [alt.Tooltip(f"{name}:N", title=title) for name, title in _TIPS.items()]
    type_of_text = {"type": "text", "baseline": "middle", "tooltip": None}
    style = {name: {"expr": f"datum.{name}"} for name in ("align", "fontWeight", "fontSize")}
    outline = {"stroke": "#1b1f24", "strokeWidth": 1.3, "strokeOpacity": {"expr": "datum.leads ? 1 : 0"}}
    chart = layered(
        mark("datum.model", {"type": "rect", **outline}, **box, fill=shade, tooltip=tips),
        mark("datum.text", type_of_text | style | {"color": {"expr": "datum.ink"}}, x=x, y=y, text=alt.Text("text:N")),
    )

    def layout(room: int) -> Changes:
        marks = pd.DataFrame(_marks(tasks, room))
        return {"data": inline(marks), "width": round(marks["x2"].max()), "height": round(marks["y2"].max())}

    headings = {
        "task": "Task",
        "model": "Model",
        "place": "Language or group",
        "layer": "Layer",
        "metric": "Metric",
        **SCORE_HEADINGS,
    }
    return finish(chart, layout, headings | {"standing": "Test", "warning": "Warning"})


def _marks(tasks: Sequence[Tiles], room: int) -> Iterator[dict[str, Any]]:
    names = {model for own in tasks for model in own.cells["model"]}
    left = min(widest(names), _MOST_FOR_NAMES) + 6
    top = 0.0
    for band in _bands([piece for own in tasks for piece in _pieces(own, room - left)], room - left):
        lines = [piece.headings() for piece in band]
        top += _LINE * max(len(title) + len(facts) + max(map(len, places)) for title, facts, places in lines) + 4
        rows = {}
        for model in band[0].models:
            name = wrapped(model, left - 6)
            height = max(_CELL_HEIGHT, _LINE * len(name) + 2)
            rows[model] = (top, top + height)
            yield from _lines(name, left - 6, top + (height - _LINE * len(name)) / 2, align="right")
            top += height
        x = left
        for piece in band:
            yield from _piece_marks(piece, x, rows)
            x += piece.width + GAP
        top += GAP


def _pieces(tiles: Tiles, room: int) -> Iterator[_Piece]:
    places = list(tiles.cells["place"].unique())
    of_words = widest(word for place in places for word in place.split())
    of_numbers = widest(tiles.cells["number"]) + widest(tiles.cells["layer"]) + 14
    step = min(room, max(_CELL_WIDTH, of_words + 4, of_numbers))
    for start in range(0, len(places), room // step):
        yield _Piece(tiles, places[start : start + room // step], step, goes_on=start > 0)


def _bands(pieces: Sequence[_Piece], room: int) -> list[list[_Piece]]:
    """Each piece joins the first band that has room for it, and a row for each of its models."""
    bands: list[list[_Piece]] = []
    for piece in pieces:
        open_to_it = [] if piece.goes_on else bands
        with_room = (band for band in open_to_it if sum(own.width + GAP for own in band) + piece.width <= room)
        if band := next((band for band in with_room if set(piece.models) <= set(band[0].models)), None):
            band.append(piece)
        else:
            bands.append([piece])
    return bands


def _piece_marks(piece: _Piece, left: float, rows: dict[str, tuple[float, float]]) -> Iterator[dict[str, Any]]:
    title, facts, places = piece.headings()
    bottom = min(top for top, _ in rows.values()) - 2
    top = bottom - _LINE * (len(title) + len(facts) + max(map(len, places))) - 2
    yield from _lines(title, left, top, fontWeight="bold", fontSize=TYPE + 0.5)
    yield from _lines(facts, left, top + _LINE * len(title), ink="#565d66")
    for at, lines in enumerate(places):
        yield from _lines(lines, left + (at + 0.5) * piece.step, bottom - _LINE * len(lines), align="center")
    cells = piece.tiles.cells
    for cell in cells[cells["place"].isin(piece.places)].to_dict("records"):
        x, (y, y2) = left + piece.places.index(cell["place"]) * piece.step, rows[cell["model"]]
        yield cell | {"task": piece.tiles.heading, "x": x + 1, "x2": x + piece.step - 1, "y": y + 1, "y2": y2 - 1}
        middle, end = (y + y2 - _LINE) / 2 + 0.5, x + piece.step - widest(cells["layer"]) - 6
        weight = "bold" if cell["is_best"] else "normal"
        yield from _lines(["!"] if cell["is_doubtful"] else [], x + 3, middle, ink="#a33c00", fontWeight="bold")
        yield from _lines([cell["number"]], end, middle, align="right", fontWeight=weight)
        yield from _lines([cell["layer"]], x + piece.step - 3, middle, align="right", ink="#666d76")


def _lines(lines: Sequence[str], x: float, top: float, **style: Any) -> Iterator[dict[str, Any]]:
    usual = {"align": "left", "fontWeight": "normal", "fontSize": TYPE, "ink": "#1b1f24"}
    for at, line in enumerate(lines):
        yield {"text": line, "x": x, "y": top + (at + 0.5) * _LINE, **usual, **style}
