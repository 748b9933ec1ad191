"""`compare` from start to end: from what was asked to a table of corrected tests."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from probestore.analysis import resamples
from probestore.analysis.comparison import contests, differences
from probestore.analysis.comparison.contests import Party
from probestore.analysis.comparison.sides import Side, Team
from probestore.common.errors import ProbestoreError, UnknownNameError, listing
from probestore.common.spellings import metric_name
from probestore.common.text_columns import as_text
from probestore.core.tasks.baselines import BASELINES
from probestore.core.tasks.metrics import holm
from probestore.declarations.declaration import Declaration
from probestore.store.query import is_named, wanted_values, warn_of_other_methods
from probestore.store.records import StoredResult
from probestore.store.repository import Repository

_COUNTS = ("layer", "train_sentences", "seeds", "step")


@dataclass(frozen=True)
class Question:
    """What to compare. With no `against`, the first of `models` meets each other one."""

    models: Sequence[str]
    metrics: Sequence[str]  # Each chooses its own layer. Empty for those that the analysis declares, which do not.
    layers: Sequence[int]  # Empty for each side's best.
    every_layer: bool = False
    against: str = ""

    @property
    def against_layer(self) -> int | None:
        match = re.fullmatch(r"\s*layer\s*[:= ]\s*(\d+)\s*", self.against, re.IGNORECASE)
        return int(match[1]) if match else None

    @property
    def baseline(self) -> str:
        """How the names of the baseline's scores begin, if it is against one."""
        if not self.against or self.against_layer is not None:
            return ""
        name = metric_name(self.against)
        return next((baseline.prefix for baseline in BASELINES if baseline.name == name), f"{name}_")


def compare(repository: Repository, task: str, question: Question, where: Mapping[str, Any]) -> pd.DataFrame:
    if not (question.against or _may_mean_a_series(repository, question.models)):
        _require_two(len(set(question.models)) > 1)
    declaration, where = repository.resolve_question(task, where)
    entries = _comparable(repository, declaration, where)
    lineups = _lineups(repository, entries, question, declaration)
    _require_two(bool(lineups))  # Two spellings may have meant one model.
    parties = list({party.name: party for lineup in lineups for party in lineup}.values())
    _check_layers(repository, parties, question, declaration)

    each_pooling = is_named(where, "pooling")
    # Against a layer or a baseline, each team meets itself.
    pairs = [(teams[0], teams[-1]) for lineup in lineups for teams in contests.meetings(lineup, each_pooling)]
    if not pairs:
        free = ("model", "layer") if each_pooling else ("model", "layer", "pooling")
        shared = listing(name for name in entries[0].slot.values if name not in free)
        raise ProbestoreError(f"These models share no {shared}. Extract and analyse both alike.")
    metrics = _metrics(repository, [ours for ours, _ in pairs], question, declaration)
    rows = [row for pair in pairs for row in _rows(*pair, metrics, question, declaration)]
    if not rows:
        raise ProbestoreError(
            f"No layer has {listing(metrics)} on both sides. Check --layers, or extract and analyse both alike."
        )
    return corrected_table(rows, declaration)


def _may_mean_a_series(repository: Repository, names: Sequence[str]) -> bool:
    if names:
        return any(repository.members(name) for name in names)
    return repository.versions.has_series


def _require_two(has_two: bool) -> None:
    if not has_two:
        raise ProbestoreError(
            "A comparison needs two models. Give --model twice, a series with results at two steps, or --against. "
            "If a model has its series's name, 'NAME/*' is the series."
        )


def _lineups(
    repository: Repository, entries: Sequence[StoredResult], question: Question, declaration: Declaration
) -> list[list[Party]]:
    """The two parties of each comparison, or the one that meets itself."""
    named = [_parties(repository, entries, name, declaration) for name in question.models]
    if not named:
        named = [contests.by_model([own for own in entries if question.against or own.lineage.series], declaration)]
    if question.against:
        return [[party] for party in {party.name: party for parties in named for party in parties}.values()]
    return contests.rivals(named)


def _parties(
    repository: Repository, entries: Sequence[StoredResult], name: str, declaration: Declaration
) -> list[Party]:
    try:
        return contests.parties(repository, entries, name, declaration)
    except UnknownNameError:
        stored, *_ = contests.parties(repository, repository.scores(declaration.name), name, declaration)
        raise UnknownNameError(
            f"{stored.name} has {declaration.name} results, but none that can be compared with this corpus, language "
            "and pooling, and this size of train. Name fewer of those, or extract and analyse what it lacks."
        ) from None


def _comparable(repository: Repository, declaration: Declaration, where: Mapping[str, Any]) -> list[StoredResult]:
    entries, rest = repository.results_where(declaration, where)
    if unknown := [name for name, wanted in rest.items() if wanted_values(name, wanted)]:
        raise UnknownNameError.among("dimension", unknown[0], (name for one in entries for name in one.slot.values))
    lacking = [entry for entry in entries if resamples.DRAWS not in entry.tables]
    earlier = [entry for entry in lacking if entry.result.version < declaration.version]
    if len(lacking) == len(entries):
        cure = f"Run `probestore {declaration.rerun}` again." if earlier else "`results` gives each score's interval."
        raise ProbestoreError(f"These {declaration.name} results keep no resamples to compare in pairs. {cure}")
    warn_of_other_methods(earlier, declaration)
    return [entry for entry in entries if resamples.DRAWS in entry.tables]


def _check_layers(
    repository: Repository, parties: Sequence[Party], question: Question, declaration: Declaration
) -> None:
    if question.layers and set(question.layers) == {question.against_layer}:
        raise ProbestoreError(f"Layer {question.against_layer} would meet itself. Name other --layers.")
    named = [*question.layers, *([] if question.against_layer is None else [question.against_layer])]
    for party in parties:
        stored = sorted({layer for entrant in party.entrants for layer in entrant.layers})
        if not stored and (named or question.every_layer):
            raise ProbestoreError(f"{declaration.name} results have no layers, so name none.")
        for layer in named:
            repository.resolve("layer", layer, stored)


def _metrics(repository: Repository, teams: Sequence[Team], question: Question, declaration: Declaration) -> list[str]:
    cells = [entrant.usual for team in teams for entrant in team.entrants]
    kept = list(dict.fromkeys(name for cell in cells for name in cell.estimates))
    scored = sorted({name for cell in cells for name in cell.values("metric")})
    earlier = any(cell.entry.result.version < declaration.version for cell in cells)
    renew = f" `probestore {declaration.rerun}` adds more to results of an earlier method." if earlier else ""

    asked = list(dict.fromkeys(repository.resolve("metric", name, scored) for name in question.metrics))
    if lacking := [name for name in asked if name not in kept]:
        raise ProbestoreError(f"{lacking[0]} keeps no resamples to compare in pairs. These do: {listing(kept)}.{renew}")
    chosen = asked or declaration.compared(kept)
    if not question.baseline:
        return chosen
    beside = [name for name in chosen if declaration.is_baseline(own := question.baseline + name) and own in kept]
    if not beside or (asked and beside != asked):
        lacking = [name for name in chosen if name not in beside]
        baselines = (own for own in kept if declaration.is_baseline(own))
        offered = [own.removesuffix(f"_{name}") for own in baselines for name in lacking if own.endswith(f"_{name}")]
        raise ProbestoreError(
            f"There is no baseline '{question.against}' for {listing(lacking)}. "
            f"--against takes {listing(['layer:N', *offered])}; another model goes in a second --model.{renew}"
        )
    return beside


def _rows(
    ours: Team, theirs: Team, metrics: Sequence[str], question: Question, declaration: Declaration
) -> Iterator[dict[str, Any]]:
    named = sorted(ours.layers & theirs.layers) if question.every_layer else question.layers
    layers: list[int | None] = [layer for layer in named if layer != question.against_layer]
    if not (question.layers or question.every_layer):
        layers = [None]
    first = ours.entrants[0].cells[0]
    place = {"task": declaration.name, **contests.place_of(ours).values, "split": first.notes.split or None}
    for layer in dict.fromkeys(layers):
        for metric in metrics:
            by = metric if question.metrics else ""
            if (own := ours.side(metric, layer, by)) and (other := _opponent(own, theirs, layer, by, question)):
                yield place | {"against": question.against or None} | differences.row(own, other, declaration)


def _opponent(own: Side, theirs: Team, layer: int | None, by: str, question: Question) -> Side | None:
    if question.baseline:
        return own.with_metric(question.baseline + own.metric)
    if question.against_layer is not None:
        return theirs.pooled_as(own).side(own.metric, question.against_layer)
    return theirs.side(own.metric, layer, by)


def corrected_table(rows: list[dict[str, Any]], declaration: Declaration) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    optional = [own.name for own in declaration.dimensions if own.optional]
    table = table.assign(**{name: as_text(table[name].convert_dtypes()) for name in optional if name in table})
    table = table.astype({name: "Int64" for name in table if name.removeprefix("other_") in _COUNTS})
    table = table[[name for name in table if table[name].notna().any() or name in ("p", "low", "high")]]
    leading = [name for name in ("task", *declaration.dimension_names) if name in table]
    table = table[[*leading, *(name for name in table if name not in leading)]]
    dimensions = [dimension.name for dimension in declaration.nested if dimension.name in table]
    sort_by = [name for name in dimensions if name not in ("model", "layer", "pooling")]
    table = table.sort_values(sort_by, key=lambda values: values.astype(str), kind="stable", ignore_index=True)
    return table.assign(p_holm=table.groupby("metric")["p"].transform(holm))
