"""The paired tests behind the report's findings: of models, of their baselines, and of a training run's steps.

`reports/` may not import `analysis/`, so `api.report` hands `compare_all_models` to the report as a function.

The *findings* are the tables of best scores at the top of the report. A stored result's `slot` is its key: model,
corpus, language, layer and so on. Each column of the key is a *dimension*. A `Declaration` is an analysis's description
of itself as data. A *series* is the checkpoints of one training run.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import pandas as pd

from probestore.analysis.comparison import pairing
from probestore.analysis.comparison.model_results import ModelResults
from probestore.analysis.comparison.paired_tests import run_paired_tests
from probestore.analysis.comparison.result_pair import ResultPair
from probestore.core.tasks.score_groups import BASELINE, LAYERS, MODELS, STEPS, ScoreGroup
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import FEATURE, MODEL, PROBE
from probestore.store.records import StoredResult
from probestore.store.repository import Repository

_MOST_MODELS_FOR_EVERY_PAIR = 12  # Among more models, only the best is tested against each other one.


class _Place(NamedTuple):
    """The models' best scores at one place, such as a language, and the columns that name the place."""

    scores: list[ModelResults]
    labels: dict[str, Any]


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
        tests = _run_tests(entries, declaration, metric)
        has_other_probes = bool(pairing.varying_columns(group_rows, [PROBE.name]))
        groups.append(ScoreGroup(rows, metric, tests, variants, has_other_probes))
    return groups


def _run_tests(entries: Sequence[StoredResult], declaration: Declaration, metric: str) -> pd.DataFrame:
    """Run every kind of test, and correct the p-values of each family of tests together.

    A reader picks out the pairs to look at after seeing the test scores, such as the best model against the next, or a
    series's best step. So a pair that is not tested still counts in the correction.
    """
    places = list(_list_places(entries, declaration, metric))
    model_pairs: list[ResultPair] = []
    pairs_by_baseline: dict[str, list[ResultPair]] = {}
    step_pairs: list[ResultPair] = []
    layer_pairs: list[ResultPair] = []
    for scores, labels in places:
        runs = _group_by_series(scores)
        contenders = [_rank(run)[0] for run in runs]
        model_pairs += _pair_by_rank(contenders, labels)
        for pair in _pair_with_baselines(contenders, labels):
            pairs_by_baseline.setdefault(pair.second.metric, []).append(pair)
        for run in runs:
            ends = ResultPair(run[-1], run[0], labels)
            if len(run) > 1 and not pairing.why_not_comparable(ends):
                step_pairs.append(ends)
                layer_pairs += _pair_by_layer(ends)

    score_count = sum(len(place.scores) for place in places)
    possible_model_pairs = sum(math.comb(len(place.scores), 2) for place in places)
    families = [(MODELS, model_pairs, possible_model_pairs)]
    families += [(BASELINE, pairs, score_count) for pairs in pairs_by_baseline.values()]
    families += [(STEPS, step_pairs, len(step_pairs)), (LAYERS, layer_pairs, len(layer_pairs))]
    tables = []
    for kind, pairs, size in families:
        if pairs:
            table = run_paired_tests(pairs, declaration, family_size=size, with_confounds=kind in (MODELS, STEPS))
            tables.append(table.assign(test=kind))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _list_places(entries: Sequence[StoredResult], declaration: Declaration, metric: str) -> Iterator[_Place]:
    for models in pairing.at_each_place(entries, declaration):
        probes = {model.first_result.slot.probe for model in models}
        ignored = [PROBE.name] if len(probes) > 1 else []
        selected = [model.select(metric) for model in models]
        scores = [score for score in selected if score is not None]
        yield _Place(scores, pairing.place_labels(models[0], *ignored))


def _group_by_series(scores: Sequence[ModelResults]) -> list[list[ModelResults]]:
    """Return each series's checkpoints in the order of their steps, and each other model alone."""
    runs: dict[tuple[str, str], list[ModelResults]] = {}
    for score in sorted(scores, key=lambda score: score.lineage.step or 0):
        series = score.lineage.series
        runs.setdefault((series, "" if series else score.name), []).append(score)
    return list(runs.values())


def _rank(scores: Sequence[ModelResults]) -> list[ModelResults]:
    """Sort the scores with the best first. Equal ones keep their order, and those with no value come last."""

    def badness(score: ModelResults) -> float:
        value = score.estimate.value
        if math.isnan(value):
            return math.inf
        return value if score.declaration.metric(score.metric).lower_is_better else -value

    return sorted(scores, key=badness)


def _pair_by_rank(scores: Sequence[ModelResults], labels: dict[str, Any]) -> list[ResultPair]:
    """Return the pairs of models that can be compared, with the better first. Among many, only the best is paired."""
    ranked = _rank(scores)
    if len(ranked) <= _MOST_MODELS_FOR_EVERY_PAIR:
        pairs = [ResultPair(better, worse, labels) for better, worse in combinations(ranked, 2)]
    else:
        pairs = [ResultPair(ranked[0], worse, labels) for worse in ranked[1:]]
    return [pair for pair in pairs if not pairing.why_not_comparable(pair)]


def _pair_with_baselines(scores: Sequence[ModelResults], labels: dict[str, Any]) -> Iterator[ResultPair]:
    """Pair each score with the baselines that the findings set it against, if they have resamples."""
    for score in scores:
        declaration = score.declaration
        rows = score.members[0].rows
        values = {name: estimate.value for name, estimate in score.members[0].estimates.items()}
        values = dict(zip(rows["metric"], rows["value"], strict=True)) | values
        probe: ModelResults | None = score
        stored_difference = None
        if declaration.is_difference(score.metric):
            # A metric such as selectivity is itself the difference, and was stored with its analysis's own interval.
            probe = score.with_metric(declaration.metric(score.metric).terms[0])
            stored_difference = score.estimate
        for name in declaration.choose_baselines(score.metric, values):
            baseline = score.with_metric(name)
            if probe and baseline:
                yield ResultPair(probe, baseline, labels | {"against": name}, stored_difference)


def _pair_by_layer(ends: ResultPair) -> Iterator[ResultPair]:
    """Pair a series's last step with its first at each layer that both have, each with its best pooling there."""
    metric = ends.first.metric
    for layer in sorted(ends.first.layers & ends.second.layers):
        last = ends.first.select(metric, layer)
        first = ends.second.select(metric, layer)
        if last and first:
            yield ResultPair(last, first, ends.labels)
