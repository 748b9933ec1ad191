"""Checks a user's own analysis for mistakes that would otherwise show only after the work is done, or never.

`Analysis` calls these on its settings and class attributes, and on what its `measure` and `check` return. Each raises a
`ProbestoreError` that says what to change.

An analysis's *dimensions* are the columns that tell its results apart, such as the model and the layer.
"""

import inspect
from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from probestore.analysis.best import Best
from probestore.common.errors import ProbestoreError, join_names
from probestore.common.spellings import singular
from probestore.core.settings.analysis_settings import settings_of
from probestore.core.settings.registry import ANY_UNIT, Needs
from probestore.core.tasks.estimates import Estimate
from probestore.core.tasks.units import POOLINGS
from probestore.declarations.declaration import Metric
from probestore.declarations.dimensions import Dimension
from probestore.declarations.score_warnings import ScoreWarning
from probestore.declarations.views import KINDS
from probestore.store.query import DESCRIPTIVE

# A setting with one of these names, or its plural, would clash with a keyword of `analyse`, or with a column that
# says what a result is about, such as its `layer`.
_RESERVED_NAMES = {
    "corpus",
    "model",
    "language",
    "pooling",
    "layer",
    "task",
    "worker",
    "scheduler",
    "study",
    "store",
    "force",
    "quiet",
}


def check_declared(analysis: Any, inherited: Iterable[str]) -> None:
    """Raise if an analysis's settings or class attributes are invalid.

    `inherited` has the names of the attributes and methods of the base class, `Analysis`.
    """
    _check_settings(analysis, inherited)
    if not isinstance(analysis.name, str) or not analysis.name.strip():
        raise ProbestoreError(f"The name of {type(analysis).__name__} must be text.")
    if not all(isinstance(version, int) and version > 0 for version in (analysis.version, analysis.fit_version)):
        raise ProbestoreError(f"The version of {analysis.name} must be a whole number above zero.")

    _check_is_tuple_of(analysis, "dimensions", {Dimension})
    _check_is_tuple_of(analysis, "metrics", {Metric})
    _check_is_tuple_of(analysis, "views", set(KINDS.values()))  # The classes of the report's charts and tables.
    check_metric_names(analysis.name, [metric.name for metric in analysis.metrics])
    for dimension in analysis.dimensions:
        # These columns describe a score. Only `split` may also tell results apart, if each split is scored by itself.
        if dimension.name in DESCRIPTIVE - {"split"}:
            raise ProbestoreError(
                f"Results have a column '{dimension.name}' already. Rename that dimension of {analysis.name}."
            )

    if not isinstance(analysis.best, Best):
        raise ProbestoreError(f"The best-layer rule of {analysis.name} must be one such as BestOnDev('accuracy').")
    # The unit says which vectors are read. It is "word" or "sentence" (the keys of `POOLINGS`, which lists each unit's
    # poolings), "any", or left as "", as in `Needs(task=NAME)`, where the probing task decides.
    if not isinstance(analysis.needs, Needs) or analysis.needs.unit not in ("", ANY_UNIT, *POOLINGS):
        raise ProbestoreError(f"{analysis.name} must need Needs('word'), Needs('sentence') or Needs(task=NAME).")


def _check_is_tuple_of(analysis: Any, attribute: str, classes: Collection[type]) -> None:
    """Raise unless an attribute is a tuple or a list whose items are of exactly these classes."""
    items = getattr(analysis, attribute)
    if not isinstance(items, tuple | list) or any(type(item) not in classes for item in items):
        names = join_names(sorted(cls.__name__ for cls in classes))
        raise ProbestoreError(f"The {attribute} of {analysis.name} must be a tuple of: {names}.")


def _check_settings(analysis: Any, inherited: Iterable[str]) -> None:
    """Raise if a class annotates settings but is no dataclass, or if a setting has a reserved name."""
    class_name = type(analysis).__name__
    settings = settings_of(analysis)
    accounted_for = {*inherited, *vars(analysis), *settings}
    annotations = inspect.get_annotations(type(analysis))
    stray = [name for name, hint in annotations.items() if "ClassVar" not in str(hint) and name not in accounted_for]
    if stray:
        raise ProbestoreError(f"Put @dataclass(frozen=True) on {class_name}, to make {join_names(stray)} settings.")
    for name in settings:
        if singular(name) in _RESERVED_NAMES:
            raise ProbestoreError(
                f"Rename the setting '{name}' of {class_name}: `analyse` uses that name to choose what to run."
            )


def check_scores(name: str, scores: Any, declared: Iterable[Metric]) -> None:
    """Raise unless `scores`, which the analysis `name` measured on one split, is a dict of numbers or estimates.

    If any of the `declared` metrics are headlines, which summary tables show, `scores` must have one of those.
    """
    if not isinstance(scores, Mapping) or not scores:
        raise ProbestoreError(f"`measure` of {name} must return a dict of scores by metric.")
    check_metric_names(name, scores)
    for metric, score in scores.items():
        if not isinstance(score, Estimate | Real | np.bool_):
            raise ProbestoreError(f"In {name}, {metric} must be a number or an Estimate, not {type(score).__name__}.")
    headlines = [metric.name for metric in declared if metric.headline]
    if headlines and set(headlines).isdisjoint(scores):
        raise ProbestoreError(
            f"The headline metrics of {name} are {join_names(headlines)}, but it gives only {join_names(scores)}."
        )


def check_metric_names(name: str, metrics: Iterable[Any]) -> None:
    """Raise unless the metrics of the analysis `name` are named by text, which queries and the report rely on."""
    for metric in metrics:
        if not isinstance(metric, str):
            raise ProbestoreError(
                f"In {name}, the name of a metric must be text, and {metric} is not. Write it like 'recall_at_5'."
            )


def as_warnings(name: str, returned: Any) -> list[ScoreWarning]:
    """Return, as a list, what the method `check` of the analysis `name` returned. Raise unless it is all warnings."""
    warnings = list(returned or ())
    if not all(isinstance(warning, ScoreWarning) for warning in warnings):
        raise ProbestoreError(f"`check` of {name} must yield warnings that are made by `CautionKind.of`.")
    return warnings
