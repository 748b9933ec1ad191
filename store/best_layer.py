"""Choosing among cells that differ only in layer, and what must be said of the choice."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from probestore.declarations import cautions
from probestore.declarations.cautions import Caution
from probestore.declarations.declaration import Declaration
from probestore.errors import ProbestoreError, listing
from probestore.spellings import metric_name
from probestore.store import fold_layers
from probestore.store.cells import SCORES, StoredCell

# How far, on dev, a chosen layer's own score may lie below the highest without a warning.
_WELL_BELOW = 0.03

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
    chosen = fold_layers.chosen_by_folds(curve, _ranked_by(curve))
    return fold_layers.commonest(chosen) if chosen else max(curve, key=lambda entry: entry.notes.rank)


def _ranked_by(curve: Curve) -> str:
    """The metric by which its folds choose, if it has any."""
    return max(curve, key=lambda entry: entry.notes.rank).notes.ranked_by


def _for_folds(entry: StoredCell, curve: Curve, metric: str, found: Sequence[Caution]) -> Choice:
    """`entry` is the best on all of dev. That is the choice, unless the results have folds."""
    if not entry.notes.dev_by_fold or len(curve) == 1:
        return Choice(entry, tuple(found))
    chosen = fold_layers.chosen_by_folds(curve, metric)
    if chosen and (standing := fold_layers.standing_for(chosen)):
        return Choice(standing, tuple(found))
    return Choice(entry, (*found, cautions.CHOSEN_ACROSS_FOLDS.of()))


def best_cells(entries: Iterable[StoredCell]) -> list[StoredCell]:
    """Of each curve, the cell that its analysis ranked highest; the lowest layer on a tie."""
    return [_highest_ranked(curve) for curve in curves(entries)]


def by_rule(curve: Curve, declaration: Declaration) -> Choice:
    entry = _highest_ranked(curve)
    found = [*cautions.decode(entry.notes.if_chosen), *_doubts(entry, curve, declaration)]
    return _for_folds(entry, curve, _ranked_by(curve), found)


def by_metric(curve: Curve, declaration: Declaration, metric: str) -> Choice | None:
    """The layer where `metric` is best on dev; None if it has no score on dev, or nothing else was scored."""
    wanted = metric_name(metric)
    lowest = any(own.lower_is_better and metric_name(own.name) == wanted for own in declaration.metrics)
    on_dev = ((_on_dev(entry, declaration).rename(metric_name), entry) for entry in curve)
    scored = [(values[wanted], entry) for values, entry in on_dev if wanted in values.index]
    if not scored:
        return None
    _, entry = (min if lowest else max)(scored, key=lambda pair: pair[0])
    return _for_folds(entry, curve, wanted, _doubts(entry, curve, declaration))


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
    return found
