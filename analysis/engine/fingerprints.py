"""Describing a user's objects for a cell's address, so that a change in them is noticed in any process."""

import types
from collections.abc import Mapping
from functools import partial
from typing import Any

from probestore.analysis.engine.code_digests import code_digest, parameters_of


def described(value: Any) -> Any:
    """A value as plain data that JSON can hold."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): described(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(described, value), key=str)
    if isinstance(value, list | tuple):
        return [described(item) for item in value]
    if isinstance(value, type | types.FunctionType):
        return [value.__qualname__, code_digest(value)]
    if isinstance(value, partial):
        return described([value.func, value.args, value.keywords])
    if (parameters := parameters_of(value)) is not None:
        return [described(type(value)), described(parameters)]
    import joblib

    return joblib.hash(value)


def parameters_described(value: Any) -> Any:
    """As `described`, but an estimator's class counts by its name alone, so that it can be redefined."""
    if isinstance(value, list | tuple):
        return [parameters_described(item) for item in value]
    if isinstance(value, type) or not hasattr(value, "get_params"):
        return described(value)
    parameters = value.get_params(deep=False)
    return [type(value).__qualname__, {name: parameters_described(item) for name, item in parameters.items()}]
