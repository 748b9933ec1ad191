"""Write a user's unfitted scikit-learn estimator as text, and rebuild it from that text.

The text is kept in the *store* (the folder of vectors and results) beside the estimator's predictions, so that
`Store.probe` can fit the estimator again. The text is a Python literal in which each estimator is a dict of its class
and its parameters. A pickle would let a shared store run any code, so only scikit-learn's own estimators and plain
values are allowed.
"""

import ast
from importlib import import_module
from typing import Any

import numpy as np

_CLASS_KEY = "__class__"


class _UnsupportedError(Exception):
    """A value is neither one of scikit-learn's own estimators nor a plain Python value."""


def write(estimator: Any) -> str:
    """Return the estimator as text, or "" if it is None or holds something that cannot be written."""
    if estimator is None:
        return ""
    try:
        return repr(_to_literal(estimator))
    except _UnsupportedError:
        return ""


def read(text: str) -> Any:
    """Return the estimator that `write` described, or None if it is not allowed or this scikit-learn cannot make it."""
    try:
        return _from_literal(ast.literal_eval(text))
    except (_UnsupportedError, ImportError, AttributeError, SyntaxError, TypeError, ValueError):
        return None


def _to_literal(value: Any) -> Any:
    """Return the value with every estimator in it replaced by a dict, and NumPy's scalars by Python's."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or type(value) in (str, int, float, bool):
        return value
    if type(value) in (list, tuple):
        return type(value)(map(_to_literal, value))
    if type(value) is dict:
        return {_to_literal(key): _to_literal(item) for key, item in value.items()}
    class_path = f"{type(value).__module__}.{type(value).__name__}"
    if not class_path.startswith("sklearn.") or not hasattr(value, "get_params"):
        raise _UnsupportedError
    return {_CLASS_KEY: class_path, **_to_literal(value.get_params(deep=False))}


def _from_literal(value: Any) -> Any:
    """Undo `_to_literal`. The text may come from a stranger's store, so only scikit-learn's estimators are built."""
    from sklearn.base import BaseEstimator

    if isinstance(value, list | tuple):
        return type(value)(map(_from_literal, value))
    if not isinstance(value, dict):
        return value
    parameters = {key: _from_literal(item) for key, item in value.items() if key != _CLASS_KEY}
    if _CLASS_KEY not in value:
        return parameters

    module, _, class_name = value[_CLASS_KEY].rpartition(".")
    if not module.startswith("sklearn."):
        raise _UnsupportedError
    estimator_class = getattr(import_module(module), class_name)
    # A pipeline's `memory` names a folder of pickles, which it would load.
    if not issubclass(estimator_class, BaseEstimator) or parameters.get("memory"):
        raise _UnsupportedError
    return estimator_class(**parameters)
