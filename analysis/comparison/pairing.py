"""Decides which stored results can be compared, for `compare` and for the report's findings alike.

Two scores can be compared if

1. both results keep bootstrap resamples (`with_resamples`);
2. they are at one *place*: their keys agree in all but the model, the layer and the pooling (`place_of`);
3. they were scored on the same items, in the same metric (`why_not_comparable`).

`compare` also needs both to have the same probe, such as `mlp`. The findings, which are the report's tables of best
scores, use a probe that the models share if there is one (`keep_one_probe`). Otherwise they compare the scores of two
different probes, and say so.

- A *result* (or *entry*) is a stored folder of scores. Its `notes` are facts kept beside its tables.
- Its `slot` is its key, whose columns are *dimensions*.
- *Candidates* are results that differ only in layer and pooling, from which the best is chosen.
- A `Declaration` is an analysis's description of itself as data.
"""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from probestore.analysis import resamples
from probestore.analysis.comparison.model_results import ModelResults, split_by_pooling
from probestore.analysis.comparison.result_pair import ResultPair
from probestore.common.errors import ProbestoreError, join_names
from probestore.common.text_columns import as_text
from probestore.core.resources.model_pairs import should_compare
from probestore.core.tasks.baselines import BASELINES
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import FEATURE, LAYER, MODEL, POOLING, PROBE
from probestore.store.query import Candidates, group_candidates
from probestore.store.records import Slot, StoredResult

# The dimensions in which two results at one place may differ.
FREE_DIMENSIONS = (MODEL.name, LAYER.name, POOLING.name)
_USUAL_PROBE = "mlp"
_RELATIVE_TO_PIVOT = ("information_parity", "token_ratio")


def with_resamples(entries: Iterable[StoredResult]) -> list[StoredResult]:
    """Return the results that have a table of bootstrap resamples."""
    return [entry for entry in entries if resamples.DRAWS in entry.tables]


def place_of(entry: StoredResult, *ignored: str) -> Slot:
    """Return what a result is about, such as its corpus and language, without the `ignored` dimensions."""
    return entry.slot.without(*FREE_DIMENSIONS, *ignored)


def place_labels(model: ModelResults, *ignored: str) -> dict[str, Any]:
    """Return the columns that say where a comparison is made: the task, the place and the split."""
    entry = model.first_result
    return {"task": model.declaration.name, **place_of(entry, *ignored).values, "split": entry.notes.split or None}


def why_not_comparable(pair: ResultPair) -> str:
    """Return a message that says why one score cannot be subtracted from the other, or "" if it can."""
    entries = pair.entries
    metric = pair.first.metric

    # Selectivity and gain are a probe's lead over a baseline in the task's own metric, which settings can change.
    # `notes.dev` has a result's scores on dev, by metric, and so shows which metric it used.
    task_metrics = list(dict.fromkeys(pair.first.declaration.main_metric(entry.notes.dev) for entry in entries))
    is_difference = metric.endswith(tuple(baseline.difference for baseline in BASELINES))
    if is_difference and len(task_metrics) > 1:
        one, other = task_metrics[:2]
        return (
            f"{metric} is a difference in {one} on one side and in {other} on the other. Analyse both with one "
            f"`metric`, or give --metric {shlex.quote(one)}."
        )

    # These two notes are hashes: of the test labels or text, and of the documents that the intervals resample.
    test_sets = {(entry.notes.labels, entry.notes.documents) for entry in entries}
    if len(test_sets) > 1:
        models = join_names(entry.slot.model for entry in entries)
        place = " ".join(map(str, place_of(entries[0], PROBE.name).values.values()))
        return (
            f"{models} were scored on different text, labels or documents for {place}. "
            "Run both again on the same files."
        )
    # A score such as information parity is relative to a pivot language, which likelihood's keys do not hold.
    if metric in _RELATIVE_TO_PIVOT:
        pivots = set()
        for member in (*pair.first.members, *pair.second.members):
            pivots |= member.values("pivot")
        if len(pivots) > 1:
            return f"{metric} is against different pivots ({join_names(sorted(pivots))}). Run both with one --pivot."
    return ""


def require_comparable(pair: ResultPair) -> None:
    """Raise if one score cannot be subtracted from the other."""
    problem = why_not_comparable(pair)
    if problem:
        raise ProbestoreError(problem)


def group_by_model(entries: Sequence[StoredResult], declaration: Declaration) -> list[ModelResults]:
    """Return each model's results. The checkpoints of a training run come in the order of their steps."""
    entries_by_model: dict[str, list[StoredResult]] = {}
    for entry in sorted(entries, key=lambda entry: (entry.lineage.series or entry.slot.model, entry.lineage.step or 0)):
        entries_by_model.setdefault(entry.slot.model, []).append(entry)
    return [
        ModelResults(model, group_candidates(results), declaration, results[0].lineage)
        for model, results in entries_by_model.items()
    ]


def pair_named_models(named: Sequence[Sequence[ModelResults]]) -> list[Sequence[ModelResults]]:
    """Return the pairs of models that the user's `--model` flags ask for, each once.

    `named` has a list for each flag: one model, or every checkpoint of a series (a training run). With one flag, each
    checkpoint is paired with the first of its series. With several, the first flag is paired with each other one, and
    two series are paired at equal steps.
    """
    pairs = []
    if len(named) == 1:
        first_checkpoints: dict[str, ModelResults] = {}
        for model in named[0]:
            pairs.append((model, first_checkpoints.setdefault(model.lineage.series, model)))
    for others in named[1:]:
        for model, other in product(named[0], others):
            if should_compare((named[0], others), model.lineage, other.lineage):
                pairs.append((model, other))

    pairs_by_names = {(model.name, other.name): (model, other) for model, other in pairs if model.name != other.name}
    return list(pairs_by_names.values())


def at_shared_places(models: Sequence[ModelResults], each_pooling: bool) -> Iterator[list[ModelResults]]:
    """For each place where all the `models` have results, yield them narrowed to that place.

    With `each_pooling`, every pooling counts as a place of its own.
    """
    # Fine-tuned models have the seed in their keys. They are compared seed by seed, unless each has only one.
    ignored = [] if _any_has_several_seeds(models) else ["seed"]

    # By place and pooling, the sets of candidates that each of `models` has there.
    places: dict[tuple[str, str], list[list[Candidates]]] = {}
    for position, model in enumerate(models):
        for results in sorted(model.candidate_sets, key=lambda results: results[0].slot.model):
            place = place_of(results[0], *ignored).digest  # A hash of the place.
            by_pooling = split_by_pooling(results) if each_pooling else {"": results}
            for pooling, pooled in by_pooling.items():
                sets_by_model = places.setdefault((place, pooling), [[] for _ in models])
                sets_by_model[position].append(pooled)

    for sets_by_model in places.values():
        if all(sets_by_model):
            yield [replace(model, candidate_sets=sets) for model, sets in zip(models, sets_by_model, strict=True)]


def _any_has_several_seeds(models: Sequence[ModelResults]) -> bool:
    """Return whether any model has results under more than one seed."""
    seeds_by_model: dict[str, set[int | None]] = {}
    for model in models:
        for results in model.candidate_sets:
            slot = results[0].slot
            seeds_by_model.setdefault(slot.model, set()).add(slot.seed)
    return any(len(seeds) > 1 for seeds in seeds_by_model.values())


def at_each_place(entries: Sequence[StoredResult], declaration: Declaration) -> list[list[ModelResults]]:
    """Return, for each place, the results of every model that has any there, whatever its probe."""
    places: dict[str, list[ModelResults]] = {}
    for results in group_candidates(with_resamples(entries)):
        place = place_of(results[0], PROBE.name).digest
        model = ModelResults(results[0].slot.model, [results], declaration, results[0].lineage)
        places.setdefault(place, []).append(model)
    return list(places.values())


def keep_one_probe(rows: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
    """Return the rows of scores with one probe for each model, language and morphological feature.

    Where the models have a probe in common, that one is kept. Otherwise each model keeps one of its own.
    """
    kept_rows = []
    for place_rows in split_rows(rows, [panel_dimension(declaration), FEATURE.name]):
        if not varying_columns(place_rows, [PROBE.name]):
            kept_rows.append(place_rows)
            continue
        probes_by_model = place_rows.groupby("model")[PROBE.name].agg(set)
        shared_probes = set.intersection(*probes_by_model)
        probe_by_model = {model: _preferred_probe(shared_probes or probes) for model, probes in probes_by_model.items()}
        kept_rows.append(place_rows[place_rows[PROBE.name] == place_rows["model"].map(probe_by_model)])
    return pd.concat(kept_rows).sort_index()


def _preferred_probe(probes: set[str]) -> str:
    return _USUAL_PROBE if _USUAL_PROBE in probes else min(probes)


def results_behind(rows: pd.DataFrame, entries: Sequence[StoredResult]) -> list[StoredResult]:
    """Return the `entries` that rows of best scores were chosen from: those at every layer and pooling."""
    dimensions: set[str] = set()
    for entry in entries:
        dimensions.update(entry.slot.values)
    names = sorted(dimensions - {LAYER.name, POOLING.name})

    # Keys are matched as text, since a table may hold a whole number as a float, and "no value" as NaN.
    key_columns = rows.reindex(columns=names).convert_dtypes().apply(as_text)
    row_keys = set(key_columns.itertuples(index=False, name=None))
    matching = []
    for entry in entries:
        values = entry.slot.values
        if tuple(str(values.get(name, "")) for name in names) in row_keys:
            matching.append(entry)
    return matching


def panel_dimension(declaration: Declaration) -> str:
    """Return the dimension whose values a report shows side by side, usually the language, or "" if there is none."""
    return declaration.panel.name if declaration.panel else ""


def varying_columns(rows: pd.DataFrame, columns: Iterable[str]) -> list[str]:
    """Return the `columns` that `rows` has, with more than one value."""
    return [column for column in columns if column in rows and rows[column].nunique() > 1]


def split_rows(rows: pd.DataFrame, columns: Iterable[str]) -> list[pd.DataFrame]:
    """Split a table by its values in those of the `columns` that vary."""
    varying = varying_columns(rows, columns)
    if not varying:
        return [rows]
    return [part for _, part in rows.groupby(varying, sort=False, dropna=False)]
