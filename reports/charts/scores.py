"""Scores that have no layer to run along."""

from collections.abc import Sequence

import altair as alt
import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.reports.charts.style import GREY, PALETTE, Chart, Colours, colour, finish, inline, layered, scored
from probestore.reports.labels import declaration_of, named, with_values, words


def intervals(
    results: pd.DataFrame,
    metrics: Sequence[str],
    *,
    down: str = "language",
    panel: str = "metric",
    colours: Colours = None,
    declaration: Declaration | None = None,
) -> Chart:
    """Scores as points with their intervals, coloured by model.

    Parameters
    ----------
    results
        Rows of one task, such as those of its best layers.
    metrics
        Those to draw.
    down, panel
        The columns whose values run down the side, and across the panels.
    """
    declaration = declaration or declaration_of(results)
    rows = named(scored(results, metrics), declaration)
    rows = rows.sort_values("metric", key=lambda names: names.map(list(metrics).index), kind="stable")
    rows = rows.assign(metric=[words(name, declaration) for name in rows["metric"]])
    others = [name for name in (*declaration.dimension_names, "metric") if name not in (down, panel, "model", "layer")]
    side = with_values(rows[down].astype(str), rows, others, declaration)
    rows = rows.assign(down=side, panel=rows[panel])[["down", "panel", "model", "value", "low", "high"]]
    base = alt.Chart().encode(
        alt.Y("down:N", title=None, sort=list(side.unique()), axis=alt.Axis(grid=True, bandPosition=0.5)),
        alt.YOffset("model:N"),
        colour("model", rows["model"], colours),
    )
    title = None if panel == "metric" or metrics[1:] else words(metrics[0], declaration)
    # From zero where there are no intervals, as a lone point would leave the axis no length.
    banded = bool(rows["low"].notna().any())
    scale = alt.Scale(zero=not banded, padding=10)
    tips = [alt.Tooltip(f"{name}:Q", title=words(name), format=".3f") for name in ("value", "low", "high")]
    rules = base.mark_rule(strokeWidth=2).encode(alt.X("low:Q", title=title, scale=scale), alt.X2("high:Q"))
    points = base.mark_circle(size=60, opacity=1).encode(
        alt.X("value:Q", title=title, scale=scale, axis=alt.Axis(tickCount=5)),
        tooltip=[alt.Tooltip("model:N", title="Model"), *tips],
    )
    panels = list(rows["panel"].unique())
    chart = alt.FacetChart(
        inline(rows),
        alt.LayerChart(),
        alt.Facet("panel:N", sort=panels, title=None),
        columns=3,
        resolve={"scale" if panel == "metric" else "axis": {"x": "independent"}},
    )
    height = side.nunique() * (11 + 9 * rows["model"].nunique())
    # Set afterwards, which spares two more copies. A large report has hundreds of these.
    chart.spec = layered(*([rules] if banded else []), points, width=330 if len(panels) == 1 else 205, height=height)
    return finish(chart)


def generation_shares(results: pd.DataFrame, *, declaration: Declaration | None = None) -> Chart:
    """What each language's prompts were continued in, with a panel for each model.

    Parameters
    ----------
    results
        What `api.generate` returns, for one table of prompts.
    """
    metrics = ["same_language", "other_language", "unidentified"]
    declaration = declaration or declaration_of(results)
    rows, outcomes = named(scored(results, metrics)), {name: words(name, declaration) for name in metrics}
    rows = rows.assign(order=rows["metric"].map(metrics.index), outcome=rows["metric"].map(outcomes))
    scale = alt.Scale(domain=list(outcomes.values()), range=[PALETTE[6], PALETTE[8], GREY])
    bars = alt.Chart(inline(rows[["model", "language", "outcome", "order", "value"]])).mark_bar()
    chart = bars.encode(
        alt.X("value:Q", title="Share of continuations", axis=alt.Axis(format="%"), scale=alt.Scale(domain=[0, 1])),
        alt.Y("language:N", title="Prompt's language"),
        alt.Color("outcome:N", scale=scale, title=None),
        alt.Order("order:Q"),
        tooltip=[alt.Tooltip("outcome:N", title="Outcome"), alt.Tooltip("value:Q", title="Share", format=".1%")],
    )
    return finish(chart.properties(width=320, height=alt.Step(26)).facet(alt.Facet("model:N", title=None), columns=2))
