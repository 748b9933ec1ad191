"""Draw a regression probe's predictions against the true numbers.

The column `gold` holds the true numbers. `room` is the available width in pixels, and a `layout` returns the changes
that fit the chart into it.
"""

import altair as alt
import pandas as pd

from probestore.reports.charts.layout import AXIS_WIDTH, PANEL_GAP, Changes
from probestore.reports.charts.style import BLUE, GREY, Chart, finish_chart, stack_layers

_MAX_POINTS = 500
_MAX_SIDE = 280  # In pixels.


def predicted_against_true(predictions: pd.DataFrame) -> Chart:
    """Draw a scatter plot of a regression's predictions against the true numbers, for a seeded sample of 500 items.

    Parameters
    ----------
    predictions
        Rows from `Store.predictions`, for one model, language and split. If there are fewer than 500, all are drawn.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.reports import charts
    >>> predictions = pd.DataFrame({"gold": [1.0, 2.0, 3.0], "predicted": [1.2, 1.9, 2.7]})
    >>> type(charts.predicted_against_true(predictions)).__name__
    'LayerChart'
    """
    sample = predictions[["gold", "predicted"]].sample(min(_MAX_POINTS, len(predictions)), random_state=0)
    # Round to significant digits and not to decimals, since the labels can be of any magnitude.
    values = sample.map(lambda number: float(f"{number:.6g}")).to_dict("records")

    scale = alt.Scale(zero=False)
    base = alt.Chart().encode(alt.X("gold:Q", title="True label", scale=scale))
    diagonal = base.mark_line(color=GREY, strokeDash=[4, 3]).encode(alt.Y("gold:Q", title="Predicted", scale=scale))
    points = base.mark_circle(color=BLUE, opacity=0.45).encode(
        alt.Y("predicted:Q", title="Predicted", scale=scale), tooltip=["gold:Q", "predicted:Q"]
    )

    def layout(room: int) -> Changes:
        side = min(_MAX_SIDE, room - AXIS_WIDTH - 2 * PANEL_GAP)
        return {"width": side, "height": side}

    chart = stack_layers(diagonal, points, data={"values": values})
    return finish_chart(chart, layout, {"gold": "True label", "predicted": "Predicted"})
