"""Tables of the languages that models were trained on, made from the tables that `api.coverage` returns.

The column `coverage` is "seen" if a model was trained on a language, and "base-only" if only the model that it was
adapted from was.
"""

import pandas as pd

from probestore.reports.labels import label_for, with_display_names
from probestore.reports.tables.building import pivot_cells


def coverage_counts_table(scores: pd.DataFrame, level: str) -> pd.DataFrame:
    """Count each model's training languages in each "family", "branch" or "region", as `level` says.

    The table has a column for each model. The largest family, branch or region comes first, and the total last.
    """
    rows = with_display_names(scores[scores["metric"] == f"{level}_languages"])
    table = rows.pivot_table(values="value", index="label", columns="model", aggfunc="sum", fill_value=0, sort=False)
    table = table.astype(int)
    largest_first = table.sum(axis=1).sort_values(ascending=False, kind="stable").index
    table = table.loc[largest_first]
    table.loc["All"] = table.sum()
    return table.rename_axis(index=label_for(level), columns=None).reset_index(allow_duplicates=True)


def seen_and_unseen_table(languages: pd.DataFrame) -> pd.DataFrame:
    """List every language that any of the models was trained on, with a column for each model that says if it was."""
    rows = with_display_names(languages.drop(columns="language")).assign(code=languages["language"])
    rows = rows.assign(cell=rows["coverage"], name=rows.groupby("code")["name"].transform("first"))
    keys = ["family", "name", "code"]
    table = pivot_cells(rows.sort_values(["family", "name"]), keys, "model")
    table.iloc[:, len(keys) :] = table.iloc[:, len(keys) :].replace("", "unseen")
    return table.set_axis(["Family", "Language", "Code", *table.columns[len(keys) :]], axis=1)
