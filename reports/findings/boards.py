"""Which scores stand side by side in the findings."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import LAYER, MODEL, OF, POOLING, PROBE
from probestore.reports import facts
from probestore.reports.labels import filled, headline_metrics, in_a_sentence, joined, named, varying, words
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
    chosen_among: Sequence[str]  # The columns, such as the pooling, in which the store has other values too.

    @property
    def subject(self) -> str:
        choices = (f"{joined(self.rows[name].unique())} {name}" for name in self.chosen_among)
        return ", ".join([self.heading, *choices, in_a_sentence(words(self.metric, self.declaration))])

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
    """One for each corpus and other variant, the fullest first. Each model keeps one pooling and one probe."""
    if "model" not in best or best.empty:
        return []
    headlines = headline_metrics(best, declaration)
    offered = (declaration.finding and declaration.finding.metrics) or declaration.compared(headlines) or headlines
    best = best[best["metric"].isin(headlines)]
    place = _place(best, declaration)
    settled = (MODEL.name, LAYER.name, POOLING.name, PROBE.name, place)
    apart = varying(best, [name for name in declaration.dimension_names if name not in settled])
    decoders = index.decoders()
    found = []
    for every in _divided(best, apart):
        chosen = (_one_result_each(own, decoders) for own in _divided(every, [place] if place else []))
        rows = in_order(pd.concat(chosen).sort_index())
        # The leading metric, unless some of the models lack it.
        metric = max(offered, key=rows["metric"].tolist().count)
        own = rows[rows["metric"] == metric]
        if len(own) and not own.filter([MODEL.name, place]).duplicated().any():
            tests = test(list(_cells_of(own, declaration, index)), declaration, metric)
            among = varying(every, [POOLING.name, PROBE.name])
            found.append(Board(declaration, _heading(own, apart, declaration), metric, rows, tests, among))
    return sorted(found, key=lambda board: -len(board.rows))


def _divided(rows: pd.DataFrame, columns: list[str]) -> list[pd.DataFrame]:
    return [own for _, own in rows.groupby(columns, sort=False, dropna=False)] if columns else [rows]


def _one_result_each(rows: pd.DataFrame, decoders: Collection[str]) -> pd.DataFrame:
    """For the models of one place: a probe and a pooling that all have or, failing that, one of each model's own."""
    if PROBE.name in rows:
        rows = _in_common(rows, PROBE.name, lambda names: _USUAL_PROBE if _USUAL_PROBE in names else names[0])
    if not filled(rows, POOLING.name):
        return rows
    # Beside a decoder, `last` stands in for `first`, as in `compare`.
    with_last = set(rows.loc[rows[POOLING.name] == "last", "model"])
    if not with_last.isdisjoint(decoders):
        rows = rows[~(rows["model"].isin(with_last) & (rows[POOLING.name] == "first"))]
    return _in_common(rows, POOLING.name, usual_pooling)


def _in_common(rows: pd.DataFrame, column: str, prefer: Callable[[list[str]], str]) -> pd.DataFrame:
    if rows[column].nunique() == 1:
        return rows
    stored = rows.groupby("model")[column].agg(set)
    shared = set.intersection(*stored)
    chosen = stored.map(lambda own: prefer(sorted(shared or own)))
    return rows[rows[column] == rows["model"].map(chosen)]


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
