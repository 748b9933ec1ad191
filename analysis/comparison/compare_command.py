"""The `compare` command: turns what the user asked for into pairs of scores, and has them tested.

`api.compare` calls this. `pairing.py` says which results can be compared, and `paired_tests.py` makes the table.

- A *result* (or *entry*) is a stored folder of scores. It can be tested only if it keeps its bootstrap resamples.
- Its `slot` is its key: model, corpus, language, layer and so on.
- Its *place* is that key without the model, layer and pooling.
- A `Declaration` is an analysis's description of itself as data.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product
from typing import Any

import pandas as pd

from probestore.analysis import resamples
from probestore.analysis.comparison import pairing
from probestore.analysis.comparison.model_results import ModelResults, ResultReader, layers_of
from probestore.analysis.comparison.paired_tests import run_paired_tests
from probestore.analysis.comparison.result_pair import ResultPair
from probestore.common.errors import ProbestoreError, UnknownNameError, join_names
from probestore.common.spellings import normalise_metric_name
from probestore.core.tasks.baselines import BASELINES
from probestore.declarations.declaration import Declaration
from probestore.store.query import accepted_values, group_candidates, has_condition, warn_of_other_methods
from probestore.store.records import StoredResult
from probestore.store.repository import Repository

# The kinds that a run's settings can give a model: general-purpose, or made for one community's languages. As a
# `--model`, each stands for the mean of the models of that kind.
_MODEL_KINDS = ("general", "community")
_NEEDS_TWO_MODELS = (
    "A comparison needs two models. Give --model twice, a series with results at two steps, or --against. "
    "If a model has its series's name, 'NAME/*' is the series."
)


@dataclass(frozen=True)
class Question:
    """What the user asked `compare` for.

    Attributes
    ----------
    models
        Names of models, of series (the checkpoints of a training run) or of kinds of model. Without `against`, the
        first is compared with each other one.
    metrics
        Each is taken at the layer where it is itself best on dev. If empty, the analysis's leading metrics are
        compared, all at the layer that `results --best` shows.
    layers
        The layers to compare at. If empty, each model is taken at its best.
    every_layer
        Whether to compare at every layer that both models have.
    against
        Compare each model with one of its own layers (`layer:0`) or baselines (`lookup`), not with another model.
    """

    models: Sequence[str]
    metrics: Sequence[str]
    layers: Sequence[int]
    every_layer: bool = False
    against: str = ""

    @property
    def against_layer(self) -> int | None:
        """The layer that `against` names, if it names one."""
        match = re.fullmatch(r"\s*layer\s*[:= ]\s*(\d+)\s*", self.against, re.IGNORECASE)
        return int(match[1]) if match else None

    @property
    def baseline_prefix(self) -> str:
        """The prefix of the baseline's metrics, as in `lookup_accuracy`, or "" if `against` names no baseline."""
        if not self.against or self.against_layer is not None:
            return ""
        name = normalise_metric_name(self.against)
        prefixes = {baseline.name: baseline.prefix for baseline in BASELINES}
        return prefixes.get(name, f"{name}_")


def compare(repository: Repository, task: str, question: Question, where: Mapping[str, Any]) -> pd.DataFrame:
    """Return the table of paired tests that answers `question`. `where` narrows the results, as by language."""
    if not _may_name_a_pair(repository, question):
        raise ProbestoreError(_NEEDS_TWO_MODELS)
    declaration, where = repository.resolve_query(task, where)
    entries = _read_results(repository, declaration, where)

    model_pairs = _pair_models(repository, entries, question, declaration)
    if not model_pairs:  # As when both `--model` flags spell the name of one model.
        raise ProbestoreError(_NEEDS_TWO_MODELS)
    _check_layers(repository, _distinct(chain.from_iterable(model_pairs)), question, declaration)
    for models in model_pairs:
        _refuse_unlike_scoring(models)

    each_pooling = has_condition(where, "pooling")
    placed_pairs: list[list[ModelResults]] = []
    for models in model_pairs:
        placed_pairs += pairing.at_shared_places(models, each_pooling)
    if not placed_pairs:
        may_differ = ("model", "layer") if each_pooling else pairing.FREE_DIMENSIONS
        must_agree = join_names(name for name in entries[0].slot.values if name not in may_differ)
        raise ProbestoreError(f"These models share no {must_agree}. Extract and analyse both alike.")

    metrics = _choose_metrics(repository, [first for first, _ in placed_pairs], question, declaration)
    pairs: list[ResultPair] = []
    for first, second in placed_pairs:
        pairs += _pair_scores(first, second, metrics, question)
    if not pairs:
        raise ProbestoreError(
            f"No layer has {join_names(metrics)} on both sides. Check --layers, or extract and analyse both alike."
        )
    return run_paired_tests(pairs, declaration)


def _refuse_unlike_scoring(models: Sequence[ModelResults]) -> None:
    """Raise if some models' bits are a likelihood, and others' a pseudo-likelihood."""
    scoring_by_model = {model.name: model.first_result.slot.own.get("scoring") for model in models}
    if len(set(scoring_by_model.values())) > 1:
        kinds = join_names(f"{name} is {scoring}" for name, scoring in scoring_by_model.items())
        raise ProbestoreError(
            f"A masked model's pseudo-likelihood cannot be compared with a causal model's likelihood: {kinds}. "
            "Name models of one kind."
        )


def _may_name_a_pair(repository: Repository, question: Question) -> bool:
    """Return whether the question could ask for two scores, as far as can be told without reading any result."""
    if question.against:
        return True
    if not question.models:
        return repository.versions.has_series
    # `members` lists the models that a series or a glob stands for, and none for the name of one model.
    names_a_series = any(repository.members(name) for name in question.models)
    return names_a_series or len(set(question.models)) > 1


def _read_results(repository: Repository, declaration: Declaration, where: Mapping[str, Any]) -> list[StoredResult]:
    """Return the results that match `where` and keep resamples. Raise if there are none."""
    # `unmatched` has the conditions that name no column of the results' keys.
    entries, unmatched = repository.select_scores(declaration, where)
    # A condition that lists no values narrows nothing, so it is no mistake.
    unknown = [name for name, values in unmatched.items() if accepted_values(name, values)]
    if unknown:
        dimensions = chain.from_iterable(entry.slot.values for entry in entries)
        raise UnknownNameError.with_choices("dimension", unknown[0], dimensions)

    usable = pairing.with_resamples(entries)
    # Results that an earlier version of the analysis stored with no table of resamples (`DRAWS`).
    outdated = [
        entry for entry in entries if resamples.DRAWS not in entry.tables and entry.result.version < declaration.version
    ]
    if not usable:
        remedy = (
            f"Run `probestore {declaration.rerun_command}` again."
            if outdated
            else "`results` gives each score's interval."
        )
        raise ProbestoreError(f"These {declaration.name} results keep no resamples to compare in pairs. {remedy}")
    warn_of_other_methods(outdated, declaration)  # A "method" here is a version of the analysis.
    return usable


def _pair_models(
    repository: Repository, entries: Sequence[StoredResult], question: Question, declaration: Declaration
) -> list[Sequence[ModelResults]]:
    """Return the two models of each comparison. With `--against`, each model is paired with itself."""
    if question.models:
        named = [_find_models(repository, entries, name, declaration) for name in question.models]
    elif question.against:
        named = [pairing.group_by_model(entries, declaration)]
    else:
        checkpoints = [entry for entry in entries if entry.lineage.series]
        named = [pairing.group_by_model(checkpoints, declaration)]

    if question.against:
        return [(model, model) for model in _distinct(chain.from_iterable(named))]
    return pairing.pair_named_models(named)


def _distinct(models: Iterable[ModelResults]) -> list[ModelResults]:
    return list({model.name: model for model in models}.values())


def _find_models(
    repository: Repository, entries: Sequence[StoredResult], name: str, declaration: Declaration
) -> list[ModelResults]:
    """Return what one `--model` means among `entries`. Raise if it matches none.

    If the model has results only outside `entries`, such as in another language, the error says so.
    """
    try:
        return _resolve_model_name(repository, entries, name, declaration)
    except UnknownNameError:
        stored = _resolve_model_name(repository, repository.scores(declaration.name), name, declaration)
        raise UnknownNameError(
            f"{stored[0].name} has {declaration.name} results, but none that can be compared with this corpus, "
            "language and pooling, and this size of train. Name fewer of those, or extract and analyse what it lacks."
        ) from None


def _resolve_model_name(
    repository: Repository, entries: Sequence[StoredResult], name: str, declaration: Declaration
) -> list[ModelResults]:
    """Return the results of a stored model, of each checkpoint of a series or, failing those, of a kind of model."""
    try:
        matching, _ = repository.narrow_results(list(entries), {"model": name}, declaration)
        return pairing.group_by_model(matching, declaration)
    except UnknownNameError:
        kind = str(name).strip().lower().removesuffix("-centred")
        if kind not in _MODEL_KINDS:
            raise

    every_model = ModelResults(kind, group_candidates(entries), declaration)
    of_kind = []
    for results, best in zip(every_model.candidate_sets, every_model.best_by_rule, strict=True):
        if _counts_as_kind(best, kind):
            of_kind.append(results)
    if not of_kind:
        trained = " that was trained on one of these languages" if kind == "community" else ""
        raise ProbestoreError(
            f"There are no {declaration.name} results of a {kind} model{trained}. A study's [model.NAME] table gives "
            "a model its `kind` and `languages`; extract and analyse again after changing it."
        )
    return [replace(every_model, candidate_sets=of_kind)]


def _counts_as_kind(result: ResultReader, kind: str) -> bool:
    """Return whether a result counts towards the mean of a kind of model.

    A community-centred model counts only for a language that it was trained on, or if its languages are not known.
    """
    if result.values("model_kind") != {kind}:
        return False
    coverage = result.values("coverage")  # "seen" if the model was trained on the language.
    return kind == "general" or not coverage or "seen" in coverage


def _check_layers(
    repository: Repository, models: Sequence[ModelResults], question: Question, declaration: Declaration
) -> None:
    """Raise if the question names a layer that a model has no results for, or compares a layer only with itself."""
    if set(question.layers) == {question.against_layer}:
        raise ProbestoreError(f"Layer {question.against_layer} would meet itself. Name other --layers.")
    named_layers = list(question.layers)
    if question.against_layer is not None:
        named_layers.append(question.against_layer)

    for model in models:
        stored_layers = sorted(layers_of(list(chain.from_iterable(model.candidate_sets))))
        if not stored_layers and (named_layers or question.every_layer):
            raise ProbestoreError(f"{declaration.name} results have no layers, so name none.")
        for layer in named_layers:
            repository.resolve("layer", layer, stored_layers)  # Raises if the layer is not among those.


def _choose_metrics(
    repository: Repository, models: Sequence[ModelResults], question: Question, declaration: Declaration
) -> list[str]:
    """Return the metrics to compare. Raise if one that was asked for lacks resamples, or lacks the baseline."""
    best_results = list(chain.from_iterable(model.best_by_rule for model in models))
    resampled = list(dict.fromkeys(chain.from_iterable(result.estimates for result in best_results)))
    scored = sorted(set(chain.from_iterable(result.values("metric") for result in best_results)))
    rerun_hint = ""
    if any(result.entry.result.version < declaration.version for result in best_results):
        rerun_hint = f" `probestore {declaration.rerun_command}` adds more to results of an earlier method."

    asked = list(dict.fromkeys(repository.resolve("metric", name, scored) for name in question.metrics))
    for name in asked:
        if name not in resampled:
            raise ProbestoreError(
                f"{name} keeps no resamples to compare in pairs. These do: {join_names(resampled)}.{rerun_hint}"
            )
    metrics = asked or declaration.compared(resampled)  # `compared` picks those that the analysis tests by default.
    if not question.baseline_prefix:
        return metrics

    baseline_metrics = [name for name in resampled if declaration.is_baseline(name)]
    with_baseline = [name for name in metrics if question.baseline_prefix + name in baseline_metrics]
    without_baseline = [name for name in metrics if name not in with_baseline]
    if not with_baseline or (asked and without_baseline):
        offered = ["layer:N"]
        for baseline_metric, name in product(baseline_metrics, without_baseline):
            if baseline_metric.endswith(f"_{name}"):
                offered.append(baseline_metric.removesuffix(f"_{name}"))
        raise ProbestoreError(
            f"There is no baseline '{question.against}' for {join_names(without_baseline)}. "
            f"--against takes {join_names(offered)}; another model goes in a second --model.{rerun_hint}"
        )
    return with_baseline


def _pair_scores(
    first: ModelResults, second: ModelResults, metrics: Sequence[str], question: Question
) -> Iterator[ResultPair]:
    """Yield a pair for each layer and metric that two models have at one place. Raise if they cannot be compared."""
    labels = pairing.place_labels(first) | {"against": question.against or None}
    for layer, metric in product(_layers_to_compare(first, second, question), metrics):
        by = metric if question.metrics else ""  # The metric that chooses the layer. "" leaves that to the analysis.
        score = first.select(metric, layer, by)
        if score is None:
            continue

        if question.baseline_prefix:
            other_score = score.with_metric(question.baseline_prefix + metric)
        elif question.against_layer is not None:
            other_score = score.with_chosen_pooling().select(metric, question.against_layer)
        else:
            other_score = second.select(metric, layer, by)
        if other_score is None:
            continue

        pair = ResultPair(score, other_score, labels)
        pairing.require_comparable(pair)
        yield pair


def _layers_to_compare(first: ModelResults, second: ModelResults, question: Question) -> Sequence[int | None]:
    """Return the layers to compare at. None stands for each model's best."""
    if question.every_layer:
        layers = sorted(first.layers & second.layers)
    elif question.layers:
        layers = list(dict.fromkeys(question.layers))
    else:
        return [None]
    return [layer for layer in layers if layer != question.against_layer]
