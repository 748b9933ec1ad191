"""Sentences with their trees drawn as arcs."""

from collections.abc import Iterator
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from probestore.reports.charts.layout import widest
from probestore.reports.charts.style import GREY, PALETTE, Chart, finish, inline, layered

_KINDS = {"True edge": GREY, "Predicted, right": PALETTE[0], "Predicted, wrong": PALETTE[4]}
_MOST_LETTERS = 20
_GAP, _TEXT, _RISE = 6, 9, 12  # In pixels.


def tree_arcs(predictions: pd.DataFrame) -> Chart:
    """Each sentence's true edges above its words, and the predicted ones below. Punctuation has none.

    Parameters
    ----------
    predictions
        From `Store.predictions` of a tree task: a few whole sentences of one model, language, split and seed.
    """
    chart = alt.vconcat(*(_sentence(words) for _, words in predictions.groupby("sentence")), spacing=20)
    # A sentence cannot be set any narrower.
    return finish(chart, lambda _: {}, {"word": "Word", "gold": "True head", "predicted": "Predicted head"})


def _sentence(words: pd.DataFrame) -> Chart:
    texts = [text if len(text) <= _MOST_LETTERS else text[:_MOST_LETTERS] + "…" for text in words["text"]]
    widths = np.array([widest([text]) + _GAP for text in texts])
    centres = np.cumsum(widths) - widths / 2
    gold, predicted = _edges(words["gold"].where(words["scored"], 0)), _edges(words["predicted"])
    arcs = [(edge, "True edge", 1) for edge in gold]
    arcs += [(edge, "Predicted, right" if edge in gold else "Predicted, wrong", -1) for edge in predicted]
    points = [point for number, arc in enumerate(arcs) for point in _points(number, centres, *arc)]
    labels = words[["gold", "predicted"]].assign(x=centres, y=0, word=texts)
    marks = pd.concat([pd.DataFrame(points), labels], ignore_index=True)
    low, high = min(marks["y"].min(), -_TEXT), max(marks["y"].max(), _TEXT)
    x = alt.X("x:Q", axis=None, scale=alt.Scale(domain=[0, int(widths.sum())], nice=False))
    y = alt.Y("y:Q", axis=None, scale=alt.Scale(domain=[float(low), float(high)], nice=False))
    lines = alt.Chart().transform_filter("isValid(datum.kind)").mark_line(interpolate="basis", strokeWidth=1.3)
    legend = alt.Legend(symbolType="stroke", symbolSize=400)
    dashes = alt.Scale(domain=list(_KINDS), range=[[1, 0], [1, 0], [4, 2]])
    lines = lines.encode(
        x,
        y,
        alt.Color(
            "kind:N", title=None, scale=alt.Scale(domain=list(_KINDS), range=list(_KINDS.values())), legend=legend
        ),
        alt.StrokeDash("kind:N", title=None, scale=dashes, legend=legend),
        alt.Order("step:Q"),
        detail="arc:N",
    )
    text = alt.Chart().transform_filter("isValid(datum.word)").mark_text().encode(x, y, text="word:N")
    return layered(lines, text, data=inline(marks), width=int(widths.sum()), height=int(high - low))


def _edges(heads: pd.Series) -> list[tuple[int, int]]:
    """Between positions from 0, the earlier first."""
    return [(min(word, head - 1), max(word, head - 1)) for word, head in enumerate(heads) if head]


def _points(number: int, centres: Any, edge: tuple[int, int], kind: str, side: int) -> Iterator[dict[str, Any]]:
    first, last = edge
    left, right = centres[first] + 2, centres[last] - 2
    foot, top = side * _TEXT, side * (_TEXT + _RISE * (last - first) ** 0.7)
    for step, (x, y) in enumerate([(left, foot), (left, top), (right, top), (right, foot)]):
        yield {"x": x, "y": y, "arc": number, "step": step, "kind": kind}
