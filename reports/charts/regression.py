"""The predictions of a regression."""

import altair as alt
import pandas as pd

from probestore.reports.charts.layout import AXIS, GAP, Changes
from probestore.reports.charts.style import GREY, PALETTE, Chart, finish, layered

_MOST_POINTS = 500


def predicted_against_true(predictions: pd.DataFrame) -> Chart:
    """A regression's predictions against the true numbers, for a seeded sample of at most 500 items.

    Parameters
    ----------
    predictions
        From `Store.predictions`, for one model, language and split.
    """
    some = predictions[["gold", "predicted"]].sample(min(_MOST_POINTS, len(predictions)), random_state=0)
    # By significant digits, as labels come in any size.
    values = some.map(lambda number: float(f"{number:.6g}")).to_dict("records")
    scale = alt.Scale(zero=False)
    base = alt.Chart().encode(alt.X("gold:Q", title="True label", scale=scale))
    diagonal = base.mark_line(color=GREY, strokeDash=[4, 3]).encode(alt.Y("gold:Q", title="Predicted", scale=scale))
    points = base.mark_circle(color=PALETTE[0], opacity=0.45).encode(
        alt.Y("predicted:Q", title="Predicted", scale=scale), tooltip=["gold:Q", "predicted:Q"]
    )

    def layout(room: int) -> Changes:
        return dict.fromkeys(("width", "height"), min(280, room - AXIS - 2 * GAP))

    chart = layered(diagonal, points, data={"values": values})
    return finish(chart, layout, {"gold": "True label", "predicted": "Predicted"})
