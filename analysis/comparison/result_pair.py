"""A pair of scores to compare: their difference, and everything that could make the difference mislead.

A *result* (or *entry*) is a stored folder of scores. Its `slot` is its key (model, layer, pooling, probe and so on),
its `address` identifies it in the store, and its `notes` are facts kept beside its tables. For a single model,
`candidate_sets[0]` lists its results at every layer and pooling, and `best_by_rule[0]` reads the best of those.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from probestore.analysis.comparison.model_results import ModelResults, about_model
from probestore.core.tasks.estimates import Estimate
from probestore.declarations import score_warnings
from probestore.declarations.score_warnings import ScoreWarning
from probestore.store.query import find_comparability_warnings, ranking_metric
from probestore.store.records import StoredResult


@dataclass(frozen=True)
class ResultPair:
    """Two scores on the same test items: those of two models, of two layers, or of a probe and its baseline.

    Attributes
    ----------
    first, second
        Each has its score chosen already, by `ModelResults.select`.
    labels
        The columns that begin the pair's row in the table of tests, such as the task and the language.
    stored_difference
        The difference as the analysis stored it, with its own interval. If None, it is computed from the two scores.
    """

    first: ModelResults
    second: ModelResults
    labels: Mapping[str, Any] = field(default_factory=dict)
    stored_difference: Estimate | None = None

    @property
    def entries(self) -> list[StoredResult]:
        """The stored results behind both scores."""
        return [*self.first.entries, *self.second.entries]

    @property
    def is_against_baseline(self) -> bool:
        """Whether the second score is a baseline, which is stored as another metric of the same result."""
        return self.first.metric != self.second.metric

    @property
    def is_one_score(self) -> bool:
        """Whether both are the very same score, as when the best layer is the layer that it is compared with."""
        return not self.is_against_baseline and self.first.entries == self.second.entries

    def difference(self) -> Estimate:
        """Return the first score minus the second."""
        if self.stored_difference is not None:
            return self.stored_difference
        return self.first.estimate - self.second.estimate

    def warnings(self) -> list[ScoreWarning]:
        """Return the warnings about comparing the two: that they were run differently, or with a single seed."""
        warnings_by_address = find_comparability_warnings(self.entries, self.first.declaration)
        warnings = []
        for entry in self.entries:
            for warning in warnings_by_address[entry.result.address]:
                warnings.append(about_model(warning, entry.slot.model))
        if any(member.seeds == 1 for member in (*self.first.members, *self.second.members)):
            warnings.append(score_warnings.ONE_SEED.of())
        return warnings

    def confounds(self) -> list[str]:
        """Return, in words, what else two single models' runs differ in that could make one of them score higher."""
        return [*_confounds_in_runs(self.first, self.second), *_confounds_in_choice(self.first, self.second)]


def _confounds_in_runs(first: ModelResults, second: ModelResults) -> Iterator[str]:
    """Yield the differences in data, settings and probe between two models' best results."""
    first_best = _best_result(first)
    second_best = _best_result(second)
    codes = set()  # The kinds of warning that say how the two runs differ.
    settings: list[str] = []  # Each is written as `name=value`.
    for warnings in find_comparability_warnings([first_best, second_best], first.declaration).values():
        for warning in warnings:
            codes.add(warning.code)
            settings += warning.fields.get("settings", ())

    sizes_differ = first_best.notes.train_sentences != second_best.notes.train_sentences
    if score_warnings.OTHER_TRAIN.code in codes or sizes_differ:
        yield "training sets"
    # This warning means that dev or test differs. Scores with different test sets are never paired, so it is dev.
    if score_warnings.OTHER_TEST.code in codes:
        yield "dev sets"
    if any(not setting.startswith("seeds=") for setting in settings):  # More seeds favour neither model.
        yield "settings"
    if first_best.slot.probe != second_best.slot.probe:
        yield "probe"


def _confounds_in_choice(first: ModelResults, second: ModelResults) -> Iterator[str]:
    """Yield the differences in what two models' best results were chosen from, and how."""
    first_best = _best_result(first)
    second_best = _best_result(second)
    if not (_has_pooling_like(first, second_best) and _has_pooling_like(second, first_best)):
        yield "pooling"
    if first_best.result.version != second_best.result.version:
        yield "versions of the method"  # Two versions of the analysis's code gave the results.

    declaration = first.declaration
    if ranking_metric(first.candidate_sets[0], declaration) != ranking_metric(second.candidate_sets[0], declaration):
        yield "the score that chose the layer"
    # Layers beyond the shallower model's last do not count.
    shared_depth = min(_depth(first), _depth(second))
    if any(layer <= shared_depth for layer in first.layers ^ second.layers):
        yield "the layers that were analysed"


def _best_result(model: ModelResults) -> StoredResult:
    return model.best_by_rule[0].entry


def _has_pooling_like(model: ModelResults, other_best: StoredResult) -> bool:
    """Return whether a model was tried with the pooling of another model's best result, or has no choice of pooling."""
    if model.layers == {0} and _depth(model) == 0:
        return True  # A model behind a web API for embeddings has one layer, and does its own pooling.
    return any(
        entry.slot.pooling == other_best.slot.pooling or _pooling_role(entry) == _pooling_role(other_best)
        for entry in model.candidate_sets[0]
    )


def _pooling_role(entry: StoredResult) -> str:
    """Return a result's pooling, but `first` for a decoder's `last`, which plays the part of an encoder's `first`."""
    if entry.is_of_decoder and entry.slot.pooling == "last":
        return "first"
    return entry.slot.pooling


def _depth(model: ModelResults) -> int:
    """Return the number of the model's last layer or, if the results do not record it, of the last one analysed."""
    rows = model.best_by_rule[0].rows
    if "depth" in rows:
        return int(rows["depth"].max())
    return max(model.layers, default=0)
