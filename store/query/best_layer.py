"""Choose the best layer and pooling among an analysis's results. Every query and report uses this one rule.

1. Each result has a "rank": not a position, but a number to maximise, most often its task's score on dev. A metric that
   the query names, or that a probing task's declaration gives as `chosen_by`, takes the place of the rank.
2. The highest wins. A tie goes to the most usual pooling, and then to the middle layer. With no score on dev, the rank
   is the layer's number, so the last layer wins.
3. A result that is marked as a last resort (say, because its layer's vectors are all the same), or whose pooling only
   an earlier version of the analysis scored, is taken only if there is no other.
4. In cross-validation each fold chooses its own layer, but all use one pooling.

A result is the stored scores of one model, language, layer and pooling, which its slot names. Its address identifies
it, and its notes hold its rank and its scores on dev (`dev`, and `dev_by_fold` in cross-validation).

A declaration is what an analysis says about itself, such as its metrics. "Method" means the analysis's way of scoring,
and a "version" here is always the method's, never a model's.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.spellings import normalise_metric_name
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Declaration
from probestore.declarations.score_warnings import ScoreWarning
from probestore.store.results import fold_layers
from probestore.store.results.result import SCORES, StoredResult

Curve = Sequence[StoredResult]  # Results that differ only in layer, from the lowest layer up.
Candidates = Sequence[StoredResult]  # Results that differ only in layer and pooling, from the lowest layer up.
Ranks = Mapping[str, float]  # By a result's address. The highest is the best.

# Poolings, the most usual first. "last" comes before "first" in a decoder, where only the last subword has seen the
# rest of the text. In an encoder it is the first token that is meant to sum the text up.
_ENCODER_POOLINGS = ("mean", "first", "last")
_DECODER_POOLINGS = ("mean", "last", "first")
_DECIMALS_IN_A_TIE = 9  # Sums of scores are rounded to this many, so that floating-point error breaks no tie.


@dataclass(frozen=True)
class Choice:
    """The result that was chosen as the best, with any warnings about that choice."""

    entry: StoredResult
    warnings: tuple[ScoreWarning, ...] = ()


def group_into_curves(entries: Iterable[StoredResult]) -> list[Curve]:
    """Sort results into lists whose members differ only in layer."""
    return _group_ignoring(entries, "layer")


def group_candidates(entries: Iterable[StoredResult], each_pooling: bool = False) -> list[Candidates]:
    """Sort results into the lists from which one each is chosen. With `each_pooling`, each pooling has a list."""
    if each_pooling:
        return group_into_curves(entries)
    return _group_ignoring(entries, "layer", "pooling")


def _group_ignoring(entries: Iterable[StoredResult], *dimensions: str) -> list[Sequence[StoredResult]]:
    """Sort results into lists whose members differ only in `dimensions`. Each list is in order of layer."""
    by_slot: dict[str, list[StoredResult]] = {}
    for entry in _sort_by_layer(entries):
        by_slot.setdefault(entry.slot.without(*dimensions).digest, []).append(entry)
    return list(by_slot.values())


def _sort_by_layer(entries: Iterable[StoredResult]) -> list[StoredResult]:
    return sorted(entries, key=lambda entry: entry.slot.layer or 0)


def best_results(
    entries: Iterable[StoredResult], declaration: Declaration, each_pooling: bool = False
) -> list[StoredResult]:
    """Return the best result of each list of candidates. For folds, that is the layer that most of them chose."""
    winners = []
    for results in group_candidates(entries, each_pooling):
        metric = ranking_metric(results, declaration)
        winners.append(_find_best(results, _ranks(results, metric), metric))
    return winners


def choose_by_rule(results: Candidates, declaration: Declaration) -> Choice:
    """Choose the best result by the task's own rule."""
    metric = ranking_metric(results, declaration)
    best = _find_best(results, _ranks(results, metric), metric)
    # `if_chosen` holds the warnings that apply only if this result is the best.
    return _make_choice(best, results, metric, declaration, score_warnings.decode(best.notes.if_chosen))


def choose_by_metric(results: Candidates, declaration: Declaration, metric: str) -> Choice | None:
    """Choose the result whose `metric` is best on dev. Return None if none has it on dev, or only dev was scored."""
    metric = normalise_metric_name(metric)
    is_loss = any(
        declared.lower_is_better and normalise_metric_name(declared.name) == metric for declared in declaration.metrics
    )
    ranks = {}
    for entry in results:
        dev_scores: Any = entry.notes.dev
        if metric not in dev_scores:
            dev_scores = _read_dev_scores(entry, declaration).rename(normalise_metric_name)
        if metric in dev_scores:
            ranks[entry.result.address] = -dev_scores[metric] if is_loss else dev_scores[metric]
    if not ranks:
        return None
    return _make_choice(_find_best(results, ranks, metric), results, metric, declaration)


def choose_by_ranks(results: Iterable[StoredResult], ranks: Ranks) -> StoredResult:
    """Choose the best result by ranks that the caller has computed, among the results that have one."""
    return _find_best(_sort_by_layer(results), ranks, metric="")


def choose(results: Candidates, declaration: Declaration, metric: str = "") -> Choice:
    """Choose the best result by `metric`, or by the task's rule if none is named. Raise if `metric` cannot choose."""
    if not metric:
        return choose_by_rule(results, declaration)
    choice = choose_by_metric(results, declaration, metric)
    if choice is None:
        raise _unusable_metric_error(results, declaration, metric)
    return choice


def _unusable_metric_error(results: Candidates, declaration: Declaration, metric: str) -> ProbestoreError:
    """Return the error for a `--by` metric that has no score on dev, which names any metrics that do."""
    slot = results[0].slot
    subject = join_names(f"{name} {value}" for name, value in slot.without("layer").values.items())
    usable_metrics: list[str] = []
    for entry in results:
        usable_metrics.extend(_read_dev_scores(entry, declaration).index)
    if slot.layer is None:
        remedy = "Leave out --by: these results are not kept layer by layer."
    elif usable_metrics:
        remedy = f"Choose by one of: {join_names(usable_metrics)}."
    else:
        remedy = "Leave out --by: it takes scores on both dev and test."
    return ProbestoreError(f"{declaration.name} has no {metric} on dev to choose a layer by, for {subject}. {remedy}")


def ranking_metric(results: Candidates, declaration: Declaration) -> str:
    """Return the metric by which the task's rule chooses among these results, or "" if only their ranks are known."""
    if any(declaration.chosen_by in entry.notes.dev for entry in results):
        return declaration.chosen_by
    newest = max(results, key=lambda entry: (entry.result.version, entry.written))
    # `recipe` holds the settings of training, and `ranked_by` names the metric of the stored rank. Results from an
    # earlier version of probing are ranked by selectivity, but have the task's score on dev too, which is preferred.
    task_metric = newest.notes.recipe.get("metric")
    return task_metric if task_metric in newest.notes.dev else newest.notes.ranked_by


def _ranks(results: Candidates, metric: str) -> Ranks:
    """Return the results' scores on dev in `metric` or, if none has that, their stored ranks.

    The scores are preferred because the stored ranks of different runs may come from different metrics.
    """
    dev_scores = {entry.result.address: entry.notes.dev[metric] for entry in results if metric in entry.notes.dev}
    if dev_scores:
        return dev_scores
    return {entry.result.address: entry.notes.rank for entry in results}


def _find_best(results: Candidates, ranks: Ranks, metric: str) -> StoredResult:
    """Apply rules 2 to 4 to the results that have a rank."""
    eligible = _keep_eligible([entry for entry in results if entry.result.address in ranks])
    cross_validated = [entry for entry in eligible if metric in entry.notes.dev_by_fold]
    if not cross_validated:
        return _highest_ranked(eligible, ranks)
    curve = _choose_pooling_for_folds(cross_validated, metric)
    return fold_layers.most_common(fold_layers.choose_for_each_fold(curve, metric))


def _keep_eligible(results: Candidates) -> list[StoredResult]:
    """Apply rule 3: drop last resorts, and poolings that the newest version of the method has not analysed."""
    newest_version = max(entry.result.version for entry in results)
    newest = [entry for entry in results if entry.result.version == newest_version]
    if all(entry.notes.is_last_resort for entry in newest):
        return newest
    poolings = {entry.slot.pooling for entry in newest if not entry.notes.is_last_resort}
    return [entry for entry in results if entry.slot.pooling in poolings and not entry.notes.is_last_resort]


def _highest_ranked(results: Candidates, ranks: Ranks) -> StoredResult:
    """Return the result with the highest rank. A tie goes to the most usual pooling, and then to the middle layer.

    Scores on dev often tie at their ceiling over many layers. The lowest of those is the likeliest to be there by luck.
    """
    usual_pooling_first = sorted(results, key=_pooling_order)
    top = max(usual_pooling_first, key=lambda entry: ranks[entry.result.address])
    top_rank = ranks[top.result.address]
    tied = [entry for entry in _curve_of(top, results) if ranks[entry.result.address] == top_rank]
    if not tied:  # A rank that is NaN ties with nothing, not even itself.
        return top
    return tied[(len(tied) - 1) // 2]


def _curve_of(member: StoredResult, results: Candidates) -> Curve:
    """Return the results that have the same pooling as `member`."""
    return [entry for entry in results if entry.slot.pooling == member.slot.pooling]


def _choose_pooling_for_folds(results: Candidates, metric: str) -> Curve:
    """Return the curve of the one pooling that all folds will use.

    The best pooling on dev is found with each fold left out in turn, and the most usual of those winners is taken.
    One fold's dev is another's test, so a choice that rested on any single fold would flatter that other fold.
    """
    pooling_curves = sorted(group_into_curves(results), key=lambda curve: _pooling_order(curve[0]))
    best_by_pooling = []
    for curve in pooling_curves:
        scores = [entry.notes.dev_by_fold[metric] for entry in curve]  # (layer, fold)
        best_by_pooling.append(np.max(scores, axis=0))
    best_scores = np.array(best_by_pooling)  # (pooling, fold)
    totals_without_fold = best_scores.sum(axis=1, keepdims=True) - best_scores
    winner_without_fold = totals_without_fold.round(_DECIMALS_IN_A_TIE).argmax(axis=0)
    return pooling_curves[winner_without_fold.min()]  # The lowest index is the most usual pooling.


def _pooling_order(entry: StoredResult) -> tuple[int, str]:
    """Return a sort key that puts the most usual pooling first, and any unusual ones last, by name."""
    usual = _DECODER_POOLINGS if entry.is_of_decoder else _ENCODER_POOLINGS
    pooling = entry.slot.pooling
    if pooling in usual:
        return usual.index(pooling), pooling
    return len(usual), pooling


def _make_choice(
    best: StoredResult,
    results: Candidates,
    metric: str,
    declaration: Declaration,
    warnings: Sequence[ScoreWarning] = (),
) -> Choice:
    """Return `best` with the warnings about choosing it.

    If folds chose different layers, give the stored scores that take each fold at its own layer. If those are not
    stored, give `best` with a warning.
    """
    curve = _curve_of(best, results)
    warnings = tuple(warnings)
    has_current_method = best.result.version == declaration.version
    if has_current_method and any(other.result.version < declaration.version for other in curve):
        warnings += (score_warnings.MIXED_METHODS.of(command=declaration.rerun_command),)
    if not best.notes.dev_by_fold or len(curve) == 1:
        return Choice(best, warnings)
    fold_choices = fold_layers.choose_for_each_fold(curve, metric)
    representative = fold_layers.find_representative(fold_choices) if fold_choices else None
    if representative:
        return Choice(representative, warnings)
    return Choice(best, (*warnings, score_warnings.CHOSEN_ACROSS_FOLDS.of()))


def _read_dev_scores(entry: StoredResult, declaration: Declaration) -> pd.Series:
    """Read, by metric, the scores on dev by which a result's layer may be chosen.

    There are none unless the result's main split is test, since no layer is chosen on the split that it is scored on.
    """
    rows = entry.read(SCORES)
    if "split" not in rows or entry.notes.split != "test" or entry.slot.layer is None:
        return pd.Series()
    rows = rows[rows["split"] == "dev"]
    if declaration.source and "language" in rows:  # `source` is set for cross-lingual transfer.
        # It names the column of the language trained on, and only that language's dev may choose.
        rows = rows[rows["language"] == entry.slot.values[declaration.source]]
    # A metric with several rows is a breakdown, such as by label, and cannot choose.
    rows = rows.drop_duplicates("metric", keep=False)
    return rows.set_index("metric")["value"].dropna()
