"""Heat maps: confusion matrices, transfer between languages, layers against layers, and features against layers.

Most of them rename their columns to `down`, `across` and `value`, and pass those to `_draw_heat_map`.

A *declaration* is an analysis's description of its metrics. `is_share` says that a metric is a proportion, to be shown
in per cent. An *item* is a word, sentence or other thing that has a label, and the column `n` counts the items behind a
score.
"""

from collections.abc import Sequence
from dataclasses import replace

import altair as alt
import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.reports.charts.layout import FONT_SIZE, PANEL_GAP, Changes, Layout, max_text_width
from probestore.reports.charts.squares import Numbers, Shades
from probestore.reports.charts.style import (
    SCORE_HEADINGS,
    Chart,
    finish_chart,
    inline_data,
    make_layer,
    require_one_score_each,
    score_tooltips,
    select_scores,
    stack_layers,
    value_tooltip,
)
from probestore.reports.labels import SAME, declaration_of, label_for, with_display_names

_RARE_SHARE = 0.05  # A row is rare if it has less than this share of the items of the commonest row.
_MIN_GRID_WIDTH = 100  # In pixels.


def confusion(predictions: pd.DataFrame) -> Chart:
    """Draw a confusion matrix. A square gives its items as a mean over seeds, and is shaded by their share of its row.

    Parameters
    ----------
    predictions
        Rows from `Store.predictions`, for one model, language and split.

    Examples
    --------
    >>> import probestore
    >>> from probestore.reports import charts
    >>> predictions = probestore.open_store("features").predictions("pos", model="bert", language="swa", split="test")
    >>> type(charts.confusion(predictions)).__name__
    'LayerChart'
    """
    seeds = predictions["seed"].nunique() if "seed" in predictions else 1
    counts = predictions[["gold", "predicted"]].value_counts().reset_index()
    return confusion_from_counts(counts, seeds)


def confusion_from_counts(counts: pd.DataFrame, seeds: int) -> Chart:
    """Draw a confusion matrix from the `count` of each pair of `gold` and `predicted`, summed over that many seeds."""
    squares = counts[["gold", "predicted", "count"]].set_axis(["down", "across", "count"], axis=1)
    squares = squares.replace("", "(no token)").assign(count=squares["count"] / seeds)
    return _draw_heat_map(_add_row_shares(squares), "True label", "Predicted label", "Share of row", is_share=True)


def cluster_confusion(table: pd.DataFrame) -> Chart:
    """Draw how many of each language's sentences fell in each cluster.

    The sentences' hidden states were clustered, and each cluster is named after the language that it best matches.

    Parameters
    ----------
    table
        The table `confusion` from `Store.table`, for one group of languages, model, pooling and layer.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.reports import charts
    >>> table = {"language": ["eng", "swa", "swa"], "cluster": ["eng", "eng", "swa"], "sentences": [50, 3, 47]}
    >>> type(charts.cluster_confusion(pd.DataFrame(table))).__name__
    'LayerChart'
    """
    squares = with_display_names(table)[["language", "cluster", "sentences"]].set_axis(
        ["down", "across", "count"], axis=1
    )
    return _draw_heat_map(_add_row_shares(squares), "Language", "Cluster", "Share of row", is_share=True)


def transfer_matrix(results: pd.DataFrame, metric: str, *, declaration: Declaration | None = None) -> Chart:
    """Draw the score of the probe trained on each source language, when it is tested on each target language.

    Parameters
    ----------
    results
        Rows from `Store.results` with a column `source`, for one model, at one layer or at each source's best.
    metric
        The metric to draw, such as `accuracy`.
    declaration
        The analysis's declaration, from `Store.declaration`. It is needed only if the analysis is not installed.

    Examples
    --------
    >>> import probestore
    >>> from probestore.reports import charts
    >>> best = probestore.open_store("features").results("transfer", best=True, of="pos", model="bert")
    >>> type(charts.transfer_matrix(best, "accuracy")).__name__
    'LayerChart'
    """
    declaration = declaration or declaration_of(results)
    rows = with_display_names(select_scores(results, [metric]), declaration)
    squares = rows[["source", "language", "value"]].set_axis(["down", "across", "value"], axis=1)
    return _draw_heat_map(
        squares, "Fitted on", "Scored on", label_for(metric, declaration), declaration.is_share(metric)
    )


def layer_pairs(results: pd.DataFrame, metric: str = "cka", *, declaration: Declaration | None = None) -> Chart:
    """Draw a score, such as a similarity, for each layer of one model against each layer of another or of itself.

    Parameters
    ----------
    results
        Rows from `Store.results` with a column `other_layer`, for one pair of models, one language and one pooling.
    metric
        The metric to draw.
    declaration
        The analysis's declaration, from `Store.declaration`. It is needed only if the analysis is not installed.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.reports import charts
    >>> pairs = {"layer": [0, 0, 1, 1], "other_layer": [0, 1, 0, 1], "value": [0.9, 0.4, 0.5, 0.8]}
    >>> results = pd.DataFrame(pairs).assign(task="similarity", metric="cka", model="early", other_model="late")
    >>> charts.layer_pairs(results).title
    'early against late'
    """
    declaration = declaration or declaration_of(results)
    rows = with_display_names(select_scores(results, [metric]), declaration)
    remedy = "one model, other_model, language and pooling"
    require_one_score_each(rows, ["layer", "other_layer"], "pair of layers", remedy)
    squares = rows[["layer", "other_layer", "value"]].set_axis(["down", "across", "value"], axis=1)
    chart = _draw_heat_map(
        squares, "Layer", "Other layer", label_for(metric, declaration), declaration.is_share(metric)
    )
    model, other_model = rows.iloc[0][["model", "other_model"]]
    if other_model == SAME:  # The display name of a second model that is the same as the first.
        other_model = "itself"
    chart.title = f"{model} against {other_model}"
    return chart


def layer_map(results: pd.DataFrame, metric: str, down: str, *, declaration: Declaration | None = None) -> Chart:
    """Draw a heat map with a column for each layer and a row for each value of `down`. Negative scores are orange.

    Parameters
    ----------
    results
        Rows of one task from `Store.results`, for one model, language and pooling.
    metric
        The metric to draw.
    down
        The column whose values are the map's rows, such as `feature` or `label`.
    declaration
        The analysis's declaration, from `Store.declaration`. It is needed only if the analysis is not installed.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.reports import charts
    >>> scores = pd.DataFrame({"feature": ["Case", "Case"], "layer": [0, 1], "value": [-0.02, 0.3]})
    >>> results = scores.assign(task="morphology", metric="selectivity", low=None, high=None, n=200)
    >>> type(charts.layer_map(results, "selectivity", "feature")).__name__
    'LayerChart'
    """
    declaration = declaration or declaration_of(results)
    rows = select_scores(results, [metric])
    require_one_score_each(rows, [down, "layer"], f"{down} and layer", "one model, language and pooling")
    squares = rows[[down, "layer", "value", "low", "high", "n"]].rename(columns={down: "down"})
    score_title = label_for(metric, declaration)
    down_title = label_for(down, declaration)
    is_share = declaration.is_share(metric)

    # Rare rows do not set the colour scale. Their scores can be far off, which would leave all the other rows pale.
    is_rare = (squares["n"] < _RARE_SHARE * squares["n"].max()).fillna(False)
    shades = Shades.fit(squares[~is_rare]["value"])
    shades = replace(shades, is_signed=bool((squares["value"] < 0).any()))  # Even a rare negative score is orange.
    numbers = Numbers.of_scores(squares["value"], is_share)

    position = {"x": alt.X("layer:O", title="Layer"), "y": alt.Y("down:N", title=down_title)}
    tooltips = [
        alt.Tooltip("down:N", title=down_title),
        alt.Tooltip("layer:O", title="Layer"),
        *score_tooltips(is_share, score_title),
        alt.Tooltip("n:Q", title="Items", format=","),
    ]
    chart = stack_layers(
        make_layer("", {"type": "rect"}, **position, color=shades.encode(score_title, is_share), tooltip=tooltips),
        numbers.draw(position, shades),
        data=inline_data(squares),
    )
    layout = _make_layout(
        list(squares["down"].unique()), list(squares["layer"].unique()), numbers, max_width=36, max_height=18
    )
    headings = {"down": down_title, "layer": "Layer", **SCORE_HEADINGS, "value": score_title, "n": "Items"}
    return finish_chart(chart, layout, headings)


def _add_row_shares(squares: pd.DataFrame) -> pd.DataFrame:
    """Add the column `value`: each square's count as a share of the total of its row."""
    return squares.assign(value=squares["count"] / squares.groupby("down")["count"].transform("sum"))


def _draw_heat_map(
    squares: pd.DataFrame, down_title: str, across_title: str, value_title: str, is_share: bool
) -> Chart:
    """Draw a square at each `down` and `across`, shaded by its `value` on a scale from 0 to 1.

    The number in a square is its `count` if there is such a column, and otherwise its `value`.
    """
    rows, columns = _order_axes(squares)
    position = {
        "x": alt.X("across:N", title=across_title, scale=alt.Scale(domain=columns)),
        "y": alt.Y("down:N", title=down_title, scale=alt.Scale(domain=rows), axis=alt.Axis(labelOverlap="greedy")),
    }
    headings = {"down": down_title, "across": across_title, "value": value_title}
    tooltips = [
        alt.Tooltip("down:N", title=down_title),
        alt.Tooltip("across:N", title=across_title),
        value_tooltip(is_share, value_title),
    ]
    if "count" in squares:
        headings["count"] = "Items"
        tooltips.append(alt.Tooltip("count:Q", title="Items", format=",.1~f"))
        numbers = Numbers.of_counts(squares["count"])
    else:
        numbers = Numbers.of_scores(squares["value"], is_share)
    if pd.api.types.is_numeric_dtype(squares["down"]):  # Layers against layers are read by the grid's shape.
        numbers = replace(numbers, max_grid_height=0)

    shades = Shades(is_signed=bool((squares["value"] < 0).any()))
    shading = make_layer("", {"type": "rect"}, **position, color=shades.encode(value_title, is_share), tooltip=tooltips)
    chart = stack_layers(shading, numbers.draw(position, shades), data=inline_data(squares))
    return finish_chart(chart, _make_layout(rows, columns, numbers, max_width=38, max_height=28), headings)


def _order_axes(squares: pd.DataFrame) -> tuple[list[object], list[object]]:
    """Return the rows' values from top to bottom, and the columns' values from left to right."""
    row_values = set(squares["down"].tolist())
    column_values = set(squares["across"].tolist())
    if pd.api.types.is_numeric_dtype(squares["down"]):
        # Layers rise from the lower left corner, and each axis has only its own model's layers.
        return sorted(row_values, reverse=True), sorted(column_values)
    # Names stand in the same order on both axes, and every row also has a column.
    names = sorted(row_values | column_values, key=str.casefold)
    return [name for name in names if name in row_values], names


def _make_layout(
    rows: Sequence[object], columns: Sequence[object], numbers: Numbers, max_width: int, max_height: int
) -> Layout:
    """Make the layout for a heat map with these labels. The two maximums are for one square, in pixels."""
    left_margin = max_text_width(rows) + 2 * PANEL_GAP + FONT_SIZE

    def layout(room: int) -> Changes:
        square_width = min(max_width, max(room - left_margin, _MIN_GRID_WIDTH) / len(columns))
        angle = _choose_label_angle(columns, square_width, left_margin)
        all_labels_fit = angle != 0 and square_width >= FONT_SIZE
        return {
            "width": round(square_width * len(columns)),
            "height": numbers.fit_grid_height(len(rows), square_width, min(square_width, max_height)),
            "config.axisX.labelAngle": angle,
            "config.axisX.labelOverlap": False if all_labels_fit else "greedy",
        }

    return layout


def _choose_label_angle(labels: Sequence[object], square_width: float, left_margin: int) -> int:
    """Choose the column labels' angle: level if they fit or are numbers, else slanted if that fits, else upright."""
    label_width = max_text_width(labels)
    if label_width < square_width or not isinstance(labels[0], str):
        return 0
    if square_width >= 2 * FONT_SIZE and label_width < left_margin:
        return -45
    return -90
