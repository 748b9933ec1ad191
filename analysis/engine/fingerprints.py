"""Describing a user's objects for a cell's address, so that a change in them is noticed in any process."""

import dis
import sys
import types
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any

from probestore.store.files import digest

# Their code changes only with their version, and an upgrade is no reason to refit.
_LIBRARIES = {"probestore", "sklearn", "numpy", "scipy", "pandas", *sys.stdlib_module_names} - {"__main__"}
_CONSTANTS = (str, bytes, int, float, complex, type(None), tuple, frozenset)
_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")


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
    if (parameters := _parameters(value)) is not None:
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


def _parameters(value: Any) -> dict[str, Any] | None:
    """What an estimator or a dataclass was made with."""
    if hasattr(value, "get_params"):
        return value.get_params(deep=False)
    return {entry.name: getattr(value, entry.name) for entry in fields(value)} if is_dataclass(value) else None


def code_digest(value: Any) -> str | None:
    """A hash of the user's own classes and functions in `value`, and of those that they call. None if it has none.

    It does not depend on comments, or on where the code stands. Lists, dicts and files that the code reads are not
    followed.
    """
    pieces = list(_code_in(value, set(), set()))
    return digest(pieces) if any(isinstance(piece, list) for piece in pieces) else None


def _is_users(value: Any) -> bool:
    return (getattr(value, "__module__", None) or "").partition(".")[0] not in _LIBRARIES


def _code_in(value: Any, seen: set[int], changing: set[str]) -> Iterator[Any]:
    """A list for each piece of code, and a text for each constant. `changing` gains the names that code assigns."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _code_in(item, seen, changing)
    elif isinstance(value, _CONSTANTS):
        yield str(described(value))
    elif isinstance(value, Mapping):
        yield from _code_in(list(value.values()), seen, changing)
    elif isinstance(value, type | types.FunctionType):
        if id(value) not in seen and _is_users(value):
            seen.add(id(value))
            yield from (_class_code if isinstance(value, type) else _function_code)(value, seen, changing)
        elif hasattr(value, "__wrapped__"):  # scikit-learn wraps a transformer's methods in functions of its own.
            yield from _code_in(value.__wrapped__, seen, changing)
        else:
            yield value.__qualname__
    elif isinstance(value, partial):
        yield from _code_in([value.func, value.args, value.keywords], seen, changing)
    elif isinstance(value, property):
        yield from _code_in(value.fget, seen, changing)
    elif hasattr(value, "__func__"):
        yield from _code_in(value.__func__, seen, changing)
    elif not isinstance(value, types.ModuleType):
        yield from _code_in([type(value), _parameters(value)], seen, changing)


def _class_code(kind: Any, seen: set[int], changing: set[str]) -> Iterator[Any]:
    yield [kind.__name__, *(base.__name__ for base in kind.__bases__)]
    yield from _code_in(kind.__bases__, seen, changing)
    members = dict(sorted(vars(kind).items()))
    for name, member in members.items():
        if isinstance(member, type | types.FunctionType | property | staticmethod | classmethod):
            yield name
            yield from _code_in(member, seen, changing)
    # After the methods, which show what is a counter or other state rather than a constant.
    for name, member in members.items():
        if isinstance(member, _CONSTANTS) and not name.startswith("__") and name not in changing:
            yield from _code_in([name, member], seen, changing)


def _function_code(function: Any, seen: set[int], changing: set[str]) -> Iterator[Any]:
    steps = list(_steps(function.__code__))
    changing.update(argument for operation, argument in steps if operation in _STORES)
    yield steps
    yield from _code_in([function.__defaults__, function.__kwdefaults__], seen, changing)
    outer = {name: function.__globals__.get(name) for operation, name in steps if operation == "LOAD_GLOBAL"}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has no value yet.
            outer[name] = cell.cell_contents
    for name, value in outer.items():
        if name not in changing and not isinstance(value, list | Mapping):
            yield from _code_in(value, seen, changing)


def _steps(code: types.CodeType) -> Iterator[tuple[str, str]]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, types.CodeType):
            yield from _steps(step.argval)
        else:
            yield step.opname, str(described(step.argval) if isinstance(step.argval, frozenset) else step.argval)
