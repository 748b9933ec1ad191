"""A user's estimator as text, so that a store can make it again. A pickle would let a shared store run any code."""

import ast
from importlib import import_module
from typing import Any

import numpy as np

_CLASS = "__class__"


class _NotPlainError(Exception):
    """It holds something other than scikit-learn's own estimators and plain values."""


def written(estimator: Any) -> str:
    """ "" for one that cannot be written."""
    try:
        return "" if estimator is None else repr(_plain(estimator))
    except _NotPlainError:
        return ""


def read(text: str) -> Any:
    """None if this version of scikit-learn cannot make it."""
    try:
        return _made(ast.literal_eval(text))
    except (_NotPlainError, ImportError, AttributeError, SyntaxError, TypeError, ValueError):
        return None


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or type(value) in (str, int, float, bool):
        return value
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if type(value) is dict:
        return {_plain(key): _plain(own) for key, own in value.items()}
    name = f"{type(value).__module__}.{type(value).__name__}"
    if not name.startswith("sklearn.") or not hasattr(value, "get_params"):
        raise _NotPlainError
    return {_CLASS: name, **_plain(value.get_params(deep=False))}


def _made(value: Any) -> Any:
    from sklearn.base import BaseEstimator

    if isinstance(value, list | tuple):
        return type(value)(map(_made, value))
    if not isinstance(value, dict):
        return value
    parameters = {key: _made(own) for key, own in value.items() if key != _CLASS}
    if _CLASS not in value:
        return parameters
    module, _, name = value[_CLASS].rpartition(".")
    kind = getattr(import_module(module), name) if module.startswith("sklearn.") else object
    # A pipeline's `memory` names a folder of pickles.
    if not issubclass(kind, BaseEstimator) or parameters.get("memory"):
        raise _NotPlainError
    return kind(**parameters)
