"""Which scores stand side by side in the findings."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import LAYER, MODEL, OF, POOLING, PROBE
from probestore.reports import facts
from probestore.reports.labels import filled, headline_metrics, named, varying, words
from probestore.reports.tables.building import in_order
from probestore.store.cells import StoredCell
from probestore.store.index import Index
from probestore.store.reader import usual_pooling
from probestore.store.text import as_text

# Gives the paired tests among some cells in one metric. They are the analysis stage's work.
Tester = Callable[[Sequence[StoredCell], Declaration, str], pd.DataFrame]
_USUAL_PROBE = "mlp"


@dataclass(frozen=True)
class Board:
    """One score for each model and place, all of one task, corpus and metric. A place is most often a language."""

    declaration: Declaration
    heading: str
    metric: str
    best: pd.DataFrame  # With every metric.
    tests: pd.DataFrame

    @cached_property
    def rows(self) -> pd.DataFrame:
        return self.best[self.best["metric"] == self.metric]

    @cached_property
    def place(self) -> str:
        """The column; "" if the analysis has none."""
        return _place(self.best, self.declaration)

    @cached_property
    def _names(self) -> dict[str, dict[str, str]]:
        codes = self.rows[list(filter(None, ["model", self.place]))]
        return {name: dict(zip(codes[name], own, strict=True)) for name, own in named(codes, self.declaration).items()}

    def with_names(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Its rows or its tests, with each `place` and model as people read it."""
        names = self._names
        models = {column: rows[column].map(names["model"]) for column in ("model", "other_model") if column in rows}
        return rows.assign(**models, place=as_text(rows[self.place].map(names[self.place])) if self.place else "")


def _place(rows: pd.DataFrame, declaration: Declaration) -> str:
    return declaration.panel.name if declaration.panel and filled(rows, declaration.panel.name) else ""


def boards(best: pd.DataFrame, declaration: Declaration, index: Index, test: Tester) -> list[Board]:
    """One for each corpus and other variant, the fullest first. Of poolings and probes, only the usual one counts."""
    if "model" not in best or best.empty:
        return []
    headlines = headline_metrics(best, declaration)
    offered = (declaration.finding and declaration.finding.metrics) or declaration.compared(headlines) or headlines
    best = best[best["metric"].isin(headlines)]
    settled = (MODEL.name, LAYER.name, POOLING.name, PROBE.name, _place(best, declaration))
    apart = varying(best, [name for name in declaration.dimension_names if name not in settled])
    decoders = {group.model for group in index.groups() if group.provenance.blueprint.decoder}
    found = []
    for rows in [own for _, own in best.groupby(apart, sort=False, dropna=False)] if apart else [best]:
        rows = in_order(_of_one_pooling(_of_one_probe(rows), decoders))
        # The leading metric, unless some of the models lack it.
        metric = max(offered, key=rows["metric"].tolist().count)
        own = rows[rows["metric"] == metric]
        if len(own) and not own.filter([MODEL.name, _place(rows, declaration)]).duplicated().any():
            tests = test(list(_cells_of(own, declaration, index)), declaration, metric)
            found.append(Board(declaration, _heading(own, apart, declaration), metric, rows, tests))
    return sorted(found, key=lambda board: -len(board.rows))


def _of_one_probe(rows: pd.DataFrame) -> pd.DataFrame:
    if PROBE.name not in rows:
        return rows
    counts = rows[PROBE.name].value_counts(sort=False)
    return rows[rows[PROBE.name] == max(counts.index, key=lambda name: (counts[name], name == _USUAL_PROBE))]


def _of_one_pooling(rows: pd.DataFrame, decoders: Collection[str]) -> pd.DataFrame:
    """One that all have, if there is one. Beside a decoder it is `last` rather than `first`, as in `compare`."""
    if not filled(rows, POOLING.name):
        return rows
    stored = rows.groupby("model")[POOLING.name].agg(set)
    has_decoder = any("last" in stored[model] for model in stored.index if model in decoders)
    suited = stored.map(lambda own: own - {"first"} if has_decoder and "last" in own else own)
    shared = set.intersection(*suited)
    chosen = suited.map(lambda own: usual_pooling(sorted(shared or own)))
    return rows[rows[POOLING.name] == rows["model"].map(chosen)]


def _cells_of(rows: pd.DataFrame, declaration: Declaration, index: Index) -> Iterator[StoredCell]:
    """At every layer, so that the tests choose among them as the rows did."""
    entries = index.cells(declaration.name)
    in_slots = {name for entry in entries for name in entry.slot.values} - {LAYER.name}
    keys = sorted(in_slots)
    places = set(rows.reindex(columns=keys).convert_dtypes().apply(as_text).itertuples(index=False, name=None))
    return (entry for entry in entries if tuple(str(entry.slot.values.get(key, "")) for key in keys) in places)


def _heading(rows: pd.DataFrame, apart: Sequence[str], declaration: Declaration) -> str:
    first = named(rows.head(1), declaration).iloc[0]
    others = [
        str(first[name]) if isinstance(first[name], str) else f"{words(name, declaration).lower()} {first[name]}"
        for name in apart
        if name != OF.name and filled(rows, name)
    ]
    return ", ".join([facts.subject(rows, declaration), *others])
