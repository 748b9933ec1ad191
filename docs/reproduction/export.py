"""Save a store's main scores beside this file, and draw the README's pictures: `python export.py STORE`."""

import sys
from pathlib import Path

import probestore
from probestore.reports import charts

HERE = Path(__file__).parent
# Breakdowns would make the tables ten times as large.
LEFT_OUT = r"label_f1|language_f1|(un)?seen_.*|precision|recall|token_f1|unknown_.*|centred_mexa"


def main(path: str) -> None:
    store = probestore.open_store(path)
    for task in store.tasks():
        rows = store.results(task).drop(columns=["warning", "model_kind", "seeds"], errors="ignore")
        rows = rows[~rows["metric"].str.fullmatch(LEFT_OUT)].round(4)
        rows = rows.query("pooling == 'mean'") if task == "retrieval" else rows
        rows.loc[:, (rows != "").any()].to_csv(HERE / f"{task}.csv", index=False)
    if "pos" in store.tasks():
        curves = charts.layer_curves(store.results("pos", pooling="first"), "selectivity")
        curves.save(HERE / "selectivity.png", ppi=130)
    if "language" in store.tasks():
        points = store.table("language", "umap", group="semitic", pooling="mean")
        charts.umap_grid(points).save(HERE / "umap.png", ppi=130)


if __name__ == "__main__":
    main(sys.argv[1])
