"""Draw scores against the layer: for each language, averaged over languages, or beside a probe's scores.

The rows that the private functions take come from `prepare_line_rows` in `lines.py`, which describes their columns.

A *declaration* is an analysis's description of its own metrics and dimensions (the columns that tell its results
apart). `room` is the available width in pixels, and a `layout` returns the changes that fit the chart into it.
"""

import altair as alt
import pandas as pd

from probestore.common.errors import join_names
from probestore.declarations.declaration import Declaration
from probestore.reports.charts.layout import (
    AXIS_WIDTH,
    FONT_SIZE,
    PANEL_GAP,
    WIDE_ROOM,
    Changes,
    fit_legend,
    repeat_changes,
)
from probestore.reports.charts.lines import draw_lines, finish_in_panels, line_headings, panel_height, prepare_line_rows
from probestore.reports.charts.style import GREY, Chart, Colours, finish_chart, make_layer, stack_layers
from probestore.reports.labels import declaration_of

_DEPTH_TITLE = "Relative depth"
_MAX_NAMED_LANGUAGES = 8


def layer_curves(
    results: pd.DataFrame,
    metric: str,
    *,
    relative: bool = False,
    colours: Colours = None,
    declaration: Declaration | None = None,
) -> Chart:
    """Draw a metric against the layer, with a curve for each model, a band for its interval, and its baselines.

    There is a panel for each language or, depending on the analysis, each set of languages that were analysed
    together, or each language that a probe was trained on.

    Parameters
    ----------
    results
        Rows of one task, from `Store.results`.
    metric
        The metric to draw, such as `selectivity` or `accuracy`.
    relative
        Draw against the fraction of each model's depth, rather than the layer's number.
    colours
        CSS colours for some or all of the models, by their stored names or their names as shown.
    declaration
        The analysis's declaration, from `Store.declaration`. It is needed only if the analysis is not installed.

    Examples
    --------
    >>> import probestore
    >>> from probestore.reports import charts
    >>> results = probestore.open_store("features").results("pos")
    >>> chart = charts.layer_curves(results, "selectivity", colours={"bert": "black"})
    >>> type(chart).__name__
    'FacetChart'
    """
    declaration = declaration or declaration_of(results)
    rows = prepare_line_rows(results, metric, declaration)
    # `source` is set for an analysis that trains on one language and scores on others.
    if declaration.source and "language" in rows:
        # Each panel is a language that was trained on, and shows the mean score on all the other languages.
        on_other_languages = rows[rows["panel"] != rows["language"]]
        rows = _average(on_other_languages, "language", ["panel"], declaration)
    chart = _draw_curves(rows, metric, relative, colours, declaration)
    return finish_in_panels(chart, rows, _csv_headings(relative, declaration))


def mean_curves(
    results: pd.DataFrame,
    metric: str,
    *,
    relative: bool = False,
    colours: Colours = None,
    declaration: Declaration | None = None,
) -> Chart:
    """Draw a metric against the layer, with a curve for each model, averaged over the languages that all models have.

    If the models share no language, each is averaged over its own.

    Parameters
    ----------
    results
        Rows of one task, from `Store.results`.
    metric
        The metric to draw, such as `selectivity` or `accuracy`.
    relative
        Draw against the fraction of each model's depth, rather than the layer's number.
    colours
        CSS colours for some or all of the models, by their stored names or their names as shown.
    declaration
        The analysis's declaration, from `Store.declaration`. It is needed only if the analysis is not installed.

    Examples
    --------
    >>> import probestore
    >>> from probestore.reports import charts
    >>> results = probestore.open_store("features").results("pos")
    >>> type(charts.mean_curves(results, "accuracy", relative=True)).__name__
    'LayerChart'
    """
    declaration = declaration or declaration_of(results)
    rows = prepare_line_rows(results, metric, declaration)
    chart = _draw_curves(_average(rows, "panel", [], declaration), metric, relative, colours, declaration)
    languages = _select_shared_by_all_models(rows, "panel", [])["panel"].unique()
    if len(languages):
        chart.title = f"Mean over {join_names(languages, _MAX_NAMED_LANGUAGES)}"
    else:
        chart.title = "The models share no language, so each has the mean of its own"
    legend_labels = [*rows["model"].unique(), *rows["measure"].unique()]

    def layout(room: int) -> Changes:
        width = room - AXIS_WIDTH - PANEL_GAP
        return {"width": width, "height": panel_height(width), **fit_legend(room - AXIS_WIDTH, legend_labels)}

    return finish_chart(chart, layout, _csv_headings(relative, declaration))


def beside_probe(
    results: pd.DataFrame,
    metric: str,
    probe_results: pd.DataFrame,
    probe_metric: str,
    *,
    colours: Colours = None,
    declaration: Declaration | None = None,
    probing: Declaration | None = None,
) -> Chart:
    """Draw two panels for each language: a probing task's score by layer, and that of an analysis of the same task.

    Parameters
    ----------
    results, metric
        The analysis's rows from `Store.results` and the metric to draw, such as those of `erasure`, and `effect`.
    probe_results, probe_metric
        The probing task's rows and the metric to draw, such as those of `pos`, and `selectivity`.
    colours
        CSS colours for some or all of the models, by their stored names or their names as shown.
    declaration
        The analysis's declaration, from `Store.declaration`. It is needed only if the analysis is not installed.
    probing
        The same as `declaration`, for the probing task.

    Examples
    --------
    >>> import probestore
    >>> from probestore.reports import charts
    >>> store = probestore.open_store("features")
    >>> mdl, pos = store.results("mdl", of="pos", language="swa"), store.results("pos", language="swa")
    >>> len(charts.beside_probe(mdl, "compression", pos, "selectivity").concat)
    2
    """
    declaration = declaration or declaration_of(results)
    probing = probing or declaration_of(probe_results)
    analysis_rows = prepare_line_rows(results, metric, declaration)
    probe_rows = prepare_line_rows(probe_results, probe_metric, probing)
    models = list(dict.fromkeys([*analysis_rows["model"], *probe_rows["model"]]))
    last_layer = int(max(analysis_rows["layer"].max(), probe_rows["layer"].max(), 1))
    x = encode_layer(alt.Scale(nice=False, domain=[0, last_layer]))

    def draw_panel(rows: pd.DataFrame, drawn_metric: str, its_declaration: Declaration, language: str) -> Chart:
        """Draw one language of `rows`. Only the last language has a legend for the dashes."""
        is_last = language == rows["panel"].iloc[-1]
        rows = rows[rows["panel"] == language]
        if rows.empty:
            return stack_layers(make_layer("", {"type": "text", "text": "Not stored"}), data={"values": [{}]})
        rows = rows.assign(x=rows["layer"])
        return draw_lines(
            rows, x, drawn_metric, colours, its_declaration, legend_models=models, shows_dash_legend=is_last
        )

    panels = []
    for language in analysis_rows["panel"].unique():
        probe_panel = draw_panel(probe_rows, probe_metric, probing, language)
        analysis_panel = draw_panel(analysis_rows, metric, declaration, language)
        # `band` is true in the rows of the main metric, as opposed to its baselines.
        zero_line = make_layer("datum.band", {"type": "rule", "color": GREY}, y=alt.YDatum(0))
        analysis_panel.layer.insert(0, zero_line)
        for panel in (probe_panel, analysis_panel):
            panel.title = alt.Title(language, fontSize=FONT_SIZE + 1, fontWeight="bold", anchor="middle")
            panels.append(panel)

    def layout(room: int) -> Changes:
        columns = 2 if room > WIDE_ROOM else 1
        width = room // columns - AXIS_WIDTH - PANEL_GAP
        sizes = repeat_changes("concat", len(panels), {"width": width, "height": panel_height(width)})
        legend_labels = [*models, *probe_rows["measure"], *analysis_rows["measure"]]
        return {"columns": columns, **sizes, **fit_legend(width, legend_labels)}

    resolve = {"scale": {"strokeDash": "independent", "color": "shared", "shape": "shared"}}
    chart = alt.ConcatChart(spacing=PANEL_GAP, resolve=resolve)
    chart.concat = panels
    return finish_chart(chart, layout, line_headings(declaration))


def _csv_headings(relative: bool, declaration: Declaration) -> dict[str, str]:
    return line_headings(declaration, x_title=_DEPTH_TITLE if relative else "Layer")


def _select_shared_by_all_models(rows: pd.DataFrame, column: str, within: list[str]) -> pd.DataFrame:
    """Keep the rows whose value in `column` every model has.

    This is decided separately for each variant, such as each pooling, and for each value of the columns `within`.
    """
    scope = [*within, "variant"]
    models_in_scope = rows.groupby(scope)["model"].transform("nunique")
    models_with_value = rows.groupby([*scope, column])["model"].transform("nunique")
    return rows[models_with_value == models_in_scope]


def _average(rows: pd.DataFrame, over: str, within: list[str], declaration: Declaration) -> pd.DataFrame:
    """Average the scores and their intervals over the languages in the column `over`, for each value of `within`.

    All means use the same languages: those that every model has or, if there are none, each model's own. A point is
    left out if its layer was not scored in all of those languages.
    """
    shared = _select_shared_by_all_models(rows, over, within)
    if len(shared):
        rows = shared
    # `grey` marks a baseline that needs no model.
    point_keys = [*within, "model", "metric", "measure", "grey", "layer", "depth"]
    languages_of_model = rows.groupby([*within, "variant", "model"])[over].transform("nunique")
    languages_of_point = rows.groupby(point_keys)[over].transform("nunique")
    rows = rows[languages_of_point == languages_of_model]

    # The distances from a score to its interval's ends add in quadrature, as independent errors do. If the languages
    # share their sentences, the errors are not independent, and the distances simply add.
    power = 1 if declaration.languages_share_sentences else 2
    rows = rows.assign(below=(rows["value"] - rows["low"]) ** power, above=(rows["high"] - rows["value"]) ** power)
    points = rows.groupby(point_keys, sort=False)
    mean = points["value"].mean()
    count = points.size()
    below = points["below"].sum() ** (1 / power) / count
    above = points["above"].sum() ** (1 / power) / count
    all_have_intervals = points["low"].count() == count
    columns = {
        "value": mean,
        "low": (mean - below).where(all_have_intervals),
        "high": (mean + above).where(all_have_intervals),
    }
    return pd.DataFrame(columns).reset_index()


def _draw_curves(rows: pd.DataFrame, metric: str, relative: bool, colours: Colours, declaration: Declaration) -> Chart:
    """Draw the rows against their layers or, if `relative`, against the fraction of their models' depths."""
    scale = alt.Scale(nice=False)
    if relative:
        # `depth` is the number of a model's last layer. It is 0 for an embedding service (a web API), which gives only
        # its final output. That output is drawn at 100%.
        positions = (rows["layer"] / rows["depth"]).where(rows["depth"] > 0, 1)
        x = alt.X("x:Q", title=_DEPTH_TITLE, axis=alt.Axis(format="%", tickCount=5), scale=scale)
    else:
        positions = rows["layer"]
        x = encode_layer(scale)
    return draw_lines(rows.assign(x=positions), x, metric, colours, declaration)


def encode_layer(scale: alt.Scale) -> alt.X:
    """Encode the column `x` as an axis of whole layers."""
    # With few layers, Vega puts ticks between them in spite of `tickMinStep`, so blank the labels of those ticks.
    axis = alt.Axis(format="d", tickMinStep=1, tickCount=6, labelExpr="datum.value % 1 ? '' : datum.label")
    return alt.X("x:Q", title="Layer", axis=axis, scale=scale)
