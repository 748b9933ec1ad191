"""Heat maps."""

from collections.abc import Sequence

import altair as alt
import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.reports.charts.layout import GAP, TYPE, Changes, Layout, widest
from probestore.reports.charts.style import (
    BLUES,
    PALETTE,
    SCORE_HEADINGS,
    Chart,
    finish,
    inline,
    layered,
    mark,
    require_one_each,
    score_format,
    score_tips,
    scored,
)
from probestore.reports.labels import SAME, declaration_of, named, words

_RARE = 0.05  # Of the items of the commonest row.


def confusion(predictions: pd.DataFrame) -> Chart:
    """Where each true label's items went: their number, as a mean over seeds, shaded by their share of the row.

    Parameters
    ----------
    predictions
        From `Store.predictions`, for one model, language and split.
    """
    seeds = predictions["seed"].nunique() if "seed" in predictions else 1
    return counted_confusion(predictions[["gold", "predicted"]].value_counts().reset_index(), seeds)


def counted_confusion(counts: pd.DataFrame, seeds: int) -> Chart:
    """From the `count` of each pair of `gold` and `predicted`, summed over `seeds`."""
    cells = counts[["gold", "predicted", "count"]].set_axis(["down", "across", "count"], axis=1)
    cells = cells.replace("", "(no token)").assign(count=cells["count"] / seeds)
    return _heat_map(_shares(cells), "True label", "Predicted label", "Share of row", is_share=True)


def cluster_confusion(table: pd.DataFrame) -> Chart:
    """Which language's cluster each language's sentences fell in.

    Parameters
    ----------
    table
        The `confusion` table of `Store.table`, for one group, model, pooling and layer.
    """
    counts = named(table)[["language", "cluster", "sentences"]].set_axis(["down", "across", "count"], axis=1)
    return _heat_map(_shares(counts), "Language", "Cluster", "Share of row", is_share=True)


def transfer_matrix(results: pd.DataFrame, metric: str, *, declaration: Declaration | None = None) -> Chart:
    """Each source language's probe, scored on each target.

    Parameters
    ----------
    results
        Results with a `source`, for one model, at one layer or at each source's best.
    """
    declaration = declaration or declaration_of(results)
    rows = named(scored(results, [metric]), declaration)[["source", "language", "value"]]
    cells = rows.set_axis(["down", "across", "value"], axis=1)
    return _heat_map(cells, "Fitted on", "Scored on", words(metric, declaration), declaration.is_share(metric))


def layer_pairs(results: pd.DataFrame, metric: str = "cka", *, declaration: Declaration | None = None) -> Chart:
    """Each layer of one side against each layer of the other.

    Parameters
    ----------
    results
        Results with an `other_layer`, for one pair of models, one language and one pooling.
    """
    declaration = declaration or declaration_of(results)
    rows = named(scored(results, [metric]), declaration)
    require_one_each(rows, ["layer", "other_layer"], "pair of layers", "one model, other_model, language and pooling")
    cells = rows[["layer", "other_layer", "value"]].set_axis(["down", "across", "value"], axis=1)
    model, other = rows.iloc[0][["model", "other_model"]]
    chart = _heat_map(cells, "Layer", "Other layer", words(metric, declaration), declaration.is_share(metric))
    chart.title = f"{model} against {'itself' if other == SAME else other}"
    return chart


def layer_map(results: pd.DataFrame, metric: str, down: str, *, declaration: Declaration | None = None) -> Chart:
    """A column for each layer, and a row for each value of `down`. Scores below zero are orange.

    Parameters
    ----------
    results
        Rows of one task, for one model, language and pooling.
    down
        A column of them, such as `feature`.
    """
    declaration = declaration or declaration_of(results)
    rows, title = scored(results, [metric]), words(metric, declaration)
    require_one_each(rows, [down, "layer"], f"{down} and layer", "one model, language and pooling")
    cells = rows[[down, "layer", "value", "low", "high", "n"]].rename(columns={down: "down"})
    # A rare row can be far off, and would leave all the others pale.
    common = cells[~(cells["n"] < _RARE * cells["n"].max()).fillna(False)]
    reach, is_share = max(float(common["value"].abs().max()), 0.1), declaration.is_share(metric)
    headings = {"down": words(down, declaration), "layer": "Layer", **SCORE_HEADINGS, "value": title, "n": "Items"}
    place = {"x": alt.X("layer:O", title="Layer"), "y": alt.Y("down:N", title=headings["down"])}
    tips = [alt.Tooltip("down:N", title=headings["down"]), alt.Tooltip("layer:O", title="Layer")]
    tips += [*score_tips(is_share, title), alt.Tooltip("n:Q", title="Items", format=",")]
    scale = alt.Scale(range=[PALETTE[4], *BLUES], domain=[-reach, 0, reach], interpolate="rgb", clamp=True)
    shade = alt.Color("value:Q", title=title, scale=scale, legend=alt.Legend(**score_format(is_share)))
    squares = mark("", {"type": "rect"}, **place, color=shade, tooltip=tips)
    numbers = _numbers("", "value", ".0%" if is_share else ".2f", "−0.00", 0.55 * reach, place)
    layout = _squares(list(cells["down"].unique()), list(cells["layer"].unique()), 36, tallest=18)
    return finish(layered(squares, numbers, data=inline(cells)), layout, headings)


def _shares(counts: pd.DataFrame) -> pd.DataFrame:
    return counts.assign(value=counts["count"] / counts.groupby("down")["count"].transform("sum"))


def _heat_map(cells: pd.DataFrame, down: str, across: str, title: str, is_share: bool) -> Chart:
    """Each square shows its `count`, if there is that column, and otherwise its `value`."""
    are_numbers = pd.api.types.is_numeric_dtype(cells["down"])
    downs, acrosses = (set(cells[side].tolist()) for side in ("down", "across"))
    order = sorted(downs | acrosses, key=int if are_numbers else str.casefold)
    # Names stand in one order on both sides. Layers rise from the lower left, and each side has its own.
    columns = sorted(acrosses) if are_numbers else order
    rows = sorted(downs, key=order.index, reverse=are_numbers)
    place = {
        "x": alt.X("across:N", title=across, scale=alt.Scale(domain=columns)),
        "y": alt.Y("down:N", title=down, scale=alt.Scale(domain=rows), axis=alt.Axis(labelOverlap="greedy")),
    }
    headings = {"down": down, "across": across, "value": title}
    tips = [alt.Tooltip("down:N", title=down), alt.Tooltip("across:N", title=across), score_tips(is_share, title)[0]]
    if "count" in cells:
        headings["count"] = "Items"
        tips.append(alt.Tooltip("count:Q", title="Items", format=",.1~f"))
        numbers = _numbers("datum.count >= 0.5", "count", "d", f"{cells['count'].max():.0f}", 0.55, place)
    else:
        numbers = _numbers("isValid(datum.value)", "value", ".0%" if is_share else ".2f", "0.00", 0.55, place)
    scale, legend = alt.Scale(range=BLUES, domain=[0, 1]), alt.Legend(**score_format(is_share))
    shade = alt.Color("value:Q", title=title, scale=scale, legend=legend)
    squares = mark("", {"type": "rect"}, **place, color=shade, tooltip=tips)
    return finish(layered(squares, numbers, data=inline(cells)), _squares(rows, columns, 38, tallest=28), headings)


def _numbers(only: str, field: str, form: str, longest: str, dark: float, place: dict[str, Chart]) -> Chart:
    """Shown where the squares are wide enough for the `longest`, and in white where `value` is above `dark`."""
    fits = {"expr": f"bandwidth('x') >= {widest([longest]) + 1} ? 1 : 0"}
    ink = {"condition": {"test": f"datum.value > {dark}", "value": "white"}, "value": "black"}
    return mark(only, {"type": "text", "opacity": fits}, **place, text=alt.Text(f"{field}:Q", format=form), color=ink)


def _squares(rows: Sequence[object], columns: Sequence[object], widest_square: int, tallest: int) -> Layout:
    of_labels = widest(rows) + 2 * GAP + TYPE

    def layout(room: int) -> Changes:
        step = min(widest_square, max(room - of_labels, 100) / len(columns))
        is_level = widest(columns) < step or not isinstance(columns[0], str)
        angle = 0 if is_level else -45 if step >= 2 * TYPE and widest(columns) < of_labels else -90
        labels = {"config.axisX.labelAngle": angle, "config.axisX.labelOverlap": angle != -45 and "greedy"}
        return {"width": round(step * len(columns)), "height": round(min(step, tallest) * len(rows)), **labels}

    return layout
