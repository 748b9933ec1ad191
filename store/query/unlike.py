"""Warnings for results that stand side by side but were not made alike."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

from probestore.declarations import score_warnings
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import TRAIN_SAMPLE
from probestore.declarations.score_warnings import ScoreWarning
from probestore.store.results.result import OWN_SETTINGS, StoredResult

Flagged = Iterator[tuple[StoredResult, ScoreWarning]]


def unlike_runs(entries: Sequence[StoredResult], declaration: Declaration) -> dict[str, list[ScoreWarning]]:
    """For the address of each of `entries`, how it differs from the others in a way that no column shows."""
    found: dict[str, list[ScoreWarning]] = {entry.result.address: [] for entry in entries}
    for check in (_in_text, _in_size, _in_seeds, _in_settings):
        for of_one_size in _peers(entries, TRAIN_SAMPLE.name):
            for entry, caution in check(of_one_size, declaration):
                found[entry.result.address].append(caution)
    return found


def _peers(entries: Sequence[StoredResult], *names: str) -> list[list[StoredResult]]:
    """Gather those that agree in the dimensions `names`."""
    gathered: dict[Hashable, list[StoredResult]] = {}
    for entry in entries:
        values = entry.slot.values
        gathered.setdefault(tuple(values.get(name) for name in names), []).append(entry)
    return list(gathered.values())


def _differing(entries: Sequence[StoredResult], fact: Callable[[StoredResult], Hashable]) -> list[StoredResult]:
    """Those that recorded the fact, if they disagree on it."""
    known = [entry for entry in entries if fact(entry)]
    return known if len(set(map(fact, known))) > 1 else []


def _in_text(entries: Sequence[StoredResult], declaration: Declaration) -> Flagged:
    for peers in _peers(entries, "of", "corpus", "label_column", "folds", "group", declaration.source or "language"):
        for entry in _differing(peers, lambda entry: entry.notes.train):
            yield entry, score_warnings.OTHER_TRAIN.of(sentences=entry.notes.train_sentences or "?")
        for entry in _differing(peers, lambda entry: entry.notes.scored_on):
            yield entry, score_warnings.OTHER_TEST.of()


def _in_size(entries: Sequence[StoredResult], declaration: Declaration) -> Flagged:
    for metric in (metric for metric in declaration.metrics if metric.grows_with_train):
        for entry in _differing(entries, lambda entry: entry.notes.train_items):
            yield entry, score_warnings.GROWS_WITH_TRAIN.of(metric=metric.name, items=entry.notes.train_items)


def _in_seeds(entries: Sequence[StoredResult], declaration: Declaration) -> Flagged:
    for entry in _differing(entries, lambda entry: entry.notes.seeds):
        yield entry, score_warnings.MIXED_SETTINGS.of(settings=[f"seeds={entry.notes.seeds}"])


def _in_settings(entries: Sequence[StoredResult], declaration: Declaration) -> Flagged:
    def settings(entry: StoredResult) -> Mapping[str, Any]:
        return entry.result.settings.get(OWN_SETTINGS, {}) | entry.notes.recipe

    for peers in _peers(entries, "of", "probe"):
        values: dict[str, set[str]] = {}
        for entry in peers:
            for name, value in settings(entry).items():
                values.setdefault(name, set()).add(str(value))
        unequal = [name for name, found in values.items() if len(found) > 1 and name not in declaration.dimension_names]
        for entry in peers:
            if own := [f"{name}={value}" for name, value in settings(entry).items() if name in unequal]:
                yield entry, score_warnings.MIXED_SETTINGS.of(settings=own)
