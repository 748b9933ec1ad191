"""Tables of the languages that models were trained on."""

import pandas as pd

from probestore.reports.labels import named, words
from probestore.reports.tables.building import spread


def coverage_counts(scores: pd.DataFrame, level: str) -> pd.DataFrame:
    """How many of each model's languages are in each `family`, `branch` or `region`."""
    rows = named(scores[scores["metric"] == f"{level}_languages"])
    table = rows.pivot_table("value", "label", "model", "sum", fill_value=0, sort=False).astype(int)
    table = table.loc[table.sum(axis=1).sort_values(ascending=False, kind="stable").index]
    table.loc["All"] = table.sum()
    return table.rename_axis(index=words(level), columns=None).reset_index(allow_duplicates=True)


def seen_and_unseen(languages: pd.DataFrame) -> pd.DataFrame:
    """Every language that any of the models covers, and which of them do."""
    rows = named(languages.drop(columns="language")).assign(code=languages["language"])
    rows = rows.assign(cell=rows["coverage"], name=rows.groupby("code")["name"].transform("first"))
    table = spread(rows.sort_values(["family", "name"]), ["family", "name", "code"], "model")
    table.iloc[:, 3:] = table.iloc[:, 3:].replace("", "unseen")
    return table.set_axis(["Family", "Language", "Code", *table.columns[3:]], axis=1)
