"""Draw sentences with their true and predicted dependency trees as arcs. All sizes are in pixels.

In the input, `gold` and `predicted` give each word's head (its parent in the tree) by position from 1, or 0 for none.
`scored` is false for the words that are left out, such as punctuation.
"""

import unicodedata
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from probestore.reports.charts.layout import max_text_width
from probestore.reports.charts.style import BLUE, GREY, VERMILION, Chart, finish_chart, inline_data, stack_layers

_TRUE = "True edge"
_RIGHT = "Predicted, right"
_WRONG = "Predicted, wrong"
_ARC_COLOURS = {_TRUE: GREY, _RIGHT: BLUE, _WRONG: VERMILION}
_ARC_DASHES = {_TRUE: [1, 0], _RIGHT: [1, 0], _WRONG: [4, 2]}

_RIGHT_TO_LEFT_MARK = "\u200f"  # An invisible letter of that direction.
_MAX_WORD_LENGTH = 20  # In characters.
_WORD_GAP = 6
_TEXT_CLEARANCE = 9  # From the middle of the line of words to the foot of an arc.
_ARC_HEIGHT = 12  # Of an arc between neighbouring words.
_ARC_GROWTH = 0.7  # An arc's height grows with this power of its length in words.


def tree_arcs(predictions: pd.DataFrame) -> Chart:
    """Draw each sentence with its true edges above its words, and the predicted edges below. Punctuation has none.

    A sentence in a script such as Arabic or Hebrew is drawn from right to left.

    Parameters
    ----------
    predictions
        Rows from `Store.predictions` for a tree task: a few whole sentences of one model, language, split and seed.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.reports import charts
    >>> words = {"text": ["Dogs", "chase", "cats"], "gold": [2, 0, 2], "predicted": [2, 0, 1]}
    >>> chart = charts.tree_arcs(pd.DataFrame(words).assign(sentence=0, scored=True))
    >>> type(chart).__name__
    'VConcatChart'
    """
    sentences = [words for _, words in predictions.groupby("sentence")]
    width = max(int(_measure_words(words).sum()) for words in sentences)
    chart = alt.vconcat(*[_draw_sentence(words, width) for words in sentences], spacing=20)
    headings = {
        "sentence": "Sentence number",
        "position": "Word number",
        "word": "Word",
        "gold": "True head",
        "predicted": "Predicted head",
    }
    # The layout changes nothing, since a sentence cannot be made any narrower.
    return finish_chart(chart, lambda room: {}, headings)


def _draw_sentence(words: pd.DataFrame, width: int) -> Chart:
    """Draw one sentence. Its data has a row for each control point of an arc, and a row for each word."""
    widths = _measure_words(words)
    centres = np.cumsum(widths) - widths / 2
    is_right_to_left = _is_right_to_left(words["text"])
    word_rows = words[["gold", "predicted"]].assign(
        sentence=words["sentence"] + 1,  # Sentences and words count from 1, as the heads do.
        position=range(1, len(words) + 1),
        word=words["text"],
        label=[_make_label(word, is_right_to_left) for word in words["text"]],
        x=centres,
        y=0,
    )
    rows = pd.concat([pd.DataFrame(_list_arc_points(words, centres)), word_rows], ignore_index=True)
    if is_right_to_left:
        rows["x"] = width - rows["x"]

    bottom = min(rows["y"].min(), -_TEXT_CLEARANCE)
    top = max(rows["y"].max(), _TEXT_CLEARANCE)
    x = alt.X("x:Q", axis=None, scale=alt.Scale(domain=[0, width], nice=False))
    y = alt.Y("y:Q", axis=None, scale=alt.Scale(domain=[float(bottom), float(top)], nice=False))

    legend = alt.Legend(symbolType="stroke", symbolSize=400)
    colours = alt.Scale(domain=list(_ARC_COLOURS), range=list(_ARC_COLOURS.values()))
    dashes = alt.Scale(domain=list(_ARC_DASHES), range=list(_ARC_DASHES.values()))
    arcs = alt.Chart().transform_filter("isValid(datum.kind)").mark_line(interpolate="basis", strokeWidth=1.3)
    arcs = arcs.encode(
        x,
        y,
        alt.Color("kind:N", title=None, scale=colours, legend=legend),
        alt.StrokeDash("kind:N", title=None, scale=dashes, legend=legend),
        alt.Order("step:Q"),
        detail="arc:N",
    )
    labels = alt.Chart().transform_filter("isValid(datum.word)").mark_text().encode(x, y, text="label:N")
    return stack_layers(arcs, labels, data=inline_data(rows), width=width, height=int(top - bottom))


def _measure_words(words: pd.DataFrame) -> np.ndarray:
    """Return the width that each word takes, with its gap."""
    return np.array([max_text_width([_shorten(word)]) + _WORD_GAP for word in words["text"]])


def _is_right_to_left(words: pd.Series) -> bool:
    """Return whether a sentence reads from right to left. Its words vote, since it may start with a foreign name."""
    votes = 0
    for word in words:
        directions = {unicodedata.bidirectional(character) for character in word}
        if directions & {"R", "AL"}:  # Unicode's classes for letters such as Hebrew's, and such as Arabic's.
            votes += 1
        elif "L" in directions:
            votes -= 1
    return votes > 0


def _make_label(word: str, is_right_to_left: bool) -> str:
    """Return the text to draw for a word, in a sentence of this direction."""
    label = _shorten(word)
    # Each word is drawn alone, so a bracket would not be mirrored, and a full stop would stand at the wrong end.
    if is_right_to_left and not label.isalnum():
        return f"{_RIGHT_TO_LEFT_MARK}{label}{_RIGHT_TO_LEFT_MARK}"
    return label


def _shorten(word: str) -> str:
    return word if len(word) <= _MAX_WORD_LENGTH else word[:_MAX_WORD_LENGTH] + "…"


def _list_edges(heads: pd.Series) -> list[tuple[int, int]]:
    """List undirected edges as pairs of positions from 0, the earlier first. Heads count from 1, and 0 means none."""
    return [(min(word, head - 1), max(word, head - 1)) for word, head in enumerate(heads) if head]


def _list_arc_points(words: pd.DataFrame, centres: np.ndarray) -> list[dict[str, Any]]:
    """List four control points for each true and each predicted edge. `centres` has each word's x position."""
    true_edges = _list_edges(words["gold"].where(words["scored"], 0))
    arcs = [(edge, _TRUE) for edge in true_edges]
    for edge in _list_edges(words["predicted"]):
        arcs.append((edge, _RIGHT if edge in true_edges else _WRONG))

    points = []
    for arc_number, ((first, last), kind) in enumerate(arcs):
        direction = 1 if kind == _TRUE else -1  # Up or down.
        left = centres[first] + 2
        right = centres[last] - 2
        foot = direction * _TEXT_CLEARANCE
        peak = direction * (_TEXT_CLEARANCE + _ARC_HEIGHT * (last - first) ** _ARC_GROWTH)
        for step, (x, y) in enumerate([(left, foot), (left, peak), (right, peak), (right, foot)]):
            points.append({"x": x, "y": y, "arc": arc_number, "step": step, "kind": kind})
    return points
