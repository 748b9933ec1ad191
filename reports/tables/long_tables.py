"""Tables with a row for each result, and a column for each metric."""

from collections.abc import Sequence

import pandas as pd

from probestore.common.text_columns import as_text
from probestore.declarations.declaration import Declaration
from probestore.reports import warnings
from probestore.reports.cells import Worded
from probestore.reports.labels import SAME, declaration_of, filled, headline_metrics, named, varying, with_fold_layers
from probestore.reports.tables.building import in_order, scores, spread, worded

_TRIVIAL = "trivial_baseline"


def summary(results: pd.DataFrame, declaration: Declaration | None = None) -> pd.DataFrame:
    """A row for each model, language, layer and split; a column for each headline metric.

    The first metric, and any difference, come with their 95% interval.
    """
    declaration = declaration or declaration_of(results)
    results = with_fold_layers(results)
    metrics = headline_metrics(results, declaration)
    rows = named(in_order(results[results["metric"].isin(metrics)]), declaration)
    with_interval = [metrics[0], *(name for name in metrics if declaration.metric(name).with_interval)]
    details = {"shows_interval": rows["metric"].isin(with_interval)}
    keys = _summary_keys(rows, declaration)
    if _layers_differ_by_metric(rows, keys):
        details["layer"] = as_text(rows["layer"])
        keys.remove("layer")
    rows = rows.assign(
        cell=scores(rows, declaration, notices=_once_a_line(rows, keys, metrics, declaration), **details)
    )
    if len(peaks := _peaks(rows, declaration)):
        rows, metrics = pd.concat([rows, peaks]), [*metrics, *peaks["metric"].unique()]
    if len(trivial := _strongest_trivial(results, declaration)):
        rows, metrics = pd.concat([rows, trivial]), [*metrics, _TRIVIAL]
    return worded(spread(rows, keys, "metric", metrics), declaration)


def _summary_keys(rows: pd.DataFrame, declaration: Declaration) -> list[str]:
    """The columns that tell a summary's rows apart. Variants are left out where they do not vary."""
    keys = []
    for dimension in (dimension for dimension in declaration.nested if dimension.name != "layer"):
        if dimension.name == "model" and declaration.finding and declaration.finding.models_across:
            keys += varying(rows, ["model_kind"])
        is_another = dimension.beside and dimension.name in rows and (rows[dimension.name] != SAME).any()
        always_shown = dimension.optional or not dimension.variant or is_another
        if varying(rows, [dimension.name]) or (always_shown and filled(rows, dimension.name)):
            keys.append(dimension.name)
    keys += [name for name in ("coverage", "layer") if filled(rows, name)]
    return keys + varying(rows, ["split"]) or ["task"]


def _layers_differ_by_metric(rows: pd.DataFrame, keys: list[str]) -> bool:
    """Whether each metric stands at one layer of its own, so that a row for each layer would be half empty."""
    others = [key for key in keys if key != "layer"]
    if "layer" not in keys or not others or rows.duplicated([*others, "metric"]).any():
        return False
    return bool(rows.groupby(others)["layer"].nunique().max() > 1)


def _once_a_line(rows: pd.DataFrame, keys: list[str], metrics: Sequence[str], declaration: Declaration) -> pd.Series:
    """Each row's warnings, unless a score to its left has the same ones."""
    from_the_left = rows.sort_values("metric", key=lambda names: names.map(metrics.index), kind="stable")
    repeated = from_the_left.filter([*keys, "warning"]).duplicated().reindex(rows.index)
    every = zip(warnings.of_each_row(rows, declaration), repeated, strict=True)
    return pd.Series([() if is_repeated else own for own, is_repeated in every], rows.index, object)


def _peaks(rows: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
    """Return the scores, such as the best selectivity, that stand beside the best rows with a layer of their own."""
    if "peak" not in rows:
        return rows.iloc[:0]
    rows = with_fold_layers(rows[rows["peak"].notna()], "peak_")
    at_peak = rows.assign(value=rows["peak"], low=rows["peak_low"], high=rows["peak_high"], warning="")
    cells = scores(at_peak, declaration, extreme="", shows_interval=False, layer=as_text(rows["peak_layer"]))
    return rows.assign(metric="best_" + rows["metric"], cell=cells)


def _strongest_trivial(results: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
    """For each result, the highest of the baselines that need no model and have no column of their own."""
    score = declaration.own_score(set(results["metric"]))
    baselines = map(declaration.metric, declaration.metric(score).baselines)
    trivial = [baseline.name for baseline in baselines if baseline.model_free and not baseline.headline]
    rows = results[results["metric"].isin(trivial)].sort_values("value", ascending=False, kind="stable")
    rows = rows.drop_duplicates([name for name in (*declaration.dimension_names, "split") if name in rows] or None)
    kinds = [name.removesuffix(f"_{score}").replace("_", " ") for name in rows["metric"]]
    remarks = [Worded(kind, {"kind": kind}) for kind in kinds]
    cells = scores(rows.assign(warning=""), declaration, shows_interval=False, extreme="", remark=remarks)
    return named(rows, declaration).assign(metric=_TRIVIAL, cell=cells)


def listed(results: pd.DataFrame, declaration: Declaration, by: str = "") -> pd.DataFrame:
    """Any few metrics of one layer, with a column for each, and a row for each language and each value of `by`."""
    rows = named(results, declaration)
    keys = [*varying(rows, [*declaration.variants, "model"]), "language", "coverage", by]
    keys = [key for key in dict.fromkeys(keys) if filled(rows, key)]
    cells = scores(
        rows, declaration, extreme="", notices=_once_a_line(rows, keys, list(rows["metric"].unique()), declaration)
    )
    return worded(spread(rows.assign(cell=cells), keys, "metric"), declaration)


def detailed(
    best: pd.DataFrame, down: str, metrics: Sequence[str], further: Sequence[str], declaration: Declaration
) -> pd.DataFrame:
    """A row for each value of `down`, with its `further` columns. A score on only some items says how many."""
    best = with_fold_layers(best)
    is_part = best["n"] < best.groupby(down)["n"].transform("max")
    remarks = [Worded(f"of {n:,}", {"items": n}) if part else None for n, part in zip(best["n"], is_part, strict=True)]
    details = {"shows_interval": is_part | (best["metric"] == metrics[0]), "remark": remarks}
    cells = scores(best, declaration, notices=_once_a_line(best, [down], metrics, declaration), **details)
    table = spread(best.assign(cell=cells), [down, "layer"], "metric", metrics)
    return worded(best[[down, *further]].drop_duplicates().astype({down: object}).merge(table, on=down), declaration)


def plain(rows: pd.DataFrame, columns: Sequence[str], declaration: Declaration) -> pd.DataFrame:
    """Each language's distinct rows of `columns`."""
    return worded(named(rows, declaration)[["language", *columns]].drop_duplicates(), declaration)
