"""The best layer of results that were cross-validated.

One fold's dev sentences are another fold's test. A layer that all the folds chose together would so be chosen on what
it is scored on. Instead each fold takes the layer that is best on its own dev, and where they differ, a further cell
holds the scores of that mixture.
"""

from collections.abc import Sequence
from dataclasses import replace

from probestore.store.cells import MIXED, Cell, Part, StoredCell
from probestore.store.slots import Slot

FOLD_LAYERS = "fold_layers"  # The column that gives each fold's layer.


def chosen_by_folds(curve: Sequence[StoredCell], metric: str) -> list[StoredCell]:
    """For each fold, the cell with its highest dev score, and the lowest layer on a tie. Empty if none was noted."""
    noted = [entry for entry in curve if metric in entry.notes.dev_by_fold]
    noted = [entry for entry in noted if not entry.notes.is_last_resort] or noted
    by_fold = zip(*(entry.notes.dev_by_fold[metric] for entry in noted), strict=True)
    return [noted[scores.index(max(scores))] for scores in by_fold]


def commonest(chosen: Sequence[StoredCell]) -> StoredCell:
    layers = [entry.slot.layer for entry in chosen]
    return max(chosen, key=lambda entry: (layers.count(entry.slot.layer), entry.notes.rank))


def is_mixture(chosen: Sequence[StoredCell]) -> bool:
    return len({entry.slot.layer for entry in chosen}) > 1


def mixed_cell(chosen: Sequence[StoredCell]) -> Cell:
    first, layers = chosen[0].cell, ",".join(str(entry.slot.layer) for entry in chosen)
    inputs = dict.fromkeys(name for entry in chosen for name in (entry.cell.address, *entry.cell.inputs))
    slot = first.slot.without("layer").at(**{FOLD_LAYERS: layers})
    return Part(first.task, MIXED, first.version).cell(slot, list(inputs))


def layers_in(slot: Slot) -> list[int]:
    """List the layers that a cell's scores come from: its own, or those that its folds chose."""
    if slot.layer is not None:
        return [slot.layer]
    return sorted({int(layer) for layer in str(slot.own[FOLD_LAYERS]).split(",")})


def standing_for(chosen: Sequence[StoredCell]) -> StoredCell | None:
    """The commonest of the cells, with the tables of their mixture in place of its own. None if that is not stored."""
    entry = commonest(chosen)
    if not is_mixture(chosen):
        return entry
    mixed = mixed_cell(chosen).find(entry.root)
    return mixed and replace(entry, folder=mixed.folder, tables=mixed.tables)
