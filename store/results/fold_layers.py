"""The best layer of results that were cross-validated.

One fold's dev sentences are another fold's test. A layer that all the folds chose together would so be chosen on what
it is scored on. Instead each fold takes the layer that is best on its own dev, and where they differ, a further result
holds the scores of that mixture.
"""

from collections.abc import Sequence
from dataclasses import replace

from probestore.store.results.result import MIXED, Part, Result, StoredResult
from probestore.store.results.slots import Slot

FOLD_LAYERS = "fold_layers"  # The column that gives each fold's layer.


def chosen_by_folds(curve: Sequence[StoredResult], metric: str) -> list[StoredResult]:
    """For each fold, the result with its highest dev score, and the lowest layer on a tie. Empty if none was noted."""
    noted = [entry for entry in curve if metric in entry.notes.dev_by_fold]
    noted = [entry for entry in noted if not entry.notes.is_last_resort] or noted
    by_fold = zip(*(entry.notes.dev_by_fold[metric] for entry in noted), strict=True)
    return [noted[scores.index(max(scores))] for scores in by_fold]


def commonest(chosen: Sequence[StoredResult]) -> StoredResult:
    layers = [entry.slot.layer for entry in chosen]
    return max(chosen, key=lambda entry: (layers.count(entry.slot.layer), entry.notes.rank))


def is_mixture(chosen: Sequence[StoredResult]) -> bool:
    return len({entry.slot.layer for entry in chosen}) > 1


def mixed_result(chosen: Sequence[StoredResult]) -> Result:
    first, layers = chosen[0].result, ",".join(str(entry.slot.layer) for entry in chosen)
    inputs = dict.fromkeys(name for entry in chosen for name in (entry.result.address, *entry.result.inputs))
    slot = first.slot.without("layer").at(**{FOLD_LAYERS: layers})
    return Part(first.task, MIXED, first.version).cell(slot, list(inputs))


def layers_in(slot: Slot) -> list[int]:
    """List the layers that a result's scores come from: its own, or those that its folds chose."""
    if slot.layer is not None:
        return [slot.layer]
    return sorted({int(layer) for layer in str(slot.own[FOLD_LAYERS]).split(",")})


def standing_for(chosen: Sequence[StoredResult]) -> StoredResult | None:
    """Return the commonest of the results, with the tables of their mixture, or None if that is not stored."""
    entry = commonest(chosen)
    if not is_mixture(chosen):
        return entry
    mixed = mixed_result(chosen).find(entry.root)
    return mixed and replace(entry, folder=mixed.folder, tables=mixed.tables)
