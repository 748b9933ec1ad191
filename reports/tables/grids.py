"""Grids of best scores that set models against languages, laid out as in the two papers that probestore follows.

A *declaration* is an analysis's description of its own metrics and dimensions (the columns that tell its results
apart). A *variant* dimension, such as the pooling, is shown only if it varies, and an *optional* one whenever it has a
value. The column `coverage` says whether the model was trained on the language.
"""

from collections.abc import Sequence

import pandas as pd

from probestore.common.text_columns import as_text
from probestore.declarations.declaration import Declaration, Finding
from probestore.reports.labels import (
    declaration_of,
    has_values,
    headline_metrics,
    varying_columns,
    with_display_names,
    with_fold_layers,
)
from probestore.reports.table_cells import TextWithValues
from probestore.reports.tables.building import (
    chosen_poolings,
    is_pooling_chosen,
    label_columns,
    make_score_cells,
    pivot_cells,
    sort_by_model_kind,
)
from probestore.reports.warning_groups import list_row_warnings


def grid_table(best: pd.DataFrame, declaration: Declaration | None = None) -> pd.DataFrame:
    """Lay out one task's main metric, with intervals, from the results at its best layers.

    There is a row for each model and a column for each language. If the analysis's `Finding`, its layout for this
    grid, says so, models are the columns instead. General multilingual models come before community-centred ones, which
    were made for particular languages, as in Tables 4 and 5 of "The Less the Merrier?".
    """
    declaration = declaration or declaration_of(best)
    finding = declaration.finding or Finding("")
    metrics = finding.metrics or headline_metrics(best, declaration)[:1]
    # Under cross-validation each fold chooses its own best layer, so a row may get a layer such as "4/7".
    rows = with_fold_layers(best)[best["metric"].isin(metrics)]
    rows = with_display_names(sort_by_model_kind(rows), declaration)

    remarks = [_coverage_remark(coverage) for coverage in as_text(rows["coverage"])] if "coverage" in rows else None
    layers = as_text(rows["layer"]) if "layer" in rows and finding.shows_layer else ""
    if {"strength", "is_chosen", "coverage"} <= set(rows):  # Steering chooses a strength with its layer.
        remarks = list(map(_coverage_remark, as_text(rows["coverage"]), rows["strength"]))
    cells = make_score_cells(
        rows, declaration, pooling=chosen_poolings(rows, declaration), remark=remarks, layer=layers
    )

    if finding.models_across and "model_kind" in rows:
        kinds = rows["model_kind"].replace("Other", "")
        suffixes = " (" + kinds.str.lower() + ")"
        rows = rows.assign(model=rows["model"] + suffixes.where(kinds != "", ""))
    down, across = _choose_axes(rows, declaration, finding.models_across)
    rows = rows.assign(cell=cells, metric=[cell.metric for cell in cells])
    return label_columns(pivot_cells(rows, down, across), declaration, first=len(down))


def _coverage_remark(coverage: str, strength: float | None = None) -> TextWithValues:
    """Make the remark that says whether the model was trained on the language. The usual case, "seen", is not shown."""
    text = "" if coverage == "seen" else coverage
    if strength is None:
        return TextWithValues(text, {"coverage": coverage})
    return TextWithValues(f"strength {strength:g} {text}".strip(), {"coverage": coverage, "strength": strength})


def _choose_axes(rows: pd.DataFrame, declaration: Declaration, models_across: bool) -> tuple[list[str], str]:
    """Return the columns whose values run down a grid, and the one whose values run across it."""
    always_shown = []
    for dimension in declaration.sorted_dimensions:
        if (
            (dimension.optional or not dimension.variant)
            and dimension.name != "layer"
            and has_values(rows, dimension.name)
        ):
            always_shown.append(dimension.name)

    # The columns that say where a model was scored, such as the language.
    places = [name for name in always_shown if name != "model" and name not in declaration.variants]
    if models_across:
        across = "model"
    elif places:
        across = places[0]
    else:
        across = "metric"

    variants = varying_columns(rows, [*declaration.variants, "metric"])
    if is_pooling_chosen(rows, declaration):  # The pooling then stands beside each score, and needs no column.
        variants = [name for name in variants if name != "pooling"]
    down = [name for name in dict.fromkeys(always_shown + variants) if name != across]
    return down or ["task"], across


def across_tasks_table(tasks: Sequence[tuple[str, pd.DataFrame, Declaration]]) -> pd.DataFrame:
    """Lay out several tasks as in Table 3 of "Designing and Contextualising Probes for African Languages".

    There is a column for each language. Each model has a row that says whether it was trained on the language, and then
    a row for each task. Each of `tasks` is the heading of that row, the task's best results in one metric, and its
    declaration.
    """
    parts = []
    for heading, best, declaration in tasks:
        rows = with_fold_layers(best)
        # Mark only serious warnings. The others of several tasks would make the footnotes longer than the table.
        serious_warnings = []
        for warnings in list_row_warnings(rows, declaration):
            serious_warnings.append(tuple(warning for warning in warnings if warning.is_serious))
        cells = make_score_cells(
            rows,
            declaration,
            serious_warnings,
            shows_interval=False,
            layer=as_text(rows["layer"]),
            pooling=chosen_poolings(rows, declaration),
        )
        parts.append(rows.assign(score=heading, cell=cells))

    rows = with_display_names(sort_by_model_kind(pd.concat(parts, ignore_index=True)))
    if has_values(rows, "coverage"):
        coverage_rows = rows.assign(score="Coverage", cell=as_text(rows["coverage"])).query("cell != ''")
        rows = pd.concat([coverage_rows, rows])
    model_order = {model: position for position, model in enumerate(rows["model"].unique())}
    rows = rows.sort_values("model", key=lambda models: models.map(model_order), kind="stable")
    table = pivot_cells(rows, ["model", "score"], "language")
    return table.set_axis(["Model", "Score", *table.columns[2:]], axis=1)
