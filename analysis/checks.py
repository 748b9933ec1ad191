"""Refusing the mistakes in a user's analysis that would otherwise show only after the work, or never."""

import inspect
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from probestore.analysis.best import Best
from probestore.common.errors import ProbestoreError, listing
from probestore.common.spellings import singular
from probestore.core.settings.analysis_settings import settings_of
from probestore.core.settings.registry import ANY_UNIT, Needs
from probestore.core.tasks.metrics import Estimate
from probestore.core.tasks.units import POOLINGS
from probestore.declarations.declaration import Metric
from probestore.declarations.dimensions import Dimension
from probestore.declarations.score_warnings import ScoreWarning
from probestore.declarations.views import KINDS
from probestore.store.query import DESCRIPTIVE

# A setting of one of these names would take over a keyword of `analyse`, or relabel the results. In the singular.
_RESERVED = {"corpus", "model", "language", "pooling", "layer", "task", "worker", "scheduler"}
_RESERVED |= {"study", "store", "force", "quiet"}


def check_declared(analysis: Any, inherited: Iterable[str]) -> None:
    """`inherited` are the names that every analysis has."""
    _check_settings(analysis, inherited)
    if not isinstance(analysis.name, str) or not analysis.name.strip():
        raise ProbestoreError(f"The name of {type(analysis).__name__} must be text.")
    if not all(isinstance(number, int) and number > 0 for number in (analysis.version, analysis.fit_version)):
        raise ProbestoreError(f"The version of {analysis.name} must be a whole number above zero.")
    for field, kinds in (("dimensions", {Dimension}), ("metrics", {Metric}), ("views", set(KINDS.values()))):
        given = getattr(analysis, field)
        if not isinstance(given, tuple | list) or any(type(item) not in kinds for item in given):
            names = listing(sorted(known.__name__ for known in kinds))
            raise ProbestoreError(f"The {field} of {analysis.name} must be a tuple of: {names}.")
    check_metric_names(analysis.name, [metric.name for metric in analysis.metrics])
    if taken := [dimension.name for dimension in analysis.dimensions if dimension.name in DESCRIPTIVE]:
        raise ProbestoreError(f"Results have a column '{taken[0]}' already. Rename that dimension of {analysis.name}.")
    if not isinstance(analysis.best, Best):
        raise ProbestoreError(f"The best-layer rule of {analysis.name} must be one such as BestOnDev('accuracy').")
    if not isinstance(analysis.needs, Needs) or analysis.needs.unit not in ("", ANY_UNIT, *POOLINGS):
        raise ProbestoreError(f"{analysis.name} must need Needs('word'), Needs('sentence') or Needs(task=NAME).")


def _check_settings(analysis: Any, inherited: Iterable[str]) -> None:
    kind = type(analysis)
    known = {*inherited, *vars(analysis), *settings_of(analysis)}
    annotated = (name for name, hint in inspect.get_annotations(kind).items() if "ClassVar" not in str(hint))
    if loose := [name for name in annotated if name not in known]:
        raise ProbestoreError(f"Put @dataclass(frozen=True) on {kind.__name__}, to make {listing(loose)} settings.")
    if reserved := [name for name in settings_of(analysis) if singular(name) in _RESERVED]:
        raise ProbestoreError(
            f"Rename the setting '{reserved[0]}' of {kind.__name__}: `analyse` uses that name to choose what to run."
        )


def check_scores(name: str, scores: Any, declared: Iterable[Metric]) -> None:
    """`scores` are what the analysis `name` measured on one split."""
    if not isinstance(scores, Mapping) or not scores:
        raise ProbestoreError(f"`measure` of {name} must return a dict of scores by metric.")
    check_metric_names(name, scores)
    for metric, score in scores.items():
        if not isinstance(score, Estimate | Real | np.bool_):
            raise ProbestoreError(f"In {name}, {metric} must be a number or an Estimate, not {type(score).__name__}.")
    headlines = [metric.name for metric in declared if metric.headline]
    if headlines and not set(headlines) & set(scores):
        raise ProbestoreError(
            f"The headline metrics of {name} are {listing(headlines)}, but it gives only {listing(scores)}."
        )


def check_metric_names(name: str, metrics: Iterable[Any]) -> None:
    """Refuse the metrics of the analysis `name` unless they are text, which queries and the report rely on."""
    for metric in metrics:
        if not isinstance(metric, str):
            raise ProbestoreError(
                f"In {name}, the name of a metric must be text, and {metric} is not. Write it like 'recall_at_5'."
            )


def checked_cautions(name: str, given: Any) -> list[ScoreWarning]:
    found = list(given or ())
    if not all(isinstance(caution, ScoreWarning) for caution in found):
        raise ProbestoreError(f"`check` of {name} must yield warnings that are made by `CautionKind.of`.")
    return found
