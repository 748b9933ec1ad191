"""Choosing among cells that differ only in layer, and what must be said of the choice."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from probestore.declarations import cautions
from probestore.declarations.cautions import Caution
from probestore.declarations.declaration import Declaration
from probestore.errors import ProbestoreError, listing
from probestore.spellings import metric_name
from probestore.store.cells import SCORES, StoredCell

# How far, on dev, a chosen layer's own score may lie below the highest without a warning.
_WELL_BELOW = 0.03
# And how far its score may lie above that of the layers which the folds choose one by one.
_FLATTERED = 0.005

Curve = Sequence[StoredCell]  # Cells that differ only in layer.


@dataclass(frozen=True)
class Choice:
    entry: StoredCell
    cautions: tuple[Caution, ...] = ()


def curves(entries: Iterable[StoredCell]) -> list[Curve]:
    gathered: dict[str, list[StoredCell]] = {}
    for entry in sorted(entries, key=lambda entry: entry.slot.layer or 0):
        gathered.setdefault(entry.slot.without("layer").digest, []).append(entry)
    return list(gathered.values())


def _highest_ranked(curve: Curve) -> StoredCell:
    return max(curve, key=lambda entry: entry.notes.rank)


def best_cells(entries: Iterable[StoredCell]) -> list[StoredCell]:
    """Of each curve, the cell that its analysis ranked highest; the lowest layer on a tie."""
    return [_highest_ranked(curve) for curve in curves(entries)]


def by_rule(curve: Curve, declaration: Declaration) -> Choice:
    entry = _highest_ranked(curve)
    found = [*cautions.decode(entry.notes.if_chosen), *_doubts(entry, curve, declaration)]
    return Choice(entry, tuple(found))


def by_metric(curve: Curve, declaration: Declaration, metric: str) -> Choice | None:
    """The layer where `metric` is best on dev; None if it has no score on dev, or nothing else was scored."""
    wanted = metric_name(metric)
    lowest = any(own.lower_is_better and metric_name(own.name) == wanted for own in declaration.metrics)
    on_dev = ((_on_dev(entry, declaration).rename(metric_name), entry) for entry in curve)
    scored = [(values[wanted], entry) for values, entry in on_dev if wanted in values.index]
    if not scored:
        return None
    _, entry = (min if lowest else max)(scored, key=lambda pair: pair[0])
    return Choice(entry, tuple(_doubts(entry, curve, declaration)))


def choose(curve: Curve, declaration: Declaration, metric: str = "") -> Choice:
    """By `metric` if one is named, which must then be possible."""
    choice = by_metric(curve, declaration, metric) if metric else by_rule(curve, declaration)
    if choice is None:
        place = listing(f"{name} {value}" for name, value in curve[0].slot.without("layer").values.items())
        offered = listing(name for entry in curve for name in _on_dev(entry, declaration).index)
        cure = f"Choose by one of: {offered}." if offered else "Leave out --by: it takes scores on both dev and test."
        if curve[0].slot.layer is None:
            cure = "Leave out --by: these results are not kept layer by layer."
        raise ProbestoreError(f"{declaration.name} has no {metric} on dev to choose a layer by, for {place}. {cure}")
    return choice


def _on_dev(entry: StoredCell, declaration: Declaration) -> pd.Series:
    """By metric, the scores that a layer may be chosen on. No layer is chosen on the split that it is scored on."""
    rows = entry.read(SCORES)
    if "split" not in rows or entry.notes.split != "test" or entry.slot.layer is None:
        return pd.Series()
    rows = rows[rows["split"] == "dev"]
    if (source := declaration.source) and "language" in rows:
        rows = rows[rows["language"] == entry.slot.values[source]]
    # A metric with several rows is a breakdown, such as by label.
    return rows.drop_duplicates("metric", keep=False).set_index("metric")["value"].dropna()


def _doubts(chosen: StoredCell, curve: Curve, declaration: Declaration) -> list[Caution]:
    found = []
    if chosen.cell.version == declaration.version and any(entry.cell.version < declaration.version for entry in curve):
        found.append(cautions.MIXED_METHODS.of(command=declaration.rerun))
    if score := declaration.own_score(chosen.notes.dev):
        highest = max(curve, key=lambda entry: entry.notes.dev.get(score, 0))
        if (gap := highest.notes.dev[score] - chosen.notes.dev[score]) > _WELL_BELOW:
            layers = {"layer": chosen.slot.layer, "highest": highest.slot.layer}
            found.append(cautions.POOR_LAYER.of(metric=score, points=100 * gap, **layers))
    return found + _flattered_by_folds(chosen, curve)


def _flattered_by_folds(chosen: StoredCell, curve: Curve) -> list[Caution]:
    """One fold's dev is another's test, so the layer that all choose is checked against each one's own choice."""
    folds = chosen.notes.by_fold
    alike = [entry for entry in curve if _metrics_by_fold(entry) == _metrics_by_fold(chosen)]
    layers, excess = [], 0.0
    for at, fold in enumerate(folds):
        own = max(alike, key=lambda entry: entry.notes.by_fold[at]["dev"])
        layers.append(own.slot.layer)
        excess += (fold["test"] - own.notes.by_fold[at]["test"]) * fold["items"] / sum(own["items"] for own in folds)
    if excess <= _FLATTERED:
        return []
    return [cautions.FOLDS_DISAGREE.of(layers=sorted(set(layers)), metric=folds[0]["metric"], points=100 * excess)]


def _metrics_by_fold(entry: StoredCell) -> list[str]:
    return [fold["metric"] for fold in entry.notes.by_fold]
