"""Draw the small curves of the report's first screen: a score by layer or by training step, with its best point ringed.

`reports/findings/` chooses the rows, and `lines.py` draws them. `room` is the available width in pixels.
"""

from collections.abc import Mapping

import altair as alt
import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.reports.charts.curves import encode_layer
from probestore.reports.charts.layout import (
    AXIS_WIDTH,
    FONT_SIZE,
    PADDING,
    PANEL_GAP,
    Changes,
    fit_legend,
    legend_fits_one_row,
    max_text_width,
)
from probestore.reports.charts.lines import draw_lines, line_headings, prepare_line_rows
from probestore.reports.charts.steps import STEP_TITLE, encode_steps
from probestore.reports.charts.style import Chart, Colours, facet_by_panel, finish_chart

MOST_PANELS = 6
MOST_LINES = 6
_PANEL_HEIGHT = 84
_POINT_AREA = 14  # The usual points would hide one another here.
_RING_ROOM = 7  # Inside each edge of a panel.
_MIN_PANEL_WIDTH = 90
_MAX_PANEL_WIDTH = 230


def draw_small_curves(
    results: pd.DataFrame,
    metric: str,
    colours: Colours,
    declaration: Declaration,
    headings: Mapping[str, str] | None = None,
    by_step: bool = False,
) -> Chart:
    """Draw a metric and its baselines, with a low panel for each language and a curve for each model.

    Rows that are true in a column `ringed` get a ring. `headings` replaces some panels' headings. With `by_step`, the
    curves are those of training runs against the step, and not of models against the layer.
    """
    rows = prepare_line_rows(results, metric, declaration)
    rows["panel"] = rows["panel"].replace(headings or {})
    if by_step:
        rows = rows.assign(model=rows["series"], x=rows["step"])
        x = encode_steps(sorted(set(rows["step"])))
        titles = ("Series", STEP_TITLE)
    else:
        rows = rows.assign(x=rows["layer"])
        x = encode_layer(alt.Scale(nice=False))
        titles = ("Model", "Layer")
    # Headings give a lone model's scores, and it needs no legend.
    chart = draw_lines(
        rows, x, metric, colours, declaration, *titles, shows_model_legend=not headings, point_area=_POINT_AREA
    )

    panels = list(rows["panel"].unique())
    models = list(rows["model"].unique())
    measures = list(rows["measure"].unique())
    needed_width = max(_MIN_PANEL_WIDTH, max_text_width(panels, 1.1 * FONT_SIZE))

    def layout(room: int) -> Changes:
        room -= AXIS_WIDTH
        columns = max(1, min(len(panels), (room + PANEL_GAP) // (needed_width + PANEL_GAP)))
        width = min(_MAX_PANEL_WIDTH, (room + PANEL_GAP) // columns - PANEL_GAP - PADDING)
        sizes = {"columns": columns, "spec.width": width, "spec.height": _PANEL_HEIGHT}
        if all(legend_fits_one_row(room, labels) for labels in (["Model", *models], measures)):
            return sizes | {"config.legend.columns": 0, "config.legend.titleOrient": "left"}
        return {**sizes, **fit_legend(room, [*models, *measures]), "config.legend.titleOrient": "top"}

    chart = facet_by_panel(chart, panels, resolve={"axis": {"x": "independent"}})
    chart = finish_chart(chart, layout, line_headings(declaration, *titles))
    chart.config.scale = alt.ScaleConfig(continuousPadding=_RING_ROOM)
    chart.config.axisX.titlePadding = 1
    return chart
