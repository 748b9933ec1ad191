"""Tables with a row for each result and a column for each metric.

The input is results in long form, with a row for each score. The summary is the table that the terminal prints, and
that most sections of a report end with.

A *declaration* is an analysis's description of its own metrics and dimensions (the columns that tell its results
apart). Its *headline* metrics are those that a summary shows. A *cell* is a table's cell, and `extreme=""` keeps one
from being marked as the best.
"""

from collections.abc import Sequence

import pandas as pd

from probestore.common.text_columns import as_text
from probestore.declarations.declaration import Declaration
from probestore.reports.labels import (
    SAME,
    declaration_of,
    has_values,
    headline_metrics,
    varying_columns,
    with_display_names,
    with_fold_layers,
)
from probestore.reports.table_cells import TextWithValues
from probestore.reports.tables.building import label_columns, make_score_cells, pivot_cells, sort_by_model_kind
from probestore.reports.warning_groups import LocatedWarning, list_row_warnings
from probestore.store.query import DESCRIPTIVE

TRIVIAL_BASELINE = "trivial_baseline"  # The summary's column for the strongest baseline that needs no model.


def summary_table(results: pd.DataFrame, declaration: Declaration | None = None) -> pd.DataFrame:
    """Lay out the headline metrics, with a row for each model, language, layer and split.

    The first metric, and any that is declared `with_interval`, show their 95% intervals. Where the results have them,
    columns follow for a metric at its own best layer, and for the strongest baseline that needs no model.
    """
    declaration = declaration or declaration_of(results)
    return label_columns(unlabelled_summary(results, declaration), declaration)


def unlabelled_summary(results: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
    """Return `summary_table`'s table, with its columns under the names of their dimensions and metrics."""
    # Under cross-validation each fold chooses its own best layer, so a row may get a layer such as "4/7".
    results = with_fold_layers(results)
    metrics = headline_metrics(results, declaration)
    rows = with_display_names(sort_by_model_kind(results[results["metric"].isin(metrics)]), declaration)

    keys = _choose_summary_keys(rows, declaration)
    layers: pd.Series | str = ""
    if _layers_differ_by_metric(rows, keys):  # Give each score's layer beside it, and not in a column.
        layers = as_text(rows["layer"])
        keys.remove("layer")
    with_interval = [metrics[0]] + [name for name in metrics if declaration.metric(name).with_interval]
    warnings = _warnings_without_repeats(rows, keys, metrics, declaration)
    cells = make_score_cells(
        rows, declaration, warnings, shows_interval=rows["metric"].isin(with_interval), layer=layers
    )
    rows = rows.assign(cell=cells)

    for extra_rows in (_make_peak_rows(rows, declaration), _make_trivial_baseline_rows(results, declaration)):
        if len(extra_rows):
            rows = pd.concat([rows, extra_rows])
            metrics = [*metrics, *extra_rows["metric"].unique()]
    return pivot_cells(rows, keys, "metric", metrics)


def _choose_summary_keys(rows: pd.DataFrame, declaration: Declaration) -> list[str]:
    """List the columns that tell a summary's rows apart. A variant, such as the pooling, is one only if it varies."""
    keys = []
    for dimension in declaration.sorted_dimensions:
        name = dimension.name
        if name == "layer":
            continue
        # An analysis whose `finding` has `models_across` contrasts general multilingual models with those made for
        # particular languages. The column `model_kind` says which a model is.
        if name == "model" and declaration.finding and declaration.finding.models_across:
            keys += varying_columns(rows, ["model_kind"])
        # `beside` is set for the second member of a pair, such as `other_model`, which reads `SAME` where it equals the
        # first.
        differs_from_first = dimension.beside and name in rows and (rows[name] != SAME).any()
        # Most results have no value for an `optional` dimension, such as `folds`, so any value is worth showing.
        always_shown = dimension.optional or not dimension.variant or differs_from_first
        if varying_columns(rows, [name]) or (always_shown and has_values(rows, name)):
            keys.append(name)
    # `coverage` says whether the model was trained on the language. Steering chooses a `strength` with its layer.
    keys += [name for name in ("coverage", "layer", "strength") if has_values(rows, name)]
    keys += varying_columns(rows, ["split"])
    keys = list(dict.fromkeys(keys))
    if rows.duplicated([*keys, "metric"]).any():  # The metric is a breakdown, such as by category.
        keys += varying_columns(rows, [name for name in rows if name not in {*DESCRIPTIVE, *keys}])
    return keys or ["task"]


def _layers_differ_by_metric(rows: pd.DataFrame, keys: list[str]) -> bool:
    """Return whether each metric has one layer, but not the same one. A row for each layer would then be half empty."""
    other_keys = [key for key in keys if key != "layer"]
    if "layer" not in keys or not other_keys or rows.duplicated([*other_keys, "metric"]).any():
        return False
    return bool(rows.groupby(other_keys)["layer"].nunique().max() > 1)


def _warnings_without_repeats(
    rows: pd.DataFrame, keys: list[str], metrics: Sequence[str], declaration: Declaration
) -> list[tuple[LocatedWarning, ...]]:
    """Return each score's warnings, or none if a score to its left in the table has the same ones.

    `keys` tell the table's rows apart, and `metrics` are its columns from left to right.
    """
    left_to_right = rows.sort_values("metric", key=lambda names: names.map(metrics.index), kind="stable")
    repeats = left_to_right.filter([*keys, "warning"]).duplicated().reindex(rows.index)
    row_warnings = []
    for warnings, is_repeat in zip(list_row_warnings(rows, declaration), repeats, strict=True):
        row_warnings.append(() if is_repeat else warnings)
    return row_warnings


def _make_peak_rows(rows: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
    """Make rows with cells for a column such as "Best selectivity": a metric at the layer where it is itself best."""
    if "peak" not in rows:
        return rows.iloc[:0]
    rows = with_fold_layers(rows[rows["peak"].notna()], "peak_")
    at_peak = rows.assign(value=rows["peak"], low=rows["peak_low"], high=rows["peak_high"], warning="")
    cells = make_score_cells(at_peak, declaration, extreme="", shows_interval=False, layer=as_text(rows["peak_layer"]))
    return rows.assign(metric="best_" + rows["metric"], cell=cells)


def _make_trivial_baseline_rows(results: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
    """Make a row with a cell for each result's strongest baseline that needs no model and has no column of its own."""
    main_metric = declaration.main_metric(set(results["metric"]))  # The first that has baselines, such as accuracy.
    baselines = [declaration.metric(name) for name in declaration.metric(main_metric).baselines]
    trivial_names = [baseline.name for baseline in baselines if baseline.model_free and not baseline.headline]
    rows = results[results["metric"].isin(trivial_names)].sort_values("value", ascending=False, kind="stable")
    keys = [name for name in (*declaration.dimension_names, "split") if name in rows]
    rows = rows.drop_duplicates(keys or None)

    remarks = []
    for name in rows["metric"]:
        kind = name.removesuffix(f"_{main_metric}").replace("_", " ")  # Such as "majority".
        remarks.append(TextWithValues(kind, {"kind": kind}))
    cells = make_score_cells(rows.assign(warning=""), declaration, shows_interval=False, extreme="", remark=remarks)
    return with_display_names(rows, declaration).assign(metric=TRIVIAL_BASELINE, cell=cells)


def breakdown_table(results: pd.DataFrame, declaration: Declaration, by: str = "") -> pd.DataFrame:
    """Lay out all the metrics of one layer, with a row for each language and each value of the column `by`."""
    rows = with_display_names(results, declaration)
    candidates = [*varying_columns(rows, [*declaration.variants, "model"]), "language", "coverage", by]
    keys = [key for key in dict.fromkeys(candidates) if has_values(rows, key)]
    warnings = _warnings_without_repeats(rows, keys, list(rows["metric"].unique()), declaration)
    rows = rows.assign(cell=make_score_cells(rows, declaration, warnings, extreme=""))
    return label_columns(pivot_cells(rows, keys, "metric"), declaration)


def details_table(
    best: pd.DataFrame, down: str, metrics: Sequence[str], extra_columns: Sequence[str], declaration: Declaration
) -> pd.DataFrame:
    """Lay out `metrics` at the best layer, with a row for each value of the column `down`, after its `extra_columns`.

    The first metric shows its interval. So does any score that was measured on only some of its row's items, and that
    score also says on how many, as in "of 1,200".
    """
    best = with_fold_layers(best)
    # `n` is the number of items, such as words, that a score was measured on.
    is_on_subset = best["n"] < best.groupby(down)["n"].transform("max")
    remarks = []
    for count, on_subset in zip(best["n"], is_on_subset, strict=True):
        remarks.append(TextWithValues(f"of {count:,}", {"items": count}) if on_subset else None)
    shows_interval = is_on_subset | (best["metric"] == metrics[0])
    warnings = _warnings_without_repeats(best, [down], metrics, declaration)
    cells = make_score_cells(best, declaration, warnings, shows_interval=shows_interval, remark=remarks)

    score_table = pivot_cells(best.assign(cell=cells), [down, "layer"], "metric", metrics)
    descriptions = best[[down, *extra_columns]].drop_duplicates().astype({down: object})
    return label_columns(descriptions.merge(score_table, on=down), declaration)


def distinct_rows_table(rows: pd.DataFrame, columns: Sequence[str], declaration: Declaration) -> pd.DataFrame:
    """List the distinct combinations of the language and `columns`, with no scores."""
    table = with_display_names(rows, declaration)[["language", *columns]].drop_duplicates()
    return label_columns(table, declaration)
