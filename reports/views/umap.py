"""The report's UMAP pictures. Their points are packed, and sampled if need be, to keep the page small."""

import base64
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from probestore.declarations.views import Umap
from probestore.reports import charts
from probestore.reports.charts.projections import VIEW, unit_square
from probestore.reports.charts.style import Colours
from probestore.reports.content import Block, Panel, parts
from probestore.reports.labels import named
from probestore.reports.text_samples import shortened
from probestore.reports.views.shown import Shown, draw
from probestore.store.hashing import digest

_MOST_POINTS = 1_000_000
_MOST_POINTS_A_PICTURE = 1500
_LAYERS_IN_A_ROW = 5
_MOST_CHARACTERS = 1000  # Whole sentences, and the start of an article.


@draw.register
def umap(view: Umap, shown: Shown) -> Iterator[Block]:
    """The small multiples and the explorer."""
    points, colours = shown.table("umap"), shown.colours
    if points is None:
        return
    sentences = shown.table("sentences") if shown.text else None
    whole, points = len(points), _sample(points)
    # Numbered, so that panels can name their pictures.
    points = points.assign(view=points.groupby(VIEW, sort=False).ngroup())
    note = f" Points are sampled: {len(points) / whole:.0%} of sentences, each with its translations."
    note = note if len(points) < whole else ""
    if (points.groupby("view")[["x", "y"]].nunique() == 1).all(axis=1).any():
        note += " A lone dot is a layer where all sentences have one vector, as the first token does at layer 0."
    grids, single = [], []
    for options, own in parts(points, "corpus", "group", "pooling"):
        firsts = own.drop_duplicates(["view", "language"])
        spread = firsts[firsts.groupby("model")["layer"].transform(_evenly_spread).astype(bool)]
        views = spread["view"].unique().tolist()
        chart = partial(_grid, own, views, colours)
        sketch = partial(charts.umap_grid, spread, colours=colours)
        grids.append(Panel(options, chart, about=spread, views=views, outline=sketch))
        head = firsts.drop_duplicates("language").assign(**({} if sentences is None else {"text": ""}))
        outline = cache(partial(charts.umap_points, head, colours=colours))
        # The last layer first, as that is the one in the table.
        pictures = firsts.drop_duplicates("view").drop(columns="language")
        for row in named(pictures).sort_values("layer", ascending=False, kind="stable").itertuples():
            chosen = options | {"Model": row.model, "Layer": str(row.layer)}
            single.append(Panel(chosen, about=pictures.loc[[row.Index]], views=[row.view], outline=outline))
    reading = "Each point is a sentence. Only nearness within one picture means anything."
    using = "Click a point to light up its translations."
    if sentences is not None:
        using = f"Hover to read the sentences at a point. {using}"
    packed = _pack(points, sentences)
    yield Block("UMAP by layer", reading + note, grids, points=packed)
    yield Block("UMAP explorer", using + note, single, explorer=True, points=packed)


def _grid(points: pd.DataFrame, views: list[int], colours: Colours) -> Any:
    return charts.umap_grid(points[points["view"].isin(views)], colours=colours)


def _evenly_spread(layers: pd.Series) -> pd.Series:
    stored = np.sort(layers.unique())
    return layers.isin(stored[np.linspace(0, len(stored) - 1, _LAYERS_IN_A_ROW).round().astype(int)])


def _sample(points: pd.DataFrame) -> pd.DataFrame:
    """Keep the same ids in every picture of a group."""
    kept = []
    for _, own in points.groupby(["corpus", "group"], sort=False):
        share = min(_MOST_POINTS / len(points), _MOST_POINTS_A_PICTURE / own.groupby(VIEW).size().max())
        ids = sorted(own["id"].unique(), key=digest)
        kept.append(own[own["id"].isin(ids[: max(1, int(len(ids) * share))])])
    return pd.concat(kept, ignore_index=True)


def _pack(points: pd.DataFrame, sentences: pd.DataFrame | None) -> dict[str, Any]:
    """Each sentence once; for each picture, its sentences' numbers (shared where equal) and 16-bit coordinates."""
    keys = ["corpus", "language", "split", "id"]
    listed = points[keys].drop_duplicates()
    if sentences is not None:
        texts = sentences[[*keys, "text"]].drop_duplicates(keys)
        texts["text"] = texts["text"].map(partial(shortened, most=_MOST_CHARACTERS))
        listed = listed.merge(texts, "left", keys).fillna({"text": ""})
    numbers = pd.MultiIndex.from_frame(listed[keys]).get_indexer(pd.MultiIndex.from_frame(points[keys]))
    coordinates = (unit_square(points)[["x", "y"]].to_numpy() * 65535).round().astype("<u2")
    members: dict[tuple[int, ...], int] = {}
    views, positions, ids = [], points.groupby("view").indices, pd.factorize(points["id"])[0]
    for view in named(points.drop_duplicates("view")).itertuples():
        rows = positions[view.view]
        rows = rows[np.argsort(ids[rows], kind="stable")]  # So that no language is drawn over the others.
        views.append(
            {
                "model": view.model,
                "layer": int(view.layer),
                "members": members.setdefault(tuple(numbers[rows].tolist()), len(members)),
                "xy": base64.b64encode(coordinates[rows].tobytes()).decode(),
            }
        )
    shown = named(listed).drop(columns=["corpus", "split"])
    return {"sentences": shown.to_dict("records"), "members": list(members), "views": views}
