"""The papers' layouts of best scores, which set models against languages."""

from collections.abc import Sequence

import pandas as pd

from probestore.common.text_columns import as_text
from probestore.declarations.declaration import Declaration, Finding
from probestore.reports import warnings
from probestore.reports.cells import Worded
from probestore.reports.labels import declaration_of, filled, headline_metrics, named, varying, with_fold_layers
from probestore.reports.tables.building import chosen_poolings, in_order, is_pooling_chosen, scores, spread, worded


def grid(best: pd.DataFrame, declaration: Declaration | None = None) -> pd.DataFrame:
    """One task's most telling metric, with intervals.

    Models run down and languages across. Where the analysis's `Finding` says so, models run across, general ones first
    (Tables 4 and 5 of "The Less the Merrier?").
    """
    declaration = declaration or declaration_of(best)
    finding = declaration.finding or Finding("")
    metrics = finding.metrics or headline_metrics(best, declaration)[:1]
    rows = named(in_order(with_fold_layers(best)[best["metric"].isin(metrics)]), declaration)
    details: dict[str, object] = {"pooling": chosen_poolings(rows, declaration)}
    if "coverage" in rows:
        marks = as_text(rows["coverage"])
        details["remark"] = [Worded("" if mark == "seen" else mark, {"coverage": mark}) for mark in marks]
    if "layer" in rows and finding.shows_layer:
        details["layer"] = as_text(rows["layer"])
    cells = scores(rows, declaration, **details)
    if finding.models_across and "model_kind" in rows:
        kinds = rows["model_kind"].replace("Other", "")
        rows = rows.assign(model=rows["model"] + (" (" + kinds.str.lower() + ")").where(kinds != "", ""))
    sides = [own.name for own in declaration.nested if (own.optional or not own.variant) and own.name != "layer"]
    sides = [name for name in sides if filled(rows, name)]
    places = (name for name in sides if name != "model" and name not in declaration.variants)
    across = "model" if finding.models_across else next(places, "metric")
    others = varying(rows, [*declaration.variants, "metric"])
    others = [name for name in others if name != "pooling" or not is_pooling_chosen(rows, declaration)]
    down = [name for name in dict.fromkeys(sides + others) if name != across] or ["task"]
    rows = rows.assign(cell=cells, metric=[cell.metric for cell in cells])
    return worded(spread(rows, down, across), declaration, len(down))


def across_tasks(tasks: Sequence[tuple[str, pd.DataFrame, Declaration]]) -> pd.DataFrame:
    """Table 3 of the probing paper: for each model its coverage and a line for each task, with languages across.

    Each task comes as its line's heading, its best rows of one metric, and its declaration.
    """
    parts = []
    for heading, best, declaration in tasks:
        rows = with_fold_layers(best)
        layers = as_text(rows["layer"])
        # The lesser warnings of several tasks would make a key longer than the table.
        serious = [tuple(one for one in own if one.is_serious) for own in warnings.of_each_row(rows, declaration)]
        details = {"layer": layers, "pooling": chosen_poolings(rows, declaration)}
        cells = scores(rows, declaration, shows_interval=False, notices=pd.Series(serious, rows.index), **details)
        parts.append(rows.assign(score=heading, cell=cells))
    rows = named(in_order(pd.concat(parts, ignore_index=True)))
    if filled(rows, "coverage"):
        rows = pd.concat([rows.assign(score="Coverage", cell=as_text(rows["coverage"])).query("cell != ''"), rows])
    by_model = {model: position for position, model in enumerate(rows["model"].unique())}
    rows = rows.sort_values("model", key=lambda models: models.map(by_model), kind="stable")
    table = spread(rows, ["model", "score"], "language")
    return table.set_axis(["Model", "Score", *table.columns[2:]], axis=1)
