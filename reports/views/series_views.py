"""Build the report's figures against the training step, for a *series*: the checkpoints of one training run.

Any analysis with results for a series gets these figures, without asking for them. The figures that it does ask for,
its *views*, would be crowded by so many models, so they show only a few of the checkpoints.

- `inputs` holds one analysis's results, and `versions.lineage` gives a model's series and step.
- A *block* is a numbered figure of the report. Its menus choose among its *panels*, each a chart or a table.
- A *variant* is one setting of the dimensions that the report offers in menus, such as the corpus and the pooling.
- A *place* is a dimension that says where a model was scored, such as the language.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from probestore.core.resources.display_names import display_name
from probestore.reports import charts, tables
from probestore.reports.content import Block, Panel
from probestore.reports.labels import varying_columns
from probestore.reports.views.score_views import describe_bands
from probestore.reports.views.view_inputs import ViewInputs, metrics_present_in
from probestore.store.records import Versions

_MAX_CHECKPOINTS = 4
FEW_CHECKPOINTS_NOTE = (
    f"Figures and tables that do not run along the steps show {_MAX_CHECKPOINTS} checkpoints of a series. "
    "The table “Every step” has them all."
)


def keep_few_checkpoints(inputs: ViewInputs, versions: Versions) -> ViewInputs:
    """Return the inputs with only each series's first and last checkpoints, and a few spaced evenly between them."""
    if "model" not in inputs.results:
        return inputs
    hidden_models = _choose_checkpoints_to_hide(inputs.results, versions)
    if not hidden_models:
        return inputs

    def drop_hidden(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[~rows["model"].isin(hidden_models)] if "model" in rows else rows

    def read_table(*arguments: Any, **keywords: Any) -> pd.DataFrame | None:
        table = inputs.read_table(*arguments, **keywords)
        return None if table is None else drop_hidden(table)

    return replace(inputs.filter_rows(drop_hidden), read_table=read_table)


def _choose_checkpoints_to_hide(results: pd.DataFrame, versions: Versions) -> set[str]:
    """Return the checkpoints that are not among the few to show for any corpus and language."""
    rows = results.filter(["model", "corpus", "language"]).drop_duplicates()
    rows = rows.assign(series=[versions.lineage(model).series for model in rows["model"]])
    checkpoints = rows[rows["series"] != ""]
    to_show = set()
    for _, of_series in checkpoints.groupby([name for name in checkpoints if name != "model"]):
        in_step_order = sorted(of_series["model"], key=lambda model: versions.lineage(model).step or 0)
        for position in np.linspace(0, len(in_step_order) - 1, _MAX_CHECKPOINTS):
            to_show.add(in_step_order[round(position)])
    return set(checkpoints["model"]) - to_show


def build_series_blocks(inputs: ViewInputs) -> Iterator[Block]:
    """Yield the curves by step, the heat maps of steps by layers, and the tables of every step, for any series."""
    if "step" not in inputs.results:
        return
    if "other_model" in inputs.results and inputs.repository:
        versions = inputs.repository.versions
        results = _name_other_model_by_relation(inputs.results, versions)
        inputs = replace(inputs, results=results, best=_name_other_model_by_relation(inputs.best, versions))
    declaration = inputs.declaration
    best = _select_checkpoints(inputs.best)
    # `declaration.panel` is not a block's panel, but the dimension whose values each get a small plot in one chart.
    panel_columns = [declaration.panel.name] if declaration.panel else []
    # Any other places get menus, such as the language scored on, where a probe was trained on another. A place such as
    # `other_layer`, the second member of a pair (marked by `beside`), gets no menu.
    menu_columns = [place.name for place in declaration.places if place.name not in panel_columns and not place.beside]

    curves = _make_curve_panels(inputs, best, panel_columns, menu_columns)
    subject = "A curve for each series" if varying_columns(best, ["series"]) else "Scores"
    yield Block("By training step", f"{subject}{_describe_layer(best)}.{describe_bands(best)}", curves)
    if varying_columns(inputs.results, ["layer"]) and declaration.panel and "layer" in declaration.dimension_names:
        heat_maps = _make_heat_map_panels(inputs, panel_columns + menu_columns)
        yield Block("Step by layer", "Each layer's score at each step.", heat_maps)
    if curves:
        yield Block("Every step", "", _make_table_panels(inputs, best, panel_columns))


def _name_other_model_by_relation(rows: pd.DataFrame, versions: Versions) -> pd.DataFrame:
    """Rename `other_model`, the model that a row's checkpoint is compared with, so that like pairs make one curve.

    A checkpoint of the same series becomes "Its own step N". If two series are paired step for step, the other becomes
    "NAME, at the same step".
    """
    lineages = {model: versions.lineage(model) for model in rows["other_model"].unique()}
    other_series = rows["other_model"].map({model: lineage.series for model, lineage in lineages.items()})
    other_step = rows["other_model"].map({model: lineage.step for model, lineage in lineages.items()}).astype("Int64")

    are_two_checkpoints = (other_series != "") & (rows["series"] != "") & (rows["other_model"] != rows["model"])
    in_same_series = other_series == rows["series"]
    at_same_step = (other_step == rows["step"]).fillna(False)
    always_at_same_step = at_same_step.groupby([rows["series"], other_series]).transform("all").astype(bool)

    names = rows["other_model"].mask(are_two_checkpoints & in_same_series, "Its own step " + other_step.astype(str))
    names = names.mask(are_two_checkpoints & always_at_same_step, other_series.map(display_name) + ", at the same step")
    return rows.assign(other_model=names)


def _select_checkpoints(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows of models that belong to a series. Even if none does, the result has `step` and `series`."""
    if "step" not in rows:
        return rows.iloc[:0].assign(step=0, series="")
    return rows[rows["step"].notna()]


def _describe_layer(best: pd.DataFrame) -> str:
    """Return the words for a caption that say which layer the curves are at."""
    if "layer" not in best or best.empty:
        return ""
    if best["layer"].nunique() == 1:
        return f", at layer {best['layer'].iloc[0]}"
    return ", with each step at its layer in the table “Every step”"


def _list_drawable_metrics(inputs: ViewInputs, rows: pd.DataFrame, keys: list[str]) -> list[str]:
    """List the metrics that have scores at several steps, and only one score for each step and value of `keys`."""
    metrics = []
    for metric in metrics_present_in(rows, inputs.metrics_without_baselines()):
        scores = rows[rows["metric"] == metric]
        has_duplicates = scores.filter([*keys, "series", "step", "split"]).duplicated().any()
        if not has_duplicates and scores.groupby("series")["step"].nunique().max() > 1:
            metrics.append(metric)
    return metrics


def _make_curve_panels(
    inputs: ViewInputs, best: pd.DataFrame, panel_columns: list[str], menu_columns: list[str]
) -> list[Panel]:
    """Make a chart of the best scores against the step for each variant, value of `menu_columns` and metric."""
    panels = []
    for options, rows in inputs.split_by_variant(best, *menu_columns):
        for metric in _list_drawable_metrics(inputs, rows, panel_columns):
            chart = partial(charts.step_curves, rows, metric, colours=inputs.colours, declaration=inputs.declaration)
            panels.append(Panel(options | {"Score": inputs.label_for(metric)}, chart, source_rows=rows))
    return panels


def _make_heat_map_panels(inputs: ViewInputs, place_columns: list[str]) -> list[Panel]:
    """Make heat maps of steps by layers for each series, place and metric: of the scores, and of their change."""
    declaration = inputs.declaration
    results = _select_checkpoints(inputs.results)
    is_change_by_choice = {"Score": False}
    if declaration.main_rows:
        # `main_rows` names a boolean column that marks the rows to draw. An analysis that has one, such as similarity,
        # scores pairs of checkpoints, so its score is already a measure of change.
        results = results[results[declaration.main_rows]]
    else:
        is_change_by_choice["Change since the first step"] = True

    panels = []
    for options, rows in inputs.split_by_variant(results, "series", *place_columns):
        if not varying_columns(rows, ["layer"]):
            continue
        for metric in _list_drawable_metrics(inputs, rows, ["layer"]):
            for choice, change in is_change_by_choice.items():
                chart = partial(charts.step_map, rows, metric, change=change, declaration=declaration)
                panels.append(
                    Panel(options | {"Score": inputs.label_for(metric), "Show": choice}, chart, source_rows=rows)
                )
    return panels


def _make_table_panels(inputs: ViewInputs, best: pd.DataFrame, panel_columns: list[str]) -> list[Panel]:
    """Make a table of the best scores at every step, for each series and language that has several steps."""
    panels = []
    for options, rows in inputs.split_by_variant(best, "series", *panel_columns):
        if metrics_present_in(rows, inputs.metrics_without_baselines()) and varying_columns(rows, ["step"]):
            panels.append(Panel(options, table=tables.summary_table(rows, inputs.declaration), source_rows=rows))
    return panels
