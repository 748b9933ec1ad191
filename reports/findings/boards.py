"""Which scores stand side by side in the findings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from probestore.common.text_columns import as_text
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import FEATURE, LAYER, MODEL, OF, POOLING, PROBE
from probestore.reports import facts
from probestore.reports.labels import filled, headline_metrics, in_a_sentence, joined, named, varying, words
from probestore.reports.tables.building import in_order
from probestore.store.records import StoredResult
from probestore.store.repository import Repository

# Gives the paired tests among some cells in one metric. They are the analysis stage's work.
Tester = Callable[[Sequence[StoredResult], Declaration, str], pd.DataFrame]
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
        choices = (f"{joined(self.rows[name].unique(), 'or')} {name}" for name in self.chosen_among)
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


def boards(best: pd.DataFrame, declaration: Declaration, repository: Repository, test: Tester) -> list[Board]:
    """One for each corpus and other variant, the fullest first. Each model keeps one probe."""
    if "model" not in best or best.empty:
        return []
    headlines = headline_metrics(best, declaration)
    offered = (declaration.finding and declaration.finding.metrics) or declaration.compared(headlines) or headlines
    best = best[best["metric"].isin(headlines)]
    place = _place(best, declaration)
    settled = (MODEL.name, LAYER.name, POOLING.name, PROBE.name, place)
    apart = varying(best, [name for name in declaration.dimension_names if name not in settled])
    found = []
    # A reader looks among all of a treebank's features for what is significant, so their tests are corrected together.
    for family in _divided(best, [name for name in apart if name != FEATURE.name]):
        chosen = (_one_probe_each(own) for own in _divided(family, varying(family, [place, FEATURE.name])))
        rows = in_order(pd.concat(chosen).sort_index())
        # The leading metric, unless some of the models lack it.
        metric = max(offered, key=rows["metric"].tolist().count)
        own = rows[rows["metric"] == metric]
        if own.empty or own.filter([MODEL.name, place, FEATURE.name]).duplicated().any():
            continue
        cells = list(_cells_of(own, declaration, repository))
        tests = test(cells, declaration, metric)
        among = [POOLING.name] if len({entry.slot.pooling for entry in cells}) > 1 else []
        among += varying(family, [PROBE.name])
        for part in _divided(rows, varying(rows, [FEATURE.name])):
            heading = _heading(part, apart, declaration)
            found.append(Board(declaration, heading, metric, part, _of_feature(tests, part), among))
    return sorted(found, key=lambda board: -len(board.rows))


def _of_feature(tests: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    if FEATURE.name not in tests:
        return tests
    return tests[tests[FEATURE.name].isin(rows[FEATURE.name])].reset_index(drop=True)


def _divided(rows: pd.DataFrame, columns: list[str]) -> list[pd.DataFrame]:
    return [own for _, own in rows.groupby(columns, sort=False, dropna=False)] if columns else [rows]


def _one_probe_each(rows: pd.DataFrame) -> pd.DataFrame:
    """For the models of one place: a probe that all have or, failing that, one of each model's own."""
    if not varying(rows, [PROBE.name]):
        return rows
    stored = rows.groupby("model")[PROBE.name].agg(set)
    shared = set.intersection(*stored)
    chosen = stored.map(lambda own: _USUAL_PROBE if _USUAL_PROBE in (shared or own) else min(shared or own))
    return rows[rows[PROBE.name] == rows["model"].map(chosen)]


def _cells_of(rows: pd.DataFrame, declaration: Declaration, repository: Repository) -> Iterator[StoredResult]:
    """At every layer and pooling, so that the tests choose among them as the rows did."""
    entries = repository.results(declaration.name)
    in_slots = {name for entry in entries for name in entry.slot.values} - {LAYER.name, POOLING.name}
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
