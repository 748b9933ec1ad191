"""Heat maps."""

import altair as alt
import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.reports.charts.style import BLUES, PALETTE, Chart, finish, inline, layered, require_one_each, scored
from probestore.reports.labels import SAME, declaration_of, named, words


def confusion(predictions: pd.DataFrame) -> Chart:
    """Where each true label's items went, over all seeds.

    Parameters
    ----------
    predictions
        From `Store.predictions`, for one model, language and split.
    """
    return counted_confusion(predictions[["gold", "predicted"]].value_counts().reset_index())


def counted_confusion(counts: pd.DataFrame) -> Chart:
    """From the `count` of each pair of `gold` and `predicted`."""
    cells = counts[["gold", "predicted", "count"]].set_axis(["down", "across", "value"], axis=1)
    return _heat_map(_shares(cells.replace("", "(no token)")), "True label", "Predicted label", "Share of row")


def cluster_confusion(table: pd.DataFrame) -> Chart:
    """Which language's cluster each language's sentences fell in.

    Parameters
    ----------
    table
        The `confusion` table of `Store.table`, for one group, model, pooling and layer.
    """
    counts = named(table)[["language", "cluster", "sentences"]].set_axis(["down", "across", "value"], axis=1)
    return _heat_map(_shares(counts), "Language", "Cluster", "Share of row")


def transfer_matrix(results: pd.DataFrame, metric: str, *, declaration: Declaration | None = None) -> Chart:
    """Each source language's probe, scored on each target.

    Parameters
    ----------
    results
        Results with a `source`, for one model, at one layer or at each source's best.
    """
    declaration = declaration or declaration_of(results)
    rows = named(scored(results, [metric]), declaration)[["source", "language", "value"]]
    return _heat_map(
        rows.set_axis(["down", "across", "value"], axis=1), "Fitted on", "Scored on", words(metric, declaration)
    )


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
    chart = _heat_map(cells, "Layer", "Other layer", words(metric, declaration))
    chart.title = alt.Title(model, subtitle=f"against {'itself' if other == SAME else other}", anchor="start")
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
    reach = max(float(cells["value"].abs().max()), 0.1)
    base = alt.Chart().encode(
        alt.X("layer:O", title="Layer", axis=alt.Axis(labelAngle=0)), alt.Y("down:N", title=words(down, declaration))
    )
    tips = [alt.Tooltip("down:N", title=words(down, declaration)), alt.Tooltip("layer:O", title="Layer")]
    tips += [alt.Tooltip(f"{name}:Q", title=words(name), format=".3f") for name in ("value", "low", "high")]
    scale = alt.Scale(range=[PALETTE[4], *BLUES], domain=[-reach, 0, reach], interpolate="rgb")
    squares = base.mark_rect().encode(
        alt.Color("value:Q", title=title, scale=scale), tooltip=[*tips, alt.Tooltip("n:Q", title="Items", format=",")]
    )
    ink = alt.condition(f"datum.value > {0.55 * reach}", alt.value("white"), alt.value("black"))
    numbers = base.mark_text(fontSize=11).encode(alt.Text("value:Q", format=".2f"), color=ink)
    return finish(layered(squares, numbers, data=inline(cells), width=alt.Step(44), height=alt.Step(24)))


def _shares(counts: pd.DataFrame) -> pd.DataFrame:
    return counts.assign(value=counts["value"] / counts.groupby("down")["value"].transform("sum"))


def _heat_map(cells: pd.DataFrame, down: str, across: str, title: str) -> Chart:
    are_numbers = pd.api.types.is_numeric_dtype(cells["down"])
    downs, acrosses = (set(cells[side].tolist()) for side in ("down", "across"))
    order = sorted(downs | acrosses, key=int if are_numbers else str.casefold)
    # Names stand in one order on both sides. Layers rise from the lower left, and each side has its own.
    columns = sorted(acrosses) if are_numbers else order
    rows = sorted(downs, key=order.index, reverse=are_numbers)
    step = 46 if len(order) <= 9 else 28 if len(order) <= 24 else max(4, 700 // len(order))
    axis = alt.Axis(labelAngle=0 if are_numbers else -45, labelOverlap=are_numbers)
    base = alt.Chart().encode(
        alt.X("across:N", title=across, scale=alt.Scale(domain=columns), axis=axis),
        alt.Y("down:N", title=down, scale=alt.Scale(domain=rows)),
    )
    tips = [alt.Tooltip("down:N", title=down), alt.Tooltip("across:N", title=across)]
    squares = base.mark_rect().encode(
        alt.Color("value:Q", title=title, scale=alt.Scale(range=BLUES, domain=[0, 1])),
        tooltip=[*tips, alt.Tooltip("value:Q", title=title, format=".3f")],
    )
    numbers = base.transform_filter(f"datum.value >= 0.005 && {step} > 20").mark_text(fontSize=12 if step > 30 else 9)
    ink = alt.condition("datum.value > 0.55", alt.value("white"), alt.value("black"))
    numbers = numbers.encode(alt.Text("value:Q", format=".2f"), color=ink)
    return finish(layered(squares, numbers, data=inline(cells), width=alt.Step(step), height=alt.Step(step)))
