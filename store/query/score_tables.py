"""The long results table: its columns, its order and its warnings."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from probestore.common.messages import warn
from probestore.common.spellings import metric_name
from probestore.common.text_columns import as_text
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import TRAIN_SAMPLE
from probestore.declarations.score_warnings import ScoreWarning
from probestore.store import checksums
from probestore.store.query.best_layer import Choice, by_metric, candidates, choose, ranked_by
from probestore.store.query.unlike import unlike_runs
from probestore.store.results.fold_layers import FOLD_LAYERS
from probestore.store.results.result import SCORES, StoredResult
from probestore.store.results.score_columns import LEADING, NUMBERS, SCORE


def _sorting(declaration: Declaration) -> list[str]:
    return [dimension.name for dimension in declaration.nested if dimension.sorts]


def gather(entries: Iterable[StoredResult], table: str, declaration: Declaration) -> pd.DataFrame:
    """One table from many results, each row with its result's slot."""
    order = [*_sorting(declaration), "seed"]
    entries = sorted(entries, key=lambda entry: [_position(entry, name) for name in order])
    optional = [own.name for own in declaration.dimensions if own.optional]
    as_text = {*_of_mixed_types(entries), *optional}
    parts = []
    for entry in entries:
        if table not in entry.tables:
            continue
        part = checksums.read_arrow(entry.path(table))
        if "metric" in part.column_names:  # A plug-in could once give numbers for names.
            part = part.set_column(part.column_names.index("metric"), "metric", part["metric"].cast(pa.large_string()))
        for name, value in reversed({"task": entry.result.task, **slot_columns(entry, declaration)}.items()):
            if name not in part.column_names:
                is_text = isinstance(value, str) or name in as_text
                scalar = pa.scalar(str(value), pa.large_string()) if is_text else pa.scalar(value)
                part = part.add_column(0, name, pa.repeat(scalar, part.num_rows))
        parts.append(part)
    if not parts:
        return pd.DataFrame()
    rows = pa.concat_tables(parts, promote_options="permissive").to_pandas()
    rows = rows.fillna({name: "" for name in (*optional, "series") if name in rows})
    return rows.assign(warning=_in_words(rows["warning"], declaration)) if "warning" in rows else rows


def _of_mixed_types(entries: Iterable[StoredResult]) -> set[str]:
    """The dimensions that hold, say, both a number and "None". A column has one type, so these become text."""
    kinds: dict[str, set[type]] = {}
    for entry in entries:
        for name, value in entry.slot.own.items():
            kinds.setdefault(name, set()).add(float if type(value) is int else type(value))
    return {name for name, found in kinds.items() if len(found) > 1}


def slot_columns(entry: StoredResult, declaration: Declaration) -> dict[str, Any]:
    """The result's place, in the declared order."""
    values = entry.place
    return {name: values[name] for name in declaration.dimension_names if name in values} | values


def _position(entry: StoredResult, dimension: str) -> tuple[bool, Any, int]:
    """Numbers compare with numbers, and text with text. Checkpoints follow their steps."""
    if dimension == "model" and entry.lineage.series:
        return True, entry.lineage.series, entry.lineage.step or 0
    value = entry.slot.values.get(dimension, "")
    return isinstance(value, str), value, -1


def _in_words(stored: pd.Series, declaration: Declaration) -> pd.Series:
    texts = {text: score_warnings.stored_in_words(text, declaration.cautions) for text in stored.dropna().unique()}
    return pd.Series([texts.get(text) for text in stored], stored.index, "str")


def method_caution(entry: StoredResult, declaration: Declaration) -> ScoreWarning | None:
    """A warning if the result's version is not the declared one."""
    if entry.result.version == declaration.version:
        return None
    return score_warnings.OTHER_METHOD.of(
        age="an earlier" if entry.result.version < declaration.version else "a later",
        stored=entry.result.version,
        current=declaration.version,
        command=declaration.rerun,
    )


def warn_of_other_methods(entries: Iterable[StoredResult], declaration: Declaration) -> None:
    """For tables that have no column of warnings."""
    entries = list(entries)
    if found := [caution for entry in entries if (caution := method_caution(entry, declaration))]:
        warn(f"Some of these {declaration.name} results are {score_warnings.in_words(found)}.")
    for model, own in {entry.slot.model: entry.cautions for entry in entries if entry.cautions}.items():
        warn(f"{model}: {score_warnings.in_words(own)}.")


def score_table(
    entries: Sequence[StoredResult],
    declaration: Declaration,
    best: bool = False,
    every_split: bool = False,
    by: str = "",
    each_pooling: bool = False,
) -> pd.DataFrame:
    """The results' scores. With `best`, only the chosen ones', and unless `every_split` only the split that counts."""
    choices, peaks = [], []
    if best:
        for results in candidates(entries, each_pooling):
            choices.append(choose(results, declaration, by))
            peaks += _peaks(results, choices[-1].entry.slot.pooling, declaration, by or ranked_by(results, declaration))
    else:
        choices = list(map(Choice, entries))
    unlike = unlike_runs(entries, declaration)
    batches: dict[tuple[str, str], list[StoredResult]] = {}
    for choice in choices:
        entry = choice.entry
        found = [*entry.cautions, *filter(None, [method_caution(entry, declaration)])]
        found += [*choice.cautions, *unlike[entry.result.address]]
        split = entry.notes.split if best and not every_split else ""
        batches.setdefault((split, score_warnings.in_words(found, declaration.cautions)), []).append(entry)
    parts = []
    for (split, warning), batch in sorted(batches.items()):
        rows = gather(batch, SCORES, declaration)
        if split:
            rows = rows[rows["split"] == split]
        if best and declaration.main_rows:
            rows = rows[rows[declaration.main_rows]]
        parts.append(_also_warned(rows, warning) if warning else rows)
    return tidy(_with_peaks(pd.concat(parts, ignore_index=True), peaks, declaration), declaration)


def _peaks(
    results: Sequence[StoredResult], pooling: str, declaration: Declaration, by: str
) -> list[tuple[str, StoredResult]]:
    """List each metric that is also shown at its own best layer, with that layer's result. `by` chose the other one."""
    curve, found = [entry for entry in results if entry.slot.pooling == pooling], []
    for metric in declaration.metrics:
        is_wanted = metric.shows_peak and metric.name != metric_name(by) and len(curve) > 1
        if is_wanted and any(metric.name in entry.notes.dev for entry in curve):
            peak = by_metric(curve, declaration, metric.name)
            found += [(metric.name, peak.entry)] if peak else []
    return found


def _with_peaks(
    rows: pd.DataFrame, peaks: Sequence[tuple[str, StoredResult]], declaration: Declaration
) -> pd.DataFrame:
    """Give the rows of those metrics their score at their own best layer, in columns that start with `peak`."""
    if not peaks:
        return rows
    parts = []
    for metric in dict(peaks):
        own = gather((entry for name, entry in peaks if name == metric), SCORES, declaration)
        parts.append(own[own["metric"] == metric])
    found = pd.concat(parts, ignore_index=True)
    keys = [name for name in (*declaration.dimension_names, "split", "metric") if name in rows and name != "layer"]
    places, places_of_peaks = (table.reindex(columns=keys).apply(as_text) for table in (rows, found))
    renamed = {"value": "peak"} | {name: f"peak_{name}" for name in ("low", "high", "layer", FOLD_LAYERS)}
    columns = pd.concat([places_of_peaks, found.filter(list(renamed)).rename(columns=renamed)], axis=1)
    return rows.join(places.merge(columns, "left", on=keys).drop(columns=keys))


def _also_warned(rows: pd.DataFrame, warning: str) -> pd.DataFrame:
    earlier = rows["warning"].fillna("") if "warning" in rows else pd.Series("", rows.index)
    return rows.assign(
        warning=(warning + score_warnings.SEPARATOR + earlier).str.removesuffix(score_warnings.SEPARATOR)
    )


def tidy(rows: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
    """Put rows and columns in their fixed order, with "" for text that does not apply."""
    columns = [*(name for name in LEADING if name in rows), *sorted(set(rows) - {*LEADING, *SCORE}), *SCORE]
    own_numbers = {name for name in rows.select_dtypes(["number", "bool"]) if rows[name].notna().any()}
    texts = [name for name in columns if name not in NUMBERS and name not in own_numbers]
    rows = rows.reindex(columns=columns).astype({name: NUMBERS[name] for name in columns if name in NUMBERS})
    rows = rows.assign(**{name: as_text(rows[name]) for name in texts})
    order = ["task", *(name for name in _sorting(declaration) if name in rows)]
    keys = rows
    if TRAIN_SAMPLE.name in rows:
        keys = keys.assign(**{TRAIN_SAMPLE.name: rows["train_sentences"]})
    if {"model", "series", "step"} <= set(rows) and "model" in order:
        keys = keys.assign(model=rows["series"].where(rows["series"] != "", rows["model"]))
        order.insert(order.index("model") + 1, "step")
    positions = keys[order].reset_index(drop=True).sort_values(order, kind="stable").index
    return rows.iloc[positions].reset_index(drop=True)
