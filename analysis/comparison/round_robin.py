"""Every model against every other, each as `--best` shows it. The report's findings rest on these."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import Any

import pandas as pd

from probestore.analysis import resamples
from probestore.analysis.comparison import contests, differences
from probestore.analysis.comparison.questions import corrected_table
from probestore.analysis.comparison.sides import Entrant, Side, Team
from probestore.common.errors import ProbestoreError
from probestore.core.tasks.metrics import holm
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Declaration
from probestore.store.query import candidates, ranked_by, unlike_runs
from probestore.store.records import StoredResult

_MOST_FOR_EVERY_PAIR = 12  # Among more models, only the best meets each other one.


def round_robin(entries: Sequence[StoredResult], declaration: Declaration, metric: str) -> pd.DataFrame:
    """As `compare` gives it, with the better side first. `unlike` says what else the two sides differ in.

    A lone model meets its baseline instead. p-values are corrected over all the rows, since the test scores decide
    which of them a reader looks at.
    """
    places: dict[str, list[Entrant]] = {}
    for cells in candidates(entry for entry in entries if resamples.DRAWS in entry.tables):
        place = cells[0].slot.without("model", "layer", "pooling", "probe")
        places.setdefault(place.digest, []).append(Entrant(cells, declaration))
    meet = _with_baselines if len({entry.slot.model for entry in entries}) == 1 else _in_pairs
    rows, pairs = [], 0
    for entrants in places.values():
        place = contests.place_of(Team("", entrants))
        if len({own.cells[0].slot.probe for own in entrants}) > 1:
            place = place.without("probe")
        shared = {"task": declaration.name, **place.values, "split": entrants[0].cells[0].notes.split or None}
        sides = [(own, side) for own in entrants if (side := Team(own.model, [own]).side(metric))]
        rows += [shared | row for row in meet(sides, declaration)]
        pairs += math.comb(len(sides), 2)
    if not rows:
        return pd.DataFrame()
    table = corrected_table(rows, declaration)
    # A pair that was not tested still counts, as one with no sign of a difference.
    untested = [1.0] * max(0, pairs - len(rows))
    return table.assign(p_holm=holm([*table["p"], *untested])[: len(table)])


def _in_pairs(sides: Sequence[tuple[Entrant, Side]], declaration: Declaration) -> Iterator[dict[str, Any]]:
    if not sides:
        return
    lowest_first = declaration.metric(sides[0][1].metric).lower_is_better
    ranked = sorted(sides, key=lambda own: own[1].estimate.value, reverse=not lowest_first)
    pairs = combinations(ranked, 2) if len(ranked) <= _MOST_FOR_EVERY_PAIR else product(ranked[:1], ranked[1:])
    for (one, ours), (other, theirs) in pairs:
        try:
            row = differences.row(ours, theirs, declaration)
        except ProbestoreError:  # They were scored on other text, or in another metric, and so have no pairs.
            continue
        yield row | {"unlike": score_warnings.SEPARATOR.join(dict.fromkeys(_unlike(one, other, declaration)))}


def _with_baselines(sides: Sequence[tuple[Entrant, Side]], declaration: Declaration) -> Iterator[dict[str, Any]]:
    for _, side in sides:
        terms = [own for name in declaration.metric(side.metric).terms if (own := side.with_metric(name))]
        if len(terms) >= 2:
            # A difference that is stored has its analysis's own interval.
            gap = None if terms[0].metric == side.metric else side.estimate
            yield {"against": terms[1].metric} | differences.row(terms[0], terms[1], declaration, gap)


def _unlike(one: Entrant, other: Entrant, declaration: Declaration) -> Iterator[str]:
    """All but the models themselves that could make one score higher."""
    ours, theirs = one.usual.entry, other.usual.entry
    found = [caution for own in unlike_runs([ours, theirs], declaration).values() for caution in own]
    codes = {caution.code for caution in found}
    if score_warnings.OTHER_TRAIN.code in codes or ours.notes.train_sentences != theirs.notes.train_sentences:
        yield "training sets"
    if score_warnings.OTHER_TEST.code in codes:
        yield "dev sets"
    settings = (own for caution in found for own in caution.fields.get("settings", ()))
    if any(not own.startswith("seeds=") for own in settings):  # More seeds favour neither side.
        yield "settings"
    if ours.slot.probe != theirs.slot.probe:
        yield "probe"
    if not (_has_pooling_like(one, theirs) and _has_pooling_like(other, ours)):
        yield "pooling"
    if ours.result.version != theirs.result.version:
        yield "versions of the method"
    if ranked_by(one.cells, declaration) != ranked_by(other.cells, declaration):
        yield "the score that chose the layer"
    depth = min(_depth(one), _depth(other))
    if {layer for layer in one.layers if layer <= depth} != {layer for layer in other.layers if layer <= depth}:
        yield "the layers that were analysed"


def _has_pooling_like(entrant: Entrant, chosen: StoredResult) -> bool:
    """Return whether a model was tried with the pooling that another one is shown with, or has no choice of any."""

    def role(entry: StoredResult) -> str:
        """A decoder's `last` does the work of an encoder's `first`."""
        return "first" if entry.is_of_decoder and entry.slot.pooling == "last" else entry.slot.pooling

    has_one_layer = entrant.layers == [0] and not _depth(entrant)  # As a service has, with its own pooling.
    return has_one_layer or any(
        role(own) == role(chosen) or own.slot.pooling == chosen.slot.pooling for own in entrant.cells
    )


def _depth(entrant: Entrant) -> int:
    rows = entrant.usual.rows
    return int(rows["depth"].max()) if "depth" in rows else max(entrant.layers, default=0)
