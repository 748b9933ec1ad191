"""The steps that all tables of scores share.

Results come in long form, with a row for each score. A table is built by making a `Score` cell for each row, pivoting
those cells into rows and columns, and giving the columns their labels.

A *declaration* is an analysis's description of its own metrics and dimensions (the columns that tell its results
apart). A *cell* here is a table's cell.
"""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from probestore.common.text_columns import as_text
from probestore.declarations.declaration import Declaration
from probestore.reports.labels import label_for, varying_columns
from probestore.reports.table_cells import Score
from probestore.reports.warning_groups import LocatedWarning, list_row_warnings

_MODEL_KIND_ORDER = {"general": 0, "community": 1}


def sort_by_model_kind(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort general models before community-centred ones, as the paper "The Less the Merrier?" contrasts them.

    A general model is broadly multilingual. A community-centred one was made for a particular set of languages.
    """
    if "model_kind" not in rows:
        return rows
    return rows.sort_values("model_kind", key=lambda kinds: kinds.map(_MODEL_KIND_ORDER), kind="stable")


def make_score_cells(
    rows: pd.DataFrame,
    declaration: Declaration,
    row_warnings: Sequence[tuple[LocatedWarning, ...]] | None = None,
    **score_fields: Any,
) -> pd.Series:
    """Make a `Score` cell for each row of results.

    Parameters
    ----------
    rows
        Results with the columns `metric`, `value`, `low` and `high`.
    declaration
        The declaration of their analysis.
    row_warnings
        A tuple of warnings for each row, to mark beside its score. By default they come from the column `warning`.
    **score_fields
        Other fields of `Score`, each as one value for all rows or as one for each row. `extreme=""` keeps any score
        from being marked as the best.
    """
    metrics = rows["metric"].unique()
    default_fields = {
        "metric": rows["metric"].map({name: label_for(name, declaration) for name in metrics}),
        "is_share": rows["metric"].map({name: declaration.is_share(name) for name in metrics}),
        "extreme": _mark_best_models(rows, declaration),
    }
    fields = rows[["value", "low", "high"]].astype(float).assign(**(default_fields | score_fields))
    if row_warnings is None:
        row_warnings = list_row_warnings(rows, declaration)
    cells = []
    for record, warnings in zip(fields.to_dict("records"), row_warnings, strict=True):
        cells.append(Score(**record, warnings=warnings))
    return pd.Series(cells, rows.index, object)


def is_pooling_chosen(rows: pd.DataFrame, declaration: Declaration) -> bool:
    """Return whether the rows have several poolings but only one for each result, as when one was chosen on dev."""
    if not varying_columns(rows, ["pooling"]):
        return False
    keys = [name for name in declaration.dimension_names if name in rows and name not in ("layer", "pooling")]
    if not keys:
        return False
    distinct = rows[[*keys, "pooling"]].drop_duplicates()
    return not distinct.duplicated(keys).any()


def chosen_poolings(rows: pd.DataFrame, declaration: Declaration) -> pd.Series | str:
    """Return each row's pooling if poolings were chosen, to show beside the scores and not in a column; else ""."""
    return rows["pooling"] if is_pooling_chosen(rows, declaration) else ""


def _mark_best_models(rows: pd.DataFrame, declaration: Declaration) -> pd.Series:
    """Return "highest" or "lowest" for each score that is the best among models with the same settings, else "".

    Only some analyses and metrics are ranked, and only where at least two models have a score. Layers are never ranked
    against each other, since the best layer must not be chosen on test.
    """
    marks = pd.Series("", rows.index, object)
    # Models are ranked in an analysis that has a grid in the report's opening section (`finding`), or that trains on
    # one language and scores on others (`source`).
    ranks_models = (declaration.finding and declaration.finding.ranks_models) or declaration.source
    if not ranks_models or "model" not in rows:
        return marks

    # Two scores are ranked against each other if their rows have the same values in the columns `keys`.
    candidates = (*declaration.dimension_names, "split", "metric")
    keys = [name for name in candidates if name in rows and name not in ("model", "layer")]
    if is_pooling_chosen(rows, declaration):  # Each model then competes with its own best pooling.
        keys.remove("pooling")
    if "layer" in rows and rows.duplicated([*keys, "model"]).any():  # With several layers each, rank layer by layer.
        keys.append("layer")
    if rows.duplicated([*keys, "model"]).any():  # The rows are a breakdown, such as by label.
        return marks

    rivals = rows.groupby(keys, dropna=False)["value"]
    metrics = list(rows["metric"].unique())
    # `compared` gives the metrics that `probestore compare`, which runs paired tests, tests by default.
    is_ranked = rows["metric"].isin(declaration.compared(metrics)) & (rivals.transform("count") > 1)
    lower_is_better = rows["metric"].isin([name for name in metrics if declaration.metric(name).lower_is_better])
    marks[is_ranked & ~lower_is_better & (rows["value"] == rivals.transform("max"))] = "highest"
    marks[is_ranked & lower_is_better & (rows["value"] == rivals.transform("min"))] = "lowest"
    return marks


def pivot_cells(rows: pd.DataFrame, down: Sequence[str], across: str, order: Sequence[str] = ()) -> pd.DataFrame:
    """Pivot the column `cell` into a table, with a row for each combination of `down` and a column for each `across`.

    Rows and columns keep the order in which they first occur, unless `order` lists the columns. Of two cells for the
    same position, the first is kept. A position with no cell gets "".
    """
    key_columns = [as_text(rows[name]) for name in down]
    row_keys = zip(*key_columns, strict=True)
    cells_by_row: dict[tuple[str, ...], dict[str, Any]] = {}
    for row_key, column, cell in zip(row_keys, rows[across], rows["cell"], strict=True):
        cells_by_row.setdefault(row_key, {}).setdefault(column, cell)

    present = list(rows[across].unique())
    columns = [name for name in order if name in present] or present
    body = []
    for row_key, cells in cells_by_row.items():
        body.append(list(row_key) + [cells.get(name, "") for name in columns])
    return pd.DataFrame(body, columns=[*down, *columns], dtype=object)


def label_columns(table: pd.DataFrame, declaration: Declaration, first: int | None = None) -> pd.DataFrame:
    """Replace the columns' names with their labels. With `first`, do so only for that many leading columns."""
    labels = [label_for(name, declaration) for name in table.columns[:first]]
    unchanged = list(table.columns[len(labels) :])
    return table.set_axis(labels + unchanged, axis=1)
