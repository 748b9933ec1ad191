"""The figures that any analysis gets for a series of checkpoints. Its own views show only a few of them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from probestore.core.resources.display_names import display_name
from probestore.reports import charts, tables
from probestore.reports.content import Block, Panel
from probestore.reports.labels import varying
from probestore.reports.views.shown import Shown, present_in
from probestore.store.records import Versions

_MOST_CHECKPOINTS = 4
THINNED = (
    f"Figures and tables that do not run along the steps show {_MOST_CHECKPOINTS} checkpoints of a series. "
    "The table “Every step” has them all."
)


def with_few_checkpoints(shown: Shown, versions: Versions) -> Shown:
    """The first and the last of each series, and some evenly between them."""
    if "model" not in shown.results:
        return shown
    rows = shown.results.filter(["model", "corpus", "language"]).drop_duplicates()
    rows = rows.assign(series=[versions.lineage(model).series for model in rows["model"]])
    rows, kept = rows[rows["series"] != ""], set()
    for _, own in rows.groupby([name for name in rows if name != "model"]):
        models = sorted(own["model"], key=lambda model: versions.lineage(model).step or 0)
        kept |= {models[round(at)] for at in np.linspace(0, len(models) - 1, _MOST_CHECKPOINTS)}
    if not (left_out := set(rows["model"]) - kept):
        return shown

    def thinned(table: pd.DataFrame | None) -> pd.DataFrame | None:
        return table if table is None or "model" not in table else table[~table["model"].isin(left_out)]

    rows_left: dict[str, Any] = {name: thinned(getattr(shown, name)) for name in ("results", "best", "leading")}
    return replace(shown, **rows_left, table=lambda *names, **given: thinned(shown.table(*names, **given)))


def series_blocks(shown: Shown) -> Iterator[Block]:
    if "step" not in shown.results:
        return
    if "other_model" in shown.results and shown.repository:
        relabelled = partial(_by_relation, versions=shown.repository.versions)
        shown = replace(shown, results=relabelled(shown.results), best=relabelled(shown.best))
    declaration, best = shown.declaration, _of_series(shown.best)
    panel = [declaration.panel.name] if declaration.panel else []
    # Such as the language that a transferred probe is scored on.
    further = [own.name for own in declaration.places if own.name not in panel and not own.beside]
    curves = partial(charts.step_curves, colours=shown.colours, declaration=declaration)
    panels = [
        Panel(options | {"Score": shown.words(metric)}, partial(curves, rows, metric), about=rows)
        for options, rows in shown.parts(best, *further)
        for metric in _along_steps(shown, rows, panel)
    ]
    bands = " Bands are 95% intervals." if best["low"].notna().any() else ""
    yield Block("By training step", f"A curve for each series{_which_layer(best)}.{bands}", panels)
    if varying(shown.results, ["layer"]) and declaration.panel and "layer" in declaration.dimension_names:
        yield Block("Step by layer", "Each layer's score at each step.", list(_maps(shown, [*panel, *further])))
    steps = [
        Panel(options, table=tables.summary(rows, declaration), about=rows)
        for options, rows in (shown.parts(best, "series", *panel) if panels else ())
        if present_in(rows, shown.own_metrics) and varying(rows, ["step"])
    ]
    yield Block("Every step", "", steps)


def _by_relation(rows: pd.DataFrame, versions: Versions) -> pd.DataFrame:
    """With the other checkpoint named by how it stands to each row's own, so that like pairs make one curve."""
    lineages = {model: versions.lineage(model) for model in rows["other_model"].unique()}
    series = rows["other_model"].map({model: own.series for model, own in lineages.items()})
    steps = rows["other_model"].map({model: own.step for model, own in lineages.items()}).astype("Int64")
    paired = (series != "") & (rows["series"] != "") & (rows["other_model"] != rows["model"])
    in_step = (steps == rows["step"]).fillna(False).groupby([rows["series"], series]).transform("all")
    others = rows["other_model"].mask(paired & (series == rows["series"]), "Its own step " + steps.astype(str))
    return rows.assign(
        other_model=others.mask(paired & in_step.astype(bool), series.map(display_name) + ", at the same step")
    )


def _which_layer(best: pd.DataFrame) -> str:
    if "layer" not in best or best.empty:
        return ""
    is_one = best["layer"].nunique() == 1
    return (
        f", at layer {best['layer'].iloc[0]}" if is_one else ", with each step at its layer in the table “Every step”"
    )


def _maps(shown: Shown, places: list[str]) -> Iterator[Panel]:
    declaration, results = shown.declaration, _of_series(shown.results)
    results = results[results[declaration.main_rows]] if declaration.main_rows else results
    # A pair's score is a change already.
    kinds = {"Score": False} if declaration.main_rows else {"Score": False, "Change since the first step": True}
    for options, rows in shown.parts(results, "series", *places):
        for metric in _along_steps(shown, rows, ["layer"]) if varying(rows, ["layer"]) else ():
            for kind, change in kinds.items():
                chart = partial(charts.step_map, rows, metric, change=change, declaration=declaration)
                yield Panel(options | {"Score": shown.words(metric), "Show": kind}, chart, about=rows)


def _of_series(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["step"].notna()] if "step" in rows else rows.iloc[:0].assign(step=0, series="")


def _along_steps(shown: Shown, rows: pd.DataFrame, keys: list[str]) -> Iterator[str]:
    """The metrics that have one score for each step and `keys`, at more than one step."""
    for metric in present_in(rows, shown.own_metrics):
        own = rows[rows["metric"] == metric]
        is_single = not own.filter([*keys, "series", "step", "split"]).duplicated().any()
        if is_single and own.groupby("series")["step"].nunique().max() > 1:
            yield metric
