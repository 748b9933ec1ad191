"""Save a store's main scores beside this file, and draw the README's pictures.

`python export.py STORE [TASK ...]` takes every task of the store, or those that are named.
"""

import sys
from pathlib import Path

import pandas as pd

import probestore
from probestore.declarations.score_warnings import SAME_VECTORS
from probestore.reports import charts

HERE = Path(__file__).parent
# Breakdowns would make the tables ten times as large.
LEFT_OUT = r"label_(f1|effect)|language_f1|(un)?seen_.*|precision|recall|token_f1|unknown_.*|centred_mexa|.*_macro_f1"
# poolings.toml adds to the results of pos, and its own table sums those up.
ONE_POOLING = {"pos": "first", "retrieval": "mean"}


def save(rows: pd.DataFrame, path: Path) -> None:
    """Results that the store lacks keep their rows, so that a study can be run one model and language at a time."""
    if path.exists():
        kept = pd.read_csv(path)
        keys = ["model", "language"] if "language" in rows and (rows["language"] != "").all() else ["model"]
        is_replaced = pd.MultiIndex.from_frame(kept[keys]).isin(pd.MultiIndex.from_frame(rows[keys]))
        rows = pd.concat([kept[~is_replaced], rows])
    rows.to_csv(path, index=False, float_format="%.10g")


def main_rows(store: probestore.Store, task: str) -> pd.DataFrame:
    rows = store.results(task).drop(columns="model_kind", errors="ignore")
    rows = rows[~rows["metric"].str.fullmatch(LEFT_OUT)].round(4)
    if task in ONE_POOLING:
        rows = rows[rows["pooling"] == ONE_POOLING[task]]
    if "warning" in rows:
        # Only this warning changes what the charts draw.
        rows["warning"] = [SAME_VECTORS.wording if SAME_VECTORS.says(text) else "" for text in rows["warning"]]
    return rows.loc[:, (rows != "").any()]


def main(path: str, *named: str) -> None:
    store = probestore.open_store(path)
    tasks = named or store.tasks()
    for task in tasks:
        rows = main_rows(store, task)
        save(rows, HERE / (f"{task}-folds.csv" if "folds" in rows else f"{task}.csv"))
    if "pos" in tasks:
        curves = charts.layer_curves(pd.read_csv(HERE / "pos.csv").query("depth == 12"), "selectivity")
        curves.save(HERE / "selectivity.png", ppi=130)
    if "language" in tasks:
        points = store.table("language", "umap", group="semitic", pooling="mean")
        charts.umap_grid(points).save(HERE / "umap.png", ppi=130)


if __name__ == "__main__":
    main(*sys.argv[1:])
