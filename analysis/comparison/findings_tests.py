"""The paired tests behind the report's findings: every model against every other, each at its best layer.

`reports/` may not import `analysis/`, so `api.report` hands `compare_all_models` to the report as a function.

The *findings* are the tables of best scores at the top of the report. A stored result's `slot` is its key: model,
corpus, language, layer and so on. Each column of the key is a *dimension*. A `Declaration` is an analysis's description
of itself as data.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import pandas as pd

from probestore.analysis.comparison import pairing
from probestore.analysis.comparison.model_results import ModelResults
from probestore.analysis.comparison.paired_tests import run_paired_tests
from probestore.analysis.comparison.result_pair import ResultPair
from probestore.core.tasks.score_groups import ScoreGroup
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import FEATURE, MODEL, POOLING, PROBE
from probestore.store.records import StoredResult
from probestore.store.repository import Repository

_MOST_MODELS_FOR_EVERY_PAIR = 12  # Among more models, only the best is tested against each other one.


def compare_all_models(
    repository: Repository, declaration: Declaration, best: pd.DataFrame, metrics: Sequence[str]
) -> list[ScoreGroup]:
    """Split an analysis's best scores into groups that can be compared, and test the pairs of models in each.

    Parameters
    ----------
    repository, declaration
        The store, and the analysis whose results are tested.
    best
        The rows that `results --best` gives.
    metrics
        The metrics that may be tested, the preferred one first. Each group is tested in one of them.
    """
    panel = pairing.panel_dimension(declaration)  # What a table shows side by side, usually the language.
    # Scores in one group may differ in these. The free dimensions are the model, the layer and the pooling.
    within_a_group = (*pairing.FREE_DIMENSIONS, PROBE.name, panel)
    variants = pairing.varying_columns(
        best, [name for name in declaration.dimension_names if name not in within_a_group]
    )

    groups = []
    # Morphology has a score for each feature, such as Number. A reader looks among them all for what is significant, so
    # their tests are corrected together.
    for group_rows in pairing.split_rows(best, [name for name in variants if name != FEATURE.name]):
        rows = pairing.keep_one_probe(group_rows, declaration)  # A model may have several, such as `mlp` and `linear`.
        # Take the metric with the most scores. That is the preferred one, unless some of the models lack it.
        metric = max(metrics, key=rows["metric"].tolist().count)
        scores = rows[rows["metric"] == metric]
        # A metric that has several rows for one model and language cannot rank the models.
        if scores.empty or scores.filter([MODEL.name, panel, FEATURE.name]).duplicated().any():
            continue

        entries = pairing.results_behind(scores, repository.results(declaration.name))
        chosen_among = pairing.varying_columns(group_rows, [PROBE.name])
        if len({entry.slot.pooling for entry in entries}) > 1:
            chosen_among.insert(0, POOLING.name)
        groups.append(ScoreGroup(rows, metric, _test_all_pairs(entries, declaration, metric), variants, chosen_among))
    return groups


def _test_all_pairs(entries: Sequence[StoredResult], declaration: Declaration, metric: str) -> pd.DataFrame:
    """Test the models against each other at each place, such as a language, or a lone model against its baseline.

    All the p-values are corrected together, because a reader picks out the pairs to look at after seeing the test
    scores, such as the best model against the next. For the same reason, an untested pair counts in the correction.
    """
    is_lone_model = len({entry.slot.model for entry in entries}) == 1
    pairs: list[ResultPair] = []
    possible_pairs = 0
    for models in pairing.at_each_place(entries, declaration):
        probes = {model.first_result.slot.probe for model in models}
        ignored = [PROBE.name] if len(probes) > 1 else []
        labels = pairing.place_labels(models[0], *ignored)

        selected = [model.select(metric) for model in models]
        scores = [score for score in selected if score is not None]
        possible_pairs += math.comb(len(scores), 2)
        if is_lone_model:
            pairs += _pair_with_baselines(scores, labels)
        else:
            pairs += _pair_by_rank(scores, labels, declaration.metric(metric).lower_is_better)

    if not pairs:
        return pd.DataFrame()
    return run_paired_tests(pairs, declaration, family_size=possible_pairs, with_confounds=not is_lone_model)


def _pair_by_rank(scores: Sequence[ModelResults], labels: dict[str, Any], lower_is_better: bool) -> list[ResultPair]:
    """Return the pairs of models that can be compared, with the better first. Among many, only the best is paired."""
    ranked = sorted(scores, key=lambda score: score.estimate.value, reverse=not lower_is_better)
    if len(ranked) <= _MOST_MODELS_FOR_EVERY_PAIR:
        pairs = [ResultPair(better, worse, labels) for better, worse in combinations(ranked, 2)]
    else:
        pairs = [ResultPair(ranked[0], worse, labels) for worse in ranked[1:]]
    return [pair for pair in pairs if not pairing.why_not_comparable(pair)]


def _pair_with_baselines(scores: Sequence[ModelResults], labels: dict[str, Any]) -> Iterator[ResultPair]:
    """Pair each score's *terms*: the scores that its metric says to test, such as accuracy and a control's accuracy.

    The first two that are stored are taken. A score with fewer gives no pair.
    """
    for score in scores:
        declared_terms = [score.with_metric(name) for name in score.declaration.metric(score.metric).terms]
        terms = [term for term in declared_terms if term is not None]
        if len(terms) < 2:
            continue
        probe, baseline = terms[:2]
        # A metric such as selectivity is itself the difference, and was stored with its analysis's own interval.
        stored_difference = None if probe.metric == score.metric else score.estimate
        yield ResultPair(probe, baseline, labels | {"against": baseline.metric}, stored_difference)
