"""Warn of results that appear in one table but cannot fairly be compared, in ways that no column shows.

Such results were trained or scored on different text, or with different numbers of seeds or different settings. Each
`_check_…` function yields (result, warning) pairs.

- A *result* is a stored folder of an analysis's tables. Its *address* identifies it, and its *notes* record how it was
  trained and scored.
- A *dimension* is a column that tells results apart, such as model or layer. A result's *slot* holds its value in each.
- A *declaration* is an analysis's description of itself, which lists its dimensions.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

from probestore.declarations import score_warnings
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import TRAIN_SAMPLE
from probestore.declarations.score_warnings import ScoreWarning
from probestore.store.results.result import ANALYSIS_SETTINGS, StoredResult

Flagged = Iterator[tuple[StoredResult, ScoreWarning]]


def find_comparability_warnings(
    entries: Sequence[StoredResult], declaration: Declaration
) -> dict[str, list[ScoreWarning]]:
    """Return, by the address of each of `entries`, warnings about how it was made differently from the others."""
    warnings: dict[str, list[ScoreWarning]] = {entry.result.address: [] for entry in entries}
    for check in (_check_text, _check_train_size, _check_seeds, _check_settings):
        # Probes can be trained on subsets of train. Those of different sizes are meant to differ, so each size is
        # checked by itself.
        for same_sample_size in _group_by(entries, TRAIN_SAMPLE.name):
            for entry, warning in check(same_sample_size, declaration):
                warnings[entry.result.address].append(warning)
    return warnings


def _group_by(entries: Sequence[StoredResult], *dimensions: str) -> list[list[StoredResult]]:
    """Sort results into lists whose members agree in these dimensions."""
    by_values: dict[Hashable, list[StoredResult]] = {}
    for entry in entries:
        values = entry.slot.values
        key = tuple(values.get(name) for name in dimensions)
        by_values.setdefault(key, []).append(entry)
    return list(by_values.values())


def _disagreeing(entries: Sequence[StoredResult], fact: Callable[[StoredResult], Hashable]) -> list[StoredResult]:
    """Return the results for which `fact` gives a value, if those values differ. Otherwise return none."""
    with_fact = [entry for entry in entries if fact(entry)]
    distinct_values = {fact(entry) for entry in with_fact}
    return with_fact if len(distinct_values) > 1 else []


def _check_text(entries: Sequence[StoredResult], declaration: Declaration) -> Flagged:
    """Flag results of the same corpus and language that were trained, or scored, on different text or labels."""
    # In cross-lingual transfer, `source` names the dimension of the language trained on. Below, "of" is the probing
    # task that an analysis is about, and "group" a set of languages. `notes.train` is a hash of the training text and
    # labels, and `notes.scored_on` is a hash of dev and test.
    train_language = declaration.source or "language"
    # Steering's prompts are those of its "source" language, or of a file of "prompts".
    data = ("of", "corpus", "label_column", "folds", "group", "split", "source", "prompts")
    for peers in _group_by(entries, *data, train_language):
        for entry in _disagreeing(peers, lambda entry: entry.notes.train):
            size = entry.notes.train_sentences or entry.notes.train_items
            yield entry, score_warnings.OTHER_TRAIN.of(sentences=size or "?")
        for entry in _disagreeing(peers, lambda entry: entry.notes.scored_on):
            yield entry, score_warnings.OTHER_TEST.of()


def _check_train_size(entries: Sequence[StoredResult], declaration: Declaration) -> Flagged:
    """Flag different sizes of train, for each metric that grows with that size, such as MDL's code length."""
    for metric in declaration.metrics:
        if not metric.grows_with_train:
            continue
        for entry in _disagreeing(entries, lambda entry: entry.notes.train_items):
            yield entry, score_warnings.GROWS_WITH_TRAIN.of(metric=metric.name, items=entry.notes.train_items)


def _check_seeds(entries: Sequence[StoredResult], declaration: Declaration) -> Flagged:
    """Flag results that are averaged over different numbers of seeds."""
    for entry in _disagreeing(entries, lambda entry: entry.notes.seeds):
        yield entry, score_warnings.MIXED_SETTINGS.of(settings=[f"seeds={entry.notes.seeds}"])


def _check_settings(entries: Sequence[StoredResult], declaration: Declaration) -> Flagged:
    """Flag results of the same kind of probe that differ in a setting that has no column."""
    for peers in _group_by(entries, "of", "probe"):
        unequal = _find_unequal_settings(peers) - set(declaration.dimension_names)
        for entry in peers:
            descriptions = [f"{name}={value}" for name, value in _settings(entry).items() if name in unequal]
            if descriptions:
                yield entry, score_warnings.MIXED_SETTINGS.of(settings=descriptions)


def _find_unequal_settings(entries: Sequence[StoredResult]) -> set[str]:
    """Return the names of the settings that have more than one value among these results."""
    values_by_name: dict[str, set[str]] = {}
    for entry in entries:
        for name, value in _settings(entry).items():
            values_by_name.setdefault(name, set()).add(str(value))
    return {name for name, values in values_by_name.items() if len(values) > 1}


def _settings(entry: StoredResult) -> Mapping[str, Any]:
    """Return the settings of a result's analysis, together with those of its training."""
    return entry.result.settings.get(ANALYSIS_SETTINGS, {}) | entry.notes.recipe
