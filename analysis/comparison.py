"""Paired comparisons of stored scores, over the bootstrap resamples that they share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.errors import ProbestoreError, UnknownNameError
from probestore.metrics import Estimate, holm
from probestore.store import results
from probestore.store.cells import SCORES, StoredCell
from probestore.store.index import Index, wanted_values
from probestore.studies.baselines import BASELINES


def _test_estimates(entry: StoredCell) -> dict[str, Estimate]:
    scores, draws = (entry.read(name).query("split == 'test'") for name in (SCORES, "draws"))
    return {
        row.metric: Estimate(np.array([row.value]), draws[row.metric].to_numpy(), row.n)
        for row in scores.itertuples()
        if row.metric in draws
    }


def paired(entry: StoredCell, other: StoredCell) -> Iterator[tuple[str, Estimate, Estimate]]:
    """Each metric that both cells have on test, with the estimate of each."""
    if entry.notes.labels != other.notes.labels:
        raise ProbestoreError(
            f"The two were scored on different text or labels for {entry.slot.language}. Extract both again."
        )
    ours, theirs = _test_estimates(entry), _test_estimates(other)
    yield from ((metric, ours[metric], theirs[metric]) for metric in ours if metric in theirs)


def compare_models(
    index: Index, task: str, models: Sequence[str], layers: Sequence[int], where: Mapping[str, Any]
) -> pd.DataFrame:
    """The first model minus each other, at each one's best layer on dev, or at each of `layers`."""
    if len(set(models)) < 2:
        raise ProbestoreError("A comparison needs two models. Give --model twice.")
    declaration = index.resolve_task(task)
    entries = [entry for entry in index.cells(declaration.name) if "draws" in entry.tables]
    if not entries:
        raise ProbestoreError(
            f"There are no probes to compare for {declaration.name}. Run `probestore analyse` for a probing task."
        )
    entries, rest = index.narrow_cells(entries, where, declaration)
    if unknown := [name for name, wanted in rest.items() if wanted_values(name, wanted)]:
        raise UnknownNameError.among("dimension", unknown[0], declaration.dimension_names)
    rows = []
    # With no layer named, each model's best is chosen among all.
    for among in [[number] for number in dict.fromkeys(layers)] or [[]]:
        chosen = results.best_cells(index.narrow_cells(entries, {"layer": among}, declaration)[0])
        first, *others = (index.narrow_cells(chosen, {"model": model}, declaration)[0] for model in models)
        rivals = [other for own in others for other in own]
        results.warn_of_other_methods(first + rivals, declaration)
        rows += [row for entry in first for other in rivals for row in _rows(entry, other, declaration)]
    if not rows:
        raise ProbestoreError("These models share no corpus, language and pooling. Extract and analyse both alike.")
    table = pd.DataFrame(rows).drop(columns="seed_sd").rename(columns={"value": "difference"})
    return table.assign(p_holm=table.groupby("metric")["p"].transform(holm))


def _rows(entry: StoredCell, other: StoredCell, declaration: Declaration) -> Iterator[dict[str, Any]]:
    if entry.slot.without("model", "layer") != other.slot.without("model", "layer"):
        return
    place = {"task": declaration.name, **entry.slot.values, "split": "test"}
    place |= {"other_model": other.slot.model, "other_layer": other.slot.layer}
    for metric, ours, theirs in paired(entry, other):
        if not metric.startswith(tuple(baseline.prefix for baseline in BASELINES)):
            difference = ours - theirs
            scores = {"score": ours.value, "other_score": theirs.value, "p": difference.p_value}
            yield place | scores | difference.row(metric)
