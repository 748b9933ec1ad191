"""The steps from rows of results to a table."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from probestore.common.text_columns import as_text
from probestore.declarations.declaration import Declaration
from probestore.reports import warnings
from probestore.reports.cells import Score
from probestore.reports.labels import varying, words


def in_order(rows: pd.DataFrame) -> pd.DataFrame:
    """General models before community-centred ones, as the second paper contrasts them."""
    if "model_kind" not in rows:
        return rows
    return rows.sort_values("model_kind", key=lambda kinds: kinds.map({"general": 0, "community": 1}), kind="stable")


def scores(rows: pd.DataFrame, declaration: Declaration, **details: Any) -> pd.Series:
    """A `Score` for each row. `details` are further fields of it: each one value for all, or one for each row."""
    metrics = rows["metric"].unique()
    own = {
        "metric": rows["metric"].map({name: words(name, declaration) for name in metrics}),
        "is_share": rows["metric"].map({name: declaration.is_share(name) for name in metrics}),
        "extreme": _extremes(rows, declaration),
        "notices": pd.Series(warnings.of_each_row(rows, declaration), rows.index, object),
    }
    fields = rows[["value", "low", "high"]].astype(float).assign(**own | details)
    return pd.Series([Score(**record) for record in fields.to_dict("records")], rows.index, object)


def is_pooling_chosen(rows: pd.DataFrame, declaration: Declaration) -> bool:
    """Return whether the rows have several poolings, but only one for each result."""
    if not varying(rows, ["pooling"]):
        return False
    keys = [name for name in declaration.dimension_names if name in rows and name not in ("layer", "pooling")]
    return not rows[[*keys, "pooling"]].drop_duplicates().duplicated(keys).any() if keys else False


def chosen_poolings(rows: pd.DataFrame, declaration: Declaration) -> pd.Series | str:
    """For `scores`: each row's pooling, where a table gives that beside the score and not in a column."""
    return rows["pooling"] if is_pooling_chosen(rows, declaration) else ""


def _extremes(rows: pd.DataFrame, declaration: Declaration) -> pd.Series:
    """Marks the best model of each place. No layer is marked as the best: that choice is not made on test."""
    marks = pd.Series("", rows.index, object)
    ranks_models = declaration.finding or declaration.source
    if not ranks_models or "model" not in rows:
        return marks
    places = (*declaration.dimension_names, "split", "metric")
    keys = [name for name in places if name in rows and name not in ("model", "layer")]
    if is_pooling_chosen(rows, declaration):
        keys.remove("pooling")
    if "layer" in rows and rows.duplicated([*keys, "model"]).any():
        keys.append("layer")
    if rows.duplicated([*keys, "model"]).any():  # A breakdown, such as by label.
        return marks
    values = rows.groupby(keys, dropna=False)["value"]
    present = list(rows["metric"].unique())
    ranked = rows["metric"].isin(declaration.compared(present)) & (values.transform("count") > 1)
    is_loss = rows["metric"].isin([name for name in present if declaration.metric(name).lower_is_better])
    marks[ranked & ~is_loss & (rows["value"] == values.transform("max"))] = "highest"
    marks[ranked & is_loss & (rows["value"] == values.transform("min"))] = "lowest"
    return marks


def spread(rows: pd.DataFrame, down: Sequence[str], across: str, order: Sequence[str] = ()) -> pd.DataFrame:
    """Each row's `cell`, in a line for its values of `down` and a column for its `across`.

    Both come in the order of the rows, unless `order` lists the columns.
    """
    lines: dict[tuple[str, ...], dict[str, Any]] = {}
    places = zip(*(as_text(rows[name]) for name in down), strict=True)
    for place, column, cell in zip(places, rows[across], rows["cell"], strict=True):
        lines.setdefault(place, {}).setdefault(column, cell)
    present = list(rows[across].unique())
    columns = [name for name in order if name in present] or present
    body = [[*place, *(cells.get(name, "") for name in columns)] for place, cells in lines.items()]
    return pd.DataFrame(body, columns=[*down, *columns], dtype=object)


def worded(table: pd.DataFrame, declaration: Declaration, first: int | None = None) -> pd.DataFrame:
    """With headings for people: in every column, or in the `first` few."""
    headings = [words(name, declaration) for name in table.columns[:first]]
    return table.set_axis([*headings, *table.columns[len(headings) :]], axis=1)
