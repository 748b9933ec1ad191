"""Build the long table of scores that `Store.results` returns: one row for each score, in order, with its warnings.

Each stored result holds a few rows for one slot (one model, language, layer and so on). This module stacks those
tables, adds the slot's values as columns, and keeps only the best layer if that is asked for.

- A *declaration* is what an analysis says about itself, including its metrics and its *dimensions* (the columns that
  tell its results apart).
- A result's *notes* are facts kept beside its tables, such as its scores on dev.
- A *peak* is a metric's score at the layer where that metric is itself best on dev.
- A *series* is the checkpoints of one training run.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from probestore.common.messages import warn
from probestore.common.spellings import normalise_metric_name
from probestore.common.text_columns import as_text
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import TRAIN_SAMPLE
from probestore.declarations.score_warnings import ScoreWarning
from probestore.store import checksums, files
from probestore.store.query.best_layer import Choice, choose, choose_by_metric, group_candidates, ranking_metric
from probestore.store.query.comparability import find_comparability_warnings
from probestore.store.results.fold_layers import FOLD_LAYERS
from probestore.store.results.result import SCORES, StoredResult
from probestore.store.results.score_columns import FIRST_COLUMNS, LAST_COLUMNS, NUMERIC_TYPES

# The columns of a score at its metric's own best layer, with the names that they get beside the chosen layer's.
_PEAK_COLUMNS = {
    "value": "peak",
    "low": "peak_low",
    "high": "peak_high",
    "layer": "peak_layer",
    FOLD_LAYERS: f"peak_{FOLD_LAYERS}",
}


class _Peak(NamedTuple):
    """A metric's own best layer, which is shown beside the layer that another metric chose."""

    metric: str
    entry: StoredResult


def score_table(
    entries: Sequence[StoredResult],
    declaration: Declaration,
    best: bool = False,
    every_split: bool = False,
    by: str = "",
    each_pooling: bool = False,
) -> pd.DataFrame:
    """Return the scores of one task's results as one table.

    Parameters
    ----------
    best
        Keep only the best layer and pooling. The other options apply only then.
    every_split
        Keep the rows of all splits, rather than only each result's main one, which is usually test.
    by
        The metric that chooses the best layer, in place of the task's rule.
    each_pooling
        Choose a best layer for every pooling.
    """
    peaks = []
    if best:
        choices = []
        for results in group_candidates(entries, each_pooling):
            choice = choose(results, declaration, by)
            choices.append(choice)
            peaks += _find_peaks(
                results, choice.entry.slot.pooling, declaration, by or ranking_metric(results, declaration)
            )
    else:
        choices = [Choice(entry) for entry in entries]

    # Results that need the same split and the same warning are read together, which is faster than one by one.
    comparison_warnings = find_comparability_warnings(entries, declaration)
    batches: dict[tuple[str, str], list[StoredResult]] = {}
    for choice in choices:
        entry = choice.entry
        split = entry.notes.split if best and not every_split else ""
        warning = _describe_warnings(choice, comparison_warnings[entry.result.address], declaration)
        batches.setdefault((split, warning), []).append(entry)

    tables = []
    for (split, warning), batch in sorted(batches.items()):
        rows = gather(batch, SCORES, declaration)
        if split:
            rows = rows[rows["split"] == split]
        if best and declaration.main_rows:  # The name of a boolean column that marks the rows to keep.
            rows = rows[rows[declaration.main_rows]]
        if warning:
            rows = _prepend_warning(rows, warning)
        tables.append(rows)
    rows = _add_peak_columns(pd.concat(tables, ignore_index=True), peaks, declaration)
    return tidy(rows, declaration)


# Stacking results' tables.


def gather(entries: Iterable[StoredResult], table: str, declaration: Declaration) -> pd.DataFrame:
    """Stack the table called `table` of each result that has one, with the result's task and slot as first columns."""
    sort_dimensions = [*_sort_dimensions(declaration), "seed"]
    entries = sorted(entries, key=lambda entry: _sort_key(entry, sort_dimensions))
    # An optional dimension is one for which most results have no value.
    optional_dimensions = [dimension.name for dimension in declaration.dimensions if dimension.optional]
    text_columns = _find_mixed_type_dimensions(entries) | set(optional_dimensions)
    entries = [entry for entry in entries if table in entry.tables]
    files.fetch_ahead([entry.path(table) for entry in entries])
    tables = [_read_with_slot(entry, table, declaration, text_columns) for entry in entries]
    if not tables:
        return pd.DataFrame()
    rows = pa.concat_tables(tables, promote_options="permissive").to_pandas()
    rows = rows.fillna({name: "" for name in (*optional_dimensions, "series") if name in rows})
    if "warning" in rows:
        rows = rows.assign(warning=_decode_warnings(rows["warning"], declaration))
    return rows


def _read_with_slot(entry: StoredResult, name: str, declaration: Declaration, text_columns: set[str]) -> pa.Table:
    """Read one of a result's tables, with a constant column in front for its task and for each value of its slot."""
    table = checksums.read_arrow(entry.path(name))
    if "metric" in table.column_names:  # Some third-party analyses have stored numbers as the names of metrics.
        metric_as_text = table["metric"].cast(pa.large_string())
        table = table.set_column(table.column_names.index("metric"), "metric", metric_as_text)
    constants = {"task": entry.result.task, **_slot_columns(entry, declaration)}
    for column, value in reversed(constants.items()):
        if column in table.column_names:
            continue
        is_text = isinstance(value, str) or column in text_columns
        scalar = pa.scalar(str(value), pa.large_string()) if is_text else pa.scalar(value)
        table = table.add_column(0, column, pa.repeat(scalar, table.num_rows))
    return table


def _find_mixed_type_dimensions(entries: Iterable[StoredResult]) -> set[str]:
    """Return the dimensions that hold, say, both a number and "None". A column has one type, so these become text."""
    types_by_dimension: dict[str, set[type]] = {}
    for entry in entries:
        for name, value in entry.slot.own.items():  # The dimensions other than the standard ones.
            value_type = float if type(value) is int else type(value)  # Integers and floats can share a column.
            types_by_dimension.setdefault(name, set()).add(value_type)
    return {name for name, types in types_by_dimension.items() if len(types) > 1}


def _slot_columns(entry: StoredResult, declaration: Declaration) -> dict[str, Any]:
    """Return the columns that identify a result: the declared dimensions in their order, and then any others."""
    values = entry.key_columns
    declared = {name: values[name] for name in declaration.dimension_names if name in values}
    return declared | values


def _sort_dimensions(declaration: Declaration) -> list[str]:
    """List the dimensions by which rows are sorted, outermost first."""
    return [dimension.name for dimension in declaration.sorted_dimensions if dimension.sorts]


def _sort_key(entry: StoredResult, dimensions: Sequence[str]) -> list[tuple[bool, Any, int]]:
    """Return (is text, value, step) for each dimension.

    So numbers are compared only with numbers and text with text, and a series' checkpoints follow their steps.
    """
    key = []
    for dimension in dimensions:
        if dimension == "model" and entry.lineage.series:
            key.append((True, entry.lineage.series, entry.lineage.step or 0))
        else:
            value = entry.slot.values.get(dimension, "")
            key.append((isinstance(value, str), value, -1))
    return key


# Warnings.


def _decode_warnings(encoded: pd.Series, declaration: Declaration) -> pd.Series:
    """Turn a stored column of encoded warnings into words. Each distinct value is decoded once."""
    # `cautions` are the analysis's own kinds of warning.
    words = {
        text: score_warnings.format_stored_warnings(text, declaration.cautions) for text in encoded.dropna().unique()
    }
    return pd.Series([words.get(text) for text in encoded], encoded.index, "str")


def _describe_warnings(choice: Choice, comparison_warnings: Sequence[ScoreWarning], declaration: Declaration) -> str:
    """Return, in words, the warnings about a result that are known only when it is queried."""
    warnings = list(choice.entry.warnings)
    version_warning = method_version_warning(choice.entry, declaration)
    if version_warning:
        warnings.append(version_warning)
    warnings += choice.warnings
    warnings += comparison_warnings
    return score_warnings.format_warnings(warnings, declaration.cautions)


def _prepend_warning(rows: pd.DataFrame, warning: str) -> pd.DataFrame:
    """Put `warning` before whatever each row has in its column `warning`."""
    existing = rows["warning"].fillna("") if "warning" in rows else pd.Series("", rows.index)
    joined = warning + score_warnings.SEPARATOR + existing
    return rows.assign(warning=joined.str.removesuffix(score_warnings.SEPARATOR))


def method_version_warning(entry: StoredResult, declaration: Declaration) -> ScoreWarning | None:
    """Return a warning if a result is from another version of its analysis than the declared one, or else None."""
    if entry.result.version == declaration.version:
        return None
    return score_warnings.OTHER_METHOD.of(
        age="an earlier" if entry.result.version < declaration.version else "a later",
        stored=entry.result.version,
        current=declaration.version,
        command=declaration.rerun_command,
    )


def warn_of_other_methods(entries: Iterable[StoredResult], declaration: Declaration) -> None:
    """Warn of results from another version of their analysis, and print any warnings about their models.

    This is for a table, such as one of predictions, that has no column of warnings.
    """
    version_warnings = []
    warnings_by_model = {}
    for entry in entries:
        version_warning = method_version_warning(entry, declaration)
        if version_warning:
            version_warnings.append(version_warning)
        if entry.warnings:
            warnings_by_model[entry.slot.model] = entry.warnings
    if version_warnings:
        warn(f"Some of these {declaration.name} results are {score_warnings.format_warnings(version_warnings)}.")
    for model, warnings in warnings_by_model.items():
        warn(f"{model}: {score_warnings.format_warnings(warnings)}.")


# Peaks.


def _find_peaks(
    results: Sequence[StoredResult], pooling: str, declaration: Declaration, choosing_metric: str
) -> list[_Peak]:
    """Find, within one pooling, the peak of each metric that asks for one (`shows_peak`), except `choosing_metric`."""
    curve = [entry for entry in results if entry.slot.pooling == pooling]
    if len(curve) <= 1:
        return []
    peaks = []
    for metric in declaration.metrics:
        if not metric.shows_peak or metric.name == normalise_metric_name(choosing_metric):
            continue
        if any(metric.name in entry.notes.dev for entry in curve):
            choice = choose_by_metric(curve, declaration, metric.name)
            if choice:
                peaks.append(_Peak(metric.name, choice.entry))
    return peaks


def _add_peak_columns(rows: pd.DataFrame, peaks: Sequence[_Peak], declaration: Declaration) -> pd.DataFrame:
    """Give the rows of each peak's metric its score at its own best layer, in columns that start with `peak`."""
    if not peaks:
        return rows
    entries_by_metric: dict[str, list[StoredResult]] = {}
    for peak in peaks:
        entries_by_metric.setdefault(peak.metric, []).append(peak.entry)
    tables = []
    for metric, entries in entries_by_metric.items():
        scores = gather(entries, SCORES, declaration)
        tables.append(scores[scores["metric"] == metric])
    peak_rows = pd.concat(tables, ignore_index=True)

    # Match the rows on all that identifies them but the layer. As text, the keys have the same type on both sides.
    keys = [name for name in (*declaration.dimension_names, "split", "metric") if name in rows and name != "layer"]
    row_keys = rows.reindex(columns=keys).apply(as_text)
    peak_keys = peak_rows.reindex(columns=keys).apply(as_text)
    peak_values = peak_rows.filter(list(_PEAK_COLUMNS)).rename(columns=_PEAK_COLUMNS)
    matched = row_keys.merge(pd.concat([peak_keys, peak_values], axis=1), "left", on=keys)
    return rows.join(matched.drop(columns=keys))


# Order and types.


def tidy(rows: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
    """Put a table's rows and columns in their fixed order and types, with "" for text that does not apply."""
    first_columns = [name for name in FIRST_COLUMNS if name in rows]
    middle_columns = sorted(set(rows) - {*FIRST_COLUMNS, *LAST_COLUMNS})
    columns = first_columns + middle_columns + LAST_COLUMNS
    # An analysis's further columns keep their type if they hold any number or boolean. All others become text.
    other_numeric = {name for name in rows.select_dtypes(["number", "bool"]) if rows[name].notna().any()}
    text_columns = [name for name in columns if name not in NUMERIC_TYPES and name not in other_numeric]
    rows = rows.reindex(columns=columns)
    # Most columns are right already, and setting one again takes longer than checking it.
    for name in columns:
        column = rows[name]
        if name in NUMERIC_TYPES and column.dtype != NUMERIC_TYPES[name]:
            rows[name] = column.astype(NUMERIC_TYPES[name])
        elif name in text_columns and (column.dtype != "str" or column.hasnans):
            rows[name] = as_text(column)
    return _sort_rows(rows, declaration)


def _sort_rows(rows: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
    """Sort rows by their task and declared dimensions. Subsets of train go by size, and checkpoints by step."""
    order = ["task"]
    order += [name for name in _sort_dimensions(declaration) if name in rows]
    sort_values = rows
    if TRAIN_SAMPLE.name in rows:
        sort_values = sort_values.assign(**{TRAIN_SAMPLE.name: rows["train_sentences"]})
    if {"model", "series", "step"} <= set(rows) and "model" in order:
        series_or_model = rows["series"].where(rows["series"] != "", rows["model"])
        sort_values = sort_values.assign(model=series_or_model)
        order.insert(order.index("model") + 1, "step")
    positions = sort_values[order].reset_index(drop=True).sort_values(order, kind="stable").index
    return rows.iloc[positions].reset_index(drop=True)
