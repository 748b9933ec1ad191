"""Choose the best layer for results that were cross-validated.

One fold's dev sentences are another fold's test. A layer that all the folds chose together would therefore be chosen
on the data that it is scored on. Instead each fold takes the layer that is best on its own dev. Where the folds
differ, a further stored result, the "mixture", holds the scores with each fold at its own layer.

A result is a stored folder of scores. Its slot says what it is about, and its notes hold each fold's score on dev
(`dev_by_fold`). A `curve` is a list of results that differ only in layer, from the lowest layer up. `fold_choices` has
one of those results for each fold.
"""

from collections.abc import Sequence
from dataclasses import replace

from probestore.store.results.result import MIXED, Part, Result, StoredResult
from probestore.store.results.slots import Slot

FOLD_LAYERS = "fold_layers"  # The column in a mixture's slot that gives each fold's layer, as in "4,4,8".


def choose_for_each_fold(curve: Sequence[StoredResult], metric: str) -> list[StoredResult]:
    """Return, for each fold, the result with the highest `metric` on that fold's dev. A tie goes to the lowest layer.

    The list is empty if no result recorded that metric by fold.
    """
    scored = [entry for entry in curve if metric in entry.notes.dev_by_fold]
    # A last resort is a layer to avoid, such as one whose vectors are all the same.
    preferred = [entry for entry in scored if not entry.notes.is_last_resort]
    candidates = preferred or scored
    scores_by_layer = [entry.notes.dev_by_fold[metric] for entry in candidates]
    fold_choices = []
    for fold_scores in zip(*scores_by_layer, strict=True):
        best_position = fold_scores.index(max(fold_scores))
        fold_choices.append(candidates[best_position])
    return fold_choices


def most_common(fold_choices: Sequence[StoredResult]) -> StoredResult:
    """Return the result of the layer that most folds chose. A tie goes to the highest `rank`, a score on dev."""
    layers = [entry.slot.layer for entry in fold_choices]
    return max(fold_choices, key=lambda entry: (layers.count(entry.slot.layer), entry.notes.rank))


def is_mixture(fold_choices: Sequence[StoredResult]) -> bool:
    """Return whether the folds chose more than one layer."""
    return len({entry.slot.layer for entry in fold_choices}) > 1


def mixed_result(fold_choices: Sequence[StoredResult]) -> Result:
    """Return the `Result` under which the mixture of these choices is stored, whether or not it has been computed."""
    inputs = []
    for entry in fold_choices:
        inputs += [entry.result.address, *entry.result.inputs]
    first = fold_choices[0].result
    layers = ",".join(str(entry.slot.layer) for entry in fold_choices)
    slot = first.slot.without("layer").at(**{FOLD_LAYERS: layers})
    # Mixtures are a part (a kind of result) of their own, and `cell` gives that part's result for a slot.
    return Part(first.task, MIXED, first.version).cell(slot, list(dict.fromkeys(inputs)))


def layers_in(slot: Slot) -> list[int]:
    """List the layers that a result's scores come from: its one layer or, for a mixture, those that its folds chose."""
    if slot.layer is not None:
        return [slot.layer]
    fold_layers = str(slot.own[FOLD_LAYERS]).split(",")
    return sorted({int(layer) for layer in fold_layers})


def find_representative(fold_choices: Sequence[StoredResult]) -> StoredResult | None:
    """Return the result to show for the folds' choices: that of the most common layer, with the mixture's tables.

    Return None if the folds differ and their mixture is not stored.
    """
    entry = most_common(fold_choices)
    if not is_mixture(fold_choices):
        return entry
    mixture = mixed_result(fold_choices).find(entry.root)
    if mixture is None:
        return None
    return replace(entry, folder=mixture.folder, tables=mixture.tables)
