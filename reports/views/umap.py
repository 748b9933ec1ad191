"""Build the report's UMAP figures: a grid of small pictures, and an explorer that shows one large picture.

A *picture* is the projection of one layer of one model, with a point for each sentence. There can be millions of
points, so they are sampled if need be, and packed into a compact form that both figures share. The page draws each
chart from a specification with next to no points, which `reports/assets/charts.js` fills from the packed ones.

A *group* is a named set of languages that were projected together, and translations of a sentence share its `id`. A
*block* is a numbered figure of the report. Its menus choose among its *panels*, each a chart or a table.
"""

import base64
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from probestore.declarations.views import Umap
from probestore.reports import charts
from probestore.reports.charts.projections import PICTURE_KEYS, scale_to_unit_square
from probestore.reports.charts.style import Chart, Colours
from probestore.reports.content import Block, Options, Panel, split_into_options
from probestore.reports.labels import with_display_names
from probestore.reports.text_samples import shorten_text
from probestore.reports.views.view_inputs import ViewInputs, build_blocks
from probestore.store.hashing import digest

_MAX_POINTS = 1_000_000
_MAX_POINTS_PER_PICTURE = 1500
_LAYERS_IN_GRID = 5
_MAX_CHARACTERS = 1000  # Enough for a whole sentence, or the start of an article.
_MAX_COORDINATE = 2**16 - 1  # Coordinates are packed as 16-bit integers.
_SENTENCE_KEYS = ["corpus", "language", "split", "id"]


@build_blocks.register
def umap_blocks(view: Umap, inputs: ViewInputs) -> Iterator[Block]:
    """Yield the grid of small pictures, and the explorer."""
    all_points = inputs.read_table("umap")
    if all_points is None:
        return
    sentences = inputs.read_table("sentences") if inputs.shows_text else None
    has_text = sentences is not None
    points = _sample_points(all_points)
    # Number the pictures, so that a panel can say which of the packed ones it shows.
    points = points.assign(picture=points.groupby(PICTURE_KEYS, sort=False).ngroup())

    grid_panels = []
    explorer_panels = []
    for options, of_group in split_into_options(points, "corpus", "group", "pooling"):
        grid_panels.append(_make_grid_panel(options, of_group, inputs.colours))
        explorer_panels += _make_explorer_panels(options, of_group, inputs.colours, has_text)

    notes = _write_notes(points, len(all_points))
    grid_caption = "Each point is a sentence. Only nearness within one picture means anything."
    explorer_caption = "Click a point to light up its translations."
    if has_text:
        explorer_caption = "Hover to read the sentences at a point. Click to light up the first one's translations."
    packed = _pack_points(points, sentences)
    yield Block("UMAP by layer", grid_caption + notes, grid_panels, packed_points=packed)
    yield Block("UMAP explorer", explorer_caption + notes, explorer_panels, is_explorer=True, packed_points=packed)


def _sample_points(points: pd.DataFrame) -> pd.DataFrame:
    """Sample the points down to the limits. Every picture of a group of languages keeps the same sentences' ids."""
    samples = []
    for _, of_group in points.groupby(["corpus", "group"], sort=False):
        largest_picture = of_group.groupby(PICTURE_KEYS).size().max()
        share = min(_MAX_POINTS / len(points), _MAX_POINTS_PER_PICTURE / largest_picture)
        shuffled_ids = sorted(of_group["id"].unique(), key=digest)  # The order of hashes is random but repeatable.
        count = max(1, int(len(shuffled_ids) * share))
        samples.append(of_group[of_group["id"].isin(shuffled_ids[:count])])
    return pd.concat(samples, ignore_index=True)


def _write_notes(points: pd.DataFrame, count_before_sampling: int) -> str:
    """Return the sentences to append to both captions, if points were sampled or a picture is a single dot."""
    notes = ""
    if len(points) < count_before_sampling:
        share = len(points) / count_before_sampling
        notes += f" Points are sampled: {share:.0%} of sentences, each with its translations."
    is_single_dot = (points.groupby("picture")[["x", "y"]].nunique() == 1).all(axis=1)
    if is_single_dot.any():
        notes += " A lone dot is a layer where all sentences have one vector, as the first token does at layer 0."
    return notes


def _make_grid_panel(options: Options, points: pd.DataFrame, colours: Colours) -> Panel:
    """Make the grid of small pictures for one group of languages, with a few evenly spaced layers of each model."""
    # One point for each language of each picture is enough for the chart's panels and legend.
    few_points = points.drop_duplicates(["picture", "language"])
    is_in_grid = few_points.groupby("model")["layer"].transform(_mark_evenly_spaced_layers).astype(bool)
    few_points = few_points[is_in_grid]
    pictures = few_points["picture"].unique().tolist()

    def draw_with_all_points() -> Chart:
        return charts.umap_grid(points[points["picture"].isin(pictures)], colours=colours)

    return Panel(
        options,
        draw_with_all_points,
        source_rows=few_points,
        pictures=pictures,
        chart_without_points=partial(charts.umap_grid, few_points, colours=colours),
    )


def _mark_evenly_spaced_layers(layers: pd.Series) -> pd.Series:
    """Mark the rows of the first and the last layer, and of a few that are evenly spaced between them."""
    distinct_layers = np.sort(layers.unique())
    positions = np.linspace(0, len(distinct_layers) - 1, _LAYERS_IN_GRID).round().astype(int)
    return layers.isin(distinct_layers[positions])


def _make_explorer_panels(options: Options, points: pd.DataFrame, colours: Colours, has_text: bool) -> list[Panel]:
    """Make a panel for each picture of one group of languages. They all share one chart, and are not exported."""
    one_point_per_language = points.drop_duplicates("language")
    if has_text:
        one_point_per_language = one_point_per_language.assign(text="")
    shared_chart = cache(partial(charts.umap_points, one_point_per_language, colours=colours))

    pictures = points.drop_duplicates("picture").drop(columns="language")
    panels = []
    # The menu opens on the last layer, since that is the one in the section's table.
    for row in with_display_names(pictures).sort_values("layer", ascending=False, kind="stable").itertuples():
        panels.append(
            Panel(
                options | {"Model": row.model, "Layer": str(row.layer)},
                source_rows=pictures.loc[[row.Index]],
                pictures=[row.picture],
                chart_without_points=shared_chart,
            )
        )
    return panels


def _pack_points(points: pd.DataFrame, sentence_texts: pd.DataFrame | None) -> dict[str, Any]:
    """Pack the points for the page's JSON, as a dict with three lists.

    - `sentences`: each sentence once, with its language, its id and, if `sentence_texts` is given, its text.
    - `members`: lists of indices into `sentences`. Pictures that have the same sentences share one list.
    - `views` (the scripts' word for pictures): for each picture, its `model` and `layer`, the index of its `members`,
      and `xy`, which has the points' coordinates as little-endian 16-bit integers in base64.
    """
    sentences = _list_sentences(points, sentence_texts)
    sentence_index = pd.MultiIndex.from_frame(sentences[_SENTENCE_KEYS])
    sentence_of_point = sentence_index.get_indexer(pd.MultiIndex.from_frame(points[_SENTENCE_KEYS]))
    unit_coordinates = scale_to_unit_square(points)[["x", "y"]].to_numpy()
    coordinates = (unit_coordinates * _MAX_COORDINATE).round().astype("<u2")
    id_of_point = pd.factorize(points["id"])[0]
    rows_by_picture = points.groupby("picture").indices

    index_by_members: dict[tuple[int, ...], int] = {}
    pictures = []
    for picture in with_display_names(points.drop_duplicates("picture")).itertuples():
        rows = rows_by_picture[picture.picture]
        # Sorting by id mixes the languages, so that none is drawn over all the others.
        rows = rows[np.argsort(id_of_point[rows], kind="stable")]
        members = tuple(sentence_of_point[rows].tolist())
        pictures.append(
            {
                "model": picture.model,
                "layer": int(picture.layer),
                "members": index_by_members.setdefault(members, len(index_by_members)),
                "xy": base64.b64encode(coordinates[rows].tobytes()).decode(),
            }
        )
    sentence_records = with_display_names(sentences).drop(columns=["corpus", "split"]).to_dict("records")
    return {"sentences": sentence_records, "members": list(index_by_members), "views": pictures}


def _list_sentences(points: pd.DataFrame, sentence_texts: pd.DataFrame | None) -> pd.DataFrame:
    """Return a row for each distinct sentence among the points, with its shortened `text` if texts are given."""
    sentences = points[_SENTENCE_KEYS].drop_duplicates()
    if sentence_texts is None:
        return sentences
    texts = sentence_texts[[*_SENTENCE_KEYS, "text"]].drop_duplicates(_SENTENCE_KEYS)
    texts["text"] = texts["text"].map(partial(shorten_text, max_characters=_MAX_CHARACTERS))
    return sentences.merge(texts, how="left", on=_SENTENCE_KEYS).fillna({"text": ""})
