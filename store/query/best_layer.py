"""The one rule for which result is shown: the layer and the pooling that are best on dev.

1. Each result has a rank, most often its task's own score on dev. A metric that a query names, or that a probing task's
   declaration is `chosen_by`, takes its place.
2. The highest wins. A tie goes to the most usual pooling and then the middle layer. With no dev score, the rank is the
   layer's number, so the last layer wins.
3. A last resort, or a pooling that only an earlier method analysed, is taken only if there is no other.
4. Folds choose their layers one by one, under one pooling.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from probestore.common.errors import ProbestoreError, listing
from probestore.common.spellings import metric_name
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Declaration
from probestore.declarations.score_warnings import ScoreWarning
from probestore.store.results import fold_layers
from probestore.store.results.result import SCORES, StoredResult

Curve = Sequence[StoredResult]  # Results that differ only in layer.
Candidates = Sequence[StoredResult]  # Results that differ only in layer and pooling.
Ranks = Mapping[str, float]  # By a result's address.


@dataclass(frozen=True)
class Choice:
    entry: StoredResult
    cautions: tuple[ScoreWarning, ...] = ()


def curves(entries: Iterable[StoredResult]) -> list[Curve]:
    return _differing_in(entries, "layer")


def candidates(entries: Iterable[StoredResult], each_pooling: bool = False) -> list[Candidates]:
    """Gather the results that one is chosen from. With `each_pooling`, every pooling keeps its own best layer."""
    return curves(entries) if each_pooling else _differing_in(entries, "layer", "pooling")


def _differing_in(entries: Iterable[StoredResult], *dimensions: str) -> list[Sequence[StoredResult]]:
    gathered: dict[str, list[StoredResult]] = {}
    for entry in sorted(entries, key=lambda entry: entry.slot.layer or 0):
        gathered.setdefault(entry.slot.without(*dimensions).digest, []).append(entry)
    return list(gathered.values())


def best_results(
    entries: Iterable[StoredResult], declaration: Declaration, each_pooling: bool = False
) -> list[StoredResult]:
    """Return the result that the rule chooses from each set of candidates. For folds, that of their commonest layer."""
    chosen = []
    for results in candidates(entries, each_pooling):
        metric = ranked_by(results, declaration)
        chosen.append(_best(results, _ranks(results, metric), metric)[0])
    return chosen


def by_rule(results: Candidates, declaration: Declaration) -> Choice:
    metric = ranked_by(results, declaration)
    entry, curve = _best(results, _ranks(results, metric), metric)
    return _choice(entry, curve, metric, declaration, score_warnings.decode(entry.notes.if_chosen))


def by_metric(results: Candidates, declaration: Declaration, metric: str) -> Choice | None:
    """Choose where `metric` is best on dev. Return None if it has no score on dev, or nothing else was scored."""
    wanted = metric_name(metric)
    is_loss = any(own.lower_is_better and metric_name(own.name) == wanted for own in declaration.metrics)
    ranks = {}
    for entry in results:
        on_dev = entry.notes.dev if wanted in entry.notes.dev else _on_dev(entry, declaration).rename(metric_name)
        if wanted in on_dev:
            ranks[entry.result.address] = -on_dev[wanted] if is_loss else on_dev[wanted]
    return _choice(*_best(results, ranks, wanted), wanted, declaration) if ranks else None


def by_ranks(results: Iterable[StoredResult], ranks: Ranks) -> StoredResult:
    """Choose by ranks that the caller has found, among the results that have one."""
    by_layer = sorted(results, key=lambda entry: entry.slot.layer or 0)
    best, _ = _best(by_layer, ranks, metric="")
    return best


def choose(results: Candidates, declaration: Declaration, metric: str = "") -> Choice:
    """By `metric` if one is named, which must then be possible."""
    choice = by_metric(results, declaration, metric) if metric else by_rule(results, declaration)
    if choice is None:
        place = listing(f"{name} {value}" for name, value in results[0].slot.without("layer").values.items())
        offered = listing(name for entry in results for name in _on_dev(entry, declaration).index)
        cure = f"Choose by one of: {offered}." if offered else "Leave out --by: it takes scores on both dev and test."
        if results[0].slot.layer is None:
            cure = "Leave out --by: these results are not kept layer by layer."
        raise ProbestoreError(f"{declaration.name} has no {metric} on dev to choose a layer by, for {place}. {cure}")
    return choice


def ranked_by(results: Candidates, declaration: Declaration) -> str:
    """Return the metric that chooses among these results, or "" if only their ranks are known."""
    if any(declaration.chosen_by in entry.notes.dev for entry in results):
        return declaration.chosen_by
    notes = max(results, key=lambda entry: (entry.result.version, entry.written)).notes
    # A probing task's results of an earlier method were ranked by selectivity, but noted their own score too.
    own_score = notes.recipe.get("metric")
    return own_score if own_score in notes.dev else notes.ranked_by


def _ranks(results: Candidates, metric: str) -> Ranks:
    """Take all results by one metric where they allow it, since they may have been ranked by several."""
    on_dev = {entry.result.address: entry.notes.dev[metric] for entry in results if metric in entry.notes.dev}
    return on_dev or {entry.result.address: entry.notes.rank for entry in results}


def _best(results: Candidates, ranks: Ranks, metric: str) -> tuple[StoredResult, Curve]:
    """Return the best of the results that have a rank, and all those of its pooling."""
    ranked = _eligible([entry for entry in results if entry.result.address in ranks])
    best = _highest(ranked, ranks)
    noted = [entry for entry in ranked if metric in entry.notes.dev_by_fold]
    if noted:
        best = fold_layers.commonest(fold_layers.chosen_by_folds(_pooling_of_folds(noted, metric), metric))
    return best, [entry for entry in results if entry.slot.pooling == best.slot.pooling]


def _highest(results: Candidates, ranks: Ranks) -> StoredResult:
    """Return the result with the highest rank: in a tie, that of the most usual pooling and its middle layer.

    Dev often ties at its ceiling over many layers. The lowest of those is the likeliest to be there by luck.
    """
    top = max(sorted(results, key=_pooling_order), key=lambda entry: ranks[entry.result.address])
    curve = [entry for entry in results if entry.slot.pooling == top.slot.pooling]
    tied = [entry for entry in curve if ranks[entry.result.address] == ranks[top.result.address]]
    return tied[(len(tied) - 1) // 2] if tied else top  # A rank that is NaN ties with nothing.


def _pooling_of_folds(results: Candidates, metric: str) -> Curve:
    """Return the curve of the pooling that is best on dev, whichever fold's dev is left out, or else the most usual.

    One fold's dev is another's test, so a choice that rested on any one of them would flatter that other fold.
    """
    by_pooling = sorted(curves(results), key=lambda curve: _pooling_order(curve[0]))
    by_fold = np.array([np.max([entry.notes.dev_by_fold[metric] for entry in curve], axis=0) for curve in by_pooling])
    without_each = by_fold.sum(1, keepdims=True) - by_fold
    return by_pooling[without_each.round(9).argmax(0).min()]


def _eligible(results: Candidates) -> list[StoredResult]:
    newest = max(entry.result.version for entry in results)
    current = [entry for entry in results if entry.result.version == newest]
    if all(entry.notes.is_last_resort for entry in current):
        return current
    poolings = {entry.slot.pooling for entry in current if not entry.notes.is_last_resort}
    return [entry for entry in results if entry.slot.pooling in poolings and not entry.notes.is_last_resort]


def _pooling_order(entry: StoredResult) -> tuple[int, str]:
    """Only a decoder's last subword has seen the rest, and only an encoder's first token is meant to sum them up."""
    usual = ("mean", "last", "first") if entry.is_of_decoder else ("mean", "first", "last")
    pooling = entry.slot.pooling
    return usual.index(pooling) if pooling in usual else len(usual), pooling


def _choice(
    entry: StoredResult, curve: Curve, metric: str, declaration: Declaration, found: Sequence[ScoreWarning] = ()
) -> Choice:
    """Return `entry` with what must be said of choosing it or, where folds chose several layers, their mixture."""
    is_current = entry.result.version == declaration.version
    if is_current and any(other.result.version < declaration.version for other in curve):
        found = [*found, score_warnings.MIXED_METHODS.of(command=declaration.rerun)]
    if not entry.notes.dev_by_fold or len(curve) == 1:
        return Choice(entry, tuple(found))
    chosen = fold_layers.chosen_by_folds(curve, metric)
    if chosen and (standing := fold_layers.standing_for(chosen)):
        return Choice(standing, tuple(found))
    return Choice(entry, (*found, score_warnings.CHOSEN_ACROSS_FOLDS.of()))


def _on_dev(entry: StoredResult, declaration: Declaration) -> pd.Series:
    """By metric, the scores that a layer may be chosen on. No layer is chosen on the split that it is scored on."""
    rows = entry.read(SCORES)
    if "split" not in rows or entry.notes.split != "test" or entry.slot.layer is None:
        return pd.Series()
    rows = rows[rows["split"] == "dev"]
    if (source := declaration.source) and "language" in rows:
        rows = rows[rows["language"] == entry.slot.values[source]]
    # A metric with several rows is a breakdown, such as by label.
    return rows.drop_duplicates("metric", keep=False).set_index("metric")["value"].dropna()
